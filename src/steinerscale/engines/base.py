"""What an engine is: the requests that it takes, the replies that it gives, and the backend that starts it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from steinerscale.core import NEUTRAL_SAMPLING, Item, Message, ScorerRole
from steinerscale.engines.tokens import EarlyStop
from steinerscale.functions import UserFunction
from steinerscale.registry import Registry

FinishReason = Literal["stop", "length", "needed"]
"""The model ended the reply, it reached `max_tokens`, or its `EarlyStop` ended it."""

Ability = Literal[
    "enforce_format",
    "logprobs",
    "adapter",
    "quantization",
    "tensor_parallel",
    "reasoning_effort",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "stop",
    "reward_model",
    "no_temperature",
    "continue_replies",
]
"""A study's key that an engine honours. `no_temperature` stands for `temperature: none`, and `continue_replies` for
stopping a reply early and going on from there later."""
SAMPLING_ABILITIES: list[Ability] = ["min_p", "presence_penalty", "frequency_penalty", "repetition_penalty", "stop"]


@dataclass(frozen=True, slots=True)
class Sampling:
    """How a reply is drawn. The fields mean what vLLM's do."""

    temperature: float | None
    """None for a hosted model that has none."""
    max_tokens: int
    top_p: float = 1.0
    top_k: int = 0
    """0 keeps every token."""
    regex: str | None = None
    """The enforced format, which the whole reply must match."""
    logprobs: bool = False
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    stop: tuple[str, ...] = ()
    """The reply ends before the first of these texts."""
    alternatives: int = 0
    """With `logprobs`: how many of the likeliest first tokens to report, up to 20."""

    @property
    def active_settings(self) -> dict[str, Any]:
        """The filters, penalties and stop texts that can change this reply."""
        idle = ("top_p", "top_k", "min_p") if self.temperature == 0 else ()  # A greedy reply passes every filter.
        values = {key: getattr(self, key) for key in NEUTRAL_SAMPLING if key not in idle}
        return {key: value for key, value in values.items() if value != NEUTRAL_SAMPLING[key]}

    @property
    def can_continue(self) -> bool:
        """Whether a reply can be resumed with its start in the prompt, which these three settings do not look at."""
        return not (self.presence_penalty or self.frequency_penalty or self.stop)


@dataclass(slots=True)
class SimulationHints:
    """What a prompt says, as data, for the simulated engine, which cannot read prose."""

    item: Item
    answer_first: bool = True
    reader: str = "marked"
    own: str | None = None
    """The agent's last answer, or the reply that a scorer is shown."""
    peers: Sequence[str | None] = ()
    """The answers that the agent is shown, in order."""
    revising: bool = False
    picking: bool = False
    """Whether the agent is a judge that names one of `peers` by its number, from 1."""
    misled: bool = False
    """Whether the prompt is a step that shows a wrong answer to an earlier step, or none."""
    assigned: str | None = None
    """The answer that the agent is told to give."""
    scoring: ScorerRole | None = None
    """The role in which a model scores the reply `own`. `item` then has only its question."""
    right: bool = False
    """Whether that reply is right."""


@dataclass(slots=True)
class Request:
    id: int
    messages: tuple[Message, ...]
    seed: int
    """In [0, 2**63)."""
    sampling: Sampling
    hints: SimulationHints | None = None
    stop: EarlyStop | None = None
    """Given, like `start`, only to an engine with the ability `continue_replies`."""
    start: str = ""
    """The reply so far. `sampling`, and the counts of tokens in the `Reply`, are about what is added to it."""
    start_tokens: int = 0
    """How many tokens the model wrote `start` in."""


@dataclass(slots=True)
class Reply:
    id: int
    text: str
    """Everything generated, hidden reasoning and its marks included, without the end-of-turn token.

    Where the chat template itself opens the reasoning, the text starts with `<think>` all the same, so that
    reasoning that was cut short is never taken for a reply.
    """
    finish_reason: FinishReason
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    logprobs: Sequence[tuple[int, float]] | None = None
    """On request, for each token: the offset in `text` at which it ends, and its log-probability."""
    reasoning_tokens: int | None = None
    """The part of `output_tokens` that a server says was hidden reasoning."""
    served_as: str | None = None
    """What a server says that the model is."""
    seeded: bool = True
    """False from a server that takes no seed."""
    cache_write_tokens: int | None = None
    """The part of `prompt_tokens` that a server stored in its cache, and bills more for."""
    charge: float | None = None
    """What a server says that the reply cost."""
    service_tier: str | None = None
    """`flex` if a server billed the reply at half price."""
    provider: str | None = None
    """The provider that a router passed the request on to."""
    alternatives: Sequence[tuple[str, float]] | None = None
    """On request: the likeliest first tokens, each with its log-probability."""
    score: float | None = None
    """From a reward model, which writes no text: its logit or, if it has two labels, the second's less the first's."""


@dataclass(slots=True)
class Failure:
    """A request without a reply. It stays missing work."""

    id: int
    reason: str


class FirstFailures:
    """Counts the failures before the first success. A call can cost money even if it fails, so hopeless work stops."""

    def __init__(self) -> None:
        self.count = 0
        self._items: set[Item | int] = set()
        """The items that failed. A request that names none counts as an item of its own."""
        self._succeeded = False

    def add_success(self) -> None:
        self._succeeded = True

    def add_failure(self, request: Request) -> None:
        if not self._succeeded:
            self.count += 1
            self._items.add(request.hints.item if request.hints else request.id)

    @property
    def hopeless(self) -> bool:
        # One or two items may fail by themselves, as under a content filter, and every run would begin with them.
        limit = 64 if len(self._items) > 2 else 1024
        return not self._succeeded and self.count >= limit


class TokenCounts(NamedTuple):
    """What a request is billed for, named as in `Reply`. None is unknown."""

    prompt: int | None
    cached: int | None
    output: int | None
    reasoning: int | None
    cache_write: int | None = None
    charge: float | None = None
    """It counts in place of the tokens."""
    flex: bool = False


UNBILLED = TokenCounts(0, 0, 0, 0)


class Reservation(NamedTuple):
    """The worst case of a request in flight."""

    prompt_tokens: int
    output_tokens: int
    cost: float


class Budget(Protocol):
    """The study's `max_cost`, at one model's price."""

    def reserve(self, texts: Iterable[str], max_tokens: int) -> Reservation | None:
        """Call before sending a prompt of these messages. None means wait, and `CostLimitReached` ends the work."""

    def settle(self, reservation: Reservation, counts: TokenCounts) -> None:
        """Call once the attempt has ended. An unknown count is charged at its worst case."""


@dataclass(frozen=True)
class ModelSource:
    """A model as an engine loads it."""

    id: str
    """A Hub id, a local folder, or the name that a server knows."""
    commit: str | None = None
    """The Hub commit to load. For a local folder, a digest of its files, and for a function its version."""
    adapter: str | None = None
    adapter_commit: str | None = None
    quantization: str | None = None
    tensor_parallel: int = 1
    context_length: int | None = None
    """Overrides the length in the model's own configuration."""
    chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """The engine's options, with the model's own on top."""
    served_as: frozenset[str] = frozenset()
    """What servers said that this model was, in the replies that the log already holds."""
    logged_dtype: str | None = None
    """The `dtype` in which the log's first job with these weights ran them."""
    reasoning_effort: str | None = None
    budget: Budget | None = None
    """Given to an engine that `meters_cost`, if the study has a `max_cost`."""
    function: UserFunction | None = None
    """A user's agent, for the engine `function`."""
    classifier: bool = False
    """Whether it is a reward model. Each request is then a user's turn and the assistant's reply, to be scored."""

    @property
    def template_arguments(self) -> Mapping[str, Any]:
        """The variables for the model's chat template."""
        effort = {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}
        return {**self.chat_template_kwargs, **effort}

    @property
    def gpus(self) -> int:
        """How many GPUs one copy of the model takes."""
        sizes = [self.options.get(option) for option in ("pipeline_parallel_size", "prefill_context_parallel_size")]
        return self.tensor_parallel * math.prod(size for size in sizes if isinstance(size, int))

    @property
    def random_weights(self) -> bool:
        return asks_random_weights(self.options)


def asks_random_weights(options: Mapping[str, Any]) -> bool:
    """Whether these engine options make vLLM fill the model with random numbers instead of loading its weights."""
    return str(options.get("load_format")).lower() == "dummy"


def ran_no_model(provenance: Mapping[str, str]) -> bool:
    """Whether the engine that a job's record describes had no trained weights."""
    return provenance.get("engine") == "simulated" or provenance.get("weights") in ("random", "none")


class Tokenizer(Protocol):
    """Counts and cuts text for one model. It loads no weights."""

    context_length: int | None
    """None when nothing says."""

    def count_prompt(self, messages: Sequence[Message]) -> int:
        """The tokens in the prompt as the model receives it, chat template included."""

    def token_ends(self, text: str) -> Sequence[int]:
        """For each token of the text, the offset at which it ends."""


@dataclass(eq=False)
class EstimatingTokenizer:
    """Stands in for an unknown tokenizer. It errs high: four letters, or any other character, are a token."""

    context_length: int | None

    _PIECE = re.compile(r" ?[A-Za-z]{1,4}|.", re.DOTALL)
    _TEMPLATE_TOKENS = 32

    def count_prompt(self, messages: Sequence[Message]) -> int:
        return sum(self._TEMPLATE_TOKENS + len(self._PIECE.findall(message.content)) for message in messages)

    def token_ends(self, text: str) -> Sequence[int]:
        return [piece.end() for piece in self._PIECE.finditer(text)]


class Engine(Protocol):
    """One loaded model. A failure of the engine as a whole raises `SteinerscaleError`."""

    @property
    def capacity(self) -> int:
        """How many unanswered requests it takes to keep the engine busy."""

    @property
    def provenance(self) -> Mapping[str, str]:
        """For the job's record: `engine` and, where known, `version`, `dtype` and `device`."""

    def submit(self, requests: Sequence[Request]) -> None:
        """Queue requests, without waiting for them. Those of one call tend to share a long prefix."""

    def poll(self) -> list[Reply | Failure]:
        """Work or wait for a moment (one decoding step, or under a second), and return what finished."""

    def close(self) -> None:
        """Drop unanswered requests and end every thread and process that the engine started."""


class ModelFiles:
    """The part of a backend that knows a model's versions and files. Override it only if your models have them."""

    def pin(self, id: str, revision: str | None) -> str | None:
        """The exact version of a model or adapter. It becomes `source.commit`, and a part of the cell's id."""
        return None

    def check_unchanged(self, source: ModelSource) -> None:
        """Raise `SteinerscaleError` if the model is no longer `source.commit`, or none of `source.served_as`."""

    def fetch(self, source: ModelSource) -> str:
        """Download what a run without a network needs, and say where it is."""
        return "nothing to download"

    def tokenizer(self, source: ModelSource) -> Tokenizer | None:
        """What counts and cuts the model's text, without its weights. With None, lengths are estimated high."""
        return None

    def check_format(self, source: ModelSource) -> None:
        """Raise `SteinerscaleError` if the model's files show that `enforce_format` cannot work on it."""


class EngineBackend(ModelFiles):
    """Says what an engine can do, and starts it. A subclass needs only `name` and `start`."""

    name: str
    Options: type[BaseModel] | None = None
    """The pydantic model of the engine's `options`."""
    abilities: tuple[Ability, ...] = ()
    loads_weights: bool = False
    """Whether a model needs this node's memory. It then runs in a process of its own on each GPU or group of GPUs."""
    simulated: bool = False
    """Whether the replies come from no model, so that results must be marked."""
    meters_cost: bool = False
    """Whether the engine holds its own retries and trials to `source.budget`. Otherwise the run meters its requests."""
    libraries: tuple[str, ...] = ()
    """The modules that must be installed."""
    environment: Mapping[str, str] = MappingProxyType({})
    """Default variables for the worker processes."""

    def start(self, source: ModelSource, options: Any, longest: int) -> Engine:
        """Load a model, with room for `longest` tokens of prompt and reply. `options` is an `Options`."""
        raise NotImplementedError("an engine needs a method `start`")

    def check(self, source: ModelSource, options: Any) -> None:
        """Raise `SteinerscaleError` for settings that cannot work. Called before anything is loaded or queued."""

    def shaping_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that change replies, and so make a new cell."""
        return dict(options)


ENGINES: Registry[EngineBackend] = Registry(
    "engine", [f"engines.{name}" for name in ("local", "vllm", "transformers", "server", "user_code", "simulated")]
)
