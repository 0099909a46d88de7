"""JSON and JSON Lines to records, in bounded memory, with numbers left as they were written."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TextIO

from steinerscale.errors import SteinerscaleError
from steinerscale.tabular.table import InputTable, Layout, Numeral, as_list, plain_name

CHUNK_CHARACTERS = 2**21

Placed = tuple[str, Any]
"""Where a value is, such as `line 3`, and the value."""

_WRAPPERS = ("data", "items", "rows", "records", "examples", "questions")
_SPACE = re.compile(r"[\s\ufeff]*")
# Within one document, a comma would stand between them.
_OBJECTS_ON_TWO_LINES = re.compile(r"^\{.*\} *\n[\s\ufeff]*\{", re.MULTILINE)
_KEY_STARTS_A_LINE = re.compile(r'\n[ \t]*"')


def flattened(record: Mapping[str, Any], prefix: str = "") -> Mapping[str, Any]:
    """A record's fields, and those of objects within it under dotted names such as `question.stem`."""
    if not prefix and dict not in map(type, record.values()):
        return record
    fields = {}
    for key, value in record.items():
        fields[prefix + key] = value
        if isinstance(value, dict) and prefix.count(".") < 3:
            fields.update(flattened(value, f"{prefix}{key}."))
    return fields


def json_records(file: TextIO, table: InputTable, layout: Layout, shrink: Callable[[Any], Any]) -> Iterator[Placed]:
    """The records of a JSON or JSON Lines file. The layout's fields tell the possible shapes of a document apart."""
    values = json_values(file, table, shrink)
    head = list(islice(values, 2))
    records: Iterable[Placed] = chain(head, values)
    if len(head) == 1:
        _, document = head[0]
        records = _document_records(document, table, layout) or head
    for place, record in records:
        if isinstance(record, dict):
            yield place, record
        elif record is not None and record != []:
            table.damaged[place] = 'expected an object, as in {"column": "value"}.'


def json_values(file: TextIO, table: InputTable, shrink: Callable[[Any], Any]) -> Iterator[Placed]:
    """A file's top-level values: one for JSON, many for JSON Lines, whose bad lines go to `table.damaged`.

    `shrink` is applied to each part of a large document as it is read, and may replace its long texts.
    """
    start = file.read(CHUNK_CHARACTERS)
    file.seek(0)
    if _KEY_STARTS_A_LINE.search(start) or not _OBJECTS_ON_TWO_LINES.search(start):
        try:
            yield from _Parser(file, shrink).values()
        except _BadJson as error:
            raise SteinerscaleError(f"{table.path}, line {error.line}: {error}") from None
        return
    for line, text in enumerate(file, 1):
        try:
            yield f"line {line}", _DECODER.decode(text)
        except (ValueError, KeyError, RecursionError):  # The line may be empty, or have two values.
            try:
                yield from _Parser(io.StringIO(text.rstrip()), shrink, line).values()
            except _BadJson as error:
                table.damaged[f"line {line}"] = str(error)


def _document_records(document: Any, table: InputTable, layout: Layout) -> list[Placed]:
    """The records within a file's only value. There are none if it is itself one record."""
    if isinstance(document, list):
        return [(f"record {number}", value) for number, value in enumerate(document, 1)]
    if not isinstance(document, dict):
        return []

    def required_fields(value: Any) -> int:
        """How many required fields a record has, or the first in a list."""
        first = next(iter(as_list(value)), None)
        return layout.required_among(flattened(first)) if isinstance(first, dict) else 0

    def holds_records(value: Any) -> bool:
        return required_fields(next(iter(value.values()), None) if isinstance(value, dict) else value) > 0

    own = required_fields(document)
    if own < len(layout.required):
        lists = [key for key, value in document.items() if isinstance(value, list)]
        holders = [key for key in lists if key.lower() in _WRAPPERS or len(document) == 1]
        holders = [key for key in holders if holds_records(document[key])] or holders
        holders = holders or [key for key, value in document.items() if holds_records(value)]
        is_keyed = all(value == [] or required_fields(value) > own for value in document.values())
        if is_keyed and (len(document) > 1 or not holders):
            return list(_keyed_records(document, table, layout))
        if len(holders) > 1:
            raise _several_lists(table, holders)
        if holders:
            return _wrapped_records(document, holders[0], table, layout)
    # By column, as pandas writes by default: {"question": {"0": ...}}, or {"question": [...]}.
    columns = list(document.values())
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        columns = [[column[label] for label in columns[0]] for column in columns]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        rows = [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
        return _document_records(rows, table, layout)
    return []


def _wrapped_records(document: dict[str, Any], key: str, table: InputTable, layout: Layout) -> list[Placed]:
    """The records of `{"model": "m", "outputs": [...]}`. Fields beside the list are defaults for each record."""
    records = _document_records(document[key], table, layout)
    for names in map(layout.names, layout.file_wide):
        beside = {name: value for name, value in document.items() if plain_name(name) in names and name != key}
        for _, record in records:
            if beside and isinstance(record, dict) and not any(plain_name(name) in names for name in record):
                record.update(beside)
    return records


def _keyed_records(document: dict[str, Any], table: InputTable, layout: Layout) -> Iterator[Placed]:
    """The records of `{"q1": {...}}` or `{"q1": [{...}, ...]}`. A record without an id takes its key."""
    names = layout.names(layout.id_field)
    for key, value in document.items():
        listed = isinstance(value, list)
        for number, record in enumerate(as_list(value), 1):
            if isinstance(record, dict) and names:
                id = next((cell for name, cell in record.items() if plain_name(name) in names), None)
                if id is None:
                    record[names[0]] = key
                elif listed and id != key:
                    # The keys are splits or models, and joining their lists would lose that.
                    raise _several_lists(table, list(document))
            yield f"key '{key:.40}', record {number}" if listed else f"key '{key:.40}'", record


def _several_lists(table: InputTable, keys: list[str]) -> SteinerscaleError:
    return SteinerscaleError(
        f"{table.path} holds several lists of records, under {', '.join(f'{key:.40}' for key in keys[:5])}. "
        "Save each in a file of its own, or make them one list with a column that tells them apart."
    )


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise KeyError(key)
    return fields


# Python and pandas write a missing number as NaN.
_DECODER = json.JSONDecoder(
    parse_int=Numeral,
    parse_float=Numeral,
    parse_constant=lambda name: None if name == "NaN" else name,
    object_pairs_hook=_object_with_unique_keys,
)


class _BadJson(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class _Parser:
    """A streaming JSON parser. `json` decodes each value that fits a chunk, and larger ones are read in parts.

    `json.load` would hold all of a file's long replies at once. ijson refuses the NaN that Python writes, respells
    numbers, and gives no line for an error.
    """

    def __init__(self, file: TextIO, shrink: Callable[[Any], Any], first_line: int = 1) -> None:
        self._file, self._shrink = file, shrink
        self._text, self._at, self._ended = "", 0, False
        self._counted, self._line, self._line_start = 0, first_line, 0

    def values(self) -> Iterator[Placed]:
        try:
            while self._peek():
                yield f"line {self._line_at(self._at)}", self._value()
        except json.JSONDecodeError as error:
            line = self._line_at(error.pos)
            column = error.pos - self._line_start + 1
            raise _BadJson(line, f"not valid JSON at column {column} ({error.msg}).") from None
        except RecursionError:
            raise _BadJson(self._line, "the JSON is nested too deeply.") from None
        except KeyError as key:
            raise _BadJson(self._line, f"the key {key} appears twice with different values.") from None

    def _value(self) -> Any:
        start = self._peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                if start in ("[", "{") and not self._ended:
                    return self._container(start)
                if self._ended or start != '"' or error.msg.startswith("Invalid control"):
                    raise
                self._read(len(self._text))

    def _container(self, start: str) -> Any:
        end = "]" if start == "[" else "}"
        parts: list[Any] = []
        self._at += 1
        while self._peek() != end:
            if parts:
                self._expect(",")
            if start == "[":
                parts.append(self._shrink(self._value()))
            else:
                if self._peek() != '"':
                    self._expect('"')
                key = self._value()
                self._expect(":")
                parts.append((key, self._shrink(self._value())))
        self._at += 1
        return parts if start == "[" else _object_with_unique_keys(parts)

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise json.JSONDecodeError(f"Expecting {mark!r}", self._text, self._at)
        self._at += 1

    def _peek(self) -> str:
        """The next character that is not a space, with a chunk of text behind it. Empty at the file's end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._ended or len(self._text) - self._at >= CHUNK_CHARACTERS:
                return self._text[self._at : self._at + 1]
            self._read(2 * CHUNK_CHARACTERS)

    def _read(self, characters: int) -> None:
        more = self._file.read(characters)
        self._line_at(self._at)
        self._text, self._line_start = self._text[self._at :] + more, self._line_start - self._at
        self._at, self._counted, self._ended = 0, 0, len(more) < characters

    def _line_at(self, position: int) -> int:
        """Count lines up to a later position in the text, and return its line."""
        if breaks := self._text.count("\n", self._counted, position):
            self._line += breaks
            self._line_start = self._text.rindex("\n", self._counted, position) + 1
        self._counted = position
        return self._line
