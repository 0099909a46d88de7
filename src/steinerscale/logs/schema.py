"""The log's format: its tables, and the hashes that name their items, turns and replies.

`docs/reference/log.md` describes the columns that users read, and this file the others.
"""

import json
import time
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, get_type_hints

import pyarrow as pa

from steinerscale.core import Item
from steinerscale.hashing import MASK, fingerprint, text_hash

FORMAT = 3

EXTRACTED = "extracted"
"""The `reader` of an imported row whose `response` is an answer that another tool had already extracted."""

COMMENT = "comment"
"""The `reader` of a critic's or a reviewer's reply, which gives no answer and is not unparsed."""

STOPPED_EARLY = "needed"
"""The `finish_reason` of a reply that was stopped once it had all that the grader and its peers read."""

COUNTED_IN_SEEN = {"quotes": r":\d+-\d+", "cut_quotes": r":\d+-\d+\+"}
"""Columns that count a pattern in `seen`, which is too large to read for that. A file that lacks them gets them so."""

REQUIRED_COLUMNS = frozenset(
    (
        *("task", "item", "team", "model", "condition", "protocol", "team_size", "repeat", "round", "agent", "role"),
        *("item_id", "team_id", "condition_id", "protocol_id", "turn", "parents", "donor", "donor_parents"),
        *("response", "reply_hash", "reader", "reference", "grader", "answer", "correct", "log10", "error"),
        *("run", "started", "simulated", "kind", "question", "type", "id", "label", "definition", "declared", "format"),
    )
)
"""A file that lacks one of these, of those that its table has, is damaged. Any other column reads as null from a file
that lacks it, so adding one needs no new format."""

Int16 = Annotated[int, "int16"]
Int32 = Annotated[int, "int32"]
Microseconds = Annotated[int, "since 1970"]
LongText = Annotated[str, "large"]

_TIME = pa.timestamp("us", tz="UTC")
_FORMAT = ("format", pa.int16())
_ARROW_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
    LongText: pa.large_string(),
    int: pa.int64(),
    Int32: pa.int32(),
    Int16: pa.int16(),
    Microseconds: _TIME,
    float: pa.float64(),
    bool: pa.bool_(),
}
_ARROW_TYPES |= {hint | None: arrow for hint, arrow in _ARROW_TYPES.items()}


class Row(NamedTuple):
    """One generation. Its fields define the columns of `GENERATIONS`, so a new column is one line here.

    The names and labels are those of the day. Readers go by the ids, and give today's names.
    """

    task: str
    item: str
    team: str
    model: str
    condition: str
    protocol: str | None
    team_size: Int32
    repeat: Int32
    round: Int32
    agent: Int32
    item_id: int
    """Stands for a question, whatever its reference, and in whichever task it is listed."""
    team_id: str
    condition_id: str
    protocol_id: str | None
    turn: int
    """Names one round of one team on one item. With `agent`, it identifies a generation."""
    response: LongText
    reply_hash: int
    reader: str
    """How the text was read: `marked`, `opening`, `logcalc`, `pot`, `pick` or `extracted`."""
    reference: str
    grader: Int16
    """The `GRADER_VERSION` that read it."""
    answer: str | None
    correct: bool
    log10: float | None
    error: float | None
    answered_first: bool | None
    unparsed_reason: str | None
    run: str
    started: Microseconds
    finished: Microseconds
    simulated: bool = False
    role: str = "member"
    seed: int | None = None
    finish_reason: str | None = None
    prompt_tokens: Int32 | None = None
    cached_tokens: Int32 | None = None
    output_tokens: Int32 | None = None
    logprob: float | None = None
    score: float | None = None
    prompt_hash: int | None = None
    """What a prompt that is rebuilt from `seen` and the templates must hash to."""
    seen: str | None = None
    """The replies that the prompt quoted, as `protocols/quoting.py` writes them."""
    parents: int | None = None
    """A digest of the team's replies in the round before. The row counts only while it matches theirs."""
    donor: int | None = None
    donor_parents: int | None = None
    """The `item_id` whose replies were borrowed, and their digest. In a turn that waited for a critic or a judge as
    well as for its team, the digest is that turn's."""
    picked: int | None = None
    """The agent that a judge chose, whose grade the row carries."""
    found_by: str | None = None
    changed_mind: bool | None = None
    credit: float | None = None
    grader_digest: str | None = None
    """The digest of the plugin that graded it, or `failed`. The grade is current if this is its item's."""
    reasoning_tokens: Int32 | None = None
    served_as: str | None = None
    answer_tokens: Int32 | None = None
    """The tokens up to the end of an opening answer's line, or else all of `output_tokens`."""
    quotable_tokens: Int32 | None = None
    quotable_words: Int32 | None = None
    """For a stopped reply: the longest quote that it can serve, in its model's tokens and in words for any other."""
    part: Int32 | None = None
    continues: int | None = None
    """How often its turn has been continued, and the `reply_hash` that it extends. The row has the whole reply."""
    kept_grade: float | None = None
    variables: str | None = None
    """As JSON, any further variables that a protocol gave the template."""
    carried_over: bool | None = None
    parent_turn: int | None = None
    """For a judge with `after`: the `turn` that it read."""
    step: Int32 | None = None
    passed: Int32 | None = None
    """A step's number, and the agent whose answer to the step before it was shown."""
    steps_digest: int | None = None
    """A hash of the sub-questions and references in its prompt. The row counts only while the item has those."""
    persona: str | None = None
    quotes: Int32 = 0
    cut_quotes: Int32 = 0
    """How many replies its prompt quoted, and how many of those were cut to `peer_tokens`."""
    cache_write_tokens: Int32 | None = None
    charge: float | None = None
    service_tier: str | None = None
    provider: str | None = None
    mean_logprob: float | None = None
    format: Int16 = FORMAT


GENERATIONS = pa.schema((name, _ARROW_TYPES[hint]) for name, hint in get_type_hints(Row, include_extras=True).items())

GRADE_COLUMNS = (
    *("reference", "grader", "answer", "correct", "log10", "error", "answered_first", "unparsed_reason"),
    *("picked", "found_by", "changed_mind", "credit", "grader_digest"),
)
GRADES = pa.schema(
    GENERATIONS.field(name)
    for name in ("task", "team_id", "item_id", "turn", "agent", "reply_hash", *GRADE_COLUMNS, "format")
)

SCORES = pa.schema(
    [
        *((name, pa.int64()) for name in ("context", "case", "input")),
        ("value", pa.float64()),
        ("key", pa.string()),
        *(GENERATIONS.field(name) for name in ("prompt_tokens", "output_tokens", "served_as", "run", "finished")),
        _FORMAT,
    ]
)
"""`context` is a hash of what the scorer saw of the item. `case` adds that of the logged reply, or of its answer, and
`input` that of the text which was scored. A grouper gives a `key`, and any other scorer a `value`."""

ITEMS = pa.schema(
    [
        ("task", pa.string()),
        ("item_id", pa.int64()),
        ("version", pa.int64()),
        *((name, pa.string()) for name in ("item", "kind", "question", "reference")),
        ("choices", pa.list_(pa.string())),
        ("unit", pa.string()),
        ("show_unit", pa.bool_()),
        ("subsets", pa.list_(pa.string())),
        *((name, pa.string()) for name in ("metadata", "task_type", "grader_digest", "steps")),
        ("declared", _TIME),
        _FORMAT,
    ]
)
"""A row for each `version` of an item, which is how a run lists it. An imported item has none. `metadata` (the file's
other columns) and `steps` are JSON."""

SETTINGS = pa.schema(
    [*((name, pa.string()) for name in ("type", "id", "label", "definition")), ("declared", _TIME), _FORMAT]
)


def item_id(task: str, item: Item) -> int:
    """The id of a question that the log meets for the first time. It keeps it under any later name or reference."""
    return text_hash(json.dumps([task, item.id, *item.content]))


def task_digest(source: str, subsets: Iterable[str], subjects: Iterable[str] | None) -> str:
    """The fingerprint of a task, from the fingerprint of all the items of its `source`, and from its filters."""
    return fingerprint([source, sorted(subsets), sorted(subjects or ())])


def turn_id(item: int, team: str, condition: str, protocol: str | None, size: int, repeat: int, round: int) -> int:
    """The id of one round of one team on one item. Adding the agent's number gives the id of a generation."""
    return text_hash(f"{item}/{team}/{condition}/{protocol}/{size}/{repeat}/{round}")


def steps_digest(item_id: int, item: Item, role: str, step: int) -> int:
    """A hash of the steps that a step's prompt shows. A reply to it counts for as long as this is unchanged."""
    shown = [earlier.reference for earlier in item.steps[: step - 1]] if role == "guided" else None
    return text_hash(json.dumps([item_id, [asked.question for asked in item.steps[:step]], shown]))


def seed(turn: int, agent: int) -> int:
    # Hashed again, because engines derive further seeds from neighbouring numbers.
    return text_hash(f"{turn}/{agent}")


def turn_digest(turn: int, reply_hashes: Iterable[int]) -> int:
    """A hash, never 0, of a turn's replies in the order of their agents. `history.py` computes the same over arrays."""
    return (turn + sum(reply * (2 * agent + 1) for agent, reply in enumerate(reply_hashes))) & MASK or 1


def now() -> int:
    """The time as the log stores it, in microseconds."""
    return time.time_ns() // 1000
