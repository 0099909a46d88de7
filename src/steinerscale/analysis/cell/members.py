"""Many teams' replies as arrays, in the form that aggregators and task types are given, and those teams' metrics."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steinerscale import stats
from steinerscale.analysis.cell.replies import Replies
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import TaskType
from steinerscale.errors import SteinerscaleError
from steinerscale.registry import TASK_TYPES
from steinerscale.stats.arrays import Bools, Credits, Floats, Ints, total

PREDICTED_MSE = "mse_clipped_members"
"""The error of a team's estimate that the paper's model predicts."""
ONLY_ALL_OR_NOTHING = stats.Estimate(np.nan, items=0, note="it holds only for scores of 0 or 1, not for partial credit")

Point = dict[str, stats.Statistic]
"""The metrics of one way of answering."""


class Ballots:
    """What teams' members said, without their grades. Members lie along the last axis, and teams along the others.

    A column is gathered when it is first read. What the log does not say is NaN.
    """

    def __init__(self, column: Callable[[str], NDArray[Any]]) -> None:
        self._column = column

    @cached_property
    def answer(self) -> Ints:
        """A code that equal answers share, or -1 for a reply with no answer. Its order means nothing."""
        return self._column("answer")

    @property
    def answered(self) -> Bools:
        return self.answer != stats.ABSTAINS

    @cached_property
    def votes(self) -> Ints:
        """How many of the team gave this member's answer. 0 for a member with none."""
        return stats.support(self.answer)

    @cached_property
    def estimate(self) -> Floats:
        """On a compensatory task, log10 of the estimate, from an origin that the team's members share."""
        return self._column("error")

    @cached_property
    def median_and_trimmed(self) -> tuple[Floats, Floats]:
        """The median and the trimmed mean of each team's `estimate`. One sort gives both."""
        return stats.median_and_trimmed(self.estimate)

    @property
    def logprob(self) -> Floats:
        return self._column("logprob").astype(float)

    @property
    def mean_logprob(self) -> Floats:
        """The mean over all tokens of the reply, where `logprob` is the sum over the tokens of its answer."""
        return self._column("mean_logprob").astype(float)

    @property
    def score(self) -> Floats:
        """A verifier's score, or an imported one."""
        return self._column("score").astype(float)

    @property
    def score_weight(self) -> Floats:
        """The `score` as it weighs a vote. That of a reward model is log-odds, so this is its logistic."""
        return self._column("score_weight").astype(float)

    @property
    def output_tokens(self) -> Floats:
        return self._column("output_tokens").astype(float)


class Members(Ballots):
    """Ballots with their grades. The origin of `estimate` is the reference, so it is the error."""

    @classmethod
    def of(cls, source: object, rows: Ints) -> "Members":
        """Teams from positions in a `Replies` or a `Pool`. A pool has no `logprob`, `score` or tokens."""
        return cls(lambda name: getattr(source, name)[rows])

    @classmethod
    def joined(cls, parts: Sequence[tuple[object, Ints]]) -> "Members":
        """Teams with some members from each of several models' pools, each with its (teams, members) positions."""

        def column(name: str) -> NDArray[Any]:
            name = "shared_answer" if name == "answer" else name
            found = [getattr(pool, name)[rows] for pool, rows in parts]
            if name == "values":  # Each model's are padded only to its own longest.
                width = max(values.shape[-1] for values in found)
                found = [np.pad(values, [(0, 0), (0, 0), (0, width - values.shape[-1])]) for values in found]
            return np.concatenate(found, axis=1)

        return cls(column)

    @cached_property
    def credit(self) -> Credits:
        """Each reply's score from 0 to 1: booleans, unless some reply has partial credit."""
        return self._column("credit")

    @property
    def values(self) -> Floats:
        """The task type's `reply_values`, along one more axis after the members."""
        return self._column("values")


def type_metrics(members: Members, task: AnalyzedTask) -> dict[str, Floats]:
    """The task type's own `team_metrics`."""
    with TASK_TYPES.blame(task.type.name):
        found = {name: np.asarray(values, float) for name, values in task.type.team_metrics(members, task).items()}
        if task.score not in found:
            raise ValueError(f"team_metrics does not return its score, '{task.score}'")
    return found


def team_scores(rows: Ints, replies: Replies, task: AnalyzedTask) -> dict[str, Floats]:
    """Every metric of each team that was run. `rows` is (teams, members)."""
    members = Members.of(replies, rows)
    credit, answered = members.credit, members.answered
    mean = total(credit) / rows.shape[1]
    best, worst = (mean > 0, mean == 1) if credit.dtype == bool else (credit.max(axis=1), credit.min(axis=1))
    scores = {"pass": best, "all_correct": worst, "accuracy": mean, "no_answer": ~answered.any(axis=1)}
    if rows.shape[1] > 1:
        scores["unanimous"] = ((members.answer == members.answer[:, :1]) & answered).all(axis=1)
    if task.type.cumulative:
        rounds = [rows]
        while (earlier := replies.previous[rounds[-1]]).max(initial=-1) >= 0:
            rounds.append(earlier)
        members = Members.of(replies, np.hstack(rounds))
    scores |= type_metrics(members, task)
    if task.type.theory:
        scores |= task.type.theory.observed_metrics(members, task)
    return {name: np.asarray(values, float) for name, values in scores.items()}


def as_point(per_item: Mapping[str, Floats], task_type: TaskType) -> Point:
    """Each metric's values per item, as a statistic."""
    point = {}
    for name, values in per_item.items():
        is_share = not name.startswith(task_type.unbounded)
        # The two types with a theory are known to keep to their ranges, and are the ones that must be fast.
        if is_share and not task_type.theory and (np.abs(values - 0.5) > 0.5 + 1e-9).any():
            raise SteinerscaleError(
                f"The metric '{name}' of the task type '{task_type.name}' is outside 0 to 1, but is not `unbounded`."
            )
        point[name] = stats.mean(values, "share" if is_share else "positive")
    if task_type.theory and {"pass", task_type.score} <= point.keys():
        point["process_loss"] = task_type.theory.process_loss(point["pass"], point[task_type.score])
    return point
