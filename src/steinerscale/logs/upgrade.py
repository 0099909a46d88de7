"""All that is known of older formats. It brings a log up to date in memory as it is opened, and changes no file.

Formats 1 and 2 kept one changing list of items for each task's name, and knew a protocol's meaning by its name. No
other module outside `protocols/` knows a protocol's name.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from steinerscale.core import Origin
from steinerscale.logs.schema import ITEMS, task_digest
from steinerscale.logs.store import read_declared
from steinerscale.privacy import private_texts, public_study, redact
from steinerscale.settings import Meaning, ProtocolSetting, Setting, TaskListing, TeamSetting

if TYPE_CHECKING:
    from steinerscale.logs.runs import RunRecord

_Keys = dict[str, Any]

ITEMS_OF_ANY_FORMAT = pa.schema(
    [*ITEMS, ("placebo_donor", pa.int64()), ("dropped_by", pa.list_(pa.string())), ("withdrawn", pa.bool_())]
)
"""In format 2 the latest row of an `item_id` counted. `dropped_by` has `TEAM_ID/CONDITION_ID` of the cells that were
run again after the item had left its file, and `withdrawn` says that no cell kept it."""
UNDATED_IMPORT_RANK = 1.5
"""Older listings are ranked by the number in their names, 1 for `test` and 2 for `test~2`. Imports had no number."""
_ORIGIN = ("type", "location", "reading", "revision", "commit")
_FORMAT_2_TASKS = pa.schema(
    [*((name, pa.string()) for name in ("task", "digest", *_ORIGIN)), ITEMS.field("declared"), ITEMS.field("format")]
)
_JUDGE_DECIDES = Meaning(roles=("judge", "member"), results=("judge",))
_MEANINGS = {
    "self": Meaning(control=True, alone=True),
    "placebo": Meaning(control=True, borrows=True),
    "until_agreed": Meaning(stops_on_agreement=True),
    "judge": Meaning(roles=("judge",), results=("judge",)),
    "mixture": _JUDGE_DECIDES,
    "adversarial": _JUDGE_DECIDES,
}


def setting(stored: Setting) -> Setting:
    """Format 1 stored a contested label with the suffix that it had at the time."""
    label = stored.label.removesuffix(f"~{stored.id[-6:]}")
    if isinstance(stored, TeamSetting) and stored.simulated and label == f"{stored.members[0].model} (simulated)":
        label = stored.members[0].model
    renamed = stored.changed(label=label)
    return with_meaning(renamed) if isinstance(renamed, ProtocolSetting) else renamed


def with_meaning(protocol: ProtocolSetting) -> ProtocolSetting:
    """Formats 1 and 2 knew a protocol's meaning by its name, and an import knows a control by its label."""
    if "meaning" in protocol.model_fields_set:
        return protocol
    if protocol.name in _MEANINGS:
        meaning = _MEANINGS[protocol.name]
    elif protocol.imported and protocol.label in ("self", "placebo"):
        meaning = _MEANINGS[protocol.label]
    elif protocol.in_steps:
        meaning = Meaning(roles=("step", "guided"), results=("step",), builds_on=("step",))
    elif protocol.has_judge:
        meaning = Meaning(roles=("judge", "member"), results=("judge", "member"))
    else:
        meaning = Meaning()
    return protocol.changed(meaning=meaning.model_dump())


def run_keys(keys: _Keys) -> _Keys:
    """A job's record. `add_listings` completes it."""
    # Format 1 left out only the secrets whose names it knew.
    secrets = private_texts(keys["study"])
    failures = {redact(cause, secrets): count for cause, count in keys.get("failures", {}).items()}
    for cell in keys["cells"]:
        cell.setdefault("role", cell.get("step_role") or ("judge" if cell.get("judge") else "member"))
    keys.setdefault("may_mix_dtypes", "tasks" not in keys)
    return keys | {"study": public_study(keys["study"]), "failures": failures}


def account_keys(keys: _Keys) -> _Keys:
    """Format 2 kept accounts in money, and its claim included what was spent."""
    return keys if "used" in keys else keys | {"charged": keys["claimed"], "claimed": {}}


def hiding_keys(keys: _Keys, runs: Sequence["RunRecord"]) -> _Keys:
    """Format 2 hid single cells, by the task's name and the ids that their rows have."""
    filters = []
    for task, team_id, condition_id in keys.get("cells", ()):
        studies = {"", *(run.study_id for run in runs if task in run.items)}
        cells = (cell for run in runs for cell in run.cells if cell.team_id == team_id)
        listed = {cell.listed_as[0] for cell in cells if cell.listed_as and cell.condition_id == condition_id}
        tasks = [(study, task) for study in studies]
        filters.append({"tasks": tasks, "team_ids": [team_id], "condition_ids": [condition_id, *listed]})
    return {"filters": filters} | keys


def is_known_by_name_alone(record: "RunRecord") -> bool:
    """Format 1 did not say whether a study had a `name`. The first file of that name to run again is taken for it."""
    return not record.settings


def item_rows(rows: Sequence[_Keys]) -> list[_Keys]:
    """The rows of `items/`. Of the older ones, each item's last is kept, under a `version` that no hash can be."""
    last: dict[tuple[str, int], _Keys] = {}
    by_label: dict[tuple[str, str], _Keys] = {}
    for row in rows:
        if row["format"] == 1:
            # A row superseded the last item with its id, and one without an `item_id` did only that.
            by_label.get((row["task"], row["item"]), {})["withdrawn"] = True
            by_label[row["task"], row["item"]] = row
        if row["format"] < 3 and row["item_id"] is not None:
            last[row["task"], row["item_id"]] = row
    for number, row in enumerate(last.values(), 1):
        row["version"] = -number
    return [*last.values(), *(row for row in rows if row["format"] >= 3)]


def add_listings(root: Path, runs: Sequence["RunRecord"], items: Sequence[_Keys]) -> None:
    """Give each older record its `tasks`, from the rows that `item_rows` returned."""
    old = [record for record in runs if record.items and not record.tasks]
    if not old:
        return
    _mark_queued(old)
    rows = {(row["task"], row["item_id"]): row for row in items if row["format"] < 3}
    origins = {row["task"]: row for row in read_declared(root / "tasks", _FORMAT_2_TASKS, "task")}
    listed_before: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for before, record in zip([None, *old], old, strict=False):
        if before and (before.study, before.items, before.cells) == (record.study, record.items, record.cells):
            record.tasks = before.tasks
            continue
        cells = {f"{cell.team_id}/{cell.condition_id}" for cell in record.cells}
        for (task, asked), entry in zip(record.items.items(), record.study["tasks"], strict=True):
            subsets = [entry["subset"]] if isinstance(entry.get("subset"), str) else entry.get("subset") or ()
            filters = task_digest("", subsets, entry.get("subjects"))
            # The study's earlier runs tell what lies past this one's limit.
            earlier = listed_before[record.study_id, task, filters]
            earlier[:] = dict.fromkeys([*asked, *earlier, *record.donors.get(task, ())])
            # A version that the log lacks is how a reader learns that a file of `items/` is missing.
            listed = [rows.get((task, key), {"version": 0}) for key in earlier]
            kept = [row for row in listed if not row.get("withdrawn") and cells.isdisjoint(row.get("dropped_by") or ())]
            origin = origins.get(task)
            record.tasks[task] = TaskListing(
                name=base_name(task),
                versions=[row["version"] for row in kept],
                limit=min(filter(None, [entry.get("limit"), record.study.get("limit")]), default=None),
                digest=origin and task_digest(origin["digest"], subsets, entry.get("subjects")),
                rank=int(task.removeprefix(base_name(task))[1:] or 1),
                private=entry.get("private", False),
                donors=_format_1_donors(record, task)
                | {row["item_id"]: row["placebo_donor"] for row in kept if row.get("placebo_donor")},
                origin=origin and Origin(*(origin[name] for name in _ORIGIN)),
            )


def base_name(task: str) -> str:
    """The name that the user gave a task: `test` for `test~2`."""
    return re.sub(r"~\d+$", "", task)


def _mark_queued(runs: Sequence["RunRecord"]) -> None:
    """Format 1 did not mark the jobs of a submission."""
    submitted: list[RunRecord] = []
    for record in filter(is_known_by_name_alone, runs):
        if record.state == "submitted":
            submitted.append(record)
        else:
            record.queued = any(record.asks_the_same(job) and record.shard[1] == job.shard[1] for job in submitted)


def _format_1_donors(record: "RunRecord", task: str) -> dict[int, int]:
    """Format 1 did not store donors. In blocks of ten, each item had the one before, and the first had the second."""
    revises = is_known_by_name_alone(record) and record.study.get("rounds", 1) > 1
    if not (revises and any(protocol["name"] == "placebo" for protocol in record.study["protocol"])):
        return {}
    keys = [*record.items[task], *record.donors.get(task, ())]
    donors = {key: keys[position - 1] for position, key in enumerate(keys)}
    return donors | dict(zip(keys[::10], keys[1::10], strict=False))
