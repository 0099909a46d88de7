"""The options of a multiple-choice question: reading them, finding the right one, and shuffling them."""

import re
from dataclasses import replace
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Literal

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import accepted_answers, join_references
from steinerscale.hashing import fingerprint
from steinerscale.tabular.cells import parse_list
from steinerscale.tabular.spool import SpooledText
from steinerscale.tabular.table import CellError, InputTable, as_list, cell_text

ChoiceReference = Literal["label", "text", "index0", "index1"]
"""How a file says which option is right: its letter, its text, or its position from 0 or from 1."""
Choices = tuple[str, ...]

OPTION_COLUMNS = {letter: (f"option_{letter}", f"choice_{letter}") for letter in ascii_lowercase}
"""Options may have a column each, in place of one `choices` column."""

_LABELLED = re.compile(
    r"""
    [(\[（]?\ ?(?:(?P<letter>[A-Za-z])|(?P<number>\d\d?))
    (?P<mark>
        \ ?[)\]）][.:]? | [、．]
        | \.(?(number)\s|(?![A-Za-z]\.))                    # Not 1.5 or A.D.
        | (?(number)(?!)|(?:\ ?[:：]|\ [-–]\ (?![A-Za-z]\Z)))  # Not 1: 2 or A - B
    )
    \s*+(?!(?:and|or|&)\s+\(\w\)|only\Z|,)                  # Not (1) and (2)
    (?P<text>.+)
    """,
    re.VERBOSE | re.DOTALL,
)
_INITIAL = re.compile(r"[A-Z]\.\s*[^\W\d_]")
_MOST_ROWS_WITH_INITIALS = 20
_LABEL_STYLES = (r"\({}\)", r"{} ?\)", r"{}[.:](?=\s)")

_WORD = re.compile(r"[A-Za-z]+|\d+(?:[.,]\d+)?|[^\W\dA-Za-z]+")
_POINTING_WORDS = frozenset(
    ("both", "neither", "either", "only", "same", "option", "options", "choice", "choices", "answer", "answers")
)
_JOINING_WORDS = _POINTING_WORDS.union(
    ("and", "or", "nor", "but", "not", "all", "none", "of", "the", "except", "as", "is", "are", "above", "together"),
    ("correct", "incorrect", "true", "false", "right", "wrong"),
)
_FORMULA = re.compile(r"[=<>^*\\•→\u2200-\u22ff]")
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi")
_UPWARD = re.compile(r"(?i)\bof (the )?(above|preceding|foregoing)\b|^(all|both|none)( the)? above\b|^(以上|上述)")
_BY_PLACE = re.compile(
    r"\b(first|second|third|last|previous|next|following) (two |three )?(option|choice|answer)s?\b"
    r"|\b(first|last) (two|three)( of the above| only| are \w+)?\W*$|\bof the (below|following)\W*$",
    re.IGNORECASE,
)
_NAMED_OPTION = re.compile(r"\b(?i:option|choice)s? \(?[A-H]\b")


def option_columns(table: InputTable) -> list[str]:
    """The fields that hold the options. Letters count only in an unbroken run from A: a column Q or N is no option."""
    return ["choices"] if "choices" in table else list(takewhile(lambda letter: letter in table, OPTION_COLUMNS))


def read_choices(table: InputTable) -> list[Choices | None]:
    """Each row's options, less labels such as `A) ` since a prompt adds its own. None where the row has no options."""
    cells = table.cells("choices")
    if "choices" not in table:
        columns = [table.columns[letter] for letter in option_columns(table)]
        cells = [list(options) for options in zip(*columns, strict=True)]
    by_row = table.read("choices", _options, None, cells)
    by_row = _take_labels_off(table, _take_labels_off(table, by_row))  # Some files label their options twice.
    if kept := [row for row, options in enumerate(by_row) if options and _may_have_initials(options)]:
        table.notes.append(
            f"Rows whose options keep their A. and B., which may be initials: {len(kept):,}, such as "
            f"{table.places[kept[0]]} of {table.path}. If those are labels, write them as A) and B)."
        )
    return by_row


def _take_labels_off(table: InputTable, by_row: list[Choices | None]) -> list[Choices | None]:
    """Each row's options without their labels, but with what may be initials.

    One row cannot show which `A. Lincoln, B. Franklin` has. But initials seldom run in alphabetical order, so such
    letters are labels where most rows have them, or many.
    """
    bare = table.read("choices", lambda options: options and without_labels(options), None, by_row)
    labelled = {row: options for row, options in enumerate(by_row) if options and options != bare[row]}
    with_full_stops = sum(options[0].startswith("A.") for options in labelled.values())
    if with_full_stops <= max(1, min(len(table) / 2, _MOST_ROWS_WITH_INITIALS)):
        for row, options in labelled.items():
            if _may_have_initials(options):
                bare[row] = options
    return bare


def _options(cell: Any) -> Choices | None:
    if isinstance(cell, str | SpooledText):
        text = cell_text(cell)
        cell = parse_list(text)
        if cell is None:
            cell = _split_cell(text)
    if isinstance(cell, dict):
        in_order = [str(key).upper() for key in cell] == list(ascii_uppercase[: len(cell)])
        cell = list(cell.values()) if in_order else cell.get("text", cell)
    options = [cell_text(entry.get("text", entry) if isinstance(entry, dict) else entry) for entry in as_list(cell)]
    while options and not options[-1]:
        options.pop()
    if len(options) == 1 or len(options) > len(ascii_uppercase):
        raise CellError('must be 2 to 26 options, written as ["red", "green"] or as red|green.')
    if "" in options:
        raise CellError(f"has a gap: option {ascii_uppercase[options.index('')]} is empty.")
    return tuple(options) or None


def _split_cell(text: str) -> list[str]:
    """The options of `red|green`, or of `A) red, B) green`. Those of `A. red, B. green` still have their letters."""
    before, options = split_options(text)
    if before or not options or "|" in text:
        return text.split("|")
    if text.startswith("A.") and all(options):
        return [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
    return options


def _may_have_initials(options: Choices) -> bool:
    """Whether the options start with A., B. and so on, each before a word."""
    letters = "".join(option[0] for option in options if _INITIAL.match(option))
    return len(options) > 1 and letters == ascii_uppercase[: len(options)]


def split_options(text: str) -> tuple[str, list[str]]:
    """What comes before the options at the end of a text, as in `Which? A) red, B) green`, and those options."""
    before, options = text, list[str]()
    for letters in (ascii_uppercase, ascii_lowercase):
        for style in _LABEL_STYLES:
            labels = [rf"(?:^|(?<=[\s,;:])){style.format(letter)}" for letter in letters]
            marks = _labels_in_order(text, labels)
            if len(marks) > 1 and (not options or marks[0].start() > len(before)):
                ends = [*(mark.start() for mark in marks[1:]), len(text)]
                options = [text[mark.end() : end].strip(",; \t\n") for mark, end in zip(marks, ends, strict=True)]
                before = text[: marks[0].start()]
    return before, options


def _labels_in_order(text: str, labels: list[str]) -> list[re.Match[str]]:
    """The last match of the first of these patterns, and then a match of each of the others, until one is missing."""
    marks = list(re.finditer(labels[0], text))[-1:]
    for label in labels[1:]:
        mark = re.compile(label).search(text, marks[-1].end()) if marks else None
        if not mark:
            break
        marks.append(mark)
    return marks


def without_labels(options: Choices) -> Choices:
    """The options less the labels that all of them carry in order, such as `A) ` or `1. `."""
    labelled = [match for option in options if (match := _LABELLED.fullmatch(option))]
    positions = list(map(_labelled_position, labelled))
    if sorted(positions) != list(range(len(options))):
        return options
    if positions != sorted(positions):
        if labelled[0]["mark"].startswith("."):
            return options  # They may be initials, as in C. elegans.
        raise CellError("has its own labels out of order, so a letter could mean two options. Sort them.")
    texts = tuple(match["text"] for match in labelled)
    # "Both 1 and 2" needs its numbers.
    needs_numbers = labelled[0]["number"] and any(_numbers_named(text, len(texts)) for text in texts)
    return options if needs_numbers else texts


def _labelled_position(match: re.Match[str]) -> int:
    return ascii_uppercase.index(match["letter"].upper()) if match["letter"] else int(match["number"]) - 1


def option_position(text: str, choices: Choices | None, form: str) -> int | None:
    """The position from 0 of the option that a number names under `index0` or `index1`, if it names one."""
    whole = text.removesuffix(".0")
    if not whole.isdecimal() or len(whole) > 2:
        return None
    position = int(whole) - 1 if form == "index1" else int(whole)
    return position if 0 <= position < len(choices or ascii_uppercase) else None


def choice_label(reference: str, choices: Choices | None, form: ChoiceReference | None, how: str) -> str:
    """The letter of the right option. Without `form`, a letter is a label and other text is an option's."""
    labels = ascii_uppercase[: len(choices)] if choices else ascii_uppercase
    letter = reference.strip("(). ").upper()
    if form in (None, "label") and len(letter) == 1 and letter in labels:
        return letter
    if form is None and any(option_position(reference, choices, base) is not None for base in ("index0", "index1")):
        raise SteinerscaleError(
            f"the reference '{reference}' could be a position counted from 0 or from 1, or an option's text. "
            f"Say which with {how} index0, index1 or text."
        )
    if form in ("index0", "index1") and (position := option_position(reference, choices, form)) is not None:
        return labels[position]
    if form in (None, "text"):
        for fold in (str, str.casefold):
            matches = [labels[at] for at, option in enumerate(choices or ()) if fold(option) == fold(reference)]
            if len(matches) == 1:
                return matches[0]
    if both := _LABELLED.fullmatch(reference):  # As in "B) green".
        position = _labelled_position(both)
        if choices and 0 <= position < len(choices) and choices[position].casefold() == both["text"].casefold():
            return labels[position]
    raise SteinerscaleError(
        f"the reference '{reference:.60}' does not name exactly one option. "
        f"Write the right option's letter, {labels[0]} to {labels[-1]}."
    )


def shuffle_choices(item: Item, seed: int) -> Item:
    """The item with its options reordered and its reference to match. Check `depends_on_order` first.

    The order comes from hashes of the seed and the texts. So it is the same on every machine, whatever the row's
    place or id, and a corrected reference leaves it alone. Options such as "None of the above" go last.
    """
    options = item.choices or ()
    last = [at for at, option in enumerate(options) if _UPWARD.search(option)]
    order = sorted(
        (at for at in range(len(options)) if at not in last),
        key=lambda at: fingerprint([seed, item.question, options[at], options[:at].count(options[at])]),
    )
    order += last
    right = [ascii_uppercase[order.index(ascii_uppercase.index(label))] for label in accepted_answers(item.reference)]
    return replace(item, choices=tuple(options[at] for at in order), reference=join_references(right))


def depends_on_order(item: Item) -> bool:
    """Whether another order could make the item's key false, because something in it names an option by its place.

    In doubt it says yes, since an item that keeps its order is never wrong for that.
    """
    options = item.choices or ()
    in_question = split_options(item.question)[1]
    repeats_options = len(in_question) == len(options) and (
        all(len(option.strip("().")) == 1 for option in options) or options[0] == in_question[0]
    )
    if repeats_options or _NAMED_OPTION.search(item.question) or _may_have_initials(options):
        return True
    asked = set(_WORD.findall(item.question))
    for at, option in enumerate(options):
        # "All of the above" leaves out what follows it, unless too little is above it for that to be meant.
        stops_short = at >= 2 and not all(map(_UPWARD.search, options[at:])) and not option.lower().startswith("none")
        if _BY_PLACE.search(option) or (stops_short and _UPWARD.search(option)):
            return True
        numbers = _numbers_named(option, len(options))
        if _names_letters(option, at, len(options), asked) or not numbers <= {word.lower() for word in asked}:
            return True
    return False


def _names_letters(option: str, position: int, count: int, asked: set[str]) -> bool:
    """Whether an option names others by letter. `asked` are the question's words, whose letters may be its own."""
    words, labels = _WORD.findall(option), set(ascii_uppercase[:count])
    named = [word for word in words if word.upper() in labels]
    rest = {word.lower() for word in words if word not in named}
    names_itself = ascii_uppercase[position] in map(str.upper, named)
    if not named or (names_itself and not rest & _POINTING_WORDS) or _FORMULA.search(option):
        return False
    if rest <= _JOINING_WORDS:
        return bool(rest) or (len(named) > 1 and bool(re.search("[,&+]", option)))
    # In a longer sentence or another language: two capitals that the question does not explain.
    capitals = {word for word in named if word.isupper()} - asked
    return len(capitals) > 1 or bool(_NAMED_OPTION.search(option))


def _numbers_named(option: str, count: int) -> set[str]:
    """The numbers in an option such as "Both 1 and 2" or "(i) and (iii)". A bare "1 and 2" is taken for values."""
    words = {word.lower() for word in _WORD.findall(option)}
    numbers = words & {*map(str, range(1, count + 1)), *_ROMAN_NUMERALS[:count]}
    points = words & (_POINTING_WORDS - {"only"}) or re.search(r"\(\w+\)", option)
    return numbers if points and words - numbers <= _JOINING_WORDS and len(words) > 1 else set()
