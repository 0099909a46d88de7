"""The exact messages of each turn. Running, planning and rebuilding a prompt from the log all come here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from steinerscale.core import ONE_SPEAKER, Item, Message, Role
from steinerscale.hashing import text_hash, text_hashes
from steinerscale.protocols.briefing import NO_BRIEFING, Briefing
from steinerscale.protocols.prompt_templates import Template, item_variables, opening, reminder
from steinerscale.protocols.quoting import DONOR, OWN, Quote

Messages = tuple[Message, ...]


def prompt_hash(messages: Messages) -> int:
    return text_hash(_joined(messages))


def prompt_hashes(prompts: Sequence[Messages]) -> list[int]:
    """Each prompt's `prompt_hash`. A transcript that they share is read only once."""
    return text_hashes(list(map(_joined, prompts)))


def _joined(messages: Messages) -> str:
    return "\0".join([part for message in messages for part in message])


def first_round(prompt: Template, item: Item, briefing: Briefing = NO_BRIEFING, agent: int = 0) -> Messages:
    question = opening(prompt, item, briefing.seat(prompt, agent))
    return (*briefing.lead(prompt, agent), Message("user", _paragraphs(briefing.persona(agent), question)))


def _paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def step_as_asked(template: Template, item: Item, shown: Sequence[str | None]) -> Item:
    """The step that follows the `shown` answers, as an item whose question is the protocol's template, rendered.

    The template is given no reference and no later step.
    """
    variables = {
        **item_variables(item, template),
        "earlier": [(step.question, answer) for step, answer in zip(item.steps, shown, strict=False)],
        "step": item.steps[len(shown)].question,
    }
    return replace(item.at_step(len(shown) + 1), question=template.render(variables))


class Shown(NamedTuple):
    """A `View` with quotes in place of its agents' numbers. Speakers that share one share its rendering."""

    listed: Sequence[Quote]
    read: Sequence[Quote] = ()
    """The quotes from the turns that the speaker's turn `reads`."""
    variables: Mapping[str, Any] | None = None

    def for_template(self) -> dict[str, Any]:
        """The view's own variables, and `quoted`."""
        variables = dict(self.variables or {})
        if self.read:
            variables["quoted"] = _texts(self.read)
        return variables


def shown_by(quotes: Sequence[Quote], variables: str | None) -> tuple[Shown, Quote | None]:
    """What a speaker was shown, and its own reply if that was apart, from a row's `seen` and `variables`."""
    listed = [quote for quote in quotes if quote.whose in ("", DONOR)]
    read = [quote for quote in quotes if quote.whose not in ("", DONOR, OWN)]
    own = next((quote for quote in quotes if quote.whose == OWN), None)
    return Shown(listed, read, json.loads(variables) if variables else None), own


class LaterPrompts:
    """The prompts of one turn after round 1. They follow from a template and quotes, with no protocol's code."""

    def __init__(
        self,
        template: Template,
        item: Item,
        prompts: Sequence[Template],
        options: Mapping[str, Any],
        role: Role = "member",
        briefing: Briefing = NO_BRIEFING,
    ) -> None:
        """Agent i's round-1 template is `prompts[i]`, counting round the list. `options` are the protocol's keys."""
        self._template, self._item, self._role, self._briefing = template, item, role, briefing
        self._private = options.get("layout") == "private"
        by_agent = any("agent" in prompt.reads_seat for prompt in prompts)
        # Members that are alike had the same round-1 prompt, so it can stand in the part that they share.
        self._alike = not by_agent and all(prompt.sources == prompts[0].sources for prompt in prompts)
        # Examples in each member's own wording would come before the replies, which could then not be shared.
        with_examples = role == "member" and (self._private or self._alike)
        self._leads, self._openings = [], []
        for agent in range(briefing.team_size if by_agent else len(prompts)):
            prompt = prompts[agent % len(prompts)]
            seat = briefing.seat(prompt, agent)
            self._leads.append(briefing.lead(prompt if with_examples else None, None if role in ONE_SPEAKER else agent))
            self._openings.append((opening(prompt, item, seat), reminder(prompt, item, seat)))
        self._variables = item_variables(item, template)
        if role != "member" and not template.columns:
            self._variables["question"] = _with_columns(item, prompts, [first for first, _ in self._openings])
        if role == "judge":
            self._variables["mode"] = options["mode"]
        self._shown: Shown | None = None
        self._team_part: str | None = None

    def messages(self, agent: int, shown: Shown, own: Quote | None = None) -> Messages:
        """One speaker's prompt. `own` is its last reply, where that is shown apart."""
        if shown is not self._shown:  # Speakers that are shown the same come in a row, and share this work.
            self._shown, self._extra, self._team_part = shown, shown.for_template(), None
            self._numbers = {quote.agent: number for number, quote in enumerate(shown.listed, 1) if not quote.whose}
        lead = self._leads[agent % len(self._leads)]
        if self._role == "member":
            return (*lead, *self._revision(agent, shown, own))
        variables = {**self._seat(agent), **self._extra, **self._variables, "replies": _texts(shown.listed)}
        persona = None
        if self._role == "reviewer":
            variables |= {"number": self._numbers.get(agent), "own": own and own.excerpt.text}
            persona = self._briefing.persona(agent)
        block = self._role if self._template.has_block(self._role) else None
        return (*lead, Message("user", _paragraphs(self._template.render(variables, block), persona)))

    def _seat(self, agent: int) -> dict[str, int]:
        if self._role in ONE_SPEAKER:
            return {"team_size": self._briefing.team_size}
        return self._briefing.seat(self._template, agent)._asdict()

    def _revision(self, agent: int, shown: Shown, own: Quote | None) -> Messages:
        """A member's turns: the template's block `team`, which is rendered once for a view, and then `member`."""
        first, format = self._openings[agent % len(self._openings)]
        if self._team_part is None:
            for_team = {
                "team_size": self._briefing.team_size,
                **self._extra,
                **self._variables,
                "replies": _texts(shown.listed),
                "own_apart": own is not None,
                # Where members have prompts of their own, those must wait for the member's part.
                "opening": first if self._alike else None,
                "format": format if self._alike else None,
            }
            self._team_part = self._template.render(for_team, "team")
        for_member = {
            "number": self._numbers.get(agent),
            "own": own and own.excerpt.text,
            "has_peers": bool(shown.listed),
            "opening": first,
            "format": format,
            "alike": self._alike,
        }
        if own or self._extra or self._template.reads_seat:
            variables = {**self._seat(agent), **self._extra, "columns": self._variables["columns"], **for_member}
            member_part = self._template.render(variables, "member")
        else:
            member_part = _common_member_part(self._template, self._item, **for_member)
        persona = self._briefing.persona(agent)
        if not (self._private and own):
            # The persona follows the replies, so that members with different ones still share the prefix.
            return (Message("user", _paragraphs(self._team_part, persona, member_part)),)
        return (
            Message("user", _paragraphs(persona, first)),
            Message("assistant", own.excerpt.text or "(no answer)"),
            Message("user", _paragraphs(self._team_part, member_part)),
        )


@lru_cache(maxsize=2048)
def _common_member_part(template: Template, item: Item, **variables: Any) -> str:
    """A member's part that quotes no reply is the same in all teams and rounds of an item, and dear to render."""
    return template.render({"columns": item_variables(item, template)["columns"], **variables}, "member")


def _with_columns(item: Item, prompts: Sequence[Template], openings: Sequence[str]) -> str:
    """The question after the columns that the members' prompts read, for a judge that would otherwise lack them.

    A column that a prompt deals out by seat is left out. Only the members' replies may bring it to the judge.
    """
    names = sorted({name for prompt in prompts for name in prompt.columns})
    if any(prompt.reads_seat for prompt in prompts):
        names = [name for name in names if all(str(item.column(name)).strip() in first for first in openings)]
    return _paragraphs(*(f"{name}: {cell}" for name in names if (cell := item.column(name)) != ""), item.question)


def _texts(quotes: Sequence[Quote]) -> list[str]:
    return [quote.excerpt.text for quote in quotes]
