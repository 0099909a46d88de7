"""Round-1 curves beyond the size of a cell's pools, and what they say about the team and the items to pay for."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import USUAL_LARGEST_N, spread
from steinerscale.analysis.cell.task import AnalyzedTask, Options, require, select
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, ESTIMATE, Table, Tables, item_set
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.tables.scaling import SCALING
from steinerscale.analysis.unfinished import UnfinishedCells
from steinerscale.analysis.ways import join_notes
from steinerscale.logs.reading import Log
from steinerscale.settings import ConditionSetting, TeamSetting
from steinerscale.stats.forecasting.curves import Curve, advise_size, forecast_errors, forecast_votes, next_pilot
from steinerscale.stats.significance import items_needed

FEWEST_REPLIES, FEWEST_ITEMS, LARGEST_TEAM = 3, 20, 256

_NEEDS = (
    f"a pilot: one model's round-1 replies, scored 0 or 1, to {FEWEST_ITEMS} or more items, "
    f"at least {FEWEST_REPLIES} to each and fewer than the team to forecast ({USUAL_LARGEST_N} by default)"
)
FORECAST = Table("forecast", SCALING.keys, _NEEDS, (*ESTIMATE, "possible_low", "possible_high", "pilot"))
_SIZE = ("tolerance", "enough_n", "enough_value", "fewest_n", "sure_n", "enough_tokens", "tokens")
_ITEMS = ("next_pilot", "next_items", "difference", "items_paired", "items_unpaired")
ADVICE = Table("forecast_advice", (*CELL, "metric", "n"), _NEEDS, ("value", *_SIZE, *_ITEMS, "pilot", "items"))
DECIDING = ("plurality", "mae")
"""The metric by which a team size is advised. A task has one of them."""

_DEPENDENT = "no range: an item's replies differ more than independent samples of one model would"

_Fit = Callable[[], dict[str, Curve]]
"""A call that waits for the curves of pass@N and the vote, which another process may be fitting."""


@dataclass(frozen=True)
class ForecastRequest:
    """`tolerance` and `difference` are in points for a share, and relative for an error."""

    n: int = USUAL_LARGEST_N
    tolerance: float = 0.01
    difference: float = 0.02

    def __post_init__(self) -> None:
        require(2 <= self.n <= LARGEST_TEAM, f"The team size to forecast must be from 2 to {LARGEST_TEAM}", self.n)
        require(0 <= self.tolerance < 1, "The tolerance is a share, such as 0.01 for one point", self.tolerance)
        require(1e-6 <= self.difference < 1, "The difference is a share above 0, such as 0.02", self.difference)


class Shortage(NamedTuple):
    """A cell whose pilot is too small, and the replies per item and the items that the next one should have."""

    task: str
    team: TeamSetting
    condition: ConditionSetting
    replies: int
    items: int


class Forecasts(NamedTuple):
    tables: Tables
    skipped: list[str]
    """A sentence for each cell that has no forecast."""
    revised: bool
    """Whether the log has later rounds, which are not forecast."""
    shortages: list[Shortage]
    """The cells whose pilots are too small to choose a team size."""


def forecast_log(
    log: Log, request: ForecastRequest, options: Options, tasks: Iterable[str] | None, teams: Iterable[str] | None
) -> Forecasts:
    options = replace(options, max_n=request.n)
    builder, unfinished = TableBuilder(ForecastAnalysis.tables), UnfinishedCells(log)
    skipped, shortages, revised = [], [], False
    for name, groups in select(log, options, tasks, teams).items():
        task = AnalyzedTask(log, name, options)
        for cell in unfinished.read_cells(groups, task):
            revised |= any(stage.round > 1 for stage in cell.turns.teams)
            if obstacle := _obstacle(cell):
                skipped.append(f"No forecast for {name}, {cell.team.label}, {cell.condition.label}: {obstacle}.")
            elif shortage := _add_forecast(cell, builder, request, _start_fit(cell, request.n)):
                shortages.append(shortage)
    return Forecasts(unfinished.marked(builder.tables()), skipped, revised, shortages)


@ANALYSES.register
class ForecastAnalysis(Analysis):
    name = "forecast"
    tables = (FORECAST, ADVICE)
    task_types = ("disjunctive", "compensatory")

    def add_cell(self, cell: Cell, builder: TableBuilder) -> _Fit | None:
        """`analyze` forecasts only where the pooled curve stops short."""
        n = _usual_size(cell)
        return None if _obstacle(cell) or cell.largest_pooled >= n else _start_fit(cell, n)

    def add_task(self, cells: Mapping[Cell, _Fit | None], builder: TableBuilder) -> None:
        for cell, fit in cells.items():
            if fit:
                _add_forecast(cell, builder, ForecastRequest(_usual_size(cell)), fit)


def _usual_size(cell: Cell) -> int:
    return min(cell.task.options.max_n or USUAL_LARGEST_N, LARGEST_TEAM)


def _obstacle(cell: Cell) -> str | None:
    """Why a cell can have no forecast."""
    if not cell.pool:
        return cell.no_pool or "it has no complete round-1 team"
    if cell.task.note:
        return f"the task is {cell.task.note}"
    if cell.task.type.name not in ForecastAnalysis.task_types:
        return f"there is no model to forecast with for {cell.task.type.name} tasks"
    if cell.pool.partial_credit:
        return "its replies have partial credit, and forecasts hold only for scores of 0 or 1"
    sizes = cell.pool.sizes[cell.items]
    if (replies := int(np.median(sizes))) < FEWEST_REPLIES or len(sizes) < FEWEST_ITEMS:
        return (
            f"the pilot is too small (items: {len(sizes):,}, replies to each: {replies}). "
            f"It takes at least {FEWEST_ITEMS} items and {FEWEST_REPLIES} replies to each, and 5 replies are better"
        )
    return None


def _start_fit(cell: Cell, n: int) -> _Fit:
    assert cell.pool
    pool, keep, task = cell.pool, cell.items, cell.task
    if task.type.error:
        # Estimates do not vote, so for pass a miss is as good as an abstention.
        hits = pool.credit_sums[keep, None].astype(int)
        tally, metrics = stats.Tally(hits, np.ones(hits.shape), pool.sizes[keep] - hits[:, 0]), ["pass"]
    else:
        counts, correct, abstentions = pool.tally()
        tally = stats.Tally(counts[keep], correct[keep], abstentions[keep])
        # Programs, say, never match. They have no vote to forecast, but pass@N means what it always does.
        metrics = ["pass"] if cell.no_verdict else ["pass", "plurality"]
    return task.forks.start(_fit_votes, tally, n, metrics, task.multiple_choice, task.options.level)


@np.errstate(over="ignore", invalid="ignore")
def _fit_votes(tally: stats.Tally, n: int, metrics: list[str], multiple_choice: bool, level: float) -> dict[str, Curve]:
    return forecast_votes(tally, n, metrics, multiple_choice=multiple_choice, level=level)


def _curves(cell: Cell, n: int, fit: _Fit) -> dict[str, Curve]:
    """The curves over all of the task's items. Where the pooled curve has a point, that is the forecast."""
    assert cell.pool
    pool, keep, task, curves = cell.pool, cell.items, cell.task, fit()
    if task.type.error:
        # Sorted first, so that the order of an import's rows changes nothing.
        errors = np.sort(pool.padded(pool.error, np.nan), axis=1)
        errors = np.random.default_rng(task.seed("windows")).permuted(errors, axis=1)
        curves |= forecast_errors(errors, pool.sizes[keep], n, task.options.clip)
    pooled = cell.pooled.ways
    for metric, curve in curves.items():
        points = [replace(point, columns=tuple(spread(np.array(point.columns), keep))) for point in curve.points]
        for size in pooled.keys() & range(n + 1):
            points[size - 1] = pooled[size].point[metric]
        curves[metric] = replace(curve, points=points)
    return curves


@np.errstate(over="ignore", invalid="ignore")
def _add_forecast(cell: Cell, builder: TableBuilder, request: ForecastRequest, fit: _Fit) -> Shortage | None:
    """Writes the cell's rows, and returns what its pilot lacks for a choice of size."""
    assert cell.pool
    task, pilot = cell.task, int(np.median(cell.pool.sizes[cell.items]))
    shared = cell.keys | {"pilot": pilot, "item_set": item_set(cell.items)}
    one_agent = cell.pooled.ways[1]
    tokens = one_agent.token_count(one_agent.item_costs(one_agent.token_unit))
    shortage = None
    for metric, curve in _curves(cell, request.n, fit).items():
        estimates = curve.estimates(task.bootstrap, task.options.level)
        for n, estimate in enumerate(estimates, 1):
            row = _forecast_row(curve, n, estimate, cell)
            builder.record(FORECAST, **shared, **row, round=1, n=n, source="forecast", metric=metric)
        if not math.isfinite(estimates[-1].value):
            continue
        advice = _advice(curve, task, request, tokens.value, pilot)
        if metric in DECIDING:
            cell.forecast_enough = advice.get("enough_n", math.inf)
        if "enough_n" not in advice:
            replies, items = next_pilot(pilot, int(cell.items.sum()), request.n)
            advice |= {"next_pilot": replies, "next_items": items}
            if metric in DECIDING:
                shortage = Shortage(task.name, cell.team, cell.condition, replies, items)
        builder.record(ADVICE, **shared, **advice, metric=metric, items=estimates[-1].items, note=tokens.note)
    return shortage


def _forecast_row(curve: Curve, n: int, estimate: stats.Estimate, cell: Cell) -> dict[str, Any]:
    """An estimate with the range that the pilot cannot exclude. As far as the pools reach, that is its interval."""
    row = estimate._asdict() | {"note": join_notes(estimate.note, cell.pooled.note)}
    if curve.possible is None:
        return row
    low, high = estimate.low, estimate.high
    if n > cell.largest_pooled:
        low, high = np.minimum(curve.possible[0, n - 1], low), np.maximum(curve.possible[1, n - 1], high)
        if math.isnan(curve.possible[0, n - 1]):
            row["note"] = join_notes(row["note"], _DEPENDENT)
    return row | {"possible_low": low, "possible_high": high}


def _advice(curve: Curve, task: AnalyzedTask, request: ForecastRequest, tokens: float, pilot: int) -> dict[str, float]:
    """The columns of `forecast_advice` that follow from a curve. `tokens` are those of one agent on an item."""
    value, level = curve.points[-1].value, task.options.level
    fewest, sure, settled = advise_size(curve.shortfalls(task.bootstrap, level), request.tolerance, pilot)
    if curve.is_error:
        difference, least_variance = request.difference * value, 0.0
    else:
        # Teams whose shares differ by so much must disagree on that many items, however alike the pilot's replies are.
        difference, least_variance = request.difference, request.difference * (1 - request.difference)
    advice = {
        "n": request.n,
        "value": value,
        "tolerance": request.tolerance,
        "fewest_n": fewest,
        "sure_n": sure,
        "tokens": request.n * tokens,
        "difference": request.difference,
        "items_paired": items_needed(max(curve.paired_variance, least_variance), difference, level),
        "items_unpaired": items_needed(max(2 * curve.variance, least_variance), difference, level),
    }
    if settled:
        advice |= {"enough_n": sure, "enough_value": curve.points[sure - 1].value, "enough_tokens": sure * tokens}
    return advice
