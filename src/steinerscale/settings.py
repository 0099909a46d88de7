"""Teams, conditions and protocols as a log knows them: what `study` produces, `logs` stores and `analysis` reads.

The fields are the keys of a `definition` in the log's `settings/`. A key that no class names is kept all the same, and
is an attribute like the others. So an optional key of a study needs a field here only where an analysis reads it.

An id may have several rows there, and each kind's prompts come from the first that lists it under `kinds`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from steinerscale.core import NEUTRAL_SAMPLING, Origin, Role, ScorerRole, TurnPlan
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.prices import Price
from steinerscale.privacy import without_secrets

SettingType = Literal["team", "condition", "protocol", "scorer"]
CellIds = tuple[str, str, str | None]
"""The ids of a team, a condition and a protocol, as rows have them."""
TemplateSources = dict[str, str]
"""The text of a template, and of each that it includes, by name."""

NO_LIMIT = 1_000_000
"""The most tokens that a study can allow a reply or a quote."""
QuoteLimit = int | Literal["whole"]
REPLY, QUOTE = "model_max_tokens", "model_peer_tokens"
TokenLimits = dict[str, list[int]]
"""Under `REPLY` and `QUOTE`: the tokens of each speaking model's replies, and of the quotes that it reads."""

BILLING_FIELDS = (
    *("service_tier", "store", "metadata", "user", "safety_identifier", "usage", "cache_control"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
"""The fields of `extra_body` that change how a request is billed or filed, and never the reply."""


def seat_variables(sources: Iterable[str]) -> tuple[str, ...]:
    """Which of `agent` and `team_size` a template's files read. With either, members are no samples of one prompt."""
    names = ("agent", "team_size")
    read: set[str] = set()
    for source in sources:
        if any(name in source for name in names):
            from jinja2 import meta, sandbox

            read |= meta.find_undeclared_variables(sandbox.ImmutableSandboxedEnvironment().parse(source))
    return tuple(name for name in names if name in read)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", protected_namespaces=(), defer_build=True)

    def stated(self, *but: str) -> dict[str, Any]:
        """The keys that were given, except those named, as plain values."""
        return self.model_dump(exclude_unset=True, exclude=set(but))

    def changed(self, **values: Any) -> Self:
        """A copy with other values for these keys."""
        return self.model_validate(self.stated(*values) | values)


class ModelRecord(_Record):
    """The weights that replied, and how they were asked."""

    id: str
    version: str | None = None
    function: str | None = None
    """For a user's agent: its file, without the folder, and its name."""
    revision: str | None = None
    adapter: str | None = None
    adapter_revision: str | None = None
    quantization: str | None = None
    max_tokens: int | None = None
    peer_tokens: int | None = None
    temperature: float | Literal["none"] | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: dict[str, Any] = {}
    commit: str | None = None
    adapter_commit: str | None = None
    population: dict[str, Any] | None = None
    """What was planted in a simulated model."""
    options: dict[str, Any] = {}
    """The engine's options that change replies."""
    engine: str | None = None
    """Given only where the weights are not ours to see, as on a server."""
    first_label: str | None = None
    """For such a model that has been relabelled: the label under which the log first met it."""
    plugin: str | None = None
    """For a plugin's engine: its name, and the digest of the plugin's source."""
    price: Price | None = None

    def identity(self) -> dict[str, Any]:
        """What its replies depend on, and so what is fingerprinted."""
        # A function's sampling keys only say that the study's do not reach it.
        identity = self.stated("engine", "price", "first_label", *(NEUTRAL_SAMPLING if self.function else ()))
        if body := self.options.get("extra_body"):
            shaping = {key: value for key, value in body.items() if key not in BILLING_FIELDS}
            identity["options"] = without_unset(self.options | {"extra_body": shaping})
        identity = without_unset(identity)
        for name, revision, commit in (("id", "revision", "commit"), ("adapter", "adapter_revision", "adapter_commit")):
            if identity.get(commit):
                identity.pop(revision, None)
                # A folder is known by its contents, wherever it is moved.
                if Path(identity[name]).is_absolute():
                    del identity[name]
        return identity

    @property
    def weights(self) -> tuple[object, ...]:
        """What an engine loads for this model, however the model is then prompted and sampled."""
        return self.commit or self.id, self.version, self.adapter_commit, self.quantization, self.options

    def served_name(self, label: str) -> str:
        """The name that tells it from a model of its id on another server. An address changes between jobs."""
        return self.first_label or label.replace(f"@{(self.revision or '')[:12]}", "")

    @cached_property
    def own_sampling(self) -> Mapping[str, Any]:
        """The sampling keys that it has in place of the study's."""
        return self.model_dump(include={"temperature", *NEUTRAL_SAMPLING}, exclude_none=True)

    def quote_limit(self, allowed: QuoteLimit) -> int:
        """The tokens that the model reads of each quoted reply, where the protocol or the judge allows so many."""
        return min(NO_LIMIT if allowed == "whole" else allowed, self.peer_tokens or NO_LIMIT)


class MemberSetting(_Record):
    model: str
    """The model's label."""
    solo_id: str
    """The id of the team that has this model alone."""
    source: ModelRecord | None = None
    """None in an imported team."""
    prompt: str | None = None
    """The name of a prompt of its own, in place of the condition's."""
    template: TemplateSources | None = None
    system: str | None = None
    """A system turn of its own, in place of the condition's."""


class Setting(_Record):
    """What teams, conditions and protocols have in common. An imported one has only what its file said."""

    type: ClassVar[SettingType]
    id: str
    label: str
    imported: bool = False
    kinds: tuple[str, ...] = ("number", "math", "choice", "text", "estimate")
    """The kinds of answer that its templates were declared for."""

    @cached_property
    def definition(self) -> Mapping[str, Any]:
        """Every key but the id and the label, for storing and listing. To use one, read its attribute."""
        return self.stated("id", "label")

    @cached_property
    def version(self) -> str:
        """Tells apart the ways in which one id has been labelled and described."""
        described = {key: value for key, value in self.definition.items() if key != "meaning"}
        return fingerprint([self.label, without_secrets(described)])

    def with_limits(self, limits: TokenLimits) -> Self:
        """A copy of a condition or a protocol that states these token limits outright, under a new id."""
        return self.changed(id=fingerprint([self.id, limits]), **limits)


class TeamSetting(Setting):
    type = "team"
    mixed: bool = False
    simulated: bool = False
    members: tuple[MemberSetting, ...] = Field(min_length=1)
    """Agent i is member i modulo their number."""


class Example(BaseModel, frozen=True, defer_build=True):
    """A few-shot example: a question, which a round-1 template words, and what makes up the reply to it."""

    kind: str
    question: str
    choices: tuple[str, ...] | None
    unit: str | None
    columns: str
    """The columns of its file that templates read, as JSON."""
    answer: str
    reason: str | None
    reply: str | None


class ConditionSetting(Setting):
    """How round 1 is asked and sampled."""

    type = "condition"
    prompt: str | None = None
    """The prompt's name. None where every member has its own."""
    system: str | None = None
    examples: tuple[Example, ...] = ()
    personas: tuple[str, ...] = ()
    temperature: float | None = None
    own_temperatures: list[float | Literal["none"]] | None = None
    """In a mix that runs at several: those of the models that have their own. `temperature` is the others'."""
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    enforce_format: bool = False
    seed: int | None = None
    patterns: int = 1
    """The version of the enforced format."""
    template: TemplateSources | None = None
    model_max_tokens: list[int] | None = None
    """Each member's token limit, where it is stated outright: see `token_limits`."""


class Meaning(BaseModel, frozen=True, defer_build=True):
    """What a protocol's turns mean. It is logged, so that an analysis needs neither the protocol's name nor its code.

    It holds whatever the study's `rounds`, and is no part of an id or a version.
    """

    roles: tuple[Role, ...] = ("member",)
    """Who speaks after round 1."""
    results: tuple[Role, ...] = ("member",)
    """The roles whose answers are results. Advocates, who were told what to say, give none."""
    builds_on: tuple[Role, ...] = ("member",)
    """The roles that other turns read. A turn waits for, and costs, every earlier turn in these roles."""
    control: bool = False
    """Whether it is a baseline for the protocols in which members read each other."""
    alone: bool = False
    """Whether its members read no reply but their own."""
    borrows: bool = False
    """Whether its members read replies to another item, which makes it no way of answering."""
    stops_on_agreement: bool = False
    """Whether a team that agrees is asked no more."""


class ProtocolSetting(Setting):
    """A protocol or a judge."""

    type = "protocol"
    model: str | None = None
    source: ModelRecord | None = None
    """The label and the record of a model of its own, such as a judge's."""
    name: str | None = None
    """None for an imported one."""
    meaning: Meaning = Meaning()
    in_steps: bool = False
    """Whether its members answer each of an item's steps in turn."""
    follows: str | None = None
    """For a judge of a later round: the id of the protocol that it reads."""
    template: TemplateSources | None = None
    model_max_tokens: list[int] | None = None
    model_peer_tokens: list[int] | None = None
    """Each speaker's token limits, where they are stated outright."""
    whole_unless_answer_first: bool = False
    """Whether its `peer_tokens` hold only for teams that answer first. The rows of the others are stored apart."""

    @property
    def options(self) -> dict[str, Any]:
        """The keys that are this protocol's own, such as `layout`."""
        return {key: value for key, value in (self.model_extra or {}).items() if key != "identity"}

    @property
    def is_control(self) -> bool:
        return self.meaning.control

    @property
    def is_judge(self) -> bool:
        """Whether it only gives a verdict on replies that are not its own, as an entry of `judges` does."""
        return self.meaning.roles == ("judge",)

    @property
    def is_debate(self) -> bool:
        """Whether its members revise with each other's help and then vote, as those of an import are taken to."""
        return self.is_result("member") and not self.is_control

    @property
    def members_vote(self) -> bool:
        """False where its members only prepare a judge's answer, so that this alone is a result."""
        return "member" not in self.meaning.roles or self.is_result("member")

    def is_result(self, role: Role) -> bool:
        return role in self.meaning.results

    def turns_before(self, round: int, role: Role) -> list[TurnPlan]:
        """The turns that one waits for and is charged for, in order from round 1.

        A critic, say, need not speak in every round, so a team may lack those that are not its members'.
        """
        later = (TurnPlan(number, read) for number in range(2, round + 1) for read in self.meaning.builds_on)
        return [TurnPlan(1), *(plan for plan in later if plan.order < TurnPlan(round, role).order)]

    @property
    def may_assign_answers(self) -> bool:
        """Whether its template can show a member the answer that it is to give."""
        return any("assigned" in source for source in (self.template or {}).values())

    @property
    def has_judge(self) -> bool:
        return "identity" in (self.model_extra or {})

    @property
    def private(self) -> bool:
        """Whether each member was shown all of its own last reply, as a chat turn."""
        return self.options.get("layout") == "private"


class ScorerSetting(Setting):
    """A verifier, a grader or a grouper. It stands in a task's listing, and `scoring/base.py` explains its keys."""

    type = "scorer"
    role: ScorerRole
    model: str | None = None
    source: ModelRecord | None = None
    function: str | None = None
    simulated: bool = False
    gives_logits: bool = False
    """Whether its scores are log-odds, as a reward model's are."""
    columns: tuple[str, ...] | None = ()
    reads_answer: bool = False
    reads_prose: bool = False

    @property
    def title(self) -> str:
        return f"the {self.role} {self.label}" + (" (simulated)" if self.simulated else "")

    def suits(self, team: TeamSetting) -> bool:
        """A real model is not spent on simulated replies, and a simulated one never scores real ones."""
        return self.model is None or self.simulated == team.simulated


def parts_of(setting: Setting) -> Sequence[MemberSetting | Setting]:
    """The parts of a setting that can name a model or a template: a team's members, or else the setting itself."""
    return setting.members if isinstance(setting, TeamSetting) else [setting]


def speakers(setting: Setting) -> list[tuple[str, ModelRecord]]:
    """The label and the record of each model that a setting names: a team's members, a judge or a scorer."""
    parts = [part for part in parts_of(setting) if isinstance(part, MemberSetting | ProtocolSetting | ScorerSetting)]
    return [(part.model, part.source) for part in parts if part.model and part.source]


def token_limits(team: TeamSetting, condition: ConditionSetting, protocol: ProtocolSetting | None) -> TokenLimits:
    """The token limits that each model really gets in round 1 or, given a protocol, in that protocol's turns.

    A model's own `max_tokens` and `peer_tokens` belong to its team's definition, and the study's to a condition or a
    protocol. Replies depend only on the limit that wins.
    """
    models = [model for _, model in speakers(team)]
    shared = condition.max_tokens or 0
    replies = condition.model_max_tokens or [model.max_tokens or shared for model in models]
    if protocol is None:
        return {REPLY: replies}
    if protocol.model_peer_tokens is not None:
        return protocol.model_dump(include={REPLY, QUOTE}, exclude_none=True)
    if protocol.meaning.alone and protocol.private:
        return {QUOTE: []}  # Nothing is cut.
    limits = {}
    readers = [] if protocol.is_judge else models
    if protocol.has_judge:
        judge = protocol.source
        usual = (judge.max_tokens or shared) if judge else replies[0]
        limits[REPLY] = [protocol.options["max_tokens"] or usual]
        readers = [*readers, judge or models[0]]
    return limits | {QUOTE: [model.quote_limit(protocol.options["peer_tokens"]) for model in readers]}


class PlannedCell(BaseModel):
    """The generations that a study asks for on each item, in one cell."""

    team_id: str
    condition_id: str
    protocol_id: str | None
    sizes: list[int]
    repeats: int
    rounds: list[int]
    """Empty for the roles `step` and `guided`, which have a turn for each of an item's steps."""
    role: Role = "member"
    samples: int = 0
    """For the role `sample`, whose only size is 0: the replies beside those of the teams."""
    unsuited_to: tuple[str, ...] = ()
    """The task types on whose items it asks for nothing."""
    listed_as: tuple[str, str | None] | None = None
    """The ids of the study's condition and protocol, where its rows are stored under others that mean the same."""

    @property
    def ids(self) -> CellIds:
        return self.team_id, self.condition_id, self.protocol_id

    @property
    def listed_ids(self) -> tuple[str, str | None]:
        return self.listed_as or (self.condition_id, self.protocol_id)

    @property
    def in_steps(self) -> bool:
        return self.role in ("step", "guided")

    def speakers(self, size: int) -> int:
        """The generations in one of its turns."""
        return self.samples or TurnPlan(1, self.role).speakers(size)


class TaskListing(BaseModel):
    """A task as one run read it. Results are about each study's last listing."""

    name: str
    versions: list[int]
    """The `version` of each item, in order and as far as any run of the study has gone. Donors past that come last."""
    limit: int | None = None
    """How many of them this run asks for."""
    digest: str | None = None
    """The fingerprint of the whole task, whatever the limit: its items, their references and the filters."""
    rank: float = 0
    """Orders the different tasks that have one name: the first keeps it, and the others are `NAME~2` and so on."""
    private: bool = False
    left_out: int = 0
    """The number of rows that its `leave_out` names."""
    donors: dict[int, int] = {}
    """By `item_id`, the item whose replies a protocol borrows for it."""
    origin: Origin | None = None
    scorers: list[ScorerSetting] = []
