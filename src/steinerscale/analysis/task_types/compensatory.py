"""Compensatory tasks: the team averages its members' estimates, in log space."""

from collections.abc import Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Members
from steinerscale.analysis.cell.pool import Pool
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.interfaces import AGGREGATORS, TaskType, Words
from steinerscale.analysis.task_types.theory import PREDICTED_MSE, Theory
from steinerscale.registry import TASK_TYPES
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools, Floats

LIMIT_BOUNDS = ("within_order_limit_lower", "within_order_limit_upper")
_SUFFIXES = {"geometric_mean": "", "median": "_median", "trimmed_mean": "_trimmed"}


class _BiasAndNoise(Theory):
    ceilings = ("bias_share", "rms_bias")

    def observed_metrics(self, members: Members, task: Task) -> dict[str, Floats]:
        error, clip = members.estimate, task.options.clip
        found = {PREDICTED_MSE: stats.geometric_mean(np.clip(error, -clip, clip)) ** 2}
        return found | ({"dispersion": stats.dispersion(error, clip)} if error.shape[-1] > 1 else {})

    def predicted_metrics(self, fit: Pool, sizes: Sequence[int], task: Task) -> dict[int, dict[str, Floats]]:
        parts = fit.decompose(task.options.clip)
        return {n: {PREDICTED_MSE: parts.mse(n)} for n in sizes}

    def process_loss(self, best_member: Statistic, score: Statistic) -> Statistic:
        # An average can be right though no member is, so the loss can be negative.
        return best_member - score

    def icc(self, pool: Pool, keep: Bools, task: Task) -> Statistic:
        return pool.decompose(task.options.clip).where(keep).icc()

    def ideals(
        self, pool: Pool, sizes: Sequence[int], keep: Bools, task: Task
    ) -> dict[int, dict[str, Statistic | Estimate]]:
        noise = pool.decompose(task.options.clip).where(keep).variance
        return {n: {"ideal_mse": stats.mean(noise / n, "positive")} for n in sizes}


@TASK_TYPES.register
class Compensatory(TaskType):
    name = "compensatory"
    score = "within_order"
    error = "mae"
    unbounded = ("mae", "mse", "dispersion")
    aggregators = tuple(_SUFFIXES)
    words = Words(
        "geometric mean",
        "averaging",
        "within one order of magnitude",
        "an estimate within one order",
        "Within one order",
    )
    theory: Theory = _BiasAndNoise()

    def team_metrics(self, members: Members, task: Task) -> dict[str, Floats]:
        return {
            name + suffix: values
            for rule, suffix in _SUFFIXES.items()
            for name, values in stats.error_scores(
                np.asarray(AGGREGATORS[rule].aggregate(members), float), task.options.clip
            ).items()
        }

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: Task) -> dict[int, dict[str, Floats]]:
        return self.theory.predicted_metrics(pool, sizes, task)

    def summary_metrics(self, pool: Pool, keep: Bools, task: Task) -> dict[str, Statistic]:
        clip = task.options.clip
        whole = stats.error_scores(pool.means(pool.error), clip)
        return {
            "pool_within_order": stats.share(whole["within_order"]).where(keep),
            "pool_mae": stats.mean(whole["mae"], "positive").where(keep),
            **dict(zip(LIMIT_BOUNDS, pool.limit_bounds(keep), strict=True)),
            **bias_and_noise(pool.decompose(clip).where(keep)),
            "dispersion": stats.mean(pool.dispersion(clip), "positive").where(keep),
        }


def bias_and_noise(parts: stats.Decomposition) -> dict[str, Statistic]:
    return {
        "bias_share": parts.bias_share(),
        "rms_bias": parts.rms_bias(),
        "bias_floor": stats.mean(parts.squared_bias, "positive").through(lambda square: np.maximum(square, 0)),
        "noise_variance": stats.mean(parts.variance, "positive"),
    }
