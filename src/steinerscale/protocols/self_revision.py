"""`self`: the control in which each member revises alone, under the instructions of a debate."""

from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from steinerscale.core import TurnState, View
from steinerscale.protocols.base import PROTOCOLS
from steinerscale.protocols.debate import Debate


@PROTOCOLS.register
class SelfRevision(Debate):
    """A control: a debate in which each member revises alone."""

    name: str = "self"

    is_control = True
    revises_alone = True

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return [View((), own_apart=True)] * turn.size

    @model_validator(mode="after")
    def _check_peers(self) -> Self:
        if self.topology != "all" or self.show != "replies" or self.peers:
            raise ValueError("`self` shows no peers. Remove `topology`, `peers` and `show`")
        return self
