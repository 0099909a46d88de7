"""One pass over a log: each cell's tables while its rows are in memory, then the tables between a task's cells."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steinerscale.analysis.cell.cell import Cell, cells_of
from steinerscale.analysis.cell.replies import GroupReplies, read_group
from steinerscale.analysis.cell.task import AnalyzedTask, Options, as_list, known_labels, select, setting_labels
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.replication.findings import judge_findings
from steinerscale.analysis.replication.verdicts import Judged, findings_tables
from steinerscale.analysis.results import Table, Tables
from steinerscale.analysis.scopes import Scope, find_scopes
from steinerscale.analysis.spill import Spill
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.tables.health import add_counts
from steinerscale.analysis.transcripts.cases import Breakdown, breakdowns
from steinerscale.analysis.unfinished import MARK, UNFINISHED, UnfinishedCells, mark
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.grading import GRADER_VERSION
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.reruns.results import reported
from steinerscale.parallel import Forks
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.settings import Setting

_DERIVED_TABLES = ("findings", "findings_evidence", "omitted")
"""These are made from the other tables, when one of them is first asked for."""


class AnalyzedLog(Tables):
    """Every table that `steinerscale analyze` writes, by name, with what figures and sentences need beside them."""

    def __init__(
        self,
        tables: Tables,
        declared: Sequence[Table],
        settings: Mapping[str, Setting],
        options: Options,
        condition: str | None,
        breakdowns: Sequence[Breakdown],
    ) -> None:
        super().__init__(tables, tables.omitted)
        self.declared, self.settings, self.options, self.condition = declared, settings, options, condition
        self.breakdowns = breakdowns

    @cached_property
    def scopes(self) -> list[Scope]:
        """Each task under its featured condition."""
        return find_scopes(self._frames, self.settings, self.options, self.condition)

    @cached_property
    def verdicts(self) -> list[Judged]:
        return judge_findings(self.scopes)

    @cached_property
    def _derived(self) -> dict[str, pd.DataFrame]:
        tables = findings_tables(self.verdicts)
        if UNFINISHED.name in self:
            tables["findings"] = tables["findings"].assign(note=f"{MARK} study")
            tables["findings_evidence"] = mark(tables["findings_evidence"], self[UNFINISHED.name])
        return tables | {"omitted": pd.DataFrame(self.omitted.items(), columns=["table", "reason"])}

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._derived[name] if name in _DERIVED_TABLES else super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return iter([*self._frames, *_DERIVED_TABLES])

    def __getstate__(self) -> dict[str, Any]:
        """The state without the verdicts, whose rules cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "verdicts"}


def analyze(
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    draws: int = 2000,
    level: float = 0.95,
    clip: float | None = 5.0,
    tasks: Iterable[str] | None = None,
    teams: Iterable[str] | None = None,
    condition: str | None = None,
    subset: str | None = None,
    by: Sequence[str] = (),
    max_n: int | None = None,
    mixes: Mapping[str, Sequence[str]] | None = None,
    mix_sizes: Sequence[int] = Options.mix_sizes,
    prices: Mapping[str, Mapping[str, float | None]] | None = None,
    budgets: Sequence[float] = (),
    mean: bool = False,
    all_cells: bool = False,
    strict: bool = False,
    plugins: PluginNames = (),
    progress: Callable[[int, int], None] | None = None,
) -> AnalyzedLog:
    """Every table that the log at `path` supports, by name. `docs/reference/tables.md` describes them.

    The same log and seed give the same tables, whatever the order or split of its files. `progress` is called
    with the number of pairs of a task and a team that are done, and their total.
    """
    load_plugins(plugins)
    orders = math.inf if clip is None else float(clip)
    options = Options(seed, draws, level, orders, subset, max_n, mixes, mix_sizes, strict, by, prices, budgets, mean)
    return analyze_log(Log(path, states=reported(all_cells), strict=strict), options, tasks, teams, progress, condition)


# Unclipped errors can overflow when squared. What is not finite is reported as undefined.
@np.errstate(over="ignore", invalid="ignore")
def analyze_log(
    log: Log,
    options: Options,
    tasks: Iterable[str] | None = None,
    teams: Iterable[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    condition: str | None = None,
    *,
    item_lists: bool = False,
    forks: Forks | None = None,
) -> AnalyzedLog:
    """`analyze` for an open log. `item_lists` also finds the items behind each result, which only the page shows."""
    tasks, teams = as_list(tasks), as_list(teams)
    selection = select(log, options, tasks, teams)
    groups = [group for of_task in selection.values() for group in of_task]
    known_labels("condition", condition, setting_labels(log, "condition"))
    for label, seats in (options.mixes or {}).items():
        models = known_labels("model", seats, {group.team.label for group in groups if not group.team.mixed})
        if not seats or len(models) < 2:
            raise SteinerscaleError(f"The mix '{label}' needs two or more different models.")
    analyses, unfinished = _Analyses(), UnfinishedCells(log)
    listed: list[Breakdown] = []
    ungraded, any_cell = set(), False
    for name, own_groups in selection.items():
        task = AnalyzedTask(log, name, options, forks)
        analyses.start(task, several_models=len(own_groups) > 1)
        for read in _read_ahead(log, own_groups, task):
            unfinished.add(task, read.group.team.id, read.turns)
            for cell in cells_of(read, task):
                any_cell = True
                kept = analyses.add_cell(cell)
                if item_lists:
                    listed += breakdowns(cell, len(groups))
                analyses.put_aside(cell, kept)
            if "ungraded_rows" in read.left_out:
                ungraded.add(name)
            add_counts(read.group, read.left_out, analyses.builder)
            if log.grader(name) < GRADER_VERSION:
                add_counts(read.group, {"older_grader": log.grader(name)}, analyses.builder)
            if count := log.questions_left_out(name):
                add_counts(read.group, {"questions_left_out": count}, analyses.builder)
            if progress:
                progress(groups.index(read.group) + 1, len(groups))
        analyses.finish_task()
    if ungraded and not any_cell:
        raise SteinerscaleError(
            f"No item of {', '.join(sorted(ungraded))} has all its replies graded yet. `steinerscale status "
            f"{log.root}` says what is missing, and the `run` or `score` that named the grader resumes."
        )
    for group, counts in log.left_out():
        if not (tasks or teams) or group in groups:
            add_counts(group, {f"{state}_rows": rows for state, rows in counts.items()}, analyses.builder)
    unfinished.add_unread(options, tasks, teams)
    return AnalyzedLog(unfinished.marked(analyses.finish()), analyses.tables, log.settings, options, condition, listed)


def _read_ahead(log: Log, groups: Sequence[Group], task: AnalyzedTask) -> Iterator[GroupReplies]:
    """Each group in turn. The next is read meanwhile, which takes about as long as analysing one."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(read_group, log, groups[0], task)
        for following in groups[1:]:
            current, ahead = ahead.result(), reader.submit(read_group, log, following, task)
            yield current
        yield ahead.result()


class _Analyses:
    """Takes every registered analysis through its steps, and hands each step what the one before it returned."""

    def __init__(self) -> None:
        self._all = [ANALYSES[name] for name in sorted(ANALYSES)]
        self._by_task: dict[str, dict[str, Any]] = {analysis.name: {} for analysis in self._all}
        self.tables: list[Table] = []
        for analysis in self._all:
            for table in analysis.tables:
                taken = {*_DERIVED_TABLES, UNFINISHED.name, *(earlier.name for earlier in self.tables)}
                if table.name in taken or table.name.startswith("mean_"):
                    raise SteinerscaleError(f"The table name '{table.name}' is taken. Give a plugin's table another.")
                self.tables.append(table)
        self.builder = TableBuilder(self.tables)

    def start(self, task: AnalyzedTask, *, several_models: bool) -> None:
        self._task = task
        self._active = [one for one in self._all if one.task_types is None or task.type.name in one.task_types]
        # The forecasts come first, because the answer names no size below theirs.
        self._active.sort(key=lambda analysis: analysis.name != "forecast")
        self._cells: Spill[tuple[Cell, dict[str, Any]]] = Spill(AnalyzedTask, Setting)
        self.builder.start(task, several_models=several_models)

    def add_cell(self, cell: Cell) -> dict[str, Any]:
        """Write the cell's own rows, and return what each analysis keeps of it."""
        place = f"{cell.task.name}, {cell.team.label}, {cell.condition.label}"
        kept = {analysis.name: self._call(analysis, analysis.add_cell, cell, place) for analysis in self._active}
        self.builder.flush()
        return kept

    def put_aside(self, cell: Cell, kept: dict[str, Any]) -> None:
        """Take a cell out of memory until `finish_task`."""
        cell.release()
        self._cells.add((cell, kept))
        cell.discard()

    def finish_task(self) -> None:
        """Write the rows between the task's cells, and free the cells before the next task is read."""
        cells, name = dict(self._cells), self._task.name
        for analysis in self._active:
            own = {cell: kept[analysis.name] for cell, kept in cells.items()}
            self._by_task[analysis.name][name] = self._call(analysis, analysis.add_task, own, name)
        for cell in cells:
            cell.discard()
        self.builder.finish_task()

    def finish(self) -> Tables:
        for analysis in self._all:
            self._call(analysis, analysis.add_overall, self._by_task[analysis.name], "all tasks")
        return self.builder.tables()

    def _call(self, analysis: Analysis, step: Callable[[Any, TableBuilder], Any], subject: Any, place: str) -> Any:
        """Take one step. If a plugin fails in it, the error says where."""
        try:
            with ANALYSES.blame(analysis.name):
                return step(subject, self.builder)
        except PluginError as error:
            raise PluginError(f"While analysing {place}: {error}") from error
