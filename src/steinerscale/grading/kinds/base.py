"""SHIM"""

from steinerscale.grading.kinds import ANSWER_KINDS as ANSWER_KINDS
from steinerscale.grading.kinds import NULL_WORDS as NULL_WORDS
from steinerscale.grading.kinds import AnswerKind as AnswerKind
from steinerscale.grading.kinds import Rubric as Rubric
