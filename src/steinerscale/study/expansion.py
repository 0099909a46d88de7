"""From a study to its grid: each combination that it sweeps, with a label and an id."""

from collections.abc import Callable, Sequence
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
from steinerscale.settings import (
    ConditionSetting,
    MemberSetting,
    ProtocolSetting,
    Setting,
    TeamSetting,
)
from steinerscale.spec_types import ModelSpec
from steinerscale.study.examples import as_examples, read_examples
from steinerscale.study.grid import MAX_GENERATIONS, Condition, Grid, Member, Team
from steinerscale.study.resolved_protocols import Protocol, meaning_of
from steinerscale.study.spec import MemberSpec, PromptSpec, Study
from steinerscale.tasks import Task

MAX_PER_ITEM = 2_000_000
"""A team's generations on one item, which are planned in memory together."""
MAX_SETTINGS = 5_000
_IN_EVERY_CONDITION = ("top_p", "top_k", "max_tokens", "enforce_format", "seed")
"""These are in a condition's id even at their defaults. Mark a new key `SHAPES_REPLIES` instead."""

_OwnTemperature = float | Literal["none"]
_Setting = TypeVar("_Setting", bound=Setting)
_Part = TypeVar("_Part", Team, Condition, Protocol)


def expand_study(study: Study, tasks: tuple[Task, ...], resolve: Callable[[ModelSpec], Model], patterns: int) -> Grid:
    """The study's grid on loaded tasks, or an error if it is too large.

    `resolve` gives the weights of each model, and `patterns` is the version of the enforced format.
    """
    conditions = len(study.prompt) * len(study.temperature) * len(study.max_tokens)
    variants = conditions * (1 + len(study.protocol) + len(study.judges))
    if variants > MAX_SETTINGS:
        raise SteinerscaleError(
            f"The study sweeps {variants:,} combinations of prompt, temperature, max_tokens and protocol, and the "
            f"limit is {MAX_SETTINGS:,}. Split it into several study files."
        )
    kinds = sorted({item.kind for task in tasks for item in task.items})
    grid = _Builder(study, resolve, kinds, patterns).grid(tasks)
    _check_size(grid)
    return grid


def _check_size(grid: Grid) -> None:
    per_item = [grid.per_item(team) for team in grid.teams]
    total = sum(per_item) * sum(len(task.items) for task in grid.tasks)
    if total > MAX_GENERATIONS or max(per_item) > MAX_PER_ITEM:
        raise SteinerscaleError(
            f"The study asks for {total:,} generations, up to {max(per_item):,} of one team on one item. The limits "
            f"are {MAX_GENERATIONS:,} and {MAX_PER_ITEM:,}. Check team_sizes, samples, repeats, rounds and the sweeps."
        )


def _distinct(kind: str, parts: Sequence[_Part]) -> tuple[_Part, ...]:
    """The parts, or an error if two have one id or one label."""
    ids: dict[str, str] = {}
    for part in parts:
        label = part.setting.label
        if part.setting.id in ids:
            raise SteinerscaleError(
                f"The {kind} '{ids[part.setting.id]}' and '{label}' are the same. Keep one of them."
            )
        if label in ids.values():
            raise SteinerscaleError(f"Two different {kind} are both called '{label}'. Give one a `label`.")
        ids[part.setting.id] = label
    return tuple(parts)


def _team_id(members: Sequence[Member]) -> str:
    seats = []
    for member in members:
        seat = [member.model.identity, member.prompt and member.prompt.digest]
        seats.append([*seat, member.system] if member.system else seat)
    return fingerprint(["team", seats])


def _check_samples(conditions: Sequence[Condition]) -> None:
    for prompt in (condition.prompt for condition in conditions):
        if prompt and prompt.reads_seat:
            raise SteinerscaleError(
                f"The prompt '{prompt.name}' reads `{prompt.reads_seat[0]}`, so its replies form no pool, and "
                "`samples` has no use. Remove `samples`, or run this prompt in a study of its own."
            )


def _followed(judge: Judge, protocols: Sequence[Protocol], rounds: int) -> Protocol:
    """The protocol whose later round a judge reads."""
    if judge.after and judge.after > rounds:
        raise SteinerscaleError(f"A judge has `after: {judge.after}`, but the study has `rounds: {rounds}`.")
    by_label = {protocol.setting.label: protocol for protocol in protocols if not protocol.spec.in_steps}
    if not by_label:
        raise SteinerscaleError("A judge with `after` goes under `judges`, and needs a `protocol` with later rounds.")
    label = judge.protocol or next(iter(by_label))
    if label not in by_label:
        raise SteinerscaleError(
            f"A judge reads the protocol '{label}', which the study lacks. {suggest(label, by_label)}"
        )
    return by_label[label]


def _for_both_orders(answer_first: Sequence[Protocol], after_reasoning: Sequence[Protocol]) -> tuple[Protocol, ...]:
    """One protocol for each pair, so that it has one label under all of the study's prompts."""
    merged: dict[Protocol | None, Protocol] = {}
    for protocol, other in zip(answer_first, after_reasoning, strict=True):
        merged[protocol] = replace(protocol, follows=merged.get(protocol.follows))
        if other.setting.id != protocol.setting.id:
            setting = protocol.setting.changed(whole_unless_answer_first=protocol.spec.peer_tokens is None)
            merged[protocol] = replace(merged[protocol], setting=setting, after_reasoning=other.setting)
    return tuple(merged.values())


def _temperatures(
    sweep: Sequence[float], own: frozenset[_OwnTemperature | None]
) -> list[tuple[float | None, list[_OwnTemperature]]]:
    """For each of a team's conditions: its temperature, and those that some members have in place of it.

    `own` has each member's own temperature, or None. A team that the study's `sweep` does not reach runs once.
    """
    numbers = sorted(value for value in own if isinstance(value, float))
    fixed: list[_OwnTemperature] = [*numbers, "none"] if "none" in own else [*numbers]
    if None in own:
        return [(temperature, fixed) for temperature in sweep]
    return [(numbers[0], [])] if len(numbers) == len(fixed) == 1 else [(None, fixed)]


def _temperature_labels(temperature: float | None, own: Sequence[_OwnTemperature]) -> list[str]:
    if temperature is None and len(own) == 1:
        return ["t=none"]
    labels = [] if temperature is None else [f"t={temperature:g}"]
    if own:
        labels.append("own_t=" + "/".join(map(_written, own)))
    return labels


def _written(temperature: _OwnTemperature) -> str:
    return temperature if isinstance(temperature, str) else f"{temperature:g}"


def _check_judge_temperature(judge: Judge, model: Model) -> None:
    own = model.record.temperature
    if "temperature" in judge.model_fields_set and own not in (None, judge.temperature):
        assert own is not None
        raise SteinerscaleError(
            f"A judge has `temperature: {judge.temperature:g}`, but its model {model.label} has its own, "
            f"{_written(own)}. Remove one of them, or give the judge another `model`."
        )


class _Builder:
    def __init__(
        self, study: Study, resolve: Callable[[ModelSpec], Model], kinds: Sequence[str], patterns: int
    ) -> None:
        self._study = study
        self._patterns = {"patterns": patterns} if study.enforce_format and patterns > 1 else {}
        self._kinds = kinds
        self._resolve = resolve
        self._models: dict[str, Model] = {}
        self._without_temperature: list[Model] = []
        """Those that have none, although the study does not say so."""
        self._template = cache(partial(load_template, kinds=kinds))
        self._conditions = cache(self._build_conditions)

    def grid(self, tasks: tuple[Task, ...]) -> Grid:
        study = self._study
        self._example_task = read_examples(study.examples_as_task) if study.examples_as_task else None
        teams = [self._team(None, [Member(self._model(spec), None)]) for spec in study.models]
        teams += [self._team(label, list(map(self._member, members))) for label, members in study.mixes.items()]
        sizes = {size for team in teams for size in team.sizes}
        prompts = (prompt for team in teams for condition in team.conditions for prompt in team.prompts(condition))
        orders = {prompt.answers_first for prompt in prompts}
        protocols = self._protocols(sizes, answers_first=True in orders)
        if len(orders) > 1:
            protocols = _for_both_orders(protocols, self._protocols(sizes, answers_first=False))
        chooser, graders = Chooser(study.verifiers, self._named_model, study.engine), study.graders
        scorers = {task.name: chooser.for_task(task.name, task.items, graders[task.name]) for task in tasks}
        if len(tasks) == len(graders) > 0:
            chooser.refuse_unused()
        scoring = list(dict.fromkeys(map(self._named_model, study.scoring_entries)))
        return Grid(study, tasks, _distinct("teams", teams), protocols, scorers=scorers, scoring_models=scoring)

    def _protocols(self, sizes: set[int], *, answers_first: bool) -> tuple[Protocol, ...]:
        """Those that have a turn after round 1, and then the judges, for teams that answer first or that do not."""
        listed = [self._protocol(spec, answers_first) for spec in self._study.protocol]
        protocols = [protocol for protocol in listed if any(map(protocol.turns, sizes))]
        judges = _distinct("judges", [self._protocol(judge, answers_first, protocols) for judge in self._study.judges])
        return _distinct("protocols", [*protocols, *judges])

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
            if spec.temperature is None and model.record.temperature == "none" and not spec.function:
                self._without_temperature.append(model)
        return self._models[key]

    def _named_model(self, spec: ModelSpec) -> Model:
        """In `mixes` and `judges`, a bare name means the entry of `models` with that label or id."""
        if spec.model_fields_set != {"id"}:
            return self._model(spec)
        entries = self._study.models
        matches = [entry for entry in entries if default_label(entry) == spec.id]
        matches = matches or [entry for entry in entries if entry.id == spec.id]
        if len(matches) > 1:
            labels = ", ".join(map(default_label, matches))
            raise SteinerscaleError(
                f"Several entries of `models` have the id {spec.id}. Name one by its label: {labels}."
            )
        return self._model(matches[0] if matches else spec)

    def _member(self, spec: MemberSpec) -> Member:
        return Member(self._named_model(spec.model), self._prompt(spec.prompt) if spec.prompt else None, spec.system)

    def _prompt(self, spec: PromptSpec) -> Template:
        template = self._template(spec.template)
        return replace(template, name=spec.label) if spec.label else template

    def _team(self, mix: str | None, members: list[Member]) -> Team:
        seats = tuple(
            MemberSetting(
                model=member.model.label,
                solo_id=_team_id([Member(member.model, None)]),
                source=member.model.record,
                prompt=member.prompt.name if member.prompt else None,
                template=dict(member.prompt.sources) if member.prompt else None,
                **without_unset({"system": member.system}),
            )
            for member in members
        )
        sizes = set(self._study.team_sizes)
        if mix is not None:
            # Other sizes would weigh the members unequally, and pass for an effect of size.
            sizes = {len(members)} | {size for size in sizes if size % len(members) == 0}
        setting = TeamSetting(
            id=_team_id(members),
            label=mix or members[0].model.label,
            kinds=tuple(self._kinds),
            mixed=mix is not None,
            simulated=self._study.engine.simulated,
            members=seats,
        )
        # A sweep of the study's budget would only repeat the work of members that have their own.
        budgets = self._study.max_tokens[: 1 if all(member.model.record.max_tokens for member in members) else None]
        own_prompts = all(member.prompt for member in members)
        temperatures = frozenset(each.model.record.temperature for each in members)
        self._check_temperature_applies(members)
        own_keys = frozenset(NEUTRAL_SAMPLING).intersection(*(member.model.record.own_sampling for member in members))
        conditions = tuple(
            condition for limit in budgets for condition in self._conditions(own_prompts, limit, temperatures, own_keys)
        )
        for judge in (*self._study.protocol, *self._study.judges):
            if isinstance(judge, Judge) and not judge.judge_model:
                _check_judge_temperature(judge, members[0].model)
        if self._study.samples and not mix:
            _check_samples(conditions)
        # A mix has no pool: its members' replies are not exchangeable.
        samples = 0 if mix else max(0, (self._study.samples or 0) - sum(sizes) * self._study.repeats)
        return Team(setting, tuple(members), tuple(sorted(sizes)), conditions, samples)

    def _check_temperature_applies(self, members: Sequence[Member]) -> None:
        asked = self._study.temperature
        if len(asked) > 1 and all(model.function for model in self._study.model_entries):
            raise SteinerscaleError("A `function` is told no temperature, so there is none to sweep. Remove the list.")
        for member in members:
            if member.model in self._without_temperature and asked != Study.model_fields["temperature"].default:
                effect = "a sweep would pay for identical conditions" if len(asked) > 1 else "the study's has no effect"
                raise SteinerscaleError(
                    f"{member.model.label} has no temperature, so {effect}. Remove the study's `temperature`, or set "
                    "`temperature: none` on this model, which then runs once."
                )

    def _build_conditions(
        self,
        own_prompts: bool,
        max_tokens: int,
        own_temperatures: frozenset[_OwnTemperature | None],
        own_keys: frozenset[str],
    ) -> tuple[Condition, ...]:
        """`own_keys` are the sampling keys that every member has of its own, so that the study's apply to none."""
        study = self._study.model_copy(update={key: NEUTRAL_SAMPLING[key] for key in own_keys})
        shared = {key: getattr(study, key) for key in _IN_EVERY_CONDITION} | {"max_tokens": max_tokens}
        optional = study.shaping_values()
        changed = {
            key: value for key, value in shared.items() if getattr(study, key) != Study.model_fields[key].default
        }
        in_label = [key if value is True else f"{key}={value}" for key, value in changed.items()]
        in_label += [f"{key}={value:g}" if isinstance(value, float) else key for key, value in optional.items()]
        keys = {key: getattr(study, key) for key in NEUTRAL_SAMPLING}
        conditions = []
        for prompt in [None] if own_prompts else map(self._prompt, study.prompt):
            examples = self._examples(prompt)
            for temperature, own in _temperatures(study.temperature, own_temperatures):
                named = _temperature_labels(temperature, own)
                label = ",".join([prompt.name if prompt else "per_member", *named, *in_label, *examples])
                shaping = {"temperature": temperature, **shared, **optional, **examples, **self._patterns}
                shaping |= {"own_temperatures": own} if own else {}
                setting = self._setting(ConditionSetting, label, shaping, prompt, prompt=prompt and prompt.name)
                sampling = Sampling(temperature or 0.0, max_tokens, logprobs=study.logprobs, **keys)
                conditions.append(Condition(setting, prompt, sampling))
        return _distinct("prompts", conditions)

    def _examples(self, prompt: Template | None) -> dict[str, Any]:
        """A condition's key `examples`, if the study has any. A mix's members may word them with their own prompts."""
        if not (self._study.examples and self._example_task):
            return {}
        own = [
            self._prompt(member.prompt) for members in self._study.mixes.values() for member in members if member.prompt
        ]
        examples = as_examples(self._example_task, [prompt, *own] if prompt else own, self._study.examples.path)
        return {"examples": [example.model_dump(mode="json") for example in examples]}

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
        if not answers_first or list(self._kinds) == ["code"]:
            return "whole"
        if "code" in self._kinds and not spec.in_steps and list(spec.turns(2, self._study.rounds)):
            raise SteinerscaleError(
                f"By default '{spec.name}' quotes {spec.answer_first_peer_tokens} tokens of each reply, which would "
                "cut programs short. Give it `peer_tokens: whole`, or put the code task in a study file of its own."
            )
        return spec.answer_first_peer_tokens

    def _protocol(self, spec: ProtocolSpec, answers_first: bool, protocols: Sequence[Protocol] = ()) -> Protocol:
        """`protocols` are those that a judge may follow."""
        follows = _followed(spec, protocols, self._study.rounds) if isinstance(spec, Judge) and spec.after else None
        template = self._template(spec.template or spec.default_template)
        model = self._named_model(spec.judge_model) if spec.judge_model else None
        shaping = spec.model_dump(mode="json", exclude={"label", "template"})
        if spec.peer_tokens is None:
            shaping["peer_tokens"] = self._default_peer_tokens(spec, answers_first)
        described: dict[str, Any] = {}
        if isinstance(spec, Judge):
            del shaping["model"], shaping["protocol"], shaping["after"], shaping["enforce_format"]
            shaping |= {} if spec.enforce_format else {"enforce_format": False}
            shaping |= {"after": spec.after, "follows": follows.setting.id} if follows else {}
            if model:
                _check_judge_temperature(spec, model)
                shaping["temperature"] = model.record.own_sampling.get("temperature", spec.temperature)
            shaping["identity"] = model and model.identity
            described = {"model": model and model.label, "source": model and model.record}
        sizes = {2, *self._study.team_sizes, *map(len, self._study.mixes.values())}
        # Of a study with peers and later rounds, so that a smaller one does not give the same id another meaning.
        meaning = meaning_of(spec, sizes, max(self._study.rounds, 3))
        described["meaning"] = meaning.model_dump()
        if spec.in_steps:
            shaping["in_steps"] = True
        if plugin := PROTOCOLS.origin(spec.name):
            shaping["plugin"] = plugin.digest
            shaping |= without_unset({"plugin_data": plugin.opened_digest})
        label = self._protocol_label(spec, model, template)
        setting = self._setting(ProtocolSetting, label, shaping, template, **described)
        return Protocol(setting, spec, template, model, self._study.rounds, follows)
