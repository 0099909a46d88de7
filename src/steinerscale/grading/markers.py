"""The answer under a marker, such as `FINAL:`, a JSON field, a box or "the answer is"."""

import re
from collections.abc import Iterator
from itertools import islice

from steinerscale.grading import prose
from steinerscale.grading.attribution import Voice, voice
from steinerscale.grading.prose import ANSWER_TAG, closing_brace, line_end, skip, statement_end
from steinerscale.grading.result import (
    CUT_OFF,
    DECLINED,
    JSON,
    MAX_ANSWER_LENGTH,
    NO_MARKER,
    NO_VALUE,
    NOTHING_AFTER,
    SEVERAL,
    TOO_LARGE,
    Form,
    Found,
    Passage,
    Reading,
    Span,
)

Marker = re.Match[str]

# A reply that loops can hold any number of markers. These bound the work on one.
_MAX_MARKERS = 300
_MAX_READS = 40

_FINAL = re.compile(
    r"F(?<![A-Z]F)(?<![A-Za-z]-F)(?:INAL(?:[ _]ANSWER| [Aa]nswer)?[*_`\u200b-\u200d\u2060\ufeff]{0,3} ?[:：]"
    r"|INAL(?<![^\n]FINAL)(?: [-=–](?= )|(?= \$?\d))|(?<![a-z] F)inal[*_]{0,3}[:：])"
)
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z]) ?")
_BOX_TOKEN, _BOX_END_TOKEN = re.compile(r"<\|begin_of_box\|>"), "<|end_of_box|>"
_HASHES = re.compile(r"####(?<!#####)(?!#| *\d+[.)] +\**[A-Z])")  # "#### 1. Count the hens" is a heading.
_A_COLON = re.compile(r"A:(?<![^\n]A:)")
_QUALITY = (
    r"(?:final|correct|right|best|revised|updated|closest|nearest|numerical|exact|overall"
    r"|most (?:likely|appropriate|accurate|suitable|plausible|reasonable|probable))"
)
_LESSER_TAG = "solution|result|output|response|conclusion"
# The group `label` has the forms that announce an answer, such as "Answer:". The others state it: "the answer is".
_PHRASE = re.compile(
    r"(?=[<\[abcefmnortu])(?:(?<![a-z])|(?=[<\[]))(?:"  # Only for speed: where any of these can start.
    rf"(?P<label>(?:\b(?<!-)final(?: answer| estimate| result)?|\b(?:(?:the|my) )?(?:{_QUALITY} )?answer"
    r"|\b(?:correct|best) (?:option|choice))[*_]{0,3} ?[:：]|^(?-i:A)nswer [-=–](?= )"
    rf"|(?:\bfinal |(?<=# ))answer[*_]{{0,3}}(?=[ \r]*\n)|<answer>(?! ?[a-z]{{2}})"
    rf"|[<\[]{ANSWER_TAG}[>\]](?=(?s:.){{0,300}}?[<\[]/{ANSWER_TAG}[>\]])"
    # These tags also hold whole solutions and what tools return, so they count only around a reply's last words.
    rf"|<(?P<tag>{_LESSER_TAG})>(?=\s*+[^\n<]{{1,200}}\s*+</(?P=tag)>\s*\Z))"
    rf"|(?:\b(?:the|my|our) (?:{_QUALITY} )?answer|\b(?:final|correct) answer|(?:^|(?<=[.,*] ))answer"
    rf"|\b(?:(?:the|my) )?{_QUALITY} (?:option|choice)|\b(?:(?:the|my) final|my(?: best)?) estimate)"
    rf"(?: to (?:the|this|your) \w+| here| \([a-z ]{{1,20}}\))?[*_]{{0,3}}{prose.ENGLISH.verb}\b"
    r"(?: still| indeed| therefore| (?:most )?(?:actual|definite|clear|certain|obvious|probab|like)ly)?:?)",
    re.IGNORECASE | re.MULTILINE,
)
# Words are much quicker to search for than phrases. Each leads to the pattern of its language.
_ENGLISH_KEYWORDS = ("answer", "final", "estimate", "option", "choice")
_FOREIGN_PHRASES = {
    language: rf"(?im)(?<![a-z])(?:{language.nouns})(?:{language.adjective})?[*_]{{0,3}}"
    rf"(?:(?P<label>[ \u00a0\u202f]?[:：]|(?=[ \r]*\n))|(?:{language.verb})(?!(?<=[a-z])[a-z])[:：]?)"
    for language in prose.OTHER_LANGUAGES.values()
}
_FOREIGN_KEYWORDS = {noun: language for language in _FOREIGN_PHRASES for noun in language.nouns.split("|")}
_ASCII_KEYWORDS = tuple(filter(str.isascii, _FOREIGN_KEYWORDS))
_WITH_DECIMAL_COMMA = {pattern for language, pattern in _FOREIGN_PHRASES.items() if language.decimal_comma}
# Highest first, each with a text without which it need not be sought.
_RANKS = (("F", _FINAL), ("\\", _BOX), ("<|", _BOX_TOKEN), ("#", _HASHES), ("A", _A_COLON), ("", _PHRASE))

RETRACTION = re.compile(
    r"\b(?:(?P<admission>correction|oops|scratch that|my (?:mistake|error)|th(?:at|is) (?:is|was) (?:wrong|incorrect)"
    r"|I (?:forgot|missed|misread|miscounted|overlooked|was wrong|made an? (?:mistake|error)))"
    r"|wait|actually|mistake|on (?:second thoughts?|reflection))\b",
    re.IGNORECASE,
)
# What leads from an answer straight to its replacement: "B. Wait, D", "12 eggs, sorry, it's 14". It is narrow, since
# "12, no remainder" and "3 (actually 2.67)" take nothing back.
CORRECTION = re.compile(
    r"(?:[ )*$}]*+[A-Za-z]++){0,3}?[\s)*$}.,;!…—-]{1,9}+"
    r"(?:(?:(?i:(?:(?:no|but) )?wait(?=[,.:!…—]| no| -)|no(?=[,!])|sorry|oops|correction|scratch that|my mistake"
    r"|I meant?|make that|(?<=, )actually(?=,))|Actually)\b(?:[\s,.:!…—]|- )*+){1,4}+"
    r"(?i:(?:it|that|the (?:correct )?answer)(?:['’]s| is| should be) )?"
)
_CONCLUDES = re.compile(r"\b(?:final|correct|right|revised|updated|so|therefore|thus|hence)\b", re.IGNORECASE)
_APPROXIMATE = re.compile(r"approx|about|around|roughly|[≈~]")
_GREETING = (
    r"(?:(?:Sure|Certainly|Of course|Okay|OK|Alright|Here(?:['’]s| is) (?:my|the) \w+)\b[ a-z]{0,12}[!.,:]\s*){0,2}"
)
_LINE_MARKUP = re.compile(rf"\s*{_GREETING}(?:[\s*_#$]|\\[(\[])*+")

_ONE_WORD_LINE = re.compile(r" ([A-Z]|-?[0-9](?:[0-9,.e]{0,30}[0-9])?)\.?(?:(?P<ended>\n)|\Z)")
_GAP = re.compile(r"(?:\n[-•] |[\s*_:：]|```\w*(?=\s))*+")
# What a model copies from its prompt: "<your answer>", "...".
_PLACEHOLDER = re.compile(
    r"[`\"]?(?:[<\[{(] ?(?:(?:your|the|a|final|single|insert|one|numeric|numerical|option)[ _]){0,9}"
    r"(?:answer|number|value|letter|estimate|result|option|choice|expression)\b[\w ,'-]{0,50}[>\]})]"
    r"|(?:\.\.\.|…|\?{1,9}|your answer(?: here)?)(?=(?:[^\w\n]|_){0,99}$))[ `\"]*",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING_TAG = re.compile(rf"[<\[]/(?:{ANSWER_TAG}|{_LESSER_TAG})[>\]]", re.IGNORECASE)
_NUMBERED_LIST = re.compile(r"1[.)] +\S.*\n\s*2[.)] ")
_ONLY_ENTRY = re.compile(r"(?<=\n)1[.)] +(?=\W*[A-Za-z].*\d)")
# What joins two boxes that hold one answer.
_NEXT_BOX = re.compile(
    r"(?:[ ,$]|\\[() ,]|\\q?quad|(?:\\text\{ ?)?(?:and|or)\b(?: ?\})?"
    r"|(?:\([^()\n]{1,80}\)|if [^.\n]{1,80}?),?(?= or )){1,12}\\boxed(?=\{)"
)
_UNBRACED = re.compile(r"[^\s${]+")
_OPENING = re.compile(rf"[\W_]*{_GREETING}(?:{prose.ANSWER_LEAD_IN})?[\W_]*", re.IGNORECASE)
_WORD = re.compile(r"(?<![\\a-z])[A-Za-z]{4}")
_OPENER = re.compile(r"[(\[{<\"'“‘$]")
_CLOSERS = re.compile(rf"(?:\s{{0,9}}(?:\\[)\]]|\$\$|(?i:{_CLOSING_TAG.pattern}))|[)\]}}>\"'”’$]){{0,6}}")
_BEGUN = re.compile(r"[ *$]*(-?\d+|[A-Z]\b(?! \w))")
_INERT = re.compile(r"(?: [a-z]+)?[\s.*]*")
_END_OF_LINES = re.compile(rf"\n(?:[ \t\r]*\n|[ *#]*(?i:reason(?:ing)?|explanation|final)\**:)|{_CLOSING_TAG.pattern}")
_CLOSED = re.compile(r"\w[%)$]?(?:\*\*|`)\.?$")

# Models break JSON's rules so often that only the field itself is parsed.
_FIELD = re.compile(
    r"""[{,]\s*+(?P<name>["']?(?P<final>(?:final|my)[ _]?)?(?:answer|(?P<lesser>choice|estimate|result|final))["']?)"""
    r""" ?:\s*+(?:\{\s*["']value["']:\s*+)?(?!\{)"""
    r"""(?:\[\s*(?=["'][^"']*["']\s*\]))?"""
    r"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?P<single>(?:[^'\\]|\\.)*+)'|"""
    r"""(?P<bare>\[[^\]]*+\]|(?:[-+.\w]|,(?=\d))++(?=\s*[,}\n])))?""",
    re.IGNORECASE,
)
_FIELD_END = re.compile(r"\s*\]?[,}\n]?")
_UNIT = re.compile(r"""["']units?["'] ?:\s*["']([^"'\d][^"']{0,40})["']""")
_OBJECT = re.compile(r"""\{\s*(?:["'][\w ]+["']|\w+) ?:""")
# A backslash before anything else is LaTeX's, which the model forgot to double.
_ESCAPE = re.compile(r"""\\(?:u(?P<code>(?![dD][89a-fA-F])[0-9a-fA-F]{4})|(?P<mark>[\\"'/])|n(?![a-z]))""")


def marked_answer(passage: Passage) -> Found | str:
    """The last answer under the marker of the highest rank, or the reason why there is none."""
    text = passage.text
    field = _json_answer(passage) if "{" in text and "FINAL:" not in text else None
    if field:
        return field
    reason = NO_MARKER
    withdrawn_until = 0
    cut_value = ""  # The start of a `FINAL:` answer that the token limit cut.
    for marker in islice(_own_markers(passage), _MAX_READS):
        if marker.start() < withdrawn_until and marker.re is not _FINAL:
            continue
        found = _answer_under(marker, passage)
        if isinstance(found, Found):
            # An earlier answer stands in for one that was cut, unless that one had begun to differ from it.
            if cut_value not in text[found.span[0] : found.span[1] + len(cut_value)]:
                return CUT_OFF
            return _overruled(marker, found, passage) or corrected(found, passage) or found
        if found not in (NO_VALUE, NO_MARKER, NOTHING_AFTER, CUT_OFF):
            return found
        if marker.re is _FINAL and found == CUT_OFF and (value := _BEGUN.match(text, marker.end())):
            cut_value = value[1]
        if marker.re is _FINAL and found == NO_VALUE:
            # Words stand where the answer should. What came before them was not the final answer.
            withdrawn_until = max(withdrawn_until, marker.start())
        if reason == NO_MARKER:
            reason = found
    return reason


def opening_answer(passage: Passage) -> Found | None:
    """The answer under the marker with which the text begins, if it begins with one that can be read."""
    text, start = passage.text, skip(_LINE_MARKUP, passage.text)
    marker = _FINAL.match(text, start) or _PHRASE.match(text, start) or _BOX.match(text, start)
    if not marker or voice(text, *marker.span()) is not Voice.OWN:
        return None
    found = _answer_under(marker, passage)
    if isinstance(found, str):
        return None
    # "Answer:" also heads a whole solution, whose first line is then working.
    leads = found.first and not re.search("[a-z]{2} ", text[marker.end() : found.value_span[0]])
    return found if leads or marker.re is _FINAL else None


def one_word_answer(passage: Passage, start: int, end: int, first: bool = True) -> Found | None:
    """Only for speed: the letter or number that is all of the line after the marker `text[start:end]`."""
    word = _ONE_WORD_LINE.match(passage.text, end)
    if not word or (passage.truncated and not word["ended"]):
        return None
    reading = passage.read(word[1], Form.ALONE)
    if isinstance(reading, str):
        return None
    value = end + 1 + reading.start, end + 1 + reading.end
    return Found(reading.key, (start, value[1]), value, first)


def first_marker(text: str) -> Marker | None:
    """The first marker in a text, whosever it is."""
    markers = [*(pattern.search(text) for _, pattern in _RANKS[:-1]), *_phrases(text, 0)[:1]]
    return min(filter(None, markers), key=re.Match.start, default=None)


def is_marked_line(text: str) -> bool:
    """Whether the text is one line with a marker or a template's placeholder, and so is no bare answer."""
    is_short = len(text) <= MAX_ANSWER_LENGTH and "\n" not in text.strip()
    return is_short and any(pattern.search(text) for pattern in (_FINAL, _BOX, _PHRASE, _PLACEHOLDER))


def last_box(text: str) -> str | None:
    """What the last `\\boxed{}` of a text holds, with the boxes that stand in a row with it."""
    box = _BOX.match(text, max(0, text.rfind("\\boxed")))
    spans = _box_spans(box, False) if box else NO_MARKER
    return None if isinstance(spans, str) else text[slice(*spans[0])].strip()


def _own_markers(passage: Passage, start: int = 0) -> Iterator[Marker]:
    """The member's own markers from `start` on, by rank, and the last of a rank first."""
    text, fallbacks = passage.text, []
    for sign, pattern in _RANKS:
        if sign not in text or (pattern is _A_COLON and passage.kind.has_choices):
            continue
        markers = _phrases(text, start) if pattern is _PHRASE else list(pattern.finditer(text, start))
        for marker in reversed(markers[-_MAX_MARKERS:]):
            whose = voice(text, *marker.span())
            if whose is Voice.OWN:
                yield marker
            elif whose is Voice.FALLBACK or (whose is Voice.QUOTED and pattern is _FINAL):
                fallbacks.append(marker)
    yield from fallbacks


def _phrases(text: str, start: int) -> list[Marker]:
    """The English markers in words from `start` on, and then those of other languages that follow them."""
    lower = text[start:].lower()
    markers = []
    if "/" in lower and _CLOSING_TAG.search(lower):
        markers = list(_PHRASE.finditer(text, start))
    elif places := [place for word in _ENGLISH_KEYWORDS if (place := lower.find(word)) >= 0]:
        markers = list(_PHRASE.finditer(text, max(start, min(places) - 24 + len(text) - len(lower))))
    if markers:
        start = markers[-1].end()
        lower = text[start:].lower()
    nouns = _ASCII_KEYWORDS if lower.isascii() else _FOREIGN_KEYWORDS
    for language in {_FOREIGN_KEYWORDS[noun] for noun in nouns if noun in lower}:
        markers += re.compile(_FOREIGN_PHRASES[language]).finditer(text, start)
    return sorted(markers, key=re.Match.span)


def _overruled(marker: Marker, found: Found, passage: Passage) -> Found | str | None:
    """What a later marker of lower rank puts in the place of an answer, or None if the answer stands.

    A box may hold a step, so it yields to a later "Answer:" or "So the answer is". `FINAL:` yields only if retracted.
    """
    text, after = passage.text, found.span[1]
    is_final = marker.re is _FINAL
    if len(text) - after < 4 or marker.re is _PHRASE or (is_final and "\\" not in text and "nswer" not in text):
        return None
    later = max(_own_markers(passage, after), key=re.Match.start, default=None)
    if later is None or later.re is marker.re or voice(text, *later.span()) is not Voice.OWN:
        return None
    between = text[after : later.start()]
    retracted = RETRACTION.search(between)
    emphatic = later.groupdict().get("label") or later.re in (_BOX, _BOX_TOKEN) or _CONCLUDES.search(later[0])
    # After a question, a marker may well answer that one.
    concludes = "?" not in between and (emphatic or _CONCLUDES.search(between[-16:]))
    overrules = (retracted and emphatic) if is_final else (retracted or concludes)
    if not overrules:
        return None
    other = _answer_under(later, passage)
    line = text[later.end() : line_end(text, skip(_GAP, text, later.end()))]
    if isinstance(other, str):
        withdrawn = retracted and other in (DECLINED, CUT_OFF)
        return other if withdrawn or (other == SEVERAL and " or " in line) else None
    repeated = re.search(rf"(?<![\w.]){re.escape(text[slice(*found.value_span)])}(?![\w.]\d|\w)", line)
    in_other_terms = passage.kind.in_formulas and (_APPROXIMATE.search(line) or re.fullmatch("[a-z ]{4,}", other.key))
    restated = other.key == found.key or (not retracted and (repeated or in_other_terms))
    return None if restated else other


def corrected(found: Found, passage: Passage) -> Found | str | None:
    """What replaces an answer that is corrected at once, as in "B. Wait, D", or None if the answer stands.

    The new value counts if the reply ends on it. If the reply goes on, either may be meant.
    """
    text, correction = passage.text, CORRECTION.match(passage.text, found.span[1])
    if not correction or passage.kind.in_words:  # Any words would pass for an answer.
        return None
    start = correction.end()
    end = start + statement_end(text[start : line_end(text, start)])
    new = passage.read_at(start, end, Form.ALONE)
    if isinstance(new, str) or new.key == found.key:
        return None
    if not passage.kind.has_choices and not re.search(r"[\d\\]", text[new.start : new.end]):
        return None  # "Wait, one moment."
    if passage.truncated and end == len(text):
        return CUT_OFF
    rest = text[end:] if passage.kind.has_choices else text[new.end :]  # An option's own text may follow its label.
    if re.search(r"\w", rest):
        return SEVERAL
    return Found(new.key, (found.span[0], end), new.span, first=False)


def _answer_under(marker: Marker, passage: Passage) -> Found | str:
    if marker.re is _BOX or marker.re is _BOX_TOKEN:
        found = _answer_in_box(marker, passage)
    elif passage.kind.multiline:
        found = _answer_on_lines(marker, passage)
    elif marker.re.pattern in _WITH_DECIMAL_COMMA and not passage.kind.in_words:
        found = _answer_on_line(marker, passage._replace(text=_with_decimal_points(passage.text, marker.end())))
    else:
        found = one_word_answer(passage, *marker.span()) or _answer_on_line(marker, passage)
    if isinstance(found, str) or found.span[0] == 0:
        return found
    opens = found.span[0] < 80 and _OPENING.fullmatch(passage.text, 0, found.span[0])
    return found if opens else Found(found.key, found.span, found.value_span, False)


def _with_decimal_points(text: str, start: int) -> str:
    """The text with "70.000", "3,5" and "4 mil" from `start` on as in English, at the same offsets."""
    line = text[start : start + MAX_ANSWER_LENGTH]
    line = re.sub(r"(?<![\d.,])([1-9]\d{0,2})\.(?=\d{3}(?![\d.,]\d|\d))", r"\1,", line)
    line = re.sub(r"(?<![\d.,(\[])(\d+),(?=\d\d?(?![\d.,]\d|\d))", r"\1.", line)
    return text[:start] + re.sub(r"(?<=\d) mil\b(?! mil)", "e+03", line) + text[start + len(line) :]


def _answer_on_line(marker: Marker, passage: Passage) -> Found | str:
    """The answer on the first line after a marker, which a closing tag or another `FINAL:` may end early."""
    text, start = passage.text, skip(_GAP, passage.text, marker.end())
    if placeholder := _PLACEHOLDER.match(text, start):
        start = placeholder.end()
    if _NUMBERED_LIST.match(text, start):
        return NO_MARKER if marker.re is _HASHES else NO_VALUE
    start = skip(_ONLY_ENTRY, text, start)
    display = prose.DISPLAY_MATH.match(text, start, start + MAX_ANSWER_LENGTH)
    end = line_end(text, display.end() if display else start)
    tag = _CLOSING_TAG.search(text, start, skip(_GAP, text, end) + 30)
    next_final = _FINAL.search(text, start, end)
    for early_end in filter(None, (tag, next_final)):
        end = min(end, early_end.start())
    line = text[start:end][:MAX_ANSWER_LENGTH]
    rest = "" if tag else text[end:].strip()
    if not line.strip():
        return NO_MARKER if placeholder else NOTHING_AFTER
    # Where words can be answers, only what follows the line tells that `####` is Markdown's.
    may_be_heading = marker.re is _HASHES and rest and (passage.kind.in_formulas or passage.kind.in_words)
    if (may_be_heading and _WORD.search(line)) or (placeholder and line[:2].islower() and not tag):
        return NO_MARKER
    form = Form.ALONE if placeholder else _form_allowed(marker, "\n" in text[marker.end() : start], rest)
    if boxed := _boxed_on_line(marker, passage, start, line, form):
        return boxed

    reading = passage.read_at(start, end, form)
    too_long = end - start > MAX_ANSWER_LENGTH
    is_cut = too_long or (passage.truncated and end == len(text))
    if is_cut and (isinstance(reading, str) or not _is_finished(text[: start + len(line)], reading)):
        return TOO_LARGE if too_long and reading != NO_VALUE else CUT_OFF
    if isinstance(reading, str):
        if placeholder or (marker.re is _HASHES and form is Form.ALONE):
            return NO_MARKER
        return DECLINED if reading == NO_VALUE and prose.DECLINING.search(line) else reading
    stop = tag.end() if tag else _past_closers(text, marker.start(), *reading.span)
    if not tag and not _INERT.fullmatch(text, stop, end):
        # Now and then the rest of the line decided the reading, and then it belongs to the piece that peers see.
        alone = passage.read_at(start, stop, form)
        if isinstance(alone, str) or alone.key != reading.key:
            stop = end
    return Found(reading.key, (marker.start(), stop), reading.span, not reading.worked)


def _answer_on_lines(marker: Marker, passage: Passage) -> Found | str:
    """The answer in all the lines from a marker to the next blank line or reason."""
    text, start = passage.text, skip(_GAP, passage.text, marker.end())
    stop = _END_OF_LINES.search(text, start)
    end = stop.start() if stop else len(text)
    if passage.truncated and not stop:
        end = start + passage.kind.complete_length(text[start:])
        if end == start:
            return CUT_OFF
    if _PLACEHOLDER.match(text, start):
        return NO_MARKER
    reading = passage.read_at(start, end, Form.SENTENCE) if end - start <= MAX_ANSWER_LENGTH else TOO_LARGE
    if isinstance(reading, str):
        return reading
    end = _past_closers(text, marker.start(), start, reading.end)
    return Found(reading.key, (marker.start(), end), reading.span, first=True)


def _form_allowed(marker: Marker, below: bool, rest: str) -> Form:
    """How much else may stand beside an answer, by whether that is `below` its marker, and the reply's `rest`."""
    is_foreign = marker.re not in (_FINAL, _HASHES, _A_COLON, _PHRASE)
    if (rest and (below or marker.re is _HASHES)) or (is_foreign and re.search(r"\d", rest)):
        return Form.ALONE  # More than that would be a heading, or the first line of the working.
    ends_on_verb = "label" in marker.re.groupindex and marker["label"] is None
    return Form.LEADING if ends_on_verb or marker.re is _HASHES else Form.SENTENCE


def _past_closers(text: str, opening: int, start: int, end: int) -> int:
    """Where the piece that holds a value stops: after the brackets and quotes that were opened before it."""
    return skip(_CLOSERS, text, end) if _OPENER.search(text, opening, start) else end


def _is_finished(text: str, reading: Reading) -> bool:
    """Whether more text could not have changed what was read from the last line."""
    rest = text[reading.end - 1 :]
    if reading.worked:
        return bool(re.search(r"(?i)\b(?:reason|because|since|explanation)", rest))
    return statement_end(rest) < len(rest) or bool(_CLOSED.search(text, reading.start))


def _boxed_on_line(marker: Marker, passage: Passage, start: int, line: str, form: Form) -> Found | str | None:
    """The answer in a box on a marker's line. A box in the explanation that follows an answer does not count."""
    text = passage.text
    box = _BOX.search(text, start, start + len(line))
    if not box or (form is Form.ALONE and not line.startswith(("$", "\\"))):
        return None
    explanation = start + statement_end(line)
    if explanation < box.start() and isinstance(passage.read_at(start, explanation, Form.ALONE), Reading):
        return None
    boxed = _answer_in_box(box, passage)
    if isinstance(boxed, str):
        return boxed
    worked = re.search(r"\d", text[start : boxed.span[0]])
    span = min(marker.start(), boxed.span[0]), _past_closers(text, start, *boxed.span)
    return boxed._replace(span=span, first=boxed.first and not worked)


def _answer_in_box(box: Marker, passage: Passage) -> Found | str:
    spans = _box_spans(box, passage.truncated)
    if isinstance(spans, str):
        return spans
    contents, (start, stop) = spans
    reading = passage.read_at(*contents, Form.SENTENCE)
    if isinstance(reading, str):
        return reading
    if passage.kind.approximate:
        # The scale word or the unit may stand outside the box.
        wider = passage.read_at(box.start(), min(line_end(passage.text, stop), stop + 80), Form.LEADING)
        if isinstance(wider, Reading) and wider.start < stop < wider.end:
            reading, stop = wider, wider.end
    return Found(reading.key, (start, stop), reading.span, not reading.worked)


def _box_spans(box: Marker, truncated: bool) -> tuple[Span, Span] | str:
    """The spans of what a box holds and of the whole box, or the reason why it holds nothing."""
    text, start = box.string, box.end()
    if box.re is _BOX_TOKEN:
        end = text.find(_BOX_END_TOKEN, start, start + MAX_ANSWER_LENGTH)
        stop = end + len(_BOX_END_TOKEN)
    elif text.startswith("{", start):
        end = closing_brace(text, start, MAX_ANSWER_LENGTH) or -1
        start, stop = start + 1, end + 1
    else:
        end = stop = skip(_UNBRACED, text[: start + MAX_ANSWER_LENGTH], start)
    if end < 0 or (truncated and start < end == len(text)):
        return CUT_OFF
    if not text[start:end].strip() or _PLACEHOLDER.fullmatch(text, start, end):
        return NO_MARKER
    # "\boxed{2} or \boxed{3}" is one answer, whichever of its boxes was met first.
    row = _row_of_boxes(text, box.start(), stop)
    stands_alone = row == (box.start(), stop)
    contents = (start, end) if stands_alone else row
    return contents, row


def _row_of_boxes(text: str, start: int, stop: int) -> Span:
    """The span of the box `text[start:stop]`, widened to the boxes that are joined to it on either side."""
    while stop - start < MAX_ANSWER_LENGTH:
        joint = _NEXT_BOX.match(text, stop)
        end = closing_brace(text, joint.end(), 200) if joint else None
        if end:
            stop = end + 1
            continue
        previous = text.rfind("\\boxed{", max(0, start - 200), start)
        end = closing_brace(text, previous + len("\\boxed"), 200) if previous >= 0 else None
        joint = _NEXT_BOX.match(text, end + 1) if end else None
        if not joint or joint.end() != start + len("\\boxed"):
            break
        start = previous
    return start, stop


def _json_answer(passage: Passage) -> Found | str | None:
    """The member's outermost answer field, the reason why it cannot be read, or None if there is no field."""
    text = passage.text
    if not _OBJECT.search(text):
        return None
    fields = list(_FIELD.finditer(text))[-_MAX_READS:]
    depths = {field: _depth(text, 0, field.end("name")) for field in fields}
    fields.sort(key=lambda field: (depths[field], bool(field["lesser"]), not field["final"], -field.start()))
    for field in fields:
        name = field.end("name")
        openings = [brace.start() for brace in _OBJECT.finditer(text, 0, name + 2)][-_MAX_MARKERS:]
        enclosing = [start for start in openings if _depth(text, start, name) > 0]
        opening = max(enclosing or openings, default=None)
        if opening is None or voice(text, opening, opening + 1) is Voice.OTHER:
            continue
        end = closing_brace(text, opening, 10 * MAX_ANSWER_LENGTH) or len(text)
        if field["name"].strip("\"'") == "result" and re.search(r"[\d=]", text[end:]):
            continue  # A tool's result, with which the reply goes on working.
        alike = [other for other in fields if (other["name"], depths[other]) == (field["name"], depths[field])]
        if depths[field] > 1 and len({other[0][1:].strip() for other in alike}) > 1:
            return SEVERAL  # The entries of a list.
        return _answer_in_field(field, passage, opening, end)
    return CUT_OFF if _OBJECT.match(text.lstrip()) and "}" not in text else None


def _answer_in_field(field: Marker, passage: Passage, opening: int, end: int) -> Found | str:
    """The value of a field of the object `text[opening:end]`, with the unit that the object may give."""
    text, quoting = passage.text, field.lastgroup
    if quoting not in ("double", "single", "bare"):
        return CUT_OFF if passage.truncated or "}" not in text[field.end() :] else NO_VALUE
    value = _ESCAPE.sub(_unescaped, field[quoting][:MAX_ANSWER_LENGTH]).strip()
    unit = _UNIT.search(text, opening, end) if passage.kind.in_digits and value[-1:].isdigit() else None
    if unit and _depth(text, opening, unit.start()) == _depth(text, opening, field.end()):
        value += " " + unit[1]
    reading = NO_VALUE if value in ("", "null", "None") else passage.read(value, Form.SENTENCE)
    if isinstance(reading, str):
        return DECLINED if reading == NO_VALUE else reading
    stop = skip(_FIELD_END, text, max(field.end(), unit.end() if unit else 0))
    return Found(reading.key, (opening, stop), field.span(quoting), field.start() == opening, JSON)


def _depth(text: str, start: int, end: int) -> int:
    return text.count("{", start, end) - text.count("}", start, end)


def _unescaped(escape: re.Match[str]) -> str:
    if escape["code"]:
        return chr(int(escape["code"], 16))
    return escape["mark"] or " "
