"""Which tasks, items, cells and scorers the results are about: those that each study last listed.

A run lists its tasks, each with its items and references, and its cells. Within one study:

- A task replaces the one of its name, or the one that it only renames. Its items then hold for all the study's teams.
- On each task, a team replaces the one of its label, and its conditions replace those that it had. So do its protocols
  and its judges, if the run has any.
- Whatever a run does not mention stays, and sizes, rounds, repeats and limits add up.
- A task's grader and verifiers are those that the study last listed, or that `steinerscale score` has added since.

Studies never change each other's listings. Their tasks of one name are reported as one where that alters neither.
Imported rows, which no run lists, always count.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from steinerscale.core import KINDS_GRADED_LATER, Item
from steinerscale.logs.labels import with_labels
from steinerscale.logs.runs import IMPORTS, RunRecord, TaskRef
from steinerscale.logs.store import GroupKey
from steinerscale.logs.upgrade import UNDATED_IMPORT_RANK, base_name
from steinerscale.settings import (
    CellIds,
    ConditionSetting,
    PlannedCell,
    ProtocolSetting,
    ScorerSetting,
    Setting,
    TaskListing,
    TeamSetting,
    token_limits,
)

if TYPE_CHECKING:
    from steinerscale.logs.catalog import Catalog

State = Literal["current", "replaced", "hidden"]
CURRENT: tuple[State, ...] = ("current",)
EVERY_STATE: tuple[State, ...] = ("current", "replaced", "hidden")
GRADER = "grader"
"""The label by which `steinerscale score` drops a task's grader, together with its grouper."""
_Setting = TypeVar("_Setting", bound=Setting)


def reported(all_cells: bool) -> tuple[State, ...]:
    """The states of the cells that results are about, with or without `--all`."""
    return ("current", "replaced") if all_cells else CURRENT


class CellKey(NamedTuple):
    """A cell, by the ids that its rows have."""

    task: str
    team_id: str
    condition_id: str
    protocol_id: str | None

    @property
    def group(self) -> GroupKey:
        return self.task, self.team_id

    @property
    def ids(self) -> CellIds:
        return self.team_id, self.condition_id, self.protocol_id

    @property
    def within_team(self) -> tuple[str, str | None]:
        """The ids that tell it from the team's other cells on the task."""
        return self.condition_id, self.protocol_id

    @property
    def round_1(self) -> "CellKey":
        return self._replace(protocol_id=None)


class LoggedItem(NamedTuple):
    item: Item
    label: str
    """The item's id, with a suffix if it is superseded or another has the id."""
    superseded: bool = False
    """Whether the results have left it behind, as when it was reworded or taken out of its file."""


class Request(NamedTuple):
    """What one run asked for in a cell."""

    cell: PlannedCell
    record: RunRecord
    items: frozenset[int]
    """The items that it stands for today: as many from the start of the study's latest listing."""
    asked: frozenset[int]
    """The items that it asked for at the time."""
    stands: bool = True
    """False if its turns are no results now, as when adding a round has moved a judge's verdict."""


class Imported(NamedTuple):
    """The items and the teams that were imported under one task's name."""

    name: str
    items: dict[int, Item]
    team_ids: set[str]
    declared: float | None
    """When the first was imported, if the log says."""


class Applied(NamedTuple):
    """A scorer of one team's replies to one task."""

    setting: ScorerSetting
    conditions: frozenset[str] | None = None
    """The ids of the conditions that it applies to, or None for all."""


class _ScorerChange(NamedTuple):
    """What a study's last run, or one `steinerscale score`, said of a task's scorers."""

    time: float
    scorers: list[ScorerSetting]
    dropped: list[str]
    """The labels of the scorers that it took away."""
    conditions: frozenset[str] | None
    """For a study, the ids of its own conditions."""


@dataclass(eq=False)
class StudyTask:
    """One of a study's tasks, through all the runs that have listed it."""

    catalog: "Catalog"
    study_id: str
    runs: list[tuple[RunRecord, str]] = field(default_factory=list)
    """Oldest first, each with the task's name in its record."""

    @property
    def listings(self) -> list[TaskListing]:
        """How each run listed the task, the latest first."""
        return [record.tasks[name] for record, name in reversed(self.runs)]

    @property
    def listing(self) -> TaskListing:
        return self.listings[0]

    @property
    def last_listed(self) -> float:
        return self.runs[-1][0].started

    @property
    def refs(self) -> set[TaskRef]:
        return {(self.study_id, name) for _, name in self.runs}

    def last_scorers(self, *, simulated: bool) -> tuple[float, list[ScorerSetting]] | None:
        """When its last real run, or its last dry run, began, and the scorers that this listed."""
        for record, name in reversed(self.runs):
            if record.cells and self.catalog.first(TeamSetting, record.cells[0].team_id).simulated == simulated:
                return record.started, record.tasks[name].scorers
        return None

    def items_of(self, listing: TaskListing) -> dict[int, Item]:
        return dict(self.catalog.item_versions[version] for version in listing.versions)

    @cached_property
    def items(self) -> dict[int, Item]:
        """Its items in order, by `item_id`."""
        latest, *earlier = self.listings
        items = self.items_of(latest)
        # In merged logs, an earlier listing of the same task can be the longer one.
        for listing in earlier:
            if latest.digest and listing.digest == latest.digest and len(listing.versions) > len(items):
                ids = {item.id for item in items.values()}
                items |= {key: item for key, item in self.items_of(listing).items() if item.id not in ids}
        return _graded_alike(items, self.catalog, self.refs, self.last_listed)

    @cached_property
    def requests(self) -> dict[CellIds, list[Request]]:
        """By cell, whatever any run has asked for there, oldest first."""
        requests: dict[CellIds, list[Request]] = defaultdict(list)
        for record, name in self.runs:
            items, asked = frozenset(list(self.items)[: record.tasks[name].limit]), frozenset(record.items[name])
            donors = frozenset(record.donors.get(name, ()))
            with_donors = items | donors.intersection(self.items), asked | donors
            for cell in record.cells:
                scope = (items, asked) if cell.protocol_id else with_donors
                requests[cell.ids].append(Request(cell, record, *scope))
        return {ids: _with_standing(own) for ids, own in requests.items()}

    @cached_property
    def states(self) -> dict[CellIds, State]:
        current, refs = self._current_cells(), self.refs
        states: dict[CellIds, State] = {}
        for ids, requests in self.requests.items():
            round_1 = self.requests.get((*ids[:2], None), requests)[-1].cell
            if self.catalog.hidden.hides(refs, round_1.team_id, round_1.listed_ids[0]):
                states[ids] = "hidden"
            else:
                states[ids] = "current" if ids in current else "replaced"
        return states

    def _current_cells(self) -> set[CellIds]:
        places: dict[str, tuple[str, bool]] = {}
        conditions: dict[str, set[str]] = {}
        later: dict[tuple[str, str, bool], dict[str, PlannedCell]] = {}
        for record, _ in self.runs:
            own_conditions: dict[str, set[str]] = defaultdict(set)
            own_later: dict[tuple[str, str, bool], dict[str, PlannedCell]] = defaultdict(dict)
            for cell in record.cells:
                own_conditions[cell.team_id].add(cell.condition_id)
                if cell.protocol_id:
                    is_judge = self.catalog.first(ProtocolSetting, cell.protocol_id).is_judge
                    own_later[cell.team_id, cell.condition_id, is_judge][cell.protocol_id] = cell
            conditions |= own_conditions
            later |= own_later
            for team_id in sorted(own_conditions):
                place = _place(self.catalog.described(team_id, record.settings.get(team_id)))
                places = {id: taken for id, taken in places.items() if taken != place} | {team_id: place}
        current: set[CellIds] = set()
        for team_id in places:
            for condition_id in conditions[team_id]:
                protocols, judges = (later.get((team_id, condition_id, is_judge), {}) for is_judge in (False, True))
                # A judge of a later round goes with the protocol that it read.
                readable = {None, *protocols, *(cell.listed_ids[1] for cell in protocols.values())}
                kept = [id for id in judges if self.catalog.first(ProtocolSetting, id).follows in readable]
                current.update((team_id, condition_id, id) for id in (None, *protocols, *kept))
        return current


def _place(setting: Setting) -> tuple[str, bool]:
    """What a setting shares with the one that replaces it. A dry run never replaces real replies."""
    return setting.label, isinstance(setting, TeamSetting) and setting.simulated


def _with_standing(requests: list[Request]) -> list[Request]:
    """A cell's requests, of which those stand that have only more or only fewer turns than the latest."""
    if requests[0].cell.protocol_id is None:
        return requests
    turns: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for cell, record, *_ in requests:
        turns[record.id].update((cell.role, round) for round in cell.rounds)
    latest = turns[requests[-1].record.id]
    standing = {id for id, own in turns.items() if own <= latest or own >= latest}
    return [request._replace(stands=request.record.id in standing) for request in requests]


def _graded_alike(items: dict[int, Item], catalog: "Catalog", refs: set[TaskRef], since: float) -> dict[int, Item]:
    """The items with the plugin of the first or, if the user has regraded them since they were listed, with that."""
    first = next(iter(items.values()), None)
    if not (first and first.grader_digest):
        return items
    regradings = [done for done in catalog.regradings if done.time > since and not refs.isdisjoint(done.tasks)]
    last = regradings[-1] if regradings else first
    digest, task_type = last.grader_digest, last.task_type
    return {key: replace(item, grader_digest=digest, task_type=task_type) for key, item in items.items()}


def continued_task(own: Sequence[StudyTask], name: str, digest: str | None, names: Collection[str]) -> StudyTask | None:
    """Which of a study's tasks a new listing replaces, if any. `names` are those of all the new run's tasks."""
    namesakes = [task for task in own if task.listing.name == name]
    renamed = [task for task in own if digest and task.listing.digest == digest and task.listing.name not in names]
    return next(iter(namesakes + renamed), None)


def _study_tasks(catalog: "Catalog", records: Sequence[RunRecord]) -> dict[str, list[StudyTask]]:
    """By study, the tasks that these records list."""
    studies: dict[str, list[StudyTask]] = {}
    for record in records:
        own, names = studies.setdefault(record.study_id, []), [listing.name for listing in record.tasks.values()]
        for name, listing in record.tasks.items():
            task = continued_task(own, listing.name, listing.digest, names)
            if task is None:
                task = StudyTask(catalog, record.study_id)
                own.append(task)
            elif task.runs[-1][0].asks_the_same(record):
                task.runs.pop()
            task.runs.append((record, name))
    return studies


@dataclass(eq=False)
class ResultTask:
    """A task as results have it: one or more studies' tasks of one name, and any imports that agree with them."""

    catalog: "Catalog"
    name: str
    members: list[StudyTask] = field(default_factory=list)
    imports: list[Imported] = field(default_factory=list)

    @property
    def rank(self) -> float:
        imported = (imported.declared or UNDATED_IMPORT_RANK for imported in self.imports)
        return min([*(task.listing.rank for task in self.members), *imported])

    @property
    def refs(self) -> set[TaskRef]:
        return {(IMPORTS, imported.name) for imported in self.imports}.union(*(task.refs for task in self.members))

    @cached_property
    def imported_teams(self) -> dict[str, Imported]:
        return {team_id: imported for imported in self.imports for team_id in imported.team_ids}

    @cached_property
    def items(self) -> dict[int, LoggedItem]:
        """Every item that it has ever had, by `item_id`."""
        listed: dict[int, Item] = {}
        counted: set[int] = set()
        ever_asked: dict[int, str] = {}
        for task in self.members:
            listed = task.items | listed
            shown = (task.requests[ids] for ids, state in task.states.items() if state in self.catalog.states)
            counted.update(*{request.items for requests in shown for request in requests})
            for record, name in task.runs:
                ever_asked |= dict.fromkeys([*record.items[name], *record.donors.get(name, ())], name)
        for imported in self.imports:
            listed |= {key: item for key, item in imported.items.items() if key not in listed}
            counted.update(imported.items)
        listed = {key: item for key, item in listed.items() if key in counted or key in ever_asked}
        holders = {item.id: key for key, item in reversed(listed.items())}
        for task in self.members:
            for listing in task.listings:
                if dropped := ever_asked.keys() - listed.keys():
                    listed |= {key: item for key, item in task.items_of(listing).items() if key in dropped}
        listed |= {key: self.catalog.any_version(key, name) for key, name in ever_asked.items() if key not in listed}
        since = max((task.last_listed for task in self.members), default=0)
        logged = {}
        for key, item in _graded_alike(listed, self.catalog, self.refs, since).items():
            label = item.id if holders.get(item.id) == key else f"{item.id}~{key % 16**6:06x}"
            logged[key] = LoggedItem(item, label, superseded=key not in counted)
        return logged


def _result_tasks(catalog: "Catalog", studies: Mapping[str, Sequence[StudyTask]]) -> dict[str, ResultTask]:
    """The tasks of the results, by name. Different ones that were given one name are `NAME`, `NAME~2` and so on."""
    results: list[ResultTask] = []
    for task in sorted((task for own in studies.values() for task in own), key=lambda task: task.listing.rank):
        namesakes = (result for result in results if result.name == task.listing.name)
        result = next((result for result in namesakes if all(_agree(task, other) for other in result.members)), None)
        if result is None:
            result = ResultTask(catalog, task.listing.name)
            results.append(result)
        result.members.append(task)
    for imported in catalog.imports():
        namesakes = (result for result in results if result.name == base_name(imported.name))
        result = next((result for result in namesakes if any(_fits(imported, task) for task in result.members)), None)
        if result is None:
            result = ResultTask(catalog, imported.name)
            results.append(result)
        result.imports.append(imported)
    named: dict[str, ResultTask] = {}
    given = {result.name for result in results}
    for result in sorted(results, key=lambda result: result.rank):
        if result.name in named:
            numbered = (f"{result.name}~{number}" for number in count(2))
            result.name = next(name for name in numbered if name not in named and name not in given)
        named[result.name] = result
    return named


def _agree(one: StudyTask, other: StudyTask) -> bool:
    """Whether reporting two studies' tasks as one leaves the results of each as they are."""
    shared = one.items.keys() & other.items.keys()
    if not shared or any(one.items[key] != other.items[key] for key in shared) or _ids_clash(one.items, other.items):
        return False
    for simulated in (False, True):
        listed = filter(None, (task.last_scorers(simulated=simulated) for task in (one, other)))
        graders = {tuple(scorer.id for scorer in scorers if scorer.role != "verifier") for _, scorers in listed}
        if len(graders) > 1:
            return False
    digests = {one.listing.digest, other.listing.digest}
    if len(digests) == 1 or (None in digests and len(shared) == min(len(one.items), len(other.items))):
        return True
    # They select different items, which must not meet in one cell.
    return not any(state == other.states.get(ids) == "current" for ids, state in one.states.items())


def _ids_clash(one: Mapping[int, Item], other: Mapping[int, Item]) -> bool:
    """Whether some id names a different question in each."""
    keys = {item.id: key for key, item in one.items()}
    return any(keys.get(item.id, key) != key for key, item in other.items())


def _fits(imported: Imported, task: StudyTask) -> bool:
    """Whether imported replies answer the task as it is or once was. They then follow its corrections."""
    # An import that was added to the task by its name belongs to it, even if it has other items.
    added = (task.study_id, imported.name) in task.refs and (imported.declared or math.inf) > task.runs[0][0].started
    for items in map(task.items_of, task.listings):
        one_kind = len({item.kind for item in (*items.values(), *imported.items.values())}) == 1
        shared = items.keys() & imported.items.keys()
        same_references = all(items[key].reference == imported.items[key].reference for key in shared)
        if (shared or added) and one_kind and same_references and not _ids_clash(items, imported.items):
            return True
    return False


class Cells:
    """The results' tasks, and the state (current, replaced or hidden), labels and scorers of each of their cells."""

    def __init__(self, catalog: "Catalog", records: Sequence[RunRecord]) -> None:
        """`records` are every job's, oldest first."""
        self._catalog, hidden = catalog, catalog.hidden.listings
        described = [record for record in records if catalog.describes(record)]
        # A queued job may start late, so it is its submission that says what the study lists.
        submitted = {record.study_id for record in described if not record.queued}
        self._listing = [record for record in described if not (record.queued and record.study_id in submitted)]
        listing = [record for record in self._listing if record.id not in hidden]
        self.studies = _study_tasks(catalog, listing)
        self.tasks = _result_tasks(catalog, self.studies)
        self.task_names: dict[TaskRef, str] = {ref: name for name, task in self.tasks.items() for ref in task.refs}
        """The task that a study's name for one, or an import's, now stands for."""
        self._states: dict[CellKey, State] = {}
        self.asked: dict[CellKey, list[Request]] = {}
        """All that any run has asked for in each cell."""
        self.requests: dict[GroupKey, dict[CellKey, list[Request]]] = {}
        """By task and team: what each study last asked for in each cell."""
        for task in self.tasks.values():
            self._add_cells(task)
        self.records = [self._with_todays_names(record) for record in described if record.id not in hidden]
        """Oldest first, without those that are hidden, and with their tasks named as in the results."""
        last = {record.study_id: record.id for record in listing}
        self.latest = [record for record in self.records if last.get(record.study_id) == record.id]
        """The record that says what each study asks for now."""
        self._variants: dict[str, tuple[str, Setting]] = {}
        """By id, each setting that exists only to tell two cells apart, after the id of the one that it varies."""
        self._shown_as = self._reported_ids()
        self.settings = self._labelled_settings(described)
        """Every setting by id, as its study last described it, under labels that no two share."""
        settings = self.settings.items()
        self.teams = {id: setting for id, setting in settings if isinstance(setting, TeamSetting)}
        self.conditions = {id: setting for id, setting in settings if isinstance(setting, ConditionSetting)}
        self.protocols = {id: setting for id, setting in settings if isinstance(setting, ProtocolSetting)}

    def _add_cells(self, task: ResultTask) -> None:
        # Where studies share a cell, those for which it is current decide. Failing any, those that replaced it.
        cells = [(state, ids, member) for member in task.members for ids, state in member.states.items()]
        for state, ids, member in sorted(cells, key=lambda cell: EVERY_STATE.index(cell[0])):
            key, requests = CellKey(task.name, *ids), member.requests[ids]
            if self._states.setdefault(key, state) == state:
                last = [request for request in requests if request.record is requests[-1].record]
                self.requests.setdefault(key.group, {}).setdefault(key, []).extend(last)
            else:
                requests = [request._replace(stands=False) for request in requests]
            self.asked.setdefault(key, []).extend(requests)

    def _with_todays_names(self, record: RunRecord) -> RunRecord:
        names = {name: self.task_names.get((record.study_id, name), name) for name in record.items}
        if len(set(names.values())) < len(names) or list(names) == list(names.values()):
            return record
        by_task = {field: getattr(record, field) for field in ("tasks", "items", "donors")}
        renamed = {field: {names[name]: value for name, value in values.items()} for field, values in by_task.items()}
        return record.model_copy(update=renamed)

    @property
    def groups(self) -> set[GroupKey]:
        """The tasks and teams that a run has asked for or that were imported, with or without rows."""
        return self.requests.keys() | {(name, id) for name, task in self.tasks.items() for id in task.imported_teams}

    def planned(self) -> list[CellKey]:
        """Every cell that a run has asked for, with or without rows."""
        return list(self._states)

    def imported(self, task: str, team_id: str) -> Imported | None:
        return self.tasks[task].imported_teams.get(team_id) if task in self.tasks else None

    def state(self, key: CellKey) -> State:
        if key in self._states:
            return self._states[key]
        imported = self.imported(*key.group)
        hidden = imported and self._catalog.hidden.hides([(IMPORTS, imported.name)], key.team_id, key.condition_id)
        return "hidden" if hidden else "current"

    def shown_as(self, key: CellKey) -> tuple[str, str | None]:
        """The condition and protocol ids to report a cell under: its own, unless a study reuses it under others."""
        return self._shown_as.get(key, key.within_team)

    def has_only_current_rows(self, task: str, team_id: str) -> bool:
        """Whether the records alone show that every row of the team on the task's items counts for this task."""
        others = self.sharing_items(self.tasks[task].items) - {task}
        if self._catalog.hidden.changes or any((other, team_id) in self.requests for other in others):
            return False
        return all(
            self._states[key] == "current" and request.stands and request.asked <= request.items
            for key in self.requests.get((task, team_id), ())
            for request in self.asked[key]
        )

    def sharing_items(self, items: Collection[int]) -> set[str]:
        """The tasks that have, or once had, any of these items."""
        return {name for name, task in self.tasks.items() if not task.items.keys().isdisjoint(items)}

    def is_private(self, task: str) -> bool:
        """Whether any study keeps any of the task's questions out of reports. An import may not have their text."""
        if not self._private_questions or task not in self.tasks:
            return False
        result = self.tasks[task]
        names = {name for record in self._listing for name, listing in record.tasks.items() if listing.private}
        if not result.members and any(imported.name in names for imported in result.imports):
            return True
        return any(entry.item.question in self._private_questions for entry in result.items.values())

    @cached_property
    def _private_questions(self) -> set[str]:
        """The questions that a study called private when it last listed them. A hidden run lifts no privacy."""
        by_study: dict[str, set[str]] = defaultdict(set)
        for record in self._listing:
            private = by_study[record.study_id]
            for listing in sorted(record.tasks.values(), key=lambda listing: listing.private):
                questions = (self._catalog.item_versions[version][1].question for version in listing.versions)
                if listing.private:
                    private.update(questions)
                elif private and record.id not in self._catalog.hidden.listings:
                    private.difference_update(questions)
        return set().union(*by_study.values())

    def as_asked(self, type: type[_Setting], id: str, kind: str) -> _Setting:
        """The version of a setting whose templates made the prompts for this kind of item."""
        declared = self._catalog.versions[self._variants[id][0] if id in self._variants else id]
        versions = [setting for setting in declared if isinstance(setting, type)]
        return next((setting for setting in versions if kind in setting.kinds), versions[0])

    def _current_requests(self) -> list[tuple[CellKey, Request]]:
        requests = (pair for cells in self.requests.values() for pair in cells.items())
        return [(key, request) for key, own in requests if self._states[key] == "current" for request in own]

    def _reported_ids(self) -> dict[CellKey, tuple[str, str | None]]:
        """The `shown_as` of each cell that a run has asked for.

        A current cell takes the ids that its study lists. If another has taken them, it gets a variant of the setting
        that states its token limits.
        """
        listed: dict[CellKey, tuple[str, str | None]] = {}
        for key, request in self._current_requests():
            listed.setdefault(key, request.cell.listed_ids)
        listed |= {key: key.within_team for key in self._states if key not in listed}
        shown_as: dict[CellKey, tuple[str, str | None]] = {}
        taken: set[CellKey] = set()
        for key in sorted(listed, key=lambda key: key.protocol_id is not None):
            condition_id, protocol_id = listed[key]
            if protocol_id:
                condition_id = shown_as.get(key.round_1, listed[key])[0]
            place = CellKey(*key.group, condition_id, protocol_id)
            if place in taken:
                team, condition, protocol = self._catalog.first_settings(key.ids)
                varied = protocol or condition
                variant = varied.with_limits(token_limits(team, condition, protocol))
                self._variants[variant.id] = varied.id, variant
                place = place._replace(**{f"{variant.type}_id": variant.id})
            taken.add(place)
            shown_as[key] = place.within_team
        return shown_as

    def _labelled_settings(self, records: Sequence[RunRecord]) -> dict[str, Setting]:
        catalog, variants = self._catalog, {id: variant for id, (_, variant) in self._variants.items()}
        last_versions = {id: version for record in self.records for id, version in record.settings.items()}
        settings = {id: catalog.described(id, last_versions.get(id)) for id in catalog.versions} | variants
        imported = catalog.versions.keys() - set().union(*(record.setting_ids() for record in records))
        in_use: dict[str, str | None] = dict.fromkeys(imported)
        names = _study_names(self.latest)
        # A label comes from the study that began first, so that a later one renames nothing, and from its latest run.
        order = {study_id: position for position, study_id in enumerate(self.studies)}
        asked = [(key, request.record) for key, request in self._current_requests()]
        latest: dict[tuple[str, str], RunRecord] = {}
        for key, record in sorted(asked, key=lambda pair: (order[pair[1].study_id], -pair[1].started)):
            for id in filter(None, (key.team_id, *self.shown_as(key))):
                latest.setdefault((record.study_id, id), record)
        holders: dict[tuple[object, ...], str] = {}
        for (study_id, id), record in latest.items():
            setting = variants.get(id) or catalog.described(id, record.settings.get(id))
            if holders.setdefault((study_id, setting.type, *_place(setting)), id) == id and id not in in_use:
                settings[id], in_use[id] = setting, names[study_id]
        return with_labels(list(settings.values()), in_use)

    def study_conditions(self, task: str, team: TeamSetting, study_id: str) -> frozenset[str]:
        """The ids under which a study's current conditions for a team are shown."""
        members = (member for member in self.tasks[task].members if member.study_id == study_id)
        current = (ids for member in members for ids, state in member.states.items() if state == "current")
        return frozenset(self.shown_as(CellKey(task, *ids))[0] for ids in current if ids[0] == team.id)

    def scorers(self, task: str, team: TeamSetting) -> list[Applied]:
        """The task's grader and grouper, if it has them, and then the verifiers of this team's cells."""
        if task not in self.tasks:
            return []
        result = self.tasks[task]
        changes: list[_ScorerChange] = []
        for member in result.members:
            if last := member.last_scorers(simulated=team.simulated):
                changes.append(_ScorerChange(*last, [], self.study_conditions(task, team, member.study_id)))
        for record in self.records:
            scorings = (scoring for scoring in record.scorings if not result.refs.isdisjoint(scoring.task))
            changes += [_ScorerChange(record.started, scoring.scorers, scoring.dropped, None) for scoring in scorings]
        graders: list[Applied] = []
        verifiers: dict[str, Applied] = {}
        for _, scorers, dropped, conditions in sorted(changes, key=lambda change: change.time):
            suited = [scorer for scorer in scorers if scorer.suits(team)]
            new_graders = [Applied(scorer) for scorer in suited if scorer.role != "verifier"]
            if new_graders or GRADER in dropped:
                graders = new_graders
            verifiers = {label: applied for label, applied in verifiers.items() if label not in dropped}
            for scorer in suited:
                if scorer.role == "verifier" and conditions != frozenset():
                    _add_verifier(verifiers, scorer, conditions)
        # In an older log, a plugin's kind may have one of these names. It has graded its replies itself.
        built_in = {logged.item.kind for logged in result.items.values() if not logged.item.grader_digest}
        kinds = built_in.intersection(KINDS_GRADED_LATER)
        if kinds and not graders:
            graders = [Applied(ScorerSetting(id="", label=f"of kind {min(kinds)}", role="grader", reads_answer=True))]
        return [*graders, *verifiers.values()]


def _add_verifier(verifiers: dict[str, Applied], setting: ScorerSetting, conditions: frozenset[str] | None) -> None:
    """One that `steinerscale score` adds replaces that of its label. A study never replaces another study's."""
    for label, earlier in list(verifiers.items()):
        if earlier.setting.id == setting.id:
            del verifiers[label]
            conditions = None if conditions is None or earlier.conditions is None else conditions | earlier.conditions
    label = setting.label
    while conditions is not None and label in verifiers and verifiers[label].conditions is not None:
        label += "~2"
    verifiers[label] = Applied(setting.changed(label=label), conditions)


def _study_names(latest: Sequence[RunRecord]) -> dict[str, str]:
    """Each study's name, or the end of its file's path where that is needed to tell it from another."""
    names = {record.study_id: record.study_name for record in latest}
    counts = Counter(names.values())
    for record in latest:
        if record.study_file and counts[record.study_name] > 1:
            names[record.study_id] = "/".join(Path(record.study_file).parts[-2:])
    return names
