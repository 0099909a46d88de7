"""Running a model in a worker process on each GPU or group of GPUs, and stopping so that finished work is saved.

A worker that crashes is started again, and none outlives its job.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, NamedTuple, Self

from steinerscale import engines
from steinerscale.engines.base import ENGINES, Engine, ModelSource
from steinerscale.errors import CostLimitReached, LogError, SteinerscaleError, describe_exit
from steinerscale.logs.reruns.recognising import check_loaded_dtype
from steinerscale.models import Model
from steinerscale.plugin_loading import pickle_with_plugins, unpickle_with_plugins
from steinerscale.running.budget import Allowance, MeteredEngine, WorkerBudget
from steinerscale.running.outcome import ScoreTally, Tally
from steinerscale.terminal import note

TIME_UP = signal.SIGUSR2
"""What Slurm is asked to send shortly before a job's time limit."""
RESTARTS = 3
"""How often each worker is started again before its model is given up."""
REPORT_SECONDS = 0.5
_GRACE_SECONDS = 25
"""How long a stopped worker may take. Slurm kills what is left after 30, and rows are written within 10."""


class Stop:
    """A context manager that records Ctrl-C, SIGTERM and a closed terminal as a request to stop."""

    def __init__(self) -> None:
        self.signal: int | None = None
        """The first that came."""
        self._interrupting = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, TIME_UP):
                # Under nohup, a closed terminal must go on being ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Within this block a stop raises `KeyboardInterrupt`. For long steps with nothing to save, such as loading."""
        self._interrupting = True
        try:
            if self.signal:
                raise KeyboardInterrupt
            yield
        finally:
            self._interrupting = False

    def _handle(self, number: int, frame: object) -> None:
        self.signal = self.signal or number
        if self._interrupting:
            self._interrupting = False
            raise KeyboardInterrupt


class Loaded(NamedTuple):
    """A worker's word that its engine is ready."""

    provenance: dict[str, str]
    capacity: int


Message = Loaded | Tally | ScoreTally | SteinerscaleError
Report = Callable[[Message], None]
Share = Callable[["Assignment", Report, Stop], None]
"""A function that does one worker's part of the generating or the scoring. It must pickle."""


@dataclass(frozen=True)
class Assignment:
    """All that a worker is given."""

    share: Share
    model: Model
    engine: str
    """The model's, with `auto` settled."""
    root: Path
    run: str
    allowance: Allowance | None

    @contextmanager
    def loaded_engine(self, source: ModelSource, longest: int, report: Report) -> Iterator[Engine]:
        """The model, with room for `longest` tokens. If it has a price, it is held to the study's `max_cost`."""
        backend, budget = ENGINES[self.engine], None
        if backend.loads_weights:
            engines.check_unchanged(self.engine, source)
        with ExitStack() as stack:
            if self.allowance and self.model.record.price:
                budget = WorkerBudget(self.allowance, self.run, self.model.label, self.model.record)
                stack.callback(budget.close)
            if backend.meters_cost:
                source = replace(source, budget=budget)
            engine = stack.enter_context(closing(engines.open_engine(self.engine, source, longest=longest)))
            check_loaded_dtype(self.root, self.model.record, source.options.get("dtype"), engine.provenance)
            report(Loaded(dict(engine.provenance), engine.capacity))
            yield MeteredEngine(engine, budget) if budget and not backend.meters_cost else engine


def work(assignment: Assignment, report: Report, stop: Stop) -> None:
    """Do an assignment in this process. An error that ends it is reported, so that the other models can go on."""
    try:
        with suppress(KeyboardInterrupt):
            assignment.share(assignment, report, stop)
    except SteinerscaleError as error:
        report(error)


def worker_main() -> None:
    """The program of a worker process. Its argument is its end of the connection to the job."""
    connection = Connection(int(sys.argv[1]))

    def report(message: Message) -> None:
        with suppress(OSError):  # The job is gone. What has finished must still be written.
            connection.send(message)

    def stop_with_the_job() -> None:
        # Nothing is ever written to our input: it ends when the job does, however that dies.
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)

    with Stop() as stop:
        # It is the job's to act on. The engine's processes inherit this, and would otherwise die of it.
        signal.signal(TIME_UP, signal.SIG_IGN)
        try:
            assignment = unpickle_with_plugins(connection.recv_bytes())
        except (EOFError, OSError):
            return
        except SteinerscaleError as error:
            report(error)
            return
        threading.Thread(target=stop_with_the_job, daemon=True).start()
        work(assignment, report, stop)


class _Worker:
    """A worker process, as its job sees it."""

    def __init__(self, assignment: Assignment, environment: Mapping[str, str], restarts: int = 0) -> None:
        self.assignment, self.environment, self.restarts = assignment, environment, restarts
        self._has_loaded = restarts > 0
        self.error: SteinerscaleError | None = None
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                # -P: a file in the user's folder must not stand in for a library.
                [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.worker_main()", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**ENGINES[assignment.engine].environment, **os.environ, **environment},
                # Its own group keeps Ctrl-C from the engine's processes, and lets us end them all together.
                process_group=0,
            )

    def assign(self) -> None:
        with suppress(OSError):  # It has died already, which `_poll` reports.
            self.connection.send_bytes(pickle_with_plugins(self.assignment))

    def messages(self) -> Iterator[Message]:
        """Those that have arrived. An error is kept in `self.error` instead, until the process has ended."""
        with suppress(EOFError, OSError):
            while self.connection.poll():
                message = self.connection.recv()
                self._has_loaded |= isinstance(message, Loaded)
                if isinstance(message, SteinerscaleError):
                    self.error = message
                else:
                    yield message

    @property
    def may_restart(self) -> bool:
        would_recur = not self._has_loaded or isinstance(self.error, LogError | CostLimitReached)
        return self.restarts < RESTARTS and not would_recur

    def clean_up(self) -> None:
        """Kill what is left of its process group. Call once, as soon as it ends, before its pid can be reused."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.connection.close()


def supervise(
    assignments: Sequence[tuple[Assignment, Mapping[str, str]]], report: Report, tick: Callable[[], None], stop: Stop
) -> None:
    """Run each assignment in a fresh process with those environment variables, until all have ended."""
    running: list[_Worker] = []
    try:
        running.extend(_Worker(*given) for given in assignments)
        for worker in running:
            worker.assign()
        while running and not stop.signal:
            for worker, error in _poll(running, report):
                if worker.may_restart and not stop.signal:
                    # The new worker finds in the log what is left of the assignment.
                    label, restarts = worker.assignment.model.label, worker.restarts + 1
                    note(f"{label}: {error}\nStarting it again ({restarts} of {RESTARTS}).")
                    running.append(_Worker(worker.assignment, worker.environment, restarts))
                    running[-1].assign()
                else:
                    report(error)
            tick()
    except BaseException:
        _stop_workers(running, lambda message: None)
        raise
    _stop_workers(running, report)


def _poll(running: list[_Worker], report: Report) -> Iterator[tuple[_Worker, SteinerscaleError]]:
    """Wait a moment, pass on what the workers say, and remove those that have ended. Yields those that failed."""
    if wait([worker.connection for worker in running], 0.25):
        time.sleep(0.02)  # A closed connection is always readable.
    for worker in list(running):
        status = worker.process.poll()
        for message in worker.messages():
            report(message)
        if status is not None:
            running.remove(worker)
            worker.clean_up()
            if worker.error or status:
                yield worker, worker.error or SteinerscaleError(describe_exit(status))


def _stop_workers(running: list[_Worker], report: Report) -> None:
    """Ask all to stop, let them write what has finished, and leave nothing running."""
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in running:
        worker.process.terminate()
    try:
        while running and time.monotonic() < deadline:
            for _, error in _poll(running, report):
                report(error)
    finally:
        for worker in running:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(0, deadline - time.monotonic()))
            worker.clean_up()
