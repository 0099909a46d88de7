"""Kind `text`: the exact match of open-domain QA, which ignores case, articles, accents and punctuation."""

import re
from functools import lru_cache
from unicodedata import category, normalize

from steinerscale.core import Question
from steinerscale.grading.kinds import ANSWER_KINDS, MAX_BARE_WORDS, AnswerKind, Rubric
from steinerscale.grading.patterns import WORDS
from steinerscale.grading.prose import (
    ANSWER_LEAD_IN,
    closing_brace,
    has_two_cases,
    trimmed,
    yes_or_no,
)
from steinerscale.grading.result import (
    CUT_OFF,
    DECLINED,
    MAX_ANSWER_LENGTH,
    NO_VALUE,
    SEVERAL,
    AnswerReader,
    Form,
    Reading,
    Verdict,
)

_LEAD_IN = re.compile(ANSWER_LEAD_IN + r"(?=\S)", re.IGNORECASE)
# A full stop alone does not end the answer, which may be "St. Louis" or "J. K. Rowling".
_EXPLANATION = re.compile(
    r"[\s.,;(*—–-]{1,6}(?i:reason(?:ing)?|explanation)\**:|, (?:because|since) |</answer>"
    r"|(?<=\w\w)\**\.\** (?:It|This|That|The|I|We|They|There|Because|Since)\b[ '’]"
)
_DECLINING = re.compile(r"I (?:do not|don['’]t|can(?:not|['’]t)) (?:know|tell|say|answer)|I['’a ]+m not sure")
_WRAPPER = re.compile(r"\\(?:boxed|text(?:bf)?)(?=\{)")
_QUOTES = ('""', "''", "“”", "‘’")

_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "−": "-", "–": "-", "‐": "-"})
# In this order. Marks on other scripts than Latin tell letters apart, and stay.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=[a-z])[\u0300-\u036f]+", ""),
        (r"(?<=\b[a-z]\.) (?=[a-z]\.)", ""),  # "j. k." as "j.k."
        (r"(?<=\w) ?['’`´ʼ]|(?<=\d),(?=\d{3}(?!\d))|(?<=[^\W\d])\.|\.(?!\d)", ""),
        (r"(?<=\d) ([-/:]) ?(?=\d)|(?<=\d)([-/:]) (?=\d)", r"\1\2"),
    )
]
# The first group has what carries meaning: the marks in "-1.5", "3/4", "C#" and "B-".
_MARK = re.compile(
    r"(^-(?! )|(?<!\w)[-.](?=\d)|(?<=\d)[-./:*](?=\d)|(?<=\b[a-z])(?:#|-+$)|(?<=\bab)-$|[+<>])|[^\w\s]|_"
)
# LaTeX, a formula, or values in brackets without a word, as in "[1, 2)".
_SYMBOLIC = re.compile(r".*[\\^=]|(?!.*[^\W\d]{2})(?=.*\w\W++\w).*[()\[\]{}]")
_ARTICLE = re.compile(r"(?<!\S)(?:an? (?=\S\S)(?!and |or )|the (?=\S))")
_BETWEEN_INITIALS = re.compile(r" (?<=\b[a-z] )(?=[a-z]\b)")
_SPACE_IN_WORDS = re.compile(r" (?!(?<=\d )\d)")


@ANSWER_KINDS.register
class TextKind(AnswerKind):
    name = "text"
    instruction = "the answer alone, in as few words as possible"
    pattern = WORDS
    whole_reference = False

    def reader(self, question: Question) -> AnswerReader:
        return read_text

    def rubric(self, reference: str, question: Question) -> Rubric:
        # A hyphen may stand for a space or for none: "Spider-Man" is both "Spider Man" and "Spiderman".
        start, end = _unwrapped(reference, 0, len(reference))
        wanted = _SPACE_IN_WORDS.sub("", text_key(reference[start:end] or reference))
        return Rubric(read_text, lambda key: Verdict(_SPACE_IN_WORDS.sub("", key) == wanted))


def text_key(text: str) -> str:
    if verdict := yes_or_no(text):
        return verdict.key
    if text.isascii() and text.replace(" ", "").isalnum():  # Only for speed.
        return _without_articles(text.lower())
    text = " ".join(normalize("NFKD", text).casefold().translate(_PLAIN_LETTERS).split())
    if _SYMBOLIC.match(text) or not re.search(r"[^\W_]", text):
        return normalize("NFC", text)  # The marks are the answer.
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return normalize("NFC", _without_articles(_MARK.sub(_kept_mark, text)))


def holds_answer(text: str, answer: str) -> bool:
    """Whether the words of an answer stand together in a longer text."""
    return f" {text_key(answer)} " in f" {text_key(text[:MAX_ANSWER_LENGTH])} " and bool(text)


def _without_articles(words: str) -> str:
    return _BETWEEN_INITIALS.sub("", _ARTICLE.sub("", " ".join(words.split())))


def _kept_mark(mark: re.Match[str]) -> str:
    """A space for punctuation and currency signs. Other symbols, such as ♭ and ≤, and vowel signs stay."""
    is_symbol = not mark[0].isascii() and category(mark[0][0]) in ("Sm", "So", "Mn", "Mc") and mark[0] != "°"
    return mark[0] if mark[1] or is_symbol else " "


@lru_cache(maxsize=1 << 12)  # Members often give the same answer.
def read_text(text: str, form: Form) -> Reading | str:
    lead_in = _LEAD_IN.match(text)
    explanation = None if text.replace(" ", "").isalnum() else _EXPLANATION.search(text)
    start, end = _unwrapped(text, lead_in.end() if lead_in else 0, explanation.start() if explanation else len(text))
    if start >= end or (form is Form.ALONE and (explanation or len(text.split()) > MAX_BARE_WORDS)):
        return NO_VALUE
    if "\\boxed{" in text and text.count("{") > text.count("}"):
        return CUT_OFF
    if _DECLINING.match(text, start):
        return DECLINED
    if has_two_cases(text[start:end]):
        return SEVERAL
    return Reading(text_key(text[start:end]), start, end)


def _unwrapped(text: str, start: int, end: int) -> tuple[int, int]:
    """The span without emphasis, quotation marks, a box or a closing full stop."""
    while True:
        start, end = trimmed(text, start, end, ".")
        wrapper = _WRAPPER.match(text, start, end)
        quoted = end - start > 2 and text[start] + text[end - 1] in _QUOTES
        if wrapper and closing_brace(text, wrapper.end(), end - start) == end - 1:
            start, end = wrapper.end() + 1, end - 1
        elif quoted and text[start] not in text[start + 1 : end - 1]:
            start, end = start + 1, end - 1
        else:
            return start, end
