"""Intervals that hold their level with few items and skewed values, or else are withheld.

From `MANY_ITEMS` on, an interval is the bootstrap-t, on each item's jackknife contribution. With fewer it also spans
the percentile interval, expanded for small samples, and a t interval on the statistic's own scale. A cross-fitted
figure always spans the percentile interval. `_interval` has the further guards for shares.

An item informs an ICC or a bias share if its replies differ, and another statistic if it departs from the usual value.
`bench_coverage.py` measures the coverage.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from steinerscale.stats.bootstrap import Bootstrap, Resampled
from steinerscale.stats.statistic import Scale, Statistic

FEWEST_INFORMATIVE = 10
MANY_ITEMS = 200
"""From here on the bootstrap-t is enough. With fewer, the interval also spans what two other methods give."""

_RANGES: dict[Scale, tuple[float, float]] = {
    "share": (0, 1),
    "share_difference": (-2, 2),
    "team_difference": (-2, 2),
    "fraction": (0, 1),
    "correlation": (-1, 1),
    "positive": (0, math.inf),
    "real": (-math.inf, math.inf),
}
_OF_SHARES = ("share", "share_difference", "team_difference")


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan
    items: int | None = None
    note: str | None = None
    """Why the value or the interval is NaN."""

    def negated(self) -> "Estimate":
        return self._replace(value=-self.value, low=-self.high, high=-self.low)


def estimate(statistics: Sequence[Statistic], bootstrap: Bootstrap, level: float = 0.95) -> list[Estimate]:
    """Each statistic with its interval. Many at once cost little more than one."""
    found = []
    for batch in bootstrap.batches(statistics):
        found += intervals(bootstrap.resample(statistics[batch]), bootstrap, level)
    return found


def intervals(resampled: Sequence[Resampled], bootstrap: Bootstrap, level: float) -> list[Estimate]:
    """An `Estimate` for each result of `Bootstrap.resample`. `estimate` does both steps."""
    with np.errstate(all="ignore"):
        influence = np.array([statistic.influence for statistic in resampled]).reshape(-1, bootstrap.items)
        errors = np.sqrt(np.einsum("ij,ij->i", influence, influence))
        informed = np.array([statistic.informative >= FEWEST_INFORMATIVE for statistic in resampled], bool)
        pivoted = np.flatnonzero(informed & (errors > 0))
        unit = (influence[pivoted] / errors[pivoted, None]).astype(np.float32)
        pivots = bootstrap.sums(unit) / np.sqrt(bootstrap.sums(unit**2))
        pivots[np.isnan(pivots)] = 0
        pivots.sort(axis=1)
        by_position = dict(zip(pivoted.tolist(), pivots, strict=True))
        found = []
        for position, (statistic, error) in enumerate(zip(resampled, errors.tolist(), strict=True)):
            inner = _interval(statistic, error, by_position.get(position), level)
            found.append(clip_to_limits(_apply_outer(statistic, inner), *statistic.limits))
        return found


@lru_cache(maxsize=4096)
def _unseen_share(items: int, level: float) -> float:
    """How common a kind of item could be, though a sample of so many has none."""
    return wilson(0, items, level)[1]


def wilson(value: float, items: float, level: float = 0.95) -> tuple[float, float]:
    """Wilson's (1927) score interval for a share."""
    return _score_interval(value, float(ndtri((1 + level) / 2)) ** 2 / items)


def with_unseen_items(value: float, items: int, level: float) -> tuple[float, float]:
    """The range of a share if items that score 0, or 1, were as common as a sample that missed them all allows."""
    unseen = _unseen_share(items, level)
    return value * (1 - unseen), value + unseen * (1 - value)


def widen(found: Estimate, factor: float) -> Estimate:
    """With each end of its interval `factor` times as far from the value."""
    low, high = (found.value + factor * (end - found.value) for end in (found.low, found.high))
    return found._replace(low=low, high=high)


def bonferroni_interval(difference: Estimate, among: float, level: float) -> Estimate:
    """The interval of one of `among` differences, widened so that all of theirs hold together.

    This is Bonferroni's correction, with each side stretched by the ratio of the normal quantiles.
    """
    if among <= 1:
        return difference
    tail = (1 - level) / 2
    return widen(difference, float(ndtri(tail / among) / ndtri(tail)))


def clip_to_limits(found: Estimate, lowest: float, highest: float) -> Estimate:
    """An estimate whose value and ends lie where the truth must."""
    if found.low < lowest or found.high > highest or not lowest <= found.value <= highest:
        value, low, high = np.clip(found[:3], lowest, highest).tolist()
        return found._replace(value=value, low=low, high=high)
    return found


def ratio_interval(top: Estimate, bottom: Estimate, correlation: float) -> Estimate:
    """top / bottom from their own intervals, so that it excludes 0 exactly when `top` does.

    The bottom must be positive. This is Fieller's method with the variances recovered from the intervals' ends (MOVER,
    Donner and Zou), given the correlation of the two estimates.
    """
    value = top.value / bottom.value
    if not (bottom.low > 0 and math.isfinite(top.low)):
        return Estimate(value, items=top.items, note="no interval: what it is a share of could be 0")

    def lower_end(sign: int, end: float) -> float:
        # The ratio r at which the lower limit of sign * top - r * bottom is 0: a root of a quadratic.
        centre, low = sign * top.value, sign * end
        down, across = centre - low, bottom.high - bottom.value if low > 0 else bottom.low - bottom.value
        square = bottom.value**2 - across**2
        half = centre * bottom.value - sign * correlation * down * abs(across)
        constant = centre**2 - down**2
        root = math.sqrt(max(half**2 - square * constant, 0))
        return constant / (half + root) if low > 0 else (half - root) / square

    return Estimate(value, lower_end(1, top.low), -lower_end(-1, top.high), top.items)


def _apply_outer(statistic: Resampled, inner: Estimate) -> Estimate:
    if not statistic.outer:
        return inner
    value, *ends = statistic.outer(np.array(inner[:3])).tolist()
    if math.isnan(value):
        return Estimate(math.nan, items=inner.items, note=statistic.undefined)
    if not all(map(math.isfinite, ends)):
        return Estimate(value, items=inner.items, note=inner.note or "no interval: it would have no upper end")
    return Estimate(value, min(ends), max(ends), inner.items)


def _interval(statistic: Resampled, error: float, pivots: np.ndarray | None, level: float) -> Estimate:
    """The span of every method that applies, or the reason why there is no interval. `error` is the standard error."""
    value, items, scale = statistic.value, statistic.items, statistic.scale
    if not math.isfinite(value):
        return Estimate(math.nan, items=items, note=statistic.undefined)
    if items < 2:
        return Estimate(value, items=items, note="no interval from one item")
    if not math.isfinite(error):
        return Estimate(value, items=items, note="no interval: it is undefined without one of the items")
    if pivots is None and scale not in _OF_SHARES:
        reason = f"too few items inform it ({statistic.informative})" if error else "no item moves it"
        return Estimate(value, items=items, note=f"no interval: {reason}")
    draws = statistic.draws
    if not math.isfinite(draws.sum()):
        draws = draws[np.isfinite(draws)]
    if pivots is not None and len(draws) < (1 + level) / 2 * len(statistic.draws):
        return Estimate(value, items=items, note="no interval: it is undefined in too many resamples")

    t, tail = _student(items, level)
    unseen = _unseen_share(items, level)
    ends = [value]
    if len(draws) and (pivots is None or statistic.jumps or items < MANY_ITEMS):
        ends += _tails(np.sort(draws), tail)
    if pivots is not None:
        ends += _bootstrap_t(statistic, error, pivots, level)
        if items < MANY_ITEMS:
            ends += _on_own_scale(value, t * error, scale)
        if items < MANY_ITEMS and scale in ("positive", "real"):
            # However alike the items are, so few cannot rule out a small share that contribute nothing.
            ends.append(value * (1 - level) ** (1 / items))
    elif scale == "share":
        ends += wilson(value, items, level)
    else:
        # Items unlike any in the sample could be this common, and could differ by a whole point.
        half_width = math.hypot(t * error, unseen)
        ends += [value - half_width, value + half_width]
    if scale == "share":
        ends += with_unseen_items(value, items, level)
    if scale == "team_difference":
        # A side that is right on every item shows no variance, so its gap to a smooth pooled vote would look sure.
        ends += [value - unseen, value + unseen]
    lowest, highest = _RANGES[scale]
    low, high = max(min(ends), min(lowest, value)), min(max(ends), max(highest, value))
    return Estimate(value, low, high, items)


def _bootstrap_t(statistic: Resampled, error: float, pivots: np.ndarray, level: float) -> list[float]:
    """The two ends. A pivot is a sum over its root sum of squares, of which Student's t is a rising function."""
    value, items = statistic.value, statistic.items
    t, _ = _student(items, level)
    least, greatest = -math.inf, math.inf
    if statistic.scale in _OF_SHARES:
        # The method explodes where one item holds nearly all the variance, but a share's items cannot be that extreme.
        reach = t * error + _unseen_share(items, level)
        least, greatest = value - reach, value + reach
    if statistic.scale == "share":
        # No share varies more than one of noughts and ones. This limit meets Wilson's where the items get sparse.
        widest = (*_clopper_pearson(value, items, level), *_on_own_scale(value, t * error, "share"))
        least, greatest = max(least, min(widest)), min(greatest, max(widest))
    ends = []
    for pivot in _tails(pivots, (1 - level) / 2):
        half_width = error * pivot / math.sqrt(max(1 - pivot**2 / items, 1 / items))
        ends.append(min(max(value - half_width, least), greatest))
    return ends


@lru_cache(maxsize=4096)
def _student(items: int, level: float) -> tuple[float, float]:
    """Student's quantile, and the tail at which a percentile interval is as wide (Hesterberg 2015)."""
    t = float(stdtrit(items - 1, (1 + level) / 2))
    return t, float(ndtr(-t * math.sqrt(items / (items - 1))))


def _tails(ordered: np.ndarray, tail: float) -> tuple[float, float]:
    rank = max(round(tail * (len(ordered) + 1)) - 1, 0)
    return float(ordered[rank]), float(ordered[-1 - rank])


def _clopper_pearson(value: float, items: int, level: float) -> tuple[float, float]:
    """The exact binomial interval, for a count that need not be whole."""
    hits, tail = min(max(value * items, 1e-9), items - 1e-9), (1 - level) / 2
    return float(betaincinv(hits, items - hits + 1, tail)), float(betaincinv(hits + 1, items - hits, 1 - tail))


def _score_interval(value: float, weight: float) -> tuple[float, float]:
    half_width = math.sqrt(max(weight * value * (1 - value), 0) + weight**2 / 4)
    centre = value + weight / 2
    return max((centre - half_width) / (1 + weight), 0), min((centre + half_width) / (1 + weight), 1)


def _on_own_scale(value: float, half_width: float, scale: Scale) -> tuple[float, float]:
    """value ± half_width, bent to fit its range: by Wilson's method, the logarithm, the logit or Fisher's z."""
    lowest, highest = _RANGES[scale]
    if scale == "share" and 0 < value < 1:
        # Wilson's, for as many independent trials as would give this variance.
        return _score_interval(value, half_width**2 / (value * (1 - value)))
    if scale == "positive" and value > half_width:
        return value * math.exp(-half_width / value), value * math.exp(half_width / value)
    if scale in ("fraction", "correlation") and lowest + half_width < value < highest:
        half = (highest - lowest) / 2
        centred = (value - lowest) / half - 1
        z, step = math.atanh(centred), half_width / half / (1 - centred**2)
        return lowest + half * (1 + math.tanh(z - step)), lowest + half * (1 + math.tanh(z + step))
    return value - half_width, value + half_width
