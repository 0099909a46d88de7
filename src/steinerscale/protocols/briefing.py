"""What members are told besides the question: a `system` turn, few-shot `examples`, `personas` and their seats."""

import json
import random
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache

from steinerscale.core import Item, Message
from steinerscale.grading.kinds.lists import without_limit
from steinerscale.protocols.base import shuffled
from steinerscale.protocols.prompt_templates import Seat, Template, opening
from steinerscale.settings import ConditionSetting, Example, TeamSetting

Fold = Callable[[object], str]

_QUOTATION_MARKS = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class Briefing:
    system: str | None = None
    examples: tuple[Example, ...] = ()
    personas: tuple[str, ...] = ()
    """Agent i has persona i modulo their number."""
    own_systems: tuple[str | None, ...] = (None,)
    """Likewise: each member's own system turn, if it has one."""
    team_size: int = 1

    @classmethod
    def of(cls, condition: ConditionSetting) -> "Briefing":
        """A condition's briefing, with every example and with the personas as the study lists them."""
        return cls(condition.system, condition.examples, condition.personas)

    def for_team(self, item: Item, item_id: int, repeat: int) -> "Briefing":
        """The briefing on one item: without that item among the examples, and with the personas dealt.

        Personas are shuffled for each item and move on a seat with each repeat. Dealt as listed, small teams would
        always have the first ones, and a difference between personas would pass for an effect of team size.
        """
        if not (self.examples or self.personas):
            return self
        order = shuffled(len(self.personas), random.Random(item_id))
        dealt = tuple(self.personas[order[(seat + repeat) % len(order)]] for seat in range(len(order)))
        return replace(self, examples=examples_for(item, self.examples), personas=dealt)

    def seated(self, team: TeamSetting, size: int) -> "Briefing":
        return replace(self, own_systems=tuple(member.system for member in team.members), team_size=size)

    def seat(self, template: Template, agent: int) -> Seat:
        """What a template knows of an agent's place."""
        return template.known_of(Seat(agent + 1, self.team_size))

    def persona(self, agent: int) -> str | None:
        return self.personas[agent % len(self.personas)] if self.personas else None

    def lead(self, prompt: Template | None, agent: int | None) -> tuple[Message, ...]:
        """The turns before the question: the system's and, given a round-1 template to word them, the examples.

        A judge or a critic is no `agent`, and gets the study's system turn.
        """
        own = None if agent is None else self.own_systems[agent % len(self.own_systems)]
        system = own or self.system
        turns: tuple[Message, ...] = (Message("system", system),) if system else ()
        if prompt and self.examples:
            turns += _example_turns(prompt, self.examples, self.seat(prompt, agent or 0))
        return turns


NO_BRIEFING = Briefing()


@lru_cache(maxsize=1024)
def example_item(example: Example) -> Item:
    cells = json.loads(example.columns)
    return Item(
        "example", example.kind, example.question, example.answer, example.choices, example.unit, metadata=cells
    )


def example_reply(example: Example, prompt: Template) -> str:
    """The example's own `reply`, or else its answer and its reason in the order that the prompt asks for."""
    lines = [prompt.declared.get("answer_line", "FINAL: <answer>").replace("<answer>", example.answer)]
    if example.reason:
        lines.append(f"Reason: {example.reason}")
    return example.reply or "\n".join(lines if prompt.answers_first else reversed(lines))


@lru_cache(maxsize=64)
def _example_turns(prompt: Template, examples: tuple[Example, ...], seat: Seat) -> tuple[Message, ...]:
    turns = []
    for example in examples:
        turns.append(Message("user", opening(prompt, example_item(example), seat)))
        turns.append(Message("assistant", example_reply(example, prompt)))
    return tuple(turns)


def _plain(text: object) -> str:
    """The text without what retyping it changes: case, spaces, the form of its quotation marks and its last stop."""
    folded = unicodedata.normalize("NFKC", str(text)).casefold().translate(_QUOTATION_MARKS)
    return "".join(folded.split()).rstrip("?.:。")


def examples_for(item: Item, examples: tuple[Example, ...], fold: Fold = _plain) -> tuple[Example, ...]:
    """The examples that do not ask the item's own question, in any order of options and as `fold` compares texts.

    Where several examples ask it, as with "What is the diagnosis?", the columns that prompts read tell them apart.
    """
    key = _question_key(item.question, item.choices, fold)
    keys = [_question_key(example.question, example.choices, fold) for example in examples]
    if key not in keys:
        return examples
    same = [example for example, other in zip(examples, keys, strict=True) if other == key]
    if len({example.columns for example in same}) > 1:
        same = [example for example in same if _has_columns_of(item, example, fold)]
    return tuple(example for example in examples if example not in same)


def _has_columns_of(item: Item, example: Example, fold: Fold) -> bool:
    return all(fold(item.column(name)) == fold(cell) for name, cell in example_item(example).metadata.items())


@lru_cache(maxsize=2048)
def _question_key(question: str, choices: tuple[str, ...] | None, fold: Fold) -> Hashable:
    return fold(without_limit(question)), frozenset(map(fold, choices or ()))
