"""Writing generations while an engine works, and merging their small files so that a crash at any moment loses none."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from steinerscale.hashing import fingerprint
from steinerscale.logs import store
from steinerscale.logs.schema import GENERATIONS, Row
from steinerscale.logs.store import JOURNAL, GroupKey, Journal, Vanished, open_parquet

FLUSH_SECONDS = 10.0
_FLUSH_ROWS, _FLUSH_CHARACTERS = 4096, 8 * 2**20
MIN_FILES_TO_MERGE = 8
"""Fewer small files than this are not worth rewriting."""
# These bound the time and memory of one merge. A file past half of any is left alone.
_MAX_ROWS, _MAX_BYTES, _MAX_UNCOMPRESSED_BYTES = 200_000, 64 * 2**20, 512 * 2**20
# A writer that is alive removes its journal and its temporary files long before.
_JOURNAL_LEFT_AFTER_SECONDS, _TEMPORARY_LEFT_AFTER_SECONDS = 300, 3600


def to_table(rows: Sequence[Row]) -> pa.Table:
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=GENERATIONS)


def write_generations(root: Path, table: pa.Table) -> Path:
    """Add one file to a log. The rows must share a task and a team, and be declared in its catalog."""
    task, team, team_id = (table[name][0].as_py() for name in ("task", "team", "team_id"))
    path = store.group_folder(root, "generations", task, team, team_id) / store.new_file_name()
    store.write_table(path, table)
    return path


class LogWriter:
    """Gets each row onto the disk within `FLUSH_SECONDS`, however long the caller is busy elsewhere."""

    def __init__(self, root: Path, *, journalled: bool = False) -> None:
        """If it is `journalled`, a row survives a kill as soon as it has been added. That is for paid replies."""
        self._root, self._journalled = root, journalled
        self._changed = threading.Condition()
        self._rows: dict[GroupKey, list[Row]] = defaultdict(list)
        self._journals: dict[GroupKey, Journal] = {}
        self._fullness = 0.0
        """What waits to be written, as a share of one file's worth."""
        self._small_files: dict[Path, list[Path]] = defaultdict(list)
        self._closing = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._keep_writing, name="log writer", daemon=True)
        # Apart from the writing, which a slow merge must not hold up.
        self._merger = ThreadPoolExecutor(1, "log merger")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        self.check()

    def add(self, row: Row) -> None:
        group = row.task, row.team_id
        with self._changed:
            self._rows[group].append(row)
            if self._journalled:
                if group not in self._journals:
                    folder = store.group_folder(self._root, "generations", row.task, row.team, row.team_id)
                    self._journals[group] = Journal(folder)
                self._journals[group].add(row._asdict())
            self._fullness += max(1 / _FLUSH_ROWS, len(row.response) / _FLUSH_CHARACTERS)
            if self._fullness >= 1:
                self._changed.notify_all()
            # A disk that cannot keep up slows the run down instead of filling the memory.
            while self._fullness >= 2:
                self.check()
                self._changed.wait(0.1)

    def check(self) -> None:
        """Raise what stopped the writing, so that no more work is done only to be lost."""
        if self._failure:
            raise self._failure

    def _keep_writing(self) -> None:
        is_last = False
        try:
            while not is_last:
                with self._changed:
                    self._changed.wait_for(lambda: self._closing or self._fullness >= 1, FLUSH_SECONDS)
                    is_last, groups, journals = self._closing, self._rows, self._journals
                    self._rows, self._journals, self._fullness = defaultdict(list), {}, 0
                    self._changed.notify_all()
                written = [write_generations(self._root, to_table(groups.pop(key))) for key in list(groups)]
                for journal in journals.values():
                    journal.remove()
                self._merger.submit(self._merge, written, is_last)
        except BaseException as failure:
            self._failure = failure
        finally:
            self._merger.shutdown()

    def _merge(self, written: Sequence[Path], is_last: bool) -> None:
        """Merge this writer's small files wherever it has many, and at the end everywhere."""
        for path in written:
            self._small_files[path.parent].append(path)
        try:
            for paths in self._small_files.values():
                if is_last or (len(paths) >= 2 * MIN_FILES_TO_MERGE and not self._closing):
                    paths[:] = merge(paths)
        except Exception as failure:
            self._failure = self._failure or failure


def merge(paths: Sequence[Path]) -> list[Path]:
    """Merge the small ones among some files of one folder. Returns the files that then hold their rows."""
    merged = []
    for batch in _small_batches(paths):
        # Another job may merge the same files first, and then their rows are in its result.
        with suppress(Vanished, FileNotFoundError):
            merged.append(_rewrite_as_one(batch) if len(batch) > 1 else batch[0])
    return merged


def tidy(folder: Path) -> None:
    """Merge a folder's small files if there are many, and clear up after the jobs that were killed."""
    for path in store.list_files(folder):
        with suppress(Vanished, FileNotFoundError):
            if (path.suffix == JOURNAL and _age(path) > _JOURNAL_LEFT_AFTER_SECONDS) or _needs_splitting(path):
                _rewrite_as_one([path])
    paths = [path for path in store.list_files(folder) if path.suffix != JOURNAL]
    if sum(map(len, _small_batches(paths))) >= MIN_FILES_TO_MERGE:
        merge(paths)
    for temporary in folder.glob(".*.tmp"):
        with suppress(FileNotFoundError):
            if _age(temporary) > _TEMPORARY_LEFT_AFTER_SECONDS:
                temporary.unlink()


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _needs_splitting(path: Path) -> bool:
    """Whether a file has oversized row groups, which a resumed run would unpack again for every few turns."""
    with open_parquet(path) as file:
        # Once rewritten, a file has today's columns, so none is rewritten twice.
        is_older = set(file.schema_arrow.names) < set(GENERATIONS.names)
        return is_older and any(map(store.is_oversized, store.row_groups(file)))


def _fullness(path: Path) -> float:
    """The file's size as a share of the nearest limit on a merged file."""
    with open_parquet(path) as file:
        store.check_format(path, file, GENERATIONS)
        if not set(file.schema_arrow.names) <= set(GENERATIONS.names):
            return 1.0  # A later release added a column, which a merge here would drop.
        rows, size = file.metadata.num_rows, sum(group.total_byte_size for group in store.row_groups(file))
    return max(rows / _MAX_ROWS, path.stat().st_size / _MAX_BYTES, size / _MAX_UNCOMPRESSED_BYTES)


def _small_batches(paths: Sequence[Path]) -> list[list[Path]]:
    """The small ones among the files, in batches that each fit one merged file."""
    batches: list[list[Path]] = []
    room = 0.0
    for path in paths:
        with suppress(Vanished, FileNotFoundError):
            if (fullness := _fullness(path)) < 0.5:
                if fullness > room:
                    batches.append([])
                    room = 1.0
                batches[-1].append(path)
                room -= fullness
    return batches


def _rewrite_as_one(paths: Sequence[Path]) -> Path:
    # Named after its parts, so that two jobs that make the same merge make one file.
    stamp = paths[0].name.split("-")[0].lstrip("_")
    result = paths[0].with_name(f"{stamp}-{fingerprint([path.name for path in paths])}.parquet")
    keep = _first_copies(paths)
    with store.parquet_writer(result, GENERATIONS) as writer:
        for table in _regrouped(paths):
            kept, keep = keep[: len(table)], keep[len(table) :]
            writer.write_table(table if kept.all() else table.filter(kept))
        # Another job has merged some of them meanwhile. Going on would be safe, but would keep their rows twice.
        if not all(path.exists() for path in paths):
            raise Vanished(result)
    for path in paths:
        path.unlink(missing_ok=True)
    # Arrow keeps freed memory for the thread that used it, which would add to every other thread's.
    pa.default_memory_pool().release_unused()
    return result


def _first_copies(paths: Sequence[Path]) -> np.ndarray:
    """A mask over the files' rows that is False for the exact copies that an interrupted merge leaves."""
    schema = pa.schema(map(GENERATIONS.field, ["turn", "agent", "started", "reply_hash", "parents"]))
    tables = []
    for path in paths:
        with open_parquet(path) as file:
            tables.append(store.conform(file.read(schema.names, use_threads=False), schema))
    keys = [column.cast(pa.int64()).fill_null(0).to_numpy() for column in pa.concat_tables(tables).columns]
    order = np.lexsort(keys)
    keep = np.ones(len(order), bool)
    keep[order[1:]] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    return keep


def _regrouped(paths: Sequence[Path]) -> Iterator[pa.Table]:
    """The files' rows with today's columns, in tables of about `ROW_GROUP_BYTES`."""
    pending: list[pa.Table] = []
    for path in paths:
        with open_parquet(path) as file:
            for index in range(file.num_row_groups):
                for batch in store.read_batches(file, index):
                    pending.append(store.conform(pa.table(batch), GENERATIONS))
                    if sum(table.nbytes for table in pending) >= store.ROW_GROUP_BYTES:
                        yield pa.concat_tables(pending)
                        pending = []
    if pending:
        yield pa.concat_tables(pending)
