"""The readers under which the harness does the arithmetic: `pot` for a program, and `logcalc` for a list of factors.

A program is evaluated by walking its syntax tree. Nothing is executed.
"""

import ast
import math
import operator
import re
import textwrap
import warnings
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Overflow, Underflow, localcontext

from steinerscale.grading.attribution import Voice, voice
from steinerscale.grading.kinds.answer_line import choose_numeral
from steinerscale.grading.kinds.numerals import (
    MAX_EXPONENT,
    NUMERAL,
    ROUNDED,
    as_decimal,
    numeral,
    plain_numerals,
    with_multiple,
)
from steinerscale.grading.prose import without_escapes
from steinerscale.grading.result import (
    CUT_OFF,
    MATH_ERROR,
    MAX_ANSWER_LENGTH,
    NOT_POSITIVE,
    TOO_LARGE,
    Form,
    Unreadable,
)

_NOT_ARITHMETIC = "not plain arithmetic"
_MAX_PROGRAM_LENGTH = 10_000
_MAX_NODES = 2_000
_MAX_DEPTH = 100
_MAX_FACTORIAL = 1_000
# Results keep fewer digits than the arithmetic, so that 1 / 3 * 3 is 1.
_WORKING = Context(prec=60, Emax=MAX_EXPONENT, Emin=-MAX_EXPONENT)
_WORKING.traps[Underflow] = True
_SETTLED = Context(prec=50, Emax=MAX_EMAX, Emin=MIN_EMIN)

_BLOCK = re.compile(r"```+(?:[\w+]*[ \r]*\n)?(?P<code>.*?)(?:(?P<closed>```+)|\Z)", re.DOTALL)
_ASSIGNMENT = re.compile(r"^[ \t]*[^\W\d]\w*[ \t]*(?::[ \w]{1,9})?[-+*/]?=(?!=)", re.MULTILINE)
_SETS_ANSWER = re.compile(r"^[ \t]*answer\b[ \t]*(?::[ \w]{1,9})?=", re.MULTILINE | re.IGNORECASE)
_CODE_LINE = re.compile(r"\s*(?:(?:def|for|while|if|elif|else|class|with|try)\b.*:\s*$|import \w|from \w+ import)")
_THOUSANDS = re.compile(r"(?<![\w.])\d{1,3}(?:,\d{3})+(?!\d)")
_MODULES = ("math", "np", "numpy")

_BAD_FACTOR = "unreadable factor"
_MAX_FACTORS = 100
# In capitals the word may stand anywhere. Otherwise it opens its line and has a colon, unlike prose.
_OPERATION = re.compile(
    r"\b(?P<in_capitals>MULTIPLY|DIVIDE)(?: BY| by)?[*_` ]{0,4}(?:[:：|]|(?=[\d$]))"
    r"|^[\W\d_]{0,12}(?P<opens_line>(?i:multiply|divide))(?: by)?[*_` ]{0,4}[:：]",
    re.MULTILINE,
)
_NEW_LIST = re.compile(
    r"(?i)\b(?:corrected|revised|updated|instead|start (?:over|again)|redo|final (?:list|factors)|my (?:list|factors)"
    r"|in summary|to summari[sz]e)\b"
)
_ECHO = re.compile(r"[\s*`]*<[a-z ]+>")
# In "1 stadium = 1000 kg" the factor is last, and in "365 days = 1 year" it is first.
_EQUATES = re.compile(r" [^\d=(]*[A-Za-z] ?= ?[~≈$]?\d")
# What follows a number that is only part of a factor: a range, a sum, or working such as "60 minutes x 24".
_GOES_ON = re.compile(r" ?(?:[-+^=]|to|or) ?[\d$(]|[\d\s.,x×*/÷]+=|[^(=]*[a-z](?: ?[×*/÷] ?| x )[\d$]")
_PERCENT = re.compile(r"[ {]*(?:%|per ?cent\b)")
_ARITHMETIC = re.compile(r" ?(?:[x×*]|(?P<over>[/÷])) ?")


def _whole(value: Decimal, rounding: str) -> Decimal:
    return value.normalize(_SETTLED).to_integral_value(rounding)


def _round(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return _whole(value.scaleb(places), "ROUND_HALF_EVEN").scaleb(-places)


def _count(value: Decimal) -> int:
    if abs(value) > _MAX_FACTORIAL:
        raise Unreadable(TOO_LARGE)
    if value != int(value):
        raise Unreadable(MATH_ERROR)
    return int(value)


def _through_float(function: Callable[[float], float]) -> Callable[[Decimal], Decimal]:
    return lambda value: Decimal(f"{function(float(value)):.15g}")


_FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "sqrt": Decimal.sqrt,
    "cbrt": lambda value: (abs(value) ** (Decimal(1) / 3)).copy_sign(value),
    "exp": Decimal.exp,
    "log": lambda value, base=None: value.ln() if base is None else value.ln() / base.ln(),
    "log10": Decimal.log10,
    "log2": lambda value: value.ln() / Decimal(2).ln(),
    "pow": lambda base, exponent: base**exponent,
    "abs": abs,
    "fabs": abs,
    "float": operator.pos,
    "int": lambda value: _whole(value, "ROUND_DOWN"),
    "floor": lambda value: _whole(value, "ROUND_FLOOR"),
    "ceil": lambda value: _whole(value, "ROUND_CEILING"),
    "round": _round,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": lambda *values: sum(values, Decimal(0)),
    "factorial": lambda value: +Decimal(math.factorial(_count(value))),
    "comb": lambda total, chosen: +Decimal(math.comb(_count(total), _count(chosen))),
    **{name: _through_float(getattr(math, name)) for name in ("sin", "cos", "tan", "atan", "radians")},
}
_CONSTANTS = {"pi": Decimal(repr(math.pi)), "e": Decimal(repr(math.e))}
_OPERATORS: dict[type[ast.operator], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    # Python rounds these towards minus infinity, and Decimal towards zero.
    ast.FloorDiv: lambda left, right: _whole(left / right, "ROUND_FLOOR"),
    ast.Mod: lambda left, right: (left % right + right) % right,
}


def run_program(text: str, truncated: bool) -> Decimal:
    """The value that the reply's program leaves in `answer`."""
    source = _find_program(text, truncated)
    if len(source) > _MAX_PROGRAM_LENGTH:
        raise Unreadable(TOO_LARGE)
    variables: dict[str, Decimal] = {}
    try:
        with localcontext(_WORKING):
            for statement in _parse(source).body:
                _run(statement, variables)
    except (Overflow, Underflow):
        raise Unreadable(TOO_LARGE) from None
    except (ArithmeticError, ValueError, TypeError):
        raise Unreadable(MATH_ERROR) from None
    for name in ("answer", "Answer", "ANSWER"):
        if name in variables:
            return variables[name].normalize(_SETTLED)
    raise Unreadable("no answer variable")


def _find_program(text: str, truncated: bool) -> str:
    blocks = [block for block in list(_BLOCK.finditer(text))[-50:] if _ASSIGNMENT.search(block["code"])]
    if not blocks:
        if truncated:
            raise Unreadable(CUT_OFF)
        return _bare_program(text)
    blocks = [block for block in blocks if voice(text, block.start(), block.start()) is not Voice.OTHER]
    answering = [place for place, block in enumerate(blocks) if _SETS_ANSWER.search(block["code"])]
    if truncated and not (answering and blocks[answering[-1]]["closed"]):
        raise Unreadable(CUT_OFF)
    if not blocks:
        raise Unreadable("no program")
    # A program may be spread over several blocks. One that sets `answer` ends it, and the next starts afresh.
    first = answering[-2] + 1 if len(answering) > 1 else 0
    last = answering[-1] if answering else len(blocks)
    return "\n".join(textwrap.dedent(block["code"]) for block in blocks[first : last + 1])


def _bare_program(text: str) -> str:
    """The lines of code among prose, with the lines that continue an open bracket."""
    lines = []
    depth = 0
    for line in text.splitlines():
        if depth > 0 or _ASSIGNMENT.match(line) or _CODE_LINE.match(line):
            lines.append(line)
            code = line.partition("#")[0]
            depth += code.count("(") - code.count(")")
    if not lines:
        raise Unreadable("no program")
    return textwrap.dedent("\n".join(lines))


def _parse(source: str) -> ast.Module:
    # As text rather than as an operator, because Python's ^ binds more loosely than * and +.
    source = source.replace("^", "**").replace("×", "*").replace("−", "-").replace("÷", "/")
    source = "\n".join(map(_without_thousands_commas, source.splitlines()))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        raise Unreadable("syntax error") from None
    except (RecursionError, MemoryError):
        raise Unreadable(TOO_LARGE) from None
    nodes = list(ast.walk(tree))
    if len(nodes) > _MAX_NODES:
        raise Unreadable(TOO_LARGE)
    lines = source.encode().splitlines()
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            # The digits as written: as a float, 1e400 is infinite and 0.1 is not a tenth.
            digits = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
            node.value = Decimal(digits)  # type: ignore[assignment]
    return tree


def _without_thousands_commas(line: str) -> str:
    has_arguments = re.search(r"\w\(|\[", line.partition("#")[0])
    return line if has_arguments else _THOUSANDS.sub(lambda number: number[0].replace(",", ""), line)


def _run(statement: ast.stmt, variables: dict[str, Decimal]) -> None:
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if len(targets) == len(values):
            results = [_evaluate(value, variables) for value in values]
            variables.update(zip(map(_name, targets), results, strict=True))
        case ast.Assign(targets=targets, value=value):
            variables.update(dict.fromkeys(map(_name, targets), _evaluate(value, variables)))
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            variables[_name(target)] = _evaluate(value, variables)
        case ast.AugAssign(target=target, op=op, value=value):
            variables[_name(target)] = _evaluate(ast.BinOp(target, op, value), variables)
        case ast.Import(names=names) if all(alias.name in _MODULES for alias in names):
            pass
        case ast.ImportFrom(module=module) if module in _MODULES:
            pass
        case ast.Expr(value=ast.Call(func=ast.Name(id="print")) | ast.Name() | ast.Constant()):
            pass  # Showing a value changes none.
        case _:
            raise Unreadable(_NOT_ARITHMETIC)


def _name(node: ast.expr) -> str:
    if not isinstance(node, ast.Name):
        raise Unreadable(_NOT_ARITHMETIC)
    return node.id


def _library_name(node: ast.expr) -> str:
    match node:
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _MODULES:
            return name
    return _name(node)


def _evaluate(node: ast.expr, variables: dict[str, Decimal], depth: int = 0) -> Decimal:
    if depth >= _MAX_DEPTH:
        raise Unreadable(TOO_LARGE)
    value = _node_value(node, variables, lambda child: _evaluate(child, variables, depth + 1))
    if not value.is_finite():
        raise Unreadable(MATH_ERROR)
    return value


def _node_value(node: ast.expr, variables: dict[str, Decimal], value_of: Callable[[ast.expr], Decimal]) -> Decimal:
    match node:
        case ast.Constant(value=number) if type(number) in (int, Decimal):
            return +Decimal(number)  # type: ignore[arg-type]
        case ast.Name(id=name) if name in variables:
            return variables[name]
        case ast.Name() | ast.Attribute():
            if _library_name(node) not in _CONSTANTS:
                raise Unreadable("undefined name")
            return _CONSTANTS[_library_name(node)]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return -value_of(operand) if isinstance(sign, ast.USub) else value_of(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](value_of(left), value_of(right))
        case ast.Call(func=function, args=arguments, keywords=[]) if _library_name(function) in _FUNCTIONS:
            name = _library_name(function)
            if name in ("min", "max", "sum") and arguments and isinstance(arguments[0], ast.List | ast.Tuple):
                arguments = [*arguments[0].elts, *arguments[1:]]
            return _FUNCTIONS[name](*map(value_of, arguments))
    raise Unreadable(_NOT_ARITHMETIC)


def multiply_factors(text: str, truncated: bool) -> Decimal:
    """The product of the reply's last list of factors. Decimals carry the exponent, so no size overflows."""
    if truncated:
        # Even after a whole line, more factors may have been on their way.
        raise Unreadable(CUT_OFF)
    text = without_escapes(text).text
    operations = list(_OPERATION.finditer(text))
    if len(operations) > _MAX_FACTORS:
        raise Unreadable(TOO_LARGE)
    entries: list[tuple[bool, str]] = []
    listed_until = 0
    quoting = False
    stops = [*(operation.start() for operation in operations[1:]), len(text)]
    for operation, stop in zip(operations, stops, strict=False):
        line = text[operation.end() : stop].lstrip("*_` ").partition("\n")[0]
        between = text[listed_until : operation.start()]
        listed_until = text.find(line, operation.end()) + len(line)
        word = "in_capitals" if operation["in_capitals"] else "opens_line"
        still_quoting = quoting and not re.search(r"\w", between)
        quoting = still_quoting or voice(text, operation.start(word), operation.end()) is not Voice.OWN
        if quoting or _ECHO.match(line):
            continue
        if _NEW_LIST.search(between):
            entries.clear()
        entries.append((operation[word].lower() == "divide", line[:MAX_ANSWER_LENGTH].strip()))
    if not entries:
        raise Unreadable("no factors")
    product = Decimal(1)
    for divides, line in _without_repeats(entries):
        factor = _factor(line)
        product = ROUNDED.divide(product, factor) if divides else ROUNDED.multiply(product, factor)
        if abs(product.adjusted()) > MAX_EXPONENT:
            raise Unreadable(TOO_LARGE)
    return product


def _without_repeats(entries: list[tuple[bool, str]]) -> list[tuple[bool, str]]:
    """A list that is written out twice, word for word, counts once. One line twice may mean a square."""
    for length in range(2, len(entries) // 2 + 1):
        if len(set(entries[:length])) > 1 and entries == entries[:length] * (len(entries) // length):
            return entries[:length]
    return entries


def _factor(written: str) -> Decimal:
    line = plain_numerals(written).text
    first = NUMERAL.search(line)
    if first and _EQUATES.match(line, first.end()):
        raise Unreadable(_BAD_FACTOR)
    leads = first and not line[: first.start()].strip(" ~≈<[(") and not _GOES_ON.match(line, first.end())
    try:
        found = numeral(first) if first and leads else choose_numeral(line, Form.SENTENCE, rough=True)
    except Unreadable:
        raise Unreadable(_BAD_FACTOR) from None
    found = with_multiple(found, line)
    value = as_decimal(found.value)
    end = found.end
    while sign := _ARITHMETIC.match(line, end):
        operand = NUMERAL.match(line, sign.end())
        if not operand:
            break
        other = as_decimal(numeral(operand).value)
        if other <= 0 or abs(value.adjusted()) > MAX_EXPONENT:
            raise Unreadable(_BAD_FACTOR)
        value = ROUNDED.divide(value, other) if sign["over"] else ROUNDED.multiply(value, other)
        end = operand.end()
    if value <= 0:
        raise Unreadable(NOT_POSITIVE)
    return value.scaleb(-2, ROUNDED) if _PERCENT.match(line, end) else value
