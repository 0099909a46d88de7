"""The built-in protocols: debate and its controls, those with a judge, and the relay.

They use only what a plugin can. Their docstrings become `docs/reference/study-keys.md`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from random import Random
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from steinerscale.core import Role, TurnPlan
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec, TurnState, View, shuffled
from steinerscale.spec_types import ModelSpec, Name, PeerTokens, QuoteTokens, Temperature, Tokens, Whole


def _votes(answers: Iterable[str | None]) -> Counter[str]:
    return Counter(answer for answer in answers if answer is not None)


@PROTOCOLS.register
class Debate(ProtocolSpec):
    """Each member reads its peers' last replies, and answers again."""

    name: str = "debate"
    layout: Literal["shared", "private"] = "shared"
    """`shared`: one shuffled transcript for the whole team. `private`: the member's own reply, whole, as a chat turn,
    and then its peers'."""
    topology: Literal["all", "ring", "random", "star"] = "all"
    """`all`, `ring` (both neighbours), `star` (through agent 0) or `random` (drawn anew each round)."""
    peers: Annotated[Whole, Field(ge=1, le=1023)] | None = None
    """How many each member sees under `random`."""
    show: Literal["replies", "answers"] = "replies"
    """`replies`, or only the peers' `answers`."""

    lists_own_reply: ClassVar[bool] = True
    """Whether a shared list has the member's own reply among those of its peers."""
    # Repeated here, so that a plugin that is both a `Debate` and a `Judge` takes it from the base that it names first.
    answer_first_peer_tokens = ProtocolSpec.answer_first_peer_tokens

    @property
    def default_template(self) -> str:  # type: ignore[override]
        return f"revise_{self.layout}"

    def views(self, turn: TurnState) -> Sequence[View | None]:
        if turn.size == 1:
            return [View((), own_apart=True)]
        chance = Random(turn.seed)
        order = shuffled(turn.size, chance)
        own_is_listed = self.lists_own_reply and not self.private
        answers_only = self.show == "answers"
        own_apart = not own_is_listed or answers_only  # A member must always see its own reasoning.
        if not self.private and self.topology == "all":
            return [View(order if own_is_listed else order[1:], own_apart, answers_only)] * turn.size
        views = []
        for agent in range(turn.size):
            seen = self._peers_of(agent, turn.size, chance)
            if own_is_listed:
                seen.add(agent)
            views.append(View([other for other in order if other in seen], own_apart, answers_only))
        return views

    def _peers_of(self, agent: int, size: int, chance: Random) -> set[int]:
        if self.topology == "ring":
            return {(agent - 1) % size, (agent + 1) % size}
        if self.topology == "star" and agent != 0:
            return {0}
        if self.topology == "random":
            return set([other for other in shuffled(size, chance) if other != agent][: self.peers])
        return set(range(size)) - {agent}

    @model_validator(mode="after")
    def _check_peers(self) -> Self:
        if (self.topology == "random") != (self.peers is not None):
            raise ValueError("`topology: random` and `peers: K` go together. Give both or neither")
        return self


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


@PROTOCOLS.register
class Placebo(Debate):
    """A control: a debate in which members read round-1 replies to a different item."""

    name: str = "placebo"

    is_control = True
    lists_own_reply = False

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return [TurnPlan(round, borrows=size > 1) for round in range(2, rounds + 1)]


@PROTOCOLS.register
class UntilAgreed(Debate):
    """A debate that stops once the team agrees. Its last replies then stand, at no cost."""

    name: str = "until_agreed"
    agreement: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """The share of members who must give one answer. An unparsed reply agrees with none."""

    stops_on_agreement = True

    def views(self, turn: TurnState) -> Sequence[View | None]:
        if max(_votes(turn.answers[-1]).values(), default=0) / turn.size >= self.agreement:
            return [None] * turn.size
        return super().views(turn)


def _unless_first(round: int | None) -> int | None:
    return None if round == 1 else round


@PROTOCOLS.register
class Judge(ProtocolSpec):
    """An entry of `judges`. It reads a team's replies in shuffled order. A protocol with a judge has these keys too."""

    name: str = "judge"
    model: ModelSpec | None = None
    """By default, that of the team's first member."""
    mode: Literal["pick", "write"] = "pick"
    """`pick` a reply, or `write` an answer."""
    temperature: Temperature = 0.0
    """Used unless its model has its own."""
    max_tokens: Tokens | None = None
    """By default, the model's."""
    peer_tokens: QuoteTokens | None = None
    """For each reply that it reads. By default `whole`, or 256 under an answer-first prompt."""
    enforce_format: bool = True
    """`false` exempts the judge from the study's `enforce_format`, as most hosted models need."""
    after: Annotated[Annotated[Whole, Field(ge=1)] | None, AfterValidator(_unless_first)] = None
    """In `judges`: the round that it reads. By default 1."""
    protocol: Name | None = None
    """With `after`: the label of that round's protocol. By default the study's first."""

    shorthand = "model"
    default_template = "judge"
    unsuited_to = ("additive",)
    answer_first_peer_tokens = 256

    @property
    def judge_model(self) -> ModelSpec | None:
        return self.model

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        if size == 1 and self.mode == "pick":
            return []
        return [TurnPlan((self.after or 1) + 1, "judge")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return [View(shuffled(turn.size, Random(turn.seed)))]

    def id_suffix(self, role: Role) -> str:
        return "" if self.name == "judge" else super().id_suffix(role)

    def default_label(self, model: str | None) -> str:
        """A plain judge's label always has its mode, as in `judge,pick`."""
        label = super().default_label(model)
        if self.name != "judge":
            return label
        return label.replace(f",mode={self.mode}", "").replace("judge", f"judge,{self.mode}", 1)

    @model_validator(mode="after")
    def _check_round(self) -> Self:
        if self.name != "judge" and (self.after or self.protocol):
            raise ValueError(f"`after` and `protocol` are for entries of `judges`. `{self.name}` has its own turns")
        if self.protocol and not self.after:
            raise ValueError("all protocols share round 1. Remove `protocol`, or name a later round with `after`")
        return self


@PROTOCOLS.register
class Mixture(Judge):
    """Mixture-of-Agents (Wang et al., arXiv:2406.04692), in our wording. Members merge all replies of the round before,
    and then a judge writes the answer. Their three layers are `rounds: 2`, with `peer_tokens: whole`."""

    name: str = "mixture"
    mode: Literal["write"] = "write"

    default_template = "mixture"
    result_roles = ("judge",)

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        return [*map(TurnPlan, range(2, rounds + 1)), TurnPlan(rounds + 1, "judge")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return [View(shuffled(turn.size, Random(turn.seed)))] * turn.plan.speakers(turn.size)


@PROTOCOLS.register
class Adversarial(Judge):
    """The members are dealt the leading answers of round 1 and defend them, and then a judge decides. A team with only
    one answer keeps it at no cost."""

    name: str = "adversarial"
    sides: Annotated[Whole, Field(ge=2, le=1024)] = 2
    """The most answers that are defended."""

    default_template = "adversarial"
    result_roles = ("judge",)

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        if size == 1 or rounds == 1:
            return []
        return [*map(TurnPlan, range(2, rounds + 1)), TurnPlan(rounds + 1, "judge")]

    def views(self, turn: TurnState) -> Sequence[View | None]:
        first = turn.answers[0]
        # Every round must deal the same sides, so the turn's own seed will not do.
        dealing_order = shuffled(turn.size, Random(turn.team_seed))
        votes = _votes(first[agent] for agent in dealing_order)
        if len(votes) < 2:
            return [None] * turn.plan.speakers(turn.size)
        order = shuffled(turn.size, Random(turn.seed))
        if turn.plan.role == "judge":
            return [View(order)]
        leading = [turn.written[first.index(answer)] for answer, _ in votes.most_common(self.sides)]
        sides = [View(order, variables={"assigned": answer}) for answer in leading]
        # The sides are as equal as the size allows, so that the judge weighs arguments and cannot count votes.
        return [sides[dealing_order.index(agent) % len(sides)] for agent in range(turn.size)]


@PROTOCOLS.register
class Relay(ProtocolSpec):
    """The members vote on each step of an item, and later steps see the winning answers. It ignores `rounds`, and skips
    items without steps."""

    name: str = "relay"
    peer_tokens: PeerTokens = 64
    """For each winning answer."""

    default_template = "relay"
    in_steps = True

    def views(self, turn: TurnState) -> Sequence[View | None]:
        return ()

    def passed_on(self, answers: Sequence[str | None], seed: int) -> int | None:
        """A member who gave the commonest answer. Each of t tied answers wins one time in t."""
        votes = _votes(answers)
        most = max(votes.values(), default=0)
        tied = [answer for answer, count in votes.items() if count == most]
        return answers.index(tied[int(Random(seed).random() * len(tied))]) if tied else None
