"""Will more LLM agents help on this task, and why not?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steinerscale.analysis.comparison import compare
    from steinerscale.analysis.pipeline import analyze
    from steinerscale.api import figures, forecast, plan, report, run, score
    from steinerscale.errors import SteinerscaleError
    from steinerscale.grading import Grade, grade
    from steinerscale.ingest import import_file
    from steinerscale.logs.dataframe import read_logs

__version__ = "0.3.0"
__all__ = [
    "Grade",
    "SteinerscaleError",
    "analyze",
    "compare",
    "figures",
    "forecast",
    "grade",
    "import_file",
    "plan",
    "read_logs",
    "report",
    "run",
    "score",
]

_HOMES = {
    **dict.fromkeys(("figures", "forecast", "plan", "report", "run", "score"), "api"),
    "analyze": "analysis.pipeline",
    "compare": "analysis.comparison",
    **dict.fromkeys(("Grade", "grade"), "grading"),
    "SteinerscaleError": "errors",
    "import_file": "ingest",
    "read_logs": "logs.dataframe",
}
_MODULES = ("grading", "logs", "plugins", "stats")


def _defined(name: str) -> Any:
    return getattr(import_module(f"steinerscale.{_HOMES[name]}"), name)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `steinerscale --help` does not wait for pandas.
    if name in _MODULES:
        return import_module(f"steinerscale.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'steinerscale' has no attribute {name!r}")
    value = _defined(name)
    if _HOMES[name] not in ("grading", "errors"):
        from steinerscale.arguments import checked

        value = checked(value, _defined("analyze") if name == "report" else None)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
