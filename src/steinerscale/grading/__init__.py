"""From a reply to a vote key or a log-estimate. Reading an answer never sees the reference.

`visible.py` removes hidden reasoning, `find.py` finds where the answer stands, and a kind in `kinds/` reads it there
and compares it with the reference. `grader.py` takes a reply through those steps.
"""

from steinerscale.arguments import check_on_failure
from steinerscale.grading.find import Transcript
from steinerscale.grading.grader import (
    NO_REFERENCE,
    READERS,
    Reader,
    accepted_answers,
    answer_pattern,
    best_answer,
    check_reference,
    final_answer,
    grade,
    grade_answer,
    join_references,
    opening_settles,
    with_kind_recorded,
)
from steinerscale.grading.kinds import ANSWER_KINDS, AnswerKind, kind_named
from steinerscale.grading.kinds.number import split_quantity
from steinerscale.grading.result import Grade
from steinerscale.grading.visible import opening_span, visible_span

GRADER_VERSION: int = 6
"""Raised whenever some reply would be graded differently, so that two graders' results are never mixed."""

__all__ = [
    "ANSWER_KINDS",
    "GRADER_VERSION",
    "NO_REFERENCE",
    "READERS",
    "AnswerKind",
    "Grade",
    "Reader",
    "Transcript",
    "accepted_answers",
    "answer_pattern",
    "best_answer",
    "check_reference",
    "final_answer",
    "grade",
    "grade_answer",
    "join_references",
    "kind_named",
    "opening_settles",
    "opening_span",
    "split_quantity",
    "visible_span",
    "with_kind_recorded",
]

check_on_failure(globals(), ["grade", "grade_answer", "check_reference"])
