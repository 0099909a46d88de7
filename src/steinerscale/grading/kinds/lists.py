"""Kind `list`: a reply gives several answers, and earns the points of those that the reference lists."""

import ast
import json
import random
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple
from unicodedata import normalize

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from steinerscale.core import Item, Question, SimulatedDraw
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.kinds import ANSWER_KINDS, MAX_BARE_WORDS, AnswerKind, Rubric
from steinerscale.grading.prose import skip
from steinerscale.grading.result import NO_VALUE, AnswerReader, Form, Reading, Verdict

SEPARATOR = "; "
"""Between the answers of a reply's key."""
_USUAL_MAX_ANSWERS = 3
_MOST_SCORING_ANSWERS = 200
_LIMIT = re.compile(r"Give (?:one answer|up to ([1-9]\d{0,2}) answers)\.\Z")
_REASON = re.compile(r"(?:[;；]\s?)?[\s*(]Reason:")  # A semicolon before it does not say how the list is split.
_BULLET = re.compile(r"\s*(?:[-•]|\d{1,2}[.)])\s")
_NEXT_NUMBER = re.compile(r"\s(?=\d{1,2}[.)]\s)")
_TRAILING_NUMBER = re.compile(r"(?:(?:(?<!\d):|\s[-–—])\s?|\()\d[\d.]*\s?(?:%|points?|pts)?\)?\Z")
_PUNCTUATION = re.compile(r"""['’]|(?<!\d)\.|\.(?!\d)|(?<=\d),(?=\d{3}\b)""")
_BREAKS = re.compile(r"""(?:(?<=\w)-|-(?!\d)|[,;:!?"“”‘`*_()\[\]{}<>–—。，；])""")
_LEADING_WORDS = re.compile(r"(?:and |or )?(?:(?:an?|the|my|your|his|her|their) (?=\S\S))?")


def with_limit(question: str, max_answers: int | None) -> str:
    """The question, ending on how many answers to give. Without `max_answers`, a limit that it has stands."""
    if max_answers is None and _answer_limit(question):
        return question
    count = max_answers or _USUAL_MAX_ANSWERS
    limit = "Give one answer." if count == 1 else f"Give up to {count} answers."
    return f"{without_limit(question)}\n{limit}"


def without_limit(question: str) -> str:
    return _LIMIT.sub("", question).rstrip()


def _answer_limit(question: str) -> int | None:
    """How many of a reply's answers count. It is read from the question, so that the model knew it."""
    found = _LIMIT.search(question)
    return int(found[1] or 1) if found else None


def _answer_key(text: str) -> str:
    """One answer without case, punctuation, or a leading article or possessive. "C++" and "-1.5" keep their signs."""
    words = " ".join(_BREAKS.sub(" ", _PUNCTUATION.sub("", normalize("NFKC", text).casefold())).split())
    return _LEADING_WORDS.sub("", words, count=1)


def _split_answers(text: str) -> list[str]:
    """The parts between semicolons, line breaks and a list's numbers or, if there are none, between commas."""
    text = _NEXT_NUMBER.sub("\n", text) if _BULLET.match(text) else text
    parts = re.split(r"[;；\n]" if re.search(r"[;；\n]", text) else r",(?!\d{3}\b)|[，、]", text)
    return [part[skip(_BULLET, part) :] for part in parts]


def _read_list(limit: int | None, text: str, form: Form) -> Reading | str:
    """The first `limit` distinct answers, in alphabetical order."""
    line = _REASON.split(text)[0].rstrip()
    keys = list(dict.fromkeys(filter(None, map(_answer_key, _split_answers(line.lstrip())))))
    if not keys or (form is Form.ALONE and max(len(key.split()) for key in keys) > MAX_BARE_WORDS):
        return NO_VALUE
    return Reading(SEPARATOR.join(sorted(keys[:limit])), len(line) - len(line.lstrip()), len(line))


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    answers: Annotated[list[str], Field(validation_alias=AliasChoices("answers", "answer"), min_length=1)]
    aliases: list[str] = []
    points: Annotated[float | None, Field(validation_alias=AliasChoices("points", "count"), ge=0, le=1e12)] = None

    @field_validator("answers", "aliases", mode="before")
    @classmethod
    def _between_bars(cls, value: Any) -> Any:
        if value is None:
            return []
        return value if isinstance(value, list) else str(value).split("|")


class ScoringAnswers(NamedTuple):
    shares: tuple[float, ...]
    """Each scoring answer's share of the item's points, the largest first."""
    position: Mapping[str, int]
    """By the `_answer_key` of each alias, its answer's place in `shares`."""
    names: tuple[str, ...]
    """Each answer as it was first written, in the order of `shares`."""

    def split(self, key: str) -> tuple[set[int], list[str]]:
        """A reply's scoring answers, by position, and its answers that match none."""
        given = key.split(SEPARATOR)
        scoring = {self.position[answer] for answer in given if answer in self.position}
        return scoring, [answer for answer in given if answer not in self.position]

    def credit(self, key: str) -> float:
        return round(sum(self.shares[position] for position in self.split(key)[0]), 12)


@lru_cache(maxsize=1 << 12)
def scoring_answers(reference: str) -> ScoringAnswers:
    """Reads `dog|puppy = 35; cat = 20`, or the same as a JSON or Python list or mapping."""
    try:
        entries = [_Entry.model_validate(_as_fields(entry)) for entry in _written_entries(reference.strip())]
    except ValidationError as error:
        raise _unreadable(reference, "{loc[0]}: {msg}".format(**error.errors()[0]).lower()) from None
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise _unreadable(reference, "it begins like a JSON list or mapping, but is none") from None
    if len({entry.points is None for entry in entries}) > 1:
        raise _unreadable(reference, "some of its answers have points and others have none")
    entries = sorted((entry for entry in entries if entry.points != 0), key=lambda entry: -(entry.points or 1))
    if not 1 <= len(entries) <= _MOST_SCORING_ANSWERS:
        raise _unreadable(reference, f"it has {len(entries):,} scoring answers, not 1 to {_MOST_SCORING_ANSWERS}")
    position: dict[str, int] = {}
    for place, entry in enumerate(entries):
        if not (keys := list(filter(None, map(_answer_key, entry.answers + entry.aliases)))):
            raise _unreadable(reference, "one of its answers is empty")
        for key in keys:
            if position.setdefault(key, place) != place:
                raise _unreadable(reference, f"'{key}' stands for two of its answers")
    total = sum(entry.points or 1 for entry in entries)
    shares = tuple((entry.points or 1) / total for entry in entries)
    return ScoringAnswers(shares, position, tuple(entry.answers[0].strip() for entry in entries))


def _written_entries(reference: str) -> list[Any]:
    if not reference.startswith(("[", "{")):
        parts = [part for part in _split_answers(reference) if part.strip()]
        if len(parts) == 1 and "|" in reference and "=" not in reference:
            raise _unreadable(reference, "`|` separates aliases, so it has only one answer. If so, add '= 1'")
        if parts and all(_TRAILING_NUMBER.search(part.strip()) for part in parts):
            raise _unreadable(
                reference, "points follow `=`. If the numbers are part of the answers, add '= 1' to each answer"
            )
        return parts
    try:
        written = json.loads(reference)
    except ValueError:
        written = ast.literal_eval(reference)  # As pandas writes a list to a CSV file.
    if not isinstance(written, dict):
        return list(written)
    return [value if isinstance(value, dict) else _named(name, value) for name, value in written.items()]


def _named(answer: str, value: Any) -> dict[str, Any]:
    return {"answer": answer, "aliases" if isinstance(value, list) else "points": value}


def _as_fields(entry: Any) -> Any:
    if isinstance(entry, str) and "=" in entry:
        answers, _, points = entry.rpartition("=")
        return {"answers": answers, "points": points.strip()}
    return entry if isinstance(entry, dict) else {"answers": entry}


def _unreadable(reference: str, cause: str) -> SteinerscaleError:
    return SteinerscaleError(
        f"The reference {reference[:60]!r} cannot be read ({cause}). "
        "Kind list needs answers such as 'dog|puppy = 35; cat = 20', where aliases and points are optional."
    )


@ANSWER_KINDS.register
class ListKind(AnswerKind):
    name = "list"
    instruction = (
        "{% if question.endswith('Give one answer.') %}your answer, in a word or two"
        "{% else %}your answers on one line, each in a word or two, separated by semicolons{% endif %}"
        "{% if revising is defined %}. Every answer given so far already counts, so give only what is still missing"
        "{% endif %}"
    )
    pattern = r"[^\s;][^\n]{0,999}"
    task_type = "additive"
    multiline = True

    def reader(self, question: Question) -> AnswerReader:
        return partial(_read_list, _answer_limit(question.text))

    def rubric(self, reference: str, question: Question) -> Rubric:
        scoring = scoring_answers(reference)

        def judge(key: str) -> Verdict:
            credit = scoring.credit(key)
            return Verdict(credit == 1, credit=credit)

        return Rubric(self.reader(question), judge)

    def best_answer(self, reference: str, accepted: Sequence[str], question: Question) -> str:
        return SEPARATOR.join(scoring_answers(reference).names[: _answer_limit(question.text)])

    def complete_length(self, text: str) -> int:
        """The length without the last answer, which may be half a word. Its separator says how to split the rest."""
        if _REASON.search(text):
            return len(text)
        return max(text.rfind(";"), text.rfind("\n")) + 1 or text.rfind(", ") + 1

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        """Independent tries. Each scores with the item's chance, and then picks in proportion to the points."""
        scoring, chance = scoring_answers(item.reference), random.Random(draw.seed)
        names = {place: key for key, place in reversed(list(scoring.position.items()))}
        return SEPARATOR.join(
            names[chance.choices(range(len(names)), scoring.shares)[0]]
            if chance.random() < draw.chance
            else f"made up {chance.randrange(8)}"
            for _ in range(_answer_limit(item.question) or 1)
        )
