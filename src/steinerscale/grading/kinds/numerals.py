"""Numbers as people and models write them, read exactly."""

import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import NamedTuple
from unicodedata import normalize

from steinerscale.grading.prose import MARKUP, SCALE, Rewriter, power_of
from steinerscale.grading.result import AMBIGUOUS, MATH_ERROR, TOO_LARGE, Unreadable

Amount = Decimal | Fraction
"""A Decimal, which holds 1e400000 cheaply, unless the digits would never end."""

MAX_DIGITS = 1000
MAX_EXPONENT = 10**15
EXACT = Context(prec=4 * MAX_DIGITS, Emax=MAX_EMAX, Emin=MIN_EMIN)
ROUNDED = Context(prec=40, Emax=MAX_EMAX, Emin=MIN_EMIN)

plain_numerals = Rewriter(
    {
        r"<<[^<>]{0,80}>>": "",  # GSM8K's calculator notes
        r"\{,\}(?:\\!)?|,\\! ?|，(?=\d)": ",",
        r"\^\{?\\circ\}?|\\degree\b": "°",
        r"(?<=[\dA-Za-z)])(?:\*\*| \*\* )(?=[-−(]?\d)": "^",
        MARKUP: "",
        r"\*\*+|__|(?<![\w}])_|_(?![\w{])": "",
        r"\\[,;: ]|\\q?quad|[\t\r\n\u00a0\u2007\u2009\u202f]": " ",
        r"[−–‐‑－]": "-",
        r"\\(?:times|cdot)|[✕·⋅∗]": "×",
        r"\\div": "÷",
        r"\\(?:approx|simeq)|≃": "≈",
        r"\\sim": "~",
        r"\\pm|\+/-": "±",
        r"\\[dt]frac": "\\frac",
        r"\\\$": "$",
        r"\\%": "%",
        r"\\(?:Rightarrow|implies|to)\b|[-=]>|⇒": "→",
        r"<sup>|(?<=\d) to the power (?:of )?|(?<=\b10) to the (?=-?\d+(?:st|nd|rd|th))": "^",
        r" (?=[⁻⁰¹²³⁴-⁹])": "",
        r"</sup>": "",
        r"⁄": "/",
        rf"[。।．]|(?<=\d),(?=\d\d? ?{SCALE})": ".",
        r"(?<=\d) and a half\b": " 1/2",
    }
)

DOZEN = 12
_SCALE_LETTERS = {"k": 3, "K": 3, "M": 6, "B": 9, "T": 12}
_MONEY_LETTERS = _SCALE_LETTERS | {"m": 6, "b": 9, "MM": 6}
_EAST_ASIAN_SCALES = "万萬亿億千百兆만억천백"
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

_DIGITS = (
    r"(?:\d{1,3}(?:[ _'’]\d{3})+(?![\d/])(?:\.\d+)?"
    r"|\d+(?:[.,]\d+)*(?:\.(?=[eE][-+]?\d|\\overline|\\bar))?|(?<![\w.])\.\d+)"
)
_E = r"(?: ?[eE][-+]?\d+)"
_SIGNED = r"[-+]? ?\d+(?:,\d{3})*(?:\.\d+)?"
_POWER = rf"(?: ?\^ ?(?:\{{ ?{_SIGNED} ?\}}|\( ?{_SIGNED} ?\)|{_SIGNED})|[⁻⁺]?[{_SUPERSCRIPTS}]+)"
_TERM = rf"{_DIGITS}(?:{_E}|{_POWER})?"
NUMERAL = re.compile(
    r"(?=[-\d$€£¥₹.\\¼-¾⅐-⅞MmNnUelb])"  # Only for speed: the characters with which one can start.
    rf"(?P<sign>(?<![A-Za-z\d_)%])-|(?:^|(?<=^\$)|(?<== ))- |(?i:minus |negative ))?"
    rf"(?:(?P<money>(?:US)?[$€£¥₹]) ?(?P<late_sign>-)?)?"
    r"(?:(?P<swahili_scale>elfu|laki|[mb]ilioni) )?"
    rf"(?<![\d_^])(?<![A-Za-z])(?:"
    rf"(?:(?P<whole>\d+) ?)?(?:\\frac ?(?P<top>\{{ ?-?{_TERM} ?\}}|\d) ?(?P<bottom>\{{ ?{_TERM} ?\}}|\d)"
    rf"|(?P<vulgar>[¼-¾⅐-⅞]))"
    rf"|(?P<mixed>\d+)(?: | and )(?P<part>\d{{1,3}})/(?P<parts>\d{{1,3}})(?![\d.,]\d|\d)"
    rf"|(?P<term>{_TERM})(?:(?:\\overline|\\bar)\{{(?P<repeating>\d+)\}}| ?/ ?(?P<divisor>{_TERM}))?"
    rf")(?:[ {{}}]*(?:[x×X*]|times)[ {{}}]*(?P<times>10{_POWER}|1{_E}))?"
    # 3万5千 is one number.
    rf"(?P<scale>(?:[ {{}}$-]*+{SCALE})*)(?P<lower_places>(?<=[{_EAST_ASIAN_SCALES}]) ?\d[\d{_EAST_ASIAN_SCALES}]*)?"
)
_SCALE = re.compile(SCALE)
_LETTER = re.compile(r"(?P<gap>[ {]*)(?P<letter>MM|[kKMBTmb])(?![\w^²³-]|[/*×]\w{1,3}\b)")
_DOZENS = re.compile(r"[ {}]+dozens?\b", re.IGNORECASE)
_TERM_PARTS = re.compile(rf"({_DIGITS}|\d+\.)(?: ?[eE](.+)|([ ^⁻⁺{_SUPERSCRIPTS}].*))?")


class Numeral(NamedTuple):
    value: Amount
    start: int
    end: int
    money: bool = False
    scaled: bool = False
    """Whether a word or letter such as "million" or "k" is part of the value."""
    worked: bool = False
    """Whether other numbers come before it on its line, as in a calculation."""


def numeral(match: re.Match[str]) -> Numeral:
    """The value of a match of `NUMERAL`."""
    if len(match[0]) > MAX_DIGITS:
        raise Unreadable(TOO_LARGE)
    value = _magnitude(match)
    if match["times"]:
        value = _multiply(value, _term(match["times"]))
    if scales := match["scale"] or match["swahili_scale"]:
        value = _scaled(value, _SCALE.findall(scales), match)
    if match["sign"] or match["late_sign"]:
        value = _multiply(value, Decimal(-1))
    return Numeral(value, match.start(), match.end(), bool(match["money"]), bool(scales))


def _scaled(value: Amount, scales: list[str], match: re.Match[str]) -> Amount:
    # "4 mil" is a thousand in Spanish and a million in English, and 3万5 is 35,000 or 30,005.
    is_mil = scales == ["mil"] and "." not in match[0] and not match["money"]
    lower_places = match["lower_places"] or ""
    in_characters = re.match("[零一二两三四五六七八九十]", match.string[match.end() :])
    if is_mil or in_characters or (lower_places.strip().isdigit() and len(lower_places) < 3):
        raise Unreadable(AMBIGUOUS)
    if lower_places:
        parts = [Fraction(part) if part.isdigit() else part for part in re.findall(r"\d+|\S", lower_places)]
        return _sum_of_places([_fraction(value), *scales, *parts])
    return _multiply(value, Decimal(f"1e{sum(map(power_of, scales))}"))


def _sum_of_places(parts: list[Fraction | str]) -> Amount:
    """The value of counts and scale words in a row, such as 2, "million", 3, "hundred", 5."""
    groups = [Fraction(0)]  # in falling order of size
    for part in parts:
        if isinstance(part, str):
            scale = Fraction(10) ** power_of(part)
            count = groups.pop()
            while groups and (groups[-1] < scale or not count):
                count += groups.pop()
            groups += [count * scale, Fraction(0)]
        else:
            groups[-1] += part
    return _simplest(sum(groups, Fraction(0)))


def with_multiple(found: Numeral, text: str, asked: int = 1, spaced: str = "", units: str = "") -> Numeral:
    """The numeral with the "dozen" or the scale letter that follows it, counted in the multiple that was `asked` for.

    Asked how many millions, "2.5 million" and "2.5" are both 2.5. A letter counts after a space only in a sum of money
    or if it is one of `spaced`, and never if it is one of `units`.
    """
    if dozens := _DOZENS.match(text, found.end):
        in_all = found._replace(value=_multiply(found.value, Decimal(DOZEN)), end=dozens.end())
        return found if asked == DOZEN else in_all
    suffix = _LETTER.match(text, found.end)
    if suffix and text[found.end - 1].isdigit() and -1000 < found.value < 1000:
        letter = suffix["letter"]
        power = (_MONEY_LETTERS if found.money else _SCALE_LETTERS).get(letter)
        if power and letter not in units and (not suffix["gap"] or found.money or letter in spaced):
            found = found._replace(value=_multiply(found.value, Decimal(10**power)), end=suffix.end(), scaled=True)
    return found._replace(value=divide(found.value, Decimal(asked))) if found.scaled and asked > DOZEN else found


def _magnitude(match: re.Match[str]) -> Amount:
    if match["term"]:
        value = _term(match["term"])
        if match["divisor"]:
            return divide(value, _term(match["divisor"]))
        if match["repeating"]:
            places = len(match["term"].partition(".")[2])
            cycle = Fraction(int(match["repeating"]), 10 ** len(match["repeating"]) - 1)
            return _simplest(_fraction(value) + cycle / 10**places)
        return value
    top, bottom = match["top"] or match["part"], match["bottom"] or match["parts"]
    if match["vulgar"]:
        top, bottom = normalize("NFKC", match["vulgar"]).split("⁄")
    value = divide(_term(top.strip("{ }-")), _term(bottom.strip("{ }")))
    if top.lstrip("{ ").startswith("-"):
        value = _multiply(value, Decimal(-1))
    if whole := match["whole"] or match["mixed"]:
        return _simplest(int(whole) + _fraction(value))
    return value


def _term(text: str) -> Amount:
    """The value of digits that may have an exponent: `1,200`, `1e3` or `2^10`."""
    parts = _TERM_PARTS.fullmatch(text)
    if not parts:
        raise Unreadable(AMBIGUOUS)
    digits, tens, power = parts.groups()
    base = _decimal(digits)
    if not tens and not power:
        return base
    exponent = Decimal(re.sub(r"[\s^{}(),]", "", normalize("NFKC", tens or power)).replace("−", "-"))
    if exponent.copy_abs() > MAX_EXPONENT:
        raise Unreadable(TOO_LARGE)
    if tens:
        return base.scaleb(exponent, EXACT)
    if base == 0:
        raise Unreadable(AMBIGUOUS)
    if base == 10 and exponent == int(exponent):
        return Decimal(f"1e{int(exponent)}")
    if exponent == int(exponent) and len(digits) * abs(int(exponent)) <= MAX_DIGITS:
        return _simplest(Fraction(base) ** int(exponent))
    if len(digits) * abs(int(exponent)) > MAX_EXPONENT:
        raise Unreadable(TOO_LARGE)
    return ROUNDED.power(ROUNDED.plus(base), ROUNDED.plus(exponent))


def _decimal(digits: str) -> Decimal:
    if "," not in digits and digits.count(".") < 2:
        return Decimal(re.sub("[ _'’]", "", digits))
    if re.fullmatch(r"(?!0)(?:\d+(?:,\d{3})+|\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d+)?", digits):
        return Decimal(digits.replace(",", ""))
    # A decimal comma is read only where it can be nothing else.
    if re.fullmatch(r"0,\d+|\d{1,3}(?:\.\d{3})+(?:,\d+)?", digits):
        return Decimal(digits.replace(".", "").replace(",", "."))
    raise Unreadable(AMBIGUOUS)


def _fraction(value: Amount) -> Fraction:
    if isinstance(value, Decimal) and abs(value.adjusted()) > MAX_DIGITS:
        raise Unreadable(TOO_LARGE)
    return Fraction(value)


def _simplest(value: Fraction) -> Amount:
    """The value as a Decimal if its digits end, and otherwise as the Fraction."""
    if max(abs(value.numerator), value.denominator).bit_length() > 4 * MAX_DIGITS:
        raise Unreadable(TOO_LARGE)
    divides_a_power_of_ten = pow(10, value.denominator.bit_length(), value.denominator) == 0
    return EXACT.divide(value.numerator, value.denominator) if divides_a_power_of_ten else value


def _multiply(left: Amount, right: Amount) -> Amount:
    if isinstance(left, Decimal) and isinstance(right, Decimal):
        return EXACT.multiply(left, right)
    return _simplest(_fraction(left) * _fraction(right))


def divide(top: Amount, bottom: Amount) -> Amount:
    if bottom == 0:
        raise Unreadable(MATH_ERROR)
    if any(isinstance(part, Decimal) and abs(part.adjusted()) > MAX_DIGITS for part in (top, bottom)):
        return ROUNDED.divide(as_decimal(top), as_decimal(bottom))
    return _simplest(Fraction(top) / Fraction(bottom))


def as_decimal(value: Amount) -> Decimal:
    return value if isinstance(value, Decimal) else ROUNDED.divide(value.numerator, value.denominator)


_SMALL_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {"a": 1} | {word: value for value, word in enumerate(_SMALL_WORDS.split())}
_WORD_VALUES |= {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
BELOW_100 = (
    rf"(?:(?:{_TENS_WORDS.replace(' ', '|')})(?:[ -](?:{'|'.join(_SMALL_WORDS.split()[1:10])}))?"
    rf"|{_SMALL_WORDS.replace(' ', '|')})\b"
)
FRACTION = r"(?:hal(?:f|ve)|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie)th)"
_IN_WORDS = re.compile(
    rf"(?P<sign>minus |negative )?(?P<half>half )?(?:a(?= {SCALE})|{BELOW_100})"
    rf"(?:[ -]{SCALE}(?:(?:,| and)? {BELOW_100})?)*+"
    rf"(?![ -](?:of|or|to|and|point|quarters?|{FRACTION}s?|(?:hundred|thousand|\w+illion)ths?)\b)",
    re.IGNORECASE,
)


def numeral_in_words(text: str, start: int) -> Numeral | None:
    """Reads "forty-two" or "half a million" at `start`."""
    match = _IN_WORDS.match(text, start)
    if not match:
        return None
    words = re.findall(rf"{SCALE}|[a-z]+", match[0].lower())
    parts = [word if _SCALE.fullmatch(word) else Fraction(_WORD_VALUES.get(word, 0)) for word in words]
    value = _sum_of_places(parts)
    if match["half"]:
        value = divide(value, Decimal(2))
    if match["sign"]:
        value = _multiply(value, Decimal(-1))
    return Numeral(value, *match.span(), scaled=any(isinstance(part, str) for part in parts))


def numbers_in(text: str) -> list[float]:
    """Roughly, the sizes of a text's numbers, in digits or in words below 100."""
    found = re.findall(rf"(\d[\d,]{{0,20}}(?:\.\d{{1,20}})?)|\b({BELOW_100})", text.lower())
    return [
        float(digits.replace(",", "")) if digits else sum(map(_WORD_VALUES.__getitem__, re.split("[ -]", words)))
        for digits, words in found
    ]
