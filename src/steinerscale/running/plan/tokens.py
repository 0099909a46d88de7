"""Estimating the tokens of a study's work from rehearsals on typical items, and the vote that would cost as much."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from steinerscale.core import Item
from steinerscale.engines.base import ENGINES, Tokenizer
from steinerscale.engines.tokens import common_length
from steinerscale.models import Model
from steinerscale.running.rehearsal import StandIns, as_text, count_tokens, measure, rehearsed_turns, speakers_by_length
from steinerscale.running.requests import requests_for
from steinerscale.running.turns import Turn, can_stop, tokens_until
from steinerscale.study.grid import NO_TEAM, Condition, Grid, Team

_ANSWER_TOKENS = 8
_STEP_ANSWER_TOKENS = 3
_SPEAKERS_SAMPLED = 8


@dataclass
class Tokens:
    """The tokens that some of one model's generations take."""

    generations: float = 0
    sent: float = 0
    computed: float = 0
    """What is left of `sent` for an engine whose cache keeps each shared prefix for as long as it is needed."""
    needed: float = 0
    """What the replies take under `replies: needed`, if the model answers first where it is asked to."""

    def add(self, other: "Tokens", times: float) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + times * value)


class Speaker(NamedTuple):
    tokenizer: Tokenizer
    reply_tokens: int
    """The expected length of its whole replies."""


class _Prompt(NamedTuple):
    text: str
    tokens: float
    per_character: float
    """The tokens for each character around its stand-ins."""
    lead: int
    """The length of the turns before the question, which are the same for every item."""
    needed: float
    turn: Turn
    copies: float = 1
    """How many of the turn's speakers it stands for."""


def typical_items(items: Sequence[Item]) -> dict[Item, float]:
    """For each number of steps, the item nearest to the mean length, with the share of the items that it stands for."""
    groups = defaultdict(list)
    for item in items:
        texts = [item.question, *(item.choices or ()), *(step.question for step in item.steps)]
        groups[len(item.steps)].append((sum(map(len, texts)), item))
    typical = {}
    for group in groups.values():
        mean = sum(length for length, _ in group) / len(group)
        gaps = [abs(length - mean) for length, _ in group]
        typical[group[gaps.index(min(gaps))][1]] = len(group) / len(items)
    return typical


class Rehearsal:
    """The prompts of one team's turns on one item under one condition, at all its sizes."""

    def __init__(
        self, grid: Grid, team: Team, condition: Condition, item: Item, speakers: Mapping[Model, Speaker]
    ) -> None:
        self._grid, self._speakers = grid, speakers
        self._priced = all(model.record.price for model in grid.models)
        turns = [turn for size in team.sizes_run for turn in rehearsed_turns(grid, team, condition, item, size)]
        self._prompts = {
            turn: {model: self._ask(turn, model) for model in set(map(turn.model_of, range(turn.speakers)))}
            for turn in turns
        }

    def tokens(self, model: Model) -> Tokens:
        """The tokens of all the model's generations on the item, over all repeats."""
        prompts = (prompt for by_model in self._prompts.values() for prompt in by_model.get(model, ()))
        return _tokens(prompts, self._grid.study.repeats)

    def equal_votes(self) -> Iterator[tuple[int, Turn]]:
        """Each turn that is a result, with the size of the plain vote that costs at least as much as reaching it."""
        first = next(iter(self._prompts))
        opening = self._prompts[first][first.model_of(0)][0]
        one, two = (self._cost(first.model_of(0), [opening] * count) for count in (1, 2))
        if two <= one:  # Its replies are free.
            return
        for turn in self._prompts:
            meaning = turn.protocol.setting.meaning if turn.protocol else None
            if meaning and turn.plan.role in meaning.results and not meaning.borrows:
                by_model: dict[Model, list[_Prompt]] = defaultdict(list)
                for taken in _with_all_needed(turn):
                    for model, prompts in self._prompts[taken].items():
                        by_model[model] += prompts
                cost = sum(self._cost(model, prompts) for model, prompts in by_model.items())
                yield math.ceil(1 + (cost - one) / (two - one)), turn

    def _cost(self, model: Model, prompts: Sequence[_Prompt]) -> float:
        """One team's cost, as the analysis counts it: in money if every model has a price, or else in tokens."""
        tokens = _tokens(prompts, repeats=1)
        whole = tokens.generations * self._speakers[model].reply_tokens
        output = tokens.needed if self._grid.study.replies == "needed" else whole
        if self._priced and model.record.price:
            return model.record.price.cost(tokens.sent, output, tokens.sent - tokens.computed)
        return tokens.sent + output

    def _ask(self, turn: Turn, model: Model) -> list[_Prompt]:
        """The prompts of the speakers who are shown the most, and of a few who stand for all the others."""
        tokenizer, whole = self._speakers[model]
        quoter = StandIns(whole, _STEP_ANSWER_TOKENS if turn.plan.step else _ANSWER_TOKENS)
        stops = "continue_replies" in ENGINES[model.engine].abilities
        agents = speakers_by_length(turn, model)
        prompts, per_character = [], 0.0
        for asked in requests_for(turn, agents[-_SPEAKERS_SAMPLED:], model, quoter, turn.condition.briefing):
            messages = asked.request.messages
            characters, quoted = measure(text := as_text(messages))
            # Only the first is tokenised, since a turn's prompts are much alike.
            per_character = per_character or (count_tokens(messages, tokenizer) - quoted) / characters
            needed: float = whole
            if stops and can_stop(turn.prompt_of(asked.agent), turn.condition, turn.item, asked.request.sampling):
                needed = min(whole, tokens_until(turn.quotable))
            lead = 0 if turn.parent else len(as_text(messages[:-1]))
            prompts.append(_Prompt(text, characters * per_character + quoted, per_character, lead, needed, turn))
        if len(prompts) < len(agents):
            # The last may be a hub, and the first in sorted order fills the cache.
            hub, (first, *others) = prompts[-1], sorted(prompts[:-1], key=_text)
            prompts = [first, hub, *(prompt._replace(copies=(len(agents) - 2) / len(others)) for prompt in others)]
        return prompts


def _tokens(prompts: Iterable[_Prompt], repeats: int) -> Tokens:
    """In sorted order, what each prompt adds to the one before is what a perfect cache computes."""
    total, before = Tokens(), ""
    for prompt in sorted(prompts, key=_text):
        characters, quoted = measure(prompt.text[: max(common_length(before, prompt.text), prompt.lead)])
        # An engine always computes the last token.
        computed = max(1, prompt.tokens - characters * prompt.per_character - quoted)
        turn, before = prompt.turn, prompt.text
        times = prompt.copies * (1 if turn.size == NO_TEAM else repeats)
        total.generations += times
        total.sent += times * prompt.tokens
        total.needed += times * prompt.needed
        if turn.parent and not turn.plan.step:
            total.computed += times * computed
        else:  # Every repeat has the same round 1 and, if its teams agree, the same steps.
            total.computed += computed + times - 1
    return total


def _text(prompt: _Prompt) -> str:
    return prompt.text


def _with_all_needed(turn: Turn) -> set[Turn]:
    found, unseen = {turn}, [turn]
    while unseen:
        new = unseen.pop().needs - found
        found |= new
        unseen += new
    return found
