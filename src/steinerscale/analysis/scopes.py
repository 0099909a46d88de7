"""The slices of the tables that sentences, findings and figures speak of: one task under one condition."""

import builtins
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from steinerscale.analysis.cell.task import Options, known_labels
from steinerscale.analysis.interfaces import TaskType
from steinerscale.analysis.number_format import estimate_of
from steinerscale.registry import TASK_TYPES
from steinerscale.settings import ProtocolSetting, Setting
from steinerscale.stats import Estimate

MOST_SMALL_POOLS = 0.1
MOST_MODELS = 6
"""More models than this on one task are too many to show one by one."""

_Setting = TypeVar("_Setting", bound=Setting)


class Subject(NamedTuple):
    """One team's rows, or the mean rows of several models."""

    label: str
    rows: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Scope:
    """Real and simulated teams are never in one scope."""

    task: str
    condition: str
    simulated: bool
    type: TaskType
    models: tuple[str, ...]
    """The teams of one model each."""
    mixes: tuple[str, ...]
    name: str
    """The task, and the subset of its items if only that was analysed."""
    title: str
    """The name, and the condition too where that tells two scopes apart."""
    tables: Mapping[str, pd.DataFrame] = field(repr=False)
    settings: Mapping[str, Setting] = field(repr=False)
    level: float
    """The level of the tables' intervals."""
    featured: bool = True
    """Whether it is the first of its task, and so shows what spans the task's conditions."""
    mean: bool = False
    """Whether its models are shown as their mean."""
    _slices: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict, repr=False)

    @property
    def score(self) -> str:
        return self.type.score

    @property
    def partial_credit(self) -> bool:
        """Whether any reply to the task scored between 0 and 1."""
        return not self.task_rows("summary", metric="full_credit").empty

    @property
    def unfinished(self) -> bool:
        """Whether the task lacks replies that a study asks for."""
        return not self.task_rows("unfinished").empty

    @property
    def teams(self) -> tuple[str, ...]:
        return (*self.models, *self.mixes)

    def task_rows(self, name: str, **keys: Any) -> pd.DataFrame:
        """A table's rows under every condition. There are none if the table was left out."""
        if name not in self.tables:
            return pd.DataFrame()
        # Sentences, findings and figures ask for the same rows many times.
        asked = name, repr(sorted(keys.items()))
        if asked not in self._slices:
            if keys:
                self._slices[asked] = where(self.task_rows(name), **keys)
            else:
                self._slices[asked] = where(self.tables[name], task=self.task, simulated=self.simulated)
        return self._slices[asked].copy(deep=False)

    def rows(self, name: str, **keys: Any) -> pd.DataFrame:
        return self.task_rows(name, **{"condition": self.condition, **keys})

    def subjects(self, name: str, **keys: Any) -> list[Subject]:
        """Each model that has such rows, or else their mean, if the scope shows that and it `stands_for` them."""
        own = self.of_models(self.rows(name, **keys))
        if own.empty:
            return []
        mean = self.mean_rows(name, **{"condition": self.condition, **keys})
        if stands_for(mean, own):
            return [Subject(f"mean of {own['team'].nunique()} models", mean)]
        return [Subject(team, rows) for team, rows in own.groupby("team", sort=False)]

    def of_models(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the rows that a mean over models takes in: they have a value, and are not of a mix."""
        if rows.empty:
            return rows
        cells = self.task_rows("cells")
        return rows[rows["value"].notna() & rows["team"].isin(cells.loc[~cells["mixed"], "team"])]

    def mean_rows(self, name: str, **keys: Any) -> pd.DataFrame:
        """The mean over all the models that have these `task_rows`. It has no rows unless the scope shows means."""
        if not self.mean or f"mean_{name}" not in self.tables or (rows := self.task_rows(name, **keys)).empty:
            return pd.DataFrame()
        return self.task_rows(f"mean_{name}", teams=self.of_models(rows)["team"].nunique(), **keys)

    def protocols(self) -> list[str]:
        """The protocols that have later rounds, the debates first."""
        run = set(self.rows("revision").get("protocol", ()))
        declared = [protocol.label for protocol in self.settings.values() if protocol.type == "protocol"]
        return sorted((label for label in declared if label in run), key=self.is_control)

    def debates(self) -> list[str]:
        return [label for label in self.protocols() if not self.is_control(label)]

    def is_control(self, protocol: str) -> bool:
        protocols = (setting for setting in self.settings.values() if isinstance(setting, ProtocolSetting))
        return any(setting.label == protocol and setting.is_control for setting in protocols)

    def setting(self, kind: builtins.type[_Setting], label: str) -> _Setting:
        return next(found for found in self.settings.values() if isinstance(found, kind) and found.label == label)


def stands_for(mean: pd.DataFrame, models: pd.DataFrame) -> bool:
    """Whether a mean may replace its models' rows. It must have all their conditions, and teams if they have any."""
    if mean.empty or set(mean["condition"]) != set(models["condition"]):
        return False
    return not largest(mean) == 1 < largest(models)


def where(frame: pd.DataFrame, **keys: Any) -> pd.DataFrame:
    """The rows with these keys. None matches an empty key, and a list or a tuple any of its values."""
    if frame.empty or not keys:
        return frame
    keep = np.ones(len(frame), bool)
    for name, wanted in keys.items():
        column = frame[name].array
        if isinstance(wanted, list | tuple):
            match = column.isin(list(wanted))
        elif wanted is None:
            match = column.isna()
        else:
            match = column == wanted
        keep &= match if isinstance(match, np.ndarray) else match.to_numpy(bool, na_value=False)
    return frame if keep.all() else frame.take(np.flatnonzero(keep))


def find_estimate(frame: pd.DataFrame, **keys: Any) -> Estimate | None:
    """The estimate in the row with these keys, unless it is absent or undefined."""
    rows = where(frame, **keys)
    if len(rows) > 1:
        raise ValueError(f"{keys} names {len(rows)} rows")
    return None if rows.empty or pd.isna(rows["value"].iloc[0]) else estimate_of(rows.iloc[0])


def largest(frame: pd.DataFrame) -> int:
    """The largest team size in these rows, or 0."""
    return int(frame["n"].max()) if "n" in frame and frame["n"].notna().any() else 0


def most_items(frame: pd.DataFrame) -> int:
    """The most items that any of these rows is over, or 0."""
    return int(frame["items"].max()) if "items" in frame and frame["items"].notna().any() else 0


def largest_team_rows(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The rows with the largest of each key in turn, from one source.

    That is `pooled`, which varies least, unless the teams as they were run go further without losing an item.
    """
    if "source" in frame:
        pooled, whole = where(frame, source="pooled"), where(frame, source="first_round")
        run = where(frame, source="observed") if whole.empty else whole
        further = largest(run) > largest(pooled) and most_items(run) >= most_items(pooled)
        frame = run if pooled.empty or further else pooled
    for key in keys:
        if not frame.empty:
            frame = where(frame, **{key: frame[key].max()})
    return frame


def find_scopes(
    tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Setting], options: Options, condition: str | None
) -> list[Scope]:
    """For each task, the featured condition, and then further ones until every team has appeared."""
    cells = tables["cells"]
    known_labels("condition", condition, set(cells["condition"]))
    cells = cells[cells["replies"] > 0]
    scopes = []
    for (simulated, family, task), own in cells.groupby(["simulated", "family", "task"]):
        chosen = list(_covering(own, condition))
        name = f"{task} [{options.subset}]" if options.subset else task
        for label, rows in chosen:
            models, mixes = tuple(rows.loc[~rows["mixed"], "team"]), tuple(rows.loc[rows["mixed"], "team"])
            scope = Scope(
                task=task,
                condition=label,
                simulated=bool(simulated),
                type=TASK_TYPES[family],
                models=models,
                mixes=mixes,
                name=name,
                title=name if len(chosen) == 1 else f"{name} ({label})",
                tables=tables,
                settings=settings,
                level=options.level,
                featured=label == chosen[0][0],
                mean=options.mean or len(models) > MOST_MODELS,
            )
            scopes.append(scope)
    return sorted(scopes, key=lambda scope: (scope.simulated, scope.type.name != "disjunctive", scope.type.name))


def _covering(cells: pd.DataFrame, asked: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Conditions until each team has one: as asked, or by the paper's prompt, most replies, nearest temperature."""

    def rank(condition: tuple[str, pd.DataFrame]) -> tuple[bool, bool, int, float]:
        label, rows = condition
        temperature = rows["temperature"].astype(float).fillna(0).iloc[0]
        other_prompt = not (rows["prompt"] == "answer_first").any()
        return label != asked, other_prompt, -rows["replies"].sum(), abs(temperature - 0.4)

    seen: set[str] = set()
    for label, rows in sorted(cells.groupby("condition"), key=rank):
        if not seen.issuperset(rows["team"]):
            seen.update(rows["team"])
            yield label, rows
