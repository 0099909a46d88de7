"""Choosing how many members each model gives a team, and scoring the choice on items that did not make it.

Teams are scored on the same seeded draws from the pools. Up to `EXHAUSTIVE` possible teams, all are tried. Beyond that,
members are swapped one at a time for as long as it helps.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import comb, sqrt
from typing import NamedTuple

import numpy as np

from steinerscale.stats.arrays import ABSTAINS, Credits, Floats, Ints
from steinerscale.stats.choosing import FOLDS
from steinerscale.stats.intervals import Estimate, widen

Mix = tuple[int, ...]
"""Each member's model, in ascending order."""

EXHAUSTIVE = 500
"""Up to this many possible teams, all are tried."""


class Choice(NamedTuple):
    mix: Mix
    """The team that is best on all items."""
    mix_scores: Floats
    """Each item's score under the choice that the other folds made."""
    single_scores: list[Floats]
    """Each item's score under a team of each model alone."""


def choose_mix(score: Callable[[Mix], Floats], models: int, size: int, rng: np.random.Generator) -> Choice:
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
    return Choice(best(np.ones(len(folds))), held_out, [score(team) for team in alone])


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
