"""A task, a team and a condition, with the ways of answering that its replies give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steinerscale.analysis.aggregators import Selections, selections
from steinerscale.analysis.cell.chains import chain_ways
from steinerscale.analysis.cell.grading_checks import NEEDS_GRADER, NO_VOTE, grading_checks, replies_never_match
from steinerscale.analysis.cell.members import PREDICTED_MSE, team_scores
from steinerscale.analysis.cell.pool import EXACT_UP_TO, USUAL_LARGEST_N, Pool, curve_sizes, pooled_scores
from steinerscale.analysis.cell.replies import FIRST, GroupReplies, Stage, read_group
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.costs import Meter
from steinerscale.analysis.mixes import members_alone
from steinerscale.analysis.ways import JUDGE, Curve, Way, common_items, join_notes, pair, side_by_side
from steinerscale.core import Role, TurnPlan
from steinerscale.logs.reading import Group, Log
from steinerscale.settings import ConditionSetting, ProtocolSetting, seat_variables
from steinerscale.stats.arrays import Bools

_MIXED = "a mixed team has no pool"
PERSONAS_DIFFER = "members with different personas are not samples of one prompt, so they have no pool"
SEATS_DIFFER = "a prompt that reads `agent` or `team_size` differs from seat to seat, so its replies have no pool"
_LINKED = "pools differ in size with their accuracy, so this may be biased: see scaling_bounds"
_MOST_SHORT = 0.05
"""The share of the items that may have fewer replies than a `partial` vote has members."""


class Cell:
    """`replies`, `turns` and `meter` last until `release`. The ways and the pool stay, for the tables between cells."""

    def __init__(self, task: AnalyzedTask, read: GroupReplies, condition_id: str) -> None:
        team, condition = read.group.team, read.settings[condition_id]
        assert isinstance(condition, ConditionSetting)
        self.task, self.team, self.condition, self.settings = task, team, condition, read.settings
        self.mixed, self.simulated = team.mixed, team.simulated
        self.replies, self.turns = replies, turns = read.replies, read.conditions[condition_id]
        self.sizes = list(turns.of(FIRST))
        """The sizes of the complete round-1 teams."""
        templates = [member.template or condition.template or {} for member in team.members]
        self.reads_seat = seat_variables({source for template in templates for source in template.values()})
        """Which of `agent` and `team_size` its round-1 prompts read."""
        self.no_pool: str | None = None
        """Why its members are not exchangeable, if they are not. Nothing is then pooled, predicted or forecast."""
        if self.mixed:
            self.no_pool = _MIXED
        elif self.reads_seat:
            self.no_pool = SEATS_DIFFER
        elif len(set(condition.personas)) > 1:
            self.no_pool = PERSONAS_DIFFER

        self.first_replies: Pool | None = None
        """Every round-1 reply. Without a pool they give the mean member, but must not be subsampled."""
        if self.sizes or turns.samples:
            may_share = team.imported and not self.mixed
            self.first_replies = Pool.of(turns.first_round, replies, task.items, may_share=may_share)
        self.pool = None if self.no_pool else self.first_replies
        self.items: Bools = self.first_replies.sizes > 0 if self.first_replies else np.zeros(task.items, bool)
        """The items with a round-1 reply."""
        if self.reads_seat and self.sizes:
            # Other sizes were asked other prompts, so no mean runs over sizes.
            self.first_replies = Pool.of([turns.of(FIRST)[max(self.sizes)]], replies, task.items)
        self.wanted_size = task.options.max_n or max([USUAL_LARGEST_N, *self.sizes])
        """Where the pooled curve would stop if every pool were large enough."""
        if turns.samples and self.pool and not task.options.max_n:
            self.wanted_size = max(self.wanted_size, int(self.pool.sizes.max()))
        self.largest_pooled = min(self.wanted_size, self.pool.smallest) if self.pool else 0
        """Where the pooled curve does stop."""
        self.forecast_enough: float = 1
        """No smaller team may be said to suffice, since the forecast does not. The forecast sets it."""

        self.grading_checks = grading_checks(replies, self.first_replies, task) if self.first_replies else {}
        self.grading_fault = join_notes(*(check.note for check in self.grading_checks.values()))
        self.vote_fault = None if self.grading_fault == NEEDS_GRADER else self.grading_fault
        """Why its votes mean little, though its grades are sound."""
        self.meter = Meter(self)
        self.vote_costs = self.meter.of_pool(self.pool.item, self.pool.rows) if self.pool else None

    def release(self) -> None:
        """Drop what is as large as the log. Of `chains`, `selections` and `members`, only those already made stay."""
        _ = self.rounds, self.judged
        for name in ("replies", "turns", "meter", "largest_teams", "predicted"):
            vars(self).pop(name, None)

    def discard(self) -> None:
        """Free the ways and the pool now. The ways refer back to the cell, so they would wait for the collector."""
        for name in vars(self).keys() - {"task", "team", "condition", "settings", "mixed", "simulated", "vote_fault"}:
            del vars(self)[name]

    @property
    def keys(self) -> dict[str, Any]:
        """The columns that name the cell in a table."""
        labels = {"task": self.task.name, "team": self.team.label, "condition": self.condition.label}
        return labels | {"simulated": self.simulated}

    def seed(self, purpose: str) -> list[int]:
        return self.task.seed(self.team.id, self.condition.id, purpose)

    def protocol(self, label: str | None) -> ProtocolSetting | None:
        for setting in self.settings.values():
            if isinstance(setting, ProtocolSetting) and setting.label == label:
                return setting
        return None

    def is_control(self, stage: Stage) -> bool:
        protocol = self.protocol(stage.protocol)
        return protocol is not None and protocol.is_control

    def turns_to(self, stage: Stage, role: Role) -> list[tuple[Stage, Role]]:
        """The turns that lead up to this one from round 1, and then itself. The cell may lack some of its members'."""
        protocol, label = self.protocol(stage.protocol), stage.protocol
        plans = [TurnPlan(round) for round in range(1, stage.round)]
        if protocol and isinstance(followed := self.settings.get(protocol.follows or ""), ProtocolSetting):
            label, plans = followed.label, [*followed.turns_before(stage.round - 1, "member"), plans[-1]]
        elif protocol and not protocol.follows:
            plans = protocol.turns_before(stage.round, role)
        turns = dict.fromkeys((Stage(label, plan.round) if plan.round > 1 else FIRST, plan.role) for plan in plans)
        taken = [(earlier, who) for earlier, who in turns if who == "member" or self.turns.of(earlier, who)]
        return [*taken, (stage, role)]

    @cached_property
    def no_verdict(self) -> str | None:
        """Why the team's score would not be what a verdict takes it for."""
        if self.task.note:
            return f"no verdict, since the task is {self.task.note}"
        if self.task.score != "plurality" or not self.first_replies:
            return None
        return self.grading_fault or (NO_VOTE if replies_never_match(self.first_replies) else None)

    # The teams as they were run.

    @cached_property
    def as_run(self) -> dict[Stage, dict[int, Way]]:
        """By stage and size, the members' own answer in every complete team, where that is a result."""
        found = {}
        for stage, by_size in self.turns.teams.items():
            protocol = self.protocol(stage.protocol)
            sizes = by_size if protocol is None or protocol.members_vote else {}
            found[stage] = {n: self._run_way(stage, "member", n) for n in sizes}
        return found

    @cached_property
    def judged(self) -> list[Way]:
        """Each judge's verdicts, by size. A judge outlasts a protocol that its study drops, and is then no result."""
        return [
            self._run_way(stage, "judge", n)
            for stage, by_size in self.turns.judges.items()
            for n in by_size
            if all(n in self.turns.of(*turn) for turn in self.turns_to(stage, "judge"))
        ]

    def _run_way(self, stage: Stage, role: Role, n: int) -> Way:
        teams, selector = self.turns.of(stage, role)[n], JUDGE if role == "judge" else None
        scores, cost = team_scores(teams.rows, self.replies, self.task), self.meter.of_teams(stage, role, n)
        return Way(self, stage, n, "observed", scores, cost, teams.covers(self.task.items), teams, selector)

    @cached_property
    def chains(self) -> list[Way]:
        return list(chain_ways(self))

    @cached_property
    def selections(self) -> Selections:
        return selections(self)

    @cached_property
    def members(self) -> dict[Way, int]:
        return members_alone(self)

    @cached_property
    def observed(self) -> dict[Stage, Curve]:
        """Each stage's curve on its own items, for paired comparisons. `rounds` has them for showing side by side."""
        curves = {}
        for stage, ways in self.as_run.items():
            typical = self._are_typical if stage == FIRST else None
            curve = side_by_side(ways, self.items, "which lack a complete team of some size", typical)
            curves[stage] = self._with_mse_on_same_items(curve)
        return curves

    @property
    def first(self) -> Curve:
        """The observed curve of round 1."""
        return self.observed.get(FIRST, Curve())

    @cached_property
    def rounds(self) -> dict[Stage, Curve]:
        """The observed curves over the same teams, so that two rounds differ only by what their members did."""
        curves = {stage: curve for stage, curve in self.observed.items() if curve.ways}
        if not curves:
            return {}
        earliest = next(iter(curves.values()))
        stages, keep = common_items({stage: curve.items for stage, curve in curves.items()}, earliest.items)
        ways = {stage: dict(curve.ways) for stage, curve in curves.items() if stage in stages}
        if FIRST in ways:
            # Later rounds need round 1 beside them, even at a size that it would have left out on its own.
            sizes = set().union(*ways.values()) & self.as_run[FIRST].keys()
            ways[FIRST] = {n: ways[FIRST].get(n, self.as_run[FIRST][n]) for n in sorted(sizes)}
        paired = pair(*(way.on(keep) for by_size in ways.values() for way in by_size.values()))
        if not paired[0].items.any():
            return {}
        total = int(earliest.items.sum()) + earliest.items_left_out
        lost, note = total - int(paired[0].items.sum()), earliest.note
        if lost > earliest.items_left_out:
            note = f"leaves out {lost:,} of {total:,} items, so that every round is over the same"
        found = {}
        for stage in ways:
            curve = Curve({way.n: way for way in paired if way.stage == stage}, lost, curves[stage].left_out, note)
            found[stage] = self._with_mse_on_same_items(curve)
        return found

    @property
    def last_rounds(self) -> list[Stage]:
        """The last round of each protocol whose members vote."""
        last = {stage.protocol: stage for stage in sorted(self.rounds, key=lambda stage: stage.round)}
        return [stage for stage in last.values() if stage != FIRST]

    def way(self, stage: Stage, n: int) -> Way | None:
        """The teams of `n` as they were run or else, in round 1, as pooled."""
        if stage in self.observed and n in self.observed[stage].ways:
            return self.observed[stage].ways[n]
        return self.pooled.ways.get(n) if stage == FIRST else None

    def _are_typical(self, keep: Bools) -> bool:
        """Whether nothing shows these items to be easier or harder than the cell's others."""
        return not (self.first_replies and self.first_replies.goes_with_accuracy(keep, self.seed("link")))

    def _with_mse_on_same_items(self, curve: Curve) -> Curve:
        """Items that abstain at small sizes are often the worst, and would make this error rise with N."""
        ways = list(curve.ways.values())
        if not ways or PREDICTED_MSE not in ways[0].scores:
            return curve
        keep = np.logical_and.reduce([way.point[PREDICTED_MSE].present for way in ways])
        if ways[0].stage == FIRST and (largest := self._pool_of_largest(curve)):
            keep &= largest.sizes - largest.abstentions > 1
        return replace(curve, ways={way.n: way.with_metric_on(PREDICTED_MSE, keep) for way in ways})

    # Teams drawn from the pool, and the paper's model of them.

    @cached_property
    def pool_size_link(self) -> float | None:
        """The correlation over items of the pool's size with its accuracy, if that is beyond chance."""
        if not (self.pool and self.pool.goes_with_accuracy(self.pool.sizes, self.seed("link"))):
            return None
        return float(np.corrcoef(self.pool.sizes[self.items], self.pool.accuracy[self.items])[0, 1])

    @cached_property
    def pooled(self) -> Curve:
        return self.drawn_from(self.pool, curve_sizes(self.largest_pooled, self.first.ways)) if self.pool else Curve()

    def votes_up_to(self, size: float) -> dict[int, Way]:
        """The pooled curve, continued until it reaches this size, as far as nearly every item has the replies.

        A dear protocol is set against a vote larger than any team, and one short pool must not end every comparison.
        """
        assert self.pool
        nearly_all = int(np.quantile(self.pool.sizes[self.items], _MOST_SHORT, method="higher"))
        reach = min(nearly_all, self.task.options.max_n or nearly_all)
        sizes = curve_sizes(reach, [*self.first.ways, self.wanted_size])
        last = min((n for n in sizes if n >= max(size, self.wanted_size)), default=reach)
        further = [n for n in sizes if self.largest_pooled < n <= last]
        return self.pooled.ways | (self.drawn_from(self.pool, further).ways if further else {})

    def drawn_from(self, pool: Pool, sizes: Sequence[int]) -> Curve:
        """Votes of these sizes among the replies of the cell's pool, or of a part of it."""
        assert self.vote_costs
        by_size, method = pooled_scores(pool, sizes, self.task, self.seed("subsets"))
        items, ways = pool.sizes > 0, {}
        for n, scores in by_size.items():
            ways[n] = Way(self, FIRST, n, "pooled", scores, self.vote_costs.of_team(n), items)
            if (short := items & (pool.sizes < n)).any():
                note = f"{short.sum():,} of {items.sum():,} items have fewer than {n} replies, and use them all"
                ways[n] = replace(ways[n], source="partial", short=short, note=note)
        return Curve(ways, note=join_notes(method, _LINKED if self.pool_size_link else None))

    @cached_property
    def largest_teams(self) -> Pool | None:
        """The replies of the largest round-1 teams, on which the paper's model is fitted."""
        return self._pool_of_largest(self.first)

    def _pool_of_largest(self, curve: Curve) -> Pool | None:
        largest = max(curve.ways, default=0)
        if self.no_pool or largest < 2:
            return None
        return Pool.of([self.turns.of(FIRST)[largest]], self.replies, self.task.items)

    @cached_property
    def predicted(self) -> Curve:
        """Members as independent draws given the item, with each item's shares taken from `largest_teams`."""
        fit, theory = self.largest_teams, self.task.type.theory
        if not (fit and theory and self.vote_costs):
            return Curve()
        largest = self.first.ways[max(self.first.ways)]
        run = [n for n in self.first.ways if n <= EXACT_UP_TO]
        sizes = sorted({*range(1, min(largest.n, USUAL_LARGEST_N) + 1), *run})
        counted, ways = fit.best_and_worst(sizes), {}
        for n, modelled in theory.predicted_metrics(fit, sizes, self.task).items():
            way = Way(self, FIRST, n, "predicted", counted[n] | modelled, self.vote_costs.of_team(n), largest.items)
            if PREDICTED_MSE in modelled:
                way = way.with_metric_on(PREDICTED_MSE, largest.point[PREDICTED_MSE].present)
            ways[n] = way
        return Curve(ways, note=self.first.note)


def cells_of(read: GroupReplies, task: AnalyzedTask) -> list[Cell]:
    """A group's cells, in the order of their conditions' labels."""
    return [Cell(task, read, condition_id) for condition_id in read.conditions]


def read_cells(log: Log, group: Group, task: AnalyzedTask) -> list[Cell]:
    return cells_of(read_group(log, group, task), task)
