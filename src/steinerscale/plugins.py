"""All that a plugin imports: the registries, the interfaces and their helpers. See `docs/guide/extending.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steinerscale.analysis.interfaces import AGGREGATORS, ANALYSES, Aggregator, Analysis, TaskType, Words
from steinerscale.core import Item, Question, SimulatedDraw, Step, TurnPlan
from steinerscale.engines.base import ENGINES, Engine, EngineBackend, Failure, ModelSource, Reply, Request, Tokenizer
from steinerscale.engines.options import EngineOptions
from steinerscale.engines.user_code import SequentialEngine
from steinerscale.errors import CannotAggregate, PluginError, SteinerscaleError
from steinerscale.grading import AnswerKind
from steinerscale.grading.kinds import ANSWER_KINDS, Rubric
from steinerscale.grading.result import Form, Reading, Verdict
from steinerscale.plugin_loading import load_plugins, unload_plugins
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec, Said, TurnState, View
from steinerscale.protocols.built_in import Debate, Judge, Relay
from steinerscale.registry import TASK_TYPES

if TYPE_CHECKING:
    from steinerscale import stats
    from steinerscale.analysis.cell.members import Ballots, Members
    from steinerscale.analysis.cell.replies import FIRST
    from steinerscale.analysis.number_format import format_estimate
    from steinerscale.analysis.results import CELL, Column, Table
    from steinerscale.reporting.charts import Plot, series
    from steinerscale.reporting.section import REPORT_SECTIONS, FigureSpec, Headline, ReportSection

__all__ = [  # noqa: RUF022
    "PROTOCOLS", "ProtocolSpec", "Debate", "Judge", "Relay", "TurnPlan", "TurnState", "Said", "View",
    "ANSWER_KINDS", "AnswerKind", "Item", "Question", "Step", "Form", "Reading", "Rubric", "Verdict", "SimulatedDraw",
    "ENGINES", "EngineBackend", "EngineOptions", "Engine", "SequentialEngine",
    "ModelSource", "Tokenizer", "Request", "Reply", "Failure",
    "AGGREGATORS", "Aggregator", "Ballots", "CannotAggregate",
    "TASK_TYPES", "TaskType", "Members", "Words",
    "ANALYSES", "Analysis", "Table", "Column", "CELL", "FIRST", "stats",
    "REPORT_SECTIONS", "ReportSection", "Headline", "FigureSpec", "Plot", "series", "format_estimate",
    "load_plugins", "unload_plugins", "PluginError", "SteinerscaleError",
]  # fmt: skip
"""Each registry, followed by its interface and by what an implementation needs."""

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
