"""What a log lacks of a study, and which of that a model could start on now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from steinerscale.engines.base import ENGINES
from steinerscale.logs.planned import items_kept_whole
from steinerscale.logs.reading import Log
from steinerscale.models import Model
from steinerscale.running.blocks import Block, Shard, blocks_of, in_batches
from steinerscale.running.early_stops import can_continue
from steinerscale.running.requests import pattern_of
from steinerscale.running.turns import StoredRow, Turn, families
from steinerscale.study.grid import Grid, Team
from steinerscale.study.schedule import NO_TEAM
from steinerscale.tasks import Task

_ROWS_AT_ONCE = 100_000
_SURVEYED = ("item_id", "turn", "agent", "quotable_tokens", "quotable_words")
_Shape = tuple[tuple[bool, int], ...]
"""For each of a block's items, whether it is only a donor, and its number of steps."""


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

    def rows_per_block(self, grid: Grid) -> int:
        return grid.per_item(self.team) * max(map(len, self.blocks), default=1)


@dataclass
class PendingWork:
    """Counts of generations, by the model that makes them."""

    planned: Counter[Model] = field(default_factory=Counter)
    missing: Counter[Model] = field(default_factory=Counter)
    ready: Counter[Model] = field(default_factory=Counter)
    ready_blocks: dict[Model, list[Block]] = field(default_factory=lambda: defaultdict(list))
    shorter: Counter[tuple[Model, str | None, bool]] = field(default_factory=Counter)
    """The missing ones that the log has under a lower `max_tokens`: also by `why_not_continued`, and whether cut."""


class Backlog:
    """What a shard of a study lacks in a log."""

    def __init__(self, grid: Grid, log: Log, shard: Shard) -> None:
        self._grid, self._log = grid, log
        self.units = _work_units(grid, shard)
        self.pending = [_survey(grid, log, unit) for unit in self.units]
        """For each of the `units`."""

    @property
    def planned(self) -> int:
        return sum(pending.planned.total() for pending in self.pending)

    @property
    def missing(self) -> Counter[Model]:
        return sum((pending.missing for pending in self.pending), Counter())

    @property
    def shorter(self) -> Counter[tuple[Model, str | None, bool]]:
        return sum((pending.shorter for pending in self.pending), Counter())

    def survey_again(self, unit: int) -> None:
        self.pending[unit] = _survey(self._grid, self._log, self.units[unit])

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
            if is_scored:
                own = [block for _, block in needed if shown and shard.owns_item(block[0].id)]
            else:
                own = [block for i, block in needed if shown and shard.owns(len(units), i)]
            units.append(WorkUnit(task, replace(team, conditions=tuple(shown or team.conditions)), own))
    return units


class Logged:
    """The rows that count on some of a unit's blocks, for each of its `team_ids`, with these further columns."""

    def __init__(self, log: Log, unit: WorkUnit, blocks: Iterable[Block], columns: Sequence[str] = ()) -> None:
        self._log = log
        self.items: set[int] = set()
        """The `item_id`s that have any row."""
        self._tables: dict[str, pa.Table] = {}
        self._rows: dict[str, dict[int, range]] = defaultdict(dict)
        self._stopped: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        items = {slot.id: slot.item for block in blocks for slot in block}
        for team_id in unit.team_ids:
            if log.generations.has_rows(team_id, items):
                self._add(team_id, log.stored(team_id, [*_SURVEYED, *columns], items).table)

    def _add(self, team_id: str, table: pa.Table) -> None:
        """The table is ordered by turn and agent."""
        self._tables[team_id] = table
        self.items.update(table["item_id"].unique().to_pylist())
        turns, starts, counts = np.unique(table["turn"].to_numpy(), return_index=True, return_counts=True)
        self._rows[team_id].update(
            zip(turns.tolist(), map(range, starts.tolist(), (starts + counts).tolist()), strict=True)
        )
        stopped = table.select(["turn", "agent", "quotable_tokens", "quotable_words"]).drop_null()
        for turn, *reply in zip(*(column.to_numpy().tolist() for column in stopped.columns), strict=True):
            self._stopped[turn].append(tuple(reply))

    def rows(self, team_id: str, turn_id: int) -> range:
        return self._rows[team_id].get(turn_id, range(0))

    def values(self, team_id: str, turn_id: int, column: str) -> list[Any]:
        """One column of a turn's rows."""
        rows = self.rows(team_id, turn_id)
        return self._tables[team_id][column].slice(rows.start, len(rows)).to_pylist() if rows else []

    def with_responses(self, team_id: str, positions: list[int]) -> Iterator[tuple[int, StoredRow]]:
        """Each of these positions with its row, in the order of the log's files."""
        table = self._tables[team_id].take(positions)
        rows = table.to_pylist()
        for row, finished in zip(rows, table["finished"].cast(pa.int64()).to_pylist(), strict=True):
            row["finished"] = finished  # As a `Row` has it.
        for index, response in self._log.generations.responses(team_id, table):
            yield positions[index], rows[index] | {"response": response}

    def mark_missing(self, family: Iterable[Turn]) -> None:
        for turn in family:
            team_id = turn.team.setting.id
            # A pool may have more rows than it now needs, and still lack some.
            if len(self.rows(team_id, turn.id)) != turn.speakers or turn.size == NO_TEAM:
                turn.missing = set(range(turn.speakers)).difference(self.values(team_id, turn.id, "agent"))
            for agent, tokens, words in self._stopped.get(turn.id, ()):
                if agent < turn.speakers and (tokens < turn.quotable.tokens or words < turn.quotable.words):
                    turn.missing.add(agent)


def _survey(grid: Grid, log: Log, unit: WorkUnit) -> PendingWork:
    pending = PendingWork()
    # Blocks of one shape ask for the same, and lack the same for as long as they have no rows.
    untouched: dict[_Shape, PendingWork] = {}
    for blocks in in_batches(unit.blocks, _ROWS_AT_ONCE // unit.rows_per_block(grid)):
        logged = Logged(log, unit, blocks, ["finish_reason"] if unit.team.shorter else [])
        for block in blocks:
            shape = tuple(sorted((slot.donor_only, len(slot.item.steps)) for slot in block))
            if shape not in untouched:
                untouched[shape] = _count(grid, unit.team, block, None)
            started = any(slot.id in logged.items for slot in block)
            lacking = _count(grid, unit.team, block, logged) if started else untouched[shape]
            pending.planned.update(untouched[shape].missing)
            pending.missing.update(lacking.missing)
            pending.ready.update(lacking.ready)
            pending.shorter.update(lacking.shorter)
            for model in lacking.ready:
                pending.ready_blocks[model].append(block)
    return pending


def _count(grid: Grid, team: Team, block: Block, logged: Logged | None) -> PendingWork:
    """What a block lacks, given these rows or none."""
    lacking = PendingWork()
    for family in families(grid, team, block):
        if logged:
            logged.mark_missing(family)
        for turn in family:
            if not logged:
                turn.missing = set(range(turn.speakers))
            if not turn.missing:
                continue
            models = Counter(map(turn.model_of, turn.missing))
            lacking.missing.update(models)
            if turn.is_ready:
                lacking.ready.update(models)
            if logged and team.shorter:
                lacking.shorter.update(_shorter_replies(turn, logged))
    return lacking


def _shorter_replies(turn: Turn, logged: Logged) -> Iterator[tuple[Model, str | None, bool]]:
    ends: dict[int, str] = {}
    for source in reversed(turn.shorter_turns()):
        ends |= dict(zip(logged.values(*source, "agent"), logged.values(*source, "finish_reason"), strict=True))
    for agent in turn.missing & ends.keys():
        yield turn.model_of(agent), why_not_continued(turn, agent), ends[agent] == "length"


def why_not_continued(turn: Turn, agent: int) -> str | None:
    """Why a speaker's replies under a lower `max_tokens` are of no use, whether they were cut or not."""
    engine = turn.model_of(agent).engine
    if "continue_replies" not in ENGINES[engine].abilities:
        return f"the {engine} engine cannot continue a reply"
    if not can_continue(pattern_of(turn, agent)):
        return "their enforced format cannot be taken up halfway"
    if not turn.model_of(agent).sampling(turn.condition.sampling).can_continue:
        return "`stop` and the presence and frequency penalties would not see the start of a continued reply"
    return None
