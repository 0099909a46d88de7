"""Which logged study, questions and models a study's own are.

- A study is known by its `name`, or else by its file, which may be renamed, or be moved together with the log.
- A question is known by what a model was shown of it, whatever its id, its reference or its task.
- A server's model is known by its label. Under a new label, it is known by the weights that its server lists.
- A model runs in one `dtype`. Stating another makes it a new model, unless an earlier release began it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain, count, product
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.hashing import fingerprint, text_hash
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.logs.reruns.results import StudyTask
from steinerscale.logs.reruns.reuse import templates_of
from steinerscale.logs.runs import RunRecord, loaded_dtype
from steinerscale.logs.schema import item_id
from steinerscale.logs.upgrade import is_known_by_name_alone
from steinerscale.privacy import without_secrets
from steinerscale.served_model import ServedModel
from steinerscale.settings import ModelRecord, Setting, TemplateSources, speakers
from steinerscale.terminal import note

# Closest first, so that each copy of a repeated question stays with its own replies.
_LIKENESSES: tuple[Callable[[Item], Hashable], ...] = (
    lambda item: (item.content, item.reference, item.id),
    lambda item: (item.content, item.reference),
    lambda item: item.content,
)
_DTYPES = {name: name for name in ("float32", "bfloat16", "float16")} | {"float": "float32", "half": "float16"}
"""By its spelling in a study, each `dtype` as a job records it."""


def logged_study(catalog: Catalog, name: str, file: Path, models: Collection[str]) -> str | None:
    """The id of a study without a `name` of its own: that of the study whose file was where this one is.

    That is the same path or, since projects are moved and copied with their logs, the same path from the log.
    """

    def moved_with_log(record: RunRecord) -> bool:
        # If its file is still there, the log may have left it, or have been copied to someone with their own study.
        mixed = [seat["model"] for mix in record.study["mixes"].values() for seat in mix]
        shares_a_model = any(model["id"] in models for model in (*record.study["models"], *mixed))
        return is_gone(record.study_file) or (shares_a_model and not is_gone(record.log_folder))

    last, from_log = _last_places(catalog), path_from_log(file, catalog)
    found = [record for record in last if record.study_file == str(file)]
    found = found or [record for record in last if record.study_from_log == from_log and moved_with_log(record)]
    if len({record.study_file for record in found}) > 1:
        names = " or ".join(f"--set name={quote(record.study_id)}" for record in found)
        raise SteinerscaleError(
            f"The log holds several studies whose file was {from_log} from their logs, and {file} could be any of "
            f"them. Say which, with {names}, or give it a `name` of its own."
        )
    if found:
        return found[-1].study_id
    named = [record for record in catalog.runs if record.study_id == name]
    return name if named and all(map(is_known_by_name_alone, named)) else None


def new_study_id(catalog: Catalog, file: str, lists_the_same: Callable[[RunRecord], bool]) -> str:
    """The id for a study that `logged_study` does not find: a new one, unless only its file's name is new."""
    for record in reversed(_last_places(catalog)):
        if is_gone(record.study_file) and lists_the_same(record):
            return record.study_id
    taken = {record.study_id for record in catalog.runs}
    candidates = chain([file], (f"{file}~{number}" for number in count(2)))
    return next(id for id in candidates if id not in taken)


def path_from_log(file: Path, catalog: Catalog) -> str:
    return os.path.relpath(file, catalog.root.resolve())


def _last_places(catalog: Catalog) -> list[RunRecord]:
    """The last record of each study that is known by its file, oldest first."""
    last = {record.study_id: record for record in catalog.runs if record.study_file and not record.queued}
    return sorted(last.values(), key=lambda record: record.started)


def is_gone(path: str | None) -> bool:
    """Whether a path no longer exists. A colleague's file that we may not see is not gone."""
    try:
        os.stat(path or ".")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


class LoggedQuestions:
    """Gives one study's items the `item_id` that their questions have in the log, a task at a time."""

    def __init__(
        self,
        catalog: Catalog,
        study_id: str,
        settings: Iterable[Setting],
        columns_read: Callable[[TemplateSources], Iterable[str]],
    ) -> None:
        """`columns_read` gives the columns of a task's file that a template reads, which are part of the question."""

        def columns_of(settings: Iterable[Setting]) -> set[str]:
            templates = filter(None, (template for setting in settings for template in templates_of(setting)))
            return {name for template in templates for name in columns_read(template)}

        def columns_in(record: RunRecord) -> set[str]:
            return columns_of(setting for id in record.setting_ids() for setting in catalog.versions.get(id, ()))

        self._known = catalog.known_items()
        own_runs = (run for run in catalog.runs if run.study_id == study_id)
        self._columns = columns_of(settings).union(*map(columns_in, own_runs))
        self._shown: dict[int, dict[str, object]] = defaultdict(dict)
        """By `item_id`: its values in those of the study's columns that some run has shown to a model."""
        for record in catalog.runs:
            shown = self._columns & columns_in(record) if self._columns else set()
            if shown:
                versions = {version for task in record.tasks.values() for version in task.versions}
                self._note_shown((catalog.item_versions[key] for key in versions & catalog.item_versions.keys()), shown)

    def _note_shown(self, items: Iterable[tuple[int, Item]], columns: Collection[str]) -> None:
        for key, item in items:
            self._shown[key] |= {name: item.column(name) for name in columns}

    def item_ids(
        self, task: str, items: Sequence[Item], asked: Sequence[Item], earlier: StudyTask | None
    ) -> dict[str, int]:
        """By id, the `item_id` of all a task's `items`. Those that it has `asked` for are known to later tasks."""
        own = [earlier.items_of(listing).items() for listing in earlier.listings] if earlier else []
        # A question that has steps is asked in more ways than the same one without, so they are kept apart.
        chains = {item.content for item in items if item.steps}
        others = [(key, item) for key, item in self._known if bool(item.steps) == (item.content in chains)]
        found: dict[str, int] = {}
        taken: set[int] = set()
        for pool, likeness in product([*own, others], _LIKENESSES):
            if len(found) == len(items):
                break
            free: dict[Hashable, list[int]] = defaultdict(list)
            for key, item in pool:
                if key not in taken:
                    free[likeness(item)].append(key)
            for item in items:
                if free and item.id not in found:
                    for key in free.get(likeness(item), ()):
                        if key not in taken and self._was_shown_as(key, item):
                            found[item.id] = key
                            taken.add(key)
                            break
        taken = {key for key, _ in self._known}
        for item in items:
            if item.id not in found:
                # A new id is the same in every log, unless another copy of the question has it.
                key = item_id(task, item)
                while key in taken:
                    key = text_hash(str(key))
                found[item.id] = key
        listed = [(found[item.id], item) for item in asked]
        self._known += listed
        self._note_shown(listed, self._columns)
        return found

    def _was_shown_as(self, key: int, item: Item) -> bool:
        return all(item.column(name) == value for name, value in self._shown.get(key, {}).items())


class OnServer(NamedTuple):
    """A model on a server, as a study or a logged run has it."""

    label: str
    record: ModelRecord
    host: str | None

    @property
    def name(self) -> str:
        return self.record.served_name(self.label)


def first_labels(
    catalog: Catalog, study_id: str | None, models: Sequence[OnServer], listed_weights: Callable[[str], str]
) -> dict[str, str]:
    """By label: the `served_name` that each of a study's served models has in the log, where that is not its label.

    A label that the log has met stands for the same model as then. A new one stands for a logged model of the same
    id and settings if its server lists the same weights or, where a server lists none, is at the same address.
    `listed_weights` asks the server of the model that has a label.
    """
    if not models:
        return {}
    logged: dict[str, list[OnServer]] = defaultdict(list)
    # The study's own first, since a log that was merged in may have another model of its label. Then the latest.
    for run in sorted(catalog.runs, key=lambda run: (run.study_id != study_id, -run.started)):
        for label, record in (model for setting in catalog.settings_of(run) for model in speakers(setting)):
            engine = run.engines.get(label, {})
            if record.engine or engine.get("engine") == "server":
                logged[_likeness(record)].append(OnServer(label, record, engine.get("device")))
    names: dict[str, str] = {}
    for likeness in dict.fromkeys(_likeness(model.record) for model in models):
        alike = {model.label: model for model in models if _likeness(model.record) == likeness}
        own: dict[str, str] = {}
        for earlier in logged[likeness]:
            if earlier.label in alike and earlier.name not in own.values():
                own.setdefault(earlier.label, earlier.name)
        for label, model in alike.items():
            if label not in own:
                free = [earlier for earlier in logged[likeness] if earlier.name not in own.values()]
                name = _relabelled(catalog, model, free, listed_weights) or model.name
                while name in own.values():  # Its label was the first of another of the study's models.
                    name += " again"
                own[label] = name
        names |= {label: name for label, name in own.items() if name != alike[label].name}
    return names


def _likeness(record: ModelRecord) -> str:
    """A fingerprint of what the study says of a model, but for its token limits."""
    stated = record.stated("max_tokens", "peer_tokens", "commit", "adapter_commit")
    return fingerprint(ModelRecord(**without_secrets(stated)).identity())


def _relabelled(
    catalog: Catalog, model: OnServer, logged: Sequence[OnServer], listed_weights: Callable[[str], str]
) -> str | None:
    """The `served_name` of the one among the logged models that this is, if it is any."""
    if not logged:
        return None
    labels = {earlier.name: earlier.label for earlier in reversed(logged)}
    weights = _logged_weights(catalog, model.record)
    log_has_weights = any(weights[name] for name in labels)
    listed = listed_weights(model.label) if log_has_weights else ""
    if log_has_weights and not listed:
        raise SteinerscaleError(
            f"{model.label} may be the model that the log has as {' or '.join(labels.values())}, but the server at "
            f"{model.host} does not say which weights it has. Start the server, keep the old label, or give this model "
            "a `version` of its own."
        )
    here = {earlier.name for earlier in logged if earlier.host == model.host}
    same = [name for name in labels if listed in weights[name] or (name in here and not weights[name])]
    if len(same) > 1:
        raise SteinerscaleError(
            f"{model.label} could be either of the models that the log has as {labels[same[0]]} and {labels[same[1]]}. "
            "List the other one in the study too, or give this one a `version` of its own."
        )
    if same:
        note(f"{model.label} is the model that the log has as {labels[same[0]]}. If it is not, give it a `version`.")
    return next(iter(same), None)


def _logged_weights(catalog: Catalog, model: ModelRecord) -> dict[str, set[str]]:
    """By `served_name`: the weights that servers listed for the logged models that are like this one."""
    log = Log(catalog.root, must_exist=False)
    weights: dict[str, set[str]] = defaultdict(set)
    for team in log.cells.teams.values():
        for speaker, names in log.served_as(team).items():
            id, position = (speaker, 0) if isinstance(speaker, str) else (team.id, speaker)
            label, record = speakers(log.catalog.versions[id][0])[position]
            if _likeness(record) == _likeness(model):
                weights[record.served_name(label)] |= {ServedModel.parse(name).root for name in names} - {""}
    return weights


def with_dtype(catalog: Catalog, model: ModelRecord, option: object) -> ModelRecord:
    """The model, with its `dtype` option among those that shape its replies if the log has it in another dtype.

    The first dtype is no part of an id, so a study can state the one that `auto` has chosen and keep its replies.
    """
    stated = _DTYPES.get(str(option))
    if not stated:
        return model
    variant, logged = model.changed(options=model.options | {"dtype": stated}), catalog.dtypes_of(model)
    if catalog.dtypes_of(variant):
        return variant
    if not logged or stated in logged:
        return model
    if not catalog.may_mix_dtypes(model):
        return variant
    note(
        f"warning: {model.id} has `dtype: {stated}`, but its logged replies are in {' and '.join(logged)}. They are "
        "kept, because an earlier release began them. For new cells, give the model a `version`."
    )
    return model


def check_loaded_dtype(root: Path, model: ModelRecord, option: object, provenance: Mapping[str, str]) -> None:
    """Raise if an engine has loaded a model in another dtype than its `dtype` option or its logged replies have."""
    loaded, stated = loaded_dtype(provenance), _DTYPES.get(str(option))
    if not loaded:
        return
    catalog = Catalog(root)  # The log is read again, since shards start together and may be on unlike machines.
    logged, may_mix = catalog.dtypes_of(model), catalog.may_mix_dtypes(model)
    if may_mix and (stated or loaded in logged):
        if others := [dtype for dtype in logged if dtype != loaded]:
            note(f"warning: {model.id} now runs in {loaded}, and results mix that with its replies in {others[0]}.")
    elif stated and stated != loaded:
        raise SteinerscaleError(f"It has `dtype: {stated}`, but its engine loaded it in {loaded}. State that one.")
    elif logged and loaded not in logged:
        if may_mix:
            otherwise = f"With `dtype: {loaded}` its results mix the two, as an earlier release allowed."
        elif stated:  # Another job, or another of the study's entries for these weights, has loaded them first.
            otherwise = "Or run the study again as it is, and the model gets new cells."
        else:
            otherwise = f"With `dtype: {loaded}` it gets new cells."
        raise SteinerscaleError(
            f"It was loaded in {loaded}, but the log has run it in {logged[0]}, and a cell has one dtype. To go on, "
            f"give it `options: {{dtype: {logged[0]}}}`. {otherwise}"
        )
