"""One job: does what its shard of the log lacks, with one model in memory at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from steinerscale.engines.base import ENGINES
from steinerscale.engines.devices import device_groups
from steinerscale.engines.local.hub import HUB
from steinerscale.errors import LogError, SteinerscaleError
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.logs.storage.files import group_folder
from steinerscale.logs.storage.merging import tidy
from steinerscale.models import Model
from steinerscale.regrading import update_grades
from steinerscale.running.blocks import Shard
from steinerscale.running.budget import allowance_of
from steinerscale.running.outcome import Outcome, Tally
from steinerscale.running.prepare.checks import check_models
from steinerscale.running.prepare.context_fit import check_templates
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.prepare.listing import bring_up_to_date, grade_for, is_news, list_study
from steinerscale.running.prepare.matching import with_hidden_cells
from steinerscale.running.prepare.models import check_one_model_each, check_served_models, logged_dtypes
from steinerscale.running.progress import ProgressDisplay
from steinerscale.running.scoring_pass import check_scorers, pass_for_study, refuse_unpinned_scorers
from steinerscale.running.survey import Backlog, PendingWork, WorkUnit
from steinerscale.running.workers.processes import supervise
from steinerscale.running.workers.signals import Stop
from steinerscale.running.workers.worker import Assignment, Loaded, OutOfBudget, Report, work
from steinerscale.study.grid import Grid
from steinerscale.study.spec import Study
from steinerscale.terminal import note


def run_study(study: Study, out: Path, shard: Shard | None = None) -> Outcome:
    return _run(lambda catalog: build_grid(study, catalog), out, shard or Shard(), queued=False)


def run_queued(grid: Grid, out: Path, shard: Shard, *, has_gpu: bool | None = None) -> Outcome:
    """Run a grid that was built when its job was submitted."""
    return _run(lambda catalog: with_hidden_cells(grid, catalog), out, shard, queued=True, has_gpu=has_gpu)


def _run(
    grid_for: Callable[[Catalog], Grid], out: Path, shard: Shard, *, queued: bool, has_gpu: bool | None = None
) -> Outcome:
    outcome = Outcome(shard)
    with Stop() as stop:
        with suppress(KeyboardInterrupt):
            with stop.at_once():
                log = Log(out, must_exist=False)
                job = _Job(grid_for(log.catalog), log, stop, outcome, has_gpu)
            job.run(queued=queued)
        outcome.signal = stop.signals[0] if stop.signals else None
    return outcome


class _Job:
    def __init__(self, grid: Grid, log: Log, stop: Stop, outcome: Outcome, has_gpu: bool | None) -> None:
        """Everything that can be refused is refused here, before anything is loaded or written."""
        self._grid, self._log, self._stop, self._outcome = grid, log, stop, outcome
        self._has_gpu = has_gpu
        check_templates(grid)
        refuse_unpinned_scorers(grid)
        check_served_models(grid, log)
        for remark in (*(remark for task in grid.tasks for remark in task.notes), *grid.notes):
            note(remark)
        self._backlog = Backlog(grid, log, outcome.shard)
        self._units, missing = self._backlog.units, self._backlog.missing
        outcome.planned, outcome.missing = self._backlog.planned, missing.total()
        for model, cause in grid.unpinned.items():
            self._fail(model, cause)
        self._longest: dict[Model, int] = {}
        self._engines: dict[Model, str] = {}
        self._failed_requests: Counter[Model] = Counter()
        if wanted := [model for model in grid.models if missing[model] and model not in grid.unpinned]:
            check_scorers(grid, has_gpu=has_gpu)
            checked = check_models(grid, wanted, has_gpu=has_gpu)
            self._longest, self._engines = checked.longest, checked.engines
            for model, cause in checked.failed.items():
                self._fail(model, cause)

    def run(self, *, queued: bool) -> None:
        if not (self._longest or self._log.generations.groups or queued):
            return
        grid, log, outcome = self._grid, self._log, self._outcome
        generating = bool(self._longest or (queued and outcome.failed))
        with self._stop.at_once():
            self._record = list_study(grid, log.catalog, outcome.shard, missing=outcome.missing, queued=queued)
            if not generating:
                self._record.state = "failed" if outcome.exit_status else "finished"
            # The latest record says what is reported, also when all of that was in the log.
            if generating or (not queued and is_news(self._record, log.catalog)):
                self._save_record()
        if generating:
            self._generate(queued=queued)
        elif not queued:
            with self._stop.at_once():
                grade_for(self._record, log, adding=False)
        if grid.every_scorer:
            self._score(checked=generating)

    def _score(self, *, checked: bool) -> None:
        grid, outcome, record = self._grid, self._outcome, self._record
        with self._stop.at_once():
            scoring = pass_for_study(grid, self._log.root, outcome.shard)
            if not checked:
                scoring.check(self._has_gpu)
        if scoring.lacking:
            allowance = allowance_of(record, self._log.catalog, simulated=grid.study.engine.simulated)
            scoring.run(record, allowance, outcome, self._stop, self._has_gpu)

    def _check_new_replies(self) -> None:
        """Another study may need its own grades of them. A plugin that failed to grade one raises its error here."""
        items = {slot.id for unit in self._units for block in unit.blocks for slot in block}
        for remark in update_grades(self._log, items, adding=True, only_these=True):
            note(remark)
        check_one_model_each(self._grid, self._log)

    def _generate(self, *, queued: bool) -> None:
        outcome, record = self._outcome, self._record
        self._allowance = allowance_of(record, self._log.catalog, simulated=self._grid.study.engine.simulated)
        names = list(dict.fromkeys(self._engines.values()))
        marked = ", which runs no model" if any(ENGINES[name].simulated for name in names) else ""
        note(
            f"{self._grid.study.name}: {outcome.missing:,} of {outcome.planned:,} generations to do, "
            f"on the {' and the '.join(names or [self._grid.study.engine.name])} engine{marked}"
        )
        for remark in self._backlog.raised_limit_notes():
            note(remark)
        try:
            with self._stop.at_once():
                if not queued:
                    grade_for(record, self._log, adding=True)
                # What killed jobs left. Shards start together, so only one of them looks after each folder.
                self._tidy(index for index in range(len(self._units)) if outcome.shard.owns(index, 0))
            with ProgressDisplay(outcome.missing) as self._progress:
                self._take_turns()
            if not self._stop.requested():
                with self._stop.at_once():
                    self._check_new_replies()
            outcome.cost = (self._allowance.used(), self._allowance.limit) if self._allowance else None
            record.state = outcome.state(stopped=self._stop.requested())
        except BaseException as error:
            record.state = "stopped" if isinstance(error, KeyboardInterrupt) else "failed"
            if isinstance(error, SteinerscaleError):
                record.failures[str(error)] = 1
            raise
        finally:
            # The error that is on its way says more than a second failure to write would.
            with suppress(LogError):
                self._save_record()

    def _take_turns(self) -> None:
        """Go round the models until none can do more: a mixed team's later rounds wait for every member."""
        progressing = True
        while progressing:
            progressing = False
            for model in self._longest:
                ready = {
                    index: pending
                    for index, pending in enumerate(self._backlog.pending)
                    if pending.ready[model] and self._grid.is_pinned(self._units[index].team)
                }
                count = sum(pending.ready[model] for pending in ready.values())
                ended = model.label in self._outcome.failed or model.label in self._outcome.out_of_budget
                if ended or count <= self._failed_requests[model]:
                    continue
                tally = self._outcome.tallies[model.label]
                written, failed, missing = tally.rows, tally.failures.total(), self._outcome.missing
                self._run_model(model, ready)
                self._failed_requests[model] = tally.failures.total() - failed
                self._outcome.missing -= tally.rows - written
                with self._stop.at_once():
                    self._tidy(ready)
                    self._survey_again(ready)
                # Another job's rows can add to what is missing, by displacing replies that later rounds answered.
                progressing |= tally.rows > written or self._outcome.missing != missing

    def _run_model(self, model: Model, ready: dict[int, PendingWork]) -> None:
        backend = ENGINES[self._engines[model]]
        try:
            groups = device_groups(backend, model.source)
        except SteinerscaleError as error:
            self._fail(model, str(error))
            return
        common = (self._grid, model, backend.name, self._longest[model], self._log.root, self._record.id)
        assignments = [
            (Assignment(*common, units, self._allowance), HUB.worker_environment() | devices)
            for units, devices in zip(self._dealt(model, ready, len(groups)), groups, strict=True)
            if units
        ]
        self._record.workers = len(assignments)
        note(f"Starting {model.label}" + (f" in {len(assignments)} workers" if len(assignments) > 1 else ""))
        self._progress.loading(model.label)

        def receive(message: Report) -> None:
            self._receive(model, message)

        if not backend.loads_weights and len(assignments) == 1:
            work(assignments[0][0], receive, self._stop)  # It holds no weights that a process would have to free.
        else:
            supervise(assignments, receive, self._save_record_when_due, self._stop)

    def _dealt(self, model: Model, ready: dict[int, PendingWork], workers: int) -> Sequence[list[WorkUnit]]:
        parts: list[list[WorkUnit]] = [[] for _ in range(workers)]
        dealt = 0
        for index, pending in ready.items():
            blocks = pending.ready_blocks[model]
            for offset in range(min(workers, len(blocks))):
                parts[(dealt + offset) % workers].append(replace(self._units[index], blocks=blocks[offset::workers]))
            dealt += len(blocks)
        return parts

    def _receive(self, model: Model, message: Report) -> None:
        workers = self._record.workers
        if isinstance(message, LogError):
            raise message  # No other model could write its replies either.
        if isinstance(message, SteinerscaleError):
            # A scheduler's SIGTERM also reaches the engine's own processes, whose end is then no failure.
            if not self._stop.requested():
                self._fail(model, str(message))
        elif isinstance(message, OutOfBudget):
            self._outcome.out_of_budget.add(model.label)
        elif isinstance(message, Loaded):
            is_first = model.label not in self._record.engines
            self._record.engines[model.label] = {**message.provenance, "workers": str(workers)}
            self._progress.loaded(message.capacity * workers)
            self._save_record()  # A job that is killed must still have said what wrote its rows.
            if is_first and ENGINES[model.engine].loads_weights:
                self._note_mixed_dtypes(model)
        elif isinstance(message, Tally):
            self._outcome.tallies[model.label].add(replace(message, seconds=message.worker_seconds / workers))
            self._progress.advance(message.rows, message.output_tokens)
        self._save_record_when_due()

    def _note_mixed_dtypes(self, model: Model) -> None:
        # The log is read again, since shards start together and may be on unlike machines.
        dtypes = logged_dtypes(Catalog(self._log.root), model)
        if len(dtypes) > 1:
            note(
                f"warning: this log's jobs have run {model.label} in {' and in '.join(dtypes)}, and such replies share "
                f"its cells. To keep to one, stop and give the model `options: {{dtype: {dtypes[0]}}}`."
            )

    def _tidy(self, indices: Iterable[int]) -> None:
        for index in indices:
            task, team = self._units[index].task, self._units[index].team.setting
            tidy(group_folder(self._log.root, "generations", task.name, team.label, team.id))

    def _survey_again(self, touched: Iterable[int]) -> None:
        """Only the log knows what counts: another job may have done the same work first."""
        self._log.generations.refresh()
        for index in touched:
            self._backlog.survey_again(index)
            self._save_record_when_due()
        self._outcome.missing = self._backlog.missing.total()

    def _fail(self, model: Model, cause: str) -> None:
        if model.label not in self._outcome.failed:
            cause = model.without_keys(cause)
            self._outcome.failed[model.label] = cause
            note(f"error: {model.label}: {cause}")

    def _save_record_when_due(self) -> None:
        if self._record.is_due():
            self._save_record()

    def _save_record(self) -> None:
        bring_up_to_date(self._record, self._outcome.tallies, self._outcome.failed)
        self._record.save(self._log.root)
