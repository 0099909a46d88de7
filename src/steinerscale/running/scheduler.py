"""A worker's generating: keeping one engine busy with all that its model can do, and logging each reply as it comes."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby

from steinerscale import engines
from steinerscale.core import Item
from steinerscale.engines.base import ENGINES, Engine, Failure, Reply, Tokenizer
from steinerscale.engines.tokens import EarlyStop, Quotable
from steinerscale.errors import ContextTooShort, SteinerscaleError
from steinerscale.grading import opening_settles
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import STOPPED_EARLY
from steinerscale.logs.writing import LogWriter
from steinerscale.models import Model
from steinerscale.protocols.messages import prompt_hashes
from steinerscale.running.outcome import Tally
from steinerscale.running.prepare.checks import ContextNeeds, served_source
from steinerscale.running.requests import PendingRequest, Quoter, requests_for
from steinerscale.running.resuming import Backlog, WorkUnit, ready_turns, reuse_stored
from steinerscale.running.rows import TurnRows
from steinerscale.running.turns import WHOLE, GradedReply, Turn, can_stop
from steinerscale.running.workers import REPORT_SECONDS, Assignment, Report, Share, Stop
from steinerscale.study.grid import Grid


def generating_shares(grid: Grid, backlog: Backlog, model: Model, longest: int, workers: int) -> list[Share]:
    """Deal the blocks that are ready for a model to its workers in turn. A generation needs up to `longest` tokens."""
    blocks = [(unit, block) for unit in backlog.ready_for(model) for block in backlog.pending[unit].ready_blocks[model]]
    shares: list[Share] = []
    for worker in range(min(workers, len(blocks))):
        by_unit = groupby(blocks[worker::workers], lambda dealt: dealt[0])
        units = [replace(backlog.units[unit], blocks=[block for _, block in own]) for unit, own in by_unit]
        shares.append(partial(_generate, grid, units, longest))
    return shares


def _generate(
    grid: Grid, units: Sequence[WorkUnit], longest: int, assignment: Assignment, report: Report, stop: Stop
) -> None:
    """Whatever ends it, the replies that have finished are in the log when it returns."""
    model, backend = assignment.model, ENGINES[assignment.engine]
    may_be_paid = not (backend.loads_weights or backend.simulated)
    try:
        with ExitStack() as stack:
            with stop.at_once():
                log = Log(assignment.root, must_exist=False)
                source = served_source(grid, log, model)
                tokenizer = engines.load_tokenizer(assignment.engine, source)
                engine = stack.enter_context(assignment.loaded_engine(source, longest, report))
            writer = stack.enter_context(LogWriter(assignment.root, journalled=may_be_paid))
            turns = (turn for unit in units for turn in ready_turns(grid, log, unit))
            Scheduler(model, engine, tokenizer, writer, assignment.run).work(turns, report, stop)
    except ContextTooShort as error:
        raise SteinerscaleError(f"{error}\n{ContextNeeds(grid, model, tokenizer).remedy(error.tokens)}") from None


class Scheduler:
    """Starts each turn as soon as the replies that it needs exist, so the engine never drains between rounds."""

    def __init__(self, model: Model, engine: Engine, tokenizer: Tokenizer, writer: LogWriter, run: str) -> None:
        self._model, self._engine, self._tokenizer, self._writer, self._run = model, engine, tokenizer, writer, run
        self._ready: deque[Turn] = deque()
        self._asked: dict[int, tuple[TurnRows, PendingRequest]] = {}
        self._tally, self._reported = Tally(), time.monotonic()

    def work(self, fresh: Iterator[Turn], report: Report, stop: Stop) -> None:
        """Take the `fresh` turns, and those that they make ready."""
        try:
            while not stop.signal:
                while len(self._asked) < self._engine.capacity and not stop.signal:
                    # Later rounds go first: their prefixes are still cached, and finished teams leave memory.
                    turn = self._ready.popleft() if self._ready else next(fresh, None)
                    if turn is None:
                        break
                    self._launch(turn)
                if not self._asked:
                    return
                for reply in self._engine.poll():
                    self._receive(reply)
                self._writer.check()
                if time.monotonic() - self._reported >= REPORT_SECONDS:
                    report(self._take_tally())
            # An engine in a process of its own has gone on since the last poll, unless the stop ended it too.
            if self._asked:
                with suppress(SteinerscaleError):
                    for reply in self._engine.poll():
                        self._receive(reply)
        finally:
            report(self._take_tally())

    def _take_tally(self) -> Tally:
        """The counts since the last call."""
        tally, now = self._tally, time.monotonic()
        tally.worker_seconds = now - self._reported
        self._tally, self._reported = Tally(), now
        return tally

    def _launch(self, turn: Turn) -> None:
        agents = sorted(agent for agent in turn.missing if turn.model_of(agent) is self._model)
        if not agents:
            return
        try:
            asked = requests_for(turn, agents, self._model, Quoter(self._tokenizer))
        except SteinerscaleError as error:
            # A protocol or template that fails on one turn must not cost the replies that are in flight.
            self._tally.failures[str(error)] += len(agents)
            return
        rows = TurnRows(turn, self._model, self._tokenizer, self._run)
        requests, known = [], []
        for pending, prompt_hash in zip(asked, prompt_hashes([one.request.messages for one in asked]), strict=True):
            self._asked[pending.request.id] = rows, pending
            if reply := pending.carried_over or self._shorten(turn, pending, prompt_hash):
                known.append(reply)
            else:
                requests.append(pending.request)
        if requests:
            self._engine.submit(requests)
        for reply in known:
            self._receive(reply)

    def _shorten(self, turn: Turn, pending: PendingRequest, prompt_hash: int) -> Reply | None:
        """Make a request ask for no more than is needed and not yet logged. Returns the reply, if that is nothing."""
        pending.prompt_hash = prompt_hash
        prompt = turn.prompt_of(pending.agent)
        if turn.quotable != WHOLE and can_stop(prompt, turn.condition, turn.item, pending.request.sampling):
            pending.request.stop = _early_stop(turn.item, turn.quotable)
        return reuse_stored(turn, pending, self._tokenizer) if turn.stopped or turn.team.shorter else None

    def _receive(self, reply: Reply | Failure) -> None:
        rows, asked = self._asked.pop(reply.id)
        if isinstance(reply, Failure):
            self._tally.failures[reply.reason] += 1
            return
        turn = rows.turn
        row, graded = rows.row(asked, reply)
        self._writer.add(row)
        self._count(asked, reply, unparsed=row.answer is None and turn.plan.answers)
        turn.replies[asked.agent] = GradedReply(row.response, row.reply_hash, graded, reply.finish_reason, row.picked)
        turn.missing.remove(asked.agent)
        if turn.missing:
            return
        if turn.plan.round == 1 and turn.size > 1 and turn.quotable == WHOLE:
            copies = Counter(member.hash for member in turn.replies.values())
            self._tally.compared += turn.size
            self._tally.identical += sum(count for count in copies.values() if count > 1)
        self._ready.extend(later for later in turn.waiting if later.is_ready)
        turn.waiting.clear()

    def _count(self, asked: PendingRequest, reply: Reply, unparsed: bool) -> None:
        tally, request = self._tally, asked.request
        if asked.stored and not (request.start or asked.carried_over):
            tally.kept += 1
            return
        tally.generations += 1
        if asked.carried_over:
            tally.carried_over += 1
            return
        tally.output_tokens += reply.output_tokens or 0
        tally.unparsed += unparsed
        tally.truncated += reply.finish_reason == "length"
        tally.stopped_early += reply.finish_reason == STOPPED_EARLY
        tally.continued += bool(request.start)
        if not (request.stop or request.start):
            tally.whole_replies += 1
            tally.whole_tokens += reply.output_tokens or 0


@lru_cache(maxsize=1024)
def _early_stop(item: Item, quotable: Quotable) -> EarlyStop:
    settles = partial(opening_settles, item.kind, choices=item.choices, unit=item.unit, question=item.question)
    return EarlyStop(settles, quotable)
