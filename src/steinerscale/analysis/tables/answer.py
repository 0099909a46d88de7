"""The tables between all of a task's ways: `ways`, which lists them, `answer`, which judges them, and their costs."""

import zlib
from collections.abc import Mapping
from typing import Any

from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.claims import Claim, claims
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.margins import budget_choices
from steinerscale.analysis.results import CELL, FIGURES, Table, item_set
from steinerscale.analysis.table_builder import TableBuilder, pick
from steinerscale.analysis.tables import costs, mixes
from steinerscale.analysis.task_ways import CellWays, TaskWays
from steinerscale.analysis.ways import Way, common_unit
from steinerscale.stats import Estimate

_WAY = ("protocol", "round", "selector", "verifier", "n")
WAYS = Table("ways", ("task", "way", "team", "condition", *_WAY, "source", "cost", "unit"), "a complete team")
ANSWER = Table(
    "answer",
    (*CELL, "question", "against", "verdict", "way", "baseline", *_WAY, "budget", "voters"),
    "a complete round-1 team",
    (*FIGURES, "cost", "baseline_cost", "unit"),
)


@ANALYSES.register
class AnswerAnalysis(Analysis):
    name = "answer"
    tables = (
        ANSWER,
        WAYS,
        costs.FRONTIER,
        costs.BEST_CHOICE,
        costs.EQUAL_COST,
        costs.EQUAL_COST_TEAMS,
        costs.COST,
        mixes.MIXES,
        mixes.SYNTHETIC_MIXES,
    )

    def add_cell(self, cell: Cell, builder: TableBuilder) -> CellWays:
        return CellWays.of(cell)

    def add_task(self, cells: Mapping[Cell, CellWays], builder: TableBuilder) -> None:
        names = _WayNames(builder)
        for simulated in (False, True):
            if own := {cell: ways for cell, ways in cells.items() if cell.simulated == simulated}:
                _add_ways(TaskWays(own), names, builder)


class _WayNames:
    """Gives each way its id, and its rows in `ways` when it is first named."""

    def __init__(self, builder: TableBuilder) -> None:
        self._builder = builder
        self._scores: dict[str, int] = {}
        """By id, a checksum of the way's scores."""

    def __call__(self, way: Way) -> str:
        cell, task = way.cell, way.cell.task
        place = task.name, way.team, cell.condition.label, way.stage.protocol, f"round {way.stage.round}"
        name = " | ".join(filter(None, [*place, way.selector, way.keys["verifier"], f"n={way.n}", way.source]))
        checksum = zlib.crc32(way.score.columns[0].tobytes())
        if self._scores.get(name, checksum) != checksum:
            name += f" | {checksum:08x}"  # The same way over fewer items or teams, as a claim pairs it.
        figures = dict(way.more)
        if name not in self._scores:
            self._scores[name] = checksum
            metrics = task.targets if way.selector else (*task.targets, "pass", task.type.potential, "process_loss")
            figures = pick(way.point, metrics) | figures
        unit = common_unit([way]) if way.cost.whole else None
        keys = {"way": name, "source": way.source, "cost": way.spent[unit] if unit else None, "unit": unit, **way.keys}
        self._builder.add(WAYS, cell, figures, way.note, **keys)
        return name


def _add_ways(ways: TaskWays, names: _WayNames, builder: TableBuilder) -> None:
    for cell, own in ways.cells.items():
        as_run = [way for curve in cell.observed.values() for way in curve.ways.values()]
        for way in (*ways.votes.get(cell, {}).values(), *as_run, *cell.judged, *own.chains, *own.selected):
            names(way)
        costs.add_token_costs(ways, cell, builder)
        if cell.mixed and own.members:
            mixes.add_run_mix(cell, own.members, ways.cells, builder)
    for mix in ways.drawn:
        names(mix)
        mixes.add_drawn_mix(mix, builder)
    groups = list(ways.cost_groups())
    choices = [choice for group in groups for choice in budget_choices(ways, group)]
    costs.add_frontier(ways, groups, builder)
    costs.add_equal_costs(ways, builder)
    for choice in choices:
        costs.add_best_choice(choice, builder)
    for claim in claims(ways, choices):
        _add_claim(claim, names, builder)


def _add_claim(claim: Claim, names: _WayNames, builder: TableBuilder) -> None:
    cell, way, baseline = claim.cell, claim.way, claim.baseline
    row: dict[str, Any] = {"task": cell.task.name, "team": cell.team.label, "condition": cell.condition.label}
    row |= (claim.estimate or Estimate(float("nan")))._asdict()
    if way:
        row |= {"way": names(way), **way.keys, "item_set": item_set(way.items) if claim.estimate else None}
        if unit := common_unit([way, baseline or way]):
            row |= {"unit": unit, "cost": way.spent[unit] if way.cost.whole else None}
            row["baseline_cost"] = baseline.spent[unit] if baseline else None
    row |= {name: getattr(claim, name) for name in ("question", "against", "verdict", "budget", "voters")}
    row |= {"baseline": names(baseline) if baseline else None, "simulated": cell.simulated, "note": claim.note}
    builder.record(ANSWER, metric=claim.metric or cell.task.score, **row)
