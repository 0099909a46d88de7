"""From a study's entry for a model to the exact weights that it stands for, or to the model that a server has."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from steinerscale import engines
from steinerscale.core import NEUTRAL_SAMPLING
from steinerscale.engines.base import ENGINES, ModelSource
from steinerscale.errors import SteinerscaleError
from steinerscale.functions import UserFunction
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.models import Model, default_label
from steinerscale.privacy import without_secrets
from steinerscale.served_model import ServedModel
from steinerscale.settings import NO_LIMIT, ModelRecord, speakers
from steinerscale.spec_types import EngineSpec, ModelSpec
from steinerscale.study.grid import Grid
from steinerscale.terminal import note


class Pins:
    """The commit of each Hub model: the one that the log first met, or else today's."""

    def __init__(self, catalog: Catalog) -> None:
        self._met: dict[tuple[str, str | None], list[str | None]] = defaultdict(list)
        self._records: list[ModelRecord] = []
        for setting in (*catalog.declared, *(scorer for run in catalog.runs for scorer in run.scorers)):
            for _, record in speakers(setting):
                self._records.append(record)
                if record.population is None and not (record.plugin or record.function):
                    self._met[record.id, record.revision].append(record.commit)
                    if record.adapter:
                        self._met[record.adapter, record.adapter_revision].append(record.adapter_commit)

    def check_never_had_temperature(self, record: ModelRecord) -> None:
        """Refuse to buy again, unasked, the replies that an earlier release logged under a temperature."""
        logged = {
            known.temperature
            for known in self._records
            if (known.id, known.options) == (record.id, record.options) and known.population is None
        }
        if None in logged and "none" not in logged:
            raise SteinerscaleError(
                "It ignores `temperature`, but the log has its replies under one. To go on with those, set "
                "the engine option `provider: generic`. To start afresh, set `temperature: none` on this model."
            )

    def commit(self, name: str, revision: str | None, engine: str) -> str | None:
        if ENGINES.origin(engine):
            return engines.pin(name, revision, engine)  # Nothing says that it could load an earlier version.
        loads_weights = ENGINES[engine].loads_weights
        if Path(name).is_absolute() and loads_weights:
            # A folder can be overwritten, so its digest is taken anew.
            if not Path(name).is_dir():
                raise SteinerscaleError(f"There is no model folder {name}.")
            return engines.pin(name, revision, engine)
        met = self._met[name, revision]
        # A server may leave a model unpinned, but weights that we load ourselves never are.
        if usable := [commit for commit in met if commit or not loads_weights]:
            return usable[0]
        met.append(engines.pin(name, revision, engine))
        return met[-1]


def resolve_model(spec: ModelSpec, engine: EngineSpec, pins: Pins | None, first_label: str | None = None) -> Model:
    """`engine` is the study's. Without `pins` the model is left unpinned: good for counting, but not for a log."""
    engine = engine.for_model(spec)
    function = UserFunction.find(spec.function, ("messages", "seed")) if spec.function else None
    if function and engine.name == "function":
        return _function_as_model(spec, function, engine)
    backend, plugin, options = ENGINES.named(engine.name), ENGINES.origin(engine.name), engine.options
    planted = backend.simulated and not plugin
    with ENGINES.blame(engine.name):
        shaping = backend.shaping_options(options)
    commit = adapter_commit = None
    if pins is not None and not planted:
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
        options,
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
        if pins is not None:
            pins.check_never_had_temperature(record)
        record = record.changed(temperature="none")
    if plugin:
        record = record.changed(plugin=f"{engine.name} {plugin.digest}")
    if spec.price:
        record = record.changed(price=spec.price)
    identity = record.identity()
    if not (backend.loads_weights or planted or plugin):
        record = record.changed(engine=engine.name)
        # A study may have two servers' models of one name. `first_labels` knows each again under a new label.
        identity |= without_unset({"label": spec.label})
        if first_label:
            record = record.changed(first_label=first_label)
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


def edited_functions(models: Sequence[Model], catalog: Catalog) -> Iterator[str]:
    """A note for each function whose source is not the one that last replied under its `version`."""
    for model in models:
        if not model.source.function:
            continue
        engines_used = (run.engines.get(model.label, {}) for run in reversed(catalog.runs))
        last = next((used for used in engines_used if used.get("version") == model.record.version), None)
        if last and last.get("source") != model.source.function.plugin.digest:
            yield (
                f"{model.record.function} has been edited since it last replied. The replies of version "
                f"{model.record.version} are kept. If it now answers differently, give {model.label} a new `version`."
            )


class _Served(NamedTuple):
    """A server's model, as a logged run had it."""

    label: str
    name: str
    """Its `served_name`."""
    likeness: str
    host: str | None


def first_labels(models: Sequence[Model], catalog: Catalog, study_id: str | None) -> dict[str, str]:
    """By label: the `served_name` that each of a study's served models has in the log, where that is not its label.

    A label that the log has met stands for the same model as then. A new one stands for a logged model of the same
    id and settings if its server lists the same weights or, where a server lists none, is at the same address.
    """
    served = {model.label: model for model in models if model.record.engine}
    logged = _logged_served(catalog, study_id) if served else []
    names: dict[str, str] = {}
    taken: set[tuple[str, str]] = set()
    for earlier in logged:
        model = served.get(earlier.label)
        is_free = earlier.label not in names and (earlier.likeness, earlier.name) not in taken
        if model and is_free and _likeness(model.record) == earlier.likeness:
            names[earlier.label] = earlier.name
            taken.add((earlier.likeness, earlier.name))
    for label, model in served.items():
        if label not in names:
            likeness = _likeness(model.record)
            free = [other for other in logged if other.likeness == likeness and (likeness, other.name) not in taken]
            names[label] = _relabelled(model, free, catalog) or model.record.served_name(label)
            while (likeness, names[label]) in taken:  # Its label was the first of another of the study's models.
                names[label] += " again"
            taken.add((likeness, names[label]))
    return {label: name for label, name in names.items() if name != served[label].record.served_name(label)}


def _logged_served(catalog: Catalog, study_id: str | None) -> list[_Served]:
    """The study's own first, since a log that was merged in may have another model of its label. Then the latest."""
    found: dict[_Served, None] = {}
    own_last = sorted(catalog.runs, key=lambda run: run.study_id == study_id)
    for run in reversed(own_last):
        for id in sorted(run.setting_ids() & catalog.versions.keys()):
            for label, record in speakers(catalog.described(id, run.settings.get(id))):
                engine = run.engines.get(label, {})
                if record.engine or engine.get("engine") == "server":
                    found[_Served(label, record.served_name(label), _likeness(record), engine.get("device"))] = None
    return list(found)


def _likeness(record: ModelRecord) -> str:
    """A fingerprint of what the study says of a model, but for its token limits."""
    stated = record.stated("max_tokens", "peer_tokens", "commit", "adapter_commit")
    return fingerprint(ModelRecord(**without_secrets(stated)).identity())


def _relabelled(model: Model, logged: Sequence[_Served], catalog: Catalog) -> str | None:
    """The `served_name` of the one among the logged models that this is, if it is any."""
    if not logged:
        return None
    roots = _logged_roots(model, catalog)
    labels = {other.name: other.label for other in reversed(logged)}
    host, listed = urlsplit(model.source.options.get("base_url", "")).netloc, None
    if any(roots[name] for name in labels) and not (listed := _listed_root(model)):
        raise SteinerscaleError(
            f"{model.label} may be the model that the log has as {' or '.join(labels.values())}, but the server at "
            f"{host} does not say which weights it has. Start the server, keep the old label, or give this model a "
            "`version` of its own."
        )
    here = {other.name for other in logged if other.host == host}
    same = [name for name in labels if (listed in roots[name] if roots[name] else name in here)]
    if len(same) > 1:
        raise SteinerscaleError(
            f"{model.label} could be either of the models that the log has as {labels[same[0]]} and {labels[same[1]]}. "
            "List the other one in the study too, or give this one a `version` of its own."
        )
    if same:
        note(f"{model.label} is the model that the log has as {labels[same[0]]}. If it is not, give it a `version`.")
    return next(iter(same), None)


def _listed_root(model: Model) -> str:
    if not find_spec("aiohttp"):
        return ""
    from steinerscale.engines.server.engine import listed_root

    return listed_root(model.source)


def _logged_roots(model: Model, catalog: Catalog) -> dict[str, set[str]]:
    """By `served_name`: the weights that servers listed for the logged models that are like this one."""
    log = Log(catalog.root, must_exist=False)
    roots: dict[str, set[str]] = defaultdict(set)
    for team in log.cells.teams.values():
        for speaker, names in log.served_as(team).items():
            setting = catalog.versions[speaker if isinstance(speaker, str) else team.id][0]
            label, record = speakers(setting)[0 if isinstance(speaker, str) else speaker]
            if _likeness(record) == _likeness(model.record):
                roots[record.served_name(label)].update(filter(None, (ServedModel.parse(name).root for name in names)))
    return roots


def served_source(grid: Grid, log: Log, model: Model) -> ModelSource:
    """The model's source, with its `dtype` in the log, or each `served_as` of its replies in the study's teams."""
    if ENGINES[model.engine].simulated:
        return model.source
    if ENGINES[model.engine].loads_weights:
        return replace(model.source, logged_dtype=next(iter(logged_dtypes(log.catalog, model)), None))
    judges = {protocol.setting.id: protocol.model for protocol in grid.protocols}
    names: set[str] = set()
    for team in grid.teams:
        if model in (*judges.values(), *(member.model for member in team.members)):
            for speaker, served in log.served_as(team.setting).items():
                if model is (judges.get(speaker) if isinstance(speaker, str) else team.model_of(speaker)):
                    names.update(served)
    return replace(model.source, served_as=frozenset(names))


def logged_dtypes(catalog: Catalog, model: Model) -> list[str]:
    """Each `dtype` in which the log's jobs have run this model's weights, the earliest first."""
    found: dict[str, None] = {}
    for run in catalog.runs:
        if run.id in catalog.hidden.runs:
            continue
        ids = sorted(run.setting_ids() & catalog.versions.keys())
        for setting in (*(catalog.described(id, run.settings.get(id)) for id in ids), *run.scorers):
            for label, record in speakers(setting):
                engine = run.engines.get(label, {})
                if engine.get("engine") in ("vllm", "transformers") and _weights(record) == _weights(model.record):
                    found[engine["dtype"]] = None
    return list(found)


def _weights(record: ModelRecord) -> tuple[object, ...]:
    return record.commit or record.id, record.adapter_commit, record.quantization, record.options


def check_served_models(grid: Grid, log: Log) -> None:
    """Refuse a server that lists another model than the log's, even if the study has nothing left to do."""
    for model in grid.models:
        if not ENGINES[model.engine].loads_weights and (source := served_source(grid, log, model)).served_as:
            engines.check_unchanged(model.engine, source)
    check_one_model_each(grid, log)


def check_one_model_each(grid: Grid, log: Log) -> None:
    """Refuse cells that have replies of two models, as from shards that met different servers at the same time."""
    for task in grid.tasks:
        for team in grid.teams:
            if mixed := log.mixed_models(task.name, team.setting, task.item_ids.values(), grid.study.model_dump()):
                raise SteinerscaleError(mixed)
