"""Loading and rendering Jinja templates. A `Template` holds all its text, so a log can render it again."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar, NamedTuple

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from steinerscale.core import KINDS, OPENING, Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import Reader, kind_named
from steinerscale.grading.kinds import ANSWER_KINDS
from steinerscale.hashing import fingerprint
from steinerscale.settings import ConditionSetting, TeamSetting, seat_variables

MAIN = "main"
_BUILT_IN = Path(__file__).with_name("templates")
_MAX_BYTES = 2**20
_CONSTANTS = {"reader": str, "kinds": list, "pattern": str, "answer_line": str}
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_ASKS_ANSWER_FIRST = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:start|begin|open)(?: (?:your|the|each) \w+)?(?: with| by \w+ing)"
    r"(?: (?:a|the) line)?\W+(?:(?-i:FINAL)|(?:the|your) (?:final )?answer)"
    r"|\b(?:give|state|put|write) (?:the|your) (?:final )?answer first|(?:^|\. )answer first\b"
    r"|\bfirst,? (?:give|state|write) (?:the|your) (?:final )?answer|\bfirst line\b[^.\n]{0,40}(?-i:FINAL)"
    r"|(?-i:FINAL):[^.\n]*\bon the first line"
    # A format whose first labelled line is the answer's, with a line for the reason below it.
    r"|\A(?:(?!(?:reason|explanation)\w*:)[^\n]*\n)*(?-i:FINAL):[^\n]*\n+(?:reason|explanation)\w*:",
    re.IGNORECASE | re.MULTILINE,
)


class _Sandbox(ImmutableSandboxedEnvironment):
    """`show` renders the templates in logs that other people wrote, so they run in a sandbox."""

    _is_safe: ClassVar[dict[tuple[type, str], bool]] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # Jinja decides by the type and the attribute's name alone. Deciding once renders twice as fast.
        key = type(obj), attr
        if key not in self._is_safe:
            self._is_safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._is_safe[key]


JINJA = _Sandbox(
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
_parsed = lru_cache(maxsize=256)(JINJA.parse)


class Seat(NamedTuple):
    """A member's place in its team, as templates get it."""

    agent: int = 1
    """It counts from 1, where the log's column counts from 0."""
    team_size: int = 1


ALONE = Seat()


@dataclass(frozen=True)
class Template:
    name: str
    sources: tuple[tuple[str, str], ...]
    """The template's own text under the name `MAIN`, and that of each file that it includes."""

    @staticmethod
    def from_log(name: str, sources: Mapping[str, str]) -> "Template":
        return _one_copy(name, tuple(sorted(sources.items())))

    @cached_property
    def digest(self) -> str:
        """A fingerprint of its text, without the comments."""
        lex = jinja2.Environment(trim_blocks=True, lstrip_blocks=True).lex
        texts = {}
        for name, source in self.sources:
            texts[name] = "".join(text for _, token, text in lex(source) if "comment" not in token)
        return fingerprint(texts)

    @cached_property
    def declared(self) -> dict[str, Any]:
        """The constants that it sets, such as `pattern`: its own, or else those of a template that it builds on."""
        declared = {}
        for _, source in sorted(self.sources, key=lambda pair: pair[0] == MAIN):
            for node in _parsed(source).body:
                match node:
                    case nodes.Assign(target=nodes.Name(name=name), node=nodes.Expr() as value) if name in _CONSTANTS:
                        declared[name] = value.as_const()
        return declared

    @property
    def reader(self) -> Reader:
        return self.declared.get("reader", "marked")

    @property
    def logged_reader(self) -> str:
        """The `reader` column of the replies to it."""
        return OPENING if self.answers_first else self.reader

    @cached_property
    def answers_first(self) -> bool:
        """Whether it asks for `FINAL:` before the reason: by its `pattern` or, if it has none, in so many words."""
        if self.reader != "marked":
            return False
        if "pattern" in self.declared:
            return self.declared["pattern"].startswith("FINAL")
        return any(_ASKS_ANSWER_FIRST.search(_COMMENT.sub("", source)) for _, source in self.sources)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The task file's columns that it reads, as `columns.NAME` or `columns["NAME"]`. It is given no others."""
        names = set()
        for _, source in self.sources:
            for node in _parsed(source).find_all(nodes.Expr):
                match node:
                    case nodes.Name(name="columns", ctx="store" | "param"):
                        return ()  # It has a variable of its own by that name.
                    case nodes.Getattr(node=nodes.Name(name="columns"), attr=name):
                        names.add(name)
                    case nodes.Getitem(node=nodes.Name(name="columns"), arg=nodes.Const(value=str(name))):
                        names.add(name)
        return tuple(sorted(names))

    @cached_property
    def reads_seat(self) -> tuple[str, ...]:
        """The fields of a `Seat` that it reads."""
        return seat_variables(source for _, source in self.sources)

    def known_of(self, seat: Seat) -> Seat:
        """The seat with 1 for what this template does not read, so that seats which it cannot tell apart are equal."""
        return Seat(**{name: getattr(seat, name) for name in self.reads_seat}) if self.reads_seat else ALONE

    def has_block(self, block: str) -> bool:
        return block in _compiled(self.sources)

    def render(self, variables: dict[str, Any], block: str | None = None) -> str:
        """The text of the whole template, or of one of its blocks."""
        try:
            template = _compiled(self.sources)[block]
            if block is None:
                return template.render(variables).strip()
            return "".join(template.blocks[block](template.new_context(variables))).strip()
        except Exception as error:  # A template can fail in any way that Python can.
            hint = " A column of the task file is `columns.NAME`." if "columns" in variables else ""
            raise SteinerscaleError(
                f"The template '{self.name}' fails: {error}. It can use: {', '.join(variables)}.{hint}"
            ) from error


_one_copy = lru_cache(maxsize=256)(Template)
"""A log's template is asked for again with each row, and one copy works out its properties only once."""


@lru_cache(maxsize=256)
def _compiled(sources: tuple[tuple[str, str], ...]) -> dict[str | None, jinja2.Template]:
    """The main template under None, and under each block's name the template that has it."""
    environment = JINJA.overlay(loader=jinja2.DictLoader(dict(sources)))
    compiled: dict[str | None, jinja2.Template] = {}
    for name in sorted(dict(sources), key=lambda name: name == MAIN):
        template = environment.get_template(name)
        # Jinja copies these for every rendering, which is slow while they are a chain of mappings.
        template.globals = dict(template.globals)
        compiled |= dict.fromkeys([None, *template.blocks], template)
    return compiled


def logged_prompts(team: TeamSetting, condition: ConditionSetting) -> list[Template]:
    """The members' round-1 templates, for a generated team and condition in a log."""
    holders = (member if member.template else condition for member in team.members)
    return [Template.from_log(holder.prompt or "", holder.template or {}) for holder in holders]


@cache
def built_in_templates() -> frozenset[str]:
    return frozenset(path.stem for path in _BUILT_IN.glob("[!_]*.jinja"))


def pattern_entry(kind: str) -> str:
    """The name under which a template's sources hold a fingerprint of the enforced pattern of a kind beyond `KINDS`."""
    return f"pattern of {kind}"


def load_template(name_or_path: str, kinds: Iterable[str] = ANSWER_KINDS) -> Template:
    """A built-in template or a user's file, for items of these kinds."""
    further_kinds = sorted(set(kinds) - set(KINDS))
    main = _BUILT_IN / f"{name_or_path}.jinja" if name_or_path in built_in_templates() else Path(name_or_path)
    sources = {pattern_entry(kind): fingerprint(kind_named(kind).pattern) for kind in further_kinds}
    pending = {MAIN: main}
    if name_or_path == "answer_first" and "code" in further_kinds:
        # A branch in the template itself would give every other study new ids, and so new seeds.
        pending[MAIN] = _BUILT_IN / "_answer_first_with_code.jinja"
    while pending:
        name, path = pending.popitem()
        is_generated = name == "_answer.jinja" and not path.exists()
        sources[name] = _answer_instructions(further_kinds) if is_generated else _read(path)
        for included in _files_included(sources[name], path) - sources.keys():
            beside, built_in = main.parent / included, _BUILT_IN / included
            pending[included] = built_in if built_in.exists() and not beside.exists() else beside
    template = Template.from_log(main.stem, sources)
    try:
        declared = template.declared
    except nodes.Impossible as error:
        raise SteinerscaleError(f"{main}: `{'`, `'.join(_CONSTANTS)}` must be set to constants.") from error
    for name, value in declared.items():
        if not isinstance(value, _CONSTANTS[name]) or not all(isinstance(part, str) for part in value):
            wanted = "a list of texts" if name == "kinds" else "a text"
            raise SteinerscaleError(f"{main}: `{name}` must be {wanted} in quotes.")
    return template


def _answer_instructions(further_kinds: Iterable[str]) -> str:
    """The source of `_answer.jinja`: each kind's `instruction`. As part of the template, it is logged and compared."""
    # All of `KINDS` are there, with `text` as the `else`, because the ids in existing logs were made so.
    tested = [name for name in (*KINDS, *further_kinds) if name != "text"]
    branches = "{%- el".join(f"if kind == {json.dumps(name)} %}}\n{kind_named(name).instruction}\n" for name in tested)
    return f"{{% {branches}{{%- else %}}\n{kind_named('text').instruction}\n{{%- endif %}}\n"


@lru_cache(maxsize=256)
def _files_included(source: str, path: Path) -> set[str]:
    try:
        JINJA.compile(source)  # Unknown filters show only here.
    except jinja2.TemplateSyntaxError as error:
        raise SteinerscaleError(
            f"{path}, line {error.lineno}: {error.message}. "
            "Braces that are meant as text go between {% raw %} and {% endraw %}."
        ) from error
    names = set(meta.find_referenced_templates(_parsed(source)))
    if None in names:
        raise SteinerscaleError(f"{path}: write the name of an included file out, in quotes.")
    return set(map(str, names))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SteinerscaleError(f"{path} is over 1 MiB, which is too large for a template.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SteinerscaleError(f"Cannot read the template {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SteinerscaleError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


class _Columns:
    """A template's `columns`. It is no mapping, so that a column called `items` is not taken for a method."""

    _ADVICE = 'name each column outright, as columns["NAME"]'

    def __init__(self, cells: Mapping[str, Any]) -> None:
        self.__cells = cells

    def __getitem__(self, name: str) -> Any:
        if name not in self.__cells:
            raise ValueError(self._ADVICE)
        return self.__cells[name]

    def __str__(self) -> str:
        raise ValueError(self._ADVICE)


def item_variables(item: Item, template: Template) -> dict[str, Any]:
    """What the template may know of an item. The reference is not among it."""
    return {
        "question": item.question,
        "kind": item.kind,
        "choices": list(zip(ascii_uppercase, item.choices or (), strict=False)),
        "unit": item.unit if item.show_unit else None,
        "columns": _Columns({name: item.column(name) for name in template.columns}),
    }


@lru_cache(maxsize=256)
def opening(prompt: Template, item: Item, seat: Seat = ALONE) -> str:
    """The prompt of round 1."""
    return prompt.render(item_variables(item, prompt) | seat._asdict())


@lru_cache(maxsize=256)
def reminder(prompt: Template, item: Item, seat: Seat = ALONE) -> str:
    """The prompt's `format` block, which later rounds repeat."""
    variables = item_variables(item, prompt) | seat._asdict() | {"revising": True}
    return prompt.render(variables, "format") if prompt.has_block("format") else ""
