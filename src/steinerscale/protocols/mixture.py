"""`mixture`: Mixture-of-Agents (Wang et al., arXiv:2406.04692).

Each round is a layer of proposers, who all read the whole layer before and merge it. One aggregator then writes the
team's answer from the last layer. Unlike in a debate, no member is told which reply is its own.
"""

import random
from collections.abc import Iterable, Sequence
from typing import Literal

from steinerscale.core import TurnPlan, TurnState, View
from steinerscale.protocols.base import PROTOCOLS, shuffled
from steinerscale.protocols.judge import Judge


@PROTOCOLS.register
class Mixture(Judge):
    """Mixture-of-Agents (Wang et al., arXiv:2406.04692), in our wording. Members merge all replies of the round before,
    and then a judge writes the answer. Their three layers are `rounds: 2`, with `peer_tokens: whole`."""

    name: str = "mixture"
    mode: Literal["write"] = "write"

    result_roles = ("judge",)

    @property
    def default_template(self) -> str:
        return "mixture"

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return [*map(TurnPlan, range(2, rounds + 1)), TurnPlan(rounds + 1, "judge")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return [View(shuffled(turn.size, random.Random(turn.seed)))] * turn.plan.speakers(turn.size)
