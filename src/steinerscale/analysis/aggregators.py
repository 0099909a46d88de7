"""The built-in `Aggregator`s: those that pick among the members' answers, and those that combine their estimates."""

from collections.abc import Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import Ballots, Members
from steinerscale.analysis.cell.pool import Pool, subset_count
from steinerscale.analysis.cell.replies import Replies
from steinerscale.analysis.cell.selected import PoolAggregator, PoolScores
from steinerscale.analysis.interfaces import AGGREGATORS, Aggregator
from steinerscale.errors import CannotAggregate
from steinerscale.stats.arrays import Bools, Floats, ratio, total
from steinerscale.stats.weighted_voting import running_mean, running_vote, weighted_winners

_LEAST_WEIGHT = 1e-200


@AGGREGATORS.register
class Plurality(Aggregator):
    """The commonest answer."""

    name = "plurality"

    def aggregate(self, team: Ballots) -> Bools:
        return stats.leaders(team.votes)


class _Weighted(PoolAggregator):
    """A vote, or a mean of estimates, in which each reply has a weight. No formula gives its mean over subsets."""

    def log_weights(self, team: Ballots) -> Floats:
        raise NotImplementedError

    def on_pool(self, cell: Cell, replies: Replies, pool: Pool, sizes: Sequence[int]) -> PoolScores:
        """Members join each drawn team one at a time, which gives every size for the cost of the largest."""
        found, estimates = PoolScores.of_plain_rule(cell, sizes, exact=False), cell.task.type.error is not None
        # Weights cannot change a vote in which all answers have full credit, or none has any.
        contested = (pool.credit_sums > 0) & (pool.credit_sums < pool.sizes - pool.abstentions)
        drawn = cell.items if estimates else contested
        if not drawn.any():
            return found
        largest = sizes[-1]
        count = subset_count(int(drawn.sum()), max(largest, largest**2 // 6))
        rows = pool.rows[pool.subsets(largest, drawn, cell.seed(self.name), count)].reshape(-1, largest)
        team = Members.of(replies, rows)

        def as_members_join(log_weights: Floats | None) -> Floats:
            if estimates:
                return stats.within_order(running_mean(team.estimate, log_weights)).astype(float)
            return running_vote(team.answer, team.credit, log_weights)

        best_member = np.maximum.accumulate(team.credit, axis=1)
        running = as_members_join(self.log_weights(team)), as_members_join(None), best_member
        for scores, by_team in zip((found.selected, found.plain, found.best_member), running, strict=True):
            scores[:, drawn] = by_team.reshape(-1, count, largest).mean(axis=1).T[np.subtract(sizes, 1)]
        return found


@AGGREGATORS.register
class Confidence(_Weighted):
    """The vote, or the mean of estimates, in which each reply weighs its answer's probability."""

    name = "confidence"
    task_types = ("disjunctive", "compensatory")
    needs = ("logprob",)

    def aggregate(self, team: Ballots) -> Floats:
        # Relative to the likeliest answer, because the probabilities of long answers underflow.
        logs = np.where(team.answered, team.logprob, -np.inf).clip(-1e300, 0)
        weights = team.answered * np.exp(logs - logs.max(axis=-1, keepdims=True))
        if np.isnan(team.estimate).all():
            return weighted_winners(team.answer, weights)
        return ratio(total(np.nan_to_num(team.estimate) * weights), total(weights))

    def log_weights(self, team: Ballots) -> Floats:
        return team.logprob


@AGGREGATORS.register
class BestScore(PoolAggregator):
    """Best-of-N: the answer of the reply with the highest score."""

    name = "best_score"
    task_types = ("disjunctive", "compensatory")
    needs = ("score",)
    largest_drawn = None

    def aggregate(self, team: Ballots) -> Bools:
        scores = np.where(team.answered, team.score, -np.inf)
        return scores == scores.max(axis=-1, keepdims=True)

    def on_pool(self, cell: Cell, replies: Replies, pool: Pool, sizes: Sequence[int]) -> PoolScores:
        ranking = np.where(pool.answer == stats.ABSTAINS, np.nan, replies.score[pool.rows])
        best = pool.credit_of_best(ranking, sizes, cell.items)
        return PoolScores.of_plain_rule(cell, sizes, exact=True)._replace(selected=best)


@AGGREGATORS.register
class ScoreVote(_Weighted):
    """The answer whose replies' scores have the largest sum. Where all are 0, it is the commonest."""

    name = "score_vote"
    needs = ("score",)

    def aggregate(self, team: Ballots) -> Floats:
        return weighted_winners(team.answer, self._weights(team))

    def log_weights(self, team: Ballots) -> Floats:
        logs = np.log(self._weights(team))
        return logs - logs.max(axis=-1, keepdims=True)

    def on_pool(self, cell: Cell, replies: Replies, pool: Pool, sizes: Sequence[int]) -> PoolScores:
        self._weights(Members.of(replies, pool.rows))  # Or a refusal would depend on which subsets are drawn.
        return super().on_pool(cell, replies, pool, sizes)

    def _weights(self, team: Ballots) -> Floats:
        weights = np.where(team.answered, team.score_weight, 0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise CannotAggregate("some scores are negative or infinite, and so cannot weigh votes")
        return weights.clip(_LEAST_WEIGHT)


@AGGREGATORS.register
class GeometricMean(Aggregator):
    name = "geometric_mean"
    task_types = ("compensatory",)

    def aggregate(self, team: Ballots) -> Floats:
        return stats.geometric_mean(team.estimate)


@AGGREGATORS.register
class Median(Aggregator):
    name = "median"
    task_types = ("compensatory",)

    def aggregate(self, team: Ballots) -> Floats:
        return team.median_and_trimmed[0]


@AGGREGATORS.register
class TrimmedMean(Aggregator):
    """The geometric mean without the lowest and the highest 20%."""

    name = "trimmed_mean"
    task_types = ("compensatory",)

    def aggregate(self, team: Ballots) -> Floats:
        return team.median_and_trimmed[1]
