"""The key of an expression, from its value: exact if rational, and otherwise to many digits at fixed test points.

Every operation checks the size of its operands first, so that no expression takes long, in any thread.
"""

import math
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from hashlib import sha256
from typing import Any

import mpmath

from steinerscale.grading.kinds.math.keys import FUNCTIONS, GREEK

Number = Any
"""A Fraction, or an mpmath real or complex number."""
Point = Callable[[str], Number]

_MAX_BITS = 12_000
_MAX_INEXACT_BITS = 200
_MAX_FACTORIAL = 1_000
_MAX_ARGUMENT = 10**6
_KEY_DIGITS = 20

_mp = mpmath.mp.clone()
_mp.dps = 150
_NOISE = _mp.mpf(10) ** -120
_CONSTANTS = {"pi": +_mp.pi, "e": +_mp.e, "i": _mp.mpc(0, 1)}
_PERIODIC = ("sin", "cos", "tan", "cot", "sec", "csc")
# Small, negative and large values, or |x| would pass for x, and the floor of x/10 for 0.
_SCALES = (1, -2, 300, Fraction(1, 3))
# mpmath's working precision is not safe to use from two threads.
_LOCK = threading.Lock()

_MAX_TOKENS = 300
_MAX_DEPTH = 14

_TOKEN = re.compile(
    r"[0-9]*\.[0-9]*\\(?:overline|bar) ?(?:\{[0-9]+\}|[0-9])"
    r"|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?"
    rf"|(?:[A-Za-z]|\\(?:{'|'.join(GREEK.values())})(?![a-z]))(?: ?_(?:\{{\w+\}}|\w))?|\\[A-Za-z]+|\S"
)
_NUMBER = re.compile(r"\.?[0-9]|\.\\")
_VARIABLE = re.compile(rf"[A-Za-z]|\\(?:{'|'.join(GREEK.values())})(?![A-Za-z])")
_FRACTION = re.compile(r"\d+ / \d+\b|\\frac (?:\d\d|(?:(?:\d+|\{ \d+ \}) ?){2})")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|", "\\lfloor": "\\rfloor", "\\lceil": "\\rceil"}
_BRACKETED = {"|": "abs", "\\lfloor": "floor", "\\lceil": "ceiling"}
_FUNCTIONS = frozenset(f"\\{name}" for name in FUNCTIONS)


class Unsupported(Exception):
    """The expression is malformed, uses notation that is not evaluated, or is too large to evaluate."""


_FAILURES = (Unsupported, ArithmeticError, ValueError)


def expression_key(latex: str) -> str | None:
    """The key of a LaTeX expression, or None if it cannot be evaluated."""
    with _LOCK:
        try:
            return _function_key(partial(_evaluate, latex), _variables(latex))
        except _FAILURES:
            return None


def equation_key(left: str, right: str, named: bool) -> str | None:
    """The key of an equation. None if it only states its right side, as "x = 5" and "2 + 3 = 5" do."""
    names = _variables(left) | _variables(right)
    with _LOCK:
        try:
            if not names:
                exact, stated = _evaluate(left, _no_variables), _evaluate(right, _no_variables)
                places = len(right.partition(".")[2]) if re.fullmatch(r"\d*\.\d+", right) else 0
                is_rounded = places > 1 and abs(_inexact(exact) - _inexact(stated)) < _mp.mpf(10) ** -places
                return _constant_key(exact) if is_rounded else None  # "1/3 = 0.333"
            if named and not (left == "x" and "y" in names) and left not in _variables(right):
                return None
            if _TOKEN.fullmatch(right) and not _variables(left):
                return _constant_key(_evaluate(left, _no_variables))  # "5 = x"
            return _equation_key(lambda point: _sum([_evaluate(left, point), -_evaluate(right, point)]), names)
        except _FAILURES:
            return None if named else f"{left}={right}".replace(" ", "")


def _equation_key(difference: Callable[[Point], Number], names: set[str]) -> str | None:
    values = [difference(_point(index)) for index in range(len(_SCALES))]
    if not any(values):
        return None  # an identity: "(x+1)^2 = x^2+2x+1" is working
    if names == {"x", "y"}:

        def at(point: Point, y: int) -> Number:
            return difference(lambda name: Fraction(y) if name == "y" else point(name))

        # A curve that can be written y = f(x) shares the key of that form.
        first = _point(0)
        with suppress(Unsupported, ArithmeticError):
            slope = _sum([at(first, 1), -at(first, 0)])
            if slope and not _sum([at(first, 0), slope * first("y"), -values[0]]):
                return _function_key(lambda point: at(point, 0) / _sum([at(point, 0), -at(point, 1)]), {"x"})
    scale = next(value for value in values if value)
    return f"equation in {', '.join(sorted(names))} #{_digest([value / scale for value in values])}"


def _point(index: int) -> Point:
    """The test point with this index: a function from a variable's name to a fixed pseudo-random value."""

    def value_of(name: str) -> Number:
        draw = int.from_bytes(sha256(f"{index} {name}".encode()).digest()[:8])
        sign = -1 if index == 2 and draw % 2 and name not in "xnk" else 1
        return sign * _inexact(_SCALES[index]) * _mp.sqrt(1 + _mp.mpf(draw) / 2**63)

    return value_of


def _function_key(compute: Callable[[Point], Number], names: set[str]) -> str:
    if not names:
        return _constant_key(compute(_no_variables))
    points = [_point(index) for index in range(len(_SCALES))]
    values = [_inexact(compute(point)) for point in points]
    if not any(_sum([value, -values[0]]) for value in values):
        return _constant_key(values[0])
    for name in names:
        if not any(_sum([value, -point(name)]) for value, point in zip(values, points, strict=True)):
            return name
    return f"f({', '.join(sorted(names))}) #{_digest(values)}"


def _no_variables(name: str) -> Number:
    raise Unsupported


def _digest(values: list[Number]) -> str:
    digits = [_mp.nstr(_inexact(part), 40) for value in values for part in _parts(value)]
    return sha256(" ".join(digits).encode()).hexdigest()[:12]


def _parts(value: Number) -> tuple[Number, Number]:
    """Real and imaginary parts, without the one that is only rounding error."""
    if not value.imag:
        return value.real, 0
    real, imaginary = (part if abs(part) > abs(value) * _NOISE else 0 for part in (value.real, value.imag))
    return real, imaginary


def _constant_key(value: Number) -> str:
    if isinstance(value, Fraction):
        return str(value)
    real, imaginary = _parts(value)
    if not imaginary:
        return _real_key(real)
    size = _real_key(abs(imaginary))
    term = f"{size}i" if size.isdecimal() else f"({size})i"
    if size == "1":
        term = "i"
    sign = "-" if imaginary < 0 else "+"
    return f"{_real_key(real)}{sign}{term}" if real else sign.strip("+") + term


def _real_key(value: Number) -> str:
    if value and not 1e-300 < abs(value) < 1e30:
        raise Unsupported  # too few digits would be left to tell neighbours apart
    if (exact := _rational(value)) is not None:
        return str(exact)
    sign = "-" if value < 0 else ""
    if square := _rational(value * value):
        return f"{sign}√{square}" if square.denominator == 1 else f"{sign}√({square})"
    if turns := _rational(abs(value) / _mp.pi):
        top = "" if turns.numerator == 1 else turns.numerator
        return f"{sign}{top}π/{turns.denominator}".removesuffix("/1")
    return "≈" + _mp.nstr(value, _KEY_DIGITS + len(str(int(abs(value)))))


def _rational(value: Number) -> Fraction | None:
    if isinstance(value, Fraction | int):
        return Fraction(value)
    if not value:
        return Fraction(0)
    if value.imag or not 1e-25 < abs(value) < 1e60:
        return None
    nearest = Fraction(int(value.real * 2**600), 2**600).limit_denominator(10**25)
    return nearest if abs(_inexact(nearest) - value) <= abs(value) * _NOISE else None


def _inexact(value: Number) -> Number:
    return _mp.mpf(value.numerator) / value.denominator if isinstance(value, Fraction | int) else value


def _loses_digits(operation: str, arguments: tuple[Number, ...], value: Number) -> bool:
    """Whether an inexact result, or its key, would not show all that tells it from another."""
    if any(isinstance(argument, Fraction) and _bits(argument) > _MAX_INEXACT_BITS for argument in arguments):
        return operation != "log"
    if operation != "add":
        return False
    smallest_shown = max(1e-15 * min(1, abs(value)), 1e-60 * abs(value))
    return any(0 < abs(_inexact(term)) < smallest_shown for term in arguments)


def _bits(value: Fraction) -> int:
    return max(abs(value.numerator), value.denominator).bit_length()


def _compute(operation: str, arguments: list[Number]) -> Number:
    exact = all(isinstance(argument, Fraction) for argument in arguments)
    if exact and sum(map(_bits, arguments)) > 4 * _MAX_BITS:
        raise Unsupported
    match operation, arguments:
        case "add", _:
            return sum(arguments) if exact else _sum(arguments)
        case "multiply", _:
            return math.prod(arguments if exact else map(_inexact, arguments))
        case "power", [base, exponent]:
            return _power(base, exponent)
        case "abs", [value]:
            return abs(value)
        case "log", [value, base]:
            return _mp.chop(_mp.log(_inexact(value)), _NOISE) / _mp.chop(_mp.log(_inexact(base)), _NOISE)
        case "floor" | "ceiling", [value] if not value.imag:
            value = _rational(value) or value
            if isinstance(value, Fraction):
                return Fraction(math.floor(value) if operation == "floor" else math.ceil(value))
            return Fraction(int((_mp.floor if operation == "floor" else _mp.ceil)(_bounded(value, 10**60))))
        case "factorial", [value] if exact and value.denominator == 1:
            return Fraction(math.factorial(int(_bounded(value, _MAX_FACTORIAL))))
        case "factorial", [value] if not value.imag:
            return _gamma(value + 1)
        case "binomial", [total, chosen] if exact and total.denominator == chosen.denominator == 1:
            _bounded(min(chosen, abs(total - chosen)) * _bits(total), 4 * _MAX_BITS)
            return Fraction(math.comb(int(total), int(chosen)))
        case "binomial", [total, chosen] if not total.imag and not chosen.imag:
            total, chosen = _inexact(total), _inexact(chosen)
            return _gamma(total + 1) / _gamma(chosen + 1) / _gamma(total - chosen + 1)
        case _, [value] if operation in FUNCTIONS:
            result = getattr(_mp, operation.replace("arc", "a"))(_inexact(_bounded(value, _MAX_ARGUMENT)))
            periodic = operation in _PERIODIC and abs(value) > 1
            return Fraction(0) if periodic and abs(result) < _NOISE else result
    raise Unsupported


def _bounded(value: Number, limit: int) -> Number:
    if abs(value) > limit:
        raise Unsupported
    return value


def _gamma(value: Number) -> Number:
    return _mp.gamma(_inexact(_bounded(value, _MAX_ARGUMENT)))


def _sum(terms: list[Number]) -> Number:
    """The sum, or exactly zero where the terms cancel to within rounding."""
    terms = [_inexact(term) for term in terms]
    total = _mp.fsum(terms)
    return total if abs(total) > max(map(abs, terms)) * _NOISE else _mp.zero


def _power(base: Number, exponent: Number) -> Number:
    ratio = _rational(exponent)
    if isinstance(base, Fraction) and ratio is not None and ratio.denominator == 1:
        if base not in (0, 1, -1):
            _bounded(ratio * max(1, _bits(base) - 1), _MAX_BITS)
        return base ** int(ratio)
    base = _inexact(base)
    _bounded(_inexact(exponent) * (abs(_mp.mag(base)) + 1 if base else 1), _MAX_ARGUMENT)
    if ratio is not None and ratio.denominator % 2 and not base.imag and base.real < 0:
        return (-1) ** (ratio.numerator % 2) * _mp.power(-base.real, _inexact(ratio))  # the real cube root
    return _mp.power(base, _inexact(exponent))


def _variables(latex: str) -> set[str]:
    return {_name(token) for token in _TOKEN.findall(latex) if _VARIABLE.match(token)} - _CONSTANTS.keys()


def _name(token: str) -> str:
    return re.sub(r"[\\{} ]", "", token)


def _evaluate(latex: str, point: Point) -> Number:
    tokens = _TOKEN.findall(latex)
    _bounded(len(tokens), _MAX_TOKENS)
    return _Evaluator([*tokens, "end"], point).group("end")


def _number(token: str) -> Fraction:
    digits, repeats, cycle = token.partition("\\")
    if not repeats:
        return Fraction(digits)
    cycle = re.sub("[^0-9]", "", cycle)
    return Fraction(f"0{digits}0") + Fraction(int(cycle), 10 ** len(cycle) - 1) / 10 ** len(digits.partition(".")[2])


class _Evaluator:
    """Each method takes one part of the grammar from the tokens, from the loosest binding to the tightest."""

    def __init__(self, tokens: list[str], point: Point) -> None:
        self._stack, self._point = tokens[::-1], point
        self._closers: list[str] = []
        # An answer of 30° is 30, but the sine of 30° is not that of 30.
        self._degree = Fraction(1) if _FUNCTIONS.isdisjoint(tokens) else _CONSTANTS["pi"] / 180

    def _peek(self, ahead: int = 0) -> str:
        return self._stack[-1 - ahead] if ahead < len(self._stack) else ""

    def _takes(self, token: str) -> bool:
        """Take the next token if it is this one, and say whether it was."""
        if self._peek() != token:
            return False
        self._stack.pop()
        return True

    def _apply(self, operation: str, *arguments: Number) -> Number:
        if len(arguments) == 1 and operation in ("add", "multiply"):
            return arguments[0]
        value = _compute(operation, list(arguments))
        if isinstance(value, Fraction):
            _bounded(_bits(value), _MAX_BITS)
            return value
        is_huge = not _mp.isfinite(value) or (value and abs(_mp.mag(value)) > _MAX_ARGUMENT)
        if is_huge or (self._point is _no_variables and _loses_digits(operation, arguments, value)):
            raise Unsupported
        return value if _parts(value)[1] else value.real

    def _quotient(self, top: Number, bottom: Number) -> Number:
        return self._apply("multiply", top, self._apply("power", bottom, Fraction(-1)))

    def group(self, closer: str) -> Number:
        self._closers.append(closer)
        _bounded(len(self._closers), _MAX_DEPTH)
        terms = [self._product()]
        while self._peek() in ("+", "-"):
            terms.append(self._product())
        if not self._takes(self._closers.pop()):
            raise Unsupported
        return self._apply("add", *terms)

    def _product(self, in_function: bool = False) -> Number:
        """A function without brackets takes a product, up to the next function: `\\sin 2x \\cos x`."""
        product = self._factors(in_function)
        while self._peek() in ("*", "/") and not (in_function and self._peek(1) in _FUNCTIONS):
            if self._stack.pop() == "*":
                product = self._apply("multiply", product, self._factors(in_function))
            else:
                product = self._quotient(product, self._factors(in_function, divides=True))
        return product

    def _factors(self, in_function: bool, divides: bool = False) -> Number:
        """A sign, and factors with nothing between them."""
        if self._takes("-"):
            return -self._factors(in_function, divides)
        if self._takes("+"):
            return self._factors(in_function, divides)
        row = [self._raised(self._spread_number(divides))]
        while self._peek() not in ("+", "-", "*", "/", self._closers[-1]):
            if in_function and self._peek() in _FUNCTIONS:
                break
            row.append(self._raised(self._spread_number(False)))
        return self._apply("multiply", *row)

    def _raised(self, base: Number) -> Number:
        while self._peek() in ("^", "!", "°"):
            if self._takes("^"):
                base = self._apply("power", base, self._exponent())
            elif self._takes("°"):
                base = self._apply("multiply", base, self._degree)
            elif self._stack.pop() == self._peek():
                raise Unsupported  # 5!! is not the factorial of 5!
            else:
                base = self._apply("factorial", base)
        return base

    def _exponent(self) -> Number:
        if self._takes("-"):
            return -self._exponent()
        base = self._operand()
        return self._apply("power", base, self._exponent()) if self._takes("^") else base

    def _spread_number(self, divides: bool) -> Number:
        """An operand, or a number that is spread over several tokens: 3\\frac14, 3 1/4, or the 1/2 of 1/2 x."""
        token = self._peek()
        operand = self._operand()
        is_over_whole = self._peek() == "/" and self._peek(1).isdecimal() and self._peek(2) not in ("^", "!")
        if token.isdecimal() and is_over_whole and not divides and self._takes("/"):
            return self._quotient(operand, self._operand())
        if token.isdecimal() and _FRACTION.match(" ".join(self._stack[:-8:-1])):
            return self._apply("add", operand, self._spread_number(False))
        if _NUMBER.match(token) and _NUMBER.match(self._peek()):
            raise Unsupported  # "2 3" is not 6
        return operand

    def _operand(self) -> Number:
        token = self._stack.pop()
        if _NUMBER.match(token):
            return _number(token)
        if token in _CLOSERS:
            inside = self.group(_CLOSERS[token])
            return self._apply(_BRACKETED[token], inside) if token in _BRACKETED else inside
        if token == "\\frac":
            return self._quotient(self._argument(), self._argument())
        if token == "\\binom":
            return self._apply("binomial", self._argument(), self._argument())
        if token == "\\sqrt":
            exponent = self._quotient(Fraction(1), self._operand()) if self._peek() == "[" else Fraction(1, 2)
            return self._apply("power", self._exponent() if self._peek() == "-" else self._operand(), exponent)
        if token in _FUNCTIONS:
            return self._function(token[1:])
        if token == "end" or not _VARIABLE.match(token):
            raise Unsupported
        return _CONSTANTS.get(_name(token)) or self._point(_name(token))

    def _argument(self) -> Number:
        """An argument of \\frac or \\binom. Without braces it is a single digit, as in \\frac12."""
        if self._peek().isdecimal() and len(self._peek()) > 1:
            digits = self._stack.pop()
            self._stack += digits[1:], digits[0]
        return self._operand()

    def _function(self, name: str) -> Number:
        base = _CONSTANTS["e"] if name == "ln" else Fraction(10)
        if name == "log" and self._takes("_"):
            base = self._operand()
        power = self._exponent() if self._takes("^") else Fraction(1)
        if power == -1 and name in ("sin", "cos", "tan"):
            name, power = f"arc{name}", Fraction(1)
        argument = self._operand() if self._peek() == "(" else self._product(in_function=True)
        value = self._apply("log", argument, base) if name in ("ln", "log") else self._apply(name, argument)
        return value if power == 1 else self._apply("power", value, power)
