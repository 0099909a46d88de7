"""Tables as LaTeX floats that need booktabs and tabularx, each in one column of a paper or across both."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

from steinerscale.analysis.replication.verdicts import Judged
from steinerscale.analysis.scopes import Scope
from steinerscale.reporting.names import SIMULATED, UNFINISHED, one_line
from steinerscale.reporting.text.verdicts import tally, tested
from steinerscale.reporting.view import TextTable, View

_WRAPPING = r">{\raggedright\arraybackslash}X"
_COLUMN, _PAGE = 215, 395
"""In points, a little under the narrowest that are usual: one column of two, and the text's full width."""
_BETWEEN_COLUMNS = 6
_NARROWEST_WRAPPED = 60
_HEADING_CHARACTERS = 10
_LINES_PER_PAGE = 44
_LONGEST_LABEL = 200

_SPECIAL = {
    **{char: "\\" + char for char in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "×": r"$\times$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327\u030a", "`'^~\"vcr", strict=True))
# Words of prose, and labels whose parts between hyphens are short.
_PLAIN = re.compile(r"\W?[A-Za-z][a-zà-ž']{0,14}\W{0,2}|([!-,.-~]{1,9}-)*[!-,.-~]{0,9}")
_PIECE = re.compile(r"[A-Za-z0-9.]{1,8}[/,_=-]?|.")


class _Float(NamedTuple):
    columns: list[str]
    rows: list[list[str]]
    """The headings come first."""
    wide: bool


def table_latex(name: str, view: View, table: TextTable, scopes: Sequence[Scope]) -> str:
    """One float, or several if the rows or the columns would run off a page."""
    tasks, level = ", ".join(dict.fromkeys(scope.name for scope in scopes)), scopes[0].level
    caption = _warning(UNFINISHED, any(scope.unfinished for scope in scopes)) + _warning(SIMULATED, scopes[0].simulated)
    caption += breakable(
        f"{view.title}: {tasks}. {view.caption} {table.common} Brackets hold {level * 100:g}% intervals over items."
    )
    notes = breakable(f"Notes: {'; '.join(table.notes)}.") if table.notes else ""
    first, *rest = _floats(table._replace(rows=[(list(map(_cut, keys)), entries) for keys, entries in table.rows]))
    written = [_written(name, caption, first, notes)]
    for number, content in enumerate(rest, 2):
        written.append(_written(f"{name}--{number}", f"{caption} (Continued.)", content, notes))
    return "\n".join(written)


def _warning(text: str, due: bool) -> str:
    return f"\\textbf{{{text}.}} " if due else ""


def _cut(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[:_LONGEST_LABEL]}…"


def _floats(table: TextTable) -> Iterator[_Float]:
    labels = zip(table.key_headings, *(keys for keys, _ in table.rows), strict=True)
    widths = [max(map(printed_width, column)) for column in labels]
    least = sum(min(width, _NARROWEST_WRAPPED) for width in widths)
    room = _COLUMN - _numbers_width(table) - _BETWEEN_COLUMNS * (len(widths) - 1)
    if wide := least > room or sum(widths) > 2 * room:
        room += _PAGE - _COLUMN
    if least > room and (half := len(table.headings) // 2):
        for part in (slice(half), slice(half, None)):
            rows = [(keys, entries[part]) for keys, entries in table.rows]
            yield from _floats(table._replace(headings=table.headings[part], rows=rows))
        return
    wraps, wrapped_width = _wrapping(widths, room)
    columns = [_WRAPPING if wrap else "l" for wrap in wraps] + ["c"] * len(table.headings)
    page, used = [[*map(breakable, table.key_headings), *map(_stacked, table.headings)]], 0
    for keys, entries in table.rows:
        # A fifth more, for the ragged ends of lines.
        wrapped = (math.ceil(1.2 * printed_width(key) / wrapped_width) for key in compress(keys, wraps))
        lines = max([1 + any(entry.interval for entry in entries), *wrapped])
        if used and used + lines > _LINES_PER_PAGE:
            yield _Float(columns, page, wide)
            page, used = page[:1], 0
        page.append([*map(breakable, keys), *(_number(entry.value, entry.interval) for entry in entries)])
        used += lines
    yield _Float(columns, page, wide)


def _numbers_width(table: TextTable) -> float:
    """The width of the columns of numbers, which cannot wrap."""
    return sum(
        _BETWEEN_COLUMNS
        + max(
            *map(printed_width, _heading_lines(heading)),
            *(max(printed_width(entry.value), printed_width(entry.interval) * 8 / 9) for entry in entries),
        )
        for heading, *entries in zip(table.headings, *(entries for _, entries in table.rows), strict=True)
    )


def _wrapping(widths: Sequence[float], room: float) -> tuple[list[bool], float]:
    """Which columns of labels must wrap to fit the room, and the width that tabularx then gives each of those."""
    left = sorted(widths)
    while left and left[0] <= max(room / len(left), _NARROWEST_WRAPPED / 2):
        room -= left.pop(0)
    return [width in left for width in widths], max(room / max(len(left), 1), _NARROWEST_WRAPPED / 3)


def findings_latex(findings: Sequence[Judged], *, simulated: bool, unfinished: bool = False) -> str:
    caption = _warning(UNFINISHED, unfinished)
    caption += _warning("The logs hold SIMULATED DATA, which decides no verdict", simulated)
    caption += escaped(f"The findings of Fortuna and Bertalanič (arXiv:2609.31563): {tally(findings)}.")
    rows = [["", "Finding", "The paper's figure", "Our verdict"]] + [
        [str(judged.finding.number), *map(breakable, (judged.finding.claim, judged.finding.paper, judged.verdict))]
        for judged in tested(findings)
    ]
    return _written("findings", caption, _Float(["r", _WRAPPING, _WRAPPING, "l"], rows, wide=True), "")


def _written(name: str, caption: str, content: _Float, notes: str) -> str:
    columns, (heading, *body), wide = content.columns, map(_row, content.rows), content.wide
    # In a paper of one column, table* is the same as table.
    float_name = "table*" if wide else "table"
    tabular, width = ("tabularx", r"{\linewidth}") if _WRAPPING in columns else ("tabular", "")
    lines = [
        "% Written by steinerscale. Needs \\usepackage{booktabs,tabularx}.",
        rf"\begin{{{float_name}}}[htbp]",
        r"\centering\setlength{\belowcaptionskip}{6pt}\setlength{\emergencystretch}{4em}",
        f"\\caption{{{caption}}}",
        f"\\label{{tab:{name}}}",
        r"\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{{tabular}}}{width}{{@{{}}{''.join(columns)}@{{}}}}",
        r"\toprule",
        heading,
        r"\midrule",
        "\n\\addlinespace[2pt]\n".join(body),
        r"\bottomrule",
        rf"\end{{{tabular}}}",
        *([rf"\par\smallskip{{\scriptsize {notes}\par}}"] if notes else []),
        rf"\end{{{float_name}}}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    # In braces, because after a rule or a row's end TeX takes a leading [, ( or * for an option.
    first, *rest = cells
    return " & ".join([f"{{{first}}}", *rest]) + r" \\"


def _heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, _HEADING_CHARACTERS, break_long_words=False)


def _stacked(heading: str) -> str:
    lines = r"\\".join(map(escaped, _heading_lines(heading)))
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{lines}\end{{tabular}}"


def _number(value: str, interval: str) -> str:
    value, interval = (re.sub(r"(?<!e)([+-])", r"$\1$", text) for text in (value, interval))
    if not interval:
        return value or "--"
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{{\scriptsize {interval}}}\end{{tabular}}"


def escaped(text: str) -> str:
    """Any text as LaTeX that prints it, under pdfLaTeX and without packages."""
    return _escaped(one_line(text))


@lru_cache(maxsize=4096)
def breakable(text: str) -> str:
    """The escaped text, with places where a long label may be broken: at its punctuation, or anywhere if it must be."""
    return " ".join(_escaped(word) if _PLAIN.fullmatch(word) else _broken(word) for word in one_line(text).split(" "))


def _broken(word: str) -> str:
    *pieces, last = _PIECE.findall(word)
    breaks = (_escaped(piece) + (r"\allowbreak{}" if piece[-1] in "/,_=-" else r"\penalty9000{}") for piece in pieces)
    return "".join(breaks) + _escaped(last)


@lru_cache(maxsize=4096)
def printed_width(text: str) -> float:
    """A generous width in points, for Computer Modern in `\\footnotesize` of an 11-point paper."""
    return sum(map(_width, one_line(text)))


@cache
def _width(character: str) -> float:
    if "U+" in _character(character):
        return 44
    if character in " .,:;'!()[]ijl":
        return 3.1 if character == " " else 2.6 + (character in "()")
    if character.isdigit() or (character.islower() and character.isascii() and character not in "mw"):
        return 5.2 if character in "bdhknpqu" else 4.9 if character in "vxy" else 4.7
    return 7.8 if character.isascii() and character not in "MW" else 9.6


def _escaped(text: str) -> str:
    return "".join(_apart(text))


def _apart(text: str) -> Iterator[str]:
    """The characters, with a group between two that TeX would join into a dash or a quotation mark."""
    for character, following in zip(text, text[1:] + " ", strict=False):
        yield _character(character)
        if character == following and character in "-',":
            yield "{}"


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[U+{ord(character):04X}]}}"
