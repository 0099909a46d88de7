"""`relay`: the members vote on each step of an item, and the next step sees the winning answers."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from steinerscale.core import TurnPlan, TurnState, View
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec
from steinerscale.spec_types import PeerTokens


@PROTOCOLS.register
class Relay(ProtocolSpec):
    """The members vote on each step of an item, and later steps see the winning answers. It ignores `rounds`, and skips
    items without steps."""

    name: str = "relay"
    peer_tokens: PeerTokens = 64
    """For each winning answer."""

    in_steps = True

    @property
    def default_template(self) -> str:
        return "relay"

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return [TurnPlan(round, role) for round in range(2, rounds + 1) for role in ("step", "guided")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return ()

    def passed_on(self, answers: Sequence[str | None], seed: int) -> int | None:
        """A member who gave the commonest answer. Each of t tied answers wins one time in t."""
        votes = Counter(answer for answer in answers if answer is not None)
        most = max(votes.values(), default=0)
        tied = [answer for answer, count in votes.items() if count == most]
        return answers.index(tied[int(random.Random(seed).random() * len(tied))]) if tied else None
