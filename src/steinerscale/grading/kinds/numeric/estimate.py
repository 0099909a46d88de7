"""Kind `estimate`: positive values of any size, compared by their logarithms."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from functools import lru_cache, partial

from steinerscale.core import ONE_ORDER, Item, Question, SimulatedDraw
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.kinds.base import ANSWER_KINDS, AnswerKind, Rubric, reference_key
from steinerscale.grading.kinds.numeric import units
from steinerscale.grading.kinds.numeric.answer_line import choose_numeral
from steinerscale.grading.kinds.numeric.number import asked_multiple
from steinerscale.grading.kinds.numeric.numerals import (
    NUMERAL,
    Amount,
    Numeral,
    as_decimal,
    divide,
    numeral,
    numeral_in_words,
    plain_numerals,
    with_multiple,
)
from steinerscale.grading.patterns import ESTIMATE, ESTIMATE_VERSION_1
from steinerscale.grading.result import NOT_POSITIVE, AnswerReader, Form, Reading, Unreadable, Verdict

_KEY_DIGITS = Context(prec=12, Emax=MAX_EMAX, Emin=MIN_EMIN)
_PLAIN = re.compile(r"([0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,9})?)\.?[ \r*]*")
_VAST_EXPONENT = re.compile(
    r"^[^/]*?(?:\d[eE]|(?<![\d.])10\^[{(]?)(?:(?P<minus>[-−])|\+)?(?P<digits>[0-9]{15,30})(?![\d.]\d)"
)
_ODDS = re.compile(r" (?:chance )?(?:in|out of) (?:every )?")


@ANSWER_KINDS.register
class EstimateKind(AnswerKind):
    name = "estimate"
    instruction = "your best estimate as one positive number"
    pattern = ESTIMATE
    older_patterns = {1: ESTIMATE_VERSION_1}  # noqa: RUF012
    task_type = "compensatory"
    whole_reference = False
    readers = ("marked", "logcalc", "pot")
    in_digits = True
    approximate = True

    def reader(self, question: Question) -> AnswerReader:
        return partial(read_estimate, (question.unit or "").strip(), asked_multiple(question))

    def rubric(self, reference: str, question: Question) -> Rubric:
        value = reference
        # A reference may bring its own unit. In "5M" the letter is a multiple, as it would be in an answer.
        if not (question.unit or "").strip() and not re.fullmatch(r"\d{1,3}(?:\.\d+)?[kKMBT]", reference):
            value, unit = split_quantity(reference)
            question = question._replace(unit=unit)
            if unit and (unit[0] in "-+*^/=(" or re.match(r"(?:to|or) |\d", unit)):
                value = reference
        read = self.reader(question)
        needed = "Kind estimate needs one positive value, such as 1e9."
        return Rubric(read, partial(_judge, reference_key(reference, read(value, Form.ALONE), needed)))

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        exponent, fraction = divmod(_reference_log10(self, item) + draw.log10_error, 1)
        return f"{10**fraction:.3f}e{exponent:.0f}"


@lru_cache(maxsize=64)
def _reference_log10(kind: EstimateKind, item: Item) -> float:
    # The error of the answer 1 is the reference's logarithm, negated.
    return -(kind.rubric(item.reference, item.without_reference).judge("1e0").error or 0.0)


def estimate_key(value: Amount) -> str:
    """A positive value as `4.2e9`."""
    if value <= 0:
        raise Unreadable(NOT_POSITIVE)
    return f"{as_decimal(value).normalize(_KEY_DIGITS):e}".replace("+", "")


def _log10(key: str) -> tuple[float, int]:
    """A key's logarithm as (fraction, exponent), because one float cannot hold an exponent of twenty digits."""
    mantissa, _, exponent = key.partition("e")
    return math.log10(float(mantissa)), int(exponent)


def _judge(reference: str, key: str) -> Verdict:
    (wanted_fraction, wanted_exponent), (fraction, exponent) = _log10(reference), _log10(key)
    error = (exponent - wanted_exponent) + (fraction - wanted_fraction)
    return Verdict(abs(error) <= ONE_ORDER, exponent + fraction, error)


def read_estimate(unit: str, asked: int, text: str, form: Form) -> Reading | str:
    """The value in the text, in `unit` and in the multiple that was `asked` for, or why there is none."""
    try:
        if plain := _PLAIN.fullmatch(text):
            return Reading(estimate_key(Decimal(plain[1])), 0, plain.end(1))
        vast = _VAST_EXPONENT.search(text)
        if not vast:
            return _read(unit, asked, text, form)
        # No Decimal can hold this exponent. The value is read with one of zero, and then it is put back.
        start, end = vast.span("digits")
        reading = _read(unit, asked, text[:start] + "0" * (end - start) + text[end:], form)
    except Unreadable as unreadable:
        return unreadable.reason
    mantissa, _, exponent = reading.key.partition("e")
    shift = -int(vast["digits"]) if vast["minus"] else int(vast["digits"])
    return (
        reading._replace(key=f"{mantissa}e{int(exponent) + shift}") if reading.start < start < reading.end else reading
    )


def _read(unit: str, asked: int, text: str, form: Form) -> Reading:
    if " " in unit and "**" in unit:
        # Copied from the prompt, the stars of "km **-2" would pass for Markdown.
        text = text.replace(unit, re.sub(r" ?\*\* ?", "^", unit).ljust(len(unit)))
    line = plain_numerals(text)
    found = choose_numeral(line.text, form, bounds=True)
    found = with_multiple(found, line.text, asked, "kMB", units.letters_that_are_units(unit))
    value, end = found.value, found.end
    if value == 1 and (total := _odds(line.text, end)):
        value, end = divide(value, total.value), total.end
    elif unit:
        value, end = units.convert(as_decimal(value), line.text, end, unit, found.money)
    return Reading(estimate_key(value), *line.original(found.start, end), found.worked)


def _odds(line: str, start: int) -> Numeral | None:
    """The 500 of "1 in 500"."""
    odds = _ODDS.match(line, start)
    if not odds:
        return None
    digits = NUMERAL.match(line, odds.end())
    return numeral(digits) if digits else numeral_in_words(line, odds.end())


def split_quantity(text: str) -> tuple[str, str | None]:
    """A reference's value and unit, as written: "5L" gives ("5", "L") and "$36" gives ("36", "$")."""
    text = text.strip()
    line = plain_numerals(text)
    match = NUMERAL.search(line.text)
    if not match or line.text[: match.start()].strip(" ~≈+"):
        raise SteinerscaleError(f"{text[:60]!r} is not a number with an optional unit, such as 5e9 or 20 kg.")
    end = match.end()
    if match["money"]:
        try:
            end = with_multiple(numeral(match), line.text).end
        except Unreadable as unreadable:
            raise SteinerscaleError(f"{text[:60]!r} cannot be read: {unreadable.reason}.") from None
    value = line.text[match.start() : end].replace(match["money"] or "", "", 1).strip()
    if end > match.end():
        value = value[: match.end() - end] + line.text[match.end() : end].strip()[0].upper()
    rest = text[line.original(0, end)[1] :].strip()
    return value, f"{match['money'] or ''} {rest}".strip() or None
