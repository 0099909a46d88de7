"""Bounds for missing replies and for the limit of averaging, against brute force and planted truths."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

from steinerscale import stats
from steinerscale.stats.averaging import outlier_variance
from steinerscale.stats.missing import accuracy_link_p, worst_and_best_tallies

RIGHT = (0, 1)
"""Two answers are right, as under a tolerance."""


def plurality_by_enumeration(pool):
    teams = (np.array(list(combinations(pool, n))) for n in range(1, len(pool) + 1))
    return [stats.plurality(stats.support(each), np.isin(each, RIGHT)).mean() for each in teams]


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_are_the_worst_and_the_best_of_every_way_to_fill_a_pool(seed):
    random = np.random.default_rng(seed)
    pool, missing = random.integers(-1, 4, random.integers(1, 6)), random.integers(1, 4)
    fillings = combinations_with_replacement(range(-1, 5), missing)
    every = np.array([plurality_by_enumeration([*pool, *more]) for more in fillings])
    tally = stats.tally(np.zeros(len(pool), int), pool, np.isin(pool, RIGHT), 1)
    worst, best = (
        stats.exact_plurality(*each, len(pool) + missing)[0]
        for each in worst_and_best_tallies(tally, np.array([missing]))
    )
    assert worst == pytest.approx(every.min(axis=0))
    assert best == pytest.approx(every.max(axis=0))


def test_the_noise_of_small_pools_is_not_taken_for_a_link():
    random, sizes = np.random.default_rng(0), np.repeat([1, 30], [6, 60])
    p = [accuracy_link_p(sizes, random.binomial(sizes, 0.5), sizes, seed) for seed in range(60)]
    assert np.mean(np.less_equal(p, 0.05)) <= 0.1


def limit_bounds(errors):
    items, replies = errors.shape
    parts = stats.decompose(np.repeat(np.arange(items), replies), errors.ravel(), items)
    outliers = outlier_variance(errors - np.median(errors, axis=1, keepdims=True))
    return [each.value for each in parts.limit_bounds(np.ones(items, bool), outliers)]


@pytest.mark.parametrize("replies", [10, 30, 100])
@pytest.mark.parametrize(
    ("usual", "rare", "chance", "truth"),
    [(1.2, -6, 0.05, 1), (1.2, -3, 0.1, 1), (1.2, -30, 0.01, 1), (0.3, 9, 0.1, 0), (0.8, 15, 0.02, 0)],
)
def test_the_bounds_hold_the_limit_where_many_items_lack_the_rare_wild_estimates(usual, rare, chance, truth, replies):
    random, shape = np.random.default_rng(0), (400, replies)
    lower, upper = limit_bounds(np.where(random.random(shape) < chance, rare, usual) + random.normal(0, 0.1, shape))
    assert lower <= truth <= upper


@pytest.mark.parametrize("rms_bias", [0, 0.5, 1, 2])
@pytest.mark.parametrize(("noise", "replies", "widest"), [(0.8, 30, 0.5), (0.8, 350, 0.2), (5, 30, 1)])
def test_the_limit_of_averaging_lies_between_its_bounds(rms_bias, noise, replies, widest):
    random, items = np.random.default_rng(0), 600
    bias = random.normal(0, rms_bias, items)
    errors = random.normal(np.repeat(bias, replies), noise)
    lower, upper = limit_bounds(errors.reshape(items, replies))
    assert lower <= np.mean(np.abs(bias) <= 1) <= upper
    assert upper - lower <= widest
