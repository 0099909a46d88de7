"""Whether a cell's grades and votes can be trusted: right answers that count as wrong, or that vote apart."""

from typing import Any

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.pool import Pool
from steinerscale.analysis.cell.replies import Replies
from steinerscale.analysis.cell.task import WITH_INPUTS, AnalyzedTask

NEEDS_GRADER = "many wrong answers contain the reference, so the task needs a `grader`"
NEEDS_GROUP = "right answers are worded in several ways and vote apart, so the `grader` needs a `group`"
NO_INPUTS = "most questions show no inputs on which to compare programs, so there is no vote"
NO_VOTE = "replies hardly ever give the same answer, so there is no vote"
LIMITS = {"wrong_with_reference": 0.2, "without_inputs": 0, "right_apart": 0.1, "mixed_groups": 0.1}
"""Shares above these are warned of."""
_FEWEST = 10
"""How many replies, pairs or groups it takes to show a share."""
_NEARLY_NONE = 0.02
"""Where so few replies are wrong, it hardly matters why."""
_LEAST_MATCHING = 0.1
"""If under this share of the pairs of right replies are the same answer, replies cannot vote together."""


def grading_checks(replies: Replies, pool: Pool, task: AnalyzedTask) -> dict[str, stats.Estimate]:
    """Those of the shares in `LIMITS` that apply, over round 1. If one makes a vote mislead, it has a note."""
    counted: dict[str, tuple[Any, Any]] = {}
    if pool.credit.mean() < 1 - _NEARLY_NONE:
        searched = replies.holds_reference[pool.rows]
        counted["wrong_with_reference"] = (searched == 1).sum(), (searched >= 0).sum()
    if replies.has_scorer("grader"):
        counts, share_right, _ = stats.tally(pool.item, pool.answer, pool.credit == 1, len(pool.sizes))
        right = np.rint(share_right * counts)
        pairs = _pairs(right.sum(axis=1))
        counted["right_apart"] = pairs - _pairs(right), pairs
        counted["mixed_groups"] = ((right > 0) & (right < counts)).sum(), (counts > 1).sum()
    shares = {name: float(part / whole) for name, (part, whole) in counted.items() if whole >= _FEWEST}
    if WITH_INPUTS in task.subsets and pool.sizes.any():
        shares["without_inputs"] = float(np.mean(~task.subsets[WITH_INPUTS][pool.sizes > 0]))
    notes = {}
    if shares.get("wrong_with_reference", 0) > LIMITS["wrong_with_reference"]:
        notes["wrong_with_reference"] = NEEDS_GRADER
    elif shares.get("without_inputs", 0) > 0.5:
        notes["without_inputs"] = NO_INPUTS
    elif shares.get("right_apart", 0) > LIMITS["right_apart"] and not replies.has_scorer("grouper"):
        notes["right_apart"] = NEEDS_GROUP
    items = int(np.count_nonzero(pool.sizes))
    return {name: stats.Estimate(share, items=items, note=notes.get(name)) for name, share in shares.items()}


def replies_never_match(pool: Pool) -> bool:
    """Whether no two replies give the same answer, or hardly any two right ones do."""
    counts, credit, _ = pool.tally()
    if _pairs(counts.sum(axis=1)) >= _FEWEST and not _pairs(counts):
        return True
    right = counts * (credit == 1)
    right_pairs = _pairs(right.sum(axis=1))
    return right_pairs >= _FEWEST and _pairs(right) < _LEAST_MATCHING * right_pairs


def _pairs(counts: np.ndarray) -> float:
    """How many pairs can be formed within groups of these sizes."""
    return float((counts * (counts - 1)).sum() / 2)
