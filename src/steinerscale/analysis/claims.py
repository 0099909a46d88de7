"""The claims that answer a study's question, each a verdict on one way or on the contrast of two.

A task's claims are judged together. Each question gets an equal share of the chance of error, and divides it among its
claims, so that all of the task's verdicts hold at once at the level of the intervals.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.costs import FREE_VERIFIER
from steinerscale.analysis.task_ways import (
    BudgetChoice,
    Margin,
    Rival,
    TaskWays,
    aggregated,
    margins,
    smallest_margin,
    verified_curves,
)
from steinerscale.analysis.ways import Way, join_notes
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Floats, ratio
from steinerscale.stats.intervals import clip_to_limits

NOT_MEASURED = "not_measured"
_NO_TEAM = "no team of two or more has answered nearly every item"
_TOLERANCE = 0.01
"""How far a size that suffices may fall short of the largest: in points of a share, or as a part of an error."""
_FEWEST_FOR_A_SIZE = 4
_LEAST_GAP, _NEAR_PERFECT = 0.01, 0.05
"""A team has no cap if it misses under the first share of the items, and surely under the second."""
_FEW_ANSWERS = 10
"""If a cell's replies hold no more different answers than this, a guess is often right."""


@dataclass(frozen=True)
class Claim:
    cell: Cell
    question: Literal["helps", "size", "protocol", "budget", "cap"]
    against: str | None
    way: Way | None
    rivals: Sequence[Rival] = ()
    """What the way must beat. A claim that has none is not measured, unless it is a size or a cap."""
    note: str | None = None
    options: int = 1
    """How many ways this one was picked from."""
    budget: float | None = None
    voters: float | None = None
    """Against a vote of equal cost, the size that this cost buys."""
    verdict: str = NOT_MEASURED
    baseline: Way | None = None
    metric: str | None = None
    estimate: Estimate | None = None
    statistic: Statistic | None = None
    """The `metric`, if it is none of the way's own."""


def claims(ways: TaskWays, choices: Sequence[BudgetChoice]) -> Iterator[Claim]:
    """Every claim about a task's real cells, or about its simulated ones."""
    teams = {cell: _largest_team(ways, cell) for cell in ways.cells if cell.first_replies}
    asked = [_helps(ways, cell, team) for cell, team in teams.items()]
    for cell in teams:
        asked += _protocols(ways, cell)
        if cell.mixed:
            for way in cell.first.ways.values():
                asked.append(_at_equal_cost(ways, Claim(cell, "budget", "equal_cost", way)))
    asked = [_unless_withheld(claim) for claim in (*asked, *map(_budget, choices))]
    counts = Counter(claim.question for claim in asked if claim.rivals)
    counts["size"], counts["cap"] = len(ways.votes), len(teams)
    questions = sum(count > 0 for count in counts.values())
    among = {question: count * questions for question, count in counts.items()}
    for claim in asked:
        judged = _judged(claim, among[claim.question]) if claim.rivals else claim
        # That dearer rounds beat round 1 says little. That they lose to it says much, as does a curve that turns down.
        if claim.against not in ("round_1", "peak") or judged.verdict == "worse":
            yield judged
    for cell, team in teams.items():
        if cell.no_verdict or team is None or team.n < 2:
            yield Claim(cell, "size", "largest", None, note=cell.no_verdict or _NO_TEAM)
            yield Claim(cell, "cap", None, None, note=cell.no_verdict or _NO_TEAM)
        else:
            yield _size(ways, team, among["size"])
            yield _cap(team, among["cap"])


def _unless_withheld(claim: Claim) -> Claim:
    involved = [claim.cell, *(baseline.cell for rival in claim.rivals for baseline in rival)]
    reason = next((cell.no_verdict for cell in involved if cell.first_replies and cell.no_verdict), None)
    return replace(claim, rivals=(), note=reason, voters=None) if reason else claim


def _judged(claim: Claim, among: int) -> Claim:
    assert claim.way
    margin = smallest_margin(claim.way, claim.rivals, among * claim.options)
    verdict = "not_shown"
    if math.isnan(margin.estimate.low):
        verdict = NOT_MEASURED
    elif margin.estimate.low > 0:
        verdict = "better"
    elif margin.estimate.high < 0:
        verdict = "worse"
    return _with_margin(claim, margin, verdict, claim.cell.task.score)


def _with_margin(claim: Claim, margin: Margin, verdict: str, metric: str) -> Claim:
    way, baseline, estimate = margin
    short_pools = next((side.note for side in (baseline, way) if side.source == "partial"), None)
    note = join_notes(estimate.note, claim.note, short_pools)
    return replace(claim, way=way, baseline=baseline, estimate=estimate, verdict=verdict, metric=metric, note=note)


def _largest_team(ways: TaskWays, cell: Cell) -> Way | None:
    sizes = {n: way for n, way in ways.votes.get(cell, {}).items() if n <= cell.wanted_size} or cell.first.ways
    return sizes[max(sizes)] if sizes else None


def _helps(ways: TaskWays, cell: Cell, team: Way | None) -> Claim:
    """The largest team against one agent. A mix must beat each of its members."""
    claim = Claim(cell, "helps", "one_agent", team)
    if team is None or team.n < 2:
        return replace(claim, note=_NO_TEAM)
    if team.n == 2 and cell.task.score == "plurality":
        return replace(claim, note="two agents can only agree or tie")
    if cell in ways.votes:
        return replace(claim, rivals=[[ways.votes[cell][1]]])
    alone, solos = list(cell.members), ways.member_cells(team)
    if cell.mixed and all(solo and (solo.items >= team.items).all() for solo in solos):
        # A member then has the score that its own row shows.
        alone = [ways.votes[solo][1] for solo in solos if solo]
    return replace(claim, rivals=[[member] for member in alone], note=cell.first.note)


def _protocols(ways: TaskWays, cell: Cell) -> Iterator[Claim]:
    """Each protocol, judge and aggregator at each size is a candidate of its own."""
    controls = list(filter(cell.is_control, cell.observed))
    last = {stage.protocol: curve for stage, curve in cell.observed.items() if stage not in controls and curve.ways}
    candidates = [way for protocol, curve in last.items() if protocol for way in curve.ways.values()]
    candidates += [*cell.judged, *cell.chains]
    in_teams = {way.method for way in candidates if way.n > 1}
    for way in candidates:
        if way.n == 1 and way.method in in_teams:
            continue
        yield _at_equal_cost(ways, Claim(cell, "protocol", "equal_cost", way))
        for control in controls:
            if not way.selector and control.round == way.stage.round and (baseline := cell.way(control, way.n)):
                yield Claim(cell, "protocol", "control", way, [[baseline]])
        if first := cell.as_run.get(FIRST, {}).get(way.n):
            yield Claim(cell, "protocol", "round_1", way, [[first]])
    # All sizes of a pool say much the same, so only those that were run and the largest are judged.
    for way in aggregated(cell):
        if way.n > 1 and way.n in (*cell.sizes, cell.largest_pooled) and not way.verifier:
            yield _on_same_replies(way, None if way.cost.whole else "the cost of the scores is not in the log")
    for curve in verified_curves(cell):
        yield from _verifier(ways, curve)


def _on_same_replies(way: Way, note: str | None) -> Claim:
    plain = way.cell.pooled if way.cell.pool else way.cell.first
    return Claim(way.cell, "protocol", "same_replies", way, [[plain.ways[way.n]]], note)


def _verifier(ways: TaskWays, curve: Sequence[Way]) -> Iterator[Claim]:
    """One rule on a verifier's scores, against the vote of equal cost or, if no size has one, of the same replies."""
    cell, largest = curve[0].cell, curve[-1]
    note = FREE_VERIFIER if largest.verifier and not largest.verifier.model else None
    candidates = ways.telling_sizes(curve)
    at_equal_cost = [_at_equal_cost(ways, Claim(cell, "protocol", "equal_cost", way, note=note)) for way in candidates]
    yield from at_equal_cost
    if not any(claim.rivals for claim in at_equal_cost):
        yield from (_on_same_replies(way, "the verifier's cost is not counted") for way in candidates)
    peak = max(curve, key=lambda way: way.score.value)
    if peak is not largest:
        yield Claim(cell, "protocol", "peak", largest, [[peak]], options=len(curve) - 1)


def _at_equal_cost(ways: TaskWays, claim: Claim) -> Claim:
    """The claim with its rivals: the vote of its own model that costs as much, or that of each member of its mix."""
    assert claim.way
    cells = ways.member_cells(claim.way) if claim.cell.mixed else [claim.cell]
    if not all(cells):
        return replace(claim, note="some of its members have not answered alone")
    votes = [ways.equal_vote(claim.way, cell) for cell in cells if cell]
    votes = [vote for vote in votes if not vote.too_dear] or votes
    voters = float(np.max([vote.voters for vote in votes]))
    if lacking := next((vote.lacking for vote in votes if vote.lacking), None):
        return replace(claim, note=lacking, voters=voters)
    return replace(claim, rivals=[vote.nearest for vote in votes], voters=voters)


def _budget(choice: BudgetChoice) -> Claim:
    cell = (choice.way or choice.group.ways[0]).cell
    rivals = [] if choice.lacking else [[vote] for vote in choice.votes]
    note = join_notes(choice.lacking, choice.group.note)
    return Claim(cell, "budget", "plain_vote", choice.way, rivals, note, choice.options, choice.budget)


def _size(ways: TaskWays, largest: Way, among: int) -> Claim:
    """The smallest team that is shown to come within the tolerance of the largest, by the rule of the forecast."""
    cell, claim = largest.cell, Claim(largest.cell, "size", "largest", None)
    if cell not in ways.votes:
        return replace(claim, note=cell.no_pool)
    if largest.n < _FEWEST_FOR_A_SIZE:
        return replace(claim, note=f"it takes {_FEWEST_FOR_A_SIZE} or more replies to nearly every item")
    metric = cell.task.type.error or cell.task.score
    smaller = [way for n, way in ways.votes[cell].items() if n < largest.n]
    behind = {margin.way.n: margin for margin in margins([(way, largest) for way in smaller], among, metric)}
    shortfalls = {n: margin.estimate for n, margin in behind.items()}
    if cell.task.type.error:
        tolerance = _TOLERANCE * largest.point[metric].value
    else:
        shortfalls = {n: lead.negated() for n, lead in shortfalls.items()}
        tolerance = _TOLERANCE
    enough = stats.sufficient_size([*behind, largest.n], list(shortfalls.values()), tolerance)
    # Near its end any curve is flat, so a size counts only if the curve goes on to twice that size.
    half = max(n for n in behind if 2 * n <= largest.n)
    if (needed := max(enough, cell.forecast_enough)) <= half:
        return _with_margin(claim, behind[min(n for n in behind if n >= needed)], "suffices", metric)
    if enough <= half:
        claim = replace(claim, note="the forecast does not show that the curve stays flat beyond the pools")
    return _with_margin(claim, behind[half], "rising" if shortfalls[half].low > tolerance else "not_shown", metric)


def _cap(team: Way, among: int) -> Claim:
    """What holds a round-1 team below a perfect score. A cause is named only if the items show it."""
    cell, task = team.cell, team.cell.task

    def shown(statistic: Statistic) -> Estimate:
        return task.estimate([statistic], among)[0]

    def cap(verdict: str, metric: str, note: str | None = None) -> Claim:
        estimate = clip_to_limits(shown(team.point[metric]), -1, 1)
        return Claim(cell, "cap", None, team, note=note, verdict=verdict, metric=metric, estimate=estimate)

    if 1 - team.score.value < _LEAST_GAP:
        if shown(team.score).low >= 1 - _NEAR_PERFECT:
            return cap("none", task.score)
        return cap("not_shown", task.score, "the team misses next to nothing, on too few items to be sure")
    if task.type.error and cell.pool:
        share = cell.pool.decompose(task.options.clip).bias_share()
        return _bias_or_noise(team, share, shown(share))
    potential, score = task.type.potential, team.score.columns[0]
    reach = np.maximum(team.point[potential].columns[0], score)
    unfound, lost = stats.share(1 - reach), stats.share(reach - score)
    loss = "process_loss" if "process_loss" in team.point else potential
    lead = shown(unfound - lost)
    if lead.low > 0:
        return cap("members", potential)
    beyond_guessing = _beyond_guessing(cell) if lost.value >= _LEAST_GAP else None
    if beyond_guessing and not shown(beyond_guessing).low > 0:
        return cap("not_shown", potential, "a member who was right may only have guessed")
    if lead.high < 0:
        return cap("combining", loss)
    return cap("both" if min(shown(unfound).low, shown(lost).low) > _LEAST_GAP else "not_shown", loss)


def _bias_or_noise(team: Way, share: Statistic, found: Estimate) -> Claim:
    """The cap of an average is the greater part of its squared error. `share` is that of the bias in one agent's."""

    def in_team(of_one: Floats) -> Floats:
        """B² / (B² + σ²/N), from B² / (B² + σ²)."""
        of_one = np.clip(of_one, 0, 1)
        return of_one / (of_one + (1 - of_one) / team.n)

    value, low, high = in_team(np.array(found[:3])).tolist()
    verdict = "not_shown"
    if low > 0.5:
        verdict = "bias"
    elif high < 0.5:
        verdict = "noise"
    claim = Claim(team.cell, "cap", None, team, note=found.note, verdict=verdict, metric="team_bias_share")
    return replace(claim, estimate=found._replace(value=value, low=low, high=high), statistic=share.through(in_team))


def _beyond_guessing(cell: Cell) -> Statistic | None:
    """What is above zero if the right answers that a vote loses are more than guesses. None where nobody can guess."""
    pool = cell.first_replies
    if not pool or cell.task.score != "plurality":
        return None
    if cell.task.multiple_choice:
        # Where the commonest answer is wrong: the right option's share of the replies, minus the mean losing option's.
        options = np.array([len(item.choices or "ABCD") for item in cell.task.by_id.values()])
        counts, credit, _ = pool.tally()
        mean_loser = (counts.sum(axis=1) - counts.max(axis=1)) / np.maximum(options - 1, 1)
        lost = 1 - stats.modal_limit(counts, credit, pool.abstentions)  # A tie is lost as often as it is wrong.
        return stats.mean(lost * ratio((counts * credit).sum(axis=1) - mean_loser, pool.sizes), "share_difference")
    answers = len(np.unique(pool.answer[pool.answer != stats.ABSTAINS]))
    if answers > _FEW_ANSWERS:
        return None
    # With so few answers on offer, any accuracy that differs from chance shows that the model tells them apart.
    above_chance = ratio(pool.credit_sums, pool.sizes - pool.abstentions) - 1 / max(answers, 1)
    return stats.mean(above_chance * np.sign(np.nanmean(above_chance)), "share_difference")
