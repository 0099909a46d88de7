"""`compare`: the contrast between any two ways, with p-values that are corrected for their number."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST, Stage
from steinerscale.analysis.cell.task import AnalyzedTask, Options, as_list, known_labels, select, setting_labels
from steinerscale.analysis.results import ESTIMATE, Table, item_set
from steinerscale.analysis.unfinished import UnfinishedCells, mark
from steinerscale.analysis.ways import Way, common_unit, cost_notes, difference, join_notes, pair, side_by_side
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.logs.reading import Log
from steinerscale.logs.reruns.results import reported
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.stats.arrays import ratio
from steinerscale.stats.significance import paired_p

_MOST_COMPARISONS = 20_000


class Side(NamedTuple):
    """How a user names a way. A size of 0 stands for the largest that both sides have."""

    team: str
    condition: str
    protocol: str | None
    round: int
    n: int

    @property
    def cell(self) -> tuple[str, str]:
        return self.team, self.condition


COMPARISON = Table(
    "comparison",
    ("task", *Side._fields, *(f"baseline_{name}" for name in Side._fields), "source"),
    "two cells",
    (*ESTIMATE, "score", "baseline_score", "p", "p_holm", "unit", "spent", "baseline_spent"),
)


class _Choice(NamedTuple):
    """What the options of `compare` select."""

    teams: set[str]
    conditions: set[str]
    protocols: set[str]
    rounds: Sequence[int]
    sizes: Sequence[int]
    baseline: Mapping[str, Any]

    def pairs(self, cells: Mapping[tuple[str, str], Cell]) -> list[tuple[Side, Side]]:
        """Each selected side with its baseline."""
        sides = [
            Side(team, condition, *stage, n)
            for (team, condition), cell in cells.items()
            if team in self.teams and condition in self.conditions
            for stage in self._stages(cell)
            for n in self.sizes or [0]
        ]
        if not self.baseline:
            return [(b, a) for a, b in combinations(sides, 2) if len(sides) == 2 or _differences(a, b) == 1]
        pairs = [(side, side._replace(**self.baseline)) for side in sides]
        return [(ours, theirs._replace(protocol=None) if theirs.round == 1 else theirs) for ours, theirs in pairs]

    def _stages(self, cell: Cell) -> list[Stage]:
        """The chosen rounds. By default the first, or the last where the question is about revision."""
        later = [stage for stage in cell.observed if stage != FIRST]
        stages = [FIRST, *(stage for stage in later if not self.protocols or stage.protocol in self.protocols)]
        rounds = self.rounds or [1]
        if not self.rounds and (self.protocols or self.baseline.keys() & {"protocol", "round"}):
            rounds = [max([2, *(stage.round for stage in stages)])]
        return [stage for stage in stages if stage.round in rounds]


def _differences(a: Side, b: Side) -> int:
    # Round 1 belongs to every protocol.
    same_protocol = a.protocol == b.protocol or 1 in (a.round, b.round)
    return sum([a.team != b.team, a.condition != b.condition, not same_protocol, a.round != b.round, a.n != b.n])


def compare(
    path: str | os.PathLike[str],
    *,
    tasks: Iterable[str] | None = None,
    teams: Iterable[str] | None = None,
    conditions: Iterable[str] | None = None,
    protocols: Iterable[str] | None = None,
    rounds: Iterable[int] | None = None,
    sizes: Iterable[int] | None = None,
    baseline: Mapping[str, Any] | None = None,
    metrics: Iterable[str] | None = None,
    both_answered: bool = False,
    subset: str | None = None,
    seed: int = 0,
    draws: int = 2000,
    level: float = 0.95,
    clip: float | None = 5.0,
    prices: Mapping[str, Mapping[str, float | None]] | None = None,
    all_cells: bool = False,
    plugins: PluginNames = (),
) -> pd.DataFrame:
    """A row per pair of cells and metric: the one minus the other, over the items that both have.

    `baseline` names what to change in each selected cell to get the one to compare it with, by any of `team`,
    `condition`, `protocol`, `round` and `n`. Without it, cells that differ in one of these are compared, or the
    only two. `docs/reference/statistics.md` has the test.
    """
    options = Options(seed, draws, level, math.inf if clip is None else float(clip), subset, prices=prices)
    load_plugins(plugins)
    log = Log(path, states=reported(all_cells))
    baseline = {key: value for key, value in (baseline or {}).items() if value is not None}
    for key in baseline:
        if key not in Side._fields:
            raise SteinerscaleError(f"A baseline has no '{key}'. {suggest(key, Side._fields)}")
    selection = select(log, options, tasks)
    known = {kind: setting_labels(log, kind) for kind in ("condition", "protocol")}
    known["team"] = {group.team.label for groups in selection.values() for group in groups}
    for kind, labels in known.items():
        known_labels(kind, baseline.get(kind), labels)
    choice = _Choice(
        known_labels("team", teams, known["team"]),
        known_labels("condition", conditions, known["condition"]),
        known_labels("protocol", protocols, known["protocol"]) if protocols else set(),
        sorted(set(as_list(rounds))),
        sorted(set(as_list(sizes))),
        baseline,
    )
    if min([*choice.rounds, *choice.sizes, baseline.get("round", 1), baseline.get("n", 1)]) < 1:
        raise SteinerscaleError("Rounds and team sizes count from 1.")
    wanted, unfinished = list(dict.fromkeys(as_list(metrics))), UnfinishedCells(log)
    rows: list[dict[str, Any]] = []
    available: set[str] = set()
    for name, groups in selection.items():
        task, comparer = AnalyzedTask(log, name, options), _Comparer(both_answered)
        read = [group for group in groups if group.team.label in {*choice.teams, baseline.get("team")}]
        for cell in unfinished.read_cells(read, task):
            if cell.condition.label in {*choice.conditions, baseline.get("condition")}:
                comparer.add(cell)
        rows += comparer.rows(task, choice, wanted or [task.score])
        available |= comparer.metrics
    if not available:
        message = (
            "There is nothing to compare: no two of the selected cells are on one task, with complete teams of the "
            "chosen round and size. Widen the selection, or name a baseline. `steinerscale status` lists the cells."
        )
        if any(counts["replaced"] for _, counts in log.left_out()):
            message += " `--all` includes those that a later run has replaced."
        raise SteinerscaleError(message)
    for metric in wanted:
        if metric not in available:
            raise SteinerscaleError(f"These cells have no metric '{metric}'. {suggest(metric, available)}")
    frame = COMPARISON.frame([tuple(map(row.get, COMPARISON.columns)) for row in rows])
    return mark(frame.assign(p_holm=stats.holm(frame["p"])), unfinished.frame())


class _Comparer:
    """Compares one task's ways: as they were run, or at any size that their pools allow.

    With `answered`, a team counts only if every member gave an answer: one with fewer answers is a smaller team.
    """

    def __init__(self, answered: bool) -> None:
        self.metrics: set[str] = set()
        """The metrics that the pairs so far could be compared on."""
        self._answered = answered
        self._cells: dict[tuple[str, str], Cell] = {}
        self._observed: dict[Side, Way] = {}
        self._pooled: dict[Side, Way | None] = {}

    def add(self, cell: Cell) -> None:
        """Keep the cell's ways, and release its replies."""
        key, curves = (cell.team.label, cell.condition.label), dict(cell.observed)
        for stage in {way.stage for way in cell.judged}:
            # Where only a judge's answer is a result, it stands for the round that it read.
            if (protocol := cell.protocol(stage.protocol)) and not protocol.members_vote and stage.previous != FIRST:
                verdicts = {way.n: way for way in cell.judged if way.stage == stage}
                curves[stage.previous] = side_by_side(verdicts, cell.items, "which lack a verdict")
        for stage, curve in curves.items():
            for n, way in curve.ways.items():
                self._observed[Side(*key, *stage, n)] = _fully_answered(way) if self._answered else way
        cell.release()
        self._cells[key] = cell

    def rows(self, task: AnalyzedTask, choice: _Choice, metrics: Sequence[str]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        differences = []
        for keys, ways in self._pairs(choice):
            shared = ways[0].point.keys() & ways[1].point.keys()
            self.metrics |= shared
            for metric in (metric for metric in metrics if metric in shared):
                way, baseline = _where_both_score(ways[0], ways[1], metric) if self._answered else ways
                gap = difference(way, baseline, metric)
                differences.append(gap)
                way, baseline = way.on(gap.present), baseline.on(gap.present)
                row: dict[str, Any] = {"task": task.name, "metric": metric, "p": paired_p(gap)}
                row |= {"score": way.point[metric].value, "baseline_score": baseline.point[metric].value}
                row |= {"simulated": way.cell.simulated or baseline.cell.simulated, "item_set": item_set(gap.present)}
                if unit := common_unit([way, baseline]):
                    row |= {"unit": unit, "spent": way.spent[unit], "baseline_spent": baseline.spent[unit]}
                    row["note"] = join_notes(*cost_notes([way, baseline], unit))
                rows.append(keys | row)
            if len(rows) > _MOST_COMPARISONS:
                raise SteinerscaleError(f"That is over {_MOST_COMPARISONS:,} comparisons. Select fewer.")
        for row, estimate in zip(rows, task.estimate(differences), strict=True):
            row |= estimate._replace(note=join_notes(estimate.note, row.get("note")))._asdict()
        return rows

    def _pairs(self, choice: _Choice) -> Iterator[tuple[dict[str, Any], list[Way]]]:
        """The keys and the two ways of each comparison. Both ways are from one source, if that is possible."""
        for ours, theirs in choice.pairs(self._cells):
            if ours.n == 0:
                n = self._largest_size([ours] if theirs.n else [ours, theirs])
                ours, theirs = ours._replace(n=n), theirs._replace(n=theirs.n or n)
            if ours == theirs or ours.n == 0:
                continue
            sources = ["observed", "pooled", "both"]
            if self._answered and max(ours.n, theirs.n) > 1:
                # Few large teams are answered by every member, whereas a pool's answers still fill one.
                sources.insert(0, "pooled")
            for source in sources:
                if (way := self._way(ours, source)) and (baseline := self._way(theirs, source)):
                    keys = {f"baseline_{name}": value for name, value in theirs._asdict().items()}
                    yield keys | ours._asdict() | {"source": source}, pair(way, baseline)
                    break

    def _largest_size(self, sides: Sequence[Side]) -> int:
        """The largest size that all these sides ran, or else that all can reach."""
        run = [{other.n for other in self._observed if other._replace(n=side.n) == side} for side in sides]
        reach = min(max([*sizes, self._largest_pooled(side)]) for side, sizes in zip(sides, run, strict=True))
        return max(set.intersection(*run), default=reach)

    def _largest_pooled(self, side: Side) -> int:
        cell = self._cells.get(side.cell)
        return cell.largest_pooled if cell and side.round == 1 else 0

    def _way(self, side: Side, source: str) -> Way | None:
        if source != "pooled" and side in self._observed:
            return self._observed[side]
        if source == "observed" or not self._largest_pooled(side):
            return None
        if side not in self._pooled:
            self._pooled[side] = self._drawn(self._cells[side.cell], side.n)
        return self._pooled[side]

    def _drawn(self, cell: Cell, n: int) -> Way | None:
        pool = cell.pool
        if not pool or pool.smallest < n:
            return None
        if self._answered:
            answers = pool.sizes - pool.abstentions
            pool = pool.only((pool.answer != stats.ABSTAINS) & (answers[pool.item] >= n))
        return cell.drawn_from(pool, [n]).ways[n] if pool.sizes.any() else None


def _fully_answered(way: Way) -> Way:
    """The way without the scores of a team that lacks an answer, except for the `accuracy` of the answers it has."""
    share = (way.cell.replies.answer[way.run_teams.rows] != stats.ABSTAINS).mean(axis=1)
    scores = {name: np.where(share == 1, values, np.nan) for name, values in way.scores.items()}
    return replace(way, scores=scores | {"accuracy": ratio(way.scores["accuracy"], share)})


def _where_both_score(way: Way, baseline: Way, metric: str) -> list[Way]:
    """Two stages of one set of teams, without the teams that have this metric in only one of them."""
    if not way.run or way.run != baseline.run:
        return [way, baseline]
    known = metric if metric in way.scores else "pass"
    lacking = np.isnan(way.scores[known] + baseline.scores[known])
    return [
        replace(side, scores={name: np.where(lacking, np.nan, values) for name, values in side.scores.items()})
        for side in (way, baseline)
    ]
