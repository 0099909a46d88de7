"""The items that imported replies answer, matched with those that the log already has."""

import math
from dataclasses import replace

from steinerscale.core import Item, Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import Grade, accepted_answers, grade_answer, kind_named, with_kind_recorded
from steinerscale.logs.catalog import Catalog
from steinerscale.tabular.choices import Choices, option_columns, without_labels
from steinerscale.tabular.questions import QUESTION_PARTS, ReferenceForms, is_within, question_id, read_items
from steinerscale.tabular.table import InputTable, plain_name

_DESCRIBING_FIELDS = ("question", "reference", "choices", "unit")


def items_by_row(
    table: InputTable, tasks: list[str], kind: Kind, forms: ReferenceForms, catalog: Catalog, *, graded: bool
) -> list[Item]:
    """Each row's item. All rows of an item must agree about it, and may each give a part of it.

    Where the log has the item, its version is taken, so that an import never alters earlier results.
    """
    names = table.filled("item") if "item" in table else _whole_questions(table)
    questions = table.texts("question")
    columns = [map(str, table.cells(name)) for name in ("reference", "unit", *option_columns(table))]
    first_rows: dict[tuple[str, ...], int] = {}  # Rows that describe their item alike are read once.
    descriptions = zip(tasks, names, questions, *columns, strict=True)
    first_like = [first_rows.setdefault(description, row) for row, description in enumerate(descriptions)]
    rows = list(first_rows.values())
    described = read_items(table.take(rows), kind, forms, [questions[row] for row in rows], graded=graded)
    table.refuse_damaged()

    keys: dict[int, tuple[str, str]] = {}
    merged: dict[tuple[str, str], tuple[int, Item]] = {}
    for row, item in zip(rows, described.values(), strict=True):
        item = replace(item, id=names[row] if "item" in table else question_id(names[row], item.choices))
        keys[row] = tasks[row], item.id
        first_row, first = merged.get(keys[row], (row, item))
        if difference := _difference(item, first):
            raise table.error(
                row,
                f"item '{item.id}' has {difference} on {table.places[first_row]}. "
                "If they are different questions, give them different ids, or add a `task` column.",
            )
        filled = {name: getattr(first, name) or getattr(item, name) for name in _DESCRIBING_FIELDS}
        merged[keys[row]] = first_row, replace(first, **filled)

    logged = {task: catalog.current_items(task) for task in set(tasks)}
    items = {(task, id): _as_logged(table, row, item, task, logged[task]) for (task, id), (row, item) in merged.items()}
    return [items[keys[row]] for row in first_like]


def _whole_questions(table: InputTable) -> list[str]:
    """Each row's question with its passage, from which an id is made. Two items may ask the same of two passages."""
    part_names = {name for part in ("instruction", "context", "input") for name in (part, *QUESTION_PARTS[part])}
    parts = [cells for name, cells in table.others.items() if plain_name(name) in (*part_names, "body")]
    by_row = list(zip(*parts, table.filled("question"), strict=True))
    wholes = {}
    spellings: dict[str, str] = {}  # Rows that differ only in white space ask the same.
    for texts in dict.fromkeys(by_row):
        whole = "\n\n".join(str(text) for text in texts if text)
        wholes[texts] = spellings.setdefault(" ".join(whole.split()), whole)
    return [wholes[texts] for texts in by_row]


def _as_logged(table: InputTable, row: int, item: Item, task: str, logged: dict[str, Item]) -> Item:
    """The version of the item among the task's `logged` ones, or else the item itself."""
    fix = "Name another task with --task, or another log with --out."
    other = next(iter(logged.values()), item)
    if other.kind != item.kind:
        raise table.error(row, f"the log's task '{task}' is of kind {other.kind}, not {item.kind}. {fix}")
    known = logged.get(item.id) or with_kind_recorded(item)
    lost = [name for name in ("reference", "unit", "choices") if getattr(item, name) and not getattr(known, name)]
    difference = _difference(item, known)
    if lost and not difference:
        difference = f"no {lost[0]}"
    if difference:
        raise table.error(row, f"item '{item.id}' has {difference} in the log's task '{task}'. {fix}")
    return known


def _difference(item: Item, other: Item) -> str | None:
    """In words, how `other` contradicts `item`, or None. A field that either lacks is no contradiction."""
    if item.reference and other.reference and not _same_reference(item, other):
        return f"the reference '{item.reference:.40}' here, but '{other.reference:.40}'"
    if item.unit and other.unit and item.unit != other.unit:
        return f"the unit '{item.unit}' here, but '{other.unit}'"
    if item.choices and other.choices and _bare(item.choices) != _bare(other.choices):
        return "other choices"
    # A task's question may have its context around it.
    if item.question and other.question and not is_within(item.question, other.question):
        return "another question"
    return None


def _bare(choices: Choices) -> Choices:
    """Options without labels. An older log has kept them, and so may a file in which they could be initials."""
    return without_labels(without_labels(choices))


def _same_reference(item: Item, other: Item) -> bool:
    if item.reference == other.reference or kind_named(item.kind).whole_reference:
        return item.reference == other.reference

    def read(reference: str) -> list[Grade]:
        return [grade_answer(item.kind, text, item.reference, None, item.unit) for text in accepted_answers(reference)]

    try:
        ours, theirs = read(item.reference), read(other.reference)
    except SteinerscaleError:  # Kept grades allow a reference that the grader cannot read.
        return False
    if ours[0].log10 is not None and theirs[0].log10 is not None:
        return math.isclose(ours[0].log10, theirs[0].log10, abs_tol=1e-12, rel_tol=1e-12)
    keys = {grade.answer for grade in ours}
    return None not in keys and keys == {grade.answer for grade in theirs}
