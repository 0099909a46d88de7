"""All the ways of answering one task: the vote of equal cost, a way's margin over rivals, the best use of a budget."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.mixes import drawn_mixes, solo_cells
from steinerscale.analysis.ways import (
    Way,
    common_unit,
    cost_notes,
    costs_compare,
    difference,
    join_notes,
    pair,
    side_by_side,
    team_difference,
)
from steinerscale.stats import Estimate
from steinerscale.stats.choosing import SCORE_DIGITS, on_frontier
from steinerscale.stats.intervals import clip_to_limits

_SAME_COST = 0.02
"""Costs this close count as equal. Two agents of one model differ a little by chance."""
_FEWEST_VOTERS = 0.95
FEWEST_ITEMS = 20
"""The fewest items on which one way is chosen among several."""

Rival = Sequence[Way]
"""One baseline, or the two votes between whose costs a way's own lies, the cheaper first."""


class CostGroup(NamedTuple):
    """Ways whose costs are in one unit, over the same items: all those with prices, or those of one unpriced model."""

    label: str
    unit: str
    ways: list[Way]
    originals: list[Way]
    """The same ways, each over its own items."""
    note: str | None


class EqualVote(NamedTuple):
    """The plain vote of one cell that costs as much as some way."""

    cell: Cell
    voters: float
    unit: str | None = None
    nearest: Sequence[Way] = ()
    """The vote of that size, or else the next smaller and the next larger one."""
    lacking: str | None = None
    """Why there is none."""

    @property
    def too_dear(self) -> bool:
        """Whether even one agent costs more than the way. A dear member of a mix is then no rival to it."""
        return self.voters < _FEWEST_VOTERS

    @property
    def score(self) -> stats.Statistic:
        """Between two sizes, a team is sometimes of the one and sometimes of the other."""
        smaller, larger = self.nearest[0], self.nearest[-1]
        if smaller is larger:
            return smaller.score
        weight = (self.voters - smaller.n) / (larger.n - smaller.n)
        return stats.average([smaller.score, larger.score], [1 - weight, weight])


class TaskWays:
    """The ways of a task's real cells, or of its simulated ones."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells, self.task = cells, cells[0].task
        self.drawn = list(drawn_mixes(cells))
        self.votes = {cell: cell.pooled.ways for cell in cells if cell.pool}
        """By cell and size. Each goes on as far as it takes to match the dearest way that it can be compared with."""
        sizes = dict.fromkeys(self.votes, 0.0)
        for ways in _by_cost_basis(self._usable()).values():
            unit = common_unit(ways) or "output_tokens"
            dearest = max(ways, key=lambda way: way.spent[unit])
            for cell in {way.cell for way in ways if way.source == "pooled"}:
                sizes[cell] = max(sizes[cell], _voters(dearest, cell, unit))
        for cell, size in sizes.items():
            later = [way for curve in cell.rounds.values() for way in curve.ways.values()]
            self.votes[cell] = cell.votes_up_to(max([size, *(_voters(way, cell, way.token_unit) for way in later)]))
        self.usable = self._usable()
        """The ways that somebody could choose: round 1 from the pools wherever they reach, and the rest as run."""

    def _usable(self) -> list[Way]:
        found = []
        for cell in self.cells:
            votes = self.votes.get(cell, {})
            found += [*votes.values(), *(way for n, way in cell.first.ways.items() if n not in votes)]
            for stage, curve in cell.observed.items():
                protocol = cell.protocol(stage.protocol)
                # A placebo needs another item's replies, so nobody could choose it.
                if stage != FIRST and not (protocol and protocol.meaning.borrows):
                    found += curve.ways.values()
            found += [*cell.judged, *cell.chains, *(way for way in aggregated(cell) if way.cost.whole)]
        return found + self.drawn

    def cost_groups(self) -> Iterator[CostGroup]:
        for basis, ways in _by_cost_basis(self.usable).items():
            begun = np.logical_or.reduce([way.cell.items for way in ways])
            shared = side_by_side({way: way for way in ways}, begun, "so that every way is over the same")
            paired, left_out = list(shared.ways.values()), shared.left_out
            if paired and (unit := common_unit(paired)):
                models = " + ".join(sorted({label for way in ways for label in way.cost.models}))
                lacking = f"leaves out {len(left_out):,} of {len(ways):,} ways, which lack items" if left_out else None
                note = join_notes(*cost_notes(paired, unit), shared.note, lacking)
                yield CostGroup("priced models" if basis is None else models, unit, paired, list(shared.ways), note)

    def telling_sizes(self, curve: Sequence[Way]) -> list[Way]:
        """The points of a verifier's curve to judge: the largest, those run, and the largest with an equal vote."""
        cell = curve[0].cell
        matched = next((way.n for way in reversed(curve) if not self.equal_vote(way, cell).lacking), 0)
        return [way for way in curve if way.n > 1 and way.n in (*cell.sizes, matched, curve[-1].n)]

    def member_cells(self, mix: Way) -> list[Cell | None]:
        """For each different member of a mix, its own cell with a pool, if the log has one."""
        found = mix.seats or solo_cells(mix.cell, self.cells).values()
        return [cell if cell in self.votes else None for cell in dict.fromkeys(found)]

    def equal_vote(self, way: Way, cell: Cell, unit: str | None = None) -> EqualVote:
        """The cell's vote that costs as much as a way, on the items that both have."""
        if not (votes := self.votes.get(cell)):
            return EqualVote(cell, math.nan, lacking=cell.no_pool or "round 1 has no complete team")
        both = [way, votes[1]]
        if not (unit := unit or common_unit(both)):
            return EqualVote(cell, math.nan, lacking="the log lacks token counts")
        if not costs_compare(both, unit):
            return EqualVote(cell, math.nan, unit, lacking=next(cost_notes(both, unit)))
        voters = _voters(way, cell, unit)
        if math.isnan(voters):
            lacking = "round 1 has no cost to compare with"
        elif voters < _FEWEST_VOTERS:
            lacking = f"this costs less than any vote: {voters:.0%} of one round-1 agent"
        elif voters > max(votes) * (1 + _SAME_COST):
            lacking = f"this cost buys {voters:,.1f} round-1 agents, and the pooled curve stops at {max(votes)}"
        else:
            size = min(max(voters, 1), max(votes))
            nearest = {max(n for n in votes if n <= size + 1e-9), min(n for n in votes if n >= size - 1e-9)}
            return EqualVote(cell, voters, unit, [votes[n] for n in sorted(nearest)])
        return EqualVote(cell, voters, unit, lacking=lacking)


def aggregated(cell: Cell) -> list[Way]:
    """The aggregators' ways: on the pool if there is one, and else as run."""
    return [way for way in cell.selections.ways if way.source == "pooled" or not cell.pool]


def verified_curves(cell: Cell) -> list[list[Way]]:
    """For each verifier and each aggregator of its scores, the ways by size."""
    curves: dict[object, list[Way]] = defaultdict(list)
    for way in aggregated(cell):
        if way.verifier:
            curves[way.method].append(way)
    return list(curves.values())


def _voters(way: Way, cell: Cell, unit: str) -> float:
    """The size of the cell's plain vote that costs as much as the way. The cell has a pool."""
    assert cell.vote_costs
    one = cell.pooled.ways[1].on(way.items)
    spent, first = way.on(cell.items).spent[unit], one.spent[unit]
    if spent < first:
        return spent / first
    further = replace(one, cost=cell.vote_costs.further).spent[unit]
    storing = replace(one, cost=cell.vote_costs.storing).spent[unit]
    return 1 + max(spent - first - storing, 0) / further if further else math.nan


def _by_cost_basis(ways: Sequence[Way]) -> dict[frozenset[str] | None, list[Way]]:
    """The ways with a cost in money under None, and the others with token counts by the models that wrote them."""
    found: dict[frozenset[str] | None, list[Way]] = defaultdict(list)
    for way in ways:
        if unit := common_unit([way]):
            found[None if unit == "money" else way.model_ids].append(way)
    return found


class Margin(NamedTuple):
    """A way minus a baseline, both over the items that they share."""

    way: Way
    baseline: Way
    estimate: Estimate


def margins(pairs: Sequence[Sequence[Way]], among: float, metric: str) -> list[Margin]:
    """Each way minus its baseline, with an interval that allows for its being one of `among` comparisons."""
    paired = [pair(way, baseline) for way, baseline in pairs]
    task, differences = paired[0][0].cell.task, []
    for way, baseline in paired:
        if way.teams:  # A verdict allows for rare misses even between two rounds of the same teams.
            differences.append(team_difference(way.point[metric], baseline.point[metric]))
        else:
            differences.append(difference(way, baseline, metric))
    found = []
    for (way, baseline), estimate in zip(paired, task.estimate(differences, among), strict=True):
        if metric == task.score:
            # Whatever the replies that a short pool lacks would have said, the interval still holds.
            (our_fall, our_rise), (their_fall, their_rise) = _room_of_short_pools(way), _room_of_short_pools(baseline)
            low, high = estimate.low - our_fall - their_rise, estimate.high + our_rise + their_fall
            estimate = clip_to_limits(estimate._replace(low=low, high=high), -1, 1)
        found.append(Margin(way, baseline, estimate))
    return found


def _room_of_short_pools(way: Way) -> tuple[float, float]:
    """How far the score would fall if every item with too few replies were lost, and rise if every one were won."""
    if way.short is None or not way.items.any():
        return 0, 0
    scores = way.score.columns[0][way.short & way.items]
    return scores.sum() / way.items.sum(), (1 - scores).sum() / way.items.sum()


def smallest_margin(way: Way, rivals: Sequence[Rival], among: float) -> Margin:
    """The margin over the strongest rival. Its interval is above zero only if the way beats every one."""
    task, over_rivals = way.cell.task, []
    found = iter(margins([(way, baseline) for rival in rivals for baseline in rival], among, task.score))
    for rival in rivals:
        own = [next(found) for _ in rival]
        low, high = np.min([margin.estimate.low for margin in own]), np.max([margin.estimate.high for margin in own])
        # A loss is shown against the cheaper of two votes, and anything else against the dearer.
        named = own[0] if high < 0 else own[-1]
        over_rivals.append(named._replace(estimate=named.estimate._replace(low=float(low), high=float(high))))
    position, estimate = task.smallest_margin([margin.estimate for margin in over_rivals], task.score)
    return over_rivals[position]._replace(estimate=estimate)


class BudgetChoice(NamedTuple):
    """The cheapest way within a budget that is not shown to be worse than the leader there, or than a plain vote."""

    group: CostGroup
    budget: float
    way: Way | None
    """None if nothing costs so little."""
    options: int = 1
    """How many ways it was picked from. The sizes of a pooled curve move together, and count once."""
    votes: Sequence[Way] = ()
    """What it must beat: each cell's largest plain vote within the budget."""
    lacking: str | None = None
    """Why those votes are no fair rivals."""


def budget_choices(ways: TaskWays, group: CostGroup) -> Iterator[BudgetChoice]:
    """The choice at each budget of the options, or else at a few round ones."""
    methods = {way.method for way in group.ways}
    if len(methods) < 2 or group.ways[0].items.sum() < FEWEST_ITEMS or not costs_compare(group.ways, group.unit):
        return
    by_cost = sorted(group.ways, key=lambda way: way.spent[group.unit])
    for budget in sorted(set(ways.task.options.budgets)) or _round_budgets(by_cost, group.unit):
        within = [way for way in by_cost if way.spent[group.unit] <= budget]
        if not within:
            yield BudgetChoice(group, budget, None, lacking="nothing costs so little")
            continue
        options = len({(way.method, way.teams and way.n) for way in within})
        largest = {way.cell: way for way in within if way.is_plain_vote and way.cell in ways.votes}
        choice = _cheapest_of_the_best(within, list(largest.values()), group.unit, options)
        if choice.is_plain_vote and largest.keys() - {choice.cell}:
            largest.pop(choice.cell, None)
        lacking = None if largest else "no model's plain vote is within this budget"
        for cell in largest:
            vote = ways.equal_vote(choice, cell, group.unit)
            if vote.lacking and not vote.too_dear:
                lacking = f"no vote of {cell.team.label} costs as much: {vote.lacking}"
        yield BudgetChoice(group, budget, choice, options, list(largest.values()), lacking)


def _cheapest_of_the_best(by_cost: Sequence[Way], votes: Sequence[Way], unit: str, options: int) -> Way:
    scores = np.round([way.score.value for way in by_cost], SCORE_DIGITS)
    worth_it = on_frontier(np.array([way.spent[unit] for way in by_cost]), scores)
    leader, candidates = by_cost[int(scores.argmax())], list(compress(by_cost, worth_it))

    def shown_worse(pairs: Sequence[tuple[Way, Way]]) -> list[bool]:
        return [margin.estimate.high < 0 for margin in margins(pairs, options, leader.cell.task.score)]

    for way, behind in zip(candidates, shown_worse([(way, leader) for way in candidates]), strict=True):
        # A leader by luck is measured loosely, so that it alone would let through a way that a vote clearly beats.
        if not behind and not any(shown_worse([(way, rival) for rival in (leader, *votes)])):
            return way
    return leader


def _round_budgets(ways: Sequence[Way], unit: str) -> list[float]:
    """Three round budgets, evenly spaced in ratio up to the dearest way, and one for the dearest single agent."""
    spent = np.array([way.spent[unit] for way in ways])
    if not (spent > 0).any():
        return [0.0]
    alone = [cost for way, cost in zip(ways, spent, strict=True) if way.is_plain_vote and way.n == 1 and cost > 0]
    wanted = list(np.geomspace(spent[spent > 0].min(), spent.max(), 4)[1:])
    if alone and max(alone) > 2 * min(alone):
        wanted[int(np.abs(np.log(np.divide(wanted[:2], max(alone)))).argmin())] = max(alone)
    # Of budgets that allow the same ways, the smallest is kept.
    by_reach = {int((spent <= budget).sum()): budget for budget in sorted(map(_rounded_up, wanted), reverse=True)}
    return sorted(by_reach.values())


def _rounded_up(cost: float) -> float:
    """The next number above it with two digits."""
    step = 10.0 ** (math.floor(math.log10(cost)) - 1)
    return float(f"{(cost // step + 1) * step:.2g}")
