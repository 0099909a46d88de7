"""The answer of a reply that has no marker: a bare value, or the one candidate of its concluding sentence.

The concluding sentence is the last that names a candidate, once asides are skipped. It is never simply the last
number: a plan, a doubt, a denial, somebody else's claim or a competing statement all leave the reply unparsed.
"""

import math
import re
from functools import cached_property
from itertools import combinations

from steinerscale.grading.attribution import reports_another
from steinerscale.grading.candidates import OPTION_ENTRY, candidate, without_reviews
from steinerscale.grading.kinds.numerals import numbers_in
from steinerscale.grading.prose import DECLINING, DISPLAY_MATH, NEGATION, blanked, line_end, trimmed, yes_or_no
from steinerscale.grading.result import (
    BARE,
    CONCLUSION,
    MAX_ANSWER_LENGTH,
    NO_MARKER,
    NO_VALUE,
    Form,
    Found,
    Passage,
    Reading,
)

_TAIL = 2000
_MAX_SENTENCES = 12

# Line breaks inside a formula, and after words that lead up to one, do not end a sentence.
_RUNS_ON = re.compile(
    rf"{DISPLAY_MATH.pattern}|(?::\**|\b(?:is|are|be|of|get|gives)) *\n\s*+(?![-*•] |\d+[.)] |[^\n]*\n\W*[B-J][.)] )"
    r"|[a-z,] *\n(?=\s*(?:\\\[|\$\$|\\begin))",
    re.DOTALL,
)
_SENTENCE = re.compile(
    r"(?:[-*•] |\d+[.)] )?\S(?:[^.!?\n]++|.)*?"
    r"(?:(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)(?<!\.[a-z])(?<!pprox)(?<!\bvs)"
    r"[.!?][*_\"”)$]*(?= +(?!\\end|\\\]|\$\$)[^\sa-z])|\.(?:\\\]|\$\$|\s*\\end\{\w+\*\}))|$)",
    re.MULTILINE,
)
_ASIDE_HEADING = re.compile(
    r"\n[^\w\n]*(?:step \d+\W+)?(?:notes?|(?:double.|sanity |quick )?check"
    r"|verif\w+|caveats?|disclaimer|assumptions|important \w+)"
    r"\b[^\w\n]*(?::|\n)",
    re.IGNORECASE,
)
_PLEASANTRY = (
    r"please|(?:I )?hope|let me know|feel free|would you|is there|thank|(?:good|best of) luck|happy \w+ing|enjoy"
    r"|cheers|have a (?:good|great|nice|wonderful)|see you|(?:do not|don['’]t) hesitate|(?:if|should) you "
    r"(?:have any|need|want|would like|get stuck)|(?:come back|ask|call|reach|contact) (?:me|us|again|any|out|if)"
)
_ASIDE = re.compile(
    r"[\W_]*(?:\(X\)\W*|</\w+>\s*)?$|\W*\((?![A-Z]\)|X =)[^()]*\)\W*$|\W*(?:however,? |but |and )?"
    rf"(?:{_PLEASANTRY}|note|check\b|(?:keep|bear) in mind|remember|of course|alternatively|confidence|final answer\W*$"
    r"|(?:this|that)(?: is|['’]s) (?:because|since|based|only)|(?:(?:we|you) (?:can|may)|to) (?:check|verify|confirm)"
    r"|(?:this|that) (?:\w+ )?(?:assum|ignor|exclud|checks|confirms|verifies))"
    r"|.*\bother(?:s| options| choices)\b.*:\W*$"
    r"|.*\b(?:actual|true|exact|real) (?:\w+ ){1,8}(?:could|may|might|can\b|will vary|depends|reported)",
    re.IGNORECASE,
)
# A sentence that explains or illustrates what was said before it.
_REMARK = re.compile(
    r"\W*(?:(?:by|in) (?:contrast|comparison)|for (?:comparison|reference|context|example|instance|scale)|whereas"
    r"|compare|incidentally|by the way|interestingly|historically|fun fact|as an aside|on the other hand|similarly"
    r"|th(?:is|at|ese)(?: \w+)? (?:follows|(?:comes|stems|results) from|includes?|consists?"
    r"|(?:is|are) (?:due|why|made up|(?:calculat|deriv|obtain|defin|measur)ed|found)))\b",
    re.IGNORECASE,
)
_APOLOGISES = re.compile(rf"{DECLINING.pattern}|\b(?:sorry|(?:can|could) you)\b", re.IGNORECASE)
# A plan, a doubt, a question, or words that stop in the middle.
_UNFINISHED = re.compile(
    r"[\W\d_]*(?:(?:so|now),? )?(?:first\b(?!.*, so )|next|now,? (?:we|I|to)\b(?!.*total.*=)|let|step (?:1|\d(?!.*=))"
    r"|assum(?:e|ing that)\b(?!.*, )|suppose|wait|hmm|but wait"
    r"|(?:but )?(?:that|this|it)(?: is|['’]s) (?:wrong|incorrect|impossible|not right))\b"
    r"|.*(?:\b(?:we|I)(?: \w+)? (?:need|have|must) (?:more|to (?:find|calc|det|comp|solve|add|sub|mul|div|know|con))"
    r"|\?\W*$|(?:(?<!\.),|[:=+×/]|\b(?:is|are|the|and|or|but|then|so|we|to|of|with|by|from|which|an|plus))\s*$)",
    re.IGNORECASE,
)
_BROKEN_OFF = re.compile(r"(?:\S+ .*[^\W\d]|.*(?:\.\.\.|…))\s*$")
# Words that lead to a conclusion. What stands before the last of them is only the grounds.
_INFERS = re.compile(
    r"\b(?:therefore|thus|hence|consequently|in (?:conclusion|summary|short)|(?:this|that|which) means(?: that)?"
    r"|based on th(?:is|ese|e above)[ a-z]*(?=,)|(?<!or )(?<!do )so(?! many| much| far| on\b)(?: that)?)\b,?\s*",
    re.IGNORECASE,
)
# Words of choosing: "I pick", "my estimate", "is correct".
_COMMITS = re.compile(
    r"\b(?:I|and)(?:['’]\w+| would| will| am| still| also)* (?:choose|pick|select|say|estimate|guess|g[eo]t|think"
    r"|believe|agree|confirm|maintain|(?:go|stick|stand)(?:ing)? (?:with|by)|(?:found|calculated?|conclude) that)\b"
    r"|\bI\b.* (?:to get|same)\b|^That leaves"
    r"|\b(?:my|final|rough|reasonable|right|closest) (?:\w+ )?(?:answer|guess|estimate|choice|option|one|match)\b"
    r"|\b(?:correct|best|matches|corresponds|closest to (?:option|\())|\b(?:answer|result|conclusion|estimate)\W*:"
    r"|\b(?:is|remains) (?:option )?(?-i:\(?[A-J]\))|\b(?:about|approximately|roughly|around):",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(?:answer|result|conclusion|estimate)[\W_]*\Z", re.IGNORECASE)
# What follows these is no part of the claim, unless a main clause with a result comes after it.
_GROUNDS = re.compile(
    r"(?:(?<![Aa]nd),? \(?(?:and not|rather than|instead of|because|since)\b|, (?:not|as|unlike|(?:al)?though)\b"
    r"| \(not\b)(?![^=]*, (?!and |which |not )[^,=]*[a-z] [^,=]*= ?\W?\d)"
)
# Talk about the answer, headings and entries of a list state no result.
_NOT_A_STATEMENT = re.compile(r"\b[Aa]nswer (?:is|was)|^#|^(?:[-*•]|\d+[.)]) (?!.*(?:[Tt]otal|[=≈]))")
_LAST_SUM = re.compile(r"[-+*/×x] ?\W?[\d.][^=,]{0,60}= ?(\W?[\d.,]*\d%?)\W*$")
_CODE = re.compile(r"\[asy\].*?(?:\[/asy\]|\Z)|```(?!text|math|latex|markdown)[a-z]+\n.*?(?:```|\Z)", re.DOTALL)
_OBJECTS = re.compile(r"\W*(?:However|But)\b(?!.*=)|.*, though\.")
_SUMS_UP = re.compile(
    r"[=≈]|\b(?:total|in all|altogether|overall|left|remain|answer|estimate|final|now\b|together|combined"
    r"|th(?:is|at) (?:gives|leaves|makes|comes to|brings|results|yields|simplifies))",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"\$|(?<=\d)[* ]+([a-z]{3})")
_GOES_ON = re.compile(r"\b(?:which|and|but)\b")
_WORKING = re.compile(r"& ?=|\\(?:Rightarrow|implies)|^(?:At|For|If|When|Since|Let|With|Then|We)\b.*[=$]")
_CHAT = re.compile(r"\b(?:I|me)\b|\b[Yy]our?\b.*!\W*$")
_WORD = re.compile(r"(?<![\\A-Za-z])(?![Ww]e\b|get\b)[A-Za-z]{2,}")
_GIVES_REASON = re.compile(r"(?:reason(?:ing)?|explanation)\**:", re.IGNORECASE)
_EXPLANATION = re.compile(r"\W*(?:here['’]s|here is|explanation|reason)", re.IGNORECASE)


class Sentence:
    """One sentence of a reply, which starts at the offset `start`."""

    def __init__(self, reply: Passage, text: str, start: int) -> None:
        self.reply, self.text, self.start = reply, text, start

    @cached_property
    def inferred_at(self) -> int:
        """Where it goes on after its last "so" or "therefore", or 0."""
        return max((cue.end() for cue in _INFERS.finditer(self.text)), default=0)

    @cached_property
    def claim(self) -> str:
        """Its text without the grounds that close it."""
        grounds = _GROUNDS.search(self.text, self.inferred_at + 1)
        return self.text[: grounds.start()] if grounds else self.text

    @cached_property
    def signalled(self) -> bool:
        """Whether its words, or a heading above it, say that it concludes."""
        above = self.reply.text[max(0, self.start - 30) : self.start]
        return bool(self.inferred_at or _COMMITS.search(self.claim) or _HEADING.search(above))

    @property
    def bold(self) -> bool:
        return "**" in self.claim

    def is_bare_answer(self) -> bool:
        return isinstance(self.reply.read(self.text, Form.ALONE), Reading)

    def value(self) -> Reading | str | None:
        """The value that the member asserts in it, None if it names none, or else why it is no answer."""
        if reports_another(self.reply.text, self.start, self.start + len(self.claim)):
            return None
        value = candidate(self.reply.with_text(self.claim), self.inferred_at)
        if isinstance(value, Reading) and (worked := _LAST_SUM.search(self.text, value.end)):
            result = self.reply.read(worked[1], Form.LEADING)  # In "5, because 3 + 4 = 7" either may be meant.
            return value if isinstance(result, str) or result.key == value.key else NO_VALUE
        return value


def unmarked_answer(reply: Passage) -> Found | str:
    """The answer of a complete reply without a marker, or the reason why there is none."""
    span = trimmed(reply.text, 0, len(reply.text))
    bare = reply.read_at(*span, Form.ALONE) if _may_be_bare(reply.part(*span)) else NO_VALUE
    if isinstance(bare, Reading):
        return Found(bare.key, span, bare.span, True, BARE)
    found = concluding_answer(reply)
    if not (found and found.signalled):
        found = _leading_answer(reply) or found
    return found or (NO_MARKER if bare == NO_VALUE else bare)


def _may_be_bare(reply: Passage) -> bool:
    """Whether a reply is one line that may be an answer. Some kinds would take a sentence or a derivation for one."""
    text, kind = reply.text, reply.kind
    if len(text) > MAX_ANSWER_LENGTH or ("\n" in text and not DISPLAY_MATH.fullmatch(text)):
        return False
    derivation = kind.in_formulas and (_INFERS.match(text) or _WORKING.search(text))
    sentence = kind.in_words and ("**" in text or (" " in text and yes_or_no(text)))
    return not (derivation or sentence or _GIVES_REASON.match(text))


def _leading_answer(reply: Passage) -> Found | None:
    """An answer that has the first line to itself, ahead of its explanation."""
    text, kind = reply.text, reply.kind
    start = len(text) - len(text.lstrip())
    end = min(line_end(text, start), start + MAX_ANSWER_LENGTH)
    line = text[start:end]
    reading: Reading | str | None = yes_or_no(line) if kind.in_words or kind.in_formulas else None
    is_working = OPTION_ENTRY.match(line) if kind.has_choices else _WORD.search(line) or "=" in line
    if not (reading or is_working or kind.in_words):
        reading = reply.read(line, Form.ALONE)
    if isinstance(reading, Reading):
        span = start + reading.start, start + reading.end
        return Found(reading.key, span, span, True, CONCLUSION)
    return concluding_answer(reply.part(0, end)) if _EXPLANATION.match(text, end) else None


def concluding_answer(reply: Passage) -> Found | None:
    """The candidate in the concluding sentence."""
    text, kind, may_open = reply.text, reply.kind, True
    if "`" in text or "[" in text:
        text = blanked(text, [code.span() for code in _CODE.finditer(text)][-_MAX_SENTENCES:])
    if kind.has_choices:
        text, may_open = without_reviews(text)
    sentences = _last_sentences(reply.with_text(text))
    closes = True
    for place, sentence in enumerate(sentences):
        earlier = sentences[place + 1 :]
        if _ASIDE.match(sentence.text):
            continue
        if _UNFINISHED.match(sentence.text) or (not kind.approximate and DECLINING.search(sentence.text)):
            return None
        if _OBJECTS.match(sentence.text) and not sentence.signalled and (kind.has_choices or _has_digits(earlier)):
            if kind.approximate:
                continue  # Nearly every estimate closes with a caveat.
            return None
        value = sentence.value()
        if value is None and place == 0 and _BROKEN_OFF.match(sentence.text):
            return None
        if not sentence.signalled and not re.search(r"=|\*\*", sentence.text) and _CHAT.search(sentence.claim):
            continue
        if value and not kind.has_choices and _is_remark(sentence, value, earlier):
            closes = closes and bool(_REMARK.match(sentence.text))
            continue
        if isinstance(value, Reading):
            opens = may_open and not text[: sentence.start].strip()
            found = _concluded(sentence, value, opens, closes)
            if found and not _has_rival(sentences, place, value):
                return found
        if _ends_search(sentence, value):
            return None
        closes = False
    return None


def _last_sentences(reply: Passage) -> list[Sentence]:
    """The sentences on which a reply closes, the last one first, up to a heading such as "Note:"."""
    text = reply.text
    offset = max(0, len(text) - _TAIL)
    tail = text[offset:]
    if tail.count("\n") > tail.count(".\n") or "\\" in tail or "$$" in tail:  # Only for speed.
        tail = _RUNS_ON.sub(lambda match: match[0].replace("\n", " "), tail)
    aside = _ASIDE_HEADING.search(text, offset)
    if aside and not _INFERS.match(text[aside.end() :].rstrip().rpartition("\n\n")[2]):
        tail = tail[: aside.start() - offset]
    sentences = [Sentence(reply, match[0], offset + match.start()) for match in _SENTENCE.finditer(tail)]
    whole_sentences = sentences[1:] if offset else sentences
    return whole_sentences[::-1][:_MAX_SENTENCES]


def _has_digits(sentences: list[Sentence]) -> bool:
    return any(re.search(r"\d", sentence.text) for sentence in sentences)


def _ends_search(sentence: Sentence, value: Reading | str | None) -> bool:
    """Whether a sentence that gave no answer rules out those before it. Prose does not, nor a dismissed option."""
    kind = sentence.reply.kind
    if kind.has_choices:
        return bool(
            (value and sentence.inferred_at) or (isinstance(value, Reading) and OPTION_ENTRY.match(sentence.text))
        )
    denies = sentence.inferred_at and not kind.approximate and NEGATION.search(sentence.claim)
    return bool(value or denies)


def _concluded(sentence: Sentence, value: Reading, opens: bool, closes: bool) -> Found | None:
    """The value as the reply's answer, if its sentence says so or, by opening or closing the reply, stands as one."""
    text, kind = sentence.text, sentence.reply.kind
    if kind.in_formulas and not (sentence.inferred_at or sentence.bold) and _GOES_ON.search(sentence.claim, value.end):
        return None  # Mathematics goes on to check or discuss a value as often as it ends on one.
    signalled = sentence.signalled or sentence.bold or (kind.has_choices and bool(OPTION_ENTRY.match(text)))
    if not signalled:
        alone = closes and "=" not in text and sentence.is_bare_answer()
        complete = re.search(r"[.!$\])]\W*$|[=≈]|^\W*Total", text) and _WORD.search(text)
        placed = opens or (closes and (not kind.has_choices or re.search(r"\([A-J]\)\W*$", text)))
        if not (alone or (placed and complete)) or _NOT_A_STATEMENT.search(text):
            return None
    value_span = sentence.start + value.start, sentence.start + value.end
    span = value_span if kind.in_words else (sentence.start, sentence.start + len(text.rstrip()))
    return Found(value.key, span, value_span, opens and not value.worked, CONCLUSION, signalled)


def _is_remark(sentence: Sentence, value: Reading | str, earlier: list[Sentence]) -> bool:
    """Whether a sentence only adds to an answer that was given before it."""
    if not earlier or sentence.inferred_at or _SUMS_UP.search(sentence.claim):
        return False
    if _REMARK.match(sentence.text):
        return _has_digits(earlier) or any("**" in before.text for before in earlier)
    opening = earlier[-1].text
    has_working = any("=" in before.text for before in earlier)
    if sentence.signalled or sentence.bold or has_working or not re.search(r"\*\*\W?\d", opening):
        return False
    # The reply opens on a number in bold type. A later one that counts the same thing may still be its result.
    same_unit = set(_COUNTED.findall(sentence.claim)) & set(_COUNTED.findall(opening))
    pairs = [(new, old) for new in numbers_in(sentence.claim) for old in numbers_in(opening) if new != old]
    is_multiple = same_unit and any(min(pair) > 1 and max(pair) % min(pair) == 0 for pair in pairs)
    return not is_multiple and not (isinstance(value, Reading) and _follows(sentence, value, earlier))


def _follows(sentence: Sentence, value: Reading, earlier: list[Sentence]) -> bool:
    """Whether a value is one step of arithmetic or a rounding away from the numbers before it."""
    context = " ".join([*(before.text for before in earlier[2::-1]), sentence.text[: value.start]])
    given = numbers_in(f"{context} {sentence.text[value.end :]}")[-12:]
    rounded = [whole(number) for number in given for whole in (math.floor, math.ceil) if number % 1]
    results = [*rounded, sum(given)] if len(given) > 1 else rounded
    for low, high in combinations(sorted(filter(None, given)), 2):
        results += [high + low, high - low, high * low, high / low, low / high, high * low / 100]
    stated = numbers_in(sentence.text[value.start : value.end])[:1]
    return any(math.isclose(number, result, rel_tol=0.01) for number in stated for result in results)


def _has_rival(sentences: list[Sentence], place: int, value: Reading) -> bool:
    """Whether another statement has as good a claim to be the answer as the one at `place`."""
    sentence, earlier = sentences[place], sentences[place + 1 :]
    if sentence.reply.kind.has_choices:
        if sentence.signalled or sentence.is_bare_answer():
            return False
        # Bold type and place are weak signs. They lose to any word of choosing, and tie with each other.
        is_weak = not OPTION_ENTRY.match(sentence.text)
        rivals = (
            other.value() for other in sentences if other.signalled or (is_weak and (other.bold or not sentence.bold))
        )
        return any(isinstance(rival, Reading) and rival.key != value.key for rival in rivals)
    refers_back = re.match(r"\W*(?:This|That)\b", sentence.claim)
    if _SUMS_UP.search(sentence.claim) or ((sentence.signalled or sentence.bold) and not refers_back):
        return False
    for before in earlier:
        if _APOLOGISES.search(before.text):
            return True
        rival = before.value()
        if isinstance(rival, Reading):
            if rival.key == value.key:
                return False
            if before is earlier[0] and (_INFERS.match(before.text) or "**" in before.text):
                return True
            return sentence.reply.kind.in_digits and not sentence.signalled and not _follows(sentence, value, earlier)
    return False
