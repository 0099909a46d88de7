"""Mixed teams against their members: those that were run, those drawn from pools, and the best that the pools allow."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import spread
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import models_by_condition, solo_cells
from steinerscale.analysis.results import CELL, Table, item_set
from steinerscale.analysis.table_builder import Metrics, TableBuilder
from steinerscale.analysis.task_ways import FEWEST_ITEMS
from steinerscale.analysis.ways import Way, join_notes, team_difference
from steinerscale.stats.arrays import Bools, Floats
from steinerscale.stats.choosing import Mix, allow_for_choosing, choose_mix, mean_vote, seats

_KEYS = (*CELL, "protocol", "round", "n", "target", "against", "member")
MIXES = Table("mixes", _KEYS, "a complete mixed team")
SYNTHETIC_MIXES = Table("synthetic_mixes", _KEYS, "the pools of two or more models on one task, under one condition")
MIX_CHOICE = Table(
    "mix_choice",
    ("task", "condition", "n", "members", "best_single", "criterion"),
    f"two or more models under one condition, whose pools on {FEWEST_ITEMS} shared items are as large as the mix",
)
_TEAMS_IN_ALL = 30_000


def add_run_mix(cell: Cell, cells: Collection[Cell], builder: TableBuilder) -> None:
    alone, replies = {way.team: way for way in cell.members}, {way.team: count for way, count in cell.members.items()}
    solos = {label: solo for label, solo in solo_cells(cell, cells).items() if label in alone}
    for stage, curve in cell.observed.items():
        for n, mix in curve.ways.items():
            own_teams = {label: solo.way(stage, n) if solo else None for label, solo in solos.items()}
            _add_against_members(mix, "one_agent", alone, replies, builder)
            _add_against_members(mix, "same_size", own_teams, replies, builder)


def add_drawn_mix(mix: Way, builder: TableBuilder) -> None:
    for against, size in (("one_agent", 1), ("same_size", mix.n)):
        members = {cell.team.label: cell.pooled.ways.get(size) for cell in mix.seats}
        _add_against_members(mix, against, members, Counter(cell.team.label for cell in mix.seats), builder)


def _add_against_members(
    mix: Way, against: str, members: Mapping[str, Way | None], weights: Mapping[str, int], builder: TableBuilder
) -> None:
    """Rows for a mix and its members, all over the same items. Nothing, unless every member has a way."""
    task, labels, ways = mix.cell.task, list(members), list(filter(None, members.values()))
    if len(ways) < len(labels):
        return
    table = MIXES if mix.teams else SYNTHETIC_MIXES
    for target in task.targets:
        keep = stats.average([way.point[target] for way in (mix, *ways)]).present
        if not keep.any():
            continue
        ours, *theirs = (way.point[target].where(keep) for way in (mix, *ways))
        typical = stats.average(theirs, [weights[label] for label in labels])
        keys = {"target": target, "against": against}
        metrics: Metrics = {"mix": ours, "mean_member": typical, "minus_mean_member": team_difference(ours, typical)}
        if target == task.type.error:
            metrics["reduction_from_mean_member"] = stats.reduction(ours, typical)
        builder.add_way(table, mix, metrics, **keys)
        margins = task.estimate([team_difference(ours, member) for member in theirs])
        best, margin = task.smallest_margin(margins, target)
        metrics = {"best_member": theirs[best], "minus_best_member": margin}
        builder.add_way(table, mix, metrics, member=labels[best], item_set=item_set(keep), **keys)
        for label, member in zip(labels, theirs, strict=True):
            builder.add_way(table, mix, {"member": member}, member=label, **keys)


@ANALYSES.register
class MixChoiceAnalysis(Analysis):
    """The best team that separate models' pools allow, against the best team of one model."""

    name = "mix_choice"
    tables = (MIX_CHOICE,)
    task_types = ("disjunctive", "compensatory")

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        for models in models_by_condition(cells):
            for n in sorted(set(models[0].task.options.mix_sizes)):
                able = [cell for cell in models if cell.pool and cell.pool.smallest >= n]
                keep = np.logical_and.reduce([cell.items for cell in able])
                if len(able) > 1 and keep.sum() >= FEWEST_ITEMS:
                    small = [cell.team.label for cell in models if cell not in able]
                    note = f"without {', '.join(small)}, whose pools are smaller than {n}" if small else None
                    _add_choice(able, n, keep, builder, note)


def _add_choice(models: Sequence[Cell], n: int, keep: Bools, builder: TableBuilder, note: str | None) -> None:
    task, labels = models[0].task, [cell.team.label for cell in models]
    choice = choose_mix(_scorer(models, n, keep), len(models), n, np.random.default_rng(task.seed("folds")))

    def statistic(scores: Floats) -> stats.Statistic:
        return stats.mean(-spread(scores, keep), "positive") if task.type.error else stats.share(spread(scores, keep))

    mix, singles = statistic(choice.mix_scores), list(map(statistic, choice.single_scores))
    gains = task.estimate([team_difference(mix, single) for single in singles])
    margins = list(map(allow_for_choosing, gains))
    best, gain = task.smallest_margin(margins, task.targets[-1])
    # Some mix nearly always leads by luck, so one is named only if mixing has won on held-out items.
    mixing_wins = gain.high < 0 if task.type.error else gain.low > 0
    members = choice.mix if mixing_wins else (best,) * n
    if members != choice.mix:
        note = join_notes("no mix is shown to beat the best single model", note)
    named = " + ".join(f"{count} x {labels[model]}" for model, count in Counter(members).most_common())
    keys = {"n": n, "members": named, "best_single": labels[best], "criterion": task.targets[-1]}
    builder.add(MIX_CHOICE, models[0], {"mix": mix, "single": singles[best], "gain": gain}, note, **keys)


def _scorer(models: Sequence[Cell], n: int, keep: Bools) -> Callable[[Mix], Floats]:
    """Every team is scored on the same seeded draws from the pools, which pairs them."""
    task, count = models[0].task, int(np.clip(_TEAMS_IN_ALL // keep.sum(), 16, 500))
    drawn = [
        (cell.pool, np.moveaxis(cell.pool.subsets(n, keep, cell.seed("mix choice"), count), -1, 0))
        for cell in models
        if cell.pool
    ]
    if not task.type.error:
        # Small codes make the thousands of votes that a search counts several times faster.
        keys = np.unique(np.concatenate([pool.answer_keys for pool, _ in drawn]))
        code_type = np.min_scalar_type(-len(keys) - 1)
        codes = [
            np.append(np.searchsorted(keys, pool.answer_keys), stats.ABSTAINS).astype(code_type) for pool, _ in drawn
        ]
        answers = np.array([own[pool.answer[members]] for own, (pool, members) in zip(codes, drawn, strict=True)])
        correct = np.array([pool.credit[members] for pool, members in drawn])
        return lambda mix: mean_vote(answers[seats(mix)], correct[seats(mix)])
    errors = np.array([pool.error[members] for pool, members in drawn])
    parsed, clip = ~np.isnan(errors), task.options.clip
    errors[~parsed] = 0
    # If a team with no estimate were left out, the search would favour models that skip the hard items.
    worst = clip if np.isfinite(clip) else np.abs(errors).max()

    def score(mix: Mix) -> Floats:
        with np.errstate(invalid="ignore"):
            error = errors[seats(mix)].sum(axis=0) / parsed[seats(mix)].sum(axis=0)
        return -np.fmin(np.abs(error), worst).mean(axis=-1)

    return score
