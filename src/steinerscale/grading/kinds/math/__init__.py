"""Kind `math`: finds the expression on an answer line. mpmath is imported only when one is evaluated."""

import re
from functools import partial

from steinerscale.core import Question
from steinerscale.grading.kinds import ANSWER_KINDS, NULL_WORDS, AnswerKind, Rubric, accepting, reference_key
from steinerscale.grading.kinds.math.keys import has_prose, math_key, plain_latex, spelling, without_domain
from steinerscale.grading.kinds.number import MULTIPLE, asked_multiple, read_number
from steinerscale.grading.patterns import LATEX, LATEX_VERSION_1
from steinerscale.grading.prose import (
    ANSWER_LEAD_IN,
    DECLINING,
    FORMULA,
    has_two_cases,
    skip,
    statement_end,
    trimmed,
    yes_or_no,
)
from steinerscale.grading.result import AMBIGUOUS, CUT_OFF, NO_VALUE, SEVERAL, AnswerReader, Form, Reading, Span

_INTEGER = re.compile(r"(-?[1-9][0-9]{0,17}|0)\.?[ \r*]*")
_LEAD_IN = re.compile(rf"(?:[\s*=≈~]|{ANSWER_LEAD_IN}|(?:approximately|about|exactly|simply|still) )*+", re.IGNORECASE)
_FORMULAS = re.compile(rf"{FORMULA}(?:(?:,|,? and|,? or)\s*{FORMULA})*", re.DOTALL)
_VERB = re.compile(r"(?:\b(?:is|are|equals?(?: to)?|be|get|gives)\b:?|[a-z]{3}:)[\s*]*")
_REMARK = re.compile(
    r",? \((?!(?:or|and|base|mod|sqrt|sin|cos|tan|log|pi)\b)(?:[a-z]{2,} |[a-z]{4,}\)|i\.e|≈|\\approx)| \(or "
    r"|,? (?:which|where|not|as|but|i\.e\.)[ ,]|</answer>"
)
_HEDGE = re.compile(r"(?i)either\b|(?:maybe|perhaps|possibly)\b.*\bor\b|[^(]* or maybe |(\d+) \(or (?!\1\))\d+\)")
_SYMBOLIC = re.compile(r"[\\^_<>≤≥≠∪\[]|\([^()]*,|\b[b-z]\b(?<!'s)|\d[a-z]\b")
_ASKED_FOR = re.compile(
    r"(?i:\b(?:find|compute|evaluate|calculate|determine|simplify|what is|value of|sum|product))\s*"
    r"(?:\$+|\\[\[(])([^$=]{1,200}?)(?:\$|\\[\])])"
)
_OTHER_SCRIPT = re.compile(r"[\u0400-\u0e7f\u3000-\ud7a3\uff00-\uffef]")
_HAS_WORDS = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,}\}?[ ,]|[∀∈>≥]|\\(?:forall|in\b|ge)")
_SUBJECT = re.compile(r"^(?:[Tt]he )?(?:[A-Za-z]+ ){1,3}(?:is|are|must be) ")
# A set of values, as in "all odd n > 3", or a value that holds in some case, as in "3 if n is even".
_DESCRIPTION = re.compile(
    rf"(?:^|{_SUBJECT.pattern})(?i:all|any|every|odd|even|infinitely)\b(?!.* (?:is|are|equals?) [-\d\\]).*\d"
    r"|^(?![A-Za-z]{2,} ).*\S,? \(?(?:(?:if|when|unless|for|iff)(?: odd| even| prime)? (?:[b-z]|a(?! [a-z]{3}))\b"
    r"|except|excluding|or (?:more|less|fewer))"
)
# A number that only helps to describe the answer, as in "a multiple of 6".
_DESCRIBING_NUMBER = re.compile(
    r"\b(?:(?:multiple|power|divisor|factor)s? of|^at (?:least|most)|by|than|when|if|except|excluding|between|plus"
    r"|minus|mod(?:ulo)?|form) -?\d+(?:(?:,| and| or) \d+)*"
)
# The letters of "25% of 80" and "1 in 500" are no variables.
_NUMBERS_AND_A_WORD = re.compile(r"[\d./]+ (?:of|in|by) \d+$")
_MAX_WORDS = {Form.SENTENCE: 4, Form.LEADING: 2, Form.ALONE: 2}
_NOT_AN_ANSWER = re.compile(
    r"\b(?:I|we|let|as follows|below|above|see|step|solution:|sorry|too|that|this|correct)\b", re.I
)


@ANSWER_KINDS.register
class MathKind(AnswerKind):
    name = "math"
    instruction = "the answer alone, in LaTeX"
    pattern = LATEX
    older_patterns = {1: LATEX_VERSION_1}  # noqa: RUF012
    whole_reference = False
    in_formulas = True

    def reader(self, question: Question) -> AnswerReader:
        return partial(read_math, question)

    def rubric(self, reference: str, question: Question) -> Rubric:
        reading = read_math(question, reference, Form.SENTENCE)
        # A reference can be trusted, so one that is no answer, or of which only one number is read, is kept whole.
        collapses = isinstance(reading, Reading) and _leaves_out_a_number(reference, reading)
        if (collapses or reading in (NO_VALUE, SEVERAL)) and (latex := plain_latex(reference)):
            reading = Reading(math_key(latex), 0, len(reference))
        key = reference_key(reference, reading, "Kind math needs a LaTeX or plain-text expression.")
        return Rubric(self.reader(question), accepting(key))

    def is_null(self, text: str) -> bool:
        # These could be answers in words, but are no formulas. In small letters, "na" is a product.
        return text == "NA" or text.lower() in (*map(str.lower, NULL_WORDS), "invalid", "no answer", "#n/a")


def _leaves_out_a_number(reference: str, reading: Reading) -> bool:
    after = _REMARK.split(reference[reading.end : statement_end(reference)])[0]
    return bool(re.search(r"(?<![\^{\d])\d", reference[: reading.start] + after))


def read_math(question: Question, text: str, form: Form) -> Reading | str:
    """The expression in the text, or why there is none."""
    if integer := _INTEGER.fullmatch(text):
        return Reading(integer[1], 0, integer.end(1))
    asked = asked_multiple(question)
    if (asked > 1 or not _SYMBOLIC.search(text)) and (MULTIPLE.search(text) or _OTHER_SCRIPT.search(text)):
        number = _as_number(text, form, asked)
        if isinstance(number, Reading) or number == AMBIGUOUS or (form is Form.ALONE and _OTHER_SCRIPT.search(text)):
            return number
    start = skip(_LEAD_IN, text)
    end = _outside_braces(text, start, start + statement_end(text[start:]), len(text))
    if DECLINING.search(text[start:end]):
        return NO_VALUE
    if whole := _whole_statement(text, *trimmed(text, start, end, ".,;:"), form):
        return whole
    span = _formula(text, start, end, form)
    if isinstance(span, str):
        return span
    if form is Form.ALONE and re.search(r"\d|\w+ \w+ \w+", text[span[1] :]):
        return NO_VALUE
    start, end = trimmed(text, *span, trailing=".,;:")
    written = text[start:end]
    braces = re.sub(r"\\\\|\\[{}]", "", written)
    if braces.count("{") > braces.count("}"):
        return CUT_OFF
    latex = plain_latex(written)
    if not re.search(r"[^\W_]", latex):
        return NO_VALUE
    value = latex.rpartition("=")[2] if form is Form.SENTENCE else latex
    if (has_prose(value) or _NUMBERS_AND_A_WORD.match(value)) and "\\text" not in written:
        if not re.search(r"[\d\\=]", latex):
            if len(latex.split()) > _MAX_WORDS[form] or _NOT_AN_ANSWER.search(latex):
                return NO_VALUE
        elif not _SYMBOLIC.search(latex):
            number = _as_number(text, form)
            if isinstance(number, Reading) or " " in written or form is not Form.SENTENCE:
                return number
        elif (latex[0].isalpha() and " " in written) or form is Form.ALONE:
            return NO_VALUE
    worked = bool(re.search(r"\d", text[:start]) or re.search(r"^[^a-zA-Z]*\d[^=]*=[^a-zA-Z]*$|=[^,a-z]*=", written))
    return Reading(math_key(_without_asked_name(latex, question)), start, end, worked)


def _as_number(text: str, form: Form, asked: int = 1) -> Reading | str:
    number = read_number(text, form, asked)
    return number if isinstance(number, str) else number._replace(key=math_key(number.key))


def _whole_statement(text: str, start: int, end: int, form: Form) -> Reading | str | None:
    """The reading of a statement whose words are part of the answer, so that no formula may be picked out of it."""
    if not _HAS_WORDS.search(text, start, end):
        return None
    latex = plain_latex(text[start:end], keep_words=True)
    verdict = yes_or_no(latex)
    if verdict and has_prose(latex[verdict.end :]):
        return Reading(verdict.key, start, end)
    formula = without_domain(latex)
    if formula != latex and not has_prose(formula):
        return Reading(math_key(formula), start, end)
    rest, describing = _DESCRIBING_NUMBER.subn("", formula)
    only_described = describing and not re.search(r"[\d\\=]", rest)
    if form is not Form.ALONE and (only_described or _DESCRIPTION.search(formula)) and "\\begin" not in formula:
        # Under a weak marker, "The answer is found by 3 steps" describes nothing.
        worded = form is Form.SENTENCE or not re.match(r"\w+(?:ed|nd|en) ", formula)
        return Reading(spelling(_SUBJECT.sub("", formula)), start, end) if worded else NO_VALUE
    return SEVERAL if has_two_cases(latex) else None


def _without_asked_name(latex: str, question: Question) -> str:
    """The answer without a left side that repeats the question: asked to find $a+b$, "a+b = 5" is 5."""
    name, equals, value = latex.partition("=")
    if not equals or "=" in value or not (asked := _ASKED_FOR.findall(question.text)):
        return latex
    return value.strip() if plain_latex(asked[-1]).replace(" ", "") == name.replace(" ", "") else latex


def _outside_braces(text: str, start: int, cut: int, end: int) -> int:
    """`cut`, or `end` if a cut there would split a group such as \\text{...}."""
    return cut if text.count("{", start, cut) <= text.count("}", start, cut) else end


def _formula(text: str, start: int, end: int, form: Form) -> Span | str:
    """The part of a statement that is mathematics."""
    if _HEDGE.match(text, start, end):
        return SEVERAL
    if remark := _REMARK.search(text, start, end):
        end = _outside_braces(text, start, remark.start(), end)
    verbs = [verb for verb in _VERB.finditer(text, start, end) if "\\text" not in text[start : verb.start()]]
    formulas = list(_FORMULAS.finditer(text, start, end))
    if verbs and verbs[-1].end() < end and not re.match(r"[\d\\$]", text[start:]):
        if form is not Form.SENTENCE:
            return NO_VALUE
        start = verbs[-1].end()
        formulas = [formula for formula in formulas if formula.start() >= start]
    if not formulas:
        return start, end
    outside = _FORMULAS.sub(" ", text[start:end])
    if not re.search(r"[A-Za-z]{2}", outside) or (
        formulas[0].start() == start and not has_prose(plain_latex(text[start:end]))
    ):
        return start, end
    if formulas[0].start() == start:
        return formulas[0].span()
    if form is not Form.SENTENCE or re.search(r"\d", outside):
        return start, end
    return formulas[0].span() if len(formulas) == 1 else SEVERAL
