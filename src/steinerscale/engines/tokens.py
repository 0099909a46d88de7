"""Tokenising prompts that share a prefix, and stopping a reply once it holds all that will be read.

Neither changes a token: the ids are those of the whole text, and a stopped reply is the start of the whole one.
`tokenizer` is always a `tokenizers.Tokenizer`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

# Every pre-tokenizer in use either splits at a space between two letters or does not split at all.
_BETWEEN_WORDS = re.compile(r"(?<=[A-Za-z]) (?=[A-Za-z])")
_SEARCHED_CHARACTERS = 2000
_OVERLAP_WORDS = 6


class Tokenized(NamedTuple):
    text: str
    ids: list[int]
    ends: list[int]
    """The offset in `text` at which each token ends."""


def tokenize(tokenizer: Any, text: str) -> Tokenized:
    encoding = tokenizer.encode(text, add_special_tokens=False)  # A chat template writes its own BOS.
    return Tokenized(text, encoding.ids, [end for _, end in encoding.offsets])


def common_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """The length of the longest common prefix. It compares slices, which is far quicker than a loop."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def encode_alike(tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
    """The ids of each text, without repeating the work on a prefix that they share, such as a team's transcript."""
    encoded = []
    whole = Tokenized("", [], [])
    for text in texts:
        ids = _encode_after(tokenizer, text, whole)
        if ids is None:
            whole = tokenize(tokenizer, text)
            ids = whole.ids
        encoded.append(ids)
    return encoded


def _encode_after(tokenizer: Any, text: str, earlier: Tokenized) -> list[int] | None:
    """Tokenise `text` from a few words before it parts from `earlier`, and join the two at a gap between words.

    Returns None unless both have the same token before that gap.
    """
    shared = common_length(text, earlier.text)
    if 2 * shared < len(text):
        return None  # This text is the better start for those that follow.
    backwards = _BETWEEN_WORDS.finditer(text[max(0, shared - _SEARCHED_CHARACTERS) : shared][::-1])
    gaps = [shared - gap.end() for gap in islice(backwards, _OVERLAP_WORDS)]
    if len(gaps) < _OVERLAP_WORDS:
        return None
    start, seam = gaps[-1], gaps[1]
    tail = tokenize(tokenizer, text[start:])
    kept, skipped = bisect_right(earlier.ends, seam), bisect_right(tail.ends, seam - start)
    if not (kept and skipped):
        return None
    both_end_at_seam = earlier.ends[kept - 1] == start + tail.ends[skipped - 1] == seam
    if both_end_at_seam and earlier.ids[kept - 1] == tail.ids[skipped - 1]:
        return earlier.ids[:kept] + tail.ids[skipped:]
    return None


class Quotable(NamedTuple):
    """The longest quotes of a reply that are the same however it goes on."""

    tokens: int = 0
    """For a reader with the writer's tokenizer."""
    words: int = 0
    """For any other reader, since no token spans two words."""


@dataclass(frozen=True, slots=True)
class EarlyStop:
    """End a reply whose first line gives its answer, as soon as it is `quotable`. Any other runs to its end."""

    settles: Callable[[str], bool]
    """Whether a text's first line is its answer, whatever follows. It must pickle."""
    quotable: Quotable


class TextWatcher:
    """Applies an `EarlyStop` to one reply, a token's text at a time."""

    def __init__(self, stop: EarlyStop, token_ends: Callable[[str], Sequence[int]]) -> None:
        self._stop = stop
        self._token_ends = token_ends
        self._text = ""
        self._tokens = 0
        self._settled: bool | None = None

    def is_enough(self, piece: str) -> bool:
        """`piece` is empty for a token that holds only part of a character."""
        if self._settled is False:
            return False
        self._text += piece
        self._tokens += 1
        if self._settled is None and "\n" in piece and "\n" in self._text.lstrip():
            self._settled = self._stop.settles(self._text)
        return bool(self._settled and piece) and self._is_quotable()

    def _is_quotable(self) -> bool:
        tokens, words = self._stop.quotable
        if not (tokens or words):
            return True
        if self._tokens <= max(tokens, words):
            return False
        # Later text can change how the last word is tokenised, but nothing before the space that precedes it.
        fixed = self._text.rpartition(" ")[0].strip()
        return "\n" in fixed and len(fixed.split()) > words and len(self._token_ends(fixed)) > tokens


class TokenWatcher:
    """Says when a reply has reached its `EarlyStop` or one of its `stop_texts`, a token's id at a time."""

    def __init__(self, stop: EarlyStop | None, stop_texts: Sequence[str], tokenizer: Any, start: Sequence[int]) -> None:
        """`start` is the part of the reply that is in the prompt."""
        from tokenizers.decoders import DecodeStream

        self._tokenizer = tokenizer
        self._stream = DecodeStream(skip_special_tokens=False)
        self._watcher = TextWatcher(stop, lambda text: tokenize(tokenizer, text).ends) if stop else None
        self._stop_texts = stop_texts
        self._longest_stop_text = max(map(len, stop_texts), default=0)
        self._recent_text = ""
        for token in start:
            self.is_enough(token)

    def is_enough(self, token: int) -> bool:
        piece = self._stream.step(self._tokenizer, token) or ""
        if self._stop_texts:
            self._recent_text = self._recent_text[-self._longest_stop_text :] + piece
            if any(text in self._recent_text for text in self._stop_texts):
                return True
        return self._watcher is not None and self._watcher.is_enough(piece)
