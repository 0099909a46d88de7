"""Finds the answer to which a visible reply commits, by one order of evidence for every kind.

What is not the member's own is set aside: a copy of another reply, and a new question that a model runs on to. Of the
rest, a marked answer counts (`markers.py`), and failing that an unmarked conclusion (`conclusions.py`).
"""

import re
from collections.abc import Iterable

from steinerscale.grading.attribution import PEER_HEADING, Voice, voice
from steinerscale.grading.conclusions import concluding_answer, unmarked_answer
from steinerscale.grading.markers import (
    CORRECTION,
    RETRACTION,
    first_marker,
    is_marked_line,
    marked_answer,
    one_word_answer,
)
from steinerscale.grading.prose import LANGUAGES, blanked
from steinerscale.grading.result import CONCLUSION, CUT_OFF, NO_MARKER, NO_VALUE, NOTHING_AFTER, Found, Passage, Span
from steinerscale.grading.visible import visible_text

_QUESTION = "|".join(language.question for language in LANGUAGES)
_ANSWER = "|".join(language.nouns for language in LANGUAGES)
_NEW_QUESTION = re.compile(
    rf"[\n.](?:(?P<label>[\[<*# ]{{0,5}}(?:(?![a-z])(?i:{_QUESTION}|instruction)(?: \d+)?\** ?[:：\]]"
    r"|(?P<turn>(?i:user|human)[*>]*[:\]]|(?<=\n)user(?=\n))|The following are multiple.choice))"
    r"|(?<=\n)\n[^\n]{9,400}+\s{1,9}\(?A[.)] .{0,400}\s\(?B[.)] "
    # Without a label, a story with numbers and its question, in which nobody is thinking aloud.
    r"|(?<=\n)(?P<story>(?![^\n]*\b(?i:I|we|let|wait|but|however|so|now|check|question|problem|step)\b)"
    r"[A-Z][^\n?\d]{0,200}+\d[^\n?]{0,400}\. (?:How|What)\b[^\n?]{0,200}\?))"
)
_USER_TURN = re.compile(r"\n[\[<*# ]*+(?:USER|[Uu]ser|HUMAN|Human)")
_ITS_ANSWER = re.compile(
    rf"(?:\n[\[<*# ]{{0,9}}|\? )(?:(?:A|FINAL|(?i:{_ANSWER}|solution|response))\** ?[:：\]]"
    r"|(?P<turn>(?i:assistant|ai|bot|model)[*>]*[:\]\n]))"
)
# Only for speed: such a sentence need not be read again without its context.
_STANDS_ALONE = re.compile(
    r"(?:So|Therefore|Thus|Hence),? (?!.*(?i:answer|final|estimate))[\w ,$%'=+*/-]*(?:\.\d[\w ]*)?\."
)
# "Answer:" above a whole solution.
_STARTS_WORKING = re.compile(r"A(?:nswer)?\W{0,9}:(?:\W*[A-Za-z]+ |(?=.*\d ?=).*+\n.*=)")
_OBJECTION = re.compile(
    r"\W*(?:I disagree|(?:But )?(?:[Tt]h(?:at|is)|[Ii]t)(?: \w+)? is (?:wrong|incorrect|not right))"
)

_MAX_COPIES = 300
_OPENING_LENGTH = 30
_MIN_LONE_LINE = 40
# "Agent 2's reply:", or "My previous reply:".
_COPY_HEADING = re.compile(
    rf"^[^\w\n]{{0,9}}+(?i:(?:(?:here|below|this) is (?:what )?|for \w+, |quoting )?"
    rf"(?:{PEER_HEADING}|my (?:previous|earlier|last) (?:reply|response|solution))(?: was)?)"
    r"(?:[ :*_\])=-]{0,9}\n|\**:\** (?=`|\w+ \w+ \w))",
    re.MULTILINE,
)
# What tells a comment on a peer's reply from a copy of it. A copy's first paragraph may say "I", as the peer did.
_COMMENT = re.compile(
    r"(?i:\b(?:they|their|agents?|(?:dis)?agree|wrong|incorrect(?:ly)?|correctly|mistake|error|forg[eo]t|revised"
    r"|updated|(?:this|that|it) is (?:right|correct))\b)"
    r"|(?P<after_a_gap>(?i:\b(?:I|my|however|but|both|all|conclusion|right|correct)\b))"
)
_LINE = re.compile(r".+")


class Transcript:
    """A team's earlier replies, the oldest first. One serves all members of a turn, so a round still costs O(N)."""

    def __init__(self, replies: Iterable[str]) -> None:
        visible = [visible_text(reply).strip() for reply in dict.fromkeys(replies)]
        self.openings = set(map(_opening, visible))
        self.text = "\0".join(["", *visible, ""])


def find_answer(passage: Passage, shown: Transcript | None) -> Found | str:
    """The answer to which a reply commits, or the reason why there is none.

    An answer in a copy of another reply counts only if the member gives none of its own.
    """
    text = passage.text
    copies = copied_spans(text, shown)
    while copies:
        own_text = blanked(text, copies)
        own = _own_answer(passage.with_text(own_text, passage.truncated and len(own_text) == len(text.rstrip())))
        if isinstance(own, Found) and own.signalled:
            return own._replace(first=own.first and own.span[0] < copies[0][0])
        if _OBJECTION.match(text, copies[-1][1]):
            return NO_MARKER
        # A member may open by repeating its own last reply, and paste another's after that.
        copies = [] if text[: copies[0][0]].strip() else copies[1:]
    return _own_answer(passage)


def _own_answer(passage: Passage) -> Found | str:
    """The answer to the question that was asked, in a text without copies."""
    text, final = passage.text, passage.text.find("FINAL:")
    is_own_final = final == 0 or (final > 0 and not _USER_TURN.search(text, 0, final))
    word = _word_after_final(passage, final) if is_own_final and not passage.kind.multiline else None
    if word:
        return word
    found = _marked_or_concluded(passage)
    if is_own_final and isinstance(found, Found) and found.span[0] == final:
        return found
    found = _before_new_question(passage) or found
    if isinstance(found, str) or found.found_by != CONCLUSION:
        return found
    if passage.kind.in_digits and _STANDS_ALONE.fullmatch(text, *found.span):
        return found
    # Peers may be shown the span alone, so it must give the same answer.
    for span in (found.span, found.value_span):
        alone = _marked_or_concluded(passage.with_text(text[slice(*span)]))
        if isinstance(alone, Found) and alone.key == found.key:
            return found._replace(span=span)
    return NO_MARKER


def _word_after_final(passage: Passage, final: int) -> Found | None:
    """Only for speed: the one word after a `FINAL:` that opens the reply or closes a long one, if no marker follows."""
    text, end = passage.text, final + len("FINAL:")
    opens = final == 0 and not ("F" in text[1:] or "\\" in text or "nswer" in text)
    closes = final > 80 and text[final - 1] == "\n" and text.find("\n", final) < 0
    if not opens and not (closes and voice(text, final, end) is Voice.OWN):
        return None
    word = one_word_answer(passage, final, end, opens)
    return word if word and not CORRECTION.match(text, word.span[1]) else None


def _before_new_question(passage: Passage) -> Found | str | None:
    """The answer of a model that goes on to a question of its own. None if no question starts a new exchange."""
    text = passage.text
    # Only for speed: each form of a new question has one of these, and the marker that was read accounts for one colon.
    may_run_on = text.count(":") > 1 or "]" in text or "?" in text or "\n\n" in text or "user" in text or "：" in text
    question = _NEW_QUESTION.search(text) if may_run_on else None
    if not question:
        return None
    own, rest = text[: question.start() + 1], text[question.end() :]
    answered, labelled = _ITS_ANSWER.search(rest), question["label"]
    if question["turn"] and answered and answered["turn"] and own.strip():
        return _marked_or_concluded(passage.with_text(own))  # It plays both sides of a further exchange.
    story = question["story"] and "?" not in own  # A reply may put a chain of questions to itself.
    apart = labelled and (own.endswith("\n\n") or question["turn"])
    if not (story or answered or apart) or ("FINAL:" in rest and "FINAL:" not in own):
        return None
    found = _marked_or_concluded(passage.with_text(own))
    if isinstance(found, Found) and found.found_by != CONCLUSION:
        return found
    # After mere prose, it must be a whole new problem and not the one at hand, said again.
    posed = rest[: answered.start()] if answered else rest
    is_new = labelled and (len(posed) > 100 or re.search(r"\d|\n\(?A[.)]", posed))
    return found if is_new and (isinstance(found, Found) or len(own) > 200) else None


def _marked_or_concluded(passage: Passage) -> Found | str:
    text, found = passage.text, marked_answer(passage)
    if isinstance(found, Found):
        if passage.truncated or not _may_be_taken_back(text, found):
            return found
        later = concluding_answer(passage)
        if later and later.signalled and later.span[0] > found.span[1] and later.key != found.key:
            return later
        return found
    if found not in (NO_MARKER, NO_VALUE, NOTHING_AFTER):
        return found
    if passage.truncated:
        return CUT_OFF
    if found == NO_MARKER and not is_marked_line(text):
        return unmarked_answer(passage)
    # Words after FINAL: take back what came before them.
    final = text.rfind("FINAL") if found == NO_VALUE else -1
    later = concluding_answer(passage)
    return later if later and (final < 0 or (later.signalled and later.span[0] > final)) else found


def _may_be_taken_back(text: str, found: Found) -> bool:
    """Whether a conclusion may follow a marked answer: if that is a quotation, heads a solution or is retracted."""
    start, end = found.span
    if len(text) - end < 20:
        return False
    if text[max(0, start - 5) : start].rstrip(" *").endswith(">"):
        return True
    if text[start] in 'F#"':
        return False  # `FINAL:`, `####` or a field.
    if text[start] == "\\":
        # After a box, "wait" as often begins a check, whose conclusions are no answer.
        return any(retraction["admission"] for retraction in RETRACTION.finditer(text, end))
    return bool((_STARTS_WORKING.match(text, start) and "\n" in text[end:]) or RETRACTION.search(text, end))


def copied_spans(text: str, shown: Transcript | None) -> list[Span]:
    """The spans of `text` that copy a reply, known by their heading or by what the member was shown."""
    # Only for speed: a heading has one of these.
    may_have_heading = "]" in text or "gent" in text or ":\n" in text or ("*" in text and ":**" in text)
    copies = _copies_under_headings(text) if may_have_heading else []
    return sorted(copies + _copies_of_shown(text, shown)) if shown and shown.openings else copies


def _copies_under_headings(text: str) -> list[Span]:
    """The spans from each heading such as "Agent 2's reply:" to the end of the paragraph that has the answer."""
    headings = list(_COPY_HEADING.finditer(text))[-_MAX_COPIES:]
    limits = [*(heading.start() for heading in headings[1:]), len(text)]
    copies = []
    for heading, limit in zip(headings, limits, strict=False):
        body = text[heading.end() : limit]
        marker = first_marker(body)
        if marker is None:
            continue
        gap = body.find("\n\n", len(body) - len(body.lstrip()))
        comments = _COMMENT.finditer(body, 0, marker.start())
        if not any(not comment["after_a_gap"] or 0 <= gap < comment.start() for comment in comments):
            end = body.find("\n\n", marker.end() + 2)
            copies.append((heading.start(), limit if end < 0 else heading.end() + end))
    return copies


def _copies_of_shown(text: str, shown: Transcript) -> list[Span]:
    """The runs of lines that open as a shown reply does, and go on word for word.

    A short line alone, such as "FINAL: 30", is no copy: members who agree write the same one.
    """
    # A reply that repeats an earlier one whole is read as that one was, against the replies before it.
    transcript = shown.text.partition(f"\0{text.strip()}\0")[0] if _opening(text) in shown.openings else shown.text
    runs: list[list[re.Match[str]]] = [[]]
    for line in _LINE.finditer(text):
        words = _unquoted(line[0])
        if not words:
            continue
        opens = words[:_OPENING_LENGTH] in shown.openings
        is_copied = (runs[-1] or opens) and words in transcript
        if runs[-1] and (not is_copied or (opens and text.endswith("\n\n", 0, line.start()))):
            runs.append([])
        if is_copied:
            runs[-1].append(line)
        if len(runs) > _MAX_COPIES:
            break
    copies = [run for run in runs if len(run) > 1 or (run and len(run[0][0]) >= _MIN_LONE_LINE)]
    return [(run[0].start(), run[-1].end()) for run in copies]


def _unquoted(line: str) -> str:
    """A line without the marks of quotation, and of an excerpt's gap."""
    return line.strip(' \t\r>`"“”').removesuffix(" [...]")


def _opening(reply: str) -> str:
    return _unquoted(reply.lstrip().partition("\n")[0])[:_OPENING_LENGTH]
