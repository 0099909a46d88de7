"""The metrics of teams whose members' replies are given, whether they ran together or were drawn from pools."""

from collections.abc import Mapping

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Members
from steinerscale.analysis.cell.replies import Replies
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.interfaces import TaskType
from steinerscale.errors import SteinerscaleError
from steinerscale.registry import TASK_TYPES
from steinerscale.stats.arrays import Floats, Ints, total
from steinerscale.stats.statistic import Scale

ONLY_ALL_OR_NOTHING = stats.Estimate(np.nan, items=0, note="it holds only for scores of 0 or 1, not for partial credit")

Point = dict[str, stats.Statistic]
"""The metrics of one way of answering."""


def as_point(per_item: Mapping[str, Floats], task_type: TaskType) -> Point:
    """Statistics of each metric's values per item."""
    point = {name: stats.mean(values, scale_of(name, task_type)) for name, values in per_item.items()}
    if task_type.theory:
        # The two types with a theory are known to keep to their ranges, and are the ones that must be fast.
        if {"pass", task_type.score} <= point.keys():
            point["process_loss"] = task_type.theory.process_loss(point["pass"], point[task_type.score])
        return point
    for name, statistic in point.items():
        if statistic.scale == "share" and (np.abs(statistic.columns[0] - 0.5) > 0.5 + 1e-9).any():
            raise SteinerscaleError(
                f"The metric '{name}' of the task type '{task_type.name}' is outside 0 to 1, but is not `unbounded`."
            )
    return point


def scale_of(metric: str, task_type: TaskType) -> Scale:
    return "positive" if metric.startswith(task_type.unbounded) else "share"


def own_metrics(members: Members, task: Task) -> dict[str, Floats]:
    """The task type's `team_metrics`."""
    with TASK_TYPES.blame(task.type.name):
        found = {name: np.asarray(values, float) for name, values in task.type.team_metrics(members, task).items()}
        if task.score not in found:
            raise ValueError(f"team_metrics does not return its score, '{task.score}'")
    return found


def team_scores(rows: Ints, replies: Replies, task: Task) -> dict[str, Floats]:
    """Every metric of each team that was run. `rows` is (teams, members)."""
    members = Members.of(replies, rows)
    credit, answered = members.credit, members.answered
    mean = total(credit) / rows.shape[1]
    best, worst = (mean > 0, mean == 1) if credit.dtype == bool else (credit.max(axis=1), credit.min(axis=1))
    scores = {
        "pass": best.astype(float),
        "all_correct": worst.astype(float),
        "accuracy": mean,
        "no_answer": (~answered.any(axis=-1)).astype(float),
    }
    if rows.shape[1] > 1:
        scores["unanimous"] = ((members.answer == members.answer[:, :1]) & answered).all(axis=1).astype(float)
    if replies.previous is not None:
        rounds = [rows]
        while (earlier := replies.previous[rounds[-1]]).max(initial=-1) >= 0:
            rounds.append(earlier)
        members = Members.of(replies, np.hstack(rounds))
    theory = task.type.theory
    return scores | own_metrics(members, task) | (theory.observed_metrics(members, task) if theory else {})
