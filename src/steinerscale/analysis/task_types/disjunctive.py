"""Disjunctive tasks: one right member would suffice, and the team votes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Members
from steinerscale.analysis.cell.pool import Pool
from steinerscale.analysis.cell.pooled_curves import EXACT_UP_TO
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.cell.team_metrics import ONLY_ALL_OR_NOTHING
from steinerscale.analysis.interfaces import AGGREGATORS, TaskType, Words
from steinerscale.analysis.task_types.theory import Theory
from steinerscale.registry import TASK_TYPES
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools, Floats


class _IndependentVotes(Theory):
    ceilings = ("modal_limit",)

    def observed_metrics(self, members: Members, task: Task) -> dict[str, Floats]:
        if members.votes.shape[-1] == 1:
            return {}
        return {"disagreement": stats.disagreement(members.votes), "pair_bound": stats.pair_bound(members.votes)}

    def predicted_metrics(self, fit: Pool, sizes: Sequence[int], task: Task) -> dict[int, dict[str, Floats]]:
        return _exact_votes(fit, sizes, replace=True)

    def process_loss(self, best_member: Statistic, score: Statistic) -> Statistic:
        # A vote cannot beat its best member, so the loss is a share.
        return stats.share(np.maximum((best_member - score).columns[0], 0))

    def icc(self, pool: Pool, keep: Bools, task: Task) -> Statistic:
        if pool.partial_credit:
            return stats.credit_icc(pool.item, pool.credit, len(keep)).where(keep)
        return stats.correctness_icc(pool.credit_sums, pool.sizes).where(keep)

    def ideals(
        self, pool: Pool, sizes: Sequence[int], keep: Bools, task: Task
    ) -> dict[int, dict[str, Statistic | Estimate]]:
        accuracy = stats.share(pool.accuracy).where(keep)
        curves = {"ideal_pass": stats.ideal_pass, "ideal_majority": stats.ideal_majority}
        return {
            n: {
                name: ONLY_ALL_OR_NOTHING if pool.partial_credit else accuracy.through(partial(ideal, n=n), (0, 1))
                for name, ideal in curves.items()
            }
            for n in sizes
        }


@TASK_TYPES.register
class Disjunctive(TaskType):
    name = "disjunctive"
    score = "plurality"
    aggregators = ("plurality",)
    words = Words("plurality", "voting", "right", "a right answer", "Accuracy")
    theory = _IndependentVotes()

    def team_metrics(self, members: Members, task: Task) -> dict[str, Floats]:
        return {"plurality": stats.chosen_credit(AGGREGATORS["plurality"].aggregate(members), members.credit)}

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: Task) -> dict[int, dict[str, Floats]]:
        return _exact_votes(pool, [n for n in sizes if n <= EXACT_UP_TO], replace=False)

    def summary_metrics(self, pool: Pool, keep: Bools, task: Task) -> dict[str, Statistic]:
        return {"modal_limit": stats.share(stats.modal_limit(*pool.tally())).where(keep)}


def _exact_votes(pool: Pool, sizes: Sequence[int], *, replace: bool) -> dict[int, dict[str, Floats]]:
    if not sizes:
        return {}
    wins = stats.exact_plurality(*pool.tally(), sizes[-1], replace=replace)
    return {n: {"plurality": wins[:, n - 1]} for n in sizes}
