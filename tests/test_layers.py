"""The order of the packages, as docs/architecture.md draws it. A package imports only from the layers below its own."""

import ast
from pathlib import Path

import pytest

import steinerscale

ROOT = Path(steinerscale.__file__).parent
SOURCES = {path: path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
"""Each file's package, or its own name if it is at the top."""

LAYERS = [
    "core errors hashing terminal privacy prices parallel served_model",
    "arguments atomic_files plugin_loading settings yaml_document",
    "functions registry stats logs",
    "grading",
    "engines tabular",
    "spec_types",
    "models protocols",
    "scoring regrading",
    "tasks",
    "study ingest",
    "running analysis",
    "reporting",
    "api plugins",
    "cli",
    "__init__ __main__",
]
HEIGHT = {package: height for height, layer in enumerate(LAYERS) for package in layer.split()}
KEPT_APART = {
    "analysis": {"engines", "study", "ingest"},  # It knows a study only through the log.
    "reporting": {"engines", "study", "ingest", "running"},
    "ingest": {"engines"},
    "engines": {"logs"},
    "protocols": {"logs"},
    "grading": {"logs"},
    "study": {"logs"},
    "tasks": {"logs"},
}


def imported_packages(path):
    """Also those imported inside functions, and under TYPE_CHECKING."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this test would miss"
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return {name.split(".")[1] for name in names if name.startswith("steinerscale.")} & set(SOURCES.values())


def test_every_package_has_a_layer():
    assert set(SOURCES.values()) == set(HEIGHT)


@pytest.mark.parametrize("package", HEIGHT)
def test_a_package_imports_only_from_below_so_there_is_no_cycle(package):
    allowed = {other for other in HEIGHT if HEIGHT[other] < HEIGHT[package]} - KEPT_APART.get(package, set())
    for path in [path for path in SOURCES if SOURCES[path] == package]:
        assert imported_packages(path) - allowed - {package} == set(), path
