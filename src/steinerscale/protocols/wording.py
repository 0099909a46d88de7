"""Whether two templates say the same for one kind of answer, whatever they say for the others."""

from functools import cache, lru_cache
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from steinerscale.hashing import fingerprint
from steinerscale.protocols.prompt_templates import JINJA, MAIN, Template, pattern_entry


@lru_cache(maxsize=4096)
def wording(template: Template, kind: str, *, enforced: bool) -> str:
    """A fingerprint that two templates share only if they treat every item of this kind alike.

    It is taken from the syntax tree, without the branches that the kind rules out. Rendering sample items instead
    would miss an edit that only some questions reach. The `pattern` counts where the format is `enforced`.
    """
    pattern = [template.declared.get("pattern"), dict(template.sources).get(pattern_entry(kind))] if enforced else None
    return fingerprint([_Outliner(template, kind).whole(), template.logged_reader, pattern])


class _Outliner(NodeTransformer):
    """Makes an outline of a template for one kind: a list with a string for each text and a list for each tag."""

    def __init__(self, template: Template, kind: str) -> None:
        self._kind = kind
        self._trees = {name: JINJA.parse(source) for name, source in template.sources}
        names = [name for tree in self._trees.values() for name in tree.find_all(nodes.Name)]
        self._unread = {"kinds", "pattern"} - {name.name for name in names if name.ctx == "load"}
        if all(name.ctx == "load" for name in names if name.name == "kind"):  # Unless the template assigns to it.
            self._trees = {name: self.visit(tree) for name, tree in self._trees.items()}
        self._including: list[str] = []
        self._file = cache(self._file_fingerprint)

    def visit_Name(self, node: nodes.Name) -> nodes.Expr:
        return nodes.Const(self._kind) if node.name == "kind" else node

    def whole(self) -> list[Any]:
        # A block is also rendered alone, even from a branch that is never taken.
        blocks = [block for tree in self._trees.values() for block in tree.find_all(nodes.Block)]
        return [self._file(MAIN), self._outline(blocks)]

    def _file_fingerprint(self, name: str) -> str:
        if name in self._including:
            return name
        self._including.append(name)
        outline = self._outline(self._trees[name].body)
        self._including.pop()
        return fingerprint(outline)

    def _outline(self, node: Any) -> list[Any]:
        match node:
            case list():
                return _with_texts_joined([part for child in node for part in self._outline(child)])
            case nodes.TemplateData():
                return [node.data]
            case nodes.Output():
                return self._outline(node.nodes)
            case nodes.If(elif_=[first, *rest]):
                otherwise = nodes.If(first.test, first.body, rest, node.else_)
                return self._outline(nodes.If(node.test, node.body, [], [otherwise]))
            case nodes.If() if (holds := _holds(node.test)) is not None:
                return self._outline(node.body if holds else node.else_)
            case nodes.CondExpr() if (holds := _holds(node.test)) is not None:
                return [self._outline(node.expr1 if holds else node.expr2)]
            case nodes.Assign(target=nodes.Name(name=name)) if name in self._unread:
                return []
            case nodes.Node():
                fields = {name: self._outline(value) for name, value in node.iter_fields()}
                if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
                    named = [node.template, *node.template.find_all(nodes.Const)]
                    fields["template"] = [self._file(file.value) for file in named if isinstance(file, nodes.Const)]
                return [[type(node).__name__, fields]]
        return [[repr(node)]]


def _holds(test: Any) -> bool | None:
    """Whether a condition holds, or None if that depends on more than the kind."""
    try:
        return bool(test.as_const(nodes.EvalContext(JINJA)))
    except nodes.Impossible:
        return None


def _with_texts_joined(outline: list[Any]) -> list[Any]:
    """Two texts that a dropped branch stood between are one text."""
    joined: list[Any] = []
    for part in outline:
        if joined and isinstance(part, str) and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return joined
