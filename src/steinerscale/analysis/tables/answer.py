"""The tables between all of a task's ways: `ways` lists them, `answer` judges them, and five set them against costs."""

import math
import zlib
from collections.abc import Collection, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.claims import Claim, claims
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import own_sampling, settings_but
from steinerscale.analysis.results import CELL, ESTIMATE, Table, item_set
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent, pick
from steinerscale.analysis.tables.mixes import MIXES, SYNTHETIC_MIXES, add_drawn_mix, add_run_mix
from steinerscale.analysis.task_ways import (
    FEWEST_ITEMS,
    BudgetChoice,
    CostGroup,
    EqualVote,
    TaskWays,
    budget_choices,
    smallest_margin,
    verified_curves,
)
from steinerscale.analysis.ways import (
    JUDGE,
    STEPS,
    Way,
    common_unit,
    cost_notes,
    costs_compare,
    join_notes,
    team_difference,
)
from steinerscale.stats import Estimate
from steinerscale.stats.choosing import on_frontier
from steinerscale.stats.intervals import clip_to_limits

_WAY = ("protocol", "round", "selector", "verifier", "n")
WAYS = Table("ways", ("task", "way", "team", "condition", *_WAY, "source", "cost", "unit"), "a complete team")
ANSWER = Table(
    "answer",
    (*CELL, "question", "against", "verdict", "way", "baseline", *_WAY, "budget", "voters"),
    "a complete round-1 team",
    (*ESTIMATE, "cost", "baseline_cost", "unit"),
)
FRONTIER = Table("frontier", (*CELL, *_WAY, "source", "unit", "spent", "on_frontier", "among"), "token counts")
BEST_CHOICE = Table(
    "best_choice",
    ("task", "unit", "budget", "choice", "spent", "vote", "vote_spent", "among"),
    f"token counts, and two or more ways of answering {FEWEST_ITEMS} shared items",
)
EQUAL_COST = Table(
    "equal_cost", (*CELL, *_WAY, "unit"), "token counts, and one model's later rounds, judge or verifier", averaged=True
)
EQUAL_COST_TEAMS = Table(
    "equal_cost_teams",
    (*CELL, *_WAY, "unit", "baseline_team", "baseline"),
    "token counts, and a mix with its members' own teams, models with prices or a sweep of `max_tokens`",
)
COST = Table("cost", (*CELL, "protocol", "round", "n", "source", "budget", "counted", "spent"), "token counts")


@ANALYSES.register
class AnswerAnalysis(Analysis):
    name = "answer"
    tables = (ANSWER, WAYS, FRONTIER, BEST_CHOICE, EQUAL_COST, EQUAL_COST_TEAMS, COST, MIXES, SYNTHETIC_MIXES)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        _ = cell.chains, cell.selections, cell.members  # The cell keeps these, but can make them only now.

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        for simulated in (False, True):
            if own := [cell for cell in cells if cell.simulated == simulated]:
                _add_ways(TaskWays(own), builder)


def _add_ways(ways: TaskWays, builder: TableBuilder) -> None:
    listing = _WayListing(builder)
    for cell in ways.cells:
        as_run = [way for curve in cell.observed.values() for way in curve.ways.values()]
        for way in (*ways.votes.get(cell, {}).values(), *as_run, *cell.judged, *cell.chains, *cell.selections.ways):
            listing.add(way)
        add_token_costs(ways, cell, builder)
        if cell.mixed and cell.members:
            add_run_mix(cell, ways.cells, builder)
    for mix in ways.drawn:
        listing.add(mix)
        add_drawn_mix(mix, builder)
    groups = list(ways.cost_groups())
    choices = [choice for group in groups for choice in budget_choices(ways, group)]
    _add_frontier(ways, groups, builder)
    _add_equal_costs(ways, builder)
    for choice in choices:
        _add_best_choice(choice, builder)
    for claim in claims(ways, choices):
        _add_claim(claim, listing, builder)


class _WayListing:
    """Writes the table `ways`."""

    def __init__(self, builder: TableBuilder) -> None:
        self._builder = builder
        self._checksums: dict[str, int] = {}
        """By id, a checksum of the way's scores."""

    def add(self, way: Way, further: Metrics | None = None) -> str:
        """Give a way its rows, unless it has them, and any `further` ones. Returns its id."""
        task, metrics = way.cell.task, further or {}
        place = task.name, way.team, way.cell.condition.label, way.stage.protocol, f"round {way.stage.round}"
        id = " | ".join(filter(None, [*place, way.selector, way.keys["verifier"], f"n={way.n}", way.source]))
        checksum = zlib.crc32(way.score.columns[0].tobytes())
        if self._checksums.get(id, checksum) != checksum:
            id += f" | {checksum:08x}"  # The same way over fewer items or teams, as a claim pairs it.
        if id not in self._checksums:
            self._checksums[id] = checksum
            names = task.targets if way.selector else (*task.targets, "pass", task.type.potential, "process_loss")
            metrics = pick(way.point, names) | metrics
        unit = common_unit([way]) if way.cost.whole else None
        self._builder.add_way(WAYS, way, metrics, way.note, way=id, cost=way.spent[unit] if unit else None, unit=unit)
        return id


def _add_claim(claim: Claim, listing: _WayListing, builder: TableBuilder) -> None:
    way, baseline, metric = claim.way, claim.baseline, claim.metric or claim.cell.task.score
    row = claim.cell.keys | (claim.estimate or Estimate(math.nan))._asdict()
    row |= {name: getattr(claim, name) for name in ("question", "against", "verdict", "budget", "voters", "note")}
    if way:
        row |= way.keys | {"item_set": item_set(way.items) if claim.estimate else None}
        row["way"] = listing.add(way, {metric: claim.statistic} if claim.statistic else None)
        row["baseline"] = listing.add(baseline) if baseline else None
        if unit := common_unit([way, baseline or way]):
            row |= {"unit": unit, "cost": way.spent[unit] if way.cost.whole else None}
            row["baseline_cost"] = baseline.spent[unit] if baseline else None
    builder.record(ANSWER, metric=metric, **row)


def _add_frontier(ways: TaskWays, groups: Sequence[CostGroup], builder: TableBuilder) -> None:
    metric = ways.task.score
    for group in groups:
        spent = np.array([way.spent[group.unit] for way in group.ways])
        best = on_frontier(spent, np.array([way.score.value for way in group.ways]))
        best &= costs_compare(group.ways, group.unit)
        for way, cost, is_best in zip(group.ways, spent, best.tolist(), strict=True):
            keys = {"unit": group.unit, "spent": cost, "on_frontier": is_best, "among": group.label}
            builder.add_way(FRONTIER, way, {metric: way.score}, join_notes(group.note, way.note), **keys)
    placed = {way for group in groups for way in group.originals}
    for way in ways.usable:
        if groups and way not in placed:
            cause = "too few of the others' items" if common_unit([way]) else "no token counts"
            builder.add_way(FRONTIER, way, {metric: absent(f"left out, because it has {cause}")})


def _add_best_choice(choice: BudgetChoice, builder: TableBuilder) -> None:
    group, way = choice.group, choice.way
    keys: dict[str, Any] = {"unit": group.unit, "budget": choice.budget, "among": group.label}
    if way is None:
        builder.add(BEST_CHOICE, group.ways[0].cell, {"score": absent(str(choice.lacking))}, group.note, **keys)
        return
    keys |= {"choice": _describe(way, group), "spent": way.spent[group.unit]}
    (score,) = way.cell.task.estimate([way.score], choice.options)
    metrics: Metrics = {"score": clip_to_limits(score, 0, 1)}
    if choice.votes:
        _, vote, gain = smallest_margin(way, [[vote] for vote in choice.votes], choice.options)
        keys |= {"vote": _describe(vote, group), "vote_spent": vote.spent[group.unit]}
        metrics |= {"vote_score": vote.score, "gain": absent(choice.lacking) if choice.lacking else gain}
    builder.add(BEST_CHOICE, way.cell, metrics, group.note, **keys)


def _describe(way: Way, group: CostGroup) -> str:
    parts = [f"the mix {way.team} (N={way.n})" if way.mixed else f"{way.n} x {way.team}"]
    if way.stage != FIRST:
        parts.append(f"with {way.stage.protocol}")
    if way.stage != FIRST and not way.selector:
        parts.append(f"to round {way.stage.round}")
    if way.selector not in (None, JUDGE, STEPS):
        parts.append(f"by {way.selector}")
    if way.verifier:
        parts.append(f"of {way.verifier.label}")
    if len({other.cell.condition.id for other in group.ways}) > 1:
        parts.append(f"under {way.cell.condition.label}")
    return " ".join(parts)


def _add_equal_costs(ways: TaskWays, builder: TableBuilder) -> None:
    """Later rounds and judges against their own model's vote, and mixes and dear models against other models'."""
    costed = [way for way in ways.usable if common_unit([way])]
    verified = {way for cell in ways.cells for curve in verified_curves(cell) for way in ways.telling_sizes(curve)}
    for way in costed:
        if way.mixed:
            _add_mix(ways, way, builder)
        elif way.stage != FIRST or way in verified:
            vote = ways.equal_vote(way, way.cell)
            metrics = _against(way, vote) if way.cell.pool else {"gain": absent(str(vote.lacking))}
            builder.add_way(EQUAL_COST, way, metrics, _note(way, vote), unit=vote.unit or common_unit([way]))
    alone = [way for way in costed if way.is_plain_vote and way.source == "pooled" and way.n == 1]
    for dear, cheap in permutations(alone, 2):
        # One agent is set against a team, so a model that costs only a little more than another has no rival there.
        if _are_rivals(dear.cell, cheap.cell):
            vote = ways.equal_vote(dear, cheap.cell)
            if vote.voters >= 2:
                _add_between_teams(dear, vote, _against(dear, vote), builder)


def _add_mix(ways: TaskWays, mix: Way, builder: TableBuilder) -> None:
    members = ways.member_cells(mix)
    votes = [ways.equal_vote(mix, cell) for cell in members if cell]
    for vote in votes:
        _add_between_teams(mix, vote, _against(mix, vote), builder)
    rivals = [vote for vote in votes if not vote.too_dear]
    if rivals and all(members) and all(vote.nearest for vote in rivals):
        gains = [team_difference(mix.score, vote.score) for vote in rivals]
        best, margin = ways.task.smallest_margin(ways.task.estimate(gains), ways.task.score)
        items = item_set(gains[best].present)
        _add_between_teams(mix, rivals[best], {"gain_over_best_member": margin}, builder, item_set=items)


def _add_between_teams(way: Way, vote: EqualVote, metrics: Metrics, builder: TableBuilder, **keys: Any) -> None:
    keys |= {"unit": vote.unit, "baseline_team": vote.cell.team.label, "baseline": vote.cell.condition.label}
    builder.add_way(EQUAL_COST_TEAMS, way, metrics, _note(way, vote), **keys)


def _are_rivals(ours: Cell, theirs: Cell) -> bool:
    """Whether two cells differ only in their `max_tokens`, or only in their models."""
    if ours.team.id == theirs.team.id:
        return settings_but(ours, "max_tokens") == settings_but(theirs, "max_tokens")
    if own := own_sampling(ours) + own_sampling(theirs):  # A model can run at no other value of these.
        return settings_but(ours, *own) == settings_but(theirs, *own)
    return ours.condition.id == theirs.condition.id


def _against(way: Way, vote: EqualVote) -> Metrics:
    voters = absent(str(vote.lacking)) if math.isnan(vote.voters) else Estimate(vote.voters)
    if vote.lacking:
        return {"gain": absent(vote.lacking), "vote_score": absent(vote.lacking), "voters": voters}
    score, vote_score = way.score.where(vote.score.present), vote.score.where(way.items)
    return {"gain": team_difference(score, vote_score), "score": score, "vote_score": vote_score, "voters": voters}


def _note(way: Way, vote: EqualVote) -> str | None:
    if not (vote.nearest and vote.unit):
        return None
    return join_notes(*cost_notes([way, *vote.nearest], vote.unit), vote.nearest[-1].note)


def add_token_costs(ways: TaskWays, cell: Cell, builder: TableBuilder) -> None:
    """A cell's rounds beside its plain votes, in each way of counting tokens, over the items that the rounds share."""
    revised = next((curve for stage, curve in cell.rounds.items() if stage != FIRST), None)
    listed = [(way, curve.note) for curve in cell.rounds.values() for way in curve.ways.values()]
    votes = [(way.on(revised.items), revised.note) if revised else (way, None) for way in cell.pooled.ways.values()]
    # What a cache saves depends on the team that was run, so a pool has no cost in computed tokens.
    for unit, rows in (("output_tokens", votes + listed), ("tokens", votes + listed), ("computed_tokens", listed)):
        for way, note in rows:
            if math.isnan(way.spent[unit]):
                continue
            metrics: Metrics = {cell.task.score: way.score}
            if way.stage != FIRST and cell.pool and unit != "computed_tokens":
                metrics["gain_over_voting"] = _against(way, ways.equal_vote(way, cell, unit))["gain"]
            counted = "needed" if way.cost.as_read else "whole"
            builder.add_way(COST, way, metrics, note, budget=unit, counted=counted, spent=way.spent[unit])
