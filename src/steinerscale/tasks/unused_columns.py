"""Telling which of a task file's unused columns look like a part of the question, such as SVAMP's `Body`.

A question that is asked without one of its parts gives a plausible wrong score, so the run stops until the user has
said what such a column is. Names only clear a column. What makes it suspect is its content, beside the question's.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import ne
from textwrap import shorten
from typing import Any, NamedTuple

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import kind_named

_ROWS_TO_LOOK_AT = 200
_CHARACTERS_TO_LOOK_AT = 5000

# Words in a column's name, without a plural's s.
_ANSWER_WORDS = frozenset(
    """
    answer solution sol explanation exp rationale reasoning reason justification working work derivation proof step cot
    thought thinking decomposition target gold truth label correct incorrect distractor option choice alias aliase
    response reply completion generation prediction output rubric test id uid uuid idx index unnamed
    """.split()  # noqa: SIM905
)
_REMARK_WORDS = frozenset(
    """
    source src origin original seed url link website citation reference license licence copyright canary author
    annotator validator reviewer date time title topic subject category subcategory domain subdomain field subfield type
    tag keyword skill concept level difficulty grade chapter section exam contest dataset split language lang note
    comment remark feedback revision revised hint translation translated paraphrase formula equation program lecture
    meta metadata
    """.split()  # noqa: SIM905
)
_PART_WORDS = frozenset(
    {"text", "body", "context", "passage", "document", "code", "table", "sentence", "statement", "claim", "hypothesi"}
)
_COMMON_WORDS = frozenset(
    """
    what which when where that this these those there their they them with from have does many much will would were
    been into than then about following question answer
    """.split()  # noqa: SIM905
)

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_{_UNSPACED}]+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ADDRESS = re.compile(r"\w{2,8}://\S+")
_IMAGE = re.compile(r"data:image/|.{1,300}\.(png|jpe?g|gif|webp|svg)\Z", re.IGNORECASE)
_MARKED_ANSWER = re.compile(r"\\boxed|####|answer is|answer:|final:", re.IGNORECASE)


class _Text(NamedTuple):
    text: str
    words: list[str]
    numbers: list[str]

    @classmethod
    def of(cls, cell: Any) -> "_Text":
        text = " ".join(_ADDRESS.sub("", _as_text(cell)[:_CHARACTERS_TO_LOOK_AT]).casefold().split())
        numbers = [number.replace(",", "").removesuffix(".0") for number in _NUMBER.findall(text)]
        return cls(text, _WORD.findall(text), numbers)


def likely_parts(items: Sequence[Item], names: Iterable[str]) -> dict[str, str]:
    """The named columns that look like a part of the question, each with the reason and an example."""
    twins = _twins(items)
    found = {}
    for name in names:
        filled = [item for item in items if _as_text(item.metadata.get(name)).strip()]
        sample = filled[:: 1 + len(filled) // _ROWS_TO_LOOK_AT]
        if sample and (reason := _reason(name, sample, twins)):
            question, cell = (shorten(_as_text(text), 70) for text in (sample[0].question, sample[0].metadata[name]))
            found[name] = f'{reason}. Beside "{question}", it has "{cell}"'
    # A remark that only tells twins apart is no suspect beside a better one.
    return {name: reason for name, reason in found.items() if not _is_remark(_name_words(name))} or found


def refuse_likely_parts(source: object, parts: Mapping[str, str], read_by_templates: Collection[str]) -> None:
    """Stop if a column of `likely_parts` reaches no prompt. `source` names the task or the file."""
    names = [name for name in parts if name not in read_by_templates]
    if not names:
        return
    listed = ", ".join(name if re.fullmatch(r"\w[\w .-]*", name) else f'"{name}"' for name in names)
    lines = [f"The column '{name}' of {source} looks like a part of the question: {parts[name]}" for name in names]
    context = listed if len(names) == 1 else f"[{listed}]"
    raise SteinerscaleError(
        "\n".join(lines) + f"\nNo model would see that. Write `columns: {{context: {context}}}` for what belongs "
        f"before the question, or `ignore_columns: [{listed}]` for what is no part of it."
    )


def _reason(name: str, items: Sequence[Item], twins: Sequence[Sequence[Item]]) -> str | None:
    """Why a column looks like a part of the question, judging by some items that have it. None if it does not."""
    name_words, kind = _name_words(name), kind_named(items[0].kind)
    if name_words & {"option", "choice"} and not kind.has_choices:
        names_option = (re.fullmatch(r"\(?[A-Ja-j]\)?", item.reference) for item in items)
        return "the references are its letters, as under `kind: choice`" if _mostly(names_option) else None
    if name_words & _ANSWER_WORDS:
        return None
    if _mostly(_IMAGE.match(_as_text(item.metadata[name])) for item in items):
        return "it names images, which cannot be shown"

    questions = [_Text.of([item.question, *(item.choices or ())]) for item in items]
    whole_cells = [_Text.of(item.metadata[name]) for item in items]
    cells = list(map(_before_question, whole_cells, items))
    pairs = list(zip(cells, questions, strict=True))
    if _mostly(map(_is_solution, cells, questions, items)):
        return None
    if twins and _mostly(_tells_apart(name, group) for group in twins):
        return "without it, the same question has different answers"
    if _mostly(map(_repeats, cells, questions)):
        return None
    if len({cell.text for cell in cells}) == 1 and _mostly(map(ne, cells, whole_cells)):
        return None  # Another harness's prompt around the question.
    mention = re.compile(rf"\b(the|this|these|following|given) {re.escape(name.casefold().removesuffix('s'))}s?\b")
    if _mostly(mention.search(question.text) for question in questions):
        return "the questions refer to it"
    if _is_remark(name_words) or not _mostly(map(_is_prose, cells)):
        return None
    is_numeric = (kind.in_digits or kind.in_formulas) and not kind.approximate
    if is_numeric and _mostly(cell.numbers and not question.numbers for cell, question in pairs):
        return "it has numbers, and most questions have none"
    if _mostly(map(_shared_terms, cells, questions)):
        return "it speaks of what the questions ask about"
    if _mostly(len(cell.text) > 1.5 * len(question.text) for cell, question in pairs) or name_words & _PART_WORDS:
        return "it is running text"
    return None


def _twins(items: Sequence[Item]) -> list[list[Item]]:
    """The groups of items that ask the same and differ in their answers, if they are too many to be slips."""
    by_question = defaultdict(list)
    for item in items:
        by_question[item.question, item.choices].append(item)
    groups = [group for group in by_question.values() if len({item.reference for item in group}) > 1]
    return groups if sum(map(len, groups)) > len(items) / 4 else []


def _tells_apart(name: str, twins: Sequence[Item]) -> bool:
    """Whether the column's values mostly settle the reference, without being a copy of it."""
    references = defaultdict(set)
    for item in twins:
        references[_as_text(item.metadata.get(name))].add(item.reference)
    if all(found == {cell} for cell, found in references.items()):
        return False
    return len(references) > 1 and _mostly(len(found) == 1 for found in references.values())


def _before_question(cell: _Text, item: Item) -> _Text:
    """What a cell has before it quotes the question, or the whole cell if it does not."""
    opening = _Text.of(item.question).text[:40]
    before, quoted, _ = cell.text.rpartition(opening or "\0")
    return _Text.of(before) if quoted and len(opening) > 10 else cell


def _repeats(cell: _Text, question: _Text) -> bool:
    """Whether a cell says what the question does: in nearly the same words, or translated, with the same numbers."""
    if not set(cell.numbers) <= set(question.numbers):
        return False
    if len(cell.numbers) > 1 and cell.numbers == question.numbers:
        return True
    return len(set(cell.words) - set(question.words)) <= len(set(cell.words)) / 4


def _is_solution(cell: _Text, question: _Text, item: Item) -> bool:
    """Whether a cell marks an answer, or works from the question's numbers to the reference."""
    reference = _Text.of(item.reference).numbers
    calculates = "=" in cell.text or len(set(cell.numbers) & set(question.numbers)) > 1
    ends_on_reference = bool(reference) and cell.numbers[-len(reference) :] == reference
    return bool(_MARKED_ANSWER.search(cell.text)) or (calculates and ends_on_reference)


def _is_prose(cell: _Text) -> bool:
    """Whether a cell is a sentence, a table or a program, and not a name such as `test/algebra/17.json`."""
    spaced = cell.text.count(" ") >= 3 or bool(re.search(f"[{_UNSPACED}]{{6}}", cell.text))
    return spaced and len(cell.words) + len(cell.numbers) >= 4


def _shared_terms(cell: _Text, question: _Text) -> set[str]:
    shared = set(cell.words).intersection(question.words) - _COMMON_WORDS
    return {word for word in shared if len(word) > 3 or not word.isascii()}


def _name_words(name: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _NAME_WORD.findall(name)}


def _is_remark(name_words: set[str]) -> bool:
    return bool(name_words & _REMARK_WORDS) and not name_words & _PART_WORDS


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return " ".join(map(_as_text, cell.values() if isinstance(cell, dict) else cell))
    return "" if cell is None else str(cell)


def _mostly(signs: Iterable[object]) -> bool:
    found = list(map(bool, signs))
    return 2 * sum(found) > len(found)
