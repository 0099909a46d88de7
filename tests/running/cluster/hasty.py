"""Jobs that write and merge hundreds of times faster than usual, forked from a process that has done the imports."""

import multiprocessing
import os
import signal
import sys
import threading

from steinerscale.logs import writing
from steinerscale.running.blocks import Shard
from steinerscale.running.job import run_study
from steinerscale.study import load_study

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "steinerscale.running.job",
        "steinerscale.engines.simulated",
        "scipy.cluster.hierarchy",
        "scipy.special",
        "pyarrow.dataset",
        "pyarrow.acero",
    ]
)


def start(study, logs, shard="0/1", die_at=None):
    """`die_at` is an audit event, a part of a thread's name, and the occurrence at which the job gets SIGKILL."""
    process = _FORKS.Process(target=_run, args=(study, logs, shard, die_at), daemon=True)
    process.start()
    return process


def _run(study, logs, shard, die_at):
    writing.FLUSH_SECONDS, writing.MIN_FILES_TO_MERGE = 0.02, 2
    if die_at:
        fatal, thread, left = die_at

        def watch(event, arguments):
            nonlocal left
            # Deleting a temporary file that has been renamed does nothing.
            if event == fatal and thread in threading.current_thread().name and ".parquet" in str(arguments):
                left -= 1
                if not left:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
    sys.exit(run_study(load_study(study), logs, Shard.parse(shard)).exit_status)
