"""The grader's entry points: from a reply and a reference to a grade."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase
from typing import Literal, get_args

from steinerscale.core import Item, Kind, Question
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading.arithmetic import multiply_factors, run_program
from steinerscale.grading.attribution import signature_length
from steinerscale.grading.find import Transcript, copied_spans, find_answer
from steinerscale.grading.kinds import ANSWER_KINDS, AnswerKind, Judge, Rubric, kind_named
from steinerscale.grading.kinds.number import estimate_key, number_key
from steinerscale.grading.markers import corrected, last_box, marked_answer, one_word_answer, opening_answer
from steinerscale.grading.patterns import PATTERNS_VERSION
from steinerscale.grading.prose import without_escapes
from steinerscale.grading.result import (
    BARE,
    CUT_OFF,
    DECLINED,
    EMPTY,
    MARKER,
    MAX_ANSWER_LENGTH,
    ONLY_REASONING,
    TOO_LARGE,
    WRONG,
    AnswerReader,
    Form,
    Found,
    Grade,
    Passage,
    Reading,
    Unreadable,
    Verdict,
)
from steinerscale.grading.visible import visible_span
from steinerscale.registry import TASK_TYPES

Reader = Literal["marked", "logcalc", "pot"]
Reference = str | list[str] | tuple[str, ...]
"""One answer, or several that are all accepted."""
READERS: tuple[Reader, ...] = get_args(Reader)
NO_REFERENCE = "\0"
"""Given as the reference where a reply is only to be read."""

_STRING = r'''"(?:[^"\\]|\\.)*+"'''
_JSON_LIST = re.compile(rf"\[\s*{_STRING}(?:\s*,\s*{_STRING})*+\s*\]")
_QUOTED_LIST = re.compile(_JSON_LIST.pattern.replace(_STRING, rf"(?:{_STRING}|'(?:[^'\\]|\\.)*+')"))
_AFTER_WORKING = re.compile(r"(?<!#)####(?!#)[ \t]*([^#\s][^\n]*)\Z")
_UNIT_IN_BRACKETS = re.compile(r"^(\W{0,2}\d[\d.,/]*) ?\(([^\W\d]{2}[^\d()+*=]*(?:\^?[23])?|[m%$])\)$")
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
        raise _unsuitable_reader(reader, kind)
    settled = _settled_opening(response, rules, read) if answer_first and reader == "marked" else None
    if settled:
        return _graded(settled, 0, judge, _changes_mind(Passage(response, rules, read, truncated), settled, shown))
    offset, end = visible_span(response)
    text = response[offset:end]
    if not text or text.isspace():
        return Grade(None, reason=ONLY_REASONING if response.strip() else EMPTY)
    reply = Passage(text, rules, read, truncated and end == len(response))
    if rules.whole_reply:
        return _graded(_whole_reply(reply), offset, judge)
    if reader != "marked":
        try:
            value = run_program(text, reply.truncated) if reader == "pot" else multiply_factors(text, reply.truncated)
            key = estimate_key(value) if rules.approximate else number_key(value)
        except Unreadable as reason:
            return Grade(None, reason=str(reason))
        return Grade(key, **judge(key)._asdict(), found_by=MARKER)
    if signature_end := signature_length(text):
        offset, reply = offset + signature_end, reply.part(signature_end, len(text))
    opening = opening_answer(reply) if answer_first else None
    if opening:
        return _graded(opening, offset, judge, _changes_mind(reply, opening, shown))
    found = find_answer(reply, shown)
    if isinstance(found, Found) and found.found_by == BARE and rules.is_null(reply.text.strip()):
        found = DECLINED
    return _graded(found, offset, judge)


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
    if isinstance(reading, str):
        return Grade(None, reason=reading)
    return Grade(reading.key, **judge(reading.key)._asdict())


def opening_settles(
    kind: Kind, text: str, choices: Sequence[str] | None = None, unit: str | None = None, question: str = ""
) -> bool:
    """Whether every reply that starts with `text` has the same answer under `grade(..., answer_first=True)`.

    True when its first non-blank line is complete, begins with a marker and holds a readable answer.
    """
    rules = kind_named(kind)
    read = _rubric(rules, NO_REFERENCE, question, choices, unit).read
    # A plugin's reader may need the question, or fail, or be changed later. Its replies are kept whole.
    return rules.digest is None and _settled_opening(text, rules, read) is not None


def _settled_opening(response: str, kind: AnswerKind, read: AnswerReader) -> Found | None:
    """The answer on a complete first line, read without a look at what follows that line."""
    line = _FIRST_LINE.match(response)
    return _answer_on_first_line(line[0], kind, read) if line and not kind.multiline else None


@lru_cache(maxsize=1024)  # A team's first lines repeat, and each is read to grade it, count its tokens and quote it.
def _answer_on_first_line(line: str, kind: AnswerKind, read: AnswerReader) -> Found | None:
    passage = Passage(line, kind, read)
    word = one_word_answer(passage, 0, len("FINAL:")) if line.startswith("FINAL:") else None
    if word:
        return word
    start, end = visible_span(line)
    if line[:start].strip() or _RUNS_OVER.search(line, 0, MAX_ANSWER_LENGTH):
        return None
    return opening_answer(passage.part(0, end))


def _changes_mind(reply: Passage, opening: Found, shown: Transcript | None) -> bool:
    """Whether a reply ends on an answer of its own, marked or a correction, that differs from the opening one."""
    after = opening.span[1]
    start, end = visible_span(reply.text[after:])
    rest = reply.part(after + start, after + end)
    last = marked_answer(rest)
    if isinstance(last, str):
        return isinstance(corrected(opening, reply), Found)
    if last.key == opening.key:
        return False
    return not any(start <= last.span[0] < end for start, end in copied_spans(rest.text, shown))


def _whole_reply(reply: Passage) -> Found | str:
    """The answer of a kind that no marker sets apart."""
    length = reply.kind.complete_length(reply.text) if reply.truncated else len(reply.text)
    reading = reply.read(reply.text[:length], Form.SENTENCE)
    if isinstance(reading, str):
        return CUT_OFF if reply.truncated else reading
    return Found(reading.key, reading.span, reading.span, True, BARE)


def _graded(found: Found | str, offset: int, judge: Judge, changed_mind: bool = False) -> Grade:
    """The grade of what was found in the part of a reply that starts at `offset`."""
    if isinstance(found, str):
        return Grade(None, reason=found)
    key, span, value_span, first, found_by, _ = found
    if offset:
        span = offset + span[0], offset + span[1]
        value_span = offset + value_span[0], offset + value_span[1]
    correct, log10, error, credit = judge(key)
    return Grade(key, correct, log10, error, first, None, span, value_span, changed_mind, found_by, credit)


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


def _unsuitable_reader(reader: str, kind: Kind) -> SteinerscaleError:
    if reader not in READERS:
        return SteinerscaleError(f"Unknown reader {reader!r}. {suggest(str(reader), READERS)}")
    served = sorted(name for name in ANSWER_KINDS if reader in kind_named(name).readers)
    return SteinerscaleError(f"The {reader} reader serves tasks of kind {' or '.join(served)}, not {kind}.")


def join_references(answers: Sequence[str]) -> str:
    """The one reference that accepts any of these answers: a JSON list, or a lone answer as it is."""
    distinct = list(dict.fromkeys(str(answer).strip() for answer in answers))
    if len(distinct) == 1 and accepted_answers(distinct[0]) == distinct:
        return distinct[0]
    return json.dumps(distinct, ensure_ascii=False) if distinct else ""


def accepted_answers(reference: str) -> list[str]:
    """The answers that a reference accepts: each quoted text of a JSON or Python list, or else the reference itself.

    Without quotation marks, `[1, 2]` is one answer, such as an interval.
    """
    if _QUOTED_LIST.fullmatch(reference):
        with suppress(ValueError, SyntaxError):
            return json.loads(reference) if _JSON_LIST.fullmatch(reference) else ast.literal_eval(reference)
    return [reference]


def best_answer(item: Item) -> str:
    """The reference as a reply would give it, for a few-shot example or a step whose right answer is shown."""
    with ANSWER_KINDS.blame(item.kind, item.id):
        answers = [final_answer(item.kind, answer) for answer in accepted_answers(item.reference)]
        return kind_named(item.kind).best_answer(item.reference, answers, item.without_reference)


def final_answer(kind: Kind, reference: str) -> str:
    """A reference without the solution that leads up to its box or its `####`, and without brackets around its unit."""
    rules = kind_named(kind)
    if rules.whole_reference:
        return reference
    marked = _AFTER_WORKING.search(reference)
    answer = marked[1] if marked else last_box(reference) or reference
    return _UNIT_IN_BRACKETS.sub(r"\1 \2", answer) if rules.in_digits or rules.in_formulas else answer


def _rubric(
    kind: AnswerKind, reference: Reference, question: str, choices: Sequence[str] | None, unit: str | None
) -> Rubric:
    if isinstance(reference, (list, tuple)):
        reference = json.dumps(reference, ensure_ascii=False) if kind.whole_reference else join_references(reference)
    return _cached_rubric(kind, reference, question, None if choices is None else tuple(choices), unit)


@lru_cache(maxsize=1 << 16)
def _cached_rubric(
    kind: AnswerKind, reference: str, question: str, choices: tuple[str, ...] | None, unit: str | None
) -> Rubric:
    """How one item's replies are read and judged. A reference that cannot be used is a SteinerscaleError."""
    asked = Question(question, choices, unit)
    if reference == NO_REFERENCE:
        return Rubric(_reader_of_replies(kind, kind.reader(asked)), lambda key: WRONG)
    reference = "" if reference is None else str(reference).strip()
    answers = [reference] if kind.whole_reference else accepted_answers(reference)
    answers = [final_answer(kind.name, answer.strip()) for answer in answers]
    if not all(answers):
        raise SteinerscaleError("The reference is empty.")
    longest = max(map(len, answers))
    if longest > MAX_ANSWER_LENGTH and not kind.whole_reference:
        raise SteinerscaleError(
            f"The reference has {longest:,} characters, and an answer may have {MAX_ANSWER_LENGTH:,}. "
            "Give the answer alone, or put it in \\boxed{}."
        )
    if kind.in_markdown:
        answers = [without_escapes(answer).text for answer in answers]
    rubrics = [kind.rubric(answer, asked) for answer in answers]
    read = _reader_of_replies(kind, rubrics[0].read)
    if len(rubrics) == 1:
        return Rubric(read, rubrics[0].judge)
    if kind.approximate:
        raise SteinerscaleError("An estimate has one reference, from which its error is measured, not a list.")
    return Rubric(read, lambda key: Verdict(any(judge(key).correct for _, judge in rubrics)))


@lru_cache(maxsize=1024)  # Items that share a reader also share what `_answer_on_first_line` has cached.
def _reader_of_replies(kind: AnswerKind, read: AnswerReader) -> AnswerReader:
    """The kind's reader, which sees signs that are escaped for Markdown as plain ones."""

    def read_unescaped(text: str, form: Form) -> Reading | str:
        if "\\" not in text:
            return read(text, form)
        plain = without_escapes(text)
        reading = read(plain.text, form)
        if isinstance(reading, str):
            return reading
        return Reading(reading.key, *plain.original(*reading.span), reading.worked)

    return read_unescaped if kind.in_markdown else read
