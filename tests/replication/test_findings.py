import math

import numpy as np
import pytest
from reports import overview, real
from scipy.stats import norm
from synthetic import Estimates, SyntheticLog, Votes, condition, rows, team

from steinerscale import run
from steinerscale.analysis.replication.findings import FINDINGS
from steinerscale.analysis.replication.verdicts import Band, Decision, Evidence, Judged, Measure
from steinerscale.stats import Estimate

ITEMS = 1500


def verdicts(root, *numbers):
    found = overview(root).tables.verdicts
    return [found[number - 1].verdict for number in numbers]


def outcomes(root, number):
    evidence = overview(root).tables.verdicts[number - 1].evidence
    return {row.part.name: row.outcome for row in evidence if row.outcome}


def right_on(share, size, items=ITEMS):
    """Unanimous teams that are right on the first `share` of the items."""
    return np.repeat((np.arange(items) >= share * items).astype(int)[:, None], size, axis=1)


@pytest.mark.parametrize(
    ("band", "low", "high", "verdict"),
    [
        (Band(low=0), 0.01, 0.9, "agrees"),
        (Band(low=0), 0.0, 0.9, "inconclusive"),
        (Band(low=0), -0.2, -0.1, "differs"),
        (Band(-0.03, 0.03), -0.02, 0.02, "agrees"),
        (Band(-0.03, 0.03), -0.2, 0.2, "inconclusive"),
        (Band(-0.03, 0.03), 0.04, 0.2, "differs"),
        (Band(high=0.03), math.nan, math.nan, "inconclusive"),
    ],
)
def test_only_the_interval_decides(band, low, high, verdict):
    assert band.judge(Estimate(0.015, low, high)) == verdict


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [
        ([["agrees", "agrees"], ["agrees"]], "agrees"),
        ([["agrees"], []], "not tested"),
        ([["inconclusive"], [None]], "not tested"),
        ([["agrees", None], ["agrees"]], "agrees"),
        ([["agrees", "inconclusive"], ["agrees"]], "inconclusive"),
        ([["agrees", "differs"], []], "differs"),
        ([[], []], "not tested"),
    ],
)
def test_a_finding_agrees_only_when_all_of_it_is_tested_and_agrees(parts, verdict):
    finding, measure = FINDINGS[4], Measure("m", "c", "", Estimate(0.0))
    evidence = [
        Evidence(part, "task", False, measure, Decision(outcome))
        for part, outcomes in zip(finding.parts, parts, strict=False)
        for outcome in outcomes
    ]
    assert Judged(finding, evidence).verdict == verdict


def test_each_band_admits_the_papers_own_figures():
    stated = {
        (1, 0): [0.05, 0.2], (2, 0): [0.003], (3, 0): [0.0048], (4, 0): [0.53, 0.97], (6, 0): [0.004, 0.011],
        (7, 0): [0.083], (7, 1): [0.023], (8, 0): [0.018, 0.027], (9, 0): [0.86], (10, 0): [0.006, 0.03],
        (11, 0): [-0.006, 0.007], (12, 0): [1.3], (13, 0): [0.63], (14, 0): [-0.35],
    }  # fmt: skip
    assert [finding.number for finding in FINDINGS] == list(range(1, 16))
    for (number, part), values in stated.items():
        for value in values:
            assert FINDINGS[number - 1].parts[part].band.judge(Estimate(value, value, value)) == "agrees", number


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        (Estimate(0.01, -0.01, 0.03), "agrees"),
        (Estimate(0.032, -0.003, 0.067), "inconclusive"),
        (Estimate(0.005, 0.002, 0.008), "inconclusive"),
        (Estimate(0.035, 0.025, 0.045), "differs"),
    ],
)
def test_a_clear_gain_is_never_no_clear_gain(gain, verdict):
    assert [part.band.judge(gain) for part in FINDINGS[14].parts[:2]] == [verdict] * 2


def test_revision_needs_peers_and_few_against_many_needs_many(tmp_path):
    votes, fermi = SyntheticLog(tmp_path, ITEMS), SyntheticLog(tmp_path, ITEMS, "fermi", "estimate")
    for stage, share in (((None, 1), 0.4), (("debate", 2), 0.5)):
        fermi.add(3.0 * right_on(0.5, 1), real("m"), stage=stage)
        for size in (1, 2, 3):
            votes.add(right_on(share, size), real("m"), stage=stage)
    assert verdicts(tmp_path, 5, 11) == ["not tested"] * 2
    assert outcomes(tmp_path, 5) == {"Gain over round 1, with peers": "agrees"}


def test_correlated_agents_agree_and_independent_ones_differ(tmp_path):
    SyntheticLog(tmp_path / "alike", ITEMS).study(Votes.planted(ITEMS, icc=0.9), real("m"), sizes=(1, 2, 30), seed=9)
    SyntheticLog(tmp_path / "apart", ITEMS).study(Votes.planted(ITEMS, 0.6, 0.02), real("m"), sizes=(1, 2, 10))
    assert verdicts(tmp_path / "alike", 1, 2, 3, 4, 5, 8) == ["agrees"] * 4 + ["not tested"] * 2
    assert verdicts(tmp_path / "apart", 1, 2, 4) == ["agrees", "differs", "differs"]


def test_agents_that_never_vary_differ_on_pass_and_unlike_sizes_on_prediction(tmp_path):
    log = SyntheticLog(tmp_path / "same", ITEMS)
    log.add(right_on(0.4, 30), real("m"))
    assert verdicts(log.root, 1) == ["differs"]
    log.add(right_on(0.7, 2), real("m"))
    assert verdicts(log.root, 3) == ["differs"]


def test_few_items_agree_with_no_claim_that_nothing_changes(tmp_path):
    SyntheticLog(tmp_path, 12).add(right_on(0.5, 30, 12), real("m"))
    assert verdicts(tmp_path, 2) == ["inconclusive"]


@pytest.mark.parametrize(
    ("size", "expected"), [(5, ["not tested"] * 2), (30, ["differs", "agrees"]), (50, ["differs", "agrees"])]
)
def test_a_flat_curve_speaks_of_teams_of_30_only_if_it_reaches_them(tmp_path, size, expected):
    SyntheticLog(tmp_path, 400).add(right_on(0.5, size, 400), real("m"))
    found = overview(tmp_path)
    assert [each.verdict for each in found.tables.verdicts[:2]] == expected
    assert ("teams of 30" in str(rows(found.tables["findings_evidence"], finding=2).note.item())) == (size == 5)


def test_growth_past_teams_of_30_refutes_nothing_about_them():
    part, gain = FINDINGS[1].parts[0], Estimate(0.06, 0.05, 0.07, 500)
    assert [part.decide(Measure("m", "c", "", gain, n=n), 0.95).verdict for n in (30, 100)] == ["differs", None]


@pytest.mark.parametrize("models", [1, 2])
def test_a_team_of_64_tests_the_claims_about_30_at_30(tmp_path, models):
    log = SyntheticLog(tmp_path, 200)
    for seed in range(models):
        log.study(Votes.planted(200, 0.5, 0.25, seed=9), real(f"m{seed}"), sizes=(64,), seed=seed)
    tables, up_to_30 = overview(tmp_path).tables, overview(tmp_path, max_n=30).tables
    assert list(tables["findings"]["verdict"][:2]) == ["agrees", "differs"]
    for number, metric in ((1, "pass"), (2, "plurality")):
        found = rows(tables["findings_evidence"], finding=number).iloc[0]
        gains = up_to_30["gains" if models == 1 else "mean_gains"]
        direct = rows(gains, metric=metric, source="pooled", n_from=number, n=30).iloc[0]
        assert (found.detail, found.value) == (f"N = {number} to 30", pytest.approx(direct.value))
        assert found.low <= direct.low + 0.002 and direct.high - 0.002 <= found.high < direct.high + 0.03


@pytest.mark.parametrize(("sizes", "repeats"), [((64,), 1), ((5,), 6)])
def test_a_sweep_is_tested_at_30_wherever_its_pools_reach_that(tmp_path, sizes, repeats):
    log = SyntheticLog(tmp_path, 300)
    for temperature, lucky_items in ((0.2, 0), (1.0, 240)):
        answers = right_on(0.4, sizes[0] * repeats, 300)
        answers[:lucky_items, :2] = 0
        log.add(answers.reshape(300, repeats, -1), real("m"), condition(temperature=temperature))
    finding = overview(tmp_path).tables.verdicts[6]
    assert finding.verdict == "agrees"
    assert all(row.measure.detail.endswith("N = 30") for row in finding.evidence)


def test_a_model_with_no_room_to_gain_or_no_sampling_tests_no_claim_about_growth(tmp_path):
    SyntheticLog(tmp_path / "solved", 400).add(right_on(0.98, 30, 400), real("m"))
    SyntheticLog(tmp_path / "greedy", 400).add(right_on(0.5, 30, 400), real("m"), condition(temperature=0))
    assert verdicts(tmp_path / "solved", 1, 2) == ["not tested"] * 2
    assert verdicts(tmp_path / "greedy", 1, 2, 4) == ["not tested"] * 3
    evidence = rows(overview(tmp_path / "solved").tables["findings_evidence"], finding=1).iloc[0]
    assert (evidence.verdict, evidence.note) == ("not tested", "one agent scores 98.0%, which leaves a team no room")


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_an_undecided_peak_says_how_many_items_would_find_the_papers(level):
    z = norm.ppf((1 + level) / 2)
    fall = Measure("m", "c", "", Estimate(0.002, 0.002 - z * 0.01, 0.002 + z * 0.01, 500), n=30)
    decision = FINDINGS[5].parts[0].decide(fall, level)
    assert f"about {decision.items_needed:,} items" in decision.reason
    assert norm.cdf(0.0075 / (0.01 * math.sqrt(500 / decision.items_needed)) - z) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("models", [1, 2])
def test_estimates_without_any_bias_differ_on_the_bias_share(tmp_path, models):
    log = SyntheticLog(tmp_path, 300, kind="estimate")
    for seed in range(models):
        errors = np.random.default_rng(seed).normal(0, 1, (300, 4))
        # Shrinking each item's mean takes the estimate of B² below 0, as luck does half the time.
        log.add(errors - 0.08 * errors.mean(axis=1, keepdims=True), real(f"m{seed}"))
    share = overview(tmp_path).tables.verdicts[8].evidence[0]
    value, low, high, _, note = share.measure.estimate
    assert (share.outcome, value, low, note) == ("differs", 0, 0, None)
    assert 0 < high < 0.1


def test_teams_too_small_to_grow_test_nothing(tmp_path):
    SyntheticLog(tmp_path, ITEMS).add(right_on(0.5, 3), real("m"))
    assert verdicts(tmp_path, 1, 2) == ["not tested"] * 2


def test_simulated_data_decides_nothing_even_beside_real_data(tmp_path):
    log = SyntheticLog(tmp_path, 400)
    log.study(Votes.planted(400, icc=0.85), team("planted"), sizes=(6,))
    tables = overview(tmp_path).tables
    assert set(tables["findings"]["verdict"]) == set(tables["findings_evidence"]["verdict"]) == {"not tested"}
    assert rows(tables["findings"], finding=4)["verdict_on_simulated"].item() == "agrees"
    log.study(Votes.planted(400, icc=0.1), real("m"), sizes=(6,))
    icc = overview(tmp_path).tables.verdicts[3]
    assert (icc.verdict, icc.dry_run) == ("differs", "agrees")


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({1: 0.5, 2: 0.5, 3: 0.5, 30: 0.5}, ["agrees", "inconclusive"]),
        ({1: 0.4, 2: 0.5, 3: 0.6, 30: 0.5}, ["agrees", "agrees"]),
        ({1: 0.4, 2: 0.5, 3: 0.6, 30: 0.7}, ["differs", "differs"]),
        ({1: 0.38, 2: 0.3, 3: 0.3, 30: 0.3}, ["differs", "inconclusive"]),
        ({1: 0.9, 2: 0.4, 3: 0.4, 30: 0.4}, ["inconclusive", "inconclusive"]),
        ({1: 0.5, 2: 0.5, 3: 0.5, 5: 0.51}, ["not tested", "not tested"]),
    ],
)
def test_revision_is_judged_on_debate_and_not_on_its_control(tmp_path, after, expected):
    log = SyntheticLog(tmp_path, ITEMS)
    for size, share in after.items():
        log.add(right_on(0.4, size), real("m"))
        for number in (2, 3):
            log.add(right_on(share, size), real("m"), stage=("debate", number))
            log.add(right_on(0.1, size), real("m"), stage=("self", number))
    assert verdicts(tmp_path, 5, 6) == expected


@pytest.mark.parametrize(("rounds", "expected"), [(2, ["agrees", "not tested"]), (4, ["agrees", "agrees"])])
def test_the_peak_is_tested_in_round_3_and_nothing_in_a_later_one(tmp_path, rounds, expected):
    log = SyntheticLog(tmp_path, 600)
    for size, share in {2: 0.5, 3: 0.6, 30: 0.5}.items():
        log.add(right_on(0.4, size, 600), real("m"))
        for number in range(2, rounds + 1):
            log.add(right_on(share if number < 4 else 0.1, size, 600), real("m"), stage=("debate", number))
    assert verdicts(tmp_path, 5, 6) == expected


def test_a_ring_gives_large_teams_no_more_peers_and_tests_nothing(tmp_path):
    study = {"tasks": ["sample_arithmetic"], "limit": 4, "models": ["m"], "team_sizes": [2, 5], "rounds": 2}
    protocols = [{"label": "all"}, {"label": "ring", "topology": "ring"}, "mixture"]
    run(study | {"protocol": protocols, "engine": "simulated"}, tmp_path)
    details = rows(overview(tmp_path).tables["findings_evidence"], finding=5)["detail"]
    assert {detail.split(",")[0] for detail in details} == {"all"}


def test_a_debate_that_stops_early_does_not_test_the_papers_revision(tmp_path):
    log = SyntheticLog(tmp_path, 200)
    for size in (2, 5, 30):
        log.add(right_on(0.4, size, 200), real("m"))
        log.add(right_on(0.2, size, 200), real("m"), stage=("until_agreed", 2))
    assert verdicts(tmp_path, 5, 6) == ["not tested"] * 2


def test_biased_estimates_agree_and_unbiased_ones_differ(tmp_path):
    for name, bias, share in (("biased", 2.0, 0.9), ("noisy", 0.3, 0.05)):
        # Another seed than the replies', or the noise would repeat the biases.
        population = Estimates.planted(ITEMS, bias, share, seed=9)
        SyntheticLog(tmp_path / name, ITEMS, kind="estimate").study(population, real("m"), sizes=(1, 30), rounds=2)
    assert verdicts(tmp_path / "biased", 8, 9, 10, 11, 1) == ["agrees"] * 4 + ["not tested"]
    assert verdicts(tmp_path / "noisy", 8, 9) == ["differs"] * 2


@pytest.mark.parametrize(("factor", "verdict"), [(1.6, "agrees"), (0.6, "differs")])
def test_temperature_sets_the_hottest_against_the_coldest(tmp_path, factor, verdict):
    bias = Estimates.planted(600, seed=9).bias
    log = SyntheticLog(tmp_path, 600, kind="estimate")
    votes = SyntheticLog(tmp_path, 600, "votes")
    for temperature, scale in ((1.0, factor), (0.2, 1), (0.4, 1 / factor)):
        log.study(Estimates(bias, 0.3 * scale), real("m"), condition(temperature=temperature), sizes=(30,))
        answers = right_on(0.4, 30, 600)
        answers[: round(300 * scale), 0] = 0
        votes.add(answers, real("m"), condition(temperature=temperature))
    assert verdicts(tmp_path, 7, 12) == [verdict] * 2


@pytest.mark.parametrize(("alike", "verdict"), [(True, "agrees"), (False, "differs")])
def test_likeness_of_biases(tmp_path, alike, verdict):
    log = SyntheticLog(tmp_path, 300, kind="estimate")
    for seed in range(3):
        log.study(Estimates.planted(300, seed=0 if alike else seed), real(f"m{seed}"), sizes=(3,), seed=seed + 9)
    assert verdicts(tmp_path, 13) == [verdict]


def test_a_mix_needs_both_kinds_of_task_to_agree(tmp_path):
    fermi, votes = SyntheticLog(tmp_path, 400, "fermi", "estimate"), SyntheticLog(tmp_path, 400, "votes")
    for seed in range(2):
        fermi.study(Estimates.planted(400, seed=seed), real(f"m{seed}"), sizes=(2,), seed=seed + 9)
    assert verdicts(tmp_path, 14) == ["not tested"]
    for seed, share in enumerate((0.2, 0.7)):
        votes.add(right_on(share, 2, 400), real(f"m{seed}"))
    assert verdicts(tmp_path, 14) == ["not tested"], "two members cannot outvote each other"
    votes.add(right_on(0.3, 2, 400), real("m2"))
    assert verdicts(tmp_path, 14) == ["agrees"]


def test_each_intervention_has_its_own_direction(tmp_path):
    log = SyntheticLog(tmp_path, 600, kind="estimate")

    def tuned(label, adapter):
        return team(label, simulated=False, source={"id": "base", "adapter": adapter})

    # The adapter is declared first, so its table holds the base minus it.
    log.add(3.0 * right_on(0.6, 2, 600), tuned("base+lora", "lora"))
    for prompt, share in (("answer_first", 0.4), ("scaffold", 0.41), ("logcalc", 0.2), ("pot", 0.6)):
        log.add(3.0 * right_on(share, 2, 600), tuned("base", None), condition(prompt))
    expected = {f"Gain from {name}": "agrees" for name in ("scaffold", "logcalc", "pot")}
    assert outcomes(tmp_path, 15) == expected | {"Gain from an adapter": "differs"}
    log.add(3.0 * right_on(0.9, 2, 600), tuned("base", None), condition("grounding"))
    assert outcomes(tmp_path, 15)["Gain from pot"] == "differs"


def test_a_model_that_is_never_right_on_a_few_items_confirms_no_prediction(tmp_path):
    log = SyntheticLog(tmp_path, 10)
    for size in (1, 3, 10):
        answers = right_on(0, size, 10)
        answers[0, 0] = size != 10
        log.add(answers, real("m"))
    assert verdicts(tmp_path, 3) == ["inconclusive"]
