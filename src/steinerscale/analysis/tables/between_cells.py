"""Round 1 of cells that differ in one thing: the temperature, the prompt or the model."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Any

from steinerscale import stats
from steinerscale.analysis.categories import proper_subsets
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pooled_curves import USUAL_LARGEST_N
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import briefing_of, peers, same_sampling, settings_but
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder, pick
from steinerscale.analysis.ways import Way, contrast, pair

TEMPERATURE = Table(
    "temperature",
    (*CELL, "baseline", "temperature", "n", "source"),
    "one team under conditions that differ only in temperature",
    averaged=True,
)
INTERVENTIONS = Table(
    "interventions",
    (*CELL, "prompt", "baseline_team", "baseline", "n", "source"),
    "one model under two or more prompts, with the same sampling settings",
    averaged=True,
)
TEAM_DIFFERENCES = Table(
    "team_differences",
    ("task", "team", "baseline_team", "condition", "n", "source"),
    "two or more models on one task, under one condition",
)
BIAS_CORRELATION = Table(
    "bias_correlation",
    ("task", "condition", "subset", "team", "other"),
    "two or more models on one compensatory task, under one condition",
    averaged=True,
)

_PLAIN_PROMPTS = ("answer_first", "reason_first")


@ANALYSES.register
class BetweenCellsAnalysis(Analysis):
    name = "between_cells"
    tables = (TEMPERATURE, INTERVENTIONS, TEAM_DIFFERENCES, BIAS_CORRELATION)

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        sweeps: dict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell in cells:
            if cell.condition.temperature is not None:
                sweeps[cell.team.id, settings_but(cell, "temperature")].append(cell)
            if baseline := _plainest_prompt(cell, cells):
                _add_intervention(cell, baseline, builder)
        for sweep in sweeps.values():
            if len({cell.condition.temperature for cell in sweep}) > 1:
                _add_sweep(sorted(sweep, key=lambda cell: cell.condition.temperature or 0), builder)
        for models in peers(cells):
            if models[0].task.type.theory:
                _add_differences(models, builder)
            if models[0].task.type.error:
                _add_correlations(models, builder)


def _shared_sizes(cells: Sequence[Cell]) -> Iterator[tuple[str, dict[int, list[Way]]]]:
    """For each source, the round-1 ways that all the cells have. Pooled ones are for one agent and the most."""
    observed = sorted(set.intersection(*(set(cell.first.ways) for cell in cells)))
    if observed:
        yield "observed", {n: [cell.first.ways[n] for cell in cells] for n in observed}
    if pooled := set.intersection(*(set(cell.pooled.ways) for cell in cells)):
        largest = max([n for n in observed if n in pooled and n > 1] or pooled)
        yield "pooled", {n: [cell.pooled.ways[n] for cell in cells] for n in sorted({1, largest})}


def _add_sweep(sweep: Sequence[Cell], builder: TableBuilder) -> None:
    task = sweep[0].task
    metrics = ("pass", *task.targets, "accuracy", "unanimous", "dispersion")
    reported = {(source, max(by_size)): by_size[max(by_size)] for source, by_size in _shared_sizes(sweep)}
    # The paper's findings on temperature are about teams of this size.
    if all(USUAL_LARGEST_N in cell.pooled.ways for cell in sweep):
        reported["pooled", USUAL_LARGEST_N] = [cell.pooled.ways[USUAL_LARGEST_N] for cell in sweep]
    for (source, _), unpaired in reported.items():
        ways = pair(*unpaired)
        coldest = ways[0]
        for way in ways:
            figures = pick(way.point, metrics) | {"team_gain": _team_gain(way)}
            if way is not coldest:
                figures |= contrast(way, coldest, metrics, "_change")
                figures["team_gain_change"] = _team_gain(way) - _team_gain(coldest)
                if "dispersion" in figures:
                    spread = way.point["dispersion"], coldest.point["dispersion"]
                    figures["dispersion_ratio"] = stats.quotient(*spread, "positive")
            keys: dict[str, Any] = {"baseline": sweep[0].condition.label, "temperature": way.cell.condition.temperature}
            builder.add(TEMPERATURE, way.cell, figures, n=way.n, source=source, **keys)


def _team_gain(way: Way) -> stats.Statistic:
    return way.score - way.point["accuracy"]


def _plainest_prompt(cell: Cell, cells: Collection[Cell]) -> Cell | None:
    """The cell of the same model that this one's prompt is set against, unless it is that cell itself."""
    members, model = cell.team.members, cell.team.id
    own_prompts = any(member.prompt or member.system for member in members)
    if cell.mixed and own_prompts and len({member.solo_id for member in members}) == 1:
        model = members[0].solo_id
    candidates = [other for other in same_sampling(cell, model, cells) if other.condition.prompt]
    if not candidates or not (own_prompts or cell.condition.prompt):
        return None

    def plainness(other: Cell) -> tuple[int, int]:
        prompt = other.condition.prompt or ""
        rank = _PLAIN_PROMPTS.index(prompt) if prompt in _PLAIN_PROMPTS else len(_PLAIN_PROMPTS)
        return rank, len(briefing_of(other))

    baseline = min(candidates, key=plainness)
    return None if baseline is cell else baseline


def _add_intervention(cell: Cell, baseline: Cell, builder: TableBuilder) -> None:
    metrics = (*cell.task.targets, "pass", "no_answer")
    prompt = cell.condition.prompt if cell.team.id == baseline.team.id else None
    keys = {
        "prompt": "+".join([prompt or "per_member", *briefing_of(cell)]),
        "baseline_team": baseline.team.label,
        "baseline": baseline.condition.label,
    }
    for source, by_size in _shared_sizes([cell, baseline]):
        for n, (way, plain) in by_size.items():
            scores = {name: way.point[name].where(plain.point[name].present) for name in metrics}
            builder.add(
                INTERVENTIONS, cell, scores | contrast(way, plain, metrics, "_change"), n=n, source=source, **keys
            )


def _add_differences(models: Sequence[Cell], builder: TableBuilder) -> None:
    for baseline, cell in combinations(models, 2):
        for n, (ours, theirs) in dict(_shared_sizes([cell, baseline]))["pooled"].items():
            figures = contrast(ours, theirs, cell.task.targets)
            builder.add(TEAM_DIFFERENCES, cell, figures, baseline_team=baseline.team.label, n=n, source="pooled")


def _add_correlations(models: Sequence[Cell], builder: TableBuilder) -> None:
    task = models[0].task
    parts = [(cell, cell.pool.decompose(task.options.clip)) for cell in models if cell.pool]
    named = {name: keep for cell in models for name, keep in proper_subsets(task, cell.items).items()}
    for subset, keep in ({"all": task.selected} | named).items():
        for (cell, ours), (other, theirs) in combinations(parts, 2):
            figures = {
                metric: stats.bias_correlation(ours.where(keep), theirs, corrected=corrected)
                for metric, corrected in (("correlation", False), ("corrected_correlation", True))
            }
            builder.add(BIAS_CORRELATION, cell, figures, subset=subset, other=other.team.label)
