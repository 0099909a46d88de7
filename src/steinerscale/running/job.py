"""One job: it generates and then scores what its shard of the log lacks, with one model in memory at a time."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from steinerscale import engines
from steinerscale.engines.base import ENGINES
from steinerscale.engines.local.hub import HUB
from steinerscale.errors import CostLimitReached, LogError, SteinerscaleError
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import RunRecord
from steinerscale.models import Model
from steinerscale.regrading import update_grades
from steinerscale.running.blocks import Shard
from steinerscale.running.budget import allowance_of
from steinerscale.running.outcome import Outcome, ProgressDisplay, ScoreTally, Tally
from steinerscale.running.prepare.checks import (
    Checked,
    check_models,
    check_one_model_each,
    check_served_models,
    check_templates,
)
from steinerscale.running.prepare.grid import build_grid, with_hidden_cells
from steinerscale.running.prepare.listing import grade_for, is_news, list_study
from steinerscale.running.resuming import Backlog
from steinerscale.running.scheduler import generating_shares
from steinerscale.running.scoring_pass import (
    Lacking,
    ScoringPass,
    check_scorers,
    pass_for_study,
    refuse_unpinned_scorers,
    score_lacking,
    scoring_shares,
)
from steinerscale.running.workers import Assignment, Loaded, Message, Share, Stop, supervise, work
from steinerscale.scoring.models import ModelScorer
from steinerscale.study.grid import Grid
from steinerscale.study.spec import Study
from steinerscale.terminal import note


def run_study(study: Study, out: Path, shard: Shard | None = None) -> Outcome:
    return _run(partial(build_grid, study), out, shard or Shard(), queued=False)


def run_queued(grid: Grid, out: Path, shard: Shard, *, has_gpu: bool | None = None) -> Outcome:
    """Run a grid that was built when its job was submitted."""
    return _run(partial(with_hidden_cells, grid), out, shard, queued=True, has_gpu=has_gpu)


@contextmanager
def stoppable(outcome: Outcome) -> Iterator[Stop]:
    """A block that a signal ends in good order. The outcome then has that signal."""
    with Stop() as stop:
        with suppress(KeyboardInterrupt):
            yield stop
        outcome.signal = stop.signal


@dataclass
class Job:
    """Runs the workers that generate or score, and keeps the job's record and its outcome up to date."""

    log: Log
    record: RunRecord
    outcome: Outcome
    stop: Stop
    simulated: bool
    """Whether it is a dry run, whose spending is counted apart."""

    @contextmanager
    def working(self, total: int) -> Iterator[None]:
        """A block that does so many generations or scores. However it ends, the record says so."""
        record, outcome = self.record, self.outcome
        record.state = "running"
        self.save_record()
        try:
            self._allowance = allowance_of(record, self.log.catalog, simulated=self.simulated)
            with ProgressDisplay(total) as self._progress:
                yield
            if self._allowance:
                outcome.cost = self._allowance.used(), self._allowance.limit
            record.state = "stopped" if self.stop.signal else outcome.state
        except BaseException as error:
            record.state = "stopped" if isinstance(error, KeyboardInterrupt) else "failed"
            if isinstance(error, SteinerscaleError):
                record.failures[str(error)] = 1
            raise
        finally:
            # The error that is on its way says more than a second failure to write would.
            with suppress(LogError):
                self.save_record()

    def run_model(self, model: Model, engine: str, shares_for: Callable[[int], Sequence[Share]]) -> None:
        """Load a copy of a model on each GPU. `shares_for` divides its work among at most so many workers."""
        try:
            devices = engines.device_groups(ENGINES[engine], model.source)
        except SteinerscaleError as error:
            self.outcome.fail(model, str(error))
            return
        shares, root = shares_for(len(devices)), self.log.root
        assignments = [Assignment(share, model, engine, root, self.record.id, self._allowance) for share in shares]
        self.record.workers = len(shares)
        note(f"Starting {model.label}" + (f" in {len(shares)} workers" if len(shares) > 1 else ""))
        self._progress.loading(model.label)
        receive = partial(self._receive, model)
        if len(shares) == 1 and not ENGINES[engine].loads_weights:
            work(assignments[0], receive, self.stop)  # It holds no weights that a process would have to free.
        else:
            environments = (HUB.worker_environment() | variables for variables in devices)
            supervise(list(zip(assignments, environments, strict=False)), receive, self.save_when_due, self.stop)

    def score(self, scoring: ScoringPass, has_gpu: bool | None = None) -> None:
        """Score all that a pass lacks: first with the scorers that have no model, and then a model at a time."""
        if not scoring.lacking:
            return
        self.outcome.missing_scores = sum(map(len, scoring.lacking))
        counts = (f"{len(part):,} by {part.scorer.setting.title}" for part in scoring.lacking)
        note(f"{self.record.study_name}: scores to do: {', '.join(counts)}")
        by_model: dict[tuple[Model, bool], list[Lacking]] = defaultdict(list)
        with self.working(self.outcome.missing_scores):
            for part in scoring.lacking:
                scorer = part.scorer
                if part.stopped:
                    failures = Counter({"the reply was stopped early, and it reads whole ones": part.stopped})
                    self._count_scores(ScoreTally(scorer.setting.title, failures=failures))
                if not isinstance(scorer, ModelScorer):
                    self._progress.loading(scorer.label)
                    self._progress.loaded(0)
                    with self.stop.at_once():
                        score_lacking(scoring.log, part, scorer.score, self.record.id, self._count_scores)
                elif len(part.rows):
                    by_model[scorer.model, scorer.source.classifier].append(part)
            for (model, _), parts in by_model.items():
                if not self.stop.signal:
                    engine = engines.choose_engine(model.engine, has_gpu=has_gpu)
                    self.run_model(model, engine, partial(scoring_shares, parts))

    def _receive(self, model: Model, message: Message) -> None:
        workers = self.record.workers
        match message:
            case Loaded():
                self._progress.loaded(message.capacity * workers)
                if model.label not in self.record.engines:
                    self.record.engines[model.label] = {**message.provenance, "workers": str(workers)}
                    self.save_record()  # A job that is killed must still have said what wrote its rows.
            case Tally():
                self.outcome.tallies[model.label].add(replace(message, seconds=message.worker_seconds / workers))
                self.outcome.missing -= message.rows
                self._progress.advance(message.rows, message.output_tokens)
                self.save_when_due()
            case ScoreTally():
                self._count_scores(message)
            case LogError():
                raise message  # No other model could write to the log either.
            case CostLimitReached():
                self.outcome.at_max_cost.add(model.label)
            # A scheduler's SIGTERM also reaches the engine's own processes, whose end is then no failure.
            case SteinerscaleError() if not self.stop.signal:
                self.outcome.fail(model, str(message))

    def _count_scores(self, tally: ScoreTally) -> None:
        self.outcome.scores.setdefault(tally.scorer, ScoreTally(tally.scorer)).add(tally)
        self.outcome.missing_scores -= tally.cases
        self._progress.advance(tally.cases, 0)
        self.save_when_due()

    def save_when_due(self) -> None:
        if self.record.is_due():
            self.save_record()

    def save_record(self) -> None:
        record, outcome = self.record, self.outcome
        for model, tally in outcome.tallies.items():
            record.generated[model], record.reply_tokens[model] = tally.generations, tally.output_tokens
            record.whole_replies[model] = tally.whole_replies, tally.whole_tokens
            record.busy_seconds[model], record.worker_seconds[model] = tally.seconds, tally.worker_seconds
        record.generations, record.output_tokens = outcome.generated, sum(record.reply_tokens.values())
        tallies = outcome.tallies | outcome.scores
        record.add_failures(outcome.failed, {name: tally.failures for name, tally in tallies.items()})
        record.updated = time.time()
        record.save(self.log.root)


def _run(
    grid_for: Callable[[Catalog], Grid], out: Path, shard: Shard, *, queued: bool, has_gpu: bool | None = None
) -> Outcome:
    outcome = Outcome(shard)
    with stoppable(outcome) as stop:
        with stop.at_once():
            log = Log(out, must_exist=False)
            grid = grid_for(log.catalog)
            backlog, checked = _check(grid, log, outcome, has_gpu)
            if not (checked.longest or log.generations.groups or queued):
                return outcome
            record = list_study(grid, log.catalog, shard, missing=outcome.missing, queued=queued)
            job = Job(log, record, outcome, stop, grid.study.engine.simulated)
            generating = bool(checked.longest or (queued and outcome.failed))
            if not (generating or queued):
                # The latest record says what is reported, also when all of that was in the log.
                if is_news(record, log.catalog):
                    record.state = outcome.state
                    job.save_record()
                grade_for(record, log, adding=False)
        if generating:
            _generate(job, grid, backlog, checked)
        if grid.every_scorer:
            with stop.at_once():
                scoring = pass_for_study(grid, log.root, shard)
                if not generating:
                    scoring.check(has_gpu)
            job.score(scoring, has_gpu)
    return outcome


def _check(grid: Grid, log: Log, outcome: Outcome, has_gpu: bool | None) -> tuple[Backlog, Checked]:
    """Find the missing work and the models that can do it. All that can be refused is, before anything is written."""
    check_templates(grid)
    refuse_unpinned_scorers(grid)
    check_served_models(grid, log)
    for remark in (*(remark for task in grid.tasks for remark in task.notes), *grid.notes):
        note(remark)
    backlog = Backlog(grid, log, outcome.shard)
    missing = backlog.missing
    outcome.planned, outcome.missing = backlog.planned, missing.total()
    for model, cause in grid.unpinned.items():
        outcome.fail(model, cause)
    wanted = [model for model in grid.models if missing[model] and model not in grid.unpinned]
    if wanted:
        check_scorers(grid, has_gpu=has_gpu)
    checked = check_models(grid, wanted, has_gpu=has_gpu)
    for model, cause in checked.failed.items():
        outcome.fail(model, cause)
    return backlog, checked


def _generate(job: Job, grid: Grid, backlog: Backlog, checked: Checked) -> None:
    log, outcome = job.log, job.outcome
    names = list(dict.fromkeys(checked.engines.values()))
    marked = ", which runs no model" if any(ENGINES[name].simulated for name in names) else ""
    note(
        f"{grid.study.name}: {outcome.missing:,} of {outcome.planned:,} generations to do, "
        f"on the {' and the '.join(names or [grid.study.engine.name])} engine{marked}"
    )
    for remark in backlog.raised_limit_notes():
        note(remark)
    with job.working(outcome.missing):
        with job.stop.at_once():
            if not job.record.queued:
                grade_for(job.record, log, adding=True)
            # Shards start together, so only one of them merges the files that killed jobs left in each folder.
            backlog.merge_files(index for index in range(len(backlog.units)) if outcome.shard.owns(index, 0))
        _alternate_models(job, grid, backlog, checked)
        if not job.stop.signal:
            with job.stop.at_once():
                # Another study may need its own grades of the new replies. A plugin that failed on one raises here.
                items = {slot.id for unit in backlog.units for block in unit.blocks for slot in block}
                for remark in update_grades(log, items, adding=True, only_these=True):
                    note(remark)
                check_one_model_each(grid, log)


def _alternate_models(job: Job, grid: Grid, backlog: Backlog, checked: Checked) -> None:
    """Go round the models until none can do more: a mixed team's later rounds wait for every member."""
    outcome = job.outcome
    just_failed: Counter[Model] = Counter()  # A model is not loaded again only for the requests that it just failed.
    progressing = True
    while progressing:
        progressing = False
        for model, longest in checked.longest.items():
            ready = backlog.ready_for(model)
            has_ended = model.label in outcome.failed or model.label in outcome.at_max_cost
            if has_ended or ready.total() <= just_failed[model]:
                continue
            tally = outcome.tallies[model.label]
            written, failed, missing = tally.rows, tally.failures.total(), outcome.missing
            job.run_model(model, checked.engines[model], partial(generating_shares, grid, backlog, model, longest))
            just_failed[model] = tally.failures.total() - failed
            with job.stop.at_once():
                backlog.merge_files(ready)
                backlog.count_again(ready, tick=job.save_when_due)
            outcome.missing = backlog.missing.total()
            # Another job's rows can add to what is missing, by displacing replies that later rounds answered.
            progressing |= tally.rows > written or outcome.missing != missing
