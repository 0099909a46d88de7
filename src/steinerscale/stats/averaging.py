"""Teams that average, and the split of their squared error into the item's bias, which averaging keeps, and noise.

Errors are log10(estimate / reference), members lie along the last axis, and NaN abstains.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from steinerscale.core import ONE_ORDER
from steinerscale.stats.arrays import Bools, Floats, Ints, item_means, mean_present, ratio, total
from steinerscale.stats.statistic import Statistic, mean, share

_MISS = 0.01
"""How often an item's interval misses its bias, on each side."""
_OUTLIER = 5 * 1.4826
"""In median absolute deviations: five standard deviations of a normal error."""


def geometric_mean(errors: Floats) -> Floats:
    """The error of the members' geometric mean. NaN for a team with no estimate."""
    return mean_present(errors)


def median_and_trimmed(errors: Floats) -> tuple[Floats, Floats]:
    """The errors of the median and of the mean without the lowest and the highest 20%, rounded down."""
    ordered = np.sort(errors.reshape(-1, errors.shape[-1]), axis=1)
    # Abstentions sort last, so only the teams that end in one need counting.
    counts, short = np.full(len(ordered), ordered.shape[1]), np.isnan(ordered[:, -1])
    counts[short] -= np.isnan(ordered[short]).sum(axis=1)
    median, trimmed = np.full((2, len(ordered)), np.nan)
    for count in np.flatnonzero(np.bincount(counts, minlength=1)[1:]) + 1:
        teams, cut = np.flatnonzero(counts == count) if short.any() else slice(None), count // 5
        median[teams] = (ordered[teams, (count - 1) // 2] + ordered[teams, count // 2]) / 2
        trimmed[teams] = total(ordered[teams, cut : count - cut]) / (count - 2 * cut)
    return median.reshape(errors.shape[:-1]), trimmed.reshape(errors.shape[:-1])


def dispersion(errors: Floats, clip: float = np.inf) -> Floats:
    """The members' standard deviation, each held within `clip` of their median. NaN with fewer than two estimates."""
    errors = np.clip(errors - median_and_trimmed(errors)[0][..., None], -clip, clip)
    count = (~np.isnan(errors)).sum(axis=-1)
    squares = np.nansum((errors - mean_present(errors)[..., None]) ** 2, axis=-1)
    return np.sqrt(ratio(squares, np.maximum(count - 1, 0)))


def within_order(error: Floats) -> Bools:
    """Within one order of magnitude, the boundary included. No estimate is a miss."""
    return np.abs(error) <= ONE_ORDER


def error_scores(error: Floats, clip: float) -> dict[str, Floats]:
    """`within_order`, `mae`, `mse` and `fp_score` of estimates that have already been aggregated.

    Without an estimate the two scores are 0 and the two errors are NaN. Only the errors are clipped.
    """
    size = np.abs(error)
    clipped = np.minimum(size, clip)
    return {
        "within_order": within_order(error).astype(float),
        "mae": clipped,
        "mse": clipped**2,
        "fp_score": np.fmax(1 - size / 3, 0),
    }


class Decomposition(NamedTuple):
    """Each item's mean error and its variance. An item with under two estimates enters no statistic."""

    bias: Floats
    variance: Floats
    estimates: Ints

    @property
    def bias_noise(self) -> Floats:
        """The sampling variance of `bias`: s²/n."""
        return ratio(self.variance, self.estimates)

    @property
    def squared_bias(self) -> Floats:
        """ē² - s²/n, whose mean is B²."""
        return self.bias**2 - self.bias_noise

    def mse(self, n: float | Floats) -> Floats:
        """Per item, the squared error of the mean of `n` estimates. Its mean is B² + σ²/N."""
        return self.squared_bias + self.variance / n

    def rms_bias(self) -> Statistic:
        """B, the root mean square of the biases. Noise can take the estimate of B² below 0, which counts as 0."""
        return mean(self.squared_bias, "positive").through(lambda square: np.sqrt(np.maximum(square, 0)))

    def bias_share(self) -> Statistic:
        """B² / (B² + σ²): the share of one agent's squared error that no team removes.

        A negative B² counts as 0 only in the end: cut earlier, it would leave the interval nothing to resample.
        """
        return Statistic(
            (self.squared_bias, self.variance),
            lambda bias, noise: ratio(bias, bias + noise),
            "fraction",
            informative=self.variance > 0,
            undefined="undefined when every estimate is exact",
            limits=(0, 1),
        )

    def icc(self) -> Statistic:
        """The intraclass correlation V / (V + σ²), where V = var(ē) - mean(s²/n) is centred, unlike B²."""
        items = int((~np.isnan(self.variance)).sum())

        def icc(bias: Floats, square: Floats, bias_noise: Floats, noise: Floats) -> Floats:
            between = _variance(bias, square, items) - bias_noise
            return ratio(between, between + noise)

        return Statistic(
            (self.bias, self.bias**2, self.bias_noise, self.variance),
            icc,
            "fraction",
            informative=self.variance > 0,
            undefined="undefined with one item, or when every error is the same",
        )

    def limit_bounds(self, keep: Bools, outliers: float) -> tuple[Statistic, Statistic]:
        """Bounds on the share of the kept items whose true bias is within one order, as an unlimited team would be.

        Each item's mean gets a t interval, no narrower than `outliers`, the `outlier_variance`, implies: an item that
        happens to lack the model's rare wild estimates looks surer than it is. The lower bound counts the items whose
        interval lies within one order, and the upper one those whose interval reaches it. Both then allow for the
        intervals that miss. An item with under two estimates could be either. Where B² is small, Markov's inequality
        gives a better lower bound, 1 - B².
        """
        half_width = stdtrit(np.maximum(self.estimates - 1, 1), 1 - _MISS) * np.sqrt(self.bias_noise)
        half_width = np.maximum(half_width, ndtri(1 - _MISS) * np.sqrt(outliers / np.maximum(self.estimates, 1)))
        size = np.abs(self.bias)
        inside = within_order(size + half_width)
        outside = ~np.isnan(half_width) & ~within_order(np.maximum(size - half_width, 0))
        sure = share(inside).where(keep).through(lambda share: np.maximum(share - _MISS, 0) / (1 - _MISS), (0, 1))
        possible = share(~outside).where(keep).through(lambda share: np.minimum(share / (1 - 2 * _MISS), 1), (0, 1))
        squares = mean(np.where(np.isnan(half_width), 1, self.squared_bias)).where(keep)
        markov = squares.through(lambda square: np.clip(1 - square, 0, 1), (0, 1))
        return markov if markov.value > sure.value else sure, possible

    def where(self, keep: np.ndarray) -> "Decomposition":
        """This decomposition over only the items that `keep` marks."""
        return Decomposition(np.where(keep, self.bias, np.nan), np.where(keep, self.variance, np.nan), self.estimates)


def decompose(item: Ints, error: Floats, items: int, clip: float = np.inf) -> Decomposition:
    """Decompose a flat list of members' errors, each clipped to ±`clip`. NaN abstains."""
    parsed = ~np.isnan(error)
    item, error = item[parsed], np.clip(error[parsed], -clip, clip)
    estimates = np.bincount(item, minlength=items)
    bias = item_means(item, error, items)
    variance = ratio(np.bincount(item, (error - bias[item]) ** 2, items), np.maximum(estimates - 1, 0))
    # Equal estimates leave rounding error, which must not pass for spread.
    return Decomposition(bias, np.where(variance < 1e-24, 0, variance), estimates)


def outlier_variance(deviation: Floats) -> float:
    """The part of the noise that wild estimates make, from each estimate's distance to its item's median."""
    size = np.abs(deviation[~np.isnan(deviation)])
    return float(np.mean(np.where(size > _OUTLIER * np.median(size), size, 0) ** 2)) if len(size) else 0.0


def bias_correlation(first: Decomposition, second: Decomposition, *, corrected: bool) -> Statistic:
    """Pearson's correlation of two models' item biases.

    `corrected` takes the sampling noise of the biases out of both variances, and keeps the result within ±1.
    """
    noise = [model.bias_noise if corrected else np.zeros_like(model.bias) for model in (first, second)]
    x, y = first.bias, second.bias
    items = int((~np.isnan(x + y + noise[0] + noise[1])).sum())

    def correlation(x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats, *noise: Floats) -> Floats:
        spread = np.maximum(_variance(x, xx, items) - noise[0], 0) * np.maximum(_variance(y, yy, items) - noise[1], 0)
        return np.clip(ratio((xy - x * y) * ratio(items, items - 1), np.sqrt(spread)), -1, 1)

    return Statistic(
        (x, y, x * x, y * y, x * y, *noise),
        correlation,
        "correlation",
        undefined="undefined when a model's biases vary no more than their noise",
    )


def _variance(average: Floats, square: Floats, items: int) -> Floats:
    spread = square - average**2
    return np.where(spread > 1e-12 * square, spread, 0) * ratio(items, items - 1)
