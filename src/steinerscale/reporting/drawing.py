"""A chart as a Matplotlib figure, and as PDF and PNG.

Most of Matplotlib's time goes into measuring text for its layout. So the margins are worked out here, from the font's
own widths, and each format is drawn once.
"""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation
from PIL import Image

from steinerscale.reporting import charts
from steinerscale.reporting.charts import Chart, Drawn, Plot, Series, Shade, Style
from steinerscale.reporting.names import one_line

DPI = 200
FONT = "STIXGeneral"
"""It matches Times, ships with Matplotlib, and goes into a PDF in a quarter of the default font's time."""

# Lengths are in inches, and sizes of text in points.
_PAGE, _COLUMN = 6.9, 3.45
_LINE, _X_AXIS, _Y_AXIS, _GAP, _ROW_NAME = 0.15, 0.42, 0.5, 0.14, 1.9
_TEXT, _SMALL = 9, 8.5
_WARNING = "#B00020"
_GUIDE: dict[str, Any] = {"color": charts.GREY, "linewidth": 0.6, "zorder": 1}
_COLOURS = (charts.VERMILION, charts.BLUE, charts.GREEN, charts.PURPLE, charts.ORANGE, charts.SKY)
_TICKS = {"labelsize": _SMALL, "major.size": 2.5, "major.width": 0.6, "major.pad": 2}
_STYLE = {
    "font.family": FONT,
    "font.size": _TEXT,
    "axes.titlesize": _TEXT,
    "axes.titlepad": 4,
    "axes.titley": 1,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.ymargin": 0.08,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in _TICKS.items()},
    "lines.linewidth": 1.3,
    "lines.markersize": 3.8,
    "hatch.linewidth": 0.4,
    "legend.fontsize": _SMALL,
    "text.parse_math": False,
    # Hinting is slow and does nothing at this resolution. Without it, text is as wide in a PNG as in a PDF.
    "text.hinting": "no_hinting",
    # Publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}


def editable(chart: Chart) -> Figure:
    with _figure(chart) as figure:
        figure.set_layout_engine("constrained")  # So that the layout follows the user's edits.
        return figure


def draw(chart: Chart) -> Drawn:
    pdf, png = io.BytesIO(), io.BytesIO()
    with _figure(chart) as figure:
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    Image.frombuffer("RGBA", size, pixels).convert("RGB").save(png, "png", dpi=(DPI, DPI), compress_level=3)
    return Drawn(pdf.getvalue(), png.getvalue(), figure.get_figwidth())


@contextmanager
def _figure(chart: Chart) -> Iterator[Figure]:
    """The finished figure, with its style in force for saving it."""
    # From the defaults, because a user's matplotlibrc could send labels through TeX.
    with matplotlib.style.context(["default", _STYLE]):
        figure, panels = Figure(dpi=DPI), _styled(chart.panels)
        names = [name for panel in panels for name in _row_names(panel)]
        columns = 1 if names else {1: 1, 2: 2, 4: 2}.get(len(panels), 3)
        width = _PAGE if chart.wide or columns > 1 else _COLUMN
        left = _Y_AXIS
        if names:
            left = max(inches(name, _SMALL) for name in names) + _GAP
            width = max(width, left + _COLUMN)
        one_y_axis = len({panel.y for panel in panels}) == 1
        gap = _GAP if one_y_axis else _Y_AXIS + _GAP
        panel_width = (width - left - _GAP - gap * (columns - 1)) / columns
        panel_height = max(min(panel_width * 0.85, 1.7), panel_width * 0.4)
        if names:
            panel_height = 0.2 * max(len(panel.names) for panel in panels) + 0.3
        titles = [fitted(panel.title, panel_width + _GAP / 2, _TEXT) for panel in panels]
        above = _LINE * max(len(title.splitlines()) for title in titles) + 0.06

        rows = math.ceil(len(panels) / columns)
        handles: dict[str, dict[Style | None, Artist]] = {}
        grid = figure.add_gridspec(rows, columns, wspace=gap / panel_width, hspace=(_X_AXIS + above) / panel_height)
        for index, panel in enumerate(panels):
            axes = figure.add_subplot(grid[index])
            axes.set_title(titles[index], linespacing=1.1)
            for label, style, artist in _plot(axes, panel, [other for other in panels if other.x == panel.x]):
                handles.setdefault(label, {}).setdefault(style, artist)
            if one_y_axis and index % columns:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
            if chart.simulated:  # Each panel has its own mark, so that cropping a figure does not lose it.
                axes.text(1, 0.02, "simulated", transform=axes.transAxes, ha="right", size=7, color=_WARNING)
        _share_value_limits(figure.axes, panels)

        top = _add_heading(figure, chart, width) + above
        bottom = _add_legend(figure, handles, width) + _X_AXIS
        height = top + bottom + rows * panel_height + (rows - 1) * (_X_AXIS + above)
        figure.set_size_inches(width, height)
        for heading in figure.texts:
            heading.set_y(1 - 0.06 / height)
        figure.subplots_adjust(left / width, bottom / height, 1 - _GAP / width, 1 - top / height)
        yield figure


def _styled(panels: Sequence[Plot]) -> list[Plot]:
    """The panels with a style for each series that has none. A label has the same style in all."""
    unused = map(Style, cycle(_COLOURS), cycle("os^DvPX"), cycle(("-", "--", "-.", ":")))
    styles: dict[str, Style] = defaultdict(lambda: next(unused))

    def styled(mark: Series | Shade) -> Series | Shade:
        return mark if isinstance(mark, Shade) or mark.style else mark._replace(style=styles[mark.label])

    return [panel._replace(marks=list(map(styled, panel.marks))) for panel in panels]


def _add_heading(figure: Figure, chart: Chart, width: float) -> float:
    """Add the title and any warnings. Returns their height."""
    lines = [*chart.warnings, *fitted(one_line(chart.heading), width - _GAP, _TEXT).splitlines()]
    if not lines:
        return 0
    figure.suptitle("\n".join(lines), linespacing=1.1, fontsize=_TEXT, color=_WARNING if chart.warnings else "black")
    return _LINE * len(lines) + 0.1


def _add_legend(figure: Figure, handles: dict[str, dict[Style | None, Artist]], width: float) -> float:
    """Add one legend below the panels. Returns its height."""
    handles.pop("", None)
    if not handles:
        return 0
    # A space in front, because Matplotlib hides a label that starts with an underscore.
    labels = [" " + fitted(one_line(label), width - 0.7, _SMALL, 1) for label in handles]
    widths = sorted((inches(label, _SMALL) + 0.42 for label in labels), reverse=True)
    rows = math.ceil(len(labels) / max(int((np.cumsum(widths) <= width).sum()), 1))
    # A tuple is drawn as one key, such as a line with its points.
    keys: list[Any] = [tuple(artists.values()) for artists in handles.values()]
    spacing = {"borderaxespad": 0.1, "handlelength": 2.2, "handletextpad": 0.2, "columnspacing": 1.2}
    figure.legend(keys, labels, loc="outside lower center", ncols=math.ceil(len(keys) / rows), frameon=False, **spacing)
    return 0.06 + 0.175 * rows


def _share_value_limits(drawn: Sequence[Axes], panels: Sequence[Plot]) -> None:
    """Axes that measure the same get the same limits, so that the eye can compare them."""
    for title in {panel.y for panel in panels}:
        alike = [(axes, panel) for axes, panel in zip(drawn, panels, strict=True) if panel.y == title]
        limits = np.array([axes.get_xlim() if panel.names else axes.get_ylim() for axes, panel in alike])
        for axes, panel in alike:
            set_limits = axes.set_xlim if panel.names else axes.set_ylim
            set_limits(limits.min(), limits.max())


def _plot(axes: Axes, panel: Plot, same_x: Sequence[Plot]) -> Iterator[tuple[str, Style | None, Artist]]:
    """Draw a panel, and give the legend's entries. Its horizontal axis spans the data of all of `same_x`."""
    for place, mark in enumerate(panel.marks):
        if isinstance(mark, Shade):
            area = axes.fill_between(mark.x, mark.low, mark.high, facecolor="none", edgecolor="#999999", hatch="////")
            area.set_linewidth(0)
            if len(mark.x) > 1:
                yield mark.label, None, area
        elif mark.style and panel.names:
            yield mark.label, mark.style, _dots(axes, mark, mark.style, 0.14 * (place - (len(panel.marks) - 1) / 2))
        elif mark.style:
            yield mark.label, mark.style, _curve(axes, mark, mark.style)
    values = axes.xaxis if panel.names else axes.yaxis
    values.set_major_locator(_round_ticks())
    values.grid(True)
    values.set_label_text(panel.y)
    # Fixed places for the axes' titles, so that no tick need be measured.
    in_inches = axes.figure.dpi_scale_trans
    axes.xaxis.set_label_coords(0.5, 0, axes.transAxes + ScaledTranslation(0, -0.21, in_inches))
    axes.yaxis.set_label_coords(0, 0.5, axes.transAxes + ScaledTranslation(-0.33, 0, in_inches))
    if panel.names:
        axes.set_yticks(range(len(panel.names)), _row_names(panel))
        axes.set_ylim(len(panel.names) - 0.4, -0.9)
        axes.tick_params(axis="y", length=0)
    else:
        axes.set_xlabel(panel.x)
        _x_axis(axes, panel, np.concatenate([mark.x for other in same_x for mark in other.marks]))
    _guide(axes, panel)


def _row_names(panel: Plot) -> list[str]:
    return [fitted(one_line(name), _ROW_NAME, _SMALL, 1) for name in panel.names]


def _look(style: Style) -> dict[str, Any]:
    face = "white" if style.hollow else style.colour
    return {"color": style.colour, "marker": style.marker, "markerfacecolor": face, "zorder": 3}


def _curve(axes: Axes, series: Series, style: Style) -> Artist:
    if len(series.x) == 1:
        style = replace(style, line="", marker=style.marker or "o")
    (line,) = axes.plot(series.x, series.y, linestyle=style.line, **_look(style))
    if len(series.x) > 15:
        line.set_markersize(2.5)
    if style.steps:
        line.set_drawstyle("steps-post")
    if np.isnan(series.low).all():
        return line
    if style.line:
        step: Any = "post" if style.steps else None
        alpha = 0.06 if style.colour == charts.BLACK else 0.13
        axes.fill_between(series.x, series.low, series.high, step=step, color=style.colour, alpha=alpha, linewidth=0)
    else:
        axes.vlines(series.x, series.low, series.high, color=style.colour, linewidth=0.8, alpha=0.7)
    return line


def _dots(axes: Axes, series: Series, style: Style, offset: float) -> Artist:
    """A series of a panel on its side. `offset` keeps its bars off those of the others."""
    rows, alpha = series.x, 1.0
    if len(set(rows)) < len(rows):
        # Multiples of the golden ratio spread a row's many dots evenly, and the same way every time.
        rows, alpha = rows + (np.arange(len(rows)) * 0.618 % 1 - 0.5) * 0.6, 0.35
    elif not np.isnan(series.low).all():
        rows = rows + offset
        axes.hlines(rows, series.low, series.high, color=style.colour, linewidth=0.8)
    return axes.plot(series.y, rows, linestyle="", alpha=alpha, **_look(style))[0]


def _guide(axes: Axes, panel: Plot) -> None:
    if panel.guide == "zero":
        add_line = axes.axvline if panel.names else axes.axhline
        add_line(0, **_GUIDE)
    elif panel.guide == "from_zero":
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    elif panel.guide == "percent":
        axes.set_ylim(-3, 103)


def _round_ticks() -> MaxNLocator:
    return MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3)


def _x_axis(axes: Axes, panel: Plot, along: np.ndarray) -> None:
    least, most = np.nanmin(along), np.nanmax(along)
    if panel.scale == "linear" or least <= 0 or (panel.scale == "sizes" and 0 < most - least < 1):
        axes.xaxis.set_major_locator(_round_ticks())
    elif panel.scale == "counts" or (panel.scale == "sizes" and (most <= 6 or least == most)):
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.set_xlim(least - 0.25, most + 0.25)
    else:
        axes.set_xscale("log")
        margin = max((most / least) ** 0.05, 1.05)
        axes.set_xlim(least / margin, most * margin)
        axes.xaxis.set_major_locator(_log_ticks(panel, least, most))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(_short_number))


def _log_ticks(panel: Plot, least: float, most: float) -> FixedLocator | LogLocator | MaxNLocator:
    if panel.scale == "sizes":
        ladder = (1, 2, 3, 5, 10, 30) if most < 60 else (1, 3, 10, 30, 100, 300)
        return FixedLocator([*(size for size in ladder if least <= size <= most / 1.6), round(most)])
    if most <= 4 * least:
        return MaxNLocator(3)
    return LogLocator(subs=(1,) if most > 100 * least else (1, 3), numticks=6)


def _short_number(value: float, _: object) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    # A price per item can be far below where `g` turns to exponents.
    return np.format_float_positional(value, 6, fractional=False, trim="-")


@cache
def _character_width(character: str) -> float | None:
    """A character's width per point of size, or None if the font lacks it."""
    font = get_font(findfont(FontProperties(family=FONT)))
    if not font.get_char_index(ord(character)):
        return None
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


def drawable(text: str) -> str:
    """One line, with the characters that would be drawn as empty boxes spelt out."""
    return "".join(char if _character_width(char) is not None else ascii(char)[1:-1] for char in one_line(text))


def inches(text: str, size: float) -> float:
    return max(sum(_character_width(char) or 0 for char in line) for line in text.split("\n")) * size / 72


def fitted(text: str, width: float, size: float, lines: int = 2) -> str:
    """Each of the text's lines wrapped to `width` inches, and shortened in the middle past `lines` lines."""
    return "\n".join(piece for line in text.split("\n")[:3] for piece in _wrap(drawable(line), width, size, lines))


def _wrap(text: str, width: float, size: float, lines: int) -> list[str]:
    if inches(text, size) <= width:
        return [text]
    if lines == 1:
        half = next((n for n in range(60, 0, -1) if inches(f"{text[:n]}…{text[-n:]}", size) <= width), 1)
        return [f"{text[:half]}…{text[-half:]}"]
    longest = next((n for n in range(min(len(text), 200), 0, -1) if inches(text[:n], size) <= width), 1)
    breaks = [match.end() for match in re.finditer(r"[ ,/_-]", text[:longest]) if match.end() > longest / 2]
    cut = breaks[-1] if breaks else longest
    return [text[:cut].rstrip(), *_wrap(text[cut:].lstrip(), width, size, lines - 1)]
