"""What a table is made of, and a collection of tables."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import pandas as pd

from steinerscale.analysis.number_format import Unit
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.stats.arrays import Bools

CELL = ("task", "team", "condition")
ESTIMATE = ("metric", "value", "low", "high", "items")
_TEAM_KEYS = ("team", "baseline_team", "other")
_COUNTS = ("round", "n", "n_from", "items", "enough_n", "next_pilot", "next_items")


class Column(NamedTuple):
    """A metric as the report shows it."""

    metric: str
    heading: str
    unit: Unit = "number"


@dataclass(frozen=True)
class Table:
    """The declaration of a tidy table: a row for each combination of `keys` and each metric."""

    name: str
    keys: tuple[str, ...]
    needs: str
    """What the logs must hold for the table to have a row. It completes "It needs ..."."""
    figures: tuple[str, ...] = ESTIMATE
    """The columns after the keys."""
    averaged: bool = False
    """Whether it has a `mean_` table, over models."""
    curve: str | None = None
    """The key along which the rows of that table must be over the same models."""
    chosen: tuple[str, ...] = ()
    """Keys that describe a choice made for one model, and so are absent from that table."""
    title: str = ""
    caption: str = ""
    show: tuple[Column, ...] = ()
    """The metrics to show in the report and as LaTeX, unless a `ReportSection` lays the table out itself."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise SteinerscaleError(f"The table '{self.name}' names a file, so use lower-case letters, digits and _.")
        if self.keys[:1] != ("task",) or len(set(self.columns)) < len(self.columns):
            raise SteinerscaleError(
                f"The keys of the table '{self.name}' must be a tuple that begins with 'task', and differ from each "
                f"other and from its columns {', '.join(self.columns[len(self.keys) :])}."
            )
        for column in self.show:
            if column.unit not in get_args(Unit):
                raise SteinerscaleError(f"There is no unit '{column.unit}'. {suggest(column.unit, get_args(Unit))}")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        columns = (*self.keys, *self.figures, "simulated", "note")
        return (*columns, "item_set") if "low" in self.figures else columns

    @cached_property
    def mean_keys(self) -> tuple[str, ...]:
        return tuple(key for key in self.keys if key not in _TEAM_KEYS and key not in self.chosen)

    @cached_property
    def mean(self) -> "Table":
        needs = f"two or more models with rows in `{self.name}` on one task, and half of its items in common"
        return Table(f"mean_{self.name}", ("task", "teams", *self.mean_keys[1:]), needs)

    def frame(self, rows: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
        frame = pd.DataFrame(rows, columns=list(self.columns))
        dtypes = {name: "Int64" if frame[name].hasnans else "int64" for name in _COUNTS if name in frame}
        dtypes |= {name: "float64" for name in ("value", "low", "high") if name in frame}
        for name, dtype in dtypes.items():
            if frame[name].dtype != dtype:  # Converting the whole frame would build every column again.
                frame[name] = frame[name].astype(dtype)
        return frame


def item_set(items: Bools) -> str:
    """A short name for some of a task's items, which is the same wherever they are the same."""
    return f"set-{zlib.crc32(items.tobytes()):08x}"


class Tables(Mapping[str, pd.DataFrame]):
    """DataFrames by name. `omitted` says why the logs cannot support each of the other tables."""

    def __init__(self, frames: Mapping[str, pd.DataFrame], omitted: Mapping[str, str]) -> None:
        self._frames = dict(frames)
        self.omitted = dict(omitted)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name in self._frames:
            return self._frames[name]
        if name in self.omitted:
            raise KeyError(f"The table '{name}' was left out. {self.omitted[name]}")
        raise KeyError(f"There is no table '{name}'. {suggest(str(name), self)}")

    def __contains__(self, name: object) -> bool:
        return name in list(iter(self))

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(frame):,} rows)" for name, frame in self.items())
        return f"<Tables: {sizes}; {len(self.omitted)} omitted>"
