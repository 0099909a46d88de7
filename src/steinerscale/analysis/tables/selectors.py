"""How much of the process loss other ways of reaching a team's answer recover.

`selectors` has each judge and aggregator on all of its own teams. `discretionary`, for Steiner's task of that name, has
them and the last rounds of debates on the teams that all share. `_against_plain_rule` gives the rows of both.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST, NOBODY_ASKED
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.analysis.ways import Way, cost_notes, join_notes, pair, side_by_side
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


@ANALYSES.register
class SelectorsAnalysis(Analysis):
    name = "selectors"
    tables = (SELECTORS, DISCRETIONARY)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        for way, metrics in _against_plain_rule(cell.task, cell.selections.ways).items():
            note = join_notes(cell.first.note, way.note) if way.teams else way.note
            builder.add_way(SELECTORS, way, metrics, note)
        for (name, verifier), reason in cell.selections.refused.items():
            metrics = {"accuracy": absent(f"left out, because {reason}")}
            builder.add(SELECTORS, cell, metrics, selector=name, verifier=verifier)
        for verdicts in cell.judged:
            _add_judge(verdicts, builder)
        if cell.task.type.theory:
            _add_rules_side_by_side(cell, builder)


def _add_judge(verdicts: Way, builder: TableBuilder) -> None:
    cell, stage = verdicts.cell, verdicts.stage
    every_team = cell.as_run[FIRST][verdicts.n]
    way, plain = pair(verdicts, every_team)
    if not way.items.any():
        return
    metrics, rows = _against_plain_rule(cell.task, {way: plain})[way], way.run_teams.rows[:, 0]
    unparsed = np.where(cell.replies.carried_over[rows], np.nan, cell.replies.answer[rows] == stats.ABSTAINS)
    metrics["unparsed"] = absent(NOBODY_ASKED) if np.isnan(unparsed).all() else stats.share(way.per_item(unparsed))
    label, protocol = stage.protocol, cell.protocol(stage.protocol)
    if stage.round > 2 and not (protocol and protocol.follows):
        label = f"{label},after={stage.round - 1}"
    teams = len(every_team.run_teams.item)
    note = f"leaves out {teams - len(rows):,} of {teams:,} teams, which have no verdict" if teams > len(rows) else None
    builder.add_way(SELECTORS, way, metrics, note, protocol=label)


def _add_rules_side_by_side(cell: Cell, builder: TableBuilder) -> None:
    rules = [way for way in cell.selections.ways if way.teams]
    rules += [way for stage in cell.last_rounds for way in cell.as_run[stage].values()]
    rules = [way for way in (*rules, *cell.judged) if way.n in cell.first.ways]
    if not rules:
        return
    listed = {way: way.on(cell.first.items) for way in (*cell.first.ways.values(), *rules)}
    shared = side_by_side(listed, cell.items, "so that every rule is over the same")
    for plain in (way for way in shared.ways.values() if way.stage == FIRST and not way.selector):
        ways = [way for way in shared.ways.values() if way.n == plain.n]
        for way, metrics in _against_plain_rule(cell.task, dict.fromkeys(ways, plain)).items():
            if way is plain:
                metrics["gain"] = zero = stats.Estimate(0.0, 0.0, 0.0, int(plain.items.sum()))
                if metrics["recovered"].value == 0:
                    metrics["recovered"] = zero
            builder.add_way(DISCRETIONARY, way, metrics, shared.note, rule=way.selector or "vote")
        best = stats.crossfit_best([way.score for way in ways], cell.task.seed("folds")) if ways[1:] else plain.score
        (of_best,) = recovery(cell.task, [(best, plain.score, plain.point["pass"])])
        builder.add(DISCRETIONARY, cell, of_best, shared.note, rule="best", n=plain.n)


def _against_plain_rule(task: AnalyzedTask, plain_of: Mapping[Way, Way]) -> dict[Way, Metrics]:
    """What each way scores and costs, beside the plain rule on the same teams."""
    found = recovery(task, [(way.score, plain.score, plain.point["pass"]) for way, plain in plain_of.items()])
    for metrics, (way, plain) in zip(found, plain_of.items(), strict=True):
        tokens = way.item_costs(way.token_unit)
        counts = {"tokens": way.token_count(tokens), "extra_tokens": absent("the scorer's tokens are not in the log")}
        if way.cost.whole:
            counts["extra_tokens"] = way.token_count(tokens - plain.item_costs(way.token_unit))
        notes = join_notes(*cost_notes([way], way.token_unit)) if way.verifier else None
        metrics |= {name: count._replace(note=notes or count.note) for name, count in counts.items()}
    return dict(zip(plain_of, found, strict=True))


def recovery(task: AnalyzedTask, shares: Sequence[Sequence[stats.Statistic]]) -> list[Metrics]:
    """The metrics of each set of teams, from their score under a rule, under the plain one, and of their best member.

    `recovered` takes its interval from that of `gain`, so that the two cannot disagree.
    """
    gains = task.estimate([accuracy - baseline for accuracy, baseline, _ in shares])
    losses = task.estimate([best_member - baseline for _, baseline, best_member in shares])
    found: list[Metrics] = []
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
    """The correlation of two means' values over the items, or 0 if either never varies."""
    ours, theirs = (mean.columns[0][mean.present] - mean.value for mean in (first, second))
    spread = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    return float(ours @ theirs) / spread if spread else 0
