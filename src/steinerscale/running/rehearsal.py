"""A team's turns, taken with stand-ins for the replies. The context check and `plan` size the prompts that result."""

import re
from collections.abc import Sequence

from steinerscale.core import Item, Message
from steinerscale.engines.base import Tokenizer
from steinerscale.grading import Grade
from steinerscale.models import Model
from steinerscale.protocols.messages import Messages
from steinerscale.protocols.quoting import Excerpt
from steinerscale.running.blocks import Slot
from steinerscale.running.requests import Quoter, views_of
from steinerscale.running.turns import GradedReply, Turn, family
from steinerscale.study.grid import Condition, Grid, Team

_OPENS, _CLOSES = "\ue000", "\ue001"
# A stand-in holds its length in tokens, a `q` if `peer_tokens` applies to it, and whose reply it is.
_STAND_IN = re.compile(f"{_OPENS}(\\d+) \\w*{_CLOSES}")
_QUOTE = re.compile(f"{_OPENS}(\\d+) q")


class StandIns(Quoter):
    """Quotes replies of `reply` tokens whose answers have `answer`, adding `slack` to each quote."""

    def __init__(self, reply: int, answer: int, slack: int = 0, whole: int | None = None) -> None:
        """`whole` is the length of a reply that is shown whole, if that is not `reply`."""
        self._reply, self._answer, self._slack, self._whole = reply, answer, slack, whole or reply

    def reply(self, turn: Turn, agent: int, token_limit: int | None, answer_only: bool) -> Excerpt:
        tokens = self._whole if token_limit is None else min(token_limit, self._answer if answer_only else self._reply)
        mark = "" if token_limit is None else "q"
        return Excerpt("", f"{_OPENS}{tokens + self._slack} {mark}{turn.id % 10**6}_{agent}{_CLOSES}")

    def answer(self, text: str, token_limit: int) -> str:
        return f"{_OPENS}{min(token_limit, self._answer)} {_CLOSES}"


def rehearsed_turns(grid: Grid, team: Team, condition: Condition, item: Item, size: int) -> list[Turn]:
    """The turns of a team whose members never agree, each with its replies in place."""
    turns = family(grid, team, (Slot("", item, 0, donor=0, donor_only=False, whole=False),), condition, size)
    for turn in turns:
        for agent in range(turn.speakers):
            answer = str(agent + 1)
            turn.replies[agent] = GradedReply(answer, 0, Grade(answer if turn.plan.answers else None), "stop")
    return turns


def speakers_by_length(turn: Turn, model: Model) -> list[int]:
    """The agents that would be asked and that a model speaks for. Those who are shown the most replies come last."""
    agents = [agent for agent in range(turn.speakers) if turn.model_of(agent) is model]
    if not (agents and turn.parent) or turn.plan.step:
        return agents
    shown = {}
    for agent, view in enumerate(views_of(turn)):
        if view:
            read = sum(earlier.speakers for earlier in turn.reads) if view.quoted is None else len(view.quoted)
            shown[agent] = len(view.agents) + read, view.own_apart
    return sorted((agent for agent in agents if agent in shown), key=shown.__getitem__)


def count_tokens(messages: Messages, tokenizer: Tokenizer) -> int:
    """The tokens of a prompt with stand-ins."""
    bare = [Message(role, _STAND_IN.sub("x", content)) for role, content in messages]
    return tokenizer.count_prompt(bare) + sum(measure(content)[1] for _, content in messages)


def quote_lengths(messages: Messages) -> list[int]:
    """The tokens of each of a prompt's stand-ins that a lower `peer_tokens` would shorten."""
    return [int(tokens) for tokens in _QUOTE.findall(as_text(messages))]


def as_text(messages: Sequence[Message]) -> str:
    return "\n".join(content for _, content in messages)


def measure(text: str) -> tuple[int, int]:
    """The characters around a text's stand-ins, and their tokens. The text may end within one, which is left out."""
    parts = _STAND_IN.split(text)
    parts[-1] = parts[-1].partition(_OPENS)[0]
    return sum(map(len, parts[::2])), sum(map(int, parts[1::2]))
