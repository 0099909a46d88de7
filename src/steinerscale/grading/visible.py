"""The part of a reply that peers and graders may see."""

import re

from steinerscale.grading.result import Span

_TAG_NAME = r"(?:seed:|mm:)?(?:think|thinking|thought|thoughts|scratchpad)"
_THINKING_TAG = re.compile(
    rf"(?P<open><{_TAG_NAME}>|\[THINK\]|◁think▷|<\|channel>"
    r"|<\|(?:begin_of_thought|start_think(?:ing)?|inner_prefix|open\|>think<\|sep)\|>)"
    rf"|</{_TAG_NAME}>|\[/THINK\]|◁/think▷|<channel\|>"
    r"|<\|(?:end_of_thought|end_think(?:ing)?|inner_suffix|close\|>think<\|sep)\|>",
    re.IGNORECASE,
)
# The header of a message, with its special tokens or as it looks once a decoder has dropped those. A group has the
# name of its channel.
_CHANNEL = re.compile(
    # gpt-oss
    r"<\|channel\|>\s?(\w*)(?:[^<]{0,60}(?:<\|constrain\|>[^<]{0,20})?<\|message\|>)?"
    r"|assistant(final|analysis|commentary)"
    r"|\A\s*+(analysis(?=[^\s:,.])|commentary(?=[A-Z]| to=)|final(?=[A-Z\d*#$\\]))"
    # Muse Glimmer, whose message to nobody in particular is for the user
    r"|(?:assistant )?to=([\w.]{1,80})<\|message\|>|(?:\A\s*+|assistant )to=(self|user)|(assistant)<\|message\|>"
    # Inkling
    r"|<\|content_(text|thinking|invoke\w{0,20})\|>"
)
_VISIBLE_CHANNELS = frozenset(["final", "user", "assistant", "text"])
# GLM's box tokens stand inside a sentence, around the answer, so they do not end the reply.
_TOKEN = (
    r"<\|(?:open|close)\|>[^<]{1,40}<\|sep\|>|<[|｜](?!(?:begin|end)_of_box)[\w▁]{1,40}[|｜]>"
    r"|</?s>|<(?:eos|bos|pad|end_of_turn|turn\|)>"
)
_TAG_START = re.compile(r"<[A-Za-z/|｜]")
_SPECIAL_TOKEN = re.compile(_TOKEN)
_LEADING_TOKENS = re.compile(rf"(?:\s*+(?:{_TOKEN})(?:assistant\b)?)*+\s*")


def opening_span(response: str) -> Span:
    """Offsets of the visible part of a reply whose first line settled its answer: up to any tag or special token.

    Unlike `visible_span`, it never moves when the reply goes on.
    """
    patterns = [_CHANNEL] if "<|" in response or "assistant" in response else []
    patterns += [_THINKING_TAG, _SPECIAL_TOKEN] if _may_have_tags(response) else []
    marks = (pattern.search(response) for pattern in patterns)
    return 0, min((mark.start() for mark in marks if mark), default=len(response))


def visible_span(response: str) -> Span:
    """Offsets of the reply without hidden reasoning and special tokens. Empty if it never stops thinking."""
    start, end = 0, len(response)
    may_open_on_a_channel = response.lstrip(" \n")[:1] in ("a", "c", "f", "t")
    if may_open_on_a_channel or ("<" in response and "<|" in response) or "assistant" in response:
        start, end = _final_channel(response)
    if _may_have_tags(response):
        start, end = _outside_thinking(response, start, end)
    return start, end


def visible_text(response: str) -> str:
    start, end = visible_span(response)
    return response[start:end]


def _may_have_tags(response: str) -> bool:
    has_angles = "<" in response and _TAG_START.search(response)
    return bool(has_angles or ("]" in response and "THINK]" in response) or "◁" in response)


def _final_channel(response: str) -> Span:
    headers = list(_CHANNEL.finditer(response))
    if not headers:
        return 0, len(response)
    ends = [*(header.start() for header in headers[1:]), len(response)]
    messages = [
        (header.end(), end)
        for header, end in zip(headers, ends, strict=True)
        if not _VISIBLE_CHANNELS.isdisjoint(header.groups())
    ]
    return _answering(response, messages)


def _outside_thinking(response: str, start: int, end: int) -> Span:
    pieces: list[Span] = []
    thinking = closed_before = False
    for tag in _THINKING_TAG.finditer(response, start, end):
        if not thinking:
            pieces.append((start, tag.start()))
            # A chat template may supply the opening tag. A second closing tag at the very end is a stray.
            if not tag["open"] and not (closed_before and end - tag.end() < 3):
                pieces.clear()
        thinking = bool(tag["open"])
        closed_before = closed_before or not thinking
        start = tag.end()
    if not thinking:
        pieces.append((start, end))
    return _answering(response, pieces)


def _answering(response: str, pieces: list[Span]) -> Span:
    """A reply may think between two visible passages. Only one can be shown, so this is the one that answers."""
    shown = [(start, end) for start, end in (_without_tokens(response, *piece) for piece in pieces) if start < end]
    answering = [piece for piece in shown if response.find("FINAL:", *piece) >= 0]
    return (answering or shown or [(0, 0)])[-1]


def _without_tokens(response: str, start: int, end: int) -> Span:
    leading = _LEADING_TOKENS.match(response, start, end)
    start = leading.end() if leading else start
    token = _SPECIAL_TOKEN.search(response, start, end)
    return start, token.start() if token else end
