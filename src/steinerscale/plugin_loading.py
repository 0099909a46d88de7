"""Loading plugins: Python files and modules that add to the registries when they run.

A plugin's source is read once, and that copy is what runs, here and in every worker process and Slurm job. So its
digest always describes the code that ran, whatever happens to the file meanwhile.
"""

import ast
import hashlib
import os
import pickle
import site
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from steinerscale.errors import LogError, PluginError
from steinerscale.hashing import fingerprint

ENTRY_POINT_GROUP = "steinerscale.plugins"

PluginNames = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
"""One or more `.py` files or module names."""


class SourceFile(NamedTuple):
    path: str
    text: str


@dataclass(frozen=True)
class Plugin:
    name: str
    """A file's name without its folder, or a module's name."""
    module: str
    sources: dict[str, SourceFile] = field(repr=False, hash=False)
    """By module name: the plugin, and what it imports from its own folder or package."""

    @property
    def path(self) -> Path:
        return Path(self.sources[self.module].path)

    @cached_property
    def digest(self) -> str:
        """A digest that changes with any edit to its sources, but not with their place or line endings."""
        texts = sorted(source.text for source in self.sources.values())
        return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]

    @property
    def opened_digest(self) -> str | None:
        """The digest of the data files that it opened while loading, if any. It is part of a protocol's id."""
        return _load_of(self).opened_digest

    @property
    def digest_with_data(self) -> str:
        """A digest that changes with its `data_files` too, as they were when first asked. Grades are known by it."""
        load = _load_of(self)
        load.digest_with_data = load.digest_with_data or _digest_with_data(self)
        return load.digest_with_data


@dataclass
class _Load:
    """What this process has learnt of a plugin since it imported it."""

    plugin: Plugin
    active: bool = False
    """Whether it was part of the latest load, so that no other plugin can have replaced its names or modules."""
    opened: set[Path] = field(default_factory=set)
    opened_digest: str | None = None
    digest_with_data: str | None = None


class Registration(NamedTuple):
    implementation: Any
    module: str
    plugin: Plugin | None
    """None for code in a notebook or in the running script, which no other process could load."""


_loads: dict[str, _Load] = {}
"""By the plugin's module."""
_loading: list[Plugin] = []
"""The plugins that the load in progress has started."""
registrations: dict[tuple[str, str], Registration] = {}
"""All that is not built in, by the registry's noun and the name."""


def plugin_list(plugins: PluginNames) -> list[str]:
    if isinstance(plugins, str | os.PathLike):
        return [os.fspath(plugins)]
    return [os.fspath(plugin) for plugin in plugins]


def load_plugins(plugins: PluginNames = ()) -> None:
    """Load installed packages' plugins, then these `.py` files and modules. One that was edited is loaded anew."""
    found: dict[str, Plugin] = {}
    for plugin in [*_installed(), *map(find_plugin, plugin_list(plugins))]:
        other = found.setdefault(plugin.module, plugin)
        if other.path != plugin.path:
            raise PluginError(f"The plugins {other.path} and {plugin.path} have the same name. Rename one of them.")
    _activate(list(found.values()))


def module_of(plugin: Plugin) -> ModuleType:
    """The plugin's module, loaded beside the active plugins unless it is one of them."""
    active = [load for load in _loads.values() if load.active]
    _activate([plugin])
    for load in active:
        load.active = True
    return import_module(plugin.module)


def unload_plugins() -> None:
    """Forget every plugin and all that it registered."""
    for load in list(_loads.values()):
        _unload(load.plugin)
    registrations.clear()


def pickle_with_plugins(value: Any) -> bytes:
    """Pickle a value for another process, together with the source of every loaded plugin."""
    return pickle.dumps(([load.plugin for load in _loads.values()], pickle.dumps(value)))


def unpickle_with_plugins(data: bytes) -> Any:
    """Load the plugins, then the value, which may hold their classes. Only for what this program pickled."""
    plugins, value = pickle.loads(data)
    _activate(plugins, one_study=False)
    return pickle.loads(value)


def record_registration(noun: str, name: str, implementation: Any, module: str) -> None:
    """Note that code in `module` registers an implementation."""
    plugin, loader = None, getattr(sys.modules.get(module), "__loader__", None)
    if _loading:
        plugin = _loading[-1]
    elif isinstance(loader, _Importer):
        plugin = loader.plugin
    elif module != "__main__" and isinstance(loader, SourceFileLoader):  # The user imported it themselves.
        plugin = _read(module, module, Path(loader.path))
        _loads[module] = _Load(plugin)
    earlier = registrations.get((noun, name))
    # A notebook may go from one study to another that uses the same name. Within one study, it is a mistake.
    if earlier and earlier.module != module and earlier.plugin in _loading:
        raise PluginError(f"The {noun} '{name}' is defined by both {earlier.module} and {module}. Rename one of them.")
    registrations[noun, name] = Registration(implementation, module, plugin)


@contextmanager
def plugin_errors(failure: str, plugin: Plugin | None = None) -> Iterator[None]:
    """Turn any exception into a `PluginError`: `failure`, the cause, and the last line reached in the plugin."""
    try:
        yield
    except (PluginError, LogError):
        raise
    except (Exception, SystemExit) as error:
        own = {source.path for source in plugin.sources.values()} if plugin else set()
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise PluginError(f"{failure}: {type(error).__name__}: {error}{place}") from error


@cache
def _installed() -> list[Plugin]:
    from importlib.metadata import entry_points

    entries = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
    return [find_plugin(entry.module) for entry in entries]


def find_plugin(name: str) -> Plugin:
    """Read the source of a `.py` file or of a module, without running it."""
    with plugin_errors(f"The plugin {name} cannot be read"):
        if not name.endswith(".py"):
            spec = find_spec(name) if all(part.isidentifier() for part in name.split(".")) else None
            if not (spec and spec.origin and spec.origin.endswith(".py")):
                raise PluginError(f"There is no plugin module '{name}'. Install it, or name a file that ends in .py.")
            return _read(name, name, Path(spec.origin))
        path = Path(name).expanduser().resolve()
        if not path.is_file():
            raise PluginError(f"There is no plugin file {path}.")
        name_is_free = path.stem.isidentifier() and not _is_library(path.stem, path.parent)
        return _read(path.name, path.stem if name_is_free else "_plugin_" + path.stem.replace(".", "_"), path)


def _is_library(name: str, folder: Path) -> bool:
    """Whether that top-level module is found outside the folder, so that a file there must not stand in for it."""
    if name in sys.stdlib_module_names or name == "steinerscale":
        return True
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry).resolve() != folder.resolve()])
    return bool(spec and spec.origin)


def _read(name: str, module: str, path: Path) -> Plugin:
    """Read a module and, in turn, those that it imports from its own package or, unless installed, its folder."""
    root = path.parents[module.count(".") + (path.name == "__init__.py")]
    installed = str(root) in (*site.getsitepackages(), site.getusersitepackages())
    sources: dict[str, SourceFile] = {}
    waiting = {module: path}
    while waiting:
        current, file = waiting.popitem()
        sources[current] = SourceFile(str(file), decode_source(file.read_bytes()))
        package = current if file.name == "__init__.py" else current.rpartition(".")[0]
        for imported in {current.rpartition(".")[0], *_imports(sources[current], package)} - {"", *sources}:
            top, base = imported.partition(".")[0], root.joinpath(*imported.split("."))
            files = [file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()]
            if files and (top == module.partition(".")[0] or not (installed or _is_library(top, root))):
                waiting[imported] = files[0]
    return Plugin(name, module, sources)


def _imports(source: SourceFile, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def data_files(plugin: Plugin) -> set[Path]:
    """The files that a plugin opened while loading, and any that a text in its source names and it may read later."""
    files = set(_load_of(plugin).opened)
    for source in plugin.sources.values():
        texts = (node.value for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.Constant))
        for text in (os.path.expanduser(text) for text in texts if isinstance(text, str) and "\0" not in text):
            files.update([Path(source.path).parent / text, Path(text).absolute()])
    return files


def _digest_with_data(plugin: Plugin) -> str:
    data = _contents_digest(data_files(plugin))
    return fingerprint([plugin.digest, data]) if data else plugin.digest


def _contents_digest(paths: Iterable[Path]) -> str | None:
    contents = set()
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), path.open("rb") as file:
            contents.add(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint(sorted(contents)) if contents else None


def _note_opened(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. It notes the files in its own folder that a loading plugin reads, other than code."""
    if event != "open" or not _loading:
        return
    file, _, flags = arguments
    if isinstance(file, str | os.PathLike) and not flags & (os.O_WRONLY | os.O_RDWR):
        plugin, path = _loading[-1], Path(os.path.abspath(os.fsdecode(file)))
        is_code = path.suffix in (".py", ".pyc") or path.is_relative_to(sys.prefix)
        if path.is_relative_to(plugin.path.parent) and not is_code:
            _load_of(plugin).opened.add(path)


def _load_of(plugin: Plugin) -> _Load:
    """What is known of the plugin's load. It is blank unless the plugin was loaded from these very sources."""
    load = _loads.get(plugin.module)
    return load if load and load.plugin == plugin else _Load(plugin)


def _is_current(plugin: Plugin) -> bool:
    """Whether it is active, from these same sources and the same data."""
    load = _load_of(plugin)
    if not load.active or load.opened_digest != _contents_digest(load.opened):
        return False
    return not load.digest_with_data or load.digest_with_data == _digest_with_data(plugin)


def _activate(plugins: Sequence[Plugin], *, one_study: bool = True) -> None:
    """Import the plugins in order, unless all are current. The plugins of `one_study` may not share a name."""
    if all(map(_is_current, plugins)):
        return
    for plugin in plugins:
        _unload(plugin)
    if _Importer not in sys.meta_path:
        sys.meta_path.insert(0, _Importer)
        sys.addaudithook(_note_opened)
    for load in _loads.values():
        load.active = False
    try:
        for plugin in plugins:
            _loading[:] = [*_loading, plugin] if one_study else [plugin]
            _loads[plugin.module] = _Load(plugin)
            with plugin_errors(f"The plugin {plugin.name} failed to load", plugin):
                import_module(plugin.module)
    except BaseException:
        _unload(plugin)
        raise
    finally:
        _loading.clear()
    graders = [registration.plugin for (noun, _), registration in registrations.items() if noun == "answer kind"]
    for load in map(_load_of, plugins):
        load.active, load.opened_digest = True, _contents_digest(load.opened)
        if load.plugin in graders:  # Its data may be edited before anyone asks.
            load.digest_with_data = _digest_with_data(load.plugin)


def _unload(plugin: Plugin) -> None:
    """Forget its modules, and those of any earlier version of it, with all that they registered."""
    loaded = _loads.pop(plugin.module, _Load(plugin)).plugin
    for module in (*plugin.sources, *loaded.sources):
        sys.modules.pop(module, None)
    for key, registration in list(registrations.items()):
        if registration.plugin in (plugin, loaded):
            del registrations[key]


class _Importer(SourceFileLoader):
    """Imports plugins from the text that was read, never from the file or from its cached bytecode."""

    plugin: Plugin

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        for load in reversed(_loads.values()):
            if not target and (source := load.plugin.sources.get(name)):  # `importlib.reload` has a target.
                loader = cls(name, source.path)
                loader.plugin = load.plugin
                return spec_from_file_location(name, source.path, loader=loader)
        return None

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.plugin.sources[fullname].text, self.path)
