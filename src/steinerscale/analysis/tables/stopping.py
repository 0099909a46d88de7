"""Stopping sooner, in a debate once the team agrees and in a vote once it is decided: what is saved, and what lost."""

from dataclasses import replace

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import Stage
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.analysis.ways import Way, pair
from steinerscale.settings import ProtocolSetting
from steinerscale.stats.arrays import Bools, Credits, Floats, Ints
from steinerscale.stats.weighted_voting import stop_early

DEBATE_STOPPING = Table(
    "debate_stopping",
    (*CELL, "protocol", "source", "n"),
    "teams of two or more under `debate` or `until_agreed`",
    title="Stopping a debate once the team agrees",
    caption="Against the whole debate of the same teams. A replayed debate stops when the team is unanimous.",
    show=(
        Column("accuracy", "Accuracy", "share"),
        Column("gain", "Change", "points"),
        Column("stopped", "Teams that stop", "share"),
        Column("tokens_saved", "Tokens saved", "share"),
    ),
)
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
"""How many members are asked in all the orders together. The mean over orders is then good to a fifth of a point."""


@ANALYSES.register
class DebateStoppingAnalysis(Analysis):
    name = "debate_stopping"
    tables = (DEBATE_STOPPING,)
    task_types = ("disjunctive", "compensatory")

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for stage in cell.last_rounds:
            protocol, curve = cell.protocol(stage.protocol), cell.rounds[stage]
            if not (protocol and protocol.is_debate):
                continue
            before = [earlier for earlier, role in cell.turns_to(stage, "member")[:-1] if role == "member"]
            for n, way in curve.ways.items():
                if n == 1 or not all(n in cell.as_run.get(earlier, ()) for earlier in before):
                    continue
                if protocol.meaning.stops_on_agreement:
                    source, metrics = "observed", _as_run(way, _whole_debate(cell, stage, protocol, n))
                else:
                    source, metrics = "replayed", _replayed(way, [cell.as_run[earlier][n] for earlier in before])
                builder.add_way(DEBATE_STOPPING, way, metrics, curve.note, source=source)


def _whole_debate(cell: Cell, stage: Stage, stopping: ProtocolSetting, n: int) -> Way | None:
    """The debate that differs from this one in nothing but the stopping."""
    for other in cell.last_rounds:
        debate = cell.protocol(other.protocol)
        if not (debate and debate.is_debate and other.round == stage.round) or debate.meaning.stops_on_agreement:
            continue
        if debate.template == stopping.template and debate.options.items() <= stopping.options.items():
            return cell.rounds[other].ways.get(n)
    return None


def _replayed(debate: Way, earlier_rounds: list[Way]) -> Metrics:
    """A debate that stops is the beginning of one that goes on, so the log holds exactly what it would have done."""
    whole, *earlier_rounds = pair(debate, *earlier_rounds)
    cell, metric = whole.cell, whole.cell.task.score
    kept, _ = cell.turns.teams[whole.stage][whole.n].matching(whole.run_teams)
    score, amounts, stopped = whole.scores[metric], whole.cost.amounts, np.zeros(len(whole.run_teams.item), bool)
    for earlier in earlier_rounds:
        stops = ~stopped & (earlier.scores["unanimous"] == 1)
        # A team cannot know that it will stop, so it has written all that the next round would have quoted.
        so_far = cell.meter.of_teams(whole.stage, "member", whole.n, until=earlier.stage.round).amounts[:, kept]
        score, amounts = np.where(stops, earlier.scores[metric], score), np.where(stops, so_far, amounts)
        stopped |= stops
    return _stopping_metrics(
        replace(whole, scores={metric: score}, cost=replace(whole.cost, amounts=amounts)), stopped, whole
    )


def _as_run(way: Way, whole: Way | None) -> Metrics:
    if whole:
        way, whole = pair(way, whole)
    return _stopping_metrics(
        way, way.cell.replies.carried_over[way.run_teams.rows[:, 0]], whole
    )  # A team stops as one.


def _stopping_metrics(way: Way, stopped: Bools, whole: Way | None) -> Metrics:
    tokens = stats.mean(way.item_costs(way.token_unit), "positive")
    metrics: Metrics = {
        "accuracy": way.score,
        "stopped": stats.share(way.per_item(stopped)),
        "tokens": tokens,
    }
    if whole is None:
        return metrics | dict.fromkeys(("gain", "tokens_saved"), absent("it needs a `debate` with the same settings"))
    every_round = stats.mean(whole.item_costs(way.token_unit), "positive")
    saved = stats.reduction(tokens, every_round)
    return metrics | {"baseline": whole.score, "gain": way.score - whole.score, "tokens_saved": saved}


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
            metrics: Metrics = {
                "accuracy": accuracy,
                "baseline": whole.score,
                "gain": accuracy - whole.score,
                "samples": stats.mean(per_item(stop.samples), "positive"),
                "tokens": whole.token_count(per_item(spent[every_order, stop.samples - 1])),
                "baseline_tokens": whole.token_count(per_item(spent[:, -1])),
            }
            if rule == "certain":
                metrics["gain"] = stats.Estimate(0.0, 0.0, 0.0, int(whole.items.sum()))
            builder.add(EARLY_STOPPING, cell, metrics, cell.first.note, rule=rule, n=n)


def _by_reply(way: Way) -> tuple[Ints, Credits, Floats]:
    """(teams, members): each answer as a code within its team, its credit and its tokens.

    Members are sorted by these, since the order of an import's agents follows its rows and the names of its models.
    """
    replies, rows = way.cell.replies, way.run_teams.rows
    keys = np.append(replies.answer_keys, stats.ABSTAINS)[replies.answer[rows]]
    columns = way.cell.meter.tokens_of_replies(rows, way.token_unit), replies.credit[rows], keys
    order = np.lexsort(columns)
    tokens, credit, keys = (np.take_along_axis(column, order, axis=1) for column in columns)
    codes = (np.diff(keys, axis=1, prepend=stats.ABSTAINS) != 0).cumsum(axis=1) - 1
    return codes, credit, tokens
