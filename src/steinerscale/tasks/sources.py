"""A benchmark's file: finding it in the data folders, downloading it if it is missing, and checking its content."""

import csv
import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from steinerscale.core import Item, Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.tabular.reading import parquet_records
from steinerscale.terminal import note

Subjects = Sequence[str] | None
Loaded = tuple[list[Item], list[str]]
"""Items, and notes for the user."""

DATA_VARIABLE = "STEINERSCALE_DATA"
_TIMEOUT_SECONDS = (5, 30)  # To connect, and between bytes: a compute node's firewall drops packets silently.


def packaged_data(name: str) -> Path:
    """A file of the repository's `data/` folder, which the wheel carries inside the package."""
    package = Path(__file__).parents[1]
    installed = package / "data"
    return (installed if installed.is_dir() else package.parents[1] / "data") / name


def data_folders() -> list[Path]:
    """Where files are looked for: `STEINERSCALE_DATA` if it is set, then the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steinerscale"
    chosen = os.environ.get(DATA_VARIABLE)
    return [Path(chosen).expanduser().absolute(), cache] if chosen else [cache]


def find(*names: str) -> Path | None:
    """The first of these files that exists in a data folder."""
    paths = (folder / name for folder in data_folders() for name in names)
    return next((path for path in paths if path.is_file()), None)


def download_target(name: str) -> Path:
    """Where to save a download: the data folder or, if that is read-only, the user's cache."""
    targets = [folder / name for folder in data_folders()]
    return next((path for path in targets if _writable(path.parent)), targets[0])


def _writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


@dataclass(frozen=True)
class Source:
    """A file at a pinned address."""

    name: str
    """Its path within the data folder."""
    url: str
    sha256: str
    other_names: tuple[str, ...] = ()
    """Where the same benchmark may lie in another layout."""

    def obtain(self) -> Path:
        return find(self.name, *self.other_names) or self._download()

    def is_pinned_file(self, path: Path) -> bool:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest() == self.sha256

    def check_content(self, path: Path, items: list[Item], digest: str) -> None:
        """Refuse a cut, edited or reordered copy, whose scores would pass for the benchmark's."""
        content = [(item.id, item.question, item.reference, item.choices, item.unit, *item.steps) for item in items]
        if sha256(json.dumps(content).encode()).hexdigest()[:16] != digest and not self.is_pinned_file(path):
            raise SteinerscaleError(f"{path}: its {len(items):,} items are not exactly the published ones.")

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Within this block, an error in a copy of the file gets advice on how to mend it. Other exceptions pass."""
        fix = (
            f"Delete the file, and {self.url} will be downloaded in its place. "
            "To run a set of your own, give the task a `path` and a `kind`."
        )
        try:
            yield
        except SteinerscaleError as error:
            raise SteinerscaleError(f"{error} {fix}") from None
        except (ValueError, csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
            if self.is_pinned_file(path):
                raise
            cause = str(error)
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                cause = ": ".join(map(str, [*first["loc"][:1], first["msg"]]))
            raise SteinerscaleError(f"{path} is not laid out as the published file is ({cause}). {fix}") from None

    def _download(self) -> Path:
        import pooch

        target = download_target(self.name)
        by_hand = (
            f"Run `steinerscale fetch` on your study where there is a network, or save {self.url} as {target}. "
            f"{DATA_VARIABLE} names the data folder."
        )
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise SteinerscaleError(f"{self.name} is missing, and HF_HUB_OFFLINE forbids downloads. {by_hand}")
        note(f"Downloading {self.url}")
        pooch.get_logger().setLevel("WARNING")
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            pooch.retrieve(self.url, f"sha256:{self.sha256}", target.name, target.parent, downloader=downloader)
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason = f"HTTP {status}" if status else error.strerror or type(error).__name__
            raise SteinerscaleError(f"{self.name} could not be downloaded ({reason}). {by_hand}") from None
        except ValueError:
            raise SteinerscaleError(
                f"The download of {self.name} does not have the pinned checksum, so it was discarded. "
                f"A proxy may have answered in the publisher's place. {by_hand}"
            ) from None
        # The temporary file was private, but a data folder is often shared by a group.
        target.chmod(target.parent.stat().st_mode & 0o666)
        return target


def records(path: Path) -> list[Any]:
    """The records of a benchmark's file, with numbers as they were written."""
    if path.suffix == ".parquet":
        return [record for _, record in parquet_records(path)]
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if path.suffix == ".json":
        return list(json.loads(content, parse_int=str))
    return [json.loads(line, parse_int=str) for line in content.splitlines() if line.strip()]


class Record(BaseModel, defer_build=True):
    """One record of a benchmark's file. A subclass declares the fields that it reads."""

    def item(self, position: int) -> Item:
        """Its item, given its position in the file. Raises `ValueError` if a field's value makes no sense."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Published(Source):
    """A benchmark that is one file of records."""

    kind: Kind
    record: type[Record]
    digest: str
    """A hash of all its items, by which a copy in another layout is recognised."""
    subsets: tuple[str, ...] = ()
    finish: Callable[[list[Item]], Loaded] = lambda items: (items, [])

    def files(self, subjects: Subjects) -> list[Path]:
        """The files that the items come from, downloaded if need be."""
        return [self.obtain()]

    def load(self, subjects: Subjects) -> Loaded:
        path = self.obtain()
        with self.reading(path):
            items = [self.record.model_validate(fields).item(position) for position, fields in enumerate(records(path))]
            self.check_content(path, items, self.digest)
        return self.finish(items)


@dataclass(frozen=True)
class Sample:
    """A small model-written set that ships with the package."""

    kind: Kind
    file_name: str
    subsets: tuple[str, ...] = ()

    def files(self, subjects: Subjects) -> list[Path]:
        return [packaged_data(self.file_name)]

    def load(self, subjects: Subjects) -> Loaded:
        return [
            Item(record["id"], self.kind, record["question"], record["reference"], unit=record.get("unit") or None)
            for record in records(packaged_data(self.file_name))
        ], []
