"""YAML as nested lists and mappings of `Text`, which remembers where it was written.

Scalars stay as typed until a field says what they are, so `007` can be a name and `1e-3` a number.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from steinerscale.errors import SteinerscaleError

_MAX_BYTES = 2**18
_MAX_VALUES = 100_000
_MAX_DEPTH = 30
_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")


class Source(NamedTuple):
    """Where a document was written."""

    name: str
    """A file's path, or words such as `--set rounds=2`."""
    is_file: bool = False

    @property
    def folder(self) -> Path:
        """The folder that its relative paths start from."""
        return Path(self.name).parent if self.is_file else Path.cwd()

    def at(self, line: int) -> str:
        return f"{self.name}, line {line + 1}" if self.is_file else self.name


class Text(str):
    """A key or a scalar."""

    source: Source
    line: int
    quoted: bool

    @classmethod
    def of(cls, value: str, source: Source, line: int = 0, quoted: bool = False) -> Self:
        text = cls(value)
        text.source, text.line, text.quoted = source, line, quoted
        return text

    @property
    def place(self) -> str:
        return self.source.at(self.line)


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SteinerscaleError(f"Cannot read the study file {path}: {error.strerror}.") from error
    if len(content) > _MAX_BYTES:
        raise SteinerscaleError(
            f"{path} is over {_MAX_BYTES // 1024} KiB, which is too large for a study file. "
            "Items go in a file of their own: `tasks: [{path: FILE, kind: KIND}]`."
        )
    return parse_document(content, Source(str(path), is_file=True))


def parse_document(content: bytes | str, source: Source) -> Any:
    try:
        return Builder(source).build(yaml.compose(content, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        place = source.at(error.problem_mark.line if error.problem_mark else 0)
        problem = ", ".join(filter(None, [error.context, error.problem]))
        fix = "Indent with spaces, not tabs" if "'\\t'" in problem else "Check the indentation, brackets and quotes"
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            fix = "It has no-break spaces, as text copied from a web page does. Replace them with plain spaces"
        raise SteinerscaleError(f"{place}: not valid YAML ({problem}). {fix}.") from error
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise SteinerscaleError(f"{source.name} is not UTF-8 text ({cause}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise SteinerscaleError(f"{source.name} is nested too deeply to be a study file.") from error


class Builder:
    """Builds one document, from YAML's nodes or from the Python values that they would stand for."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = 0

    def build(self, value: Any, depth: int = 0) -> Any:
        source = self._source
        # A few aliases can stand for billions of values, or for a value that contains itself.
        self._values += 1
        if self._values > _MAX_VALUES or depth > _MAX_DEPTH:
            raise SteinerscaleError(f"{source.name} has more values than any study needs. Check its lists and aliases.")
        if hasattr(value, "tolist"):  # NumPy's and pandas' arrays and numbers
            value = value.tolist()
        match value:
            case None:
                return None
            case yaml.ScalarNode():
                is_null = not value.style and value.value in _NULLS
                return None if is_null else Text.of(value.value, source, value.start_mark.line, bool(value.style))
            case yaml.SequenceNode():
                return [self.build(entry, depth + 1) for entry in value.value]
            case yaml.MappingNode():
                return self._mapping(value, depth + 1)
            case str() | os.PathLike():
                return Text.of(os.fspath(value), source, quoted=True)
            case int() | float():
                return Text.of(str(value).lower(), source)
            case Mapping():
                return {Text.of(str(key), source): self.build(entry, depth + 1) for key, entry in value.items()}
            case Iterable() if not isinstance(value, bytes | set | frozenset):  # A set has no order.
                return [self.build(entry, depth + 1) for entry in value]
        raise SteinerscaleError(
            f"{source.name} holds a value of type {type(value).__name__}. Use text, numbers, paths, lists and mappings."
        )

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[Text, Any]:
        mapping: dict[Text, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line
            if not isinstance(key_node, yaml.ScalarNode):
                raise SteinerscaleError(f"{self._source.at(line)}: a key must be a word, not a list or a mapping.")
            key = Text.of(key_node.value, self._source, line)
            if key in mapping:
                first = next(other for other in mapping if other == key)
                where = f" (first on line {first.line + 1})" if self._source.is_file else ""
                raise SteinerscaleError(f"{key.place}: the key '{key}' is repeated{where}. Keep one of them.")
            mapping[key] = self.build(value_node, depth)
        merged = mapping.pop(Text("<<"), [])
        if not isinstance(merged, list):
            merged = [merged]
        for defaults in merged:
            if not isinstance(defaults, dict):
                raise SteinerscaleError(f"{self._source.at(node.start_mark.line)}: `<<` takes a mapping's alias.")
            mapping |= {key: value for key, value in defaults.items() if key not in mapping}
        return mapping


def as_list(value: Any) -> Any:
    """One value stands for a list of one, and an empty value for an empty list."""
    if isinstance(value, list | tuple):
        return value
    return [] if value is None else [value]


def guess_types(value: Any) -> Any:
    """Plain Python values, for the options that are passed on to a library and that no field describes."""
    if isinstance(value, dict):
        return {str(key): guess_types(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [guess_types(entry) for entry in value]
    if not isinstance(value, Text):
        return value
    if not value.quoted:
        if value.lower() in _BOOLEANS:
            return _BOOLEANS[value.lower()]
        if _INTEGER.fullmatch(value):
            return int(value.replace("_", ""))
        if _FLOAT.fullmatch(value):
            return float(value)
    return str(value)
