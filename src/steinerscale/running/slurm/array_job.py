"""The program of each job in a Slurm array: it runs its shard, and requeues itself if it was cut short."""

import os
import re
import subprocess
import sys
from pathlib import Path

from steinerscale import __version__
from steinerscale.errors import SteinerscaleError
from steinerscale.plugin_loading import unpickle_with_plugins
from steinerscale.running.blocks import Shard
from steinerscale.running.job import run_queued
from steinerscale.running.outcome import Outcome, closing_summary
from steinerscale.running.slurm.script import gpus_per_job
from steinerscale.running.workers import TIME_UP, Stop
from steinerscale.terminal import note, say

_SCONTROL_SECONDS = 20


def run_shard(version: str, frozen: str) -> int:
    """Run this job's shard of the pickled study at `frozen`. Returns the exit status that `steinerscale run` would."""
    try:
        if version != __version__:
            raise SteinerscaleError(
                f"steinerscale {version} submitted this job, and this is {__version__}. Submit again."
            )
        grid, out = unpickle_with_plugins(Path(frozen).read_bytes())
        shards = grid.study.slurm.shards
        shard = Shard(int(os.environ["SLURM_ARRAY_TASK_ID"]) if shards > 1 else 0, shards)
        with Stop():  # A second signal must not end the job before it has been requeued.
            # With GPUs `auto` is vLLM, so that a job on a faulty node fails instead of crawling on its CPU.
            outcome = run_queued(grid, out, shard, has_gpu=gpus_per_job(grid.study) > 0 or None)
            for line in closing_summary(outcome, out, simulated=grid.study.engine.simulated):
                say(line)
            if outcome.signal:
                _requeue_if_cut_short(outcome)
    except (SteinerscaleError, OSError) as error:
        note(f"error: {error}")
        return 1
    return outcome.exit_status


def _requeue_if_cut_short(outcome: Outcome) -> None:
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    # The last job of an array has the array's own id, which would name them all.
    job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]
    # Pre-emption and scancel send the same signal, and a cancelled job must stay cancelled.
    shown = _scontrol("show", "job", job)
    if re.search(r"^\s*JobState=CANCELLED", shown, re.MULTILINE):
        return
    if re.search(r"\bPreemptTime=\d", shown):
        cause = "was pre-empted"
    elif outcome.signal != TIME_UP:
        return
    elif outcome.generated or outcome.scored:
        cause = "reached its time limit"
    else:
        raise SteinerscaleError("The time ran out before anything was generated. Raise `slurm.time` and submit again.")
    say(f"Job {job} {cause}, and goes back into the queue.")
    _scontrol("requeue", job)


def _scontrol(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["scontrol", *arguments], capture_output=True, text=True, errors="replace", timeout=_SCONTROL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise SteinerscaleError(f"`scontrol {arguments[0]}` did not answer. Submit the study again to go on.") from None
    if done.returncode:
        raise SteinerscaleError(f"`scontrol {arguments[0]}` failed ({done.stderr.strip()}). Submit again to go on.")
    return done.stdout


if __name__ == "__main__":
    sys.exit(run_shard(*sys.argv[1:]))
