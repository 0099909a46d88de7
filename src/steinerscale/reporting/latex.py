"""Tables as LaTeX floats that need booktabs and tabularx, each in one column of a paper or across both."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

from steinerscale.analysis.replication.verdicts import Judged, tally, tested
from steinerscale.reporting.names import UNFINISHED, one_line, warnings_for
from steinerscale.reporting.view import Entry, Shown, TextTable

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


def table_latex(shown: Shown, table: TextTable) -> str:
    """One float, or several if the rows or the columns would run off a page."""
    view, scopes = shown.view, shown.scopes
    tasks, level = ", ".join(dict.fromkeys(scope.name for scope in scopes)), scopes[0].level
    caption = _in_bold(warnings_for(scopes)) + _breakable(
        f"{view.title}: {tasks}. {view.caption} {table.common} Brackets hold {level * 100:g}% intervals over items."
    )
    notes = _breakable(f"Notes: {'; '.join(table.notes)}.") if table.notes else ""
    first, *rest = _floats(table._replace(rows=[(list(map(_cut, keys)), entries) for keys, entries in table.rows]))
    written = [_written(shown.name, caption, first, notes)]
    for number, content in enumerate(rest, 2):
        written.append(_written(f"{shown.name}--{number}", f"{caption} (Continued.)", content, notes))
    return "\n".join(written)


def findings_latex(findings: Sequence[Judged], *, simulated: bool, unfinished: bool = False) -> str:
    warnings = [UNFINISHED] if unfinished else []
    if simulated:
        warnings.append("The logs hold SIMULATED DATA, which decides no verdict")
    caption = escaped(f"The findings of Fortuna and Bertalanič (arXiv:2609.31563): {tally(findings)}.")
    rows = [["", "Finding", "The paper's figure", "Our verdict"]]
    for judged in tested(findings):
        finding = judged.finding
        rows.append([str(finding.number), _breakable(finding.claim), _breakable(finding.paper), judged.verdict])
    return _written("findings", _in_bold(warnings) + caption, _Float(["r", _WRAPPING, _WRAPPING, "l"], rows, True), "")


def _in_bold(warnings: Sequence[str]) -> str:
    return "".join(f"\\textbf{{{text}.}} " for text in warnings)


def _cut(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[:_LONGEST_LABEL]}…"


def _floats(table: TextTable) -> Iterator[_Float]:
    labels = zip(table.key_headings, *(keys for keys, _ in table.rows), strict=True)
    numbers = zip(table.headings, *(entries for _, entries in table.rows), strict=True)
    widths = [max(map(_printed_width, column)) for column in labels]
    # The room that is left for the labels, since numbers cannot wrap.
    room = _COLUMN - sum(_numbers_width(*column) for column in numbers) - _BETWEEN_COLUMNS * (len(widths) - 1)
    least = sum(min(width, _NARROWEST_WRAPPED) for width in widths)
    if wide := least > room or sum(widths) > 2 * room:
        room += _PAGE - _COLUMN
    if least > room and (half := len(table.headings) // 2):
        for part in (slice(half), slice(half, None)):
            rows = [(keys, entries[part]) for keys, entries in table.rows]
            yield from _floats(table._replace(headings=table.headings[part], rows=rows))
        return
    wraps, wrapped_width = _wrapping(widths, room)
    columns = [_WRAPPING if wrap else "l" for wrap in wraps] + ["c"] * len(table.headings)
    page, used = [[*map(_breakable, table.key_headings), *map(_stacked, table.headings)]], 0
    for keys, entries in table.rows:
        # A fifth more, for the ragged ends of lines.
        wrapped = (math.ceil(1.2 * _printed_width(key) / wrapped_width) for key in compress(keys, wraps))
        lines = max([2 if any(entry.interval for entry in entries) else 1, *wrapped])
        if used and used + lines > _LINES_PER_PAGE:
            yield _Float(columns, page, wide)
            page, used = page[:1], 0
        page.append([*map(_breakable, keys), *map(_number, entries)])
        used += lines
    yield _Float(columns, page, wide)


def _numbers_width(heading: str, *entries: Entry) -> float:
    """An interval is set a size smaller."""
    widths = [max(_printed_width(entry.value), _printed_width(entry.interval) * 8 / 9) for entry in entries]
    return _BETWEEN_COLUMNS + max(*map(_printed_width, _heading_lines(heading)), *widths)


def _wrapping(widths: Sequence[float], room: float) -> tuple[list[bool], float]:
    """Which columns of labels must wrap to fit the room, and the width that tabularx then gives each of those."""
    left = sorted(widths)
    while left and left[0] <= max(room / len(left), _NARROWEST_WRAPPED / 2):
        room -= left.pop(0)
    return [width in left for width in widths], max(room / max(len(left), 1), _NARROWEST_WRAPPED / 3)


def _written(name: str, caption: str, content: _Float, notes: str) -> str:
    # The first cell is in braces, because after a rule or a row's end TeX takes a leading [, ( or * for an option.
    heading, *body = (" & ".join([f"{{{first}}}", *rest]) + r" \\" for first, *rest in content.rows)
    # In a paper of one column, table* is the same as table.
    float_name = "table*" if content.wide else "table"
    tabular, width = ("tabularx", r"{\linewidth}") if _WRAPPING in content.columns else ("tabular", "")
    lines = [
        "% Written by steinerscale. Needs \\usepackage{booktabs,tabularx}.",
        rf"\begin{{{float_name}}}[htbp]",
        r"\centering\setlength{\belowcaptionskip}{6pt}\setlength{\emergencystretch}{4em}",
        f"\\caption{{{caption}}}",
        f"\\label{{tab:{name}}}",
        r"\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{{tabular}}}{width}{{@{{}}{''.join(content.columns)}@{{}}}}",
        r"\toprule",
        heading,
        r"\midrule",
        "\n\\addlinespace[2pt]\n".join(body),
        r"\bottomrule",
        rf"\end{{{tabular}}}",
    ]
    if notes:
        lines.append(rf"\par\smallskip{{\scriptsize {notes}\par}}")
    return "\n".join([*lines, rf"\end{{{float_name}}}", ""])


def _heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, _HEADING_CHARACTERS, break_long_words=False)


def _stacked(heading: str) -> str:
    lines = r"\\".join(map(escaped, _heading_lines(heading)))
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{lines}\end{{tabular}}"


def _number(entry: Entry) -> str:
    value, interval = (re.sub(r"(?<!e)([+-])", r"$\1$", text) for text in (entry.value, entry.interval))
    if not interval:
        return value or "--"
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{{\scriptsize {interval}}}\end{{tabular}}"


def escaped(text: str) -> str:
    """Any text as LaTeX that prints it, under pdfLaTeX and without packages."""
    text, pieces = one_line(text), []
    for character, following in zip(text, text[1:] + " ", strict=False):
        pieces.append(_character(character))
        if character == following and character in "-',":
            pieces.append("{}")  # TeX would join the two into a dash or a quotation mark.
    return "".join(pieces)


@lru_cache(maxsize=4096)
def _breakable(text: str) -> str:
    """The escaped text, with places where a long label may be broken: at its punctuation, or anywhere if it must be."""
    return " ".join(escaped(word) if _PLAIN.fullmatch(word) else _broken(word) for word in one_line(text).split(" "))


def _broken(word: str) -> str:
    *pieces, last = _PIECE.findall(word)
    breaks = (escaped(piece) + (r"\allowbreak{}" if piece[-1] in "/,_=-" else r"\penalty9000{}") for piece in pieces)
    return "".join(breaks) + escaped(last)


@lru_cache(maxsize=4096)
def _printed_width(text: str) -> float:
    """A generous width in points, for Computer Modern in `\\footnotesize` of an 11-point paper."""
    return sum(map(_character_width, one_line(text)))


@cache
def _character_width(character: str) -> float:
    if "U+" in _character(character):
        return 44
    narrow = {".,:;'![]ijl": 2.6, " ": 3.1, "()": 3.6, "0123456789acefgorstz": 4.7, "vxy": 4.9, "bdhknpqu": 5.2}
    other = 7.8 if character.isascii() and character not in "MW" else 9.6
    return next((width for characters, width in narrow.items() if character in characters), other)


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[U+{ord(character):04X}]}}"
