"""What a claim rests on: a way's margin over its rivals, and the best use of a budget."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from steinerscale.analysis.task_ways import CostGroup, TaskWays
from steinerscale.analysis.ways import Way, costs_compare, pair, team_difference
from steinerscale.stats import Estimate
from steinerscale.stats.choosing import SCORE_DIGITS, on_frontier
from steinerscale.stats.intervals import clip_to_limits

FEWEST_ITEMS = 20
"""The fewest items on which one way is chosen among several."""

Rival = Sequence[Way]
"""One baseline, or the two votes between whose costs a way's own lies, the cheaper first."""


class Margin(NamedTuple):
    """A way minus a baseline, both over the items that they share."""

    way: Way
    baseline: Way
    estimate: Estimate


def margins(pairs: Sequence[Sequence[Way]], among: float, metric: str) -> list[Margin]:
    """Each way minus its baseline, with an interval that allows for its being one of `among` comparisons."""
    task, paired, differences = pairs[0][0].cell.task, [pair(*two) for two in pairs], []
    for way, baseline in paired:
        ours, theirs = way.point[metric], baseline.point[metric]
        differences.append(team_difference(ours, theirs) if way.teams or baseline.teams else ours - theirs)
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
