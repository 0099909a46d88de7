"""Curves over team size and the gains along them: on all items, within each named subset, and within each category."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from steinerscale import stats
from steinerscale.analysis.categories import categories, proper_subsets
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST, Stage
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.cell.team_metrics import ONLY_ALL_OR_NOTHING, Point
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import MetricValue, TableBuilder, pick
from steinerscale.analysis.ways import Curve, Way, contrast, join_notes, pair
from steinerscale.stats.arrays import Bools

_POINT = ("protocol", "round", "n", "source")
_STEP = ("protocol", "round", "n_from", "n", "source")
_SUBSET = "items in a named subset, such as label_clean, and others outside it"
_COLUMN = "a column of the task's file, named with `--by`"
SCALING = Table("scaling", (*CELL, *_POINT), "a complete team", averaged=True, curve="n")
GAINS = Table("gains", (*CELL, *_STEP), "two or more replies per item", averaged=True, curve="n_from")
BOUNDS = Table(
    "bounds", (*CELL, "n"), "teams of two or more on a disjunctive task that has a vote", averaged=True, curve="n"
)
SUBSET_SCALING = Table("subset_scaling", (*CELL, "subset", *_POINT), _SUBSET, averaged=True, curve="n")
SUBSET_GAINS = Table("subset_gains", (*CELL, "subset", *_STEP), _SUBSET, averaged=True, curve="n_from")
CATEGORY_SCALING = Table("category_scaling", (*CELL, "column", "category", *_POINT), _COLUMN, averaged=True, curve="n")
CATEGORY_GAINS = Table(
    "category_gains",
    (*CELL, "column", "category", *_STEP),
    f"{_COLUMN}, and two team sizes",
    averaged=True,
    curve="n_from",
)

_BOUND_METRICS = ("pair_bound", "disagreement")


class _Shown(NamedTuple):
    """One of a cell's curves, as the tables name it."""

    stage: Stage
    source: str
    curve: Curve

    @property
    def keys(self) -> dict[str, object]:
        return {"source": self.source, **self.stage._asdict()}

    def table(self, table: Table) -> Table:
        """Only some models have the source `first_round`, and a mean over those would pass for the mean over all."""
        return replace(table, averaged=False) if self.source == "first_round" else table


@ANALYSES.register
class ScalingAnalysis(Analysis):
    name = "scaling"
    tables = (SCALING, GAINS, BOUNDS, SUBSET_SCALING, SUBSET_GAINS, CATEGORY_SCALING, CATEGORY_GAINS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        curves = [shown for shown in _curves_of(cell) if shown.curve.ways]
        measured = [shown for shown in curves if shown.source != "predicted"]
        for shown in curves:
            _add_scaling(cell, shown, builder)
        for shown in measured:
            _add_gains(cell, shown, builder)
        for subset, keep in proper_subsets(cell.task, cell.items).items():
            for shown in measured:
                if shown.stage == FIRST and shown.source != "first_round":
                    _add_part(cell, shown, keep, builder, subset=subset)
        for column in cell.task.options.by:
            for category, keep in categories(cell.task, column).items():
                for shown in measured:
                    if (keep & shown.curve.items).any():
                        _add_part(cell, shown, keep, builder, column=column, category=category)
        if not cell.vote_fault:
            _add_bounds(cell, builder)


def _curves_of(cell: Cell) -> Iterator[_Shown]:
    first = cell.rounds.get(FIRST, Curve())
    yield _Shown(FIRST, "observed", first)
    yield _Shown(FIRST, "pooled", cell.pooled)
    predicted = {n: way.on(first.items) if first.ways else way for n, way in cell.predicted.ways.items()}
    yield _Shown(FIRST, "predicted", Curve(predicted, note=first.note))
    if not first.ways or first.items_left_out > cell.first.items_left_out:
        yield _Shown(FIRST, "first_round", cell.first)
    for stage, curve in cell.rounds.items():
        if stage != FIRST:
            yield _Shown(stage, "observed", curve)


def _main_metrics(task: Task) -> tuple[str, ...]:
    return ("pass", *task.targets, "mse") if task.type.error else ("pass", *task.targets)


def _add_scaling(cell: Cell, shown: _Shown, builder: TableBuilder) -> None:
    ideals, elsewhere = {}, list(_BOUND_METRICS)
    if shown.source == "pooled":
        # A pool's accuracy is the same at every size, and is in the summary.
        ideals, elsewhere = _ideals(cell), [*_BOUND_METRICS, "accuracy"]
    for n, point in shown.curve.points.items():
        figures = pick(point, [*_main_metrics(cell.task), *(name for name in point if name not in elsewhere)])
        if "mae_median" in point and shown.stage == FIRST and n > 2:
            for name in ("within_order", "mae"):
                figures[f"{name}_median_gain"] = point[f"{name}_median"] - point[name]
        builder.add(shown.table(SCALING), cell, figures | ideals.get(n, {}), shown.curve.note, n=n, **shown.keys)


def _ideals(cell: Cell) -> dict[int, dict[str, MetricValue]]:
    """What independent or unbiased members would reach, and how many of those the team is worth."""
    assert cell.pool
    top, keep = cell.pooled_extent
    if top < 2 or not (theory := cell.task.type.theory):
        return {}
    ideals = theory.ideals(cell.pool, list(cell.pooled.ways), keep, cell.task)
    icc = theory.icc(cell.pool, keep, cell.task)
    return {n: {"n_eff": icc.through(partial(stats.effective_size, n=n), (1, n)), **ideals[n]} for n in ideals}


def _add_gains(cell: Cell, shown: _Shown, builder: TableBuilder) -> None:
    ways, drawn = shown.curve.ways, {}
    if shown.stage == FIRST and shown.source == "observed":
        drawn = _small_teams(cell)
    largest = ways[max(ways)]
    for n_from, start in sorted((drawn | ways).items())[:-1]:
        note = join_notes(shown.curve.note, "the smaller teams are subsets of the largest" if n_from in drawn else None)
        builder.add(shown.table(GAINS), cell, _gain(largest, start), note, n_from=n_from, n=largest.n, **shown.keys)


def _small_teams(cell: Cell) -> dict[int, Way]:
    """Teams of 1 and 2 to measure the largest against, where they were not run and the pooled curve stops short."""
    largest = max(cell.first.ways, default=0)
    sizes = [n for n in (1, 2) if n < largest and n not in cell.first.ways]
    if not (sizes and cell.fit and cell.pooled_extent[0] < largest):
        return {}
    return cell.drawn_from(cell.fit, sizes).ways


def _gain(way: Way, start: Way) -> Point:
    task = way.cell.task
    if not task.type.error:
        return contrast(way, start, (*_main_metrics(task), "process_loss"))
    after, before = (paired.point for paired in pair(way, start))
    reductions = {f"{name}_reduction": stats.reduction(after[name], before[name]) for name in ("mae", "mse")}
    return contrast(way, start, _main_metrics(task)) | reductions


def _add_part(cell: Cell, shown: _Shown, keep: Bools, builder: TableBuilder, **part: str) -> None:
    """A curve and its gains within a subset or a category of the items. A category's has more metrics."""
    task, note = cell.task, shown.curve.note
    scaling, gains, metrics = SUBSET_SCALING, SUBSET_GAINS, _main_metrics(task)
    if "category" in part:
        scaling, gains = CATEGORY_SCALING, CATEGORY_GAINS
        metrics = (*metrics, task.type.potential, "accuracy", "process_loss")
    ways, first = {n: way.on(keep) for n, way in shown.curve.ways.items()}, cell.rounds.get(FIRST, Curve()).ways
    largest = ways[max(ways)]
    for n, way in ways.items():
        figures = pick(way.point, metrics)
        if shown.stage != FIRST and n in first:
            figures |= contrast(way, first[n], task.targets, "_change")
        builder.add(shown.table(scaling), cell, figures, note, n=n, **part, **shown.keys)
        if way is not largest and (n <= 2 or shown.source != "pooled"):
            gain = _gain(largest, way)
            if "process_loss" not in metrics:
                gain.pop("process_loss", None)
            builder.add(shown.table(gains), cell, gain, note, n_from=n, n=largest.n, **part, **shown.keys)


def _add_bounds(cell: Cell, builder: TableBuilder) -> None:
    for n, point in cell.first.points.items():
        if "pair_bound" not in point:
            continue
        figures: dict[str, MetricValue] = {"gain": point["plurality"] - point["accuracy"]}
        if cell.pool and cell.pool.partial_credit:
            figures["paper_bound"] = ONLY_ALL_OR_NOTHING
        elif cell.pool:
            bound = stats.share(stats.paper_bound(cell.pool.credit_sums, cell.pool.sizes))
            figures["paper_bound"] = bound.where(point["plurality"].present)
        builder.add(BOUNDS, cell, figures | pick(point, _BOUND_METRICS), cell.first.note, n=n)
