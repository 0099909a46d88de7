"""A study's protocol or judge, with its template and model. All that a protocol's code returns is checked here."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from steinerscale.core import ROLE_ORDER, Item, TurnPlan
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.models import Model
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec, TurnState, View
from steinerscale.protocols.built_in import Judge
from steinerscale.protocols.prompt_templates import Template
from steinerscale.settings import Meaning, ProtocolSetting, QuoteLimit

_BLOCKS = {"member": ("team", "member"), "reviewer": ("reviewer",), "critic": ("critic",)}
"""The blocks that a role's prompts are made of. A judge's and a step's may be the whole template."""


@dataclass(frozen=True, eq=False)
class Protocol:
    setting: ProtocolSetting
    spec: ProtocolSpec
    template: Template
    model: Model | None
    """The model of its judge or critic. None for that of the team's first member."""
    rounds: int
    follows: "Protocol | None" = None
    """For a judge of a later round: the protocol that it reads."""
    after_reasoning: ProtocolSetting | None = None
    """Its setting for the teams that reason before they answer, if that differs because it quotes those whole."""
    _turns: dict[tuple[int, int], tuple[TurnPlan, ...]] = field(default_factory=dict)

    def setting_for(self, answers_first: bool) -> ProtocolSetting:
        """Its setting for a team whose prompts are all answer-first, or are not."""
        return self.after_reasoning if self.after_reasoning and not answers_first else self.setting

    def quote_limit(self, reader: Model, answers_first: bool) -> int:
        """The tokens that a model reads of each reply of such a team."""
        allowed: QuoteLimit = self.setting_for(answers_first).options["peer_tokens"]
        return reader.record.quote_limit(allowed)

    def turns(self, size: int, steps: int = 1) -> tuple[TurnPlan, ...]:
        """The turns of a team of `size` on an item of so many steps, each after all that it reads."""
        rounds = steps + 1 if self.spec.in_steps else self.rounds
        if (size, rounds) not in self._turns:
            turns = checked_turns(self.spec, size, rounds)
            if self.follows:
                spoken = {plan.round for plan in self.follows.turns(size) if plan.role == "member"}
                turns = tuple(plan for plan in turns if plan.round - 1 in spoken)
            self._check_blocks(turns)
            self._turns[size, rounds] = turns
        return self._turns[size, rounds]

    @property
    def unsuited_to(self) -> tuple[str, ...]:
        return self.spec.unsuited_to + (self.follows.unsuited_to if self.follows else ())

    def views(self, turn: TurnState, item: Item) -> Sequence[View | None]:
        """A view for each speaker. An error, or a view that cannot be shown, names the plugin and the item."""
        with PROTOCOLS.blame(self.spec.name, item.id):
            views = self.spec.views(turn)
            if len(views) != turn.plan.speakers(turn.size):
                raise ValueError(f"round {turn.plan.round} needs {turn.plan.speakers(turn.size)} views, one a speaker")
            for view in {id(view): view for view in views if view}.values():
                if view.agents and not 0 <= min(view.agents) <= max(view.agents) < turn.size:
                    raise ValueError(f"a view lists an agent that a team of {turn.size} does not have")
                if view.quoted and not 0 <= min(view.quoted) <= max(view.quoted) < len(turn.read):
                    raise ValueError(f"a view's `quoted` goes beyond the {len(turn.read)} replies that its turn reads")
                if view.variables:
                    json.dumps(dict(view.variables))
        return views

    def passed_on(self, answers: Sequence[str | None], seed: int, item: Item) -> int | None:
        """The member whose answer to a step the later steps see."""
        with PROTOCOLS.blame(self.spec.name, item.id):
            agent = self.spec.passed_on(answers, seed)
            if agent is not None and (agent not in range(len(answers)) or answers[agent] is None):
                raise ValueError("`passed_on` must name a member who gave an answer, or return None")
        return agent

    def _check_blocks(self, turns: Iterable[TurnPlan]) -> None:
        for plan in turns:
            for block in _BLOCKS.get(plan.role, ()):
                if not self.template.has_block(block):
                    raise SteinerscaleError(
                        f"The protocol's template '{self.template.name}' has no block '{block}'. Put that part of the "
                        f"prompt between {{% block {block} %}} and {{% endblock %}}, as the built-in templates do."
                    )


def meaning_of(spec: ProtocolSpec, sizes: Collection[int], rounds: int) -> Meaning:
    """What the log must know of a protocol's turns, to analyse them without its code."""
    plans = [plan for size in sizes for plan in checked_turns(spec, size, rounds)]
    # Peers and later rounds are added, so that a smaller study does not give the same id another meaning.
    for size in {2, *sizes}:
        with suppress(PluginError):  # A plugin may refuse a team or a round that the study does not have.
            plans += checked_turns(spec, size, max(rounds, 3))
    speaking = {plan.role for plan in plans}
    answering = {plan.role for plan in plans if plan.answers}
    read = {"step" if spec.in_steps else "member", *(earlier.role for plan in plans for earlier in plan.reads)}
    return Meaning(
        roles=tuple(role for role in ROLE_ORDER if role in speaking),
        results=tuple(role for role in ROLE_ORDER if role in answering and role in spec.result_roles),
        builds_on=tuple(role for role in ROLE_ORDER if role in read),
        control=spec.is_control,
        alone=spec.revises_alone,
        borrows=any(plan.borrows for plan in plans),
        stops_on_agreement=spec.stops_on_agreement,
    )


def checked_turns(spec: ProtocolSpec, size: int, rounds: int) -> tuple[TurnPlan, ...]:
    """The protocol's turns in the order in which they are taken."""
    if spec.in_steps:
        return tuple(TurnPlan(round, role) for round in range(2, rounds + 1) for role in ("step", "guided"))
    with PROTOCOLS.blame(spec.name):
        if "model" in type(spec).model_fields and not isinstance(spec, Judge):
            raise ValueError("only a subclass of `Judge` can have a setting called 'model'")
        turns = list(spec.turns(size, rounds))
        roles = ("member", "reviewer", "critic", "judge")
        for plan in turns:
            if plan.role not in roles:
                raise ValueError(f"a turn has the role {plan.role!r}, which is none of {', '.join(roles)}")
        turns.sort(key=lambda plan: plan.order)
        last = (spec.after or 1) if isinstance(spec, Judge) else 1
        taken = {TurnPlan(1).order}
        for plan in turns:
            if plan.order in taken:
                raise ValueError(f"round {plan.round} can have no further {plan.role}'s turn")
            if plan.round != last + 1:
                raise ValueError(f"its {plan.role}'s turn after the members' round {last} must be round {last + 1}")
            if plan.one_speaker and not isinstance(spec, Judge):
                raise ValueError(f"a {plan.role}'s turn needs a subclass of `Judge`")
            if plan.borrows and (plan.role != "member" or any(other.reads for other in turns)):
                raise ValueError("only members can borrow, and only in a protocol whose turns have no `reads`")
            if any(earlier.order not in taken for earlier in plan.reads):
                raise ValueError(
                    f"the {plan.role}'s turn in round {plan.round} reads one that does not come before it. A round's "
                    "order is reviewer, critic, judge, member"
                )
            taken.add(plan.order)
            if plan.role == "member":
                last = plan.round
    return tuple(turns)
