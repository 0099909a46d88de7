"""Finding out by trial requests what a server does without saying so."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from steinerscale.core import Message
from steinerscale.engines.base import EstimatingTokenizer, Request
from steinerscale.engines.local.chat import (
    END_THINK,
    GREETING,
    THINK,
    greeting_after_system_turn,
    shows_thinking,
    without_system_turn,
)
from steinerscale.engines.server import Endpoint
from steinerscale.engines.server.completions import Completion, RequestFailed, RequestRejected

Ask = Callable[[Request], Awaitable[Completion]]

_UNLIKELY_TEXT = "7319"
_SHORT_GREETING_TOKENS = 256
_LONG_GREETING_TOKENS = 4096
_REPLY_TOKENS = 16
_PADDING = " the"
"""One token in every vocabulary."""
_LEAST_PADDING = 32
_COUNTING_SLACK = 24
"""A router may send the trial to another provider, with another template. A shortened prompt's count never grows."""
_ALWAYS_FITS = 512
"""Estimated tokens. Ollama's default context has been 2,048 at its smallest."""


def _trial_request(like: Request, messages: tuple[Message, ...], max_tokens: int) -> Request:
    sampling = replace(like.sampling, max_tokens=max_tokens, regex=None, logprobs=False, alternatives=0, stop=())
    return replace(like, messages=messages, sampling=sampling)


async def _prompt_tokens(ask: Ask, like: Request, messages: tuple[Message, ...]) -> int | None:
    """How many tokens the server says that it reads of these messages."""
    return (await ask(_trial_request(like, messages, _REPLY_TOKENS))).counts.prompt


class ReasoningCheck:
    """Whether replies start inside hidden reasoning, so that one cut off before any `</think>` is only a thought."""

    def __init__(self, ask: Ask, stated: bool | None, by_template: bool | None, context_length: int | None) -> None:
        """`stated` is the user's word, and `by_template` that of our copy of the chat template."""
        self._ask, self._stated, self._by_template = ask, stated, by_template
        self._token_limit = _LONG_GREETING_TOKENS
        if context_length:
            self._token_limit = min(self._token_limit, context_length // 2)
        self._lead = 0
        """The replies that showed such a start, less those that showed none. One stray tag decides nothing."""
        self._greeted = False
        self._lock = asyncio.Lock()

    def observe(self, completion: Completion) -> None:
        if THINK in completion.content:
            self._lead -= 1
        elif completion.reasoning or END_THINK in completion.content:
            self._lead += 1
        elif completion.finish_reason == "stop":
            self._lead -= 1

    async def greet(self, like: Request) -> Completion | None:
        """A reply with room to think to the end, or with as much as the server allows."""
        messages = greeting_after_system_turn(like.messages)
        for max_tokens in (self._token_limit, self._token_limit // 4, like.sampling.max_tokens):
            with suppress(RequestRejected):
                return await self._ask(_trial_request(like, messages, max_tokens))
        return None

    async def starts_in_thought(self, like: Request) -> bool:
        """Raises `RequestFailed` while nothing tells."""
        if self._stated is not None:
            return self._stated
        if self._by_template and self._lead >= 0:
            return True
        async with self._lock:
            if not self._lead and not self._greeted:
                self._greeted = True
                with suppress(RequestFailed):
                    if greeting := await self.greet(like):
                        self.observe(greeting)
        if not self._lead and self._by_template is None:
            raise RequestFailed(
                "a reply was cut off, and nothing shows whether it is only hidden reasoning. Set the engine option "
                "`opens_reasoning` to true if the server's chat template opens <think>, and otherwise to false"
            )
        return self._lead > 0


class FormatCheck:
    """Whether the server enforces a format, and does so only after any hidden reasoning."""

    def __init__(self, ask: Ask, endpoint: Endpoint, reasoning: ReasoningCheck) -> None:
        self._ask, self._endpoint, self._reasoning = ask, endpoint, reasoning
        self._tried_greetings: set[tuple[Message, ...]] = set()
        self._lock = asyncio.Lock()

    async def check(self, request: Request) -> None:
        """Stop the run if not. The trials are made once for each system turn."""
        greeting = greeting_after_system_turn(request.messages)
        async with self._lock:
            if greeting in self._tried_greetings:
                return
            trial = replace(request, messages=greeting)
            await self._check_enforces(trial)
            if await self._format_forbids_thinking(trial):
                raise self._endpoint.error(
                    "has a model that begins its replies with hidden reasoning, which an enforced format would forbid. "
                    "Start `vllm serve` with --reasoning-parser, switch thinking off in `chat_template_kwargs`, or set "
                    "enforce_format: false."
                )
            self._tried_greetings.add(greeting)

    async def _check_enforces(self, trial: Request) -> None:
        """Most servers ignore a field that they lack, so this asks for text that no model would write unprompted."""
        error = self._endpoint.error
        try:
            completion = await self._ask(replace(trial, sampling=replace(trial.sampling, regex=_UNLIKELY_TEXT)))
        except RequestFailed as failure:
            raise error(f"failed a trial of constrained decoding, for `enforce_format`. {failure}") from None
        text = completion.content.rpartition(END_THINK)[2].strip()
        if not text:
            raise RequestFailed("a trial of constrained decoding gave no text within max_tokens")
        if not _UNLIKELY_TEXT.startswith(text):
            raise error(
                "ignores `structured_outputs`, so it cannot enforce the reply's format. Use a vLLM server, or set "
                "enforce_format: false, which a judge can have by itself."
            )

    async def _format_forbids_thinking(self, trial: Request) -> bool:
        """Whether a free reply has reasoning in its content. A server that lets a model think first gives it apart."""
        # A short reply nearly always tells, and `max_cost` may have no room for a long one's worst case.
        max_tokens = min(trial.sampling.max_tokens, _SHORT_GREETING_TOKENS)
        try:
            reply = await self._ask(_trial_request(trial, trial.messages, max_tokens))
        except RequestRejected:
            return False
        if reply.finish_reason == "length" and not reply.reasoning and not shows_thinking(reply.content):
            # Where the chat template opens the reasoning, only its end shows it.
            with suppress(RequestFailed):
                reply = await self._reasoning.greet(trial) or reply
        return not reply.reasoning and shows_thinking(reply.content)


class SystemTurnCheck:
    """Whether the server's chat template has a place for a system turn. Some refuse one, and some drop it."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._kept: bool | None = None
        self._lock = asyncio.Lock()

    async def adapted(self, request: Request) -> Request:
        """The request, with its system turn in the user's if need be."""
        if request.messages[0].role != "system":
            return request
        async with self._lock:
            if self._kept is None:
                self._kept = await self._is_kept(request)
        return request if self._kept else replace(request, messages=without_system_turn(request.messages))

    async def _is_kept(self, like: Request) -> bool:
        apart = (Message("system", "Be brief." + _PADDING * _LEAST_PADDING), *GREETING)
        # A rejection of these two has nothing to do with the system turn, so it settles nothing.
        bare = await _prompt_tokens(self._ask, like, GREETING)
        joined = await _prompt_tokens(self._ask, like, without_system_turn(apart))
        try:
            read = await _prompt_tokens(self._ask, like, apart)
        except RequestRejected:
            return False
        # A system turn can replace a longer default one, so only a count that ignores its length shows it dropped.
        return read != bare or joined == bare


class PromptCheck:
    """Whether the server read a whole prompt. Some drop the start of a long one, and answer as if they had not.

    A count of tokens alone cannot tell, since the server's tokenizer and template are unknown. But a whole prompt's
    count grows when its start is padded, and a shortened one's does not. Padding to twice the length clears every
    prompt that is not much longer, so a server with room gets only a few trials.
    """

    def __init__(self, ask: Ask, *, trusted: bool) -> None:
        """A `trusted` server refuses what is too long. It gets trials only if a count is too low to be true."""
        self._ask = ask
        self._trusted = trusted
        self._fits_up_to = 0.0
        """The estimated size up to which prompts are known to fit."""
        self._tight_from = float("inf")
        """The estimated size from which twice the prompt does not fit."""
        self._shortened_counts: set[int] = set()
        """The counts that the server has reported for prompts that it shortened."""
        self._counts_are_real: bool | None = None
        self._lock = asyncio.Lock()

    async def check(self, request: Request, read: int | None, written: int = 0) -> None:
        """Raises `RequestFailed` unless the prompt, reported as `read` tokens, fits with `written` more."""
        if not read or read < _LEAST_PADDING or self._counts_are_real is False:
            return
        implausible = read < sum(len(message.content.split()) for message in request.messages)
        if self._trusted and not implausible:
            return
        size = EstimatingTokenizer(None).count_prompt(request.messages) + written
        if size <= self._fits_up_to or (size <= _ALWAYS_FITS and not implausible):
            return
        async with self._lock:
            if size <= self._fits_up_to:
                return
            if size < self._tight_from and read not in self._shortened_counts:
                grows = await self._grows(request, read, read + 2 * written)
                if grows or (grows is None and not implausible):
                    self._fits_up_to = 1.4 * size  # Not 2, since the next prompt may have more tokens for its size.
                    return
                self._tight_from = size
        # Near the context's end, only a little padding can tell.
        if read not in self._shortened_counts and await self._grows(request, read, max(_LEAST_PADDING, written)):
            return
        if await self._reports_real_counts(request, read):
            if not written or implausible:
                self._shortened_counts.add(read)
            raise RequestFailed(
                "the server dropped part of a prompt to fit its context. Give it a larger one (for Ollama, "
                "OLLAMA_CONTEXT_LENGTH), or lower `peer_tokens` or the team size"
            )

    async def _grows(self, request: Request, read: int, padding: int) -> bool | None:
        """Whether padding the prompt adds to its count. None if the server rejects it, and so shortens none."""
        first, *rest = request.messages
        padded = (first._replace(content=_PADDING * padding + "\n" + first.content), *rest)
        count = await self._count(request, padded)
        return None if count is None else count >= read + padding - max(_COUNTING_SLACK, padding // 4)

    async def _reports_real_counts(self, like: Request, read: int) -> bool:
        """Some proxies report one count for every prompt."""
        if self._counts_are_real is None:
            self._counts_are_real = await self._count(like, GREETING) != read
        return self._counts_are_real

    async def _count(self, like: Request, messages: tuple[Message, ...]) -> int | None:
        with suppress(RequestRejected):
            return await _prompt_tokens(self._ask, like, messages)
        return None
