"""Importing one file into a log. Everything is read, checked and graded before anything is written."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from steinerscale.core import Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.kinds.base import ANSWER_KINDS
from steinerscale.ingest import flat_table, harnesses, published
from steinerscale.ingest.clashes import missing_agents
from steinerscale.ingest.replies import Overrides, Replies, Text
from steinerscale.ingest.turns import Turn, named_setting
from steinerscale.logs.reading import Log
from steinerscale.logs.storage.files import ROW_GROUP_BYTES, ROW_GROUP_ROWS, group_folder, parquet_writer
from steinerscale.logs.storage.writing import new_file_name
from steinerscale.plugin_loading import PluginNames, load_plugins
from steinerscale.regrading import update_grades
from steinerscale.settings import Setting
from steinerscale.tabular import Table
from steinerscale.tabular.choices import ChoiceReference
from steinerscale.tabular.formats import check_file, open_text
from steinerscale.tabular.questions import ListReference, ReferenceForms
from steinerscale.tabular.spool import Spool, SpooledText

_ROWS_AT_ONCE = 4096


@dataclass
class ImportedGroup:
    """What the file holds for one task and team. `correct` and `unparsed` count the added replies."""

    task: str
    team: str
    simulated: bool
    items: int
    smallest_team: int
    largest_team: int
    added: int = 0
    already_there: int = 0
    correct: int = 0
    unparsed: int = 0
    partial_credit: float = 0
    """The sum of the scores between 0 and 1."""

    def describe(self) -> str:
        sizes = " to ".join(str(size) for size in sorted({self.smallest_team, self.largest_team}))
        parts = [f"{self.items:,} {'item' if self.items == 1 else 'items'} in teams of {sizes}"]
        if self.added:
            score = f"{(self.correct + self.partial_credit) / self.added:.1%}"
            score = f"a mean score of {score}" if self.partial_credit else f"{score} correct"
            parts.append(f"{self.added:,} replies added ({score}, {self.unparsed / self.added:.1%} unparsed)")
        if self.already_there:
            parts.append(f"{self.already_there:,} already in the log")
        marked = " (simulated)" if self.simulated and "(simulated)" not in self.team else ""
        return f"{self.task}, {self.team}{marked}: {', '.join(parts)}"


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
        return "\n".join([*(group.describe() for group in self.groups), closing])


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
    ANSWER_KINDS.named(kind)
    overrides = Overrides(task, model, team, condition, repeat, split_by, ignore_columns, keep_grades)
    source = path if isinstance(path, pd.DataFrame) else Path(path)
    mapping = {field: str(column) for field, column in (columns or {}).items()}
    forms = ReferenceForms(choice_reference, list_reference, in_study=False)
    log = Log(out, must_exist=False)
    with Spool() as spool:
        table, own_scores = _read(source, mapping, filter, spool, kind, keep_grades)
        result = _add(Replies(table, kind, overrides, forms, log), log)
    if own_scores and result.added and not keep_grades:
        scores = "; ".join(f"{name} {score:.1%}" for name, score in own_scores.items())
        ours = sum(group.correct for group in result.groups) / result.added
        result.notes.append(f"The harness's own scores: {scores}. By steinerscale's grades, {ours:.1%} are right.")
    return result


def _add(replies: Replies, log: Log) -> Imported:
    by_group: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    for turn in replies.turns:
        by_group[turn.team.task, turn.team.team].append(turn)
    missing = {
        (task, team): list(missing_agents(log, (task, replies.teams[team].id), replies.table, turns, replies.contents))
        for (task, team), turns in sorted(by_group.items())
    }

    result = Imported()
    files: list[tuple[Path, pa.Table, list[Text]]] = []
    for (task, team), work in missing.items():
        setting = replies.teams[team]
        sizes = [turn.size for turn, _ in work]
        items = len({turn.team.item for turn, _ in work})
        group = ImportedGroup(task, setting.label, setting.simulated, items, min(sizes), max(sizes))
        # In batches, because as Python objects the rows take many times the memory.
        step = 1 + _ROWS_AT_ONCE // max(sizes)
        table = pa.concat_tables(replies.graded_rows(work[start : start + step]) for start in range(0, len(work), step))
        group.added, group.already_there = len(table), sum(len(turn.rows) for turn, _ in work) - len(table)
        group.correct, group.unparsed = sum(table["correct"].to_pylist()), table["answer"].null_count
        group.partial_credit = sum(credit for credit in table["credit"].drop_null().to_pylist() if credit < 1)
        result.groups.append(group)
        if len(table):
            texts = [replies.texts[turn.rows[agent]] for turn, agents in work for agent in agents]
            files.append((group_folder(log.root, "generations", task, team, setting.id), table, texts))
    result.notes += replies.notes()

    if files:
        tasks = {task for task, _ in missing}
        log.catalog.declare_settings([*replies.teams.values(), *_named_settings(replies.turns)])
        for task in tasks:
            log.catalog.declare_items(task, [item for key, item in replies.items.items() if key[0] == task])
        item_ids = [key for task in tasks for key in log.catalog.items_for_import(task)]
        result.notes += update_grades(log, item_ids, adding=True, importing=True)
        for folder, table, texts in files:
            _write(folder / new_file_name(), table, texts)
    return result


def _write(path: Path, table: pa.Table, texts: list[Text]) -> None:
    """Write rows as one file, so that all or none arrive, with only a row group's texts in memory at a time."""
    at = table.schema.get_field_index("response")
    field = table.schema.field(at)
    with parquet_writer(path, table.schema) as writer:
        start = size = 0
        for end, text in enumerate(texts, 1):
            size += text.text_bytes if isinstance(text, SpooledText) else len(text)
            if size >= ROW_GROUP_BYTES or end == len(texts):
                responses = pa.array(list(map(str, texts[start:end])), field.type)
                writer.write_table(table.slice(start, end - start).set_column(at, field, responses), ROW_GROUP_ROWS)
                start, size = end, 0


def _read(
    source: Path | pd.DataFrame,
    columns: Mapping[str, str],
    filter_name: str | None,
    spool: Spool,
    kind: Kind,
    keep_grades: bool,
) -> tuple[Table, dict[str, float]]:
    """The source as a flat table, and the mean scores that it gives itself."""
    flat_table.check_fields(columns)
    start, suffix = "", source.suffix.lower() if isinstance(source, Path) else ""
    if suffix in (".json", ".jsonl"):
        with open_text(source) as file:
            start = file.read(2**20)
    if harnesses.is_lm_eval(start):
        return harnesses.read_lm_eval(source, columns, filter_name, spool, keep_grades=keep_grades)
    if filter_name is not None:
        raise SteinerscaleError("--filter is for lm-evaluation-harness samples files, and this is not one.")
    if suffix == ".eval" or harnesses.is_inspect(start):
        check_file(source)
        table = harnesses.read_inspect(source, spool)
    elif published.is_debate(start):
        table = published.read_debate(source, kind, spool)
    elif published.is_survey(start) and not columns:
        table = published.read_survey(source)
    else:
        return flat_table.read_flat(source, columns, spool, needs_reference=not keep_grades), {}
    if columns:
        raise SteinerscaleError(f"{source} has no columns to choose from. Leave --column out.")
    return table, {}


def _named_settings(turns: list[Turn]) -> list[Setting]:
    conditions = sorted({turn.team.condition for turn in turns})
    protocols = sorted({turn.protocol for turn in turns if turn.protocol})
    return [
        *(named_setting("condition", name) for name in conditions),
        *(named_setting("protocol", name) for name in protocols),
    ]
