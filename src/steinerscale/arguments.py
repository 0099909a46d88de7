"""Checking the arguments of the public functions against their annotations."""

import inspect
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from steinerscale.errors import SteinerscaleError, suggest

Function = Callable[..., Any]


def checked(function: Function, passes_on_to: Function | None = None) -> Function:
    """The function, with its arguments checked before it does anything. One value may stand for a list of one.

    `passes_on_to` is the function whose keywords its `**options` are.
    """

    @wraps(function)
    def call(*values: Any, **keywords: Any) -> Any:
        return function(**_checked_arguments(function, values, keywords, passes_on_to))

    call.__module__ = "steinerscale"  # Or pickle would look it up, and find the bare function.
    return call


def check_on_failure(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Have a module's functions look for a wrong argument when they fail. They are too quick to check every call."""

    def explaining(function: Function) -> Function:
        @wraps(function)
        def call(*values: Any, **keywords: Any) -> Any:
            try:
                return function(*values, **keywords)
            except (TypeError, AttributeError, ValueError, LookupError):
                _checked_arguments(function, values, keywords)
                raise

        call.__module__ = namespace["__name__"]
        return call

    namespace.update({name: explaining(namespace[name]) for name in names if inspect.isfunction(namespace[name])})


def _checked_arguments(
    function: Function, values: Sequence[Any], keywords: Mapping[str, Any], passes_on_to: Function | None = None
) -> dict[str, Any]:
    signature, title = inspect.signature(function), f"{function.__name__}()"
    parameters = {**inspect.signature(passes_on_to or function).parameters, **signature.parameters}
    if unknown := [name for name in keywords if name not in parameters]:
        raise SteinerscaleError(f"{title} has no argument '{unknown[0]}'. {suggest(unknown[0], parameters)}") from None
    try:
        bound = signature.bind(*values, **keywords).arguments
    except TypeError as error:
        raise SteinerscaleError(f"{title}: {error}.") from None
    arguments = {name: value for name, value in bound.items() if not parameters[name].kind.name.startswith("VAR")}
    for name, value in {**arguments, **keywords}.items():
        annotation = parameters[name].annotation
        try:
            arguments[name] = _converted(value, annotation)
        except TypeError:
            wanted = re.sub(r"\w+\.", "", inspect.formatannotation(annotation))  # Without the modules' names.
            if _is_array_like(annotation):
                wanted = "a number or an array of numbers"
            shown = f"{value!r:.60}".splitlines()[0]
            raise SteinerscaleError(
                f"In {title}, `{name}` must be {wanted}, not {type(value).__name__} {shown}."
            ) from None
    return arguments


def _converted(value: Any, annotation: Any) -> Any:
    """The value as the annotation has it, with NumPy's numbers as Python's. Raises `TypeError` if it does not fit."""
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if _is_array_like(annotation):
        import numpy as np

        with suppress(ValueError):
            if np.asarray(value).dtype.kind in "biuf":
                return value
    elif origin in (Union, UnionType):
        for option in inner:
            with suppress(TypeError):
                return _converted(value, option)
    elif origin is Literal:
        if isinstance(value, str) and value in inner:
            return value
    elif origin in (int, float, bool):
        number = value.item() if getattr(value, "shape", None) == () else value
        if isinstance(number, numbers.Real) and (origin is bool or not isinstance(number, bool)):
            if origin is float:
                return number
            if number in (0, 1) or (origin is int and number % 1 == 0):
                return origin(number)
    elif origin in (Mapping, dict) and inner:
        if isinstance(value, Mapping):
            return {_converted(key, inner[0]): _converted(entry, inner[1]) for key, entry in value.items()}
    elif origin in (Iterable, Sequence, list, tuple) and inner:
        entries = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        return [_converted(entry, inner[0]) for entry in entries]
    elif origin in (Any, inspect.Parameter.empty) or not isinstance(origin, type) or isinstance(value, origin):
        return value
    raise TypeError


def _is_array_like(annotation: Any) -> bool:
    """Whether it is NumPy's `ArrayLike`, which would take text too. It prints by name or as its members."""
    return any(name in str(annotation) for name in ("ArrayLike", "_SupportsArray"))
