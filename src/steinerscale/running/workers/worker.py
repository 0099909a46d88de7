"""Loading one model and doing its share of the work. Run as a module, this is a worker process."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, Protocol

from steinerscale import engines
from steinerscale.engines.base import ENGINES, Engine, ModelSource
from steinerscale.errors import ContextTooShort, CostLimitReached, SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.logs.storage.writing import LogWriter
from steinerscale.models import Model
from steinerscale.plugin_loading import unpickle_with_plugins
from steinerscale.running.budget import Allowance, MeteredEngine, WorkerBudget
from steinerscale.running.outcome import ScoreTally, Tally
from steinerscale.running.prepare.context_fit import ContextNeeds
from steinerscale.running.prepare.models import served_source
from steinerscale.running.scheduler import Scheduler
from steinerscale.running.survey import WorkUnit
from steinerscale.running.workers.signals import GRACE_SECONDS, TIME_UP, Stop
from steinerscale.study.grid import Grid


@dataclass(frozen=True)
class Assignment:
    grid: Grid
    model: Model
    engine: str
    """The model's, with `auto` settled."""
    longest: int
    root: Path
    run: str
    units: Sequence[WorkUnit]
    allowance: Allowance | None = None

    def work(self, report: "Callable[[Report], None]", stop: Stop) -> None:
        work(self, report, stop)


class Loaded(NamedTuple):
    provenance: dict[str, str]
    capacity: int


class OutOfBudget:
    """The worker has stopped at `max_cost`, which is no failure."""


Report = Loaded | Tally | ScoreTally | OutOfBudget | SteinerscaleError


class Work(Protocol):
    """What a worker process is sent: an `Assignment`, or a share of the scoring."""

    @property
    def model(self) -> Model: ...

    @property
    def engine(self) -> str: ...

    def work(self, report: Callable[[Report], None], stop: Stop) -> None: ...


@contextmanager
def loaded_engine(
    model: Model, name: str, source: ModelSource, longest: int, allowance: Allowance | None, run: str
) -> Iterator[Engine]:
    """The model on the engine of this name, held to the `allowance` if it has a price."""
    backend, budget = ENGINES[name], None
    if allowance and model.record.price:
        budget = WorkerBudget(allowance, run, model.label, model.record)
    if backend.loads_weights:
        engines.check_unchanged(name, source)
    if backend.meters_cost:
        source = replace(source, budget=budget)
    engine = engines.open_engine(name, source, longest=longest)
    if budget and not backend.meters_cost:
        engine = MeteredEngine(engine, budget)
    with closing(budget) if budget else nullcontext(), closing(engine):
        yield engine


def work(assignment: Assignment, report: Callable[[Report], None], stop: Stop) -> None:
    """Whatever ends it, the replies that have finished are in the log when it returns."""
    model, allowance, backend = assignment.model, assignment.allowance, ENGINES[assignment.engine]
    may_be_paid = not (backend.loads_weights or backend.simulated)
    try:
        with ExitStack() as stack:
            with stop.at_once():
                log = Log(assignment.root, must_exist=False)
                source = served_source(assignment.grid, log, model)
                tokenizer = engines.load_tokenizer(assignment.engine, source)
                loading = loaded_engine(model, assignment.engine, source, assignment.longest, allowance, assignment.run)
                engine = stack.enter_context(loading)
            writer = stack.enter_context(LogWriter(assignment.root, journalled=may_be_paid))
            report(Loaded(dict(engine.provenance), engine.capacity))
            scheduler = Scheduler(assignment.grid, model, engine, tokenizer, log, writer, assignment.run)
            scheduler.work(assignment.units, report, stop.requested)
    except KeyboardInterrupt:
        pass
    except CostLimitReached:
        report(OutOfBudget())
    except ContextTooShort as error:
        remedy = ContextNeeds(assignment.grid, model, tokenizer).remedy(error.tokens)
        report(SteinerscaleError(f"{error}\n{remedy}"))
    except SteinerscaleError as error:
        report(error)


def _main() -> None:
    connection = Connection(int(sys.argv[1]))

    def report(message: Report) -> None:
        with suppress(OSError):  # The supervisor is gone. What has finished must still be written.
            connection.send(message)

    def stop_with_supervisor() -> None:
        # Nothing is ever written to our input: it ends when the supervisor does, however that dies.
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)

    with Stop() as stop:
        # It is the supervisor's to act on. The engine's processes inherit this, and would otherwise die of it.
        signal.signal(TIME_UP, signal.SIG_IGN)
        try:
            assignment = unpickle_with_plugins(connection.recv_bytes())
        except (EOFError, OSError):
            return
        except SteinerscaleError as error:
            report(error)
            return
        threading.Thread(target=stop_with_supervisor, daemon=True).start()
        assignment.work(report, stop)


if __name__ == "__main__":
    # Under its own name, so that what it pickles can be found by the supervisor.
    from steinerscale.running.workers import worker

    worker._main()
