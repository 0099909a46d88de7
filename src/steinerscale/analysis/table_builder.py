"""Collects the tables' rows, gives their statistics intervals many at a time, and averages them over the models."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.results import Table, Tables, item_set
from steinerscale.analysis.spill import Spill
from steinerscale.analysis.ways import Way, join_notes
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools
from steinerscale.stats.bootstrap import Resampled, RunningMean
from steinerscale.stats.intervals import intervals

Metrics = dict[str, Statistic | Estimate]
"""By name: a statistic to resample, or a number that stands as it is."""
MetricValues = Mapping[str, Statistic | Estimate]

_MOST_PENDING = 2000
_MEANS_AT_ONCE = 200
_OF_A_VOTE = ("plurality", "plurality_gain", "process_loss", "modal_limit")


@dataclass(slots=True)
class _PendingRow:
    """A row that waits for its interval."""

    table: Table
    keys: dict[str, Any]
    metric: str
    value: Statistic | Estimate
    note: str | None
    averaged_on: Bools | None = None
    """For a row to average, the items of the statistics that were added with it."""
    averaged: bool = False


class TableBuilder:
    """Takes each analysis's rows. Call `start` and `finish_task` around a task's, and `tables` at the end."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = {table.name: table for table in tables}
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._pending: list[_PendingRow] = []

    def start(self, task: AnalyzedTask, *, several_models: bool) -> None:
        self._task = task
        self._means = _ModelMeans(task) if several_models else None
        self._known: dict[object, tuple[Estimate, str]] = {}
        """By `_identity`, a statistic's interval and the name of its items."""

    def add(self, table: Table, cell: Cell, metrics: MetricValues, note: str | None = None, **keys: Any) -> None:
        """A row per metric. The task, team and condition are the cell's unless given, and other keys are empty.

        An `Estimate` whose interval the analysis has worked out itself may name its items, as `item_set`.
        """
        self._check(table)
        if unknown := keys.keys() - {*table.keys, "item_set"}:
            raise ValueError(f"the table '{table.name}' has no key '{min(unknown)}'")
        for name, value in metrics.items():
            if not isinstance(value, Statistic | Estimate):
                raise TypeError(f"'{name}' must be a statistic, such as stats.share(per_item), or a stats.Estimate")
            if isinstance(value, Statistic) and len(value.columns[0]) != cell.task.items:
                raise ValueError(f"'{name}' must have a value or NaN for each of the task's {cell.task.items} items")
        keys, covered = cell.keys | keys, None
        averaged = table.averaged and self._means is not None and not cell.mixed
        if averaged and (statistics := [value for value in metrics.values() if isinstance(value, Statistic)]):
            covered = np.logical_or.reduce([statistic.present for statistic in statistics])
        for name, value in metrics.items():
            notes = join_notes(note, cell.vote_fault) if name in _OF_A_VOTE else note
            self._pending.append(_PendingRow(table, keys, name, value, notes, covered, averaged))
        if len(self._pending) >= _MOST_PENDING:
            self.flush()

    def add_way(self, table: Table, way: Way, /, metrics: MetricValues, note: str | None = None, **keys: Any) -> None:
        """As `add`, with those of the way's own keys that the table has."""
        own = {name: value for name, value in way.keys.items() if name in table.keys}
        self.add(table, way.cell, metrics, note, **own | keys)

    def record(self, table: Table, **values: Any) -> None:
        """A finished row, by its columns."""
        self._check(table)
        self._rows[table.name].append(tuple(map(values.get, table.columns)))

    def flush(self) -> None:
        """Give the pending rows their intervals, and write them."""
        rows, self._pending, bootstrap = self._pending, [], self._task.bootstrap
        identities = {row.value: _identity(row.value) for row in rows if isinstance(row.value, Statistic)}
        needed: dict[object, Statistic] = {}
        to_average: dict[object, list[_PendingRow]] = defaultdict(list)
        for row in rows:
            if isinstance(row.value, Estimate):
                if self._means and row.averaged:
                    self._means.add(row, row.value)
            elif row.averaged or identities[row.value] not in self._known:
                needed[identities[row.value]] = row.value
                if row.averaged:
                    to_average[identities[row.value]].append(row)
        statistics = list(needed.values())
        for batch in bootstrap.batches(statistics):
            resampled = bootstrap.resample(statistics[batch])
            estimates = intervals(resampled, bootstrap, self._task.options.level)
            for statistic, draws, estimate in zip(statistics[batch], resampled, estimates, strict=True):
                self._known[identities[statistic]] = estimate, item_set(statistic.present)
                if self._means and (averaged := to_average.get(identities[statistic])):
                    finished = draws.finished()
                    for row in averaged:
                        self._means.add(row, finished)
        if self._means:
            self._means.spill()
        for row in rows:
            if isinstance(row.value, Estimate):
                self._write(row, row.value, row.keys.get("item_set"))
            else:
                self._write(row, *self._known[identities[row.value]])
        for statistic in identities:  # One that is its own identity would keep its arrays in memory.
            self._known.pop(statistic, None)

    def finish_task(self) -> None:
        """Write the means over the task's models."""
        self.flush()
        if self._means:
            for row, estimate, items in self._means.rows():
                self._write(row, estimate, items)
        self._means = None

    def tables(self) -> Tables:
        every = [*self._tables.values(), *(table.mean for table in self._tables.values() if table.averaged)]
        frames = {table.name: table.frame(rows) for table in every if (rows := self._rows.pop(table.name, None))}
        return Tables(frames, {table.name: f"It needs {table.needs}." for table in every if table.name not in frames})

    def _check(self, table: Table) -> None:
        if table.name not in self._tables:
            raise ValueError(f"the table '{table.name}' is not among the analysis's `tables`")

    def _write(self, row: _PendingRow, estimate: Estimate, items: str | None) -> None:
        keys, note = map(row.keys.get, row.table.keys), join_notes(estimate.note, row.note)
        self._rows[row.table.name].append((*keys, row.metric, *estimate[:4], row.keys["simulated"], note, items))


def _identity(statistic: Statistic) -> object:
    """What is equal for statistics that must have one interval. Several tables show the same way's score."""
    if statistic.is_mean and statistic.informative is None and statistic.smooth is None:
        return statistic.scale, statistic.limits, hashlib.sha1(statistic.columns[0].tobytes()).digest()
    return statistic


class _MeanKey(NamedTuple):
    table: Table
    simulated: bool
    metric: str
    values: tuple[Any, ...]
    """The values of the table's `mean_keys`."""

    @property
    def curve(self) -> tuple[Any, ...]:
        """What is equal for the points of one curve."""
        keys = zip(self.table.mean_keys, self.values, strict=True)
        return self.table.name, self.simulated, self.metric, *(value for key, value in keys if key != self.table.curve)


@dataclass
class _Mean:
    """One row of a `mean_` table, as far as its models have been counted."""

    number: int
    teams: list[tuple[Any, ...]] = field(default_factory=list)
    total: RunningMean | None = None
    plain: list[Estimate] = field(default_factory=list)
    """The models' values that are not statistics, and so cannot be taken over other items."""
    common: Bools | None = None
    covered: Bools | None = None
    """The items that all the models have, and those that any has."""

    @property
    def left_out(self) -> int:
        return 0 if self.common is None or self.covered is None else int(self.covered.sum() - self.common.sum())

    def count(self, model: Resampled) -> None:
        if self.total:
            self.total.add(model)
        else:
            self.total = RunningMean(model)

    def of_plain_values(self) -> Estimate | None:
        """The mean of values that are not statistics, if all are over the same items."""
        counts_differ = self.common is None and len({model.items for model in self.plain}) > 1
        if len(self.plain) < len(self.teams) or self.left_out or counts_differ:
            return None
        return self.plain[0]._replace(value=sum(model.value for model in self.plain) / len(self.plain))

    def notes(self) -> Iterator[str]:
        if self.left_out:
            yield f"leaves out {self.left_out} items that some model lacks"
        if self.total and self.total.most > self.total.fewest:
            yield f"it is defined on {self.total.fewest} to {self.total.most} items by model"


class _ModelMeans:
    """The means of rows over a task's models, each taken on the items that all of them have."""

    def __init__(self, task: AnalyzedTask) -> None:
        self._task = task
        self._means: dict[_MeanKey, _Mean] = {}
        self._recent: list[tuple[int, Statistic]] = []
        self._spilled: Spill[list[tuple[int, Statistic]]] = Spill()
        """Each statistic with the number of its mean, in case that has to be taken again on fewer items."""

    def add(self, row: _PendingRow, value: Resampled | Estimate) -> None:
        """Count one model's row. `value` is its own, resampled if it is a statistic."""
        if not math.isfinite(value.value):
            return
        key = _MeanKey(row.table, row.keys["simulated"], row.metric, tuple(map(row.keys.get, row.table.mean_keys)))
        if key not in self._means:
            self._means[key] = _Mean(number=len(self._means))
        mean = self._means[key]
        mean.teams.append((row.keys["team"], row.keys.get("other")))
        if (items := row.averaged_on) is not None:
            mean.common = items if mean.common is None else mean.common & items
            mean.covered = items if mean.covered is None else mean.covered | items
        if isinstance(value, Estimate):
            mean.plain.append(value)
        elif isinstance(row.value, Statistic):
            mean.count(value)
            self._recent.append((mean.number, row.value))

    def spill(self) -> None:
        """Take the statistics that were added so far out of memory."""
        self._spilled.add(self._recent)
        self._recent = []

    def rows(self) -> Iterator[tuple[_PendingRow, Estimate, str | None]]:
        """The rows of the `mean_` tables, with their items' name. The points of one curve are over the same models."""
        fullest: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for key, mean in self._means.items():
            fullest[key.curve] = max(fullest[key.curve], mean.teams, key=len)
        of_several = [(key, mean) for key, mean in self._means.items() if len(mean.teams) > 1]
        kept = [(key, mean) for key, mean in of_several if mean.teams == fullest[key.curve]]
        self._narrow({mean.number: mean for _, mean in kept if mean.total and mean.left_out})
        for start in range(0, len(kept), _MEANS_AT_ONCE):
            batch = kept[start : start + _MEANS_AT_ONCE]
            resampled = [mean.total.result() for _, mean in batch if mean.total]
            found = iter(intervals(resampled, self._task.bootstrap, self._task.options.level))
            for (table, simulated, metric, values), mean in batch:
                estimate = next(found) if mean.total else mean.of_plain_values()
                if estimate and math.isfinite(estimate.value):
                    keys = dict(zip(table.mean_keys, values, strict=True), teams=len(mean.teams), simulated=simulated)
                    row = _PendingRow(table.mean, keys, metric, estimate, join_notes(*mean.notes()))
                    yield row, estimate, None if mean.common is None else item_set(mean.common)

    def _narrow(self, means: Mapping[int, _Mean]) -> None:
        """Average these again over the items that all their models have, unless those are under half."""
        common: dict[int, Bools] = {}
        for number, mean in means.items():
            mean.total = None
            if mean.common is not None and mean.common.sum() >= mean.left_out:
                common[number] = mean.common
        if not common:
            return
        for spilled in self._spilled:
            numbers = [number for number, _ in spilled if number in common]
            narrowed = [statistic.where(common[number]) for number, statistic in spilled if number in common]
            for batch in self._task.bootstrap.batches(narrowed):
                for number, model in zip(numbers[batch], self._task.bootstrap.resample(narrowed[batch]), strict=True):
                    means[number].count(model.finished())


def absent(reason: str) -> Estimate:
    """A value that the logs cannot give."""
    return Estimate(math.nan, items=0, note=reason)


def pick(point: Mapping[str, Statistic], metrics: Sequence[str]) -> Metrics:
    """Those of the metrics that the point has."""
    return {name: point[name] for name in metrics if name in point}
