"""The built-in `TaskType`s: a team votes (disjunctive), averages (compensatory) or pools its answers (additive)."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple, Protocol

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import ONLY_ALL_OR_NOTHING, PREDICTED_MSE, Members, Point
from steinerscale.analysis.cell.pool import EXACT_UP_TO, Pool, ScoresBySize, subset_count, subset_means
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import TaskType, Words
from steinerscale.core import Item
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.hashing import text_hash
from steinerscale.registry import TASK_TYPES
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools, Floats, Ints, ratio
from steinerscale.stats.averaging import outlier_variance
from steinerscale.stats.correctness import cost_of_repeats, pooled_coverage, unmatched_share

Ideals = dict[int, dict[str, Statistic | Estimate]]


class Theory(Protocol):
    """The paper's model: members are independent given the item. Without it a type has no prediction, ideal or ICC."""

    ceilings: tuple[str, ...]
    """The summary's metrics to show as absent where there is no pool."""

    def observed_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        """Further metrics of each team that was run, against which the theory is checked."""

    def predicted_metrics(self, fit: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        """Each item's predicted metrics, with its distribution of replies taken from `fit`."""

    def process_loss(self, best_member: Statistic, score: Statistic) -> Statistic: ...

    def icc(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Statistic: ...

    def ideals(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> Ideals:
        """By team size, what members with no shared errors would reach."""


class _IndependentVotes(Theory):
    ceilings = ("modal_limit",)

    def observed_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        if members.votes.shape[-1] == 1:
            return {}
        return {"disagreement": stats.disagreement(members.votes), "pair_bound": stats.pair_bound(members.votes)}

    def predicted_metrics(self, fit: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        return _exact_votes(fit, sizes, replace=True)

    def process_loss(self, best_member: Statistic, score: Statistic) -> Statistic:
        # A vote cannot beat its best member, so the loss is a share.
        return stats.share(np.maximum((best_member - score).columns[0], 0))

    def icc(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Statistic:
        if pool.partial_credit:
            return stats.credit_icc(pool.item, pool.credit, len(keep)).where(keep)
        return stats.correctness_icc(pool.credit_sums, pool.sizes).where(keep)

    def ideals(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> Ideals:
        accuracy = stats.share(pool.accuracy)
        curves = {"ideal_pass": stats.ideal_pass, "ideal_majority": stats.ideal_majority}
        if pool.partial_credit:
            return {n: dict.fromkeys(curves, ONLY_ALL_OR_NOTHING) for n in sizes}
        return {n: {name: accuracy.through(partial(curves[name], n=n), (0, 1)) for name in curves} for n in sizes}


@TASK_TYPES.register
class Disjunctive(TaskType):
    """One right member would suffice, and the team votes."""

    name = "disjunctive"
    score = "plurality"
    words = Words("plurality", "voting", "right", "a right answer", "Accuracy")
    theory = _IndependentVotes()

    def team_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        return {"plurality": stats.plurality(members.votes, members.credit)}

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        return _exact_votes(pool, [n for n in sizes if n <= EXACT_UP_TO], replace=False)

    def summary_metrics(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Point:
        return {"modal_limit": stats.share(stats.modal_limit(*pool.tally())).where(keep)}


def _exact_votes(pool: Pool, sizes: Sequence[int], *, replace: bool) -> ScoresBySize:
    if not sizes:
        return {}
    wins = stats.exact_plurality(*pool.tally(), sizes[-1], replace=replace)
    return {n: {"plurality": wins[:, n - 1]} for n in sizes}


class _BiasAndNoise(Theory):
    ceilings = ("bias_share", "rms_bias")

    def observed_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        error, clip = members.estimate, task.options.clip
        found = {PREDICTED_MSE: stats.geometric_mean(np.clip(error, -clip, clip)) ** 2}
        if error.shape[-1] > 1:
            found["dispersion"] = stats.dispersion(error, clip)
        return found

    def predicted_metrics(self, fit: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        parts = fit.decompose(task.options.clip)
        return {n: {PREDICTED_MSE: parts.mse(n)} for n in sizes}

    def process_loss(self, best_member: Statistic, score: Statistic) -> Statistic:
        # An average can be right though no member is, so the loss can be negative.
        return best_member - score

    def icc(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Statistic:
        return pool.decompose(task.options.clip).where(keep).icc()

    def ideals(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> Ideals:
        noise = pool.decompose(task.options.clip).variance
        return {n: {"ideal_mse": stats.mean(noise / n, "positive")} for n in sizes}


@TASK_TYPES.register
class Compensatory(TaskType):
    """The team averages its members' estimates, in log space."""

    name = "compensatory"
    score = "within_order"
    error = "mae"
    unbounded = ("mae", "mse", "dispersion")
    words = Words(
        "geometric mean",
        "averaging",
        "within one order of magnitude",
        "an estimate within one order",
        "Within one order",
    )
    theory: Theory = _BiasAndNoise()

    def team_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        median, trimmed = members.median_and_trimmed
        averages = {"": stats.geometric_mean(members.estimate), "_median": median, "_trimmed": trimmed}
        return {
            name + suffix: values
            for suffix, average in averages.items()
            for name, values in stats.error_scores(average, task.options.clip).items()
        }

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        return self.theory.predicted_metrics(pool, sizes, task)

    def summary_metrics(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Point:
        clip = task.options.clip
        whole, parts = stats.error_scores(pool.means(pool.error), clip), pool.decompose(clip).where(keep)
        several = keep & (pool.sizes - pool.abstentions > 1)
        outliers = outlier_variance(pool.deviations()[several[pool.item]])
        lower, upper = pool.decompose(np.inf).limit_bounds(keep, outliers)
        return {
            "pool_within_order": stats.share(whole["within_order"]).where(keep),
            "pool_mae": stats.mean(whole["mae"], "positive").where(keep),
            "within_order_limit_lower": lower,
            "within_order_limit_upper": upper,
            "bias_share": parts.bias_share(),
            "rms_bias": parts.rms_bias(),
            "bias_floor": stats.mean(parts.squared_bias, "positive").through(lambda square: np.maximum(square, 0)),
            "noise_variance": stats.mean(parts.variance, "positive"),
            "dispersion": stats.mean(pool.dispersion(clip), "positive").where(keep),
        }


class _Lists(NamedTuple):
    """`Additive.reply_values` as three arrays, each with the answers along its last axis."""

    shares: Floats
    """Each scoring answer's share of the item's points. Zeros for a reply with no answer."""
    given: Bools
    unmatched: Floats

    @classmethod
    def of(cls, values: Floats | None) -> "_Lists":
        assert values is not None
        if values.shape[-1] < 3:  # No reply has an answer.
            values = np.zeros((*values.shape[:-1], 3))
        unmatched = values[..., 2::3]
        used = unmatched.any(axis=tuple(range(unmatched.ndim - 1)))
        return cls(values[..., 0::3], values[..., 1::3] > 0, unmatched[..., used])

    def by_item(self, pool: Pool) -> tuple[Floats, Ints]:
        """As (items, answers): each scoring answer's share, and how many of the pool's replies give it."""
        shares = np.zeros((len(pool.sizes), self.shares.shape[1]))
        givers = np.zeros(shares.shape, int)
        np.maximum.at(shares, pool.item, self.shares)
        np.add.at(givers, pool.item, self.given)
        return shares, givers


@TASK_TYPES.register
class Additive(TaskType):
    """The team earns the points of every distinct scoring answer that any member gives."""

    name = "additive"
    score = "coverage"
    potential = "ideal_coverage"
    cumulative = True
    words = Words(
        "coverage", "pooling the answers", "complete", "a complete list", "Coverage", "if no answer were repeated"
    )

    def reply_values(self, item: Item, answer: str) -> Iterable[float]:
        """In turn: a scoring answer's share of the points, whether the reply gives it, and an unmatched one's code."""
        scoring = scoring_answers(item.reference)
        given, unmatched = scoring.split(answer)
        gives = (position in given for position in range(len(scoring.shares)))
        codes = (text_hash(text) % 2**52 + 1 for text in unmatched)
        return chain.from_iterable(zip_longest(scoring.shares, gives, codes, fillvalue=0))

    def team_metrics(self, members: Members, task: AnalyzedTask) -> dict[str, Floats]:
        lists = _Lists.of(members.values)
        shares, givers = lists.shares.max(axis=-2), lists.given.sum(axis=-2)
        unmatched = unmatched_share(givers, lists.unmatched.reshape(*givers.shape[:-1], -1))
        return _list_metrics((shares * (givers > 0)).sum(axis=-1), cost_of_repeats(shares, givers), unmatched)

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: AnalyzedTask) -> ScoresBySize:
        """Coverage is exact. The cost of repeats and the unmatched share are over seeded subsets."""
        lists, keep = _Lists.of(pool.values), pool.sizes >= sizes[-1]
        shares, givers = lists.by_item(pool)
        coverage = pooled_coverage(shares, givers, pool.sizes, sizes[-1])
        count = subset_count(int(keep.sum()) * 5, sizes[-1])  # A fifth of the usual number, since lists are wide.
        drawn = pool.subsets(sizes[-1], keep, task.seed("repeats"), count)
        found, in_team = {}, np.zeros((*drawn.shape[:2], shares.shape[1]), int)
        for before, n in zip([0, *sizes], sizes, strict=False):
            in_team += lists.given[drawn[..., before:n]].sum(axis=-2)
            loss = cost_of_repeats(shares[keep, None], in_team)
            unmatched = unmatched_share(in_team, lists.unmatched[drawn[..., :n]].reshape(*drawn.shape[:2], -1))
            found[n] = _list_metrics(coverage[:, n - 1], subset_means(loss, keep), subset_means(unmatched, keep))
        if 1 in found:
            found[1]["unmatched"] = pool.means(unmatched_share(lists.given.astype(int), lists.unmatched))
        return found

    def summary_metrics(self, pool: Pool, keep: Bools, task: AnalyzedTask) -> Point:
        (shares, givers), n = _Lists.of(pool.values).by_item(pool), pool.sizes
        pairs = stats.mean(ratio((givers * (givers - 1)).sum(axis=1), n * (n - 1)))
        overlap = stats.quotient(pairs, stats.mean(ratio(givers.sum(axis=1), n)), "fraction")
        limit = stats.share(np.minimum((shares * (givers > 0)).sum(axis=1), 1))
        return {"coverage_limit": limit.where(keep), "overlap": overlap.where(keep)}


def _list_metrics(coverage: Floats, loss: Floats, unmatched: Floats) -> dict[str, Floats]:
    coverage = np.minimum(coverage, 1)
    loss = np.minimum(loss, 1 - coverage)
    return {"coverage": coverage, "ideal_coverage": coverage + loss, "process_loss": loss, "unmatched": unmatched}
