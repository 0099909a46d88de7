"""`adversarial`: the members are dealt the leading answers of round 1, defend them, and a judge decides.

The sides are as equal as the team's size allows, so that the judge weighs arguments and cannot count votes.
"""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from steinerscale.core import TurnPlan, TurnState, View
from steinerscale.protocols.base import PROTOCOLS, shuffled
from steinerscale.protocols.judge import Judge
from steinerscale.spec_types import Whole


@PROTOCOLS.register
class Adversarial(Judge):
    """The members are dealt the leading answers of round 1 and defend them, and then a judge decides. A team with only
    one answer keeps it at no cost."""

    name: str = "adversarial"
    sides: Annotated[Whole, Field(ge=2, le=1024)] = 2
    """The most answers that are defended."""

    result_roles = ("judge",)

    @property
    def default_template(self) -> str:
        return "adversarial"

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        if size == 1 or rounds == 1:
            return []
        return [*map(TurnPlan, range(2, rounds + 1)), TurnPlan(rounds + 1, "judge")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        first = turn.answers[0]
        # Every round must deal the same sides, so the turn's own seed will not do.
        seats = shuffled(turn.size, random.Random(turn.team_seed))
        votes = Counter(first[agent] for agent in seats if first[agent] is not None)
        if len(votes) < 2:
            return [None] * turn.plan.speakers(turn.size)
        order = shuffled(turn.size, random.Random(turn.seed))
        if turn.plan.role == "judge":
            return [View(order)]
        leading = [turn.written[first.index(answer)] for answer, _ in votes.most_common(self.sides)]
        sides = [View(order, variables={"assigned": answer}) for answer in leading]
        return [sides[seat % len(sides)] for seat in sorted(range(turn.size), key=seats.__getitem__)]
