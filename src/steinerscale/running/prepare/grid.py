"""A study's grid for one log: with pinned models, the log's ids for its settings, and for its items."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from steinerscale.errors import SteinerscaleError
from steinerscale.grading.patterns import PATTERNS_VERSION
from steinerscale.logs.catalog import Catalog
from steinerscale.models import Model, default_label
from steinerscale.running.prepare.logged_settings import with_logged_ids
from steinerscale.running.prepare.matching import load_pinned, logged_study, study_id, with_logged_items
from steinerscale.running.prepare.models import Pins, edited_functions, first_labels, resolve_model
from steinerscale.settings import ConditionSetting
from steinerscale.spec_types import ModelSpec
from steinerscale.study.expansion import expand_study
from steinerscale.study.grid import Grid
from steinerscale.study.spec import Study


@contextmanager
def _collection_paused() -> Iterator[None]:
    """For code that builds many objects and keeps them, such as a task's items. It is also a decorator.

    Each search walks every live object, those of pandas too, which can double the time of such code.
    """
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
    """Load the tasks and templates, pin the models, and take the ids of logged settings that mean the same."""
    pins, known_as = Pins(catalog), logged_study(study, catalog)
    tasks = tuple(load_pinned(spec, catalog, study.limit) for spec in study.tasks if with_tasks)
    patterns = _patterns_version(catalog)
    unpinned: dict[Model, str] = {}

    def without_pin(spec: ModelSpec) -> Model:
        return resolve_model(spec, study.engine, None)

    def with_pin(spec: ModelSpec) -> Model:
        try:
            return resolve_model(spec, study.engine, pins, relabelled.get(default_label(spec)))
        except SteinerscaleError as error:
            unpinned[model := without_pin(spec)] = str(error)
            return model

    # A study that is too large is refused before its models are pinned, which may need the network.
    relabelled = first_labels(expand_study(study, tasks, without_pin, patterns).models, catalog, known_as)
    grid = replace(expand_study(study, tasks, with_pin, patterns), unpinned=unpinned)
    grid = with_logged_ids(grid, catalog, known_as)
    grid = replace(grid, notes=(*grid.notes, *edited_functions(grid.models, catalog)))
    return with_logged_items(replace(grid, study_id=known_as or study_id(grid, catalog)), catalog)


def _patterns_version(catalog: Catalog) -> int:
    """The version of the enforced answer patterns to use: the one that the log began with, so that none are mixed."""
    conditions = (setting for setting in catalog.declared if isinstance(setting, ConditionSetting))
    return next((condition.patterns for condition in conditions if condition.enforce_format), PATTERNS_VERSION)
