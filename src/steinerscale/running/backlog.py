"""The cases that a log has no score for, and their texts, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa

from steinerscale.core import Item
from steinerscale.grading import visible_span
from steinerscale.grading.kinds.base import ANSWER_KINDS
from steinerscale.hashing import text_hash
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.schema import EXTRACTED, STOPPED_EARLY
from steinerscale.logs.scores import CASE_COLUMNS, Applied, case_key, shown_item
from steinerscale.logs.storage.store import REPLY_KEY
from steinerscale.regrading import grade_stored
from steinerscale.scoring.base import Case, Scorer

_COLUMNS = [*REPLY_KEY, "step", "reader", "finish_reason", "answer", "correct"]
_BYTES_AT_ONCE = 64 * 2**20
_ROWS_AT_ONCE = 50_000

Wanted = Mapping[Group, Sequence[tuple[Scorer, frozenset[str] | None]]]
"""Each group's scorers, with the ids of the conditions that each is for, or None for all."""


@dataclass
class Lacking:
    """What one scorer has yet to score."""

    scorer: Scorer
    rows: pd.DataFrame
    """One reply for each case, ordered by item. They have no text."""
    stopped: int
    """The further cases that it cannot take, since it reads whole replies and these were stopped early."""

    def __len__(self) -> int:
        return len(self.rows) + self.stopped


def find_lacking(log: Log, wanted: Wanted, owns: Callable[[int], bool]) -> list[Lacking]:
    """For each scorer that lacks any, its cases on the items whose `item_id` this job `owns`."""
    parts: dict[str, list[pd.DataFrame]] = {}
    scorers = {scorer.setting.id: scorer for own in wanted.values() for scorer, _ in own}
    for group, own in wanted.items():
        if not own:
            continue
        logged = log.catalog.items(group.task)
        order = {key: position for position, key in enumerate(logged) if owns(key)}
        grades = any(scorer.role == "grader" for scorer, _ in own)
        applied = [Applied(scorer.setting, conditions) for scorer, conditions in own]
        # A verifier takes prose only where the task's grader does, which may be another job's.
        applied += [other for other in log.scorers(group) if other.setting.role == "grader" and not grades]
        frame = log.read(group, list({*_COLUMNS, *CASE_COLUMNS}), items=order, scorers=()).frame
        for scored in log.scores.of_rows(group.task, logged, frame, applied)[: len(own)]:
            rows = frame[_COLUMNS].assign(context=scored.context, case=scored.case)[scored.missing]
            if not scored.setting.reads_answer:
                rows = rows.assign(stopped=rows["finish_reason"] == STOPPED_EARLY)
            rows = rows.drop_duplicates("case").assign(task=group.task, team_id=group.team.id)
            parts.setdefault(scored.setting.id, []).append(rows.assign(position=rows["item_id"].map(order)))
    found = []
    for id, frames in parts.items():
        rows = pd.concat(frames).drop_duplicates("case").sort_values(["task", "position", "context"], kind="stable")
        stopped = rows.pop("stopped").to_numpy(bool) if "stopped" in rows else np.zeros(len(rows), bool)
        if len(rows):
            found.append(Lacking(scorers[id], rows[~stopped], int(stopped.sum())))
    return found


@dataclass
class Input:
    """One distinct text in one context, and the logged cases that come to it."""

    case: Case
    context: int
    hash: int
    cases: list[int] = field(default_factory=list)


def read_inputs(log: Log, lacking: Lacking) -> Iterator[Input]:
    """The distinct inputs of the lacking cases. Replies that differ only in hidden reasoning are one."""
    rows, setting = lacking.rows, lacking.scorer.setting
    if rows.empty:
        return
    largest = max(log.generations.row_bytes(team_id) for team_id in rows["team_id"].unique())
    size = int(np.clip(_BYTES_AT_ONCE // largest, 1, _ROWS_AT_ONCE))
    # An item is never divided between batches.
    first_of_item = np.maximum.accumulate(np.arange(len(rows)) * (np.diff(rows["item_id"], prepend=-1) != 0))
    for _, batch in rows.groupby(first_of_item // size):
        names = ("task", "item_id", "step", "context", "case", "reader", "finish_reason", "answer", "correct")
        columns = (batch[name].astype(object).where(batch[name].notna(), None) for name in names)
        replies = zip(*columns, _responses(log, batch), strict=True)
        for (task, item_id, step, context), own in groupby(replies, lambda reply: reply[:4]):
            item = log.catalog.items(task)[item_id].item.at_step(step and int(step))
            shown = shown_item(setting, item)
            inputs: dict[str, Input] = {}
            for *_, case, reader, finish_reason, answer, correct, response in own:
                text = response[slice(*visible_span(response))].strip()
                if setting.reads_answer and answer is not None and reader != EXTRACTED:
                    text = _as_written(item, answer, response, reader, finish_reason)
                if text not in inputs:
                    seen = shown if setting.role == "grader" else None
                    planted = correct if setting.simulated else None
                    asked = Case(shown.without_reference, text, answer, shown.metadata, seen, planted)
                    inputs[text] = Input(asked, context, case_key(context, text_hash(text)))
                inputs[text].cases.append(case)
            yield from inputs.values()


def _responses(log: Log, rows: pd.DataFrame) -> list[str]:
    texts = [""] * len(rows)
    for team_id, positions in rows.groupby("team_id").indices.items():
        keys = pa.table({name: rows[name].to_numpy()[positions] for name in REPLY_KEY})
        for index, response in log.generations.responses(str(team_id), keys):
            texts[positions[index]] = response
    return texts


def _as_written(item: Item, answer: str, response: str, reader: str, finish_reason: str | None) -> str:
    """The answer in the reply's own words, which a key has lost the case and the marks of."""
    if item.kind not in ANSWER_KINDS:
        return answer
    graded = grade_stored(item, response, reader, finish_reason)
    return response[slice(*graded.value_span)] if graded.value_span and graded.answer == answer else answer
