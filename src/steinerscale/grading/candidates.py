"""The one value that a concluding sentence asserts: an option, a quantity, a formula or words in bold type."""

import re

from steinerscale.grading.kinds.answer_line import circumstance_words
from steinerscale.grading.kinds.numerals import BELOW_100
from steinerscale.grading.prose import DISPLAY_MATH, FORMULA, NEGATION, blanked, in_brackets, line_end, skip
from steinerscale.grading.result import AMBIGUOUS, NO_VALUE, SEVERAL, Form, Passage, Reading

Match = re.Match[str]

_HEDGE = re.compile(r"\b(?:might|maybe|perhaps|(?:could|may) be|either|so far)\b", re.IGNORECASE)
_SUPPOSES = re.compile(r"\W*(?:if|had)\b[^=]*\bwould\b[^=]*$", re.IGNORECASE)
# Words after a value that go on to judge it, and may deny it.
_VERDICT = re.compile(r"\W* (?:is|was|which is (?:wrong|incorrect)|cannot|can['’]t)|.*, but\b")
_BULLET = re.compile(r"(?:[-*•] |\d+[.)] )?")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*(?!:)(?<!:\*\*)")
# What leads up to the value that is asserted.
_VERB = re.compile(
    r"\b(?:is|are|was|be|equals?(?: to)?|gives|to get|yields|(?:comes|simplifies|answer|round\w*(?: \w+)?) to"
    r"|(?:answer|total) of|needs?(?: to \w+)?|(?:has|have|had) to \w+|about|around|approximately|roughly)\b:?",
    re.IGNORECASE,
)
# The result follows these, if any number does.
_NEW_CLAUSE = re.compile(
    r",\$? (?:but|then|which (?:gives|leaves|comes|equals|rounds|we)|(?:giv|leav|mean|mak|earn)ing|for a total)\b"
    r"|\band stand|^\W*(?:Since|Because)\b[^,]*,(?= )"
)
# What a member says of its peers' choice, up to where it turns to its own.
_PEERS_VIEW = re.compile(
    r"(?:The |Some |Both )?(?i:others|(?:other )?agents?|peers)\b[^,]*, but "
    r"(?=I (?:still (?:believe|think|choose|pick)|(?:will )?stick with))"
)
_EQUALS = re.compile(r"(?<![<>!])[=≈]|\\approx")
_FAR_NUMBER = re.compile(r"(?<=\d)(?: (?!and\b|or\b|plus\b)[A-Za-z]+){4,}(?= \d)")
_DIGIT = re.compile(r"\d")
_COUNT_WORD = re.compile(rf"\b(?!one\b(?<!has one)(?<!is one)(?<!needs one)){BELOW_100}(?!-)")
# "The 90 students" were given, and are not being counted.
_GIVEN = re.compile(r"\b(?:[Tt]he|[Tt]hese|[Tt]hose|(?<![Ii]n )all) $")
_NOT_EVALUATED = re.compile(r"[^#]*(?<![\\a-z])[a-z]{3}[^#]*")
_LABEL = re.compile(
    r"(?:^(?!A:)|[(\[*:,]\s*|\b(?i:option|choice|answer|letter|is|be|with|pick|choose|select|to|or|and|both|that|leaves"
    r"|believe|think)\s+|['’]s )"
    r"([B-HJ-Z]|[AI](?! (?!is\b|as\b|and\b|or\b)[a-z]))(?![\w'’]| ?[=^_])"
)
_MAX_ENTRIES = 100
# "(X)" is from the usual prompt of debates, "put your answer in the form (X)", and models copy it before their choice.
OPTION_ENTRY = re.compile(
    r"^(?:[^\w\n]{0,9}(?:\(X\)?|X\)|X =)[ *:=-]{1,9}(?=[\w(])"
    r"|(?P<style>[^\w\n]{0,9}?(?:\d\. )?[*_]{0,2}(?:Option |Choice )?\(?)(?P<label>[A-J])(?P<end>\)|[.:](?!\w)))",
    re.MULTILINE,
)
_REJECTING_HEADING = re.compile(
    r"\b(?:others|(?:other|remaining|wrong|incorrect) (?:option|choice|answer|one)s|rul\w+ out|eliminat\w+|rejected"
    r"|why not)\b[^.\n]{0,120}:[ *]*\s+\Z",
    re.IGNORECASE,
)
_AFFIRMS = re.compile(r"\b(?:correct|is (?:the )?(?:right|best))\b|[✓✔✅]", re.IGNORECASE)
_AFFIRMED = re.compile(r"(?:(?!\b(?:not|but)\b).)*\b(?:is|remains) (?:the )?(?:correct|right|best|most accurate)\b")
_SUBJECT = re.compile(r"[)*]* (?:and|are|has|have|was|does|would|can|fails|lacks|is(?! the))\b|.*\btoo \w")
_ONE_FORMULA = re.compile(rf"{FORMULA}|{DISPLAY_MATH.pattern}", re.DOTALL)
_JOINT = re.compile(r"(?:,? and|,| or)? \s*")
_NUMBER_ALONE = re.compile(r"\W*[\d.,]+\W*")
_VARIABLE = re.compile(r"\W*[a-zA-Z]\W*")
_PREPOSITION = re.compile(
    r"\b(?:when|if|for|(?<!total )of|by|at|in|from|than|where|all|between)(?: the)?\s+$", re.IGNORECASE
)
_CLOSING = re.compile(r"[\s.,]{0,9}(?:\\end\{(?:align|eq)\w*\*?\}|\\[)\]]|\$+)?\Z")
_RELATION = re.compile(r"[<>≤≥]|\\(?:[lg]eq?|equiv|neq?|Rightarrow|implies)\b")


def candidate(claim: Passage, inferred_at: int) -> Reading | str | None:
    """The value that a sentence asserts after its "so", None if it names none, or else why it is no answer."""
    text, kind = claim.text, claim.kind
    if kind.has_choices and not inferred_at and OPTION_ENTRY.match(text):
        return _entry(claim)
    start = inferred_at or skip(_BULLET, text)
    for clause in _NEW_CLAUSE.finditer(text, start):
        if _DIGIT.search(text, clause.end()):
            start = clause.end()
    if kind.has_choices:
        start = skip(_PEERS_VIEW, text, start)
        value = _option(claim, start)
    elif kind.in_words:
        value = _words_in_bold(claim, start)
    elif kind.in_formulas and _ONE_FORMULA.search(text, start):
        value = _formula(claim, start)
    elif _DIGIT.search(text, start):
        value = _quantity(claim, start)
        if isinstance(value, Reading) and _is_only_mentioned(text, start, value):
            return SEVERAL
    else:
        words = _count_words(text, start) if inferred_at else []
        value = claim.read_at(words[0].start(), len(text), Form.LEADING) if len(words) == 1 else None
    if not isinstance(value, Reading):
        return value
    if text.endswith(("dozen", "dozens"), 0, value.end):
        return AMBIGUOUS  # The question may ask for dozens in words that `asked_multiple` does not know.
    if kind.in_formulas and _is_prose(text, value):
        return NO_VALUE
    return value if _is_asserted(claim, start, value) else NO_VALUE


def _is_prose(text: str, value: Reading) -> bool:
    """Whether what passed for mathematics is prose or code, which would vote by its spelling."""
    is_spelled = _NOT_EVALUATED.fullmatch(value.key) and "\\text" not in text
    return bool(is_spelled) or not re.search(r"[\d\\$^]", text[value.start : value.end])


def _is_asserted(claim: Passage, start: int, value: Reading) -> bool:
    """False for a value that is denied, doubted or only supposed."""
    text = claim.text
    if claim.kind.has_choices:
        end = value.end + len(re.split(r" (?:that|which) ", text[value.end :])[0])
    else:
        end = len(text) if _VERDICT.match(text, value.end) else value.start
    # A "not" in the subject, as in "the number that are not used is 16", denies nothing.
    predicate = max((verb.end() for verb in _VERB.finditer(text, start, value.start)), default=start)
    denied = NEGATION.search(text, predicate, end) and not _EQUALS.search(text, start, value.start)
    supposed = not claim.kind.approximate and _SUPPOSES.match(text)  # Fermi questions are themselves suppositions.
    return not (denied or supposed or _HEDGE.search(text, start, end))


def _follows_preposition(text: str, start: int) -> bool:
    return bool(_PREPOSITION.search(text, max(0, start - 16), start))


def _words_in_bold(claim: Passage, start: int) -> Reading | str | None:
    """The one phrase in bold type, unless it is in the subject: "the capital of **Peru** is Lima"."""
    bold = [
        words
        for words in _BOLD.finditer(claim.text, start)
        if not (_follows_preposition(claim.text, words.start()) and _VERB.search(claim.text, words.end()))
    ]
    if len(bold) == 1:
        return claim.read_at(*bold[0].span(1), Form.ALONE)
    return SEVERAL if bold else None


def without_reviews(text: str) -> tuple[str, bool]:
    """The text with the lines blanked that weigh or reject options, and whether all of those rejected one."""
    entries = [entry for entry in OPTION_ENTRY.finditer(text) if entry["label"]][-_MAX_ENTRIES:]
    rejected: list[Match] = []
    lists: dict[tuple[str, str], list[Match]] = {}
    for entry in entries:
        under_heading = _REJECTING_HEADING.search(text, max(0, entry.start() - 200), entry.start())
        if under_heading or (rejected and _is_next_entry(rejected[-1], entry)):
            rejected.append(entry)
        else:
            lists.setdefault(_style(entry), []).append(entry)
    weighed = [entry for listed in lists.values() for entry in _only_weighed(listed)]
    lines = [(entry.start(), line_end(text, entry.start())) for entry in rejected + weighed]
    return blanked(text, lines), not weighed


def _style(entry: Match) -> tuple[str, str]:
    """What the entries of one list have in common."""
    return re.sub(r"[*_\d ]", "", entry["style"].replace("* ", "- ", 1)), entry["end"]


def _is_next_entry(previous: Match, entry: Match) -> bool:
    between = entry.string[line_end(entry.string, previous.start()) : entry.start()]
    return _style(previous) == _style(entry) and entry["label"] > previous["label"] and not between.strip()


def _only_weighed(listed: list[Match]) -> list[Match]:
    """The entries of a list of options, less one that alone is called correct, is in bold type or is said again."""
    labels = [entry["label"] for entry in listed]
    if len(set(labels)) == 1:
        return []
    if labels[-1] in labels[:-1]:
        listed = listed[:-1]
    lines = {entry: entry.string[entry.start() : line_end(entry.string, entry.start())] for entry in listed}
    undenied = [entry for entry in listed if not NEGATION.search(lines[entry])]
    affirmed = [entry for entry in undenied if _AFFIRMS.search(lines[entry])]
    in_bold = [entry for entry in listed if "**" in entry["style"]]
    picked = affirmed or in_bold
    if len(picked) == 1 and picked[0] in undenied:
        return [entry for entry in listed if entry is not picked[0]]
    return listed


def _entry(claim: Passage) -> Reading | str:
    """The option whose label opens a sentence, unless the sentence goes on to talk about it or to deny it."""
    text, start = claim.text, skip(_BULLET, claim.text)
    restated = claim.read_at(start, len(text), Form.ALONE)
    if isinstance(restated, Reading):
        return restated
    label = claim.read_at(start, len(text), Form.LEADING)
    if isinstance(label, str) or _AFFIRMED.match(text, label.end):
        return label
    return NO_VALUE if _SUBJECT.match(text, label.end) or NEGATION.search(text) or _HEDGE.search(text) else label


def _option(claim: Passage, start: int) -> Reading | str | None:
    """The one option that a sentence names, by its label or else by its whole text."""
    text = claim.text
    places = (start + label.start(1) for label in _LABEL.finditer(text[start:]))
    readings = (claim.read_at(place, place + 1, Form.ALONE) for place in places)
    if labels := [reading for reading in readings if isinstance(reading, Reading)]:
        return labels[0] if len({label.key for label in labels}) == 1 else SEVERAL
    named = claim.read_at(start, len(text), Form.SENTENCE)
    if named != NO_VALUE:
        return named
    if " than " in text or " or " in text:
        return None
    # An option's whole text may also close the sentence or, as in "so Venus is the hottest", be its subject.
    spans = [(word.start(), len(text)) for word in re.finditer(r"(?<= )\w\w", text) if word.start() > start][-30:]
    if start and (verb := _VERB.search(text, start)):
        spans.append((start, verb.start()))
    options = (claim.read_at(*span, Form.ALONE) for span in spans)
    return next((option for option in options if isinstance(option, Reading) and option.end - option.start > 1), None)


def _quantity(claim: Passage, start: int) -> Reading | str:
    """The number in bold type, or else the result of the last equation, or else the one that the sentence states."""
    text = claim.text
    bold = [words for words in _BOLD.finditer(text) if words.end() > start and _DIGIT.search(words[1])]
    bold = [words for words in bold if not _follows_preposition(text, words.start())] or bold
    signs = list(_EQUALS.finditer(text, start))
    if len(bold) > 1 or (signs and re.search(r"\band\b", text[signs[0].end() : signs[-1].start()])):
        return SEVERAL
    if signs and re.search(r"\d[xyn] ?$", text[: signs[-1].start()]):
        return NO_VALUE  # An equation that is still to be solved.
    value: Reading | str = NO_VALUE
    if signs and not in_brackets(text, signs[-1].end()):
        value = claim.read_at(signs[-1].end(), len(text), Form.LEADING)
    if isinstance(value, Reading):
        value = value._replace(worked=True)
    else:
        value = claim.read_at(start, len(text), Form.SENTENCE)
    if bold and not (isinstance(value, Reading) and value.start < bold[0].end() and bold[0].start() < value.end):
        return claim.read_at(*bold[0].span(1), Form.SENTENCE)
    if isinstance(value, str):
        # In "the cost of 5 pens and 3 pads is $12", what stands before the verb only says what was asked.
        verbs = [verb for verb in _VERB.finditer(text, start) if re.match(r"\W*\d", text[verb.end() :])]
        if len(verbs) == 1:
            far = _FAR_NUMBER.search(text, verbs[0].end())
            return claim.read_at(verbs[0].end(), far.end() if far else len(text), Form.LEADING)
    return value


def _count_words(text: str, start: int) -> list[Match]:
    """The numbers in words that are no circumstance, as "for two days" is."""
    return [word for word in _COUNT_WORD.finditer(text, start) if not circumstance_words(word)]


def _is_only_mentioned(text: str, start: int, value: Reading) -> bool:
    """Whether a value in digits was given, or stands beside one in words that may as well be the result."""
    word_before = text[: value.start].rstrip().rpartition(" ")[2]
    if value.worked or text.endswith("**", 0, value.start) or _VERB.fullmatch(word_before):
        return False
    is_ordinal = text.startswith(("st", "nd", "rd", "th"), value.end)
    is_given = not is_ordinal and _GIVEN.search(text, max(0, value.start - 9), value.start)
    return bool(is_given or _count_words(text, start))


def _formula_rows(text: str, start: int) -> list[list[Match]]:
    """A sentence's formulas, other than lone variables and circumstances. "$x = 2$ and $x = 3$" is one row."""
    rows: list[list[Match]] = []
    for formula in _ONE_FORMULA.finditer(text, start):
        previous = rows[-1][-1] if rows else None
        is_joined = previous and _JOINT.fullmatch(text, previous.end(), formula.start())
        if previous and is_joined and ("=" in previous[0]) == ("=" in formula[0]):
            rows[-1].append(formula)
        elif not _VARIABLE.fullmatch(formula[0]):
            rows.append([formula])
    return [row for row in rows if not _follows_preposition(text, row[0].start())]


def _has_plain_digits(text: str) -> bool:
    return bool(_DIGIT.search(_ONE_FORMULA.sub("", text)))


def _formula(claim: Passage, start: int) -> Reading | str:
    """The last formula, or row of them, if a verb leads up to it, if it is an equation, or if it is the only one."""
    text = claim.text
    rows = _formula_rows(text, start)
    last_row = rows[-1] if rows else []
    last = last_row[-1].group() if last_row else ""
    end = last_row[-1].end() if last_row else start
    if _has_plain_digits(text[end:]):
        if verbs := list(_VERB.finditer(text, end)):
            if _NUMBER_ALONE.fullmatch(last) and verbs[-1][0].lower().startswith("equal"):
                return SEVERAL  # "$40$ daps are equal to 70 yaps"
            return claim.read_at(verbs[-1].end(), len(text), Form.LEADING)
        if "=" not in last:
            return SEVERAL
    if not rows:
        return NO_VALUE
    begin, is_list = last_row[0].start(), len(last_row) > 1
    after_verb = any(not text[verb.end() : begin].strip() for verb in _VERB.finditer(text, start, begin))
    signs = list(_EQUALS.finditer(text, begin, end))
    if not after_verb and (is_list or _RELATION.search(text, begin, end)):
        return SEVERAL
    if not after_verb and not signs:
        if len(rows) > 1 or _has_plain_digits(text[start:begin]):
            return SEVERAL  # Being typeset does not make it the result: "9 customers would buy the $2500$ television".
        if re.search(r"(?<![\\a-zA-Z])(?:[a-z]|[A-Z]+)\b", text[begin:end]):
            return NO_VALUE  # A name, as in "the triangle $ABC$".
    subject = text[start:begin].rpartition("\\]")[2]
    if is_list or not signs or re.search(r"\b(?:equation|line|plane)\b", subject):
        return claim.read_at(begin, end, Form.SENTENCE) if after_verb or not signs else NO_VALUE
    value = claim.read_at(signs[-1].end(), len(_CLOSING.sub("", text[:end])), Form.SENTENCE)
    if isinstance(value, str):
        return value
    is_unsolved = value.key == "0" and re.search(r"[a-z]\^", text[begin:end])
    return NO_VALUE if is_unsolved else value._replace(worked=True)
