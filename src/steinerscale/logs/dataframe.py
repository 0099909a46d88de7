"""A whole log as one DataFrame, for users."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.logs.reruns.results import reported
from steinerscale.logs.schema import GENERATIONS

_ORDER = ["item", "condition", "team_size", "repeat", "round", "protocol", "agent"]
_ITEM_FIELDS = ("question", "choices", "unit", "kind", "subsets")


def read_logs(
    path: str | os.PathLike[str], columns: Sequence[str] | None = None, *, current: bool = False, items: bool = False
) -> pd.DataFrame:
    """A row per generation, with every column of the log or with the given ones.

    `items` adds each item's `question`, `choices`, `unit`, `kind` and `subsets`, and the other columns of its task
    file. `columns` may also name these one by one. A file's column whose name is taken is called `metadata.NAME`.

    Each verifier's scores are in `score.LABEL`. A reply that waits for its task's grader has no `correct`.

    Repeated work appears once. Judges' replies have the `role` "judge". Hidden replies are left out. With `current`,
    so are those that `analyze` leaves out: of cells that a later run replaced, and of items that were changed.
    """
    log = Log(path, states=reported(not current))
    groups = log.groups()
    scorers = (applied.setting for group in groups for applied in log.scorers(group))
    of_verifiers = sorted({f"score.{scorer.label}" for scorer in scorers if scorer.role == "verifier"})
    of_replies = [*GENERATIONS.names, *of_verifiers]
    if isinstance(columns, str):
        columns = [columns]
    wanted = list(of_replies if columns is None else columns)
    by_task: dict[str, pd.DataFrame] = {}
    if items or not set(wanted) <= set(of_replies):
        for task in dict.fromkeys(group.task for group in groups):
            rows = {key: _item_columns(entry.item) for key, entry in log.catalog.items(task).items()}
            by_task[task] = pd.DataFrame.from_dict(rows, orient="index")
    of_items = list(dict.fromkeys(name for frame in by_task.values() for name in frame))
    if unknown := [name for name in wanted if name not in of_replies and name not in of_items]:
        known = ", ".join([*of_replies, *of_items])
        raise SteinerscaleError(f"The log has no column '{unknown[0]}'. It has: {known}.")
    if items:
        wanted += [name for name in of_items if name not in wanted]
    read = {*_ORDER, "item_id", *(name for name in wanted if name in GENERATIONS.names)}
    if not set(wanted).isdisjoint(of_verifiers):
        read.add("answer")  # Scores come with grades.
    frames = []
    for group in groups:
        found = log.read(group, list(read), superseded=not current)
        verifiers = (scored for scored in found.scores if scored.setting.role == "verifier")
        frame = found.frame.assign(**{f"score.{scored.setting.label}": scored.found["value"] for scored in verifiers})
        frame = frame.sort_values(_ORDER)
        if by_task:
            frame = frame.join(by_task[group.task], on="item_id")
        frame = frame[[name for name in wanted if name in frame]]
        # Plain strings, because categoricals make `groupby` and comparisons behave in unexpected ways.
        texts = {name: pa.array(frame[name]).cast(pa.string()) for name in frame.select_dtypes("category")}
        frames.append(frame.assign(**{name: text.to_pandas().array for name, text in texts.items()}))
    return pd.concat(frames, ignore_index=True)[wanted]


def _item_columns(item: Item) -> Mapping[str, Any]:
    taken = {*GENERATIONS.names, *_ITEM_FIELDS}
    own = {f"metadata.{name}" if name in taken else name: value for name, value in item.metadata.items()}
    return {name: getattr(item, name) for name in _ITEM_FIELDS} | own
