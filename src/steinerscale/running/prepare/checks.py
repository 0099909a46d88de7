"""What is refused before any weights load: a faulty template, a context that is too short, or a changed server."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import NamedTuple

from steinerscale import engines
from steinerscale.core import Item
from steinerscale.engines.base import ENGINES, EstimatingTokenizer, ModelSource, Tokenizer
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading import READERS, grade, kind_named
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.models import Model
from steinerscale.protocols.messages import step_as_asked
from steinerscale.protocols.prompt_templates import Seat, Template, opening
from steinerscale.running.rehearsal import (
    StandIns,
    as_text,
    count_tokens,
    measure,
    quote_lengths,
    rehearsed_turns,
    speakers_by_length,
)
from steinerscale.running.requests import PendingRequest, requests_for
from steinerscale.running.turns import Turn
from steinerscale.settings import NO_LIMIT
from steinerscale.spec_types import FEWEST_PEER_TOKENS
from steinerscale.study.grid import Condition, Grid, Team
from steinerscale.study.resolved_protocols import Protocol
from steinerscale.tasks import Task
from steinerscale.tasks.loading import STEPS_FORMAT
from steinerscale.tasks.unused_columns import refuse_likely_parts
from steinerscale.terminal import note

_QUOTE_SLACK = 12
"""Tokens that a quote may take beyond its limit: the marks for cuts, or a computed result."""
_PER_FOREIGN_TOKEN = 2
"""The tokens allowed for each one of another model's, over a whole reply."""
_SEATS_COUNTED = 8
"""Where each agent has a prompt of its own, only the longest few are tokenised."""
_TOO_MANY_FOR_CHANCE = 5


def check_templates(grid: Grid, *, every_task: bool = True) -> None:
    """Refuse a template that cannot ask the study's items. Without `every_task`, the study has more than the grid."""
    seats = _seats_by_prompt(grid)
    for template, task in product(_templates(grid), grid.tasks):
        _check_columns(template, task)
    for task in grid.tasks:
        refuse_likely_parts(task.name, task.likely_parts, {name for prompt in seats for name in prompt.columns})
        if grid.study.enforce_format and kind_named(task.items[0].kind).whole_reply:
            raise SteinerscaleError(
                f"{task.name} is answered with programs, which no format fits. Remove `enforce_format`."
            )
    for prompt in seats:
        if prompt.reader not in READERS:
            raise SteinerscaleError(
                f"The prompt '{prompt.name}' has an unknown reader. {suggest(str(prompt.reader), READERS)}"
            )
        if grid.study.enforce_format and not isinstance(prompt.declared.get("pattern"), str):
            raise SteinerscaleError(
                f"enforce_format needs to know the format, but the prompt '{prompt.name}' sets no `pattern`. "
                "Copy the first line of answer_first.jinja or reason_first.jinja into it."
            )
        for task, seat in product(grid.tasks, sorted(seats[prompt])):
            _check_prompt(prompt, task.name, task.items[0], seat)
    for protocol in grid.protocols:
        if protocol.spec.in_steps:
            chain = next((item for task in grid.tasks for item in task.items if item.steps), None)
            if chain or every_task:
                _check_steps(protocol, chain)


def _seats_by_prompt(grid: Grid) -> dict[Template, set[Seat]]:
    """Each round-1 prompt, with the seats that it can tell apart."""
    seats: dict[Template, set[Seat]] = defaultdict(set)
    for team in grid.teams:
        for prompts in dict.fromkeys(tuple(team.prompts(condition)) for condition in team.conditions):
            for size in team.sizes or [1]:
                for agent in range(size):
                    prompt = prompts[agent % len(prompts)]
                    seats[prompt].add(prompt.known_of(Seat(agent + 1, size)))
    return seats


def _templates(grid: Grid) -> list[Template]:
    prompts = [prompt for team in grid.teams for condition in team.conditions for prompt in team.prompts(condition)]
    return list(dict.fromkeys([*prompts, *(protocol.template for protocol in grid.protocols)]))


def _check_columns(template: Template, task: Task) -> None:
    """Refuse a template that reads a column which the task lacks, or which is a copy of its reference."""
    items = task.unfiltered
    for name in template.columns:
        reads = f"The template '{template.name}' reads the column '{name}'"
        if all(item.column(name) == "" for item in items):
            known = {name for item in items for name in item.metadata}
            raise SteinerscaleError(
                f"{reads}, which {task.name} lacks or keeps from templates. A passage is part of `question`, unless "
                "the task has `columns: {context: null}`, and the reference cannot be read. "
                f"{suggest(name, known) if known else ''}".strip()
            )
        if len(items) >= _TOO_MANY_FOR_CHANCE and all(str(item.column(name)) == item.reference for item in items):
            raise SteinerscaleError(f"{reads}, which is the reference of every item of {task.name}.")


def _check_prompt(prompt: Template, task: str, item: Item, seat: Seat) -> None:
    if item.kind not in prompt.declared.get("kinds", [item.kind]):
        raise SteinerscaleError(
            f"The prompt '{prompt.name}' is for tasks of kind {' or '.join(prompt.declared['kinds'])}, and {task} is "
            f"of kind {item.kind}. Put them in separate study files, which can share a log."
        )
    if prompt.reader != "marked":  # This raises if the reader cannot read answers of that kind.
        grade(item.kind, "", item.reference, item.choices, item.unit, reader=prompt.reader)
    text = opening(prompt, item, seat)
    if item.question.strip() not in text:
        raise SteinerscaleError(f"The prompt '{prompt.name}' does not show the question. Put {{{{ question }}}} in it.")
    if any(choice.strip() not in text for choice in item.choices or ()):
        raise SteinerscaleError(
            f"The prompt '{prompt.name}' does not show the options of {task}. "
            'Put {% include "_problem.jinja" %} in it, in place of the question.'
        )


def _check_steps(protocol: Protocol, item: Item | None) -> None:
    """`item` is one of the study's that has steps."""
    if not item:
        raise SteinerscaleError(
            f"The protocol '{protocol.setting.label}' works through an item's steps, and no item of this study has "
            f"any. Use the task gsm8k_steps, or give your own a `steps` column with {STEPS_FORMAT}."
        )
    if item.steps[-1].question not in step_as_asked(protocol.template, item, ["1"] * (len(item.steps) - 1)).question:
        raise SteinerscaleError(
            f"The protocol's template '{protocol.template.name}' does not show the step. Put {{{{ step }}}} in it."
        )


class Checked(NamedTuple):
    longest: dict[Model, int]
    """For each model that can run, the most tokens that one generation can need."""
    engines: dict[Model, str]
    """Each model's engine, with `auto` settled."""
    failed: dict[Model, str]


def check_models(grid: Grid, models: list[Model], *, has_gpu: bool | None = None) -> Checked:
    """Check each model's options and context length. A bad study raises, and an unavailable model goes in `failed`."""
    checked = Checked({}, {}, {})
    for model in models:
        engine = checked.engines[model] = engines.choose_engine(model.engine, has_gpu=has_gpu)
        check_options(grid, engine, model)
        try:
            tokenizer = engines.load_tokenizer(engine, model.source)
        except SteinerscaleError as error:
            checked.failed[model] = str(error)
            continue
        if grid.study.enforce_format:
            engines.check_format(engine, model.source)
        needs = ContextNeeds(grid, model, tokenizer)
        for remark in needs.check(tokenizer.context_length):
            note(remark)
        checked.longest[model] = needs.worst.total
        if engine == "server" and isinstance(tokenizer, EstimatingTokenizer):
            # A server only checks this against what it lists, and an estimate is too rough to refuse on.
            checked.longest[model] = needs.of_whole_replies
    return checked


def check_options(grid: Grid, engine: str, model: Model) -> None:
    engines.check_engine(engine, model.source, grid.samplings(model), enforce_format=grid.study.enforce_format)


class WorstCase(NamedTuple):
    """The tokens of a prompt and of its reply, and in words `where` in the study they are."""

    prompt: int
    reply: int
    where: str
    quotes: Sequence[int] = ()
    """The tokens of each quote in the prompt."""
    quotes_whole: bool = False

    @property
    def total(self) -> int:
        return self.prompt + self.reply


class ContextNeeds:
    """The most tokens that a model's generations can need, if every reply that they quote reaches its `max_tokens`.

    Real replies are mostly far shorter. But the few prompts that did not fit would be those of the hardest items, and
    leaving them out would bias a result. A `peer_tokens` that fits cuts those few, and leaves the others whole.
    """

    def __init__(self, grid: Grid, model: Model, tokenizer: Tokenizer) -> None:
        self._model, self._cases = model, [WorstCase(0, 0, "no generation")]
        judges = any(protocol.model is model for protocol in grid.protocols)
        teams = [team for team in grid.teams if judges or any(member.model is model for member in team.members)]
        for task in grid.tasks:
            for item, team in product(_longest_items(grid, task.items, tokenizer), teams):
                # Temperatures do not change a prompt.
                for condition in {(one.prompt, one.sampling.max_tokens): one for one in team.conditions}.values():
                    self._cases += _longest_prompts(grid, model, tokenizer, team, condition, task.name, item)
        self.worst = max(self._cases, key=lambda case: case.total)
        quoting_whole = (case for case in self._cases if case.quotes_whole)
        self.of_whole_replies = max((sum(case.quotes) + case.reply for case in quoting_whole), default=0)
        """The most that whole quotes and the reply to them can take. No tokenizer is needed to know that."""

    def check(self, context: int | None) -> list[str]:
        """Refuse a context that is too short. Returns what to say of one that is not known."""
        model, worst = self._model, self.worst
        if context is not None and worst.total > context:
            raise SteinerscaleError(
                f"{model.label} has a context of {context:,} tokens, but the study can need {worst.total:,}: a prompt "
                f"of up to {worst.prompt:,} ({worst.where}) and a reply of up to {worst.reply:,}. "
                f"{self.remedy(context)}"
            )
        if context is None and worst.quotes_whole and model.engine == "server":
            return [
                f"The context of {model.label} is not known, and with whole quotes the study can need {worst.total:,} "
                "tokens. Unless its server lists one, a request that does not fit fails and stays missing. Give the "
                "model a `context_length` to check this beforehand."
            ]
        return []

    def remedy(self, context: int) -> str:
        """How to make the study fit so many tokens."""

        def too_long(peer_tokens: int) -> bool:
            totals = (case.total - sum(max(0, quote - peer_tokens) for quote in case.quotes) for case in self._cases)
            return max(totals) > context

        most = bisect_left(range(NO_LIMIT), True, key=too_long) - 1
        lower = "max_tokens or the largest of team_sizes."
        if most < FEWEST_PEER_TOKENS:
            return f"Questions are never cut, and no peer_tokens would fit. Lower {lower}"
        return (
            f"With `peer_tokens: {most}` on this model it fits: only longer quotes are then cut, and `health` counts "
            f"them. Or lower {lower}"
        )


def _longest_items(grid: Grid, items: Sequence[Item], tokenizer: Tokenizer) -> list[Item]:
    """The items that can have the longest prompt in some turn."""
    # A turn shows the columns of one template or of two, and each such set may be longest on another item.
    pairs = combinations_with_replacement(sorted({template.columns for template in _templates(grid)}), 2)
    shown = dict.fromkeys(tuple(sorted({*one, *other})) for one, other in pairs)
    longest = [_longest_item(items, tokenizer, columns, with_steps=False) for columns in shown]
    if any(protocol.spec.in_steps for protocol in grid.protocols):
        for steps, columns in product(sorted({len(item.steps) for item in items}), shown):
            chains = [item for item in items if len(item.steps) == steps]
            longest.append(_longest_item(chains, tokenizer, columns, with_steps=True))
    return list(dict.fromkeys(longest))


def _longest_item(items: Sequence[Item], tokenizer: Tokenizer, columns: Sequence[str], with_steps: bool) -> Item:
    def shown(item: Item) -> str:
        cells = [str(item.column(name)) for name in columns]
        steps = [step.question for step in item.steps] if with_steps else []
        return "\n".join([item.question, *(item.choices or ()), item.unit or "", *cells, *steps])

    most, longest = -1, items[0]
    for text, item in sorted(((shown(item), item) for item in items), key=lambda pair: -len(pair[0].encode())):
        if len(text.encode()) <= most:
            break  # No token is shorter than a byte.
        if (count := len(tokenizer.token_ends(text))) > most:
            most, longest = count, item
    return longest


def _longest_prompts(
    grid: Grid, model: Model, tokenizer: Tokenizer, team: Team, condition: Condition, task: str, item: Item
) -> Iterator[WorstCase]:
    """The longest prompt of each member in each turn: at the team's largest size, unless templates read the size."""
    personas = sorted(condition.briefing.personas, key=lambda persona: len(tokenizer.token_ends(persona)))
    briefing = replace(condition.briefing, personas=tuple(personas[-1:]))
    templates = [*team.prompts(condition), *(protocol.template for protocol in grid.protocols)]
    read = {name for template in templates for name in template.reads_seat}
    sizes = team.sizes_run if "team_size" in read else [max(team.sizes_run)]
    for turn in (turn for size in sizes for turn in rehearsed_turns(grid, team, condition, item, size)):
        quoted = _longest_quote(turn, model)
        quoter = StandIns(quoted, quoted, _QUOTE_SLACK, whole=_reply_limit(turn, model))
        agents = speakers_by_length(turn, model)
        if "agent" not in read:
            agents = list({agent % len(team.members): agent for agent in agents}.values())
        by_length = sorted(requests_for(turn, agents, model, quoter, briefing), key=_rough_length)
        for asked in by_length[-max(len(team.members), _SEATS_COUNTED) :]:
            messages, where = asked.request.messages, f"{task} item {item.id}, {_in_words(turn, model)}"
            quotes = [tokens - _QUOTE_SLACK for tokens in quote_lengths(messages)]
            whole = bool(quotes) and turn.quote_limit(model) == NO_LIMIT
            yield WorstCase(count_tokens(messages, tokenizer), asked.request.sampling.max_tokens, where, quotes, whole)


def _rough_length(asked: PendingRequest) -> float:
    characters, quoted = measure(as_text(asked.request.messages))
    return characters / 4 + quoted


def _reply_limit(turn: Turn, writer: Model) -> int:
    own_limit = turn.judge.max_tokens if turn.judge else None
    return own_limit or writer.max_tokens or turn.condition.sampling.max_tokens


def _longest_quote(turn: Turn, reader: Model) -> int:
    """The most of the reader's tokens that a reply can have which this turn quotes."""
    if turn.plan.step or not turn.parent:
        return NO_LIMIT
    longest = 0
    for source in (turn.parent, *turn.reads):
        for writer in set(map(source.model_of, range(source.speakers))):
            longest = max(longest, _reply_limit(source, writer) * (1 if writer is reader else _PER_FOREIGN_TOKEN))
    return longest


def _in_words(turn: Turn, model: Model) -> str:
    if not turn.protocol:
        return "round 1"
    if turn.plan.step:
        return f"step {turn.plan.step} of {turn.protocol.setting.label}"
    limit = turn.quote_limit(model)
    quoted = "quoted whole" if limit == NO_LIMIT else f"cut to {limit} tokens"
    return f"{turn.protocol.setting.label} in a team of {turn.size}, with replies {quoted}"


def with_logged_dtype(source: ModelSource, model: Model, catalog: Catalog) -> ModelSource:
    return replace(source, logged_dtype=next(iter(catalog.dtypes_of(model.record)), None))


def served_source(grid: Grid, log: Log, model: Model) -> ModelSource:
    """The model's source, with its `dtype` in the log, or each `served_as` of its replies in the study's teams."""
    if ENGINES[model.engine].simulated:
        return model.source
    if ENGINES[model.engine].loads_weights:
        return with_logged_dtype(model.source, model, log.catalog)
    judges = {protocol.setting.id: protocol.model for protocol in grid.protocols}
    names: set[str] = set()
    for team in grid.teams:
        if model in (*judges.values(), *(member.model for member in team.members)):
            for speaker, served in log.served_as(team.setting).items():
                if model is (judges.get(speaker) if isinstance(speaker, str) else team.model_of(speaker)):
                    names.update(served)
    return replace(model.source, served_as=frozenset(names))


def check_served_models(grid: Grid, log: Log) -> None:
    """Refuse a server that lists another model than the log's, even if the study has nothing left to do."""
    for model in grid.models:
        if not ENGINES[model.engine].loads_weights and (source := served_source(grid, log, model)).served_as:
            engines.check_unchanged(model.engine, source)
    check_one_model_each(grid, log)


def check_one_model_each(grid: Grid, log: Log) -> None:
    """Refuse cells that have replies of two models, as from shards that met different servers at the same time."""
    for task in grid.tasks:
        for team in grid.teams:
            log.refuse_mixed_models(task.name, team.setting, task.item_ids.values(), grid.study.model_dump())
