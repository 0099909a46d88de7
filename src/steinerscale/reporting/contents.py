"""Which views the tables support, and every file of a results folder that comes from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from steinerscale.analysis.analyzed_log import AnalyzedLog
from steinerscale.analysis.report_inputs import ReportInputs, item_counts
from steinerscale.analysis.scopes import Scope
from steinerscale.parallel import Forks
from steinerscale.reporting import curve_views, table_views
from steinerscale.reporting.charts import Chart, Drawn, Plot, Series
from steinerscale.reporting.csv_files import csv_bytes
from steinerscale.reporting.latex import findings_latex, table_latex
from steinerscale.reporting.names import ShortNames, slugs
from steinerscale.reporting.section import REPORT_SECTIONS, FigureSpec, sections
from steinerscale.reporting.text.overview import Overview
from steinerscale.reporting.view import TextTable, View, figure_of, table_of

_MOST_PANELS = 12


@dataclass(frozen=True, eq=False)
class Shown:
    """A view of one task, or of several, with the names of its files."""

    view: View
    scopes: Sequence[Scope]
    slug: str
    short: ShortNames

    @property
    def name(self) -> str:
        """The stem of its LaTeX file, and its id on the page."""
        return _file_name(self.view.name, self.slug)

    @cached_property
    def table(self) -> TextTable | None:
        return table_of(self.view, self.short)

    @cached_property
    def charts(self) -> list[Chart]:
        if (curves := self.view.curves) is None:
            return []
        name = _file_name(curves.name or self.view.name, self.slug)
        shared, panels = figure_of(self.view, self.short)
        task = "" if self.scopes[1:] else self.short.task(self.scopes[0])
        return _charts(name, ": ".join(filter(None, [task, shared])), self.scopes, panels, _MOST_PANELS, curves.wide)

    @property
    def featured(self) -> bool:
        """Whether the page shows it without a click."""
        return bool(self.charts or (self.view.unfolded and self.table))


class Contents:
    """The report's views. Those with figures are made first, so that drawing need not wait for the other tables."""

    def __init__(self, tables: AnalyzedLog, short: ShortNames) -> None:
        self._tables, self._scopes, self._short = tables, slugs(tables.scopes), short
        self._first = self._of_each_task(lambda scope: curve_views.first(scope, short))
        self._further = self._of_each_task(curve_views.further)
        self.across_tasks: list[Shown] = []
        for slug, scopes in self._origins():
            self.across_tasks += self._shown([curve_views.five_types(scopes)], scopes, slug)

    @cached_property
    def by_task(self) -> dict[Scope, list[Shown]]:
        """Each task's views, in the order of the page."""
        costs = self._of_each_task(table_views.costs)
        rest = self._of_each_task(lambda scope: table_views.further(scope, self._tables.declared))
        return {scope: self._first[scope] + costs[scope] + self._further[scope] + rest[scope] for scope in self._scopes}

    @cached_property
    def health(self) -> list[Shown]:
        return list(chain(*self._of_each_task(table_views.health).values()))

    def __iter__(self) -> Iterator[Shown]:
        return chain(*self.by_task.values(), self.across_tasks, self.health)

    @cached_property
    def plugin_figures(self) -> list[tuple[FigureSpec, list[Chart]]]:
        return [(spec, self._plugin_charts(section.name, spec)) for section in sections() for spec in section.figures]

    def _plugin_charts(self, section: str, spec: FigureSpec) -> list[Chart]:
        each_task, charts = [(slug, [scope]) for scope, slug in self._scopes.items()], []
        for slug, scopes in each_task if spec.per_task else self._origins():
            with REPORT_SECTIONS.blame(section):
                panels = [panel for panel in spec.panels(scopes, self._short) if panel.marks]
            heading = self._short.task(scopes[0]) if spec.per_task else ""
            charts += _charts(_file_name(spec.name, slug), heading, scopes, panels, spec.most_panels, spec.wide)
        return charts

    def charts(self) -> list[Chart]:
        views = chain(*self._first.values(), *self._further.values(), self.across_tasks)
        own = [chart for shown in views for chart in shown.charts]
        return own + [chart for _, charts in self.plugin_figures for chart in charts]

    def _origins(self) -> Iterator[tuple[str, list[Scope]]]:
        """The real tasks and the simulated ones, which never share a figure."""
        for slug, simulated in (("", False), ("simulated", True)):
            if own := [scope for scope in self._scopes if scope.simulated == simulated]:
                yield slug, own

    def _of_each_task(self, views: Callable[[Scope], Iterable[View | None]]) -> dict[Scope, list[Shown]]:
        return {scope: self._shown(views(scope), [scope], slug) for scope, slug in self._scopes.items()}

    def _shown(self, views: Iterable[View | None], scopes: Sequence[Scope], slug: str) -> list[Shown]:
        return [Shown(view, scopes, slug, self._short) for view in views if view and len(view.rows)]


def _file_name(name: str, slug: str) -> str:
    return f"{name}-{slug}" if slug else name


def _charts(
    name: str, heading: str, scopes: Sequence[Scope], panels: Sequence[Plot], most: int, wide: bool
) -> list[Chart]:
    first, unfinished = scopes[0], any(scope.unfinished for scope in scopes)
    charts = []
    for page, start in enumerate(range(0, len(panels), most), 1):
        stem = name if page == 1 else f"{name}--{page}"
        charts.append(Chart(stem, heading, panels[start : start + most], first.simulated, unfinished, wide))
    return charts


def table_files(overview: Overview, contents: Contents | None = None) -> dict[str, bytes]:
    """Every table as CSV, and those that the page shows as LaTeX."""
    tables, latex = overview.tables, {}
    for shown in contents or Contents(tables, overview.short):
        if shown.table:
            latex[shown.name] = table_latex(shown.name, shown.view, shown.table, shown.scopes)
    simulated = "simulated" in overview.origins
    latex["findings"] = findings_latex(overview.findings, simulated=simulated, unfinished="unfinished" in tables)
    files = {f"tables/{name}.csv": csv_bytes(table) for name, table in tables.items()}
    return files | {f"tables/{name}.tex": text.encode() for name, text in latex.items()}


def report_files(overview: Overview, read_inputs: Callable[[], ReportInputs], forks: Forks) -> dict[str, bytes]:
    """The tables, the figures and the page. The forks draw while this process does the rest."""
    from steinerscale.reporting.page import Page  # Tables alone do not wait for Jinja.

    contents = Contents(overview.tables, overview.short)
    drawing = {chart.name: forks.start(_draw, chart) for chart in contents.charts()}
    files, page = table_files(overview, contents), Page(overview, contents, read_inputs())
    files["tables/item_counts.csv"] = csv_bytes(item_counts(overview.tables))
    images = {name: drawn() for name, drawn in drawing.items()}
    for name, image in images.items():
        files |= {f"figures/{name}.pdf": image.pdf, f"figures/{name}.png": image.png}
    return files | {"report.html": page.html(images).encode()}


def prepare_drawing() -> None:
    """Draw something small, which loads Matplotlib, its font and the writers of both formats."""
    ends = np.array([1.0, 10.0])
    _draw(Chart("", "", [Plot("", "", "", [Series("line", ends, ends, ends, ends)])], False, False))


def _draw(chart: Chart) -> Drawn:
    from steinerscale.reporting.drawing import draw  # Only a process that draws waits for Matplotlib.

    return draw(chart)
