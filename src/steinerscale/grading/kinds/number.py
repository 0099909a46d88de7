"""The kinds `number`, whose values are exact, and `estimate`, whose values are compared by their logarithms."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from functools import lru_cache, partial

from steinerscale.core import ONE_ORDER, Item, Question, SimulatedDraw
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import patterns
from steinerscale.grading.kinds import (
    ANSWER_KINDS,
    AnswerKind,
    Judge,
    Rubric,
    accepting,
    numerals,
    reference_key,
    units,
)
from steinerscale.grading.kinds.answer_line import choose_numeral
from steinerscale.grading.kinds.numerals import EXACT, MAX_DIGITS, NUMERAL, Amount, plain_numerals, with_multiple
from steinerscale.grading.prose import LANGUAGES, SCALE, power_of
from steinerscale.grading.result import NOT_POSITIVE, AnswerReader, Form, Reading, Unreadable, Verdict

# The usual answers, which need none of the general reader: "42", "$1,200.50", "42 apples."
_PLAIN_NUMBER = re.compile(
    r"(\$?-?(?:0|[1-9][0-9]{0,17}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5})(?:\.[0-9]{1,15})?)"
    rf"(?: (?!{SCALE}|dozens|{numerals.FRACTION})[a-z]{{3,20}}s)?\.?[ \r*]*"
)
_PLAIN_ESTIMATE = re.compile(r"([0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,9})?)\.?[ \r*]*")
_VAST_EXPONENT = re.compile(
    r"^[^/]*?(?:\d[eE]|(?<![\d.])10\^[{(]?)(?:(?P<minus>[-−])|\+)?(?P<digits>[0-9]{15,30})(?![\d.]\d)"
)
_KEY_DIGITS = Context(prec=12, Emax=MAX_EMAX, Emin=MIN_EMIN)
MULTIPLE = re.compile(rf"(?i:(dozen)s?\b|(?!\w+ths?\b)({SCALE}))")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z(¿])|\n+")
_ASKS = re.compile(r"\b(?:how (?:many|much)|what)\b|[?？]|^\W*(?:find|calculate|compute|determine|estimate)\b", re.I)
_HOW_MANY = "|".join(language.how_many for language in LANGUAGES)
_COUNTS = re.compile(rf"(?i:{_HOW_MANY}|the number of)(?: more| fewer| total| whole| full)? ?{MULTIPLE.pattern}")
_IN = re.compile(
    rf"(?i:(?:^|[(,] ?|(?<!come)(?<!comes)(?<!sold)(?<!result)(?<!results)(?<!packed) )in (?:units of )?)"
    rf"{MULTIPLE.pattern}"
    r"(?= ?[,.?)]|$| of (?:US |U\.S\. )?(?:dollars|euros|pounds|years|people|ton|kilo|km|miles|square|units)\w*)"
)


@ANSWER_KINDS.register
class NumberKind(AnswerKind):
    name = "number"
    instruction = "the answer as a number alone"
    pattern = patterns.NUMBER
    older_patterns = {1: patterns.NUMBER_VERSION_1}  # noqa: RUF012
    whole_reference = False
    readers = ("marked", "pot")
    in_digits = True

    def reader(self, question: Question) -> AnswerReader:
        asked = asked_multiple(question)
        return read_number if asked == 1 else partial(read_number, asked=asked)

    def rubric(self, reference: str, question: Question) -> Rubric:
        read = self.reader(question)
        needed = "Kind number needs one number, such as 42, -0.5 or 3/4."
        return Rubric(read, _number_judge(reference_key(reference, read(reference, Form.ALONE), needed)))


@ANSWER_KINDS.register
class EstimateKind(AnswerKind):
    name = "estimate"
    instruction = "your best estimate as one positive number"
    pattern = patterns.ESTIMATE
    older_patterns = {1: patterns.ESTIMATE_VERSION_1}  # noqa: RUF012
    task_type = "compensatory"
    whole_reference = False
    readers = ("marked", "logcalc", "pot")
    in_digits = True
    approximate = True

    def reader(self, question: Question) -> AnswerReader:
        return partial(_read_estimate, (question.unit or "").strip(), asked_multiple(question))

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
        return Rubric(read, partial(_judge_estimate, reference_key(reference, read(value, Form.ALONE), needed)))

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        exponent, fraction = divmod(_reference_log10(self, item) + draw.log10_error, 1)
        return f"{10**fraction:.3f}e{exponent:.0f}"


@lru_cache(maxsize=1 << 12)
def asked_multiple(question: Question) -> int:
    """12 for "How many dozen eggs?", 10**6 for "in millions" or the unit "million years", and otherwise 1.

    Only the last sentence that asks, and those after it, count: earlier ones tell the story.
    """
    named = MULTIPLE.match(question.unit or "")
    sentences = _SENTENCE_END.split(question.text)
    last = max((at for at, sentence in enumerate(sentences) if _ASKS.search(sentence)), default=len(sentences) - 1)
    for sentence in sentences[last:]:
        named = named or _COUNTS.search(sentence, max(0, sentence.lower().rfind("how many"))) or _IN.search(sentence)
    if not named:
        return 1
    return numerals.DOZEN if named[1] else int(10 ** power_of(named[2]))


def read_number(text: str, form: Form, asked: int = 1) -> Reading | str:
    """The number in the text, or why there is none. `asked` is the question's `asked_multiple`."""
    if plain := _PLAIN_NUMBER.fullmatch(text):
        digits = plain[1].lstrip("$").replace(",", "")
        return Reading(digits if digits.isdigit() else number_key(Decimal(digits)), 0, plain.end(1))
    line = plain_numerals(text)
    try:
        found = with_multiple(choose_numeral(line.text, form), line.text, asked)
    except Unreadable as reason:
        return str(reason)
    return Reading(number_key(found.value), *line.original(found.start, found.end), found.worked)


def number_key(value: Amount) -> str:
    """The one spelling of a value: `42`, `-0.25`, `1/3`, `1e400`."""
    if isinstance(value, Fraction) or value == 0:
        return str(value or 0)
    value = value.normalize(EXACT)
    return f"{value:f}" if -20 < value.adjusted() < 40 else f"{value:e}".replace("+", "")


def _number_judge(wanted: str) -> Judge:
    """Only a reference that is itself a rounded float has a tolerance."""
    if "/" in wanted or _places(Decimal(wanted)) <= 0:
        return accepting(wanted)
    value = _without_float_noise(Decimal(wanted))
    keys, places, digits = (wanted, number_key(value)), _places(value), len(value.as_tuple().digits)
    is_rounded = (places >= 6 and digits >= 4) or (places >= 3 and digits >= 15)
    return lambda key: Verdict(key in keys or (is_rounded and _rounds_alike(key, value)))


def _places(value: Decimal) -> int:
    return -int(value.normalize(EXACT).as_tuple().exponent)


def _without_float_noise(value: Decimal) -> Decimal:
    """The value without floating-point error: 3244047.0999999996 becomes 3244047.1."""
    if abs(value.adjusted()) > 15:
        return value
    nearest = value.to_integral_value()
    if nearest and EXACT.subtract(value, nearest).copy_abs() <= Decimal("1e-9"):
        return nearest
    if len(value.as_tuple().digits) >= 16 and _places(value) >= 4:
        short = value.normalize(Context(prec=15))
        if len(short.as_tuple().digits) > 12:
            short = value.normalize(Context(prec=14))
        if len(short.as_tuple().digits) <= 12:
            return short
    return value


def _rounds_alike(key: str, reference: Decimal) -> bool:
    """Whether both may be roundings of one value, the answer to at least two places and three digits."""
    if abs(reference.adjusted()) > MAX_DIGITS:
        return False
    answer, exact = Fraction(key) if "/" in key else Decimal(key), Fraction(reference)
    slack = max(Fraction(1, 2 * 10 ** _places(reference)), abs(exact) / 10**14)
    if isinstance(answer, Decimal):
        if _places(answer) <= 0 or abs(answer.adjusted()) > MAX_DIGITS:
            return False
        slack += Fraction(1, 2 * 10 ** max(2, _places(answer), 2 - reference.adjusted()))
    return abs(Fraction(answer) - exact) <= slack


def _read_estimate(unit: str, asked: int, text: str, form: Form) -> Reading | str:
    """The value in the text, in `unit` and in the multiple that was `asked` for, or why there is none."""
    try:
        if plain := _PLAIN_ESTIMATE.fullmatch(text):
            return Reading(estimate_key(Decimal(plain[1])), 0, plain.end(1))
        vast = _VAST_EXPONENT.search(text)
        if not vast:
            return _read_quantity(unit, asked, text, form)
        # No Decimal can hold this exponent. The value is read with one of zero, and then it is put back.
        start, end = vast.span("digits")
        reading = _read_quantity(unit, asked, text[:start] + "0" * (end - start) + text[end:], form)
    except Unreadable as reason:
        return str(reason)
    if not reading.start < start < reading.end:
        return reading
    mantissa, _, exponent = reading.key.partition("e")
    shift = -int(vast["digits"]) if vast["minus"] else int(vast["digits"])
    return reading._replace(key=f"{mantissa}e{int(exponent) + shift}")


def _read_quantity(unit: str, asked: int, text: str, form: Form) -> Reading:
    if " " in unit and "**" in unit:
        # Copied from the prompt, the stars of "km **-2" would pass for Markdown.
        text = text.replace(unit, re.sub(r" ?\*\* ?", "^", unit).ljust(len(unit)))
    line = plain_numerals(text)
    found = choose_numeral(line.text, form, rough=True)
    found = with_multiple(found, line.text, asked, "kMB", units.letters_that_are_units(unit))
    value, end = found.value, found.end
    if unit:
        value, end = units.convert(numerals.as_decimal(value), line.text, end, unit, found.money)
    return Reading(estimate_key(value), *line.original(found.start, end), found.worked)


def estimate_key(value: Amount) -> str:
    """A positive value as `4.2e9`."""
    if value <= 0:
        raise Unreadable(NOT_POSITIVE)
    return f"{numerals.as_decimal(value).normalize(_KEY_DIGITS):e}".replace("+", "")


def _log10(key: str) -> tuple[float, int]:
    """A key's logarithm as (fraction, exponent), because one float cannot hold an exponent of twenty digits."""
    mantissa, _, exponent = key.partition("e")
    return math.log10(float(mantissa)), int(exponent)


def _judge_estimate(reference: str, key: str) -> Verdict:
    (wanted_fraction, wanted_exponent), (fraction, exponent) = _log10(reference), _log10(key)
    error = (exponent - wanted_exponent) + (fraction - wanted_fraction)
    return Verdict(abs(error) <= ONE_ORDER, exponent + fraction, error)


@lru_cache(maxsize=64)
def _reference_log10(kind: EstimateKind, item: Item) -> float:
    # The error of the answer 1 is the reference's logarithm, negated.
    return -(kind.rubric(item.reference, item.without_reference).judge("1e0").error or 0.0)


def split_quantity(text: str) -> tuple[str, str | None]:
    """A reference's value and unit, as written: "5L" gives ("5", "L") and "$36" gives ("36", "$")."""
    text = text.strip()
    line = plain_numerals(text)
    match = NUMERAL.search(line.text)
    if not match or line.text[: match.start()].strip(" ~≈+"):
        raise SteinerscaleError(f"{text[:60]!r} is not a number with an optional unit, such as 5e9 or 20 kg.")
    currency, end = match["money"] or "", match.end()
    value = match[0].replace(currency, "", 1).strip()
    if currency:
        try:
            end = with_multiple(numerals.numeral(match), line.text).end
        except Unreadable as reason:
            raise SteinerscaleError(f"{text[:60]!r} cannot be read: {reason}.") from None
        value += line.text[match.end() : end].strip()[:1].upper()  # The "m" of "$5m" is a million.
    rest = text[line.original(0, end)[1] :].strip()
    return value, f"{currency} {rest}".strip() or None
