"""The log's files of rows: writing one safely, reading one with checks for damage, and finding a team's rows in many.

Other jobs add and merge files meanwhile, so a reader that finds one gone lists them again.
"""

import json
import os
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steinerscale.atomic_files import atomic_file, explained_write_errors
from steinerscale.errors import LogError
from steinerscale.hashing import fingerprint
from steinerscale.logs.schema import COUNTED_IN_SEEN, FORMAT, GENERATIONS, REQUIRED_COLUMNS, now

GroupKey = tuple[str, str]
"""A task and a team's id."""
REPLY_KEY = ("item_id", "turn", "agent", "reply_hash")
"""The columns by which a reply's text is found."""
JOURNAL = ".journal"

# A reply may have ten bytes or a megabyte, so whatever holds rows is bounded in bytes as well as in rows.
ROW_GROUP_BYTES, ROW_GROUP_ROWS = 8 * 2**20, 32_768
_BATCH_BYTES, _BATCH_ROWS = 4 * 2**20, 2048

# Readers find a file's task, team, grader and format in its footer, from these columns' statistics.
_SUMMARISED = ("task", "team_id", "grader", "format")
_HARDLY_REPEATED = (
    *("response", "reply_hash", "seed", "prompt_hash", "finished", "logprob", "mean_logprob", "score"),
    *("case", "input", "value"),
)
_CHECKSUM_KEY, _BLANK_CHECKSUM = b"steinerscale.footer", b"00000000 00000000"
_CHECKSUM = re.compile(re.escape(_CHECKSUM_KEY) + rb"..([0-9a-f]{8} [0-9a-f]{8})", re.DOTALL)
_MAX_FOOTER_BYTES = 2**26
_Result = TypeVar("_Result")


class Vanished(Exception):
    """A file that was listed is gone: another job has merged it into a new one."""


def group_folder(root: Path, table: str, task: str, team: str, team_id: str) -> Path:
    """Where one task and team's files go. The name is for people: readers go by the files' contents."""
    readable = "--".join(re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[-40:] for name in (task, team))
    return root / table / f"{readable.strip('-') or 'group'}--{fingerprint([task, team_id])[-8:]}"


def new_file_name(suffix: str = ".parquet") -> str:
    return f"{now()}-{uuid.uuid4().hex[:12]}{suffix}"


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    with atomic_file(path) as file:
        with pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            use_dictionary=[name for name in schema.names if name not in _HARDLY_REPEATED],
            write_statistics=[name for name in schema.names if name in _SUMMARISED],
            write_page_checksum=True,
        ) as writer:
            yield writer
            writer.add_key_value_metadata({_CHECKSUM_KEY: _BLANK_CHECKSUM})
        position, _, checksum = _footer_checksum(file)
        file.seek(position)
        file.write(checksum)


def write_table(path: Path, table: pa.Table) -> None:
    """Write a table in row groups that have about `ROW_GROUP_BYTES` of replies each."""
    starts = []
    if "response" in table.column_names:
        sizes = pc.binary_length(table["response"]).fill_null(0).to_numpy()
        starts = (np.flatnonzero(np.diff(np.cumsum(sizes) // ROW_GROUP_BYTES)) + 1).tolist()
    with parquet_writer(path, table.schema) as writer:
        for start, end in pairwise([0, *starts, len(table)]):
            writer.write_table(table[start:end], row_group_size=ROW_GROUP_ROWS)


def _footer_checksum(file: BinaryIO) -> tuple[int, bytes, bytes]:
    """Where a file's footer keeps its own checksum, the one that is stored there, and the right one. Empty if none.

    Parquet checks its pages, but not its footer, where one changed bit can hide rows or rename a column so that it
    reads as null. The checksum is the length and the CRC-32 of the footer, with a blank in its own place.
    """
    end = file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
    length = int.from_bytes(file.read(4), "little")
    if length <= min(end, _MAX_FOOTER_BYTES):  # Or else it is not Parquet, which the reader reports.
        start = file.seek(end - length)
        footer = file.read(length)
        if found := _CHECKSUM.search(footer):
            crc = zlib.crc32(footer[: found.start(1)] + _BLANK_CHECKSUM + footer[found.end(1) :])
            return start + found.start(1), found[1], b"%08x %08x" % (length, crc)
    return 0, b"", b""


class Journal:
    """Holds each paid row from the moment that it arrives until its Parquet file is written, seconds later.

    A Parquet file for every reply would cost a sync and a merge each, while a line that has been handed to the system
    outlives its process. Each line is a CRC-32, a space and a row as JSON. Readers take a journal for one more file.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"_{new_file_name(JOURNAL)}"  # Parquet tools pass over a name with an underscore.
        with explained_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("ab")

    def add(self, row: Mapping[str, Any]) -> None:
        line = json.dumps({name: value for name, value in row.items() if value is not None}).encode()
        with explained_write_errors(self._path.parent):
            self._file.write(b"%08x %s\n" % (zlib.crc32(line), line))
            self._file.flush()

    def remove(self) -> None:
        """Call it once the rows are in a Parquet file."""
        with explained_write_errors(self._path.parent):
            self._path.unlink(missing_ok=True)
            self._file.close()


def _journal_as_parquet(path: Path, schema: pa.Schema) -> pa.BufferReader:
    """A journal's rows as one row group in memory. A last line that a kill has cut short is left out."""
    rows = []
    written = path.read_bytes().partition(b"\0")[0]  # A network file system shows zeros for what has not yet arrived.
    for number, line in enumerate(written.split(b"\n")[:-1], 1):
        checksum, _, row = line.partition(b" ")
        if checksum != b"%08x" % zlib.crc32(row):
            raise OSError(f"line {number} does not match its checksum")
        rows.append(json.loads(row))
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema), buffer, compression="none")
    return pa.BufferReader(buffer.getvalue())


def list_files(folder: Path) -> list[Path]:
    """Every Parquet file and journal under the folder, even while another job merges them."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    paths: set[Path] = set()
    # One pass can miss both a merge's result and the files that it replaced. The next pass sees the result.
    for _ in range(2):
        for parent, _, names in os.walk(folder, onerror=refuse, followlinks=True):
            paths.update(Path(parent, name) for name in names if name.endswith((".parquet", JOURNAL)))
    return sorted(path for path in paths if not path.name.startswith("."))


@contextmanager
def open_parquet(
    path: Path, dictionaries: Sequence[str] = (), journalled: pa.Schema = GENERATIONS
) -> Iterator[pq.ParquetFile]:
    """Open a file of the log, or a journal of `journalled` rows. Any failure to read it in the block names the file."""
    try:
        source: Path | pa.BufferReader = path
        if path.suffix == JOURNAL:
            source = _journal_as_parquet(path, journalled)
        else:
            with path.open("rb") as raw:
                _, stored, right = _footer_checksum(raw)
            # A tool that rewrites a file may copy the checksum, but into a footer of another length.
            if stored != right and stored[:8] == right[:8]:
                raise OSError("its footer does not match its checksum")
        # Without a buffer, a column of a row group is read from the disk all at once.
        with pq.ParquetFile(
            source, read_dictionary=dictionaries, page_checksum_verification=True, buffer_size=2**20, pre_buffer=False
        ) as file:
            yield file
    except PermissionError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, KeyError) as error:
        # On NFS, a file that is deleted while it is open fails with another error than "not found".
        if not os.path.lexists(path) or (isinstance(error, FileNotFoundError) and path.exists()):
            raise Vanished(path) from error
        raise _damaged(path, str(error).splitlines()[0]) from error


def _damaged(path: Path, cause: str) -> LogError:
    return LogError(
        f"{path} is damaged ({cause.rstrip('.')}). Restore it from a copy, or move it out of the log and run "
        "the study again, which redoes only the work that it held."
    )


def check_format(path: Path, file: pq.ParquetFile, schema: pa.Schema) -> None:
    present = file.schema_arrow.names
    if "format" in present and (newest := max(_distinct(file, ["format"]), default=(0,))[0]) > FORMAT:
        raise LogError(
            f"{path} is in log format {newest}, and this version of steinerscale reads formats up to {FORMAT}. "
            "Upgrade steinerscale."
        )
    if missing := [name for name in schema.names if name in REQUIRED_COLUMNS and name not in present]:
        raise _damaged(path, f"it has no column '{missing[0]}'")


def row_groups(file: pq.ParquetFile) -> list[pq.RowGroupMetaData]:
    return [file.metadata.row_group(index) for index in range(file.num_row_groups)]


def _distinct(file: pq.ParquetFile, columns: list[str]) -> set[tuple[Any, ...]]:
    """The combinations of values in some columns, from the footer alone where a row group has only one."""
    leaves = [column.path for column in file.schema]
    found: set[tuple[Any, ...]] = set()
    for index, group in enumerate(row_groups(file)):
        ranges = [group.column(leaves.index(name)).statistics for name in columns]
        if all(span is not None and span.has_min_max and span.min == span.max for span in ranges):
            found.add(tuple(span.min for span in ranges))
        else:
            rows = file.read_row_group(index, columns).group_by(columns).aggregate([]).to_pylist()
            found.update(tuple(row[name] for name in columns) for row in rows)
    return found


def is_oversized(group: pq.RowGroupMetaData) -> bool:
    """Whether a row group is one of format 1's, which were bounded only in rows."""
    return group.total_byte_size > 4 * ROW_GROUP_BYTES


def _row_bytes(group: pq.RowGroupMetaData) -> float:
    return max(1, group.total_byte_size) / max(1, group.num_rows)


def read_batches(file: pq.ParquetFile, index: int, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    """A row group, a few megabytes at a time, however large it is."""
    group = file.metadata.row_group(index)
    rows = min(_BATCH_ROWS, max(1, int(_BATCH_BYTES / _row_bytes(group))))
    for batch in file.iter_batches(rows, [index], columns, use_threads=False):
        if is_oversized(group):  # Its pages hold 1,024 replies each, and Arrow would keep the memory of every one.
            pa.default_memory_pool().release_unused()
        yield batch


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with the schema's columns and types. A column that it lacks is all null, unless `seen` gives it."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for field in schema:
        if field.name in columns:
            continue
        if field.name in COUNTED_IN_SEEN and "seen" in columns:
            columns[field.name] = _occurrences(COUNTED_IN_SEEN[field.name], columns["seen"])
        else:
            columns[field.name] = pa.nulls(len(table), field.type)
    return pa.table(columns).select(schema.names).cast(schema)


def _occurrences(pattern: str, texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """For each text, how often the pattern occurs. Teammates' texts are often the same, and are searched once."""
    parts = pc.dictionary_encode(texts).chunks
    counts = [pc.count_substring_regex(part.dictionary, pattern).take(part.indices).fill_null(0) for part in parts]
    return pa.chunked_array(counts, pa.int32())


def read_folder(folder: Path, schema: pa.Schema, where: pc.Expression | None = None) -> pa.Table:
    """The rows of all the files in a folder, or those of them `where` something holds."""
    while True:
        with suppress(Vanished):
            tables = [schema.empty_table()]
            for path in list_files(folder):
                with open_parquet(path, journalled=schema) as file:
                    check_format(path, file, schema)
                    table = conform(file.read(), schema)
                tables.append(table if where is None else table.filter(where))
            return pa.concat_tables(tables)


def read_declared(folder: Path, schema: pa.Schema, key: str) -> list[dict[str, Any]]:
    """The rows of `items/` or `settings/`, oldest first. `declared` is in microseconds, and `key` breaks ties."""
    table = read_folder(folder, schema).sort_by([("declared", "ascending"), (key, "ascending")])
    return table.drop_columns("declared").append_column("declared", table["declared"].cast(pa.int64())).to_pylist()


def write_declared(folder: Path, schema: pa.Schema, rows: Sequence[tuple[Any, ...]]) -> None:
    """Add a file to `items/` or `settings/`. The rows have every column but the last two, `declared` and `format`."""
    if rows:
        start = now() - len(rows)
        columns = [*zip(*rows, strict=True), range(start, start + len(rows)), [FORMAT] * len(rows)]
        # Named by content, so that the shards of one study leave one file between them.
        write_table(folder / f"{fingerprint(rows)}.parquet", pa.table(list(map(list, columns)), schema=schema))


class _File:
    """A file of a `Store`, with what its footer says."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        with open_parquet(path) as file:
            check_format(path, file, schema)
            found = _distinct(file, ["task", "team_id", "grader"])
            self.columns = frozenset(file.schema_arrow.names)
            self.row_bytes = max(map(_row_bytes, row_groups(file)), default=1)
            self._row_groups = range(file.num_row_groups)
        self.groups = {(task, team_id) for task, team_id, _ in found}
        self.graders = {grader for _, _, grader in found}

    @cached_property
    def items(self) -> list[frozenset[int]]:
        """The items in each row group."""
        with open_parquet(self.path) as file:
            columns = (file.read_row_group(index, ["item_id"])["item_id"] for index in self._row_groups)
            return [frozenset(column.unique().to_pylist()) for column in columns]

    def row_groups_with(self, items: Collection[int] | None) -> Sequence[int]:
        """The row groups that hold any of these items. None stands for every item."""
        return [index for index in self._row_groups if items is None or not self.items[index].isdisjoint(items)]

    def read(self, schema: pa.Schema, team_id: str | None, items: frozenset[int] | None) -> list[pa.Table]:
        """The rows of a team on some items, where None stands for all. It is a table for each row group."""
        if not (wanted := self.row_groups_with(items)):
            return []
        columns = set(schema.names)
        dictionaries = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        if "seen" not in columns and not (columns - self.columns).isdisjoint(COUNTED_IN_SEEN):
            columns.add("seen")
            dictionaries.append("seen")
        has_other_teams = team_id and any(other != team_id for _, other in self.groups)
        if has_other_teams:
            columns.add("team_id")
        tables = []
        with open_parquet(self.path, [name for name in dictionaries if name in self.columns]) as file:
            # Row groups are filtered one by one, so that other items' texts are never all in memory.
            for index in wanted:
                # A journal may have gained items since they were listed.
                if items is None or (self.items[index] <= items and self.path.suffix != JOURNAL):
                    table = file.read_row_group(index, columns & self.columns)
                else:
                    table = file.read_row_group(index, columns & self.columns | {"item_id"})
                    table = table.filter(pc.is_in(table["item_id"], pa.array(items, pa.int64())))
                if has_other_teams:
                    table = table.filter(pc.field("team_id") == team_id)
                tables.append(conform(table, schema))
        return tables


class Store:
    """The files of `generations` or of `grades`. A row is found by its team and item, under whatever task's name."""

    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        self._folder, self._schema = folder, schema
        self._files: list[_File] = []
        self.refresh()

    def refresh(self) -> None:
        """Notice the files that have come and gone. Only a journal changes, so any other's footer is read once."""
        known = {file.path: file for file in self._files if file.path.suffix != JOURNAL}
        while True:
            with suppress(Vanished):
                paths = list_files(self._folder)
                for path in paths:
                    known[path] = known.get(path) or _File(path, self._schema)
                break
        self._files = [known[path] for path in paths]
        self.groups: set[GroupKey] = {key for file in self._files for key in file.groups}
        """The teams that have rows, with the names of the tasks that those were written under."""
        self.graders: set[int] = {version for file in self._files for version in file.graders}
        """The versions of the grader in any row."""
        self._by_team: dict[str, list[_File]] = defaultdict(list)
        for file in self._files:
            for team_id in {team_id for _, team_id in file.groups}:
                self._by_team[team_id].append(file)

    def _despite_merges(self, read: Callable[[], _Result]) -> _Result:
        while True:
            try:
                return read()
            except Vanished:
                self.refresh()

    def has_rows(self, team_id: str, items: Collection[int]) -> bool:
        """Whether the team has a file with any of these items."""
        return self._despite_merges(lambda: any(file.row_groups_with(items) for file in self._by_team[team_id]))

    def read(self, team_id: str, columns: Sequence[str], items: Collection[int] | None = None) -> pa.Table:
        """A team's rows as written, repeats included. Short texts come as dictionaries."""
        fields = []
        for field in map(self._schema.field, columns):
            is_short_text = field.type == pa.string() and field.name != "seen"
            fields.append(field.with_type(pa.dictionary(pa.int32(), pa.string())) if is_short_text else field)
        schema, wanted = pa.schema(fields), None if items is None else frozenset(items)

        def tables() -> list[pa.Table]:
            return [table for file in self._by_team[team_id] for table in file.read(schema, team_id, wanted)]

        return pa.concat_tables(self._despite_merges(tables) or [schema.empty_table()])

    def items(self, task: str, team_id: str) -> set[int]:
        """The items of the team's rows that were written under a task's name."""

        def found() -> set[int]:
            items: set[int] = set()
            for file in self._by_team[team_id]:
                if file.groups == {(task, team_id)}:
                    items.update(*file.items)
                elif (task, team_id) in file.groups:
                    for rows in file.read(pa.schema(map(self._schema.field, ["task", "item_id"])), team_id, None):
                        items.update(rows.filter(pc.field("task") == task)["item_id"].to_pylist())
            return items

        return self._despite_merges(found)

    def newest_grader(self, task: str, items: Collection[int]) -> int:
        """The highest version of the grader in the rows of these items, or 0. They are likeliest to be under `task`."""

        def newest() -> int:
            versions = {0}
            for file in sorted(self._files, key=lambda file: task not in dict(file.groups)):
                if max(file.graders, default=0) <= max(versions) or not file.row_groups_with(items):
                    continue
                if len(file.graders) == 1:
                    versions |= file.graders
                else:
                    for rows in file.read(pa.schema([self._schema.field("grader")]), None, frozenset(items)):
                        versions.update(rows["grader"].unique().to_pylist())
            return max(versions)

        return self._despite_merges(newest)

    def rows_fitting(self, size: int, team_ids: Iterable[str]) -> int:
        """About how many of these teams' largest rows, replies included, fit in `size` bytes. It reads no file."""
        largest = max((file.row_bytes for team_id in team_ids for file in self._by_team[team_id]), default=1)
        return max(1, int(size / largest))

    def responses(self, team_id: str, rows: pa.Table) -> Iterator[tuple[int, str]]:
        """The `response` of each of these rows, with its position among them, in the order of the files.

        `rows` has the columns `REPLY_KEY`. Only a few megabytes of text are in memory at a time.
        """
        wanted = {key: position for position, key in enumerate(_reply_keys(rows))}
        items, turns = set(rows["item_id"].unique().to_pylist()), rows["turn"].to_numpy()
        while wanted:
            try:
                for file in self._by_team[team_id]:
                    for key, text in _responses_in(file, items, turns, wanted):
                        if key in wanted:  # An interrupted merge leaves copies.
                            yield wanted.pop(key), text
            except Vanished:
                self.refresh()
            else:
                if wanted:
                    raise LogError(f"Files were removed from {self._folder} while it was read. Run the command again.")


def _reply_keys(rows: pa.Table) -> Iterator[tuple[int, ...]]:
    return zip(*(rows[name].to_numpy().tolist() for name in REPLY_KEY), strict=True)


def _responses_in(
    stored: _File, items: Collection[int], turns: np.ndarray, wanted: Collection[tuple[int, ...]]
) -> Iterator[tuple[tuple[int, ...], str]]:
    """The key and the text of each `wanted` reply in a file. Their `items` and `turns` narrow the search."""
    if not (indices := stored.row_groups_with(items)):
        return
    with open_parquet(stored.path) as file:
        for index in indices:
            keys = file.read_row_group(index, REPLY_KEY, use_threads=False)
            near = np.flatnonzero(np.isin(keys["turn"].to_numpy(), turns))
            batches, texts, end = read_batches(file, index, ["response"]), [], 0
            for row, key in zip(near.tolist(), _reply_keys(keys.take(near)), strict=True):
                if key in wanted:
                    while row >= end:
                        texts = next(batches).column(0)
                        end += len(texts)
                    yield key, texts[row - end + len(texts)].as_py()
