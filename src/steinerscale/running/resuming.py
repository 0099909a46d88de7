"""A study against its log: counting the replies that are missing, and building on those that are there."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from steinerscale.engines.base import ENGINES, Reply, Request, Tokenizer
from steinerscale.grading import Transcript
from steinerscale.hashing import text_hash
from steinerscale.logs.planned import items_kept_whole
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import STOPPED_EARLY, seed
from steinerscale.logs.store import REPLY_KEY, group_folder
from steinerscale.logs.writing import tidy
from steinerscale.models import Model
from steinerscale.regrading import grade_stored
from steinerscale.running.blocks import Block, Shard, blocks_of
from steinerscale.running.requests import PendingRequest, pattern_of
from steinerscale.running.rows import OF_THE_START, OF_THE_WHOLE
from steinerscale.running.turns import RESUMABLE_PATTERN, GradedReply, StoredRow, Turn, can_continue, families
from steinerscale.study.grid import NO_TEAM, Grid, Team
from steinerscale.tasks import Task

_ROWS_COUNTED_AT_ONCE = 100_000
_ROWS_RECALLED_AT_ONCE = 10_000
_BYTES_AT_ONCE = 24 * 2**20
_QUOTABLE = ("turn", "agent", "quotable_tokens", "quotable_words")
_RECALLED = (*OF_THE_START, *OF_THE_WHOLE, "finish_reason", "run", "prompt_hash", "reader", "picked", "part")


@dataclass(frozen=True)
class WorkUnit:
    """Some blocks of one task, for one team."""

    task: Task
    team: Team
    blocks: Sequence[Block]

    @property
    def team_ids(self) -> set[str]:
        """Its team's, and those of its cells under a lower `max_tokens`, which may be a model's own key."""
        return {self.team.setting.id, *(cell[0] for cells in self.team.shorter.values() for cell in cells)}

    def batches(self, grid: Grid, rows: int) -> list[Sequence[Block]]:
        """Its blocks, in batches of about so many generations."""
        size = max(1, rows // (grid.per_item(self.team) * max(map(len, self.blocks), default=1)))
        return [self.blocks[start : start + size] for start in range(0, len(self.blocks), size)]


@dataclass
class PendingWork:
    """Counts of generations, by the model that makes them. The `ready` ones wait for no other reply."""

    planned: Counter[Model] = field(default_factory=Counter)
    missing: Counter[Model] = field(default_factory=Counter)
    ready: Counter[Model] = field(default_factory=Counter)
    ready_blocks: dict[Model, list[Block]] = field(default_factory=lambda: defaultdict(list))
    shorter: Counter[tuple[Model, str | None, bool]] = field(default_factory=Counter)
    """The missing ones that the log has under a lower `max_tokens`: also by `_why_not_continued`, and whether cut."""


class Backlog:
    """What a shard of a study lacks in a log."""

    def __init__(self, grid: Grid, log: Log, shard: Shard) -> None:
        self._grid, self._log = grid, log
        self.units = _work_units(grid, shard)
        self.pending = [_count_unit(grid, log, unit) for unit in self.units]
        """The counts of each of the `units`."""

    @property
    def planned(self) -> int:
        return sum(pending.planned.total() for pending in self.pending)

    @property
    def missing(self) -> Counter[Model]:
        return sum((pending.missing for pending in self.pending), Counter())

    @property
    def shorter(self) -> Counter[tuple[Model, str | None, bool]]:
        return sum((pending.shorter for pending in self.pending), Counter())

    def ready_for(self, model: Model) -> Counter[int]:
        """By a unit's index, the generations that a model could start on now."""
        pinned = (index for index, unit in enumerate(self.units) if self._grid.is_pinned(unit.team))
        return +Counter({index: self.pending[index].ready[model] for index in pinned})

    def merge_files(self, indices: Iterable[int]) -> None:
        for index in indices:
            task, team = self.units[index].task, self.units[index].team.setting
            tidy(group_folder(self._log.root, "generations", task.name, team.label, team.id))

    def count_again(self, indices: Iterable[int], tick: Callable[[], None]) -> None:
        """Only the log knows what counts: another job may have done the same work first."""
        self._log.generations.refresh()
        for index in indices:
            self.pending[index] = _count_unit(self._grid, self._log, self.units[index])
            tick()

    def raised_limit_notes(self) -> Iterator[str]:
        """What becomes of the replies that the log has under a lower `max_tokens`."""
        counts = self.shorter
        for model, obstacle in dict.fromkeys(key[:2] for key in counts):
            cut, ended = counts[model, obstacle, True], counts[model, obstacle, False]
            logged = f"{model.label} has {cut + ended:,} replies under a lower max_tokens, which cut {cut:,} of them."
            if obstacle:
                yield (
                    f"{logged} All are generated again, because {obstacle}, and drawing only the cut ones again "
                    "would favour short replies."
                )
            else:
                yield f"{logged} These are continued and the others kept, except where a reply that they quote changes."


def _work_units(grid: Grid, shard: Shard) -> list[WorkUnit]:
    """A shard's part of each task and team, less what is hidden. Teams with an unpinned model are among them."""
    units: list[WorkUnit] = []
    is_scored = any(grid.scorers.values())
    for task in grid.tasks:
        blocks = blocks_of(grid, task)
        reading = {scorer.role for scorer in grid.scorers.get(task.name, ()) if not scorer.reads_answer}
        if grid.study.replies == "needed" and reading <= {"verifier"}:
            whole = items_kept_whole([slot.id for block in blocks for slot in block if not slot.donor_only])
            blocks = [
                tuple(slot._replace(whole=slot.id in whole, verified=bool(reading)) for slot in block)
                for block in blocks
            ]
        needed = [(i, block) for i, block in enumerate(blocks) if any(slot.id not in task.covered for slot in block)]
        for team in grid.teams:
            shown = [
                condition for condition in team.conditions if (team.setting.id, condition.setting.id) not in task.hidden
            ]
            if not shown:
                own = []
            elif is_scored:  # The shard that scores an item must have all of its replies.
                own = [block for _, block in needed if shard.owns_item(block[0].id)]
            else:
                own = [block for i, block in needed if shard.owns(len(units), i)]
            units.append(WorkUnit(task, replace(team, conditions=tuple(shown or team.conditions)), own))
    return units


class _Logged:
    """The rows that count on some of a unit's blocks, for each of its `team_ids`, with these further columns."""

    def __init__(self, log: Log, unit: WorkUnit, blocks: Iterable[Block], columns: Sequence[str] = ()) -> None:
        self._log = log
        self.items: set[int] = set()
        """The `item_id`s that have any row."""
        self._tables: dict[str, pa.Table] = {}
        self._rows: dict[str, dict[int, range]] = defaultdict(dict)
        self._stopped: dict[int, list[list[int]]] = defaultdict(list)
        items = {slot.id: slot.item for block in blocks for slot in block}
        for team_id in unit.team_ids:
            if not log.generations.has_rows(team_id, items):
                continue
            table = self._tables[team_id] = log.stored(team_id, ["item_id", *_QUOTABLE, *columns], items).table
            self.items.update(table["item_id"].unique().to_pylist())
            # The rows of a turn are adjacent.
            turns, starts, counts = np.unique(table["turn"].to_numpy(), return_index=True, return_counts=True)
            positions = map(range, starts.tolist(), (starts + counts).tolist())
            self._rows[team_id] = dict(zip(turns.tolist(), positions, strict=True))
            stopped = table.select(_QUOTABLE).drop_null()
            for turn, *reply in zip(*(column.to_numpy().tolist() for column in stopped.columns), strict=True):
                self._stopped[turn].append(reply)

    def positions(self, team_id: str, turn_id: int) -> range:
        """Where a turn's rows are among its team's."""
        return self._rows[team_id].get(turn_id, range(0))

    def values(self, team_id: str, turn_id: int, column: str) -> list[Any]:
        """One column of a turn's rows."""
        rows = self.positions(team_id, turn_id)
        return self._tables[team_id][column].slice(rows.start, len(rows)).to_pylist() if rows else []

    def with_responses(self, team_id: str, positions: list[int]) -> Iterator[tuple[int, StoredRow]]:
        """Each of these positions with its row, in the order of the log's files."""
        table = self._tables[team_id].take(positions)
        rows, times = table.to_pylist(), table["finished"].cast(pa.int64()).to_pylist()
        for index, response in self._log.generations.responses(team_id, table):
            yield positions[index], rows[index] | {"response": response, "finished": times[index]}

    def mark_missing(self, turn: Turn) -> None:
        team_id = turn.team.setting.id
        # A pool may have more rows than it now needs, and still lack some.
        if len(self.positions(team_id, turn.id)) != turn.speakers or turn.size == NO_TEAM:
            turn.missing = set(range(turn.speakers)).difference(self.values(team_id, turn.id, "agent"))
        for agent, tokens, words in self._stopped.get(turn.id, ()):
            if agent < turn.speakers and not _is_long_enough(turn, tokens, words):
                turn.missing.add(agent)


def _is_long_enough(turn: Turn, quotable_tokens: int, quotable_words: int) -> bool:
    """Whether a reply that was stopped early can serve every quote that the study now takes from it."""
    return quotable_tokens >= turn.quotable.tokens and quotable_words >= turn.quotable.words


def _count_unit(grid: Grid, log: Log, unit: WorkUnit) -> PendingWork:
    pending, no_rows = PendingWork(), _Logged(log, unit, ())
    # Blocks of one shape ask for the same, and lack the same for as long as they have no rows.
    untouched: dict[object, PendingWork] = {}
    for blocks in unit.batches(grid, _ROWS_COUNTED_AT_ONCE):
        logged = _Logged(log, unit, blocks, ["finish_reason"] if unit.team.shorter else [])
        for block in blocks:
            shape = tuple(sorted((slot.donor_only, len(slot.item.steps)) for slot in block))
            if shape not in untouched:
                untouched[shape] = _count_block(grid, unit.team, block, no_rows)
            started = any(slot.id in logged.items for slot in block)
            lacking = _count_block(grid, unit.team, block, logged) if started else untouched[shape]
            pending.planned.update(untouched[shape].missing)
            pending.missing.update(lacking.missing)
            pending.ready.update(lacking.ready)
            pending.shorter.update(lacking.shorter)
            for model in lacking.ready:
                pending.ready_blocks[model].append(block)
    return pending


def _count_block(grid: Grid, team: Team, block: Block, logged: _Logged) -> PendingWork:
    lacking = PendingWork()
    for family in families(grid, team, block):
        for turn in family:
            logged.mark_missing(turn)
            if not turn.missing:
                continue
            models = Counter(map(turn.model_of, turn.missing))
            lacking.missing.update(models)
            if turn.is_ready:
                lacking.ready.update(models)
            ends: dict[int, str] = {}
            for source in reversed(turn.shorter_turns()):
                ends.update(zip(logged.values(*source, "agent"), logged.values(*source, "finish_reason"), strict=True))
            for agent in turn.missing.intersection(ends):
                lacking.shorter[turn.model_of(agent), _why_not_continued(turn, agent), ends[agent] == "length"] += 1
    return lacking


def ready_turns(grid: Grid, log: Log, unit: WorkUnit) -> Iterator[Turn]:
    """The unfinished turns that the log alone makes ready. Those that wait for them are in their `waiting`."""
    most_texts = log.generations.rows_fitting(_BYTES_AT_ONCE, unit.team_ids)
    for blocks in unit.batches(grid, _ROWS_RECALLED_AT_ONCE):
        logged = _Logged(log, unit, blocks, (*REPLY_KEY, *_RECALLED))
        unfinished: list[Turn] = []
        wanted: dict[str, dict[int, Turn]] = defaultdict(dict)
        for family in (family for block in blocks for family in families(grid, unit.team, block)):
            for turn in family:
                logged.mark_missing(turn)
            lacking = [turn for turn in family if turn.missing]
            unfinished += lacking
            if logged.items:
                for team_id, turn_id, turn in _stored_turns_needed(lacking):
                    for position in logged.positions(team_id, turn_id):
                        wanted[team_id][position] = turn
            # Families that need texts are gathered, since each reading of texts is a pass over the log's files.
            if not wanted or sum(map(len, wanted.values())) >= most_texts:
                yield from _start(logged, unfinished, wanted)
                unfinished, wanted = [], defaultdict(dict)
        yield from _start(logged, unfinished, wanted)


def _stored_turns_needed(unfinished: list[Turn]) -> Iterator[tuple[str, int, Turn]]:
    """The team's id and the turn's of the rows that these turns read or build on, each with the turn that they fill."""
    for source in {source for turn in unfinished for source in (turn, *turn.earlier, *turn.needs)}:
        yield source.team.setting.id, source.id, source
    for turn in unfinished:
        for team_id, turn_id in turn.shorter_turns():
            yield team_id, turn_id, turn


def _start(logged: _Logged, unfinished: list[Turn], wanted: dict[str, dict[int, Turn]]) -> list[Turn]:
    """Fill turns with the rows `wanted`, by team and position, and list the unfinished ones that are ready."""
    stored: list[tuple[Turn, StoredRow]] = []
    for team_id, turns in wanted.items():
        stored += [(turns[position], row) for position, row in logged.with_responses(team_id, list(turns))]
    # A reply's grade depends on the replies of the rounds before it.
    transcript_of = cache(Turn.transcript)
    for turn, row in sorted(stored, key=lambda recalled: recalled[0].plan.round):
        _recall(turn, row, transcript_of(turn))
    for turn in unfinished:
        for earlier in turn.needs:
            if earlier.missing:
                earlier.waiting.append(turn)
    # Listed now: by the time the last is taken, replies will have made others ready.
    return [turn for turn in unfinished if turn.is_ready]


def _recall(turn: Turn, row: StoredRow, shown: Transcript) -> None:
    """Give a turn a reply that the log holds, in its own cell or in one with a lower `max_tokens`."""
    agent = row["agent"]
    if row["turn"] != turn.id:
        key, highest_first = (agent, row["prompt_hash"]), [id for _, id in turn.shorter_turns()]
        turn.shorter[key] = min(row, turn.shorter.get(key, row), key=lambda stored: highest_first.index(stored["turn"]))
        return
    # A member's reply is read as its prompt is read today, whichever grader read it first.
    reader = row["reader"] if turn.judge else turn.reader_of(agent)
    graded = grade_stored(turn.item, row["response"], reader, row["finish_reason"], shown)
    turn.replies[agent] = GradedReply(row["response"], row["reply_hash"], graded, row["finish_reason"], row["picked"])
    turn.part = max(turn.part, row["part"] or 0)
    if agent in turn.missing:
        turn.stopped[agent] = row


def reuse_stored(turn: Turn, pending: PendingRequest, tokenizer: Tokenizer) -> Reply | None:
    """Make a request go on from what the log has of its reply. Returns the reply, if the log has enough of it.

    A reply under a lower `max_tokens` is the start of one under a higher, if the prompt is the same. So a later round
    is reused too, unless a reply that it quotes has changed. Whether a reply is reused never depends on its own text.
    """
    agent, request = pending.agent, pending.request
    stored = turn.stopped.get(agent)
    shorter = turn.shorter_turns()
    if not stored and shorter and not _why_not_continued(turn, agent):
        stored = turn.shorter.get((agent, pending.prompt_hash or 0))
        # A killed job lacks the replies that took longest. Other seeds for those alone would favour short ones.
        request.seed = seed(shorter[-1][1], agent)
    if not stored:
        return None
    if stored["output_tokens"] is None:
        stored["output_tokens"] = len(tokenizer.token_ends(stored["response"]))
    text, finish, tokens = stored["response"], stored["finish_reason"], stored["output_tokens"]
    is_enough = finish == STOPPED_EARLY and _is_long_enough(turn, stored["quotable_tokens"], stored["quotable_words"])
    if finish == "stop" or is_enough:
        pending.stored = stored
        return Reply(request.id, text, finish, output_tokens=tokens)
    if text and tokens >= request.sampling.max_tokens:  # The limit that was raised is another model's.
        pending.stored = stored
        return Reply(request.id, text, "length", output_tokens=tokens)
    pending.request = _continuing(request, pattern_of(turn, agent), text, tokens)
    pending.stored = stored if pending.request.start else None
    return None


def _continuing(request: Request, pattern: str | None, text: str, tokens: int) -> Request:
    """The request that goes on from the stored `text`, of so many tokens, within the same pattern and limit."""
    regex = None
    if pattern and (resumable := RESUMABLE_PATTERN.fullmatch(pattern)):
        _, ended, rest = text.partition("\n")
        if not ended:
            # No pattern says what may follow half of an answer. The reply's own seed writes that half again.
            return request
        regex = resumable["lead"][len(rest) :] + r"[\s\S]*"
    sampling = replace(request.sampling, max_tokens=request.sampling.max_tokens - tokens, regex=regex)
    # The first seed would draw the numbers that chose the stored tokens a second time.
    new_seed = text_hash(f"{request.seed}/{tokens}")
    # A limit can fall within a character, which is then written again.
    return replace(request, start=text.rstrip("\ufffd"), start_tokens=tokens, seed=new_seed, sampling=sampling)


def _why_not_continued(turn: Turn, agent: int) -> str | None:
    """Why a speaker's replies under a lower `max_tokens` are of no use, whether they were cut or not."""
    model = turn.model_of(agent)
    if "continue_replies" not in ENGINES[model.engine].abilities:
        return f"the {model.engine} engine cannot continue a reply"
    if not can_continue(pattern_of(turn, agent)):
        return "their enforced format cannot be taken up halfway"
    if not model.sampling(turn.condition.sampling).can_continue:
        return "`stop` and the presence and frequency penalties would not see the start of a continued reply"
    return None
