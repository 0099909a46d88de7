"""What the report takes from the log beside its tables: transcripts, and where the numbers came from."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from steinerscale import __version__
from steinerscale.analysis.number_format import counted
from steinerscale.analysis.pipeline import AnalyzedLog
from steinerscale.analysis.results import CELL
from steinerscale.analysis.transcripts.cases import Case, CaseList
from steinerscale.analysis.transcripts.reading import Transcript, read_transcripts
from steinerscale.analysis.transcripts.rules import TELLING
from steinerscale.analysis.unfinished import UNFINISHED, mark
from steinerscale.logs.catalog import LoggedItem
from steinerscale.logs.reading import Log
from steinerscale.settings import ConditionSetting, TeamSetting, speakers

_MOST_TRANSCRIPTS = 150
_MOST_MEMBERS = 6000
"""The limit for all the transcripts' teams together, since the time to read one grows with its team."""


class Record(NamedTuple):
    """One entry of the provenance, such as a team or a study's jobs."""

    title: str
    facts: dict[str, str]
    study: str = ""


class ReportInputs(NamedTuple):
    logs: Path
    reading_options: Sequence[str]
    """The options with which `steinerscale show` reads the log as it was read here."""
    provenance: dict[str, list[Record]]
    lists: list[CaseList]
    transcripts: dict[Case, Transcript]
    """Like the lists, in the order in which they are served when there is no room for all."""
    items: dict[str, dict[int, LoggedItem]]
    """Each task's items, by id."""
    private: set[str]
    """The tasks whose questions and replies must not be shown."""


def read_report_inputs(
    log: Log, results: AnalyzedLog, filters: Mapping[str, object], reading_options: Sequence[str] = ()
) -> ReportInputs:
    """`filters` are the choices, beside the options, that the provenance should record."""
    tasks, lists = set(results["cells"]["task"]), lists_by_priority(results)
    to_read = list(_worth_reading(lists))
    return ReportInputs(
        log.root,
        reading_options,
        _provenance(log, results["cells"], {**asdict(results.options), **filters}),
        lists,
        dict(zip(to_read, read_transcripts(log, to_read, abridged=True), strict=True)),
        {task: log.catalog.items(task) for task in tasks},
        set(filter(log.is_private, tasks)),
    )


def item_counts(results: AnalyzedLog) -> pd.DataFrame:
    """How many of each result's teams fit each rule."""
    rows = []
    for row in results.breakdowns:
        keys = (row.group.task, row.group.team.label, row.condition, row.protocol, row.size)
        for cases in row.lists.values():
            rows.append((*keys, cases.rule, cases.teams, row.teams, cases.items, cases.share, row.group.simulated))
    columns = [*CELL, "protocol", "n", "rule", "teams", "all_teams", "items", "share", "simulated"]
    counts = pd.DataFrame(rows, columns=columns).assign(note=None)
    return mark(counts, results[UNFINISHED.name]) if UNFINISHED.name in results else counts


def lists_by_priority(results: AnalyzedLog) -> list[CaseList]:
    """Real teams first, then featured conditions, then telling rules. Among equals, teams and tasks take turns."""
    featured = {(scope.task, scope.condition) for scope in results.scopes}
    lists = [cases for result in results.breakdowns for cases in result.lists.values() if cases.listed]
    earlier: Counter[object] = Counter()
    priority = {}
    for cases in lists:
        group, condition = cases.result.group, cases.result.condition
        rank = group.simulated, (group.task, condition) not in featured, cases.rule not in TELLING
        priority[cases] = rank, earlier[rank, group.key], group.team.label
        earlier[rank, group.key] += 1
    return sorted(lists, key=lambda cases: priority[cases])


def _worth_reading(lists: Sequence[CaseList]) -> Iterator[Case]:
    """The first item of each list, then the second, and so on. Whole replies of telling lists come round more often."""
    by_turn: dict[int, list[Case]] = defaultdict(list)
    for cases in lists:
        for position, listed in enumerate(cases.listed):
            if listed.has_text:
                stride = 1 if listed.whole and cases.rule in TELLING else 3
                by_turn[position * stride].append(listed.case)
    in_order = dict.fromkeys(case for turn in sorted(by_turn) for case in by_turn[turn])
    members = 0
    for case in list(in_order)[:_MOST_TRANSCRIPTS]:
        if members + case.team_size <= _MOST_MEMBERS:
            members += case.team_size
            yield case


def _provenance(log: Log, cells: pd.DataFrame, options: Mapping[str, Any]) -> dict[str, list[Record]]:
    """By heading, the options, models, settings, jobs and software behind the numbers."""
    graders = {task: log.grader(task) for task in sorted(set(cells["task"]))}
    grader = graders if len(set(graders.values())) > 1 else max(graders.values(), default=None)
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "matplotlib")}
    analysis = {"log": log.root, "grader": grader, **options, "versions": {"steinerscale": __version__, **libraries}}
    labels, planned = {*cells["team"], *cells["condition"]}, list(log.cells.planned())
    shown = {log.cells.shown_as(cell)[1] for cell in planned if log.shows(cell)}
    unused = {cell.protocol_id for cell in planned} - shown
    teams, conditions, protocols, scorers = [], [], [], {}
    for setting in log.settings.values():
        if isinstance(setting, TeamSetting) and setting.label in labels:
            teams.append(Record(setting.label, _team_facts(log, setting)))
        elif isinstance(setting, ConditionSetting) and setting.label in labels:
            # Only the number of examples, which may be a private task's items.
            facts = _facts({"id": setting.id, **setting.definition, "examples": len(setting.examples) or None})
            conditions.append(Record(setting.label, facts))
        elif setting.type == "protocol" and setting.id not in unused:
            protocols.append(Record(setting.label, _facts({"id": setting.id, **setting.definition})))
    for group in (group for group in log.groups_with_rows() if group.task in graders):
        for scorer in (applied.setting for applied in log.scorers(group)):
            facts = _facts(scorer.model_dump(include={"id", "function", "source"}, exclude_defaults=True))
            scorers[scorer.title, scorer.id] = Record(f"{scorer.role} {scorer.label}", facts)
    return {
        "This analysis": [Record("Options", _facts(analysis))],
        "Teams": teams,
        "Conditions": conditions,
        "Protocols": protocols,
        "Jobs": list(_jobs(log)),
        "Scorers": list(scorers.values()),
    }


def _team_facts(log: Log, team: TeamSetting) -> dict[str, str]:
    facts: dict[str, Any] = {"id": team.id}
    if team.imported:
        return _facts(facts | {"imported": [member.model for member in team.members]})
    for index, member in enumerate(team.members):
        source = member.source.stated() if member.source else {"id": member.model}
        source = {"model": source.pop("id"), "planted (simulated)": source.pop("population", None), **source}
        source["prompt"] = member.prompt
        facts |= source if len(team.members) == 1 else {f"member {index}": source}
    if any(record.engine for setting in log.settings.values() for _, record in speakers(setting)):
        served = log.served_as(log.cells.teams[team.id]).values()
        facts["served as"] = sorted({name for names in served for name in names})
    return _facts(facts)


def _jobs(log: Log) -> Iterator[Record]:
    """Shards and resumed jobs of one study, on the same software, are one record."""
    alike, private = defaultdict(list), any(map(log.is_private, log.cells.tasks))
    for run in log.cells.records:
        alike[json.dumps([run.study, run.versions], sort_keys=True)].append(run)
    for jobs in alike.values():
        engines = dict.fromkeys(_text(engine) for job in jobs for engine in job.engines.values())
        times = (min(job.started for job in jobs), max(job.updated for job in jobs))
        # What a scorer's function raises may quote a question or a reply.
        failures = sum((Counter(job.failures) for job in jobs if not (private and job.scorers)), Counter[str]())
        facts = {
            "jobs": dict(Counter(job.state for job in jobs)),
            "time (UTC)": " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in times),
            "generations": f"{sum(job.generations for job in jobs):,}",
            "seed": jobs[0].study.get("seed"),
            "engines": "; ".join(engines),
            "versions": jobs[0].versions,
            "failures": dict(failures.most_common(5)),
        }
        study = yaml.safe_dump(jobs[0].study, sort_keys=False, allow_unicode=True, default_flow_style=None)
        yield Record(f"{jobs[0].study.get('name', 'study')}: {counted(len(jobs), 'job')}", _facts(facts), study)


def _facts(values: Mapping[str, Any]) -> dict[str, str]:
    """The values as text, without the empty ones and those that are too long to read."""
    texts = {name: _text(value) for name, value in values.items() if name not in ("template", "kinds", "meaning")}
    return {name: text for name, text in texts.items() if text}


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {text}" for name, text in _facts(value).items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else str(value)
