"""Python programs. The key of a reply is its program. Nothing is run here: `scoring/code.py` grades it later."""

import ast
import builtins
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from textwrap import dedent, indent
from typing import NamedTuple

from steinerscale.core import Item, Question, SimulatedDraw
from steinerscale.errors import SteinerscaleError
from steinerscale.grading.kinds import ANSWER_KINDS, AnswerKind, Rubric
from steinerscale.grading.result import TOO_LARGE, AnswerReader, Form, Reading, Span, Verdict

FIELDS = {
    "reference": ("test", "tests", "test_list", "hidden_tests"),
    "id": ("task_id", "item", "item_id", "question_id"),
    "entry_point": (),
    "visible_tests": (),
    "solution": ("canonical_solution",),
}
"""The columns of a file of this kind, with their other names. The last three are kept in an item's `metadata`."""
VISIBLE_TESTS = "\n\nYour code must pass these tests.\n\n"
NO_PROGRAM = "no valid Python that defines what was asked for"

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_MAX_CHARACTERS = 100_000
# These bound the work on a reply that repeats itself without end. A chunk starts at a line that is not indented.
_MAX_BLOCKS, _MAX_CHUNKS, _MAX_CHUNKS_IN_STATEMENT = 30, 300, 20
# A fence that is indented further than the opening one belongs to a docstring.
_BLOCK = re.compile(
    r"^(?P<indent>[ \t]*+)[^\n`]*+(?P<fenced>```++[\w+ \r]*+\n(?P<code>.*?)(?:^(?P=indent)?```+|(?<=\S)```$|\Z))",
    re.MULTILINE | re.DOTALL,
)
_NEW_STATEMENT = re.compile(r"^(?!(?:else|elif|except|finally)\b)[^\s#)\]}]", re.MULTILINE)
_NO_LONGER_IN_A_FUNCTION = re.compile(r"^(?:(?!(?:else|elif|except|finally)\b)\S|[ \t]*+```$)", re.MULTILINE)
_OPENS_AS_CODE = re.compile(r"def\s\w+\(.*:\s*\n|from\s\S+\simport\s")
_MAY_GO_ON = re.compile(r"\A@|\"\"\"|'''")
_INDENTED_OR_DEF = re.compile(r"^(?:[ \t]++\S|def )", re.MULTILINE)
_ONLY_IN_EXAMPLES = frozenset({"print", "input", "main", "testmod", "run_docstring_examples"})


class Statement(NamedTuple):
    node: ast.stmt
    source: str


class Given(NamedTuple):
    """The code in a question."""

    source: str
    unfinished: tuple[str, ...]
    """The functions and classes that the reply is to write."""
    helpers: tuple[str, ...]
    """The finished functions beside those."""
    signature: str
    """The signature of the last unfinished function, for a reply that has only its body."""


@ANSWER_KINDS.register
class CodeKind(AnswerKind):
    name = "code"
    instruction = "the complete Python code, in one code block"
    multiline = True
    whole_reply = True

    def reader(self, question: Question) -> AnswerReader:
        return _ProgramReader(given_code(question.text))

    def rubric(self, reference: str, question: Question) -> Rubric:
        as_source(reference, "The tests")
        return Rubric(self.reader(question), _cannot_judge)

    def best_answer(self, reference: str, accepted: object, question: Question) -> str:
        raise SteinerscaleError("A task of kind code has tests and no right answer to show, so it takes no `examples`.")

    def complete_length(self, text: str) -> int:
        """The length up to the last line that is not indented: a function that runs to the end may have gone on."""
        return max((line.start() for line in _NO_LONGER_IN_A_FUNCTION.finditer(text)), default=0)

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        """Only an item that has a `solution` can be answered rightly."""
        program = item.metadata.get("solution") if draw.right else None
        if not program:
            names = given_code(item.question).unfinished or (item.metadata.get("entry_point", "solve"),)
            program = "\n".join(f"def {name}(*arguments):\n    return {-7_654_321 - draw.rank}" for name in names)
        return f"\n```python\n{program.rstrip()}\n```"


def _cannot_judge(program: str) -> Verdict:
    raise SteinerscaleError("A program is graded by running it. Import the replies, and use `steinerscale score`.")


def as_asked(item: Item) -> Item:
    """The item with its question as a model is shown it: bare code in a block, and then any visible tests."""
    question = item.question
    if any(isinstance(node, Definition) for node in parse(_with_a_body(question)) or ()):
        question = f"Complete this Python code.\n\n```python\n{question}\n```"
    elif _OPENS_AS_CODE.match(question) and not given_code(question).unfinished:
        raise SteinerscaleError(
            f"The question of {item.id} begins as Python, but is not valid Python. Look for curly quotation marks, "
            "no-break spaces and lost indentation."
        )
    if tests := item.metadata.get("visible_tests"):
        question += f"{VISIBLE_TESTS}```python\n{as_source(tests, f'The visible tests of {item.id}')}\n```"
    return replace(item, question=question)


def as_source(tests: object, called: str) -> str:
    """Tests as Python source. A file may hold them so, or as a list of statements."""
    match parse(str(tests).strip()):
        case [ast.Expr(ast.List(entries))] if all(isinstance(entry, ast.Constant) for entry in entries):
            tests = list(map(ast.literal_eval, entries))
    source = "\n".join(map(str, tests)) if isinstance(tests, list) else str(tests).strip()
    if not any(isinstance(node, ast.Assert | ast.Call) for node in _walk(parse(source) or ())):
        raise SteinerscaleError(f"{called} must be valid Python that checks something, not {source[:60]!r}.")
    return source


def parse(source: str) -> list[ast.stmt] | None:
    """The statements of the source, or None if it is not Python. Parsing runs nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for "\d".
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for top in nodes for node in ast.walk(top))


def names_called(nodes: Iterable[ast.AST]) -> set[str]:
    """The names of the functions and methods that the nodes call."""
    calls = (node.func for node in _walk(nodes) if isinstance(node, ast.Call))
    return {getattr(function, "id", None) or getattr(function, "attr", "") for function in calls}


def names_bound(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that the nodes define or assign, at any depth."""
    bound = set()
    for node in _walk(nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, Definition | ast.ExceptHandler) and node.name:
            bound.add(node.name)
    return bound


def names_needed(nodes: Collection[ast.stmt]) -> set[str]:
    """The names that the statements read, and that neither they nor Python define."""
    read = {node.id for node in _walk(nodes) if isinstance(node, ast.Name)}
    return read - names_bound(nodes) - vars(builtins).keys()


@lru_cache(maxsize=1024)
def given_code(question: str) -> Given:
    question = question.partition(VISIBLE_TESTS)[0].replace("\r\n", "\n")
    blocks = [dedent(block["code"]) for block in _BLOCK.finditer(question)]
    if parse(_with_a_body(question)) or not blocks:
        blocks = [question]
    found = [statement for block in blocks for statement in _statements(_with_a_body(block))]
    unfinished = {node.name: source for node, source in found if isinstance(node, Definition) and _is_unfinished(node)}
    finished = [node.name for node, _ in found if isinstance(node, Function) and node.name not in unfinished]
    source = _joined(_without_examples(found, unfinished, ()))
    if not unfinished:
        return Given(source, (), (), "")  # The reply may be meant to mend any function.
    # An import may stand within the very function that a reply replaces.
    within = (part for node, _ in found if isinstance(node, Function) and node.name in unfinished for part in node.body)
    source += "".join(f"\n{ast.unparse(node)}" for node in within if isinstance(node, ast.Import | ast.ImportFrom))
    return Given(source, tuple(unfinished), tuple(finished), _signature(list(unfinished.values())[-1]))


def _signature(definition: str) -> str:
    """A function up to its body, or a class up to the body of its last method."""
    last = [node for node in ast.walk(ast.parse(definition)) if isinstance(node, Function)][-1]
    return "\n".join(definition.split("\n")[: last.body[0].lineno - 1])


def _with_a_body(code: str) -> str:
    """A question may end on a bare signature."""
    last_line = code.rstrip().rpartition("\n")[2]
    if not last_line.endswith(":"):
        return code
    return f"{code.rstrip()}\n{last_line.removesuffix(last_line.lstrip())}    pass"


def _is_unfinished(node: ast.stmt) -> bool:
    """Whether a function does nothing yet, or a class has such a method."""
    if isinstance(node, ast.ClassDef):
        return any(map(_is_unfinished, node.body))
    if not isinstance(node, Function):
        return False
    working = (part for part in node.body if not isinstance(part, ast.Pass | ast.Raise | ast.Import | ast.ImportFrom))
    return all(isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant) for part in working)


@dataclass(frozen=True)
class _ProgramReader:
    given: Given

    def __call__(self, text: str, form: Form, /) -> Reading | str:
        if len(text) > _MAX_CHARACTERS:
            return TOO_LARGE
        fenced = islice(_BLOCK.finditer(text), _MAX_BLOCKS)
        blocks = {block.span("fenced"): block["code"].replace("\r\n", "\n") for block in fenced}
        bare = {(0, len(text)): text.replace("\r\n", "\n")}
        return self._whole(blocks) or self._whole(bare) or self._body(blocks) or self._body(bare) or NO_PROGRAM

    def _whole(self, blocks: dict[Span, str]) -> Reading | None:
        """The blocks as one program, in which a later definition replaces an earlier one."""
        found = {span: list(filter(self._is_wanted, _statements(dedent(code)))) for span, code in blocks.items()}
        found = {span: statements for span, statements in found.items() if _is_part_of_program(statements)}
        statements = [statement for block in found.values() for statement in block]
        defined = _defined(statements)
        asked = self.given.unfinished or defined[-1:]
        if set(asked).isdisjoint(defined):
            return None
        return Reading(self._program(statements, asked), min(found)[0], max(found)[1])

    def _body(self, blocks: dict[Span, str]) -> Reading | None:
        """The question's signature, followed by the last block that is a body for it."""
        if not self.given.signature:
            return None
        for span, code in reversed(blocks.items()):
            # A server may strip a reply, which takes the indentation from its first line alone.
            readings = [code, indent(dedent(code), "    "), f"    {code}"]
            if after_prose := _INDENTED_OR_DEF.search(code):
                readings.append(code[after_prose.start() :])
            for body in readings:
                statements = _statements(f"{self.given.signature}\n{body}")
                if _defined(statements[:1]) == [self.given.unfinished[-1]] and _returns(statements[0].node):
                    return Reading(self._program(statements, self.given.unfinished), *span)
        return None

    def _is_wanted(self, statement: Statement) -> bool:
        """False for a test, for a copy of the question's signature, and for an import of what it asks for."""
        node, in_question = statement.node, (*self.given.unfinished, *self.given.helpers)
        if isinstance(node, ast.Import | ast.ImportFrom):
            return "pytest" not in statement.source and names_bound([node]).isdisjoint(self.given.unfinished)
        if isinstance(node, Function) and node.name in in_question:
            return not _is_unfinished(node)
        return not is_test(node)

    def _program(self, statements: list[Statement], asked: Collection[str]) -> str:
        return _joined(_without_examples(statements, asked, names_bound(parse(self.given.source) or ())))


def is_test(node: ast.stmt) -> bool:
    """Whether it is a function or class that pytest or unittest would run."""
    if isinstance(node, ast.ClassDef):
        return any("TestCase" in ast.unparse(base) for base in node.bases)
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test") and not node.args.args


def _returns(node: ast.AST) -> bool:
    """Whether a function returns or yields, other than in a function within it."""
    if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
        return True
    parts = ast.iter_child_nodes(node)
    return any(_returns(part) for part in parts if isinstance(node, ast.ClassDef) or not isinstance(part, Function))


def _defined(statements: Iterable[Statement]) -> list[str]:
    """The names of the functions and classes, in order."""
    names = []
    for node, _ in statements:
        if isinstance(node, Definition):
            names.append(node.name)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            names += sorted(names_bound(node.targets))
    return names


def _is_part_of_program(block: list[Statement]) -> bool:
    """False for a block of example calls, with the imports and data that only they need."""
    only_setup = all(isinstance(node, ast.Import | ast.ImportFrom | ast.Assign) for node, _ in block)
    return bool(_defined(block) or (block and only_setup))


def _without_examples(statements: list[Statement], asked: Collection[str], known: Iterable[str]) -> list[Statement]:
    """The statements, less those that try out what was `asked` for or need a name that only such ones define."""
    callers = [node.name for node, _ in statements if isinstance(node, Function) and names_called([node]) & {*asked}]
    trying = {*asked, *callers, *_ONLY_IN_EXAMPLES}
    known, kept = set(known), []
    for statement in statements:
        node, defined = statement.node, _defined([statement])
        if not defined:
            called, needed = names_called([node]), names_needed([node])
            tried = needed | called if isinstance(node, ast.Expr) else called
            is_example = isinstance(node, ast.Assert) or tried & trying
            is_prose = isinstance(node, ast.Expr | ast.AnnAssign) and not called and "=" not in statement.source
            if is_example or is_prose or (needed - known and "*" not in known):
                continue
        known.update(defined or names_bound([node]))
        kept.append(statement)
    return kept


def _statements(text: str) -> list[Statement]:
    """The top-level statements among any prose."""
    found = []
    for source, nodes in _stretches_of_python(text):
        lines = source.encode().splitlines()  # Python counts columns in bytes.
        for node in nodes:
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            own = lines[first - 1 : node.end_lineno]
            own[-1] = own[-1][: node.end_col_offset]
            found.append(Statement(node, b"\n".join(own)[node.col_offset :].decode()))
    return found


def _stretches_of_python(text: str) -> Iterator[tuple[str, list[ast.stmt]]]:
    if (nodes := parse(text)) is not None:
        yield text, nodes
        return
    starts = [*(line.start() for line in _NEW_STATEMENT.finditer(text)), len(text)]
    done = 0
    for position, start in enumerate(starts[:-1][:_MAX_CHUNKS]):
        if start < done:
            continue
        # A decorator or a long string makes one statement of several chunks.
        chunks = _MAX_CHUNKS_IN_STATEMENT if _MAY_GO_ON.search(text[start : starts[position + 1]]) else 1
        for end in starts[position + 1 : position + 1 + chunks]:
            if nodes := parse(text[start:end]):
                yield text[start:end], nodes
                done = end
                break


def _joined(statements: Iterable[Statement]) -> str:
    return "\n".join(statement.source for statement in statements)
