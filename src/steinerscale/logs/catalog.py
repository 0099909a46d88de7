"""All that describes a log's rows: its items, its settings and the records of its jobs."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from steinerscale.core import Item, Step
from steinerscale.errors import LogError
from steinerscale.hashing import text_hash
from steinerscale.logs import upgrade
from steinerscale.logs.reruns.results import CURRENT, Cells, Imported, State
from steinerscale.logs.reruns.results import LoggedItem as LoggedItem
from steinerscale.logs.runs import IMPORTS, RunRecord, read_hidden, read_regradings, read_runs
from steinerscale.logs.schema import GENERATIONS, ITEMS, SETTINGS, item_id, now
from steinerscale.logs.store import Store, read_declared, write_declared
from steinerscale.privacy import without_secrets
from steinerscale.settings import (
    CellIds,
    ConditionSetting,
    ModelRecord,
    ProtocolSetting,
    Setting,
    TeamSetting,
    speakers,
)

_Setting = TypeVar("_Setting", bound=Setting)
_TYPES: dict[str, type[Setting]] = {kind.type: kind for kind in (TeamSetting, ConditionSetting, ProtocolSetting)}


class Catalog:
    def __init__(self, root: Path, states: Collection[State] = CURRENT) -> None:
        """`states` are those of the cells whose items count."""
        self.root, self.states = root, states
        # In the opposite order to that of writing, so that whatever a row or a record refers to is found.
        self.generations = Store(root / "generations", GENERATIONS)
        self._groups = self.generations.groups
        self.runs = read_runs(root)
        """Every job's record, oldest first."""
        self.hidden = read_hidden(root, self.runs)
        self.regradings = read_regradings(root)
        self.versions: dict[str, list[Setting]] = {}
        """By id, each way in which a setting was asked for, such as by a branch and by a commit, oldest first."""
        for row in read_declared(root / "settings", SETTINGS, "id"):
            self.versions.setdefault(row["id"], []).append(self._setting_of(row))
        self.item_versions: dict[int, tuple[int, Item]] = {}
        """By `version`, oldest first: each item as some run listed it, with its `item_id`."""
        self._imported: dict[str, dict[int, Item]] = defaultdict(dict)
        self._first_imported: dict[str, float] = {}
        self._first_versions: dict[tuple[str | None, int], Item] = {}
        """By `item_id` and a task's name, or None for any task."""
        rows = upgrade.item_rows(read_declared(root / "items", upgrade.ITEMS_OF_ANY_FORMAT, "item_id"))
        upgrade.add_listings(root, self.runs, rows)
        for row in rows:
            self._add_item(row["task"], row["item_id"], row["version"], _item_of(row), row["declared"])

    def _add_item(self, task: str, key: int, version: int | None, item: Item, declared: int) -> None:
        self._first_versions.setdefault((None, key), item)
        if version is None:
            self._imported[task][key] = item
            self._first_imported.setdefault(task, declared / 1e6)
        else:
            self.item_versions[version] = key, item
            self._first_versions.setdefault((task, key), item)

    def _setting_of(self, row: Mapping[str, Any]) -> Setting:
        try:
            definition = without_secrets(json.loads(row["definition"]))
            return upgrade.setting(_TYPES[row["type"]](id=row["id"], label=row["label"], **definition))
        except (ValueError, KeyError, TypeError) as error:
            raise LogError(
                f"{self.root / 'settings'} is damaged: the {row['type']} '{row['label']}' cannot be read. "
                "Restore the folder from a copy."
            ) from error

    @cached_property
    def cells(self) -> Cells:
        """What the results are about."""
        return Cells(self, self.runs)

    @property
    def declared(self) -> list[Setting]:
        return [setting for versions in self.versions.values() for setting in versions]

    def first(self, type: type[_Setting], id: str) -> _Setting:
        """The setting with this id, as it was first declared."""
        setting = self.versions[id][0]
        assert isinstance(setting, type)
        return setting

    def first_settings(self, cell: CellIds) -> tuple[TeamSetting, ConditionSetting, ProtocolSetting | None]:
        """A cell's settings as they were first declared, which is what its token limits go by."""
        team_id, condition_id, protocol_id = cell
        protocol = self.first(ProtocolSetting, protocol_id) if protocol_id else None
        return self.first(TeamSetting, team_id), self.first(ConditionSetting, condition_id), protocol

    def described(self, id: str, version: str | None) -> Setting:
        """The setting as a run described it, or else as it was first declared."""
        return next((setting for setting in self.versions[id] if setting.version == version), self.versions[id][0])

    def settings_of(self, run: RunRecord) -> list[Setting]:
        """A run's teams, conditions and protocols, as it described them."""
        return [self.described(id, run.settings.get(id)) for id in sorted(run.setting_ids() & self.versions.keys())]

    def labels_in(self, run: RunRecord, model: ModelRecord) -> list[str]:
        """The labels under which a job has a model's weights. A hidden job has none."""
        if run.id in self.hidden.runs:
            return []
        settings = [*self.settings_of(run), *run.scorers]
        return [label for setting in settings for label, other in speakers(setting) if other.weights == model.weights]

    def dtypes_of(self, model: ModelRecord) -> list[str]:
        """Each dtype in which the log's jobs have loaded a model's weights, the earliest first."""
        dtypes = (run.dtypes.get(label) for run in self.runs if run.dtypes for label in self.labels_in(run, model))
        return list(dict.fromkeys(filter(None, dtypes)))

    def may_mix_dtypes(self, model: ModelRecord) -> bool:
        """Whether a model was begun by an earlier release, for which replies in any dtype shared a cell."""
        return any(run.may_mix_dtypes and self.labels_in(run, model) for run in self.runs)

    def describes(self, run: RunRecord) -> bool:
        """Whether the log has the settings and the items that a run names. It lacks some only if files were lost."""
        has_items = all(self.item_versions.keys() >= set(listing.versions) for listing in run.tasks.values())
        return has_items and run.setting_ids() <= self.versions.keys()

    def incomplete(self, missing: object) -> LogError:
        return LogError(
            f"{self.root} has rows whose item or settings ({missing}) it does not describe: a file is missing "
            "from its items/ or settings/ folder. Copy the whole log, or run the study again to restore it."
        )

    def declare_settings(self, settings: Iterable[Setting]) -> None:
        """Record the settings that the log lacks. Call it before writing rows that refer to them."""
        known = {(setting.id, setting.version) for setting in self.declared}
        asked = {(setting.id, setting.version): setting for setting in settings}
        new = [asked[key].changed(**without_secrets(asked[key].definition)) for key in asked if key not in known]
        rows = [(setting.type, setting.id, setting.label, json.dumps(setting.definition)) for setting in new]
        write_declared(self.root / "settings", SETTINGS, rows)
        for setting in new:
            self.versions.setdefault(setting.id, []).append(setting)
        self.__dict__.pop("cells", None)

    def items(self, task: str) -> dict[int, LoggedItem]:
        """Every item that a task of the results has ever had, by `item_id`."""
        return self.cells.tasks[task].items if task in self.cells.tasks else {}

    def known_items(self) -> list[tuple[int, Item]]:
        """Each version of each item, of any task, with its `item_id`."""
        return [*self.item_versions.values(), *(pair for items in self._imported.values() for pair in items.items())]

    def any_version(self, key: int, task: str) -> Item:
        """An item that some row refers to: as it was first logged under this task's name, or else under any."""
        if item := self._first_versions.get((task, key)) or self._first_versions.get((None, key)):
            return item
        raise self.incomplete(key)

    def declare_versions(self, task: str, items: Mapping[int, Item]) -> list[int]:
        """Record the items of a run's listing, by `item_id`, and return the `version` of each."""
        versions = {key: text_hash(json.dumps([key, *_item_columns(item)])) for key, item in items.items()}
        new = [key for key in items if versions[key] not in self.item_versions]
        self._declare(task, [(key, versions[key], items[key]) for key in new])
        return list(versions.values())

    def declare_items(self, task: str, items: Sequence[Item]) -> None:
        """Record imported items under their `item_ids`. Do so before writing rows that refer to them."""
        keyed, logged = dict(zip(self.item_ids(task, items), items, strict=True)), self._imported.get(task, {})
        self._declare(task, [(key, None, item) for key, item in keyed.items() if logged.get(key) != item])
        self.__dict__.pop("cells", None)

    def _declare(self, task: str, new: Sequence[tuple[int, int | None, Item]]) -> None:
        rows = [(task, key, version, *_item_columns(item)) for key, version, item in new]
        write_declared(self.root / "items", ITEMS, rows)
        for key, version, item in new:
            self._add_item(task, key, version, item, now())

    def imports(self) -> list[Imported]:
        """The rows that no run lists, by the task that they were written under. Only imports are meant to be such."""
        listed = {(task, cell.team_id) for run in self.runs for cell in run.cells for task in run.items}
        unlisted, imports = self._groups - listed, []
        for task in sorted({*self._imported, *dict(unlisted)}):
            team_ids = {team_id for name, team_id in unlisted if name == task}
            items = self._imported.get(task, {})
            with_rows = set().union(*(self.generations.items(task, team_id) for team_id in team_ids))
            items = items | {key: self.any_version(key, task) for key in sorted(with_rows - items.keys())}
            imports.append(Imported(task, items, team_ids, self._first_imported.get(task)))
        return imports

    def items_for_import(self, task: str) -> dict[int, Item]:
        """By `item_id`, the items that replies are matched with when they are imported under this name.

        They are those of the task that earlier imports of this name are in, or else of the task of this name.
        """
        logged = self.items(self.cells.task_names.get((IMPORTS, task), task))
        items = {key: entry.item for key, entry in logged.items() if not entry.superseded}
        # Those that have their id as their label come last, and so win it.
        return dict(sorted(items.items(), key=lambda pair: logged[pair[0]].label == pair[1].id))

    def current_items(self, task: str) -> dict[str, Item]:
        """The `items_for_import`, by their own ids."""
        return {item.id: item for item in self.items_for_import(task).values()}

    def item_ids(self, task: str, items: Sequence[Item]) -> list[int]:
        """For each item that is imported, the `item_id` of the task's with its id and content, or else a new one."""
        known = {(item.id, item.content): key for key, item in self.items_for_import(task).items()}
        return [known.get((item.id, item.content)) or item_id(task, item) for item in items]


def _item_of(row: Mapping[str, Any]) -> Item:
    return Item(
        row["item"],
        **{name: row[name] for name in ("kind", "question", "reference", "unit", "show_unit", "grader_digest")},
        task_type=row["task_type"] or ("compensatory" if row["kind"] == "estimate" else "disjunctive"),
        choices=None if row["choices"] is None else tuple(row["choices"]),
        subsets=tuple(row["subsets"]),
        metadata=json.loads(row["metadata"]) if row["metadata"] else {},
        steps=tuple(Step(*step) for step in json.loads(row["steps"])) if row["steps"] else (),
    )


def _item_columns(item: Item) -> tuple[Any, ...]:
    """An item's values in the columns of `ITEMS`, from `item` to `steps`."""
    metadata = json.dumps(item.metadata) if item.metadata else None
    steps = json.dumps(item.steps) if item.steps else None
    question = item.id, item.kind, item.question, item.reference, item.choices, item.unit, item.show_unit
    return *question, item.subsets, metadata, item.task_type, item.grader_digest, steps
