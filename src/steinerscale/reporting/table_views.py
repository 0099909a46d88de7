"""The views that are only tables. Each function selects one task's rows."""

from collections.abc import Iterator

import pandas as pd

from steinerscale.analysis.cell.pool import LARGE_POOL
from steinerscale.analysis.number_format import Unit
from steinerscale.analysis.results import Table
from steinerscale.analysis.scopes import MOST_SMALL_POOLS, Scope, where
from steinerscale.reporting.cautions import LIMITS, above_limit
from steinerscale.reporting.curve_views import (
    GAIN,
    MAE,
    MEAN_MEMBER,
    ONE_AGENT,
    SELECTOR_COLUMNS,
    largest_of_each,
    potential,
    score,
    smallest_and_largest,
)
from steinerscale.reporting.view import EVERY, Metric, View, at_largest, joined, select, table_rows

_MOST_UNMATCHED = 10
_BIAS_COLUMNS = (
    Metric("icc", "ICC", "number"),
    Metric("bias_share"),
    Metric("rms_bias", "RMS bias", "number"),
)


def as_declared(scope: Scope, table: Table) -> View:
    """A table that says itself what to `show`, as a plugin's does: all its rows under the featured condition."""
    condition = scope.condition if "condition" in table.keys else EVERY
    rows = select(scope, table.name, keep_models=True, condition=condition)
    if table.name == "unmatched_answers" and len(rows):
        rows = rows.sort_values("value", ascending=False, kind="stable").groupby("team").head(_MOST_UNMATCHED)
    keys = tuple(key for key in table.keys if key not in ("task", "condition")) or ("task",)
    columns = [Metric(*column) for column in table.show]
    return View(table.name, table.title or table.name, table.caption, rows, keys, columns)


def costs(scope: Scope) -> Iterator[View]:
    way = ("team", "condition", "protocol", "selector", "verifier")
    columns = [
        Metric("score"),
        Metric("vote_score", "vote of equal cost"),
        Metric("voters", "its voters", "amount"),
        GAIN,
    ]
    yield View(
        "equal_cost",
        "Each protocol against a vote of equal cost",
        "Each protocol's last round, against as many round-1 agents of the same model as its cost buys. A dash means "
        "that the log has no vote of that cost, so the gain is not measured.",
        at_largest(select(scope, "equal_cost"), "round", *way),
        ("team", "way", "n"),
        columns,
        unfolded=not scope.mean,
    )
    yield View(
        "equal_cost_teams",
        "Mixes and dearer agents against a vote of equal cost",
        "The vote is of as many round-1 agents of the other model as the cost buys. A dash means that the log has no "
        "vote of that cost.",
        at_largest(table_rows(scope, "equal_cost_teams", condition=EVERY), "round", *way),
        ("team", "condition", "way", "n", "baseline_team", "baseline"),
        columns,
    )
    yield View(
        "best_choice",
        "What to run at some budgets",
        "The choice is the cheapest way within the budget that is not shown to be worse than the highest score there. "
        "The vote is the strongest of the models' largest within the budget. Intervals are widened for the choosing.",
        select(scope, "best_choice", condition=EVERY),
        ("among", "budget", "choice", "spent", "vote"),
        [Metric("score"), Metric("vote_score", "the vote's"), GAIN],
    )


def revision(scope: Scope) -> Iterator[View]:
    yield View(
        "revision",
        "Revision over all team sizes",
        "Gains in the team's score over round 1. The peak over team sizes and the fall from it are cross-fitted.",
        at_largest(select(scope, "revision_summary", keep_models=True), "round", "team", "protocol"),
        ("team", "way"),
        [
            Metric("mean_gain", unit="points"),
            Metric("fewest_peers_gain", "fewest peers", "points"),
            Metric("most_peers_gain", "most peers", "points"),
            Metric("peak_crossfit", "peak"),
            Metric("fall_crossfit", "fall", "points"),
        ],
    )
    yield View(
        "controls",
        "Debate minus its controls",
        "Paired differences from the baseline, averaged over the team sizes above 1.",
        at_largest(select(scope, "controls", keep_models=True, n=None), "round", "team", "protocol"),
        ("team", "way", "baseline"),
        [score(scope)._replace(unit="points"), MEAN_MEMBER._replace(unit="points"), MAE._replace(unit="change")],
    )
    yield View(
        "discretionary",
        "Every rule on one scale",
        "The largest teams as they were run. The share of the process loss that a rule recovers is 0% for the plain "
        "vote or mean of round 1, and 100% for pass@N.",
        at_largest(select(scope, "discretionary"), "n", "team").rename(columns={"rule": "selector"}),
        ("team", "way", "n"),
        SELECTOR_COLUMNS,
    )


def mixes(scope: Scope) -> Iterator[View]:
    if len(drawn := table_rows(scope, "synthetic_mixes")):
        drawn = drawn.assign(team=drawn["team"] + " (drawn)")
    rows = largest_of_each(joined(table_rows(scope, "mixes", round=1), drawn), "team")
    targets: list[tuple[str, str, str, Unit, Unit]] = [
        ("", "score", scope.score, "share", "points"),
        ("_mae", "mean absolute error", "mae", "number", "change"),
    ]
    for suffix, what, target, unit, difference in targets:
        yield View(
            f"mixes{suffix}",
            f"Mixed teams' {what}",
            "Round 1, against the members alone or as teams of the same size.",
            where(rows, target=target),
            ("team", "n", "against"),
            [
                Metric("mix", "mix", unit),
                Metric("minus_mean_member", "minus mean member", difference),
                Metric("minus_best_member", "minus best member", difference),
            ],
        )
        yield View(
            f"mix_choice{suffix}",
            f"The best mix, by its {what}",
            "The best mix is scored on items that did not choose it. It is named as what to run only if it is shown to "
            "beat the best model.",
            select(scope, "mix_choice", criterion=target),
            ("n", "members", "best_single"),
            [Metric("mix", "best mix", unit), Metric("single", "model", unit), Metric("gain", "change", difference)],
        )


def caps(scope: Scope) -> Iterator[View]:
    """What caps round 1."""
    curve = [potential(scope), score(scope), MAE]
    yield View(
        "summary",
        "The whole pool, and how alike its replies are",
        f"Over all round-1 replies. What the whole pool scores is shown for pools of {LARGE_POOL} or more, and a still "
        "larger team may score otherwise. An ICC of 1 means that agents always succeed or fail together.",
        _without_limits_of_small_pools(select(scope, "summary", keep_models=True, condition=EVERY)),
        ("team", "condition"),
        [
            ONE_AGENT,
            Metric("modal_limit", "vote of the whole pool"),
            Metric("coverage_limit", "coverage of all replies"),
            Metric("within_order_limit_lower", "limit, at least"),
            Metric("within_order_limit_upper", "limit, at most"),
            *_BIAS_COLUMNS,
        ],
    )
    yield View(
        "scaling_bounds",
        "Bounds where items lack replies",
        "Round 1 over all items, had the missing replies been as bad or as good as they could be.",
        smallest_and_largest(select(scope, "scaling_bounds"), "team"),
        ("team", "n", "bound"),
        curve,
    )
    yield View(
        "subsets",
        "On subsets of the items",
        "Round 1, with teams drawn from all of a model's replies.",
        smallest_and_largest(select(scope, "subset_scaling", source="pooled"), "team"),
        ("team", "subset", "n"),
        curve,
    )
    yield View(
        "bounds",
        "The gain of voting against its bounds",
        "The gain is plurality minus the same teams' mean member. Our reconstruction of the paper's bound holds only "
        "with two possible answers and no abstentions. The disagreement bound always holds.",
        select(scope, "bounds"),
        ("team", "n"),
        [GAIN, Metric("paper_bound", "paper's bound", "points"), Metric("pair_bound", "disagreement bound", "points")],
    )
    yield View(
        "prediction",
        "The error of the paper's model",
        "The model is fitted on the largest teams, and predicts each smaller size of every model. A perfect one would "
        "show the sampling error.",
        select(scope, "prediction_overall"),
        ("target", "configurations"),
        [
            Metric("mean_abs_error", "mean error"),
            Metric("max_abs_error", "largest error"),
            Metric("sampling_error"),
        ],
    )
    yield View(
        "clipping",
        "Sensitivity to clipping",
        "Errors are clipped at this many orders of magnitude. The falls are from one agent to N.",
        select(scope, "clipping"),
        ("team", "clip", "n"),
        [*_BIAS_COLUMNS, Metric("mae_reduction", "fall in MAE"), Metric("mse_reduction", "fall in MSE")],
    )
    pairs = table_rows(scope, "bias_correlation")
    if scope.mean and len(mean := table_rows(scope, "mean_bias_correlation")):
        pairs = joined(mean.assign(team=[f"Mean of {count} pairs" for count in mean["teams"]]), pairs)
    yield View(
        "bias_correlation",
        "Correlation of models' item biases",
        "Bad references make all models look alike. The corrected figure allows for sampling noise.",
        pairs,
        ("team", "other", "subset"),
        [Metric("correlation", unit="number"), Metric("corrected_correlation", "corrected", "number")],
    )


def _without_limits_of_small_pools(rows: pd.DataFrame) -> pd.DataFrame:
    if rows.empty:
        return rows
    small = rows[(rows["metric"] == "small_pools") & (rows["value"] > MOST_SMALL_POOLS)]
    cell = ["team", "condition"]
    hidden = rows.set_index(cell).index.isin(small.set_index(cell).index)
    if "teams" in rows:  # One small pool spoils the mean over models.
        hidden |= (rows["teams"].notna() & rows["condition"].isin(small["condition"])).to_numpy()
    return rows[~(hidden & rows["metric"].str.contains("_limit"))]


def health(scope: Scope) -> Iterator[View]:
    if (rows := select(scope, "health", condition=EVERY)).empty:
        return
    rows = rows.dropna(subset="round")
    rows, keys = rows.assign(flagged=above_limit(rows)), ("team", "condition", "protocol", "round")
    rates = map(Metric, [*LIMITS, "answered_first", "changed_mind"])
    later = [Metric("cut_share", "quotes cut"), Metric("kept_side", "kept their side")]
    yield View(
        "health",
        "Data health",
        "A reply is identical when a teammate has the same text.",
        rows,
        keys,
        [Metric("replies", unit="count"), *rates, *later],
    )
    found_by = {"marker": "marker", "json": "JSON", "bare": "answer alone", "conclusion": "conclusion"}
    yield View(
        "found_by",
        "How the answers were found",
        "Shares of the answers that were read. A conclusion is a closing sentence without a marker.",
        rows,
        keys,
        [Metric(f"found_by_{name}", label) for name, label in found_by.items()],
    )
