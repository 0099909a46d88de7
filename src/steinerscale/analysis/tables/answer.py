"""The tables between all of a task's ways: `ways`, which lists them, `answer`, which judges them, and their costs."""

import math
import zlib
from collections.abc import Collection

from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.claims import Claim, claims
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.margins import budget_choices
from steinerscale.analysis.results import CELL, ESTIMATE, Table, item_set
from steinerscale.analysis.table_builder import Metrics, TableBuilder, pick
from steinerscale.analysis.tables import costs, mixes
from steinerscale.analysis.task_ways import TaskWays
from steinerscale.analysis.ways import Way, common_unit
from steinerscale.stats import Estimate

_WAY = ("protocol", "round", "selector", "verifier", "n")
WAYS = Table("ways", ("task", "way", "team", "condition", *_WAY, "source", "cost", "unit"), "a complete team")
ANSWER = Table(
    "answer",
    (*CELL, "question", "against", "verdict", "way", "baseline", *_WAY, "budget", "voters"),
    "a complete round-1 team",
    (*ESTIMATE, "cost", "baseline_cost", "unit"),
)


@ANALYSES.register
class AnswerAnalysis(Analysis):
    name = "answer"
    tables = (ANSWER, WAYS, *costs.TABLES, mixes.MIXES, mixes.SYNTHETIC_MIXES)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        _ = cell.chains, cell.selections, cell.members  # The cell keeps these, but can make them only now.

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        for simulated in (False, True):
            if own := [cell for cell in cells if cell.simulated == simulated]:
                _add_ways(TaskWays(own), builder)


def _add_ways(ways: TaskWays, builder: TableBuilder) -> None:
    listing = _WayListing(builder)
    for cell in ways.cells:
        as_run = [way for curve in cell.observed.values() for way in curve.ways.values()]
        for way in (*ways.votes.get(cell, {}).values(), *as_run, *cell.judged, *cell.chains, *cell.selections.ways):
            listing.add(way)
        costs.add_token_costs(ways, cell, builder)
        if cell.mixed and cell.members:
            mixes.add_run_mix(cell, ways.cells, builder)
    for mix in ways.drawn:
        listing.add(mix)
        mixes.add_drawn_mix(mix, builder)
    groups = list(ways.cost_groups())
    choices = [choice for group in groups for choice in budget_choices(ways, group)]
    costs.add_frontier(ways, groups, builder)
    costs.add_equal_costs(ways, builder)
    for choice in choices:
        costs.add_best_choice(choice, builder)
    for claim in claims(ways, choices):
        _add_claim(claim, listing, builder)


class _WayListing:
    """Writes the table `ways`."""

    def __init__(self, builder: TableBuilder) -> None:
        self._builder = builder
        self._checksums: dict[str, int] = {}
        """By id, a checksum of the way's scores."""

    def add(self, way: Way, further: Metrics | None = None) -> str:
        """Give a way its rows, unless it has them, and any `further` ones. Returns its id."""
        task, metrics = way.cell.task, further or {}
        place = task.name, way.team, way.cell.condition.label, way.stage.protocol, f"round {way.stage.round}"
        id = " | ".join(filter(None, [*place, way.selector, way.keys["verifier"], f"n={way.n}", way.source]))
        checksum = zlib.crc32(way.score.columns[0].tobytes())
        if self._checksums.get(id, checksum) != checksum:
            id += f" | {checksum:08x}"  # The same way over fewer items or teams, as a claim pairs it.
        if id not in self._checksums:
            self._checksums[id] = checksum
            names = task.targets if way.selector else (*task.targets, "pass", task.type.potential, "process_loss")
            metrics = pick(way.point, names) | metrics
        unit = common_unit([way]) if way.cost.whole else None
        self._builder.add_way(WAYS, way, metrics, way.note, way=id, cost=way.spent[unit] if unit else None, unit=unit)
        return id


def _add_claim(claim: Claim, listing: _WayListing, builder: TableBuilder) -> None:
    way, baseline, metric = claim.way, claim.baseline, claim.metric or claim.cell.task.score
    row = claim.cell.keys | (claim.estimate or Estimate(math.nan))._asdict()
    row |= {name: getattr(claim, name) for name in ("question", "against", "verdict", "budget", "voters", "note")}
    if way:
        row |= way.keys | {"item_set": item_set(way.items) if claim.estimate else None}
        row["way"] = listing.add(way, {metric: claim.statistic} if claim.statistic else None)
        row["baseline"] = listing.add(baseline) if baseline else None
        if unit := common_unit([way, baseline or way]):
            row |= {"unit": unit, "cost": way.spent[unit] if way.cost.whole else None}
            row["baseline_cost"] = baseline.spent[unit] if baseline else None
    builder.record(ANSWER, metric=metric, **row)
