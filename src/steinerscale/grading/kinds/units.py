"""Converts an estimate to its reference's unit.

Pint supplies the sizes, but is asked only about the words listed here. Left to itself it reads "pins" as
pico-inches, "bags" as 94 lb each and "degree C" as degree times coulomb.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

from steinerscale.grading.kinds.numerals import ROUNDED
from steinerscale.grading.prose import skip
from steinerscale.grading.result import Unreadable

_WRONG_UNIT = "incompatible unit"
_SYMBOLS = (
    "m km cm mm µm nm in ft yd mi ly au pc kpc Mpc Å ha L mL µL kL ML dL cL cc gal g kg mg µg ng t lb oz "
    "s ms µs ns min h hr d yr Hz kHz MHz GHz THz N kN MN lbf J mJ kJ MJ GJ TJ PJ EJ eV keV MeV GeV TeV cal kcal "
    "Wh kWh MWh GWh TWh BTU W mW kW MW GW TW PW hp Pa hPa kPa MPa GPa atm psi mmHg mph kph K mol mmol M mM µM nM "
    "V mV kV mA mAh Ah B kB MB GB TB PB EB ZB KiB MiB GiB TiB rad tsp tbsp qt GL ZJ pg fs"
)
_NAMES = (
    "meter metre inch foot yard mile micron angstrom parsec acre hectare liter litre gallon quart pint cup "
    "teaspoon tablespoon gram tonne ton pound ounce second minute hour day week month year decade century "
    "millennium hertz newton dyne joule erg calorie electronvolt watt horsepower pascal bar atmosphere torr knot "
    "kelvin mole molar volt ampere coulomb ohm tesla byte bit radian degree"
)
_PREFIX = "(?:femto|pico|nano|micro|milli|centi|deci|kilo|mega|giga|tera|peta|exa|zetta|yotta)?"
_NAME = re.compile(rf"({_PREFIX}(?:{_NAMES.replace(' ', '|')}))(?:e?s)?")
_SPELLINGS = {symbol: symbol for symbol in _SYMBOLS.split()} | {
    "feet": "foot", "centuries": "century", "millennia": "millennium", "sec": "s", "secs": "s", "mins": "min",
    "hrs": "h", "yrs": "yr", "lbs": "lb", "kgs": "kg", "kms": "km", "kilos": "kg", "gals": "gal", "um": "µm",
    "ug": "µg", "amp": "ampere", "amps": "ampere", "kmh": "kph", "kmph": "kph", "btus": "BTU", "deg": "degree",
    "°": "degree", "lightyear": "ly", "lightyears": "ly", "kt": "kilotonne", "Mt": "megatonne", "Gt": "gigatonne",
    "kiloton": "kilotonne", "megaton": "megatonne", "gigaton": "gigatonne", "Mb": "megabit", "Gb": "gigabit",
    "Myr": "megayear", "Gyr": "gigayear", "sqft": "ft**2", "sqm": "m**2", "sqkm": "km**2", "rpm": "1/min",
    "bpm": "1/min", "mpg": "mi/gal", "bps": "bit/s", "kbps": "kilobit/s", "Mbps": "megabit/s",
    "Gbps": "gigabit/s", "barrel": "oil_barrel", "barrels": "oil_barrel", "l": "L", "ltr": "L", "mt": "tonne",
    "MT": "tonne", "kilo": "kg", "gm": "g", "kcals": "kcal", "wk": "week", "wks": "week", "mo": "month",
}  # fmt: skip
# "KWH" and "gb" are clear in any case. "mw" is not, and a single letter never is.
_CASES = Counter(spelling.lower() for spelling in _SPELLINGS)
_ANY_CASE = {
    spelling.lower(): name
    for spelling, name in _SPELLINGS.items()
    if len(spelling) > 1 and _CASES[spelling.lower()] == 1
} | {"ml": "mL", "mb": "MB", "gb": "GB"}
_PHRASES = {
    r"(?:(?:°|º|deg(?:rees?)?) ?)?(?:celsius|centigrade)|(?:°|º|deg(?:rees?)?) ?C|℃": "degC",
    r"(?:(?:°|º|deg(?:rees?)?) ?)?fahrenheit|(?:°|º|deg(?:rees?)?) ?F|℉": "degF",
    r"(?:°|deg(?:rees?)?) ?K(?:elvin)?": "K",
    r"light[ -]years?": "ly",
    r"astronomical units?": "au",
    r"nautical miles?": "nautical_mile",
    r"metric ton(?:ne)?s?": "tonne",
    r"fl(?:uid|\.)? ?o(?:z|unces?)": "fluid_ounce",
    r"pounds?[ -]force": "lbf",
    r"electron[ -]volts?": "eV",
    r"per ?cent|%": "percent",
    r"(?:solar|sun) mass(?:es)?|M[☉⊙]": "solar_mass",
    r"earth mass(?:es)?": "earth_mass",
}
# Amounts that Pint counts as plain numbers or does not know, each with its size and its dimension.
_CUSTOM_UNITS = {
    "percent": (1e-2, "share"), "ppm": (1e-6, "share"), "ppb": (1e-9, "share"),
    "db": (1.0, "level"), "decibel": (1.0, "level"), "decibels": (1.0, "level"),
    "$": (1.0, "dollar"), "usd": (1.0, "dollar"), "dollar": (1.0, "dollar"), "dollars": (1.0, "dollar"),
    "solar_mass": (1.98841e33, "gram"), "earth_mass": (5.9722e27, "gram"),
    "cent": (1e-2, "dollar"), "cents": (1e-2, "dollar"),
}  # fmt: skip
_MONEY = {name for name, (_, dimension) in _CUSTOM_UNITS.items() if dimension == "dollar"}
_TEMPERATURES = {"K", "kelvin", "degC", "degF"}
_POWER_WORDS = {"square": 2, "sq": 2, "cubic": 3, "cu": 3, "squared": 2, "cubed": 3, "²": 2, "³": 3}
_TERM = re.compile(
    r"[ {}(]*(?:(?P<per>/|per\b(?! ?cent\b)|(?:an?|each|every)\b(?= ))|[*×-])?[ {}(]*"
    r"(?:(?:US|U\.S\.|short|calendar|full|whole|earth(?! mass)) )?"
    r"(?:(?P<before>square|sq|cubic|cu)\.? )?"
    rf"(?P<word>(?:{'|'.join(_PHRASES)})(?![a-z])|[$°]|[^\W\d_²³]+)\}}?"
    r"(?: ?(?:\^|\*\*) ?[{(]? ?(?P<power>-?\d)(?!\d)[})]?|(?P<digit>[23])\b|(?P<minus>⁻)?(?P<raised>[¹²³])"
    r"| (?P<after>squared|cubed))?",
    re.IGNORECASE,
)
_END_OF_FORMULA = re.compile(r"\}*\$(?= [A-Za-z])")
_NOT_A_UNIT_HERE = re.compile(r" [a-z]{2}| ?\d|\.[a-z]", re.IGNORECASE)
_LINKING_WORDS = frozenset(
    ["of", "in", "on", "at", "for", "to", "and", "or", "is", "are", "as", "if", "by", "over", "with", "from"]
)
_OTHER_MEASURE = re.compile(
    r" (?:[\w'’-]+ ){0,2}(?:masses|radii|diameters|lengths|widths|volumes|luminosities|lifetimes|pools)\b"
    r"| times (?:the|as|that)\b"
    r"| light[ -](?:second|minute|hour|day)| (?:stone|carat|bushel|furlong|fathom|league|fortnight|dalton|amu)s?\b",
    re.IGNORECASE,
)
_MAX_TERMS = 6


class Term(NamedTuple):
    name: str | None
    """Pint's name for it, or None for a thing that is counted, such as people."""
    power: int
    end: int


class Size(NamedTuple):
    factor: float
    dimensions: frozenset[tuple[str, float]]


def convert(value: Decimal, text: str, start: int, unit: str, money: bool) -> tuple[Decimal, int]:
    """The value in `unit`, given the unit that `text` may name at `start`, and where that name ends."""
    wanted = _reference_terms(unit)
    names = [term.name for term in wanted if term.name]
    start = skip(_END_OF_FORMULA, text, start)
    if not names:
        return value, start
    given = _terms(text, start)
    if not (given and given[0].name) and _is_unknown_measure(text, start, given, unit):
        raise Unreadable(_WRONG_UNIT)
    first_word = text[start : given[0].end].strip(" {}") if given else ""
    if first_word in ("C", "F") and _TEMPERATURES.intersection(names):
        given = [given[0]._replace(name=f"deg{first_word}")]
    while given and given[-1].name is None:
        given.pop()
    if names[0] in _MONEY and not _has_numerator(given):
        # The sign of "$48 per day" stands before the number.
        given.insert(0, Term("$" if money else names[0], 1, start))
    if not given:
        return value, start
    if [(term.name, term.power) for term in given] == [(term.name, term.power) for term in wanted]:
        return value, given[-1].end
    if len(given) == len(wanted) == 1 and {given[0].name, names[0]} & {"degC", "degF"}:
        return _temperature(value, given[0].name or "", names[0]), given[0].end

    # "5 tonnes a year" answers a question in kg, and "5 kWh" one in Wh/m²: the question implies the rest.
    numerator = [term for term in wanted if term.power > 0]
    for count in range(len(given), 0, -1):
        part = given[:count]
        if _has_numerator(given[count : count + 1]):
            continue
        targets = [wanted] if any(term.power < 0 and term.name for term in part) else [wanted, numerator]
        as_force = [term._replace(name="lbf") if term.name in ("pound", "lb") else term for term in part]
        for target, variant in product(targets, (part, as_force)):
            source, goal = _size(variant), _size(target)
            if source.dimensions == goal.dimensions:
                return ROUNDED.multiply(value, Decimal(f"{source.factor / goal.factor:.15g}")), part[-1].end
    if _has_numerator(wanted) and not _has_numerator(given):
        return value, start
    raise Unreadable(_WRONG_UNIT)


def _has_numerator(terms: Sequence[Term]) -> bool:
    return any(term.name and term.power > 0 for term in terms)


def _is_unknown_measure(text: str, start: int, given: list[Term], unit: str) -> bool:
    """Whether the words at `start` are a measure of unknown size: "3 Jupiter masses", or "5 Martian days" for hours."""
    measure = _OTHER_MEASURE.match(text, start)
    if measure and measure[0].strip().lower() not in unit.lower():
        return True
    qualified = _terms(text, given[0].end)[:1] if len(given) == 1 else []
    if not qualified:
        return False
    size, wanted = _size(qualified), _size(_reference_terms(unit))
    return size.dimensions == wanted.dimensions and size != wanted


@lru_cache(maxsize=1024)
def letters_that_are_units(unit: str) -> str:
    """The letters among K, M and B that mean kelvin, molar or bytes, rather than a multiple, for this reference."""
    names = " ".join(term.name or "" for term in _reference_terms(unit))
    meanings = {"K": r"\bK\b|kelvin|deg[CF]", "M": r"\b[mµn]?M\b|mol", "B": r"B\b|byte|bit"}
    return "".join(letter for letter, pattern in meanings.items() if re.search(pattern, names))


@lru_cache(maxsize=1024)
def _reference_terms(unit: str) -> tuple[Term, ...]:
    return tuple(_terms(unit.replace("_", " "), 0, prose=False))


def _terms(text: str, start: int, prose: bool = True) -> list[Term]:
    """The factors of the unit at `start`. In `prose`, it stops where the sentence goes on."""
    terms: list[Term] = []
    below = False
    while len(terms) < _MAX_TERMS and (match := _TERM.match(text, start)):
        word = match["word"]
        name = _pint_name(word)
        power = int(match["power"] or match["digit"] or 1) * _POWER_WORDS.get(match["raised"], 1)
        power *= _POWER_WORDS.get((match["before"] or match["after"] or "").lower(), 1)
        if prose:
            inches = word == "in" and (power != 1 or not _NOT_A_UNIT_HERE.match(text, match.end()))
            if (word.lower() in _LINKING_WORDS and not inches) or (terms and "(" in match[0] and not match["per"]):
                break
            # Only a known unit or "per" carries on a unit: the "day" of "5 school day trips" is none.
            if terms and not match["per"] and not (name and terms[-1].name):
                break
        below = below or bool(match["per"])
        terms.append(Term(name, -power if below or match["minus"] else power, match.end()))
        start = match.end()
    return terms


@lru_cache(maxsize=4096)
def _pint_name(word: str) -> str | None:
    word = word.replace("μ", "µ")
    lower = word.lower()
    for pattern, name in _PHRASES.items():
        if re.fullmatch(pattern, word, re.IGNORECASE):
            return name
    if lower in _CUSTOM_UNITS:
        return lower
    if known := _SPELLINGS.get(word) or _ANY_CASE.get(lower):
        return known
    spelled = _NAME.fullmatch(lower)
    return _SPELLINGS.get(spelled[1], spelled[1]) if spelled else None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=1024)
def _root_units(name: str) -> tuple[float, dict[str, float]]:
    if name in _CUSTOM_UNITS:
        size, dimension = _CUSTOM_UNITS[name]
        return size, {dimension: 1}
    # Within a compound unit, a degree is a difference of temperature.
    quantity = _registry().Quantity(1.0, name.replace("degC", "K").replace("degF", "degR")).to_root_units()
    return quantity.magnitude, dict(quantity.unit_items())


def _size(terms: Sequence[Term]) -> Size:
    factor = Decimal(1)
    dimensions: defaultdict[str, float] = defaultdict(float)
    for name, power, _ in terms:
        if name:
            size, roots = _root_units(name)
            factor *= Decimal(size) ** power
            for root, exponent in roots.items():
                dimensions[root] += exponent * power
    if not 1e-150 < factor < 1e150:
        raise Unreadable(_WRONG_UNIT)
    return Size(float(factor), frozenset((root, power) for root, power in dimensions.items() if power))


def _temperature(value: Decimal, source: str, goal: str) -> Decimal:
    if "degree" in (source, goal):
        return value
    if {source, goal} - _TEMPERATURES:
        raise Unreadable(_WRONG_UNIT)
    zero, one = (_registry().Quantity(point, source).to(goal).magnitude for point in (0.0, 1.0))
    return ROUNDED.fma(value, Decimal(f"{one - zero:.13g}"), Decimal(f"{zero:.13g}"))
