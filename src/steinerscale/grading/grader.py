"""The grader's entry points."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase
from typing import Literal, get_args

from steinerscale.core import Item, Kind, Question
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading.extract.attribution import signature_length
from steinerscale.grading.extract.factors import multiply_factors
from steinerscale.grading.extract.find import find_answer
from steinerscale.grading.extract.markers import marked_answer, one_word_answer, opening_answer
from steinerscale.grading.extract.pasted import Transcript, pasted_passages
from steinerscale.grading.extract.programs import run_program
from steinerscale.grading.extract.prose import MAX_ANSWER_LENGTH
from steinerscale.grading.extract.visible import visible_span
from steinerscale.grading.kinds import kind_named
from steinerscale.grading.kinds.base import ANSWER_KINDS, AnswerKind, Rubric
from steinerscale.grading.kinds.numeric.estimate import estimate_key
from steinerscale.grading.kinds.numeric.number import canonical
from steinerscale.grading.patterns import PATTERNS_VERSION
from steinerscale.grading.references import answer_reader, join_references, rubric
from steinerscale.grading.result import (
    BARE,
    CUT_OFF,
    DECLINED,
    EMPTY,
    MARKER,
    ONLY_REASONING,
    TOO_LARGE,
    AnswerReader,
    Form,
    Found,
    Grade,
    Unreadable,
    Verdict,
)
from steinerscale.registry import TASK_TYPES

Reader = Literal["marked", "logcalc", "pot"]
Reference = str | list[str] | tuple[str, ...]
"""One answer, or several that are all accepted."""
READERS: tuple[Reader, ...] = get_args(Reader)
_FIRST_LINE = re.compile(r"\s*+[^\n]++\n")
# A line that opens a formula or a numbered list is read with those that follow it.
_RUNS_OVER = re.compile(r"\\begin(?!.*\\end)|\\\[(?!.*\\\])|^[^$\n]*\$\$(?!.*\$\$)|:\W*1[.)] +\S", re.MULTILINE)


def grade(
    kind: Kind,
    response: str,
    reference: Reference,
    choices: Sequence[str] | None = None,
    unit: str | None = None,
    *,
    reader: Reader = "marked",
    truncated: bool = False,
    answer_first: bool = False,
    question: str = "",
    shown: Transcript | None = None,
) -> Grade:
    """Read the answer in a raw reply and compare it with the reference.

    `reader` says where the answer is: under a marker such as `FINAL:`, in a list of factors (`logcalc`) or
    in a program (`pot`). `truncated` says that the reply hit the token limit, so its last words may be cut.
    `answer_first` says that the prompt asked for the answer before the reason. A reply that opens with a marked
    answer is then held to it, and otherwise the last answer counts. The `question` tells whether "7 dozen" is 7 or 84.
    A copy of a reply that was `shown` never overrides the reply's own answer.
    """
    rules = kind_named(kind)
    read, judge = _rubric(rules, reference, question, choices, unit)
    if reader not in rules.readers:
        _refuse_reader(reader, kind)
    if not isinstance(response, str):
        raise SteinerscaleError(f"A response must be text, not {type(response).__name__}.")
    if shown is not None and not isinstance(shown, Transcript):
        raise SteinerscaleError("`shown` must be a `steinerscale.grading.Transcript` of the earlier replies.")
    if answer_first and reader == "marked" and (settled := _settled_opening(response, rules, read)):
        return _graded(settled, 0, judge, _changes_mind(response, settled, rules, read, truncated, shown))
    offset, end = visible_span(response)
    text = response[offset:end]
    if not text or text.isspace():
        return Grade(None, reason=ONLY_REASONING if response.strip() else EMPTY)
    truncated = truncated and end == len(response)
    if rules.whole_reply:
        reading = read(text[: rules.complete_length(text)] if truncated else text, Form.SENTENCE)
        if isinstance(reading, str):
            return Grade(None, reason=CUT_OFF if truncated else reading)
        span = reading.start, reading.end
        return _graded(Found(reading.key, span, span, True, BARE), offset, judge)
    if reader != "marked":
        try:
            value = (run_program if reader == "pot" else multiply_factors)(text, truncated)
            key = estimate_key(value) if rules.approximate else canonical(value)
        except Unreadable as unreadable:
            return Grade(None, reason=unreadable.reason)
        return _judged(key, judge, MARKER)
    if signed := signature_length(text):
        offset, text = offset + signed, text[signed:]
    if answer_first and (opening := opening_answer(text, rules, read, truncated)):
        return _graded(opening, offset, judge, _changes_mind(text, opening, rules, read, truncated, shown))
    found = find_answer(text, rules, read, truncated, shown)
    if isinstance(found, Found) and found.found_by == BARE and rules.is_null(text.strip()):
        found = DECLINED
    return Grade(None, reason=found) if isinstance(found, str) else _graded(found, offset, judge)


def opening_settles(
    kind: Kind, text: str, choices: Sequence[str] | None = None, unit: str | None = None, question: str = ""
) -> bool:
    """Whether every reply that starts with `text` has the same answer under `grade(..., answer_first=True)`.

    True when its first non-blank line is complete, begins with a marker and holds a readable answer.
    """
    rules = kind_named(kind)
    read = answer_reader(rules, Question(question, None if choices is None else tuple(choices), unit))
    # A plugin's reader may need the question, or fail, or be changed later. Its replies are kept whole.
    return rules.digest is None and _settled_opening(text, rules, read) is not None


def _settled_opening(response: str, kind: AnswerKind, read: AnswerReader) -> Found | None:
    """The answer on a complete first line, read without a look at what follows that line."""
    line = _FIRST_LINE.match(response)
    return _answer_on_line(line[0], kind, read) if line and not kind.multiline else None


@lru_cache(maxsize=1024)  # A team's first lines repeat, and each is read to grade it, count its tokens and quote it.
def _answer_on_line(line: str, kind: AnswerKind, read: AnswerReader) -> Found | None:
    if line.startswith("FINAL:") and (word := one_word_answer(line, 0, len("FINAL:"), read, False)):
        return word
    if _RUNS_OVER.search(line, 0, MAX_ANSWER_LENGTH):
        return None
    start, end = visible_span(line)
    return None if line[:start].strip() else opening_answer(line[:end], kind, read, False)


def _changes_mind(
    text: str, opening: Found, kind: AnswerKind, read: AnswerReader, truncated: bool, shown: Transcript | None
) -> bool:
    rest = text[opening.span[1] :]
    start, end = visible_span(rest)
    truncated, rest = truncated and end == len(rest), rest[start:end]
    last = marked_answer(rest, kind, read, truncated)
    if isinstance(last, str) or last.key == opening.key:
        return False
    return not any(start <= last.span[0] < end for start, end in pasted_passages(rest, shown))


def _graded(found: Found, offset: int, judge: Callable[[str], Verdict], changed_mind: bool = False) -> Grade:
    key, span, value_span, first, found_by, _ = found
    if offset:
        span = offset + span[0], offset + span[1]
        value_span = offset + value_span[0], offset + value_span[1]
    correct, log10, error, credit = judge(key)
    return Grade(key, correct, log10, error, first, None, span, value_span, changed_mind, found_by, credit)


def _judged(key: str, judge: Callable[[str], Verdict], found_by: str | None = None) -> Grade:
    correct, log10, error, credit = judge(key)
    return Grade(key, correct, log10, error, found_by=found_by, credit=credit)


def grade_answer(
    kind: Kind,
    answer: str | None,
    reference: Reference,
    choices: Sequence[str] | None = None,
    unit: str | None = None,
    *,
    question: str = "",
) -> Grade:
    """Grade an answer that was already extracted from its reply. None, empty, `nan` and the like are unparsed."""
    rules = kind_named(kind)
    read, judge = _rubric(rules, reference, question, choices, unit)
    text = "" if answer is None else str(answer).strip()
    if not text or (len(text) > MAX_ANSWER_LENGTH and not rules.whole_reply):
        return Grade(None, reason=TOO_LARGE if text else EMPTY)
    reading = DECLINED if rules.is_null(text) else read(text, Form.SENTENCE)
    return Grade(None, reason=reading) if isinstance(reading, str) else _judged(reading.key, judge)


def check_reference(
    kind: Kind, reference: Reference, choices: Sequence[str] | None = None, unit: str | None = None
) -> None:
    """Raise a SteinerscaleError that names the cause if no answer could be graded against this reference."""
    _rubric(kind_named(kind), reference, "", choices, unit)


def answer_pattern(kind: Kind, choice_count: int | None = None, version: int = PATTERNS_VERSION) -> str:
    """A regular expression, without lookarounds or unbounded repeats, for the answer after `FINAL: `."""
    rules = kind_named(kind)
    count = len(ascii_uppercase) if choice_count is None else choice_count
    if not 1 <= count <= len(ascii_uppercase):
        raise SteinerscaleError(f"A question can have 1 to 26 options, not {count}.")
    return rules.older_patterns.get(version, rules.pattern).replace("<last label>", ascii_uppercase[count - 1])


def with_kind_recorded(item: Item) -> Item:
    """The item with what a log must know of its kind, so that it can be analysed where a plugin is absent."""
    rules = kind_named(item.kind)
    if rules.digest:
        TASK_TYPES.named(rules.task_type)  # Refused now, and not once the replies have been generated.
    return replace(item, task_type=rules.task_type, grader_digest=rules.digest)


def _rubric(
    kind: AnswerKind, reference: Reference, question: str, choices: Sequence[str] | None, unit: str | None
) -> Rubric:
    if isinstance(reference, (list, tuple)):
        reference = json.dumps(reference, ensure_ascii=False) if kind.whole_reference else join_references(reference)
    return rubric(kind, reference, question, None if choices is None else tuple(choices), unit)


def _refuse_reader(reader: str, kind: Kind) -> None:
    if reader not in READERS:
        raise SteinerscaleError(f"Unknown reader {reader!r}. {suggest(str(reader), READERS)}")
    served = sorted(name for name in ANSWER_KINDS if reader in kind_named(name).readers)
    raise SteinerscaleError(f"The {reader} reader serves tasks of kind {' or '.join(served)}, not {kind}.")
