"""What a report says of an analysis, in the terminal and on the page alike, and the files that it is made of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from steinerscale.analysis.pipeline import AnalyzedLog
from steinerscale.analysis.report_inputs import ReportInputs, item_counts
from steinerscale.analysis.scopes import Scope
from steinerscale.analysis.unfinished import unfinished_sentences
from steinerscale.parallel import Forks
from steinerscale.reporting import curve_views, table_views
from steinerscale.reporting.answer import Answer
from steinerscale.reporting.cautions import Caution, cautions
from steinerscale.reporting.charts import Chart, Drawn, Plot, Series, paged
from steinerscale.reporting.folder import csv_bytes
from steinerscale.reporting.latex import findings_latex, table_latex
from steinerscale.reporting.names import ShortNames, slugs
from steinerscale.reporting.section import REPORT_SECTIONS, FigureSpec, Headline, sections
from steinerscale.reporting.view import Shown, View


class Contents:
    """Each part is made when it is first asked for."""

    def __init__(self, tables: AnalyzedLog) -> None:
        self.tables, self.scopes, self.slugs = tables, tables.scopes, slugs(tables.scopes)
        self.short = ShortNames.of(tables, tables.settings)
        self.unfinished = list(unfinished_sentences(tables))
        self.origins = {"simulated" if simulated else "real" for simulated in tables["cells"]["simulated"].unique()}

    @cached_property
    def answer(self) -> Answer:
        return Answer(self.tables, self.short)

    @cached_property
    def cautions(self) -> list[Caution]:
        return cautions(self.tables, self.short)

    @cached_property
    def notes(self) -> list[str]:
        """How to read the answer."""
        options = self.tables.options
        notes = [*self.answer.notes(), f"Brackets hold {options.level * 100:g}% intervals over items."]
        if any(scope.type.error for scope in self.scopes):
            clipped = "not clipped" if options.clip == float("inf") else f"clipped at {options.clip:g}"
            notes.append(f"Errors of estimates are in orders of magnitude, {clipped}.")
        if "cost" in self.tables and (self.tables["cost"]["counted"] == "needed").any():
            notes.append("Costs count replies as far as they are read.")
        if options.strict:
            notes.append("Answers without a marker, in a concluding sentence, count as unparsed.")
        if options.subset:
            notes.append(f"Only the subset {options.subset} is analysed.")
        return notes

    @cached_property
    def by_task(self) -> dict[Scope, list[Shown]]:
        return {scope: self._shown(self._views(scope), [scope], slug) for scope, slug in self.slugs.items()}

    def _views(self, scope: Scope) -> Iterator[View | None]:
        """A task's views, in the order of the page."""
        yield curve_views.scaling(scope, self.short)
        yield curve_views.largest_teams(scope)
        yield curve_views.frontier(scope)
        yield from table_views.costs(scope)
        yield from (view(scope) for view in curve_views.PROTOCOL_VIEWS)
        yield from (view(scope) for view in curve_views.ROUND_1_VIEWS)
        yield from table_views.revision(scope)
        yield from table_views.mixes(scope)
        yield from table_views.caps(scope)
        yield from (table_views.as_declared(scope, table) for table in self.tables.declared if table.show)

    @cached_property
    def across_tasks(self) -> list[Shown]:
        found = (self._shown([curve_views.five_types(scopes)], scopes, slug) for slug, scopes in self._by_origin())
        return list(chain(*found))

    @cached_property
    def health(self) -> list[Shown]:
        found = (self._shown(table_views.health(scope), [scope], slug) for scope, slug in self.slugs.items())
        return list(chain(*found))

    def __iter__(self) -> Iterator[Shown]:
        return chain(*self.by_task.values(), self.across_tasks, self.health)

    @cached_property
    def headlines(self) -> list[Headline]:
        """The plugins' sentences."""
        headlines: list[Headline] = []
        for scope in self.scopes:
            for section in sections():
                with REPORT_SECTIONS.blame(section.name):
                    headlines += section.headlines(scope)
        return headlines

    @cached_property
    def plugin_figures(self) -> list[tuple[FigureSpec, list[Chart]]]:
        return [(spec, self._plugin_charts(section.name, spec)) for section in sections() for spec in section.figures]

    def _plugin_charts(self, section: str, spec: FigureSpec) -> list[Chart]:
        groups = [(slug, [scope]) for scope, slug in self.slugs.items()] if spec.per_task else self._by_origin()
        charts = []
        for slug, scopes in groups:
            with REPORT_SECTIONS.blame(section):
                panels = [panel for panel in spec.panels(scopes, self.short) if panel.marks]
            name = f"{spec.name}-{slug}" if slug else spec.name
            heading = self.short.task(scopes[0]) if spec.per_task else ""
            charts += paged(name, heading, scopes, panels, spec.most_panels, wide=spec.wide)
        return charts

    def charts(self) -> Iterator[Chart]:
        for shown in self:
            yield from shown.charts
        for _, charts in self.plugin_figures:
            yield from charts

    def _by_origin(self) -> list[tuple[str, list[Scope]]]:
        """The real tasks and the simulated ones, which never share a figure, each with its slug."""
        real = [scope for scope in self.scopes if not scope.simulated]
        simulated = [scope for scope in self.scopes if scope.simulated]
        return [(slug, scopes) for slug, scopes in (("", real), ("simulated", simulated)) if scopes]

    def _shown(self, views: Iterable[View | None], scopes: Sequence[Scope], slug: str) -> list[Shown]:
        return [Shown(view, scopes, slug, self.short) for view in views if view and len(view.rows)]


def table_files(contents: Contents) -> dict[str, bytes]:
    """Every table as CSV, and those that the page shows as LaTeX."""
    tables = contents.tables
    latex = {shown.name: table_latex(shown, shown.table) for shown in contents if shown.table}
    simulated = "simulated" in contents.origins
    latex["findings"] = findings_latex(tables.verdicts, simulated=simulated, unfinished="unfinished" in tables)
    files = {f"tables/{name}.csv": csv_bytes(table) for name, table in tables.items()}
    return files | {f"tables/{name}.tex": text.encode() for name, text in latex.items()}


def report_files(contents: Contents, read_inputs: Callable[[], ReportInputs], forks: Forks) -> dict[str, bytes]:
    """The tables, the figures and the page. The forks draw while this process does the rest."""
    from steinerscale.reporting.page import prepare_page  # Tables alone do not wait for Jinja.

    drawing = {chart.name: forks.start(_draw, chart) for chart in contents.charts()}
    files = table_files(contents) | {"tables/item_counts.csv": csv_bytes(item_counts(contents.tables))}
    page = prepare_page(contents, read_inputs())
    images = {name: wait() for name, wait in drawing.items()}
    for name, image in images.items():
        files |= {f"figures/{name}.pdf": image.pdf, f"figures/{name}.png": image.png}
    return files | {"report.html": page.render(images=images).encode()}


def prepare_drawing() -> None:
    """Draw something small, which loads Matplotlib, its font and the writers of both formats."""
    ends = np.array([1.0, 10.0])
    _draw(Chart("", "", [Plot("", "", "", [Series("line", ends, ends, ends, ends)])]))


def _draw(chart: Chart) -> Drawn:
    from steinerscale.reporting.drawing import draw  # Only a process that draws waits for Matplotlib.

    return draw(chart)
