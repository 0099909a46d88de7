"""`until_agreed`: a debate that stops once the team agrees. The members' last replies then stand, at no cost."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from steinerscale.core import TurnState, View
from steinerscale.protocols.base import PROTOCOLS
from steinerscale.protocols.debate import Debate


@PROTOCOLS.register
class UntilAgreed(Debate):
    """A debate that stops once the team agrees. Its last replies then stand, at no cost."""

    name: str = "until_agreed"
    agreement: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """The share of members who must give one answer. An unparsed reply agrees with none."""

    stops_on_agreement = True

    def views(self, turn: TurnState) -> Sequence[View | None]:
        votes = Counter(answer for answer in turn.answers[-1] if answer is not None)
        if max(votes.values(), default=0) / turn.size >= self.agreement:
            return [None] * turn.size
        return super().views(turn)
