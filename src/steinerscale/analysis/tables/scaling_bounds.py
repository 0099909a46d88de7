"""Round-1 curves over all items where some lack replies: a lower and an upper bound in place of each point."""

from collections.abc import Iterator

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import Pool
from steinerscale.analysis.cell.pooled_curves import EXACT_UP_TO, pooled_scores
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.cell.team_metrics import Point
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.ways import enough_left
from steinerscale.stats.arrays import Floats, Ints
from steinerscale.stats.missing import worst_and_best_tallies

SCALING_BOUNDS = Table("scaling_bounds", (*CELL, "n", "bound"), "items with fewer round-1 replies than most")

_SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 50, 100)


@ANALYSES.register
class ScalingBoundsAnalysis(Analysis):
    name = "scaling_bounds"
    tables = (SCALING_BOUNDS,)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        bounds = _of_pools(cell, cell.pool) if cell.pool else _of_mixed_teams(cell)
        for n, lower, upper, note in bounds:
            builder.add(SCALING_BOUNDS, cell, lower, note, n=n, bound="lower")
            builder.add(SCALING_BOUNDS, cell, upper, note, n=n, bound="upper")


def _of_pools(cell: Cell, pool: Pool) -> Iterator[tuple[int, Point, Point, str]]:
    """The pooled curve up to the median pool, had the short pools been filled in the worst and in the best way."""
    exact_up_to, keep = cell.pooled_extent
    top = min(cell.wanted_size, EXACT_UP_TO, int(np.quantile(pool.sizes[keep], 0.5, method="higher")))
    if top <= exact_up_to and not cell.pool_size_link:
        return
    # Where replies are not lost at random, those at hand may be unlike the lost ones even within an item.
    full = int(pool.sizes.max()) if cell.pool_size_link else top
    missing = np.where(keep, np.maximum(full - pool.sizes, 0), 0)
    sizes = sorted(n for n in {*_SIZES, exact_up_to, top} if n <= top)
    note = f"{(missing > 0).sum():,} of {keep.sum():,} items have fewer than {full:,} replies"
    ends = {}
    if pool.partial_credit or cell.task.score != "plurality":
        ends = _widest_bounds(cell, pool, missing, sizes)
    if not pool.partial_credit:
        rights = pool.credit_sums, pool.credit_sums + missing
        ends["pass"] = [stats.pass_at(right, pool.sizes + missing, top) for right in rights]
    if cell.task.score not in ends:
        ends[cell.task.score] = [
            stats.exact_plurality(*tally, top) for tally in worst_and_best_tallies(pool.tally(), missing)
        ]
    for n in sizes:
        lower, upper = (
            {name: stats.share(ends[name][end][:, n - 1]) for name in ("pass", cell.task.score)} for end in (0, 1)
        )
        yield n, lower, upper, note


def _widest_bounds(cell: Cell, pool: Pool, missing: Ints, sizes: list[int]) -> dict[str, list[Floats]]:
    """Bounds, as (items, N), in which a team with an unknown reply may score anything, as a geometric mean can."""
    known = stats.all_correct(pool.sizes, pool.sizes + missing, sizes[-1])
    scores = {name: np.zeros(known.shape) for name in ("pass", cell.task.score)}
    for n in sizes:
        large_enough = pool.only(pool.sizes[pool.item] >= n)
        found = pooled_scores(large_enough, [n], cell.task, cell.seed("bounds")).by_size[n]
        for name, values in scores.items():
            values[:, n - 1] = np.nan_to_num(found[name])
    return {name: [known * values, known * values + 1 - known] for name, values in scores.items()}


def _of_mixed_teams(cell: Cell) -> Iterator[tuple[int, Point, Point, str]]:
    """The teams as they were run, with a miss or a hit for each item that has no complete one."""
    if not (cell.first.items_left_out or cell.first.left_out):
        return
    for n, way in cell.as_run[FIRST].items():
        known = {name: way.point[name].columns[0] for name in ("pass", cell.task.score)}
        lacking, total = cell.items & ~way.items, cell.items.sum()
        if enough_left(way.items, cell.items):
            lower, upper = (
                {name: stats.share(np.where(lacking, score, values)) for name, values in known.items()}
                for score in (0, 1)
            )
            yield n, lower, upper, f"{lacking.sum():,} of {total:,} items have no complete team of {n:,}"
