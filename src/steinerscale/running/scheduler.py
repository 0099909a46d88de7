"""Keeping one engine busy with all that its model can do, and logging each reply as it comes."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from steinerscale.engines.base import Engine, Failure, Reply, Tokenizer
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import STOPPED_EARLY
from steinerscale.logs.storage.writing import LogWriter
from steinerscale.models import Model
from steinerscale.protocols.messages import prompt_hashes
from steinerscale.running.early_stops import WHOLE, can_stop, early_stop
from steinerscale.running.outcome import Tally
from steinerscale.running.requests import PendingRequest, Quoter, requests_for
from steinerscale.running.resuming import ready_turns, reuse_stored
from steinerscale.running.rows import TurnRows
from steinerscale.running.survey import WorkUnit
from steinerscale.running.turns import GradedReply, Turn
from steinerscale.study.grid import Grid

_REPORT_SECONDS = 0.5


class Scheduler:
    """Starts each turn as soon as the replies that it needs exist, so the engine never drains between rounds."""

    def __init__(
        self, grid: Grid, model: Model, engine: Engine, tokenizer: Tokenizer, log: Log, writer: LogWriter, run: str
    ) -> None:
        self._grid = grid
        self._model = model
        self._engine = engine
        self._tokenizer = tokenizer
        self._log = log
        self._writer = writer
        self._run = run
        self._ready: deque[tuple[str, Turn]] = deque()
        self._asked: dict[int, tuple[TurnRows, PendingRequest]] = {}
        self._tally = Tally()

    def work(self, units: Sequence[WorkUnit], report: Callable[[Tally], None], stopping: Callable[[], bool]) -> None:
        """`report` gets the counts since its last call."""
        fresh = ((unit.task.name, turn) for unit in units for turn in ready_turns(self._grid, self._log, unit))
        reported = time.monotonic()
        try:
            while not stopping():
                while len(self._asked) < self._engine.capacity and not stopping():
                    # Later rounds go first: their prefixes are still cached, and finished teams leave memory.
                    following = self._ready.popleft() if self._ready else next(fresh, None)
                    if following is None:
                        break
                    self._launch(*following)
                if not self._asked:
                    return
                for outcome in self._engine.poll():
                    self._receive(outcome)
                self._writer.check()
                if time.monotonic() - reported >= _REPORT_SECONDS:
                    reported = self._report(report, reported)
            # An engine in a process of its own has gone on since the last poll, unless the stop ended it too.
            if self._asked:
                with suppress(SteinerscaleError):
                    for outcome in self._engine.poll():
                        self._receive(outcome)
        finally:
            self._report(report, reported)

    def _report(self, report: Callable[[Tally], None], since: float) -> float:
        now = time.monotonic()
        tally, self._tally = self._tally, Tally()
        tally.worker_seconds = now - since
        report(tally)
        return now

    def _launch(self, task: str, turn: Turn) -> None:
        agents = sorted(agent for agent in turn.missing if turn.model_of(agent) is self._model)
        if not agents:
            return
        try:
            asked = requests_for(turn, agents, self._model, Quoter(self._tokenizer))
        except SteinerscaleError as error:
            # A protocol or template that fails on one turn must not cost the replies that are in flight.
            self._tally.failures[str(error)] += len(agents)
            return
        rows = TurnRows(task, turn, self._model, self._tokenizer, self._run)
        requests, free = [], []
        for pending, prompt_hash in zip(asked, prompt_hashes([one.request.messages for one in asked]), strict=True):
            self._asked[pending.request.id] = rows, pending
            if reply := pending.carried_over or self._prepare(turn, pending, prompt_hash):
                free.append(reply)
            else:
                requests.append(pending.request)
        if requests:
            self._engine.submit(requests)
        for reply in free:
            self._receive(reply)

    def _prepare(self, turn: Turn, pending: PendingRequest, prompt_hash: int) -> Reply | None:
        """Make a request ask for no more than is needed and not yet logged. Returns the reply, if that is nothing."""
        pending.prompt_hash = prompt_hash
        prompt = turn.prompt_of(pending.agent)
        if turn.quotable != WHOLE and can_stop(prompt, turn.condition, turn.item, pending.request.sampling):
            pending.request.stop = early_stop(turn.item, turn.quotable)
        return reuse_stored(turn, pending, self._tokenizer) if turn.stopped or turn.team.shorter else None

    def _receive(self, outcome: Reply | Failure) -> None:
        rows, asked = self._asked.pop(outcome.id)
        if isinstance(outcome, Failure):
            self._tally.failures[outcome.reason] += 1
            return
        turn = rows.turn
        row, graded = rows.row(asked, outcome)
        self._writer.add(row)
        self._count(asked, outcome, unparsed=row.answer is None and turn.plan.answers)
        turn.replies[asked.agent] = GradedReply(row.response, row.reply_hash, graded, outcome.finish_reason, row.picked)
        turn.missing.remove(asked.agent)
        if turn.missing:
            return
        if turn.plan.round == 1 and turn.size > 1 and turn.quotable == WHOLE:
            copies = Counter(reply.hash for reply in turn.replies.values())
            self._tally.compared += turn.size
            self._tally.identical += sum(count for count in copies.values() if count > 1)
        self._ready.extend((rows.task, later) for later in turn.waiting if later.is_ready)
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
