"""Rules beside the plain vote: how much of the process loss they recover, or what they save.

`selectors` has each judge and aggregator on all of its own teams. `discretionary`, for Steiner's task of that name, has
them and the last rounds of debates on the teams that all share. `early_stopping` asks members only until the vote is
decided.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.replies import FIRST, NOBODY_ASKED
from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.results import CELL, Column, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.analysis.ways import Way, cost_notes, join_notes, pair, side_by_side
from steinerscale.stats.arrays import Credits, Floats, Ints
from steinerscale.stats.intervals import ratio_interval
from steinerscale.stats.weighted_voting import stop_early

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
        best = plain.score
        if len(ways) > 1:
            best = stats.crossfit_best([way.score for way in ways], cell.task.seed("folds"))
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
