"""Kinds of item, of which a forecast takes a task to be a mixture.

A kind fixes the chance of a right reply, the share of the other replies that abstain, and a *shape*: how the wrong
votes divide between one leading rival and some number of equally likely others. Arrays over kinds have the axes
(chance, abstention, shape), flattened in that order.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import comb, gammaln, xlogy

from steinerscale.stats.arrays import Floats, Ints

SCATTERED = 4096
"""So many wrong answers that they all differ. Any pilot is still possible under it, so no likelihood is zero."""

# Integrates y**ties over [0, 1], which is a tie's score. Exact up to 31 rivals in one tie.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True)
class ItemKinds:
    chances: tuple[float, ...]
    abstentions: tuple[float, ...]
    shapes: tuple[tuple[float, int], ...]
    """The leading rival's share of the wrong votes, and the number of answers that divide the rest."""

    def log_likelihood(self, right: Ints, abstained: Ints, wrong: Ints) -> Floats:
        """(items, kinds), up to a constant per item. `wrong` is (items, answers) votes, padded with zeros."""
        chances, abstentions = np.array(self.chances), np.array(self.abstentions)
        votes = wrong.sum(axis=1)
        by_chance = xlogy(right[:, None], chances) + xlogy((abstained + votes)[:, None], 1 - chances)
        by_abstention = xlogy(abstained[:, None], abstentions) + xlogy(votes[:, None], 1 - abstentions)
        by_shape = np.stack([_log_chance_of_split(wrong, *shape) for shape in self.shapes], axis=1)
        joint = by_chance[:, :, None, None] + by_abstention[:, None, :, None] + by_shape[:, None, None, :]
        return joint.reshape(len(right), -1)

    @property
    def chance(self) -> Floats:
        """Each kind's chance of a right reply."""
        return np.repeat(self.chances, len(self.abstentions) * len(self.shapes))

    def curve(self, metric: str, largest: int) -> Floats:
        """(kinds, largest + 1): `pass` or `plurality` of a team of 0, 1, ... independent members."""
        if metric == "pass":
            return 1 - (1 - self.chance[:, None]) ** np.arange(largest + 1)
        return _plurality(self, largest)


def binomial_table(largest: int, chance: float) -> Floats:
    """[n, k]: the chance of k successes in n trials."""
    counts = np.arange(largest + 1)
    failures = np.maximum(counts[:, None] - counts, 0)
    return _binomial_coefficients(largest) * chance**counts * ((1 - chance) ** counts)[failures]


@cache
def _binomial_coefficients(largest: int) -> Floats:
    return comb(*np.ogrid[: largest + 1, : largest + 1])


def _log_chance_of_split(wrong: Ints, lead: float, others: int) -> Floats:
    """The log-chance that wrong votes fall into groups of these sizes. Any one may be the leading rival's."""
    groups = (wrong > 0).sum(axis=1, keepdims=True)
    led = np.pad(wrong, ((0, 0), (1, 0)))
    rest = groups - (led > 0)
    ways = np.where(rest <= others, gammaln(others + 1) - gammaln(np.maximum(others - rest, 0) + 1), -np.inf)
    terms = ways + xlogy(led, lead) + xlogy(wrong.sum(axis=1, keepdims=True) - led, (1 - lead) / others)
    terms[:, 1:][wrong == 0] = -np.inf
    return np.logaddexp.reduce(terms, axis=1)


@lru_cache(maxsize=8)
def _plurality(kinds: ItemKinds, largest: int) -> Floats:
    sizes = np.arange(largest + 1)
    wins = np.stack([_wins(lead, others, largest) for lead, others in kinds.shapes])
    # [shape, votes cast, right votes]
    wins = wins[:, sizes, (sizes[:, None] - sizes).clip(0)]
    curves = []
    for chance in kinds.chances:
        for abstention in kinds.abstentions:
            voting = 1 - (1 - chance) * abstention
            by_votes = np.einsum("svr,vr->sv", wins, binomial_table(largest, min(1, chance / voting) if voting else 0))
            curves.append(by_votes @ binomial_table(largest, voting).T)
    return np.concatenate(curves)


@cache
def _wins(lead: float, others: int, largest: int) -> Floats:
    """[right votes, wrong votes]: the expected score of the vote."""
    unbeaten = _join(_unbeaten(1, largest), _unbeaten(others, largest), lead)
    wins = np.ones((largest + 1, largest + 1))
    # More than half of the largest team cannot be beaten, so those rows were never computed.
    wins[: unbeaten.shape[1]] = (unbeaten @ _WEIGHTS / 2).T
    wins[0] = 0
    return wins


@lru_cache(maxsize=16)
def _unbeaten(answers: int, largest: int) -> Floats:
    """[wrong votes, right votes, node]: the mean of y**ties, or of 0 where a rival wins, for equally likely rivals."""
    if answers == 1:
        wrong, right = np.ogrid[: largest + 1, : largest // 2 + 1]
        return (wrong < right)[..., None] + (wrong == right)[..., None] * (_NODES + 1) / 2
    half = answers // 2
    return _join(_unbeaten(half, largest), _unbeaten(answers - half, largest), half / answers)


def _join(first: Floats, second: Floats, share: float) -> Floats:
    """Two sets of rivals as one, when each wrong vote goes to the first with the chance `share`."""
    split = binomial_table(len(first) - 1, share)
    return np.stack(
        [np.einsum("k,krn,krn->rn", split[n, : n + 1], first[: n + 1], second[n::-1]) for n in range(len(first))]
    )
