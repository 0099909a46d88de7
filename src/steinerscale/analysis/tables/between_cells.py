"""Round 1 of cells that differ in one thing: the temperature, the prompt or the model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import USUAL_LARGEST_N
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import briefing_of, models_by_condition, same_sampling, settings_but
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder, pick
from steinerscale.analysis.ways import Way, contrast, pair, team_difference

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
        for models in models_by_condition(cells):
            if models[0].task.type.theory:
                _add_differences(models, builder)
            if models[0].task.type.error:
                _add_correlations(models, builder)


def _shared_sizes(cells: Sequence[Cell]) -> list[list[Way]]:
    """The cells' round-1 ways at each size that all ran, and then the pooled ones for one agent and for the most."""
    observed = sorted(set.intersection(*(set(cell.first.ways) for cell in cells)))
    found = [[cell.first.ways[n] for cell in cells] for n in observed]
    if pooled := set.intersection(*(set(cell.pooled.ways) for cell in cells)):
        largest = max([n for n in observed if n in pooled and n > 1] or pooled)
        found += [[cell.pooled.ways[n] for cell in cells] for n in sorted({1, largest})]
    return found


def _add_sweep(sweep: Sequence[Cell], builder: TableBuilder) -> None:
    names = ("pass", *sweep[0].task.targets, "accuracy", "unanimous", "dispersion")
    largest = {ways[0].source: ways for ways in _shared_sizes(sweep)}
    reported = {(source, ways[0].n): ways for source, ways in largest.items()}
    # The paper's findings on temperature are about teams of this size.
    if all(USUAL_LARGEST_N in cell.pooled.ways for cell in sweep):
        reported["pooled", USUAL_LARGEST_N] = [cell.pooled.ways[USUAL_LARGEST_N] for cell in sweep]
    for unpaired in reported.values():
        ways = pair(*unpaired)
        coldest, team_gains = ways[0], [way.score - way.point["accuracy"] for way in ways]
        for way, team_gain in zip(ways, team_gains, strict=True):
            metrics = pick(way.point, names) | {"team_gain": team_gain}
            if way is not coldest:
                metrics |= contrast(way, coldest, names, "_change")
                metrics["team_gain_change"] = team_difference(team_gain, team_gains[0])
                if "dispersion" in metrics:
                    dispersions = way.point["dispersion"], coldest.point["dispersion"]
                    metrics["dispersion_ratio"] = stats.quotient(*dispersions, "positive")
            baseline, temperature = sweep[0].condition.label, way.cell.condition.temperature
            builder.add_way(TEMPERATURE, way, metrics, baseline=baseline, temperature=temperature)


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
    names = (*cell.task.targets, "pass", "no_answer")
    prompt = cell.condition.prompt if cell.team.id == baseline.team.id else None
    keys = {"baseline_team": baseline.team.label, "baseline": baseline.condition.label}
    keys["prompt"] = "+".join([prompt or "per_member", *briefing_of(cell)])
    for way, plain in _shared_sizes([cell, baseline]):
        scores = {name: way.point[name].where(plain.point[name].present) for name in names}
        builder.add_way(INTERVENTIONS, way, scores | contrast(way, plain, names, "_change"), **keys)


def _add_differences(models: Sequence[Cell], builder: TableBuilder) -> None:
    for baseline, cell in combinations(models, 2):
        for ours, theirs in _shared_sizes([cell, baseline]):
            if ours.source == "pooled":
                metrics = contrast(ours, theirs, cell.task.targets)
                builder.add_way(TEAM_DIFFERENCES, ours, metrics, baseline_team=baseline.team.label)


def _add_correlations(models: Sequence[Cell], builder: TableBuilder) -> None:
    task = models[0].task
    parts = [(cell, cell.pool.decompose(task.options.clip)) for cell in models if cell.pool]
    named = {name: keep for cell in models for name, keep in task.proper_subsets(cell.items).items()}
    for subset, keep in ({"all": task.selected} | named).items():
        for (cell, ours), (other, theirs) in combinations(parts, 2):
            metrics = {
                "correlation": stats.bias_correlation(ours.where(keep), theirs, corrected=False),
                "corrected_correlation": stats.bias_correlation(ours.where(keep), theirs, corrected=True),
            }
            builder.add(BIAS_CORRELATION, cell, metrics, subset=subset, other=other.team.label)
