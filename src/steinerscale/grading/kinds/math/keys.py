"""One key for all the forms of a mathematical answer.

`plain_latex` gives LaTeX, plain text and Unicode one spelling, without formatting or units. `math_key` then takes
lists, tuples, intervals, matrices and equations apart, down to the expressions that `values.py` evaluates.
"""

import re
from functools import lru_cache
from unicodedata import normalize

from steinerscale.grading.kinds.numerals import FRACTION
from steinerscale.grading.prose import SCALE, closing_brace, power_of

_TRIGONOMETRIC = ("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "sin", "cos", "tan", "cot", "sec", "csc")
FUNCTIONS = (*_TRIGONOMETRIC, "log", "ln", "exp")
GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "θ": "theta", "λ": "lambda", "μ": "mu",
    "ρ": "rho", "σ": "sigma", "τ": "tau", "φ": "phi", "ω": "omega", "π": "pi",
}  # fmt: skip
_SYMBOLS = str.maketrans(
    {letter: f"\\{name} " for letter, name in GREEK.items()}
    | dict.fromkeys("−–‐‑", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | {"÷": "/", "⁄": "/", "√": "\\sqrt ", "∛": "\\sqrt[3]", "∞": "\\infty ", "∅": "\\emptyset ", "∀": " for all "}
    | {letter: f"\\mathbb{{{normalize('NFKC', letter)}}}" for letter in "ℝℤℕℚℂ"}
    | {"⟨": "(", "⟩": ")", "º": "°", "⌊": "\\lfloor ", "⌋": "\\rfloor ", "⌈": "\\lceil ", "⌉": "\\rceil "}
)
_COMMANDS = {
    "dfrac": "\\frac", "tfrac": "\\frac", "cfrac": "\\frac", "dbinom": "\\binom", "tbinom": "\\binom",
    "cdot": "*", "times": "*", "ast": "*", "div": "/", "pm": "±", "mp": "∓", "le": "≤", "leq": "≤", "leqslant": "≤",
    "ge": "≥", "geq": "≥", "geqslant": "≥", "lt": "<", "gt": ">", "ne": "≠", "neq": "≠", "approx": "≈", "in": "∈",
    "cup": "∪", "langle": "(", "rangle": ")", "lvert": "|", "rvert": "|", "vert": "|", "lbrace": "\\{",
    "rbrace": "\\}", "varnothing": "\\emptyset", "degree": "°", "quad": " ", "qquad": " ", "colon": ":",
    "forall": " for all ",
}  # fmt: skip
_SIZES = ("left", "right", "big", "Big", "bigl", "bigr", "Bigl", "Bigr", "bigg", "Bigg", "displaystyle", "textstyle")
_COMMANDS |= dict.fromkeys((*_SIZES, "rm"), "")
_WRAPPER = re.compile(
    r"\\(?:(?P<words>text(?:bf|it|rm|normal)?|mbox|mathrm)|boxed|fbox|math(?:bf|it|sf)|operatorname|bm|boldsymbol)"
    r"\s*(?=\{)"
)
_NAMES = "|".join((*FUNCTIONS, "sqrt", *GREEK.values()))
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}(?:\\!)?|,\\! ?|\\,|[\u2009\u202f])(?=\d{3}(?!\d))", ""),
        (r"\\\\(?=[a-z]{2})(?!.*\\end)", r"\\"),  # a backslash that was escaped twice
        (r"\\\\(?:\[\d+(?:pt|ex|mm)\])?", "¶"),  # a matrix's rows
        (r"\\[,;: ]|[~\s]|\\(?:begin|end)\{(?:align|equation)\*?\}", " "),
        (r"\\[()\[\]!]|[.,](?=\$$)|\\?[$%€£]|`|</?answer>|<\|\w+_of_box\|>", ""),
        (r"\^ ?(?:\{ ?\\circ ?\}|\\circ)|\\circ\b", "°"),
        (r"(?<=[\w)}])(?:\*\*| \*\* )(?=[-\w({])", "^"),
        (r"\*\*", ""),
        (r"(?<=\d) x (?=\d)", "*"),
        (r"\babs\(([^()]*)\)", r"|\1|"),
        (r"\bcbrt(?=\()", r"\\sqrt[3]"),
        (r"<=", "≤"),
        (r">=", "≥"),
        (r"\+/-", "±"),
        (r"(?<=[)\]]) ?[Uu] ?(?=[(\[])", "∪"),
        (r"(?<![\\A-Za-z])(?i:inf(?:inity)?|oo)\b", r"\\infty "),
        (rf"(?<![\\A-Za-z])({_NAMES})(?=[xy]?(?![A-Za-z]))", r"\\\1 "),
        (r"(?<=\d)\^?\{?(?:st|nd|rd|th)\b\}?", " "),
        (r"(?<=\d) pct\b", ""),
        (r"(?<=[\d}]) +dozens?\b", "*12"),
        (r"(?<=\w) squared\b", "^2"),
        (r"(?<=\w) cubed\b", "^3"),
        (r"(?<=\d) ?\(?(?:in )?base[ -](\d+)\)?", r"_{\1}"),
    )
]
_SCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ]+|(?P<low>[₀-₉]+)|(?P<fraction>[¼-¾⅐-⅞])")
_SCALE = re.compile(rf"(?<=[\d}}]) *({SCALE})(?!\d)")
_MICRO = re.compile(r"µ|(?:(?<=text\{)|(?<=text\{ ))μ(?=[A-Za-z])")
_WORD = re.compile(r"(?<![\\A-Za-z])(?<!begin\{)(?<!end\{)(?!and\b)[A-Za-z]{3,}")
# Words that change the value or tell two answers apart are no units.
_UNIT_WORD = (
    rf"(?!(?:and|or|factorial|{FRACTION}s?|quarters?|zero|north\w*|south\w*|east|west|left|right"
    r"|noon|midnight|mod|[ap]m|BCE?)\b)[A-Za-z]+\.?(?: ?\^ ?\{?-?\d\}?)?"
)
_UNIT = re.compile(
    rf"(?:(?<=[\w)}}\]°!]) +|(?<=[\d)}}]))(?P<unit>{_UNIT_WORD}(?:[ /-]+{_UNIT_WORD})*) *(?=$|,| and | or )"
)
_SHORT_UNITS = frozenset(["cm", "mm", "km", "kg", "mg", "ml", "mL", "ft", "in", "yd", "mi", "lb", "lbs", "oz", "sq"])
_SHORT_UNITS |= {"mph", "hr", "hrs", "deg"}

_MAX_DEPTH = 6
_MAX_PARTS = 60

_BRACKET = r"\\begin\b|\\end\b|[(\[{}\])]"
_GROUPED_NUMBER = re.compile(r"((?:[A-Za-z] ?= ?)?-?)([1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,2}(?: \d{3})+)((?:\.\d+)?°?)")
_MATRIX = re.compile(r"[(\[]? ?\\begin\{(?:[pb]?matrix|array\}\{[lcr]+)\}(.*)\\end\{\w+\} ?[)\]]?")
_IN_A_BASE = re.compile(r"(-?)\(?0*([0-9A-F][0-9A-F.]*)\)? ?_ ?\{? ?(\d+) ?\}?")
_NAME = re.compile(rf"(?:[A-Za-z]+|\\(?:{'|'.join(GREEK.values())}) ?)(?<!\\pi)(?:_\{{?\w+\}}?)?")
_NAMED = re.compile(
    rf"(?:m? ?\\(?:angle|overline|vec|hat) ?)?\{{?{_NAME.pattern}\}}?'*"
    r"(?:(?:\^\{-1\})?\([\w, ]+\))?|\((?:[a-z], ?)+[a-z]\)"
)
# "3/4 (0.75)" says one thing twice, and is no product.
_RESTATED = re.compile(r"([^()]*[\d}]|[^()]*\\pi) \(((?P<decimal>-?\d*\.\d+)|[^()]+)\)")
_SET_BUILDER = re.compile(r"\\\{[^|:]{1,40}?(?:\\mid|\||:).*[=<>≤≥≠]")
_FOR_ALL = (
    r"(?:for |where )?(?P<all>all |every |any |each )?(?:(?:positive|real|natural|integer|number)s? )*"
    r"(?P<variable>[a-z])(?:, ?[a-z])*(?: ?∈ ?(?:\\mathbb ?\{?[A-Z]\}?|[RZNQ])(?:[_^]\S+)?| ?[>≥] ?[012])?"
)
_DOMAIN = re.compile(rf"(?:[,;] ?\(?| \(| (?=for|where)){_FOR_ALL}\)?$")
_LEADING_DOMAIN = re.compile(rf"(?=for ){_FOR_ALL} ?[,:] ?")
_FLIPPED = {"<": ">", "≤": "≥", ">": "<", "≥": "≤"}
_SAME_WORDS = {"no solutions": "no solution", "\\emptyset": "no solution", "\\{\\}": "no solution"}
_SAME_WORDS |= dict.fromkeys(("all real numbers", "\\mathbb{R}"), "(-∞, ∞)")


def plain_latex(text: str, keep_words: bool = False) -> str:
    """The one spelling of an expression. With `keep_words`, no words are dropped as its unit."""
    text = _MICRO.sub("u", text)
    text = _SCRIPTS.sub(_script, text).translate(_SYMBOLS)
    text, upright = _unwrap(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = re.sub(r"\\([A-Za-z]+)", lambda command: _COMMANDS.get(command[1], command[0]), text)
    text = _SCALE.sub(lambda word: f"*10^{{{power_of(word[1])}}}", " ".join(text.split()))
    if not keep_words:
        text = _UNIT.sub(lambda match: "" if _is_unit(match, upright) else match[0], text)
    return text.rstrip(" .").lstrip()


def has_prose(latex: str) -> bool:
    return any(_is_word(word) for word in _WORD.findall(latex))


def _is_word(letters: str) -> bool:
    """Whether a run of letters is a word, as "listen" is, and not a product, as "abc" and "xy" are."""
    if len(letters) < 3 or letters in ("xyz", "abc", "abcd", "abx", "axy"):
        return letters.lower() == "no"
    return bool(re.search("[aeiouy]", letters.lower())) and not letters.isupper()


def _script(match: re.Match[str]) -> str:
    plain = normalize("NFKC", match[0])
    if match["fraction"]:
        return "\\frac{" + plain.replace("⁄", "}{") + "}"
    return f"{'_' if match['low'] else '^'}{{{plain}}}"


def _unwrap(text: str) -> tuple[str, set[str]]:
    """The text without boxes and font commands, and the words that were set upright, as units are."""
    upright: set[str] = set()
    while (wrapper := _WRAPPER.search(text)) and (end := closing_brace(text, wrapper.end(), len(text))):
        inside = text[wrapper.end() + 1 : end]
        if wrapper["words"]:
            upright.update(set(re.findall("[A-Za-z]+", inside)) - {"i", "e"})
        before = text[: wrapper.start()]
        gap = "" if before.endswith(("{", "_", "^")) else " "
        text = f"{before}{gap}{inside}{text[end + 1 :]}"
    return text, upright


def _is_unit(match: re.Match[str], upright: set[str]) -> bool:
    value = match.string[: match.start()]
    if not re.search(r"\d|\\pi", value) or re.search(r"\\(?!pi$)[a-z]+$", value):
        return False
    first = re.split("[^A-Za-z]", match["unit"])[0]
    return first in upright or first in _SHORT_UNITS or has_prose(match["unit"]) or "m/s" in match["unit"]


@lru_cache(maxsize=1 << 14)
def math_key(latex: str) -> str:
    """The key of what `plain_latex` returns. What cannot be evaluated is keyed by its spelling."""
    if len(re.findall("[,;&¶=<>≤≥∪±∓:]| or | and ", latex)) > _MAX_PARTS:
        return spelling(latex)
    if number := _GROUPED_NUMBER.fullmatch(latex):
        latex = number[1] + re.sub("[, ]", "", number[2]) + number[3]
    elif re.search(r", | and | or ", latex) and not re.search(r"[(\[]", latex):
        latex = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", latex)  # where spaces part a list, bare commas group digits
    if restated := _RESTATED.fullmatch(latex):
        key = math_key(restated[1])
        if restated["decimal"] or (restated[1] != restated[2] and key == math_key(restated[2]) and "#" not in key):
            return key
    if option := re.match(r"\(([A-E])\) (?![-+*/^(]|and |or )", latex):
        return option[1]  # "(B) 3x = 7"
    return _list_key(latex, _MAX_DEPTH) or spelling(latex)


def without_domain(latex: str) -> str:
    """A formula without the quantifier of "f(x) = x^2 for all x ∈ ℝ". One that narrows the answer stays."""
    domain = _DOMAIN.search(latex) or _LEADING_DOMAIN.match(latex)
    if not domain:
        return latex
    formula = (latex[: domain.start()] + latex[domain.end() :]).strip(" ,")
    name, equals, _ = formula.partition("=")
    is_argument = equals and re.search(rf"[(_{{,] ?{domain['variable']}\b", name) and len(domain[0].strip(" ,;()")) > 1
    return formula if (is_argument or domain["all"]) and not has_prose(formula.rpartition("=")[2]) else latex


def spelling(latex: str) -> str:
    """The key of what is compared as text."""
    words = latex.casefold() if has_prose(latex) and "\\" not in latex else latex
    # A space counts only between two digits or letters, where it parts numbers or words.
    words = re.sub(r"(?<![^\W_]) | (?![^\W_])|(?<=\d) (?=\D)", "", words)
    return re.sub(r"(?<=[_^])\{(\w)\}", r"\1", words)


def _split(text: str, separator: str) -> tuple[list[str], list[str]]:
    """The parts between the separators that stand outside all brackets, and those separators."""
    parts, separators = [], []
    depth = start = 0
    for mark in re.finditer(f"({separator})|{_BRACKET}", text):
        if mark[1] is None:
            depth += 1 if mark[0] in ("(", "[", "{", "\\begin") else -1
        elif depth == 0:
            parts.append(text[start : mark.start()].strip())
            separators.append(mark[0].strip())
            start = mark.end()
    return [*parts, text[start:].strip()], separators


def _enclosed(text: str) -> bool:
    """Whether the first bracket closes at the very end."""
    depth = 0
    for place, character in enumerate(text):
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if depth == 0:
            return 0 < place == len(text) - 1
    return False


def _is_set(text: str) -> bool:
    return text.startswith("\\{") and text.endswith("\\}") and _enclosed(text[1:])


def _list_key(text: str, depth: int) -> str:
    """The key of a list of solutions. Their order and enclosing braces do not matter, and ± stands for two."""
    text = text.strip()
    if text in _SAME_WORDS or (has_prose(text) and not re.search(r"[^A-Za-z '-]| and | or ", text)):
        return _SAME_WORDS.get(text) or _SAME_WORDS.get(text.casefold(), text.casefold())
    if depth == 0 or _SET_BUILDER.match(text):
        return spelling(text)
    if _is_set(text):
        text = text[2:-2]
    elif text.startswith("{") and _enclosed(text):
        text = text[1:-1]
    parts = [part for part in _split(text, r"[,;](?: ?(?:and|or) )?| (?:and|or) ")[0] if part]
    if depth == _MAX_DEPTH and len(re.findall("[±∓]", text)) <= 8:
        parts = [variant for part in parts for variant in _both_signs(part)]
    names = [re.split("[=≈]", part)[0].strip() if "=" in part else "" for part in parts]
    keys = [_relation_key(part, depth - 1) for part in parts]
    # Values with different names cannot be swapped, except that "x_1 = 1, x_2 = 2" are two roots.
    unknowns = {re.sub(r"^([xzrtk]|\\lambda ?)_.*", r"\1", name) for name in names}
    if len(unknowns) > 1 and all(_NAMED.fullmatch(name) or has_prose(name) for name in names):
        return _named_values_key(names, keys) or spelling(text)
    if len(set(keys)) == 1:
        return keys[0]
    if " or " in text and all(re.search("[<>≤≥]", part) for part in parts):
        return " ∪ ".join(sorted(keys))
    return "{" + ", ".join(sorted(keys)) + "}"


def _named_values_key(names: list[str], keys: list[str]) -> str | None:
    """The key of the point "x = 1, y = 2", whichever is named first. Names that come round again make several."""
    size = len(set(names))
    points = []
    for start in range(0, len(names), size):
        point = dict(sorted(zip(names[start : start + size], keys[start : start + size], strict=True)))
        if len(point) < size:
            return None
        values = (key if _NAME.fullmatch(name) else f"{spelling(name)}={key}" for name, key in point.items())
        points.append(f"({', '.join(values)})")
    return points[0] if len(points) == 1 else "{" + ", ".join(sorted(points)) + "}"


def _both_signs(part: str) -> list[str]:
    if not re.search("[±∓]", part) or "\\{" in part:
        return [part]
    return [part.replace("±", plus).replace("∓", minus) for plus, minus in ("+-", "-+")]


def _relation_key(text: str, depth: int) -> str:
    """The key of an equation or an inequality, or of the value that it names."""
    sides, signs = _split(text, "[=≈∈<>≤≥]")
    if ("≈" in signs and signs.index("≈") > 0) or (signs == ["≈"] and not _NAMED.fullmatch(sides[0])):
        # "1/3 ≈ 0.33" answers 1/3.
        sides, signs = sides[: signs.index("≈") + 1], signs[: signs.index("≈")]
    if not signs:
        return _value_key(sides[0], depth)
    if not all(sides):
        return spelling(text)
    if set(signs) <= set(_FLIPPED):
        return _interval_key(sides, signs, depth) or spelling(text)
    # In "f(x) = 2x for x ∈ S" and "x = 2 when y = 3", the last side is not the value.
    if (not set(signs) <= set("=≈") and signs != ["∈"]) or re.search(r" (?:if|for|when|where|unless) ", text):
        return spelling(text)
    if has_prose(sides[0]):
        # "Area = 12" names its value, but "the roots of x^3 - 8 = 0" are not 0.
        return spelling(text) if sides[-1] == "0" and re.search(r"[-+^]", sides[0]) else _value_key(sides[-1], depth)
    from steinerscale.grading.kinds.math.values import equation_key

    if len(sides) > 2 and re.fullmatch(r"-?\d*\.\d+", sides[-1]) and not re.search(r"(?<![\\a-z])[a-z]", sides[-2]):
        sides = sides[-2:]
    if len(sides) == 2 and (equation := equation_key(sides[0], sides[1], named=bool(_NAMED.fullmatch(sides[0])))):
        return equation
    return _value_key(sides[-1], depth)


def _interval_key(sides: list[str], signs: list[str], depth: int) -> str | None:
    """An inequality in one variable, as the interval that it describes."""
    if signs[0] in ">≥":
        sides, signs = sides[::-1], [_FLIPPED[sign] for sign in reversed(signs)]
    variables = [place for place, side in enumerate(sides) if _NAME.fullmatch(side) and side != "e"]
    if set(signs) - set("<≤") or len(sides) > 3:
        return None
    if variables == [0] and len(sides) == 2:
        sides, signs = ["-\\infty", *sides], ["<", *signs]
    elif variables == [1] and len(sides) == 2:
        sides, signs = [*sides, "\\infty"], [*signs, "<"]
    elif variables != [1]:
        return "".join(_value_key(side, depth) + sign for side, sign in zip(sides, [*signs, ""], strict=True))
    low, high = _value_key(sides[0], depth), _value_key(sides[2], depth)
    opening, closing = "(" if signs[0] == "<" else "[", ")" if signs[1] == "<" else "]"
    return f"{opening}{low}, {high}{closing}"


def _value_key(text: str, depth: int) -> str:
    """The key of a union, ratio, matrix, set, tuple, interval or single expression."""
    if len(united := _split(text, "∪")[0]) > 1:
        return " ∪ ".join(sorted(_value_key(part, depth) for part in united))
    if len(terms := _split(text, ":")[0]) > 1:
        # Neither a ratio nor a time of day is a fraction.
        return spelling(":".join(terms))
    if matrix := _MATRIX.fullmatch(text):
        return _matrix_key(matrix[1], depth)
    if _is_set(text):
        inside = ", ".join(variant for part in _split(text[2:-2], ",")[0] for variant in _both_signs(part))
        return _list_key(inside, depth) if inside else _list_key(text, 0)
    if _enclosed(text):
        members = _split(text[1:-1], ",")[0]
        if len(members) > 1 and text[0] != "{":
            return f"{text[0]}{', '.join(_list_key(member, depth) for member in members)}{text[-1]}"
        if text[0] + text[-1] in ("()", "[]", "{}"):
            return _list_key(text[1:-1], depth)
    return _scalar_key(text)


def _matrix_key(body: str, depth: int) -> str:
    rows = [[_list_key(cell, depth) for cell in _split(row, "&")[0]] for row in _split(body, "¶")[0] if row]
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        return f"({', '.join(cell for row in rows for cell in row)})"  # a vector is a tuple
    return f"[{', '.join('[' + ', '.join(row) + ']' for row in rows)}]"


def _scalar_key(text: str) -> str:
    if re.fullmatch(r"-?[1-9][0-9]*|0|[A-Za-z](?<!i)(?<!e)", text):
        return text
    if text in _SAME_WORDS:
        return _SAME_WORDS[text]
    if re.fullmatch(r"[-+]? ?\\infty", text):
        return "-∞" if text[0] == "-" else "∞"
    if text.isalpha() and (_is_word(text) or (text.isupper() and len(text) > 2)):
        return text.casefold()
    if (digits := _IN_A_BASE.fullmatch(text)) and re.search(r"\d", digits[2]):
        return f"{digits[1]}{digits[2]}_{digits[3]}".removesuffix("_10")
    from steinerscale.grading.kinds.math.values import expression_key

    return (None if has_prose(text) else expression_key(text)) or spelling(text)
