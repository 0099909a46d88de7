"""The pass that scores what a log lacks, for `run` and for `score`, with one model in memory at a time."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from steinerscale import engines
from steinerscale.core import Item
from steinerscale.engines.base import ENGINES
from steinerscale.engines.devices import device_groups
from steinerscale.engines.local.hub import HUB
from steinerscale.errors import CostLimitReached, LogError, SteinerscaleError
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.runs import RunRecord
from steinerscale.logs.scores import ScoreWriter, study_conditions
from steinerscale.models import Model
from steinerscale.running.backlog import Input, Lacking, Wanted, find_lacking, read_inputs
from steinerscale.running.blocks import Shard, blocks_of
from steinerscale.running.budget import Allowance
from steinerscale.running.outcome import Outcome, ScoreTally
from steinerscale.running.prepare.models import logged_dtypes
from steinerscale.running.progress import ProgressDisplay
from steinerscale.running.workers.processes import supervise
from steinerscale.running.workers.signals import Stop
from steinerscale.running.workers.worker import Loaded, OutOfBudget, Report, loaded_engine
from steinerscale.scoring.base import Case, Score, Scorer, Unscored
from steinerscale.scoring.models import ModelScorer
from steinerscale.study.grid import Grid
from steinerscale.terminal import note

_REPORT_SECONDS = 0.5
_LONGEST_COUNTED = 16
_FAILURES_AT_FIRST = 64
_STORED = ("value", "key", "prompt_tokens", "output_tokens", "served_as")

Results = Callable[[Iterable[Case]], Iterator[tuple[Case, Score | Unscored]]]


def check_scorers(grid: Grid, *, has_gpu: bool | None = None, with_model: bool | None = None) -> None:
    """Refuse a study with a scorer that could not work, before its replies are generated.

    `with_model` limits the check to the scorers that have a model, or to the others.
    """
    scorers = [(scorer, task.items) for task in grid.tasks for scorer in grid.scorers.get(task.name, ())]
    if with_model is not None:
        scorers = [(scorer, items) for scorer, items in scorers if isinstance(scorer, ModelScorer) == with_model]
    _check(scorers, has_gpu)


def _check(scorers: Iterable[tuple[Scorer, Sequence[Item]]], has_gpu: bool | None) -> None:
    for scorer, items in scorers:
        scorer.check(items)
        if isinstance(scorer, ModelScorer):
            try:
                engine = engines.choose_engine(scorer.model.engine, has_gpu=has_gpu)
                if scorer.sampling.logprobs and "logprobs" not in ENGINES[engine].abilities:
                    raise SteinerscaleError(
                        f"its score is a model's probability of Yes, which the {engine} engine does not give. A "
                        "function can be the verifier itself: {function: file.py:score}, with score(question, reply)."
                    )
                engines.check_engine(engine, scorer.source, [scorer.sampling])
                engines.load_tokenizer(engine, scorer.source)
            except SteinerscaleError as error:
                raise SteinerscaleError(f"{scorer.setting.title}: {scorer.model.without_keys(str(error))}") from None


@dataclass(frozen=True)
class _Share:
    """One worker's part of the cases of the scorers that have one model."""

    model: Model
    engine: str
    lacking: Sequence[Lacking]
    root: Path
    run: str
    allowance: Allowance | None

    def work(self, report: Callable[[Report], None], stop: Stop) -> None:
        try:
            with stop.at_once():
                self._score(Log(self.root), report)
        except KeyboardInterrupt:
            pass
        except CostLimitReached:
            report(OutOfBudget())
        except SteinerscaleError as error:
            report(error)

    def _score(self, log: Log, report: Callable[[Report], None]) -> None:
        scorers = {part.scorer: part for part in self.lacking if isinstance(part.scorer, ModelScorer)}
        asked = {scorer: log.scores.read(scorer.setting).filter(_WAS_ASKED) for scorer in scorers}
        names = frozenset(name for rows in asked.values() for name in rows["served_as"].unique().to_pylist() if name)
        source, longest = replace(next(iter(scorers)).source, served_as=names), 0
        if ENGINES[self.engine].loads_weights:
            source = replace(source, logged_dtype=next(iter(logged_dtypes(log.catalog, self.model)), None))
            tokenizer = engines.load_tokenizer(self.engine, source)
            longest = max(_longest(scorer, read_inputs(log, part), tokenizer) for scorer, part in scorers.items())
        with loaded_engine(self.model, self.engine, source, longest, self.allowance, self.run) as engine:
            report(Loaded(dict(engine.provenance), engine.capacity))
            for scorer, part in scorers.items():
                _score(log, part, partial(scorer.ask, engine=engine, proven=len(asked[scorer]) > 0), self.run, report)


_WAS_ASKED = pc.field("prompt_tokens").is_null() | (pc.field("prompt_tokens") > 0)


def _longest(scorer: ModelScorer, inputs: Iterable[Input], tokenizer: engines.Tokenizer) -> int:
    """About the most tokens that a case takes, from the cases with the most text."""
    prompts = (scorer.messages(one.case) for one in inputs)
    longest = heapq.nlargest(_LONGEST_COUNTED, prompts, lambda turns: sum(len(turn.content.encode()) for turn in turns))
    return max(map(tokenizer.count_prompt, longest), default=0) + scorer.sampling.max_tokens


def _score(log: Log, lacking: Lacking, results: Results, run: str, report: Callable[[Report], None]) -> None:
    """Store a score for each of the lacking cases: that of the same input if there is one, or else a new one."""
    setting = lacking.scorer.setting
    stored = log.scores.read(setting, lacking.rows["context"].unique().tolist())
    known = {hash: row for row, hash in reversed(list(enumerate(stored["input"].to_pylist())))}
    done = set(stored["case"].to_pylist())  # A worker that is started again has done some of its share.
    asked: dict[Case, Input] = {}
    tally, reported = ScoreTally(setting.title), time.monotonic()

    def store(one: Input, columns: dict[str, Any]) -> None:
        for case in one.cases:
            if case not in done:
                writer.add(context=one.context, case=case, input=one.hash, **columns)
                tally.cases += 1

    def new_cases() -> Iterator[Case]:
        for one in read_inputs(log, lacking):
            if one.hash in known:
                store(one, {name: stored[name][known[one.hash]].as_py() for name in _STORED})
            else:
                asked[one.case] = one
                yield one.case

    try:
        with closing(ScoreWriter(log.root, setting, run)) as writer, closing(results(new_cases())) as finished:  # type: ignore[type-var]
            for case, result in finished:
                one, columns = asked.pop(case), _columns(setting.role, result)
                if isinstance(columns, Unscored):
                    tally.failures[columns.reason] += 1
                else:
                    store(one, columns)
                    tally.inputs += 1
                if time.monotonic() - reported >= _REPORT_SECONDS:
                    report(tally)
                    tally, reported = ScoreTally(setting.title), time.monotonic()
    finally:
        report(tally)


def _columns(role: str, result: Score | Unscored) -> dict[str, Any] | Unscored:
    """A score as the log stores it, unless it is none that a scorer in this role can give."""
    if isinstance(result, Unscored):
        return result
    value, columns = result.value, result._asdict()
    if role == "grouper":
        if not isinstance(value, str):
            return Unscored(f"it returned {type(value).__name__}, and a key is text")
        return columns | {"value": None, "key": value.encode(errors="replace").decode()}
    number = _as_number(value)
    if number is None:
        return Unscored(f"it returned {type(value).__name__}, and not a number")
    if not math.isfinite(number):
        return Unscored(f"it returned {number}, and not a finite number")
    if role == "grader" and not 0 <= number <= 1:
        return Unscored("it returned a credit outside 0 to 1")
    return columns | {"value": number}


def _as_number(value: Any) -> float | None:
    """Any library's single number counts, such as a tensor of one element. Text does not."""
    if isinstance(value, str | bytes):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError, RuntimeError):
        return None


def _unless_all_fail(scorer: Scorer, cases: Iterable[Case]) -> Iterator[tuple[Case, Score | Unscored]]:
    """The results of a scorer that has never given a score. Its calls may cost money, so it stops if none works."""
    works, questions = False, set()
    with closing(scorer.score(cases)) as results:  # type: ignore[type-var]
        for count, (case, result) in enumerate(results, start=1):
            yield case, result
            if not works:
                works = not isinstance(_columns(scorer.role, result), Unscored)
                questions.add(case.question.text)
            # One awkward question with many replies must not hold up the others.
            if not works and count >= _FAILURES_AT_FIRST and len(questions) > 2:
                note(f"None of the first {count:,} calls of {scorer.setting.title} gave a score, so no more are made.")
                return


class ScoringPass:
    """`wanted` tells which scorers each of a log's groups has, and `owns` which items are this shard's."""

    def __init__(self, root: Path, wanted: Callable[[Log], Wanted], owns: Callable[[int], bool]) -> None:
        self._log = Log(root, must_exist=False)
        self._wanted, self._owns = wanted(self._log), owns
        self.lacking = find_lacking(self._log, self._wanted, owns)

    def check(self, has_gpu: bool | None = None) -> None:
        """Refuse a scorer that has work and could not do it."""
        for part in self.lacking:
            for task, keys in part.rows.groupby("task")["item_id"].unique().items():
                logged = self._log.catalog.items(str(task))
                _check([(part.scorer, [logged[key].item for key in keys])], has_gpu)

    def run(
        self, record: RunRecord, allowance: Allowance | None, outcome: Outcome, stop: Stop, has_gpu: bool | None = None
    ) -> None:
        """Score all that is lacking, and keep the job's record and its outcome up to date."""
        self._record, self._outcome, self._stop = record, outcome, stop
        total = outcome.missing_scores = sum(map(len, self.lacking))
        counts = (f"{len(part):,} by {part.scorer.setting.title}" for part in self.lacking)
        note(f"{record.study_name}: scores to do: {', '.join(counts)}")
        by_model: dict[tuple[Model, bool], list[Lacking]] = {}
        record.state = "running"
        self._save_record()
        try:
            with ProgressDisplay(total) as self._progress:
                for part in self.lacking:
                    scorer = part.scorer
                    if part.stopped:
                        stopped = Counter({"the reply was stopped early, and it reads whole ones": part.stopped})
                        self._receive(None, ScoreTally(scorer.setting.title, failures=stopped))
                    if isinstance(scorer, ModelScorer):
                        by_model.setdefault((scorer.model, scorer.source.classifier), []).append(part)
                    else:
                        self._run_here(part)
                for (model, _), parts in by_model.items():
                    if not stop.requested():
                        self._run_model(model, parts, allowance, has_gpu)
            outcome.cost = (allowance.used(), allowance.limit) if allowance else None
        finally:
            record.state = outcome.state(stopped=stop.requested())
            with suppress(LogError):
                self._save_record()

    def _run_here(self, part: Lacking) -> None:
        self._progress.loading(part.scorer.label)
        self._progress.loaded(0)
        with self._stop.at_once():
            results: Results = part.scorer.score
            if not len(self._log.scores.read(part.scorer.setting)):
                results = partial(_unless_all_fail, part.scorer)
            _score(self._log, part, results, self._record.id, partial(self._receive, None))

    def _run_model(self, model: Model, parts: list[Lacking], allowance: Allowance | None, has_gpu: bool | None) -> None:
        receive, backend = partial(self._receive, model), ENGINES[engines.choose_engine(model.engine, has_gpu=has_gpu)]
        try:
            groups = device_groups(backend, model.source)
        except SteinerscaleError as error:
            receive(error)
            return
        shares = []
        for index, devices in enumerate(groups):
            own = [replace(part, rows=part.rows[part.rows["context"] % len(groups) == index]) for part in parts]
            if own := [part for part in own if len(part.rows)]:
                share = _Share(model, backend.name, own, self._log.root, self._record.id, allowance)
                shares.append((share, HUB.worker_environment() | devices))
        note(f"Starting {model.label}" + (f" in {len(shares)} workers" if len(shares) > 1 else ""))
        self._progress.loading(model.label)
        if not backend.loads_weights and len(shares) == 1:
            shares[0][0].work(receive, self._stop)
        else:
            supervise(shares, receive, self._save_record_when_due, self._stop)

    def _receive(self, model: Model | None, message: Report) -> None:
        outcome = self._outcome
        if isinstance(message, LogError):
            raise message
        if isinstance(message, ScoreTally):
            outcome.scores.setdefault(message.scorer, ScoreTally(message.scorer)).add(message)
            outcome.missing_scores -= message.cases
            self._progress.advance(message.cases, 0)
        elif model and isinstance(message, Loaded):
            self._record.engines.setdefault(model.label, message.provenance)
            self._progress.loaded(message.capacity)
        elif model and isinstance(message, OutOfBudget):
            outcome.out_of_budget.add(model.label)
        elif model and isinstance(message, SteinerscaleError) and not self._stop.requested():
            outcome.failed[model.label] = model.without_keys(str(message))
            note(f"error: {model.label}: {outcome.failed[model.label]}")
        self._save_record_when_due()

    def _save_record_when_due(self) -> None:
        if self._record.is_due():
            self._save_record()

    def _save_record(self) -> None:
        record, outcome = self._record, self._outcome
        record.updated = time.time()
        record.add_failures(outcome.failed, {title: tally.failures for title, tally in outcome.scores.items()})
        record.save(self._log.root)


def refuse_unpinned_scorers(grid: Grid) -> None:
    """A scorer is known by its model's commit, so no run can list one whose model was not found."""
    for model in grid.scoring_models:
        if model in grid.unpinned:
            raise SteinerscaleError(f"{model.label}: {grid.unpinned[model]}")


def pass_for_study(grid: Grid, root: Path, shard: Shard) -> ScoringPass:
    """It covers all that the study's runs have listed, as the results do, and the imports that share its grader."""

    def wanted(log: Log) -> Wanted:
        found: dict[Group, Sequence[tuple[Scorer, frozenset[str] | None]]] = {}
        tasks = {log.cells.task_names.get((grid.study_id, name)): own for name, own in grid.scorers.items()}
        for group in log.groups_with_rows():
            conditions = study_conditions(log.cells, group.task, group.team, grid.study_id)
            suited = [scorer for scorer in tasks.get(group.task, ()) if scorer.setting.suits(group.team)]
            if conditions and group.simulated == grid.study.engine.simulated:
                found[group] = [(scorer, conditions) for scorer in suited]
            elif group.team.imported and not grid.study.engine.simulated:
                found[group] = [(scorer, None) for scorer in suited if scorer.role != "verifier"]
        return found

    # The items of a block are generated together, by the shard of the first.
    first = {slot.id: block[0].id for task in grid.tasks for block in blocks_of(grid, task) for slot in block}
    return ScoringPass(root, wanted, lambda item_id: shard.owns_item(first.get(item_id, item_id)))
