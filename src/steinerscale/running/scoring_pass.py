"""The scoring pass: finding the logged replies that lack a score, and storing a score for each."""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steinerscale import engines
from steinerscale.core import Item
from steinerscale.engines.base import ENGINES, Tokenizer
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import visible_span
from steinerscale.grading.kinds import ANSWER_KINDS
from steinerscale.hashing import text_hash
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.schema import EXTRACTED, STOPPED_EARLY
from steinerscale.logs.scores import CASE_COLUMNS, Applied, ScoreWriter, case_key, shown_item
from steinerscale.logs.store import REPLY_KEY
from steinerscale.regrading import grade_stored
from steinerscale.running.blocks import Shard, blocks_of
from steinerscale.running.outcome import ScoreTally
from steinerscale.running.prepare.checks import with_logged_dtype
from steinerscale.running.workers import REPORT_SECONDS, Assignment, Report, Share, Stop
from steinerscale.scoring.base import Case, Results, Score, Scorer, Unscored
from steinerscale.scoring.models import ModelScorer
from steinerscale.study.grid import Grid

_COLUMNS = [*REPLY_KEY, "step", "reader", "finish_reason", "answer", "correct"]
_COPIED = ("value", "key", "prompt_tokens", "output_tokens", "served_as")
_WAS_ASKED = pc.field("prompt_tokens").is_null() | (pc.field("prompt_tokens") > 0)
"""False for the scores that a model's scorer gave without asking its model."""
_BYTES_AT_ONCE = 64 * 2**20
_ROWS_AT_ONCE = 50_000
_LONGEST_COUNTED = 16
_FAILURES_TO_GIVE_UP, _QUESTIONS_TO_GIVE_UP = 32, 3

Wanted = Mapping[Group, Sequence[tuple[Scorer, frozenset[str] | None]]]
"""Each group's scorers, with the ids of the conditions that each is for, or None for all."""


@dataclass
class Lacking:
    """What one scorer has yet to score."""

    scorer: Scorer
    rows: pd.DataFrame
    """One reply for each case, ordered by item. They have no text."""
    stopped: int
    """The further cases that it cannot take, since it reads whole replies and these were stopped early."""

    def __len__(self) -> int:
        return len(self.rows) + self.stopped


class ScoringPass:
    """What the `wanted` scorers lack in a log, on the items whose `item_id` this shard `owns`."""

    def __init__(self, log: Log, wanted: Wanted, owns: Callable[[int], bool]) -> None:
        self.log = log
        scorers = {scorer.setting.id: scorer for own in wanted.values() for scorer, _ in own}
        frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for group, own in wanted.items():
            applied = [Applied(scorer.setting, conditions) for scorer, conditions in own]
            for id, rows in _unscored_rows(log, group, applied, owns):
                frames[id].append(rows)
        self.lacking: list[Lacking] = []
        for id, parts in frames.items():
            rows = pd.concat(parts, ignore_index=True).drop_duplicates("case")
            rows = rows.sort_values(["task", "position", "context"], kind="stable")
            stopped = (rows["finish_reason"] == STOPPED_EARLY).to_numpy(bool) & (not scorers[id].reads_answer)
            if len(rows):
                self.lacking.append(Lacking(scorers[id], rows[~stopped], int(stopped.sum())))

    def check(self, has_gpu: bool | None = None) -> None:
        """Refuse a scorer that has work and could not do it."""
        for part in self.lacking:
            for task, keys in part.rows.groupby("task")["item_id"].unique().items():
                logged = self.log.catalog.items(str(task))
                part.scorer.check([logged[key].item for key in keys], has_gpu)


def _unscored_rows(
    log: Log, group: Group, scorers: list[Applied], owns: Callable[[int], bool]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each scorer's id, with one of the group's rows for each case that it lacks."""
    if not scorers:
        return
    logged = log.catalog.items(group.task)
    order = {key: position for position, key in enumerate(logged) if owns(key)}
    graders = []
    if not any(scorer.setting.role == "grader" for scorer in scorers):
        # A verifier takes prose only where the task's grader does, which may be another job's.
        graders = [other for other in log.scorers(group) if other.setting.role == "grader"]
    frame = log.read(group, list({*_COLUMNS, *CASE_COLUMNS}), items=order, scorers=()).frame
    for scored in log.scores.of_rows(group.task, logged, frame, scorers + graders)[: len(scorers)]:
        rows = frame[_COLUMNS].assign(context=scored.context, case=scored.case)[scored.missing].drop_duplicates("case")
        position = rows["item_id"].map(order)
        yield scored.setting.id, rows.assign(task=group.task, team_id=group.team.id, position=position)


def pass_for_study(grid: Grid, root: Path, shard: Shard) -> ScoringPass:
    """It covers all that the study's runs have listed, as the results do, and the imports that share its grader."""
    log, simulated = Log(root, must_exist=False), grid.study.engine.simulated
    by_task = {log.cells.task_names.get((grid.study_id, name)): own for name, own in grid.scorers.items()}
    wanted: dict[Group, Sequence[tuple[Scorer, frozenset[str] | None]]] = {}
    for group in log.groups_with_rows():
        conditions = log.cells.study_conditions(group.task, group.team, grid.study_id)
        suited = [scorer for scorer in by_task.get(group.task, ()) if scorer.setting.suits(group.team)]
        if conditions and group.simulated == simulated:
            wanted[group] = [(scorer, conditions) for scorer in suited]
        elif group.team.imported and not simulated:
            wanted[group] = [(scorer, None) for scorer in suited if scorer.role != "verifier"]
    # The items of a block are generated together, by the shard of the first.
    first = {slot.id: block[0].id for task in grid.tasks for block in blocks_of(grid, task) for slot in block}
    return ScoringPass(log, wanted, lambda item_id: shard.owns_item(first.get(item_id, item_id)))


def check_scorers(grid: Grid, *, has_gpu: bool | None = None, with_model: bool | None = None) -> None:
    """Refuse a study with a scorer that could not work. `with_model` checks only those with a model, or without."""
    for task in grid.tasks:
        for scorer in grid.scorers.get(task.name, ()):
            if with_model in (None, isinstance(scorer, ModelScorer)):
                scorer.check(task.items, has_gpu)


def refuse_unpinned_scorers(grid: Grid) -> None:
    """A scorer is known by its model's commit, so no run can list one whose model was not found."""
    for model in grid.scoring_models:
        if model in grid.unpinned:
            raise SteinerscaleError(f"{model.label}: {grid.unpinned[model]}")


@dataclass
class _Input:
    """One distinct text in one context, and the logged cases that come to it."""

    case: Case
    context: int
    hash: int
    cases: list[int] = field(default_factory=list)


def _read_inputs(log: Log, lacking: Lacking) -> Iterator[_Input]:
    """The distinct inputs of the lacking cases. Replies that differ only in hidden reasoning are one."""
    setting = lacking.scorer.setting
    for _, alike in groupby(_with_responses(log, lacking.rows), attrgetter("task", "item_id", "step", "context")):
        rows = list(alike)
        first = rows[0]
        item = log.catalog.items(first.task)[first.item_id].item.at_step(first.step and int(first.step))
        shown = shown_item(setting, item)
        with_reference = shown if setting.role == "grader" else None
        inputs: dict[str, _Input] = {}
        for row in rows:
            text = row.response[slice(*visible_span(row.response))].strip()
            if setting.reads_answer and row.answer is not None and row.reader != EXTRACTED:
                text = _answer_as_written(item, row)
            if text not in inputs:
                planted = row.correct if setting.simulated else None
                case = Case(shown.without_reference, text, row.answer, shown.metadata, with_reference, planted)
                inputs[text] = _Input(case, row.context, case_key(row.context, text_hash(text)))
            inputs[text].cases.append(row.case)
        yield from inputs.values()


def _with_responses(log: Log, rows: pd.DataFrame) -> Iterator[Any]:
    """Each row as a named tuple of plain values, with its `response`. The texts are read a batch at a time."""
    size = min(_ROWS_AT_ONCE, log.generations.rows_fitting(_BYTES_AT_ONCE, rows["team_id"].unique()))
    for start in range(0, len(rows), size):
        batch = rows.iloc[start : start + size]
        texts = [""] * len(batch)
        for team_id, positions in batch.groupby("team_id").indices.items():
            keys = pa.table({name: batch[name].to_numpy()[positions] for name in REPLY_KEY})
            for index, response in log.generations.responses(str(team_id), keys):
                texts[positions[index]] = response
        plain = batch.astype(object).where(batch.notna(), None)
        yield from plain.assign(response=pd.Series(texts, batch.index, dtype=object)).itertuples()


def _answer_as_written(item: Item, row: Any) -> str:
    """The answer in the reply's own words. The logged `answer` has lost their capitals and punctuation."""
    if item.kind in ANSWER_KINDS:
        graded = grade_stored(item, row.response, row.reader, row.finish_reason)
        if graded.value_span and graded.answer == row.answer:
            return row.response[slice(*graded.value_span)]
    return row.answer


def scoring_shares(lacking: Sequence[Lacking], workers: int) -> list[Share]:
    """Divide the cases of the scorers that have one model among its workers. An item's cases stay together."""
    shares: list[Share] = []
    for worker in range(workers):
        own = [replace(part, rows=part.rows[part.rows["context"] % workers == worker]) for part in lacking]
        if own := [part for part in own if len(part.rows)]:
            shares.append(partial(_score_with_model, own))
    return shares


def _score_with_model(lacking: Sequence[Lacking], assignment: Assignment, report: Report, stop: Stop) -> None:
    with stop.at_once():
        log = Log(assignment.root)
        parts = {part.scorer: part for part in lacking if isinstance(part.scorer, ModelScorer)}
        served = (log.scores.read(scorer.setting)["served_as"].drop_null().unique().to_pylist() for scorer in parts)
        source, longest = replace(next(iter(parts)).source, served_as=frozenset().union(*served)), 0
        if ENGINES[assignment.engine].loads_weights:
            source = with_logged_dtype(source, assignment.model, log.catalog)
            tokenizer = engines.load_tokenizer(assignment.engine, source)
            longest = max(_most_tokens(scorer, _read_inputs(log, part), tokenizer) for scorer, part in parts.items())
        with assignment.loaded_engine(source, longest, report) as engine:
            for scorer, part in parts.items():
                if not score_lacking(log, part, partial(scorer.ask, engine=engine), assignment.run, report):
                    break  # The engine still holds its requests, whose replies the next scorer would take for its own.


def _most_tokens(scorer: ModelScorer, inputs: Iterable[_Input], tokenizer: Tokenizer) -> int:
    """About the most tokens that a case takes, from the cases with the most text."""
    prompts = (scorer.messages(one.case) for one in inputs)
    longest = heapq.nlargest(_LONGEST_COUNTED, prompts, lambda turns: sum(len(turn.content.encode()) for turn in turns))
    return max(map(tokenizer.count_prompt, longest), default=0) + scorer.sampling.max_tokens


def score_lacking(
    log: Log,
    lacking: Lacking,
    score: Callable[[Iterable[Case]], Results],
    run: str,
    report: Callable[[ScoreTally], None],
) -> bool:
    """Store a score for each of the lacking cases: that of the same input if there is one, or else a new one.

    Returns False if it gave up, since the scorer has never given a score and its first calls all failed.
    """
    setting = lacking.scorer.setting
    stored = log.scores.read(setting)
    has_worked = len(stored.filter(_WAS_ASKED)) > 0
    stored = stored.filter(pc.field("context").isin(pa.array(lacking.rows["context"].unique(), pa.int64())))
    known = {hash: row for row, hash in reversed(list(enumerate(stored["input"].to_pylist())))}
    done = set(stored["case"].to_pylist())  # A worker that is started again has done some of its share.
    asked: dict[Case, _Input] = {}
    failed_contexts: list[int] = []
    tally, reported = ScoreTally(setting.title), time.monotonic()

    def store(one: _Input, columns: dict[str, Any]) -> None:
        for case in one.cases:
            if case not in done:
                writer.add(context=one.context, case=case, input=one.hash, **columns)
                tally.cases += 1

    def new_cases() -> Iterator[Case]:
        for one in _read_inputs(log, lacking):
            if one.hash in known:
                store(one, {name: stored[name][known[one.hash]].as_py() for name in _COPIED})
            else:
                asked[one.case] = one
                yield one.case

    try:
        with closing(ScoreWriter(log.root, setting, run)) as writer, closing(score(new_cases())) as results:
            for case, result in results:
                one, columns = asked.pop(case), _as_columns(setting.role, result)
                if isinstance(columns, Unscored):
                    tally.failures[columns.reason] += 1
                    failed_contexts.append(one.context)
                else:
                    store(one, columns)
                    tally.inputs += 1
                    has_worked = has_worked or columns["prompt_tokens"] != 0
                # Calls may cost money. But one awkward question with many replies must not hold up the others.
                only_fails = not has_worked and len(failed_contexts) >= _FAILURES_TO_GIVE_UP
                if only_fails and len(set(failed_contexts)) >= _QUESTIONS_TO_GIVE_UP:
                    tally.gave_up = True
                    return False
                if time.monotonic() - reported >= REPORT_SECONDS:
                    report(tally)
                    tally, reported = ScoreTally(setting.title), time.monotonic()
    finally:
        report(tally)
    return True


def _as_columns(role: str, result: Score | Unscored) -> dict[str, Any] | Unscored:
    """A score as the log stores it, unless it is none that a scorer in this role can give."""
    if isinstance(result, Unscored):
        return result
    value, columns = result.value, result._asdict()
    if role == "grouper":
        if not isinstance(value, str):
            return Unscored(f"it returned {type(value).__name__}, and a key is text")
        return columns | {"value": None, "key": value.encode(errors="replace").decode()}
    try:
        # Any library's single number counts, such as a tensor of one element. Text does not.
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        returned = value if isinstance(value, float) else type(value).__name__
        return Unscored(f"it returned {returned}, and not a finite number")
    if role == "grader" and not 0 <= number <= 1:
        return Unscored("it returned a credit outside 0 to 1")
    return columns | {"value": number}
