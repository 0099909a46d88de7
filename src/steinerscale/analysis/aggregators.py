"""The built-in `Aggregator`s, and the ways that any aggregator gives: in teams as run, and in those from the pools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Ballots, Members, type_metrics
from steinerscale.analysis.cell.pool import EXACT_UP_TO, Pool, subset_count, subset_means
from steinerscale.analysis.cell.replies import Replies
from steinerscale.analysis.interfaces import AGGREGATORS, Aggregator
from steinerscale.analysis.ways import Way, enough_left, join_notes
from steinerscale.errors import CannotAggregate, SteinerscaleError
from steinerscale.logs.scores import Scored
from steinerscale.stats.arrays import Bools, Floats, Ints, ratio, total
from steinerscale.stats.weighted_voting import running_mean, running_vote, weighted_winners

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell

_LEAST_WEIGHT = 1e-200


@AGGREGATORS.register
class Confidence(Aggregator):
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
class BestScore(Aggregator):
    """Best-of-N: the answer of the reply with the highest score."""

    name = "best_score"
    task_types = ("disjunctive", "compensatory")
    needs = ("score",)

    def aggregate(self, team: Ballots) -> Bools:
        scores = np.where(team.answered, team.score, -np.inf)
        return scores == scores.max(axis=-1, keepdims=True)


@AGGREGATORS.register
class ScoreVote(Aggregator):
    """The answer whose replies' scores have the largest sum. Where all are 0, it is the commonest."""

    name = "score_vote"
    needs = ("score",)

    def aggregate(self, team: Ballots) -> Floats:
        return weighted_winners(team.answer, self._weights(team))

    def log_weights(self, team: Ballots) -> Floats:
        logs = np.log(self._weights(team))
        return logs - logs.max(axis=-1, keepdims=True)

    def _weights(self, team: Ballots) -> Floats:
        weights = np.where(team.answered, team.score_weight, 0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise CannotAggregate("some scores are negative or infinite, and so cannot weigh votes")
        return weights.clip(_LEAST_WEIGHT)


class Selections(NamedTuple):
    """What the aggregators make of a cell's round 1."""

    ways: dict[Way, Way]
    """Each aggregator's ways, each with the task type's own rule on the very same teams."""
    refused: dict[tuple[str, str | None], str]
    """By an aggregator's name and a verifier's label, why it cannot be scored though the log has part of its needs."""


def selections(cell: "Cell") -> Selections:
    """The ways of each aggregator that suits the task, and whose columns the log has."""
    found, task_type, pool = Selections({}, {}), cell.task.type, cell.first_replies
    if not pool:
        return found
    verifiers = [own for own in cell.replies.scores if own.setting.role == "verifier" and own.wanted[pool.rows].any()]
    for aggregator in AGGREGATORS.values():
        if task_type.name not in aggregator.task_types or aggregator.name in task_type.aggregators:
            continue
        if not set(aggregator.needs) <= {"logprob", "mean_logprob", "score", "output_tokens"}:
            raise SteinerscaleError(
                f"The `needs` of the aggregator '{aggregator.name}' must be a tuple of 'logprob', 'mean_logprob', "
                f"'score' or 'output_tokens', not {aggregator.needs!r}."
            )
        sources = [None, *verifiers] if "score" in aggregator.needs else [None]
        for verifier in sources:
            selector = _Selector(aggregator, cell, pool, cell.replies.scored_by(verifier) if verifier else cell.replies)
            try:
                found.ways.update(list(selector.verified_ways(verifier) if verifier else selector.ways()))
            except CannotAggregate as reason:
                found.refused[aggregator.name, verifier.setting.label if verifier else None] = str(reason)
    return found


class _Selector(NamedTuple):
    """One aggregator on a cell's round-1 replies. Each of its ways comes with the plain rule's on the same teams."""

    aggregator: Aggregator
    cell: "Cell"
    pool: Pool
    replies: Replies

    def ways(self) -> Iterator[tuple[Way, Way]]:
        cell, aggregator = self.cell, self.aggregator
        if not all(map(self._has_column, aggregator.needs)):
            return
        for plain in cell.first.ways.values():
            yield self._way(plain, self._scores(plain.run_teams.rows))
        if not cell.pool:
            return
        sizes = list(cell.pooled.ways)
        small = [n for n in sizes if n <= EXACT_UP_TO]
        if isinstance(aggregator, BestScore):
            ranking = np.where(self.pool.answer == stats.ABSTAINS, np.nan, self.replies.score[self.pool.rows])
            for n, scores in zip(sizes, self.pool.credit_of_best(ranking, sizes), strict=True):
                yield self._pooled_way(n, scores, exact=True)
            return
        if isinstance(aggregator, Confidence | ScoreVote):
            yield from self._as_members_join(aggregator, small)
        else:
            yield from self._on_seeded_subsets(small)
        # It is among many replies that scores mislead most, so their curves go on as far as the pool does.
        # There the pooled curve is itself over seeded subsets, which serve again.
        if "score" in aggregator.needs:
            for n, drawn in self.pool.drawn_teams(sizes[len(small) :], cell.seed("subsets")):
                yield self._pooled_way(n, subset_means(self._scores(self.pool.rows[drawn]), cell.items))

    def verified_ways(self, verifier: Scored) -> Iterator[tuple[Way, Way]]:
        """The ways with the cost of the verifier that gave the scores, over the items that lack none of them."""
        cell, pool = self.cell, self.pool
        lacking = np.bincount(pool.item, verifier.missing[pool.rows], cell.task.items) > 0
        note = f"{lacking.sum():,} of {cell.items.sum():,} items lack some of the verifier's scores"
        if not enough_left(cell.items & ~lacking, cell.items):
            raise CannotAggregate(note)
        per_reply = cell.meter.of_verifier(verifier, pool.rows[:, None]).averaged(pool.item, cell.task.items)
        for way, plain in self.ways():
            added = cell.meter.of_verifier(verifier, way.teams.rows) if way.teams else per_reply.times(way.n)
            notes = join_notes(way.note, f"{note}, and are left out" if lacking.any() else None)
            verified = replace(way, cost=plain.cost + added, verifier=verifier.setting, note=notes)
            yield verified.on(~lacking), plain.on(~lacking)

    def _has_column(self, column: str) -> bool:
        """Whether every answer has a value. The ones that do need not be typical, so some are as good as none."""
        missing = np.isnan(getattr(self.replies, column)[self.pool.rows[self.pool.answer != stats.ABSTAINS]])
        if missing.any() and not missing.all():
            raise CannotAggregate(f"{missing.sum():,} of {len(missing):,} answers have no {column}")
        return len(missing) > 0 and not missing.any()

    def _way(self, plain: Way, scores: Floats) -> tuple[Way, Way]:
        cost = replace(plain.cost, whole="score" not in self.aggregator.needs)
        return replace(plain, scores={self.cell.task.score: scores}, cost=cost, selector=self.aggregator.name), plain

    def _pooled_way(
        self, n: int, scores: Floats, plain_and_best: Sequence[Floats] = (), *, exact: bool = False
    ) -> tuple[Way, Way]:
        """`plain_and_best` are the plain rule and the best member on the same subsets, if not the pooled curve's."""
        vote, metric = self.cell.pooled.ways[n], self.cell.task.score
        plain, best = plain_and_best or (vote.scores[metric], vote.scores["pass"])
        note = join_notes(None if exact else "over seeded subsets", self.cell.pooled.note)
        return self._way(replace(vote, scores={metric: plain, "pass": best}, note=note), scores)

    def _on_seeded_subsets(self, sizes: Sequence[int]) -> Iterator[tuple[Way, Way]]:
        cell = self.cell
        for n, drawn in self.pool.drawn_teams(sizes, cell.seed("aggregators")):
            rows = self.pool.rows[drawn]
            members = Members.of(self.replies, rows)
            by_team = self._scores(rows), type_metrics(members, cell.task)[cell.task.score], members.credit.max(axis=1)
            scores, *plain_and_best = (subset_means(values, cell.items) for values in by_team)
            yield self._pooled_way(n, scores, plain_and_best)

    def _as_members_join(self, weighted: Confidence | ScoreVote, sizes: Sequence[int]) -> Iterator[tuple[Way, Way]]:
        """Members join each drawn team one at a time, which gives every size for the cost of the largest."""
        cell, pool, largest = self.cell, self.pool, sizes[-1]
        weighted.log_weights(Members.of(self.replies, pool.rows))  # Or a refusal would depend on the subsets drawn.
        # Weights cannot change a vote in which all answers have full credit, or none has any.
        contested = (pool.credit_sums > 0) & (pool.credit_sums < pool.sizes - pool.abstentions)
        drawn = cell.items if cell.task.type.error else contested
        metrics = cell.task.score, cell.task.score, "pass"
        curves = np.array([[cell.pooled.ways[n].scores[metric] for n in sizes] for metric in metrics])
        if drawn.any():
            count = subset_count(int(drawn.sum()), max(largest, largest**2 // 6))
            rows = pool.rows[pool.subsets(largest, drawn, cell.seed(weighted.name), count)].reshape(-1, largest)
            team = Members.of(self.replies, rows)

            def running(log_weights: Floats | None) -> Floats:
                if cell.task.type.error:
                    return stats.within_order(running_mean(team.estimate, log_weights)).astype(float)
                return running_vote(team.answer, team.credit, log_weights)

            by_team = running(weighted.log_weights(team)), running(None), np.maximum.accumulate(team.credit, axis=1)
            for curve, values in zip(curves, by_team, strict=True):
                curve[:, drawn] = values.reshape(-1, count, largest).mean(axis=1).T[np.subtract(sizes, 1)]
        for n, scores, plain, best in zip(sizes, *curves, strict=True):
            yield self._pooled_way(n, scores, (plain, best))

    def _scores(self, rows: Ints) -> Floats:
        """The score of the aggregator's answer for each team. `rows` is (teams, members)."""
        name, replies, estimates = self.aggregator.name, self.replies, self.cell.task.type.error is not None
        members = Members.of(replies, rows)
        # Errors are measured from the reference. Measured from the team's median instead, they give nothing away.
        origin = members.median_and_trimmed[0] if estimates else np.zeros(len(rows))

        def without_grades(column: str) -> np.ndarray:
            return replies.error[rows] - origin[:, None] if column == "error" else getattr(replies, column)[rows]

        refusal = None
        with AGGREGATORS.blame(name):
            try:
                result = np.asarray(self.aggregator.aggregate(Ballots(without_grades)), float)
            except CannotAggregate as reason:
                refusal = reason  # It is raised outside, since it is no fault of a plugin's.
        if refusal:
            raise refusal
        culprit = f"The aggregator '{name}', on the task '{self.cell.task.name}' with teams of {rows.shape[1]},"
        if estimates and result.shape == origin.shape:
            return stats.within_order(result + origin).astype(float)
        if result.shape != rows.shape:
            raise SteinerscaleError(f"{culprit} gave the shape {result.shape}, not a weight per member: {rows.shape}.")
        weights = np.where(members.answered, result, 0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise SteinerscaleError(f"{culprit} gave a member a weight that is negative or not a finite number.")
        return stats.chosen_credit(weights, members.credit)
