"""Setting a cell's rows against what runs have asked for there."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steinerscale.logs.reruns.results import LoggedItem, Request
from steinerscale.logs.runs import RunRecord
from steinerscale.settings import PlannedCell

PLACE_COLUMNS = ("item_id", "team_size", "round", "role", "repeat")
"""The columns that tell whether a turn was asked for."""
WHOLE_ONE_IN = 50
"""Under `replies: needed`, one item in this many keeps its replies whole, so that there are reasons to read."""
_FEWEST_WITH_A_WHOLE_ITEM = 10


def speakers_asked(
    asks: Iterable[tuple[PlannedCell, frozenset[int]]], turns: Mapping[str, NDArray[Any]]
) -> NDArray[np.int64]:
    """For each of a cell's turns, how many speakers these asks want there, on their items. 0 if none wants the turn."""
    most = np.zeros(len(turns["item_id"]), np.int64)
    for cell, items in asks:
        asked = np.isin(turns["item_id"], np.fromiter(items, np.int64)) & (turns["role"] == cell.role)
        asked &= turns["repeat"] < cell.repeats
        if not cell.in_steps:
            asked &= np.isin(turns["round"], cell.rounds)
        speakers = np.zeros(max(*cell.sizes, turns["team_size"].max(initial=0)) + 1, np.int64)
        speakers[cell.sizes] = list(map(cell.speakers, cell.sizes))
        most = np.maximum(most, asked * speakers[turns["team_size"]])
    return most


def is_abandoned(requests: Sequence[Request], rows: pd.DataFrame, latest: Sequence[RunRecord]) -> bool:
    """Whether a cell was never begun and no study's `latest` run asks for it, as after dropping a failed model."""
    return rows.empty and {request.record.id for request in requests}.isdisjoint(record.id for record in latest)


def count_work(requests: Sequence[Request], rows: pd.DataFrame, logged: Mapping[int, LoggedItem]) -> pd.DataFrame:
    """By `item_id`: the generations that any of the requests for one cell asks for (`planned`), and those `done`.

    `rows` are the cell's, with the `PLACE_COLUMNS`. Each is a turn with a `length`, or one generation with an `agent`.
    `logged` are the task's items.
    """
    asks = [
        (cell, frozenset(key for key in items if key in logged and logged[key].item.task_type not in cell.unsuited_to))
        for cell, _, items, *_ in requests
    ]
    askers: dict[int, list[int]] = defaultdict(list)
    for index, (_, items) in enumerate(asks):
        for item in items:
            askers[item].append(index)
    shapes = {key: (len(logged[key].item.steps), *indices) for key, indices in askers.items()}
    per_item = {shape: _per_item([asks[index][0] for index in shape[1:]], shape[0]) for shape in set(shapes.values())}
    planned = pd.Series({item: per_item[shape] for item, shape in shapes.items()}, dtype=int)
    speakers = speakers_asked(asks, {name: rows[name].to_numpy() for name in PLACE_COLUMNS})
    counts = np.minimum(rows["length"], speakers) if "length" in rows else rows.get("agent", 0) < speakers
    done = pd.Series(counts, rows.index).groupby(rows["item_id"]).sum()
    return pd.DataFrame({"planned": planned, "done": done.reindex(planned.index, fill_value=0).astype(int)})


def _per_item(cells: Sequence[PlannedCell], steps: int) -> int:
    most: dict[tuple[str, int, int], int] = defaultdict(int)
    for cell in cells:
        for size, round in product(cell.sizes, range(steps) if cell.in_steps else cell.rounds):
            most[cell.role, size, round] = max(most[cell.role, size, round], cell.repeats * cell.speakers(size))
    return sum(most.values())


def items_kept_whole(ids: Sequence[int]) -> set[int]:
    """The `item_id`s whose replies are never stopped early. Being hashes, they do not depend on order or shards."""
    kept = {key for key in ids if key % WHOLE_ONE_IN == 0}
    return kept or ({min(ids)} if len(ids) >= _FEWEST_WITH_A_WHOLE_ITEM else set())


def kept_whole_by_team(records: Iterable[RunRecord], task: str) -> dict[str, set[int]]:
    """By a team's id, the items of a task that these runs of it kept whole."""
    kept: dict[str, set[int]] = {}
    for record in records:
        items = items_kept_whole(record.items.get(task, ()))
        for team_id in {cell.team_id for cell in record.cells}:
            kept.setdefault(team_id, set()).update(items)
    return kept
