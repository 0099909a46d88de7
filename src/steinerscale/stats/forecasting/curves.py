"""Curves over team size, forecast from a pilot's pools. `bench_forecast.py` is their back-test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from steinerscale.stats.arrays import Floats, Ints, mean_present, ratio
from steinerscale.stats.averaging import error_scores
from steinerscale.stats.bootstrap import Bootstrap
from steinerscale.stats.choosing import sufficient_size
from steinerscale.stats.correctness import pass_at
from steinerscale.stats.exact_voting import exact_plurality
from steinerscale.stats.forecasting.mixture import Mixture, Votes
from steinerscale.stats.forecasting.ranges import possible_range
from steinerscale.stats.intervals import Estimate, estimate, with_unseen_items
from steinerscale.stats.statistic import Statistic, combine, mean
from steinerscale.stats.voting import Tally

# A size is advised only up to this many times the pilot's replies per item: past that, the model alone would speak.
_MAX_EXTRAPOLATION = 3
_AMPLE_ITEMS = 500


@dataclass(frozen=True)
class Curve:
    points: Sequence[Statistic]
    """The curve's value for teams of 1, 2, ..."""
    uncertainty: Floats
    """(sources, sizes): independent errors of the model that resampling the items would not show."""
    paired_variance: float
    """The variance of one item's difference between the largest team and a single agent of the same model."""
    variance: float
    """The variance of the largest team's score on one item."""
    possible: Floats | None = None
    """(2, sizes): the range that the pilot cannot exclude. NaN if its replies cannot be independent."""
    proxy: "Curve | None" = None
    """A curve that should fall alike and is measured more steadily. The shortfalls' intervals span its own too."""

    @property
    def is_error(self) -> bool:
        return self.points[-1].scale == "positive"

    def estimates(self, bootstrap: Bootstrap, level: float) -> list[Estimate]:
        found = _widen(estimate(self.points, bootstrap, level), self.uncertainty, level)
        if self.is_error:
            return [_as_error(point) for point in found]
        return [_as_share(point, level) for point in found]

    def shortfalls(self, bootstrap: Bootstrap, level: float) -> list[Estimate]:
        """How much worse each size is than the largest: in points for a share, relatively for an error."""
        last = self.points[-1]
        if self.is_error:
            gaps = [combine(lambda own, best: ratio(own - best, best), [point, last]) for point in self.points[:-1]]
        else:
            gaps = [last - point for point in self.points[:-1]]
        uncertainty = self.uncertainty[:, -1:] - self.uncertainty[:, :-1]
        found = [*_widen(estimate(gaps, bootstrap, level), uncertainty, level), Estimate(0.0, 0.0, 0.0)]
        if not self.proxy:
            return found
        return [
            own._replace(low=np.minimum(own.low, other.low), high=np.maximum(own.high, other.high))
            for own, other in zip(found, self.proxy.shortfalls(bootstrap, level), strict=True)
        ]


def forecast_votes(
    tally: Tally,
    largest: int,
    metrics: Sequence[str] = ("pass", "plurality"),
    *,
    multiple_choice: bool = False,
    level: float = 0.95,
) -> dict[str, Curve]:
    """Each item's exact pooled value, as far as its pool goes, plus the growth that the mixture expects of it.

    Every item needs a reply. `level` is that of each curve's `possible` range.
    """
    right = np.rint((tally.counts * tally.correct).sum(axis=1)).astype(np.int64)
    wrong = np.rint(tally.counts * (1 - tally.correct)).astype(np.int64)
    votes = Votes(right, tally.counts.sum(axis=1) + tally.abstentions - right - wrong.sum(axis=1), wrong)
    mixture, depth = Mixture(votes, multiple_choice=multiple_choice), votes.sizes.min()
    reached = np.minimum(votes.sizes[:, None], np.arange(1, largest + 1)) - 1
    known = int(reached.max()) + 1
    curves: dict[str, Curve] = {}
    for metric in metrics:
        exact = pass_at(right, votes.sizes, known) if metric == "pass" else exact_plurality(*tally, known)
        pooled = np.take_along_axis(exact, reached, axis=1)
        growth = mixture.growth(metric, largest)
        by_item = pooled + growth.by_item
        means = by_item.mean(axis=0)
        ceiling = [point.value for point in curves["pass"].points] if "pass" in curves else 1
        # Shifted into range, since clipping each resample would shrink the interval to nothing.
        by_item += means.clip(0, ceiling) - means
        # With its pull on the fit, an item's value can leave the range that a share's interval relies on.
        points = [mean(by_item[:, n], "share" if n < depth else "share_difference") for n in range(largest)]
        value = points[-1].value
        paired = mixture.disagreement(metric, largest) - (value - points[0].value) ** 2
        possible = possible_range(votes, metric, pooled, level)
        curves[metric] = Curve(points, growth.uncertainty, max(paired, 0.0), value * (1 - value), possible)
    return curves


def forecast_errors(errors: Floats, pool_sizes: Ints, largest: int, clip: float) -> dict[str, Curve]:
    """`within_order`, `mae` and `mse` of the geometric mean, meant for teams larger than the pools.

    `errors` is (items, replies), with NaN for abstentions and padding. Each row must be in random order, since
    adjacent replies stand for smaller teams. Each metric is read as the variance that it would imply of a normal
    error, and that variance is linear in one over the number of estimates.
    """
    ordered = np.take_along_axis(errors, np.argsort(np.isnan(errors), axis=1, kind="stable"), axis=1)
    parsed = (~np.isnan(errors)).sum(axis=1)
    whole = error_scores(mean_present(ordered), clip)
    fewer = np.maximum(parsed - 1, 1)
    alone, others = error_scores(ordered, clip), error_scores(_windows(ordered, parsed, fewer), clip)
    # A count of hits is too coarse to show the effect of one estimate less.
    half = np.maximum(parsed // 2, 1)
    halves = error_scores(_windows(ordered, parsed, half), clip)
    usable = np.arange(errors.shape[1]) < np.maximum(parsed, 1)[:, None]
    curves = {}
    for metric, (forward, back) in _IMPLIED_VARIANCE.items():
        is_share = metric == "within_order"
        smaller, scores = (half, halves) if is_share else (fewer, others)
        inverse = np.where(parsed > 0, 1 / np.maximum(parsed, 1), 0)
        far = mean_present(np.where(usable, scores[metric], np.nan))
        known = (whole[metric], far, inverse, (parsed > 0) / smaller)
        function = partial(_extrapolate, forward, back)
        points = [
            Statistic(
                (*known, np.minimum(inverse * pool_sizes / size, 1)), function, "share" if is_share else "positive"
            )
            for size in range(1, largest + 1)
        ]
        # The other replies' mean stands in for the team, since it is independent of the reply given the item.
        gaps = (others[metric] - alone[metric])[usable & (parsed != 1)[:, None]]
        paired, variance = (float(mean_present(x**2) - mean_present(x) ** 2) for x in (gaps, whole[metric]))
        curves[metric] = Curve(points, np.zeros((0, largest)), paired, variance)
    # The slope of the MAE comes from the few items whose errors are near 0, which a small pilot often lacks.
    root = replace(curves["mse"], points=[point.map(np.sqrt, "positive") for point in curves["mse"].points])
    return curves | {"mae": replace(curves["mae"], proxy=root)}


class SizeAdvice(NamedTuple):
    """Bounds on the smallest team that is within a tolerance of the largest, and whether they are tight enough."""

    fewest: int
    """The pilot shows that every smaller team falls short."""
    sure: int
    """The pilot shows that this team and every larger one are within the tolerance. The largest always is."""
    settled: bool


def advise_size(shortfalls: Sequence[Estimate], tolerance: float, pilot: int) -> SizeAdvice:
    """The advice from `Curve.shortfalls` and `pilot`, the pilot's replies per item.

    `sure` settles it if it saves half of the largest team, or if no team under half its own size could do.
    """
    sizes = range(1, len(shortfalls) + 1)
    # A size with no interval is neither ruled out nor shown to be enough.
    fewest = next(size for size in sizes if not shortfalls[size - 1].low > tolerance + 1e-12)
    sure = sufficient_size(sizes, shortfalls, tolerance)
    return SizeAdvice(fewest, sure, sure <= min(max(len(sizes) / 2, 2 * fewest), _MAX_EXTRAPOLATION * pilot))


def next_pilot(replies: int, items: int, largest: int) -> tuple[int, int]:
    """The replies per item and the items to try when a pilot settles nothing.

    Replies grow to half of the largest team. From there on, it is the sampling of items that leaves the doubt.
    """
    half = math.ceil(largest / 2)
    if replies < half:
        return min(half, _MAX_EXTRAPOLATION * max(replies, 5)), max(items, _AMPLE_ITEMS)
    return replies, max(4 * items, _AMPLE_ITEMS)


def _as_error(found: Estimate) -> Estimate:
    value, low, high = np.maximum(found[:3], 0).tolist()
    return found._replace(value=value, low=low, high=high)


def _as_share(found: Estimate, level: float) -> Estimate:
    """The estimate clipped to [0, 1], and widened by `with_unseen_items` as the pooled part of the curve is."""
    value, low, high = np.clip(found[:3], 0, 1).tolist()
    least, greatest = with_unseen_items(value, found.items or 1, level)
    return found._replace(value=value, low=min(low, least), high=max(high, greatest))


def _widen(estimates: Sequence[Estimate], uncertainty: Floats, level: float) -> list[Estimate]:
    half_widths = ndtri((1 + level) / 2) * np.linalg.norm(uncertainty, axis=0)
    widened = []
    for found, half_width in zip(estimates, half_widths, strict=True):
        if half_width:
            below, above = (math.hypot(end - found.value, half_width) for end in (found.low, found.high))
            found = found._replace(low=found.value - below, high=found.value + above)
        widened.append(found)
    return widened


_Transform = Callable[[Floats], Floats]
_IMPLIED_VARIANCE: dict[str, tuple[_Transform, _Transform]] = {
    "within_order": (
        lambda hits: ndtri((1 + np.clip(hits, 1e-9, 1)) / 2) ** -2,
        lambda variance: np.round(2 * ndtr(variance**-0.5) - 1, 8),
    ),
    "mae": (np.square, np.sqrt),
    "mse": (np.asarray, np.asarray),
}


def _extrapolate(
    forward: _Transform, back: _Transform, near: Floats, far: Floats, at_near: Floats, at_far: Floats, at: Floats
) -> Floats:
    slope = np.nan_to_num(ratio(forward(far) - forward(near), at_far - at_near))
    # Nothing falls faster than the variance of unbiased estimates.
    floor = forward(near) * np.fmin(at / at_near, 1)
    return back(np.maximum(forward(near) + slope * (at - at_near), floor))


def _windows(ordered: Floats, parsed: Ints, width: Ints) -> Floats:
    """Column k: the mean of the `width` estimates that follow an item's k-th, going round in a circle."""
    steps = np.arange(2 * ordered.shape[1])
    sums = np.cumsum(np.take_along_axis(ordered, steps % np.maximum(parsed, 1)[:, None], axis=1), axis=1)
    starts = steps[: ordered.shape[1]]
    return (np.take_along_axis(sums, starts + width[:, None], axis=1) - sums[:, starts]) / width[:, None]
