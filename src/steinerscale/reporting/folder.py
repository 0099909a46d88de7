"""Writing results: nothing stale stays, nothing of the user's is lost, and no spreadsheet runs a CSV file's text."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd

from steinerscale.atomic_files import atomic_file
from steinerscale.errors import SteinerscaleError

MANIFEST = ".steinerscale.json"
KEPT = "kept"

# Spreadsheets skip leading blanks before they look for a formula, and some accept the full-width signs.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def publish(out: Path, files: Mapping[str, bytes], stale: Callable[[str], bool] = lambda name: True) -> list[str]:
    """Write `files`, named relative to `out`, and remove the earlier results that are `stale`.

    A manifest of checksums tells results from the user's files. One of those that is in the way, or a result that
    the user has edited, is moved under `kept/`. Returns a sentence for each such move.
    """
    check_folder(out)
    earlier = _read_manifest(out)
    staying = {name: sums for name, sums in earlier.items() if name not in files and not stale(name)}
    leaving = [name for name in {**earlier, **files} if name not in staying and (out / name).is_file()]
    own = {name for name in leaving if _checksum((out / name).read_bytes()) not in earlier.get(name, ())}
    moves = [_keep(out, name) for name in sorted(own)]
    new = {name: [_checksum(content)] for name, content in files.items()}
    # Both generations are listed until the work is done, so that a later call can clear up after an interruption.
    _write_manifest(out, {name: earlier.get(name, []) + new.get(name, []) for name in {**earlier, **new}})
    for name in set(leaving) - own:
        (out / name).unlink()
    # Each file waits for the disk, and a report has a hundred.
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(_write, [out / name for name in files], files.values()))
    _write_manifest(out, staying | new)
    return moves


def check_folder(out: Path) -> None:
    """Refuse a place that cannot hold results, before any time goes into them."""
    for folder in (*out.parents, out, out / "tables", out / "figures"):
        if folder.is_file():
            raise SteinerscaleError(f"{folder} is a file, so results cannot go there. Name another folder with --out.")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    safe = {}
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if changes := {cell: new for cell in frame[name].dropna().unique() if (new := _defused(cell)) is not cell}:
            safe[name] = frame[name].astype(object).replace(changes)
    # With this line ending the writer also quotes a lone carriage return, which would otherwise start a new row.
    text = frame.assign(**safe).rename(columns=_defused).to_csv(index=False, lineterminator="\r\n")
    return text.encode(errors="backslashreplace")


def write_csv(frame: pd.DataFrame, path: Path) -> Path | None:
    """Write a table without losing what is at `path`.

    An earlier table of the same columns, which the user may have edited, is renamed, and its new name is returned.
    Any other file is refused.
    """
    content, kept = csv_bytes(frame), None
    if path.is_symlink() or path.exists():
        start = b""
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(len(content) + 1)
        if start == content:
            return None
        if not start.startswith(content[: content.index(b"\n") + 1]):
            raise SteinerscaleError(f"{path} exists, and is not an earlier table of this kind. Name another file.")
        kept = next(free for number in count(1) if not (free := path.with_stem(f"{path.stem}.{number}")).exists())
        path.rename(kept)
    _write(path, content)
    return kept


def _defused(cell: object) -> object:
    """A text that a spreadsheet would run, behind the apostrophe that makes it text. Anything else as it is."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _keep(out: Path, name: str) -> str:
    target = next(path for number in count(1) if not (path := out / KEPT / str(number) / name).exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    (out / name).rename(target)
    return f"{out / name} was edited or not written by steinerscale, so it was moved to {target}."


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_manifest(out: Path) -> dict[str, list[str]]:
    path = out / MANIFEST
    if not path.exists():
        return {}
    try:
        listed = {name: list(sums) for name, sums in json.loads(path.read_bytes())["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SteinerscaleError(
            f"{path} is damaged, so earlier results cannot be told from your own files. Name another folder with "
            "--out, or remove that file and the earlier results."
        ) from error
    # A folder may come from someone else, and its manifest has no say over anything outside it.
    return {
        name: sums for name, sums in listed.items() if not Path(name).is_absolute() and ".." not in Path(name).parts
    }


def _write_manifest(out: Path, listed: Mapping[str, list[str]]) -> None:
    _write(out / MANIFEST, json.dumps({"files": listed}, indent=1, sort_keys=True).encode())


def _write(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)
