"""Reading which reply a judge picked."""

import re

from steinerscale.grading.visible import visible_text

_MARKED = re.compile(
    r"\bbest[*_\s]*:[*_\s\[(<#]*(?:(?:reply|agent)[\s#]*)?(\d{1,4})\b(?![.,]\d|\s*(?:or|and)\b)", re.IGNORECASE
)
_NAMED = re.compile(r"\b(?:reply|agent)[\s#]*(\d{1,4})\b", re.IGNORECASE)
_OPENS_WITH = re.compile(r"\W*(?:\w+:\s*)?reply[\s#]*(\d{1,4})[*.\s]*(?::|$)", re.IGNORECASE)
_OBJECTION = re.compile(r"\b(?:wrong|incorrect|mistaken?)\b", re.IGNORECASE)
_PRAISED = re.compile(
    r"\bbest (?:reply|one|answer) is[:*\s]*reply[\s#]*(\d{1,4})\b|\breply[\s#]*(\d{1,4})[*\s]+is (?:the )?best\b",
    re.IGNORECASE,
)


def pick_pattern(size: int) -> str:
    """For constrained decoding: any reasoning, then the pick."""
    return rf"([\s\S]*\n)?BEST: Reply ({'|'.join(map(str, range(1, size + 1)))})"


def read_pick(response: str, size: int, *, truncated: bool = False) -> int | None:
    """The position, from 0, of the reply that the judge's text picks."""
    text = visible_text(response)
    matches = list(_MARKED.finditer(text)) or list(_PRAISED.finditer(text))
    match = matches[-1] if matches else None
    if not match and not truncated and len(set(_NAMED.findall(text))) == 1 and not _OBJECTION.search(text):
        # Small models skip the marker, and answer with the bare name of a reply or with a copy of it.
        match = _OPENS_WITH.match(text)
    # "Reply 1" at the very end of a truncated text may have been "Reply 12".
    if match is None or (truncated and match.end() >= len(text)):
        return None
    number = int(match[match.lastindex or 1])
    return number - 1 if 1 <= number <= size else None
