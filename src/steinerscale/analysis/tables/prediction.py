"""How well the paper's model, fitted on the largest teams, predicts the smaller ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder, absent
from steinerscale.analysis.task_types.theory import PREDICTED_MSE
from steinerscale.stats.arrays import Floats, ratio
from steinerscale.stats.bootstrap import Resampled
from steinerscale.stats.intervals import FEWEST_INFORMATIVE

_NEEDS = "one model's teams at two or more sizes"
PREDICTION = Table("prediction", (*CELL, "n", "target"), _NEEDS)
OVERALL = Table("prediction_overall", ("task", "condition", "target", "configurations"), _NEEDS)


class _Errors(NamedTuple):
    """One cell's errors in one target, at each team size that was predicted."""

    task: str
    condition: str
    target: str
    simulated: bool
    level: float
    sizes: list[float]
    noise: Floats
    """In each resample, the sum over team sizes of how far each one's error moved."""
    informative: int
    """The sum over team sizes of the items that inform each."""
    items: int

    @classmethod
    def of(cls, cell: Cell, target: str, by_size: list[Resampled]) -> "_Errors":
        return cls(
            cell.task.name,
            cell.condition.label,
            target,
            cell.simulated,
            cell.task.options.level,
            [abs(error.value) for error in by_size],
            np.sum([np.abs(error.draws - error.value) for error in by_size], axis=0),
            sum(error.informative for error in by_size),
            min(error.items for error in by_size),
        )


@ANALYSES.register
class PredictionAnalysis(Analysis):
    name = "prediction"
    tables = (PREDICTION, OVERALL)
    task_types = ("disjunctive", "compensatory")

    def add_cell(self, cell: Cell, builder: TableBuilder) -> list[_Errors]:
        errors = defaultdict(list)
        for n, target, predicted in _predictions(cell):
            observed = cell.first.points[n][target]
            figures = {"observed": observed, "predicted": predicted, "error": predicted - observed}
            if target == PREDICTED_MSE:
                figures["relative_error"] = stats.quotient(figures["error"], observed)
            builder.add(PREDICTION, cell, figures, n=n, target=target)
            errors[target].append(figures.get("relative_error", figures["error"]))
        found = []
        for target, by_size in errors.items():
            resampled = [error for error in cell.task.bootstrap.resample(by_size) if np.isfinite(error.value)]
            if resampled:
                found.append(_Errors.of(cell, target, resampled))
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
        groups[errors.condition, errors.target, errors.simulated].append(errors)
    for (condition, target, simulated), own in groups.items():
        keys = {"task": task, "condition": condition, "target": target, "simulated": simulated}
        sizes = [size for errors in own for size in errors.sizes]
        # The fewest of each task.
        items = {errors.task: errors.items for errors in sorted(own, key=lambda errors: -errors.items)}
        count, mean = len(sizes), float(np.mean(sizes))
        noise = np.sum([errors.noise for errors in own], axis=0) / count
        noise = noise[np.isfinite(noise)]
        figures = {
            "mean_abs_error": stats.Estimate(mean, note="no interval: too few items inform it"),
            "max_abs_error": stats.Estimate(max(sizes), note="no interval for the largest of many"),
            "sampling_error": absent("too few items inform it"),
        }
        if (
            min(*items.values(), sum(errors.informative for errors in own) / count) >= FEWEST_INFORMATIVE
            and noise.any()
        ):
            # By the triangle inequality the mean of |error| is off by at most the mean of |noise|.
            margin = float(np.quantile(noise, own[0].level))
            figures["mean_abs_error"] = stats.Estimate(mean, max(mean - margin, 0), mean + margin)
            figures["sampling_error"] = stats.Estimate(float(noise.mean()), note="a yardstick, without an interval")
        for metric, estimate in figures.items():
            row = estimate._replace(items=sum(items.values()))._asdict()
            builder.record(OVERALL, configurations=count, metric=metric, **keys, **row)


def _predictions(cell: Cell) -> Iterator[tuple[int, str, stats.Statistic]]:
    if not cell.fit:
        return
    smaller = list(cell.first.points)[:-1]
    if not cell.task.type.error:
        for n in filter(cell.predicted.points.__contains__, smaller):
            yield from ((n, target, cell.predicted.points[n][target]) for target in ("pass", cell.task.score))
        return
    parts = cell.fit.decompose(cell.task.options.clip)
    for n in smaller:
        # A team averages only those members who gave an estimate, so the model is asked about that many.
        teams = cell.turns.teams[FIRST][n]
        estimates = (cell.replies.answer[teams.rows] != stats.ABSTAINS).sum(axis=1)
        effective = 1 / stats.item_means(teams.item, ratio(1, estimates), cell.task.items)
        yield (
            n,
            PREDICTED_MSE,
            stats.mean(parts.mse(effective), "positive").where(cell.first.points[n][PREDICTED_MSE].present),
        )
