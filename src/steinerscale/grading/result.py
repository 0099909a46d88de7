"""What grading returns, and what the parts of the grader hand to each other."""

from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from steinerscale.grading.kinds import AnswerKind

MAX_ANSWER_LENGTH = 1000

Span = tuple[int, int]

# How an answer was found.
MARKER = "marker"
JSON = "json"
BARE = "bare"
CONCLUSION = "conclusion"

# Why a reply is unparsed. A reason that only one reader gives stands in its module.
EMPTY = "empty reply"
ONLY_REASONING = "only hidden reasoning"
NO_MARKER = "no answer marker"
NO_VALUE = "no answer after the marker"
NOTHING_AFTER = "nothing after the marker"
DECLINED = "declined to answer"
SEVERAL = "several answers"
AMBIGUOUS = "ambiguous number"
CUT_OFF = "cut off"
TOO_LARGE = "too large"
NOT_POSITIVE = "not positive"
MATH_ERROR = "arithmetic error"


class Grade(NamedTuple):
    answer: str | None
    """The vote key, which equivalent answers share whatever the reference. None when unparsed."""
    correct: bool = False
    log10: float | None = None
    """The logarithm of an estimate, in the reference's unit."""
    error: float | None = None
    """`log10` less that of the reference."""
    answered_first: bool = False
    """Whether the answer comes before any visible reasoning."""
    reason: str | None = None
    """Why the reply is unparsed."""
    span: Span | None = None
    """The marker and the answer in the raw reply. On its own, this piece gives the same answer."""
    value_span: Span | None = None
    """The answer without its marker."""
    changed_mind: bool = False
    """With `answer_first`: whether the reply ends on an answer of its own that differs from the opening one."""
    found_by: str | None = None
    """`marker`, `json`, `bare` (the reply is only an answer) or `conclusion`. None if unparsed or already extracted."""
    credit: float | None = None
    """From 0 to 1, where partial credit is given: `correct` then means full credit. None: all or nothing."""


class Form(IntEnum):
    """How much else a text may hold beside its answer. The weaker the marker, the less."""

    SENTENCE = 0  # The answer may stand anywhere in a sentence.
    LEADING = 1  # It must come first.
    ALONE = 2  # Nothing but its unit may stand beside it.


class Reading(NamedTuple):
    """An answer and its place in the text that was read."""

    key: str
    start: int
    end: int
    worked: bool = False
    """Whether working comes before it."""

    @property
    def span(self) -> Span:
        return self.start, self.end


class Found(NamedTuple):
    """An answer and its place in a reply."""

    key: str
    span: Span
    value_span: Span
    first: bool
    """Whether it comes before any reasoning."""
    found_by: str = MARKER
    signalled: bool = True
    """False for a conclusion that is taken for one only because of where it stands."""


class Verdict(NamedTuple):
    correct: bool
    log10: float | None = None
    error: float | None = None
    credit: float | None = None

    @property
    def score(self) -> float:
        return float(self.correct) if self.credit is None else self.credit


RIGHT, WRONG = Verdict(True), Verdict(False)

AnswerReader = Callable[[str, Form], Reading | str]
"""Gives the answer in the text that follows a marker, or the reason why there is none."""


class Passage(NamedTuple):
    """A reply, or a part of one, in which an answer is sought."""

    text: str
    kind: "AnswerKind"
    read: AnswerReader
    truncated: bool = False
    """Whether the token limit cut the text short, so that its last words may be incomplete."""

    def with_text(self, text: str, truncated: bool = False) -> "Passage":
        return Passage(text, self.kind, self.read, truncated)

    def part(self, start: int, end: int) -> "Passage":
        return self.with_text(self.text[start:end], self.truncated and end == len(self.text))

    def read_at(self, start: int, end: int, form: Form) -> Reading | str:
        """The answer in `text[start:end]`, with its offsets in the whole text, or the reason why there is none."""
        reading = self.read(self.text[start : min(end, start + MAX_ANSWER_LENGTH)], form)
        if isinstance(reading, str):
            return reading
        return Reading(reading.key, start + reading.start, start + reading.end, reading.worked)


class Unreadable(Exception):
    """Carries the reason why a reply is unparsed out of nested code."""
