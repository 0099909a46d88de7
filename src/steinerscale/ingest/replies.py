"""From a flat table to graded rows of the log."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import pyarrow as pa

from steinerscale.core import OPENING, Item, Kind
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import READERS, Grade, Transcript, kind_named
from steinerscale.hashing import text_hash
from steinerscale.ingest import column_values, own_grades, questions
from steinerscale.ingest.column_values import is_missing
from steinerscale.ingest.conditions import split_teams
from steinerscale.ingest.turns import ReplyContent, Team, Turn, group_into_turns, team_settings
from steinerscale.logs import identity
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import EXTRACTED, GENERATIONS, Row
from steinerscale.regrading import grade_columns, grade_stored, raise_if_failed
from steinerscale.tabular import Table
from steinerscale.tabular.cells import expressions, numerals, shows_decimal_comma
from steinerscale.tabular.choices import ChoiceReference, option_position, read_choices
from steinerscale.tabular.questions import ReferenceForms
from steinerscale.tabular.spool import SpooledText

DEFAULT_NAME = "imported"
_ITEMS_TO_SHOW_SHARING = 50

Text = str | SpooledText


@dataclass(frozen=True)
class Overrides:
    """The options of `import_file` that change how rows are labelled and graded."""

    task: str | None
    model: str | None
    team: str | None
    condition: str | None
    repeat: int
    split_by: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    keep_grades: bool = False

    def __post_init__(self) -> None:
        for option in ("task", "model", "team", "condition"):
            name = getattr(self, option)
            if name is not None and not (name.strip() and name.isprintable()):
                raise SteinerscaleError(f"--{option} needs a name of printable characters.")
        if not 0 <= self.repeat <= column_values.MAX_COORDINATE:
            raise SteinerscaleError(f"--repeat must be from 0 to {column_values.MAX_COORDINATE:,}.")


class Replies:
    """A table's replies, checked and arranged into teams."""

    def __init__(self, table: Table, kind: Kind, overrides: Overrides, forms: ReferenceForms, log: Log) -> None:
        if overrides.keep_grades:
            table = own_grades.with_verdicts(table, kind)
        self.table, form = table, forms.choice
        default = [DEFAULT_NAME] * len(table)
        tasks = column_values.labels(table, "task", overrides.task) or default
        models = column_values.labels(table, "model", overrides.model) or default
        teams = column_values.labels(table, "team", overrides.team) or models
        conditions = column_values.labels(table, "condition", overrides.condition) or default
        repeats = [overrides.repeat + (repeat or 0) for repeat in column_values.coordinates(table, "repeat", low=0)]
        sizes = column_values.coordinates(table, "team_size", low=1)
        choices = read_choices(table) if kind_named(kind).has_choices else [None] * len(table)
        ids = questions.item_ids(table, choices)
        rounds = column_values.rounds(table)
        kept = own_grades.grades_to_keep(table, overrides.keep_grades)
        if kind_named(kind).in_digits and table.delimiter:
            references = [cell for cell in table.cells("reference") if isinstance(cell, str)]
            table.decimal_comma = shows_decimal_comma(references, table.texts("answer"))

        keys = list(zip(tasks, ids, strict=True))
        described = questions.read_items(
            table, keys, kind, choices, forms, graded=any(grade is not None for grade in kept)
        )
        self.items = questions.match_logged(table, described, log.catalog)
        self._item_ids = questions.logged_item_ids(self.items, log.catalog)
        self._simulated = column_values.booleans(table, "simulated")
        self.teams = team_settings(teams, models, self._simulated, log.settings)
        items = [self.items[key] for key in keys]
        self.texts, readers = _texts_and_readers(table, kind, items, form)
        self.contents = list(
            map(
                ReplyContent,
                models,
                (text_hash(str(text)) for text in self.texts),
                readers,
                column_values.integers(table, "seed", -(2**63), 2**63 - 1),
                column_values.finish_reasons(table),
                column_values.integers(table, "prompt_tokens"),
                column_values.integers(table, "cached_tokens"),
                column_values.integers(table, "output_tokens"),
                column_values.integers(table, "reasoning_tokens"),
                column_values.floats(table, "logprob"),
                column_values.floats(table, "score"),
                kept,
            )
        )
        by_row = list(map(Team, tasks, ids, teams, conditions, repeats, sizes))
        by_row = split_teams(table, by_row, models, rounds, DEFAULT_NAME, overrides.split_by, overrides.ignore_columns)
        self.turns = group_into_turns(table, by_row, rounds, self.contents)
        self._rows_by_place = {(turn.team, turn.protocol, turn.round): turn.rows for turn in self.turns}

        self._kept = self._kept_grades(kind, items, form)
        table.notes += own_grades.inconsistency_note((keys[row], grade) for row, grade in self._kept.items())
        self._theirs = own_grades.read_grades(table, needed=False)
        self._ours: dict[int, float] = {}
        self._time = identity.now()

    def _kept_grades(self, kind: Kind, items: list[Item], form: ChoiceReference | None) -> dict[int, Grade]:
        """The file's grades, by row. Votes go by its `answer` column if it has one, since that is what it graded."""
        kept = [content.kept_grade for content in self.contents]
        rows = [row for row, verdict in enumerate(kept) if verdict is not None]
        given = _extracted_answers(self.table, kind, items, form) if rows and "answer" in self.table else None
        grades = {}
        for row in rows:
            content = self.contents[row]
            text, reader = (given[row], EXTRACTED) if given else (str(self.texts[row]), content.reader)
            grades[row] = own_grades.read_without_reference(items[row], text, reader, content.finish_reason)
        own_grades.apply_kept_grades(self.table, grades, kept, self.texts)
        return grades

    def graded_rows(self, work: Sequence[tuple[Turn, list[int]]]) -> pa.Table:
        """The log's rows for some agents of each turn. `response` is left empty, to be taken from `texts`."""
        rows: list[int] = []
        turns: list[dict[str, Any]] = []
        grades: list[dict[str, Any]] = []
        for turn, agents in work:
            own = [turn.rows[agent] for agent in agents]
            rows += own
            turns += [self._turn_columns(turn)] * len(own)
            grades += self._grade_columns(self.items[turn.team.task, turn.team.item], own, self._shown_in(turn))
        if not rows:
            return GENERATIONS.empty_table()
        columns: dict[str, Sequence[Any]] = {
            **_by_column(turns[0], map(dict.values, turns)),
            **_by_column(grades[0], map(dict.values, grades)),
            **_by_column(ReplyContent._fields, (self.contents[row] for row in rows)),
            "agent": [agent for _, agents in work for agent in agents],
            "simulated": [bool(self._simulated[row]) for row in rows],
        }
        alike = Row._field_defaults | {
            "response": "",
            "run": DEFAULT_NAME,
            "started": self._time,
            "finished": self._time,
        }
        arrays = [
            pa.array(columns[field.name], field.type)
            if field.name in columns
            else pa.repeat(pa.scalar(alike[field.name], field.type), len(rows))
            for field in GENERATIONS
        ]
        return pa.Table.from_arrays(arrays, schema=GENERATIONS)

    def _turn_columns(self, turn: Turn) -> dict[str, Any]:
        team = turn.team
        item_id, team_id = self._item_ids[team.task, team.item], self.teams[team.team].id
        return {
            "task": team.task,
            "item": team.item,
            "team": team.team,
            "condition": team.condition,
            "protocol": turn.protocol,
            "team_size": turn.size,
            "repeat": team.repeat,
            "round": turn.round,
            "item_id": item_id,
            "team_id": team_id,
            "condition_id": turn.condition_id,
            "protocol_id": turn.protocol_id,
            "turn": identity.turn_id(
                item_id, team_id, turn.condition_id, turn.protocol_id, turn.size, team.repeat, turn.round
            ),
        }

    def _shown_in(self, turn: Turn) -> Transcript:
        """The team's replies in the rounds before, which its members could copy."""
        places = ((turn.team, turn.protocol if round > 1 else None, round) for round in range(1, turn.round))
        rows = (self._rows_by_place.get(place, {}) for place in places)
        return Transcript(str(self.texts[by_agent[agent]]) for by_agent in rows for agent in sorted(by_agent))

    def _grade_columns(self, item: Item, rows: list[int], shown: Transcript) -> Iterator[dict[str, Any]]:
        """The grade of each of these replies to one item, as the log's columns."""
        # Members often give the same answer, or the very same text.
        known: dict[object, dict[str, Any]] = {}
        for row in rows:
            content = self.contents[row]
            if row in self._kept:
                yield grade_columns(item, EXTRACTED, content.finish_reason, self._kept[row])
                continue
            key = content.reply_hash, content.reader, content.finish_reason
            if key not in known:
                grade = grade_stored(item, str(self.texts[row]), content.reader, content.finish_reason, shown)
                raise_if_failed(grade)
                known[key] = grade_columns(item, content.reader, content.finish_reason, grade)
            if self._theirs[row] is not None:
                self._ours[row] = known[key]["credit"] or float(known[key]["correct"])
            yield known[key]

    def notes(self) -> list[str]:
        """Notes for the user on how the file was read. Call it after `graded_rows`, whose grades it compares."""
        notes = list(self.table.notes)
        if short := sum(len(turn.rows) < turn.size for turn in self.turns):
            notes.append(f"Teams that lack a member's reply in some round: {short:,}.")
        if repeated := len(self.table) - sum(len(turn.rows) for turn in self.turns):
            notes.append(f"Rows left out because they repeat an agent's reply exactly: {repeated:,}.")
        teams = Counter(turn.team[:4] for turn in self.turns if turn.round == 1 and turn.size > 1)
        if max(teams.values(), default=0) > 1 and len(self.items) < _ITEMS_TO_SHOW_SHARING:
            notes.append(
                "Items have several teams. If those were drawn from one pool of replies, import the pool instead: on "
                "so few items, analysis cannot always tell, and would count a reply twice."
            )
        return notes + own_grades.comparison_note(self.table, self._theirs, self._ours)


def _by_column(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> dict[str, Sequence[Any]]:
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _extracted_answers(table: Table, kind: Kind, items: Sequence[Item], form: ChoiceReference | None) -> list[str]:
    """The `answer` column, with decimal marks and option numbers read as the references' are. `items` is by row."""
    answers = table.texts("answer")
    if kind_named(kind).in_digits:
        return numerals(table, "answer", answers, by_models=True)
    if kind_named(kind).in_formulas:
        return expressions(table, "answer", answers, list({item.reference for item in items}))
    return _with_labels(answers, items, form)


def _texts_and_readers(
    table: Table, kind: Kind, items: Sequence[Item], form: ChoiceReference | None
) -> tuple[list[Text], list[str]]:
    """Each row's raw response if it has one, or else its extracted answer, and how that text is to be read."""
    texts: list[Text] = [
        cell if isinstance(cell, SpooledText) else table.text(row, "response", cell)
        for row, cell in enumerate(table.cells("response"))
    ]
    readers = [reader or "marked" for reader in table.texts("reader")]
    known = (*READERS, OPENING, EXTRACTED)
    for reader in set(readers).difference(known):
        raise table.error(readers.index(reader), f"'reader' must be one of: {', '.join(known)}.")
    if form in ("index0", "index1"):
        # A reply that is nothing but a position is as good as extracted.
        short = [text.strip() if isinstance(text, str) else "…" for text in texts]
        for row, label in enumerate(_with_labels(short, items, form)):
            if label != short[row]:
                texts[row], readers[row] = label, EXTRACTED
    if "answer" in table and not all(texts):
        for row, answer in enumerate(_extracted_answers(table, kind, items, form)):
            if not texts[row] and (answer or "response" not in table):
                texts[row], readers[row] = answer, EXTRACTED
    return texts, readers


def _with_labels(answers: list[str], items: Sequence[Item], form: ChoiceReference | None) -> list[str]:
    """Answers with each position replaced by its option's letter."""
    if form not in ("index0", "index1"):
        return answers
    positions = [option_position(answer, item.choices, form) for answer, item in zip(answers, items, strict=True)]
    # Where other answers give an option's text, a number that is one's text means that option.
    by_text = any(
        position is None and answer in (item.choices or ()) and not (is_missing(answer) or answer.isdecimal())
        for answer, item, position in zip(answers, items, positions, strict=True)
    )
    return [
        answer if position is None or (by_text and answer in (item.choices or ())) else ascii_uppercase[position]
        for answer, item, position in zip(answers, items, positions, strict=True)
    ]
