"""The chance that some or all members are right, and how far their successes go together.

The same chances give a list's coverage, where each answer needs some member, and a chain's success, which needs every
step. Arrays of chains are (chains, steps), padded with NaN past a chain's end.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from steinerscale.stats.arrays import Floats, Ints, item_means, ratio
from steinerscale.stats.statistic import Statistic


def all_correct(correct: ArrayLike, replies: ArrayLike, max_n: int) -> Floats:
    """C(c, N) / C(n, N): the share of an item's subsets of N replies in which all are right.

    `correct` and `replies` have the shape (items,). The result is (items, max_n), with N in column N - 1, and
    NaN where N > n.
    """
    drawn = np.arange(max_n)
    left = np.maximum(np.asarray(correct)[..., None] - drawn, 0)
    return np.cumprod(ratio(left, np.maximum(np.asarray(replies)[..., None] - drawn, 0)), axis=-1, dtype=np.float64)


def pass_at(correct: ArrayLike, replies: ArrayLike, max_n: int) -> Floats:
    """1 - C(n - c, N) / C(n, N), the unbiased pass@N of Chen et al. (2021). Shapes as in `all_correct`."""
    return 1 - all_correct(np.subtract(replies, correct), replies, max_n)


def ideal_pass(accuracy: Floats, n: int) -> Floats:
    """pass@N if every item were equally hard."""
    return 1 - (1 - accuracy) ** n


def ideal_majority(accuracy: Floats, n: int) -> Floats:
    """Condorcet's majority among N independent voters on two answers, with a tie scoring a half."""
    # Such ties make an even team exactly as good as the odd one below it.
    half = (n + 1) // 2
    return betainc(half, half, np.clip(accuracy, 0, 1))


def paper_bound(correct: ArrayLike, replies: ArrayLike) -> Floats:
    """Per item, the share of pairs with one reply right and one wrong. Its mean is 2p(1 - p)(1 - ρ).

    This bounds the gain of voting only with two possible answers and no abstentions. If half the items are never
    right, 30% always, and 20% one time in five with every wrong answer different, it is 6.4 points and 30 gain 15.8.
    """
    c, n = np.asarray(correct, float), np.asarray(replies, float)
    return ratio(2 * c * (n - c), n * (n - 1))


def correctness_icc(correct: ArrayLike, replies: ArrayLike) -> Statistic:
    """ρ = 1 - mean[c(n - c) / (n(n - 1))] / (p(1 - p)), over the items with two or more replies."""
    split = paper_bound(correct, replies)
    return Statistic(
        (ratio(correct, replies), split),
        # Rounded, so that a resample with p = 0 or 1 is undefined rather than noise over noise.
        lambda p, pairs: 1 - ratio(pairs, 2 * np.where(np.abs(p - 0.5) < 0.5 - 1e-12, p * (1 - p), 0)),
        "fraction",
        informative=split > 0,
        undefined="undefined when every reply is right, or every reply is wrong",
    )


def credit_icc(item: Ints, credit: Floats, items: int) -> Statistic:
    """1 - (variance within items) / (variance in all), for scores from 0 to 1. On 0s and 1s it is `correctness_icc`.

    `item` gives each reply's position in `range(items)`.
    """
    mean, replies = item_means(item, credit, items), np.bincount(item, minlength=items)
    within = ratio(np.bincount(item, (credit - mean[item]) ** 2, items), np.maximum(replies - 1, 0)).round(14)
    return Statistic(
        (mean, item_means(item, credit**2, items), within),
        lambda p, square, noise: 1 - ratio(noise, np.where(square - p**2 > 1e-12, square - p**2, 0)),
        "fraction",
        informative=within > 0,
        undefined="undefined when every reply has the same score",
    )


def effective_size(icc: Floats, n: int) -> Floats:
    """N / (1 + (N - 1)ρ), Kish's effective sample size. A negative ρ counts as 0.

    So many independent members would give the team's share of right answers the same variance. It does not limit
    pass@N or the vote, which can far exceed what that many reach.
    """
    return n / (1 + (n - 1) * np.maximum(icc, 0))


def pooled_coverage(shares: Floats, givers: ArrayLike, replies: Ints, max_n: int) -> Floats:
    """Σ w · (1 - C(n - h, N) / C(n, N)): each item's mean coverage over all subsets of N of its n `replies`.

    `shares` (w) and `givers` (h, the replies that give each answer) are (items, answers). The result is
    (items, max_n), with N in column N - 1, and NaN where N > n.
    """
    counts = np.asarray(givers)
    return np.asarray(sum(shares[:, [j]] * pass_at(counts[:, j], replies, max_n) for j in range(shares.shape[1])))


def cost_of_repeats(shares: Floats, givers: Ints) -> Floats:
    """What a team would add if each repeat of a scoring answer were the best answer that it lacks.

    Answers lie along the last axis, from the most points to the fewest. `givers` counts the members who gave each.
    """
    lacking = givers == 0
    repeats = givers.sum(axis=-1) - (~lacking).sum(axis=-1)
    return np.asarray((shares * (lacking & (lacking.cumsum(axis=-1) <= repeats[..., None]))).sum(axis=-1))


def unmatched_share(givers: Ints, unmatched: Floats) -> Floats:
    """The share of a team's distinct answers that score nothing, or NaN if it gave none.

    The last axis of `unmatched` holds a positive code for each such answer of any member, and zeros as padding.
    """
    distinct = (np.diff(np.sort(unmatched, axis=-1), axis=-1, prepend=0) > 0).sum(axis=-1)
    return ratio(distinct, distinct + (givers > 0).sum(axis=-1))


def chain_success(right: Floats) -> Floats:
    """The chance that every step is right, from independent steps' own chances. NaN for a chain with no steps."""
    return np.where(np.isnan(right[:, 0]), np.nan, np.nanprod(right, axis=1))


def first_breaks(right: Floats) -> tuple[Floats, Floats]:
    """For each step, the chance that a chain reaches it unbroken, and that it first breaks there. 0 past its end."""
    unbroken = np.cumprod(np.nan_to_num(right, nan=1.0), axis=1)
    reached = np.column_stack([np.ones(len(right)), unbroken[:, :-1]])
    return reached * ~np.isnan(right), reached - unbroken


def one_error_rate(accuracy: Floats, n: int, steps: int | None = None) -> Statistic:
    """The share of chains that votes of `n` would solve if every step had the mean `accuracy` of all steps.

    The chains are as long as these, or all of so many `steps`. The right answer stands against a single wrong one.
    """
    lengths: Ints = (~np.isnan(accuracy)).sum(axis=1)
    solved_at = lengths if steps is None else np.full(len(lengths), steps)
    distinct = np.unique(solved_at[solved_at > 0])

    def solved(right: Floats, asked: Floats, *shares: Floats) -> Floats:
        vote = ideal_majority(right / asked, n)
        return sum((share * vote**length for share, length in zip(shares, distinct, strict=True)), np.zeros_like(vote))

    total = np.where(lengths > 0, np.nansum(accuracy, axis=1), np.nan)
    columns = total, lengths.astype(float), *((solved_at == length).astype(float) for length in distinct)
    return Statistic(columns, solved, "fraction", limits=(0, 1))
