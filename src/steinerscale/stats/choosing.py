"""Choosing among options, such as team sizes or mixes of models, without mistaking luck for merit.

A chosen *subject* is cross-fitted: picked on some items and scored on the others. A *baseline* never is, because
between equally good options that scores below each of them, which flatters whatever is set against it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import comb, sqrt
from typing import NamedTuple

import numpy as np

from steinerscale.stats.arrays import ABSTAINS, Bools, Credits, Floats, Ints
from steinerscale.stats.intervals import Estimate, bonferroni_interval, widen
from steinerscale.stats.statistic import Statistic, mean

FOLDS = 5
SCORE_DIGITS = 11
"""Scores are rounded to this before they are compared, so that the order of a sum cannot break a tie."""
Mix = tuple[int, ...]
"""Each member's model, in ascending order."""

EXHAUSTIVE = 500
"""Up to this many possible mixes, all are tried. Beyond that, members are swapped one at a time while it helps."""


def best_option(options: Sequence[Statistic], *, lowest: bool = False) -> int:
    """The position of the mean that is best on the items that all have. The first wins a tie."""
    scores = np.array([option.columns[0] for option in options])
    return int(_best(scores[:, ~np.isnan(scores).any(axis=0)].sum(axis=1), lowest))


def crossfit_best(options: Sequence[Statistic], seed: int | Sequence[int] = 0, *, lowest: bool = False) -> Statistic:
    """The best of several means, with each fold of the items scored by the option that the other folds prefer.

    Every resample chooses again, so the interval allows for a choice that could have gone another way.
    """
    scores = np.array([option.columns[0] for option in options])
    present = ~np.isnan(scores).any(axis=0)
    if present.sum() < 2:
        return mean(np.full(len(present), np.nan), options[0].scale)
    fold = np.zeros(len(present), int)
    fold[present] = np.random.default_rng(seed).permutation(present.sum()) % FOLDS
    # Column (f, o) holds option o's scores in fold f and 0 elsewhere.
    parts = np.where(present, (fold == np.arange(FOLDS)[:, None, None]) * scores, np.nan)

    def choose(means: Floats) -> np.ndarray:
        return _best(np.moveaxis(means.sum(axis=0) - means, 1, 0), lowest)

    def held_out(*columns: Floats) -> Floats:
        means = np.reshape(columns, (FOLDS, len(options), -1))
        return np.take_along_axis(means, choose(means)[:, None], axis=1).sum(axis=(0, 1))

    chosen = choose(parts[..., present].mean(axis=-1))[fold]
    fixed = mean(np.where(present, scores[chosen, np.arange(len(fold))], np.nan), options[0].scale)
    return Statistic(tuple(parts.reshape(-1, len(fold))), held_out, fixed.scale, smooth=fixed)


def smallest_margin(margins: Sequence[Estimate], level: float, *, lowest: bool = False) -> tuple[int, Estimate]:
    """From one subject's margins over several baselines: the position of the strongest baseline, and that margin.

    Its interval shows a win only if the subject wins over each. It shows a loss if the subject loses to any, allowing
    for their number. With `lowest`, the margins are in an error, and a win is below zero.
    """
    values = np.array([margin.value for margin in margins])
    position = int(_best(values, lowest=not lowest))
    widened = [bonferroni_interval(margin, len(margins), level) for margin in margins]
    # NumPy's extremes, unlike Python's, leave no interval if one of the margins has none.
    if lowest:
        low, high = np.max([margin.low for margin in widened]), np.max([margin.high for margin in margins])
    else:
        low, high = np.min([margin.low for margin in margins]), np.min([margin.high for margin in widened])
    return position, margins[position]._replace(low=float(low), high=float(high))


def sufficient_size(sizes: Sequence[int], shortfalls: Sequence[Estimate], tolerance: float) -> int:
    """The smallest size from which on every team is shown to fall short of the largest by at most `tolerance`.

    It goes by the upper ends of the shortfalls' intervals. The sizes ascend, and the largest always suffices.
    """
    sufficient = sizes[-1]
    for size, shortfall in reversed(list(zip(sizes[:-1], shortfalls, strict=False))):
        if not shortfall.high <= tolerance + 1e-12:
            break
        sufficient = size
    return sufficient


def on_frontier(costs: Floats, scores: Floats) -> Bools:
    """For each option, whether none that is cheaper scores as much, and none of the same cost scores more."""
    scores = np.round(scores, SCORE_DIGITS)
    levels, level = np.unique(costs, return_inverse=True)
    best = np.full(len(levels), -np.inf)
    np.maximum.at(best, level, scores)
    cheaper = np.append(-np.inf, np.maximum.accumulate(best)[:-1])
    return np.asarray((scores == best[level]) & (scores > cheaper[level]))


def _best(totals: Floats, lowest: bool) -> np.ndarray:
    return np.round(-totals if lowest else totals, SCORE_DIGITS).argmax(axis=0)


class MixChoice(NamedTuple):
    mix: Mix
    """The team that is best on all items."""
    mix_scores: Floats
    """Each item's score under the choice that the other folds made."""
    single_scores: list[Floats]
    """Each item's score under a team of each model alone."""


def choose_mix(score: Callable[[Mix], Floats], models: int, size: int, rng: np.random.Generator) -> MixChoice:
    """The best team of `size` members from `models` models, with cross-fitted scores.

    `score` gives a team's score on every item, and higher is better. The best team may have only one model.
    """
    score = cache(score)
    alone = [(model,) * size for model in range(models)]
    folds = rng.permutation(len(score(alone[0]))) % FOLDS

    def best(items: Floats) -> Mix:
        def merit(mix: Mix) -> tuple[float, int]:
            # Among equals, fewer models are less work to run.
            return round(float(score(mix) @ items), 9), -len(set(mix))

        ranked = sorted(alone, key=merit, reverse=True)
        if comb(models + size - 1, size) <= EXHAUSTIVE:
            return max(combinations_with_replacement(range(models), size), key=merit)
        # One outsider cannot outvote a team of one model, so the search also starts from a team of many.
        varied = tuple(sorted(ranked[member % models][0] for member in range(size)))
        return max((_climb(start, models, merit) for start in (ranked[0], varied)), key=merit)

    held_out = np.empty(len(folds))
    for fold in range(FOLDS):
        held_out[folds == fold] = score(best((folds != fold).astype(float)))[folds == fold]
    return MixChoice(best(np.ones(len(folds))), held_out, [score(team) for team in alone])


def allow_for_choosing(gain: Estimate) -> Estimate:
    """Widens the interval of a held-out gain, computed as if each fold's choices were fixed.

    A fold is scored by choices that the others made, and helps to make theirs. Between equally good teams, the luck of
    two folds therefore counts twice, which doubles the variance.
    """
    return widen(gain, sqrt(2))


def seats(mix: Mix) -> tuple[list[int], list[int]]:
    """Indexes a (models, members, ...) array of drawn replies: each member's model, and its place in that draw."""
    return list(mix), [place - mix.index(model) for place, model in enumerate(mix)]


def mean_vote(answers: Ints, correct: Credits) -> Floats:
    """(items,): the mean plurality of (members, items, draws) teams.

    A search scores thousands of small teams, for which comparing every pair is many times faster than sorting.
    """
    votes = (answers[:, None] == answers).sum(axis=0, dtype=np.uint8) * (answers != ABSTAINS)
    leading = (votes == votes.max(axis=0)) & (votes > 0)
    earned = (leading * correct).sum(axis=0, dtype=np.uint8 if correct.dtype == bool else float)
    return (earned / np.maximum(leading.sum(axis=0, dtype=np.uint8), 1)).mean(axis=-1)


def _climb(mix: Mix, models: int, merit: Callable[[Mix], tuple[float, int]]) -> Mix:
    while merit(better := max(_swaps(mix, models), key=merit)) > merit(mix):
        mix = better
    return mix


def _swaps(mix: Mix, models: int) -> Iterator[Mix]:
    for leaving in sorted(set(mix)):
        rest = list(mix)
        rest.remove(leaving)
        yield from (tuple(sorted([*rest, joining])) for joining in range(models))
