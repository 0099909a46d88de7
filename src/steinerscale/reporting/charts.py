"""Plain descriptions of figures, with no Matplotlib in them, which can be sent to another process to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from steinerscale.analysis.scopes import Scope
from steinerscale.reporting.names import SIMULATED, warnings_for
from steinerscale.stats.arrays import Floats

# Okabe and Ito's palette. Series also differ in marker or dash, so none relies on colour alone.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
BLACK, GREY = "#000000", "#888888"
PERCENT = 100
MOST_PANELS = 12

Scale = Literal["sizes", "log", "linear", "counts"]
Guide = Literal["zero", "from_zero", "percent", ""]


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str = ""
    line: str = "-"
    """Matplotlib's dashes. With a line, intervals are a band. With "", they are bars."""
    hollow: bool = False
    steps: bool = False
    """Whether a value holds until the next one."""


class Series(NamedTuple):
    label: str
    x: Floats
    y: Floats
    low: Floats
    high: Floats
    style: Style | None = None
    """None for the figure's next style, which this label then keeps in all its panels."""


class Shade(NamedTuple):
    label: str
    x: Floats
    low: Floats
    high: Floats


class Plot(NamedTuple):
    """One panel. `x` and `y` are the titles of its axes."""

    title: str
    x: str
    y: str
    marks: Sequence[Series | Shade]
    scale: Scale = "sizes"
    guide: Guide = ""
    names: Sequence[str] = ()
    """Where each x is a position among these, the panel is turned on its side and has a row for each."""


class Chart(NamedTuple):
    """One figure that is ready to draw. `name` is the stem of its files."""

    name: str
    heading: str
    panels: Sequence[Plot]
    warnings: Sequence[str] = ()
    wide: bool = False
    """Whether even a single panel takes the page's full width."""

    @property
    def simulated(self) -> bool:
        return SIMULATED in self.warnings


class Drawn(NamedTuple):
    pdf: bytes
    png: bytes
    inches: float


def paged(
    name: str, heading: str, scopes: Sequence[Scope], panels: Sequence[Plot], most: int = MOST_PANELS, *, wide: bool
) -> list[Chart]:
    """The panels as figures of at most `most` each."""
    charts = []
    for page, start in enumerate(range(0, len(panels), most), 1):
        stem = name if page == 1 else f"{name}--{page}"
        charts.append(Chart(stem, heading, panels[start : start + most], warnings_for(scopes), wide))
    return charts


def series(
    label: str,
    rows: pd.DataFrame,
    style: Style | None = None,
    *,
    x: str = "n",
    scale: float = PERCENT,
    bare: bool = False,
) -> list[Series]:
    """The rows' values along `x`, with their intervals unless `bare`, or nothing if they have no value."""
    if rows.empty or rows["value"].isna().all():
        return []
    along, y, low, high = rows.sort_values(x)[[x, "value", "low", "high"]].to_numpy(float).T
    if bare:
        low = high = np.full(len(y), np.nan)
    return [Series(label, along, y * scale, low * scale, high * scale, style)]
