"""Grades as a log keeps them: a row's grade columns, and grading its stored text again beside the raw rows."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import pandas as pd
import pyarrow as pa

from steinerscale.atomic_files import atomic_file
from steinerscale.core import KINDS_GRADED_LATER, OPENING, Item
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.grading import (
    ANSWER_KINDS,
    GRADER_VERSION,
    NO_REFERENCE,
    Grade,
    Reader,
    Transcript,
    grade,
    grade_answer,
    kind_named,
    with_kind_recorded,
)
from steinerscale.grading.judge_pick import read_pick
from steinerscale.grading.visible import visible_text
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.reruns.results import EVERY_STATE
from steinerscale.logs.runs import Regrading, time_after
from steinerscale.logs.schema import COMMENT, EXTRACTED, FORMAT, GRADES, STOPPED_EARLY
from steinerscale.logs.store import group_folder, new_file_name, write_table
from steinerscale.protocols.quoting import listed_agents
from steinerscale.terminal import note

_ROWS_AT_ONCE = 50_000
_BYTES_AT_ONCE = 48 * 2**20
_KEYS = ["item_id", "turn", "agent", "reply_hash", "grader", "grader_digest", "reference", "step"]
_COLUMNS = [*_KEYS, "condition_id", "team_size", "repeat", "protocol_id", "round", "role", "seen", "parent_turn"]
_COLUMNS += ["donor", "reader", "finish_reason", "answer", "correct", "credit", "unparsed_reason", "kept_grade"]
_FAILED = "failed"
"""The `grader_digest` of a row that a plugin could not grade. No item has it, so the row is graded again."""
_GRADER_ERROR = "grader error: "

_Record = dict[str, Any]


@dataclass
class Regraded:
    rows: int = 0
    graded: int = 0
    """The rows that had no grade from this grader against their current reference."""
    changed_answers: int = 0
    changed_verdicts: int = 0
    """Both changes are counted against the raw rows."""


def regrade(path: str | os.PathLike[str]) -> Regraded:
    """Give every row a grade from the current grader, and from each loaded plugin as it is now.

    It can be interrupted and run again. Until a task is done, it is read under the grader that it had.
    """
    log = Log(path, states=EVERY_STATE)
    log = _with_loaded_plugins(log, log.cells.tasks)
    return _regrade(log, log.cells.tasks)


def update_grades(
    log: Log, items: Collection[int], *, adding: bool, importing: bool = False, only_these: bool = False
) -> list[str]:
    """Grade what lacks a grade in the tasks that have any of these items. Returns what to tell the user.

    A reply is graded for the study that asks for it, so another reference or plugin needs a grade of its own. Before
    `adding` rows, the tasks pass to the current grader. When `importing`, they pass to the loaded plugins too.
    """
    if not _may_lack_grades(log, items):
        return []
    log = Log(log.root, must_exist=False, states=EVERY_STATE)
    if importing:
        log = _with_loaded_plugins(log, log.cells.sharing_items(items))
    tasks = sorted(task for task in log.cells.sharing_items(items) if _grader_is_loaded(log, task))
    older = under_other_graders(log, tasks)
    idle = [task for task in older if not (adding or _lacks_grades(log, task))]
    said = [f"{', '.join(idle)}: a newer grader exists. `steinerscale regrade {log.root}` applies it."] if idle else []
    result = _regrade(log, [task for task in tasks if task not in idle], set(items) if only_these else None)
    if upgraded := [task for task in older if task not in idle]:
        said.append(
            f"The logged replies to {', '.join(upgraded)} were graded again by grader {GRADER_VERSION}, which grades "
            f"the new ones: {result.changed_answers:,} of {result.rows:,} answers and {result.changed_verdicts:,} "
            "verdicts changed."
        )
    elif result.graded:
        said.append(f"{result.graded:,} logged replies were graded again, for a changed reference or plugin.")
    return said


def _may_lack_grades(log: Log, items: Collection[int]) -> bool:
    """False, without reading a row, if the log has met these items with one reference and one grader only."""
    if (log.generations.graders | log.grades.graders) - {GRADER_VERSION}:
        return True
    wanted = set(items)
    known = [(key, item) for key, item in log.catalog.known_items() if key in wanted]
    references = {(key, item.reference, item.steps) for key, item in known}
    return len(references) > len(dict(known)) or any(item.grader_digest for _, item in known)


def _sample_item(log: Log, task: str) -> Item | None:
    """Any item of a task. All have one kind and one grader."""
    return next((entry.item for entry in log.catalog.items(task).values()), None)


def _grader_is_loaded(log: Log, task: str) -> bool:
    item = _sample_item(log, task)
    return item is not None and item.kind in ANSWER_KINDS and kind_named(item.kind).digest == item.grader_digest


def _with_loaded_plugins(log: Log, tasks: Iterable[str]) -> Log:
    """The log, once it says that each loaded plugin grades its kind among these tasks. Other grades are then stale."""
    changed = False
    for task in tasks:
        item = _sample_item(log, task)
        if item and item.grader_digest and item.kind in ANSWER_KINDS and not _grader_is_loaded(log, task):
            now, time = with_kind_recorded(item), time_after(log.catalog.runs, log.catalog.regradings)
            refs = sorted(log.cells.tasks[task].refs)
            Regrading(time=time, tasks=refs, grader_digest=now.grader_digest, task_type=now.task_type).save(log.root)
            changed = True
    return Log(log.root, must_exist=False, states=EVERY_STATE) if changed else log


def under_other_graders(log: Log, tasks: Iterable[str]) -> list[str]:
    """The tasks whose logged replies are read under another version of the grader than this one."""
    with_rows = {group.task for group in log.groups_with_rows()}.intersection(tasks)
    return sorted(task for task in with_rows if log.grader(task) != GRADER_VERSION)


def _lacks_grades(log: Log, task: str) -> bool:
    groups = (group for group in log.groups_with_rows() if group.task == task)
    return any(len(log.lacking_grades(group, _keys(log, group), log.grader(task))) for group in groups)


def _keys(log: Log, group: Group, items: Collection[int] | None = None) -> pd.DataFrame:
    return log.history(group.key, _KEYS, items).table.to_pandas()


def _regrade(log: Log, tasks: Collection[str], items: set[int] | None = None) -> Regraded:
    """With `items`, only the replies to those are looked at, except in a task that passes to a newer grader."""
    groups = log.groups_with_rows()
    graders = {task: log.grader(task) for task in dict.fromkeys(group.task for group in groups) if task in tasks}
    if (newest := max(graders.values(), default=0)) > GRADER_VERSION:
        raise SteinerscaleError(
            f"{log.root} has grades from grader {newest}, and this version of steinerscale has grader "
            f"{GRADER_VERSION}. Upgrade steinerscale."
        )
    # Tasks that share items share their replies, and so pass to a newer grader together.
    passing = [task for task, grader in graders.items() if grader < GRADER_VERSION]
    for task in passing:
        for other in sorted(log.cells.sharing_items(log.catalog.items(task)) - graders.keys()):
            if _grader_is_loaded(log, other):
                graders[other] = log.grader(other)
                passing.append(other)
    for task in passing:
        with atomic_file(log.unfinished_regrade(task)) as file:
            file.write(b"%d" % graders[task])
    result = Regraded()
    for task in graders:
        own = None if items is None or task in passing else items.intersection(log.catalog.items(task))
        for group in groups:
            if group.task == task:
                _regrade_group(log, group, own, result)
        log.grades.refresh()
    for task in graders:
        if log.unfinished_regrade(task).exists():  # A log that needed no grade may be read-only.
            log.unfinished_regrade(task).unlink(missing_ok=True)
    return result


def _regrade_group(log: Log, group: Group, items: Collection[int] | None, result: Regraded) -> None:
    rows = _keys(log, group, items)
    result.rows += len(rows)
    stale = log.lacking_grades(group, rows, GRADER_VERSION)
    if len(stale) and (kind := log.catalog.items(group.task)[stale["item_id"].iloc[0]].item.kind) not in ANSWER_KINDS:
        raise SteinerscaleError(f"{group.task} is of kind '{kind}', which a plugin defines. Name it with --plugin.")
    sizes = rows["item_id"].value_counts()[stale["item_id"].unique()]
    # A batch holds the texts of its earlier rounds, so long replies make it smaller.
    rows_at_once = min(_ROWS_AT_ONCE, log.generations.rows_fitting(_BYTES_AT_ONCE, [group.team.id]))
    for _, batch in sizes.groupby(sizes.cumsum() // rows_at_once):
        _regrade_items(log, group, stale[stale["item_id"].isin(batch.index)], result)


def _regrade_items(log: Log, group: Group, stale: pd.DataFrame, result: Regraded) -> None:
    """Write the grades of the `stale` rows. Their items' other rows tell what a member was shown or a judge picked."""
    items, item_ids = log.catalog.items(group.task), set(stale["item_id"].tolist())
    table = log.history(group.key, _COLUMNS, item_ids).table
    if donors := set(table["donor"].drop_null().to_pylist()) - item_ids:
        table = pa.concat_tables([table, log.history(group.key, _COLUMNS, donors).table])
    rows = table.to_pylist()
    shown_to = _earlier_replies(log, group, table, rows)
    _mark_opening_readers(log, group, rows)
    grades: dict[int, Grade] = {}

    def grade_rows(positions: list[int]) -> None:
        for at, response in _responses(log, group, table, positions):
            row = rows[at]
            row["picked"] = _picked(row, response) if row["reader"] == "pick" else None
            row["item"] = items[row["item_id"]].item.at_step(row["step"])
            if row["kept_grade"] is None:
                grades[at] = grade_stored(row["item"], response, row["reader"], row["finish_reason"], shown_to(row))
                raise_if_failed(
                    grades[at], f" The replies are safe in {log.root}. Mend the plugin, then run or regrade."
                )
            else:
                # The imported file's own grade, and the answer that it was given for, hold under every grader.
                row["reader"] = EXTRACTED
                grades[at] = kept_grade(row["answer"], row["kept_grade"], row["unparsed_reason"])

    lacking = set((stale["turn"] + stale["agent"]).tolist())
    wanted = [at for at, row in enumerate(rows) if row["turn"] + row["agent"] in lacking]
    grade_rows(wanted)
    members = {
        (_team_round(row, row["round"]), row["agent"]): at for at, row in enumerate(rows) if row["role"] == "member"
    }
    members |= {(rows[at]["turn"], rows[at]["agent"]): at for at in members.values()}
    picks = {at: members[_judged_turn(rows[at]), rows[at]["picked"]] for at in wanted if rows[at]["picked"] is not None}
    grade_rows(sorted(set(picks.values()) - grades.keys()))
    for at in wanted:
        row, graded = rows[at], grades[picks.get(at, at)]
        result.changed_answers += graded.answer != row["answer"]
        result.changed_verdicts += (graded.correct, graded.credit) != (row["correct"], row["credit"])
        row |= grade_columns(row["item"], row["reader"], row["finish_reason"], graded)
        row |= {"task": group.task, "team_id": group.team.id, "format": FORMAT}
    result.graded += len(wanted)
    folder = group_folder(log.root, "grades", group.task, group.team.label, group.team.id)
    write_table(folder / new_file_name(), pa.Table.from_pylist([rows[at] for at in wanted], GRADES))


def _earlier_replies(
    log: Log, group: Group, table: pa.Table, rows: list[_Record]
) -> Callable[[_Record], Transcript | None]:
    """A function from a row to what `grade` takes as `shown`: the donor's replies, then the team's earlier rounds."""

    def rounds_shown(row: _Record) -> tuple[Hashable, ...]:
        donor = [_team_round(row | {"item_id": row["donor"]}, 1)] if row["donor"] else []
        return (*donor, *(_team_round(row, round) for round in range(1, row["round"])))

    members = sorted((at for at, row in enumerate(rows) if row["role"] == "member"), key=lambda at: rows[at]["agent"])
    shown = {round for at in members for round in rounds_shown(rows[at])}
    needed = [at for at in members if _team_round(rows[at], rows[at]["round"]) in shown]
    visible = {at: visible_text(response) for at, response in _responses(log, group, table, needed)}
    replies = defaultdict(list)
    for at in needed:
        replies[_team_round(rows[at], rows[at]["round"])].append(visible[at])
    transcript = cache(lambda rounds: Transcript(reply for round in rounds for reply in replies[round]))
    return lambda row: transcript(rounds_shown(row)) if row["role"] == "member" else None


def _responses(log: Log, group: Group, table: pa.Table, positions: list[int]) -> Iterator[tuple[int, str]]:
    """The texts of some rows, one by one, since all of them may not fit in memory."""
    responses = log.generations.responses(group.team.id, table.take(pa.array(positions, pa.int64())))
    return ((positions[index], response) for index, response in responses)


def _mark_opening_readers(log: Log, group: Group, rows: list[_Record]) -> None:
    """A member's reply that was read as `marked` is read as today's grader reads the replies to its logged prompt."""
    if group.team.imported:
        return
    from steinerscale.protocols.prompt_templates import logged_prompts  # An import should not wait for Jinja.

    prompts = {
        key: logged_prompts(group.team, log.cells.conditions[key]) for key in {row["condition_id"] for row in rows}
    }
    for row in rows:
        if row["reader"] == "marked" and row["role"] == "member":
            members = prompts[row["condition_id"]]
            row["reader"] = members[row["agent"] % len(members)].logged_reader


def _team_round(row: _Record, round: int) -> Hashable:
    """A key for one round of the row's team on its item. All protocols share round 1."""
    protocol = row["protocol_id"] if round > 1 else None
    return row["item_id"], row["condition_id"], row["team_size"], row["repeat"], protocol, round


def _judged_turn(row: _Record) -> Hashable:
    """The key of the round from which a judge picked, or its turn where that belongs to another protocol."""
    return row["parent_turn"] or _team_round(row, row["round"] - 1)


def _picked(row: _Record, response: str) -> int | None:
    shown = listed_agents(row["seen"])
    position = read_pick(response, len(shown), truncated=row["finish_reason"] == "length")
    return None if position is None else shown[position]


def grade_stored(
    item: Item, response: str, reader: str, finish_reason: str | None, shown: Transcript | None = None
) -> Grade:
    """Grade a row's `response` as its `reader` column says.

    A plugin's exception becomes the grade's `reason`, so that the reply can still be logged. See `raise_if_failed`.
    """
    if kind_named(item.kind).digest is None:
        return _grade_stored(item, response, reader, finish_reason, shown)
    try:
        with ANSWER_KINDS.blame(item.kind, item.id):
            return _grade_stored(item, response, reader, finish_reason, shown)
    except PluginError as error:
        return Grade(None, reason=f"{_GRADER_ERROR}{error}")


def _failure(graded: Grade) -> str | None:
    """What a plugin raised on the reply, if it did."""
    return (graded.reason or "").partition(_GRADER_ERROR)[2] or None


def raise_if_failed(graded: Grade, advice: str = "") -> None:
    if failure := _failure(graded):
        raise PluginError(f"{failure}.{advice}")


def kept_grade(answer: str | None, credit: float, reason: str | None) -> Grade:
    """An imported file's own grade, from 0 to 1."""
    return Grade(answer, credit == 1, reason=reason, credit=credit if 0 < credit < 1 else None)


@cache
def _say_that_it_failed(kind: str, digest: str | None) -> None:
    note(f"The grader of kind '{kind}' has failed on a reply. Such replies are logged, and graded once it is mended.")


def _grade_stored(item: Item, response: str, reader: str, finish_reason: str | None, shown: Transcript | None) -> Grade:
    reference = NO_REFERENCE if item.kind in KINDS_GRADED_LATER else item.reference
    if reader == EXTRACTED:
        return grade_answer(item.kind, response, reference, item.choices, item.unit, question=item.question)
    if reader == COMMENT:
        return Grade(None)
    if reader == "pick":
        # A pick has no answer of its own. It takes the grade of the reply that it names, if it names one.
        return Grade(None, reason="no reply picked")
    return grade(
        item.kind,
        response,
        reference,
        item.choices,
        item.unit,
        reader=cast(Reader, "marked" if reader == OPENING else reader),
        truncated=finish_reason == "length",
        answer_first=reader == OPENING,
        question=item.question,
        shown=shown,
    )


def grade_columns(item: Item, reader: str, finish_reason: str | None, graded: Grade) -> dict[str, Any]:
    """A grade as the log's columns. Running, importing and regrading all write it through here."""
    digest = kind_named(item.kind).digest
    if digest and _failure(graded):
        _say_that_it_failed(item.kind, digest)
        digest = _FAILED
    return {
        "reference": item.reference,
        "grader": GRADER_VERSION,
        "grader_digest": digest,
        "answer": graded.answer,
        "correct": graded.correct,
        "credit": graded.credit,
        "log10": graded.log10,
        "error": graded.error,
        "answered_first": None if reader == EXTRACTED else graded.answered_first,
        "changed_mind": graded.changed_mind if reader == OPENING and finish_reason != STOPPED_EARLY else None,
        "unparsed_reason": graded.reason,
        "found_by": graded.found_by,
    }
