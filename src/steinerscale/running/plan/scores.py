"""What a study's graders and verifiers have yet to do, and about what that costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from steinerscale.engines.simulated import SimulatedTokenizer
from steinerscale.logs.reading import Log
from steinerscale.models import Model
from steinerscale.prices import Price
from steinerscale.running.blocks import Shard
from steinerscale.running.resuming import Backlog
from steinerscale.running.scoring_pass import pass_for_study
from steinerscale.scoring.base import Case, Scorer
from steinerscale.scoring.models import ModelScorer
from steinerscale.study.grid import Grid
from steinerscale.tasks import Task

_ANSWER_TOKENS = 10


@dataclass
class ScorePlan:
    """One scorer's work, if no two of the replies still to come were alike. Four characters count as a token."""

    title: str
    price: Price | None
    is_model: bool
    cases: int = 0
    prompt_tokens: float = 0
    reply_tokens: float = 0

    @property
    def money(self) -> float | None:
        return self.price.cost(self.prompt_tokens, self.reply_tokens) if self.price else None


def plan_scores(grid: Grid, log: Log, backlog: Backlog, reply_tokens: Mapping[Model, int]) -> list[ScorePlan]:
    plans: dict[str, ScorePlan] = {}

    def add(scorer: Scorer, task: Task, cases: int, length: float) -> None:
        setting = scorer.setting
        new = ScorePlan(setting.title, setting.source.price if setting.source else None, bool(setting.model))
        plan = plans.setdefault(setting.id, new)
        plan.cases += cases
        if isinstance(scorer, ModelScorer):
            blank = (Case(item.without_reference, "", None, {}, item) for item in task.items)
            around = fmean(SimulatedTokenizer(scorer.source).count_prompt(scorer.messages(case)) for case in blank)
            plan.prompt_tokens += cases * (around + (_ANSWER_TOKENS if scorer.reads_answer else length))
            plan.reply_tokens += cases * scorer.sampling.max_tokens

    for unit, pending in zip(backlog.units, backlog.pending, strict=True):
        team, missing = unit.team, pending.missing.total()
        per_item = len(team.conditions) * (sum(team.sizes) * grid.study.repeats + team.samples)
        length = fmean(reply_tokens[member.model] for member in team.members)
        for scorer in grid.scorers.get(unit.task.name, ()):
            cases = min(missing, per_item * len(unit.task.items)) if scorer.role == "verifier" else missing
            add(scorer, unit.task, cases, length)
    if not plans:
        return []
    tasks = {log.cells.task_names.get((grid.study_id, task.name)): task for task in grid.tasks}
    for part in pass_for_study(grid, log.root, Shard()).lacking:
        for name, cases in part.rows["task"].value_counts().items():
            add(part.scorer, tasks[str(name)], cases, fmean(reply_tokens.values()))
    return list(plans.values())
