"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from steinerscale.errors import LogError


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file that gets its name only once all of it is on the disk."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with explained_write_errors(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        # Some network file systems cannot sync a folder. Their renames are synchronous anyway.
        with suppress(OSError), ExitStack() as stack:
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            os.fsync(folder)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def explained_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LogError(
            f"Cannot write to {folder}: {error.strerror or error}. What the log already holds is intact. "
            "Free some space or get write access, then run the same command again."
        ) from error
