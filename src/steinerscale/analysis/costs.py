"""What a way of answering costs: every reply that its answer needed, as if nothing else had been run.

Two things make that differ from the log's own counts. Teams of every size send the same round-1 prompt, so whichever
ran second would look cheaper: a team gets only the cache hits that its own requests would leave. And under
`replies: needed` a reply's length depends on what else its study asked for: a way pays for the part that it reads, so
that a plain vote does not pay for a debate's quotes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.replies import Stage, Teams
from steinerscale.core import Role
from steinerscale.logs.scores import Scored
from steinerscale.settings import QUOTE, token_limits
from steinerscale.stats.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell

UNITS = ("money", "tokens", "output_tokens")
"""Costs are compared in the first unit that all have. `tokens` counts replies and prompts, cached or not."""
COUNTED = (*UNITS, "computed_tokens")
"""`computed_tokens` leaves out the prompt tokens that came from a cache."""

AS_READ = "replies count only as far as they are read"
UNLIKE_TOKENS = "tokens of different models are no common cost"
FREE_VERIFIER = "a verifier that is no model counts as free"
COST_NOTES = (UNLIKE_TOKENS, AS_READ, FREE_VERIFIER)
"""How the notes on costs begin."""


@dataclass(frozen=True)
class Cost:
    amounts: Floats
    """(`COUNTED`, teams), with NaN where a count or a price is missing."""
    models: frozenset[str]
    """The labels of the models that wrote the replies."""
    as_read: bool = False
    """Whether replies count only as far as they are read."""
    whole: bool = True
    """False where the way also needs work that the log does not hold, such as an imported score."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.amounts + other.amounts, self.models | other.models, self.as_read or other.as_read)

    def times(self, factor: float | Floats) -> "Cost":
        return replace(self, amounts=self.amounts * factor)

    def averaged(self, group: Ints, groups: int) -> "Cost":
        """The mean in each group, such as an item. `group` has each team's position in `range(groups)`."""
        return replace(self, amounts=np.array([stats.item_means(group, amounts, groups) for amounts in self.amounts]))


@dataclass(frozen=True)
class VoteCosts:
    """What replies from a pool cost on each item."""

    first: Cost
    further: Cost
    """A reply after the first, which may read its prompt from a cache."""
    storing: Cost
    """What a provider bills on top, once, for keeping the prompt for the further replies."""

    def of_team(self, n: int) -> Cost:
        return self.first + self.storing + self.further.times(n - 1) if n > 1 else self.first


class Meter:
    """Prices a cell's replies, while they are in memory."""

    def __init__(self, cell: "Cell") -> None:
        self._cell, self._replies = cell, cell.replies
        self._personas = len(set(cell.condition.personas)) or 1
        self._turn_costs: dict[tuple[Stage, Role, int, float], Cost] = {}

    def of_teams(self, stage: Stage, role: Role, size: int, until: float = math.inf) -> Cost:
        """For each team that took this turn, its cost and that of all that led to it, up to the round `until`."""
        turns, last = self._cell.turns_to(stage, role), self._cell.turns.of(stage, role)[size]
        total, before = _nothing(len(last.item)), None
        for turn in turns:
            turn_stage, turn_role = turn
            if turn_stage.round > until:
                continue
            if not (teams := self._cell.turns.of(*turn).get(size)):
                return total.times(math.nan)
            quoted = 0 if turn == turns[-1] else math.inf
            if turn_role == "member":
                readers = [(later, speaker) for later, speaker in turns if later.round == turn_stage.round + 1]
                quoted = max((self._quoted_by(*reader) for reader in readers), default=0)
            key = turn_stage, turn_role, size, quoted
            if key not in self._turn_costs:
                self._turn_costs[key] = self._of_rows(teams.rows, self._hits(*turn, teams, before), quoted)
            cost = self._turn_costs[key]
            total += replace(cost, amounts=_for_teams(last, teams, cost.amounts.T, np.nan).T)
            if turn_role == "member":
                before = teams
        return total

    def of_pool(self, item: Ints, rows: Ints) -> VoteCosts:
        """What a vote costs, from the item and the row of each round-1 reply."""
        alone = rows[:, None]
        first = self._of_rows(alone)
        further = self._of_rows(alone, self._usual_hits(item, alone))
        storing = self._of_rows(alone, stores=True) + first.times(-1)
        return VoteCosts(*(cost.averaged(item, self._cell.task.items) for cost in (first, further, storing)))

    def of_verifier(self, verifier: Scored, rows: Ints) -> Cost:
        """What a verifier adds to the cost of (teams, members): each reply in full, and its own tokens, uncached."""
        cost = _nothing(len(rows))
        if self.stops_early and not verifier.setting.reads_answer:
            cost = self._of_rows(rows, quoted=math.inf) + self._of_rows(rows).times(-1)
        if not (label := verifier.setting.model):
            return cost
        counts = (verifier.found[name].to_numpy(float) for name in ("prompt_tokens", "output_tokens"))
        prompt, output = (np.where(verifier.wanted, tokens, 0)[rows].sum(axis=1) for tokens in counts)
        price = self._cell.task.prices.get(label)
        money = price.cost(prompt, output) if price else np.full(len(rows), np.nan)
        return cost + Cost(np.array([money, prompt + output, output, prompt + output]), frozenset([label]))

    def of_steps(self, rows: Ints, before: Ints) -> Cost:
        """The cost of each turn of a chain. `before` has the same members' replies to the step before, or -1."""
        return self._of_rows(rows, self._capped_hits(rows, before, by_wording=True))

    def tokens_of_replies(self, rows: Ints, unit: str) -> Floats:
        """For each round-1 reply, its `tokens` or `output_tokens`, when only its answer is read."""
        output = self._output_tokens(rows, 0)
        return output if unit == "output_tokens" else output + self._replies.prompt_tokens[rows]

    def _of_rows(self, rows: Ints, hits: Floats | float = 0.0, quoted: float = 0, *, stores: bool = False) -> Cost:
        """The one cost function. `rows` are (teams, speakers), whose prompts have so many `hits` in a cache.

        Later turns read `quoted` tokens of each reply. A team of several has its shared prefix stored in the cache, and
        one speaker only if it `stores`.
        """
        replies = self._replies
        prompt, output = replies.prompt_tokens[rows].astype(float), self._output_tokens(rows, quoted)
        model, money = replies.model[rows], np.full(rows.shape, np.nan)
        labels = {code: replies.models[code] for code in np.flatnonzero(np.bincount(model.ravel()))}
        for code, label in labels.items():
            if price := self._cell.task.prices.get(label):
                reasoning = np.minimum(np.nan_to_num(replies.reasoning_tokens[rows]), output)
                read, written = np.minimum(hits, prompt), np.zeros(1)
                if code in self._billed_for_writes and (stores or rows.shape[1] > 1):
                    # What a reply read thanks to another team, it would have had to store itself.
                    prefix = np.nan_to_num(replies.cache_write_tokens[rows]) + self._logged_hits(rows)
                    written = np.maximum(prefix - read, 0)
                money = np.where(model == code, price.cost(prompt, output, read, reasoning, written), money)
        computed = np.where(np.isnan(replies.cached_tokens[rows]), np.nan, prompt + output - hits)
        amounts = [counted.sum(axis=1) for counted in (money, prompt + output, output, computed)]
        return Cost(np.array(amounts), frozenset(labels.values()), self.stops_early)

    @cached_property
    def _billed_for_writes(self) -> set[int]:
        """The codes of the models whose provider bills for storing a prompt."""
        return set(np.unique(self._replies.model[self._replies.cache_write_tokens > 0]).tolist())

    @cached_property
    def stops_early(self) -> bool:
        """Whether any of the cell's replies was stopped by `replies: needed`."""
        stopped, turns = self._replies.stopped_early, self._cell.turns
        members = [teams for by_size in turns.teams.values() for teams in by_size.values()]
        return any(stopped[teams.rows].any() for teams in (*members, *turns.samples))

    @cached_property
    def _answers_first(self) -> bool:
        return all(self._replies.asked_first[teams.rows].all() for teams in self._cell.turns.first_round)

    def _output_tokens(self, rows: Ints, quoted: float) -> Floats:
        written = self._replies.output_tokens[rows].astype(float)
        if quoted == math.inf or not self.stops_early:
            return written
        return np.minimum(written, np.maximum(self._replies.answer_tokens[rows], quoted))

    def _quoted_by(self, stage: Stage, role: Role) -> float:
        """The most tokens of a member's last reply that the speakers of this turn read."""
        cell, protocol = self._cell, self._cell.protocol(stage.protocol)
        if not (protocol and self.stops_early) or (protocol.private and role == "member"):
            return math.inf
        if protocol.whole_unless_answer_first and not self._answers_first:
            return math.inf
        by_reader = token_limits(cell.team, cell.condition, protocol)[QUOTE]
        if role in ("judge", "critic"):
            return max(by_reader[-1:], default=0)
        return max(by_reader[: len(cell.team.members)], default=0)

    def _logged_hits(self, rows: Ints) -> Floats:
        return np.nan_to_num(self._replies.cached_tokens[rows]).astype(float)

    def _hits(self, stage: Stage, role: Role, teams: Teams, before: Teams | None) -> Floats:
        """The prompt tokens that a turn would have read from a cache. `before` is the members' turn before it."""
        if before is None:
            repeats = np.zeros(teams.rows.shape, bool)
            for alike in self._same_prompt(teams.rows, by_wording=True):
                repeats |= alike & (alike.cumsum(axis=1) > 1)
            return np.where(repeats, self._usual_hits(teams.item, teams.rows), 0)
        earlier, protocol = _for_teams(teams, before, before.rows, -1), self._cell.protocol(stage.protocol)
        if protocol and protocol.private and role == "member":
            # Each member goes on with a chat of its own.
            chat = np.where(earlier < 0, 0, self._replies.prompt_tokens[earlier] + self._replies.output_tokens[earlier])
            return np.fmin(self._logged_hits(teams.rows), chat)
        # In the shared layout, a member's own template and persona come after what the team has in common.
        return self._capped_hits(teams.rows, earlier, by_wording=False)

    def _capped_hits(self, rows: Ints, before: Ints, *, by_wording: bool) -> Floats:
        """The logged hits, except that the first to send a prompt gets no more than the team's last turn left."""
        replies, hits = self._replies, self._logged_hits(rows)
        if not hits.any():
            return hits
        left = np.where(before < 0, 0, replies.prompt_tokens[before])
        for alike in self._same_prompt(rows, by_wording=by_wording):
            # Requests run side by side, so the one that came first is known by having the fewest hits.
            teams = np.flatnonzero(alike.any(axis=1))
            first = teams, np.where(alike, hits, np.inf)[teams].argmin(axis=1)
            same_model = replies.model[before[teams]] == replies.model[rows[first], None]
            hits[first] = np.fmin(hits[first], (left[teams] * same_model).max(axis=1))
        return hits

    def _same_prompt(self, rows: Ints, *, by_wording: bool) -> Iterator[Bools]:
        """Marks in turn each set of members with one model and, `by_wording`, the same prompt."""
        members, model = self._cell.team.members, self._replies.model[rows]
        seats: dict[object, list[int]] = defaultdict(list)
        for seat in range(rows.shape[1]):
            member = members[seat % len(members)]
            wording = member.prompt, member.system, seat if "agent" in self._cell.reads_seat else seat % self._personas
            seats[wording if by_wording else None].append(seat)
        for code in np.flatnonzero(np.bincount(model.ravel())):
            for own in seats.values():
                yield (model == code) & np.isin(np.arange(rows.shape[1]), own)

    def _usual_hits(self, item: Ints, rows: Ints) -> Floats:
        """What each of these round-1 replies would read from a cache that already held its prompt."""
        usual = self._mean_hits[item[:, None], self._replies.model[rows]]
        return np.fmin(usual, self._replies.prompt_tokens[rows])

    @cached_property
    def _mean_hits(self) -> Floats:
        """(items, models): the mean hits of round-1 replies, without the one that filled the cache for each prompt."""
        cell, replies, pool = self._cell, self._replies, self._cell.first_replies
        means = np.zeros((cell.task.items, len(replies.models)))
        if not pool:
            return means
        cached, item, model = self._logged_hits(pool.rows), pool.item, replies.model[pool.rows]
        if not cached.any():
            return means
        for code, label in enumerate(replies.models):
            templates = len({(seat.prompt, seat.system) for seat in cell.team.members if seat.model == label}) or 1
            own = np.flatnonzero(model == code)
            own = own[np.lexsort((cached[own], item[own]))]
            rank = np.arange(len(own)) - np.searchsorted(item[own], item[own])
            warm = own[rank >= templates * self._personas]
            means[:, code] = np.nan_to_num(stats.item_means(item[warm], cached[warm], cell.task.items))
        return means


def _nothing(teams: int) -> Cost:
    return Cost(np.zeros((len(COUNTED), teams)), frozenset())


def _for_teams(wanted: Teams, teams: Teams, by_team: np.ndarray, missing: float) -> np.ndarray:
    """An array with a row for each of `teams`, rearranged for the wanted ones."""
    here, there = wanted.matching(teams)
    found = np.full((len(wanted.item), by_team.shape[1]), missing)
    found[here] = by_team[there]
    return found
