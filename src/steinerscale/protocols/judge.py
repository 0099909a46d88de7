"""`judges`: one model reads a team's replies in a shuffled order, and picks one or writes its own answer."""

import random
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from steinerscale.core import Role, TurnPlan, TurnState, View
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec, shuffled
from steinerscale.spec_types import ModelSpec, Name, QuoteTokens, Temperature, Tokens, Whole


def _unless_first(round: int | None) -> int | None:
    return None if round == 1 else round


@PROTOCOLS.register
class Judge(ProtocolSpec):
    """An entry of `judges`. It reads a team's replies in shuffled order. A protocol with a judge has these keys too."""

    shorthand = "model"
    unsuited_to = ("additive",)
    answer_first_peer_tokens = 256

    name: str = "judge"
    model: ModelSpec | None = None
    """By default, that of the team's first member."""
    mode: Literal["pick", "write"] = "pick"
    """`pick` a reply, or `write` an answer."""
    temperature: Temperature = 0.0
    """Used unless its model has its own."""
    max_tokens: Tokens | None = None
    """By default, the model's."""
    peer_tokens: QuoteTokens | None = None
    """For each reply that it reads. By default `whole`, or 256 under an answer-first prompt."""
    enforce_format: bool = True
    """`false` frees it from the study's, which few hosted models can follow."""
    after: Annotated[Annotated[Whole, Field(ge=1)] | None, AfterValidator(_unless_first)] = None
    """In `judges`: the round that it reads. By default 1."""
    protocol: Name | None = None
    """With `after`: the label of that round's protocol. By default the study's first."""

    @property
    def judge_model(self) -> ModelSpec | None:
        return self.model

    @property
    def default_template(self) -> str:
        return "judge"

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return [TurnPlan((self.after or 1) + 1, "judge")] if size > 1 or self.mode == "write" else []

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return [View(shuffled(turn.size, random.Random(turn.seed)))]

    def id_suffix(self, role: Role) -> str:
        return "" if self.name == "judge" else super().id_suffix(role)

    def default_label(self, model: str | None) -> str:
        """A plain judge's always has its mode."""
        if self.name != "judge":
            return super().default_label(model)
        name, *changed = super().default_label(model).replace(f",mode={self.mode}", "").split(",")
        return ",".join([name, self.mode, *changed])

    @model_validator(mode="after")
    def _check_round(self) -> Self:
        if self.name != "judge" and (self.after or self.protocol):
            raise ValueError(f"`after` and `protocol` are for entries of `judges`. `{self.name}` has its own turns")
        if self.protocol and not self.after:
            raise ValueError("all protocols share round 1. Remove `protocol`, or name a later round with `after`")
        return self
