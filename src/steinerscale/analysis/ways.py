"""A way of answering, which is the unit of analysis, and the one rule by which ways are paired.

Teams as they were run, pools, judges, aggregators, chains and drawn mixes all produce ways. A table selects ways or
contrasts two, so it need not know where they came from.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Point, as_point
from steinerscale.analysis.cell.replies import FIRST, Stage, Teams
from steinerscale.analysis.costs import AS_READ, COUNTED, FREE_VERIFIER, UNITS, UNLIKE_TOKENS, Cost
from steinerscale.settings import ScorerSetting
from steinerscale.stats import Statistic
from steinerscale.stats.arrays import Bools, Floats

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell

Key = TypeVar("Key")

Source = Literal["observed", "pooled", "partial", "predicted", "drawn", "member"]
"""The teams as they were run; the subsets of a pool; the same, where a few items have fewer replies and vote with those
that they have; the paper's model; a mix drawn from several pools; one member's own replies within a team."""

JUDGE, STEPS = "judge", "steps"
"""The selectors that are no aggregator: a judge's verdict, and the last of a chain of votes."""

_KNOWN_ON = 0.9
"""The share of the items on which a cost must be known. A server may leave out a count now and then."""


@dataclass(frozen=True, eq=False)
class Way:
    cell: "Cell"
    stage: Stage
    n: int
    source: Source
    scores: Mapping[str, Floats]
    """Each metric's value for each of `teams`."""
    cost: Cost
    items: Bools
    """Which of the task's items it is over."""
    teams: Teams | None = None
    """None where its teams were not run, so that the scores and the cost are means for each of the task's items."""
    selector: str | None = None
    """What gives the team's answer, if not the task type's own rule: `JUDGE`, `STEPS` or an aggregator's name."""
    verifier: ScorerSetting | None = None
    """The verifier whose scores the `selector` reads."""
    label: str | None = None
    """The team's label, if it is not the cell's."""
    seats: tuple["Cell", ...] = ()
    """For a drawn mix, the cell of each member."""
    short: Bools | None = None
    """Where the source is `partial`, the items that have fewer than `n` replies."""
    note: str | None = None

    @property
    def team(self) -> str:
        return self.label or self.cell.team.label

    @property
    def keys(self) -> dict[str, Any]:
        """The columns that name it within its cell."""
        rule = {"selector": self.selector, "verifier": self.verifier and self.verifier.label}
        return {"team": self.team, **self.stage._asdict(), **rule, "n": self.n, "source": self.source}

    @property
    def method(self) -> tuple[object, ...]:
        """What is the same for the ways that differ only in the size and the source of their teams."""
        return self.cell, self.team, self.stage, self.selector, self.verifier and self.verifier.label

    @property
    def mixed(self) -> bool:
        return self.cell.mixed or self.source == "drawn"

    @property
    def is_plain_vote(self) -> bool:
        """Whether it is one model's round 1, under the task type's own rule."""
        return self.stage == FIRST and self.selector is None and not self.mixed

    @property
    def model_ids(self) -> frozenset[str]:
        """The ids of the models that wrote its replies. Two labels of one model have tokens of one kind."""
        return frozenset(self.cell.task.model_ids.get(label, label) for label in self.cost.models)

    @property
    def run_teams(self) -> Teams:
        """`teams`, of a way that is known to have been run."""
        assert self.teams
        return self.teams

    @property
    def run(self) -> "tuple[Cell, int] | None":
        """What is the same for all turns and rules of one set of teams. A chain starts afresh, and shares no reply."""
        return (self.cell, self.n) if self.teams and self.selector != STEPS else None

    def per_item(self, values: np.ndarray) -> Floats:
        """From a value for each team, the mean of each item's repeats. It is NaN outside the way's items."""
        if self.teams:
            values = stats.item_means(self.teams.item, values, len(self.items))
        return np.where(self.items, values, np.nan)

    @cached_property
    def point(self) -> Point:
        """Each metric as a statistic of the items."""
        return as_point({name: self.per_item(values) for name, values in self.scores.items()}, self.cell.task.type)

    @property
    def score(self) -> Statistic:
        return self.point[self.cell.task.score]

    def item_costs(self, unit: str) -> Floats:
        return self.per_item(self.cost.amounts[COUNTED.index(unit)])

    @cached_property
    def spent(self) -> dict[str, float]:
        """The mean cost of an item, in each unit. It is NaN where the log lacks a price or too many counts."""
        found = {}
        for unit in COUNTED:
            costs = self.item_costs(unit)
            known = costs[~np.isnan(costs)]
            found[unit] = float(known.mean()) if len(known) >= max(_KNOWN_ON * self.items.sum(), 1) else math.nan
        return found

    @property
    def token_unit(self) -> str:
        """`tokens`, or `output_tokens` where the log lacks those of prompts."""
        return "output_tokens" if math.isnan(self.spent["tokens"]) else "tokens"

    def token_count(self, per_item: Floats) -> stats.Estimate:
        """The mean of some counts in the `token_unit`, with a note on what they leave out."""
        if math.isnan(self.spent[self.token_unit]):
            return stats.Estimate(math.nan, items=0, note="the log lacks token counts")
        note = AS_READ if self.cost.as_read else None
        if self.token_unit == "output_tokens":
            note = "output tokens only, since the log lacks those of prompts"
        return stats.Estimate(stats.mean(per_item).value, items=int((~np.isnan(per_item)).sum()), note=note)

    def on(self, items: Bools) -> "Way":
        """The same way over only those of its items that are marked."""
        kept = self.items & items
        return self if kept.sum() == self.items.sum() else replace(self, items=kept)

    def with_metric_on(self, metric: str, items: Bools) -> "Way":
        """The same way, with one metric known on only the marked items."""
        if not (self.point[metric].present & ~items).any():
            return self
        kept = items[self.teams.item] if self.teams else items
        return replace(self, scores={**self.scores, metric: np.where(kept, self.scores[metric], np.nan)})

    def of_teams(self, teams: Teams) -> "Way":
        """The same way with only those of its teams that are among these."""
        positions, _ = self.run_teams.matching(teams)
        if len(positions) == len(self.run_teams.item):
            return self
        kept = self.run_teams.shared_with(teams)
        return replace(
            self,
            scores={name: values[positions] for name, values in self.scores.items()},
            cost=replace(self.cost, amounts=self.cost.amounts[:, positions]),
            items=self.items & kept.covers(len(self.items)),
            teams=kept,
        )


@dataclass(frozen=True)
class Paired(Generic[Key]):
    """Ways that can stand side by side, because they are over the same items and teams."""

    ways: dict[Key, Way] = field(default_factory=dict)
    items_left_out: int = 0
    left_out: tuple[Key, ...] = ()
    """The ways that had too few of the others' items."""
    note: str | None = None

    @property
    def items(self) -> Bools:
        """Which of the task's items the ways are over. There must be a way."""
        return next(iter(self.ways.values())).items


Curve = Paired[int]
"""Ways that differ only in the size of the team, by that size, ascending."""


def pair(*ways: Way) -> list[Way]:
    """The ways over the items that all have. Those that one set of teams gave are over the teams that all have.

    An unfinished run may lack some repeats of a later round, and round 1 must then lose them too.
    """
    shared: dict[object, Teams] = {}
    for way in ways:
        if way.run:
            shared[way.run] = shared.get(way.run, way.run_teams).shared_with(way.run_teams)
    narrowed = [way.of_teams(shared[way.run]) if way.run else way for way in ways]
    items = np.logical_and.reduce([way.items for way in narrowed])
    return [way.on(items) for way in narrowed]


def team_difference(ours: Statistic, theirs: Statistic) -> Statistic:
    """One score minus another, with an interval that allows for misses too rare to be among the items.

    Teams that are right on every item show no variance, and nor does a vote of nearly a whole pool. A vote from a deep
    pool, at 99.3%, varies smoothly. The plain interval of such a difference would look sure.
    """
    plain = ours - theirs
    return replace(plain, scale="team_difference") if plain.scale == "share_difference" else plain


def difference(way: Way, baseline: Way, metric: str) -> Statistic:
    """One way's metric minus another's. It is a `team_difference` unless both are one cell's teams, or its pool's."""
    ours, theirs = way.point[metric], baseline.point[metric]
    one_cell = way.cell is baseline.cell and not (way.seats or baseline.seats)
    if one_cell and bool(way.teams) == bool(baseline.teams):
        return ours - theirs
    return team_difference(ours, theirs)


def contrast(way: Way, baseline: Way, metrics: Iterable[str], suffix: str = "") -> Point:
    """One way minus another, paired, in those of the metrics that both have."""
    way, baseline = pair(way, baseline)
    shared = way.point.keys() & baseline.point.keys()
    return {name + suffix: difference(way, baseline, name) for name in metrics if name in shared}


def side_by_side(
    ways: Mapping[Key, Way], out_of: Bools, reason: str, typical: Callable[[Bools], bool] | None = None
) -> Paired[Key]:
    """As many of the ways as `common_items` allows, paired.

    The note counts the items that this loses `out_of` those given, and ends on the `reason`.
    """
    if not ways:
        return Paired()
    begun = np.logical_or.reduce([way.items for way in ways.values()])
    kept, _ = common_items({key: way.items for key, way in ways.items()}, begun, typical)
    keys = [key for key in ways if key in kept]
    paired = pair(*(ways[key] for key in keys))
    if not (paired and paired[0].items.any()):
        return Paired({}, int(out_of.sum()), tuple(ways))
    lost = int((out_of & ~paired[0].items).sum())
    note = f"leaves out {lost:,} of {out_of.sum():,} items, {reason}" if lost else None
    return Paired(dict(zip(keys, paired, strict=True)), lost, tuple(key for key in ways if key not in kept), note)


def common_items(
    covered: Mapping[Key, Bools], items: Bools, typical: Callable[[Bools], bool] | None = None
) -> tuple[set[Key], Bools]:
    """The keys that have enough of `items` in common, taking the fullest first, and the items that have them all.

    A key is also left out if the items that it would leave are not `typical`.
    """
    keys: set[Key] = set()
    keep = items
    for key in sorted(covered, key=lambda key: -(covered[key] & items).sum()):
        left = keep & covered[key]
        loses_nothing = bool(keys) and left.sum() == keep.sum()
        if enough_left(left, items) and (loses_nothing or typical is None or typical(left)):
            keys.add(key)
            keep = left
    return keys, keep


def enough_left(left: Bools, items: Bools) -> bool:
    """Whether some items can stand for all. Under half of them cannot."""
    return bool(2 * left.sum() >= items.sum())


def common_unit(ways: Sequence[Way]) -> str | None:
    """The first unit in which all of these ways' costs are known."""
    for unit in UNITS:
        if not any(math.isnan(way.spent[unit]) for way in ways):
            return unit
    return None


def costs_compare(ways: Sequence[Way], unit: str) -> bool:
    """False where several models wrote these ways' replies, and a token of one would stand for a token of another."""
    return unit == "money" or len({model for way in ways for model in way.model_ids}) <= 1


def cost_notes(ways: Sequence[Way], unit: str) -> Iterator[str]:
    """What must be said wherever these ways' costs stand side by side."""
    if not costs_compare(ways, unit):
        unpriced = sorted({label for way in ways for label in way.cost.models} - ways[0].cell.task.prices.keys())
        cause = f"there is no price for {', '.join(unpriced)}" if unpriced else "the log lacks the tokens of prompts"
        yield f"{UNLIKE_TOKENS}, and {cause}"
    if any(way.cost.as_read for way in ways):
        yield AS_READ
    if any(way.verifier and not way.verifier.model for way in ways):
        yield FREE_VERIFIER


def join_notes(*notes: str | None) -> str | None:
    return "; ".join(filter(None, notes)) or None
