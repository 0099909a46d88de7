"""The part of a reply that others are shown, and how the log's `seen` column records it.

`seen` lists the quoted replies in the order shown, joined by ";". Each is `AGENT:CODE`, with the code of its `Excerpt`.
A `d` before the agent marks a reply to the donor item, and an `o` the member's own reply, shown apart from the list.
A round and the initial of a role, as in `2c0:0-80`, mark a reply in a turn that the speaker `reads`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from steinerscale.core import ROLE_ORDER, TurnPlan

Span = tuple[int, int]

DONOR, OWN = "d", "o"
_GAP = " [...]"
_CODE = re.compile(r"(?P<whose>[do]|\d+[a-z]|)(?P<agent>\d+):(?P<ranges>[\d+-]*)(?:=(?P<result>.*))?", re.DOTALL)


class Excerpt(NamedTuple):
    code: str
    """Character ranges joined by "+", a last "+" if more followed, then "=" and any computed result."""
    text: str


def excerpt(response: str, ranges: Sequence[Span], *, more: bool = False, result: str | None = None) -> Excerpt:
    code = "+".join(f"{start}-{end}" for start, end in ranges)
    text = f"{_GAP}\n".join(response[start:end].strip() for start, end in ranges)
    if more:
        code, text = f"{code}+", text + _GAP
    if result is not None:
        code, text = f"{code}={result}", f"{text}\nResult: {result}".strip()
    return Excerpt(code, text)


def cut_quote(
    response: str,
    visible: Span,
    answer: Span | None,
    token_limit: int,
    token_ends: Callable[[str], Sequence[int]],
    result: str | None = None,
) -> Excerpt:
    """The start of the visible reply, and its answer wherever that stands, together within a limit of tokens."""
    start, end = visible
    text = response[start:end]
    if len(text.encode()) <= token_limit or len(ends := token_ends(text)) <= token_limit:
        return excerpt(response, [visible], result=result)
    cut = start + ends[token_limit - 1]
    if answer is None or answer[1] <= cut:
        cut = _before_word(response, answer[1] if answer else start, cut)
        return excerpt(response, [(start, cut)], more=True, result=result)
    first_of_answer = bisect_right(ends, answer[0] - start)
    room = token_limit - (bisect_right(ends, answer[1] - start - 1) + 1 - first_of_answer)
    if room < 0:  # The answer alone is too long.
        cut = start + ends[first_of_answer + token_limit - 1]
        return excerpt(response, [(answer[0], cut)], more=True, result=result)
    cut = _before_word(response, start, start + ends[room - 1]) if room else start
    ranges = [(start, cut), answer] if cut > start else [answer]
    return excerpt(response, ranges, more=bool(response[answer[1] : end].strip()), result=result)


def _before_word(response: str, earliest: int, cut: int) -> int:
    """Move a cut back out of a word or number: "1250" cut to "12" would be another number."""
    for position in range(cut, max(earliest, cut - 24) - 1, -1):
        if position == earliest or response[position : position + 1].isspace():
            return position
    return cut


class Quote(NamedTuple):
    whose: str
    """Empty for a listed teammate, or else `DONOR`, `OWN` or the `turn_code` of a turn that is read."""
    agent: int
    excerpt: Excerpt

    def __str__(self) -> str:
        return f"{self.whose}{self.agent}:{self.excerpt.code}"


def turn_code(plan: TurnPlan) -> str:
    return f"{plan.round}{plan.role[0]}"


def quoted_turn(whose: str, round: int) -> TurnPlan:
    """The turn that a quote is from, in a prompt of this round."""
    if whose in ("", OWN, DONOR):
        return TurnPlan(1 if whose == DONOR else round - 1)
    return TurnPlan(int(whose[:-1]), next(role for role in ROLE_ORDER if role[0] == whose[-1]))


def listed_agents(seen: str) -> list[int]:
    """The teammates whose last replies a `seen` value lists, in order."""
    return [int(agent) for code in seen.split(";") if (agent := code.partition(":")[0]).isdigit()]


def read_seen(seen: str, response_of: Callable[[str, int], str]) -> list[Quote]:
    """The quotes that a `seen` value stands for, given the replies by `whose` and agent."""
    quotes = []
    for code in filter(None, seen.split(";")):
        match = _CODE.fullmatch(code)
        if match is None:
            raise ValueError(f"not a quote: {code!r}")
        whose, agent = match["whose"], int(match["agent"])
        ranges = [(int(start), int(end)) for start, end in re.findall(r"(\d+)-(\d+)", match["ranges"])]
        shown = excerpt(response_of(whose, agent), ranges, more=match["ranges"].endswith("+"), result=match["result"])
        quotes.append(Quote(whose, agent, shown))
    return quotes
