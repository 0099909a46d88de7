"""`debate`: in each round, every member reads its peers' last replies and answers again."""

import random
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from steinerscale.core import TurnState, View
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec, shuffled
from steinerscale.spec_types import Whole


@PROTOCOLS.register
class Debate(ProtocolSpec):
    """Each member reads its peers' last replies, and answers again."""

    name: str = "debate"
    layout: Literal["shared", "private"] = "shared"
    """`shared`: one shuffled transcript for the whole team. `private`: the member's own reply, whole, as a chat turn,
    and then its peers'."""
    topology: Literal["all", "ring", "random", "star"] = "all"
    """`all`, `ring` (both neighbours), `star` (through agent 0) or `random` (drawn anew each round)."""
    peers: Annotated[Whole, Field(ge=1, le=1023)] | None = None
    """How many each member sees under `random`."""
    show: Literal["replies", "answers"] = "replies"
    """`replies`, or only the peers' `answers`."""

    lists_own_reply: ClassVar[bool] = True
    """Whether a shared list has the member's own reply among those of its peers."""

    @property
    def default_template(self) -> str:
        return f"revise_{self.layout}"

    def views(self, turn: TurnState) -> Sequence[View | None]:
        if turn.size == 1:
            return [View((), own_apart=True)]
        chance = random.Random(turn.seed)
        order = shuffled(turn.size, chance)
        listed_too, answers_only = self.lists_own_reply and not self.private, self.show == "answers"
        # A member that is shown only answers must still see its own reasoning.
        own_apart = not listed_too or answers_only
        if not self.private and self.topology == "all":
            return [View(order if listed_too else order[1:], own_apart, answers_only)] * turn.size
        views = []
        for agent in range(turn.size):
            seen = self._peers_of(agent, turn.size, chance) | ({agent} if listed_too else set())
            views.append(View([other for other in order if other in seen], own_apart, answers_only))
        return views

    def _peers_of(self, agent: int, size: int, chance: random.Random) -> set[int]:
        match self.topology:
            case "ring":
                return {(agent - 1) % size, (agent + 1) % size}
            case "star" if agent != 0:
                return {0}
            case "random":
                return set([other for other in shuffled(size, chance) if other != agent][: self.peers])
            case _:
                return set(range(size)) - {agent}

    @model_validator(mode="after")
    def _check_peers(self) -> Self:
        if (self.topology == "random") != (self.peers is not None):
            raise ValueError("`topology: random` and `peers: K` go together. Give both or neither")
        return self
