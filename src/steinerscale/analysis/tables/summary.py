"""What a cell's round-1 pools say about the model: its accuracy, its ceiling and what sets that ceiling."""

from dataclasses import replace

import numpy as np

from steinerscale import stats
from steinerscale.analysis.categories import proper_subsets
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.pool import Pool, spread
from steinerscale.analysis.cell.pooled_curves import drawn_teams
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.cell.team_metrics import as_point
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import MetricValue, TableBuilder, absent, pick
from steinerscale.analysis.tables.health import rates
from steinerscale.analysis.tables.scaling import SUBSET_SCALING
from steinerscale.analysis.task_types.compensatory import bias_and_noise
from steinerscale.registry import TASK_TYPES
from steinerscale.stats.arrays import Bools, mean_present, ratio

_POOLS = "two or more estimates per item from one model, on a compensatory task"
SUMMARY = Table("summary", CELL, "a complete round-1 team", averaged=True)
SUBSET_SUMMARY = Table("subset_summary", (*CELL, "subset"), SUBSET_SCALING.needs, averaged=True)
CLIPPING = Table("clipping", (*CELL, "clip", "n"), _POOLS, averaged=True)
ITEM_BIASES = Table(
    "item_biases", (*CELL, "item"), _POOLS, ("bias", "unclipped_bias", "dispersion", "estimates", "label_clean")
)

LARGE_POOL = 20
"""A smaller pool, taken as one team, can score far from what more agents would."""

_CLIPS = (2.0, 3.0, 5.0, 10.0, np.inf)


@ANALYSES.register
class SummaryAnalysis(Analysis):
    name = "summary"
    tables = (SUMMARY, SUBSET_SUMMARY, CLIPPING, ITEM_BIASES)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        if not (replies := cell.first_replies):
            return
        builder.add(SUMMARY, cell, _summary(cell, replies, cell.task.selected) | rates(cell, FIRST))
        for subset, keep in proper_subsets(cell.task, cell.items).items():
            builder.add(SUBSET_SUMMARY, cell, _summary(cell, replies, keep), subset=subset)
        if cell.task.type.error and cell.pool and (cell.pool.sizes - cell.pool.abstentions).max() > 1:
            _add_clipping(cell, cell.pool, builder)
            _add_item_biases(cell, cell.pool, builder)


def _summary(cell: Cell, replies: Pool, keep: Bools) -> dict[str, MetricValue]:
    keep, task, theory = keep & (replies.sizes > 0), cell.task, cell.task.type.theory
    alone = {"accuracy": replies.accuracy}
    if cell.task.type.error:
        scores = stats.error_scores(replies.error, task.options.clip)
        alone |= {name: replies.means(scores[name]) for name in ("mae", "mse", "fp_score")}
    if replies.partial_credit:
        alone["full_credit"] = replies.means(replies.credit == 1)
    figures: dict[str, MetricValue] = {name: mean.where(keep) for name, mean in as_point(alone, task.type).items()}
    if cell.no_pool or replies.sizes[keep].max() < 2:
        reason = cell.no_pool or "it needs two or more replies per item"
        return figures | dict.fromkeys((*theory.ceilings, "icc") if theory else (), absent(reason))
    with TASK_TYPES.blame(task.type.name):
        figures |= task.type.summary_metrics(replies, keep, task)
    if theory:
        figures["icc"] = icc = theory.icc(replies, keep, task)
        limit = icc.through(lambda rho: ratio(1, np.maximum(rho, 0)), (1, np.inf))
        figures["n_eff_limit"] = replace(limit, undefined="undefined unless the ICC is above 0")
    best = np.zeros(task.items)
    np.maximum.at(best, replies.item, replies.credit.astype(float))
    return figures | {
        "pool_pass": stats.share(best).where(keep),
        "small_pools": stats.Estimate(float((replies.sizes[keep] < LARGE_POOL).mean()), items=int(keep.sum())),
        "pool_size": stats.Estimate(float(replies.sizes[keep].mean()), items=int(keep.sum())),
    }


def _add_clipping(cell: Cell, pool: Pool, builder: TableBuilder) -> None:
    n, keep = cell.pooled_extent
    ((_, members),) = drawn_teams(pool, [n], keep, cell.seed("subsets"))
    team_error = stats.geometric_mean(pool.error[members])
    for clip in sorted({*_CLIPS, cell.task.options.clip}):
        parts = pool.decompose(clip)
        figures = pick(bias_and_noise(parts), ("bias_share", "rms_bias"))
        figures |= {"dispersion": stats.mean(pool.dispersion(clip), "positive"), "icc": parts.icc()}
        one, many = stats.error_scores(pool.error, clip), stats.error_scores(team_error, clip)
        for name in ("mae", "mse") if n > 1 else ():
            figures[name] = stats.mean(spread(mean_present(many[name]), keep), "positive")
            figures[f"{name}_reduction"] = stats.reduction(figures[name], stats.mean(pool.means(one[name])))
        builder.add(CLIPPING, cell, figures, clip=clip, n=n)


def _add_item_biases(cell: Cell, pool: Pool, builder: TableBuilder) -> None:
    task = cell.task
    parts, unclipped = pool.decompose(task.options.clip), pool.means(pool.error)
    dispersion, clean = pool.dispersion(task.options.clip), task.subsets.get("label_clean")
    for item in np.flatnonzero(parts.estimates):
        builder.record(
            ITEM_BIASES,
            task=task.name,
            team=cell.team.label,
            condition=cell.condition.label,
            item=task.labels[item],
            bias=parts.bias[item],
            unclipped_bias=unclipped[item],
            dispersion=dispersion[item],
            estimates=parts.estimates[item],
            label_clean=None if clean is None else bool(clean[item]),
            simulated=cell.simulated,
        )
