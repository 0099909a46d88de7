"""Checking a study once, freezing it, and queueing a Slurm job for each shard."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from steinerscale import engines
from steinerscale.atomic_files import atomic_file
from steinerscale.engines.base import ENGINES
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.models import Model
from steinerscale.plugin_loading import pickle_with_plugins
from steinerscale.privacy import private_texts, redact
from steinerscale.running.blocks import Shard, blocks_of
from steinerscale.running.prepare.checks import check_models, check_templates
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.prepare.listing import grade_for, is_news, list_study, new_id
from steinerscale.running.resuming import Backlog
from steinerscale.running.scoring_pass import check_scorers, pass_for_study, refuse_unpinned_scorers
from steinerscale.running.slurm.script import FROZEN_STUDY, gpus_per_job, memory_per_job, script_text
from steinerscale.study.grid import Grid
from steinerscale.study.spec import Study
from steinerscale.terminal import note

_FINDS_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


class Submission(NamedTuple):
    planned: int
    missing: int
    job: str | None = None
    """Slurm's id of the job or array. None when there was nothing to do."""
    folder: Path | None = None
    missing_scores: int = 0
    """Counted only where no generation is missing."""


def batch_script(study: Study, jobs: Path) -> str:
    return script_text(study, jobs.absolute() / new_id(), memory_per_job(study))


def submit(study: Study, out: Path, jobs: Path) -> Submission:
    if not shutil.which("sbatch"):
        raise SteinerscaleError(
            "There is no `sbatch` here. Submit from a login node of the cluster. --dry-run prints the script, and "
            "`steinerscale run --shard I/K` works under any scheduler."
        )
    folder = jobs.absolute() / new_id()
    script = script_text(study, folder, memory_per_job(study))
    log = Log(out.absolute(), must_exist=False)
    grid = build_grid(study, log.catalog)
    check_templates(grid)
    refuse_unpinned_scorers(grid)
    backlog = Backlog(grid, log, Shard())
    missing = backlog.missing
    _check(grid, [model for model in grid.models if missing[model]])
    for remark in chain(*(task.notes for task in grid.tasks), backlog.raised_limit_notes()):
        note(remark)
    result = Submission(backlog.planned, missing.total())
    record = list_study(grid, log.catalog, Shard(0, study.slurm.shards), missing=result.missing)
    if not result.missing:
        if is_news(record, log.catalog):
            record.state = "finished"
            record.save(log.root)
        grade_for(record, log, adding=False)
        if grid.every_scorer:
            result = result._replace(missing_scores=sum(map(len, pass_for_study(grid, log.root, Shard()).lacking)))
        if not result.missing_scores:
            return result
    check_scorers(grid, has_gpu=gpus_per_job(study) > 0)
    _fetch(grid, grid.scoring_models)
    # The items, templates, plugins and commits as they are now, whatever happens to their files while the jobs wait.
    folder.mkdir(0o700, parents=True)  # The study and the script must hold whatever keys the jobs need.
    with atomic_file(folder / FROZEN_STUDY) as file:
        file.write(pickle_with_plugins((grid, log.root)))
    record.state = "submitted"
    record.save(log.root)
    try:
        grade_for(record, log, adding=True)
        return result._replace(job=_queue(study, script, folder), folder=folder)
    except SteinerscaleError as error:
        record.path(log.root).unlink()
        raise SteinerscaleError(redact(str(error), private_texts(study.slurm.model_dump()))) from None


def _check(grid: Grid, models: list[Model]) -> None:
    """Check the study and download its models now, so that no job fails on them after its wait in the queue."""
    study, gpus = grid.study, gpus_per_job(grid.study)
    _refuse(grid.unpinned)
    blocks = max(len(blocks_of(grid, task)) for task in grid.tasks) + len(grid.tasks) * len(grid.teams) - 1
    if study.slurm.shards > blocks:
        raise SteinerscaleError(f"The study has work for {blocks:,} jobs at most. Lower `slurm.shards`.")
    _refuse(check_models(grid, models, has_gpu=gpus > 0).failed)
    _fetch(grid, models)


def _fetch(grid: Grid, models: Sequence[Model]) -> None:
    gpus = gpus_per_job(grid.study)
    local = [model for model in models if ENGINES.named(model.engine).loads_weights]
    for model in local:
        if 0 < gpus < model.source.gpus:
            _refuse({model: f"It needs {model.source.gpus} GPUs, but the `slurm` section gives each job {gpus}."})
    for model in local:
        engines.fetch(model.engine, model.source)


def _refuse(failed: dict[Model, str]) -> None:
    if failed:
        causes = "\n".join(f"{model.label}: {cause}" for model, cause in failed.items())
        raise SteinerscaleError(f"{causes}\nNothing was submitted.")


def _queue(study: Study, script: str, folder: Path) -> str:
    """Queue the script, and return the job's id."""
    try:
        return _sbatch(script, folder)
    except SteinerscaleError as refusal:
        memory = memory_per_job(study)
        if memory == study.slurm.mem or not re.search(r"(?i)\bmem(ory)?\b", str(refusal)):
            raise
    # Some clusters have smaller nodes, and some take no request for memory at all.
    note(f"Slurm refused the default of {memory} of memory, so each job gets the cluster's own. `slurm.mem` sets it.")
    return _sbatch(script_text(study, folder, None), folder)


def _sbatch(script: str, folder: Path) -> str:
    path = folder / "job.sh"
    with atomic_file(path) as file:
        file.write(script.encode())
    environment = dict(os.environ)
    if "SLURM_JOB_ID" in environment:  # Submitted from inside a job, whose limits the new ones would inherit.
        environment = {k: v for k, v in environment.items() if not k.startswith("SLURM_") or k in _FINDS_THE_CLUSTER}
    done = subprocess.run(["sbatch", str(path)], env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode or not (job := re.search(r"job (\d+)", done.stdout)):
        complaint = " ".join(f"{done.stderr} {done.stdout}".split())
        raise SteinerscaleError(f"Slurm refused the job: {complaint}\nCheck the study's `slurm` section.")
    return job[1]
