"""How much of the process loss other ways of reaching a team's answer recover.

`selectors` has each judge and aggregator on all of its own teams. `discretionary`, for Steiner's task of that name, has
them and the last rounds of debates on the teams that all share.
"""

from collections.abc import Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST, NOBODY_ASKED
from steinerscale.analysis.cell.selected import Selected
from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import MetricValue, TableBuilder, absent
from steinerscale.analysis.ways import JUDGE, Way, cost_notes, join_notes, pair, side_by_side
from steinerscale.stats.intervals import ratio_interval

SELECTORS = Table(
    "selectors",
    (*CELL, "selector", "verifier", "protocol", "n", "source"),
    "`verifiers` or `judges` in the study, log-probabilities (`logprobs: true`), an imported `score` column "
    "or a plugin's aggregator",
)
DISCRETIONARY = Table(
    "discretionary",
    (*CELL, "rule", "verifier", "protocol", "round", "n"),
    "a rule beside the plain vote: later rounds, a judge, a verifier, log-probabilities or imported scores",
)

_LEAST_LOSS = 0.01

Figures = dict[str, MetricValue]


@ANALYSES.register
class SelectorsAnalysis(Analysis):
    name = "selectors"
    tables = (SELECTORS, DISCRETIONARY)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        _add_aggregators(cell, builder)
        for verdicts in cell.judged:
            _add_judge(verdicts, builder)
        if cell.task.type.theory:
            _add_rules_side_by_side(cell, builder)


def _add_aggregators(cell: Cell, builder: TableBuilder) -> None:
    found, refused = cell.selections
    for (way, _), figures in zip(found, _figures(cell.task, found), strict=True):
        note = join_notes(cell.first.note, way.note) if way.source == "observed" else way.note
        keys = {name: way.keys[name] for name in ("selector", "verifier", "n")}
        builder.add(SELECTORS, cell, figures, note, source=way.source, **keys)
    for (name, verifier), reason in refused.items():
        figures = {"accuracy": absent(f"left out, because {reason}")}
        builder.add(SELECTORS, cell, figures, selector=name, verifier=verifier)


def _add_judge(verdicts: Way, builder: TableBuilder) -> None:
    cell, stage, n = verdicts.cell, verdicts.stage, verdicts.n
    every_team = cell.as_run[FIRST][n]
    way, plain = pair(verdicts, every_team)
    if not way.items.any():
        return
    (figures,) = _figures(cell.task, [Selected(way, plain)])
    rows = cell.turns.judges[stage][n].shared_with(way.team_ids).rows[:, 0]
    unparsed = np.where(cell.replies.carried_over[rows], np.nan, cell.replies.answer[rows] == stats.ABSTAINS)
    figures["unparsed"] = absent(NOBODY_ASKED) if np.isnan(unparsed).all() else stats.share(way.per_item(unparsed))
    label, protocol = stage.protocol, cell.protocol(stage.protocol)
    if stage.round > 2 and not (protocol and protocol.follows):
        label = f"{label},after={stage.round - 1}"
    teams = len(every_team.team_ids.item)
    note = f"leaves out {teams - len(rows):,} of {teams:,} teams, which have no verdict" if teams > len(rows) else None
    builder.add(SELECTORS, cell, figures, note, selector=JUDGE, protocol=label, n=n, source="observed")


def _add_rules_side_by_side(cell: Cell, builder: TableBuilder) -> None:
    rules = [way for way, _ in cell.selections.found if way.source == "observed"]
    rules += [way for stage in cell.last_rounds for way in cell.as_run[stage].values()]
    rules = [way for way in (*rules, *cell.judged) if way.n in cell.first.ways]
    if not rules:
        return
    listed = dict(enumerate(way.on(cell.first.items) for way in (*cell.first.ways.values(), *rules)))
    shared = side_by_side(listed, cell.items, "so that every rule is over the same")
    for plain in (way for way in shared.ways.values() if way.stage == FIRST and not way.selector):
        ways = [way for way in shared.ways.values() if way.n == plain.n]
        for way, figures in zip(ways, _figures(cell.task, [Selected(way, plain) for way in ways]), strict=True):
            if way is plain:
                figures["gain"] = zero = stats.Estimate(0.0, 0.0, 0.0, int(plain.items.sum()))
                if figures["recovered"].value == 0:
                    figures["recovered"] = zero
            keys = {
                "rule": way.selector or "vote",
                "verifier": way.keys["verifier"],
                "n": way.n,
                **way.stage._asdict(),
            }
            builder.add(DISCRETIONARY, cell, figures, shared.note, **keys)
        best = stats.crossfit_best([way.score for way in ways], cell.task.seed("folds")) if ways[1:] else plain.score
        (of_best,) = recovery(cell.task, [(best, plain.score, plain.point["pass"])])
        builder.add(DISCRETIONARY, cell, of_best, shared.note, rule="best", n=plain.n)


def _figures(task: Task, selected: Sequence[Selected]) -> list[Figures]:
    """What each way scores and costs beside the plain rule."""
    found = recovery(task, [(way.score, plain.score, plain.point["pass"]) for way, plain in selected])
    for figures, (way, plain) in zip(found, selected, strict=True):
        tokens = way.item_costs(way.token_unit)
        counts = {"tokens": way.token_count(tokens), "extra_tokens": absent("the scorer's tokens are not in the log")}
        if way.cost.whole:
            counts["extra_tokens"] = way.token_count(tokens - plain.item_costs(way.token_unit))
        notes = join_notes(*cost_notes([way], way.token_unit)) if way.verifier else None
        figures |= {name: count._replace(note=notes or count.note) for name, count in counts.items()}
    return found


def recovery(task: Task, shares: Sequence[Sequence[stats.Statistic]]) -> list[Figures]:
    """The figures of each set of teams, from their score under a rule, under the plain one, and of their best member.

    `recovered` takes its interval from that of `gain`, so that the two cannot disagree.
    """
    gains = task.estimate([accuracy - baseline for accuracy, baseline, _ in shares])
    losses = task.estimate([best_member - baseline for _, baseline, best_member in shares])
    found: list[Figures] = []
    for (accuracy, baseline, best_member), gain, loss in zip(shares, gains, losses, strict=True):
        recovered = absent("no loss to speak of: pass is less than a point above the baseline")
        if loss.value >= _LEAST_LOSS - 1e-12:
            # A rule that was chosen from the data is held fixed for the correlation.
            correlation = _correlation((accuracy.smooth or accuracy) - baseline, best_member - baseline)
            recovered = ratio_interval(gain, loss, correlation)
        found.append(
            {"accuracy": accuracy, "baseline": baseline, "pass": best_member, "gain": gain, "recovered": recovered}
        )
    return found


def _correlation(first: stats.Statistic, second: stats.Statistic) -> float:
    """Of two means' values over the items, or 0 if either never varies."""
    ours, theirs = (mean.columns[0][mean.present] - mean.value for mean in (first, second))
    spread = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    return float(ours @ theirs) / spread if spread else 0
