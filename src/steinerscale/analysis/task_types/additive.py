"""Additive tasks: the team earns the points of every distinct scoring answer that any member gives."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Members
from steinerscale.analysis.cell.pool import Pool, spread, subset_count
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.interfaces import TaskType, Words
from steinerscale.core import Item
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.hashing import text_hash
from steinerscale.registry import TASK_TYPES
from steinerscale.stats import Statistic
from steinerscale.stats.arrays import Bools, Floats, Ints, mean_present, ratio
from steinerscale.stats.coverage import cost_of_repeats, pooled_coverage, unmatched_share


class _Lists(NamedTuple):
    """`Additive.reply_values` as three arrays, each with the answers along its last axis."""

    shares: Floats
    """Of the item's scoring answers. Zeros for a reply with no answer."""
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


@TASK_TYPES.register
class Additive(TaskType):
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

    def team_metrics(self, members: Members, task: Task) -> dict[str, Floats]:
        lists = _Lists.of(members.values)
        shares, givers = lists.shares.max(axis=-2), lists.given.sum(axis=-2)
        return _metrics(
            (shares * (givers > 0)).sum(axis=-1),
            cost_of_repeats(shares, givers),
            unmatched_share(givers, lists.unmatched.reshape(*givers.shape[:-1], -1)),
        )

    def pooled_metrics(self, pool: Pool, sizes: Sequence[int], task: Task) -> dict[int, dict[str, Floats]]:
        """Coverage is exact. The cost of repeats and the unmatched share are over seeded subsets."""
        lists, keep = _Lists.of(pool.values), pool.sizes >= sizes[-1]
        shares, givers = _by_item(lists, pool)
        coverage = pooled_coverage(shares, givers, pool.sizes, sizes[-1])
        count = subset_count(int(keep.sum()) * 5, sizes[-1])  # A fifth of the usual number, since lists are wide.
        drawn = pool.subsets(sizes[-1], keep, task.seed("repeats"), count)
        found, in_team = {}, np.zeros((*drawn.shape[:2], shares.shape[1]), int)
        for before, n in zip([0, *sizes], sizes, strict=False):
            in_team += lists.given[drawn[..., before:n]].sum(axis=-2)
            loss = cost_of_repeats(shares[keep, None], in_team).mean(axis=1)
            unmatched = unmatched_share(in_team, lists.unmatched[drawn[..., :n]].reshape(*drawn.shape[:2], -1))
            found[n] = _metrics(coverage[:, n - 1], spread(loss, keep), spread(mean_present(unmatched), keep))
        if 1 in found:
            found[1]["unmatched"] = pool.means(unmatched_share(lists.given.astype(int), lists.unmatched))
        return found

    def summary_metrics(self, pool: Pool, keep: Bools, task: Task) -> dict[str, Statistic]:
        shares, givers = _by_item(_Lists.of(pool.values), pool)
        n = pool.sizes
        pairs = stats.mean(ratio((givers * (givers - 1)).sum(axis=1), n * (n - 1)))
        overlap = stats.quotient(pairs, stats.mean(ratio(givers.sum(axis=1), n)), "fraction")
        limit = stats.share(np.minimum((shares * (givers > 0)).sum(axis=1), 1))
        return {"coverage_limit": limit.where(keep), "overlap": overlap.where(keep)}


def _metrics(coverage: Floats, loss: Floats, unmatched: Floats) -> dict[str, Floats]:
    coverage = np.minimum(coverage, 1)
    loss = np.minimum(loss, 1 - coverage)
    return {"coverage": coverage, "ideal_coverage": coverage + loss, "process_loss": loss, "unmatched": unmatched}


def _by_item(lists: _Lists, pool: Pool) -> tuple[Floats, Ints]:
    """As (items, answers): each scoring answer's share of the points, and how many of the pool's replies give it."""
    shares = np.zeros((len(pool.sizes), lists.shares.shape[1]))
    givers = np.zeros(shares.shape, int)
    np.maximum.at(shares, pool.item, lists.shares)
    np.add.at(givers, pool.item, lists.given)
    return shares, givers
