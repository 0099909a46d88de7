"""Which row of a generation counts where jobs have repeated each other's work, and which of a reply's grades."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from steinerscale.core import ROLE_ORDER
from steinerscale.hashing import MASK
from steinerscale.logs.reruns.results import LoggedItem
from steinerscale.logs.schema import GRADE_COLUMNS
from steinerscale.logs.store import Store

_NUMBERS = ("turn", "agent", "round", "started", "reply_hash", "parents", "donor_parents", "part", "continues")
HISTORY_COLUMNS = (*_NUMBERS, "role")
GRADE_KEY = ["turn", "agent", "reply_hash"]
_NULLABLE_IDS = {
    *("seed", "prompt_hash", "parents", "parent_turn", "donor", "donor_parents", "picked", "continues"),
    "steps_digest",
}


class Winners(NamedTuple):
    rows: NDArray[np.intp]
    """Positions in the table, ordered by turn and agent."""
    duplicates: int
    orphans: int
    """Rows left out because they quoted replies that were left out."""


def winning_rows(table: pa.Table) -> Winners:
    """The rows that count: the earliest of each generation, among those whose prompts quoted only rows that count.

    A row that continues a kept reply replaces it. A later round may have quoted a turn before or after any continuation
    (`part`), so each of those states counts.
    """
    turn, agent, rounds, started, reply, parents, donor_parents, part, continues = (
        _integers(table[name]) for name in _NUMBERS
    )
    identity, stage = turn + agent, rounds
    if donor_parents.any():  # A turn may then have read another of its own round.
        stage = rounds * len(ROLE_ORDER) + _integers(pc.index_in(table["role"], pa.array(ROLE_ORDER)))

    def earliest(rows: NDArray[np.intp]) -> NDArray[np.intp]:
        rows = rows[np.argsort(identity[rows])]
        if _run_starts(identity[rows]).all():
            return rows
        rows = rows[np.lexsort((reply[rows], started[rows], identity[rows]))]
        return rows[_run_starts(identity[rows])]

    def turn_digests(rows: NDArray[np.intp]) -> NDArray[np.int64]:
        starts = np.flatnonzero(_run_starts(turn[rows]))
        # Overflow wraps around, which leaves the low bits as `schema.turn_digest` has them.
        sums = (np.add.reduceat(reply[rows] * (2 * agent[rows] + 1), starts) + turn[rows[starts]]) & MASK
        return np.maximum(sums, 1)

    digests = np.zeros(1, np.int64)  # 0 stands for "depends on nothing"
    kept = [np.empty(0, np.intp)]
    duplicates = orphans = 0
    for number in np.flatnonzero(np.bincount(stage)):
        candidates = np.flatnonzero(stage == number)
        answering = candidates[_among(parents[candidates], digests) & _among(donor_parents[candidates], digests)]
        later = answering[part[answering] > 0]
        openings = answering[part[answering] == 0] if len(later) else answering
        if not len(openings):
            orphans += len(candidates)
            continue
        orphans += len(candidates) - len(answering)
        rows = earliest(openings)
        duplicates += len(answering) - len(rows)
        states = [digests, turn_digests(rows)]
        for level in np.unique(part[later]):
            offered = later[part[later] == level]
            continued = rows[np.minimum(np.searchsorted(identity[rows], identity[offered]), len(rows) - 1)]
            offered = offered[(identity[continued] == identity[offered]) & (reply[continued] == continues[offered])]
            if len(offered):
                offered = earliest(offered)
                duplicates -= len(offered)
                rows[np.searchsorted(identity[rows], identity[offered])] = offered
                states.append(turn_digests(rows))
        kept.append(rows)
        digests = np.sort(np.concatenate(states))
    rows = np.concatenate(kept)
    return Winners(rows[np.argsort(identity[rows], kind="stable")], duplicates, orphans)


def _integers(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """A column's values, with 0 for null."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)  # These take no memory until they are written to.
    column = column.cast(pa.int64())
    if column.null_count:  # Filling copies the column.
        column = column.fill_null(0)
    return column.to_numpy()


def _run_starts(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _among(values: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    return ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values


def to_frame(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    # As floats, which is how pandas holds integers with gaps, hashes would lose their last digits.
    for name in _NULLABLE_IDS.intersection(table.column_names):
        frame[name] = table[name].to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


@dataclass(frozen=True)
class CurrentGrades:
    """One team's grades by one version of the grader, against its items' current references.

    Each is the one that its reply was written with, or one that `regrade` has put in the `store`.
    """

    store: Store
    team_id: str
    logged: Mapping[int, LoggedItem]
    grader: int

    def lacking(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows that have no current grade."""
        stale = frame[~self._is_current(frame)]
        return stale if stale.empty else stale[self._regraded(stale)[1] < 0]

    def apply(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """Replace stale grades with current ones. Returns which rows have none, and so keep their own."""
        stale = ~self._is_current(frame)
        if stale.any():
            grades, found = self._regraded(frame[stale])
            source = np.arange(len(frame))
            source[stale] = np.where(found < 0, source[stale], len(frame) + found)
            for name in set(GRADE_COLUMNS) & set(frame.columns):
                both = pd.concat([frame[name], grades[name]], ignore_index=True).take(source).array
                frame[name] = pd.Categorical(both) if frame[name].dtype == "category" else both
            stale &= source < len(frame)
        return stale

    def _regraded(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.intp]]:
        """The current grades in the store, and each row's position among them, or -1."""
        items = rows["item_id"].unique().tolist()
        grades = to_frame(self.store.read(self.team_id, ["item_id", *GRADE_KEY, *GRADE_COLUMNS], items))
        grades = grades[grades["turn"].isin(rows["turn"])]
        if "step" in rows:
            grades = grades.assign(step=grades["turn"].map(rows.drop_duplicates("turn").set_index("turn")["step"]))
        grades = grades[self._is_current(grades)].drop_duplicates(GRADE_KEY)
        index = pd.MultiIndex.from_frame(grades[GRADE_KEY])
        return grades, index.get_indexer(pd.MultiIndex.from_frame(rows[GRADE_KEY]))

    def _is_current(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        item_of_row, keys = pd.factorize(frame["item_id"])
        items = [self.logged[key].item for key in keys]
        # Each item's reference is followed by those of its steps.
        references = [text for item in items for text in (item.reference, *(step.reference for step in item.steps))]
        position = np.cumsum([0, *(1 + len(item.steps) for item in items)])[item_of_row]
        if "step" in frame:
            position += frame["step"].fillna(0).to_numpy(int)
        written = frame["reference"].cat
        current = written.codes.to_numpy() == written.categories.get_indexer(references)[position]
        if any(digests := [item.grader_digest for item in items]):
            current &= frame["grader_digest"].to_numpy(object) == np.array(digests, object)[item_of_row]
        return current & (frame["grader"].to_numpy() == self.grader)
