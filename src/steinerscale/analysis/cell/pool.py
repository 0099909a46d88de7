"""Each item's round-1 replies from one model under one condition, and what teams drawn from them score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steinerscale import stats
from steinerscale.analysis.cell.members import Members, type_metrics
from steinerscale.analysis.cell.replies import Replies, Teams, flattened
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.registry import TASK_TYPES
from steinerscale.stats.arrays import Bools, Credits, Floats, Ints, mean_present, ratio
from steinerscale.stats.missing import accuracy_link_p
from steinerscale.stats.shared_replies import distinct_replies

USUAL_LARGEST_N = 30
EXACT_UP_TO = 128
LARGE_POOL = 20
"""A smaller pool, taken as one team, can score far from what more agents would."""
_EVERY_SIZE_UP_TO = 32
_ROUND_SIZES = {40, 80, *(2**k for k in range(6, 17)), *(m * 10**k for k in range(1, 6) for m in (1, 2, 5))}
_SUBSETS_IN_ALL = 100_000
_MEMBERS_IN_ALL = 3_000_000
_LINK_LEVEL = 0.01

ScoresBySize = dict[int, dict[str, Floats]]
"""By team size, each metric's value for each item."""


@dataclass(frozen=True)
class Pool:
    """The only replies that may be subsampled. Arrays have an entry per reply, ordered by item."""

    sizes: Ints
    """How many replies each item of the task has."""
    rows: Ints
    """Positions in `Replies`, for the columns that a pool does not keep."""
    answer: Ints
    credit: Credits
    error: Floats
    values: Floats | None
    answer_keys: Ints

    @classmethod
    def of(cls, parts: Sequence[Teams], replies: Replies, items: int, *, may_share: bool = False) -> "Pool":
        """These teams' replies. Where the teams `may_share` them, as imported ones may, each is taken once."""
        item, rows = flattened(parts)
        if may_share:
            keep = _distinct(parts, item, replies.text_hash[rows])
            item, rows = item[keep], rows[keep]
        rows = rows[np.argsort(item, kind="stable")]
        return cls(np.bincount(item, minlength=items), rows, *_columns(replies, rows), replies.answer_keys)

    def only(self, replies: Bools) -> "Pool":
        """The pool of the marked replies."""
        if replies.all():
            return self
        kept, sizes = np.flatnonzero(replies), np.bincount(self.item[replies], minlength=len(self.sizes))
        return Pool(sizes, self.rows[kept], *_columns(self, kept), self.answer_keys)

    @property
    def item(self) -> Ints:
        """Each reply's item."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def smallest(self) -> int:
        """The fewest replies of any item that has one."""
        return int(self.sizes[self.sizes > 0].min())

    @property
    def shared_answer(self) -> Ints:
        """`answer` in codes that can be compared between models."""
        return np.append(self.answer_keys, stats.ABSTAINS)[self.answer]

    @property
    def partial_credit(self) -> bool:
        """Whether any of the model's replies to the task scored between 0 and 1."""
        return self.credit.dtype != bool

    @cached_property
    def credit_sums(self) -> Floats:
        """Each item's total credit. Without partial credit, that is its number of correct replies."""
        return np.bincount(self.item, self.credit, len(self.sizes)).astype(float)

    @cached_property
    def abstentions(self) -> Ints:
        return np.bincount(self.item[self.answer == stats.ABSTAINS], minlength=len(self.sizes))

    @property
    def accuracy(self) -> Floats:
        return ratio(self.credit_sums, self.sizes)

    def means(self, values: np.ndarray) -> Floats:
        """Each item's mean of a value per reply, skipping NaN."""
        return stats.item_means(self.item, values, len(self.sizes))

    def padded(self, values: np.ndarray, padding: float) -> np.ndarray:
        """A value per reply, as an array of (items that have a reply, replies)."""
        filled = np.arange(self.sizes.max()) < self.sizes[self.sizes > 0, None]
        result = np.full(filled.shape, padding, values.dtype)
        result[filled] = values
        return result

    def tally(self) -> stats.Tally:
        return stats.tally(self.item, self.answer, self.credit, len(self.sizes))

    def decompose(self, clip: float) -> stats.Decomposition:
        return stats.decompose(self.item, self.error, len(self.sizes), clip)

    def deviations(self) -> Floats:
        """Each estimate minus its item's median."""
        return np.asarray(self.error - pd.Series(self.error).groupby(self.item).transform("median"))

    def dispersion(self, clip: float) -> Floats:
        """The standard deviation of each item's estimates, each held within `clip` of their median."""
        return np.sqrt(stats.decompose(self.item, self.deviations(), len(self.sizes), clip).variance)

    def goes_with_accuracy(self, trait: np.ndarray, seed: Sequence[int]) -> bool:
        """Whether a number per item is linked to one agent's accuracy there, beyond chance."""
        keep, right = self.sizes > 0, self.credit_sums
        if self.partial_credit:
            # The test takes counts, so each reply counts as right with the chance that its credit gives.
            hits = np.random.default_rng([*seed, 1]).random(len(self.credit)) < self.credit
            right = np.bincount(self.item, hits, len(keep)).astype(float)
        return accuracy_link_p(trait[keep], right[keep], self.sizes[keep], seed) <= _LINK_LEVEL

    def subsets(self, size: int, keep: Bools, seed: Sequence[int], count: int | None = None) -> Ints:
        """(kept items, count, size) positions in the pool: subsets in random order, so each prefix is one too."""
        random = np.random.default_rng(seed)
        shuffled = np.argsort(self.item + random.random(len(self.rows)) / 2, kind="stable").astype(np.int32)
        sizes, starts = self.sizes[keep], (np.cumsum(self.sizes) - self.sizes)[keep]
        count = count or subset_count(len(sizes), size)
        drawn = np.empty((len(sizes), count, size), np.int32)
        for replies in np.unique(sizes):
            # Each pool has its own shuffle, so that pools of one size can share their patterns.
            patterns = random.permuted(np.tile(np.arange(replies), (count, 1)), axis=1)[:, :size]
            drawn[sizes == replies] = shuffled[starts[sizes == replies, None, None] + patterns]
        return drawn

    def drawn_teams(self, sizes: Sequence[int], seed: Sequence[int]) -> Iterator[tuple[int, Ints]]:
        """Seeded subsets of each size, as (teams, members). Small ones are nested, which keeps their curve smooth."""
        keep = self.sizes > 0
        if small := [n for n in sizes if n <= _EVERY_SIZE_UP_TO]:
            nested = self.subsets(small[-1], keep, seed).reshape(-1, small[-1])
            yield from ((n, nested[:, :n]) for n in small)
        yield from ((n, self.subsets(n, keep, seed).reshape(-1, n)) for n in sizes[len(small) :])

    def credit_of_best(self, ranking: np.ndarray, sizes: Sequence[int]) -> Floats:
        """(sizes, items): the exact expected credit of the reply that `ranking` puts highest among N."""
        keep = self.sizes > 0
        ranked = self.padded(ranking, np.nan), self.padded(self.credit, 0)
        return spread(stats.best_of_n(*ranked, self.sizes[keep], np.array(sizes)).T, keep)

    def best_and_worst(self, sizes: Sequence[int]) -> ScoresBySize:
        """`pass` and `all_correct`: the exact expected credit of the best and of the worst of N replies."""
        if self.partial_credit:
            best, worst = self.credit_of_best(self.credit, sizes), self.credit_of_best(-self.credit, sizes)
        else:
            best = stats.pass_at(self.credit_sums, self.sizes, sizes[-1]).T[np.subtract(sizes, 1)]
            worst = stats.all_correct(self.credit_sums, self.sizes, sizes[-1]).T[np.subtract(sizes, 1)]
        return {n: {"pass": best[index], "all_correct": worst[index]} for index, n in enumerate(sizes)}


def _columns(source: Replies | Pool, rows: Ints) -> tuple[Ints, Credits, Floats, Floats | None]:
    # Where the task type has no errors, all replies share one NaN, and so do their pools.
    error = source.error[rows] if source.error.strides[0] else np.broadcast_to(np.nan, len(rows))
    return source.answer[rows], source.credit[rows], error, None if source.values is None else source.values[rows]


def _distinct(parts: Sequence[Teams], item: Ints, text: Ints) -> Bools:
    sizes = np.concatenate([np.full(len(part.rows), part.rows.shape[1]) for part in parts])
    if len(sizes) == len(np.unique(item)):
        return np.ones(len(item), bool)
    largest_first = np.argsort(np.argsort(-sizes, kind="stable"))
    seat = np.arange(len(item)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    repeat = np.repeat(np.concatenate([part.repeat for part in parts]), sizes)
    return distinct_replies(item, np.repeat(largest_first, sizes), seat, text, repeat)


def pooled_scores(
    pool: Pool, sizes: Sequence[int], task: AnalyzedTask, seed: Sequence[int]
) -> tuple[ScoresBySize, str | None]:
    """The means over each item's subsets, and a note on the method. A short pool scores as all its replies do."""
    by_size: ScoresBySize = {n: {} for n in sizes}
    usable, note = np.minimum(pool.sizes, sizes[-1]), None
    for largest in np.unique(usable[usable > 0]).tolist():
        keep, own_sizes = usable == largest, sorted({min(n, largest) for n in sizes})
        found, note = _subset_scores(pool.only(keep[pool.item]), own_sizes, task, seed)
        for n, scores in by_size.items():
            for name, values in found[min(n, largest)].items():
                scores[name] = np.where(keep, values, scores.get(name, np.nan))
    return by_size, note


def _subset_scores(
    pool: Pool, sizes: Sequence[int], task: AnalyzedTask, seed: Sequence[int]
) -> tuple[ScoresBySize, str | None]:
    """The means are exact where the task type has a formula, and else over seeded subsets."""
    with TASK_TYPES.blame(task.type.name):
        exact = task.type.pooled_metrics(pool, sizes, task)
    by_size, sampled = pool.best_and_worst(sizes), [n for n in sizes if task.score not in exact.get(n, ())]
    for n, drawn in pool.drawn_teams(sampled, seed):
        if n == 1:  # Teams of one need no sampling.
            alone = type_metrics(Members.of(pool, np.arange(len(pool.rows))[:, None]), task)
            by_size[n] |= {name: pool.means(values) for name, values in alone.items()}
        else:
            by_team = type_metrics(Members.of(pool, drawn), task)
            by_size[n] |= {name: subset_means(values, pool.sizes > 0) for name, values in by_team.items()}
    silent = stats.all_correct(pool.abstentions, pool.sizes, sizes[-1])
    for n in sizes:
        by_size[n] |= exact.get(n, {}) | {"no_answer": silent[:, n - 1], "accuracy": pool.accuracy}
    last_exact = max(set(sizes) - set(sampled), default=0)
    return by_size, f"{task.score} above N = {last_exact} is over seeded subsets" if sampled and last_exact else None


def curve_sizes(top: int, also: Iterable[int]) -> list[int]:
    """The sizes of a curve up to `top`: every small one, then the round ones, and any further ones."""
    return sorted(n for n in {*range(1, _EVERY_SIZE_UP_TO + 1), *_ROUND_SIZES, *also, top} if n <= top)


def subset_count(items: int, size: int) -> int:
    """Subsets per item. The error of a mean over items depends on their number in all, and so does the time."""
    return int(np.clip(min(_SUBSETS_IN_ALL, _MEMBERS_IN_ALL // size) // max(items, 1), 8, 500))


def subset_means(by_subset: np.ndarray, keep: Bools) -> Floats:
    """From a value for each subset that was drawn for the kept items, the mean for each of the task's items."""
    return spread(mean_present(by_subset.reshape(keep.sum(), -1)), keep)


def spread(values: Floats, keep: Bools) -> Floats:
    """Values of the kept items, along the last axis, as an array over all of the task's items."""
    result = np.full((*values.shape[:-1], len(keep)), np.nan)
    result[..., keep] = values
    return result
