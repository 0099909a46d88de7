"""A view is some rows of the tidy tables, with how to show them. It gives a table and, if it has `Curves`, a figure."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steinerscale.analysis.number_format import Unit, estimate_of, format_cost, interval, number
from steinerscale.analysis.scopes import MOST_MODELS, Scope, stands_for
from steinerscale.reporting.charts import PERCENT, Chart, Guide, Plot, Scale, Series, Shade, Style, paged
from steinerscale.reporting.names import ShortNames, keyword

EVERY = object()
"""As a `condition`, it selects the rows of every condition."""

_KEY_HEADINGS = {
    "n": "N",
    "spent": "Cost per item",
    "budget": "Budget per item",
    "among": "Costs compare among",
    "source": "Teams",
    "baseline_team": "Against",
    "against": "Members",
    "members": "What to run",
    "best_single": "Best model",
    "other": "Other model",
}
_AXIS_TITLES = {"n": "Team size N", "steps": "Steps in the item"}
_UNITS = {"share": " (%)", "points": " (points)"}
_KEYS_OF_LABELS = ("team", "condition", "protocol", "baseline", "baseline_team", "other", "best_single", "among")
_KEYS_OF_KEYWORDS = ("selector", "rule", "prompt", "subset", "source", "against", "target")
_ALWAYS_A_COLUMN = ("way", "n", "spent")
"""Any other key that all of a table's rows share moves into its caption."""
_MOST_NOTES = 3
_MOST_BANDS = 3

Row = dict[Any, Any]
Keys = tuple[str, ...]


class Metric(NamedTuple):
    """A metric as a column of a table, or as a line of a figure."""

    name: str
    label: str = ""
    """By default, a column is headed by the name."""
    unit: Unit = "share"
    style: Style | None = None
    """Without one, the figure has a line in a style of its own for each of its `series`."""
    intervals: bool = True
    """Whether the figure shows them."""

    @property
    def heading(self) -> str:
        label = self.label or self.name.replace("_", " ")
        if not label.startswith("pass@"):
            label = label[0].upper() + label[1:]
        return label + _UNITS.get(self.unit, "")


@dataclass(frozen=True)
class Curves:
    """A figure: a panel for each `facet`, and in it the `lines` of each `series`, along the key `x`."""

    x: str
    lines: Sequence[Metric]
    series: Keys = ()
    facet: Keys = ("team",)
    y_title: str = ""
    """By default, that of the task's score."""
    scale: Scale = "sizes"
    guide: Guide = ""
    shade: tuple[str, str, str] | None = None
    """A label, and the lower and the upper metric of the area that it names."""
    wide: bool = False
    name: str = ""
    """The name of its files, if it is not the view's."""


@dataclass(frozen=True, eq=False)
class View:
    """The table has a row for each combination of `keys`, and those `columns` that have a value.

    `rows` name their CSV file in the column `table`. Those whose `listed` is False are only drawn, and a column
    `x_title` names their axis. The key `way` stands for a row's protocol, round, selector and verifier.
    """

    name: str
    title: str
    caption: str
    """How to read it. It never states a result."""
    rows: pd.DataFrame
    keys: Keys
    columns: Sequence[Metric]
    curves: Curves | None = None
    unfolded: bool = False
    """Whether the page shows the table without a click."""


def table_rows(scope: Scope, table: str, **keys: Any) -> pd.DataFrame:
    """A table's rows under the scope's condition. Those under `EVERY` condition go only to a task's first scope."""
    if keys.get("condition") is EVERY and not scope.featured:
        return pd.DataFrame()
    rows = scope.task_rows(table, **_with_condition(scope, keys))
    return rows if rows.empty else rows.assign(table=table)


def _with_condition(scope: Scope, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys as `Scope.task_rows` takes them: with the scope's condition by default, and with none for `EVERY`."""
    keys = {"condition": scope.condition, **keys}
    return {name: value for name, value in keys.items() if value is not EVERY}


def select(scope: Scope, table: str, *, keep_models: bool = False, **keys: Any) -> pd.DataFrame:
    """`table_rows`, with any mean over the models in their place or, with `keep_models`, before them."""
    rows = table_rows(scope, table, **keys)
    if rows.empty or "team" not in rows:
        return rows
    mean = scope.mean_rows(table, **_with_condition(scope, keys))
    if mean.empty:
        return rows
    models = scope.of_models(rows)
    mean = mean.assign(table=f"mean_{table}", team=f"Mean of {models['team'].nunique()} models")
    if keep_models:
        return joined(mean, rows)
    if not stands_for(mean, models):
        return rows
    return joined(mean, rows[~rows["team"].isin(models["team"])])


def joined(*frames: pd.DataFrame) -> pd.DataFrame:
    filled = [frame for frame in frames if not frame.empty]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def at_largest(rows: pd.DataFrame, key: str, *by: str) -> pd.DataFrame:
    """In each group of rows, those with its largest value of a key, such as each protocol's last round."""
    if rows.empty:
        return rows
    most = rows.groupby(list(by), sort=False, dropna=False)[key].transform("max")
    return rows[(rows[key] == most).to_numpy(bool, na_value=False)]


class Entry(NamedTuple):
    value: str = ""
    interval: str = ""
    note: str = ""
    flagged: bool = False


class TextTable(NamedTuple):
    """A view's table as the page and LaTeX both show it."""

    key_headings: list[str]
    headings: list[str]
    rows: list[tuple[list[str], list[Entry]]]
    common: str
    """Sentences on what all rows share, and so has no column."""
    notes: list[str]


class Shown:
    """A view of one task, or of several, laid out as a table and as figures. `slug` ends the names of its files."""

    def __init__(self, view: View, scopes: Sequence[Scope], slug: str, short: ShortNames) -> None:
        self.view, self.scopes, self._short = view, scopes, short
        self._suffix = f"-{slug}" if slug else ""
        self.name = view.name + self._suffix
        """The stem of its LaTeX file, and its id on the page."""
        names = list(view.rows)
        rows = [dict(zip(names, values, strict=True)) for values in view.rows.to_numpy(object).tolist()]
        self._rows = [row for group in self._grouped(rows, view.keys[:1]).values() for row in group]
        self.sources = list(dict.fromkeys(row["table"] for row in rows))
        """The tables whose CSV files hold its numbers."""

    @property
    def featured(self) -> bool:
        """Whether the page shows it without a click."""
        return bool(self.charts or (self.view.unfolded and self.table))

    @cached_property
    def table(self) -> TextTable | None:
        rows = [row for row in self._rows if row.get("listed") is not False]
        with_value = {row["metric"] for row in rows if pd.notna(row["value"])}
        columns = {metric.name: metric for metric in self.view.columns if metric.name in with_value}
        if not columns:
            return None
        rows = [row for row in rows if row["metric"] in columns]
        groups = list(self._grouped(rows, self.view.keys).values())
        keys = list(dict.fromkeys([*self.view.keys, "condition"]))
        shared = {key: self._text(rows[0], key) for key in keys if not self._varies(rows, key)}
        own = [key for key in self.view.keys if key not in shared or (key in _ALWAYS_A_COLUMN and shared[key])]
        own = own or keys[:1]
        common = [f"{_key_heading(key)}: {text}." for key, text in shared.items() if text and key not in own]
        headings = list(map(_key_heading, own))
        body = [([self._text(group[0], key) for key in own], _entries(group, columns)) for group in groups]
        if differing := _differing_items(groups):
            common.append("The rows rest on different items, so their differences may come from the items alone.")
            headings.append("Items")
            for (texts, _), (items, mark) in zip(body, differing, strict=True):
                texts.append(items + mark)
        elif items := _item_counts(rows):
            common.append("Over 1 item." if items == "1" else f"Over {items} items.")
        return TextTable(
            headings, [metric.heading for metric in columns.values()], body, " ".join(common), _notes(rows)
        )

    @cached_property
    def charts(self) -> list[Chart]:
        """There are none where each panel would hold a single point."""
        if (curves := self.view.curves) is None:
            return []
        rows, of_many_models = self._rows_to_draw(curves)
        facets = list(self._grouped(rows, curves.facet).values())
        if all(len({(row[curves.x], row.get("item")) for row in facet}) < 2 for facet in facets):
            return []
        # A key goes where it tells things apart: into the legend, into the panels' titles, or else into the heading.
        in_legend = tuple(key for key in curves.series if any(self._varies(facet, key) for facet in facets))
        in_legend = in_legend or curves.series[-1:]
        others = [key for key in (*curves.facet, *curves.series) if key not in in_legend]
        in_titles = [key for key in others if self._varies(rows, key)]
        heading = self._words(rows[0], [key for key in others if key not in in_titles])
        titles = [self._words(facet[0], in_titles) for facet in facets]
        if differing := _differing_items(facets):
            for title, (items, mark) in zip(titles, differing, strict=True):
                title.append(f"{items} items{mark}")
        elif items := _item_counts(rows):
            heading.append(f"{items} items")
        if of_many_models:
            heading.append("the weakest, a middle and the strongest model")
        panels = [self._panel(curves, title, facet, in_legend) for title, facet in zip(titles, facets, strict=True)]
        task = self._short.task(self.scopes[0]) if len(self.scopes) == 1 else ""
        name = (curves.name or self.view.name) + self._suffix
        return paged(name, ": ".join(filter(None, [task, ", ".join(heading)])), self.scopes, panels, wide=curves.wide)

    def _rows_to_draw(self, curves: Curves) -> tuple[list[Row], bool]:
        """The figure's rows, and whether some models are left out because a panel for each would be too many."""
        metrics = {line.name for line in curves.lines}.union(curves.shade[1:] if curves.shade else ())
        rows = [row for row in self._rows if row["metric"] in metrics]
        rows = [row for row in rows if pd.notna(row["value"]) and pd.notna(row[curves.x])]
        if not curves.facet:
            return rows, False
        scope, key = self.scopes[0], curves.facet[0]
        models = list({row[key] for row in rows}.intersection(scope.models))
        alone = scope.rows("summary", metric="accuracy", team=models)
        if len(alone) <= MOST_MODELS:
            return rows, False
        by_strength = alone.sort_values("value", kind="stable")["team"].tolist()
        left_out = set(models).difference(ends_and_middle(by_strength))
        return [row for row in rows if row[key] not in left_out], True

    def _panel(self, curves: Curves, title: list[str], rows: list[Row], in_legend: Keys) -> Plot:
        names = list(dict.fromkeys(row[curves.x] for row in rows if isinstance(row[curves.x], str)))
        scale = PERCENT if curves.lines[0].unit in _UNITS else 1

        def points(own: list[Row]) -> np.ndarray:
            """The arrays x, value, low and high, in the order of x. A name's x is its position."""
            x = np.array([names.index(row[curves.x]) if names else row[curves.x] for row in own], float)
            values = scale * np.array([(row["value"], row["low"], row["high"]) for row in own], float)
            return np.vstack([x, values.T])[:, np.argsort(x, kind="stable")]

        by_metric = defaultdict(list)
        for row in rows:
            by_metric[row["metric"]].append(row)
        marks: list[Series | Shade] = []
        for line in curves.lines:
            groups = self._grouped(by_metric[line.name], () if line.style else in_legend)
            for own in groups.values():
                x, y, low, high = points(own)
                if not line.intervals or (len(groups) > _MOST_BANDS and not names):
                    low = high = np.full(len(x), np.nan)
                label = line.label if line.style else ", ".join(self._words(own[0], in_legend))
                marks.append(Series(label, x, y, low, high, line.style))
        if curves.shade and all(by_metric[metric] for metric in curves.shade[1:]):
            (x, low, *_), (upper_x, high, *_) = (points(by_metric[metric]) for metric in curves.shade[1:])
            x, lower, upper = np.intersect1d(x, upper_x, return_indices=True)
            marks.append(Shade(curves.shade[0], x, np.minimum(low[lower], high[upper]), high[upper]))
        x_title = rows[0].get("x_title") or _AXIS_TITLES.get(curves.x, curves.x.capitalize())
        y_title = curves.y_title or f"{self.scopes[0].type.words.axis} (%)"
        two_lines = ", ".join(title[:1]) + "\n" + ", ".join(title[1:])
        return Plot(two_lines.strip(), x_title, y_title, marks, curves.scale, curves.guide, [*map(self._short, names)])

    def _grouped(self, rows: Iterable[Row], keys: Keys) -> dict[Keys, list[Row]]:
        groups = defaultdict(list)
        for row in rows:
            groups[tuple(self._text(row, key) for key in keys)].append(row)
        return groups

    def _varies(self, rows: Iterable[Row], key: str) -> bool:
        return len({self._text(row, key) for row in rows}) > 1

    def _words(self, row: Row, keys: Iterable[str]) -> list[str]:
        """A row's keys for a legend or a title, where no heading says what a number is."""
        return [f"N = {text}" if key == "n" else text for key in keys if (text := self._text(row, key))]

    def _text(self, row: Row, key: str) -> str:
        if key == "way":
            return self._short.way(*map(row.get, ("protocol", "round", "selector", "verifier")))
        value: Any = row.get(key)
        if isinstance(value, str):
            if key in _KEYS_OF_LABELS:
                return self._short(value)
            if key in ("choice", "vote"):
                return self._short.described(value)
            return keyword(value) if key in _KEYS_OF_KEYWORDS else value
        if pd.isna(value):
            return ""
        if key in ("spent", "budget") and "unit" in row:
            return format_cost(value, row["unit"])
        return "none" if math.isinf(value) else f"{value:g}"


def ends_and_middle(values: Sequence[Any]) -> list[Any]:
    return [values[0], values[len(values) // 2], values[-1]]


def _key_heading(key: str) -> str:
    return _KEY_HEADINGS.get(key, key.replace("_", " ").capitalize())


def _entries(rows: list[Row], columns: dict[str, Metric]) -> list[Entry]:
    entries = {}
    for row in rows:
        estimate, unit = estimate_of(row), columns[row["metric"]].unit
        value = "" if math.isnan(estimate.value) else number(estimate.value, unit)
        entries[row["metric"]] = Entry(value, interval(estimate, unit), estimate.note or "", row.get("flagged") is True)
    if len(entries) < len(rows):
        raise ValueError(f"A view's keys do not tell apart the rows of '{rows[0]['table']}'")
    return [entries.get(name, Entry()) for name in columns]


def _notes(rows: list[Row]) -> list[str]:
    notes = list(dict.fromkeys(note for row in rows if pd.notna(row["note"]) for note in row["note"].split("; ")))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES} more in the CSV"]
    return notes


def _item_sets(rows: Iterable[Row]) -> set[tuple[int, str]]:
    """The sets of items that the values are over: each one's size, and its name if the table gives one."""
    rows = [row for row in rows if pd.notna(row["value"]) and pd.notna(row.get("items"))]
    return {(int(row["items"]), row["item_set"] if pd.notna(row.get("item_set")) else "") for row in rows}


def _item_counts(rows: Iterable[Row]) -> str:
    """How many items the values are over, such as "40" or "38 to 40"."""
    sizes = sorted(size for size, _ in _item_sets(rows))
    return " to ".join(dict.fromkeys(f"{size:,}" for size in (*sizes[:1], *sizes[-1:])))


def _differing_items(groups: Collection[list[Row]]) -> list[tuple[str, str]]:
    """Each group's number of items and any mark, such as " (set 2)", unless all the groups rest on the same items."""
    sets = [max(_item_sets(rows), default=(0, "")) for rows in groups]
    named_sizes = {(size, name): size for size, name in sets if name}
    alike = [items for items, size in named_sizes.items() if list(named_sizes.values()).count(size) > 1]
    if not alike and len({size for size, _ in sets if size}) < 2:
        return []
    marks = {items: f" (set {place})" for place, items in enumerate(alike, 1)}
    return [(_item_counts(rows), marks.get(items, "")) for rows, items in zip(groups, sets, strict=True)]
