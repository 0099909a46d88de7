"""Loading a study: its includes, then `--set`, its paths and its plugins, and last the validation and its messages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.plugin_loading import load_plugins
from steinerscale.privacy import LONG_SECRET, PASSED_ON
from steinerscale.protocols.base import protocol_class
from steinerscale.protocols.prompt_templates import built_in_templates
from steinerscale.study.spec import Study
from steinerscale.yaml_document import Builder, Source, Text, as_list, parse_document, read_document

_Model = TypeVar("_Model", bound=BaseModel)

_MAX_INCLUDES = 64
_SHORTHANDS = {
    **dict.fromkeys(("tasks", "protocol", "verifiers", "engine"), "name"),
    **dict.fromkeys(("models", "model", "reward_model"), "id"),
    "prompt": "template",
    "judges": "model",
}
"""Under each of these keys, a bare word stands for a mapping with one key: `engine: vllm` is `{name: vllm}`."""
_WITHOUT_PATHS = ("options", "chat_template_kwargs", "simulated", "columns", "slurm", "price")
_MODEL_KEYS = ("models", "model", "id", "adapter", "judges", "reward_model")
_FILE_NAME = re.compile(r"\S+\.(?:txt|md|csv|tsv|jsonl?|ya?ml|jinja2?|j2)")
_EXPECTED = {
    "int": "a whole number",
    "float": "a number, with a point for decimals",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "a single word or text",
    "dict": "a mapping, such as {key: value}",
    "model": "a name or a mapping",
    "tuple": "a list, such as [a, b]",
    "path": "a file's path",
    "Price": "prices per million tokens, such as {input: 2, output: 8}",
    "ExamplesSpec": "the path of one file that holds them, such as shots.csv",
}
"""By the first word of the type of pydantic's error, or by the class that it could not make."""
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def load_study(config: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()) -> Study:
    """Read a study file or mapping with its includes, apply `KEY=VALUE` overrides, load its plugins and validate it."""
    if isinstance(config, Mapping):
        path = Path("study")
        document = _with_includes(Builder(Source("The study")).build(config), "The study", (), [])
    else:
        path = Path(config)
        document = _read(path, (), [])
    if isinstance(overrides, str):
        overrides = [overrides]
    for override in overrides:
        document = _overridden(document, override)
    name = document.get("name")
    # A `name` in an included file does not count: all the studies that include it would be taken for one.
    has_own_name = isinstance(name, Text) and (not name.source.is_file or name.source.name == str(path))
    document = _with_absolute_paths(document, "")
    document.setdefault("name", path.stem)
    load_plugins(plugin for plugin in as_list(document.get("plugins")) if isinstance(plugin, Text))
    study = _validated(Study, document, str(path))
    study._file = None if has_own_name or isinstance(config, Mapping) else path.resolve()
    return study


def load_options(model: type[_Model], values: Mapping[str, Any]) -> _Model:
    """Validate a command's options that are written as a study's keys are. A text among them is YAML."""
    source = Source("The options")

    def as_document(value: Any) -> Any:
        if isinstance(value, list):
            return [as_document(entry) for entry in value]
        return parse_document(value, source) if isinstance(value, str) else Builder(source).build(value)

    document = {key: as_document(value) for key, value in values.items()}
    return _validated(model, _with_absolute_paths(document, ""), source.name)


def _read(path: Path, including: tuple[Path, ...], opened: list[Path]) -> dict[str, Any]:
    """`including` are the files that led to this one, and `opened` collects all that the study has read."""
    opened.append(path)
    document = read_document(path)
    if not isinstance(document, dict):
        found = "is empty" if document is None else "is not a list of `key: value` lines"
        raise SteinerscaleError(f"{path} {found}. A study file needs at least `tasks: [...]` and `models: [...]`.")
    return _with_includes(document, str(path), (*including, path.resolve()), opened)


def _with_includes(document: Any, place: str, including: tuple[Path, ...], opened: list[Path]) -> dict[str, Any]:
    combined: dict[str, Any] = {}
    for name in as_list(document.pop("include", None) or None):
        if not isinstance(name, Text):
            raise SteinerscaleError(f"{place}: `include` takes a file's path or a list of paths.")
        file = name.source.folder / os.path.expanduser(name)
        if not file.is_file():
            raise SteinerscaleError(f"{name.place}: include: {_no_file(file)}")
        if file.resolve() in including:
            raise SteinerscaleError(f"{name.place}: include: {file} ends up including itself. Remove this entry.")
        if len(opened) > _MAX_INCLUDES:
            raise SteinerscaleError(f"{name.place}: include: a study may include {_MAX_INCLUDES} files at most.")
        combined = _merged(combined, _read(file, including, opened))
    return _merged(combined, document)


def _no_file(path: Path) -> str:
    return f"there is no file {path}. Paths start from the folder of the file that states them."


def _spelt_out(key: str, value: Any) -> Any:
    """The mapping that a bare word stands for under this key, or else the value as it is."""
    if isinstance(value, Text) and key in _SHORTHANDS:
        return {Text.of(_SHORTHANDS[key], value.source, value.line): value}
    return value


def _merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge by key. Anything else replaces, as do `{}` and a mapping that names something else."""
    result = {key: value for key, value in base.items() if key not in top}
    for key, value in top.items():
        under, name = _spelt_out(key, base.get(key)), _SHORTHANDS.get(key)
        result[key] = value
        if value and isinstance(under, dict) and isinstance(value, dict):
            names_another = name in value and name in under and value[name] != under[name]
            result[key] = value if names_another else _merged(under, value)
    return result


def _overridden(document: dict[str, Any], override: str) -> dict[str, Any]:
    """Apply `KEY=VALUE`, where the key may lead into mappings and lists: `tasks.0.limit`."""
    dotted, equals, written = override.partition("=")
    # Messages end up in jobs' output, so they repeat no value that could be a secret.
    is_public = len(written) < LONG_SECRET and not any(name in dotted for name in PASSED_ON)
    source = Source(f"--set {override if is_public else dotted[:80] + equals + '...'}")
    keys = [Text.of(key.strip(), source) for key in dotted.replace("[", ".").replace("]", "").split(".")]
    if not equals or not all(keys):
        raise SteinerscaleError(f"{source.name}: write it as KEY=VALUE, such as --set rounds=2.")
    if keys[0] == "include":
        raise SteinerscaleError(f"{source.name}: `include` works only inside a study file.")
    return _assigned(document, "", keys, parse_document(written, source))


def _assigned(node: Any, name: str, keys: list[Text], value: Any) -> Any:
    """A copy of `node`, which stands under the key `name`, with `value` where the `keys` lead."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if key.isdecimal() and name != "mixes":
        entries = list(as_list(node))
        if int(key) >= len(entries):
            raise SteinerscaleError(f"{key.place}: `{name}` has {len(entries)} entries, counted from 0.")
        entries[int(key)] = _assigned(entries[int(key)], name, rest, value)
        return entries
    if isinstance(node, list):
        return [_assigned(entry, name, keys, value) for entry in node]
    node = {} if node is None else _spelt_out(name, node)
    if not isinstance(node, dict):
        raise SteinerscaleError(f"{key.place}: `{name}` is a single value, so it has no key '{key}'.")
    # The old key is left out, so that a message names the override and not the file.
    others = {other: kept for other, kept in node.items() if other != key}
    return {**others, key: _assigned(node.get(key), key, rest, value)}


def _with_absolute_paths(node: Any, key: str) -> Any:
    """A path starts from the folder of the file that states it, wherever that file is included from."""
    if isinstance(node, list):
        return [_with_absolute_paths(entry, key) for entry in node]
    if isinstance(node, dict) and key not in _WITHOUT_PATHS:
        return {name: _with_absolute_paths(value, "model" if key == "mixes" else name) for name, value in node.items()}
    if not isinstance(node, Text):
        return node
    path = Path(os.path.abspath(node.source.folder / os.path.expanduser(node)))
    return Text.of(str(path), node.source, node.line, node.quoted) if _means_path(key, node, path) else node


def _means_path(key: str, text: Text, path: Path) -> bool:
    """Whether the value of a key stands for this path, and is not a name such as a built-in prompt's or a Hub id."""
    if key in ("system", "personas") and _FILE_NAME.fullmatch(text):
        raise SteinerscaleError(f"{text.place}: {key}: give the text itself. '{text}' looks like a file's name.")
    if key in ("prompt", "template") and text not in built_in_templates():
        if os.path.isfile(path):
            return True
        problem = f"'{text}' is neither a built-in template nor a file. {suggest(text, built_in_templates())}"
        is_file_name = text.endswith(".jinja") or "/" in text
        raise SteinerscaleError(f"{text.place}: {key}: {_no_file(path) if is_file_name else problem}")
    if key in _MODEL_KEYS:
        has_weights = any(os.path.isfile(path / name) for name in ("config.json", "adapter_config.json"))
        return has_weights or text.startswith((".", "/", "~"))
    if key == "function":
        return text.rpartition(":")[0].endswith(".py")  # The name after the colon passes for a part of the file's.
    return key in ("path", "examples") or (key == "plugins" and text.endswith(".py"))


def _validated(model: type[_Model], document: Any, place: str) -> _Model:
    """The document as a `model`, or one message with the file, the line, the key and the fix."""
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    location, keys = error["loc"], []
    node = parent = document
    for step in location:
        parent = node
        if isinstance(node, dict) and step in node:
            place = getattr(next(key for key in node if key == step), "place", place)
        elif not (isinstance(node, list) and isinstance(step, int)):
            continue  # The document has a bare word or a lone value here, which pydantic has spelt out.
        node = node[step]
        keys.append(str(step))
        place = getattr(node, "place", place)
    if error["type"] != "extra_forbidden":
        raise SteinerscaleError(": ".join(filter(None, [place, ".".join(keys), _problem(error)])))
    if location[0] == "protocol" and len(location) > 1:
        known = _keys_at(protocol_class(parent if len(location) == 3 else "judge"), location[2:-1])
    else:
        known = _keys_at(model, location[:-1])
    raise SteinerscaleError(f"{place}: unknown key '{'.'.join(keys)}'. {suggest(str(location[-1]), known)}")


def _problem(error: ErrorDetails) -> str:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    text = "text" if set(error["loc"]) & set(PASSED_ON) else f"'{str(value)[:80]}'"  # It may be a secret.
    shown = {list: "a list", dict: "a mapping", type(None): "an empty value"}.get(type(value), text)
    if kind == "missing":
        return f"the key '{error['loc'][-1]}' is missing. Add it."
    if kind == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{shown} is not a known choice. {suggest(str(value), choices)}"
    if kind in ("too_short", "string_too_short"):
        return f"it needs at least {context['min_length']} {'entries' if context['min_length'] > 1 else 'value'}."
    if kind == "value_error":
        message = str(context["error"])
        return message if message.endswith((".", "?")) else f"{message}."
    for bound in _BOUNDS.keys() & context.keys():
        return f"{shown} is out of range. It must be {_BOUNDS[bound]} {context[bound]:,}."
    expected = _EXPECTED.get(context.get("class_name", "")) or _EXPECTED.get(kind.split("_")[0])
    if not expected:
        return f"{error['msg']}."
    has_comma = isinstance(value, str) and "," in value
    hint = " Numbers take no commas, and a list goes in brackets: [1, 2]." if has_comma else ""
    return f"expected {expected}, but found {shown}.{hint}"


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    """The keys that are known where `location` leads within a model."""
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            model = next(_models_in(model.model_fields[step].annotation), model)
    return [*model.model_fields, "include"] if model is Study else list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
