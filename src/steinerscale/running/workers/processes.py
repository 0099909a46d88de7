"""A worker process for each GPU or group of GPUs. One that crashes is started again, and none outlives the job."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait

from steinerscale.engines.base import ENGINES
from steinerscale.errors import LogError, SteinerscaleError
from steinerscale.plugin_loading import pickle_with_plugins
from steinerscale.running.workers.signals import GRACE_SECONDS, Stop
from steinerscale.running.workers.worker import Loaded, Report, Work
from steinerscale.terminal import note

RESTARTS = 3
"""How often each worker is started again before its model is given up."""


class _Worker:
    def __init__(self, assignment: Work, environment: Mapping[str, str], restarts: int = 0) -> None:
        self.assignment, self.environment, self.restarts = assignment, environment, restarts
        self.has_loaded = restarts > 0
        self.error: SteinerscaleError | None = None
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                # -P: a file in the user's folder must not stand in for a library.
                [sys.executable, "-P", "-m", "steinerscale.running.workers.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**ENGINES[assignment.engine].environment, **os.environ, **environment},
                # Its own group keeps Ctrl-C from the engine's processes, and lets us end them all together.
                process_group=0,
            )

    def assign(self) -> None:
        with suppress(OSError):  # It has died already, which `_poll_workers` reports.
            self.connection.send_bytes(pickle_with_plugins(self.assignment))

    def messages(self) -> Iterator[Report]:
        """The reports that have arrived. An error is kept in `self.error` instead, until the process has ended."""
        with suppress(EOFError, OSError):
            while self.connection.poll():
                message = self.connection.recv()
                self.has_loaded |= isinstance(message, Loaded)
                if isinstance(message, SteinerscaleError):
                    self.error = message
                else:
                    yield message

    @property
    def may_restart(self) -> bool:
        """False if the model never loaded, the log cannot be written, or the restarts are used up."""
        return self.has_loaded and self.restarts < RESTARTS and not isinstance(self.error, LogError)

    def clean_up(self) -> None:
        """Kill what is left of its process group. Call once, as soon as it ends, before its pid can be reused."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.connection.close()


def supervise(
    assignments: Sequence[tuple[Work, Mapping[str, str]]],
    report: Callable[[Report], None],
    tick: Callable[[], None],
    stop: Stop,
) -> None:
    """Run each assignment in a fresh process with those environment variables, until all have ended."""
    running: list[_Worker] = []
    try:
        running.extend(_Worker(*given) for given in assignments)
        for worker in running:
            worker.assign()
        while running and not stop.requested():
            _poll_workers(running, report, restarting=lambda: not stop.requested())
            tick()
    except BaseException:
        _stop_workers(running, lambda message: None)
        raise
    _stop_workers(running, report)


def _poll_workers(running: list[_Worker], report: Callable[[Report], None], restarting: Callable[[], bool]) -> None:
    """Wait a moment, pass on what the workers say, and remove or replace those that have ended."""
    if wait([worker.connection for worker in running], 0.25):
        time.sleep(0.02)  # A closed connection is always readable.
    for worker in list(running):
        status = worker.process.poll()
        for message in worker.messages():
            report(message)
        if status is None:
            continue
        running.remove(worker)
        worker.clean_up()
        error = worker.error or (SteinerscaleError(_describe_exit(status)) if status else None)
        if error and worker.may_restart and restarting():
            # The new worker finds in the log what is left of the assignment.
            note(f"{worker.assignment.model.label}: {error}\nStarting it again ({worker.restarts + 1} of {RESTARTS}).")
            running.append(_Worker(worker.assignment, worker.environment, worker.restarts + 1))
            running[-1].assign()
        elif error:
            report(error)


def _stop_workers(running: list[_Worker], report: Callable[[Report], None]) -> None:
    """Ask all to stop, let them write what has finished, and leave nothing running."""
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in running:
        worker.process.terminate()
    try:
        while running and time.monotonic() < deadline:
            _poll_workers(running, report, restarting=lambda: False)
    finally:
        for worker in running:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(0, deadline - time.monotonic()))
            worker.clean_up()


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "Its process was killed, which usually means that the node or the job ran out of memory."
    how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
    return f"Its process {how}."
