"""All that a plugin imports: the registries, the interfaces and their helpers. See `docs/guide/extending.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steinerscale.analysis.interfaces import AGGREGATORS, ANALYSES, Aggregator, Analysis, TaskType, Words
from steinerscale.core import Item, Question, Said, SimulatedDraw, Step, TurnPlan, TurnState, View
from steinerscale.engines.base import ENGINES, Engine, EngineBackend, Failure, ModelSource, Reply, Request, Tokenizer
from steinerscale.engines.guarded import SequentialEngine
from steinerscale.engines.options import EngineOptions
from steinerscale.errors import CannotAggregate, PluginError, SteinerscaleError
from steinerscale.grading import AnswerKind
from steinerscale.grading.kinds.base import ANSWER_KINDS, Rubric
from steinerscale.grading.result import Form, Reading, Verdict
from steinerscale.plugin_loading import load_plugins, unload_plugins
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec
from steinerscale.protocols.debate import Debate
from steinerscale.protocols.judge import Judge
from steinerscale.protocols.relay import Relay
from steinerscale.registry import TASK_TYPES

if TYPE_CHECKING:
    from steinerscale import stats
    from steinerscale.analysis.cell.members import Ballots, Members
    from steinerscale.analysis.cell.replies import FIRST
    from steinerscale.analysis.number_format import format_estimate
    from steinerscale.analysis.results import CELL, Column, Table
    from steinerscale.reporting.charts import Plot, series
    from steinerscale.reporting.section import REPORT_SECTIONS, FigureSpec, Headline, ReportSection

__all__ = [
    "AGGREGATORS",
    "ANALYSES",
    "ANSWER_KINDS",
    "CELL",
    "ENGINES",
    "FIRST",
    "PROTOCOLS",
    "REPORT_SECTIONS",
    "TASK_TYPES",
    "Aggregator",
    "Analysis",
    "AnswerKind",
    "Ballots",
    "CannotAggregate",
    "Column",
    "Debate",
    "Engine",
    "EngineBackend",
    "EngineOptions",
    "Failure",
    "FigureSpec",
    "Form",
    "Headline",
    "Item",
    "Judge",
    "Members",
    "ModelSource",
    "Plot",
    "PluginError",
    "ProtocolSpec",
    "Question",
    "Reading",
    "Relay",
    "Reply",
    "ReportSection",
    "Request",
    "Rubric",
    "Said",
    "SequentialEngine",
    "SimulatedDraw",
    "SteinerscaleError",
    "Step",
    "Table",
    "TaskType",
    "Tokenizer",
    "TurnPlan",
    "TurnState",
    "Verdict",
    "View",
    "Words",
    "format_estimate",
    "load_plugins",
    "series",
    "stats",
    "unload_plugins",
]

# Imported on first use, so that a grader or an engine does not load the analysis into every worker.
_ON_FIRST_USE = {
    "FIRST": "analysis.cell.replies",
    "CELL": "analysis.results",
    "Column": "analysis.results",
    "Table": "analysis.results",
    "format_estimate": "analysis.number_format",
    "REPORT_SECTIONS": "reporting.section",
    "FigureSpec": "reporting.section",
    "Plot": "reporting.charts",
    "series": "reporting.charts",
    "ReportSection": "reporting.section",
    "Headline": "reporting.section",
    "Ballots": "analysis.cell.members",
    "Members": "analysis.cell.members",
}


def __getattr__(name: str) -> Any:
    if name == "stats":
        return import_module("steinerscale.stats")
    if name in _ON_FIRST_USE:
        return getattr(import_module(f"steinerscale.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
