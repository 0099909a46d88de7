"""A user's file as columns of cells (`InputTable`), and how its columns are matched to the wanted fields (`Layout`)."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from steinerscale.errors import SteinerscaleError
from steinerscale.tabular.spool import SpooledText

T = TypeVar("T")

EMPTY = "is empty. Fill it in, or remove the row."
_ROWS_TO_DESCRIBE = 20


class CellError(SteinerscaleError):
    """A cell cannot be read. The message follows the field's name, as `EMPTY` does."""


class Numeral(str):
    """A number in a JSON file, as it was written."""


class DateText(str):
    """A cell that a spreadsheet holds as a date or a time, perhaps because someone typed 3/4."""


def raw_text(cell: Any) -> str:
    """A cell as text, with any spaces around it."""
    if isinstance(cell, DateText):
        raise CellError(f"has become the date or time {cell}. Format the column as Text, and type the value again.")
    if isinstance(cell, str):
        # JSON can hold half of a surrogate pair, which no other format can store.
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if isinstance(cell, list | dict | bytes):
        raise CellError(f"must be one piece of text or one number, not {cell!r:.60}.")
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell)


def cell_text(cell: Any) -> str:
    return raw_text(cell).strip()


def filled_text(cell: Any) -> str:
    if text := cell_text(cell):
        return text
    raise CellError(EMPTY)


def as_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


@dataclass
class InputTable:
    path: Path | str
    places: list[str] = field(default_factory=list)
    """Where each row is in the file, such as `line 3`."""
    columns: dict[str, list[Any]] = field(default_factory=dict)
    """The fields that the file has. A cell is text, None, a `SpooledText`, or a value from JSON or Parquet."""
    headers: dict[str, str] = field(default_factory=dict)
    """The name that each field's column has in the file."""
    others: dict[str, list[Any]] = field(default_factory=dict)
    """The columns that no field took, under their own names."""
    delimiter: str | None = None
    decimal_comma: bool = False
    """Whether the file as a whole is known to write 3,5 for 3.5."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the file was read."""
    damaged: dict[str, str] = field(default_factory=dict)
    """By place, what is wrong with each row that cannot be read. `refuse_damaged` names them all at once."""

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def cells(self, name: str) -> list[Any]:
        return self.columns.get(name) or [None] * len(self)

    def read(self, name: str, convert: Callable[[Any], T], if_damaged: T, cells: list[Any] | None = None) -> list[T]:
        """What `convert` makes of a field's cells, or of `cells` in their place. A `CellError` damages its row."""
        values = []
        known: dict[object, T] = {}  # A table of replies repeats most of its cells many times.
        for row, cell in enumerate(cells or self.cells(name)):
            key = cell if type(cell) in (str, Numeral, SpooledText) else id(cell)
            try:
                if key not in known:
                    known[key] = convert(cell)
                values.append(known[key])
            except CellError as error:
                self.mark_damaged(row, f"'{name}' {error}")
                values.append(if_damaged)
        return values

    def texts(self, name: str) -> list[str]:
        """A field's cells as text, which is empty where the cell or the whole column is missing."""
        return self.read(name, cell_text, "") if name in self else [""] * len(self)

    def filled(self, name: str) -> list[str]:
        """As `texts`, but an empty cell damages its row."""
        return self.read(name, filled_text, "")

    def error(self, row: int, problem: str) -> SteinerscaleError:
        return SteinerscaleError(f"{self.path}, {self.places[row]}: {problem}")

    def mark_damaged(self, row: int, problem: str) -> None:
        self.damaged.setdefault(self.places[row], problem)

    def refuse_damaged(self, advice: str = "") -> None:
        if not self.damaged:
            return
        in_order = sorted(self.damaged, key=lambda place: (len(place), place))
        shown = 3 if len(in_order) > len(self) / 2 else _ROWS_TO_DESCRIBE  # Most rows fail for one reason.
        lines = [f"{place}: {self.damaged[place]}" for place in in_order[:shown]]
        if len(in_order) > shown:
            lines.append(f"and {len(in_order) - shown:,} more.")
        message = f"{self.path}, {lines[0]}"
        if len(lines) > 1:
            message = "\n  ".join([f"{self.path} has {len(in_order):,} rows that cannot be read:", *lines])
        raise SteinerscaleError(f"{message}\n{advice}".strip())

    def take(self, rows: Sequence[int]) -> "InputTable":
        """A table of these rows, each as often as it is named. It shares `notes` and `damaged` with this one."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        others = {name: [cells[row] for row in rows] for name, cells in self.others.items()}
        return replace(self, places=[self.places[row] for row in rows], columns=columns, others=others)

    def add_row(self, place: str, **cells: object) -> None:
        """Append a row to a table that is being built from another format. Every call must give the same fields."""
        self.places.append(place)
        for name, cell in cells.items():
            self.columns.setdefault(name, []).append(cell)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without its case and spacing: `Team Size ` is `team_size`."""
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff\u200b").strip().casefold())


@dataclass(frozen=True)
class Layout:
    """The fields that a reader wants from a table."""

    fields: Mapping[str, Sequence[str]]
    """Each field, with the other names that its column may have."""
    required: Sequence[Sequence[str]]
    """Groups of fields. One field of each group must be present."""
    mapping: Mapping[str, str | None]
    """The user's choice of column for a field, by name or position. None leaves the field out."""
    how_to_map: str
    """How the user writes such a choice, with `FIELD` for the field."""
    last_resorts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further names for a field, in order. They count only where no column has one of its names in `fields`."""
    id_field: str = "id"
    """The field that the keys fill in JSON such as `{"q1": {...}}`."""
    file_wide: Sequence[str] = ()
    """The fields that JSON may give once, beside its list of records."""

    @property
    def is_by_position(self) -> bool:
        """Whether the user has numbered the columns, as for a file without a header."""
        columns = [column for column in self.mapping.values() if column]
        complete = all(any(self.mapping.get(wanted) for wanted in group) for group in self.required)
        return complete and all(column.isdecimal() and len(column) < 5 for column in columns)

    def usual_names(self, wanted: str) -> list[str]:
        return [wanted, *self.fields.get(wanted, ()), *self.last_resorts.get(wanted, ())]

    def names(self, wanted: str) -> list[str]:
        """The plain names under which a field is looked for, the best first."""
        chosen = {name: plain_name(column) for name, column in self.mapping.items() if column}
        if wanted in self.mapping:
            return [chosen[wanted]] if wanted in chosen else []
        return [name for name in self.usual_names(wanted) if name not in chosen.values()]

    def known_names(self) -> set[str]:
        return {name for wanted in self.fields for name in self.names(wanted)}

    def required_among(self, header: Iterable[str]) -> int:
        """How many of the required groups have a column in this header."""
        names = set(map(plain_name, header))
        return sum(any(names.intersection(self.names(wanted)) for wanted in group) for group in self.required)

    def match(self, path: Path | str, header: Sequence[str]) -> dict[str, int]:
        """The position in the header of each field that is there."""
        plain = list(map(plain_name, header))
        positions = {}
        for wanted, synonyms in self.fields.items():
            if not (present := [name for name in self.names(wanted) if name in plain]):
                continue
            # No synonym is better than another.
            best = set(present).intersection(synonyms) if present[0] in synonyms else {present[0]}
            found = [position for position, name in enumerate(plain) if name in best]
            if len(found) > 1:
                rivals = " and ".join(f"'{header[position]}'" for position in found)
                fix = "Rename one." if len(best) < len(found) else f"Choose one with {self._hint(wanted)}."
                raise SteinerscaleError(f"{path}: the columns {rivals} could each be the {wanted}. {fix}")
            positions[wanted] = found[0]
        mapped = [[wanted] for wanted, column in self.mapping.items() if column]
        for group in (*mapped, *self.required):
            if not any(wanted in positions for wanted in group):
                missing = " or ".join(f"'{self.mapping.get(wanted) or wanted}'" for wanted in group)
                columns = ", ".join(f"'{name[:40]}'" for name in header[:40] if name.strip())
                fix = f"Name the right one with {self._hint(group[0])}."
                if self.is_by_position or not self.required_among(header):
                    fix += " If the file has no header, give each field its column's number, counting from 1."
                raise SteinerscaleError(f"{path} has no column {missing}. Its columns are {columns}. {fix}")
        return positions

    def _hint(self, wanted: str) -> str:
        return self.how_to_map.replace("FIELD", wanted.split()[0])  # A field's second column is "context 2".
