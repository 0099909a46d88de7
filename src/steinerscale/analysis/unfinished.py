"""The cells that lack replies which their study asks for, and the marks that this puts on every result."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from steinerscale.analysis.cell.cell import Cell, cells_of
from steinerscale.analysis.cell.replies import read_group
from steinerscale.analysis.cell.task import AnalyzedTask, Options
from steinerscale.analysis.number_format import counted
from steinerscale.analysis.results import CELL, Table, Tables
from steinerscale.logs.planned import count_work, is_abandoned
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.store import GroupKey

_COUNTS = ("items_planned", "items_begun", "items_complete", "replies_planned", "replies_done", "scores_missing")
UNFINISHED = Table("unfinished", CELL, "a study that lacks some of its replies or scores", _COUNTS)
MARK = "unfinished"
"""How the `note` of a row from an unfinished cell begins."""

_NO_TURNS = pd.DataFrame(
    columns=["item_id", "condition_id", "protocol_id", "team_size", "round", "role", "repeat", "unscored"], dtype=int
)
_OTHER_CELLS = {"baseline", "baseline_team", "other", "member", "finding"}
_MOST_NAMED = 3


class UnfinishedCells:
    """Counts each group's replies against its plan, as the group is read."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._seen: set[GroupKey] = set()
        self._rows: list[tuple[Any, ...]] = []

    def add(self, task: AnalyzedTask, team_id: str, turns: pd.DataFrame = _NO_TURNS) -> None:
        """Count one group. `turns` has a row per turn, as `GroupReplies.turns` does."""
        self._seen.add((task.name, team_id))
        cells, settings = self._log.cells, self._log.settings
        by_condition: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for key, requests in cells.requests.get((task.name, team_id), {}).items():
            condition, protocol = cells.shown_as(key)
            in_protocol = turns["protocol_id"] == protocol if protocol else turns["protocol_id"].isna()
            own = turns[(turns["condition_id"] == condition) & in_protocol]
            if self._log.shows(key) and not is_abandoned(requests, own, cells.latest):
                by_condition[condition].append(count_work(requests, own, self._log.catalog.items(task.name)))
        for condition in {*by_condition, *turns["condition_id"].unique()}:
            own = turns[turns["condition_id"] == condition]
            work = pd.concat(by_condition[condition] or [_against_team_sizes(own)]).groupby(level=0).sum()
            work["unscored"] = own.groupby("item_id")["unscored"].sum()
            work = work.fillna(0).reindex(task.ids[task.selected]).dropna()
            planned, done, unscored = work[["planned", "done", "unscored"]].to_numpy(int).T
            if done.sum() < planned.sum() or unscored.any():
                team = cells.teams[team_id]
                complete = (done == planned) & (unscored == 0)
                counts = len(planned), (done > 0).sum(), complete.sum(), planned.sum(), done.sum(), unscored.sum()
                self._rows.append((task.name, team.label, settings[condition].label, *counts, team.simulated, None))

    def read_cells(self, groups: Iterable[Group], task: AnalyzedTask) -> Iterator[Cell]:
        """These groups' cells, counting each group as it is read."""
        for group in groups:
            read = read_group(self._log, group, task)
            self.add(task, group.team.id, read.turns)
            yield from cells_of(read, task)
            del read  # Or two groups would be in memory while the next is read.

    def add_unread(self, options: Options, tasks: Collection[str], teams: Collection[str]) -> None:
        """Count the teams that the filters keep and that have no reply yet. Call it last."""
        log = self._log
        for name, team_id in sorted(log.cells.requests.keys() - self._seen):
            if (not tasks or name in tasks) and (not teams or log.settings[team_id].label in teams):
                self.add(AnalyzedTask(log, name, options), team_id)
        known = {(name, log.settings[team_id].label) for name, team_id in self._seen}
        if teams:
            return
        for record in log.cells.latest:
            for name, label in product(record.items, record.unresolved_teams):
                if (not tasks or name in tasks) and (name, label) not in known:
                    known.add((name, label))
                    counts = len(record.items[name]), 0, 0, None, 0, 0
                    self._rows.append((name, label, None, *counts, False, "a model could not be found"))

    def frame(self) -> pd.DataFrame:
        rows = sorted(self._rows, key=lambda row: (*row[:2], row[2] or ""))
        return UNFINISHED.frame(rows).astype(dict.fromkeys(_COUNTS, "Int64"))

    def marked(self, tables: Tables) -> Tables:
        """The tables with their marks, after `unfinished` if any cell is."""
        if not self._rows:
            return Tables(tables, {UNFINISHED.name: f"It needs {UNFINISHED.needs}.", **tables.omitted})
        cells = self.frame()
        marked = {name: mark(table, cells) for name, table in tables.items()}
        return Tables({UNFINISHED.name: cells} | marked, tables.omitted)


def _against_team_sizes(turns: pd.DataFrame) -> pd.DataFrame:
    """No run describes an import, so all that is known is that a team should have its members."""
    planned = np.where(turns["role"] == "judge", 1, turns["team_size"])
    return pd.DataFrame({"planned": planned, "done": turns["length"].to_numpy()}, turns["item_id"])


def mark(frame: pd.DataFrame, unfinished: pd.DataFrame) -> pd.DataFrame:
    """A table whose `note` says so first on each row that an unfinished cell is, or may be, part of."""
    if unfinished.empty:
        return frame
    own = {
        (cell.task, cell.team, cell.condition): f"{cell.items_complete:,} of {cell.items_planned:,} items complete"
        for cell in unfinished.itertuples()
    }
    # A row of no task is over all tasks.
    tasks = {(task, cell.simulated) for cell in unfinished.itertuples() for task in (cell.task, "")}
    several_cells = not set(CELL) <= set(frame) or _OTHER_CELLS & set(frame)

    def marked(task: str, team: str, condition: str, simulated: bool, note: str) -> str | None:
        first = f"{MARK} study" if several_cells and (task, simulated) in tasks else ""
        if (task, team, condition) in own:
            first = f"{MARK}: {own[task, team, condition]}"
        return "; ".join(filter(None, [first, note])) or None

    keys = frame.reindex(columns=[*CELL, "simulated", "note"]).astype(object).fillna("")
    return frame.assign(note=[marked(*row) for row in keys.to_numpy()])


def unfinished_sentences(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """A sentence for each task that lacks replies."""
    if UNFINISHED.name not in tables:
        return
    for task, cells in tables[UNFINISHED.name].groupby("task"):
        begun = cells[cells["items_begun"] > 0]
        sentence = f"{task} is not finished."
        if len(short := begun[begun["replies_done"] < begun["replies_planned"]]):
            least = short.loc[(short["items_complete"] / short["items_planned"]).idxmin()]
            lacking, planned = (short["replies_planned"] - short["replies_done"]).sum(), short["replies_planned"].sum()
            items = f"{least['items_complete']:,} of {counted(least['items_planned'], 'item')}"
            who = f"{least['team']}, under {least['condition']},"
            replies = f"{lacking:,} of {planned:,} replies"
            if len(short) == 1:
                sentence += f" {who} lacks {replies}, and has completed {items}."
            else:
                sentence += f" {len(short)} cells lack {replies}. {who} has completed only {items}."
        if scores := cells["scores_missing"].sum():
            sentence += (
                f" Its replies lack {counted(scores, 'score')}, and a grader's or a verifier's results leave out the "
                "items that lack any of its own. `steinerscale status LOGS` says why."
            )
        if len(waiting := cells.drop(begun.index)):
            names = [
                f"{team} under {condition}" if pd.notna(condition) else f"{team} ({note})"
                for team, condition, note in waiting[["team", "condition", "note"]].to_numpy()
            ]
            if len(names) > _MOST_NAMED:
                names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
            sentence += f" Not begun: {'; '.join(names)}."
        yield sentence
