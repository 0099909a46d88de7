"""A planted population in place of a model, for tests and dry runs. It needs no download."""

import math
import os
import struct
import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from statistics import NormalDist
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from steinerscale import __version__
from steinerscale.core import Item, Message, SimulatedDraw
from steinerscale.engines.base import (
    ENGINES,
    Ability,
    EngineBackend,
    Failure,
    FinishReason,
    ModelSource,
    Reply,
    Request,
    SimulationHints,
)
from steinerscale.engines.options import parse_options
from steinerscale.engines.tokens import EarlyStop, TextWatcher
from steinerscale.grading import kind_named
from steinerscale.grading.kinds import ANSWER_KINDS

Share = Annotated[float, Field(ge=0, le=1)]
_NORMAL = NormalDist()
_CHARACTERS_PER_TOKEN = 4
_BATCH = 256
_WHEN_MISLED = 0.25
"""The share of its chance that a step keeps when it is shown a wrong answer to an earlier one."""
_VERIFIER_SKILL = 1.5
"""How many standard deviations above a wrong reply a verifier scores a right one."""
_FILLER = " It is made up, and no model wrote it."


class Population(BaseModel):
    """What is planted. The defaults are near the paper's levels."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    accuracy: Share = 0.343
    """The mean of the items' chances, which are beta-distributed."""
    icc: Share = 0.7
    """The ICC of those chances. Half of the wrong replies agree, a quarter give a second answer, and so on."""
    bias: float = Field(2.0, ge=0, le=100)
    """The standard deviation of item bias, in orders of magnitude."""
    noise: float = Field(0.78, ge=0, le=100)
    """The standard deviation of an estimate around its item's bias."""
    likeness: Share = 0.63
    """The correlation between two models' item effects."""
    unparsed: Share = 0.0
    """The share of replies without an answer."""
    conformity: Share = 0.3
    """The chance of copying a shown answer when revising. Otherwise a member keeps or redraws its answer."""
    reply_tokens: int = Field(16, ge=1, le=100_000)
    """A reply's rough length."""


class SimulatedOptions(Population):
    """The population, and the options that do not change it and so make no new cell."""

    seconds_per_reply: float = Field(0.0, ge=0, le=3600)
    """A pace, for testing faults."""
    reproducible: bool = True
    """Whether a seed fixes the text."""


class _Draws(NamedTuple):
    """Uniform random numbers, one for each thing that is decided about a reply."""

    quality: float
    wrong_answer: float
    conformity: float
    peer: float
    unparsed: float
    wording: float
    confidence: float


def _draws(key: bytes) -> _Draws:
    values = struct.unpack_from("<7I", blake2b(key, digest_size=32).digest())
    return _Draws._make([(value + 0.5) / 2**32 for value in values])


class SimulatedTokenizer:
    def __init__(self, source: ModelSource) -> None:
        self.context_length = source.context_length

    def count_prompt(self, messages: Sequence[Message]) -> int:
        return sum(len(message.content) for message in messages) // _CHARACTERS_PER_TOKEN + 4 * len(messages)

    def token_ends(self, text: str) -> Sequence[int]:
        return [*range(_CHARACTERS_PER_TOKEN, len(text), _CHARACTERS_PER_TOKEN), len(text)] if text else []


class SimulatedEngine:
    capacity = _BATCH

    def __init__(self, source: ModelSource, options: SimulatedOptions) -> None:
        self.provenance = {"engine": "simulated", "version": __version__, "dtype": "none", "device": "none"}
        self._options = options
        self._name = f"{source.id} {source.adapter}"
        self._tokenizer = SimulatedTokenizer(source)
        self._queue: deque[Request] = deque()
        self._salt = b"" if self._options.reproducible else os.urandom(8)
        self._planted = lru_cache(maxsize=64)(self._plant)
        self._padding = _FILLER * max(0, (self._options.reply_tokens - 16) * _CHARACTERS_PER_TOKEN // len(_FILLER))

    def submit(self, requests: Sequence[Request]) -> None:
        self._queue.extend(requests)

    def poll(self) -> list[Reply | Failure]:
        count = min(len(self._queue), _BATCH)
        if pace := self._options.seconds_per_reply:
            count = min(count, max(1, int(0.05 / pace)))
            time.sleep(count * pace)
        return [self._reply(self._queue.popleft()) for _ in range(count)]

    def close(self) -> None:
        self._queue.clear()

    def _plant(self, item: Item) -> float:
        """The item's chance of a right answer, or for a compensatory task its bias in orders of magnitude."""
        options = self._options
        common, own = (
            _NORMAL.inv_cdf(_draws(f"{who} {item.id} {item.question}".encode()).quality) for who in ("", self._name)
        )
        level = math.sqrt(options.likeness) * common + math.sqrt(1 - options.likeness) * own
        if kind_named(item.kind).task_type == "compensatory":
            return options.bias * level
        if options.icc == 0 or options.accuracy in (0, 1):
            return options.accuracy
        if options.icc == 1:
            return float(_NORMAL.cdf(level) > 1 - options.accuracy)
        from scipy.special import betaincinv

        # A beta distribution with this mean and this total has exactly the planted ICC.
        total = 1 / options.icc - 1
        return float(betaincinv(options.accuracy * total, (1 - options.accuracy) * total, _NORMAL.cdf(level)))

    def _reply(self, request: Request) -> Reply:
        hints, start = request.hints, request.start
        assert hints is not None
        draws = _draws(request.seed.to_bytes(8) + self._salt)
        if hints.scoring:
            return self._score(request, hints, draws)
        answer = self._answer(hints, draws)
        whole = self._text(request, hints, answer, draws)
        text = whole[: len(start) + request.sampling.max_tokens * _CHARACTERS_PER_TOKEN]
        finish: FinishReason = "stop" if text == whole else "length"
        if request.stop and (enough := self._enough_characters(text, request.stop)) < len(text):
            text, finish = text[: max(enough, len(start))], "needed"
        logprobs = None
        if request.sampling.logprobs:
            uncertainty = draws.confidence / 2 if answer == hints.item.reference else draws.confidence
            logprobs = [(end, -uncertainty) for end in self._tokenizer.token_ends(text)]
        written = math.ceil((len(text) - len(start)) / _CHARACTERS_PER_TOKEN)
        return Reply(request.id, text, finish, self._tokenizer.count_prompt(request.messages), 0, written, logprobs)

    def _text(self, request: Request, hints: SimulationHints, answer: str, draws: _Draws) -> str:
        """The whole reply, in the form that the prompt asks for."""
        reason = f"Reason: simulated reply {int(draws.wording * 2**32):08x}.{self._padding}"
        if draws.unparsed < self._options.unparsed and request.sampling.regex is None:
            text = reason
        elif hints.picking:
            position = hints.peers.index(answer) if answer in hints.peers else int(draws.peer * len(hints.peers))
            text = f"{reason}\nBEST: Reply {position + 1}"
        elif hints.reader == "logcalc":
            text = f"{reason}\nMULTIPLY: {answer} simulated factor\nDIVIDE: 1 simulated factor"
        elif hints.reader == "pot":
            text = f"```\n# {reason}\nanswer = {answer}\n```"
        else:
            text = f"FINAL: {answer}\n{reason}" if hints.answer_first else f"{reason}\nFINAL: {answer}"
        # This request's draws decide only what the reply's start has not yet fixed.
        _, answered, begun = request.start.partition("\n")
        rest = reason[len(begun) :] if hints.answer_first and answered else text[len(request.start) :]
        return request.start + rest

    def _score(self, request: Request, hints: SimulationHints, draws: _Draws) -> Reply:
        """As a grader it accepts what is right, and as a grouper it repeats. As a verifier it is often mistaken."""
        logit = _VERIFIER_SKILL * (hints.right - 0.5) + _NORMAL.inv_cdf(draws.quality)
        reply = Reply(request.id, "", "stop", self._tokenizer.count_prompt(request.messages), 0, 1, score=logit)
        reply.alternatives = [("Yes", -math.log1p(math.exp(-logit))), ("No", -math.log1p(math.exp(logit)))]
        if hints.scoring == "grader":
            reply.text = "Yes" if hints.right else "No"
        elif hints.scoring == "grouper":
            reply.text = hints.own or ""
        return reply

    def _enough_characters(self, text: str, stop: EarlyStop) -> int:
        watcher = TextWatcher(stop, self._tokenizer.token_ends)
        pieces = pairwise([0, *self._tokenizer.token_ends(text)])
        return next((end for start, end in pieces if watcher.is_enough(text[start:end])), len(text))

    def _answer(self, hints: SimulationHints, draws: _Draws) -> str:
        if hints.assigned:
            return hints.assigned
        if hints.revising:
            if hints.peers and draws.conformity < self._options.conformity:
                if adopted := hints.peers[int(draws.peer * len(hints.peers))]:
                    return adopted
            elif hints.own and draws.peer < 0.5:
                return hints.own
        item = hints.item
        planted = self._planted(item) * _WHEN_MISLED if hints.misled else self._planted(item)
        kind = kind_named(item.kind)
        if kind.task_type == "compensatory":
            error = planted + self._options.noise * _NORMAL.inv_cdf(draws.quality)
            draw = SimulatedDraw(abs(error) <= 1, 0, error)
        else:
            rank = int(-math.log2(draws.wrong_answer))
            draw = SimulatedDraw(draws.quality < planted, rank, 0.0, planted, draws.quality)
        if kind.digest is None:
            return kind.simulate(item, draw)
        with ANSWER_KINDS.blame(item.kind, item.id):
            return kind.simulate(item, draw)


@ENGINES.register
class SimulatedBackend(EngineBackend):
    """It accepts every model, so that any study can be tried on it."""

    name = "simulated"
    Options = SimulatedOptions
    abilities = get_args(Ability)
    simulated = True

    def shaping_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return parse_options(self, options).model_dump(include=set(Population.model_fields))

    def tokenizer(self, source: ModelSource) -> SimulatedTokenizer:
        return SimulatedTokenizer(source)

    def start(self, source: ModelSource, options: SimulatedOptions, longest: int) -> SimulatedEngine:
        return SimulatedEngine(source, options)
