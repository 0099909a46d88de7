"""Writes the reference pages that come from the code: the study keys and the commands.

    python scripts/write_reference.py

A key's text is the docstring under its field, and an option's is its help. A test fails while a page is stale.
"""

import ast
import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import typer.main
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from steinerscale.cli import app
from steinerscale.engines.base import ENGINES
from steinerscale.protocols.base import PROTOCOLS, ProtocolSpec
from steinerscale.scoring.base import GraderSpec, ScorerSpec, VerifierSpec
from steinerscale.spec_types import ModelSpec, Spec
from steinerscale.study.slurm import SlurmSpec
from steinerscale.study.spec import Study
from steinerscale.tasks.spec import TaskSpec

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by scripts/write_reference.py. Edit the source. -->"
REPEATABLE = " May be repeated."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Neighbouring rows that differ only in their first cell become one."""
    lines = []
    for rest, alike in groupby(rows, key=lambda row: row[1:]):
        cells = [", ".join(row[0] for row in alike), *rest]
        lines.append(" | ".join(cell.replace("|", r"\|") for cell in cells))
    return "\n".join([" | ".join(header), "|".join("---" for _ in header), *lines]) if lines else ""


def own_docstrings(model: type) -> dict[str, str]:
    """The text under each field that the class itself declares."""
    definition = ast.parse(inspect.getsource(model)).body[0]
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def as_yaml(value: Any) -> str:
    """A default as a study file would give it, or nothing if it is unset or empty."""
    if isinstance(value, tuple | list):
        entries = [as_yaml(entry) for entry in value]
        return f"[{', '.join(entries)}]" if len(entries) > 1 else "".join(entries)
    if isinstance(value, Spec):
        return as_yaml(getattr(value, value.shorthand or "name", None))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}"
    return "" if value is None or isinstance(value, BaseModel | Mapping) else str(value)


def key_with_default(name: str, field: FieldInfo, text: str) -> str:
    if "By default" in text:
        return f"`{name}`"
    if field.is_required():
        return f"`{name}` (required)"
    if default := as_yaml(field.get_default(call_default_factory=True)):
        return f"`{name}: {default}`"
    return f"`{name}`"


def keys(model: type[BaseModel], inherited: type[BaseModel] = BaseModel) -> str:
    """A row for each of the model's keys, except those that it takes from `inherited` without new words."""
    texts: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, BaseModel) and not issubclass(inherited, base):
            texts |= own_docstrings(base)
    rows = []
    for name, field in model.model_fields.items():
        if name in texts:
            rows.append((key_with_default(name, field, texts[name]), texts[name]))
        elif inherited is BaseModel or name not in inherited.model_fields:
            raise ValueError(f"The key '{name}' of {model.__name__} needs a docstring under its field.")
    return table(("Key", "Meaning"), rows)


def study_keys() -> Iterator[str]:
    yield from ("# Study keys", NOTICE, "A key is shown with its default, if it has one.", keys(Study))
    yield from ("## Models", keys(ModelSpec), "## Tasks", keys(TaskSpec))
    yield from ("## Verifiers and graders", keys(ScorerSpec), "A verifier also takes:", keys(VerifierSpec, ScorerSpec))
    yield from ("A task's `grader` also takes:", keys(GraderSpec, ScorerSpec), "## Protocols", keys(ProtocolSpec))
    described: dict[type, str] = {}
    protocols = [type(PROTOCOLS[name]) for name in PROTOCOLS]
    for protocol in sorted(protocols, key=lambda cls: (len(cls.__mro__), cls.__name__)):
        described[protocol] = name = protocol.model_fields["name"].default
        base = protocol.__mro__[1]
        text = " ".join(inspect.cleandoc(protocol.__doc__ or "").split())
        yield f"### `{name}`"
        yield text + (f" It takes the keys of `{described[base]}`." if base in described else "")
        yield keys(protocol, inherited=base)
    yield "## Engine options"
    yield "Those of `vllm` are [vLLM's own](engines.md#vllm)."
    for name in ("server", "transformers", "simulated"):
        yield from (f"### `{name}`", keys(ENGINES[name].Options))
    yield from ("## Slurm", keys(SlurmSpec))


def option_row(option: Any) -> tuple[str, str]:
    usage = option.opts[0]
    if not option.is_flag:
        usage += f" {option.metavar}"
    if option.multiple:
        usage += "..."
    text = option.help.removesuffix(REPEATABLE)
    if option.required:
        text += " Required."
    elif not option.is_flag and (default := as_yaml(option.default)):
        text += f" Default: {default}."
    return f"`{usage}`", text


def commands() -> Iterator[str]:
    found = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    rows = {
        name: [option_row(param) for param in command.params if param.param_type_name == "option"]
        for name, command in found.items()
    }
    repeated = [row for row, count in Counter(row for own in rows.values() for row in own).items() if count > 1]
    # `--out` has two meanings, so each command gives its own.
    shared = [row for row in repeated if sum(row[0] == other[0] for other in repeated) == 1]
    header = ("Option", "Meaning")
    yield from ("# Commands", NOTICE, "`--help` adds details and an example. An option with `...` may be repeated.")
    for name, command in found.items():
        arguments = [param.metavar for param in command.params if param.param_type_name == "argument"]
        text = " ".join(command.help.partition("\n\n")[0].split())
        common = ", ".join(f"`{row[0].strip('`').split()[0]}`" for row in rows[name] if row in shared)
        yield from (f"## `{name} {' '.join(arguments)}`", text + (f" Shared options: {common}." if common else ""))
        yield table(header, (row for row in rows[name] if row not in shared))
    yield from ("## Shared options", table(header, shared))


def pages() -> dict[Path, str]:
    parts = {"study-keys.md": study_keys(), "commands.md": commands()}
    return {FOLDER / name: "\n\n".join(filter(None, blocks)) + "\n" for name, blocks in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
