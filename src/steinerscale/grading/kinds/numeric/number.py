"""Kind `number`: exact values."""

import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache, partial

from steinerscale.core import Question
from steinerscale.grading.kinds.base import ANSWER_KINDS, AnswerKind, Rubric, accepting, reference_key
from steinerscale.grading.kinds.numeric.answer_line import choose_numeral
from steinerscale.grading.kinds.numeric.numerals import DOZEN, EXACT, MAX_DIGITS, Amount, plain_numerals, with_multiple
from steinerscale.grading.patterns import NUMBER, NUMBER_VERSION_1
from steinerscale.grading.result import AnswerReader, Form, Reading, Unreadable, Verdict
from steinerscale.grading.words import LANGUAGES, SCALE, power_of

# The usual answers, which need none of the general reader: "42", "$1,200.50", "42 apples."
_PLAIN = re.compile(
    r"(\$?-?(?:0|[1-9][0-9]{0,17}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5})(?:\.[0-9]{1,15})?)"
    rf"(?: (?!{SCALE}|dozens)[a-z]{{3,20}}s)?\.?[ \r*]*"
)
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
    pattern = NUMBER
    older_patterns = {1: NUMBER_VERSION_1}  # noqa: RUF012
    whole_reference = False
    readers = ("marked", "pot")
    in_digits = True

    def reader(self, question: Question) -> AnswerReader:
        asked = asked_multiple(question)
        return read_number if asked == 1 else partial(read_number, asked=asked)

    def rubric(self, reference: str, question: Question) -> Rubric:
        read = self.reader(question)
        needed = "Kind number needs one number, such as 42, -0.5 or 3/4."
        return Rubric(read, _judge_against(reference_key(reference, read(reference, Form.ALONE), needed)))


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
    return DOZEN if named[1] else int(10 ** power_of(named[2]))


def read_number(text: str, form: Form, asked: int = 1) -> Reading | str:
    """The number in the text, or why there is none. `asked` is the question's `asked_multiple`."""
    if plain := _PLAIN.fullmatch(text):
        digits = plain[1].lstrip("$").replace(",", "")
        return Reading(digits if digits.isdigit() else canonical(Decimal(digits)), 0, plain.end(1))
    line = plain_numerals(text)
    try:
        found = with_multiple(choose_numeral(line.text, form), line.text, asked)
    except Unreadable as unreadable:
        return unreadable.reason
    return Reading(canonical(found.value), *line.original(found.start, found.end), found.worked)


def canonical(value: Amount) -> str:
    """The one spelling of a value: `42`, `-0.25`, `1/3`, `1e400`."""
    if isinstance(value, Fraction) or value == 0:
        return str(value or 0)
    value = value.normalize(EXACT)
    return f"{value:f}" if -20 < value.adjusted() < 40 else f"{value:e}".replace("+", "")


def parse_key(key: str) -> Amount:
    return Fraction(key) if "/" in key else Decimal(key)


def _judge_against(wanted: str) -> Callable[[str], Verdict]:
    """Only a reference that is itself a rounded float has a tolerance."""
    value = parse_key(wanted)
    if not isinstance(value, Decimal) or _places(value) <= 0:
        return accepting(wanted)
    clean = _without_float_noise(value)
    keys, digits = (wanted, canonical(clean)), len(clean.as_tuple().digits)
    is_rounded = (_places(clean) >= 6 and digits >= 4) or (_places(clean) >= 3 and digits >= 15)
    return lambda key: Verdict(key in keys or (is_rounded and _rounds_alike(parse_key(key), clean)))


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


def _rounds_alike(answer: Amount, reference: Decimal) -> bool:
    """Whether both may be roundings of one value, the answer to at least two places and three digits."""
    if abs(reference.adjusted()) > MAX_DIGITS:
        return False
    exact = Fraction(reference)
    slack = max(Fraction(1, 2 * 10 ** _places(reference)), abs(exact) / 10**14)
    if isinstance(answer, Decimal):
        if _places(answer) <= 0 or abs(answer.adjusted()) > MAX_DIGITS:
            return False
        slack += Fraction(1, 2 * 10 ** max(2, _places(answer), 2 - reference.adjusted()))
    return abs(Fraction(answer) - exact) <= slack
