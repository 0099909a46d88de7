"""What a study will cost, and whether it will fit, found without loading weights or writing to the log."""

import math
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from statistics import fmean

from steinerscale import engines
from steinerscale.engines.base import ENGINES, Tokenizer
from steinerscale.engines.local import LocalBackend
from steinerscale.engines.local.hub import model_folder
from steinerscale.engines.server import billed_as
from steinerscale.engines.simulated import SimulatedTokenizer
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.planned import items_kept_whole
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import RunRecord, read_runs
from steinerscale.models import Model
from steinerscale.prices import FLEX_SHARE, Price
from steinerscale.running.blocks import Shard
from steinerscale.running.plan.absent_benchmarks import absent_benchmarks
from steinerscale.running.plan.scores import ScorePlan, plan_scores
from steinerscale.running.plan.tokens import Rehearsal, Speaker, Tokens, typical_items
from steinerscale.running.prepare.checks import ContextNeeds, check_options, check_templates
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.resuming import Backlog
from steinerscale.running.scoring_pass import check_scorers, refuse_unpinned_scorers
from steinerscale.running.status import measured_length, measured_rate
from steinerscale.running.turns import Turn
from steinerscale.study.grid import MAX_GENERATIONS, Grid
from steinerscale.study.spec import Study

_DOWNLOADS_AT_ONCE = 8
# Measured on logs: a row without its text, and English solutions under zstd at four characters a token.
_ROW_BYTES = 30
_TOKEN_BYTES = 1.2
_SAMPLES_MARGIN = 1.1
"""Costs are estimates, and a vote that falls one reply short is no rival."""


@dataclass
class ModelPlan:
    """One model's part of a plan. Its tokens, bytes and hours are those of the generations that are still missing."""

    label: str
    planned: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    """`planned` and `missing` count generations by task."""
    prompt_tokens: float = 0
    computed_tokens: float = 0
    reply_length: int = 0
    """The expected tokens of a whole reply."""
    needed_tokens: float = 0
    """What the replies take under `replies: needed`, if the model answers first where it is asked to."""
    stops_early: bool = False
    reply_source: str = "limit"
    """Where `reply_length` comes from: it was `given`, `measured` in the log, or is the token `limit`."""
    longest: int = 0
    """The most tokens that a prompt and its reply can take."""
    context: int | None = None
    rough: bool = False
    """Its tokenizer could not be had, so four characters count as a token."""
    rate: float | None = None
    gpus: int = 1
    price: Price | None = None
    flex: bool = False
    pays_for_writes: bool = False

    @property
    def money(self) -> tuple[float, float] | None:
        """The bill if every shared prefix is cached, and the bill if none is."""
        if not self.price:
            return None
        sent, reused = self.prompt_tokens, max(self.prompt_tokens - self.computed_tokens, 0)
        share = FLEX_SHARE if self.flex else 1

        def cost(price: Price, cached: float) -> float:
            written = sent - cached if self.pays_for_writes else 0
            return share * price.cost(sent, self.reply_tokens, cached, cache_write=written)

        return cost(self.price, reused), cost(self.price, 0)

    @property
    def whole_tokens(self) -> float:
        return self.missing.total() * self.reply_length

    @property
    def reply_tokens(self) -> float:
        return self.needed_tokens if self.stops_early else self.whole_tokens

    @property
    def disk_bytes(self) -> float:
        return self.missing.total() * _ROW_BYTES + self.reply_tokens * _TOKEN_BYTES

    @property
    def gpu_seconds(self) -> float | None:
        if not self.missing.total():
            return 0
        return self.missing.total() / self.rate * self.gpus if self.rate else None


@dataclass
class Plan:
    study: Study
    items: dict[str, int]
    models: list[ModelPlan] = field(default_factory=list)
    scores: list[ScorePlan] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What would make `run` refuse the study."""


def make_plan(study: Study, out: Path, *, rate: float | None = None, reply_tokens: int | None = None) -> Plan:
    log, records = Log(out, must_exist=False), read_runs(out)
    absent = absent_benchmarks(study)
    present = tuple(spec for index, spec in enumerate(study.tasks) if index not in absent)
    grid = build_grid(study.model_copy(update={"tasks": present}), log.catalog)
    if grid.tasks:
        check_templates(grid, every_task=not absent)
    loaded = iter(grid.tasks)
    tasks = tuple(absent[index] if index in absent else next(loaded) for index in range(len(study.tasks)))
    grid = replace(grid, study=study, tasks=tasks)
    plan = Plan(study, {task.name: len(task.items) for task in tasks})
    total = sum(map(grid.per_item, grid.teams)) * sum(plan.items.values())
    if total > MAX_GENERATIONS:
        raise SteinerscaleError(f"The study asks for {total:,} generations, and the limit is {MAX_GENERATIONS:,}.")
    for index, task in enumerate(tasks):
        if index in absent:
            plan.unchecked += task.notes
        else:
            plan.notes += task.notes
    tokenizers = _tokenizers(grid, plan)
    parts = {model: ModelPlan(model.label, gpus=model.source.gpus, price=model.record.price) for model in grid.models}
    for model, part in parts.items():
        if model.engine == "server":
            part.flex, part.pays_for_writes = billed_as(model.source)
        part.rough, part.stops_early = model not in tokenizers, study.replies == "needed"
        tokenizer = tokenizers.setdefault(model, SimulatedTokenizer(model.source))
        _set_rate_and_length(part, grid, model, records, rate, reply_tokens)
        needs = ContextNeeds(grid, model, tokenizer)
        part.longest, part.context = needs.worst.total, tokenizer.context_length
        try:
            if not part.rough:
                plan.notes += needs.check(part.context)
        except SteinerscaleError as error:
            plan.problems.append(str(error))
    speakers = {model: Speaker(tokenizers[model], part.reply_length) for model, part in parts.items()}
    # A judge that could not be pinned still costs what it costs.
    counted = replace(grid, unpinned={})
    backlog = Backlog(counted, log, Shard())
    plan.notes += _count_work(counted, backlog, parts, speakers)
    plan.scores = plan_scores(grid, log, backlog, {model: part.reply_length for model, part in parts.items()})
    try:
        check_scorers(grid, with_model=False)
    except SteinerscaleError as error:
        plan.problems.append(str(error))
    try:
        refuse_unpinned_scorers(grid)
        check_scorers(grid, with_model=True)
    except SteinerscaleError as error:
        plan.unchecked.append(f"The scorers, which could not run here: {error}")
    plan.models = list(parts.values())
    return plan


def _tokenizers(grid: Grid, plan: Plan) -> dict[Model, Tokenizer]:
    """The tokenizers that can be loaded. What cannot be checked on this machine is added to `plan.unchecked`."""
    checkable = [name for name in dict.fromkeys(model.engine for model in grid.models) if _can_check(name, grid, plan)]
    for model in grid.models:
        if model.engine in checkable:
            check_options(grid, model.engine, model)
    failed, tokenizers = dict(grid.unpinned), {}
    models = [model for model in grid.models if model not in failed]
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        pool.map(_download_tokenizer, [model for model in models if isinstance(ENGINES[model.engine], LocalBackend)])
    for model in models:
        try:
            tokenizers[model] = engines.load_tokenizer(model.engine, model.source)
        except SteinerscaleError as error:
            failed[model] = str(error)
        else:
            if grid.study.enforce_format and model.engine in checkable:
                engines.check_format(model.engine, model.source)
    by_cause: dict[str, list[str]] = {}
    for model, cause in failed.items():
        by_cause.setdefault(cause.replace(model.source.id, "the model"), []).append(model.label)
    plan.unchecked += [f"The tokenizer and context of {', '.join(names)}: {cause}" for cause, names in by_cause.items()]
    return tokenizers


def _can_check(engine: str, grid: Grid, plan: Plan) -> bool:
    try:
        if engines.choose_engine(engine) == engine:
            return True
    except SteinerscaleError:
        plan.unchecked.append(f"The engine's options: the engine ({engine}) is not installed here.")
        return False
    if grid.study.enforce_format or any(model.source.options for model in grid.models if model.engine == engine):
        plan.unchecked.append(f"The engine's options and features: `engine: {engine}` is chosen where the study runs.")
    return False


def _download_tokenizer(model: Model) -> None:
    with suppress(SteinerscaleError):  # Loading it fails again, and is reported then.
        model_folder(model.source.id, model.source.commit, weights=False)


def _set_rate_and_length(
    part: ModelPlan, grid: Grid, model: Model, records: list[RunRecord], rate: float | None, reply_tokens: int | None
) -> None:
    simulated = grid.study.engine.simulated
    part.rate = rate or measured_rate(records, model.label, simulated=simulated, replies=grid.study.replies)
    conditions = max((team.conditions for team in grid.teams), key=len)
    part.reply_length = round(fmean(model.max_tokens or condition.sampling.max_tokens for condition in conditions))
    expected = reply_tokens or round(measured_length(records, model.label, simulated=simulated) or 0)
    if expected:
        part.reply_length = min(part.reply_length, expected)
        part.reply_source = "given" if reply_tokens else "measured"


def _count_work(
    grid: Grid, backlog: Backlog, parts: dict[Model, ModelPlan], speakers: dict[Model, Speaker]
) -> list[str]:
    """Add each model's generations and tokens to its part. Returns what to say of the work."""
    typical = {task.name: typical_items(task.items) for task in grid.tasks}
    short_pools = []
    for unit, pending in zip(backlog.units, backlog.pending, strict=True):
        task, team = unit.task, unit.team
        whole_share = len(items_kept_whole([slot.id for block in unit.blocks for slot in block])) / len(task.items)
        if not all(scorer.reads_answer for scorer in grid.scorers.get(task.name, ())):
            whole_share = 1  # An upper bound: a verifier needs only round 1 whole.
        tokens: dict[Model, Tokens] = defaultdict(Tokens)
        # Temperatures do not change a prompt.
        conditions = {condition.prompt: condition for condition in team.conditions}.values()
        for condition, (item, share) in product(conditions, typical[task.name].items()):
            rehearsal = Rehearsal(grid, team, condition, item, speakers)
            for model in pending.planned:
                tokens[model].add(rehearsal.tokens(model), share)
            if not (team.setting.mixed or team.prompts(condition)[0].reads_seat):
                pool = sum(team.sizes) * grid.study.repeats + team.samples
                short_pools += [(votes, pool, turn) for votes, turn in rehearsal.equal_votes() if votes > pool]
        for model, planned in pending.planned.items():
            part, missing = parts[model], pending.missing[model]
            part.planned[task.name] += planned
            part.missing[task.name] += missing
            scale = missing / max(tokens[model].generations, 1e-9)
            part.prompt_tokens += scale * tokens[model].sent
            part.computed_tokens += scale * tokens[model].computed
            part.needed_tokens += whole_share * missing * part.reply_length
            part.needed_tokens += (1 - whole_share) * scale * tokens[model].needed
    notes = [*grid.notes, *backlog.raised_limit_notes()]
    if any(obstacle is None for _, obstacle, _ in backlog.shorter):
        notes.append("The figures above count kept replies as work to do, and so are upper bounds.")
    return notes + _pool_notes(grid, short_pools)


def _pool_notes(grid: Grid, short_pools: list[tuple[int, int, Turn]]) -> list[str]:
    """Why some votes of equal cost will be absent. A short pool is (votes needed, pool size, the turn to match)."""
    lacking = "so there will be no pooled curve, forecast or vote of equal cost"
    if len(set(grid.study.personas)) > 1:
        return [
            f"Members with different personas have no pool, {lacking}. For those, also run the study without "
            "`personas` into the same log, under another `name`."
        ]
    prompts = {prompt for team in grid.teams for condition in team.conditions for prompt in team.prompts(condition)}
    notes = [
        f"The prompt '{prompt.name}' reads `{prompt.reads_seat[0]}` and gives no pool, {lacking}."
        for prompt in sorted(prompts, key=lambda prompt: prompt.name)
        if prompt.reads_seat
    ]
    if not short_pools:
        return notes
    smallest: dict[str, int] = {}
    for _, _, turn in short_pools:
        assert turn.protocol
        label = turn.protocol.setting.label
        smallest[label] = min(turn.size, smallest.get(label, turn.size))
    votes, pool, turn = max(short_pools, key=lambda short: short[0])
    dearer = "; ".join(f"{label} from N={size} up" for label, size in smallest.items())
    return [
        *notes,
        f"Round 1 is too small for a vote that costs as much as {dearer}. The dearest takes about {votes:,} replies "
        f"per item of {turn.team.setting.label}, and the pool has {pool:,}. "
        f"`samples: {math.ceil(votes * _SAMPLES_MARGIN)}` gives every protocol one.",
    ]
