"""Asking a team's members one at a time, and stopping once the vote is certain or has a lead."""

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import MetricValue, TableBuilder
from steinerscale.analysis.ways import Way
from steinerscale.stats.arrays import Credits, Floats, Ints
from steinerscale.stats.weighted_voting import stop_early

EARLY_STOPPING = Table(
    "early_stopping",
    (*CELL, "rule", "n"),
    "teams of three or more on a disjunctive task that has a vote",
    title="Early stopping",
    caption="The change is from the vote of all N.",
    show=(
        Column("accuracy", "Accuracy", "share"),
        Column("gain", "Change", "points"),
        Column("samples", "Samples", "amount"),
        Column("tokens", "Tokens per item", "count"),
    ),
)

_LEADS = {"certain": None, "lead_2": 2, "lead_3": 3, "lead_5": 5}
_MEMBERS_IN_ALL = 300_000
"""In all the orders together. The mean over orders is then good to about a fifth of a point."""


@ANALYSES.register
class EarlyStoppingAnalysis(Analysis):
    name = "early_stopping"
    tables = (EARLY_STOPPING,)
    task_types = ("disjunctive",)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        if (n := max(cell.first.ways, default=0)) < 3 or cell.vote_fault:
            return
        whole, leads = cell.first.ways[n], {rule: lead for rule, lead in _LEADS.items() if 2 * (lead or 0) <= n}
        answers, credit, tokens = _by_reply(whole)
        orders = int(np.clip(_MEMBERS_IN_ALL // answers.size, 4, 1000))
        team = np.repeat(np.arange(len(answers)), orders)
        random = np.random.default_rng(cell.task.seed("replay"))
        asked = n * team[:, None] + random.permuted(np.tile(np.arange(n), (len(team), 1)), axis=1)
        stops, spent = stop_early(answers.take(asked), list(leads.values())), tokens.take(asked).cumsum(axis=1)

        def per_item(by_order: np.ndarray) -> Floats:
            return whole.per_item(by_order.reshape(-1, orders).mean(axis=1))

        every_order = np.arange(len(team))
        for rule, stop in zip(leads, stops, strict=True):
            of_leader = credit.take(asked[every_order, stop.leader])
            accuracy = stats.share(per_item(np.where(stop.certain, whole.scores["plurality"][team], of_leader)))
            figures: dict[str, MetricValue] = {
                "accuracy": accuracy,
                "baseline": whole.score,
                "gain": accuracy - whole.score,
                "samples": stats.mean(per_item(stop.samples), "positive"),
                "tokens": whole.token_count(per_item(spent[every_order, stop.samples - 1])),
                "baseline_tokens": whole.token_count(per_item(spent[:, -1])),
            }
            if rule == "certain":
                figures["gain"] = stats.Estimate(0.0, 0.0, 0.0, int(whole.items.sum()))
            builder.add(EARLY_STOPPING, cell, figures, cell.first.note, rule=rule, n=n)


def _by_reply(way: Way) -> tuple[Ints, Credits, Floats]:
    """(teams, members): each answer as a code within its team, its credit and its tokens.

    Members are sorted by these, since the order of an import's agents follows its rows and the names of its models.
    """
    replies, rows = way.cell.replies, way.cell.turns.teams[FIRST][way.n].rows
    keys = np.append(replies.answer_keys, stats.ABSTAINS)[replies.answer[rows]]
    columns = way.cell.meter.tokens_of_replies(rows, way.token_unit), replies.credit[rows], keys
    order = np.lexsort(columns)
    tokens, credit, keys = (np.take_along_axis(column, order, axis=1) for column in columns)
    codes = (np.diff(keys, axis=1, prepend=stats.ABSTAINS) != 0).cumsum(axis=1) - 1
    return codes, credit, tokens
