"""Stopping a debate once the team agrees: the tokens saved and the accuracy lost."""

from dataclasses import replace

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import Stage
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import MetricValue, TableBuilder, absent
from steinerscale.analysis.ways import Way, pair
from steinerscale.settings import ProtocolSetting
from steinerscale.stats.arrays import Bools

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
                    source, figures = "observed", _as_run(way, _whole_debate(cell, stage, protocol, n))
                else:
                    source, figures = "replayed", _replayed(way, [cell.as_run[earlier][n] for earlier in before])
                builder.add(DEBATE_STOPPING, cell, figures, curve.note, protocol=stage.protocol, source=source, n=n)


def _whole_debate(cell: Cell, stage: Stage, stopping: ProtocolSetting, n: int) -> Way | None:
    """The debate that differs from this one in nothing but the stopping."""
    for other in cell.last_rounds:
        debate = cell.protocol(other.protocol)
        if not (debate and debate.is_debate and other.round == stage.round) or debate.meaning.stops_on_agreement:
            continue
        if debate.template == stopping.template and debate.options.items() <= stopping.options.items():
            return cell.rounds[other].ways.get(n)
    return None


def _replayed(debate: Way, earlier_rounds: list[Way]) -> dict[str, MetricValue]:
    """A debate that stops is the beginning of one that goes on, so the log holds exactly what it would have done."""
    whole, *earlier_rounds = pair(debate, *earlier_rounds)
    cell, metric = whole.cell, whole.cell.task.score
    kept, _ = cell.turns.teams[whole.stage][whole.n].matching(whole.team_ids)
    score, amounts, stopped = whole.scores[metric], whole.cost.amounts, np.zeros(len(whole.team_ids.item), bool)
    for earlier in earlier_rounds:
        stops = ~stopped & (earlier.scores["unanimous"] == 1)
        # A team cannot know that it will stop, so it has written all that the next round would have quoted.
        so_far = cell.meter.of_teams(whole.stage, "member", whole.n, until=earlier.stage.round).amounts[:, kept]
        score, amounts = np.where(stops, earlier.scores[metric], score), np.where(stops, so_far, amounts)
        stopped |= stops
    return _figures(replace(whole, scores={metric: score}, cost=replace(whole.cost, amounts=amounts)), stopped, whole)


def _as_run(way: Way, whole: Way | None) -> dict[str, MetricValue]:
    if whole:
        way, whole = pair(way, whole)
    first_members = way.cell.turns.of(way.stage, "member")[way.n].shared_with(way.team_ids).rows[:, 0]
    return _figures(way, way.cell.replies.carried_over[first_members], whole)  # A team stops as one.


def _figures(way: Way, stopped: Bools, whole: Way | None) -> dict[str, MetricValue]:
    tokens = stats.mean(way.item_costs(way.token_unit), "positive")
    figures: dict[str, MetricValue] = {
        "accuracy": way.score,
        "stopped": stats.share(way.per_item(stopped.astype(float))),
        "tokens": tokens,
    }
    if whole is None:
        return figures | dict.fromkeys(("gain", "tokens_saved"), absent("it needs a `debate` with the same settings"))
    every_round = stats.mean(whole.item_costs(way.token_unit), "positive")
    return figures | {
        "baseline": whole.score,
        "gain": way.score - whole.score,
        "tokens_saved": stats.reduction(tokens, every_round),
    }
