"""From a table's rows to items: the one path for users' tasks and for imported replies."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from steinerscale.core import Item, Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import (
    AnswerKind,
    accepted_answers,
    check_reference,
    final_answer,
    grade_answer,
    join_references,
    kind_named,
    split_quantity,
)
from steinerscale.tabular.cells import formula_respeller, is_quoted_list, number_respeller, parse_list
from steinerscale.tabular.choices import ChoiceReference, Choices, choice_label, read_choices
from steinerscale.tabular.table import EMPTY, CellError, InputTable, Numeral, cell_text

ListReference = Literal["any", "whole"]
"""What a reference that is a list means: any of its entries is right, or the whole list is the answer."""

QUESTION_PARTS = {
    "instruction": ("instructions",),
    "context": ("passage", "paragraph", "story", "article", "background", "scenario", "premise"),
    "question": ("problem", "prompt"),
    "input": (),
}
"""The columns that together make a question, in the order in which they are shown."""

OTHER_REFERENCE_NAMES = ("references", "targets", "ground_truth", "correct_answer", "gold_answer", "expected_answer")

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL)!)")
_IN_BRACKETS = re.compile(r"[$€£ ]*\([$€£]?[\d.,]+\)")
_TOTAL = re.compile(
    r"""(\w+\ )?
    ( (sub-?)?tota(l[es]?|al|ux) | sum(me|ma|a)? | somme | average | avg | mean | median | count | overall | gesamt\w*
    | mittelwert | moyenne | promedio | razem | итого? | всего | [合総总小][計计] | 平均 | 합계 )
    (\ (g[eé]n[eé]ral|questions?|items?|rows?|answers?|score))? [\ :.]* (\(.*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_CAPTION = re.compile(r"([^\W\d]+[ :.-]*){0,3}+(\(.{1,20}\):?)?")


class ReferenceForms(NamedTuple):
    """What the user has said of a file's references."""

    choice: ChoiceReference | None
    lists: ListReference | None
    in_study: bool

    def how_to_set(self, key: str) -> str:
        return f"`{key}`:" if self.in_study else f"--{key.replace('_', '-')}"


def question_id(question: str, choices: Choices | None) -> str:
    """An id from the text and not the position, so that inserting or sorting rows keeps it."""
    return "q" + sha256("\0".join((question, *(choices or ()))).encode()).hexdigest()[:10]


def without_totals(table: InputTable, names: Sequence[str]) -> InputTable:
    """The table less a spreadsheet's rows of totals. A row goes by the first of the fields `names` that it fills.

    Such a row has a caption in place of a question, and two of three signs: the caption is a word such as "Total",
    other rows have no captions, and it is the last row and holds the sum of the references.
    """
    columns = [table.columns[name] for name in names if name in table]
    labels = [str(next(filter(None, cells), ""))[:80].strip() for cells in zip(*columns, strict=True)]
    captions = {label for label in set(labels) if len(label) < 60 and _CAPTION.fullmatch(label)}
    captioned = [row for row, label in enumerate(labels) if label in captions]
    references, totals = table.cells("reference"), []
    for row in captioned:
        last = row == len(table) - 1
        texts = [labels[row]]
        if last and not labels[row]:
            texts = [str(cells[row]).strip() for cells in table.others.values()]
        named, rare = any(map(_TOTAL.fullmatch, texts)), 2 * len(captioned) <= len(table)
        sums_up = last and _ends_on_sum(references)
        if named + rare + sums_up >= 2 and not any(map(str.isalpha, str(references[row] or ""))):
            totals.append(row)
    if not totals:
        return table
    table.notes.append(f"{table.path}: left out the totals on {' and '.join(table.places[row] for row in totals[:5])}.")
    return table.take(sorted(set(range(len(table))).difference(totals)))


def _ends_on_sum(cells: Sequence[Any]) -> bool:
    with suppress(ValueError):
        *values, last = (float(str(cell).replace(",", "")) for cell in cells)
        return len(values) > 2 and last != 0 and math.isclose(sum(values), last)
    return False


def is_within(part: str, whole: str) -> bool:
    """Whether `whole` contains the words of `part` in a row, ignoring white space."""
    return f" {' '.join(part.split())} " in f" {' '.join(whole.split())} "


def read_items(
    table: InputTable, kind: Kind, forms: ReferenceForms, questions: Sequence[str], *, graded: bool = False
) -> dict[int, Item]:
    """By row, an item without an id for each row that is not damaged.

    The items of replies that are already `graded` need no reference, nor one that the grader can read.
    """
    rules = kind_named(kind)
    references = _read_references(table, rules, forms)
    choices = read_choices(table) if rules.has_choices else [None] * len(table)
    units = table.texts("unit") if rules.approximate else [""] * len(table)
    items = {}
    for row, place in enumerate(table.places):
        if not (references[row] or graded):
            table.mark_damaged(row, f"'reference' {EMPTY}")
        if forms.in_study and rules.has_choices and not choices[row]:  # Imported replies can do with letters alone.
            table.mark_damaged(row, "there are no options. Give a `choices` column, or columns A, B, C, ...")
        if place in table.damaged:
            continue
        try:
            items[row] = _checked_item(rules, questions[row], references[row], choices[row], units[row], forms)
        except (SteinerscaleError, ValueError) as error:
            if graded:
                items[row] = Item("", kind, questions[row], references[row], choices[row])
            else:
                table.mark_damaged(row, str(error))
    return items


def _checked_item(
    kind: AnswerKind, question: str, reference: str, choices: Choices | None, unit: str, forms: ReferenceForms
) -> Item:
    """An item whose reference the grader can read. A unit may be in its own column or follow the value."""
    if kind.has_choices:
        how = forms.how_to_set("choice_reference")
        labels = [choice_label(answer, choices, forms.choice, how) for answer in accepted_answers(reference)]
        reference = join_references(labels)
    if kind.approximate and not unit:
        check_reference(kind.name, reference)
        value, written_unit = split_quantity(reference)
        # The grader takes the M of "5M" for a million, not a unit, and then the value alone would be another.
        if grade_answer(kind.name, value, reference).error == 0:
            reference, unit = value, written_unit or ""
    check_reference(kind.name, reference, choices, unit or None)
    return Item("", kind.name, question, reference, choices, unit or None)


def _read_references(table: InputTable, kind: AnswerKind, forms: ReferenceForms) -> list[str]:
    """Each row's reference as the grader takes it. A cell may list several accepted answers, or end in `#### 4`."""
    if forms.lists is None and not kind.whole_reference and (kind.in_words or kind.in_formulas):
        _check_lists(table, kind, forms.how_to_set("list_reference"))
    by_row = table.read("reference", lambda cell: accepted_in(cell, kind, forms.lists), list[str]())
    if kind.in_digits or kind.in_formulas:
        respeller = formula_respeller if kind.in_formulas else number_respeller
        respell = respeller(table, {answer for answers in by_row for answer in answers})
        by_row = table.read("reference", lambda answers: list(map(respell, answers)), [], by_row)
    if kind.whole_reference:
        return [answers[0] if answers else "" for answers in by_row]
    return list(map(join_references, by_row))


def accepted_in(cell: Any, kind: AnswerKind, lists: ListReference | None = None) -> list[str]:
    """The answers that one reference accepts. Under a kind with `whole_reference`, there is at most one."""
    if kind.whole_reference and isinstance(cell, list | dict):
        return [json.dumps(cell, ensure_ascii=False, default=str)] if cell else []
    if isinstance(cell, dict):
        cell = cell.get("text", cell)  # As SQuAD has them.
    elif isinstance(cell, list) and lists == "whole":
        cell = [_as_typed(cell)]
    if not isinstance(cell, list):
        text = cell_text(cell)
        is_exact_number = kind.in_digits and not kind.approximate
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise CellError(f"is {text}, a spreadsheet's error. Fill it in, or remove the row.")
        if is_exact_number and _IN_BRACKETS.fullmatch(text):
            raise CellError(f"is {text}, which could be negative, as in accounts. Write it without brackets.")
        if kind.whole_reference:
            listed = parse_list(text) if is_quoted_list(text) else None
            if listed:
                return accepted_in(listed, kind)
        elif lists != "whole" and (lists or is_exact_number or kind.has_choices or is_quoted_list(text)):
            cell = parse_list(text)
        if not isinstance(cell, list):
            cell = [text]
    return [final_answer(kind.name, text) for text in map(cell_text, cell) if text]


def _check_lists(table: InputTable, kind: AnswerKind, how: str) -> None:
    """Refuse or note references that are lists, where the user has not said what those mean.

    A list of texts is one of accepted answers. `[1, 2]` may be that, or an interval, or what a program prints.
    """
    cells = table.cells("reference")
    lists = {row: cell for row, cell in enumerate(cells) if isinstance(cell, list)}
    parsed = (parse_list(cell) if isinstance(cell, str) else None for cell in cells)
    typed = {row: listed for row, listed in enumerate(parsed) if listed is not None}
    quoted = [row for row in typed if is_quoted_list(cells[row])]
    doubtful = [row for row, listed in lists.items() if len(listed) > 1 and not _holds_texts(listed)]
    if kind.in_words and (quoted or lists):
        doubtful += [row for row, listed in typed.items() if not _holds_texts(listed)]
    if doubtful:
        row = min(doubtful)
        raise table.error(
            row,
            f"the reference {_as_typed((lists | typed)[row]):.40} could be one answer, or a list of accepted answers. "
            f"Say which with {how} whole or any.",
        )
    if several := [row for row in quoted if len(typed[row]) > 1]:
        table.notes.append(
            f"A reference such as {cells[several[0]]:.40} accepts any one of its entries. "
            f"If the whole list is the answer, say so with {how} whole."
        )
    elif typed and not quoted and kind.in_words:
        table.notes.append(
            f"A reference such as {cells[min(typed)]:.40} is one answer, brackets and all. "
            f"To accept any of its entries, say so with {how} any."
        )


def _holds_texts(listed: list[Any]) -> bool:
    return bool(listed) and not any(isinstance(entry, Numeral | int | float | list | tuple) for entry in listed)


def _as_typed(value: Any) -> str:
    """A list as JSON writes it, with its numbers as they were."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    return value if isinstance(value, Numeral) else json.dumps(value, ensure_ascii=False, default=str)
