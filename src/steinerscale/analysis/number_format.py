"""How a number and its interval are written, the same in sentences and in tables."""

import math
import re
from typing import Any, Literal

import numpy as np
import pandas as pd

from steinerscale.stats import Estimate

Unit = Literal["share", "points", "gap", "number", "change", "count", "amount"]
"""A share is written in percent and a difference of shares in points. `points` and `change` show their sign."""

INTERVAL = re.compile(r"(\[[^][]{1,40}\])")
"""Finds an interval in a sentence."""

_ROUNDING_ERROR = 1e-9
_FORMATS: dict[Unit, tuple[int, str, str]] = {
    "share": (100, "z.1f", "%"),
    "points": (100, "+z.1f", " points"),
    "gap": (100, "z.1f", " points"),
    "number": (1, "z.2f", ""),
    "change": (1, "+z.2f", ""),
    "count": (1, "z,.0f", ""),
    "amount": (1, "z,.1f", ""),
}


def estimate_of(row: Any) -> Estimate:
    """The estimate in one row of a table."""
    items, note = row["items"], row["note"]
    return Estimate(
        row["value"], row["low"], row["high"], None if pd.isna(items) else int(items), None if pd.isna(note) else note
    )


def number(value: float, unit: Unit) -> str:
    scale, form, _ = _FORMATS[unit]
    return f"{value * scale:.2e}" if abs(value * scale) >= 1e10 else format(value * scale, form)


def interval(estimate: Estimate, unit: Unit) -> str:
    return "" if math.isnan(estimate.low) else f"[{_end(estimate.low, unit)}, {_end(estimate.high, unit)}]"


def _end(value: float, unit: Unit) -> str:
    """A difference is judged by which side of zero its ends lie on, so they are not rounded to zero."""
    text = number(value, unit)
    if text[0] == "+" and float(text) == 0 and abs(value) > _ROUNDING_ERROR:
        return np.format_float_positional(value * _FORMATS[unit][0], 1, fractional=False, sign=True)
    return text


def plain(value: float, unit: Unit) -> str:
    return number(value, unit) + _FORMATS[unit][2]


def format_estimate(estimate: Estimate, unit: Unit) -> str:
    """Such as "34.3% [31.7, 36.9]"."""
    return f"{plain(estimate.value, unit)} {interval(estimate, unit) or '[no interval]'}"


def span(bounds: pd.DataFrame) -> str:
    """The rows of a lower and an upper bound on a share, as "34.3% to 36.0% [31.7, 38.4]", with their outer ends."""
    ends = dict.fromkeys(plain(value, "share") for value in sorted(bounds["value"]))
    outer = Estimate(math.nan, bounds["low"].min(skipna=False), bounds["high"].max(skipna=False))
    return f"{' to '.join(ends)} {interval(outer, 'share') or '[no interval]'}"


def format_cost(value: float, unit: str) -> str:
    """Such as "1,200 tokens". Money has three digits and no currency, which a price does not name."""
    if unit == "money":
        return np.format_float_positional(value, 3, fractional=False, trim="-")
    return f"{value:,.0f} {unit.replace('_', ' ')}"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"
