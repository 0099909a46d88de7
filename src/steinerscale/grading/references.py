"""From an item's reference to the reader of its answers and the judge of their keys."""

import ast
import json
import re
from collections.abc import Sequence
from functools import lru_cache

from steinerscale.core import Item, Kind, Question
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.extract.markers import last_box
from steinerscale.grading.extract.prose import MAX_ANSWER_LENGTH
from steinerscale.grading.kinds import kind_named
from steinerscale.grading.kinds.base import ANSWER_KINDS, AnswerKind, Rubric
from steinerscale.grading.result import WRONG, AnswerReader, Verdict

NO_REFERENCE = "\0"
"""Given as the reference where a reply is only to be read."""

_STRING = r'''"(?:[^"\\]|\\.)*+"'''
_JSON_LIST = re.compile(rf"\[\s*{_STRING}(?:\s*,\s*{_STRING})*+\s*\]")
_QUOTED_LIST = re.compile(_JSON_LIST.pattern.replace(_STRING, rf"(?:{_STRING}|'(?:[^'\\]|\\.)*+')"))
_AFTER_WORKING = re.compile(r"(?<!#)####(?!#)[ \t]*([^#\s][^\n]*)\Z")
_UNIT_IN_BRACKETS = re.compile(r"^(\W{0,2}\d[\d.,/]*) ?\(([^\W\d]{2}[^\d()+*=]*(?:\^?[23])?|[m%$])\)$")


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
        try:
            return json.loads(reference) if _JSON_LIST.fullmatch(reference) else ast.literal_eval(reference)
        except (ValueError, SyntaxError):
            pass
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


@lru_cache(maxsize=1 << 12)
def answer_reader(kind: AnswerKind, question: Question) -> AnswerReader:
    """The reader of one item's answers."""
    return kind.reader(question)


@lru_cache(maxsize=1 << 16)
def rubric(
    kind: AnswerKind, reference: str, question: str, choices: tuple[str, ...] | None, unit: str | None
) -> Rubric:
    """How one item's replies are read and judged. A reference that cannot be used is a SteinerscaleError."""
    asked = Question(question, choices, unit)
    if reference == NO_REFERENCE:
        return Rubric(answer_reader(kind, asked), lambda key: WRONG)
    reference = "" if reference is None else str(reference).strip()
    answers = [reference] if kind.whole_reference else accepted_answers(reference)
    answers = [final_answer(kind.name, answer.strip()) for answer in answers]
    if not all(answers):
        raise SteinerscaleError("The reference is empty.")
    if (longest := max(map(len, answers))) > MAX_ANSWER_LENGTH and not kind.whole_reference:
        raise SteinerscaleError(
            f"The reference has {longest:,} characters, and an answer may have {MAX_ANSWER_LENGTH:,}. "
            "Give the answer alone, or put it in \\boxed{}."
        )
    rubrics = [kind.rubric(answer, asked) for answer in answers]
    if len(rubrics) == 1:
        return rubrics[0]
    if kind.approximate:
        raise SteinerscaleError("An estimate has one reference, from which its error is measured, not a list.")
    return Rubric(rubrics[0].read, lambda key: Verdict(any(judge(key).correct for _, judge in rubrics)))
