"""Filling in a job's record with what its run lists, and telling the user how that changes the results."""

import platform
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from shlex import quote

from steinerscale import __version__
from steinerscale.grading import GRADER_VERSION
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.logs.reruns.recognising import is_gone, path_from_log
from steinerscale.logs.reruns.results import CellKey, Cells
from steinerscale.logs.runs import RunRecord, time_after
from steinerscale.regrading import update_grades
from steinerscale.running.blocks import Shard, Slot, blocks_of
from steinerscale.running.prepare.grid import earlier_task, lists_the_same
from steinerscale.settings import TaskListing
from steinerscale.study.grid import Grid
from steinerscale.tasks import Task
from steinerscale.terminal import note

_LIBRARIES = ("vllm", "torch", "transformers", "numpy", "pyarrow", "jinja2", "pint", "mpmath")
_MOST_NAMED = 3


def list_study(grid: Grid, catalog: Catalog, shard: Shard, *, missing: int, queued: bool = False) -> RunRecord:
    """Declare the study's settings and items, and return the job's record. Once that is saved, results follow it."""
    catalog.declare_settings(grid.settings())
    slots = {task.name: [slot for block in blocks_of(grid, task) for slot in block] for task in grid.tasks}
    file = grid.study.known_by_file
    record = RunRecord(
        id=new_id(),
        study=grid.study.public_record(),
        study_key=grid.study_id,
        study_file=file and str(file),
        study_from_log=file and path_from_log(file, catalog),
        log_folder=file and str(catalog.root.resolve()),
        queued=queued,
        settings={setting.id: setting.version for setting in reversed(grid.settings())},
        tasks={task.name: _listing(grid, task, slots[task.name], catalog, queued=queued) for task in grid.tasks},
        items={name: [slot.id for slot in own if not slot.donor_only] for name, own in slots.items()},
        donors={name: [slot.id for slot in own if slot.donor_only] for name, own in slots.items()},
        cells=[cell for team in grid.teams if grid.is_pinned(team) for cell in grid.cells(team)],
        unresolved_teams=[team.setting.label for team in grid.teams if not grid.is_pinned(team)],
        shard=shard,
        versions=software_versions(),
        started=time_after(catalog.runs, catalog.regradings),
        updated=time.time(),
    )
    if not queued:
        before, after = catalog.cells, Cells(catalog, [*catalog.runs, record])
        if _rank_split_tasks_last(record, before, after):
            after = Cells(catalog, [*catalog.runs, record])
        for remark in _remarks(grid, catalog, record, before, after, missing):
            note(remark)
    return record


def grade_for(record: RunRecord, log: Log, *, adding: bool) -> None:
    """Grade the logged replies that lack a grade under a saved record's listing. `adding` says that more follow."""
    items = {log.catalog.item_versions[version][0] for task in record.tasks.values() for version in task.versions}
    for remark in update_grades(log, items, adding=adding):
        note(remark)


def is_news(record: RunRecord, catalog: Catalog) -> bool:
    """Whether a record says anything that its study's last does not, so that even an idle job must save it."""
    last = next((run for run in reversed(catalog.runs) if run.study_id == record.study_id and not run.queued), None)
    if last is None or last.id in catalog.hidden.listings or not record.asks_the_same(last):
        return True
    regraded = any(done.time > last.started for done in catalog.regradings)
    rescored = bool(record.scorers) and any(run.scorings and run.started > last.started for run in catalog.runs)
    return regraded or rescored or (record.study, record.study_file) != (last.study, last.study_file)


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"


def software_versions() -> dict[str, str]:
    versions = {"steinerscale": __version__, "grader": str(GRADER_VERSION), "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _listing(grid: Grid, task: Task, slots: Collection[Slot], catalog: Catalog, *, queued: bool) -> TaskListing:
    scorers = [scorer.setting for scorer in grid.scorers[task.name]]
    if queued and any(run.study_id == grid.study_id and not run.queued for run in catalog.runs):
        return TaskListing(name=task.name, versions=[], scorers=scorers)  # Its submission has listed the task.
    earlier = earlier_task(grid, task, catalog)
    listings = earlier.listings if earlier else []
    # The study's earlier cells follow this listing too, so it goes as far as any of them.
    limits = [task.limit, *(listing.limit for listing in listings)]
    reach = max(limit or len(task.all_items) for limit in limits)
    donors = {slot.id: slot.donor for slot in slots if slot.donor is not None}
    lent = {*donors.values(), *(key for listing in listings for key in listing.donors.values())}
    keyed = ((task.item_ids[item.id], item) for item in task.all_items)
    items = {key: item for position, (key, item) in enumerate(keyed) if position < reach or key in lent}
    return TaskListing(
        name=task.name,
        versions=catalog.declare_versions(task.name, items),
        limit=task.limit,
        digest=task.digest,
        rank=listings[0].rank if listings and listings[0].name == task.name else time.time(),
        private=task.private,
        left_out=task.left_out,
        donors=donors,
        origin=task.origin,
        scorers=scorers,
    )


def _rank_split_tasks_last(record: RunRecord, before: Cells, after: Cells) -> bool:
    """Rank last each task that an edit has split from another study's, which keeps the name. True if any has."""
    any_split = False
    for name, listing in record.tasks.items():
        if was := before.task_names.get((record.study_id, name)):
            ours = after.task_names[record.study_id, name]
            others = (ref for task in before.tasks[was].members for ref in task.refs if ref[0] != record.study_id)
            if any(after.task_names[ref] != ours for ref in others):
                listing.rank, any_split = record.started, True
    return any_split


def _remarks(
    grid: Grid, catalog: Catalog, record: RunRecord, before: Cells, after: Cells, missing: int
) -> Iterator[str]:
    root, study = quote(str(catalog.root)), record.study_name
    renamed = {name: after.task_names.get(ref) for ref, name in before.task_names.items() if ref[0] == record.study_id}
    changes = {}
    for key in before.planned():
        name = renamed.get(key.task)
        if name and catalog.generations.has_rows(key.team_id, catalog.items(key.task)):
            changes[key._replace(task=name)] = before.state(key), after.state(key._replace(task=name))
    # What becomes of the cells under a lower `max_tokens` is said apart, since their replies may go on.
    shorter = {ids for team in grid.teams for cells in team.shorter.values() for ids in cells}
    replaced = [key for key in changes if changes[key] == ("current", "replaced") and key.ids not in shorter]
    if replaced:
        yield (
            f"{study}: its settings have changed, so results now leave out {_in_words(after, replaced)}. Nothing is "
            f"deleted: `steinerscale analyze {root} --all` has them too. To keep both, list both in the study, or "
            "give each its own name with --set name=NAME."
        )
    if restored := [key for key, change in changes.items() if change == ("replaced", "current")]:
        yield f"{study}: results have {_in_words(after, restored)} again, from the log."
    if hidden := sorted({after.settings[team_id].label for task in grid.tasks for team_id, _ in task.hidden}):
        yield (
            f"{study}: it lists cells of {', '.join(hidden)} that are hidden. They are neither generated nor reported, "
            f"until `steinerscale unhide {root}` brings them back."
        )
    cells = {cell.ids[:2] for cell in record.cells}
    hidden_runs = [run for run in catalog.runs if run.id in catalog.hidden.runs and run.generations]
    if missing and any(cell.ids[:2] in cells for run in hidden_runs for cell in run.cells):
        yield (
            f"{study}: some of its replies came from a hidden run, and count as missing. To use them instead of "
            f"generating others, see `steinerscale unhide {root}`."
        )
    for task in grid.tasks:
        yield from (f"{task.name}: {remark}" for remark in _task_remarks(grid, task, catalog, record, after))
    if record.study_id not in before.studies:
        tasks = after.sharing_items({key for keys in record.items.values() for key in keys})
        for other in after.latest:
            lost_its_file = is_gone(other.study_file) and not tasks.isdisjoint(other.items)
            if other.id != record.id and (lost_its_file or lists_the_same(grid, other)):
                yield (
                    f"{study}: results also keep the study {other.study_id}. If this one takes its place, run "
                    f"`steinerscale hide {root} --study {quote(other.study_id)}`."
                )


def _task_remarks(grid: Grid, task: Task, catalog: Catalog, record: RunRecord, after: Cells) -> Iterator[str]:
    name, earlier = after.task_names[record.study_id, task.name], earlier_task(grid, task, catalog)
    if donors := len(record.donors[task.name]):
        yield f"a protocol borrows replies from past the limit, so round 1 has {donors:,} more of the items."
    if name != task.name:
        yield f"another study or an import has other items or references under this name, so results call it {name}."
    if earlier:
        present = set(task.item_ids.values())
        if left := len(earlier.items.keys() - present):
            yield (
                f"{left:,} of the logged items have since been changed or left out. Their replies stay in the log, "
                "and this study's results leave them out."
            )
        return
    for other in after.studies[record.study_id]:
        if other.listing.name not in record.tasks and not other.items.keys().isdisjoint(record.items[task.name]):
            kept = after.task_names[next(iter(other.refs))]
            yield (
                f"results also keep the task {kept}, which has some of the same questions. If this one takes its "
                f"place, run `steinerscale hide {quote(str(catalog.root))} --task {quote(kept)}`."
            )


def _in_words(cells: Cells, keys: Sequence[CellKey]) -> str:
    """The cells in a few words: by their teams or their conditions, where the whole of those has changed."""
    state = cells.state(keys[0])
    unchanged = {part for key in cells.planned() if cells.state(key) != state for part in (key.group, key.round_1)}
    names: dict[str, None] = {}
    for key in sorted(keys, key=lambda key: key.round_1 in unchanged):
        condition_id, protocol_id = cells.shown_as(key)
        if protocol_id and key.round_1 in unchanged:
            setting = cells.settings[protocol_id]
        elif key.group in unchanged:
            setting = cells.settings[condition_id]
        else:
            setting = cells.settings[key.team_id]
        names[f"the {setting.type} '{setting.label}'"] = None
    named, more = ", ".join(list(names)[:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{named} and {more} more" if more > 0 else named
