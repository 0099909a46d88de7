"""The best team that separate models' pools allow, against the best team of one model."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import spread
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.margins import FEWEST_ITEMS
from steinerscale.analysis.mixes import peers
from steinerscale.analysis.results import Table
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.ways import join_notes
from steinerscale.stats.arrays import Bools, Floats
from steinerscale.stats.intervals import clip_to_limits
from steinerscale.stats.mix_choice import Mix, allow_for_choosing, choose_mix, mean_vote, seats

MIX_CHOICE = Table(
    "mix_choice",
    ("task", "condition", "n", "members", "best_single", "criterion"),
    f"two or more models under one condition, whose pools on {FEWEST_ITEMS} shared items are as large as the mix",
)

_TEAMS_IN_ALL = 30_000


@ANALYSES.register
class MixChoiceAnalysis(Analysis):
    name = "mix_choice"
    tables = (MIX_CHOICE,)
    task_types = ("disjunctive", "compensatory")

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        for models in peers(cells):
            for n in sorted(set(models[0].task.options.mix_sizes)):
                able = [cell for cell in models if cell.pool and cell.pool.pooled_extent(n)[0] == n]
                keep = np.logical_and.reduce([cell.pool.sizes >= n for cell in able if cell.pool])
                if len(able) > 1 and keep.sum() >= FEWEST_ITEMS:
                    small = [cell.team.label for cell in models if cell not in able]
                    note = f"without {', '.join(small)}, whose pools are smaller than {n}" if small else None
                    _add_choice(able, n, keep, builder, note)


def _add_choice(models: Sequence[Cell], n: int, keep: Bools, builder: TableBuilder, note: str | None) -> None:
    task, labels, lowest = models[0].task, [cell.team.label for cell in models], bool(models[0].task.type.error)
    choice = choose_mix(_scorer(models, n, keep), len(models), n, np.random.default_rng(task.seed("folds")))

    def statistic(scores: Floats) -> stats.Statistic:
        return stats.mean(-spread(scores, keep), "positive") if lowest else stats.share(spread(scores, keep))

    mix, singles = statistic(choice.mix_scores), list(map(statistic, choice.single_scores))
    margins = list(map(allow_for_choosing, task.estimate([mix - single for single in singles])))
    best, gain = stats.smallest_margin(margins, task.options.level, lowest=lowest)
    if not lowest:
        gain = clip_to_limits(gain, -1, 1)
    # Some mix nearly always leads by luck, so one is named only if mixing has won on held-out items.
    mixing_wins = gain.high < 0 if lowest else gain.low > 0
    members = choice.mix if mixing_wins else (best,) * n
    if members != choice.mix:
        note = join_notes("no mix is shown to beat the best single model", note)
    builder.add(
        MIX_CHOICE,
        models[0],
        {"mix": mix, "single": singles[best], "gain": gain},
        note,
        n=n,
        members=" + ".join(f"{count} x {labels[model]}" for model, count in Counter(members).most_common()),
        best_single=labels[best],
        criterion=task.targets[-1],
    )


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
