"""Distribution-free bounds on a forecast: the extremes of a curve over all mixtures of items that fit the pilot.

No shape is assumed for the mixture. A linear program finds the extreme one among those that come close to a few
statistics of the pilot. Its multipliers combine the statistics into one whose mean cannot exceed the curve on any
kind of item (weak duality), and a confidence limit for that mean is the bound.

Five replies cannot always pin the curve down: two populations with accuracy 0.343 and ICC 0.53 can give identical
pilots, and a pass@30 of 67% and 85%.
"""

import numpy as np
from scipy.special import comb, expit, gammaln, ndtri, softmax

from steinerscale.stats.arrays import Floats, Ints
from steinerscale.stats.forecasting.item_kinds import SCATTERED, ItemKinds
from steinerscale.stats.forecasting.mixture import Votes

_CHANCES = (0.0, *expit(np.linspace(-7, -3.2, 12)), *np.linspace(0.05, 0.95, 37), *expit(np.linspace(3.2, 7, 8)), 1.0)
_KINDS = {
    "pass": ItemKinds(_CHANCES, (1.0,), ((1.0, 1),)),
    "plurality": ItemKinds(_CHANCES, (0.0, 0.5, 0.8, 1.0), ((0.0, 1), (0.0, 2), (0.0, 4), (0.0, SCATTERED), (0.4, 16))),
}
_PROGRAMS = 3
# In standard errors: how close a mixture must come to each statistic. Later ones are tried when none does.
_CLOSE = (1.0, 2.0, 4.0)
# Any multipliers give a valid bound, so a program that is cut short only widens the range.
_MOST_PIVOTS, _TINY = 1000, 1e-9


def possible_range(votes: Votes, metric: str, pooled: Floats, level: float) -> Floats:
    """(2, sizes): the least and the greatest value. NaN if no mixture of independent replies fits the pilot.

    `pooled` is (items, sizes): the metric at 1, 2, ... members, read only up to each item's pool size. Each end is
    a confidence limit at (1 + level) / 2.
    """
    # A few small pools must not hide what the others show, so the two halves are bounded apart.
    deep = votes.sizes >= np.median(votes.sizes)
    parts = [part for part in (deep, ~deep) if part.any()]
    ranges = [_range(Votes(*(counts[part] for counts in votes)), metric, pooled[part], level) for part in parts]
    return np.average(ranges, axis=0, weights=[part.sum() for part in parts])


def _range(votes: Votes, metric: str, pooled: Floats, level: float) -> Floats:
    largest, depth = pooled.shape[1], int(votes.sizes.min())
    result = np.empty((2, largest))
    result[:, :depth] = _lower_limit(pooled[:, :depth], 0, level), -_lower_limit(-pooled[:, :depth], -1, level)
    if largest > depth:
        kinds = _KINDS[metric]
        curve, right = kinds.curve(metric, largest)[:, 1:], np.arange(depth + 1)
        # The share of items on which 0, 1, ... of `depth` replies are right.
        measured = softmax(_log_ways(votes.right, right) + _log_ways(votes.sizes - votes.right, depth - right), axis=1)
        chance = kinds.chance[:, None]
        implied = comb(depth, right) * chance**right * (1 - chance) ** (depth - right)
        if metric == "plurality":
            # The vote's value at `depth`, and how it got there.
            earlier = [size - 1 for size in sorted({depth - 2, 1}) if 0 < size < depth]
            measured, implied = (
                np.column_stack([shares, values[:, depth - 1], values[:, [depth - 1]] - values[:, earlier]])
                for shares, values in ((measured, pooled), (implied, curve))
            )
        result[:, depth:] = [sign * _least(sign * curve[:, depth:], implied, measured, level) for sign in (1, -1)]
    return result.clip(0, 1)


def _log_ways(replies: Ints, drawn: Ints) -> Floats:
    """log C(replies, drawn), up to a constant per item. Importing scipy.stats for this would cost a second."""
    return -gammaln(drawn + 1) - gammaln(np.maximum(replies[:, None] - drawn + 1, 0))


def _least(curves: Floats, implied: Floats, measured: Floats, level: float) -> Floats:
    """A lower bound for each column's mean over the kinds, from statistics by kind and by item.

    Only a few sizes are solved, since any program's multipliers give a valid bound at every size.
    """
    bounds = [curves.min(axis=0)]
    for size in np.unique(np.geomspace(curves.shape[1], 1, _PROGRAMS + 1)[:-1].round().astype(int)):
        multipliers = _multipliers(curves[:, size - 1], implied, measured)
        by_kind, by_item = implied @ multipliers, measured @ multipliers
        limit = _lower_limit(by_item, min(by_kind.min(), by_item.min()), level)
        bounds.append(limit + (curves - by_kind[:, None]).min(axis=0))
    return np.max(bounds, axis=0)


def _multipliers(cost: Floats, implied: Floats, measured: Floats) -> Floats:
    mean, items, both_ways = measured.mean(axis=0), len(measured), np.vstack([implied.T, -implied.T])
    for close in _CLOSE:
        tolerance = close * np.sqrt((measured.var(axis=0) + 1 / items) / items)
        prices = shadow_prices(cost, both_ways, np.concatenate([mean + tolerance, tolerance - mean]))
        if prices is not None:
            of_upper, of_lower = np.split(prices, 2)
            return of_lower - of_upper
    return np.full(len(mean), np.nan)


def shadow_prices(cost: Floats, constraints: Floats, limits: Floats) -> Floats | None:
    """The constraints' multipliers at the cheapest mixture with `constraints @ mixture <= limits`, if there is one.

    This is the dual simplex method, which starts from the cheapest kind alone and mends one broken constraint at a
    time. Each cell needs a dozen of these programs, and with `linprog` they would cost more than its other tables.
    """
    cheapest, kinds = cost.argmin(), len(cost)
    # The cheapest kind's weight is 1 minus the others', so one more row keeps their sum at or below 1.
    relative = np.vstack([constraints - constraints[:, [cheapest]], np.ones(kinds)])
    relative_limits = np.append(limits - constraints[:, cheapest], 1)
    basis_inverse = np.eye(len(relative))
    with_slacks = np.hstack([relative, basis_inverse])
    prices = np.append(cost - cost[cheapest], np.zeros(len(relative)))
    for _ in range(_MOST_PIVOTS):
        room = basis_inverse @ relative_limits
        if room.min() > -_TINY:
            break
        broken = (room / np.linalg.norm(basis_inverse, axis=1)).argmin()  # The steepest edge.
        row = basis_inverse[broken] @ with_slacks
        helpful = np.flatnonzero(row < -_TINY)
        if not len(helpful):
            return None
        # The added trifle settles a tie for the largest pivot, which is the most accurate.
        entering = helpful[((prices[helpful] + 1e-12) / -row[helpful]).argmin()]
        prices = np.maximum(prices - prices[entering] / row[entering] * row, 0)
        pivot_row = basis_inverse[broken] / row[entering]
        basis_inverse -= np.outer(basis_inverse @ with_slacks[:, entering], pivot_row)
        basis_inverse[broken] = pivot_row
    return prices[kinds:-1]


def _lower_limit(values: Floats, least: float, level: float) -> Floats:
    """A lower limit for the mean of values as low as `least`. As Agresti and Coull do, it adds z²/2 such values."""
    z = float(ndtri((1 + level) / 2))
    added, total = z**2 / 2, len(values) + z**2 / 2
    mean = (values.sum(axis=0) + added * least) / total
    variance = (((values - mean) ** 2).sum(axis=0) + added * (least - mean) ** 2) / total
    return mean - z * np.sqrt(variance / total)
