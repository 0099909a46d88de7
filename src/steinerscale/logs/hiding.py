"""`steinerscale hide` and `unhide`: listing a log's runs, and finding what the user names."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.logs.reading import Log, open_with_runs
from steinerscale.logs.reruns.results import EVERY_STATE, CellKey
from steinerscale.logs.runs import CellFilter, Hiding, RunRecord
from steinerscale.terminal import aligned

LAST = "last"
Run = list[RunRecord]
"""One command's jobs: a single one, the shards of a study, or a submission and the jobs that it queued."""


class Changed(NamedTuple):
    what: list[str]
    """A description of each run or cell whose state has changed."""
    replies: int
    """How many more or fewer count."""


def _runs_of(log: Log) -> list[Run]:
    """Oldest first, hidden or not."""
    runs: list[Run] = []
    for job in log.catalog.runs:
        own = [run for run in reversed(runs) if run[0].study_id == job.study_id]
        # A queued job may start after its study has been submitted again.
        candidates = own if job.queued else own[:1]
        if run := next((run for run in candidates if _belongs_to(run, job)), None):
            run.append(job)
        else:
            runs.append([job])
    return runs


def _belongs_to(run: Run, job: RunRecord) -> bool:
    first = run[0]
    if job.state == "submitted" or job.shard[1] != first.shard[1]:
        return False
    if first.state == "submitted":
        return job.queued and (job.cells, job.items) == (first.cells, first.items)
    return not job.queued and job.asks_the_same(first) and all(other.shard != job.shard for other in run)


def hide_listing(root: Path) -> Iterator[str]:
    """A table of the log's runs, and one of its hidden cells."""
    log, rows = open_with_runs(root), []
    for run in _runs_of(log):
        mark = "study hidden" if run[0].id in log.catalog.hidden.listings else ""
        if hidden := [job.id for job in run if job.id in log.catalog.hidden.runs]:
            mark = "hidden" if len(hidden) == len(run) else f"hidden: {', '.join(hidden)}"
        started = f"{datetime.fromtimestamp(run[0].started, UTC):%Y-%m-%d %H:%M}"
        jobs, generated = sum(job.state != "submitted" for job in run), sum(job.generations for job in run)
        rows.append([run[0].id, run[0].study_name, started, mark, f"{jobs:,}", f"{generated:,}"])
    if rows:
        yield from aligned([["run", "study", "started (UTC)", "", "jobs", "generated"], *rows], 4)
    if cells := {labels for cell, labels in _labelled_cells(log).items() if log.cells.state(cell) == "hidden"}:
        yield from ["", *aligned([["hidden task", "team", "condition"], *sorted(cells)], 3)]


def hide_runs(root: Path, ids: Sequence[str], *, hide: bool) -> Changed:
    """Hide or bring back the runs that have a job with one of these ids. `LAST` is the latest that can change."""
    log = open_with_runs(root)
    _check_jobs(log, set(ids) - {LAST})
    changeable = [run for run in _runs_of(log) if any((job.id in log.catalog.hidden.runs) != hide for job in run)]
    chosen = [run for run in changeable if any(job.id in ids for job in run) or (LAST in ids and run is changeable[-1])]
    change = Hiding(hide=hide, runs=[job.id for run in chosen for job in run])
    return _apply(log, change, [f"run {run[0].id} of {run[0].study_name}" for run in chosen])


def hide_jobs(root: Path, ids: Sequence[str], *, hide: bool) -> Changed:
    """Hide or bring back single jobs, without the other shards of their runs."""
    log = open_with_runs(root)
    _check_jobs(log, set(ids))
    chosen = [id for id in dict.fromkeys(ids) if (id in log.catalog.hidden.runs) != hide]
    return _apply(log, Hiding(hide=hide, runs=chosen), [f"job {id}" for id in chosen])


def hide_studies(root: Path, names: Sequence[str], *, hide: bool) -> Changed:
    """Hide or bring back all that these studies have listed so far. Their replies stay usable."""
    log = open_with_runs(root)
    jobs, hidden = log.catalog.runs, log.catalog.hidden
    _check_names("study", names, {name for job in jobs for name in (job.study_id, job.study_name)})
    studies = []
    for name in names:
        found = sorted({job.study_id for job in jobs if name in (job.study_id, job.study_name)})
        if name not in found and len(found) > 1:
            raise SteinerscaleError(f"Several studies are called {name}. Name one of: {', '.join(found)}.")
        studies.append(name if name in found else found[0])
    own = (job for job in jobs if job.study_id in studies and job.id not in hidden.runs)
    chosen = [job for job in own if (job.id in hidden.listings) != hide]
    change = Hiding(hide=hide, listings=[job.id for job in chosen])
    return _apply(log, change, sorted({f"the study {job.study_id}" for job in chosen}))


def hide_cells(
    root: Path, tasks: Sequence[str], teams: Sequence[str], conditions: Sequence[str], *, hide: bool
) -> Changed:
    """Hide or bring back the cells that have one of the labels in each list that is not empty, and any such later."""
    log = open_with_runs(root)
    cells = every_cell = _labelled_cells(log)
    for position, (kind, asked) in enumerate({"task": tasks, "team": teams, "condition": conditions}.items()):
        _check_names(kind, asked, {labels[position] for labels in every_cell.values()})
        cells = {cell: labels for cell, labels in cells.items() if not asked or labels[position] in asked}
    if not cells:
        raise SteinerscaleError(f"No cell has all of these labels. `steinerscale status {log.root}` lists the cells.")
    chosen = CellFilter(tasks=sorted(ref for task in tasks for ref in log.cells.tasks[task].refs))
    if teams:
        chosen.team_ids = sorted({cell.team_id for cell in cells})
    if conditions:
        chosen.condition_ids = sorted({_listed_condition(log, cell) for cell in cells})
    changing = (labels for cell, labels in cells.items() if (log.cells.state(cell) == "hidden") != hide)
    described = sorted({f"{team} on {task}, under {condition}" for task, team, condition in changing})
    return _apply(log, Hiding(hide=hide, filters=[chosen]), described)


def _listed_condition(log: Log, cell: CellKey) -> str:
    """The id that its study gave the cell's condition, which is how it is hidden."""
    requests = log.cells.asked.get(cell.round_1)
    return requests[-1].cell.listed_ids[0] if requests else cell.condition_id


def _apply(log: Log, change: Hiding, what: list[str]) -> Changed:
    if not what:
        return Changed([], 0)
    before = _visible_replies(log.root)
    log.catalog.hidden.add(log.root, change)
    return Changed(what, abs(_visible_replies(log.root) - before))


def _visible_replies(root: Path) -> int:
    log = Log(root, must_exist=False, states=EVERY_STATE)
    counts = (pair for key in log.cells.groups for pair in log.rows_by_cell(key).items())
    return sum(rows for cell, rows in counts if log.cells.state(cell) != "hidden")


def _labelled_cells(log: Log) -> dict[CellKey, tuple[str, str, str]]:
    """Every cell with its task, team and condition, as results name them."""
    imported = (cell for key in log.cells.groups - log.cells.requests.keys() for cell in log.rows_by_cell(key))
    return {
        cell: (cell.task, log.settings[cell.team_id].label, log.settings[log.cells.shown_as(cell)[0]].label)
        for cell in (*log.cells.planned(), *imported)
    }


def _check_jobs(log: Log, ids: set[str]) -> None:
    if unknown := ids - {job.id for job in log.catalog.runs}:
        raise SteinerscaleError(
            f"The log has no run or job '{min(unknown)}'. `steinerscale hide {log.root}` lists them."
        )


def _check_names(kind: str, asked: Sequence[str], known: Collection[str]) -> None:
    for name in asked:
        if name not in known:
            raise SteinerscaleError(f"The log has no {kind} '{name}'. {suggest(name, known)}")
