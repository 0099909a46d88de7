"""From a CSV, TSV, Excel, JSON, JSON Lines or Parquet file, or a DataFrame, to an `InputTable`."""

import csv
import io
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from steinerscale.errors import SteinerscaleError
from steinerscale.tabular.json_files import Placed, flattened, json_records
from steinerscale.tabular.spool import LONG, Spool, SpooledText
from steinerscale.tabular.table import DateText, InputTable, Layout, Numeral, plain_name

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 32 * 2**30
MAX_CELL_CHARACTERS = 10_000_000

Rows = Iterable[tuple[int, list[str]]]
"""The rows of cells that are not empty, each with its line or number."""

_START_BYTES = 4 * 2**20
"""How much of a file's start shows its encoding and its header."""
_ROWS_BEFORE_HEADER = 20
_LONGEST_EXCEL_CELL = 32_767
_PARQUET_BATCH_BYTES = 4 * 2**20
_CODECS = {"ascii": "utf-8-sig", "utf-8": "utf-8-sig", "utf-8-sig": "utf-8-sig", "utf-16": "utf-16", "cp1252": "cp1252"}
# A short file cannot show reliably which of these it is in. They are candidates only so that they are not taken for
# Windows-1252.
_REFUSED = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "gb18030", "cp932", "big5", "cp949", "macroman")


def read_table(source: "Path | pd.DataFrame", layout: Layout, spool: Spool | None = None) -> InputTable:
    """Read the layout's fields from a DataFrame, or from a file by its extension.

    Empty rows are skipped, and the caller must see to those in `InputTable.damaged`. With a `spool`, the fields'
    long texts go to it, and those in `InputTable.others` are cut short, with a checksum.
    """
    table = InputTable(source if isinstance(source, Path) else "The DataFrame")
    reader = _Reader(table, layout, spool)
    if isinstance(source, Path):
        reader.read_file(source)
    else:
        reader.read_records(_frame_records(source))
    if not table.places:
        table.refuse_damaged()
        raise SteinerscaleError(f"{table.path} has no rows.")
    return table


def check_file(path: Path) -> None:
    if not path.is_file():
        raise SteinerscaleError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SteinerscaleError(f"{path} is larger than {MAX_FILE_BYTES // 2**30} GB. Split it by task or model.")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file in UTF-8, UTF-16 or Windows-1252. Within the block, other bytes are refused with their line."""
    import chardet

    with path.open("rb") as binary:
        start = binary.read(_START_BYTES)
    found = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=[*_CODECS, *_REFUSED], compat_names=False)
    encoding = _CODECS.get(found["encoding"] or "", "utf-8-sig")
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeDecodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise SteinerscaleError(
            f"{path}, line {line}: this is not UTF-8 text, nor clearly UTF-16 or Windows-1252. "
            'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None


class _Header(NamedTuple):
    """A row that may be a table's header."""

    rank: tuple[int, ...]
    """How well it fits the layout, starting with the number of required fields that it has."""
    line: int
    """0 if the file has no header."""
    numbers: list[str] | None = None
    """The columns' names, if they go by position."""


class _Reader:
    """Fills a table from rows of cells under a header, or from records."""

    def __init__(self, table: InputTable, layout: Layout, spool: Spool | None) -> None:
        self.table, self.layout, self.spool = table, layout, spool
        self.known = layout.known_names()

    def read_file(self, path: Path) -> None:
        check_file(path)
        suffix = path.suffix.lower()
        if suffix in (".csv", ".tsv", ".tab", ".txt"):
            with open_text(path) as file:
                self._read_delimited(file)
        elif suffix in (".json", ".jsonl", ".ndjson"):
            with open_text(path) as file:
                self.read_records(json_records(file, self.table, self.layout, self._keep))
        elif suffix in (".xlsx", ".xlsm"):
            self._read_workbook(_visible_sheets(path))
        elif suffix in (".parquet", ".pq"):
            self.read_records(parquet_records(path))
        else:
            raise SteinerscaleError(
                f"{path}: cannot read a '{path.suffix}' file. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
            )

    def _keep(self, cell: Any) -> Any:
        return self.spool.keep(cell) if self.spool else cell

    def _keep_other(self, cell: Any) -> Any:
        """A cell of a column that no field took. An import only compares those, so a long one is cut short."""
        if self.spool and isinstance(cell, list | dict | bytes | SpooledText):
            cell = str(cell)
        if self.spool and isinstance(cell, str) and len(cell) > 100:
            return f"{cell[:30]}… ({zlib.crc32(cell.encode(errors='replace')):08x})"
        return cell

    def _read_delimited(self, file: TextIO) -> None:
        table, start = self.table, file.read(_START_BYTES)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        # Where rows without a header fit two delimiters, the commas are the more likely to be a part of the text.
        delimiters = "\t;|," if self.layout.is_by_position else ",\t;|"
        headers = {
            delimiter: self._header(_csv_rows(io.StringIO(start), delimiter=delimiter, skipinitialspace=True))
            for delimiter in delimiters
        }
        table.delimiter = max(headers, key=lambda delimiter: headers[delimiter].rank)
        header = headers[table.delimiter]
        # A space after the delimiter is padding only if the header has it too. Replies often start with one.
        padded = header.line > 0 and f"{table.delimiter} " in start.split("\n", header.line)[header.line - 1]
        dialect = {"delimiter": table.delimiter, "skipinitialspace": padded, "strict": True}
        try:
            self._read_rows(_csv_rows(file, **dialect), header, "line")
        except csv.Error as error:
            # Tab-separated files come in two standards: quoted as CSV is, or with no quoting at all.
            if table.delimiter != "\t" or "expected after" not in str(error):
                raise SteinerscaleError(
                    f"{table.path}, {error} Put a cell that contains quotation marks inside quotation marks, and "
                    'double those within it: "a ""b"" c".'
                ) from None
            self._read_rows(_csv_rows(file, **dialect, quoting=csv.QUOTE_NONE), header, "line")
        if file.encoding == "cp1252" and (word := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", start)):
            table.notes.append(f"{table.path} was read as Windows-1252. If '{word[0]}' is wrong, save it as UTF-8.")

    def _read_workbook(self, sheets: dict[str, Rows]) -> None:
        headers = {name: self._header(rows) for name, rows in sheets.items()}
        whole = [name for name, header in headers.items() if header.rank[0] == len(self.layout.required)]
        if len(whole) > 1:
            raise SteinerscaleError(
                f"{self.table.path}: the sheets {' and '.join(map(repr, whole))} could each be the table. "
                "Hide all but one, or save each as a file."
            )
        if sheets:
            name = max(headers, key=lambda name: headers[name].rank)
            self._read_rows(sheets[name], headers[name], f"sheet '{name}', row" if len(sheets) > 1 else "row")

    def _header(self, rows: Rows) -> _Header:
        """The row that looks most like the header, so that a title above it is passed over."""
        first = list(islice(rows, _ROWS_BEFORE_HEADER))
        if first and self.layout.is_by_position and not _is_numbered_by_pandas(first[0][1]):
            return self._numbered_header(first)
        candidates = [_Header((-1,), 0)]
        for line, cells in first:
            names = [cell for cell in cells if len(cell) < LONG]
            candidates.append(_Header((*self._fit(names), -line, len(cells)), line))
        return max(candidates, key=lambda header: header.rank)

    def _numbered_header(self, first: list[tuple[int, list[str]]]) -> _Header:
        """The names 1, 2, ... for as many columns as the first rows usually have."""
        width, rows = Counter(len(cells) for _, cells in first).most_common(1)[0]
        names = [str(number) for number in range(1, width + 1)]
        line, cells = first[0]
        written = dict(zip(names, map(plain_name, cells), strict=False))
        # The file may have a header after all, or Excel's line that names the delimiter.
        has_header = cells[0].startswith("sep=") or any(
            len(field) > 1 and written.get(column or "") in self.layout.usual_names(field)
            for field, column in self.layout.mapping.items()
        )
        return _Header((*self._fit(names), width > 1, rows), line if has_header else 0, names)

    def _fit(self, names: list[str]) -> tuple[int, int]:
        """How many required fields have a column among these names, and how many of the names the layout knows."""
        return self.layout.required_among(names), len(self.known.intersection(map(plain_name, names)))

    def _read_rows(self, found: Rows, header: _Header, unit: str) -> None:
        """Fill the table afresh from the rows under the header. `unit` is what a row's place is called, as `line`."""
        table = self.table
        rows = ((line, cells) for line, cells in found if line >= header.line)
        written = next(rows, (0, []))[1] if header.line else []
        names = [name.strip() for name in header.numbers or written]
        if not names:
            return
        while not names[-1]:
            names.pop()
        positions = self.layout.match(table.path, names)
        needed = 1 + max(positions.get(field, 0) for group in self.layout.required for field in group)
        table.places, table.damaged, table.others = [], {}, {}
        table.headers = {field: names[position] for field, position in positions.items()}
        table.columns = {field: [] for field in positions}
        filling = [(table.columns[field], position, self._keep) for field, position in positions.items()]
        for position, name in enumerate(names):
            if name and name not in table.others and position not in positions.values():
                filling.append((table.others.setdefault(name, []), position, self._keep_other))
        for line, cells in rows:
            if cells[1:] == written[1:] and [cells[0].lstrip("\ufeff")] == written[:1]:
                continue  # Files joined end to end repeat their header.
            if table.delimiter and (len(cells) < needed or any(map(str.strip, cells[len(names) :]))):
                count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
                table.damaged[f"{unit} {line}"] = (
                    f"the row has {count}, but the table has {len(names)} columns. "
                    f"A cell that contains {table.delimiter!r} or a line break must be in quotation marks."
                )
                continue
            table.places.append(f"{unit} {line}")
            for column, position, keep in filling:
                column.append(keep(cells[position]) if position < len(cells) else None)
        if table.places and not header.line:
            table.notes.append(f"{table.path} was read without a header, so {table.places[0]} counts as a row.")

    def read_records(self, records: Iterable[Placed]) -> None:
        table, rows = self.table, []
        spellings: dict[str, str] = {}  # Each plain name, as it was first written.
        for place, record in records:
            if all(value is None or value == "" for value in record.values()):
                continue
            table.places.append(place)
            row = {}
            for key, value in flattened(record).items():
                name = plain_name(key)
                spellings.setdefault(name, key)
                if name in self.known:
                    if name in row:
                        raise table.error(-1, f"two keys differ from '{name}' only in case or spacing. Rename one.")
                    row[name] = self._keep(value)
                elif not isinstance(value, dict):
                    row[name] = self._keep_other(value)
            rows.append(row)
        if not rows:
            return
        names = list(spellings)
        positions = self.layout.match(table.path, list(spellings.values()))
        taken = {field: names[position] for field, position in positions.items()}
        table.headers = {field: spellings[name] for field, name in taken.items()}
        table.columns = {field: [row.get(name) for row in rows] for field, name in taken.items()}
        for name in names:
            is_taken = any(f"{name}.".startswith(f"{whole}.") for whole in taken.values())
            if not is_taken and any(row.get(name) is not None for row in rows):
                table.others[spellings[name]] = [self._keep_other(row.get(name)) for row in rows]


def _is_numbered_by_pandas(cells: list[str]) -> bool:
    """Whether a row is the header 0, 1, 2 that pandas writes for columns without names."""
    names = [cell for cell in cells if cell]
    return len(names) > 1 and names == [str(number) for number in range(len(names))]


def _csv_rows(file: TextIO, **dialect: Any) -> Rows:
    file.seek(0)
    reader, line = csv.reader(file, **dialect), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: a quoted cell is not closed properly ({error}).") from None


def _visible_sheets(path: Path) -> dict[str, Rows]:
    """The sheets that are neither hidden nor empty, by name. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    sheets: dict[str, Rows] = {}
    try:
        # openpyxl warns of styles and extensions that it does not keep, which cannot matter to a reader.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs save a wrong size, which would cut rows off.
                    rows = enumerate(([_shown_text(path, cell) for cell in cells] for cells in sheet.iter_rows()), 1)
                    sheets[sheet.title] = [(number, cells) for number, cells in rows if "".join(cells).strip()]
    except SteinerscaleError:
        raise
    except Exception as error:  # Zip, XML and openpyxl's own errors share no narrower base.
        raise SteinerscaleError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it again, without a password."
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _shown_text(path: Path, cell: Any) -> str:
    """A workbook's cell as Excel shows it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # Excel shows 15 digits, so that 0.1 + 0.2 is 0.3.
        digits = str(value) if isinstance(value, int) else f"{value:.15g}"
        if cell.number_format.endswith("%") and not cell.number_format.endswith("\\%"):
            return f"{Decimal(digits).scaleb(2):f}%"
        return digits.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format) else digits
    if isinstance(value, date | time | timedelta):
        return DateText(value.date() if isinstance(value, datetime) and value.time() == time() else value)
    if len(value) == _LONGEST_EXCEL_CELL:
        raise SteinerscaleError(
            f"{path}, cell {cell.coordinate}: the text was cut at Excel's limit of {_LONGEST_EXCEL_CELL:,} characters. "
            "Write the table as CSV, JSON Lines or Parquet instead."
        )
    return value.replace("_x000D_", "").replace("\r\n", "\n")


def parquet_records(path: Path) -> Iterator[Placed]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def cells(column: pa.Array) -> list[Any]:
        if pa.types.is_floating(column.type):
            # Arrow writes the shortest digits for the column's width: 0.1, not 0.10000000149.
            column = pc.if_else(pc.is_nan(column), None, column.cast(pa.string()))
        return column.to_pylist()

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            # Sizes in the footer are those after dictionary encoding, so a repeated text counts once: hence the cap.
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            batches = file.iter_batches(min(1024, 1 + _PARQUET_BATCH_BYTES // (1 + row_bytes)), use_threads=False)
            rows = (row for batch in batches for row in zip(*map(cells, batch.columns), strict=True))
            names = file.schema_arrow.names
            for number, row in enumerate(rows, 1):
                yield f"row {number}", dict(zip(names, row, strict=True))
    except (pa.ArrowException, OSError) as error:
        raise SteinerscaleError(f"{path} cannot be read as Parquet: {error}") from None


def _frame_records(frame: "pd.DataFrame") -> Iterator[Placed]:
    """A DataFrame's rows, with its index among the columns if that has a name."""
    import numpy as np
    import pandas as pd

    def as_in_json(cell: Any) -> Any:
        if isinstance(cell, str):
            return str(cell)
        if isinstance(cell, list | tuple | np.ndarray):
            return list(map(as_in_json, cell))
        if isinstance(cell, dict):
            return {str(name): as_in_json(value) for name, value in cell.items()}
        if pd.isna(cell) is True:
            return None
        if isinstance(cell, float | np.floating | np.integer):
            return Numeral(str(cell).removesuffix(".0"))  # pandas turns a column of whole numbers with gaps to floats.
        return bool(cell) if isinstance(cell, np.bool_) else cell

    labels = frame.index
    frame = frame.reset_index([name for name in labels.names if name is not None and name not in frame.columns])
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise SteinerscaleError(f"The DataFrame has two columns '{max(names, key=names.count)}'. Rename one.")
    for label, *cells in zip(labels, *(column.array for _, column in frame.items()), strict=True):
        yield f"index {label}", dict(zip(names, map(as_in_json, cells), strict=True))
