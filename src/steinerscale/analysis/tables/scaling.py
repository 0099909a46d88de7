"""Curves over team size: their gains, their parts, their bounds, and how well the paper's model predicts them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import ONLY_ALL_OR_NOTHING, PREDICTED_MSE
from steinerscale.analysis.cell.pool import EXACT_UP_TO, Pool, pooled_scores
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent, pick
from steinerscale.analysis.ways import Curve, Way, contrast, enough_left, join_notes, pair, team_difference
from steinerscale.stats.arrays import Bools, Floats, ratio
from steinerscale.stats.intervals import FEWEST_INFORMATIVE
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
_TWO_SIZES = "one model's teams at two or more sizes"
PREDICTION = Table("prediction", (*CELL, "n", "target"), _TWO_SIZES)
OVERALL = Table("prediction_overall", ("task", "condition", "target", "configurations"), _TWO_SIZES)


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
        bounds = _bounds_from_pools(cell, cell.pool) if cell.pool else _bounds_from_teams(cell)
        for n, ends, note in bounds:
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
            lacking, ends = cell.items & ~way.items, {}
            for name in ("pass", cell.task.score):
                ends[name] = [np.where(lacking, score, way.point[name].columns[0]) for score in (0, 1)]
            yield n, ends, f"{lacking.sum():,} of {cell.items.sum():,} items have no complete team of {n:,}"


class _Errors(NamedTuple):
    """One cell's errors in one target, at each team size that was predicted."""

    keys: tuple[str, str, bool]
    """The condition, the target, and whether the cell is simulated."""
    task: str
    level: float
    sizes: list[float]
    noise: Floats
    """In each resample, the sum over team sizes of how far each one's error moved."""
    informative: int
    """The sum over team sizes of the items that inform each."""
    items: int


@ANALYSES.register
class PredictionAnalysis(Analysis):
    name = "prediction"
    tables = (PREDICTION, OVERALL)
    task_types = ("disjunctive", "compensatory")

    def add_cell(self, cell: Cell, builder: TableBuilder) -> list[_Errors]:
        task, by_target, found = cell.task, defaultdict(list), []
        for n, target, predicted in _predictions(cell):
            observed = cell.first.ways[n].point[target]
            metrics = {"observed": observed, "predicted": predicted, "error": team_difference(predicted, observed)}
            if target == PREDICTED_MSE:
                metrics["relative_error"] = stats.quotient(metrics["error"], observed)
            builder.add(PREDICTION, cell, metrics, n=n, target=target)
            by_target[target].append(metrics.get("relative_error", metrics["error"]))
        for target, statistics in by_target.items():
            if errors := [error for error in task.bootstrap.resample(statistics) if np.isfinite(error.value)]:
                keys, sizes = (cell.condition.label, target, cell.simulated), [abs(error.value) for error in errors]
                noise = np.sum([np.abs(error.draws - error.value) for error in errors], axis=0)
                informative, items = sum(error.informative for error in errors), min(error.items for error in errors)
                found.append(_Errors(keys, task.name, task.options.level, sizes, noise, informative, items))
        return found

    def add_task(self, cells: Mapping[Cell, list[_Errors]], builder: TableBuilder) -> list[_Errors]:
        # A copy, so that it does not keep the task's temporary file in memory.
        found = [errors._replace(noise=errors.noise.copy()) for own in cells.values() for errors in own]
        _add_means(found, found[0].task if found else None, builder)
        return found

    def add_overall(self, tasks: Mapping[str, list[_Errors]], builder: TableBuilder) -> None:
        _add_means([errors for own in tasks.values() for errors in own], None, builder)


def _add_means(found: list[_Errors], task: str | None, builder: TableBuilder) -> None:
    """The mean error over configurations, which are pairs of a cell and a team size."""
    groups: dict[tuple[str, str, bool], list[_Errors]] = defaultdict(list)
    for errors in found:
        groups[errors.keys].append(errors)
    for (condition, target, simulated), own in groups.items():
        sizes = [size for errors in own for size in errors.sizes]
        fewest_items = {errors.task: errors.items for errors in sorted(own, key=lambda errors: -errors.items)}
        count, mean = len(sizes), float(np.mean(sizes))
        informative = min(*fewest_items.values(), sum(errors.informative for errors in own) / count)
        noise = np.sum([errors.noise for errors in own], axis=0) / count
        noise = noise[np.isfinite(noise)]
        metrics = {
            "mean_abs_error": stats.Estimate(mean, note="no interval: too few items inform it"),
            "max_abs_error": stats.Estimate(max(sizes), note="no interval for the largest of many"),
            "sampling_error": absent("too few items inform it"),
        }
        if informative >= FEWEST_INFORMATIVE and noise.any():
            # By the triangle inequality the mean of |error| is off by at most the mean of |noise|.
            margin = float(np.quantile(noise, own[0].level))
            metrics["mean_abs_error"] = stats.Estimate(mean, max(mean - margin, 0), mean + margin)
            metrics["sampling_error"] = stats.Estimate(float(noise.mean()), note="a yardstick, without an interval")
        keys = {"task": task, "condition": condition, "target": target, "simulated": simulated}
        for metric, estimate in metrics.items():
            row = estimate._replace(items=sum(fewest_items.values()))._asdict()
            builder.record(OVERALL, configurations=count, metric=metric, **keys, **row)


def _predictions(cell: Cell) -> Iterator[tuple[int, str, stats.Statistic]]:
    """The size, the target and the predicted value, for each size that was run below the largest."""
    if not cell.largest_teams:
        return
    smaller = list(cell.first.ways.values())[:-1]
    if not cell.task.type.error:
        for way in smaller:
            if predicted := cell.predicted.ways.get(way.n):
                yield from ((way.n, target, predicted.point[target]) for target in ("pass", cell.task.score))
        return
    parts = cell.largest_teams.decompose(cell.task.options.clip)
    for way in smaller:
        # A team averages only those members who gave an estimate, so the model is asked about that many.
        estimates = (cell.replies.answer[way.run_teams.rows] != stats.ABSTAINS).sum(axis=1)
        mse = parts.mse(1 / way.per_item(ratio(1, estimates)))
        yield way.n, PREDICTED_MSE, stats.mean(mse, "positive").where(way.point[PREDICTED_MSE].present)
