"""Whose answer a marker or a sentence gives: the member's own, or one that it only mentions."""

import re
from enum import Enum

_LOOK_BACK = 300

# Narrow on purpose: word problems are full of travel agents, colleagues and other solutions.
_AGENTS = r"(?:other|another|one|two|three|first|second|third|some|most|both|all|several|fellow|the|an) agents?"
_PEER = (
    rf"(?:(?:agent|peer|solver|teammate|model|reply|response)s? ?#?(?:\d+|(?-i:[A-Z])\b)|peers?|(?:the )?{_AGENTS}"
    r"|(?<!to )(?<!with )the others|(?:^|(?<=some ))others|the majority"
    r"|(?:other|another|one) (?:\w+ )?(?:solutions|answers|responses?|repl(?:y|ies)|models?|solvers?))"
)
_SAYS = (
    r"(?:wr[io]te|written|sa(?:y|id)|g[ai]ve|got|gets|ha[sd]|claim|answer|report|propos|suggest|state|put|think"
    r"|thought|conclud|end|arriv|reach|chose|choos|pick|submit|f[io]u?nd|believ|argu|insist|post|offer|went|repl"
    r"|respon[ds]|comput|calculat|obtain|assert|list|vot|us(?:e|ing)|came)"
)
_EARLIER = r"(?:previous|earlier|original|initial|first|old|last)"
_MENTIONS_PEER = re.compile(rf"\b{_PEER}\b", re.IGNORECASE)
# A clause that reports an answer: "Agent 2 got", "some would say", "their answer", "my first answer was".
_ATTRIBUTION = re.compile(
    rf"\b{_PEER}(?:['’]s?\s[^,]*$|[\s*_\])]*+(?:\([^()]*\))?[\s*_]*(?:[:\-–—(=→]|$)|\b.{{0,40}}?\b{_SAYS})"
    rf"|\baccording to (?:the )?{_PEER}|\bsolution \d+(?:\W*:\s*$| {_SAYS})"
    r"|\b(?:some|many|people)(?: \w+)? (?:would|might|may) (?:say|think|argue)|\bcommon (?:mistake|error)\b"
    r"|\b(?:their|his|her|its|your|opponent['’]s) (?:\w+ )?$"
    r"|\b(?:you|side|opponent) (?:\w+ )?(?:sa[iy]|claim|argu|state)"
    r"|\b(?:wrote|said|says|claim(?:s|ed)?|answered|I thought)(?: that)?[\s,:\"“'‘`*]*$"
    rf"|\b{_EARLIER}(?:ly|[ -]round['’]?s?)?,? (?:answer|reply|response|guess|attempt|I (?:gave|had|got|put)|[\"“]?$)",
    re.IGNORECASE,
)
# Once a peer has been named, a pronoun that speaks is that peer.
_PRONOUN_SAYS = re.compile(
    r"\b(?:(?:they|he|she|it|th(?:is|at) agent) (?:\w+ )?(?:conclud|state|claim|sa[iy]|arriv|answer|report|propos"
    r"|suggest|argu|insist|believ|think|g[eo]t|f[io]u?nd|obtain|cho|pick)|(?:their|his|her|its) (?:\w+ )?answer)",
    re.IGNORECASE,
)
# After one of these, the sentence is the member's own again.
_OWN_AGAIN = re.compile(
    r"\b(?:but|so|therefore|thus|hence|however(?!, (?:say|wr|g[ao]|cl))|yet|whereas|while|now|mine|agree with"
    rf"|(?:is|are) (?:right|correct)|my (?:own |new |final )?(?!{_EARLIER})(?=answer|$)|revised|updated|corrected"
    r"|and (?:I|me|myself)|I (?:still |also |too |now )?(?:get|say|think|keep|stand|(?:dis)?agree(?= *[,:])|agree"
    r"|concur|maintain|believe|find|conclude|change|switch|will|stick))\b"
    r"|^\W*(?:after|since|(?:al)?though|given|considering|having|based on|despite|(?:un)?like|as|because|using|upon)\b"
    r"(?:[^,]*,|[^,:'’]*(?:s['’] \w+)?:(?<!\d:))"
    r"|(?<=\d)(?<!gent \d)(?<!eer \d),(?= (?!and\b))",
    re.IGNORECASE,
)
# "The same result as the other agents" and "I stand by my first answer" name a source, and make its answer one's own.
_SHARES = re.compile(
    r"(?:\b(?:same(?: [\w-]+){0,3} as|(?:agree|concur|sid|consistent|in line|align|along|go|stick|accord)\w* with"
    r"|(?:identical|equal|thanks|st[ai][nc][dk]\w*|switch\w*|convinced) (?:by|to)|like|just as"
    r"|(?:match|confirm|keep|maintain|adopt|accept|echo|support|join|reaffirm|shar)\w*)|(?:^\W*|, )as(?: did| do)?)"
    r"(?: (?:the|my|other|that of|those of|what|both|all|of|from|by|with|given|provided|reached|found|one|answers?"
    r"|results?|solutions?|conclusions?|reasoning|consensus))*? "
    rf"(?:{_PEER}|the others|{_EARLIER} \w+)\b(?:(?:, \d+)*,? and (?:{_PEER}|\d+)\b)*+(?:['’]s?(?: (?!that)\w+)?)?+"
    rf"(?: (?:did|do|{_SAYS}\w*)(?=[,:]))?+(?! {_SAYS})",
    re.IGNORECASE,
)
_DISSENT = re.compile(
    r"\b(?:not|never|nor|cannot|wrong|incorrect|mistake|error|differ|but\b|however|if\b)|n['’]t\b", re.IGNORECASE
)
_ENDORSES = re.compile(
    r"\b(?:I (?:\w+ )?(?:agree|concur)(?=[.!]|$|,| with (?:them|this|that|it)\b)|(?:so|as) (?:do|did) I"
    r"|(?:matches|as|with) (?:mine|my own)|correctly|rightly|(?:is|was) (?:right|correct))\b",
    re.IGNORECASE,
)
_REPORTED = re.compile(r"\b(?:sa[iy]|claim|think|believ|insist|argu|that\b)|\. ")
# Words after which a marker is only supposed or denied, as in "if the answer is 40".
_SUPPOSING = re.compile(
    r"\b(?:if|whether|suppose|supposing|assume|assuming|unless|instead of|rather than|not|unlike|reject|disagrees? with"
    r"|(?:check|verify)(?: our| my| the)?"
    r"|such as|e\.g\.|for example|example:|(?:not|n['’]t) (?:think|believe|accept|agree|mean|say)(?: that| with)?)"
    r"(?: that| the)?[\s,$*(\\]*$",
    re.IGNORECASE,
)
PEER_HEADING = (
    rf"(?:from |the |(?:solution|reply|answer|response) (?:from|of|by) )?{_PEER}"
    rf"(?:['’]s?(?: \w+){{1,3}}| (?:\w+ )?{_SAYS}\w*(?: \w+){{0,2}}| solution| ?\([^()\n]{{0,60}}\))?"
)
"""A pattern for the words above a peer's reply, such as "Agent 2 wrote"."""
_HEADING = re.compile(rf"[\W_]*{PEER_HEADING}[\s:*_\])>=-]*", re.IGNORECASE)
# What may follow a marker: "30 from Agent 2", "30, which is wrong".
_DISOWNED = re.compile(
    rf" ?\S{{0,20}}\w[*\"”}}$]*(?:, which)? (?:(?:from|by) {_PEER}|(?:is|was) (?:wrong|incorrect|mistaken))\b", re.I
)
_BULLETED_LINES = re.compile(r"(?:\n *[-*•] .*)+\Z")
_CLOSES_A_QUOTE = re.compile(r'[^"]{0,200}"(?!\w)')
# A straight quotation mark opens by where it stands. Counting them fails when the first lies out of sight.
_OPENS_A_QUOTE = re.compile(r'(?<![^\s(\[{:*])"(?![\s.,;:)])[^"]*\Z')
_CONDITION = re.compile(r"\b(?:if|had|were|otherwise|note)\b", re.IGNORECASE)
_OTHER_CASE = re.compile(r"\W*(?:note(?: that|:) if\b|(?:however, )?if\b.*\b(?:were|meant|instead)\b)", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"(?<!e\.g)[.!?;][\"”')*]*\s+")
_OPEN_QUOTE = re.compile(r"(?:^\s*>.*|“[^”]*|(?:^|\s)['‘`][^'’`]{0,12})$")
_SIGNATURE = re.compile(r"[\s*#\[]*+agent ?#?\d+[ *\]]*(?::|\n)[*]*\s*", re.IGNORECASE)
_SPEAKER = re.compile(rf"\W*{_PEER}(?: {_SAYS}\w*|['’]s \w+)?\W*:", re.IGNORECASE)
_NOT_SIGNED = re.compile(
    r"^[^\w\n]*+agent ?#?\d+[^\w\n:]*+(?::|$)|\b(?:wrong|incorrect|mistaken?|disagree|not (?:agree|right|correct))\b",
    re.IGNORECASE | re.MULTILINE,
)


def signature_length(text: str) -> int:
    """The length of an opening "Agent 3:" with which a member signs its reply, as the transcript signs others'.

    It is a quotation instead if a second such heading follows, or if the reply goes on to object.
    """
    signature = _SIGNATURE.match(text)
    return signature.end() if signature and not _NOT_SIGNED.search(text, signature.end()) else 0


class Voice(Enum):
    OWN = "own"
    QUOTED = "in quotation marks, but nobody else's"
    FALLBACK = "counts only if there is no other: a peer's that is endorsed, or what it would be in some other case"
    OTHER = "a peer's, an earlier one or a supposed one"


def reports_another(text: str, start: int, end: int) -> bool:
    """Whether the sentence `text[start:end]` ends on somebody else's claim or an earlier one, without adopting it."""
    sentence = text[start:end]
    if _is_endorsed(sentence):
        return False
    above = text[max(0, start - _LOOK_BACK) : start].rpartition("\n\n")[2]
    under_heading = _SPEAKER.match(above + sentence) and not re.search(r"\b(?:I|[Mm]y)\b", sentence)
    if under_heading or (_PRONOUN_SAYS.match(sentence) and _MENTIONS_PEER.search(above + sentence)):
        return True
    clause = _last_clause(re.sub(r" (?:is|are) (?:right|correct)\W*$", "", sentence))
    return bool(_ATTRIBUTION.search(clause) and not re.search(r"\bmy (?:\w+ )?answer", clause))


def voice(text: str, start: int, end: int) -> Voice:
    """Whose is the answer under the marker `text[start:end]`?"""
    if start == 0:
        return Voice.OWN
    above, _, before = text[max(0, start - _LOOK_BACK) : start].rpartition("\n")
    if before.lstrip().startswith(("- ", "* ", "• ")):
        above = _BULLETED_LINES.sub("", above)  # The heading of a list speaks for all its entries.
    line_above = above.rstrip('\n\r `"').rpartition("\n")[2]
    context = f"{line_above} {before}"
    is_short = len(line_above) < 60 and "=" not in line_above.strip("= ")
    under_heading = is_short and _HEADING.fullmatch(line_above) and not _OWN_AGAIN.search(context)
    in_long_quote = '"' in above and _OPENS_A_QUOTE.search(above) and _CLOSES_A_QUOTE.match(text, end)
    if under_heading or (in_long_quote and _MENTIONS_PEER.search(above)):
        return Voice.OTHER
    if len(text) - end > 9 and _DISOWNED.match(text, end):
        return Voice.OTHER
    if not before:
        return Voice.OWN
    marker, sentence = text[start:end], _SENTENCE_BREAK.split(before)[-1]
    clause = _last_clause(sentence)
    if _SUPPOSING.search(clause):
        return Voice.OTHER
    if _ATTRIBUTION.search(clause) or (_PRONOUN_SAYS.search(clause + marker) and _MENTIONS_PEER.search(context)):
        after = text[end : end + 100].partition("\n")[0]
        return Voice.FALLBACK if _is_endorsed(clause + after) and not _MENTIONS_PEER.search(after) else Voice.OTHER
    if ("would" in marker and _CONDITION.search(sentence)) or _OTHER_CASE.match(sentence):
        return Voice.FALLBACK
    if _OPENS_A_QUOTE.search(before) or (_OPEN_QUOTE.search(before) and before.strip() != "`"):
        nearby = text[max(0, start - _LOOK_BACK) : end + _LOOK_BACK]
        return Voice.OTHER if _MENTIONS_PEER.search(nearby) else Voice.QUOTED
    return Voice.OWN


def _is_endorsed(statement: str) -> bool:
    """Whether the member says that a claim is right, and is not reporting who else thinks so."""
    endorsement = _ENDORSES.search(statement)
    if not endorsement or _DISSENT.search(statement):
        return False
    return "I" in endorsement[0] or not _REPORTED.search(statement, 0, endorsement.start())


def _last_clause(sentence: str) -> str:
    """The end of a sentence, from where the member last speaks for itself or takes over another's answer."""
    start = 0
    for shared in _SHARES.finditer(sentence):
        subject = re.split(r"\b(?:but|so|and)\b", sentence[start : shared.start()])[-1]
        if not _MENTIONS_PEER.search(subject) and not _DISSENT.search(subject + shared[0]):
            start = shared.end()
    return _OWN_AGAIN.split(sentence[start:])[-1]
