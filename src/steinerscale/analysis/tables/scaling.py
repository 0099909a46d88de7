"""Curves over team size and the gains along them: on all items, on parts of them, and where some lack replies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import ONLY_ALL_OR_NOTHING
from steinerscale.analysis.cell.pool import EXACT_UP_TO, Pool, pooled_scores
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, pick
from steinerscale.analysis.ways import Curve, Way, contrast, enough_left, join_notes, pair
from steinerscale.stats.arrays import Bools, Floats
from steinerscale.stats.missing import worst_and_best_tallies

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

SCALING_BOUNDS = Table("scaling_bounds", (*CELL, "n", "bound"), "items with fewer round-1 replies than most")

_SIZES_TO_BOUND = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 50, 100)
_BOUND_METRICS = ("pair_bound", "disagreement")


@ANALYSES.register
class ScalingAnalysis(Analysis):
    name = "scaling"
    tables = (SCALING, GAINS, BOUNDS, SUBSET_SCALING, SUBSET_GAINS, CATEGORY_SCALING, CATEGORY_GAINS, SCALING_BOUNDS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        task = cell.task
        curves = [_CurveRows(cell, source, curve, builder) for source, curve in _curves_of(cell) if curve.ways]
        measured = [rows for rows in curves if rows.source != "predicted"]
        for rows in curves:
            rows.add_points()
        for rows in measured:
            rows.add_gains()
        for subset, keep in task.proper_subsets(cell.items).items():
            for rows in measured:
                if rows.stage == FIRST and rows.source != "first_round":
                    rows.add_part(SUBSET_SCALING, SUBSET_GAINS, keep, _main_metrics(task), subset=subset)
        names = (*_main_metrics(task), task.type.potential, "accuracy", "process_loss")
        for column in task.options.by:
            for category, keep in task.categories(column).items():
                for rows in measured:
                    if (keep & rows.curve.items).any():
                        rows.add_part(CATEGORY_SCALING, CATEGORY_GAINS, keep, names, column=column, category=category)
        if not cell.vote_fault:
            _add_bounds_on_the_gain(cell, builder)
        for n, ends, note in _bounds_from_pools(cell, cell.pool) if cell.pool else _bounds_from_teams(cell):
            for end, bound in enumerate(("lower", "upper")):
                metrics = {name: stats.share(ends[name][end]) for name in ("pass", task.score)}
                builder.add(SCALING_BOUNDS, cell, metrics, note, n=n, bound=bound)


def _curves_of(cell: Cell) -> Iterator[tuple[str, Curve]]:
    """Each curve with its source, as the tables name it."""
    first = cell.rounds.get(FIRST, Curve())
    yield "observed", first
    yield "pooled", cell.pooled
    predicted = {n: way.on(first.items) if first.ways else way for n, way in cell.predicted.ways.items()}
    yield "predicted", Curve(predicted, note=first.note)
    if not first.ways or first.items_left_out > cell.first.items_left_out:
        yield "first_round", cell.first
    yield from (("observed", curve) for stage, curve in cell.rounds.items() if stage != FIRST)


def _main_metrics(task: AnalyzedTask) -> tuple[str, ...]:
    return ("pass", *task.targets, "mse") if task.type.error else ("pass", *task.targets)


class _CurveRows:
    """Writes the rows of one of a cell's curves."""

    def __init__(self, cell: Cell, source: str, curve: Curve, builder: TableBuilder) -> None:
        self.cell, self.source, self.curve, self._builder = cell, source, curve, builder
        self.largest = curve.ways[max(curve.ways)]
        self.stage = self.largest.stage

    def add_points(self) -> None:
        ideals, elsewhere = {}, list(_BOUND_METRICS)
        if self.source == "pooled":
            # A pool's accuracy is the same at every size, and is in the summary.
            ideals, elsewhere = _ideals(self.cell), [*_BOUND_METRICS, "accuracy"]
        for n, way in self.curve.ways.items():
            point = way.point
            metrics = pick(point, [*_main_metrics(self.cell.task), *(name for name in point if name not in elsewhere)])
            if "mae_median" in point and self.stage == FIRST and n > 2:
                for name in ("within_order", "mae"):
                    metrics[f"{name}_median_gain"] = point[f"{name}_median"] - point[name]
            self._add(SCALING, way, metrics | ideals.get(n, {}))

    def add_gains(self) -> None:
        drawn = _small_teams(self.cell) if self.stage == FIRST and self.source == "observed" else {}
        for n_from, start in sorted((drawn | self.curve.ways).items())[:-1]:
            note = "the smaller teams are subsets of the largest" if n_from in drawn else None
            self._add(GAINS, self.largest, _gain(self.largest, start), note, n_from=n_from)

    def add_part(self, points: Table, gains: Table, keep: Bools, names: tuple[str, ...], **part: str) -> None:
        """The named metrics and their gains, within a subset or a category of the items."""
        largest, first = self.largest.on(keep), self.cell.rounds.get(FIRST, Curve()).ways
        for n, whole in self.curve.ways.items():
            way = whole.on(keep)
            metrics = pick(way.point, names)
            if self.stage != FIRST and n in first:
                metrics |= contrast(way, first[n], self.cell.task.targets, "_change")
            self._add(points, way, metrics, **part)
            if n < largest.n and (n <= 2 or self.source != "pooled"):
                gain = _gain(largest, way)
                if "process_loss" not in names:
                    gain.pop("process_loss", None)
                self._add(gains, largest, gain, n_from=n, **part)

    def _add(self, table: Table, way: Way, metrics: Metrics, note: str | None = None, /, **keys: object) -> None:
        if self.source == "first_round":
            # Only some models have this source, and a mean over those would pass for the mean over all.
            table = replace(table, averaged=False)
        self._builder.add_way(table, way, metrics, join_notes(self.curve.note, note), source=self.source, **keys)


def _ideals(cell: Cell) -> dict[int, Metrics]:
    """What independent or unbiased members would reach, and how many of those the team is worth."""
    if not (cell.pool and cell.largest_pooled > 1 and (theory := cell.task.type.theory)):
        return {}
    ideals = theory.ideals(cell.pool, list(cell.pooled.ways), cell.task)
    icc = theory.icc(cell.pool, cell.items, cell.task)
    return {n: {"n_eff": icc.through(partial(stats.effective_size, n=n), (1, n)), **ideals[n]} for n in ideals}


def _small_teams(cell: Cell) -> dict[int, Way]:
    """Teams of 1 and 2 to measure the largest against, where they were not run and the pooled curve stops short."""
    largest = max(cell.first.ways, default=0)
    sizes = [n for n in (1, 2) if n < largest and n not in cell.first.ways]
    if not (sizes and cell.largest_teams and cell.largest_pooled < largest):
        return {}
    return cell.drawn_from(cell.largest_teams, sizes).ways


def _gain(way: Way, start: Way) -> Metrics:
    task, (way, start) = way.cell.task, pair(way, start)
    if not task.type.error:
        return dict(contrast(way, start, (*_main_metrics(task), "process_loss")))
    reductions = {f"{name}_reduction": stats.reduction(way.point[name], start.point[name]) for name in ("mae", "mse")}
    return {**contrast(way, start, _main_metrics(task)), **reductions}


def _add_bounds_on_the_gain(cell: Cell, builder: TableBuilder) -> None:
    for way in cell.first.ways.values():
        if "pair_bound" not in way.point:
            continue
        metrics: Metrics = {"gain": way.score - way.point["accuracy"]}
        if cell.pool and cell.pool.partial_credit:
            metrics["paper_bound"] = ONLY_ALL_OR_NOTHING
        elif cell.pool:
            bound = stats.share(stats.paper_bound(cell.pool.credit_sums, cell.pool.sizes))
            metrics["paper_bound"] = bound.where(way.score.present)
        builder.add_way(BOUNDS, way, metrics | pick(way.point, _BOUND_METRICS), cell.first.note)


_Bounds = tuple[int, dict[str, list[Floats]], str]
"""Where replies are missing: a team size, each metric's lower and upper bound on each item, and a note."""


def _bounds_from_pools(cell: Cell, pool: Pool) -> Iterator[_Bounds]:
    """The pooled curve up to the median pool, had the short pools been filled in the worst and in the best way."""
    task, items = cell.task, cell.items
    top = min(cell.wanted_size, EXACT_UP_TO, int(np.quantile(pool.sizes[items], 0.5, method="higher")))
    if top <= cell.largest_pooled and not cell.pool_size_link:
        return
    # Where replies are not lost at random, those at hand may be unlike the lost ones even within an item.
    full = int(pool.sizes.max()) if cell.pool_size_link else top
    missing = np.where(items, np.maximum(full - pool.sizes, 0), 0)
    note = f"{(missing > 0).sum():,} of {items.sum():,} items have fewer than {full:,} replies"
    exact, filled = {}, pool.sizes + missing
    if not pool.partial_credit:
        exact["pass"] = [stats.pass_at(right, filled, top) for right in (pool.credit_sums, pool.credit_sums + missing)]
        if task.score == "plurality":
            tallies = worst_and_best_tallies(pool.tally(), missing)
            exact["plurality"] = [stats.exact_plurality(*tally, top) for tally in tallies]
    all_known = stats.all_correct(pool.sizes, filled, top)
    for n in sorted(n for n in {*_SIZES_TO_BOUND, cell.largest_pooled, top} if n <= top):
        ends = {name: [curve[:, n - 1] for curve in curves] for name, curves in exact.items()}
        if task.score not in ends:
            # A team with an unknown reply may score anything, as a geometric mean can.
            scores, _ = pooled_scores(pool.only(pool.sizes[pool.item] >= n), [n], task, cell.seed("bounds"))
            for name in {"pass", task.score} - ends.keys():
                least = all_known[:, n - 1] * np.nan_to_num(scores[n][name])
                ends[name] = [least, least + 1 - all_known[:, n - 1]]
        yield n, ends, note


def _bounds_from_teams(cell: Cell) -> Iterator[_Bounds]:
    """The teams as they were run, with a miss or a hit for each item that has no complete one."""
    if not (cell.first.items_left_out or cell.first.left_out):
        return
    for n, way in cell.as_run[FIRST].items():
        if enough_left(way.items, cell.items):
            lacking, known = (
                cell.items & ~way.items,
                {name: way.point[name].columns[0] for name in ("pass", cell.task.score)},
            )
            ends = {
                name: [np.where(lacking, 0, values), np.where(lacking, 1, values)] for name, values in known.items()
            }
            yield n, ends, f"{lacking.sum():,} of {cell.items.sum():,} items have no complete team of {n:,}"
