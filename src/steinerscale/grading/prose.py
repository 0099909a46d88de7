"""What the readers of all kinds share: the words of each language, markup, and the prose around an answer."""

import re
from functools import lru_cache
from typing import NamedTuple

from steinerscale.grading.result import Reading, Span


class Language(NamedTuple):
    """The words that mark an answer in one language, in small letters."""

    nouns: str
    """The words for "answer", between bars. A colon after one makes it a marker. The other fields are patterns."""
    verb: str
    """What makes a marker of the noun without a colon, as "is" does."""
    question: str
    """The labels with which a base model starts on a new question."""
    how_many: str
    adjective: str = ""
    """What may follow the noun, as "final" does in Spanish."""
    decimal_comma: bool = False


ENGLISH = Language(
    "answer", " (?:is|remains|comes (?:out )?to|(?:should|must|would|will) be)", "q|question|problem", "how many"
)
OTHER_LANGUAGES = {
    "Arabic": Language("إجابة|جواب", " ه[يو]", "السؤال", "كم", " النهائية?| الصحيحة?"),
    "Bengali": Language("উত্তর", "ঃ| হলো?", "প্রশ্ন", "কত"),
    "Chinese": Language("答案|答", "[是为為选選]", "问题|問題", "多少|几|幾"),
    "French": Language("réponse", " est(?: donc)?", "question", "combien de", " finale| correcte", True),
    "German": Language("antwort", " (?:ist|lautet)(?: also)?", "frage", "wie viele", "", True),
    "Hindi": Language("उत्तर", " है", "प्रश्न", "कितने"),
    "Indonesian": Language("jawaban", " adalah", "pertanyaan", "berapa", "nya| akhir", True),
    "Italian": Language("risposta", " è", "domanda", "quant[ie]", " finale| corretta", True),
    "Japanese": Language("答え|正解", "は、?", "問題|質問", "何"),
    "Korean": Language("답변|답", "은", "질문|문제", "몇"),
    "Portuguese": Language("resposta", " é", "pergunta", "quant[oa]s", " final| correta", True),
    "Russian": Language("ответ", " [-–—](?= )", "задача|вопрос", "сколько", "", True),
    "Spanish": Language("respuesta", " es", "pregunta", "cuánt[oa]s", " final| correcta", True),
    "Swahili": Language("jibu", " ni", "swali", "ngapi", " la mwisho| sahihi"),
    "Telugu": Language("సమాధానం|జవాబు", r"(?= \d)", "ప్రశ్న", "ఎన్ని"),
    "Thai": Language("คำตอบ|ตอบ", r" ?คือ|(?= \d)", "โจทย์|คำถาม", "กี่", "สุดท้าย"),
}
LANGUAGES = (ENGLISH, *OTHER_LANGUAGES.values())

_ILLIONS = ("m", "b", "tr", "quadr", "quint", "sext", "sept", "oct", "non", "dec", "undec", "duodec")
_ENGLISH_SCALES = {"hundred": 2, "thousand": 3} | {f"{stem}illion": 3 * place for place, stem in enumerate(_ILLIONS, 2)}
_POWERS = {f"{word}ths?": -power for word, power in _ENGLISH_SCALES.items()}
_POWERS |= {f"{word}s?": power for word, power in _ENGLISH_SCALES.items()}
# The lookaheads leave out units, such as 千克 for a kilogram and 百分 for per cent.
_POWERS |= {
    "hundert|百(?!分)|백": 2,
    "tausend|mille|mila|ribu|elfu|тысяч[аи]?|тыс|千(?![克米瓦卡焦赫])|천|พัน|হাজার|వేలు?|हज़?ार|ألف": 3,
    "万|萬|만|หมื่น": 4,
    "lakhs?|laki|แสน|লাখ|লক্ষ|లక్ష(?:లు?)?|लाख": 5,
    "mil millones|mil milhões|milliard(?:en?|s)?|mrd|miliard[oi]|miliar|bilh(?:ão|ões)|bilioni|миллиард(?:а|ов)?": 9,
    "bn|млрд|مليار": 9,
    "millionen|mio|millón|millones|milion[ei]|milh(?:ão|ões)|juta|mil|mln|миллион(?:а|ов)?|млн|ล้าน|মিলিয়ন|مليون": 6,
    "crores?|কোটি|కోటి|కోట్లు?|करोड़": 7,
    "亿|億|억": 8,
    "trn|billionen|billón|billones|兆(?![瓦字赫帕])": 12,
    "googols?": 100,
}
SCALE = rf"(?i:{'|'.join(_POWERS)})(?![A-Za-zÀ-ÿА-я\d](?<![万萬亿億千百兆만억천백].))"
"""A pattern for one word that multiplies the number before it."""

FORMULA = r"(?:\$\$[^$]+\$\$|(?<!\\)\$(?:\\.|[^$\\])+\$(?!\d)|\\\(.+?\\\)|\\\[.+?\\\])"
DISPLAY_MATH = re.compile(r"\$\$.*?\$\$|\\\[.*?\\\]|\$?\\begin\{.*?\\end\{\w+\*?\}\$?", re.DOTALL)
_STATEMENT_END = re.compile(
    r"(?=[.。।;?—\\\s]|\b[bcejnrsw])(?:"  # Only for speed: where any of these can start.
    # A full stop that closes no abbreviation.
    r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bvs)(?<!\bca)(?<!\bsq)(?<!\bcu)(?<!\bMrs)(?<!\best)"
    r"(?<!pprox)(?<!\.[a-z])(?<!\.\.)(?<!\\right)(?:\.[*_]*\s+|[。।][*_]*\s*)(?=\S)"
    r"|(?<!\\)[;?]\s+(?=[a-z]{2})"
    r"|\b(?:because|since)\b"
    r"|\b(?:reason(?:ing)?|explanation|justification|rationale|check|note|why|confidence|steps?)\**:"
    # A dash before words, which a minus sign before "xy" or "sqrt(2)" is not.
    r"|(?:\s[-–|]|—|\s--)\s*(?!sqrt|arc|infinity|alpha|beta|gamma|theta|lambda|omega|[abx][bxy][cyz])"
    r"(?=[a-z]{4,}\b(?!\()|(?!sin|cos|tan|cot|sec|csc|log|exp|inf)(?:[a-z]{3}|it|he|we|an?|as|so|in|of|i) "
    r"(?!or |and )\w)"
    r"|\\n(?![a-z]))",
    re.IGNORECASE,
)
DECLINING = re.compile(
    r"\b(?:can(?:not|'t|’t| not)|unable to|impossible to|not possible to|no way to)"
    r" (?:\w+ ){0,2}(?:tell|say|know|determin|answer|decid|estimat|calculat|comput|solv|work|provid|choos|pick"
    r"|see (?:the|any|your)|access|help)"
    r"|\b(?:do not|don['’]t) know|\bnot (?:sure|enough (?:info|data))|\bno idea|\binsufficient (?:info|data)"
    r"|^\W*(?:unknown|unsure|unclear|undetermined|n/a|(?:it )?depends)\b",
    re.IGNORECASE,
)
ANSWER_LEAD_IN = (
    r"(?:(?:so|thus|hence|therefore),? )?(?:(?:the|my|our) )?(?:(?:final|correct|best|right) )?"
    r"(?:answer|estimate|result)(?: is:?|:) *"
)
ANSWER_TAG = r"(?:(?:final|my|correct|short)[ _-]?)?(?:answer(?:_\w+)?|ans|final|choice|letter)"
"""A pattern for the name of a tag that holds an answer, as in `<final_answer>`."""
MARKDOWN_ESCAPE = r"(?<!\\)\\(?=[-+*^._~])"
"""A pattern for the backslash that keeps a sign from being read as Markdown. Two of them end a row in LaTeX."""
MARKUP = (
    r"\\(?:boxed|fbox|text(?:bf|it|rm|normal)?|math(?:rm|bf|it|sf)|mbox|operatorname|bm|boldsymbol)\s*(?=\{)"
    rf"|\\(?:left|right|displaystyle)\b|\\[()\[\]!]|</?(?i:{ANSWER_TAG}|b|strong|em)>|<\|\w+_of_box\|>|[`\u200b\ufeff]"
    rf"|{MARKDOWN_ESCAPE}"
)
NEGATION = re.compile(
    r"\b(?:not|no(?! longer)|never|nothing|none|neither|cannot|wrong|incorrect|unlikely|impossible)\b"
    r"|\brule[ds]? out|\beliminat|n['’]t\b|\b(?:nicht|kein\w*|pas|не|não|sio)\b|不是|ではない",
    re.IGNORECASE,
)
# "5 (with lids) or 6", and "5 if lids count, otherwise 6".
_TWO_CASES = re.compile(
    r" (?:[(\[](?!as |about|approx|exact)[A-Za-z]{2}[^()]*[)\]](?:,? or(?! so\b)|(?:[,;]| and)(?=[^()]*\(if)) "
    r"|(?:if|when|unless|assuming) [^.;]*?(?:[,;]? (?:or(?: else)?|otherwise|else)"
    r"|[,;](?: and| but)?(?= [^,;]*\b(?:if|when|otherwise)\b)) \W*(?:\d|[A-J]\b|frac|sqrt|boxed))"
)
# The clause must read as one, unlike those of "Yes, Minister", "No, No, Nanette", "No. 5" and "true, false, true".
_YES_OR_NO = re.compile(
    r"[*_ ]*+(?P<word>(?i:yes|no|true|false))\**(?:[.!]?[* ]*$| (?:it|he|she|they|there) [a-z]"
    r"|(?:[,.;:!]|—| [-–—(])\** ?(?!(?i:yes|no|true|false|and|or)\b)"
    r"(?:(?:[a-z]+ly|indeed|never|always|not)\b|(?:[^\s,]+ ){1,4}?[a-z]))"
)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_EDGE = " \t\r\n*_`\u00a0"


@lru_cache(maxsize=256)
def power_of(scale_word: str) -> int:
    """The power of ten that a match of `SCALE` stands for."""
    return next(power for words, power in _POWERS.items() if re.fullmatch(words, scale_word, re.IGNORECASE))


def statement_end(line: str) -> int:
    """Where the first statement of a line ends, and an explanation or another sentence begins."""
    end = _STATEMENT_END.search(line, 1)
    return end.start() if end else len(line)


def has_two_cases(line: str) -> bool:
    """Whether a line's first statement has an answer for each of two cases, as "5 (with lids) or 6" has."""
    second = _TWO_CASES.search(line)
    return second is not None and second.start() < statement_end(line)


def yes_or_no(text: str) -> Reading | None:
    """The "yes" of "Yes, it does", and likewise "no", "true" and "false"."""
    verdict = _YES_OR_NO.match(text)
    return Reading(verdict["word"].lower(), *verdict.span("word")) if verdict else None


def skip(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    """The offset after what the pattern matches at `start`, or `start` if it matches nothing there."""
    match = pattern.match(text, start)
    return match.end() if match else start


def blanked(text: str, spans: list[Span]) -> str:
    """The text with an empty sentence in the place of some spans, so that the rest keeps its offsets."""
    for start, end in spans:
        text = text[:start] + ".".ljust(end - start, "\n") + text[end:]
    return text.rstrip()


def line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def in_brackets(text: str, place: int) -> bool:
    return text.count("(", 0, place) > text.count(")", 0, place)


def closing_brace(text: str, opening: int, limit: int) -> int | None:
    """The offset of the brace that closes the one at `opening`, if that is within `limit` characters."""
    depth = 0
    for mark in _BRACE.finditer(text, opening, opening + limit):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth == 0:
            return mark.start()
    return None


def trimmed(text: str, start: int, end: int, trailing: str = "") -> Span:
    """The span without the spaces and emphasis around it, nor any of `trailing` at its end."""
    piece = text[start:end].lstrip(_EDGE)
    start = end - len(piece)
    return start, start + len(piece.rstrip(_EDGE + trailing))


class Rewritten(NamedTuple):
    """A text with its markup rewritten, and the way back to offsets in the original."""

    text: str
    edits: list[tuple[int, int, int]]
    """For each replacement, its start and end in the original, and its length."""

    def original(self, start: int, end: int) -> Span:
        return self._origin(start)[0], self._origin(end - 1)[1]

    def _origin(self, offset: int) -> Span:
        for start, end, length in self.edits:
            if start <= offset < start + length:
                return start, end
            if start <= offset:
                offset += end - start - length
        return offset, offset + 1


class Rewriter:
    """Replaces each pattern by its text, in one pass."""

    def __init__(self, replacements: dict[str, str]) -> None:
        # Only for speed: no pattern starts at a letter or a digit.
        self._pattern = re.compile(f"(?![A-Za-z0-9])(?:{'|'.join(f'({pattern})' for pattern in replacements)})")
        self._texts = ["", *replacements.values()]

    def __call__(self, text: str) -> Rewritten:
        edits = []

        def replacement(match: re.Match[str]) -> str:
            new = self._texts[match.lastindex or 0]
            edits.append((*match.span(), len(new)))
            return new

        return Rewritten(self._pattern.sub(replacement, text), edits)


without_escapes = Rewriter({MARKDOWN_ESCAPE: ""})
