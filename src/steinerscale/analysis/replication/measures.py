"""For each claim, a function that picks the estimates that test it out of the analysis tables."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import pandas as pd

from steinerscale.analysis.number_format import counted, estimate_of, plain
from steinerscale.analysis.replication.verdicts import NEAR_PAPER_TEAM, PAPER_TEAM, Band, Measure
from steinerscale.analysis.scopes import Scope, find_estimate, largest, largest_team_rows, where
from steinerscale.settings import ConditionSetting, ProtocolSetting, TeamSetting
from steinerscale.stats import Estimate

MeasureFunction = Callable[[Scope], Iterator[Measure]]

SMALLEST_TEAM = 5
"""Below this size nothing has room to grow, so "hardly grows" could not fail."""

_PAPER_ROUNDS = 3
_LEAST_ROOM = 0.05
"""The smallest gain in pass@N that the paper found. A team cannot show it unless one agent misses that much."""

_ABOVE_ZERO = Band(low=0)


def _last_rows(scope: Scope, table: str, **keys: Any) -> Iterator[pd.Series]:
    """The row of the mean over models, or else of each model, for its largest team in the paper's last round."""
    for subject in scope.subjects(table, **keys):
        rows = subject.rows.assign(team=subject.label)
        if "round" in rows:
            rows = rows[rows["round"] <= _PAPER_ROUNDS]
        varying = [key for key in ("round", "n") if key in rows and rows[key].notna().any()]
        yield from (row for _, row in largest_team_rows(rows, *varying).iterrows())


def _measure(row: pd.Series, detail: str = "", **fields: Any) -> Measure:
    return Measure(row["team"], row["condition"], detail, estimate_of(row))._replace(**fields)


def _groups(rows: pd.DataFrame, *keys: str) -> list[tuple[Any, pd.DataFrame]]:
    """The rows of a table that was left out have no columns to group by."""
    return [] if rows.empty else list(rows.groupby(list(keys)))


def _sampling_obstacle(scope: Scope) -> str | None:
    if scope.setting(ConditionSetting, scope.condition).temperature == 0:
        return "at temperature 0, a model's replies are not samples"
    return None


def summary(metric: str) -> MeasureFunction:
    """A metric of all the round-1 replies."""

    def measure(scope: Scope) -> Iterator[Measure]:
        for row in _last_rows(scope, "summary", metric=metric):
            yield _measure(row, obstacle=_sampling_obstacle(scope))

    return measure


def growth(metric: str, start: int = 1, table: str = "gains", subset: str | None = None) -> MeasureFunction:
    """A round-1 curve's gain from the size `start` to the paper's largest team, or as far as the curve goes."""
    keys: dict[str, Any] = {"metric": metric, "round": 1}
    if subset:
        keys["subset"] = subset

    def measure(scope: Scope) -> Iterator[Measure]:
        accuracy = {row["team"]: row["value"] for row in _last_rows(scope, "summary", metric="accuracy")}
        for row in _last_rows(scope, table, n_from=start, **keys):
            n, gain = row["n"], estimate_of(row)
            if n < SMALLEST_TEAM:
                continue
            # A reduction is a ratio, whose pieces do not add up.
            if n > max(NEAR_PAPER_TEAM) and not metric.endswith("_reduction"):
                for beyond in _last_rows(scope, table, n_from=PAPER_TEAM, n=n, source=row["source"], **keys):
                    if beyond["team"] == row["team"]:
                        n, gain = PAPER_TEAM, _difference(gain, estimate_of(beyond))
            obstacle = _sampling_obstacle(scope)
            if (alone := accuracy.get(row["team"], 0)) > 1 - _LEAST_ROOM:
                obstacle = f"one agent scores {plain(alone, 'share')}, which leaves a team no room"
            yield _measure(row, f"N = {start} to {n}", estimate=gain, n=n, obstacle=obstacle)

    return measure


def _difference(first: Estimate, second: Estimate) -> Estimate:
    """The interval is as wide as both together, so that it holds however the two are correlated."""
    return first._replace(value=first.value - second.value, low=first.low - second.high, high=first.high - second.low)


def prediction(target: str, band: Band) -> MeasureFunction:
    """How far the paper's model is from the teams that were run, on average over all models and sizes."""
    error_metric = "error" if target == "plurality" else "relative_error"

    def measure(scope: Scope) -> Iterator[Measure]:
        rows = scope.rows("prediction_overall", target=target)
        if not (error := find_estimate(rows, metric="mean_abs_error")):
            return
        detail = counted(rows["configurations"].iloc[0], "configuration")
        if noise := find_estimate(rows, metric="sampling_error"):
            detail += f"; sampling alone would give {plain(noise.value, 'gap' if target == 'plurality' else 'share')}"
        single_errors = scope.rows("prediction", target=target, metric=error_metric)
        half_width = (single_errors["high"] - single_errors["low"]).mean(skipna=False) / 2
        verdict = band.judge(error)
        # Where hardly an item varies, prediction and observation coincide without anything being tested.
        if verdict == "agrees" and not half_width < band.high:
            verdict = "inconclusive"
        yield Measure("all models", scope.condition, detail, error, verdict, obstacle=_sampling_obstacle(scope))

    return measure


def _protocols(scope: Scope) -> list[ProtocolSetting]:
    labels = sorted(set(scope.rows("revision").get("protocol", ())))
    return [scope.setting(ProtocolSetting, label) for label in labels]


def _paper_debates(scope: Scope) -> list[str]:
    """The debates in which, as in the paper's, each member reads all its peers in every round and nobody else.

    In a ring a larger team gives no more peers, and where teams stop on agreement the small ones stop sooner.
    """
    return [
        protocol.label
        for protocol in _protocols(scope)
        if protocol.is_debate
        and protocol.meaning.roles == ("member",)
        and not protocol.meaning.stops_on_agreement
        and protocol.options.get("topology", "all") == "all"
    ]


def revision(metric: str, smallest: int = 2) -> MeasureFunction:
    """A metric of `revision_summary` for each debate in which every model ran in a team of `smallest` or more."""

    def measure(scope: Scope) -> Iterator[Measure]:
        for protocol in _paper_debates(scope):
            for row in _last_rows(scope, "revision_summary", metric=metric, protocol=protocol):
                teams = row["team"] if row["team"] in scope.models else scope.models
                run = scope.rows("revision", team=teams, protocol=protocol, round=row["round"])
                n = min((largest(rows) for _, rows in _groups(run, "team")), default=0)
                if n >= smallest:
                    yield _measure(row, f"{protocol}, round {row['round']}, up to N = {n}", n=n)

    return measure


def over_revising_alone(scope: Scope) -> Iterator[Measure]:
    """Each debate minus the `self` control, over the teams that have peers."""
    controls = [protocol.label for protocol in _protocols(scope) if protocol.is_control and protocol.meaning.alone]
    for debate, control in product(_paper_debates(scope), controls):
        for row in _last_rows(scope, "controls", metric=scope.score, protocol=debate, baseline=control, n=None):
            yield _measure(row, f"{debate}, round {row['round']}, against {control}")


def peak(scope: Scope) -> Iterator[Measure]:
    """How far each debate's accuracy in round 3 falls from its best team size to its largest."""
    for protocol in _paper_debates(scope):
        stage = {"protocol": protocol, "round": _PAPER_ROUNDS}
        # Each row of a subject's gains is the largest team minus a smaller one.
        curves = {subject.label: subject.rows for subject in scope.subjects("gains", metric=scope.score, **stage)}
        for row in _last_rows(scope, "revision_summary", metric="fall_crossfit", **stage):
            if len(curves.get(row["team"], ())) < 2:
                continue
            gains = curves[row["team"]].sort_values("n_from")
            smallest, middling, best = gains.iloc[0], gains.iloc[1:], gains.loc[gains["value"].idxmin()]
            verdict = _ABOVE_ZERO.judge(estimate_of(row))
            if (middling["low"] > 0).all():
                verdict = "differs"
            elif verdict == "agrees" and best["n_from"] == smallest["n_from"]:
                verdict = "inconclusive"
            size = best["n_from"] if best["value"] < 0 else best["n"]
            detail = f"{protocol}, round {_PAPER_ROUNDS}; best at N = {size}, largest {best['n']}"
            # The claim names no largest size, so teams beyond the paper's test it as well.
            yield _measure(row, detail, verdict=verdict, n=min(best["n"], PAPER_TEAM))


def hottest(metric: str) -> MeasureFunction:
    """A metric of each sweep's highest temperature."""

    def measure(scope: Scope) -> Iterator[Measure]:
        for (baseline,), sweep in _groups(scope.task_rows("temperature", metric=metric), "baseline"):
            keys = {"condition": sweep.loc[sweep["temperature"].idxmax(), "condition"], "baseline": baseline}
            if (sweep["n"] == PAPER_TEAM).any():
                keys["n"] = PAPER_TEAM
            coldest = scope.setting(ConditionSetting, baseline).temperature
            for row in _last_rows(scope, "temperature", metric=metric, **keys):
                if row["n"] >= SMALLEST_TEAM:
                    detail = f"temperature {row['temperature']:g} against {coldest:g}, N = {row['n']}"
                    yield _measure(row, detail, n=row["n"])

    return measure


def bias_correlation(metric: str, subset: str = "all") -> MeasureFunction:
    def measure(scope: Scope) -> Iterator[Measure]:
        mean = scope.rows("mean_bias_correlation", metric=metric, subset=subset)
        if estimate := find_estimate(mean):
            yield Measure(f"mean of {mean['teams'].iloc[0]} pairs of models", scope.condition, "", estimate)
            return
        for _, row in scope.rows("bias_correlation", metric=metric, subset=subset).iterrows():
            if pd.notna(row["value"]):
                yield _measure(row, subject=f"{row['team']} and {row['other']}")

    return measure


def mixing(target: str, metric: str) -> MeasureFunction:
    """Mixes of different models in round 1: those that were run, or else those drawn from the models' pools."""
    # Two members cannot outvote each other, so a vote of two could hardly beat its better member.
    fewest_seats = 3 if target == "plurality" else 2

    def mix_rows(scope: Scope, table: str, **keys: Any) -> pd.DataFrame:
        rows = scope.rows(table, target=target, metric=metric, round=1, **keys)
        return rows if rows.empty else rows[(rows["n"] >= fewest_seats) & rows["value"].notna()]

    def measure(scope: Scope) -> Iterator[Measure]:
        models = {team: {member.model for member in scope.setting(TeamSetting, team).members} for team in scope.mixes}
        rows, origin = mix_rows(scope, "mixes", team=[team for team in models if len(models[team]) > 1]), ""
        if rows.empty:
            rows, origin = mix_rows(scope, "synthetic_mixes"), ", drawn from pools"
        for _, own in _groups(rows, "team"):
            row, against = largest_team_rows(own, "n").iloc[0], "members alone"
            if len(same_size := where(own, n=row["n"], against="same_size")):
                row, against = same_size.iloc[0], "members' own teams of that size"
            yield _measure(row, f"N = {row['n']}{origin}, against {against}")

    return measure


def _prompt_gains(scope: Scope, prompt: str) -> Iterator[pd.Series]:
    for (condition, baseline), _ in _groups(scope.task_rows("interventions", prompt=prompt), "condition", "baseline"):
        keys = {"condition": condition, "baseline": baseline, "prompt": prompt}
        yield from _last_rows(scope, "interventions", metric="within_order_change", **keys)


def intervention(prompt: str) -> MeasureFunction:
    """A prompt's gain over the baseline prompt."""

    def measure(scope: Scope) -> Iterator[Measure]:
        for row in _prompt_gains(scope, prompt):
            yield _measure(row, f"N = {row['n']}, against {row['baseline']}")

    return measure


def programs(scope: Scope) -> Iterator[Measure]:
    """The gain from the `pot` prompt, which must also beat every other prompt."""
    prompts = [prompt for (prompt,), _ in _groups(scope.task_rows("interventions"), "prompt") if prompt != "pot"]
    others = [gain for prompt in prompts for gain in _prompt_gains(scope, prompt)]
    for row in _prompt_gains(scope, "pot"):
        rivals = [other for other in others if (other["team"], other["baseline"]) == (row["team"], row["baseline"])]
        verdict = _ABOVE_ZERO.judge(estimate_of(row))
        if any(rival["low"] > row["high"] for rival in rivals):
            verdict = "differs"
        elif verdict == "agrees" and not all(rival["high"] < row["low"] for rival in rivals):
            verdict = "inconclusive"
        detail = f"N = {row['n']}, against {row['baseline']} and {counted(len(rivals), 'other prompt')}"
        yield _measure(row, detail, verdict=verdict)


def fine_tuning(scope: Scope) -> Iterator[Measure]:
    """A model with an adapter minus the same model without. A log does not say what else is a fine-tune of what."""
    for (team, other), pair in _groups(scope.rows("team_differences", metric="within_order"), "team", "baseline_team"):
        ours, theirs = (scope.setting(TeamSetting, label).members[0].source for label in (team, other))
        if not (ours and theirs) or ours.id != theirs.id or bool(ours.adapter) == bool(theirs.adapter):
            continue
        row = largest_team_rows(pair, "n").iloc[0]
        estimate = estimate_of(row)
        if theirs.adapter:
            team, other = other, team
            estimate = estimate.negated()
        yield Measure(team, scope.condition, f"N = {row['n']}, against {other}", estimate)
