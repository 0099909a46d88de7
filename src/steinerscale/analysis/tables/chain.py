"""Conjunctive tasks with the work split: how often a chain of voted steps holds, where it breaks, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.chains import Chains, StepPools, relayed, step_counts
from steinerscale.analysis.cell.pooled_curves import EXACT_UP_TO, curve_sizes
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.tables.summary import LARGE_POOL
from steinerscale.stats.chains import chain_success, first_breaks, one_error_rate

_NEEDS = "`protocol: relay` on a task whose items have steps"
CHAIN = Table("chain", (*CELL, "protocol", "source", "n", "steps"), _NEEDS, averaged=True, curve="n")
BREAKS = Table("chain_breaks", (*CELL, "protocol", "n", "step"), _NEEDS, averaged=True)

Figures = dict[str, stats.Statistic]


@ANALYSES.register
class ChainAnalysis(Analysis):
    name = "chain"
    tables = (CHAIN, BREAKS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for protocol, by_size in relayed(cell).items():
            lengths, keep = step_counts(cell), next(iter(by_size.values())).keep
            if pools := StepPools.of(cell, protocol, keep):
                # What teams did is set against what they could have done, so both are over the same items.
                keep = pools.present[:, 0]
                by_size = {n: replace(chains, keep=keep) for n, chains in by_size.items()}
            begun = cell.items & (lengths > 0)
            left_out = int((begun & ~keep).sum())
            note = f"leaves out {left_out:,} of {begun.sum():,} items, which lack a whole chain" if left_out else None
            observed = {n: _observed(cell, chains) for n, chains in by_size.items()}
            rows: list[tuple[str, int | None, Figures]] = [("observed", n, figures) for n, figures in observed.items()]
            if pools:
                rows += _predictions(pools, observed)
            for source, n, figures in rows:
                keys = {"protocol": protocol, "source": source, "n": n}
                builder.add(CHAIN, cell, figures, note, **keys)
                if n not in observed:
                    continue
                for steps in np.unique(lengths[keep]).tolist():
                    own: Figures = {
                        name: figures[name].where(lengths == steps) for name in ("chain", "final") if name in figures
                    }
                    if source == "one_rate" and pools and n:
                        own = {"chain": one_error_rate(pools.accuracy, n, steps)}
                    builder.add(CHAIN, cell, own, note, steps=steps, **keys)
            for n, chains in by_size.items():
                for step, figures in enumerate(_breaks(chains), 1):
                    builder.add(BREAKS, cell, figures, note, protocol=protocol, n=n, step=step)


def _observed(cell: Cell, chains: Chains) -> Figures:
    silent = (cell.replies.answer[chains.rows] == stats.ABSTAINS).mean(axis=1)
    unparsed = stats.item_means(chains.team, silent, len(chains.item))
    values = {"chain": chain_success(chains.right), "final": chains.final, "unparsed": unparsed}
    return {name: stats.share(chains.per_item(by_team)) for name, by_team in values.items()}


def _breaks(chains: Chains) -> Iterator[Figures]:
    """For each step: the share of all chains that first break there, and the share of those that reach it unbroken."""
    reached, broken = first_breaks(chains.right)
    for step in range(int((~np.isnan(chains.right[chains.keep[chains.item]])).sum(axis=1).max())):
        here = stats.share(chains.per_item(broken[:, step]))
        alive = chains.per_item(reached[:, step])
        yield {"first_break": here, "break_rate": stats.quotient(here, stats.share(alive), "fraction").where(alive > 0)}


def _predictions(pools: StepPools, observed: Mapping[int, Figures]) -> Iterator[tuple[str, int | None, Figures]]:
    """From replies that no observed team has, so every size tests them out of sample."""

    def chain(per_pool: np.ndarray) -> stats.Statistic:
        return stats.share(chain_success(pools.by_step(per_pool)))

    top, accuracy = min(int(pools.sizes.min()), EXACT_UP_TO), pools.accuracy
    votes, passes = stats.exact_plurality(*pools.tally, top), stats.pass_at(pools.right, pools.sizes, top)
    for n in curve_sizes(top, observed):
        curves = {"predicted": chain(votes[:, n - 1]), "one_rate": one_error_rate(accuracy, n)}
        for source, curve in curves.items():
            figures = {"chain": curve} | ({"error": curve - observed[n]["chain"]} if n in observed else {})
            yield source, n, figures | ({"potential": chain(passes[:, n - 1])} if source == "predicted" else {})
    lengths = np.where(np.isnan(accuracy[:, 0]), np.nan, pools.present.sum(axis=1))
    per_step = stats.quotient(stats.mean(np.nansum(accuracy, axis=1)), stats.mean(lengths), "fraction")
    limit = chain(stats.modal_limit(*pools.tally))
    small = (pools.by_step(pools.sizes.astype(float)) < LARGE_POOL).any(axis=1)
    small_pools = stats.share(small).where(limit.present)
    yield "predicted", None, {"chain_limit": limit, "small_pools": small_pools, "step_accuracy": per_step}
