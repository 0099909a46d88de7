"""The kinds of answer, one module or folder each. `base.py` has the interface that they share with plugins."""

from steinerscale.errors import PluginError
from steinerscale.grading.kinds.base import ANSWER_KINDS, AnswerKind

_built_in: dict[str, AnswerKind] = {}
_from_plugins: dict[str, tuple[AnswerKind, AnswerKind]] = {}
"""By name: what the plugin registered, and the same once checked."""


def kind_named(name: str) -> AnswerKind:
    """The registered kind. An unknown name, or a plugin's kind that lacks a part, is an error for the user."""
    if name in _built_in:
        return _built_in[name]
    registered = ANSWER_KINDS.named(name)
    if not ANSWER_KINDS.origin(name):
        return _built_in.setdefault(name, registered)
    # A plugin may have been edited and loaded again.
    if name not in _from_plugins or _from_plugins[name][0] is not registered:
        _from_plugins[name] = registered, _checked(registered)
    return _from_plugins[name][1]


def _checked(registered: AnswerKind) -> AnswerKind:
    """A plugin's kind, with the defaults even if it is no subclass."""
    kind = registered
    if AnswerKind not in type(registered).__mro__:
        members = {name: staticmethod(getattr(registered, name)) for name in dir(registered) if name[0] != "_"}
        kind = type(registered.name, (AnswerKind,), members)()
    if not all(isinstance(getattr(kind, name, None), str) for name in ("instruction", "pattern", "task_type")):
        raise PluginError(f"The answer kind '{kind.name}' needs `instruction`, `pattern` and `task_type` as text.")
    for methods in (("read", "reader"), ("score", "rubric")):
        if all(getattr(type(kind), name) is getattr(AnswerKind, name) for name in methods):
            raise PluginError(f"The answer kind '{kind.name}' needs a method `{methods[0]}`.")
    return kind
