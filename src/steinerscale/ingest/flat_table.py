"""The flat table that every source is read into, and its rows as `Reply`s."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from string import ascii_uppercase
from typing import Any, TypeVar

import pandas as pd

from steinerscale.core import OPENING, Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import READERS, Grade, kind_named
from steinerscale.grading.kinds import NULL_WORDS
from steinerscale.hashing import text_hash
from steinerscale.logs.schema import EXTRACTED
from steinerscale.tabular.cells import formula_respeller, is_quoted_list, number_respeller, parse_list
from steinerscale.tabular.choices import OPTION_COLUMNS, ChoiceReference, option_position
from steinerscale.tabular.questions import OTHER_REFERENCE_NAMES, without_totals
from steinerscale.tabular.reading import read_table
from steinerscale.tabular.spool import Spool, SpooledText
from steinerscale.tabular.table import EMPTY, CellError, InputTable, Layout, as_list, cell_text, plain_name, raw_text

T = TypeVar("T")

HOW_TO_MAP = "--column FIELD=YOUR_COLUMN"
DEFAULT_NAME = "imported"
MAX_COORDINATE = 1_000_000

_PLACES = ("task", "team", "model", "condition", "protocol", "team_size", "repeat", "round", "agent")
_SHAREABLE = (*_PLACES, "seed", "prompt_tokens", "cached_tokens")
"""The fields of which a row with a list of replies may have one value for all, or a list."""
_GRADES = ("correct", "credit", "kept_grade")
_OF_ONE_REPLY = ("answer", *_GRADES, "score", "logprob", "output_tokens", "reasoning_tokens", "finish_reason")
_OF_THE_ROW = ("item", "question", "reference", "choices", "unit", "response", "simulated", "reader", "role")
FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_OF_THE_ROW, *_OF_ONE_REPLY, *_SHAREABLE), ()),
    **OPTION_COLUMNS,
}
_LISTS_OF_REPLIES = ("responses", "replies", "completions", "generations", "outputs", "answers")
# Only names with one meaning: `id` may name a row or an item, and `output` a reply or a reference.
_OTHER_NAMES = {
    "item": ("item_id", "question_id", "problem_id", "doc_id"),
    "reference": ("target", "gold", *OTHER_REFERENCE_NAMES),
    "response": (*_LISTS_OF_REPLIES[:-1], "reply", "completion", "generation"),
    "answer": ("answers",),
    "question": ("problem",),
    "model": ("model_name", "model_id"),
    "correct": ("is_correct",),
}
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,\s](?=\d{3}(?!\d))")
_MISSING = {"", "na", "#n/a", "invalid", "no answer", *map(str.lower, NULL_WORDS)}
_BOOLEANS = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}
_FINISH_REASONS = {
    **dict.fromkeys(("max_tokens", "max_length", "max_new_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
}


@dataclass(slots=True)
class Reply:
    """One row of a flat table. A field that has the name of a column of the log is written to that column."""

    row: int
    task: str
    asked: Item
    team: str
    model: str
    condition: str
    repeat: int
    round: int
    stated_size: int
    """The team's size as the file gives it, or 0."""
    response: str | SpooledText
    reply_hash: int
    reader: str
    simulated: bool
    seed: int | None
    finish_reason: str | None
    prompt_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    logprob: float | None
    score: float | None
    # `teams.py` fills these in.
    protocol: str | None = None
    team_size: int = 0
    agent: int = 0
    # `grades.py` fills these in.
    kept_grade: float | None = None
    grade: Grade = Grade(None)  # noqa: RUF009

    @property
    def item(self) -> str:
        return self.asked.id

    @property
    def team_key(self) -> tuple[object, ...]:
        """What the replies of one team to one item share, in all rounds."""
        return self.task, self.asked.id, self.team, self.condition, self.repeat, self.stated_size


def is_missing(text: str) -> bool:
    """Whether the text is a missing-value marker, such as `NA` or `None`."""
    return text.strip().lower() in _MISSING


def read_flat(
    source: Path | pd.DataFrame, columns: Mapping[str, str], spool: Spool, *, needs_reference: bool
) -> InputTable:
    """A user's table, with a row for each member's reply."""
    layout = Layout(
        FIELDS,
        [["item", "question"], ["reference"] if needs_reference else ["correct", "credit"], ["response", "answer"]],
        columns,
        HOW_TO_MAP,
        last_resorts=_OTHER_NAMES,
        id_field="item",
        file_wide=("task", "team", "model", "condition", "protocol", "simulated"),
    )
    table = read_table(source, layout, spool)
    table.refuse_damaged()
    table = without_totals(table, ("item", "question"))
    if "response" in table and "answer" in table:
        # A column that was only guessed gives way: beside a response, `answers` are as likely to be references.
        named = {name for name in ("response", "answer") if name in columns or plain_name(table.headers[name]) == name}
        if "answer" not in named:
            del table.columns["answer"]
        elif "response" not in (columns if "answer" in columns else named):
            del table.columns["response"]
    table = _one_reply_per_row(table, spool)
    # In a table exported from a log, these would pass for members' answers to the item.
    members = [row for row, role in enumerate(table.cells("role")) if role not in ("judge", "step", "guided")]
    if not members:
        raise SteinerscaleError(f"{table.path} has no reply by a member to an item.")
    if len(members) < len(table):
        table.notes.append(f"Judges' replies and replies to steps left out: {len(table) - len(members):,}.")
        table = table.take(members)
    return table


def _one_reply_per_row(table: InputTable, spool: Spool) -> InputTable:
    """Expand a row that lists several replies into a row for each, with its parallel lists, such as scores."""
    main = "response" if "response" in table else "answer"
    lists = _reply_lists(table, main, spool)
    if lists is None:
        return table
    result = table.take([row for row, replies in enumerate(lists) for _ in replies])
    result.columns[main] = [reply for replies in lists for reply in replies]
    if empty := lists.count([]):
        table.notes.append(f"Rows left out because their list of replies is empty: {empty:,}.")
    for name in (*_OF_ONE_REPLY, *_SHAREABLE):
        if name == main or name not in table:
            continue
        result.columns[name] = []
        for row, (cell, replies) in enumerate(zip(table.cells(name), lists, strict=True)):
            listed = parse_list(cell) if isinstance(cell, str) else cell
            if not isinstance(listed, list):
                if name in _OF_ONE_REPLY and len(replies) > 1 and cell not in (None, ""):
                    table.notes.append(f"'{table.headers[name]}' is not read: it is for a row, not for each reply.")
                    del result.columns[name]
                    break
                listed = [cell] * len(replies)
            if len(listed) != len(replies):
                raise table.error(row, f"'{table.headers[name]}' has {len(listed)} values for {len(replies)} replies.")
            result.columns[name] += listed
    return result


def _reply_lists(table: InputTable, name: str, spool: Spool) -> list[list[Any]] | None:
    """Each row's replies, or None if the column has one to a cell.

    A reply may itself look like a list, so text is taken for one only where the whole column is lists, and then under
    a singular name only as Python writes lists of several texts.
    """
    cells = table.cells(name)
    if any(isinstance(cell, list) for cell in cells):
        return [[] if cell is None else as_list(cell) for cell in cells]
    plural = plain_name(table.headers[name]) in _LISTS_OF_REPLIES
    lists: list[list[Any]] = []
    for row, cell in enumerate(cells):
        text = str(cell).strip() if isinstance(cell, str | SpooledText) else ""
        listed = parse_list(text) if plural or is_quoted_list(text) else None
        if listed is None and (text or not plural):
            if plural and lists:
                raise table.error(row, f"'{table.headers[name]}' is not a whole list, as it is in the rows before.")
            return None
        lists.append(spool.keep(listed or []))
    if not plural and (name == "answer" or max(map(len, lists)) < 2):
        return None
    table.notes.append(f"Each '{table.headers[name]}' was read as a list of replies.")
    return lists


def labels(table: InputTable, name: str) -> list[str] | None:
    """A column that names something on every row, or None if it is empty on all."""
    return table.filled(name) if any(table.texts(name)) else None


def read_replies(
    table: InputTable, tasks: list[str], items: Sequence[Item], first_repeat: int, form: ChoiceReference | None
) -> list[Reply]:
    """A reply for each row, given each row's task and item."""
    unnamed = [DEFAULT_NAME] * len(table)
    models = labels(table, "model") or unnamed
    rounds = _coordinates(table, "round", 0, 10_000) or [1] * len(table)
    if 0 in rounds:
        table.notes.append("The file counts rounds from 0. The log counts them from 1.")
        rounds = [round + 1 for round in rounds]
    responses, readers = _responses_and_readers(table, items, form)
    columns: list[Iterable[Any]] = [  # In the order of `Reply`'s fields.
        range(len(table)),
        tasks,
        items,
        labels(table, "team") or models,
        models,
        labels(table, "condition") or unnamed,
        [first_repeat + repeat for repeat in _coordinates(table, "repeat", 0) or [0] * len(table)],
        rounds,
        _coordinates(table, "team_size", 1) or [0] * len(table),
        responses,
        [text_hash(str(response)) for response in responses],
        readers,
        map(bool, _optional(table, "simulated", lambda text: _BOOLEANS[text.lower()], "true or false")),
        _integers(table, "seed", -(2**63), 2**63 - 1),
        _optional(table, "finish_reason", lambda text: _FINISH_REASONS.get(text.lower(), text.lower()), "text"),
        _integers(table, "prompt_tokens"),
        _integers(table, "cached_tokens"),
        _integers(table, "output_tokens"),
        _integers(table, "reasoning_tokens"),
        _optional(table, "logprob", _number, "a number"),
        _optional(table, "score", _number, "a number"),
    ]
    table.refuse_damaged()
    return list(map(Reply, *columns))


def _optional(table: InputTable, name: str, parse: Callable[[str], T], wanted: str) -> list[T | None]:
    """A column's values, with None for each that is missing. `wanted` says what `parse` takes."""
    if name not in table:
        return [None] * len(table)
    respell = number_respeller(table, table.texts(name))

    def convert(cell: Any) -> T | None:
        text = respell(cell_text(cell))
        try:
            return None if is_missing(text) else parse(text)
        except (ValueError, ArithmeticError, KeyError):
            raise CellError(f"must be {wanted}, not '{text:.40}'.") from None

    return table.read(name, convert, None)


def _number(text: str) -> float:
    if math.isnan(value := float(text.replace("−", "-"))):
        raise ValueError(text)
    return value


def _integers(table: InputTable, name: str, low: int = 0, high: int = 2**31 - 1) -> list[int | None]:
    def parse(text: str) -> int:
        value = Decimal(_THOUSANDS_SEPARATOR.sub("", text))  # pandas writes 12.0 in a column with gaps.
        if not low <= value <= high or value != int(value):
            raise ValueError(text)
        return int(value)

    return _optional(table, name, parse, f"a whole number from {low:,} to {high:,}")


def _coordinates(table: InputTable, name: str, low: int, high: int = MAX_COORDINATE) -> list[int] | None:
    """A column that numbers something on every row, such as `repeat`, or None if it is empty on all."""
    values = _integers(table, name, low, high)
    if values.count(None) == len(values):
        return None
    for row, value in enumerate(values):
        if value is None:
            table.mark_damaged(row, f"'{name}' {EMPTY}")
    return [value or 0 for value in values]


def _responses_and_readers(
    table: InputTable, items: Sequence[Item], form: ChoiceReference | None
) -> tuple[list[str | SpooledText], list[str]]:
    """Each row's raw response if it has one, or else its extracted answer, and how that text is to be read."""
    responses: list[str | SpooledText]
    responses = table.read("response", lambda cell: cell if isinstance(cell, SpooledText) else raw_text(cell), "")
    readers = [reader or "marked" for reader in table.texts("reader")]
    known = (*READERS, OPENING, EXTRACTED)
    for reader in set(readers).difference(known):
        table.mark_damaged(readers.index(reader), f"'reader' must be one of: {', '.join(known)}.")
    # A reply that is nothing but a position is as good as extracted.
    short = [response.strip() if isinstance(response, str) else "" for response in responses]
    for row, letter in _letters_for_positions(short, items, form).items():
        responses[row], readers[row] = letter, EXTRACTED
    if "answer" in table and not all(responses):
        for row, answer in enumerate(extracted_answers(table, items, form)):
            if not responses[row] and (answer or "response" not in table):
                responses[row], readers[row] = answer, EXTRACTED
    return responses, readers


def extracted_answers(table: InputTable, items: Sequence[Item], form: ChoiceReference | None) -> list[str]:
    """The `answer` column, with decimal marks and options' positions read as the references' are."""
    answers, kind = table.texts("answer"), kind_named(items[0].kind)
    # Models need not follow one convention, so their answers alone never show decimal commas.
    if kind.in_digits and (table.delimiter == ";" or table.decimal_comma):
        return table.read("answer", number_respeller(table, answers), "", answers)
    if kind.in_formulas:
        respell = formula_respeller(table, set(answers), {item.reference for item in items})
        return table.read("answer", respell, "", answers)
    letters = {} if kind.in_digits else _letters_for_positions(answers, items, form)
    return [letters.get(row, answer) for row, answer in enumerate(answers)]


def _letters_for_positions(answers: list[str], items: Sequence[Item], form: ChoiceReference | None) -> dict[int, str]:
    """By row, the option's letter for each answer that is a position."""
    if form not in ("index0", "index1"):
        return {}
    positions = [option_position(answer, item.choices, form) for answer, item in zip(answers, items, strict=True)]
    by_text = {row for row, answer in enumerate(answers) if answer in (items[row].choices or ())}
    # Where other answers give an option's text, a number that is one's text means that option.
    if all(positions[row] is not None or is_missing(answers[row]) or answers[row].isdecimal() for row in by_text):
        by_text = set()
    return {row: ascii_uppercase[at] for row, at in enumerate(positions) if at is not None and row not in by_text}
