"""Printing text that came from users or models, so that it stays text."""

import io
import re
import sys
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with escape codes and other control characters spelt out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Print a line of a command's result."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print a line about the work, apart from its result."""
    print(printable(text), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def aligned(rows: Sequence[Sequence[str]], names: int) -> list[str]:
    """A table's lines, never cut to a terminal's width. The first `names` columns are set left, and the rest right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="left" if i < names else "right", no_wrap=True) for i in range(len(rows[0])))
    table = Table(*columns, box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    out = io.StringIO()
    Console(file=out, width=100_000, color_system=None, force_jupyter=False, force_terminal=False).print(table)
    return [line.rstrip() for line in out.getvalue().splitlines()]
