"""Study files for a larger pilot, made from the studies that a log's runs recorded."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from steinerscale.analysis.tables.forecast import Shortage
from steinerscale.logs.runs import RunRecord

FILL_IN = "*fill-in"
"""Stands for a private value that the log left out. YAML refuses it, so that nothing runs with a wrong setting."""


def next_pilots(shortages: Sequence[Shortage], records: Sequence[RunRecord]) -> tuple[list[str], list[Shortage]]:
    """The YAML of each study that adds what the cells lack, and the cells that no study can add to.

    Those were imported, or lack only items, of which their task has no more.
    """
    by_run, stuck = defaultdict(list), []
    for shortage in shortages:
        last = max((index for index, record in enumerate(records) if _ran(record, shortage)), default=None)
        if last is not None and _can_grow(records[last], shortage):
            by_run[last].append(shortage)
        else:
            stuck.append(shortage)
    texts = (yaml.safe_dump(_study(records[index], own), sort_keys=False) for index, own in by_run.items())
    return [text.replace("(left out)", FILL_IN) for text in texts], stuck


def next_pilot_lines(pilots: Mapping[Path, str], stuck: Sequence[Shortage], logs: Path) -> Iterator[str]:
    """What to do next, given the study files that were written (with their text) and the cells that none can add to."""
    for shortage in stuck:
        yield (
            f"No run can enlarge the pilot of {shortage.task}, {shortage.team.label}, {shortage.condition.label}: its "
            "replies were imported, or its task has no more items. Bring more of them, or allow a larger --tolerance."
        )
    if pilots:
        yield "\nTo enlarge the pilot, run this, and then the forecast again. It generates only what the log lacks."
    for path, study in pilots.items():
        yield "  " + shlex.join(["steinerscale", "run", str(path), "--out", str(logs)])
        if "plugins:" in study.splitlines():
            yield "  It runs the code under its `plugins`, which come from the log. Check them if the log is not yours."
        if re.search(r"\bfunction: (?!null)", study):
            yield "  It runs each `function` that it names, which come from the log. Check them if that is not yours."
        if FILL_IN in study:
            yield f"  The log keeps no private options, so first replace each {FILL_IN} there with your own value."


def _ran(record: RunRecord, shortage: Shortage) -> bool:
    cells = {(cell.team_id, cell.listed_as[0] if cell.listed_as else cell.condition_id) for cell in record.cells}
    return shortage.task in record.items and (shortage.team.id, shortage.condition.id) in cells


def _tasks(record: RunRecord) -> dict[str, dict[str, Any]]:
    """The study's entry for each task, by its name in the log."""
    return dict(zip(record.items, record.study["tasks"], strict=True))


def _can_grow(record: RunRecord, shortage: Shortage) -> bool:
    study = record.study
    was_cut = len(record.items[shortage.task]) in (study["limit"], _tasks(record)[shortage.task]["limit"])
    return was_cut or shortage.replies > max(study["repeats"] * sum(study["team_sizes"]), study.get("samples") or 0)


def _study(record: RunRecord, shortages: Sequence[Shortage]) -> dict[str, Any]:
    """Round 1 of the recorded study, for these tasks and models alone. What the log has is not generated again."""
    study, tasks = record.study, _tasks(record)
    items = {shortage.task: shortage.items for shortage in sorted(shortages, key=lambda shortage: shortage.items)}
    models = {source.id for shortage in shortages if (source := shortage.team.members[0].source)}
    return study | {
        # As a run of the same study, so that a later change of its settings replaces these cells too.
        "name": record.study_id,
        "tasks": [tasks[name] | {"limit": count} for name, count in items.items()],
        "limit": None,
        "models": [model for model in study["models"] if model["id"] in models],
        "mixes": {},
        "rounds": 1,
        "samples": max(study.get("samples") or 0, *(shortage.replies for shortage in shortages)),
        "judges": [],
        "slurm": {},
    }
