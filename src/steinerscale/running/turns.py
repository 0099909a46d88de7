"""A team's scheduled turns on real items: their ids, what each waits for, and how much of its replies is needed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from steinerscale.core import Item, TurnPlan
from steinerscale.engines.base import FinishReason, Sampling
from steinerscale.engines.tokens import Quotable
from steinerscale.grading import Grade, Transcript, kind_named, opening_settles
from steinerscale.logs.schema import COMMENT, steps_digest, turn_digest, turn_id
from steinerscale.models import Model
from steinerscale.protocols.built_in import Judge
from steinerscale.protocols.prompt_templates import Template
from steinerscale.running.blocks import Block, Slot
from steinerscale.settings import NO_LIMIT, CellIds
from steinerscale.study.grid import Condition, Grid, Schedule, ScheduledTurn, Team
from steinerscale.study.resolved_protocols import Protocol

WHOLE = Quotable(2**31 - 1, 2**31 - 1)
RESUMABLE_PATTERN = re.compile(r"FINAL: ?<answer>\n(?P<lead>[\w :]*)\[\\s\\S\]\*")
"""An answer line, a fixed lead-in and then anything: the only formats whose rest is known wherever a reply stops."""
_ANSWER_LINE_TOKENS = 7
_TOKENS_PER_WORD = 1.5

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
    """These three are as its `ScheduledTurn` describes them."""
    donor: "Turn | None" = None
    id: int = 0
    replies: dict[int, GradedReply] = field(default_factory=dict)
    missing: set[int] = field(default_factory=set)
    """The agents that have not replied, or whose replies were stopped short of `quotable`."""
    stopped: dict[int, StoredRow] = field(default_factory=dict)
    """By agent, the logged rows of the replies that were stopped short."""
    part: int = 0
    """How often its replies have been continued."""
    shorter: dict[tuple[int, int], StoredRow] = field(default_factory=dict)
    """By agent and `prompt_hash`: what the log has for a missing agent under a lower `max_tokens`."""
    waiting: list["Turn"] = field(default_factory=list)
    """The unfinished turns that need this one."""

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

    @property
    def needs(self) -> set["Turn"]:
        """The turns that must be complete before it starts."""
        return {turn for turn in (self.parent, self.donor, self.aside, *self.reads) if turn}

    @property
    def is_ready(self) -> bool:
        return not any(turn.missing for turn in self.needs)

    def transcript(self) -> Transcript:
        """The replies that a member could copy."""
        turns = [self.donor, *self.earlier] if self.plan.role == "member" else []
        return Transcript(turn.replies[agent].response for turn in turns if turn for agent in sorted(turn.replies))

    def answers(self) -> list[str | None]:
        return [self.replies[agent].grade.answer for agent in range(self.speakers)]

    def model_of(self, agent: int) -> Model:
        if self.protocol and self.protocol.model and self.plan.one_speaker:
            return self.protocol.model
        return self.team.model_of(agent)

    def prompt_of(self, agent: int) -> Template:
        """The member's round-1 template, which also says how its later answers are asked for and read."""
        prompt = self.team.members[agent % len(self.team.members)].prompt or self.condition.prompt
        assert prompt
        return prompt

    def quote_limit(self, reader: Model) -> int:
        """The tokens that a speaker's model reads of each quoted reply."""
        assert self.protocol
        return self.protocol.quote_limit(reader, self.team.answers_first(self.condition))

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
        """The team's id and the turn's in each logged cell that differs by a lower `max_tokens`, the highest first."""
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
                quotable=WHOLE if whole else _quoted_later(team, schedule, answers_first)[scheduled],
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


@lru_cache(maxsize=256)
def _quoted_later(team: Team, schedule: Schedule, answers_first: bool) -> Mapping[ScheduledTurn, Quotable]:
    """How much of each turn's replies the later ones read, which is where `replies: needed` stops them."""
    needed: dict[ScheduledTurn, Quotable] = defaultdict(Quotable)
    for reader in schedule:
        if reader.plan.one_speaker or not reader.plan.answers:
            needed[reader] = WHOLE
        if not reader.protocol or reader.plan.step:
            continue
        # The protocol's own code gets the text of the turns that it `reads`.
        needed |= dict.fromkeys(reader.reads, WHOLE)
        quoted, turn = _longest_quote(team, reader.protocol, reader.plan, answers_first), reader.parent
        while turn:
            needed[turn] = Quotable(*map(max, needed[turn], quoted))
            turn = turn.parent  # A member that is not asked again has its earlier reply quoted.
    return needed


def _longest_quote(team: Team, protocol: Protocol, plan: TurnPlan, answers_first: bool) -> Quotable:
    if protocol.spec.private and not plan.one_speaker:
        return WHOLE  # A member is shown all of its own reply.
    writers = {member.model for member in team.members}
    readers = {protocol.model or team.model_of(0)} if plan.one_speaker else writers
    tokens = max(protocol.quote_limit(model, answers_first) for model in readers)
    if tokens == NO_LIMIT:
        return WHOLE
    # Where a reader's tokenizer may not be the writer's, only a count of words is safe.
    return Quotable(tokens, 0 if len(writers | readers) == 1 else tokens)


def can_stop(prompt: Template, condition: Condition, item: Item, sampling: Sampling) -> bool:
    """Whether replies to a prompt can be stopped after their answer, and continued under the same format."""
    if (kind := kind_named(item.kind)).multiline or kind.digest:
        return False  # `opening_settles` never holds for these.
    return prompt.answers_first and sampling.can_continue and can_continue(enforced_pattern(prompt, condition))


def enforced_pattern(prompt: Template, condition: Condition) -> str | None:
    return prompt.declared.get("pattern") if condition.setting.enforce_format else None


def can_continue(pattern: str | None) -> bool:
    """Whether the rest of a reply can be held to the pattern that its start was."""
    return pattern is None or RESUMABLE_PATTERN.fullmatch(pattern) is not None


def settling_line(item: Item, reply: str) -> str | None:
    """A reply's first line, if that gives its answer whatever follows."""
    line = reply[: reply.find("\n", len(reply) - len(reply.lstrip())) + 1]
    return line if _settles(item.kind, line, item.choices, item.unit, item.question) else None


_settles = lru_cache(maxsize=4096)(opening_settles)  # First lines repeat, and each is both counted and quoted.


def tokens_until(quotable: Quotable) -> float:
    """About how many tokens a reply has when it stops, for planning."""
    return max(_ANSWER_LINE_TOKENS, quotable.tokens + 2, quotable.words * _TOKENS_PER_WORD)
