"""From an engine's reply to the log's row."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from steinerscale.core import OPENING
from steinerscale.engines.base import Reply, Tokenizer
from steinerscale.grading import Grade
from steinerscale.grading.judge_pick import read_pick
from steinerscale.hashing import text_hash
from steinerscale.logs.schema import COUNTED_IN_SEEN, STOPPED_EARLY, Row, now, steps_digest
from steinerscale.models import Model
from steinerscale.regrading import grade_columns, grade_stored
from steinerscale.running.requests import PendingRequest
from steinerscale.running.turns import StoredRow, Turn, settling_line

OF_THE_START = ("seed", "prompt_tokens", "cached_tokens")
"""The columns that a continued reply keeps from its first row: reading its start again is no cost of the protocol."""
OF_THE_WHOLE = ("output_tokens", "reasoning_tokens", "logprob", "mean_logprob", "served_as", "finished")
"""The further columns that a reply keeps if it is reused unchanged."""
_FROM_REQUEST = ("agent", "reader", "prompt_hash", "seen", "persona", "variables", "passed")
_FROM_REPLY = (
    *("finish_reason", "prompt_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"),
    *("served_as", "provider", "charge", "service_tier"),
)
_BLANK_ROW = dict.fromkeys(Row._fields) | Row._field_defaults


class TurnRows:
    """Grades one model's replies in one turn, and fills in their rows."""

    def __init__(self, turn: Turn, model: Model, tokenizer: Tokenizer, run: str) -> None:
        self.turn, self._item, self._token_ends = turn, turn.item, tokenizer.token_ends
        team, slot, plan = turn.team.setting, turn.slot, turn.plan
        condition, protocol = turn.team.stored_under(turn.condition, turn.protocol)
        alone = not team.mixed and model is turn.team.members[0].model
        other, self._shown = turn.donor or turn.aside, turn.transcript()
        self._shared: dict[str, Any] = _BLANK_ROW | {
            "task": slot.task,
            "item": slot.item.id,
            "team": team.label,
            "model": team.label if alone else model.label,
            "condition": condition.label,
            "protocol": protocol.label if protocol else None,
            "team_size": turn.size,
            "repeat": turn.repeat,
            "round": plan.round,
            "role": plan.role,
            "item_id": slot.id,
            "team_id": team.id,
            "condition_id": condition.id,
            "protocol_id": protocol.id if protocol else None,
            "turn": turn.id,
            "run": run,
            "started": now(),
            "simulated": team.simulated,
            "parents": turn.parent.digest() if turn.parent else None,
            "parent_turn": turn.parent.id if turn.parent and turn.protocol and turn.protocol.follows else None,
            "donor": turn.donor.slot.id if turn.donor else None,
            "donor_parents": other.digest() if other else None,
            "step": plan.step,
            "steps_digest": plan.step and steps_digest(slot.id, slot.item, plan.role, plan.step),
        }

    def row(self, asked: PendingRequest, reply: Reply) -> tuple[Row, Grade]:
        turn, item = self.turn, self._item
        # A server's JSON can carry half of a surrogate pair, which Parquet cannot.
        text = reply.text if reply.text.isascii() else reply.text.encode(errors="replace").decode()
        graded, picked = grade_stored(item, text, asked.reader, reply.finish_reason, self._shown), None
        if asked.reader == "pick":
            position = read_pick(text, len(asked.order), truncated=reply.finish_reason == "length")
            if turn.parent and position is not None:
                picked = asked.order[position]
                graded = turn.parent.replies[picked].grade
        stopped, tokens = reply.finish_reason == STOPPED_EARLY, reply.output_tokens
        if asked.stored and asked.request.start and tokens is not None:
            tokens += asked.stored["output_tokens"]
        columns = self._shared | grade_columns(item, asked.reader, reply.finish_reason, graded)
        columns |= {name: getattr(reply, name) for name in _FROM_REPLY}
        columns |= {name: getattr(asked, name) for name in _FROM_REQUEST}
        columns |= {
            "response": text,
            "reply_hash": text_hash(text),
            "finished": now(),
            "seed": asked.request.seed if reply.seeded else None,
            "output_tokens": tokens,
            "answer_tokens": self._answer_tokens(asked.reader, text, tokens),
            "quotable_tokens": turn.quotable.tokens if stopped else None,
            "quotable_words": turn.quotable.words if stopped else None,
            "logprob": answer_logprob(reply.logprobs, graded.value_span),
            "mean_logprob": _mean_logprob(reply, asked),
            "carried_over": True if asked.carried_over else None,
            "picked": picked,
        }
        if asked.seen:
            columns |= _quote_counts(asked.seen)
        if asked.stored:
            columns |= self._from_stored(asked, asked.stored, graded)
        # The columns are in their order already, and so many keyword arguments would take twice as long.
        return Row._make(columns.values()), graded

    def _from_stored(self, asked: PendingRequest, stored: StoredRow, graded: Grade) -> dict[str, Any]:
        """The columns that a reply has from the logged one that it continues or repeats."""
        columns = {name: stored[name] for name in OF_THE_START}
        if asked.agent in self.turn.stopped:
            columns |= {"part": self.turn.part + 1, "continues": stored["reply_hash"]}
        else:
            # Hiding a job must hide both rows. Otherwise only a cell's long replies would be left, or only its short.
            columns["run"] = stored["run"]
        start, span = len(asked.request.start), graded.value_span
        if not start:
            columns |= {name: stored[name] for name in OF_THE_WHOLE}
        elif span and span[0] < start:
            columns["logprob"] = stored["logprob"] if span[1] <= start else None
        return columns

    def _answer_tokens(self, reader: str, text: str, output_tokens: int | None) -> int | None:
        """The tokens that it took to give the answer: all of them, unless the first line settles it."""
        if reader != OPENING or output_tokens is None:
            return output_tokens
        line = settling_line(self._item, text)
        return min(output_tokens, _count_tokens(self._token_ends, line)) if line else output_tokens


@lru_cache(maxsize=256)
def _quote_counts(seen: str) -> dict[str, int]:
    return {name: len(re.findall(pattern, seen)) for name, pattern in COUNTED_IN_SEEN.items()}


@lru_cache(maxsize=4096)
def _count_tokens(token_ends: Callable[[str], Sequence[int]], line: str) -> int:
    return len(token_ends(line))


def _mean_logprob(reply: Reply, asked: PendingRequest) -> float | None:
    """Over every token of the reply, with those of any stored start that it continues."""
    if not reply.logprobs:
        return None
    total, tokens = sum(logprob for _, logprob in reply.logprobs), len(reply.logprobs)
    if asked.stored and asked.request.start:
        if asked.stored["mean_logprob"] is None:
            return None
        total += asked.stored["mean_logprob"] * asked.stored["output_tokens"]
        tokens += asked.stored["output_tokens"]
    return total / tokens


def answer_logprob(tokens: Sequence[tuple[int, float]] | None, answer: tuple[int, int] | None) -> float | None:
    """The log-probability of the tokens that overlap the answer's text."""
    if not tokens or not answer:
        return None
    total, start = 0.0, 0
    for end, logprob in tokens:
        if start < answer[1] and (end > answer[0] or end == start == answer[0]):
            total += logprob
        start = end
    return total
