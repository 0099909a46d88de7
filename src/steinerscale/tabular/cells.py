"""Values that were typed into cells as text: lists, and numbers whose decimal mark may be a comma."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any

from steinerscale.tabular.table import CellError, InputTable, Numeral

Respell = Callable[[str], str]
"""Gives one of a column's texts with a decimal point for a decimal comma, or raises `CellError` if it is ambiguous."""

# A quoted text or the end of a mapping and, if no comma parts it from the next one, the space between them.
_ENTRY_END = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s*+(?=['"{]))?""", re.DOTALL)
_WITH_DECIMAL_COMMA = re.compile(r"^[-+−]?([1-9]\d{0,2}(\.\d{3})+(?![eE])|(\d+|\d{1,3}([.\s]\d{3})+),\d+)(?![\d,.])")
_WITH_DECIMAL_POINT = re.compile(r"[-+−]?([\d,]*\.\d+|\d{1,3}(,\d{3}){2,})(?![\d,.])")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}(?![\d,.eE])")
_TO_POINT = str.maketrans({",": ".", **dict.fromkeys(". \xa0\u202f")})
_NUMBER_OR_PAIR = re.compile(r"[-+−]?\d+,\d+")
_UNSPACED_LIST_OR_POINT = re.compile(r"[^(\[{]*,[^\s\d]|[-+−]?\d+,\d+,|.*\d\.\d")
_SPACED_LIST = re.compile(r"[^(\[{]*, ")


def parse_list(text: str) -> list[Any] | None:
    """The list that JSON, Python or NumPy writes as this text, or None. Nothing in it is executed."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        return json.loads(text, parse_int=Numeral, parse_float=Numeral)
    except (ValueError, RecursionError):
        pass
    # NumPy writes no commas, and Python would join its texts into one.
    text = _ENTRY_END.sub(lambda found: found[1] if found[2] is None else f"{found[1]},", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list) else None


def is_quoted_list(text: str) -> bool:
    """Whether a text starts as a list of quoted texts does. `[1, 2]` may be an interval instead."""
    return bool(re.match(r"""\s*\[\s*['"]""", text))


def _decimal_marks(texts: Iterable[str]) -> tuple[set[str], int, int]:
    """The ambiguous texts, such as 1,250, and the counts of others with a clear decimal comma and a clear point."""
    distinct = {text for text in set(texts) if "," in text or "." in text}
    ambiguous = set(filter(_THOUSANDS_OR_DECIMALS.match, distinct))
    commas = sum(bool(_WITH_DECIMAL_COMMA.match(text)) for text in distinct - ambiguous)
    points = sum(bool(_WITH_DECIMAL_POINT.match(text)) for text in distinct - ambiguous)
    return ambiguous, commas, points


def shows_decimal_comma(references: Iterable[str], answers: Iterable[str]) -> bool:
    """Whether a table of replies uses decimal commas: by its references or, if those are ambiguous, its answers."""
    ambiguous, commas, points = _decimal_marks(references)
    if commas or points or not ambiguous:
        return bool(commas and not points)
    ambiguous, commas, points = _decimal_marks(answers)
    return commas >= max(len(ambiguous), 1) and not points


def number_respeller(table: InputTable, texts: Iterable[str]) -> Respell:
    """How to read a column of numbers.

    `1,250` and `1.250` follow the convention that the column's other numbers show. If they show none, English holds,
    except between semicolons, which spreadsheets use where the decimal mark is a comma.
    """
    ambiguous, commas, points = _decimal_marks(texts)
    has_commas = bool(commas) or (table.decimal_comma and not points)
    if table.delimiter == ";":
        unclear = has_commas == bool(points)
    else:
        unclear = has_commas and (points > 0 or any("." in text for text in ambiguous))

    def respell(text: str) -> str:
        if unclear and text in ambiguous:
            raise CellError(
                f"is {text}, which could have thousands or decimals. Write the column's numbers without thousands "
                "separators, and any three decimals as four (1.2500)."
            )
        return _WITH_DECIMAL_COMMA.sub(lambda found: found[0].translate(_TO_POINT), text) if has_commas else text

    return respell


def formula_respeller(table: InputTable, texts: Collection[str], references: Iterable[str] | None = None) -> Respell:
    """How to read a column of mathematical references, or of answers to `references`.

    `3,5` may be 3.5 or the two values 3 and 5. Between semicolons it is 3.5, and is refused if other references have
    lists or decimal points. Between tabs, a reference is two values if others have those, and is refused otherwise.
    Anywhere else it is two values.
    """
    ambiguous = set(filter(_NUMBER_OR_PAIR.fullmatch, texts))
    if references is None:
        is_english = any(map(_UNSPACED_LIST_OR_POINT.match, texts))
    else:
        is_english = any(map(_SPACED_LIST.match, references))
    if table.delimiter == ";" and ambiguous and not is_english:
        return number_respeller(table, texts)
    if table.delimiter == "\t" and references is None and not is_english:
        ambiguous = {text for text in ambiguous if not _THOUSANDS_OR_DECIMALS.match(text)}
    elif table.delimiter != ";":
        ambiguous = set()

    def respell(text: str) -> str:
        if text in ambiguous:
            one, two = text.replace(",", "."), text.replace(",", ", ")
            raise CellError(f"is {text}, which could be one number or two. Write {one} for one, or '{two}' for two.")
        return text

    return respell
