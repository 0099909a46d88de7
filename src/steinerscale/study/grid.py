"""The grid that a study stands for: its tasks, teams, conditions and protocols, and the turns that follow from them.

Running, planning, the context check and the log's record of what was asked all get their turns from `Grid.schedule`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from steinerscale.core import Role, TurnPlan
from steinerscale.engines.base import Sampling
from steinerscale.models import Model
from steinerscale.protocols.briefing import Briefing
from steinerscale.protocols.built_in import Judge
from steinerscale.protocols.prompt_templates import Template
from steinerscale.scoring.base import Scorer
from steinerscale.settings import CellIds, ConditionSetting, PlannedCell, ProtocolSetting, Setting, TeamSetting
from steinerscale.study.resolved_protocols import Protocol
from steinerscale.study.spec import Study
from steinerscale.tasks import Task

MAX_GENERATIONS = 2_000_000_000
"""About 28 times the paper's grid."""
NO_TEAM = 0
"""The `team_size` of the replies that `samples` adds."""

StoredUnder = dict[tuple[str, str | None], tuple[ConditionSetting, ProtocolSetting | None]]
"""From the ids of a study's condition and protocol to the settings that a team's rows are stored under."""


@dataclass(frozen=True, eq=False)
class Condition:
    """How round 1 is asked and sampled."""

    setting: ConditionSetting
    prompt: Template | None
    """None where every member has a prompt of its own."""
    sampling: Sampling

    @cached_property
    def briefing(self) -> Briefing:
        return Briefing.of(self.setting)


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    prompt: Template | None
    system: str | None = None


@dataclass(frozen=True, eq=False)
class Team:
    """Copies of one model, or a mix, with the sizes and the conditions that it runs at."""

    setting: TeamSetting
    members: tuple[Member, ...]
    """Agent i is member i modulo their number."""
    sizes: tuple[int, ...]
    conditions: tuple[Condition, ...]
    samples: int = 0
    """The round-1 replies to each item that it needs beside those of its teams, to reach the study's `samples`."""
    stored: StoredUnder = field(default_factory=dict)
    shorter: Mapping[tuple[str, str | None], Sequence[CellIds]] = field(default_factory=dict)
    """By the ids of a study's condition and protocol: the logged cells that differ only by a lower `max_tokens`, and
    that the study does not list, the highest first."""
    began_cut: bool = False
    """For a mix in which only some members answer first: whether its log has cut quotes, and so goes on with those."""

    def stored_under(
        self, condition: Condition, protocol: Protocol | None
    ) -> tuple[ConditionSetting, ProtocolSetting | None]:
        """The condition and protocol that a cell's rows name: the study's own, or logged ones that mean the same."""
        own = condition.setting, protocol.setting if protocol else None
        return self.stored.get((condition.setting.id, protocol.setting.id if protocol else None), own)

    def model_of(self, agent: int) -> Model:
        return self.members[agent % len(self.members)].model

    @property
    def sizes_run(self) -> tuple[int, ...]:
        """Its sizes and, if it has `samples`, `NO_TEAM`."""
        return (*self.sizes, NO_TEAM) if self.samples else self.sizes

    def prompts(self, condition: Condition) -> list[Template]:
        """Each member's round-1 template."""
        return [prompt for member in self.members if (prompt := member.prompt or condition.prompt)]

    def answers_first(self, condition: Condition) -> bool:
        """Whether its replies count as answer-first, and so are by default quoted only in part."""
        orders = [prompt.answers_first for prompt in self.prompts(condition)]
        return any(orders) if self.began_cut else all(orders)


@dataclass(frozen=True, eq=False, slots=True)
class ScheduledTurn:
    """A turn, whatever its item, condition and repeat."""

    protocol: Protocol | None
    """None in round 1, which all protocols share."""
    plan: TurnPlan
    speakers: int
    parent: "ScheduledTurn | None" = None
    """The members' last round, or the step before."""
    aside: "ScheduledTurn | None" = None
    """The last turn since the parent that it waits for, such as a critic's."""
    reads: "tuple[ScheduledTurn, ...]" = ()


Schedule = tuple[ScheduledTurn, ...]
"""Round 1 comes first, and every turn after those that it needs."""


class _Shape(NamedTuple):
    """The rounds in which one role of a protocol speaks. Team sizes that share a shape are logged as one cell."""

    protocol: Protocol | None
    role: Role
    rounds: tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    study: Study
    tasks: tuple[Task, ...]
    teams: tuple[Team, ...]
    protocols: tuple[Protocol, ...]
    """The protocols that have a turn after round 1, and then the judges."""
    unpinned: dict[Model, str] = field(default_factory=dict)
    """Models whose commit could not be found, with the cause. Nothing may be logged for their teams."""
    study_id: str = ""
    """What the log knows the study by."""
    notes: tuple[str, ...] = ()
    """What a user should know before it runs into this log."""
    scorers: Mapping[str, Sequence[Scorer]] = field(default_factory=dict)
    """By task: its grader and its grouper, where it has them, and its verifiers."""
    scoring_models: Sequence[Model] = ()
    _schedules: dict[Hashable, Schedule] = field(default_factory=dict, init=False, compare=False)

    @property
    def every_scorer(self) -> list[Scorer]:
        return list({scorer.setting.id: scorer for own in self.scorers.values() for scorer in own}.values())

    @property
    def models(self) -> list[Model]:
        members = [member.model for team in self.teams for member in team.members]
        return list(dict.fromkeys(members + [protocol.model for protocol in self.protocols if protocol.model]))

    @property
    def pinned_protocols(self) -> list[Protocol]:
        pinned = [protocol for protocol in self.protocols if protocol.model not in self.unpinned]
        return [protocol for protocol in pinned if not (protocol.follows and protocol.follows.model in self.unpinned)]

    def samplings(self, model: Model) -> list[Sampling]:
        """Each way in which a model's replies are drawn, apart from their length and format."""
        usual = []
        for team in self.teams:
            for condition in team.conditions:
                if any(member.model is model for member in team.members):
                    usual.append(condition.sampling)
                for protocol in self.protocols:
                    if isinstance(protocol.spec, Judge) and (protocol.model or team.model_of(0)) is model:
                        usual.append(replace(condition.sampling, temperature=protocol.spec.temperature, logprobs=False))
                    elif protocol.model is model:
                        usual.append(replace(condition.sampling, logprobs=False))
        return [model.sampling(sampling) for sampling in dict.fromkeys(usual)]

    def is_pinned(self, team: Team) -> bool:
        return not any(member.model in self.unpinned for member in team.members)

    def settings(self) -> list[Setting]:
        """The settings that a log may record. Where an id recurs, the study's own description comes first."""
        teams = [team for team in self.teams if self.is_pinned(team)]
        conditions = dict.fromkeys(condition for team in teams for condition in team.conditions)
        own: list[Setting] = [part.setting for group in (teams, conditions, self.pinned_protocols) for part in group]
        return own + [setting for team in teams for pair in team.stored.values() for setting in pair if setting]

    def schedule(self, team: Team, size: int, steps: int, task_type: str | None = None) -> Schedule:
        """The turns of a team of `size` on an item of so many steps and, if it is given, of this task type."""
        if size == NO_TEAM:
            return (ScheduledTurn(None, TurnPlan(1, "sample"), team.samples),)
        # Only the prediction reads guided steps, and it needs one pool of one model.
        guided = size == team.sizes[-1] and not team.setting.mixed
        key = size, steps, task_type, guided
        if key not in self._schedules:
            protocols = (protocol for protocol in self.pinned_protocols if task_type not in protocol.unsuited_to)
            self._schedules[key] = _schedule(protocols, size, steps, guided=guided)
        return self._schedules[key]

    def repeats(self, size: int) -> int:
        return 1 if size == NO_TEAM else self.study.repeats

    def cells(self, team: Team) -> Iterator[PlannedCell]:
        """What the study asks of a team on each item, as the log records it."""
        sizes: dict[_Shape, list[int]] = defaultdict(list)
        for size in team.sizes_run:
            rounds: dict[tuple[Protocol | None, Role], list[int]] = defaultdict(list)
            for turn in self.schedule(team, size, steps=1):
                numbers = rounds[turn.protocol, turn.plan.role]
                if not turn.plan.step:  # The number of steps depends on the item.
                    numbers.append(turn.plan.round)
            for (protocol, role), numbers in rounds.items():
                sizes[_Shape(protocol, role, tuple(numbers))].append(size)
        position = {protocol: index for index, protocol in enumerate([None, *self.protocols])}
        for condition, shape in product(team.conditions, sorted(sizes, key=lambda shape: position[shape.protocol])):
            protocol, role = shape.protocol, shape.role
            listed = condition.setting.id, protocol.setting.id if protocol else None
            opening, later = team.stored_under(condition, protocol)
            yield PlannedCell(
                team_id=team.setting.id,
                condition_id=opening.id,
                protocol_id=later.id if later else None,
                sizes=sizes[shape],
                repeats=self.repeats(sizes[shape][0]),
                rounds=list(shape.rounds),
                role=role,
                samples=team.samples if role == "sample" else 0,
                unsuited_to=protocol.unsuited_to if protocol else (),
                listed_as=listed if listed in team.stored else None,
            )

    def per_item(self, team: Team) -> int:
        """The most generations that the study asks of a team on any one item."""
        turns = ((size, turn) for size in team.sizes_run for turn in self.schedule(team, size, self._most_steps))
        return len(team.conditions) * sum(self.repeats(size) * turn.speakers for size, turn in turns)

    @cached_property
    def _most_steps(self) -> int:
        return max((len(item.steps) for task in self.tasks for item in task.items), default=0)


def _schedule(protocols: Iterable[Protocol], size: int, steps: int, *, guided: bool) -> Schedule:
    """The turns of a team of `size` on an item of so many steps. Without `guided`, that role is left out."""
    first = ScheduledTurn(None, TurnPlan(1), size)
    schedule = [first]
    taken: dict[str, dict[tuple[int, int], ScheduledTurn]] = {}
    for protocol in protocols:
        own = taken[protocol.setting.id] = {first.plan.order: first}
        followed = taken[protocol.follows.setting.id] if protocol.follows else own
        aside = None
        for plan in protocol.turns(size, steps):
            if plan.role == "guided" and not guided:
                continue
            parent = None
            if plan.role != "guided":
                parent = followed.get(TurnPlan(plan.round - 1, "step" if plan.step else "member").order)
            reads = tuple(own[earlier.order] for earlier in plan.reads)
            turn = own[plan.order] = ScheduledTurn(protocol, plan, plan.speakers(size), parent, aside, reads)
            schedule.append(turn)
            if plan.role == "member" or plan.step:
                aside = None
            elif plan.role in protocol.setting.meaning.builds_on:
                aside = turn
    return tuple(schedule)
