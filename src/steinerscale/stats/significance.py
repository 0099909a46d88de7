"""Testing paired differences, correcting for their number, and the items that a test needs."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtr, ndtri

from steinerscale.stats.arrays import Floats
from steinerscale.stats.statistic import Statistic

POWER = 0.8
_ENUMERATED = 18


def paired_p(difference: Statistic) -> float:
    """The two-sided p-value for a paired difference of two means.

    Flipping signs takes the items' differences to be symmetric. Those of a `team_difference` may instead be many small
    gains and a rare whole loss. So its p-value is at least the chance that the sample lacks every such loss, if they
    are just common enough to cancel the gains. That is never above McNemar's p-value.
    """
    p = sign_flip_p(difference.columns[0])
    if difference.scale != "team_difference" or math.isnan(p):
        return p
    none_in_sample = (1 - abs(difference.value)) ** int(difference.present.sum())
    return max(p, min(2 * none_in_sample, 1))


def sign_flip_p(differences: Floats) -> float:
    """The two-sided p-value of the test that flips the sign of each item's difference. NaN skips an item.

    It is exact when all differences have one size (McNemar's test) or at most 18 items differ. Otherwise it is
    the normal approximation.
    """
    if np.isnan(differences).all():
        return np.nan
    moved = differences[np.abs(differences) > 1e-12]
    if not len(moved):
        return 1.0
    if np.ptp(np.abs(moved)) < 1e-12:
        return min(1.0, 2 * float(bdtr(min((moved > 0).sum(), (moved < 0).sum()), len(moved), 0.5)))
    if len(moved) > _ENUMERATED:
        return 2 * float(ndtr(-abs(moved.sum()) / np.sqrt(moved @ moved)))
    sums = np.zeros(1)
    for difference in moved:
        sums = np.concatenate([sums + difference, sums - difference])
    return float((np.abs(sums) >= abs(moved.sum()) - 1e-12).mean())


def holm(p_values: ArrayLike) -> Floats:
    """Holm's (1979) adjusted p-values. NaN is not a test, and stays NaN."""
    p = np.asarray(p_values, float)
    tests = int((~np.isnan(p)).sum())
    order = np.argsort(p)[:tests]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def items_needed(variance: float, difference: float, level: float) -> float:
    """The items for a two-sided test to find `difference` with `POWER`, if one item's difference has this variance."""
    if not (difference > 0 and variance > 0):
        return math.nan
    return math.ceil((ndtri((1 + level) / 2) + ndtri(POWER)) ** 2 * variance / difference**2)
