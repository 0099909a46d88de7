"""What a cell's round-1 pools say about the model: its accuracy, its ceiling and what sets that ceiling."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.members import as_point
from steinerscale.analysis.cell.pool import LARGE_POOL, Pool, subset_means
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent, pick
from steinerscale.analysis.tables.health import rates
from steinerscale.analysis.tables.scaling import SUBSET_SCALING
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.registry import TASK_TYPES
from steinerscale.stats.arrays import Bools, ratio

_POOLS = "two or more estimates per item from one model, on a compensatory task"
SUMMARY = Table("summary", CELL, "a complete round-1 team", averaged=True)
SUBSET_SUMMARY = Table("subset_summary", (*CELL, "subset"), SUBSET_SCALING.needs, averaged=True)
CLIPPING = Table("clipping", (*CELL, "clip", "n"), _POOLS, averaged=True)
ITEM_BIASES = Table(
    "item_biases", (*CELL, "item"), _POOLS, ("bias", "unclipped_bias", "dispersion", "estimates", "label_clean")
)
SHARED_COVERAGE = Table("shared_coverage", (*CELL, "n"), "a task of kind list")
UNMATCHED = Table(
    "unmatched_answers",
    (*CELL, "item", "answer"),
    "answers that match nothing, on a task of kind list that is not private",
    title="The commonest answers that score nothing",
    caption="In round 1. To accept one, add it to its item's aliases and run the study again, which only regrades.",
    show=(Column("replies", "Replies", "count"),),
)

_CLIPS = (2.0, 3.0, 5.0, 10.0, np.inf)
_MOST_UNMATCHED_IN_A_CELL = 500


@ANALYSES.register
class SummaryAnalysis(Analysis):
    name = "summary"
    tables = (SUMMARY, SUBSET_SUMMARY, CLIPPING, ITEM_BIASES)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        if not (replies := cell.first_replies):
            return
        builder.add(SUMMARY, cell, _summary(cell, replies, cell.task.selected) | rates(cell, FIRST))
        for subset, keep in cell.task.proper_subsets(cell.items).items():
            builder.add(SUBSET_SUMMARY, cell, _summary(cell, replies, keep), subset=subset)
        if cell.task.type.error and cell.pool and (cell.pool.sizes - cell.pool.abstentions).max() > 1:
            _add_clipping(cell, cell.pool, builder)
            _add_item_biases(cell, cell.pool, builder)


def _summary(cell: Cell, replies: Pool, keep: Bools) -> Metrics:
    keep, task, theory = keep & (replies.sizes > 0), cell.task, cell.task.type.theory
    alone = {"accuracy": replies.accuracy}
    if cell.task.type.error:
        scores = stats.error_scores(replies.error, task.options.clip)
        alone |= {name: replies.means(scores[name]) for name in ("mae", "mse", "fp_score")}
    if replies.partial_credit:
        alone["full_credit"] = replies.means(replies.credit == 1)
    metrics: Metrics = {name: mean.where(keep) for name, mean in as_point(alone, task.type).items()}
    if cell.no_pool or replies.sizes[keep].max() < 2:
        reason = cell.no_pool or "it needs two or more replies per item"
        return metrics | dict.fromkeys((*theory.ceilings, "icc") if theory else (), absent(reason))
    with TASK_TYPES.blame(task.type.name):
        metrics |= task.type.summary_metrics(replies, keep, task)
    if theory:
        metrics["icc"] = icc = theory.icc(replies, keep, task)
        limit = icc.through(lambda rho: ratio(1, np.maximum(rho, 0)), (1, np.inf))
        metrics["n_eff_limit"] = replace(limit, undefined="undefined unless the ICC is above 0")
    best = np.zeros(task.items)
    np.maximum.at(best, replies.item, replies.credit.astype(float))
    return metrics | {
        "pool_pass": stats.share(best).where(keep),
        "small_pools": stats.Estimate(float((replies.sizes[keep] < LARGE_POOL).mean()), items=int(keep.sum())),
        "pool_size": stats.Estimate(float(replies.sizes[keep].mean()), items=int(keep.sum())),
    }


def _add_clipping(cell: Cell, pool: Pool, builder: TableBuilder) -> None:
    ((n, members),) = pool.drawn_teams([cell.largest_pooled], cell.seed("subsets"))
    team_error = stats.geometric_mean(pool.error[members])
    for clip in sorted({*_CLIPS, cell.task.options.clip}):
        parts = pool.decompose(clip)
        metrics = {"bias_share": parts.bias_share(), "rms_bias": parts.rms_bias()}
        metrics |= {"dispersion": stats.mean(pool.dispersion(clip), "positive"), "icc": parts.icc()}
        if n > 1:
            one, many = stats.error_scores(pool.error, clip), stats.error_scores(team_error, clip)
            for name in ("mae", "mse"):
                metrics[name] = stats.mean(subset_means(many[name], cell.items), "positive")
                metrics[f"{name}_reduction"] = stats.reduction(metrics[name], stats.mean(pool.means(one[name])))
        builder.add(CLIPPING, cell, metrics, clip=clip, n=n)


def _add_item_biases(cell: Cell, pool: Pool, builder: TableBuilder) -> None:
    task = cell.task
    parts = pool.decompose(task.options.clip)
    columns: dict[str, Any] = {"item": task.labels, "bias": parts.bias, "unclipped_bias": pool.means(pool.error)}
    columns |= {"dispersion": pool.dispersion(task.options.clip), "estimates": parts.estimates}
    if "label_clean" in task.subsets:
        columns["label_clean"] = task.subsets["label_clean"].tolist()
    for item in np.flatnonzero(parts.estimates):
        builder.record(ITEM_BIASES, **cell.keys, **{name: values[item] for name, values in columns.items()})


@ANALYSES.register
class ListAnalysis(Analysis):
    """For lists: the commonest answers that match nothing, and round 1 of all teams on the items that they share."""

    name = "lists"
    tables = (SHARED_COVERAGE, UNMATCHED)
    task_types = ("additive",)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        task, pool = cell.task, cell.first_replies
        if not pool or task.private:
            return
        counts: Counter[tuple[str, str]] = Counter()
        for (item, code), replies in Counter(zip(pool.item.tolist(), pool.answer.tolist(), strict=True)).items():
            if code != stats.ABSTAINS:
                scoring = scoring_answers(task.by_id[task.ids[item]].reference)
                for answer in scoring.split(cell.replies.answer_texts[code])[1]:
                    counts[task.labels[item], answer] += replies
        commonest = sorted(counts, key=lambda key: (-counts[key], key))
        for label, answer in commonest[:_MOST_UNMATCHED_IN_A_CELL]:
            replies = counts[label, answer]
            builder.add(UNMATCHED, cell, {"replies": stats.Estimate(replies, items=1)}, item=label, answer=answer)

    def add_task(self, cells: Collection[Cell], builder: TableBuilder) -> None:
        for simulated in (False, True):
            curves = {cell: cell.pooled if cell.pool else cell.first for cell in cells if cell.simulated == simulated}
            curves = {cell: curve for cell, curve in curves.items() if curve.ways}
            shared = np.logical_and.reduce([curve.items for curve in curves.values()])
            if not shared.any():
                continue
            for cell, curve in curves.items():
                for way in curve.ways.values():
                    metrics = pick(way.on(shared).point, ("coverage", "ideal_coverage", "process_loss", "unmatched"))
                    builder.add_way(SHARED_COVERAGE, way, metrics)
                if cell.pool and cell.largest_pooled > 1:
                    builder.add(SHARED_COVERAGE, cell, cell.task.type.summary_metrics(cell.pool, shared, cell.task))
