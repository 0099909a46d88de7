"""The building blocks of a study file's sections: the base class, the types of values, and a model's entry."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from steinerscale.engines.base import ENGINES, asks_random_weights
from steinerscale.errors import suggest
from steinerscale.prices import Price
from steinerscale.settings import NO_LIMIT
from steinerscale.yaml_document import as_list, guess_types

T = TypeVar("T")


def _without_repeats(values: tuple[T, ...]) -> tuple[T, ...]:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"entries {values.index(value) + 1} and {index + 1} are the same. Keep one of them")
    return values


def _whole_number(value: Any) -> Any:
    written_with_exponent = isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d{1,2}", value)
    return float(value) if written_with_exponent else value


def _number_or_whole(value: Any) -> Any:
    if isinstance(value, str) and value.isalpha() and value != "whole":
        raise ValueError(f"expected a number of tokens or `whole`, but found '{value[:80]}'")
    return value


Whole = Annotated[int, BeforeValidator(_whole_number)]
Tokens = Annotated[Whole, Field(ge=1, le=NO_LIMIT)]
FEWEST_PEER_TOKENS = 16
PeerTokens = Annotated[Whole, Field(ge=FEWEST_PEER_TOKENS, le=NO_LIMIT)]
QuoteTokens = Annotated[PeerTokens | Literal["whole"], BeforeValidator(_number_or_whole)]
Temperature = Annotated[float, Field(ge=0, le=2)]
TopP = Annotated[float, Field(gt=0, le=1)]
TopK = Annotated[Whole, Field(ge=0, le=1_000_000)]
MinP = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
RepetitionPenalty = Annotated[float, Field(gt=0, le=2)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Options = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else guess_types(value))]
Several = Annotated[tuple[T, ...], Field(max_length=1024), BeforeValidator(as_list)]
Sweep = Annotated[Several[T], AfterValidator(_without_repeats)]
StopTexts = Several[Name]

SHAPES_REPLIES = "shapes replies"
"""Marks a key of a study or of a model, as `Annotated[TYPE, SHAPES_REPLIES]`, that is logged and makes a new cell.

At its default it counts as absent, so adding one changes no existing id.
"""


class Spec(BaseModel):
    """A section of a study file. Its fields are the section's keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    shorthand: ClassVar[str | None] = None
    """The key that a bare word stands for."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {cls.shorthand: value} if cls.shorthand and isinstance(value, str) else value

    def shaping_values(self) -> dict[str, Any]:
        """The keys that are marked `SHAPES_REPLIES` and are not at their defaults, as JSON can hold them."""
        marked = {key for key, field in type(self).model_fields.items() if SHAPES_REPLIES in field.metadata}
        return self.model_dump(mode="json", include=marked, exclude_defaults=True)


def _known_engine(name: str) -> str:
    if name not in ENGINES:
        raise ValueError(f"'{name}' is not an engine. {suggest(name, ENGINES)}")
    return name


class EngineSpec(Spec):
    """A study's or a model's `engine`."""

    shorthand = "name"

    name: Annotated[Name, AfterValidator(_known_engine)] = "auto"
    options: Options = {}

    @property
    def simulated(self) -> bool:
        """Whether its replies come from no trained model, and so must be marked."""
        return ENGINES.named(self.name).simulated or asks_random_weights(self.options)

    def for_model(self, model: "ModelSpec") -> "EngineSpec":
        """The engine and options that a model gets in a study of this engine. Options never pass to another engine."""
        name, options = self.name, self.options
        if ENGINES.named(name).simulated and not ENGINES.origin(name):
            options = options | model.simulated  # A dry run of a real study, whose models' options are not for it.
        elif model.function:
            name, options = "function", {"concurrency": model.concurrency}
        elif model.engine is None:
            options = options | model.options
        elif "name" not in model.engine.model_fields_set or model.engine.name == name:
            options = options | model.engine.options | model.options
        else:
            name, options = model.engine.name, model.engine.options | model.options
        return self.model_copy(update={"name": name, "options": options})


_KEYS_OF_A_FUNCTION = {
    *("id", "label", "version", "function", "concurrency"),
    *("context_length", "max_tokens", "peer_tokens", "price", "simulated"),
}


def check_priced(model: "ModelSpec", engine: EngineSpec) -> None:
    """Refuse a model that may be paid for and that `max_cost` could not count. `engine` is the study's."""
    backend = ENGINES.named(engine.for_model(model).name)
    if not (model.price or backend.loads_weights or backend.simulated):
        raise ValueError(
            f"{model.id} has no `price`, so `max_cost` could not count it. Give it one, per million tokens: "
            "price: {input: 2, output: 8}, with zeros if it is free"
        )


class ModelSpec(Spec):
    """An entry of `models`, or any other mention of a model."""

    shorthand = "id"

    id: Annotated[Name, SHAPES_REPLIES]
    """A Hub id, a local folder (`./tuned`), or the name that a server knows."""
    label: Name | None = None
    """Its name in the results."""
    version: Annotated[Name | None, SHAPES_REPLIES] = None
    """Any text. Change it when a server's weights or a function's answers change."""
    function: Name | None = None
    """Your own agent, as `agent.py:solve`, in place of an engine."""
    concurrency: Annotated[Whole, Field(ge=1, le=1024)] = 32
    """How many calls of its `function` run at once."""
    revision: Annotated[Name | None, SHAPES_REPLIES] = None
    """A branch, tag or commit. A log keeps the commit of the model's first run."""
    adapter: Annotated[Name | None, SHAPES_REPLIES] = None
    """A LoRA adapter, on the Hub or in a folder, with its tokenizer if it has one."""
    adapter_revision: Annotated[Name | None, SHAPES_REPLIES] = None
    """The adapter's branch, tag or commit."""
    quantization: Annotated[Name | None, SHAPES_REPLIES] = None
    """One of vLLM's methods. A quantised checkpoint needs none."""
    tensor_parallel: Annotated[Whole, Field(ge=1, le=64)] = 1
    """GPUs for each copy of the model."""
    context_length: Annotated[Whole, Field(ge=16, le=100_000_000)] | None = None
    """Replaces the length in the model's configuration."""
    max_tokens: Annotated[Tokens | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    peer_tokens: Annotated[PeerTokens | None, SHAPES_REPLIES] = None
    """A cap on each quoted reply that it reads, for a short context."""
    temperature: Annotated[Temperature | Literal["none"] | None, SHAPES_REPLIES] = None
    """Replaces the study's and a judge's. `none` is for a hosted model that has no temperature."""
    top_p: Annotated[TopP | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    top_k: Annotated[TopK | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    min_p: Annotated[MinP | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    presence_penalty: Annotated[Penalty | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    frequency_penalty: Annotated[Penalty | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    repetition_penalty: Annotated[RepetitionPenalty | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    stop: Annotated[StopTexts | None, SHAPES_REPLIES] = None
    """Replaces the study's."""
    reasoning_effort: Annotated[Effort | None, SHAPES_REPLIES] = None
    """`none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`, for a server or a chat template that reads it."""
    chat_template_kwargs: Annotated[Options, SHAPES_REPLIES] = {}
    """Variables for the chat template, such as `{enable_thinking: false}`."""
    price: Price | None = None
    """`{input: 2, output: 8}` per million tokens, and optionally `cached_input`, `cache_write` and `reasoning`."""
    engine: EngineSpec | None = None
    """Replaces the study's."""
    options: Options = {}
    """Engine options, on top of its engine's."""
    simulated: Options = {}
    """Its options under the simulated engine."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reasoning_effort and "reasoning_effort" in self.chat_template_kwargs:
            raise ValueError("`reasoning_effort` is given twice. Remove it from `chat_template_kwargs`")
        stated = self.model_dump(exclude_defaults=True).keys()
        if self.function and (unused := sorted(stated - _KEYS_OF_A_FUNCTION)):
            raise ValueError(
                f"a `function` gets only messages and a seed, so `{unused[0]}` would do nothing. Remove it"
            )
        if "concurrency" in stated and not self.function:
            raise ValueError("`concurrency` is for a `function`. A server takes it under `options`")
        return self
