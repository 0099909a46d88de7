"""What later rounds add: gains over round 1, who changes their answer, the controls, and stopping on agreement."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import ONLY_ALL_OR_NOTHING, Point
from steinerscale.analysis.cell.replies import FIRST, Stage
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.analysis.ways import Curve, Way, contrast, pair
from steinerscale.settings import ProtocolSetting
from steinerscale.stats.arrays import Bools

_ROUNDS = "two or more rounds"
REVISION = Table("revision", (*CELL, "protocol", "round", "n"), _ROUNDS, averaged=True, curve="n")
REVISION_SUMMARY = Table(
    "revision_summary", (*CELL, "protocol", "round", "target", "n"), _ROUNDS, averaged=True, chosen=("n",)
)
CONTROLS = Table(
    "controls",
    (*CELL, "protocol", "baseline", "round", "n"),
    "two or more protocols, such as debate and self, under one condition",
    averaged=True,
    curve="n",
)
DEBATE_STOPPING = Table(
    "debate_stopping",
    (*CELL, "protocol", "source", "n"),
    "teams of two or more under `debate` or `until_agreed`",
    title="Stopping a debate once the team agrees",
    caption="Against the whole debate of the same teams. A replayed debate stops when the team is unanimous.",
    show=(
        Column("accuracy", "Accuracy", "share"),
        Column("gain", "Change", "points"),
        Column("stopped", "Teams that stop", "share"),
        Column("tokens_saved", "Tokens saved", "share"),
    ),
)

_INFLATED = "chosen and scored on the same items, so too high; see the cross-fitted figure"

_SummaryRow = tuple[str, int | None, stats.Statistic | stats.Estimate]
"""A metric, the team size that it was taken at, and its value."""


@ANALYSES.register
class RevisionAnalysis(Analysis):
    name = "revision"
    tables = (REVISION, REVISION_SUMMARY, CONTROLS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for stage in cell.observed:
            if stage != FIRST:
                _add_gains(cell, stage, builder)
        for stage, baseline in _compared_protocols(cell):
            _add_control(cell, stage, baseline, builder)


def _add_gains(cell: Cell, stage: Stage, builder: TableBuilder) -> None:
    task, gains = cell.task, {}
    # Round 1 has a size that it would leave out on its own, if the rounds share it.
    first = cell.rounds.get(FIRST, Curve()).ways | cell.first.ways
    for n, way in cell.observed[stage].ways.items():
        if n in first:
            metrics = contrast(way, first[n], (*task.targets, "accuracy", "pass"), "_gain")
            gains[n] = metrics[f"{task.score}_gain"]
            builder.add_way(REVISION, way, {**metrics, **_flips(cell, stage, n, gains[n].present)})
    for metric, size, value in (*_peer_gains(gains), *_peak(cell, cell.rounds.get(stage, Curve()))):
        builder.add(REVISION_SUMMARY, cell, {metric: value}, target=task.score, n=size, **stage._asdict())


def _add_control(cell: Cell, stage: Stage, baseline: Stage, builder: TableBuilder) -> None:
    ours, theirs = cell.observed[stage].ways, cell.observed[baseline].ways
    rows: dict[int | None, Point] = {
        n: contrast(ours[n], theirs[n], (*cell.task.targets, "accuracy")) for n in ours if n in theirs
    }
    if with_peers := [metrics for n, metrics in rows.items() if n != 1]:
        rows[None] = {name: stats.average([metrics[name] for metrics in with_peers]) for name in with_peers[0]}
    for size, metrics in rows.items():
        builder.add(CONTROLS, cell, metrics, baseline=baseline.protocol, n=size, **stage._asdict())


def _flips(cell: Cell, stage: Stage, n: int, keep: Bools) -> Metrics:
    """Of the members who were asked again and could have changed in each way, the share who did."""
    now, earlier = cell.turns.teams[stage][n], cell.turns.of(stage.previous).get(n)
    if not earlier:
        return {}
    here, there = now.matching(earlier)
    item, after, before = now.item[here], now.rows[here], earlier.rows[there]
    old, new = cell.replies.credit[before], cell.replies.credit[after]
    fell, rose = (old > 0, new < old), (old < 1, new > old)
    flips, metrics = {"right_to_wrong": fell, "wrong_to_right": rose}, Metrics()
    if cell.replies.credit.dtype != bool:
        flips, metrics = {"score_fell": fell, "score_rose": rose}, dict.fromkeys(flips, ONLY_ALL_OR_NOTHING)
    if n > 1:
        answers = cell.replies.answer[before]
        majority = stats.opposing_majority(answers, stats.support(answers))
        flips["adoption"] = majority != stats.ABSTAINS, cell.replies.answer[after] == majority
    for name, (open_to, did) in flips.items():
        could = open_to & ~cell.replies.carried_over[after]
        chances = stats.item_means(item, could.sum(axis=1), len(keep))
        changes = stats.item_means(item, (could & did).sum(axis=1), len(keep))
        rate = stats.quotient(stats.mean(changes), stats.mean(chances), "share")
        metrics[name] = rate.where(keep & (chances > 0))
    return metrics


def _peer_gains(gains: dict[int, stats.Statistic]) -> Iterator[_SummaryRow]:
    if gains:
        yield "mean_gain", None, stats.average(list(gains.values()))
    if with_peers := [n for n in gains if n > 1]:
        yield "mean_gain_with_peers", None, stats.average([gains[n] for n in with_peers])
    if len(with_peers) > 1:
        fewest, most = with_peers[0], with_peers[-1]
        yield "fewest_peers_gain", fewest, gains[fewest]
        yield "most_peers_gain", most, gains[most]
        yield "fewest_minus_most", None, gains[fewest] - gains[most]


def _peak(cell: Cell, curve: Curve) -> Iterator[_SummaryRow]:
    if len(curve.ways) < 2:
        return
    scores = [way.score for way in curve.ways.values()]
    best, items = stats.best_option(scores), int(scores[0].present.sum())
    size = list(curve.ways)[best]
    yield "peak", size, stats.Estimate(scores[best].value, items=items, note=_INFLATED)
    yield "fall", size, stats.Estimate((scores[best] - scores[-1]).value, items=items, note=_INFLATED)
    held_out = stats.crossfit_best(scores, cell.task.seed("folds"))
    yield "peak_crossfit", None, held_out
    yield "fall_crossfit", None, held_out - scores[-1]


def _compared_protocols(cell: Cell) -> Iterator[tuple[Stage, Stage]]:
    """Each debate with each control, and with the debate that was declared first."""
    run = {stage.protocol for stage in cell.observed}
    declared = [setting for setting in cell.settings.values() if isinstance(setting, ProtocolSetting)]
    controls = [protocol.label for protocol in declared if protocol.label in run and protocol.is_control]
    debates = [protocol.label for protocol in declared if protocol.label in run and not protocol.is_control]
    for stage in cell.observed:
        if stage.protocol in debates:
            for baseline in (Stage(label, stage.round) for label in (*controls, debates[0])):
                if baseline != stage and baseline in cell.observed:
                    yield stage, baseline


@ANALYSES.register
class DebateStoppingAnalysis(Analysis):
    name = "debate_stopping"
    tables = (DEBATE_STOPPING,)
    task_types = ("disjunctive", "compensatory")

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for stage in cell.last_rounds:
            protocol, curve = cell.protocol(stage.protocol), cell.rounds[stage]
            if not (protocol and protocol.is_debate):
                continue
            before = [earlier for earlier, role in cell.turns_to(stage, "member")[:-1] if role == "member"]
            for n, way in curve.ways.items():
                if n == 1 or not all(n in cell.as_run.get(earlier, ()) for earlier in before):
                    continue
                if protocol.meaning.stops_on_agreement:
                    source, metrics = "observed", _as_run(way, _whole_debate(cell, stage, protocol, n))
                else:
                    source, metrics = "replayed", _replayed(way, [cell.as_run[earlier][n] for earlier in before])
                builder.add_way(DEBATE_STOPPING, way, metrics, curve.note, source=source)


def _whole_debate(cell: Cell, stage: Stage, stopping: ProtocolSetting, n: int) -> Way | None:
    """The debate that differs from this one in nothing but the stopping."""
    for other in cell.last_rounds:
        debate = cell.protocol(other.protocol)
        if not (debate and debate.is_debate and other.round == stage.round) or debate.meaning.stops_on_agreement:
            continue
        if debate.template == stopping.template and debate.options.items() <= stopping.options.items():
            return cell.rounds[other].ways.get(n)
    return None


def _replayed(debate: Way, earlier_rounds: list[Way]) -> Metrics:
    """A debate that stops is the beginning of one that goes on, so the log holds exactly what it would have done."""
    whole, *earlier_rounds = pair(debate, *earlier_rounds)
    cell, metric = whole.cell, whole.cell.task.score
    kept, _ = cell.turns.teams[whole.stage][whole.n].matching(whole.run_teams)
    score, amounts, stopped = whole.scores[metric], whole.cost.amounts, np.zeros(len(whole.run_teams.item), bool)
    for earlier in earlier_rounds:
        stops = ~stopped & (earlier.scores["unanimous"] == 1)
        # A team cannot know that it will stop, so it has written all that the next round would have quoted.
        so_far = cell.meter.of_teams(whole.stage, "member", whole.n, until=earlier.stage.round).amounts[:, kept]
        score, amounts = np.where(stops, earlier.scores[metric], score), np.where(stops, so_far, amounts)
        stopped |= stops
    stopping = replace(whole, scores={metric: score}, cost=replace(whole.cost, amounts=amounts))
    return _stopping_metrics(stopping, stopped, whole)


def _as_run(way: Way, whole: Way | None) -> Metrics:
    if whole:
        way, whole = pair(way, whole)
    stopped = way.cell.replies.carried_over[way.run_teams.rows[:, 0]]  # A team stops as one.
    return _stopping_metrics(way, stopped, whole)


def _stopping_metrics(way: Way, stopped: Bools, whole: Way | None) -> Metrics:
    tokens = stats.mean(way.item_costs(way.token_unit), "positive")
    metrics: Metrics = {"accuracy": way.score, "stopped": stats.share(way.per_item(stopped)), "tokens": tokens}
    if whole is None:
        return metrics | dict.fromkeys(("gain", "tokens_saved"), absent("it needs a `debate` with the same settings"))
    every_round = stats.mean(whole.item_costs(way.token_unit), "positive")
    saved = stats.reduction(tokens, every_round)
    return metrics | {"baseline": whole.score, "gain": way.score - whole.score, "tokens_saved": saved}
