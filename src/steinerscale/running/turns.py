"""A team's scheduled turns on real items: their ids, what each waits for, and the replies that they have so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from steinerscale.core import Item, TurnPlan
from steinerscale.engines.base import FinishReason
from steinerscale.engines.early_stop import Quotable
from steinerscale.grading import Grade, Transcript
from steinerscale.logs.identity import steps_digest, turn_digest, turn_id
from steinerscale.logs.schema import COMMENT
from steinerscale.models import Model
from steinerscale.protocols.judge import Judge
from steinerscale.protocols.prompt_templates import Template
from steinerscale.running.blocks import Block, Slot
from steinerscale.running.early_stops import WHOLE, quoted_later
from steinerscale.settings import CellIds
from steinerscale.study.grid import Condition, Grid, Team
from steinerscale.study.resolved_protocols import Protocol
from steinerscale.study.schedule import ScheduledTurn

StoredRow = dict[str, Any]
"""Some columns of a logged row, its `response` among them."""


class GradedReply(NamedTuple):
    """A reply, as later turns need it."""

    response: str
    hash: int
    grade: Grade
    finish_reason: FinishReason
    picked: int | None = None
    """For a judge that picks: the member whose answer it gives."""


@dataclass(slots=True, eq=False)
class Turn:
    """One turn of one team on one item."""

    slot: Slot
    team: Team
    condition: Condition
    size: int
    repeat: int
    protocol: Protocol | None
    plan: TurnPlan
    speakers: int
    quotable: Quotable
    """How much of its replies the study needs."""
    parent: "Turn | None"
    aside: "Turn | None"
    reads: "tuple[Turn, ...]"
    """These three are those of its `ScheduledTurn`."""
    donor: "Turn | None" = None
    id: int = 0
    missing: set[int] = field(default_factory=set)
    """The agents that have not replied, or whose replies were stopped short of `quotable`."""
    stopped: dict[int, StoredRow] = field(default_factory=dict)
    """The logged rows of the latter."""
    part: int = 0
    """How often its replies have been continued."""
    shorter: dict[tuple[int, int], StoredRow] = field(default_factory=dict)
    """By agent and `prompt_hash`: what the log has for a missing agent under a lower `max_tokens`."""
    replies: dict[int, GradedReply] = field(default_factory=dict)
    waiting: list["Turn"] = field(default_factory=list)
    """The turns that need this one."""

    @property
    def item(self) -> Item:
        """What its replies answer, and are graded against."""
        return self.slot.item.at_step(self.plan.step)

    @property
    def judge(self) -> Judge | None:
        """The settings of its speaker, if that is a judge or a critic."""
        spec = self.protocol.spec if self.protocol else None
        return spec if self.plan.one_speaker and isinstance(spec, Judge) else None

    @property
    def earlier(self) -> list["Turn"]:
        """The members' turns that lead up to it, from round 1 or from the first step."""
        return [*self.parent.earlier, self.parent] if self.parent else []

    def transcript(self) -> Transcript:
        """The replies that a member could copy."""
        turns = [self.donor, *self.earlier] if self.plan.role == "member" else []
        return Transcript(turn.replies[agent].response for turn in turns if turn for agent in sorted(turn.replies))

    @property
    def needs(self) -> set["Turn"]:
        """The turns that must be complete before it starts."""
        return {turn for turn in (self.parent, self.donor, self.aside, *self.reads) if turn}

    @property
    def is_ready(self) -> bool:
        return not any(turn.missing for turn in self.needs)

    def model_of(self, agent: int) -> Model:
        if self.protocol and self.protocol.model and self.plan.one_speaker:
            return self.protocol.model
        return self.team.model_of(agent)

    def prompt_of(self, agent: int) -> Template:
        """The member's round-1 template, which also says how its later answers are asked for and read."""
        prompt = self.team.members[agent % len(self.team.members)].prompt or self.condition.prompt
        assert prompt
        return prompt

    def quote_budget(self, reader: Model) -> int:
        """The tokens that a speaker's model reads of each quoted reply."""
        assert self.protocol
        return self.protocol.quote_budget(reader, self.team.answers_first(self.condition))

    def reader_of(self, agent: int) -> str:
        """How a speaker's reply is read."""
        if not self.plan.answers:
            return COMMENT
        if judge := self.judge:
            return "pick" if judge.mode == "pick" else "marked"
        return self.prompt_of(agent).logged_reader

    def digest(self) -> int:
        return turn_digest(self.id, (self.replies[agent].hash for agent in range(self.speakers)))

    def id_in(self, cell: CellIds) -> int:
        """Its id, or that of the same turn in another cell."""
        team_id, condition_id, name = cell
        if self.plan.step:
            # An edited step gets new ids and seeds, so that its old replies can never pass for its new ones.
            name = f"{name}/{steps_digest(self.slot.id, self.slot.item, self.plan.role, self.plan.step)}"
        elif self.protocol:
            name = f"{name}{self.protocol.spec.id_suffix(self.plan.role)}"
        return turn_id(self.slot.id, team_id, condition_id, name, self.size, self.repeat, self.plan.round)

    def shorter_turns(self) -> list[tuple[str, int]]:
        """The team's id and the turn's in each of `Team.shorter`."""
        listed = self.condition.setting.id, self.protocol.setting.id if self.protocol else None
        return [(cell[0], self.id_in(cell)) for cell in self.team.shorter.get(listed, ())]


def families(grid: Grid, team: Team, block: Block) -> Iterator[list[Turn]]:
    """The block's turns, in lists that need nothing from each other. A turn comes after those that it needs."""
    for condition in team.conditions:
        for repeat in range(grid.study.repeats):
            for size in reversed(team.sizes_run):
                if repeat < grid.repeats(size):
                    yield family(grid, team, block, condition, size, repeat)


def family(grid: Grid, team: Team, block: Block, condition: Condition, size: int, repeat: int = 0) -> list[Turn]:
    """The turns of one team on each of the block's items. Round 1 of every item comes first."""
    firsts: dict[int | None, Turn] = {}
    later: list[Turn] = []
    answers_first = team.answers_first(condition)
    for slot in block:
        schedule = grid.schedule(team, size, len(slot.item.steps), slot.item.task_type)
        taken = schedule[:1] if slot.donor_only else schedule
        made: dict[ScheduledTurn | None, Turn] = {}
        for scheduled in taken:
            protocol = scheduled.protocol
            whole = slot.whole or (slot.verified and protocol is None)
            turn = made[scheduled] = Turn(
                slot,
                team,
                condition,
                size,
                repeat,
                protocol,
                scheduled.plan,
                scheduled.speakers,
                quotable=WHOLE if whole else quoted_later(team, schedule, answers_first)[scheduled],
                parent=made.get(scheduled.parent),
                aside=made.get(scheduled.aside),
                reads=tuple(made[read] for read in scheduled.reads),
            )
            opening, under = team.stored_under(condition, protocol)
            turn.id = turn.id_in((team.setting.id, opening.id, under.id if under else None))
        firsts[slot.id], *own = made.values()
        later += own
    for turn in later:
        if turn.plan.borrows:
            turn.donor = firsts.get(turn.slot.donor)
    return [*firsts.values(), *later]
