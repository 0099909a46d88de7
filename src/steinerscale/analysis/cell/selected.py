"""The ways in which an aggregator chooses a team's answer: in teams that were run, and in those drawn from pools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Ballots, Members
from steinerscale.analysis.cell.pool import Pool, spread
from steinerscale.analysis.cell.pooled_curves import EXACT_UP_TO, drawn_teams
from steinerscale.analysis.cell.replies import FIRST, Replies
from steinerscale.analysis.cell.team_metrics import own_metrics
from steinerscale.analysis.interfaces import AGGREGATORS, Aggregator
from steinerscale.analysis.ways import Way, enough_left, join_notes
from steinerscale.errors import CannotAggregate, SteinerscaleError
from steinerscale.logs.scores import Scored
from steinerscale.stats.arrays import Floats, Ints

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell

_COLUMNS = ("logprob", "mean_logprob", "score", "output_tokens")
"""Those that an aggregator may need."""


class Selected(NamedTuple):
    """A way of choosing among some teams' replies, beside the task type's own rule on the very same teams."""

    way: Way
    plain: Way


class Selections(NamedTuple):
    found: list[Selected]
    refused: dict[tuple[str, str | None], str]
    """By an aggregator's name and a verifier's label, why it cannot be scored though the log has part of its needs."""


class PoolScores(NamedTuple):
    """(sizes, items), of the same subsets: under an aggregator, under the plain rule, and of the best member."""

    selected: Floats
    plain: Floats
    best_member: Floats
    exact: bool

    @classmethod
    def of_plain_rule(cls, cell: "Cell", sizes: Sequence[int], *, exact: bool) -> "PoolScores":
        """The pooled curve, which is what an aggregator scores wherever it cannot differ from the plain rule."""
        plain, best = (
            np.array([cell.pooled.ways[n].scores[metric] for n in sizes]) for metric in (cell.task.score, "pass")
        )
        return cls(plain.copy(), plain, best, exact)


class PoolAggregator(Aggregator):
    """An aggregator with a quicker or an exact way to score a pool's subsets than `aggregate` on each."""

    largest_drawn: int | None = EXACT_UP_TO
    """The largest size that `on_pool` takes."""

    def on_pool(self, cell: "Cell", replies: Replies, pool: Pool, sizes: Sequence[int]) -> PoolScores:
        raise NotImplementedError


def selections(cell: "Cell") -> Selections:
    """The ways of each aggregator that suits the task, beside its type's own, and whose columns the log has."""
    result, task_type = Selections([], {}), cell.task.type
    rows = cell.first_replies.rows if cell.first_replies else np.zeros(0, int)
    verifiers = [own for own in cell.replies.scores if own.setting.role == "verifier" and own.wanted[rows].any()]
    for aggregator in AGGREGATORS.values():
        if task_type.name not in aggregator.task_types or aggregator.name in task_type.aggregators:
            continue
        if not set(aggregator.needs) <= set(_COLUMNS):
            raise SteinerscaleError(
                f"The `needs` of the aggregator '{aggregator.name}' must be a tuple of 'logprob', 'mean_logprob', "
                f"'score' or 'output_tokens', not {aggregator.needs!r}."
            )
        for verifier in [None, *verifiers] if "score" in aggregator.needs else [None]:
            try:
                result.found.extend(_verified(cell, aggregator, verifier) if verifier else _ways(cell, aggregator))
            except CannotAggregate as reason:
                result.refused[aggregator.name, verifier.setting.label if verifier else None] = str(reason)
    return result


def _ways(cell: "Cell", aggregator: Aggregator, replies: Replies | None = None) -> list[Selected]:
    replies = replies or cell.replies
    if cell.first_replies and all(_has_column(replies, cell.first_replies, name) for name in aggregator.needs):
        return [*_as_run(cell, replies, aggregator), *_pooled(cell, replies, aggregator)]
    return []


def _verified(cell: "Cell", aggregator: Aggregator, verifier: Scored) -> list[Selected]:
    """The aggregator's ways on a verifier's scores, with its cost, over the items that lack none of them."""
    assert cell.first_replies
    pool, items = cell.first_replies, cell.task.items
    lacking = np.bincount(pool.item, verifier.missing[pool.rows], items) > 0
    note = f"{lacking.sum():,} of {cell.items.sum():,} items lack some of the verifier's scores"
    if not enough_left(cell.items & ~lacking, cell.items):
        raise CannotAggregate(note)
    per_reply = cell.meter.of_verifier(verifier, pool.rows[:, None]).averaged(pool.item, items)
    found = []
    for way, plain in _ways(cell, aggregator, cell.replies.scored_by(verifier)):
        added = per_reply.times(way.n)
        if way.teams:
            rows = cell.turns.teams[FIRST][way.n].shared_with(way.teams).rows
            added = cell.meter.of_verifier(verifier, rows)
        notes = join_notes(way.note, f"{note}, and are left out" if lacking.any() else None)
        verified = replace(way, cost=plain.cost + added, verifier=verifier.setting, note=notes)
        found.append(Selected(verified.on(~lacking), plain.on(~lacking)))
    return found


def _has_column(replies: Replies, pool: Pool, column: str) -> bool:
    """Whether every answer has a value. The ones that do need not be typical, so some are as good as none."""
    missing = np.isnan(getattr(replies, column)[pool.rows[pool.answer != stats.ABSTAINS]])
    if missing.any() and not missing.all():
        raise CannotAggregate(f"{missing.sum():,} of {len(missing):,} answers have no {column}")
    return len(missing) > 0 and not missing.any()


def _selected(plain: Way, aggregator: Aggregator, scores: Floats) -> Selected:
    cost = replace(plain.cost, whole="score" not in aggregator.needs)
    return Selected(replace(plain, scores={plain.cell.task.score: scores}, cost=cost, selector=aggregator.name), plain)


def _as_run(cell: "Cell", replies: Replies, aggregator: Aggregator) -> Iterator[Selected]:
    for n, plain in cell.first.ways.items():
        rows = cell.turns.teams[FIRST][n].rows
        yield _selected(plain, aggregator, _aggregated_scores(aggregator, cell, replies, rows))


def _pooled(cell: "Cell", replies: Replies, aggregator: Aggregator) -> Iterator[Selected]:
    if not cell.pool:
        return
    largest = getattr(aggregator, "largest_drawn", EXACT_UP_TO)
    sizes = [n for n in cell.pooled.ways if largest is None or n <= largest]
    if isinstance(aggregator, PoolAggregator):
        parts = [(sizes, aggregator.on_pool(cell, replies, cell.pool, sizes))]
    else:
        parts = [(sizes, _on_seeded_subsets(aggregator, cell, replies, cell.pool, sizes))]
    # It is among many replies that scores mislead most, so their curves go on as far as the pool does.
    if "score" in aggregator.needs and (larger := list(cell.pooled.ways)[len(sizes) :]):
        parts.append((larger, _on_the_curves_subsets(aggregator, cell, replies, cell.pool, larger)))
    for sizes, found in parts:
        note = join_notes(None if found.exact else "over seeded subsets", cell.pooled.note)
        for n, selected, plain, best in zip(sizes, *found[:3], strict=True):
            same_subsets = replace(cell.pooled.ways[n], scores={cell.task.score: plain, "pass": best}, note=note)
            yield _selected(same_subsets, aggregator, selected)


def _on_seeded_subsets(
    aggregator: Aggregator, cell: "Cell", replies: Replies, pool: Pool, sizes: Sequence[int]
) -> PoolScores:
    by_size = []
    for n, drawn in drawn_teams(pool, sizes, cell.items, cell.seed("aggregators")):
        rows = pool.rows[drawn].reshape(-1, n)
        members = Members.of(replies, rows)
        plain, best = own_metrics(members, cell.task)[cell.task.score], members.credit.max(axis=-1)
        by_team = _aggregated_scores(aggregator, cell, replies, rows), plain, best
        by_size.append([spread(scores.reshape(drawn.shape[:2]).mean(axis=1), cell.items) for scores in by_team])
    found = np.array(by_size)
    return PoolScores(found[:, 0], found[:, 1], found[:, 2], exact=False)


def _on_the_curves_subsets(
    aggregator: Aggregator, cell: "Cell", replies: Replies, pool: Pool, sizes: Sequence[int]
) -> PoolScores:
    """At sizes where the pooled curve is itself over seeded subsets. Those serve again, and so does its plain rule."""
    found = PoolScores.of_plain_rule(cell, sizes, exact=False)
    for index, (n, drawn) in enumerate(drawn_teams(pool, sizes, cell.items, cell.seed("subsets"))):
        by_team = _aggregated_scores(aggregator, cell, replies, pool.rows[drawn].reshape(-1, n))
        found.selected[index] = spread(by_team.reshape(drawn.shape[:2]).mean(axis=1), cell.items)
    return found


def _aggregated_scores(aggregator: Aggregator, cell: "Cell", replies: Replies, rows: Ints) -> Floats:
    """(teams,): the score of the aggregator's answer for each team. `rows` is (teams, members)."""
    estimates = cell.task.type.error is not None
    members = Members.of(replies, rows)
    # Errors are measured from the reference. Measured from the team's median instead, they give nothing away.
    origin = members.median_and_trimmed[0] if estimates else np.zeros(len(rows))

    def without_grades(name: str) -> np.ndarray:
        return replies.error[rows] - origin[:, None] if name == "error" else getattr(replies, name)[rows]

    refusal = None
    with AGGREGATORS.blame(aggregator.name):
        try:
            result = np.asarray(aggregator.aggregate(Ballots(without_grades)), float)
        except CannotAggregate as reason:
            refusal = reason  # It is raised outside, since it is no fault of a plugin's.
    if refusal:
        raise refusal
    culprit = f"The aggregator '{aggregator.name}', on the task '{cell.task.name}' with teams of {rows.shape[1]},"
    if estimates and result.shape == origin.shape:
        return stats.within_order(result + origin).astype(float)
    if result.shape != rows.shape:
        raise SteinerscaleError(f"{culprit} returned the shape {result.shape}, not a weight per member: {rows.shape}.")
    weights = np.where(members.answered, result, 0)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise SteinerscaleError(f"{culprit} gave a member a weight that is negative or not a finite number.")
    return stats.chosen_credit(weights, members.credit)
