"""What a plugin can add to the report: sentences and figures, made from the tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from steinerscale.analysis.scopes import Scope
from steinerscale.registry import Registry
from steinerscale.reporting.charts import MOST_PANELS, Plot
from steinerscale.reporting.names import ShortNames


@dataclass(frozen=True)
class Headline:
    scope: Scope
    subject: str
    sentences: list[str]


@dataclass(frozen=True)
class FigureSpec:
    """A figure's words, and the function that makes its panels from the tables."""

    name: str
    title: str
    caption: str
    needs: str
    """What the logs must hold for it to have a panel. It completes "It needs ..."."""
    panels: Callable[[Sequence[Scope], ShortNames], Iterable[Plot]] = field(repr=False)
    per_task: bool = False
    """Whether each task gets a figure of its own."""
    most_panels: int = MOST_PANELS
    """Further panels go into another figure."""
    wide: bool = False
    """Whether even a single panel takes the page's full width."""


@dataclass(frozen=True)
class ReportSection:
    name: str
    position: int = 100
    """Its place among the plugins' sections. Lower comes first."""
    headlines: Callable[[Scope], Iterable[Headline]] = lambda scope: ()
    """Sentences on one task, which follow the answer in the terminal and on the page."""
    figures: Sequence[FigureSpec] = ()


def sections() -> list[ReportSection]:
    return sorted(REPORT_SECTIONS.values(), key=lambda section: (section.position, section.name))


REPORT_SECTIONS: Registry[ReportSection] = Registry("report section", [])
