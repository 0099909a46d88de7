"""From a task's entry in a study to its items: a benchmark's, or those of a user's file or a Hub dataset."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from steinerscale.core import Item, Origin, Step
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading import (
    AnswerKind,
    check_reference,
    grade_answer,
    join_references,
    kind_named,
    with_kind_recorded,
)
from steinerscale.grading.kinds.code import as_asked
from steinerscale.grading.kinds.lists import with_limit
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.tabular.cells import parse_list
from steinerscale.tabular.choices import OPTION_COLUMNS, depends_on_order, option_columns, shuffle_choices
from steinerscale.tabular.questions import (
    OTHER_REFERENCE_NAMES,
    QUESTION_PARTS,
    ReferenceForms,
    accepted_in,
    is_within,
    question_id,
    read_items,
    without_totals,
)
from steinerscale.tabular.reading import read_table
from steinerscale.tabular.table import EMPTY, CellError, InputTable, Layout, as_list, cell_text, plain_name
from steinerscale.tasks.benchmarks import BENCHMARKS
from steinerscale.tasks.spec import FIELDS, TaskSpec, fields_of
from steinerscale.tasks.unused_columns import likely_parts

Columns = Mapping[str, str | tuple[str, ...] | None]
"""A task's `columns`."""

MAX_STEPS = 100
STEPS_FORMAT = 'a list such as [{"question": "...", "answer": "..."}, ...]'
# It also finds steps that cannot be read, as after a spreadsheet has curled their quotation marks.
_MEANT_AS_STEPS = re.compile(r"\s*\[\s*\{.*?\Wquestion\W\s*:", re.IGNORECASE | re.DOTALL)
_ROWS_TO_LEAVE_OUT = 100


@dataclass(frozen=True)
class Task:
    name: str
    items: tuple[Item, ...]
    """The items to run: the start of `all_items`, up to `limit`."""
    all_items: tuple[Item, ...]
    """Every item that passes the filters."""
    unfiltered: tuple[Item, ...]
    """Every item that was read."""
    origin: Origin
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should know about how the set was made, such as what was dropped."""
    private: bool = False
    left_out: int = 0
    """The number of rows that `leave_out` names."""
    likely_parts: Mapping[str, str] = field(default_factory=dict)
    """The unused columns that look like a part of the question, each with the reason. A template may yet read them."""

    # `running/prepare/grid.py` fills in the rest, for one study and one log.
    limit: int | None = None
    digest: str | None = None
    """The fingerprint of all of `unfiltered`, and of the filters."""
    item_ids: Mapping[str, int] = field(default_factory=dict)
    """The `item_id` of each of `all_items`, by its id."""
    donors: Mapping[int, int] = field(default_factory=dict)
    """The donors that the log has, by `item_id`."""
    hidden: frozenset[tuple[str, str]] = frozenset()
    """The ids of the teams and conditions that the user has hidden, and which are not generated."""
    covered: frozenset[int] = frozenset()
    """The items whose replies an earlier one of the study's tasks generates."""

    @property
    def is_complete(self) -> bool:
        """Whether `unfiltered` is all that the origin has. A benchmark may have more, such as other subjects."""
        return self.origin.type != "benchmark"


@dataclass
class _Reading:
    """What a task's files hold."""

    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """For each row that the study leaves out, its entry in `leave_out`."""
    likely_parts: dict[str, str] = field(default_factory=dict)
    """The unused columns that look like a part of the question, each with the reason."""


def origin_of(spec: TaskSpec) -> Origin:
    """Where a task comes from. It reads nothing, so a Hub dataset's commit is left unset."""
    if not spec.is_table:
        return Origin("benchmark", str(spec.name))
    reading = fingerprint(without_unset(spec.model_dump(include={"columns", "choice_reference", "shuffle_choices"})))
    if spec.path:
        return Origin("file", str(spec.path), reading)
    parts = {"config": spec.config, "split": spec.split, "files": " ".join(spec.files)}
    location = ", ".join([str(spec.hub), *(f"{key} {value}" for key, value in parts.items() if value)])
    return Origin("hub", location, reading, spec.revision)


def load_task(spec: TaskSpec, commit: str | None = None) -> Task:
    """Read a task's items, downloading them on first use. For a Hub dataset, `commit` overrides the revision."""
    if spec.is_table and spec.kind:
        files = [spec.path] if spec.path else []
        if spec.hub:
            from steinerscale.tasks.hub import dataset_files  # Reading a study should not wait for Arrow.

            files, commit = dataset_files(spec.hub, commit or spec.revision, spec.config, spec.split, spec.files)
        reading = _read_files(files, spec)
    else:
        benchmark = BENCHMARKS[str(spec.name)]
        reading, files = _Reading(*benchmark.load(spec.subjects)), benchmark.files(spec.subjects)
    _leave_out_items(reading, spec)
    items = [with_kind_recorded(_with_prompt_options(spec, item)) for item in reading.items]
    chosen = _in_subsets(spec, items)
    origin = replace(origin_of(spec), commit=commit)
    return Task(
        spec.task_name,
        chosen[: spec.limit],
        chosen,
        tuple(items),
        origin,
        tuple(files),
        tuple(reading.notes),
        spec.private,
        left_out=len(reading.left_out),
        likely_parts=reading.likely_parts,
    )


def _leave_out_items(reading: _Reading, spec: TaskSpec) -> None:
    """Take out the items that `leave_out` names by a benchmark's id or a made-up one, and check every entry."""
    entries = set(spec.leave_out)
    reading.left_out += [item.id for item in reading.items if item.id in entries]
    reading.items = [item for item in reading.items if item.id not in entries]
    if unknown := sorted(entries.difference(reading.left_out)):
        raise SteinerscaleError(
            f"`leave_out` names '{unknown[0]}', which is no row of {spec.task_name}. Give an item's id, or a row's "
            "place as messages do: `line 12` in a text file, `record 12` in a JSON list, or `row 12`."
        )
    if not reading.items:
        raise SteinerscaleError(f"No item of {spec.task_name} is left.")
    if reading.left_out:
        reading.notes.append(f"Rows of {spec.task_name} that `leave_out` takes out: {len(reading.left_out):,}.")


def _with_prompt_options(spec: TaskSpec, item: Item) -> Item:
    if item.kind == "code":
        return as_asked(item)
    if item.kind == "list":
        return replace(item, question=with_limit(item.question, spec.max_answers))
    return item if spec.show_unit else replace(item, show_unit=False)


def _in_subsets(spec: TaskSpec, items: list[Item]) -> tuple[Item, ...]:
    known = {subset for item in items for subset in item.subsets}
    for subset in spec.subsets:
        if subset not in known:
            fix = suggest(subset, known) if known else "Name each row's subset in a `subset` column."
            raise SteinerscaleError(f"No item of {spec.task_name} is in the subset '{subset}'. {fix}")
        items = [item for item in items if subset in item.subsets]
    if not items:
        raise SteinerscaleError(f"No item of {spec.task_name} is in all of: {', '.join(spec.subsets)}.")
    return tuple(items)


def _read_files(paths: Sequence[Path], spec: TaskSpec) -> _Reading:
    kind, columns = kind_named(str(spec.kind)), spec.columns or {}
    right_option = _option_that_is_the_reference(columns) if kind.has_choices else None
    forms = ReferenceForms("label" if right_option else spec.choice_reference, spec.list_reference, in_study=True)
    reading = _Reading()
    places_of_ids: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        table = without_totals(_read_table(path, kind, columns), ("question", "instruction", "input", "id"))
        if right_option:
            table.columns["reference"] = [right_option] * len(table)
        suffix = f" of {path.name}" if len(paths) > 1 else ""
        names = _row_names(table, suffix)
        table = _leave_out_rows(table, names, set(spec.leave_out), reading)
        items = _items(table, kind, forms)
        _assign_ids(table, items, places_of_ids, suffix)
        table.refuse_damaged(_how_to_leave_out(table, names, spec.leave_out))
        reading.items += items.values()
        reading.notes += [note for note in table.notes if note not in reading.notes]

    # `columns: {context: null}` has said what a column `passage` is.
    fields = fields_of(kind.name)
    nulled = [name for field, column in columns.items() if not column for name in (field, *fields[field])]
    explained = set(map(plain_name, (*spec.ignore_columns, *nulled)))
    unused = dict.fromkeys(name for item in reading.items for name in item.metadata)
    reading.likely_parts = likely_parts(reading.items, [name for name in unused if plain_name(name) not in explained])
    if right_option or spec.shuffle_choices is not None:  # The right option would always have the same letter.
        _shuffle(reading, spec.shuffle_choices or 0)
    return reading


def _read_table(path: Path, kind: AnswerKind, columns: Columns) -> InputTable:
    """The file's table, in which a field that is mapped to several columns has a list of their cells."""
    mapping: dict[str, str | None] = {}
    for name, column in columns.items():
        first, *others = column if isinstance(column, tuple) else [column]
        mapping[name] = first
        mapping |= {f"{name} {number}": other for number, other in enumerate(others, 2)}
    last_resorts = [*OTHER_REFERENCE_NAMES, "answers", "final_answer", "output"]
    if kind.in_digits or kind.in_formulas:
        last_resorts.append("solution")
    further = [name for name in mapping if name not in columns]
    layout = Layout(
        fields_of(kind.name) | dict.fromkeys(further, ()),
        [["question", "instruction", "input"], ["reference"]],
        mapping,
        "`columns: {FIELD: YOUR_COLUMN}`",
        last_resorts={"reference": last_resorts},
        file_wide=("instruction", "context"),
    )
    table = read_table(path, layout)
    for numbered in further:
        name = numbered.split()[0]
        pairs = zip(table.columns[name], table.columns.pop(numbered), strict=True)
        table.columns[name] = [as_list(before) + as_list(cell) for before, cell in pairs]
        table.headers[name] += f" + {table.headers.pop(numbered)}"
    return table


def _option_that_is_the_reference(columns: Columns) -> str | None:
    """The letter of the option whose column is also mapped to `reference`, and so is always right. Else None."""
    listed = columns.get("choices")
    options = listed if isinstance(listed, tuple) else [columns.get(letter) for letter in OPTION_COLUMNS]
    reference = columns.get("reference")
    by_letter = zip(OPTION_COLUMNS, options, strict=False)
    return next((letter.upper() for letter, column in by_letter if reference and column == reference), None)


def _row_names(table: InputTable, suffix: str) -> dict[str, tuple[str, str]]:
    """By place, the two names that `leave_out` may have for a row: its id, or "", and its line."""
    ids = {place: str(id).strip() for place, id in zip(table.places, table.cells("id"), strict=True) if id is not None}
    return {
        place: (ids.get(place, ""), place.rpartition(", ")[2] + suffix) for place in (*table.places, *table.damaged)
    }


def _leave_out_rows(
    table: InputTable, names: Mapping[str, tuple[str, str]], entries: set[str], reading: _Reading
) -> InputTable:
    """The table less the rows that the entries name, which are recorded in `reading`."""
    named = {place: name for place, both in names.items() for name in both if name in entries}
    reading.left_out += named.values()
    table.damaged = {place: problem for place, problem in table.damaged.items() if place not in named}
    return table.take([row for row, place in enumerate(table.places) if place not in named])


def _how_to_leave_out(table: InputTable, names: Mapping[str, tuple[str, str]], entries: Sequence[str]) -> str:
    """The advice for a few damaged rows. Where most are, the fault is in how the file is read."""
    if not 0 < len(table.damaged) <= min(_ROWS_TO_LEAVE_OUT, len(table) / 2):
        return ""
    uses = Counter(id for id, _ in names.values())
    # An id is safer than a line, which moves when the file is edited.
    damaged = [id if id and uses[id] == 1 else line for place, (id, line) in names.items() if place in table.damaged]
    listed = (entry if re.fullmatch(r"\w[\w ./-]*", entry) else json.dumps(entry) for entry in (*entries, *damaged))
    return f"Mend the file, or add this to the task: `leave_out: [{', '.join(listed)}]`."


def _items(table: InputTable, kind: AnswerKind, forms: ReferenceForms) -> dict[int, Item]:
    """By row, the items with their subsets, steps and other columns."""
    items = read_items(table, kind.name, forms, _questions(table))
    subsets: list[tuple[str, ...]] = table.read("subset", _subsets, ())
    # A column `steps` of another sort, such as a count, is an ordinary column.
    has_steps = any(_MEANT_AS_STEPS.match(str(cell)) for cell in table.columns.get("steps", ()))
    others = _other_columns(table, kind, has_steps=has_steps)
    for row, item in items.items():
        try:
            steps = _steps(table.columns["steps"][row], item, kind) if has_steps else ()
            items[row] = replace(item, subsets=subsets[row], metadata=_metadata(others, row), steps=steps)
        except CellError as error:
            table.mark_damaged(row, f"'steps' {error}")
        except SteinerscaleError as error:
            table.mark_damaged(row, str(error))
    return items


def _assign_ids(table: InputTable, items: dict[int, Item], places: defaultdict[str, list[str]], suffix: str) -> None:
    """Give the items the table's ids, or else made-up ones. `places` says where each has occurred in any file."""
    ids = table.filled("id") if "id" in table else None
    for row, item in items.items():
        id = ids[row] if ids else question_id(item.question, item.choices)
        places[id].append(table.places[row] + suffix)
        copies = len(places[id])
        if ids and copies > 1:
            fix = "Ids must differ. `columns: {id: null}` makes them from the questions."
            table.mark_damaged(row, f"the id '{id}' is also on {places[id][0]}. {fix}")
        items[row] = replace(item, id=id if copies == 1 else f"{id}-{copies}")


def _questions(table: InputTable) -> list[str]:
    """Each row's question: its `QUESTION_PARTS` as paragraphs, less any part that only repeats the question."""
    parts = {name: table.read(name, partial(_paragraphs, name), "") for name in QUESTION_PARTS if name in table}
    main = next(name for name in ("question", "instruction", "input") if name in parts)
    questions, used = [], set()
    for row, asked in enumerate(parts[main]):
        if not asked:
            table.mark_damaged(row, f"'{main}' {EMPTY}")
        texts = {name: column[row] for name, column in parts.items()}
        shown = [name for name, text in texts.items() if name == main or (text and not is_within(text, asked))]
        if main == "question" and "input" in shown and is_within(asked, texts["input"]):
            shown.remove("input")  # Another harness's whole prompt.
        used.update(shown)
        questions.append("\n\n".join(texts[name] for name in shown))
    if further := [name for name in parts if name in used and name != main]:
        headers = " and ".join(repr(table.headers[name]) for name in parts if name in used)
        table.notes.append(
            f"Each question is made of the columns {headers}. `columns: {{{further[0]}: null}}` leaves one out."
        )
    return questions


def _paragraphs(name: str, cell: Any) -> str:
    """A part of a question as text. It may be a list of paragraphs, or of a table's rows."""
    lines = list(map(as_list, as_list(cell)))
    if any(isinstance(value, list | dict) for line in lines for value in line):
        raise CellError(
            f"would be part of the question, but is not text. Name its text with `columns: {{{name}: YOUR.FIELD}}`, "
            f"or leave it out with `columns: {{{name}: null}}`."
        )
    return "\n\n".join(" | ".join(map(cell_text, line)) for line in lines).strip()


def _subsets(cell: Any) -> tuple[str, ...]:
    names = cell if isinstance(cell, list) else cell_text(cell).split("|")
    return tuple(filter(None, map(cell_text, names)))


def _steps(cell: Any, item: Item, kind: AnswerKind) -> tuple[Step, ...]:
    """A row's steps, checked so that each can be graded. The last step's reference is the item's."""
    if cell is None or str(cell).strip() in ("", "[]"):
        return ()
    entries = parse_list(cell) if isinstance(cell, str) else cell
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise CellError(f"must be {STEPS_FORMAT}, not {cell!r:.60}.")
    if kind.has_choices or kind.task_type != "disjunctive":
        raise CellError(f"cannot be used with kind {kind.name}. `columns: {{steps: null}}` leaves them unread.")
    if len(entries) > MAX_STEPS:
        raise CellError(f"has {len(entries):,} steps, and the limit is {MAX_STEPS}.")
    steps = []
    for number, entry in enumerate(entries, 1):
        fields = {str(key).lower(): value for key, value in entry.items()}
        question = cell_text(fields.get("question"))
        answers = accepted_in(fields.get("answer", fields.get("reference")), kind)
        answer = answers[0] if len(answers) == 1 else join_references(answers)
        is_last = number == len(entries)
        if not question or not (answer or is_last):
            raise SteinerscaleError(f"step {number} needs a 'question' and an 'answer'.")
        verdicts = (grade_answer(item.kind, text, item.reference).correct for text in answers)
        if is_last and answer != item.reference and not all(verdicts):
            raise SteinerscaleError(
                f"the last step's answer, {answer!r:.60}, is not the item's, {item.reference!r:.60}. "
                "End with a step that asks for the final answer."
            )
        steps.append(Step(question, item.reference if is_last else answer))
        try:
            check_reference(item.kind, steps[-1].reference)
        except SteinerscaleError as error:
            raise SteinerscaleError(f"step {number}: {error}") from None
    return tuple(steps)


def _other_columns(table: InputTable, kind: AnswerKind, *, has_steps: bool) -> dict[str, list[Any]]:
    """The columns to keep as metadata: those that match no field, or a field that this kind does not use."""
    unused = {"choices", *OPTION_COLUMNS}
    if kind.has_choices:
        unused.difference_update(option_columns(table))
    if not kind.approximate:
        unused.add("unit")
    if not has_steps:
        unused.add("steps")
    columns = {table.headers[name]: cells for name, cells in table.columns.items() if name in unused}
    of_kind = {name: cells for name, cells in table.columns.items() if name not in FIELDS}
    return table.others | columns | of_kind


def _metadata(columns: Mapping[str, Sequence[Any]], row: int) -> dict[str, Any]:
    """The row's cells that are not empty, as JSON holds them: dates as text, and no images or other bytes."""
    cells = {name: column[row] for name, column in columns.items()}
    kept = {name: cell for name, cell in cells.items() if not (cell is None or cell == "" or isinstance(cell, bytes))}
    text = json.dumps(kept, default=lambda cell: None if isinstance(cell, bytes) else str(cell))
    return json.loads(text, parse_constant=lambda name: None)


def _shuffle(reading: _Reading, seed: int) -> None:
    fixed = dict.fromkeys(item.id for item in reading.items if depends_on_order(item))
    reading.items = [item if item.id in fixed else shuffle_choices(item, seed) for item in reading.items]
    if fixed:
        reading.notes.append(
            f'Items whose options are not shuffled, because they may name one another as "Both A and B" does: '
            f"{len(fixed):,}, such as {next(iter(fixed))}."
        )
