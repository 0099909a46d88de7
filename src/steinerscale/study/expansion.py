"""From a study to its grid: each team, condition and protocol that it sweeps, with a label and an id.

An id is a fingerprint of what shapes the replies. Seeds follow from ids, so what goes into one must never change.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal, TypeVar

from steinerscale.core import NEUTRAL_SAMPLING
from steinerscale.engines.base import Sampling
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.models import Model, default_label
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec
from steinerscale.protocols.built_in import Judge
from steinerscale.protocols.prompt_templates import Template, load_template
from steinerscale.scoring.choosing import Chooser
from steinerscale.settings import ConditionSetting, MemberSetting, ProtocolSetting, Setting, TeamSetting
from steinerscale.spec_types import ModelSpec
from steinerscale.study.examples import as_examples, read_examples
from steinerscale.study.grid import MAX_GENERATIONS, Condition, Grid, Member, Team
from steinerscale.study.resolved_protocols import Protocol, checked_turns, meaning_of
from steinerscale.study.spec import PromptSpec, Study
from steinerscale.tasks import Task

MAX_PER_ITEM = 2_000_000
"""The most generations of one team on one item. They are planned in memory together."""
_IN_EVERY_CONDITION = ("top_p", "top_k", "max_tokens", "enforce_format", "seed")
"""These are in a condition's id even at their defaults. Mark a new key `SHAPES_REPLIES` instead."""

_OwnTemperature = float | Literal["none"]
_Setting = TypeVar("_Setting", bound=Setting)


def expand_study(study: Study, tasks: tuple[Task, ...], resolve: Callable[[ModelSpec], Model], patterns: int) -> Grid:
    """The study's grid on loaded tasks, or an error if it is too large.

    `resolve` gives the weights of each model, and `patterns` is the version of the enforced format.
    """
    grid = _Builder(study, tasks, resolve, patterns).grid()
    per_item = [grid.per_item(team) for team in grid.teams]
    total = sum(per_item) * sum(len(task.items) for task in tasks)
    if total > MAX_GENERATIONS or max(per_item) > MAX_PER_ITEM:
        raise SteinerscaleError(
            f"The study asks for {total:,} generations, up to {max(per_item):,} of one team on one item. The limits "
            f"are {MAX_GENERATIONS:,} and {MAX_PER_ITEM:,}. Check team_sizes, samples, repeats, rounds and the sweeps."
        )
    return grid


class _Builder:
    def __init__(
        self, study: Study, tasks: tuple[Task, ...], resolve: Callable[[ModelSpec], Model], patterns: int
    ) -> None:
        self._study, self._tasks, self._resolve, self._patterns = study, tasks, resolve, patterns
        self._kinds = sorted({item.kind for task in tasks for item in task.items})
        self._example_task = read_examples(study.examples.as_task(study.tasks)) if study.examples else None
        self._sizes = {*study.team_sizes, *map(len, study.mixes.values())}
        self._models: dict[str, Model] = {}
        self._template = cache(partial(load_template, kinds=self._kinds))
        self._conditions = cache(self._build_conditions)  # Teams that have the same conditions share the objects.

    def grid(self) -> Grid:
        study = self._study
        teams = [self._team(None, [self._member(spec)]) for spec in study.models]
        for label, specs in study.mixes.items():
            members = [self._member(self._entry_named(spec.model), spec.prompt, spec.system) for spec in specs]
            teams.append(self._team(label, members))
        _check_distinct("teams", (team.setting for team in teams))
        protocols = self._protocols(teams)
        chooser, graders = Chooser(study.verifiers, self._named_model), study.graders
        scorers = {task.name: chooser.for_task(task.name, task.items, graders[task.name]) for task in self._tasks}
        if len(self._tasks) == len(graders):
            chooser.refuse_unused()
        scoring_models = list(dict.fromkeys(map(self._named_model, study.scoring_entries)))
        return Grid(study, self._tasks, tuple(teams), protocols, scorers=scorers, scoring_models=scoring_models)

    def _setting(
        self, type: type[_Setting], label: str, shaping: dict[str, Any], template: Template | None, **described: Any
    ) -> _Setting:
        """A condition or a protocol. Its id covers `shaping` and the template, and not what is `described`."""
        id = fingerprint([type.type, without_unset(shaping), template and template.digest])
        keys = {**described, **shaping, "template": template and dict(template.sources), "kinds": self._kinds}
        return type(id=id, label=label, **keys)

    def _model(self, spec: ModelSpec) -> Model:
        key = spec.model_dump_json()
        if key not in self._models:
            model = self._resolve(spec)
            if any(other.label == model.label for other in self._models.values()):
                raise SteinerscaleError(f"Two different models are both called '{model.label}'. Give one a `label`.")
            self._models[key] = model
        return self._models[key]

    def _entry_named(self, spec: ModelSpec) -> ModelSpec:
        """Outside `models`, a bare name means the entry of `models` with that label or id, if there is one."""
        if spec.model_fields_set != {"id"}:
            return spec
        entries = self._study.models
        matches = [entry for entry in entries if default_label(entry) == spec.id]
        matches = matches or [entry for entry in entries if entry.id == spec.id]
        if len(matches) > 1:
            labels = ", ".join(map(default_label, matches))
            raise SteinerscaleError(f"Several of `models` have the id {spec.id}. Name one by its label: {labels}.")
        return matches[0] if matches else spec

    def _named_model(self, spec: ModelSpec) -> Model:
        return self._model(self._entry_named(spec))

    def _prompt(self, spec: PromptSpec) -> Template:
        template = self._template(spec.template)
        return replace(template, name=spec.label) if spec.label else template

    def _member(self, spec: ModelSpec, prompt: PromptSpec | None = None, system: str | None = None) -> Member:
        model, temperatures = self._model(spec), self._study.temperature
        provider_has_none = model.record.temperature == "none" and spec.temperature is None and not spec.function
        if provider_has_none and temperatures != Study.model_fields["temperature"].default:
            effect = "the study's has no effect"
            if len(temperatures) > 1:
                effect = "a sweep would pay for identical conditions"
            raise SteinerscaleError(
                f"{model.label} has no temperature, so {effect}. Remove the study's `temperature`, or set "
                "`temperature: none` on this model, which then runs once."
            )
        return Member(model, self._prompt(prompt) if prompt else None, system)

    def _team(self, mix: str | None, members: list[Member]) -> Team:
        """`mix` is the label of a mixed team. With None, the team is made of copies of its one member."""
        study, records = self._study, [member.model.record for member in members]
        setting = TeamSetting(
            id=_team_id(members),
            label=mix or members[0].model.label,
            kinds=tuple(self._kinds),
            mixed=mix is not None,
            simulated=study.engine.simulated,
            members=tuple(map(_member_setting, members)),
        )
        # The study's keys do not reach members that all have their own, and sweeping them would only repeat the work.
        token_limits = study.max_tokens[:1] if all(record.max_tokens for record in records) else study.max_tokens
        own_prompts = all(member.prompt for member in members)
        own_keys = frozenset(NEUTRAL_SAMPLING).intersection(*(record.own_sampling for record in records))
        temperatures = frozenset(record.temperature for record in records)
        conditions: tuple[Condition, ...] = ()
        for limit in token_limits:
            conditions += self._conditions(own_prompts, limit, temperatures, own_keys)
        for judge in (*study.protocol, *study.judges):
            if isinstance(judge, Judge) and not judge.model:
                _check_judge_temperature(judge, members[0].model)
        if mix:
            # Other sizes would weigh the members unequally, and pass for an effect of size.
            sizes = {len(members), *(size for size in study.team_sizes if size % len(members) == 0)}
            return Team(setting, tuple(members), tuple(sorted(sizes)), conditions)
        for prompt in (condition.prompt for condition in conditions):
            if study.samples and prompt and prompt.reads_seat:
                raise SteinerscaleError(
                    f"The prompt '{prompt.name}' reads `{prompt.reads_seat[0]}`, so its replies form no pool, and "
                    "`samples` has no use. Remove `samples`, or run this prompt in a study of its own."
                )
        samples = max(0, (study.samples or 0) - sum(study.team_sizes) * study.repeats)
        return Team(setting, tuple(members), tuple(sorted(study.team_sizes)), conditions, samples)

    def _build_conditions(
        self,
        own_prompts: bool,
        max_tokens: int,
        own_temperatures: frozenset[_OwnTemperature | None],
        own_keys: frozenset[str],
    ) -> tuple[Condition, ...]:
        """A condition for each prompt and temperature. `own_keys` are the sampling keys that every member has."""
        study = self._study.model_copy(update={key: NEUTRAL_SAMPLING[key] for key in own_keys})
        common, in_label = {}, []
        for key in _IN_EVERY_CONDITION:
            common[key] = max_tokens if key == "max_tokens" else getattr(study, key)
            if getattr(study, key) != Study.model_fields[key].default:
                in_label.append(key if common[key] is True else f"{key}={common[key]}")
        for key, value in study.shaping_values().items():
            common[key] = value
            in_label.append(f"{key}={value:g}" if isinstance(value, float) else key)
        if study.enforce_format and self._patterns > 1:
            common["patterns"] = self._patterns
        sampling_keys = {key: getattr(study, key) for key in NEUTRAL_SAMPLING}
        prompts = [None] if own_prompts else [self._prompt(spec) for spec in study.prompt]
        conditions = []
        for prompt in prompts:
            examples = self._examples(prompt)
            for temperature_label, temperature, own in _temperatures(study.temperature, own_temperatures):
                label = ",".join([prompt.name if prompt else "per_member", temperature_label, *in_label, *examples])
                shaping = {"temperature": temperature, **common, **examples}
                if own:
                    shaping["own_temperatures"] = own
                setting = self._setting(ConditionSetting, label, shaping, prompt, prompt=prompt and prompt.name)
                sampling = Sampling(temperature or 0.0, max_tokens, logprobs=study.logprobs, **sampling_keys)
                conditions.append(Condition(setting, prompt, sampling))
        _check_distinct("prompts", (condition.setting for condition in conditions))
        return tuple(conditions)

    def _examples(self, prompt: Template | None) -> dict[str, Any]:
        """A condition's key `examples`, if the study has any. A mix's members may word them with their own prompts."""
        if not (self._study.examples and self._example_task):
            return {}
        members = [member for mix in self._study.mixes.values() for member in mix]
        prompts = [prompt, *(self._prompt(member.prompt) for member in members if member.prompt)]
        examples = as_examples(self._example_task, list(filter(None, prompts)), self._study.examples.path)
        return {"examples": [example.model_dump(mode="json") for example in examples]}

    def _protocols(self, teams: Sequence[Team]) -> tuple[Protocol, ...]:
        """The protocols that have a turn after round 1, and then the judges."""
        sizes = {size for team in teams for size in team.sizes}
        prompts = [prompt for team in teams for condition in team.conditions for prompt in team.prompts(condition)]
        orders = {prompt.answers_first for prompt in prompts}
        listed = [self._protocol(spec, orders) for spec in self._study.protocol]
        protocols = [protocol for protocol in listed if any(map(protocol.turns, sizes))]
        judges = [self._protocol(judge, orders, protocols) for judge in self._study.judges]
        for answers_first in orders:
            _check_distinct("judges", (judge.setting_for(answers_first) for judge in judges))
            _check_distinct("protocols", (protocol.setting_for(answers_first) for protocol in protocols + judges))
        return (*protocols, *judges)

    def _protocol(self, spec: ProtocolSpec, orders: set[bool], followable: Sequence[Protocol] = ()) -> Protocol:
        """`orders` has each prompt's `answers_first`. A judge with `after` reads one of the `followable` protocols."""
        study = self._study
        follows = _followed(spec, followable, study.rounds) if isinstance(spec, Judge) and spec.after else None
        template = self._template(spec.template or spec.default_template)
        model = self._named_model(spec.judge_model) if spec.judge_model else None
        label = self._protocol_label(spec, model, template)
        described: dict[str, Any] = {"meaning": meaning_of(spec, self._sizes, study.rounds).model_dump()}
        if isinstance(spec, Judge):
            described |= {"model": model and model.label, "source": model and model.record}

        def setting_for(answers_first: bool) -> ProtocolSetting:
            shaping = _shaping_keys(spec, model)
            shaping["peer_tokens"] = spec.peer_tokens or self._default_peer_tokens(spec, answers_first)
            if follows and isinstance(spec, Judge):
                shaping |= {"after": spec.after, "follows": follows.setting_for(answers_first).id}
            return self._setting(ProtocolSetting, label, shaping, template, **described)

        # The two differ only where some prompts are answer-first and some are not.
        setting, after_reasoning = setting_for(any(orders)), setting_for(all(orders))
        if after_reasoning.id == setting.id:
            return Protocol(setting, spec, template, model, study.rounds, follows)
        setting = setting.changed(whole_unless_answer_first=spec.peer_tokens is None)
        return Protocol(setting, spec, template, model, study.rounds, follows, after_reasoning)

    def _protocol_label(self, spec: ProtocolSpec, model: Model | None, template: Template) -> str:
        label = spec.default_label(model.label if model else None)
        others = [other.model_dump() for other in (*self._study.protocol, *self._study.judges) if other is not spec]
        if spec.peer_tokens == spec.answer_first_peer_tokens and spec.model_dump() | {"peer_tokens": None} in others:
            label += f",peer_tokens={spec.peer_tokens}"  # The study sets it against whole quotes.
        if spec.template:
            label += f",template={template.name}"
        return spec.label or label

    def _default_peer_tokens(self, spec: ProtocolSpec, answers_first: bool) -> int | str:
        """The start of a reply says the most if it has the answer. That of a program has little but its docstring."""
        if not answers_first or self._kinds == ["code"]:
            return "whole"
        has_turns = any(checked_turns(spec, size, self._study.rounds) for size in self._sizes)
        if "code" in self._kinds and has_turns and not spec.in_steps:
            raise SteinerscaleError(
                f"By default '{spec.name}' quotes {spec.answer_first_peer_tokens} tokens of each reply, which would "
                "cut programs short. Give it `peer_tokens: whole`, or put the code task in a study file of its own."
            )
        return spec.answer_first_peer_tokens


def _check_distinct(plural: str, settings: Iterable[Setting]) -> None:
    labels: dict[str, str] = {}
    for setting in settings:
        if setting.id in labels:
            raise SteinerscaleError(
                f"The {plural} '{labels[setting.id]}' and '{setting.label}' are the same. Keep one of them."
            )
        if setting.label in labels.values():
            raise SteinerscaleError(f"Two different {plural} are both called '{setting.label}'. Give one a `label`.")
        labels[setting.id] = setting.label


def _team_id(members: Sequence[Member]) -> str:
    seats = []
    for member in members:
        seat = [member.model.identity, member.prompt and member.prompt.digest]
        seats.append([*seat, member.system] if member.system else seat)
    return fingerprint(["team", seats])


def _member_setting(member: Member) -> MemberSetting:
    return MemberSetting(
        model=member.model.label,
        solo_id=_team_id([Member(member.model, None)]),
        source=member.model.record,
        prompt=member.prompt.name if member.prompt else None,
        template=dict(member.prompt.sources) if member.prompt else None,
        **without_unset({"system": member.system}),
    )


def _temperatures(
    sweep: Sequence[float], own: frozenset[_OwnTemperature | None]
) -> list[tuple[str, float | None, list[_OwnTemperature]]]:
    """For each of a team's conditions: a label, its temperature, and those that some members have in place of it.

    `own` has each member's own temperature, or None. A team that the study's `sweep` does not reach runs once.
    """
    numbers = sorted(value for value in own if isinstance(value, float))
    fixed: list[_OwnTemperature] = [*numbers, "none"] if "none" in own else [*numbers]
    written = "/".join(value if isinstance(value, str) else f"{value:g}" for value in fixed)
    if None in own:
        return [(f"t={value:g},own_t={written}" if fixed else f"t={value:g}", value, fixed) for value in sweep]
    if len(fixed) > 1:
        return [(f"own_t={written}", None, fixed)]
    if numbers:
        return [(f"t={written}", numbers[0], [])]
    return [("t=none", None, fixed)]


def _check_judge_temperature(judge: Judge, model: Model) -> None:
    own = model.record.temperature
    if "temperature" in judge.model_fields_set and own not in (None, judge.temperature):
        raise SteinerscaleError(
            f"A judge has `temperature: {judge.temperature:g}`, but its model {model.label} has its own, {own}. "
            "Remove one of them, or give the judge another `model`."
        )


def _shaping_keys(spec: ProtocolSpec, model: Model | None) -> dict[str, Any]:
    """The keys in a protocol's id. Those that a release has added are left out at their defaults, to keep old ids."""
    shaping = spec.model_dump(mode="json", exclude={"label", "template"})
    if isinstance(spec, Judge):
        del shaping["model"], shaping["protocol"], shaping["after"]
        if spec.enforce_format:
            del shaping["enforce_format"]
        if model:
            _check_judge_temperature(spec, model)
            shaping["temperature"] = model.record.own_sampling.get("temperature", spec.temperature)
        shaping["identity"] = model and model.identity
    if spec.in_steps:
        shaping["in_steps"] = True
    if plugin := PROTOCOLS.origin(spec.name):
        shaping |= without_unset({"plugin": plugin.digest, "plugin_data": plugin.opened_digest})
    return shaping


def _followed(judge: Judge, protocols: Sequence[Protocol], rounds: int) -> Protocol:
    """The protocol whose later round a judge reads."""
    if judge.after and judge.after > rounds:
        raise SteinerscaleError(f"A judge has `after: {judge.after}`, but the study has `rounds: {rounds}`.")
    known = {protocol.setting.label: protocol for protocol in protocols if not protocol.spec.in_steps}
    if not known:
        raise SteinerscaleError("A judge with `after` goes under `judges`, and needs a `protocol` with later rounds.")
    label = judge.protocol or next(iter(known))
    if label not in known:
        raise SteinerscaleError(f"A judge reads the protocol '{label}', which the study lacks. {suggest(label, known)}")
    return known[label]
