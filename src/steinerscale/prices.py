"""A model's `price`, and what tokens cost at it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

_PerMillion = Annotated[float, Field(ge=0, le=1e12)]
FLEX_SHARE = 0.5
"""The share of the price that is billed under `service_tier: flex`."""
_CACHE_WRITE_FACTOR = 1.25
"""What OpenAI and Anthropic bill for a cache write. A provider that stores prompts for nothing reports no writes."""


class Price(BaseModel):
    """Per million tokens, in any one currency. It is no part of a model's identity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    input: _PerMillion
    output: _PerMillion
    cached_input: _PerMillion | None = None
    """For prompt tokens read from a cache. By default they cost as much as other input."""
    cache_write: _PerMillion | None = None
    """For prompt tokens stored in a cache. By default they cost 1.25 times other input."""
    reasoning: _PerMillion | None = None
    """For hidden reasoning. By default it costs as much as other output."""

    def cost(self, prompt: Any, output: Any, cached: Any = 0, reasoning: Any = 0, cache_write: Any = 0) -> Any:
        """What so many tokens cost, as numbers or as arrays.

        `cached` and `cache_write` are parts of `prompt`, and `reasoning` is part of `output`.
        """
        cached_price = self.input if self.cached_input is None else self.cached_input
        write_price = _CACHE_WRITE_FACTOR * self.input if self.cache_write is None else self.cache_write
        reasoning_price = self.output if self.reasoning is None else self.reasoning
        reading = (prompt - cached - cache_write) * self.input + cached * cached_price + cache_write * write_price
        return (reading + (output - reasoning) * self.output + reasoning * reasoning_price) / 1e6

    def most(self, prompt: float, output: float) -> float:
        """The most that so many tokens can cost, however many of them are cached, stored or hidden."""
        reading = max(self.cost(prompt, 0), self.cost(prompt, 0, prompt), self.cost(prompt, 0, cache_write=prompt))
        return float(reading + max(self.cost(0, output), self.cost(0, output, reasoning=output)))
