"""The 15 findings of Fortuna and Bertalanič (arXiv:2609.31563). The figures are theirs, and the bands are ours.

Each band admits the paper's own figure, unless that is a clear gain where none is claimed, and excludes the opposite
of its claim.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from steinerscale.analysis.cell.grading_checks import NO_INPUTS, NO_VOTE
from steinerscale.analysis.cell.task import AS_DISJUNCTIVE
from steinerscale.analysis.replication.measures import (
    SMALLEST_TEAM,
    bias_correlation,
    fine_tuning,
    growth,
    hottest,
    intervention,
    mixing,
    over_revising_alone,
    peak,
    prediction,
    programs,
    revision,
    summary,
)
from steinerscale.analysis.replication.verdicts import PAPER_TEAM, Band, Evidence, Finding, Judged, NoClearGain, Part
from steinerscale.analysis.scopes import Scope

_on_votes = partial(Part, "disjunctive")
_on_estimates = partial(Part, "compensatory")

_GAIN, _LOSS = Band(low=0), Band(high=0)
_HARDLY_ANY, _UNCHANGED = Band(high=0.03), Band(-0.03, 0.03)
_WITHIN_A_TENTH = Band(high=0.1)

_REPLIES = f"{SMALLEST_TEAM} or more replies per item, and {PAPER_TEAM} for a full test"
_POOL = f"one model's {_REPLIES}"
_SWEEP = f"one model at two or more temperatures, with {_REPLIES}"
_EACH_ERROR = ", with the single errors known as closely on average"
_MIDDLING = ", with the best size above the smallest. It also differs if the largest beats every middling size"
_ABOVE_ALL = " and above every other prompt's interval. It also differs if it is below one"

FINDINGS = (
    Finding(
        1,
        "pass@N grows with N",
        "By 5 to 20 points. On GSM8K, 34.3% alone and 54.4% at N = 30.",
        f"a disjunctive task with {_POOL}",
        [_on_votes("Gain in pass", growth("pass"), Band(low=0.03), if_flat="differs")],
    ),
    Finding(
        2,
        "Round-1 plurality hardly grows",
        "On GSM8K, +0.3 points from N = 2 to 30.",
        f"a disjunctive task with {_POOL}",
        [_on_votes("Gain in plurality", growth("plurality", 2), _HARDLY_ANY, if_flat="agrees", expected=0.003)],
    ),
    Finding(
        3,
        "Conditional independence predicts plurality",
        "A mean error of 0.48 points over 650 configurations.",
        "a disjunctive task with one model's teams at two or more sizes",
        [_on_votes("Mean absolute error", prediction("plurality", _HARDLY_ANY), _HARDLY_ANY, "gap", _EACH_ERROR)],
    ),
    Finding(
        4,
        "Correctness is strongly correlated within items",
        "An ICC of 0.53 to 0.97.",
        "a disjunctive task with two or more replies per item from one model, some right and some wrong",
        [_on_votes("ICC", summary("icc"), Band(low=0.5), "number")],
    ),
    Finding(
        5,
        "Revision helps, about as much with 1 peer as with 29",
        "No figure is stated.",
        f"a disjunctive task with two or more rounds of debate among all, in small teams and in teams of {PAPER_TEAM}",
        [
            _on_votes("Gain over round 1, with peers", revision("mean_gain_with_peers"), _GAIN),
            _on_votes(
                "Gain with the fewest peers minus with the most",
                revision("fewest_minus_most", SMALLEST_TEAM),
                _UNCHANGED,
                if_flat="agrees",
                expected=0.0,
            ),
            _on_votes("Debate minus revising alone", over_revising_alone),
        ],
    ),
    Finding(
        6,
        "Round-3 accuracy peaks at a middling N",
        "It then falls by 0.4 to 1.1 points by N = 30.",
        f"a disjunctive task with three rounds of debate among all, at three or more sizes up to {PAPER_TEAM}",
        [
            _on_votes(
                "Cross-fitted fall from the best size to the largest",
                peak,
                _GAIN,
                proviso=_MIDDLING,
                if_flat="differs",
                expected=0.0075,
            )
        ],
    ),
    Finding(
        7,
        "Temperature raises pass@30 but not plurality",
        "pass@30 rises by 8.3 to 14.1 points. Plurality stays within 2.3 points of one agent.",
        f"a disjunctive task and {_SWEEP}",
        [
            _on_votes("Change in pass", hottest("pass_change"), _GAIN, if_flat="differs", expected=0.112),
            _on_votes("Change in plurality", hottest("plurality_change"), _HARDLY_ANY, if_flat="agrees"),
            _on_votes("Plurality minus one agent, when hottest", hottest("team_gain")),
        ],
    ),
    Finding(
        8,
        "Averaging estimates hardly helps",
        "Within one order of magnitude on RealFP: from 31.6% to 33.4%, and on label-clean items from 40.9% to 43.6%.",
        f"a compensatory task with {_POOL}",
        [
            _on_estimates(
                "Gain within one order", growth("within_order"), Band(high=0.05), if_flat="agrees", expected=0.018
            ),
            _on_estimates("The same on label-clean items", growth("within_order", 1, "subset_gains", "label_clean")),
        ],
    ),
    Finding(
        9,
        "Item bias dominates the squared log-error",
        "87% over ten models. The error falls by about 6%. RMS bias 2.01, and an ICC of 0.70 to 0.95.",
        "a compensatory task with two or more estimates per item from one model",
        [
            _on_estimates("Bias share", summary("bias_share"), Band(low=0.5), "share"),
            _on_estimates("Fall in mean absolute error", growth("mae_reduction"), unit="share"),
            _on_estimates("RMS bias", summary("rms_bias"), unit="number"),
            _on_estimates("ICC", summary("icc"), unit="number"),
        ],
    ),
    Finding(
        10,
        "Bias plus variance / N predicts the MSE",
        "A mean error of 0.6%, and at most 3.0%, out of sample.",
        "a compensatory task with one model's teams at two or more sizes",
        [
            _on_estimates(
                "Mean relative error",
                prediction("mse_clipped_members", _WITHIN_A_TENTH),
                _WITHIN_A_TENTH,
                "share",
                _EACH_ERROR,
            )
        ],
    ),
    Finding(
        11,
        "Revision leaves Fermi accuracy unchanged",
        "From -0.6 to +0.7 points.",
        "a compensatory task with two or more rounds of debate among all, in teams of two or more",
        [_on_estimates("Gain over round 1, with peers", revision("mean_gain_with_peers"), _UNCHANGED, expected=0.0)],
    ),
    Finding(
        12,
        "Temperature spreads estimates but does not improve the aggregate",
        "Dispersion rises by 30 to 70%. Unanimous teams fall from 33% to 4%.",
        f"a compensatory task and {_SWEEP}",
        [
            _on_estimates("Ratio of dispersions", hottest("dispersion_ratio"), Band(low=1), "number"),
            _on_estimates("Change within one order", hottest("within_order_change"), _HARDLY_ANY, if_flat="agrees"),
            _on_estimates("Change in unanimous teams", hottest("unanimous_change")),
        ],
    ),
    Finding(
        13,
        "Models' item biases are alike",
        "A mean correlation of 0.63.",
        "a compensatory task with two or more models under one condition",
        [
            _on_estimates("Correlation", bias_correlation("correlation"), Band(low=0.3), "number"),
            _on_estimates("Corrected for sampling noise", bias_correlation("corrected_correlation"), unit="number"),
            _on_estimates("On label-clean items", bias_correlation("correlation", "label_clean"), unit="number"),
        ],
    ),
    Finding(
        14,
        "A mixed team beats its best member on Fermi, but not on disjunctive tasks",
        "An error (we infer: MAE) of 1.45 against 1.80, and 25.8% below the mean member.",
        "a mix of models, or two or more models, on a compensatory task and (3 or more seats) on a disjunctive one",
        [
            _on_estimates("MAE minus the best member's", mixing("mae", "minus_best_member"), _LOSS, "change"),
            _on_votes("Plurality minus the best member's", mixing("plurality", "minus_best_member"), Band(high=0.01)),
            _on_estimates("MAE below the mean member's", mixing("mae", "reduction_from_mean_member"), unit="share"),
        ],
    ),
    Finding(
        15,
        "Scaffolds and fine-tuning give no clear gain, logcalc does harm, and program-of-thought is best",
        "Scaffold 36.3% against 33.1% at N = 5. With programs, about 50% on RealFP and 76% on SciOly.",
        "a compensatory task under a plain prompt, scaffold, logcalc and pot, and a model with and without an adapter",
        [
            _on_estimates("Gain from scaffold", intervention("scaffold"), NoClearGain(high=0.05)),
            _on_estimates("Gain from an adapter", fine_tuning, NoClearGain(high=0.05)),
            _on_estimates("Gain from logcalc", intervention("logcalc"), _LOSS),
            _on_estimates("Gain from pot", programs, _GAIN, proviso=_ABOVE_ALL),
        ],
    ),
)


def judge_findings(scopes: Sequence[Scope]) -> list[Judged]:
    # The paper's figures are means over models.
    scopes = [replace(scope, mean=True) for scope in scopes if _is_scored_as_in_paper(scope)]
    return [Judged(finding, list(_evidence(finding, scopes))) for finding in FINDINGS]


def _is_scored_as_in_paper(scope: Scope) -> bool:
    """Not with partial credit, nor where replies cannot vote, nor in place of a task type whose plugin is absent."""
    notes = scope.rows("answer", question="helps").get("note", pd.Series()).dropna()
    reasons = (NO_VOTE, NO_INPUTS, AS_DISJUNCTIVE)
    return not scope.partial_credit and not any(reason in note for note in notes for reason in reasons)


def _evidence(finding: Finding, scopes: Sequence[Scope]) -> Iterator[Evidence]:
    seen = set()
    for part in finding.parts:
        for scope in scopes:
            if scope.type.name != part.task_type:
                continue
            for measure in part.measure(scope):
                # Two scopes of one task both see the tables that span its conditions.
                key = (part.name, scope.task, scope.simulated, measure.subject, measure.condition, measure.detail)
                if key not in seen:
                    seen.add(key)
                    yield Evidence(part, scope.task, scope.simulated, measure, part.decide(measure, scope.level))
