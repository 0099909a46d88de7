"""Reading a log: rows without duplicates, with current grades, and with a distinct label for each setting."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from steinerscale.core import ONE_SPEAKER, Item
from steinerscale.errors import SteinerscaleError
from steinerscale.hashing import fingerprint
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.history import GRADE_KEY, HISTORY_COLUMNS, CurrentGrades, to_frame, winning_rows
from steinerscale.logs.planned import PLACE_COLUMNS, speakers_asked
from steinerscale.logs.reruns.results import CURRENT, Applied, CellKey, Cells, LoggedItem, State
from steinerscale.logs.schema import GENERATIONS, GRADE_COLUMNS, GRADES, steps_digest
from steinerscale.logs.scores import (
    CASE_COLUMNS,
    PICK_COLUMNS,
    JobsByModel,
    Scored,
    Scores,
    apply_grades,
    refuse_two_models,
    which_job_to_hide,
)
from steinerscale.logs.store import REPLY_KEY, GroupKey, Store
from steinerscale.settings import MemberSetting, ProtocolSetting, Setting, TeamSetting, speakers

_CELL_IDS = ("condition_id", "protocol_id")
_LABELLED_BY = {"item": "item_id", "team": "team_id", "condition": "condition_id", "protocol": "protocol_id"}
_EVERY_AGENT = 2**31 - 1
Speaker = int | str
"""A member's position in its team, or the id of a protocol that has a model of its own."""


@dataclass(frozen=True)
class Group:
    """One task and one team: the unit in which a log is read."""

    task: str
    team: TeamSetting = field(hash=False)

    @property
    def key(self) -> GroupKey:
        return self.task, self.team.id

    @property
    def simulated(self) -> bool:
        return self.team.simulated


class History(NamedTuple):
    table: pa.Table
    duplicates: int
    """The rows that were left out because an earlier row has their identity."""
    orphans: int
    """The later rounds' rows that were left out because they answered replies that were left out."""


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame
    """Ordered by turn and agent, so each turn's rows are adjacent whatever the order of the files.

    Short texts are categoricals with sorted categories. Token counts are floats where some are missing.
    """
    duplicates: int
    orphans: int
    superseded: int
    """Rows of items that were changed or removed afterwards. They are left out unless asked for."""
    scores: Sequence[Scored]
    """What each of the group's scorers has made of the rows. A grader's and a grouper's are in `frame` too."""
    ungraded: NDArray[np.bool_]
    """The rows that wait for the grader or the grouper. Their `correct` is missing."""


class Log:
    """A log folder, opened for reading one task and team (a `Group`) at a time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        must_exist: bool = True,
        states: Collection[State] = CURRENT,
        strict: bool = False,
    ) -> None:
        """`groups` and `read` give only the cells that are in one of the `states`.

        With `strict`, `read` gives a reply as unparsed if its answer was found in an unmarked conclusion.
        """
        self.root, self._strict = Path(path), strict
        if self.root.is_file():
            raise SteinerscaleError(f"{self.root} is a file. Name the log's folder, such as logs/.")
        self.catalog = Catalog(self.root, states)
        self.generations = self.catalog.generations
        self.grades = Store(self.root / "grades", GRADES)
        self.scores = Scores(self.catalog)
        self._rows_by_cell: dict[GroupKey, dict[CellKey, int]] = {}
        self._of_one_model: set[GroupKey] = set()
        if must_exist and not self.generations.groups:
            cause = "holds no generations" if self.root.is_dir() else "does not exist"
            raise SteinerscaleError(
                f"{self.root} {cause}. Name the folder that `steinerscale run` or `steinerscale import` wrote."
            )

    @property
    def cells(self) -> Cells:
        return self.catalog.cells

    @property
    def settings(self) -> dict[str, Setting]:
        return self.cells.settings

    @property
    def has_steps(self) -> bool:
        """Whether any protocol works in steps. If none does, the columns about steps need not be read."""
        return any(isinstance(setting, ProtocolSetting) and setting.in_steps for setting in self.catalog.declared)

    def is_private(self, task: str) -> bool:
        return self.cells.is_private(task)

    def scorers(self, group: Group) -> list[Applied]:
        return self.cells.scorers(group.task, group.team)

    def shows(self, cell: CellKey) -> bool:
        return self.cells.state(cell) in self.catalog.states

    def questions_left_out(self, task: str) -> int:
        """How many of the task's rows its study names in `leave_out`."""
        return max((study.listing.left_out for study in self.cells.tasks[task].members), default=0)

    def grader(self, task: str) -> int:
        """The version of the grader whose results are read for a task: the newest that has graded all of it."""
        items = self.catalog.items(task).keys()
        try:
            regraded = int(self.unfinished_regrade(task).read_text())
        except FileNotFoundError:
            regraded = self.grades.newest_grader(task, items)
        return max(self.generations.newest_grader(task, items), regraded)

    def unfinished_regrade(self, task: str) -> Path:
        """A file that exists while a task passes to a newer grader, and holds the version to read until then."""
        return self.root / "grades" / f".unfinished-{fingerprint(task)}"

    def lacking_grades(self, group: Group, frame: pd.DataFrame, grader: int) -> pd.DataFrame:
        """The rows that `grader` has not graded against their item's current reference."""
        return CurrentGrades(self.grades, group.team.id, self.catalog.items(group.task), grader).lacking(frame)

    def groups(self) -> list[Group]:
        """The groups that have rows in this view. Raises if the log has rows but all are hidden or replaced."""
        groups = self.groups_with_rows()
        if self.generations.groups and not groups:
            raise SteinerscaleError(
                f"{self.root} has no current replies: they are hidden, or a later run with other settings has replaced "
                f"them and has no replies yet. `steinerscale status {self.root}` lists them, `--all` includes the "
                "replaced ones, and `steinerscale unhide` brings back the hidden ones."
            )
        return groups

    def groups_with_rows(self) -> list[Group]:
        """As `groups`, but there may be none."""
        return [
            group
            for group in self._groups_in_any_state()
            if self.cells.has_only_current_rows(*group.key) or any(map(self.shows, self.rows_by_cell(group.key)))
        ]

    def _groups_in_any_state(self) -> list[Group]:
        catalog = self.catalog
        for latest in {run.study_id: run for run in catalog.runs if run.id not in catalog.hidden.listings}.values():
            if not catalog.describes(latest):
                raise catalog.incomplete(f"those of the job {latest.id}")
        groups = [
            Group(task, self._known(self.cells.teams, team_id))
            for task, team_id in self.cells.groups
            if self.generations.has_rows(team_id, catalog.items(task).keys())
        ]
        return sorted(groups, key=lambda group: (group.task, group.team.label))

    def rows_by_cell(self, key: GroupKey) -> dict[CellKey, int]:
        """How many rows each of a group's cells has, whatever its state. Those with none are absent."""
        if key not in self._rows_by_cell:
            history, cells = self._asked_rows(key, ())
            counts = np.bincount(history.table["cell"].to_numpy()).tolist()
            self._rows_by_cell[key] = {cell: rows for cell, rows in zip(cells, counts, strict=False) if rows}
        return self._rows_by_cell[key]

    def left_out(self) -> Iterator[tuple[Group, Counter[State]]]:
        """The groups that have replaced or hidden replies which this view leaves out, and how many."""
        counts: dict[GroupKey, Counter[State]] = defaultdict(Counter)
        groups = self._groups_in_any_state()
        for group in groups:
            if not self.cells.has_only_current_rows(*group.key):
                for cell, rows in self.rows_by_cell(group.key).items():
                    if not self.shows(cell):
                        counts[group.key][self.cells.state(cell)] += rows
            if group.key in counts and counts[group.key]["replaced"]:
                counts[group.key]["replaced"] -= self._carried_on(group, groups)
        hidden = {run.id: run for run in self.catalog.runs if run.id in self.catalog.hidden.runs}
        for team_id in {cell.team_id for run in hidden.values() for cell in run.cells} & self.cells.teams.keys():
            for row in _distinct(self.generations.read(team_id, ["task", "run"])):
                if row["run"] in hidden:
                    task = self.cells.task_names.get((hidden[row["run"]].study_id, row["task"]), row["task"])
                    counts[task, team_id]["hidden"] += row["count_all"]
        for task, team_id in sorted(counts, key=lambda key: (key[0], self.settings[key[1]].label)):
            yield Group(task, self.cells.teams[team_id]), +counts[task, team_id]

    def _carried_on(self, group: Group, groups: Sequence[Group]) -> int:
        """How many of a group's replaced replies a current cell has kept or continued under a higher `max_tokens`.

        There it has the same seed and prompt, and is no shorter. A model's own limit makes that another team's cell.
        """
        same = ["seed", "prompt_hash"]

        def replies(group: Group, state: State) -> pd.DataFrame:
            (table, _, _), cells = self._asked_rows(group.key, [*same, "output_tokens"])
            in_state = np.array([self.cells.state(cell) == state for cell in cells], bool)[table["cell"].to_numpy()]
            return table.select([*same, "output_tokens"]).filter(in_state).drop_null().to_pandas()

        def models(group: Group) -> list[str]:
            return [model.id for _, model in speakers(group.team)]

        alike = (other for other in groups if other.task == group.task and models(other) == models(group))
        current = pd.concat(replies(other, "current") for other in alike).drop_duplicates(same)
        pairs = replies(group, "replaced").merge(current, on=same, suffixes=("", "_now"))
        return int((pairs["output_tokens"] <= pairs["output_tokens_now"]).sum())

    def refuse_left_out(self, tasks: Collection[str], teams: Collection[str]) -> None:
        """Raise an error that says why, if one of these tasks or teams has replies but none in this view."""

        def names(group: Group) -> list[tuple[str, str]]:
            return [("task", group.task), ("team", group.team.label)] if not tasks or group.task in tasks else []

        lacking = {*(("task", task) for task in tasks), *(("team", team) for team in teams)}
        lacking = lacking.difference(*map(names, self.groups()))
        if not lacking:
            return
        for group, counts in self.left_out():
            if found := lacking.intersection(names(group)):
                kind, name = min(found)
                why = "was replaced by a later run of its study. `--all` includes it"
                if counts["hidden"]:
                    why = f"is hidden. `steinerscale unhide {self.root}` lists what can come back"
                raise SteinerscaleError(f"The {kind} '{name}' {why}.")

    def _visible(self, team_id: str, columns: Sequence[str], items: Collection[int] | None) -> pa.Table:
        """A team's rows as they were written, without those of hidden runs."""
        if hidden := self.catalog.hidden.runs:
            columns = [*columns, "run"]
        table = self.generations.read(team_id, list(dict.fromkeys(columns)), items)
        return table.filter(~pc.field("run").isin(list(hidden))) if hidden else table

    def stored(self, team_id: str, columns: Sequence[str], items: Mapping[int, Item]) -> History:
        """A team's rows on these items, without duplicates, as they were written and whichever study asked for them."""
        needed = [*columns, *HISTORY_COLUMNS, "item_id", "donor"]
        if self.has_steps:
            needed.append("steps_digest")
        table = _without_edited_steps(self._visible(team_id, needed, items), items)
        own = len(table)
        # A row that borrowed another item's replies stands or falls with them.
        if donors := set(table["donor"].drop_null().unique().to_pylist()).difference(items):
            table = pa.concat_tables([table, self._visible(team_id, needed, donors)])
        rows, duplicates, orphans = winning_rows(table)
        if duplicates:
            # Copies of one row, as from a journal or a merge of files that was cut short, are no repeated work.
            copies = len(table) - len(table.group_by(["turn", "agent", "started", "reply_hash"]).aggregate([]))
            duplicates = max(0, duplicates - copies)
        table = table.select(list(dict.fromkeys(columns))).unify_dictionaries()
        return History(table.take(rows[rows < own]), duplicates, orphans)

    def history(self, key: GroupKey, columns: Sequence[str], items: Collection[int] | None = None) -> History:
        """A group's rows in every state, as they were written, for all items or for some by `item_id`."""
        history, _ = self._asked_rows(key, columns, items)
        return history._replace(table=history.table.select(list(dict.fromkeys(columns))))

    def _asked_rows(
        self, key: GroupKey, columns: Sequence[str], items: Collection[int] | None = None
    ) -> tuple[History, list[CellKey]]:
        """The rows that a task's runs have ever asked of a team, or that were imported for it, and their cells.

        Three columns are added: the position of each row's `cell`, whether it `counts` among those that its cell is
        now about, and whether it does not only because its item is `superseded`.
        """
        task, team_id = key
        logged = self._items(task, items)
        item_ids = logged if items is None else items
        wanted = {id: logged[id].item for id in item_ids}
        history = self.stored(team_id, [*columns, *_CELL_IDS, *PLACE_COLUMNS, "turn", "agent"], wanted)
        table = history.table
        # The rows of a turn differ only in their agent, so each turn is looked at once.
        begins = np.diff(table["turn"].to_numpy(), prepend=-1) != 0
        turns = table.select([*_CELL_IDS, *PLACE_COLUMNS]).filter(begins).to_pandas()
        # For each turn: its cell, and how many agents count now, would if their item had stayed, and were ever asked.
        cell_of_turn, counted, standing, ever = np.zeros((4, len(turns)), np.int32)
        cells: list[CellKey] = []
        for (condition_id, protocol_id), own in turns.groupby(list(_CELL_IDS), observed=True, dropna=False):
            cell = CellKey(task, team_id, condition_id, None if pd.isna(protocol_id) else protocol_id)
            cell_of_turn[own.index] = len(cells)
            cells.append(cell)
            counted[own.index], standing[own.index], ever[own.index] = self._agents_asked(cell, own)
        if items is not None:  # A row that was asked for may be on another task's item, as a donor's is.
            ever[~turns["item_id"].isin(self.catalog.items(task))] = _EVERY_AGENT
        agents, turn_of_row = table["agent"].to_numpy(), np.cumsum(begins) - 1
        counts = agents < counted[turn_of_row]
        table = table.append_column("cell", [cell_of_turn[turn_of_row]]).append_column("counts", [counts])
        table = table.append_column("superseded", [~counts & (agents < standing[turn_of_row])])
        return history._replace(table=_filtered(table, agents < ever[turn_of_row])), cells

    def _agents_asked(self, cell: CellKey, turns: pd.DataFrame) -> tuple[NDArray[np.int64], ...]:
        """For each of a cell's turns, the three numbers of agents that `_asked_rows` describes."""
        places = {name: turns[name].to_numpy() for name in PLACE_COLUMNS}
        requests, imported = self.cells.asked.get(cell, []), self.cells.imported(*cell.group)
        if imported and not requests and self.settings.keys() >= set(filter(None, cell.within_team)):
            return (np.where(np.isin(places["item_id"], list(imported.items)), _EVERY_AGENT, 0),) * 3
        counted = speakers_asked(((request.cell, request.items) for request in requests if request.stands), places)
        earlier = [request for request in requests if not (request.stands and request.asked <= request.items)]
        standing = speakers_asked(((request.cell, request.asked) for request in earlier if request.stands), places)
        ever = speakers_asked(((request.cell, request.asked) for request in earlier), places)
        return counted, standing, np.maximum(counted, ever)

    def _by_speaker(
        self, team: TeamSetting, columns: Sequence[str], items: Collection[int] | None
    ) -> Iterator[tuple[Speaker, dict[str, Any]]]:
        """Each distinct combination of `run` and these columns among a team's rows, with its speaker."""
        for row in _distinct(self._visible(team.id, [*columns, "run", "role", "protocol_id", "agent"], items)):
            protocol = self.cells.protocols.get(row["protocol_id"])
            if protocol and protocol.source and row["role"] in ONE_SPEAKER:
                yield protocol.id, row
            elif protocol or not row["protocol_id"]:  # Or else a job that started since has declared it.
                yield row["agent"] % len(team.members), row

    def served_as(self, team: TeamSetting, items: Collection[int] | None = None) -> dict[Speaker, JobsByModel]:
        """What servers said that the team's models were, with the jobs that were told so."""
        served: dict[Speaker, JobsByModel] = defaultdict(lambda: defaultdict(set))
        models = [model for setting in (team, *self.cells.protocols.values()) for _, model in speakers(setting)]
        if any(model.engine or model.plugin for model in models):
            for speaker, row in self._by_speaker(team, ["served_as"], items):
                if row["served_as"] is not None:
                    served[speaker][row["served_as"]].add(row["run"])
        return served

    def _mixed_dtypes(self, team: TeamSetting, items: Collection[int]) -> dict[Speaker, JobsByModel]:
        """The jobs of each speaker that has replied in several dtypes, as in logs that were made apart and merged."""
        dtypes = {(run.id, model): dtype for run in self.catalog.runs for model, dtype in run.dtypes.items()}
        if len(set(dtypes.values())) < 2:
            return {}
        used: dict[Speaker, JobsByModel] = defaultdict(lambda: defaultdict(set))
        for speaker, row in self._by_speaker(team, ["model"], items):
            if dtype := dtypes.get((row["run"], row["model"])):
                used[speaker][dtype].add(row["run"])
        return {speaker: jobs for speaker, jobs in used.items() if len(jobs) > 1}

    def refuse_mixed_models(self, task: str, team: TeamSetting, items: Collection[int], *studies: Any) -> None:
        """Raise if different models, or one in different dtypes, have written one speaker's replies to these items.

        The logged studies, and any further `studies`, may say that two names of a server's are one model.
        """

        def setting_of(speaker: Speaker) -> MemberSetting | ProtocolSetting:
            return team.members[speaker] if isinstance(speaker, int) else self.cells.protocols[speaker]

        studies += tuple(record.study for record in self.cells.records)
        for speaker, jobs in self.served_as(team, items).items():
            refuse_two_models(f"The replies of {setting_of(speaker).model} on {task}", jobs, studies, self.root)
        for speaker, jobs in self._mixed_dtypes(team, items).items():
            own = setting_of(speaker)
            if own.source and not self.catalog.may_mix_dtypes(own.source):
                advice = which_job_to_hide(jobs, self.root)
                raise SteinerscaleError(f"The replies of {own.model} on {task} come from different dtypes: {advice}")

    def read(
        self,
        group: Group,
        columns: Sequence[str] = tuple(GENERATIONS.names),
        *,
        items: Collection[int] | None = None,
        where: Mapping[str, Any] | None = None,
        superseded: bool = False,
        scorers: Sequence[Applied] | None = None,
    ) -> Rows:
        """A group's rows, with current labels and grades, for all items or for some by `item_id`.

        `where` keeps the rows that have these values in these columns. No other row's text is held in memory. With
        `superseded` it gives the rows that results have left behind too. `scorers` replace the group's own.
        """
        if not superseded and group.key not in self._of_one_model:
            self.refuse_mixed_models(group.task, group.team, self.catalog.items(group.task))
            self._of_one_model.add(group.key)
        is_graded = not set(columns).isdisjoint(GRADE_COLUMNS)
        if scorers is None:
            scorers = self.scorers(group) if is_graded else ()
        # The columns asked for come first and in their order, or pandas would copy them to drop the others.
        needed = [*(_LABELLED_BY.get(name, name) for name in columns), "item_id"]
        if "model" in columns:
            needed += ["protocol_id", "agent", "role"]
        if scorers:
            needed += [*CASE_COLUMNS, *PICK_COLUMNS]
        if is_graded:
            needed += [*GRADE_KEY, "grader", "grader_digest", "reference"]
            if self._strict:
                needed.append("found_by")
            if self.has_steps:
                needed.append("step")
        needed = list(dict.fromkeys(needed))
        (table, duplicates, orphans), left_behind = self._shown_rows(group, needed, items, where or {}, superseded)
        frame, needs_grade = to_frame(table.select(needed)), table["needs_grade"].to_numpy()
        del table
        logged = self._items(group.task, items)
        if is_graded:
            stale = CurrentGrades(self.grades, group.team.id, logged, self.grader(group.task)).apply(frame)
            if missing := (stale & needs_grade).sum():
                raise SteinerscaleError(
                    f"{missing:,} replies of {group.team.label} on {group.task} were graded by an older grader than "
                    "the rest of the task, against another reference, or by a plugin that failed or has changed. "
                    f"Run `steinerscale regrade {self.root}`, which needs no model."
                )
        scores = self.scores.of_rows(group.task, logged, frame, scorers) if scorers else []
        ungraded = apply_grades(frame, scores)
        if is_graded and self._strict:
            _drop_conclusions(frame)
        return Rows(self._labelled(frame, columns, group, logged), duplicates, orphans, left_behind, scores, ungraded)

    def _shown_rows(
        self,
        group: Group,
        columns: list[str],
        items: Collection[int] | None,
        where: Mapping[str, Any],
        superseded: bool,
    ) -> tuple[History, int]:
        """The rows for `read`, under the ids that they are shown as, and how many are of superseded items."""
        stored = columns
        if where:  # The texts are read last, for only the rows that are kept.
            stored = [name for name in (*columns, *where, *REPLY_KEY) if name != "response"]
        (table, duplicates, orphans), cells = self._asked_rows(group.key, stored, items)
        cell, counts = table["cell"].to_numpy(), table["counts"].to_numpy()
        shown_as = list(map(self.cells.shown_as, cells))
        if shown_as != [key.within_team for key in cells]:
            for name, ids in zip(_CELL_IDS, zip(*shown_as, strict=True), strict=True):
                column = pa.array(ids, pa.string()).dictionary_encode().take(cell)
                table = table.drop_columns(name).append_column(name, column)
        keep = np.array(list(map(self.shows, cells)), bool)[cell]
        left_behind = int((keep & table["superseded"].to_numpy()).sum())
        if superseded:  # Among the rows that results have left behind, an old grade is no error.
            counts = counts & np.array([self.cells.state(key) == "current" for key in cells], bool)[cell]
        else:
            keep &= counts
        table = _filtered(table.append_column("needs_grade", [counts]), keep)
        for name, value in where.items():
            table = table.filter(pc.field(name) == value)
        if where and "response" in columns:
            texts, response = dict(self.generations.responses(group.team.id, table)), GENERATIONS.field("response")
            table = table.append_column(response, pa.array([texts[row] for row in range(len(table))], response.type))
        return History(table, duplicates, orphans), left_behind

    def _labelled(
        self, frame: pd.DataFrame, columns: Sequence[str], group: Group, logged: Mapping[int, LoggedItem]
    ) -> pd.DataFrame:
        """Those columns of a frame, with today's names and labels in place of those that the rows were written with."""
        for name in _LABELLED_BY.keys() & columns:
            codes, ids = pd.factorize(frame[_LABELLED_BY[name]])
            labels = [self._known(logged if name == "item" else self.settings, id).label for id in ids]
            frame[name] = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str))
        if "task" in columns:
            frame["task"] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), pd.Index([group.task], dtype=str))
        if "model" in columns and not group.team.imported:
            frame["model"] = _model_labels(frame, group.team, self.cells.protocols)
        frame = frame[list(columns)]
        return frame.assign(**{name: _with_sorted_categories(frame[name]) for name in frame.select_dtypes("category")})

    def _items(self, task: str, asked: Collection[int] | None) -> dict[int, LoggedItem]:
        """The task's items, and any others that are asked for: a row may have borrowed from another task's."""
        logged = self.catalog.items(task)
        others = {key: self.catalog.any_version(key, task) for key in asked or () if key not in logged}
        if not others:
            return logged
        return logged | {key: LoggedItem(item, item.id, superseded=True) for key, item in others.items()}

    def _known(self, declared: Mapping[Any, Any], key: Any) -> Any:
        if key not in declared:
            raise self.catalog.incomplete(key)
        return declared[key]


def open_with_runs(path: str | os.PathLike[str]) -> Log:
    """Open a log that has replies or, so far, only records of runs."""
    log = Log(path, must_exist=False)
    return log if log.catalog.runs else Log(path)


def _filtered(table: pa.Table, keep: NDArray[np.bool_]) -> pa.Table:
    return table if keep.all() else table.filter(keep)  # Filtering copies every column.


def _distinct(table: pa.Table) -> list[dict[str, Any]]:
    """The table's distinct rows, each with the number of its copies as `count_all`."""
    return table.unify_dictionaries().group_by(table.column_names).aggregate([([], "count_all")]).to_pylist()


def _without_edited_steps(table: pa.Table, items: Mapping[int, Item]) -> pa.Table:
    """The rows without the replies to steps whose prompts would now be different."""
    if "steps_digest" not in table.column_names or table["steps_digest"].null_count == len(table):
        return table
    current = [
        steps_digest(key, item, role, step)
        for key, item in items.items()
        for role in ("step", "guided")
        for step in range(1, len(item.steps) + 1)
    ]
    digest = pc.field("steps_digest")
    return table.filter(digest.is_null() | digest.isin(pa.array(current, pa.int64())))


def _drop_conclusions(frame: pd.DataFrame) -> None:
    """For strict grading: mark as unparsed, in place, each reply whose answer had no marker but a conclusion."""
    concluded = (frame["found_by"] == "conclusion").to_numpy()
    for name in {"answer", "log10", "error"} & set(frame.columns):
        frame[name] = frame[name].mask(concluded)
    if "correct" in frame:
        frame["correct"] &= ~concluded
    if "unparsed_reason" in frame:
        reasons = frame["unparsed_reason"].astype(object).mask(concluded, "no answer marker")
        frame["unparsed_reason"] = pd.Categorical(reasons)


def _with_sorted_categories(column: pd.Series) -> pd.Series:
    """The column with only the categories in use, sorted, so that the order of files has no effect."""
    categories = column.cat.categories
    # `remove_unused_categories` would sort the rows to find them.
    uses = np.bincount(column.cat.codes.to_numpy().astype(np.intp) + 1, minlength=len(categories) + 1)
    return column.cat.set_categories(categories[uses[1:] > 0].sort_values())


def _model_labels(frame: pd.DataFrame, team: TeamSetting, settings: Mapping[str, ProtocolSetting]) -> pd.Categorical:
    """Each row's model. It comes from the settings, because the stored label may be that of several models."""
    members = [member.model for member in team.members]
    protocols = frame["protocol_id"].cat
    judges = [settings[id].model if id in settings else None for id in protocols.categories]
    labels = pd.Index(list(dict.fromkeys([*members, *filter(None, judges)])), dtype=str)
    judge = labels.get_indexer([*judges, None])[protocols.codes.to_numpy()]
    member = labels.get_indexer(members)[frame["agent"].to_numpy() % len(members)]
    is_judge = (judge >= 0) & frame["role"].isin(ONE_SPEAKER)
    return pd.Categorical.from_codes(np.where(is_judge, judge, member), labels)
