"""The chat completions format: a request as its body, and its answer as a reply.

A provider's cache holds a prefix only once a request with it has been read, so requests are grouped by what they share
and one of each group goes ahead. Some providers also need to be told where the prefix ends.
"""

import codecs
import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Literal, NamedTuple, Self

from steinerscale.engines.base import UNBILLED, ModelSource, Reply, Request, Sampling, TokenCounts
from steinerscale.engines.local.chat import END_THINK, THINK
from steinerscale.engines.server import providers
from steinerscale.engines.tokens import common_length

NEUTRAL_FIELDS = {
    "skip_special_tokens": False,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "top_k": -1,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "top_p": 1.0,
}
"""Sent unasked, because a server fills what is omitted from the model's own generation_config. The rarest is first."""
RESERVED_FIELDS = {
    *NEUTRAL_FIELDS,
    *providers.SEED_FIELDS,
    *("model", "messages", "n", "temperature", "max_tokens", "max_completion_tokens", "min_tokens"),
    *("stop", "stop_token_ids", "ignore_eos", "logit_bias", "allowed_token_ids", "bad_words", "stream"),
    *("logprobs", "structured_outputs", "response_format", "tools", "echo", "truncate_prompt_tokens"),
    *("chat_template", "chat_template_kwargs", "use_beam_search"),
}
"""The fields that `extra_body` may not set."""
_SHORTEST_CACHED_BYTES = 2048
"""Few providers cache under 1,024 tokens, and few texts have under two bytes a token."""
_MOST_UNSEEN_TOKENS = 200_000
"""What a server may add to the text that we see, as a system prompt or as reasoning that it keeps to itself."""


class RequestFailed(Exception):
    """One request has no reply. The others may."""


class RequestRejected(RequestFailed):
    """The server found fault with the request itself."""


class SharedPrefix(NamedTuple):
    characters_after: int
    """Where it ends. The prompt's end stays as it is if a system turn is moved into the user's, unlike its start."""
    key: str
    """The same for all prompts with this prefix."""


Group = list[tuple[Request, SharedPrefix | None]]


def by_shared_prefix(requests: Sequence[Request]) -> list[Group]:
    """The requests in groups that share enough text to be cached. One that shares none is a group by itself."""
    by_start: dict[bytes, list[tuple[Request, str]]] = defaultdict(list)
    for request in requests:
        text = "".join(message.content for message in request.messages)
        start = text[:_SHORTEST_CACHED_BYTES].encode(errors="replace")[:_SHORTEST_CACHED_BYTES]
        by_start[start].append((request, text))
    groups: list[Group] = []
    for start, alike in by_start.items():
        if len(start) < _SHORTEST_CACHED_BYTES or len(alike) == 1:
            groups += [[(request, None)] for request, _ in alike]
            continue
        first, first_text = alike[0]
        shared = _last_boundary(first, min(common_length(first_text, text) for _, text in alike))
        key = hashlib.sha256(first_text[:shared].encode(errors="replace")).hexdigest()[:32]
        groups.append([(request, SharedPrefix(len(text) - shared, key)) for request, text in alike])
    return groups


def _last_boundary(request: Request, shared: int) -> int:
    """Where the last whole paragraph or message within so many characters ends. A cut there splits no token."""
    start = 0
    for message in request.messages:
        if start + len(message.content) > shared:
            paragraphs, gap, _ = message.content[: shared - start].rpartition("\n\n")
            return start + len(paragraphs + gap)
        start += len(message.content)
    return start


def study_fields(sampling: Sampling, source: ModelSource) -> dict[str, Any]:
    """The fields of a request that say what the study asks for, apart from its messages, seed and token limit."""
    fields = sampling.active_settings
    if sampling.temperature is not None:
        fields["temperature"] = sampling.temperature
    if sampling.regex:
        fields["structured_outputs"] = {"regex": sampling.regex}
    if sampling.logprobs:
        fields["logprobs"] = True
    if sampling.alternatives:
        fields["top_logprobs"] = sampling.alternatives
    arguments = dict(source.template_arguments)
    if "reasoning_effort" in arguments:  # It is the one template argument that the format has a field for.
        fields["reasoning_effort"] = arguments.pop("reasoning_effort")
    if arguments:
        fields["chat_template_kwargs"] = arguments
    return fields


@dataclass(frozen=True)
class Body:
    """A request in the parts that a strict server may object to."""

    messages: list[dict[str, str]]
    required: dict[str, Any]
    optional: dict[str, Any]
    """The fields that can go without changing what is asked, the least missed first."""
    prefix: SharedPrefix | None
    max_tokens: int
    limit_field: str = "max_tokens"

    @property
    def seeded(self) -> bool:
        return not providers.SEED_FIELDS.isdisjoint(self.optional)

    def without(self, refused: Collection[str]) -> Self:
        """The body without these optional fields. A refused `max_tokens` goes under its newer name."""
        optional = {name: value for name, value in self.optional.items() if name not in refused}
        limit_field = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        return replace(self, optional=optional, limit_field=limit_field)

    def objections(self, complaint: str) -> set[str]:
        """The fields that a server's complaint is about, and that `without` can mend."""
        if providers.NO_ROUTE_FOR_FIELDS.search(complaint):
            return set(list(self.optional)[:1])
        named = set(re.findall(r"\w+", complaint))
        fields = named.intersection(self.optional)
        if "max_completion_tokens" in named and self.limit_field == "max_tokens":
            fields.add("max_tokens")
        return fields

    def as_json(self) -> dict[str, Any]:
        optional, messages = dict(self.optional), list[dict[str, Any]](self.messages)
        for name in providers.CACHE_MARKS.keys() & optional.keys():
            assert self.prefix
            _mark_prefix(messages, self.prefix.characters_after, {name: optional.pop(name)})
        return optional | self.required | {"messages": messages, self.limit_field: self.max_tokens}

    def billed_tokens(self, status: int, answer: Any, text: str) -> TokenCounts:
        """What an attempt is billed for, whether or not it gave a reply. `status` is 0 if no answer came."""
        if isinstance(answer, dict) and isinstance(answer.get("usage"), dict):
            # No token is shorter than a byte, and no character longer than four.
            most_read = 4 * sum(len(message["content"]) for message in self.messages) + _MOST_UNSEEN_TOKENS
            counts = providers.token_counts(answer["usage"], most_read, self.max_tokens + _MOST_UNSEEN_TOKENS)
            return counts._replace(flex=(answer.get("service_tier") or self.required.get("service_tier")) == "flex")
        # After a time-out, the server's or a gateway's, the model may have gone on writing.
        if status in (0, 200, 408, 504, 524) or providers.SPENT_ON_REASONING.search(text):
            return TokenCounts(None, None, None, None)
        return UNBILLED


def _mark_prefix(messages: list[dict[str, Any]], characters_after: int, mark: dict[str, Any]) -> None:
    """Split the message in which the shared prefix ends, and add `mark` to its first part."""
    for index in reversed(range(len(messages))):
        content = messages[index]["content"]
        if (end := len(content) - characters_after) > 0:
            parts = [{"type": "text", "text": content[:end], **mark}]
            if content[end:]:
                parts.append({"type": "text", "text": content[end:]})
            messages[index] = messages[index] | {"content": parts}
            return
        characters_after -= len(content)


@dataclass(frozen=True)
class Completion:
    """A server's answer, checked."""

    content: str
    finish_reason: Literal["stop", "length"]
    counts: TokenCounts
    seeded: bool
    reasoning: str = ""
    """Hidden reasoning that the server gives apart from `content`."""
    tokens: list[Any] | None = None
    """With their log-probabilities, as the server gives them."""
    model: str = ""
    provider: str = ""
    """The provider that a router passed the request on to."""
    revealed: providers.ProviderName | None = None
    """The provider that the answer shows the server to be."""

    @classmethod
    def parse(cls, answer: Any, counts: TokenCounts, seeded: bool) -> Self:
        try:
            choice = answer["choices"][0]
            if choice["finish_reason"] not in providers.FINISH_REASONS:
                raise RequestFailed(f"the server ended the reply with '{choice['finish_reason']}'")
            content, reasoning = providers.content_and_reasoning(choice["message"])
            return cls(
                content,
                providers.FINISH_REASONS[choice["finish_reason"]],
                counts,
                seeded,
                reasoning,
                tokens=(choice.get("logprobs") or {}).get("content"),
                model=providers.text_of(answer.get("model")),
                provider=providers.text_of(answer["provider"]) if isinstance(answer.get("provider"), str) else "",
                revealed=providers.revealed_by(answer),
            )
        except (LookupError, TypeError, AttributeError):
            raise RequestFailed("the server's answer is not a chat completion") from None

    def as_reply(self, request: Request, *, only_thought: bool) -> Reply:
        """Reasoning goes into the text between its marks. `only_thought` says that the content is all reasoning."""
        content, counts, opening = self.content, self.counts, ""
        if self.reasoning:
            opening = THINK + self.reasoning
            if content or self.finish_reason == "stop":
                opening += END_THINK
        elif only_thought or (END_THINK in content and THINK not in content):
            opening = THINK
        reply = Reply(
            request.id,
            opening + content,
            self.finish_reason,
            counts.prompt,
            counts.cached,
            counts.output or None,
            reasoning_tokens=counts.reasoning,
            seeded=self.seeded,
            cache_write_tokens=counts.cache_write,
            charge=counts.charge,
            service_tier="flex" if counts.flex else None,
        )
        if self.tokens and request.sampling.logprobs:
            try:
                reply.logprobs = _locate(self.tokens, content, len(opening))
                if request.sampling.alternatives and (listed := self.tokens[0].get("top_logprobs")):
                    reply.alternatives = [(providers.text_of(top["token"]), float(top["logprob"])) for top in listed]
            except (LookupError, TypeError, AttributeError, ValueError):
                raise RequestFailed("the server's log-probabilities are malformed") from None
        return reply


def _locate(tokens: list[Any], content: str, start: int) -> list[tuple[int, float]] | None:
    """`Reply.logprobs` for a text whose content begins at `start`. The tokens may also cover reasoning and the end."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    encoded = [bytes(token.get("bytes") or providers.text_of(token["token"]).encode()) for token in tokens]
    pieces = list(map(decoder.decode, encoded))
    text = "".join(pieces)
    found = text.rfind(content) if start else text.find(content)
    if found < 0:
        return None
    return [
        (max(0, start + min(end - found, len(content))), float(token["logprob"]))
        for token, piece, end in zip(tokens, pieces, accumulate(map(len, pieces)), strict=True)
        if end - len(piece) < found + len(content)
    ]
