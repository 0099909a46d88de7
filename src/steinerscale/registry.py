"""Finding the implementations of each interface by name. Built-in ones and plugins come in by the same door."""

import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from steinerscale.errors import PluginError, SteinerscaleError, suggest
from steinerscale.plugin_loading import Plugin, load_plugins, plugin_errors, record_registration, registrations

T = TypeVar("T")
Registered = TypeVar("Registered")


class Registry(Mapping[str, T], Generic[T]):
    """The implementations of one interface, by their `name`: the built-in ones, then those of loaded plugins."""

    def __init__(self, noun: str, built_in: Sequence[str]) -> None:
        """`noun` is for messages. The modules `built_in` register themselves, and are imported on first use."""
        self.noun = noun
        self._unloaded = list(built_in)
        self._found: dict[str, T] = {}

    def register(self, implementation: Registered) -> Registered:
        """Add an object, or decorate a class that takes no arguments."""
        instance: Any = implementation() if isinstance(implementation, type) else implementation
        module = sys._getframe(1).f_globals.get("__name__", "__main__")
        name = getattr(instance, "name", None)
        if not name or not isinstance(name, str):
            raise PluginError(f"The {self.noun} {type(instance).__name__} in {module} needs a `name`, as text.")
        if module.startswith("steinerscale."):
            self._found[name] = instance
        elif name in self._built_in():
            raise PluginError(f"{module} cannot replace the built-in {self.noun} '{name}'. Give yours another name.")
        else:
            record_registration(self.noun, name, instance, module)
        return implementation

    def named(self, name: str) -> T:
        """`registry[name]`, but installed plugins are loaded if need be, and an unknown name is the user's error."""
        if name not in self:
            load_plugins()
        if name not in self:
            raise SteinerscaleError(f"Unknown {self.noun} '{name}'. {suggest(name, self)}")
        return self[name]

    def origin(self, name: str) -> Plugin | None:
        """The plugin that defines it, whose `digest` belongs in fingerprints. None if it is built in or absent."""
        if (self.noun, name) not in registrations:
            return None
        if plugin := registrations[self.noun, name].plugin:
            return plugin
        raise PluginError(
            f"The {self.noun} '{name}' is defined in a notebook or in the running script, so the log could not say "
            "which code made it. Move it to a file (in a notebook: %%writefile), and list that under `plugins`."
        )

    def blame(self, name: str, item: str | None = None) -> AbstractContextManager[None]:
        """Within it, an exception becomes a `PluginError` that names the plugin and the item. Not for built-ins."""
        if (self.noun, name) not in registrations:
            return nullcontext()
        _, module, plugin = registrations[self.noun, name]
        failure = f"The {self.noun} '{name}' of the plugin {plugin.name if plugin else module} failed"
        return plugin_errors(failure if item is None else f"{failure} on item {item}", plugin)

    def __getitem__(self, name: str) -> T:
        found = self._built_in()
        return found[name] if name in found else registrations[self.noun, name].implementation

    def __iter__(self) -> Iterator[str]:
        return iter([*self._built_in(), *(name for noun, name in registrations if noun == self.noun)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _built_in(self) -> dict[str, T]:
        while self._unloaded:
            import_module(f"steinerscale.{self._unloaded.pop(0)}")
        return self._found


def modules_in(package: str) -> list[str]:
    folder = Path(__file__).parent.joinpath(*package.split("."))
    return [f"{package}.{module.name}" for module in pkgutil.iter_modules([str(folder)])]


TASK_TYPES: Registry[Any] = Registry("task type", ["analysis.task_types"])
"""Each other registry stands beside its interface. This one is needed below the analysis, to check a kind of answer."""
