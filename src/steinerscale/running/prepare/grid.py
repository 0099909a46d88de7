"""A study's grid for one log: with its models pinned, and under the ids that `logs/reruns/` finds for its parts."""

import gc
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from steinerscale import engines
from steinerscale.core import NEUTRAL_SAMPLING
from steinerscale.engines.base import ENGINES, ModelSource
from steinerscale.engines.server import listed_root
from steinerscale.errors import SteinerscaleError
from steinerscale.functions import UserFunction
from steinerscale.grading.patterns import PATTERNS_VERSION
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reruns import recognising
from steinerscale.logs.reruns.results import StudyTask, continued_task
from steinerscale.logs.reruns.reuse import AskedCell, LoggedSettings
from steinerscale.logs.runs import RunRecord
from steinerscale.logs.schema import task_digest
from steinerscale.models import Model, default_label
from steinerscale.protocols.prompt_templates import Template
from steinerscale.protocols.wording import wording
from steinerscale.settings import NO_LIMIT, ConditionSetting, ModelRecord, TemplateSources, speakers
from steinerscale.spec_types import EngineSpec, ModelSpec
from steinerscale.study.expansion import expand_study
from steinerscale.study.grid import Grid, Team
from steinerscale.study.spec import Study
from steinerscale.tasks import Task, TaskSpec, load_task, origin_of


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Each search for garbage walks every live object, which can double the time of loading a task's items."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            # Together these put what was built among the oldest objects, which saves the searches on its way there.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


@_collection_paused()
def build_grid(study: Study, catalog: Catalog, *, with_tasks: bool = True) -> Grid:
    """Load the tasks and templates, pin the models, and take the ids of logged settings and items that are the same."""
    study_id: str | None = study.name
    if file := study.known_by_file:
        study_id = recognising.logged_study(catalog, study.name, file, {model.id for model in study.model_entries})
    tasks = tuple(_load_pinned(spec, catalog, study.limit) for spec in study.tasks if with_tasks)
    # A log keeps the version of the enforced patterns that it began with, so that none are mixed.
    conditions = (setting for setting in catalog.declared if isinstance(setting, ConditionSetting))
    patterns = next((condition.patterns for condition in conditions if condition.enforce_format), PATTERNS_VERSION)

    def without_pin(spec: ModelSpec) -> Model:
        return resolve_model(spec, study.engine, None)

    def with_pin(spec: ModelSpec) -> Model:
        try:
            return resolve_model(spec, study.engine, pins, first_labels.get(default_label(spec)))
        except SteinerscaleError as error:
            unpinned[model := without_pin(spec)] = str(error)
            return model

    # A study that is too large is refused before its models are pinned, which may need the network.
    first_labels = _first_labels(expand_study(study, tasks, without_pin, patterns).models, catalog, study_id)
    pins = Pins(catalog)
    unpinned: dict[Model, str] = {}
    grid = replace(expand_study(study, tasks, with_pin, patterns), unpinned=unpinned)
    grid = _with_logged_settings(grid, catalog, study_id)
    study_id = study_id or recognising.new_study_id(catalog, str(file), partial(lists_the_same, grid))
    grid = replace(grid, study_id=study_id, notes=(*grid.notes, *_edited_functions(grid.models, catalog)))
    return with_hidden_cells(_with_logged_items(grid, catalog), catalog)


def _load_pinned(spec: TaskSpec, catalog: Catalog, limit: int | None = None) -> Task:
    """A task's items, with its digest. A Hub dataset is read at the commit of its first run in this log."""
    wanted = origin_of(spec)
    origins = [task.origin for record in catalog.runs for task in record.tasks.values() if task.origin and spec.hub]
    same = (origin for origin in origins if (origin.location, origin.revision) == (wanted.location, wanted.revision))
    limit = min(filter(None, [spec.limit, limit]), default=None)
    task = load_task(spec.model_copy(update={"limit": limit}), next((origin.commit for origin in same), None))
    items = sorted(task.unfiltered, key=lambda item: item.id)
    source = [(item.id, item.content, item.reference, item.subsets, item.metadata, *item.steps) for item in items]
    return replace(task, limit=limit, digest=task_digest(fingerprint(source), spec.subsets, spec.subjects))


def _with_logged_settings(grid: Grid, catalog: Catalog, study_id: str | None) -> Grid:
    """The grid with each team, condition and protocol under the id that it has in the log, if it has one."""

    def wording_of(sources: TemplateSources, kind: str) -> str:
        return wording(Template.from_log("", sources), kind, enforced=grid.study.enforce_format)

    logged = LoggedSettings(catalog, study_id, grid.teams[0].setting.kinds, wording_of)
    grid = _with_logged_protocols(grid, logged)
    listed = dict.fromkeys(condition for team in grid.teams for condition in team.conditions)
    settings = logged.with_logged_ids([condition.setting for condition in listed])
    conditions = {condition: replace(condition, setting=settings[condition.setting.id]) for condition in listed}
    teams = {team: replace(team, conditions=tuple(conditions[own] for own in team.conditions)) for team in grid.teams}
    pinned = list(filter(grid.is_pinned, grid.teams))
    own_conditions = [[condition.setting for condition in teams[team].conditions] for team in pinned]
    team_settings = logged.teams_with_logged_ids([team.setting for team in pinned], own_conditions)
    for key in pinned:
        team = replace(teams[key], setting=team_settings[key.setting.id])
        orders = ({prompt.answers_first for prompt in team.prompts(condition)} for condition in team.conditions)
        if {True, False} in orders:
            protocols = [protocol.setting for protocol in grid.pinned_protocols]
            team = replace(team, began_cut=logged.began_cut(team.setting, protocols))
        teams[key] = replace(team, stored=logged.stored_under(team.setting, _asked_cells(grid, team)))
    cells = {cell.ids for team in teams.values() for cell in grid.cells(team)}
    for key in pinned:
        team = teams[key]
        teams[key] = replace(team, shorter=logged.shorter(team.setting, _asked_cells(grid, team), cells))
    return replace(grid, teams=tuple(teams.values()), notes=tuple(dict.fromkeys(logged.notes)))


def _with_logged_protocols(grid: Grid, logged: LoggedSettings) -> Grid:
    listed = [protocol for protocol in grid.pinned_protocols if not protocol.follows]
    settings = logged.with_logged_ids([protocol.setting for protocol in listed])
    protocols = {protocol: replace(protocol, setting=settings[protocol.setting.id]) for protocol in listed}
    # A judge of a later round is known by the protocol that it reads, so that one's id must be settled first.
    judges = {judge: protocols[judge.follows] for judge in grid.pinned_protocols if judge.follows}
    asked = [judge.setting.changed(follows=read.setting.id) for judge, read in judges.items()]
    settings = logged.with_logged_ids(asked)
    for judge, read in judges.items():
        protocols[judge] = replace(judge, follows=read, setting=settings[judge.setting.id])
    return replace(grid, protocols=tuple(protocols.get(protocol, protocol) for protocol in grid.protocols))


def _asked_cells(grid: Grid, team: Team) -> list[AskedCell]:
    cells = []
    for condition in team.conditions:
        id, answers_first = condition.setting.id, team.answers_first(condition)
        cells.append(AskedCell((id, None), condition.setting))
        for protocol in grid.pinned_protocols:
            parent = id, protocol.follows.setting.id if protocol.follows else None
            setting = protocol.setting_for(answers_first)
            cells.append(AskedCell((id, protocol.setting.id), condition.setting, setting, parent))
    return cells


def _with_logged_items(grid: Grid, catalog: Catalog) -> Grid:
    """The grid with each item under its `item_id`, and with the donors that the log has given them."""
    questions = recognising.LoggedQuestions(
        catalog, grid.study_id, grid.settings(), lambda sources: Template.from_log("", sources).columns
    )
    tasks = []
    for task in grid.tasks:
        earlier = earlier_task(grid, task, catalog)
        listings = [listing for record in catalog.runs for listing in record.tasks.values()]
        if earlier:
            listings += reversed(earlier.listings)
        donors = {key: donor for listing in listings for key, donor in listing.donors.items()}
        item_ids = questions.item_ids(task.name, task.all_items, task.items, earlier)
        tasks.append(replace(task, item_ids=item_ids, donors=donors))
    return replace(grid, tasks=tuple(tasks))


def with_hidden_cells(grid: Grid, catalog: Catalog) -> Grid:
    """The grid with what its tasks need not generate: hidden cells, and the items of an earlier one of its tasks."""
    cells = [(team.setting.id, condition.setting.id) for team in grid.teams for condition in team.conditions]
    tasks = []
    covered: set[tuple[int, Hashable]] = set()
    for task in grid.tasks:
        earlier = earlier_task(grid, task, catalog)
        refs = {(grid.study_id, task.name), *(earlier.refs if earlier else ())}
        hidden = frozenset(cell for cell in cells if catalog.hidden.hides(refs, *cell))
        own = {(task.item_ids[item.id], item.steps) for item in task.items}
        tasks.append(replace(task, hidden=hidden, covered=frozenset(key for key, _ in own & covered)))
        if not hidden:
            covered |= own
    return replace(grid, tasks=tuple(tasks))


def earlier_task(grid: Grid, task: Task, catalog: Catalog) -> StudyTask | None:
    """The task of the study's earlier runs that this one replaces."""
    names = [listed.name for listed in grid.tasks]
    return continued_task(catalog.cells.studies.get(grid.study_id, ()), task.name, task.digest, names)


def lists_the_same(grid: Grid, record: RunRecord) -> bool:
    """Whether a run had these tasks, teams and conditions, whatever their names and however much of them it ran."""
    same_tasks = {task.digest for task in grid.tasks} == {task.digest for task in record.tasks.values()}
    ours = {cell.ids[:2] for team in grid.teams for cell in grid.cells(team)}
    return same_tasks and ours == {cell.ids[:2] for cell in record.cells}


class Pins:
    """Holds each model to what the log first had of it, such as a Hub model's commit."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        settings = (*catalog.declared, *(scorer for run in catalog.runs for scorer in run.scorers))
        self._records = [record for setting in settings for _, record in speakers(setting) if record.population is None]
        self._commits: dict[tuple[str, str | None], list[str | None]] = defaultdict(list)
        for record in self._records:
            if not (record.plugin or record.function):
                self._commits[record.id, record.revision].append(record.commit)
                if record.adapter:
                    self._commits[record.adapter, record.adapter_revision].append(record.adapter_commit)

    def commit(self, name: str, revision: str | None, engine: str) -> str | None:
        if ENGINES.origin(engine):
            return engines.pin(name, revision, engine)  # Nothing says that a plugin could load an earlier version.
        loads_weights = ENGINES[engine].loads_weights
        if Path(name).is_absolute() and loads_weights:
            if not Path(name).is_dir():
                raise SteinerscaleError(f"There is no model folder {name}.")
            return engines.pin(name, revision, engine)  # A folder can be overwritten, so its digest is taken anew.
        commits = self._commits[name, revision]
        # A server may leave a model unpinned, but weights that we load ourselves never are.
        if usable := [commit for commit in commits if commit or not loads_weights]:
            return usable[0]
        commits.append(engines.pin(name, revision, engine))
        return commits[-1]

    def check_never_had_temperature(self, record: ModelRecord) -> None:
        """Refuse to buy again, unasked, the replies that an earlier release logged under a temperature."""
        same = (known for known in self._records if (known.id, known.options) == (record.id, record.options))
        logged = {known.temperature for known in same}
        if None in logged and "none" not in logged:
            raise SteinerscaleError(
                "It ignores `temperature`, but the log has its replies under one. To go on with those, set "
                "the engine option `provider: generic`. To start afresh, set `temperature: none` on this model."
            )


def resolve_model(spec: ModelSpec, engine: EngineSpec, pins: Pins | None, first_label: str | None = None) -> Model:
    """`engine` is the study's. Without `pins` the model is left unpinned: good for counting, but not for a log."""
    engine = engine.for_model(spec)
    function = UserFunction.find(spec.function, ("messages", "seed")) if spec.function else None
    if function and engine.name == "function":
        return _function_as_model(spec, function, engine)
    backend, plugin = ENGINES.named(engine.name), ENGINES.origin(engine.name)
    planted = backend.simulated and not plugin
    with ENGINES.blame(engine.name):
        shaping = backend.shaping_options(engine.options)
    commit = adapter_commit = None
    if pins and not planted:
        commit = pins.commit(spec.id, spec.revision, engine.name)
        adapter_commit = pins.commit(spec.adapter, spec.adapter_revision, engine.name) if spec.adapter else None
    source = ModelSource(
        spec.id,
        commit,
        spec.adapter,
        adapter_commit,
        spec.quantization,
        spec.tensor_parallel,
        spec.context_length,
        spec.chat_template_kwargs,
        engine.options,
        reasoning_effort=spec.reasoning_effort,
    )
    record = ModelRecord(
        **spec.shaping_values(),
        commit=commit,
        adapter_commit=adapter_commit,
        population=shaping if planted else None,
        options={} if planted else shaping,
    )
    if spec.temperature is None and not engines.has_temperature(engine.name, source):
        if pins:
            pins.check_never_had_temperature(record)
        record = record.changed(temperature="none")
    if plugin:
        record = record.changed(plugin=f"{engine.name} {plugin.digest}")
    elif pins and backend.loads_weights and "dtype" in engine.options:
        record = recognising.with_dtype(pins.catalog, record, engine.options["dtype"])
    record = record.changed(**without_unset({"price": spec.price}))
    identity = record.identity()
    if not (backend.loads_weights or planted or plugin):
        record = record.changed(engine=engine.name, **without_unset({"first_label": first_label}))
        identity |= without_unset({"label": spec.label})  # A study may have two servers' models of one name.
    return Model(default_label(spec), engine.name, source, spec.max_tokens, identity, record)


def _function_as_model(spec: ModelSpec, function: UserFunction, engine: EngineSpec) -> Model:
    """A function is told no sampling setting and no limit. So none is logged, and a change of one costs it nothing."""
    version = spec.version or function.plugin.digest  # Without one, nobody has said which edits matter.
    source = ModelSource(
        spec.id, version, context_length=spec.context_length, options=engine.options, function=function
    )
    keys = {**spec.shaping_values(), **NEUTRAL_SAMPLING, "temperature": "none", "max_tokens": NO_LIMIT}
    keys |= {"function": str(function), "version": version}
    record = ModelRecord(**keys | without_unset({"price": spec.price}))
    return Model(default_label(spec), engine.name, source, spec.max_tokens, record.identity(), record)


def _edited_functions(models: Sequence[Model], catalog: Catalog) -> Iterator[str]:
    """A note for each function whose source is not the one that last replied under its `version`."""
    for model in models:
        engines_used = (run.engines.get(model.label, {}) for run in reversed(catalog.runs))
        last = next((used for used in engines_used if used.get("version") == model.record.version), None)
        if last and model.source.function and last.get("source") != model.source.function.plugin.digest:
            yield (
                f"{model.record.function} has been edited since it last replied. The replies of version "
                f"{model.record.version} are kept. If it now answers differently, give {model.label} a new `version`."
            )


def _first_labels(models: Sequence[Model], catalog: Catalog, study_id: str | None) -> dict[str, str]:
    served = {model.label: model for model in models if model.record.engine}
    hosts = {label: urlsplit(model.source.options.get("base_url", "")).netloc for label, model in served.items()}
    asked = [recognising.OnServer(label, model.record, hosts[label]) for label, model in served.items()]
    return recognising.first_labels(catalog, study_id, asked, lambda label: listed_root(served[label].source))


class Fetched(NamedTuple):
    name: str
    result: str
    """Where it is, or why it is not."""
    failed: bool = False


def fetch(study: Study, out: Path) -> Iterator[Fetched]:
    """Download each task, then each model, at the commit that the log has pinned. A failure does not stop the rest."""
    catalog = Catalog(out)
    for spec in study.tasks:
        try:
            files = _load_pinned(spec, catalog).files
            yield Fetched(spec.task_name, str(files[0] if len(files) == 1 else files[0].parent))
        except SteinerscaleError as error:
            yield Fetched(spec.task_name, str(error), failed=True)
    grid = build_grid(study, catalog, with_tasks=False)
    for model in dict.fromkeys([*grid.models, *grid.scoring_models]):
        if ENGINES.named(model.engine).simulated:
            continue
        try:
            if model in grid.unpinned:
                raise SteinerscaleError(grid.unpinned[model])
            yield Fetched(model.label, engines.fetch(model.engine, model.source))
        except SteinerscaleError as error:
            yield Fetched(model.label, str(error), failed=True)
