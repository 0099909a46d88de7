"""`placebo`: the control in which a member reads as many replies as in a debate, but to another question."""

from collections.abc import Iterable

from steinerscale.core import TurnPlan
from steinerscale.protocols.base import PROTOCOLS
from steinerscale.protocols.debate import Debate


@PROTOCOLS.register
class Placebo(Debate):
    """A control: a debate in which members read round-1 replies to a different item."""

    name: str = "placebo"

    is_control = True
    lists_own_reply = False

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return (TurnPlan(round, borrows=size > 1) for round in range(2, rounds + 1))
