"""A log's progress: the work done, from its rows, against the work asked for, from its jobs' records."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd

from steinerscale.engines.base import ran_no_model
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.planned import count_work, is_abandoned
from steinerscale.logs.reading import Log, open_with_runs
from steinerscale.logs.reruns.results import CellKey, State
from steinerscale.logs.runs import RECORD_SECONDS, RunRecord
from steinerscale.logs.store import GroupKey
from steinerscale.settings import ProtocolSetting, Setting, TeamSetting
from steinerscale.terminal import aligned, duration

_SILENT_SECONDS = 6 * RECORD_SECONDS
_Setting = TypeVar("_Setting", bound=Setting)
_PLACE = ["item_id", "team_size", "round", "role", "repeat", "agent"]
_FAILURES_SHOWN = 10
_MARKS = {
    "-": "-: imported, or part of no study.",
    "replaced": "replaced: its study was later run with other settings. `analyze --all` includes it.",
    "hidden": "hidden: left out of the results, until `steinerscale unhide` brings it back.",
}


@dataclass(frozen=True)
class CellStatus:
    task: str
    team: TeamSetting
    condition: str
    protocol: str | None
    models: tuple[str, ...]
    """The labels of the models that share its work."""
    done: int
    missing: int | None
    """None where no current study asks for the cell, as with imported rows."""
    state: State


@dataclass(frozen=True)
class Status:
    cells: list[CellStatus]
    records: list[RunRecord]
    running: list[RunRecord]
    hidden_jobs: int
    scores: dict[tuple[str, str], tuple[int, int]]
    """By task and scorer: how many of the logged replies have its score, and how many lack it."""

    @property
    def missing(self) -> int:
        return sum(cell.missing or 0 for cell in self.cells)

    @property
    def missing_scores(self) -> int:
        return sum(missing for _, missing in self.scores.values())

    @property
    def worker_seconds_left(self) -> float | None:
        """The estimated work left. A model that has not run yet is given the others' rates. None if none has run."""
        seconds = 0.0
        for simulated in (False, True):
            work: dict[str, float] = defaultdict(float)
            for cell in self.cells:
                if cell.team.simulated == simulated:
                    for model in cell.models:
                        work[model] += (cell.missing or 0) / len(cell.models)
            rates = {model: rate for model in work if (rate := measured_rate(self.records, model, simulated=simulated))}
            for model, missing in work.items():
                alike = [rates[model]] if model in rates else list(rates.values())
                if missing and not alike:
                    return None
                seconds += sum(missing / rate / len(alike) for rate in alike)
        return seconds


def read_status(root: Path) -> Status:
    log = open_with_runs(root)
    records = log.catalog.runs
    running = [job for job in records if job.state == "running" and time.time() - job.updated < _SILENT_SECONDS]
    cells = [cell for key in log.cells.groups for cell in _cells(log, key, running)]
    cells.sort(key=lambda cell: (cell.task, cell.team.label, cell.condition, cell.protocol or ""))
    return Status(cells, log.cells.records, running, len(log.catalog.hidden.runs), _scores(log))


def _scores(log: Log) -> dict[tuple[str, str], tuple[int, int]]:
    counts: dict[tuple[str, str], tuple[int, int]] = {}
    for group in log.groups_with_rows():
        if log.scorers(group):
            for scored in log.read(group, ["answer"]).scores:
                key, missing = (group.task, scored.setting.title), int(scored.missing.sum())
                done, lacking = counts.get(key, (0, 0))
                counts[key] = done + int(scored.wanted.sum()) - missing, lacking + missing
    return counts


def _cells(log: Log, key: GroupKey, running: list[RunRecord]) -> Iterator[CellStatus]:
    task, team_id = key
    requests = log.cells.requests.get(key, {})
    wanted = {cell.within_team: asked for cell, asked in requests.items() if log.cells.state(cell) == "current"}
    frame = log.history(key, [*_PLACE, "condition_id", "protocol_id"]).table.to_pandas()
    groups = frame.groupby(["condition_id", "protocol_id"], observed=True, dropna=False)[_PLACE]
    logged = {(condition, None if pd.isna(protocol) else protocol): rows for (condition, protocol), rows in groups}
    team = _setting(log, team_id, TeamSetting)
    for cell in logged.keys() | wanted.keys():
        stored = CellKey(*key, *cell)
        condition_id, protocol_id = log.cells.shown_as(stored)
        rows = logged.get(cell, frame[:0])
        protocol = _setting(log, protocol_id, ProtocolSetting) if protocol_id else None
        done, missing = len(rows), None
        if cell in wanted:
            if is_abandoned(wanted[cell], rows, [*log.cells.latest, *running]):
                continue
            planned, done = map(int, count_work(wanted[cell], rows, log.catalog.items(task)).sum())
            if protocol and not planned:
                continue  # The protocol does not apply to this task's type.
            missing = planned - done
        models = tuple(member.model for member in team.members)
        if protocol and protocol.is_judge:
            models = (protocol.model or models[0],)
        elif protocol and protocol.model:
            models = tuple(dict.fromkeys([*models, protocol.model]))
        labels = _setting(log, condition_id, Setting).label, protocol.label if protocol else None
        yield CellStatus(task, team, *labels, models, done, missing, log.cells.state(stored))


def _setting(log: Log, id: str, type: type[_Setting]) -> _Setting:
    if id not in log.settings:
        raise SteinerscaleError(
            f"{log.root} lacks a file of settings/. Copy the whole log, or run the study again to restore it."
        )
    setting = log.settings[id]
    assert isinstance(setting, type)
    return setting


def status_text(status: Status) -> Iterator[str]:
    rows = [["task", "team", "condition", "protocol", "done", "missing"]]
    for cell in status.cells:
        unmarked = cell.team.simulated and "(simulated)" not in cell.team.label
        team = cell.team.label + (" (simulated)" if unmarked else "")
        missing = "-" if cell.missing is None else f"{cell.missing:,}"
        if cell.state != "current":
            missing = cell.state
        rows.append([cell.task, team, cell.condition, cell.protocol or "(round 1)", f"{cell.done:,}", missing])
    yield from aligned(rows, 4)
    yield from (text for mark, text in _MARKS.items() if any(row[-1] == mark for row in rows))
    if status.hidden_jobs:
        yield f"Hidden jobs, whose replies count as never made: {status.hidden_jobs:,}."
    if status.scores:
        scores = [[*key, f"{done:,}", f"{missing:,}"] for key, (done, missing) in status.scores.items()]
        yield from ("", *aligned([["task", "scorer", "replies scored", "missing"], *scores], 2))
    if status.records or status.missing_scores:
        yield ""
    if any(record.items for record in status.records):
        done = sum(cell.done for cell in status.cells if cell.missing is not None)
        yield f"{done:,} of {done + status.missing:,} generations are done, and {status.missing:,} are missing."
    if status.missing_scores:
        yield f"{status.missing_scores:,} scores are missing. The `run` or `score` that asked for them resumes."
    if status.records:
        yield from _jobs(status)
        yield from _pace(status)
        yield from _failures(status)


def _jobs(status: Status) -> Iterator[str]:
    states = Counter(
        "killed or silent" if job.state == "running" and job not in status.running else job.state
        for job in status.records
        if job.state != "submitted"
    )
    if states:
        ago = duration(max(0, time.time() - max(job.updated for job in status.records)))
        listed = ", ".join(f"{count:,} {state}" for state, count in states.items())
        yield f"Jobs: {listed}. Last sign of life: {ago} ago."
    if status.records[-1].state == "submitted":
        yield "No job of the latest submission has started to generate. `squeue --me` shows whether they still wait."


def _pace(status: Status) -> Iterator[str]:
    measured = [job for job in status.records if job.generations and any(job.busy_seconds.values())]
    jobs = [job for job in measured if job in status.running] or measured[-1:]
    if not jobs:
        return
    rate = sum(job.generations / sum(job.busy_seconds.values()) for job in jobs)
    tokens = sum(job.output_tokens / sum(job.busy_seconds.values()) for job in jobs)
    whose = "the running jobs" if jobs[0] in status.running else "the last job"
    yield f"Rate of {whose}: {rate:,.{0 if rate >= 10 else 2}f} generations/s, {tokens:,.0f} reply tokens/s."
    seconds = status.worker_seconds_left
    if status.missing and seconds is not None:
        workers = sum(max(1, job.workers) for job in status.running or jobs)
        idle = "" if status.running else " No job is running."
        noun = "workers" if workers > 1 else "worker"
        yield f"Time left: about {duration(seconds / workers)} with {workers:,} {noun}.{idle}"


def _failures(status: Status) -> Iterator[str]:
    counts: Counter[str] = Counter()
    latest: dict[str, float] = {}
    for record in status.records:
        counts.update(record.failures)
        latest |= dict.fromkeys(record.failures, record.updated)
    if not counts:
        return
    if not (status.missing or status.missing_scores) and status.records[-1].state != "failed":
        yield f"Failures: {counts.total():,} in earlier jobs. None of their work is missing."
        return
    yield "Failures, latest first:"
    for cause in sorted(counts, key=lambda cause: -latest[cause])[:_FAILURES_SHOWN]:
        yield f"- {counts[cause]:,} x, last {duration(max(0, time.time() - latest[cause]))} ago: {cause}"
    if len(counts) > _FAILURES_SHOWN:
        yield f"- and {len(counts) - _FAILURES_SHOWN:,} other kinds, in the log's runs/ folder"


def measured_rate(
    records: Sequence[RunRecord], model: str, *, simulated: bool, replies: str | None = None
) -> float | None:
    """Generations a second by one worker, or None if the model has not run.

    Only jobs with the latest one's engine, device and `replies` mode count, since a laptop says nothing of a GPU.
    """

    def mode(record: RunRecord) -> str:
        return record.study.get("replies", "whole")

    def setup(record: RunRecord) -> tuple[str | None, ...]:
        return mode(record), *(record.engines[model].get(key) for key in ("engine", "device"))

    jobs = [record for record in _jobs_of(records, model, simulated) if replies in (None, mode(record))]
    jobs = [record for record in jobs if setup(record) == setup(jobs[-1])]
    seconds = sum(record.worker_seconds[model] for record in jobs)
    return sum(record.generated[model] for record in jobs) / seconds if jobs else None


def measured_length(records: Sequence[RunRecord], model: str, *, simulated: bool) -> float | None:
    """The mean tokens of the model's whole replies."""
    counts = [
        record.whole_replies.get(model, (record.generated[model], record.reply_tokens.get(model, 0)))
        for record in _jobs_of(records, model, simulated)
    ]
    replies = sum(count for count, _ in counts)
    return sum(tokens for _, tokens in counts) / replies if replies else None


def _jobs_of(records: Sequence[RunRecord], model: str, simulated: bool) -> list[RunRecord]:
    return [
        record
        for record in records
        if record.generated.get(model) and record.worker_seconds.get(model) and model in record.engines
        if ran_no_model(record.engines[model]) == simulated
    ]
