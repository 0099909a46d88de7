"""Importing one file into a log. Everything is read, checked and graded before anything is written."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from steinerscale.core import Item, Kind
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading.kinds.base import ANSWER_KINDS
from steinerscale.ingest import grades, other_tools
from steinerscale.ingest.conditions import split_conditions
from steinerscale.ingest.flat_table import (
    DEFAULT_NAME,
    FIELDS,
    HOW_TO_MAP,
    MAX_COORDINATE,
    Reply,
    extracted_answers,
    labels,
    read_flat,
    read_replies,
)
from steinerscale.ingest.items import items_by_row
from steinerscale.ingest.teams import arrange_teams, grouped, named_setting, new_replies, protocol_id, team_setting
from steinerscale.logs.identity import now, turn_id
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import EXTRACTED, GENERATIONS, Row
from steinerscale.logs.storage.files import ROW_GROUP_BYTES, ROW_GROUP_ROWS, group_folder, parquet_writer
from steinerscale.logs.storage.writing import new_file_name
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.regrading import grade_columns, update_grades
from steinerscale.settings import TeamSetting
from steinerscale.tabular.cells import shows_decimal_comma
from steinerscale.tabular.choices import ChoiceReference
from steinerscale.tabular.questions import ListReference, ReferenceForms
from steinerscale.tabular.reading import check_file
from steinerscale.tabular.spool import Spool, SpooledText
from steinerscale.tabular.table import InputTable


class ImportedGroup(NamedTuple):
    """What the file holds for one task and team."""

    task: str
    team: str
    items: int
    added: int
    already_there: int
    summary: str


@dataclass
class Imported:
    groups: list[ImportedGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def added(self) -> int:
        return sum(group.added for group in self.groups)

    @property
    def already_there(self) -> int:
        return sum(group.already_there for group in self.groups)

    def describe(self, out: Path) -> str:
        """What `import` prints, given the log's folder."""
        closing = f"Nothing to add: {out} already has every reply in the file."
        if self.added:
            closing = f"Added {self.added:,} replies to {out}. Next: steinerscale analyze {out}"
        return "\n".join([*(group.summary for group in self.groups), closing])


def import_file(
    path: str | os.PathLike[str] | pd.DataFrame,
    kind: Kind,
    out: str | os.PathLike[str] = "logs",
    *,
    task: str | None = None,
    model: str | None = None,
    team: str | None = None,
    condition: str | None = None,
    repeat: int = 0,
    columns: Mapping[str, str | int] | None = None,
    choice_reference: ChoiceReference | None = None,
    list_reference: ListReference | None = None,
    filter: str | None = None,
    keep_grades: bool = False,
    split_by: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    plugins: PluginNames = (),
) -> Imported:
    """Grade the replies in a file or a DataFrame, and add those that the log at `out` lacks.

    `task`, `model`, `team` and `condition` override the file's columns, and `repeat` is added to its repeats.
    `columns` maps a field to a column's name or number. `filter` takes the answers that a filter of
    lm-evaluation-harness extracted, in place of the raw replies. `keep_grades` stores the file's own grades.
    Each value of a `split_by` column is a condition, and `ignore_columns` may differ within a team.
    """
    load_plugins(plugins)
    if ANSWER_KINDS.named(kind).approximate and keep_grades:
        raise SteinerscaleError(
            "Estimates are analysed by their errors, not as right or wrong. Leave --keep-grades out."
        )
    given_names = {"task": task, "model": model, "team": team, "condition": condition}
    names = {option: name for option, name in given_names.items() if name is not None}
    for option, name in names.items():
        if not (name.strip() and name.isprintable()):
            raise SteinerscaleError(f"--{option} needs a name of printable characters.")
    if not 0 <= repeat <= MAX_COORDINATE:
        raise SteinerscaleError(f"--repeat must be from 0 to {MAX_COORDINATE:,}.")
    source = path if isinstance(path, pd.DataFrame) else Path(path)
    mapping = {field: str(column) for field, column in (columns or {}).items()}
    forms = ReferenceForms(choice_reference, list_reference, in_study=False)
    log = Log(out, must_exist=False)

    with Spool() as spool:
        table, own_scores = _read(source, kind, mapping, filter, spool, keep_grades=keep_grades)
        if keep_grades:
            table = grades.with_verdicts(table)
        table.columns |= {option: [name] * len(table) for option, name in names.items()}
        replies, items = _replies_and_items(table, kind, forms, log, repeat, keep_grades=keep_grades)
        split_conditions(table, replies, split_by, ignore_columns)
        groups, added = _add(table, arrange_teams(table, replies), items, log)
    if own_scores and added and not keep_grades:
        ours = sum(reply.grade.correct for reply in added) / len(added)
        scores = "; ".join(own_scores)
        table.notes.append(f"The harness's own scores: {scores}. By steinerscale's grades, {ours:.1%} are right.")
    return Imported(groups, table.notes)


def _read(
    source: Path | pd.DataFrame,
    kind: Kind,
    columns: Mapping[str, str],
    filter_name: str | None,
    spool: Spool,
    *,
    keep_grades: bool,
) -> tuple[InputTable, list[str]]:
    """The source as a flat table, and the mean scores that it gives itself."""
    for name in columns:
        if name not in FIELDS:
            raise SteinerscaleError(f"Unknown field '{name}' in {HOW_TO_MAP}. {suggest(name, FIELDS)}")
    tool = None
    if isinstance(source, Path):
        check_file(source)
        tool = other_tools.tool_of(source)
    if tool == "lm_eval":
        return other_tools.read_lm_eval(source, columns, filter_name, spool, keep_grades=keep_grades)
    if filter_name is not None:
        raise SteinerscaleError("--filter is for lm-evaluation-harness samples files, and this is not one.")
    if tool is None or (tool == "survey" and columns):
        return read_flat(source, columns, spool, needs_reference=not keep_grades), []
    if columns:
        raise SteinerscaleError(f"{source} has no columns to choose from. Leave --column out.")
    if tool == "inspect":
        return other_tools.read_inspect(source, spool), []
    return other_tools.read_debate(source, kind, spool) if tool == "debate" else other_tools.read_survey(source), []


def _replies_and_items(
    table: InputTable, kind: Kind, forms: ReferenceForms, log: Log, first_repeat: int, *, keep_grades: bool
) -> tuple[list[Reply], list[Item]]:
    """Each row's reply, with its grade if that is kept, and each row's item."""
    if ANSWER_KINDS.named(kind).in_digits and table.delimiter:
        references = [cell for cell in table.cells("reference") if isinstance(cell, str)]
        table.decimal_comma = shows_decimal_comma(references, table.texts("answer"))
    # A table that was exported from a log has its kept grades in a column of their own.
    kept = grades.own_grades(table, grades.GRADE_COLUMNS if keep_grades else ["kept_grade"], needed=keep_grades)
    tasks = labels(table, "task") or [DEFAULT_NAME] * len(table)
    items = items_by_row(table, tasks, kind, forms, log.catalog, graded=bool(kept))
    answers = extracted_answers(table, items, forms.choice) if kept and "answer" in table else None
    replies = read_replies(table, tasks, items, first_repeat, forms.choice)
    for row, credit in kept.items():
        replies[row].kept_grade = credit
    grades.apply_kept_grades(table, [replies[row] for row in kept], items, answers)
    return replies, items


def _add(
    table: InputTable, replies: list[Reply], items: list[Item], log: Log
) -> tuple[list[ImportedGroup], list[Reply]]:
    """Grade and write the replies that the log lacks, and return them. `items` is by row."""
    teams = {label: team_setting(label, own, log.settings) for label, own in sorted(grouped(replies, "team").items())}
    offered = dict(sorted(grouped(replies, "task", "team").items()))
    new = {(task, team): new_replies(table, own, teams[team], log) for (task, team), own in offered.items()}
    for key in offered:
        grades.grade_replies(new[key], offered[key], items)
    groups = [_summarise(offered[task, team], new[task, team], teams[team]) for task, team in offered]
    added = [reply for own in new.values() for reply in own]
    grades.compare_grades(table, added, grades.own_grades(table, grades.GRADE_COLUMNS))
    if not added:
        return groups, added

    conditions = [named_setting("condition", name) for name in sorted({reply.condition for reply in replies})]
    protocols = [
        named_setting("protocol", name) for name in sorted({reply.protocol or "" for reply in replies}) if name
    ]
    log.catalog.declare_settings([*teams.values(), *conditions, *protocols])
    item_ids = {}
    for task, own in grouped(replies, "task").items():
        by_id = {reply.item: items[reply.row] for reply in sorted(own, key=lambda reply: reply.row)}
        item_ids[task] = dict(zip(by_id, log.catalog.item_ids(task, list(by_id.values())), strict=True))
        log.catalog.declare_items(task, list(by_id.values()))
    logged_items = [key for task in item_ids for key in log.catalog.items_for_import(task)]
    table.notes += update_grades(log, logged_items, adding=True, importing=True)
    time = now()
    for (task, team), own in new.items():
        if own:
            folder = group_folder(log.root, "generations", task, team, teams[team].id)
            # One file, so that all of the rows arrive or none.
            with parquet_writer(folder / new_file_name(), GENERATIONS) as writer:
                for batch in _row_groups(own):
                    writer.write_table(_log_rows(batch, items, item_ids[task], teams[team].id, time))
    return groups, added


def _summarise(replies: list[Reply], added: list[Reply], team: TeamSetting) -> ImportedGroup:
    items, sizes = len({reply.item for reply in replies}), {reply.team_size for reply in replies}
    size_range = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
    parts = [f"{items:,} {'item' if items == 1 else 'items'} in teams of {size_range}"]
    if added:
        credits = list(map(grades.credit_of, added))
        mean = sum(credits) / len(added)
        score = f"{mean:.1%} correct" if set(credits) <= {0, 1} else f"a mean score of {mean:.1%}"
        unparsed = sum(reply.grade.answer is None for reply in added) / len(added)
        parts.append(f"{len(added):,} replies added ({score}, {unparsed:.1%} unparsed)")
    if already_there := len(replies) - len(added):
        parts.append(f"{already_there:,} already in the log")
    task, mark = replies[0].task, " (simulated)" if team.simulated and "(simulated)" not in team.label else ""
    summary = f"{task}, {team.label}{mark}: {', '.join(parts)}"
    return ImportedGroup(task, team.label, items, len(added), already_there, summary)


def _row_groups(replies: list[Reply]) -> Iterator[list[Reply]]:
    """The replies in batches, so that only a few of their texts are in memory at a time."""
    start = size = 0
    for end, reply in enumerate(replies, 1):
        size += reply.response.text_bytes if isinstance(reply.response, SpooledText) else len(reply.response)
        if size >= ROW_GROUP_BYTES or end - start == ROW_GROUP_ROWS or end == len(replies):
            yield replies[start:end]
            start, size = end, 0


def _log_rows(
    replies: list[Reply], items: list[Item], item_ids: Mapping[str, int], team_id: str, time: int
) -> pa.Table:
    """One team's replies to one task, in the log's columns."""
    columns: dict[str, list[Any]] = defaultdict(list)
    for name in set(GENERATIONS.names).intersection(dir(Reply)):
        columns[name] = list(map(attrgetter(name), replies))
    columns["response"] = list(map(str, columns["response"]))
    for reply in replies:
        item_id, condition_id = item_ids[reply.item], named_setting("condition", reply.condition).id
        protocol = protocol_id(reply.protocol)
        turn = turn_id(item_id, team_id, condition_id, protocol, reply.team_size, reply.repeat, reply.round)
        reader = reply.reader if reply.kept_grade is None else EXTRACTED
        row = grade_columns(items[reply.row], reader, reply.finish_reason, reply.grade)
        row.update(item_id=item_id, condition_id=condition_id, protocol_id=protocol, turn=turn)
        for name, value in row.items():
            columns[name].append(value)
    alike = Row._field_defaults | {"team_id": team_id, "run": DEFAULT_NAME, "started": time, "finished": time}
    arrays = [
        pa.array(columns[field.name], field.type)
        if field.name in columns
        else pa.repeat(pa.scalar(alike[field.name], field.type), len(replies))
        for field in GENERATIONS
    ]
    return pa.Table.from_arrays(arrays, schema=GENERATIONS)
