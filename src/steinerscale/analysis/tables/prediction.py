"""How well the paper's model, fitted on the largest teams, predicts the smaller ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import PREDICTED_MSE
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder, absent
from steinerscale.analysis.ways import team_difference
from steinerscale.stats.arrays import Floats, ratio
from steinerscale.stats.intervals import FEWEST_INFORMATIVE

_NEEDS = "one model's teams at two or more sizes"
PREDICTION = Table("prediction", (*CELL, "n", "target"), _NEEDS)
OVERALL = Table("prediction_overall", ("task", "condition", "target", "configurations"), _NEEDS)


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
