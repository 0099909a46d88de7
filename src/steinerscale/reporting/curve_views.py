"""The views that can have a figure. Each function selects one task's rows, and gives None if there are none."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from steinerscale.analysis.scopes import MOST_SMALL_POOLS, Scope, largest, largest_team_rows, where
from steinerscale.reporting.charts import BLACK, BLUE, GREEN, GREY, PURPLE, VERMILION, Style
from steinerscale.reporting.names import ShortNames
from steinerscale.reporting.view import (
    EVERY,
    Curves,
    Metric,
    View,
    at_largest,
    ends_and_middle,
    joined,
    select,
    table_rows,
)

ONE_AGENT = Metric("accuracy", "one agent", style=Style(BLACK, "x", ":"), intervals=False)
MEAN_MEMBER, MAE = Metric("accuracy", "mean member"), Metric("mae", "MAE", "number")
GAIN = Metric("gain", unit="points")
SELECTOR_COLUMNS = (
    Metric("accuracy"),
    GAIN,
    Metric("recovered"),
    Metric("tokens", "tokens per item", "count"),
)

_LISTED_SIZES = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000)
_MOST_LINES = 6
_COST_AXES = {"money": "Price per item", "tokens": "Tokens per item", "output_tokens": "Output tokens per item"}


def potential(scope: Scope, marker: str = "", line: str = "-") -> Metric:
    """What the team could reach."""
    return Metric(scope.type.potential, scope.type.words.potential, style=Style(BLUE, marker, line))


def score(scope: Scope, marker: str = "", line: str = "-") -> Metric:
    """What the team does reach."""
    return Metric(scope.score, scope.type.words.rule, style=Style(VERMILION, marker, line))


def _bare(name: str, label: str, style: Style) -> Metric:
    """A line without intervals."""
    return Metric(name, label, style=style, intervals=False)


def _renamed(rows: pd.DataFrame, form: str) -> pd.DataFrame:
    """The rows as other metrics. In `form`, {} stands for the old name."""
    return rows if rows.empty else rows.assign(metric=[form.format(metric) for metric in rows["metric"]])


def _thinned(rows: pd.DataFrame, *more: int) -> pd.DataFrame:
    """A curve has every N, and its table lists some."""
    ends = rows.groupby("team", sort=False)["n"].max().dropna()
    return rows.assign(listed=rows["n"].isin([*_LISTED_SIZES, *ends, *more]).to_numpy(bool))


def largest_of_each(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Each group's rows for its largest team."""
    if rows.empty:
        return rows
    return joined(*(largest_team_rows(own, "n") for _, own in rows.groupby(list(by), sort=False, dropna=False)))


def smallest_and_largest(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Each group's rows for one agent and for its largest team."""
    return rows if rows.empty else joined(where(rows, n=1), at_largest(rows[rows["n"] > 1], "n", *by))


def scaling(scope: Scope, short: ShortNames) -> View | None:
    best, actual, words = potential(scope), score(scope), scope.type.words
    both, others = [best.name, actual.name], ["process_loss", "mae"]
    rows = select(scope, "scaling", metric=both + others, source=["pooled", "observed", "first_round"])
    if rows.empty:
        return None
    # No panel may set unlike items side by side, so curves that lack some of their team's items are left out.
    paired = at_largest(where(rows, metric=both), "items", "team")
    pooled, as_run = where(paired, source="pooled"), where(paired, round=1, source=["observed", "first_round"])
    # A mix has no pool to draw from, so its lines go through its teams as they were run.
    with_pool = list(pooled.query("n > 1")["team"].unique())
    points = where(as_run, team=with_pool)
    lines = joined(where(pooled, team=with_pool), as_run.drop(points.index))
    if lines.empty:
        lines = pooled
    losses = where(rows, metric=others).merge(lines[["team", "source", "round", "n"]].drop_duplicates())
    debated, ending = where(paired, protocol=scope.debates()[:1], metric=actual.name), ""
    if len(debated):
        debated = where(debated, round=debated["round"].max())
        ending = short.way(debated["protocol"].iloc[0], debated["round"].iloc[0])
    bounds = table_rows(scope, "scaling_bounds", team=list(rows["team"].unique()), metric=both)
    if len(bounds):
        bounds = bounds.assign(metric=bounds["metric"] + "_" + bounds["bound"], items=pd.NA)
    shown = joined(lines, losses, _renamed(points, "{}_as_run"), _renamed(debated, "debated"), bounds)
    if shown.empty:
        return None

    as_run_columns = [Metric(f"{metric.name}_as_run", f"{metric.label}, as run") for metric in (best, actual)]
    last_round = _bare("debated", ending, Style(BLACK, "x", "--"))
    columns = [best, actual, Metric("process_loss"), MAE, *as_run_columns, last_round]
    if best.name == "pass" and scope.type.theory and not scope.partial_credit:
        best = best._replace(label=f"{best.label}: the team holds {words.right_answer}")
    drawn = [best, actual, last_round]
    for metric, colour, marker in ((best, BLUE, "^"), (actual, VERMILION, "o")):
        drawn.append(_bare(f"{metric.name}_as_run", metric.label, Style(colour, marker, "")))
        for end in ("lower", "upper"):
            drawn.append(_bare(f"{metric.name}_{end}", "bounds, where replies are missing", Style(colour, "", ":")))
    # Only where the upper line is a ceiling is the gap below it a loss.
    shade = ("process loss", actual.name, best.name) if scope.type.theory or best.name != "pass" else None
    return View(
        "curve",
        "What a team could reach, and what it does",
        "A model's lines are over all the teams that can be drawn from its round-1 replies, with intervals as bands. "
        "Points are the teams as they were run.",
        _thinned(shown, *as_run["n"]).sort_values("n", kind="stable"),
        ("team", "n"),
        columns,
        Curves("n", drawn, shade=shade, name="scaling"),
    )


def largest_teams(scope: Scope) -> View | None:
    best, actual = potential(scope, "^", ""), score(scope, "o", "")
    rows = select(scope, "scaling", keep_models=True, round=1, metric=[best.name, actual.name, "within_order_median"])
    if rows.empty:
        return None
    ends = largest_of_each(rows, "team")
    alone = select(scope, "summary", keep_models=True, metric="accuracy")
    gains = select(scope, "gains", keep_models=True, round=1, n_from=1, metric=[actual.name, "mae_reduction"])
    sizes = ends[["team", "n", "source"]].drop_duplicates()
    beside = [own.merge(sizes) for own in (alone, gains.replace({"metric": {actual.name: "gain"}})) if len(own)]
    dots = [_bare("accuracy", "one agent", Style(BLACK, "x", "")), actual, best]
    return View(
        "scaling",
        "One agent and the largest team",
        "Round 1. A model's teams are drawn from all its replies, unless larger ones were run. A mix's are as run.",
        joined(ends, *beside),
        ("team", "n"),
        [
            ONE_AGENT,
            best,
            actual,
            GAIN,
            Metric("mae_reduction", "fall in MAE"),
            Metric("within_order_median", "with the median"),
        ],
        # Without a mean, the first figure has every model already.
        Curves("team", dots, facet=(), name="teams") if scope.mean else None,
    )


def frontier(scope: Scope) -> View | None:
    rows = select(scope, "frontier", condition=EVERY)
    if (best := where(rows, on_frontier=True)).empty:
        return None
    # Ways of several unpriced models together have no cost to compare, and so are on no frontier.
    rows = where(rows, among=list(best["among"].unique()))
    by_model = rows.groupby("among")["team"].nunique().max() == 1
    facet, series = ("team", ("condition", "way")) if by_model else ("among", ("team", "condition", "way"))
    # Past what a legend can hold, the lines that reach highest on the frontier keep their names.
    way = [key for key in series if key != "way"] + ["protocol", "round", "selector", "verifier"]
    line = rows.groupby(way, dropna=False, sort=False).ngroup()
    heights = (rows["value"] + rows["on_frontier"].astype(float)).groupby(line).max()
    named = line.isin(heights.nlargest(_MOST_LINES).index)
    # The best score holds up to the dearest way, though the table need not say so.
    last_step = at_largest(best, "spent", "among").assign(spent=rows.groupby("among")["spent"].transform("max"))
    steps = joined(best.sort_values(["among", "spent"], kind="stable"), last_step.assign(listed=False))
    shown = joined(steps.assign(metric="best"), rows.assign(metric=np.where(named, "named", "other")))
    as_read = ", as far as replies are read" if len(scope.task_rows("cost", counted="needed")) else ""
    lines = [
        _bare("other", "other ways", Style(GREY, ".", "")),
        Metric("named", intervals=False),
        Metric("best", "the best score at or below each cost", style=Style(BLACK, "", ":", steps=True)),
    ]
    caption = (
        "The table has every way that no cheaper one matches, so the cheapest way to a score is the first row that "
        "reaches it. Each line runs over team sizes, on the same items. The best of many ways is partly the luckiest: "
        "where intervals overlap, the cheaper way may do as well."
    )
    if (rows["unit"] == "money").any():
        caption += " A cost without a unit is in the currency of the models' prices."
    if rows["among"].nunique() > 1:
        caption += " A model without a price has a frontier of its own, since unlike models' tokens are no common cost."
    return View(
        "frontier",
        "The cheapest way to each score",
        caption,
        shown.assign(x_title=shown["unit"].map(_COST_AXES) + as_read),
        (facet, *series, "n", "spent"),
        [Metric("best", "score")],
        Curves("spent", lines, series, (facet,), scale="log", wide=True),
        unfolded=True,
    )


def rounds(scope: Scope) -> View | None:
    columns = [score(scope), potential(scope), MEAN_MEMBER, MAE]
    rows = select(scope, "scaling", source="observed", metric=[column.name for column in columns])
    if (later := where(rows, protocol=scope.protocols())).empty:
        return None
    if len(scope.protocols()) > 1:
        later = at_largest(later, "n", "team", "protocol")
    elif len(sizes := sorted(later["n"].unique())) > 4:
        later = where(later, n=ends_and_middle(sizes))
    # Every protocol starts from the same round 1.
    start = later[["team", "protocol", "n"]].drop_duplicates().merge(where(rows, round=1).drop(columns="protocol"))
    return View(
        "rounds",
        "Round by round",
        "The teams as they were run, on the items that have every round. Of several protocols, each has its largest "
        "team. An agent that revises alone sees only its own reply, and under a placebo it sees replies to another "
        "item.",
        joined(start, later).sort_values(["protocol", "n", "round"], kind="stable"),
        ("team", "protocol", "n", "round"),
        columns,
        Curves("round", [Metric(scope.score)], ("protocol", "n"), scale="counts"),
    )


def revision(scope: Scope) -> View:
    gain = Metric(f"{scope.score}_gain", "gain", "points")
    curves = Curves("n", [gain], ("way",), y_title="Gain over round 1 (points)", guide="zero", name="revision")
    return View(
        "revision_by_size",
        "Revision by team size",
        "The gain is the team's score in the last round minus that in round 1. The other columns are shares of the "
        "members, from the round before. A team of one always revises alone.",
        at_largest(select(scope, "revision"), "round", "team", "protocol"),
        ("team", "way", "n"),
        [
            gain,
            Metric("right_to_wrong"),
            Metric("wrong_to_right"),
            Metric("adoption", "took the leading answer"),
        ],
        # A single protocol's last round is in the first figure.
        curves if len(scope.protocols()) > 1 else None,
    )


def selectors(scope: Scope) -> View | None:
    rows = select(scope, "selectors")
    if rows.empty or (rows := rows.dropna(subset="n")).empty:
        return None
    # A selector's curve comes from the pools where it has one. A judge has only the teams that were run.
    rows = rows.assign(pooled=rows["source"] == "pooled").sort_values("pooled", ascending=False, kind="stable")
    rows = at_largest(rows, "pooled", "team", "selector", "protocol", "verifier")
    plain = where(rows, metric=["baseline", "pass"]).drop_duplicates(["team", "source", "n", "metric"])
    rule = scope.type.words.rule
    lines = [
        _bare("plain_pass", "pass@N", Style(GREY, "", "--")),
        _bare("plain_baseline", rule, Style(BLACK, "", ":")),
        Metric("accuracy"),
    ]
    return View(
        "selectors",
        "Other ways to choose the team's answer",
        f"The gain is over the same teams' {rule}. The share recovered is that gain over their process loss, which is "
        "the gap up to pass@N.",
        _thinned(joined(rows, _renamed(plain, "plain_{}")), *where(rows, source="observed")["n"]),
        ("team", "way", "source", "n"),
        SELECTOR_COLUMNS,
        Curves("n", lines, ("way",), ("team", "source")),
    )


def forecast(scope: Scope) -> View | None:
    rows = select(scope, "forecast", metric=["pass", scope.score, "mae"])
    if rows.empty or not (rows["n"] > rows["pilot"]).any():
        return None
    measured, beyond = rows[rows["n"] <= rows["pilot"]], rows[rows["n"] >= rows["pilot"]]
    scores = where(beyond, metric=scope.score).assign(low=np.nan, high=np.nan)
    ranges = [scores.assign(metric=end, value=scores[end]) for end in ("possible_low", "possible_high")]
    rule = scope.type.words.rule
    lines = [
        Metric("measured_pass", "pass@N", style=Style(BLUE)),
        Metric(f"measured_{scope.score}", rule, style=Style(VERMILION)),
        Metric("pass", "pass@N, forecast", style=Style(BLUE, "", "--")),
        Metric(scope.score, f"{rule}, forecast", style=Style(VERMILION, "", "--")),
    ]
    curves = Curves("n", lines, shade=("not excluded by the replies", "possible_low", "possible_high"))
    return View(
        "forecast",
        "Forecast of larger teams",
        "Round 1 only, from a fitted model, past the number of replies per item. Those replies cannot exclude any "
        "score from the least to the most, if the model is wrong.",
        _thinned(joined(_renamed(measured, "measured_{}"), beyond, *ranges), *rows["pilot"].unique()),
        ("team", "n"),
        [*lines[2:], Metric("possible_low", "at least"), Metric("possible_high", "at most"), MAE],
        # A forecast that goes only a little further would repeat the first figure.
        curves if (rows["n"] >= 2 * rows["pilot"]).any() else None,
    )


def squared_error(scope: Scope) -> View | None:
    floors = select(scope, "summary", metric="bias_floor")
    rows = select(scope, "scaling", round=1, metric=["mse_clipped_members", "ideal_mse", "pass"])
    if floors.empty or rows.empty:
        return None
    rows = where(rows, team=list(floors["team"]))
    errors = where(rows, metric="mse_clipped_members")
    # The floor is over all items, so the teams as they were run are shown only if they are too.
    fitted = where(at_largest(where(rows, metric="pass"), "items", "team"), source="observed")["team"].tolist()
    drawn = where(errors[~errors["team"].isin(fitted)], source="pooled")
    if (measured := joined(where(errors, source="observed", team=fitted), drawn)).empty:
        return None
    model = joined(where(errors, source="predicted", team=fitted), largest_team_rows(where(rows, metric="ideal_mse")))
    floor = floors.merge(joined(measured, model)[["team", "n"]].drop_duplicates())
    shown = joined(measured.assign(metric="measured"), model, floor).sort_values(["team", "n"], kind="stable")
    lines = [
        Metric("measured", "measured", "number", Style(VERMILION, "o", "")),
        Metric("mse_clipped_members", "bias² + variance / N", "number", Style(BLUE)),
        Metric("ideal_mse", "without bias", "number", Style(GREEN, "", ":"), intervals=False),
        Metric("bias_floor", "bias floor", "number", Style(BLACK, "", "--"), intervals=False),
    ]
    return View(
        "mse",
        "Squared error and its bias floor",
        "The squared mean of the members' clipped log-errors in round 1. Averaging takes it down to the floor that "
        "item biases set. The line through the points is fitted on the largest teams only.",
        _thinned(shown, *where(measured, source="observed")["n"]),
        ("team", "n"),
        lines,
        Curves("n", lines, y_title="MSE (orders²)", guide="from_zero"),
    )


def item_biases(scope: Scope) -> View | None:
    if (rows := select(scope, "item_biases")).empty:
        return None
    dots = rows.assign(metric="bias", value=rows["bias"], low=np.nan, high=np.nan)
    medians = dots.assign(metric="median", value=dots.groupby("team")["bias"].transform("median"))
    lines = [
        Metric("bias", "one item", "number", Style(BLUE, ".", "")),
        Metric("median", "median", "number", Style(BLACK, "D", "")),
    ]
    return View(
        "item_biases",
        "The spread of item biases",
        "A dot is a model's mean clipped log-error on one item. From −1 to 1, it is within one order of magnitude.",
        joined(dots, medians.drop_duplicates("team")),
        ("team",),
        [],
        Curves("team", lines, facet=(), y_title="Item bias (orders of magnitude)", guide="zero"),
    )


def temperature(scope: Scope) -> View | None:
    if (rows := largest_of_each(select(scope, "temperature", condition=EVERY), "team", "baseline")).empty:
        return None
    prompts = {setting.label: getattr(setting, "prompt", None) for setting in scope.settings.values()}
    rows = rows.assign(prompt=rows["baseline"].map(prompts))
    # Two sweeps of one prompt differ in something else, which only their conditions' names say.
    sweep = "prompt" if rows["prompt"].nunique(dropna=False) == rows["baseline"].nunique() else "baseline"
    lines = [ONE_AGENT, Metric("pass", "pass@N", style=Style(BLUE, "^")), score(scope, "o")]
    return View(
        "temperature",
        "Temperature",
        "Round 1, at the largest team size that every temperature has. Dispersion is the standard deviation of the "
        "log-estimates within an item.",
        rows,
        ("team", sweep, "temperature", "n"),
        [*lines, MAE, Metric("dispersion", unit="number")],
        Curves("temperature", lines, facet=("team", sweep), scale="linear"),
    )


def prompts(scope: Scope) -> View | None:
    if (rows := select(scope, "interventions", condition=EVERY)).empty:
        return None
    compared = ["team", "condition", "prompt", "baseline"]
    rows = joined(*(largest_team_rows(own) for _, own in rows.groupby(compared, sort=False, dropna=False)))
    change = Metric(f"{scope.score}_change", "change", "points")
    return View(
        "interventions",
        "Prompts",
        "Round 1, for one agent and for the largest team. A change is from the baseline, on the same items.",
        smallest_and_largest(rows, *compared).sort_values(["team", "condition"], kind="stable"),
        (*compared, "n"),
        [score(scope), change, Metric("mae_change", "change in MAE", "change"), Metric("no_answer")],
        Curves("condition", [change], ("n",), y_title="Change from the baseline (points)", guide="zero"),
    )


def coverage(scope: Scope) -> View | None:
    rows = select(scope, "shared_coverage", condition=EVERY)
    if rows.empty or (curves := rows.dropna(subset="n")).empty:
        return None
    sizes = curves.groupby(["team", "condition"])["n"].max()
    rows = joined(curves, where(rows, n=None, metric="overlap").assign(n=sizes.min()))
    figure = Curves("n", [Metric("coverage")], ("team", "condition"), (), "Coverage (%)", name="coverage")
    return View(
        "shared_coverage",
        "Lists: teams side by side",
        "Round 1, on the items that all of these teams have. Coverage is the share of an item's points that the "
        "team's distinct answers earn. Overlap is the share of a member's scoring answers that a second member gives "
        "too, and rises with the number of answers that each gives.",
        rows.assign(listed=(rows["n"] == sizes.min()).to_numpy(bool)),
        ("team", "condition", "n"),
        [
            Metric("coverage"),
            Metric("ideal_coverage", "with no repeats"),
            Metric("unmatched", "scoring nothing"),
            Metric("overlap"),
        ],
        figure if len(sizes) > 1 else None,
    )


def categories(scope: Scope) -> View | None:
    if (rows := at_largest(select(scope, "category_scaling", source="observed"), "round", "team", "protocol")).empty:
        return None
    listed = rows.index.isin(at_largest(rows, "n", "team").index)
    return View(
        "categories",
        "By category",
        "The teams as they were run, on each category's items, in round 1 and in each protocol's last round. The "
        "change is from the same teams' round 1. Intervals are not corrected for the number of categories.",
        rows.assign(category=rows["column"] + ": " + rows["category"].astype(str), listed=listed),
        ("category", "team", "way", "n"),
        [MEAN_MEMBER, potential(scope), score(scope), Metric(f"{scope.score}_change", "change", "points")],
        Curves("n", [Metric(scope.score)], ("team", "way"), ("category",)),
    )


_RELAY = ("team", "protocol")
_CHAIN_LINES = (
    Metric("observed_chain", "every step right", style=Style(VERMILION, "o", "")),
    Metric("observed_final", "final answer right", style=Style(GREEN, "s", "", hollow=True)),
    Metric("predicted_chain", "predicted from per-step votes", style=Style(BLUE, "", "--")),
    _bare("one_rate_chain", "one error rate for all steps", Style(GREY, "", ":")),
    _bare("chain_limit", "the vote of all replies to each step", Style(PURPLE, "", "-.")),
)


def _named_by_source(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(metric=rows["source"].astype(str) + "_" + rows["metric"].astype(str))


def chain(scope: Scope) -> View | None:
    rows = select(scope, "chain", steps=None)
    if rows.empty or (curves := rows.dropna(subset="n")).empty:
        return None
    # The commonest of a few replies is only the vote of a small team, so only large pools show a limit.
    small = where(rows, metric="small_pools")
    large = small.loc[small["value"] <= MOST_SMALL_POOLS, list(_RELAY)].merge(curves[[*_RELAY, "n"]].drop_duplicates())
    shown = joined(_named_by_source(curves), where(rows, metric="chain_limit").drop(columns="n").merge(large))
    return View(
        "chain",
        "Chains of steps",
        "The members vote on each step, and the next step sees the winning answers. The predictions come from "
        "separate replies, which were shown the right earlier answers. This task type is our extension of the paper.",
        shown.assign(listed=shown["n"].isin(where(curves, source="observed")["n"]).to_numpy(bool)),
        (*_RELAY, "n"),
        [*_CHAIN_LINES, Metric("predicted_potential", "some member right at each step")],
        Curves("n", _CHAIN_LINES, (), _RELAY, "Items (%)", guide="from_zero"),
    )


def chain_lengths(scope: Scope) -> View | None:
    if (rows := select(scope, "chain")).empty:
        return None
    sizes = at_largest(where(rows, source="observed"), "n", *_RELAY)[[*_RELAY, "n"]].drop_duplicates()
    return View(
        "chain_lengths",
        "Chains by their length",
        "The largest teams, on the items with each number of steps.",
        _named_by_source(rows.dropna(subset="steps").merge(sizes)),
        (*_RELAY, "n", "steps"),
        _CHAIN_LINES,
        Curves("steps", _CHAIN_LINES, (), _RELAY, "Items (%)", scale="counts", guide="from_zero"),
    )


def chain_breaks(scope: Scope) -> View | None:
    if (rows := select(scope, "chain_breaks")).empty:
        return None
    rate = Metric("break_rate")
    return View(
        "chain_breaks",
        "Where chains break",
        "The break rate is the share of the chains that are right so far and go wrong at that step.",
        # Few chains reach the last steps, and a rate without an interval would draw the eye for nothing.
        where(rows.dropna(subset="low"), n=[rows["n"].min(), rows["n"].max()]),
        (*_RELAY, "n", "step"),
        [rate, Metric("first_break", "of all chains")],
        Curves("step", [rate], ("n",), _RELAY, rate.heading, scale="counts", guide="from_zero"),
    )


_TYPES = ("Disjunctive", "Compensatory", "Additive", "Conjunctive", "Discretionary")


def five_types(scopes: Sequence[Scope]) -> View | None:
    """Steiner's task types side by side, where a list task or a relay stands beside another type."""
    found = [rows for scope in scopes for rows in _potential_and_actual(scope) if largest(rows) > 1]
    types = {rows["type"].iloc[0] for rows in found}
    if len(types) < 2 or not types & {"Additive", "Conjunctive"}:
        return None
    rows = joined(*sorted(found, key=lambda rows: _TYPES.index(rows["type"].iloc[0])))
    lines = [
        Metric("potential", "potential", style=Style(BLUE, "^")),
        Metric("actual", "actual", style=Style(VERMILION, "o")),
    ]
    facet, shade = ("type", "task", "team", "protocol"), ("process loss", "actual", "potential")
    return View(
        "five_types",
        "Potential and actual performance, by task type",
        "Above the potential, the members lack the answer. Below it, the hatched gap is lost in combining them. "
        "Disjunctive: some member is right, against the vote. Compensatory: some member is within one order, against "
        "the average. Additive: no repeats, against the pooled answers. Conjunctive: some member is right at every "
        "step, against the chain of votes. Discretionary: some member is right, against the best rule. The last "
        "three types are our extension of the paper.",
        rows.assign(listed=rows.index.isin(at_largest(rows, "n", *facet).index)),
        ("type", "task", "condition", "team", "protocol", "n"),
        lines,
        Curves("n", lines, (), facet, "Score (%)", guide="percent", shade=shade),
    )


def _potential_and_actual(scope: Scope) -> Iterator[pd.DataFrame]:
    """The two curves of each team, under each task type that its replies show."""

    def pair(name: str, best: pd.DataFrame, actual: pd.DataFrame) -> pd.DataFrame:
        best = where(best, n=list(actual.get("n", ())))
        return joined(best.assign(metric="potential"), actual.assign(metric="actual")).assign(type=name)

    if (own_type := scope.type.name.capitalize()) not in _TYPES:
        return
    for team in scope.teams:
        rows = largest_team_rows(table_rows(scope, "scaling", team=team, round=1))
        yield pair(own_type, where(rows, metric=scope.type.potential), where(rows, metric=scope.score))
        rows = table_rows(scope, "chain", team=team, steps=None)
        for protocol in dict.fromkeys(rows.get("protocol", ())):
            own = where(rows, protocol=protocol)
            yield pair("Conjunctive", where(own, metric="potential"), where(own, source="observed", metric="chain"))
        if own_type == "Disjunctive":
            rows = table_rows(scope, "discretionary", team=team, rule="best")
            yield pair("Discretionary", where(rows, metric="pass"), where(rows, metric="accuracy"))


PROTOCOL_VIEWS = (rounds, revision, selectors, chain, chain_lengths, chain_breaks)
ROUND_1_VIEWS = (coverage, categories, squared_error, item_biases, temperature, prompts, forecast)
