"""List tasks: teams side by side on the items that they share, and the commonest answers that match nothing."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import TableBuilder, pick
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.stats import ABSTAINS, Estimate

SHARED_COVERAGE = Table("shared_coverage", (*CELL, "n"), "a task of kind list")
UNMATCHED = Table(
    "unmatched_answers",
    (*CELL, "item", "answer"),
    "answers that match nothing, on a task of kind list that is not private",
    title="The commonest answers that score nothing",
    caption="In round 1. To accept one, add it to its item's aliases and run the study again, which only regrades.",
    show=(Column("replies", "Replies", "count"),),
)
_MOST_UNMATCHED = 500
"""For each cell."""


@ANALYSES.register
class ListAnalysis(Analysis):
    name = "lists"
    tables = (SHARED_COVERAGE, UNMATCHED)
    task_types = ("additive",)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        task, pool = cell.task, cell.first_replies
        if not pool or task.private:
            return
        counts: Counter[tuple[str, str]] = Counter()
        for (position, code), replies in Counter(zip(pool.item.tolist(), pool.answer.tolist(), strict=True)).items():
            if code != ABSTAINS:
                item = task.by_id[task.ids[position]]
                for answer in scoring_answers(item.reference).split(cell.replies.answer_texts[code])[1]:
                    counts[task.labels[position], answer] += replies
        for (label, answer), replies in sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[
            :_MOST_UNMATCHED
        ]:
            builder.add(UNMATCHED, cell, {"replies": Estimate(replies, items=1)}, item=label, answer=answer)

    def add_task(self, cells: Mapping[Cell, Any], builder: TableBuilder) -> None:
        """Round 1 of each cell: pooled or, for a mixed team, as run."""
        for simulated in (False, True):
            curves = {cell: cell.pooled if cell.pool else cell.first for cell in cells if cell.simulated == simulated}
            curves = {cell: curve for cell, curve in curves.items() if curve.points}
            shared = np.logical_and.reduce([curve.items for curve in curves.values()])
            if not shared.any():
                continue
            for cell, curve in curves.items():
                for n, way in curve.ways.items():
                    figures = pick(way.on(shared).point, ("coverage", "ideal_coverage", "process_loss", "unmatched"))
                    builder.add(SHARED_COVERAGE, cell, figures, n=n)
                if cell.pool and cell.pooled_extent[0] > 1:
                    builder.add(SHARED_COVERAGE, cell, cell.task.type.summary_metrics(cell.pool, shared, cell.task))
