"""A statistic as a function of means over items, which is all that the bootstrap needs to know about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from steinerscale.stats.arrays import Bools, Floats, ratio

Scale = Literal["share", "share_difference", "team_difference", "fraction", "correlation", "positive", "real"]
"""The range of a statistic, which decides how its interval is guarded. A `share` is a mean of values from 0 to 1,
and a `fraction` is any other ratio that cannot exceed 1, such as an ICC. A `team_difference` is a
`share_difference` in which one side may vary smoothly, and the other only by rare, whole misses."""

Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False, slots=True)
class Statistic:
    columns: tuple[Floats, ...]
    """Each has a value per item of the task. An item counts only if none of its values is NaN."""
    function: Callable[..., Floats] | None = None
    """Takes each column's mean, as arrays with an entry per resample. None for the mean of a single column."""
    scale: Scale = "real"
    informative: Bools | None = None
    """The items that say something about it. By default, those that do not just repeat the usual value."""
    undefined: str = "undefined on these items"
    """Why `function` may give NaN."""
    smooth: "Statistic | None" = None
    """For a `function` that jumps, as a choice does: a statistic of the same value with the choice held fixed."""
    outer: Callable[[Floats], Floats] | None = None
    """See `through`."""
    limits: Limits = UNLIMITED
    """Where the truth must lie, if its scale does not say so. They cut the value and interval, but no resample."""

    @property
    def present(self) -> Bools:
        """A mask of the items that count: those with no NaN in any column."""
        missing = np.isnan(self.columns[0])
        for column in self.columns[1:]:
            missing |= np.isnan(column)
        return ~missing

    @property
    def value(self) -> float:
        present = self.present
        if not present.any():
            return np.nan
        return float(self.at([column[present].mean(keepdims=True) for column in self.columns]).clip(*self.limits)[0])

    def at(self, means: Sequence[Floats], *, inner: bool = False) -> Floats:
        """The value at these means of the columns. With `inner`, `outer` is not applied."""
        return _evaluate(self.function, None if inner else self.outer, means)

    def where(self, keep: Bools) -> "Statistic":
        """This statistic over only the items that `keep` marks."""
        if keep.all():
            return self
        columns = (np.where(keep, self.columns[0], np.nan), *self.columns[1:])
        return replace(self, columns=columns, smooth=self.smooth and self.smooth.where(keep))

    def map(self, function: Callable[[Floats], Floats], scale: Scale) -> "Statistic":
        """A function of this statistic."""
        smooth = self.smooth and self.smooth.map(function, scale)
        own = partial(_evaluate, self.function, self.outer)
        mapped = replace(self, function=lambda *means: function(own(means)), scale=scale, smooth=smooth)
        return replace(mapped, outer=None, limits=UNLIMITED)

    def through(self, monotone: Callable[[Floats], Floats], limits: Limits = UNLIMITED) -> "Statistic":
        """A monotone function of this statistic, whose interval is that function of this one's."""
        return replace(
            self.map(lambda values: values, self.scale) if self.outer else self, outer=monotone, limits=limits
        )

    @property
    def is_mean(self) -> bool:
        return self.function is None and self.outer is None

    def __sub__(self, other: "Statistic") -> "Statistic":
        """The paired difference, over the items that both have."""
        scales = {self.scale, other.scale}
        scale: Scale = "real"
        if scales <= {"share", "share_difference", "team_difference"}:
            scale = "team_difference" if "team_difference" in scales else "share_difference"
        limits = (-1, 1) if self.scale == other.scale == "share" else UNLIMITED
        if self.is_mean and other.is_mean:
            return Statistic((self.columns[0] - other.columns[0],), None, scale, limits=limits)
        return replace(combine(np.subtract, [self, other], scale), limits=limits)


def _evaluate(
    function: Callable[..., Floats] | None, outer: Callable[[Floats], Floats] | None, means: Sequence[Floats]
) -> Floats:
    """`outer(function(*means))`. It is not a method, so that a closure over it does not keep the columns in memory."""
    with np.errstate(all="ignore"):
        values = function(*means) if function else means[0]
        return outer(values) if outer else values


def mean(values: ArrayLike, scale: Scale = "real") -> Statistic:
    """The mean of a value per item, with NaN for the items that have none."""
    return Statistic((np.asarray(values, float),), None, scale)


def share(values: ArrayLike) -> Statistic:
    """The mean of a value from 0 to 1 per item."""
    return mean(values, "share")


def combine(function: Callable[..., Floats], parts: Sequence[Statistic], scale: Scale = "real") -> Statistic:
    """A function of several statistics, over the items that all have."""
    bounds = list(pairwise(accumulate((len(part.columns) for part in parts), initial=0)))
    own = [partial(_evaluate, part.function, part.outer) for part in parts]

    def combined(*means: Floats) -> Floats:
        return function(*(part(means[start:end]) for part, (start, end) in zip(own, bounds, strict=True)))

    jumps = any(part.smooth for part in parts)
    smooth = combine(function, [part.smooth or part for part in parts], scale) if jumps else None
    return Statistic(tuple(column for part in parts for column in part.columns), combined, scale, smooth=smooth)


def average(parts: Sequence[Statistic], weights: Sequence[float] | None = None) -> Statistic:
    """The mean of statistics of one kind, over the items that all have."""
    if all(part.is_mean for part in parts):
        result = mean(np.average([part.columns[0] for part in parts], 0, weights), parts[0].scale)
    else:
        result = combine(lambda *values: np.average(values, 0, weights), parts, parts[0].scale)
    return replace(result, limits=parts[0].limits)


def quotient(top: Statistic, bottom: Statistic, scale: Scale = "real") -> Statistic:
    """One statistic over another, on the items that both have."""
    return replace(combine(ratio, [top, bottom], scale), undefined="undefined, because its baseline is 0")


def reduction(after: Statistic, before: Statistic) -> Statistic:
    """1 - after / before: the share of an error that is gone."""
    return replace(quotient(after, before).map(lambda left: 1 - left, "real"), limits=(-np.inf, 1))
