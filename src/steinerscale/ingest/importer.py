"""Importing one file into a log. Everything is read, checked and graded before anything is written."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from steinerscale.core import Kind
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading import ANSWER_KINDS
from steinerscale.ingest import grades
from steinerscale.ingest.conditions import split_conditions
from steinerscale.ingest.flat_table import (
    DEFAULT_NAME,
    FIELDS,
    HOW_TO_MAP,
    MAX_COORDINATE,
    Reply,
    extracted_answers,
    labels,
    read_replies,
)
from steinerscale.ingest.items import items_by_row
from steinerscale.ingest.other_tools import read_source
from steinerscale.ingest.teams import arrange_teams, grouped, named_setting, new_replies, protocol_id, team_setting
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import EXTRACTED, GENERATIONS, Row, now, turn_id
from steinerscale.logs.store import ROW_GROUP_BYTES, ROW_GROUP_ROWS, group_folder, new_file_name, parquet_writer
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.regrading import grade_columns, update_grades
from steinerscale.settings import Setting, TeamSetting
from steinerscale.tabular.cells import shows_decimal_comma
from steinerscale.tabular.choices import ChoiceReference
from steinerscale.tabular.questions import ListReference, ReferenceForms
from steinerscale.tabular.spool import Spool, SpooledText
from steinerscale.tabular.table import InputTable


@dataclass
class Imported:
    added: int
    already_there: int
    summaries: list[str]
    """A line for each task and team."""
    notes: list[str]

    def describe(self, out: Path) -> str:
        """What `import` prints, given the log's folder."""
        closing = f"Nothing to add: {out} already has every reply in the file."
        if self.added:
            closing = f"Added {self.added:,} replies to {out}. Next: steinerscale analyze {out}"
        return "\n".join([*self.summaries, closing])


class _Group(NamedTuple):
    """One team's replies to one task, and those among them that the log lacks."""

    task: str
    team: TeamSetting
    replies: list[Reply]
    new: list[Reply]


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
    for field in mapping:
        if field not in FIELDS:
            raise SteinerscaleError(f"Unknown field '{field}' in {HOW_TO_MAP}. {suggest(field, FIELDS)}")
    forms = ReferenceForms(choice_reference, list_reference, in_study=False)
    log = Log(out, must_exist=False)

    with Spool() as spool:
        table = read_source(source, kind, mapping, filter, spool, keep_grades=keep_grades)
        if keep_grades:
            table = grades.with_verdicts(table)
        table.columns |= {option: [name] * len(table) for option, name in names.items()}
        replies = _replies(table, kind, forms, log, repeat, keep_grades=keep_grades)
        split_conditions(table, replies, split_by, ignore_columns)
        replies = arrange_teams(table, replies)
        teams = {label: team_setting(label, own, log.settings) for label, own in grouped(replies, "team").items()}
        groups = [
            _Group(task_name, teams[label], own, new_replies(table, own, teams[label], log))
            for (task_name, label), own in sorted(grouped(replies, "task", "team").items())
        ]
        for group in groups:
            grades.grade_replies(group.new, group.replies)
        added = [reply for group in groups for reply in group.new]
        grades.compare_grades(table, added)
        if added:
            _add_to_log(groups, log, table.notes)
    return Imported(len(added), len(replies) - len(added), list(map(_summary, groups)), table.notes)


def _replies(
    table: InputTable, kind: Kind, forms: ReferenceForms, log: Log, first_repeat: int, *, keep_grades: bool
) -> list[Reply]:
    """Each row's reply, with its grade if that is kept."""
    if ANSWER_KINDS.named(kind).in_digits and table.delimiter:
        references = [cell for cell in table.cells("reference") if isinstance(cell, str)]
        table.decimal_comma = shows_decimal_comma(references, table.texts("answer"))
    # A table that was exported from a log has its kept grades in a column of their own.
    kept = grades.own_grades(table, grades.GRADE_COLUMNS if keep_grades else ["kept_grade"], needed=keep_grades)
    tasks = labels(table, "task") or [DEFAULT_NAME] * len(table)
    items = items_by_row(table, tasks, kind, forms, log.catalog, graded=bool(kept))
    answers = extracted_answers(table, items, forms.choice) if kept and "answer" in table else None
    replies = read_replies(table, tasks, items, first_repeat, forms.choice)
    grades.apply_kept(table, replies, kept, answers)
    return replies


def _summary(group: _Group) -> str:
    task, team, replies, new = group
    items, sizes = len({reply.item for reply in replies}), {reply.team_size for reply in replies}
    size_range = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
    parts = [f"{items:,} {'item' if items == 1 else 'items'} in teams of {size_range}"]
    if new:
        credits = list(map(grades.credit_of, new))
        mean = sum(credits) / len(new)
        score = f"{mean:.1%} correct" if set(credits) <= {0, 1} else f"a mean score of {mean:.1%}"
        unparsed = sum(reply.grade.answer is None for reply in new) / len(new)
        parts.append(f"{len(new):,} replies added ({score}, {unparsed:.1%} unparsed)")
    if len(new) < len(replies):
        parts.append(f"{len(replies) - len(new):,} already in the log")
    mark = " (simulated)" if team.simulated and "(simulated)" not in team.label else ""
    return f"{task}, {team.label}{mark}: {', '.join(parts)}"


def _add_to_log(groups: list[_Group], log: Log, notes: list[str]) -> None:
    """Record the settings and items, bring their tasks' grades up to date, and write the new replies."""
    replies = [reply for group in groups for reply in group.replies]
    conditions = sorted({reply.condition for reply in replies})
    protocols = sorted({reply.protocol for reply in replies if reply.protocol})
    settings: list[Setting] = list({group.team.id: group.team for group in groups}.values())
    settings += [named_setting("condition", name) for name in conditions]
    settings += [named_setting("protocol", name) for name in protocols]
    log.catalog.declare_settings(settings)
    item_ids = {}
    for task, own in grouped(sorted(replies, key=attrgetter("row")), "task").items():
        items = {reply.item: reply.asked for reply in own}
        item_ids[task] = dict(zip(items, log.catalog.item_ids(task, list(items.values())), strict=True))
        log.catalog.declare_items(task, list(items.values()))
    logged_items = [item_id for task in item_ids for item_id in log.catalog.items_for_import(task)]
    notes += update_grades(log, logged_items, adding=True, importing=True)
    time = now()
    for task, team, _, new in groups:
        if new:  # As one file, so that all of the rows arrive or none.
            path = group_folder(log.root, "generations", task, team.label, team.id) / new_file_name()
            with parquet_writer(path, GENERATIONS) as writer:
                for batch in _row_groups(new):
                    writer.write_table(_log_rows(batch, item_ids[task], team.id, time))


def _row_groups(replies: list[Reply]) -> Iterator[list[Reply]]:
    """The replies in batches, so that only a few of their texts are in memory at a time."""
    start = size = 0
    for end, reply in enumerate(replies, 1):
        size += reply.response.text_bytes if isinstance(reply.response, SpooledText) else len(reply.response)
        if size >= ROW_GROUP_BYTES or end - start == ROW_GROUP_ROWS or end == len(replies):
            yield replies[start:end]
            start, size = end, 0


def _log_rows(replies: list[Reply], item_ids: Mapping[str, int], team_id: str, time: int) -> pa.Table:
    """One team's replies to one task, in the log's columns."""
    columns: dict[str, list[Any]] = defaultdict(list)
    for name in set(GENERATIONS.names).intersection(dir(Reply)):  # The fields that are named after a column.
        columns[name] = list(map(attrgetter(name), replies))
    columns["response"] = list(map(str, columns["response"]))
    for reply in replies:
        item_id, condition_id = item_ids[reply.item], named_setting("condition", reply.condition).id
        protocol = protocol_id(reply.protocol)
        turn = turn_id(item_id, team_id, condition_id, protocol, reply.team_size, reply.repeat, reply.round)
        reader = reply.reader if reply.kept_grade is None else EXTRACTED
        row = grade_columns(reply.asked, reader, reply.finish_reason, reply.grade)
        row.update(item_id=item_id, condition_id=condition_id, protocol_id=protocol, turn=turn)
        for name, value in row.items():
            columns[name].append(value)
    constants = Row._field_defaults | {"team_id": team_id, "run": DEFAULT_NAME, "started": time, "finished": time}
    arrays = [
        pa.array(columns[field.name], field.type)
        if field.name in columns
        else pa.repeat(pa.scalar(constants[field.name], field.type), len(replies))
        for field in GENERATIONS
    ]
    return pa.Table.from_arrays(arrays, schema=GENERATIONS)
