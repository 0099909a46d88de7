"""One pass over a log: each cell's tables while its rows are in memory, then the tables between a task's cells."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from steinerscale.analysis.analyzed_log import DERIVED_TABLES, AnalyzedLog
from steinerscale.analysis.categories import check_categories
from steinerscale.analysis.cell.cell import Cell, cells_of
from steinerscale.analysis.cell.replies import read_ahead
from steinerscale.analysis.cell.task import Options, Task, as_labels, known_labels, select
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import Table
from steinerscale.analysis.spill import Spill
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.tables import health
from steinerscale.analysis.transcripts.case_lists import Breakdown, breakdowns
from steinerscale.analysis.unfinished import UNFINISHED, Progress
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.grading import GRADER_VERSION
from steinerscale.logs.current_cells import reported
from steinerscale.logs.reading import Log
from steinerscale.parallel import Forks
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.settings import Setting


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
    """The same for an open log. `item_lists` also finds the items behind each result, which only the page shows."""
    tasks, teams = as_labels(tasks), as_labels(teams)
    selection = select(log, options, tasks, teams)
    groups = [group for of_task in selection.values() for group in of_task]
    if condition is not None:
        conditions = {setting.label for setting in log.settings.values() if setting.type == "condition"}
        known_labels("condition", [condition], conditions)
    _check_mixes(options, {group.team.label for group in groups if not group.team.mixed})
    check_categories((Task(log, name, options) for name in selection), options.by)
    analyses = [ANALYSES[name] for name in sorted(ANALYSES)]
    declared = _declared_tables(analyses)
    builder, work, done = TableBuilder(declared), Progress(log), 0
    by_task: dict[str, dict[str, Any]] = {analysis.name: {} for analysis in analyses}
    listed: list[Breakdown] = []
    ungraded: list[str] = []
    any_cell = False
    # Unclipped errors can overflow when squared. What is not finite is reported as undefined.
    with np.errstate(over="ignore", invalid="ignore"):
        for name, own_groups in selection.items():
            task = Task(log, name, options, forks)
            active = [analysis for analysis in analyses if _applies(analysis, task)]
            builder.start(task, several_models=len(own_groups) > 1)
            spilled: Spill[tuple[Cell, dict[str, Any]]] = Spill(Task, Setting)
            for read in read_ahead(log, own_groups, task):
                any_cell |= bool(read.conditions)
                if "ungraded_rows" in read.left_out:
                    ungraded.append(name)
                for cell in cells_of(read, task, work):
                    kept = _add_cell(active, cell, builder)
                    if item_lists:
                        listed += breakdowns(cell, len(groups))
                    cell.release()
                    spilled.add((cell, kept))
                    cell.discard()
                older = {"older_grader": log.grader(name)} if log.grader(name) < GRADER_VERSION else {}
                skipped = {"questions_left_out": count} if (count := log.questions_left_out(name)) else {}
                health.add_rows_left_out(read.group, read.left_out | older | skipped, builder)
                done += 1
                if progress:
                    progress(done, len(groups))
            for analysis_name, result in _add_task(active, dict(spilled), builder, name).items():
                by_task[analysis_name][name] = result
            builder.finish_task()
    if ungraded and not any_cell:
        raise SteinerscaleError(
            f"No item of {', '.join(dict.fromkeys(ungraded))} has all its replies graded yet. `steinerscale status "
            f"{log.root}` says what is missing, and the `run` or `score` that named the grader resumes."
        )
    for group, counts in log.left_out():
        if not (tasks or teams) or group in groups:
            health.add_rows_left_out(group, {f"{state}_rows": rows for state, rows in counts.items()}, builder)
    for analysis in analyses:
        _call(analysis, analysis.add_overall, by_task[analysis.name], builder, "all tasks")
    work.add_unread(options, tasks, teams)
    return AnalyzedLog(work.marked(builder.tables()), declared, log.settings, options, condition, listed)


def _applies(analysis: Analysis, task: Task) -> bool:
    return analysis.task_types is None or task.type.name in analysis.task_types


def _add_cell(analyses: Sequence[Analysis], cell: Cell, builder: TableBuilder) -> dict[str, Any]:
    """Write the cell's own rows, and return what each analysis keeps of it."""
    place = f"{cell.task.name}, {cell.team.label}, {cell.condition.label}"
    kept = {analysis.name: _call(analysis, analysis.add_cell, cell, builder, place) for analysis in analyses}
    builder.flush()
    return kept


def _add_task(
    analyses: Sequence[Analysis], cells: Mapping[Cell, Mapping[str, Any]], builder: TableBuilder, task: str
) -> dict[str, Any]:
    """Write the rows between a task's cells, and free the cells before the next task is read."""
    results = {}
    # The forecasts come first, because the answer names no size below theirs.
    for analysis in sorted(analyses, key=lambda analysis: analysis.name != "forecast"):
        own = {cell: kept[analysis.name] for cell, kept in cells.items()}
        results[analysis.name] = _call(analysis, analysis.add_task, own, builder, task)
    for cell in cells:
        cell.discard()
    return results


def _call(
    analysis: Analysis, step: Callable[[Any, TableBuilder], Any], subject: Any, builder: TableBuilder, place: str
) -> Any:
    """Take one step. If a plugin fails in it, the error says where."""
    try:
        with ANALYSES.blame(analysis.name):
            return step(subject, builder)
    except PluginError as error:
        raise PluginError(f"While analysing {place}: {error}") from error


def _declared_tables(analyses: Sequence[Analysis]) -> list[Table]:
    """Two tables of one name would have their rows mixed, so that is refused."""
    taken = {*DERIVED_TABLES, UNFINISHED.name}
    for analysis in analyses:
        for table in analysis.tables:
            if table.name in taken or table.name.startswith("mean_"):
                owners = " and ".join(
                    f"'{other.name}'" for other in analyses if any(own.name == table.name for own in other.tables)
                )
                raise SteinerscaleError(f"The table name '{table.name}', from {owners}, is taken. Choose another.")
            taken.add(table.name)
    return [table for analysis in analyses for table in analysis.tables]


def _check_mixes(options: Options, models: set[str]) -> None:
    for label, seats in (options.mixes or {}).items():
        if len(known_labels("model", seats, models)) < 2 or not seats:
            raise SteinerscaleError(f"The mix '{label}' needs two or more different models.")
