"""Conjunctive tasks with the work split: how often a chain of voted steps holds, where it breaks, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.chains import Chains, final_scores, relayed, step_counts
from steinerscale.analysis.cell.members import Point
from steinerscale.analysis.cell.pool import EXACT_UP_TO, LARGE_POOL, curve_sizes
from steinerscale.analysis.cell.replies import flattened
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.ways import enough_left, team_difference
from steinerscale.stats.arrays import Bools, Floats, Ints
from steinerscale.stats.correctness import chain_success, first_breaks, one_error_rate

_NEEDS = "`protocol: relay` on a task whose items have steps"
CHAIN = Table("chain", (*CELL, "protocol", "source", "n", "steps"), _NEEDS, averaged=True, curve="n")
BREAKS = Table("chain_breaks", (*CELL, "protocol", "n", "step"), _NEEDS, averaged=True)


@ANALYSES.register
class ChainAnalysis(Analysis):
    name = "chain"
    tables = (CHAIN, BREAKS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for protocol, by_size in relayed(cell).items():
            lengths, keep = step_counts(cell), next(iter(by_size.values())).keep
            if pools := _step_pools(cell, protocol, keep):
                # What teams did is set against what they could have done, so both are over the same items.
                keep = pools.present[:, 0]
                by_size = {n: replace(chains, keep=keep) for n, chains in by_size.items()}
            begun = cell.items & (lengths > 0)
            left_out = int((begun & ~keep).sum())
            note = f"leaves out {left_out:,} of {begun.sum():,} items, which lack a whole chain" if left_out else None
            observed = {n: _observed(cell, chains) for n, chains in by_size.items()}
            rows: list[tuple[str, int | None, Point]] = [("observed", n, point) for n, point in observed.items()]
            if pools:
                rows += _predictions(pools, observed)
            for source, n, point in rows:
                keys = {"protocol": protocol, "source": source, "n": n}
                builder.add(CHAIN, cell, point, note, **keys)
                if n not in observed:
                    continue
                for steps in np.unique(lengths[keep]).tolist():
                    own = {name: point[name].where(lengths == steps) for name in point if name in ("chain", "final")}
                    if source == "one_rate" and pools and n:
                        own = {"chain": one_error_rate(pools.accuracy, n, steps)}
                    builder.add(CHAIN, cell, own, note, steps=steps, **keys)
            for n, chains in by_size.items():
                for step, point in enumerate(_breaks(chains), 1):
                    builder.add(BREAKS, cell, point, note, protocol=protocol, n=n, step=step)


def _observed(cell: Cell, chains: Chains) -> Point:
    silent = (cell.replies.answer[chains.rows] == stats.ABSTAINS).mean(axis=1)
    return {
        "chain": chains.share(chain_success(chains.right)),
        "final": chains.share(final_scores(cell, chains)),
        "unparsed": chains.share(stats.item_means(chains.team, silent, len(chains.item))),
    }


def _breaks(chains: Chains) -> Iterator[Point]:
    """For each step: the share of all chains that first break there, and the share of those that reach it unbroken."""
    reached, broken = first_breaks(chains.right)
    for step in range(int((~np.isnan(chains.right[chains.keep[chains.item]])).sum(axis=1).max())):
        here, alive = chains.share(broken[:, step]), chains.share(reached[:, step])
        yield {"first_break": here, "break_rate": stats.quotient(here, alive, "fraction").where(alive.columns[0] > 0)}


class _StepPools(NamedTuple):
    """For each step of each item, the replies that were shown the right earlier answers."""

    present: Bools
    """(items, steps). An item counts only if all its steps have replies. The rest have an entry for each true one."""
    tally: stats.Tally
    sizes: Ints
    right: Floats

    @property
    def accuracy(self) -> Floats:
        return self.by_step(self.right / self.sizes)

    def by_step(self, values: np.ndarray) -> Floats:
        """A value per pool as (items, steps), with NaN where there is no pool."""
        result = np.full(self.present.shape, np.nan)
        result[self.present] = values
        return result


def _step_pools(cell: Cell, protocol: str, keep: Bools) -> _StepPools | None:
    """The kept items' pools. None where under half of them have any, or the members are not exchangeable."""
    guided = {stage: by_size for stage, by_size in cell.turns.complete["guided"].items() if stage.protocol == protocol}
    if cell.no_pool or not guided:
        return None
    lengths, parts = step_counts(cell), [teams for by_size in guided.values() for teams in by_size.values()]
    steps = [stage.round - 2 for stage, by_size in guided.items() for _ in by_size]
    (item, rows), step = flattened(parts), np.repeat(steps, [teams.rows.size for teams in parts])
    present = np.zeros((len(lengths), lengths.max()), bool)
    present[item, step] = True
    present &= (keep & (present.sum(axis=1) == lengths))[:, None]
    if not enough_left(present[:, 0], keep):
        return None
    kept = present[item, step]
    pool, rows = np.cumsum(present).reshape(present.shape)[item, step][kept] - 1, rows[kept]
    tally = stats.tally(pool, cell.replies.answer[rows], cell.replies.correct[rows], int(present.sum()))
    return _StepPools(present, tally, np.bincount(pool), (tally.counts * tally.correct).sum(axis=1))


def _predictions(pools: _StepPools, observed: Mapping[int, Point]) -> Iterator[tuple[str, int | None, Point]]:
    """The predictions come from replies that no observed team has, so every size tests them out of sample."""

    def chain(per_pool: np.ndarray) -> stats.Statistic:
        return stats.share(chain_success(pools.by_step(per_pool)))

    top, accuracy = min(int(pools.sizes.min()), EXACT_UP_TO), pools.accuracy
    votes, passes = stats.exact_plurality(*pools.tally, top), stats.pass_at(pools.right, pools.sizes, top)
    for n in curve_sizes(top, observed):
        for source, curve in (("predicted", chain(votes[:, n - 1])), ("one_rate", one_error_rate(accuracy, n))):
            point = {"chain": curve}
            if n in observed:
                point["error"] = team_difference(replace(curve, scale="share"), observed[n]["chain"])
            if source == "predicted":
                point["potential"] = chain(passes[:, n - 1])
            yield source, n, point
    lengths = np.where(np.isnan(accuracy[:, 0]), np.nan, pools.present.sum(axis=1))
    per_step = stats.quotient(stats.mean(np.nansum(accuracy, axis=1)), stats.mean(lengths), "fraction")
    limit = chain(stats.modal_limit(*pools.tally))
    small_pools = stats.share((pools.by_step(pools.sizes) < LARGE_POOL).any(axis=1)).where(limit.present)
    yield "predicted", None, {"chain_limit": limit, "small_pools": small_pools, "step_accuracy": per_step}
