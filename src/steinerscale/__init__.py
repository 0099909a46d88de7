"""Will more LLM agents help on this task, and why not?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steinerscale.errors import SteinerscaleError

if TYPE_CHECKING:
    from steinerscale.analysis.comparison import compare
    from steinerscale.analysis.pipeline import analyze
    from steinerscale.api import figures, forecast, plan, report, run, score
    from steinerscale.grading import Grade, grade
    from steinerscale.ingest import import_file
    from steinerscale.logs.dataframe import read_logs

__version__ = "0.3.0"
__all__ = [  # noqa: RUF022
    "plan", "run", "score", "import_file", "read_logs", "analyze", "compare", "forecast", "report", "figures",
    "grade", "Grade", "SteinerscaleError",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(("plan", "run", "score", "forecast", "report", "figures"), "api"),
    **dict.fromkeys(("grade", "Grade"), "grading"),
    "import_file": "ingest",
    "read_logs": "logs.dataframe",
    "analyze": "analysis.pipeline",
    "compare": "analysis.comparison",
}
_MODULES = ("grading", "logs", "plugins", "stats")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `steinerscale --help` does not wait for pandas.
    if name in _MODULES:
        return import_module(f"steinerscale.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'steinerscale' has no attribute {name!r}")
    value = getattr(import_module(f"steinerscale.{_HOMES[name]}"), name)
    if _HOMES[name] != "grading":  # That package checks its own arguments.
        from steinerscale.arguments import checked

        value = checked(value, __getattr__("analyze") if name == "report" else None)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
