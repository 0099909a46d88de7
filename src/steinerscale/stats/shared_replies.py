"""Finding teams that were cut from one pool of replies, and counting each of those replies once.

Equal texts prove nothing by themselves, since independent replies can both be "FINAL: 4". But independent replies to an
item are exchangeable, so equal pairs fall within and across teams, and on any two seats, at one rate. Copies do not.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steinerscale.stats.arrays import Bools, Floats, Ints

_BEYOND_CHANCE = 3.5
"""In standard deviations, as is the next."""
_HINT_OF_SHARING = 2.5
"""It is lower, since to count a reply twice overstates what was measured, and to drop one only shortens the curve."""


class EqualPairs(NamedTuple):
    """Ordered pairs of replies to one item that share a group, summed over items."""

    pairs: float
    equal: float
    """The pairs whose texts are equal."""
    expected: float
    variance: float
    """The mean and variance that `equal` would have if each item's texts were shuffled."""

    @property
    def z(self) -> float:
        return (self.equal - self.expected) / self.variance**0.5 if self.variance > 1e-6 else 0.0


def equal_pairs(item: Ints, text: Ints, group: Ints) -> EqualPairs:
    """The exact permutation moments of Mantel's statistic for two partitions. Each array has an entry per reply."""
    n = np.bincount(item).astype(float)
    texts, groups, both = (_tuples(item, _codes(item, *keys)) for keys in ([text], [group], [text, group]))
    # An item with too few replies for a tuple has none, so any divisor does.
    ways = np.maximum(np.cumprod([n * (n - 1), n - 2, n - 3], axis=0), 1)
    two, three, four = texts * groups / ways
    return EqualPairs(groups[0].sum(), both[0].sum(), two.sum(), (2 * two + 4 * three + four - two**2).sum())


def distinct_replies(item: Ints, team: Ints, seat: Ints, text: Ints, repeat: Ints | None = None) -> Bools:
    """Which replies to keep so that none counts twice: all of them, unless the teams seem to share replies.

    `team` numbers the teams with the largest first, `seat` is a member's place in its team, and `text` a hash.
    Each `repeat` may have a pool of its own, or all may share one, so teams are compared within repeats first.
    """
    if repeat is not None and repeat.min() < repeat.max():
        keep = distinct_replies(_codes(item, repeat), team, seat, text)
        keep[keep] = distinct_replies(item[keep], team[keep], seat[keep], text[keep])
        return keep
    in_team, on_seat = equal_pairs(item, text, team), equal_pairs(item, text, seat)
    # Members with personas also agree more with their own seat, but not always.
    same_seats = on_seat.z > _BEYOND_CHANCE and on_seat.equal > 0.99 * on_seat.pairs
    frame = pd.DataFrame({"item": item, "team": team, "text": text})
    largest = team == frame.groupby("item")["team"].transform("min").to_numpy()
    occurrence, first = _first_copies(frame)
    # On few items chance can do this too, but then nothing shows that the smaller teams add a reply.
    all_within_largest = not (first & ~largest).any()
    if not (same_seats or all_within_largest or in_team.z < -_HINT_OF_SHARING):
        return np.ones(len(item), bool)
    # Texts that often recur cannot tell a copy from another reply, so there only the largest team is safe.
    return largest if (occurrence > 0).mean() > 0.05 else first


def _first_copies(frame: pd.DataFrame) -> tuple[Ints, Bools]:
    """How often each reply's text came before in its team, and whether no larger team has that text as often."""
    occurrence = frame.groupby(["item", "team", "text"]).cumcount()
    copies = frame.assign(occurrence=occurrence).sort_values("team").duplicated(["item", "text", "occurrence"])
    return occurrence.to_numpy(), ~copies.sort_index().to_numpy()


def _codes(*keys: Ints) -> Ints:
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys))), sort=False).ngroup().to_numpy()


def _tuples(item: Ints, block: Ints) -> Floats:
    """Per item: the ordered pairs within a block, the triples, and the pairs of pairs with no reply in common."""
    others = np.bincount(block)[block] - 1.0
    pairs, triples = np.bincount(item, others), np.bincount(item, others * (others - 1))
    return np.array([pairs, triples, pairs**2 - 4 * triples - 2 * pairs])
