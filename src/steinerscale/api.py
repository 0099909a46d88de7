"""The verbs that Python programs and the command line call. `docs/reference/python.md` describes the public ones.

Each imports what it needs when it is called, so that none waits for another's libraries. `analyze`, `compare`, `grade`,
`import_file` and `read_logs` need nothing beyond their own packages, so `__init__` exports them from there.
"""

import math
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steinerscale.errors import SteinerscaleError
from steinerscale.plugin_loading import PluginNames, load_plugins, plugin_list
from steinerscale.terminal import note, printable, say

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from steinerscale.analysis.pipeline import AnalyzedLog
    from steinerscale.analysis.results import Tables
    from steinerscale.logs.reading import Log
    from steinerscale.running.outcome import Outcome
    from steinerscale.running.plan.plan import ModelPlan

PathLike = str | os.PathLike[str]
Config = PathLike | Mapping[str, Any]
"""A study file, or a mapping with the same keys."""
Entry = str | Mapping[str, Any]
"""A grader or a verifier as a study has it: in YAML, or as a mapping."""

_QUIET_SECONDS = 10


@dataclass(frozen=True, repr=False)
class Result:
    text: str
    """What the command prints. It is also how the result shows at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    logs: Path
    planned: int
    generated: int
    missing: int
    """Three counts of generations: all of the study or shard, those that this call made, and those still missing."""
    failed: Mapping[str, str]
    """The models that could not be loaded or that died, with the cause."""
    exit_status: int
    scored: int = 0
    missing_scores: int = 0
    """Two counts of scores by graders and verifiers: those that this call made, and those still missing."""


@dataclass(frozen=True, repr=False)
class PlanResult(Result):
    models: Sequence["ModelPlan"]
    problems: Sequence[str]
    """What would make `run` refuse the study."""

    @property
    def planned(self) -> int:
        return sum(model.planned.total() for model in self.models)

    @property
    def missing(self) -> int:
        return sum(model.missing.total() for model in self.models)


@dataclass(frozen=True, repr=False)
class Report(Result):
    tables: "Tables"
    files: Sequence[Path]


def run(
    config: Config, out: PathLike = "logs", *, overrides: Iterable[str] = (), shard: str = "0/1", check: bool = True
) -> RunResult:
    """Generate what the log at `out` lacks of a study. `overrides` are `KEY=VALUE`, and `shard` is `I/K`.

    With `check`, a run that leaves work missing raises `SteinerscaleError`, and a signal such as Ctrl-C takes its
    usual effect. Either way, finished replies are in the log first, and the same call resumes.
    """
    from steinerscale.running.blocks import Shard
    from steinerscale.running.job import run_study
    from steinerscale.study import load_study

    study = load_study(config, overrides)
    outcome = run_study(study, Path(out), Shard.parse(shard))
    return _run_result(outcome, Path(out), check=check, simulated=study.engine.simulated)


def score(
    logs: PathLike,
    *,
    grader: Entry | None = None,
    verifiers: Entry | Iterable[Entry] = (),
    tasks: Iterable[str] | None = None,
    drop: Iterable[str] = (),
    max_cost: float | None = None,
    shard: str = "0/1",
    plugins: PluginNames = (),
    check: bool = True,
) -> RunResult:
    """Add a `grader` or `verifiers` to a log's tasks, and have them score its replies. It generates nothing.

    Each is an entry of a study, as a mapping or as YAML. `drop` takes out verifiers by their labels, or "grader".
    `check` is as in `run`.
    """
    from steinerscale.running.blocks import Shard
    from steinerscale.running.score_command import ScoreOptions, score_log
    from steinerscale.study.loading import load_options

    load_plugins(plugins)
    entries = [verifiers] if isinstance(verifiers, str | Mapping) else list(verifiers)
    options = load_options(ScoreOptions, {"grader": grader, "verifiers": entries, "max_cost": max_cost})
    outcome = score_log(Path(logs), options, list(tasks or ()), list(drop), Shard.parse(shard))
    return _run_result(outcome, Path(logs), check=check)


def _run_result(outcome: "Outcome", logs: Path, *, check: bool, simulated: bool = False) -> RunResult:
    from steinerscale.running.outcome import closing_summary

    text = "\n".join(closing_summary(outcome, logs, simulated=simulated))
    if check and outcome.signal:
        note(text)
        signal.raise_signal(outcome.signal)
    if check and outcome.exit_status:
        raise SteinerscaleError("\n".join([*(f"{model}: {cause}" for model, cause in outcome.failed.items()), text]))
    generations = outcome.planned, outcome.generated, outcome.missing
    return RunResult(
        text, logs, *generations, outcome.failed, outcome.exit_status, outcome.scored, outcome.missing_scores
    )


def plan(
    config: Config,
    out: PathLike = "logs",
    *,
    overrides: Iterable[str] = (),
    rate: float | None = None,
    reply_tokens: int | None = None,
) -> PlanResult:
    """What a study will cost, given the log at `out`, and whether it fits. It loads no weights and writes nothing.

    `rate` (generations a second on one GPU) and `reply_tokens` (a reply's mean length) default to the log's.
    """
    from steinerscale.running.plan.plan import make_plan
    from steinerscale.running.plan.text import plan_text
    from steinerscale.study import load_study

    for name, value in {"--rate": rate, "--reply-tokens": reply_tokens}.items():
        if value is not None and not 0 < value < math.inf:
            raise SteinerscaleError(f"{name} {value}: give a number above 0.")
    found = make_plan(load_study(config, overrides), Path(out), rate=rate, reply_tokens=reply_tokens)
    return PlanResult("\n".join(plan_text(found)), found.models, found.problems)


def report(
    logs: PathLike,
    out: PathLike = "results",
    *,
    tasks: Iterable[str] | None = None,
    teams: Iterable[str] | None = None,
    condition: str | None = None,
    clip: float | None = 5.0,
    all_cells: bool = False,
    tables_only: bool = False,
    details: bool = False,
    plugins: PluginNames = (),
    **options: Any,
) -> Report:
    """Write a log's tables, figures and `report.html` to `out`, in place of earlier results there.

    `options` are those of `analyze`: `seed`, `draws`, `level`, `subset`, `by`, `max_n`, `mixes`, `mix_sizes`, `prices`,
    `budgets`, `mean` and `strict`. The result's text is the answer in brief or, with `details`, in full.
    """
    from steinerscale.analysis.cell.task import Options, as_list
    from steinerscale.analysis.pipeline import analyze_log
    from steinerscale.analysis.report_inputs import read_report_inputs
    from steinerscale.parallel import Forks
    from steinerscale.reporting.contents import Contents, prepare_drawing, report_files, table_files
    from steinerscale.reporting.folder import check_folder
    from steinerscale.reporting.printed import summary_lines, written

    settings, folder = Options(clip=math.inf if clip is None else clip, **options), Path(out)
    tasks, teams, plugins = as_list(tasks), as_list(teams), plugin_list(plugins)
    check_folder(folder)
    with Forks(None if tables_only else prepare_drawing) as forks:
        log = _open(logs, plugins, all_cells, strict=settings.strict)
        progress = _analysis_progress()
        tables = analyze_log(log, settings, tasks, teams, progress, condition, item_lists=not tables_only, forks=forks)
        contents = Contents(tables)
        if tables_only:
            files = table_files(contents)
        else:
            filters = {"tasks": tasks, "teams": teams, "condition": condition, "all cells": all_cells or None}
            reading = _reading_options(all_cells, settings.strict, plugins)
            files = report_files(contents, lambda: read_report_inputs(log, tables, filters, reading), forks)
    paths = _publish(folder, files)
    lines = [*summary_lines(contents, details=details), *written(contents, files, folder)]
    return Report("\n".join(lines), tables, paths)


def figures(tables: "AnalyzedLog") -> "dict[str, Figure]":
    """The report's figures, by name, as Matplotlib objects to change or save. `tables` is what `analyze` returns."""
    from steinerscale.analysis.pipeline import AnalyzedLog
    from steinerscale.reporting.contents import Contents
    from steinerscale.reporting.drawing import editable

    if not isinstance(tables, AnalyzedLog):
        raise SteinerscaleError("`figures` takes what `analyze` returns, as in figures(analyze('logs')).")
    return {chart.name: editable(chart) for chart in Contents(tables).charts()}


def forecast(
    logs: PathLike,
    n: int = 30,
    *,
    out: PathLike | None = None,
    tolerance: float = 0.01,
    difference: float = 0.02,
    tasks: Iterable[str] | None = None,
    teams: Iterable[str] | None = None,
    subset: str | None = None,
    clip: float | None = 5.0,
    level: float = 0.95,
    seed: int = 0,
    all_cells: bool = False,
    plugins: PluginNames = (),
) -> Report:
    """Forecast teams of up to `n` from a pilot: the tables `forecast` and `forecast_advice`, and the advice as text.

    With `out`, it writes them there, with a study file for each pilot that must grow.
    """
    from steinerscale.analysis.cell.task import Options
    from steinerscale.analysis.next_pilot import next_pilot_lines, next_pilots
    from steinerscale.analysis.tables.forecast import ForecastRequest, forecast_log
    from steinerscale.reporting.folder import check_folder, csv_bytes
    from steinerscale.reporting.printed import forecast_lines

    request = ForecastRequest(n, tolerance, difference)
    options = Options(seed=seed, level=level, clip=math.inf if clip is None else clip, subset=subset)
    if out is not None:
        check_folder(Path(out))
    log = _open(logs, plugins, all_cells)
    tables, skipped, revised, shortages = forecast_log(log, request, options, tasks, teams)
    if "forecast" not in tables:
        raise SteinerscaleError("\n".join(skipped) or f"{logs} has no round-1 replies to forecast from.")
    lines = [*forecast_lines(tables, skipped, revised=revised), f"Intervals are at {100 * level:g}%."]
    studies, stuck = next_pilots(shortages, log.cells.records)
    paths, pilots = [], {}
    if out is not None:
        csv = {f"tables/{name}.csv": csv_bytes(tables[name]) for name in tables if name.startswith("forecast")}
        named = {f"next-pilot-{number}.yaml": study for number, study in enumerate(studies, 1)}
        # An earlier analysis's figures of the forecast would no longer match the tables.
        stale = ("figures/forecast", "tables/forecast", "next-pilot-")
        paths = _publish(Path(out), csv | {name: study.encode() for name, study in named.items()}, stale)
        lines[-1] += f" Wrote {' and '.join(map(str, paths[: len(csv)]))}."
        pilots = {Path(out) / name: study for name, study in named.items()}
    return Report("\n".join([*lines, *next_pilot_lines(pilots, stuck, Path(logs))]), tables, paths)


def describe_comparison(frame: "pd.DataFrame", level: float = 0.95, out: PathLike | None = None) -> Result:
    """The rows of `compare` as sentences. With `out`, they are also written to that CSV file."""
    from steinerscale.reporting.folder import write_csv
    from steinerscale.reporting.printed import comparison_lines

    if out is not None:
        if kept := write_csv(frame, Path(out)):
            note(f"The earlier {out} is now {kept}")
        note(f"Wrote {out}")
    return Result("\n".join(comparison_lines(frame, level)))


def show(
    logs: PathLike,
    case: str | None = None,
    *,
    count: int = 1,
    seed: int = 0,
    prompts: bool = False,
    all_cells: bool = False,
    strict: bool = False,
    plugins: Sequence[str] = (),
    task: str | None = None,
    team: str | None = None,
    **filters: Any,
) -> Result:
    """Transcripts of teams that fit the rule `case`. `filters` are the other fields of `Wanted`, such as `item`."""
    from steinerscale.analysis.transcripts.cases import Wanted, find_cases
    from steinerscale.analysis.transcripts.reading import read_transcripts
    from steinerscale.analysis.transcripts.rules import RULES
    from steinerscale.reporting.printed import transcript_lines

    log = _open(logs, plugins, all_cells, strict=strict)
    rule = None if case in (None, "any") else str(case).replace("-", "_")
    wanted = Wanted(tasks=(task,) if task else (), teams=(team,) if team else (), **filters)
    cases, lines = find_cases(log, rule, wanted, count=count, seed=seed), []
    if rule:
        noun = "case" if len(cases) == 1 else "cases"
        fewer = f"The log has {len(cases) or 'no'} such {noun}."
        lines = [f"{rule}: {RULES[rule].text}", "" if len(cases) == count else fewer]
    reading = _reading_options(all_cells, strict, plugins)
    for index, transcript in enumerate(read_transcripts(log, cases, prompts=prompts)):
        if index:
            lines.append("")
        lines += transcript_lines(transcript, Path(logs), reading)
    return Result("\n".join(lines))


def regrade(logs: PathLike, *, plugins: PluginNames = ()) -> Result:
    """Apply the current graders to a log's stored text. New grades go beside the raw rows."""
    from steinerscale import regrading
    from steinerscale.grading import GRADER_VERSION

    load_plugins(plugins)
    done = regrading.regrade(logs)
    if not done.graded:
        return Result(f"Nothing to do: all {done.rows:,} replies have grades from grader {GRADER_VERSION}.")
    return Result(
        f"Graded {done.graded:,} of {done.rows:,} replies with grader {GRADER_VERSION}. Against the raw rows, "
        f"{done.changed_answers:,} answers and {done.changed_verdicts:,} verdicts differ."
    )


def set_hidden(
    logs: PathLike,
    hide: bool,
    *,
    runs: Sequence[str] = (),
    jobs: Sequence[str] = (),
    studies: Sequence[str] = (),
    tasks: Sequence[str] = (),
    teams: Sequence[str] = (),
    conditions: Sequence[str] = (),
) -> Result:
    """Take runs, studies or cells out of the results, or bring them back. With none named, list what can be."""
    from steinerscale.logs import hiding
    from steinerscale.logs.reading import open_with_runs
    from steinerscale.regrading import update_grades

    root, by_label = Path(logs), tasks or teams or conditions
    if sum(map(bool, (runs, jobs, studies, by_label))) > 1:
        raise SteinerscaleError("--run, --job and --study each go alone. Give the other options in another command.")
    if runs:
        changed = hiding.hide_runs(root, runs, hide=hide)
    elif jobs:
        changed = hiding.hide_jobs(root, jobs, hide=hide)
    elif studies:
        changed = hiding.hide_studies(root, studies, hide=hide)
    elif by_label:
        changed = hiding.hide_cells(root, tasks, teams, conditions, hide=hide)
    else:
        verb = "hide" if hide else "unhide"
        how = f"To {verb} something, name it with --run, --study, --team, --condition or --task."
        return Result("\n".join([*hiding.hide_listing(root), "", f"Nothing was changed. {how}"]))
    if not changed.what:
        return Result(f"Nothing to do: that is {'already' if hide else 'not'} hidden.")
    if not by_label:
        # Other replies, or an earlier listing's references, may count now.
        log = open_with_runs(root)
        for remark in update_grades(log, dict(log.catalog.known_items()), adding=False):
            note(remark)
    undo = f"Nothing is deleted: `steinerscale unhide {shlex.quote(str(root))}` lists what can come back."
    effect = f"{changed.replies:,} fewer replies count. {undo}" if hide else f"{changed.replies:,} more replies count."
    return Result("\n".join([*(f"{'Hidden' if hide else 'Back'}: {what}" for what in changed.what), effect]))


def status(logs: PathLike) -> Result:
    """The work done and missing, the time left, and failures."""
    from steinerscale.running.status import read_status, status_text

    return Result("\n".join(status_text(read_status(Path(logs)))))


def fetch(config: Config, out: PathLike = "logs", *, overrides: Iterable[str] = ()) -> list[str]:
    """Download a study's data and models, printing each one's place. Returns the names of those that failed."""
    from steinerscale.running.prepare import grid
    from steinerscale.study import load_study

    failed = []
    for name, result, failure in grid.fetch(load_study(config, overrides), Path(out)):
        if failure:
            failed.append(name)
            note(f"error: {name}: {result}")
        else:
            say(f"{name}: {result}")
    return failed


def submit(
    config: Config,
    out: PathLike = "logs",
    *,
    overrides: Iterable[str] = (),
    jobs: PathLike = "slurm-jobs",
    dry_run: bool = False,
) -> Result:
    """Queue a study as a Slurm job array, with its scripts and output in `jobs`. `dry_run` gives only the script."""
    from steinerscale.running.slurm import submit as slurm
    from steinerscale.study import load_study

    study = load_study(config, overrides)
    if dry_run:
        return Result(slurm.batch_script(study, Path(jobs)))
    done = slurm.submit(study, Path(out), Path(jobs))
    marked = " (simulated)" if study.engine.simulated else ""
    if done.job is None:
        return Result(f"Nothing to submit: {out} has all {done.planned:,} generations{marked}.")
    shards = f" in {study.slurm.shards:,} shards" if study.slurm.shards > 1 else ""
    work = f"{done.missing:,} of {done.planned:,} generations" if done.missing else f"{done.missing_scores:,} scores"
    return Result(
        f"Submitted job {done.job}: {work}{marked}{shards}.\n"
        f"Output:   {done.folder}\n"
        f"Progress: steinerscale status {shlex.quote(str(out))}\n"
        f"To stop:  scancel {done.job}"
    )


def _open(logs: PathLike, plugins: PluginNames, all_cells: bool, *, strict: bool = False) -> "Log":
    from steinerscale.logs.reading import Log
    from steinerscale.logs.reruns.results import reported

    load_plugins(plugins)
    return Log(logs, states=reported(all_cells), strict=strict)


def _reading_options(all_cells: bool, strict: bool, plugins: Sequence[str]) -> list[str]:
    """The options with which `steinerscale show` reads a log in the same way."""
    options = [flag for flag, is_set in (("--all", all_cells), ("--strict", strict)) if is_set]
    return options + [word for plugin in plugins for word in ("--plugin", plugin)]


def _publish(out: Path, files: Mapping[str, bytes], stale: tuple[str, ...] = ("",)) -> list[Path]:
    """Write the files, and remove the earlier results whose names start with one of `stale`."""
    from steinerscale.reporting.folder import publish

    for move in publish(out, files, stale=lambda name: name.startswith(stale)):
        note(move)
    return [out / name for name in files]


def _analysis_progress() -> Callable[[int, int], None]:
    last = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            note(f"Analysed {done} of {total} pairs of a task and a team")

    return tell
