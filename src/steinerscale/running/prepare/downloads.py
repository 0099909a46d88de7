"""Downloading what a study needs, for nodes that have no network."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from steinerscale import engines
from steinerscale.engines.base import ENGINES
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.catalog import Catalog
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.prepare.matching import load_pinned
from steinerscale.study.spec import Study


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
            files = load_pinned(spec, catalog).files
        except SteinerscaleError as error:
            yield Fetched(spec.task_name, str(error), failed=True)
        else:
            yield Fetched(spec.task_name, str(files[0] if len(files) == 1 else files[0].parent))
    grid = build_grid(study, catalog, with_tasks=False)
    for model in dict.fromkeys([*grid.models, *grid.scoring_models]):
        if ENGINES.named(model.engine).simulated:
            continue
        if model in grid.unpinned:
            yield Fetched(model.label, grid.unpinned[model], failed=True)
            continue
        try:
            yield Fetched(model.label, engines.fetch(model.engine, model.source))
        except SteinerscaleError as error:
            yield Fetched(model.label, str(error), failed=True)
