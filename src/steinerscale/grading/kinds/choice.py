"""Kind `choice`: the label of one option."""

import re
from functools import cached_property
from string import ascii_uppercase

from steinerscale.core import Item, Question, SimulatedDraw
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.kinds import ANSWER_KINDS, AnswerKind, Rubric, accepting, reference_key
from steinerscale.grading.prose import (
    ANSWER_LEAD_IN,
    DECLINING,
    MARKUP,
    Rewriter,
    has_two_cases,
    skip,
    statement_end,
)
from steinerscale.grading.result import NO_VALUE, SEVERAL, AnswerReader, Form, Reading

_plain = Rewriter({MARKUP: "", r"[*${}\"“”]|__": "", r"\\[,;: ]|\s": " ", "−": "-", "。": "."})
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(ord("！"), ord("～") + 1)}

_PLAIN_LABEL = re.compile(r"([A-Z])[.)]?[ \r*]*")
_LEAD_IN = re.compile(
    rf"(?:[ _:]|- |{ANSWER_LEAD_IN}|(?:the )?(?:(?:correct|best) )?(?:option|choice|letter)(?: is)?\b"
    r"|(?:clearly|probably|definitely|still|most likely|likely|either)\b"
    r"|(?-i:\(?X\) ?[-=:]? ?(?=[\w(])|\(?X ?[=:] ?(?=\(?[A-W]\b)))*+",  # the placeholder of "in the form (X)"
    re.IGNORECASE,
)
_LABEL = re.compile(r"(?P<open>[(\[<'‘] ?)?(?P<label>[A-Za-z])(?(open) ?[)\]>'’]|(?![A-Za-zÀ-ÿ\d]|['’]\w|[-.]\w)\)?)")
# The letter of "F = ma", "C > 0" or "E_k" is a symbol.
_FORMULA_GOES_ON = re.compile(r" ?(?:[=<>≤≥≈≠∝∈×·^+/]|\\(?!q?quad|[rR]ightarrow))|_[^\W_]|\([a-z\d][,)]| - \w$")
_BARE = re.compile(r"(?: is (?:the )?(?:correct|right|best)(?: answer| option| choice)?|です)?[\s.,)!_]*")
_AFTER_A_WORD = re.compile(r" (?!(?:because|since|is|as|and|or|not|but|seems|fits)\b)[\w\\]")
_SECOND_LABEL = re.compile(
    r"(?:[ ,(?]|\.(?= or ))*(?:(?i:(?:or|and|maybe|possibly|perhaps)(?: maybe| possibly| perhaps)?(?: option)?) "
    r"|[,/&+] ?| )"
    r"\(?(?P<label>[A-Z]|[b-h])(?:\)|\b(?!['’]| (?!or\b|and\b|depending\b|both\b|are (?:both|correct))[a-z]))"
)
_LATER_LABEL = re.compile(r"(?:\b(?:or|and)|,) (?:\(([A-Z])\)|([A-Z])[).] )")
_NAMED_LABEL = re.compile(
    r"(?:(?i:\b(?:option|choice|letter|is|choose|pick|select|say|with|be|it['’]s)):? |(?=\())"
    r"\(?(?P<label>[A-Z])(?:\)|\b(?!['’]|[-.]\w| (?!because|since|is\b|as\b|or\b|and\b)[a-z]))"
)
_NEGATION = re.compile(r"\b(?:not|neither|nor|except|wrong|incorrect|unlike|than|none)\b|n['’]t\b", re.IGNORECASE)
_BEFORE_THE_TEXT = re.compile(r"[ .:=)(,–—-]*")
_ENDS_AN_OPTION = re.compile(r"\.?,? ?$|[.,;:!]\s| ?\(| [-–—] | (?:because|since|as)\b")


@ANSWER_KINDS.register
class ChoiceKind(AnswerKind):
    name = "choice"
    instruction = "the letter of the right option"
    pattern = "[A-<last label>]"
    whole_reference = False
    has_choices = True

    def reader(self, question: Question) -> AnswerReader:
        choices = question.choices
        if choices and len(choices) > len(ascii_uppercase):
            raise SteinerscaleError(f"A question can have up to 26 options, not {len(choices)}.")
        return _ChoiceReader(tuple(map(str, choices)) if choices else None)

    def rubric(self, reference: str, question: Question) -> Rubric:
        read = self.reader(question)
        needed = "Kind choice needs an option's label (A, B, ...) or its text."
        return Rubric(read, accepting(reference_key(reference, read(reference, Form.ALONE), needed)))

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        if draw.right:
            return item.reference
        keys = _keys(item.choices or tuple("ABCD"))
        wrong = [label for label, key in keys.items() if key != keys.get(item.reference)] or [item.reference]
        return wrong[draw.rank % len(wrong)]


def _comparable(text: str) -> str:
    return " ".join(text.split()).removesuffix(".")


def _keys(choices: tuple[str, ...]) -> dict[str, str]:
    """The key of each label. Options with the same text are one answer, under the first of their labels."""
    texts = [_comparable(choice) for choice in choices]
    return {label: ascii_uppercase[texts.index(text)] for label, text in zip(ascii_uppercase, texts, strict=False)}


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{3,}", text.lower())} - {"the", "and"}


class _ChoiceReader:
    """Reads the option that a line gives: by its label, by its whole text, or as a sentence names it."""

    def __init__(self, choices: tuple[str, ...] | None) -> None:
        self._labels = ascii_uppercase[: len(choices)] if choices else ascii_uppercase
        self._choices = choices or ()
        self._keys = _keys(choices or tuple(ascii_uppercase))

    @cached_property
    def _options(self) -> list[tuple[str, str]]:
        """Labels with their texts, longest first. Most replies give a letter, and never need them."""
        texts = [_comparable(_plain(choice.translate(_HALF_WIDTH)).text) for choice in self._choices]
        options = [(label, text) for label, text in zip(self._labels, texts, strict=False) if text]
        return sorted(options, key=lambda option: -len(option[1]))

    def __call__(self, text: str, form: Form) -> Reading | str:
        if (plain := _PLAIN_LABEL.fullmatch(text)) and plain[1] in self._labels:
            return Reading(self._keys[plain[1]], 0, 1)
        line = _plain(text.translate(_HALF_WIDTH))
        reading = self._read(line.text, form)
        if isinstance(reading, str):
            return reading
        return Reading(self._keys[reading.key], *line.original(*reading.span))

    def _read(self, line: str, form: Form) -> Reading | str:
        start = skip(_LEAD_IN, line)
        label = _LABEL.match(line, start)
        letter = label["label"].upper() if label else ""
        bare = bool(label and _BARE.fullmatch(line, label.end()))
        if label and bare and letter in self._labels:
            return Reading(letter, *label.span("label"))
        for at in dict.fromkeys((len(line) - len(line.lstrip()), start)):
            option = self._option_at(line, at)
            # An option whose text is a letter must not capture "A. something", where A is a label.
            if not option or (label and letter in self._labels and option.end <= label.end()):
                continue
            if form is not Form.ALONE or _BARE.fullmatch(line, option.end):
                return SEVERAL if self._offers_another_option(line, option) else option
        if label and bare:
            return "not an option"
        if label and letter in self._labels:
            reading = self._after_label(line, label, form)
            if reading != NO_VALUE:
                return reading
        return self._in_sentence(line) if form is Form.SENTENCE else NO_VALUE

    def _option_at(self, line: str, start: int) -> Reading | None:
        """The option whose whole text stands at `start`, in its own case if several differ only by that."""
        for fold in (str, str.lower):
            for label, text in self._options:
                words = re.match(r"\S+" + r"\s+\S+" * text.count(" "), line[start:])
                found = fold(" ".join(words[0].split())) if words else ""
                if words and found.startswith(fold(text)):
                    end = start + words.end() - (len(found) - len(text))
                    if _ENDS_AN_OPTION.match(line, end):
                        return Reading(label, start, end)
        return None

    def _offers_another_option(self, line: str, option: Reading) -> bool:
        joint = re.match(r",? \(?(?:(?:or|and)(?: maybe)? )?", line[option.end :])
        other = joint and self._option_at(line, option.end + joint.end())
        return bool(other and other.key != option.key) or has_two_cases(line[option.end :])

    def _after_label(self, line: str, label: re.Match[str], form: Form) -> Reading | str:
        """The label that opens a line, unless what follows makes it one of several, a symbol or a word."""
        letter = label["label"].upper()
        reading = Reading(letter, *label.span("label"))
        option = self._option_at(line, skip(_BEFORE_THE_TEXT, line, label.end()))
        own_text = option if option and self._keys[option.key] == self._keys[letter] else None
        if own_text and _BARE.fullmatch(line, own_text.end):
            return reading
        second = _SECOND_LABEL.match(line, label.end())
        if second and self._keys.get(second["label"].upper(), self._keys[letter]) != self._keys[letter]:
            return SEVERAL
        end = own_text.end if own_text else label.end()
        if has_two_cases(line[end:]):
            return SEVERAL
        is_symbol = len(label[0]) == 1 and not own_text and _FORMULA_GOES_ON.match(line, label.end())
        if is_symbol or (form is Form.ALONE and not self._restates(letter, line[label.end("label") :])):
            return NO_VALUE
        if not own_text:
            could_be_word = label["label"] in "AI" or label["label"].islower()
            if len(label[0]) == 1 and could_be_word and _AFTER_A_WORD.match(line, label.end()):
                return NO_VALUE
            rest = line[label.end() + 1 :]
            later = _LATER_LABEL.search(rest, 0, statement_end(rest) + 2)
            another = later and (later[1] or later[2]) != letter and len(rest[: later.start()].split()) < 5
            if another and not _NEGATION.search(rest):
                return SEVERAL
        return NO_VALUE if re.match(r" is (?:not|wrong|incorrect)", line[label.end() :]) else reading

    def _restates(self, letter: str, rest: str) -> bool:
        """Whether what follows a label is set off as an option's text is, and has only words of that option."""
        own_stems = _stems(dict(self._options).get(letter, rest))
        return rest.startswith((")", ".")) and bool(_stems(rest)) and _stems(rest) <= own_stems

    def _in_sentence(self, line: str) -> Reading | str:
        end = statement_end(line)
        if contrast := re.match(r"(?:[Ii]t is )?[Nn]ot \(?[A-Z]\)?,? but \(?([A-Z])\)?\.?$", line):
            return Reading(contrast[1], *contrast.span(1)) if contrast[1] in self._labels else "not an option"
        if denial := _NEGATION.search(line, 0, end):
            end = denial.start() if line[: denial.start()].endswith(", ") else 0
        statement = line[:end].rstrip(" ,")
        if DECLINING.search(statement):
            return NO_VALUE
        found = [
            Reading(match["label"], *match.span("label"))
            for match in _NAMED_LABEL.finditer(statement)
            if match["label"] in self._labels
        ]
        if found and _SECOND_LABEL.match(statement.replace(")", " "), found[0].end):
            return SEVERAL
        if not found:
            starts = [verb.end() for verb in re.finditer(r"(?i)(?:\b(?:is|are|be|choose|pick)|^the|^an?) ", statement)]
            found = [option for start in starts[:8] if (option := self._option_at(statement, start))]
            if found and self._offers_another_option(statement, found[0]):
                return SEVERAL
        if len({reading.key for reading in found}) > 1:
            return SEVERAL
        return found[0] if found else NO_VALUE
