"""Scores between 0 and 1, against enumeration."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from support import cli
from synthetic import SyntheticLog, row, rows, team, value

from steinerscale import analyze, compare, stats

ITEMS = 24
WORTH = np.array([1, 0.75, 0.3, 0.3, 0, 0])
"""The credit of each answer. The last is for -1, no answer."""


def add(log, answers, *arguments, **options):
    log.add(answers, *arguments, credit=WORTH[answers], **options)


def vote(members):
    votes = Counter(answer for answer in members if answer >= 0)
    return np.mean([WORTH[answer] for answer, count in votes.items() if count == max(votes.values())] or [0])


METRICS = {
    "pass": lambda members: WORTH[list(members)].max(),
    "all_correct": lambda members: WORTH[list(members)].min(),
    "plurality": vote,
}


def over_subsets(pools, n, metric):
    return np.mean([np.mean([metric(members) for members in combinations(pool, n)]) for pool in pools])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    random, log = np.random.default_rng(0), SyntheticLog(tmp_path_factory.mktemp("log"), ITEMS)
    shares = random.dirichlet(np.full(6, 0.6), ITEMS)
    two, four, revised, other = (np.array([random.choice(6, n, p=p) - 1 for p in shares]) for n in (2, 4, 4, 4))
    add(log, two, score=WORTH[two], logprob=-1.0)
    add(log, four, score=WORTH[four], logprob=-1.0)
    add(log, revised, stage=("debate", 2))
    add(log, other, "other")
    tables = analyze(log.root, draws=200, teams=["model"])
    return {
        "log": log,
        "tables": tables,
        "pools": np.hstack([two, four]),
        "four": four,
        "revised": revised,
        "other": other,
    }


@pytest.mark.parametrize("metric", METRICS)
def test_curves_are_the_means_over_teams_and_over_all_subsets(study, metric):
    scaling = rows(study["tables"]["scaling"], metric=metric)
    for n in range(1, 7):
        assert value(scaling, source="pooled", n=n) == pytest.approx(over_subsets(study["pools"], n, METRICS[metric]))
    for round, teams in ((1, study["four"]), (2, study["revised"])):
        found = row(scaling, source="observed", n=4, round=round)
        assert found["value"] == pytest.approx(over_subsets(teams, 4, METRICS[metric]))
        assert 0 <= found["low"] < found["value"] < found["high"] <= 1


def test_the_summary_is_of_the_credits(study):
    credit, summary = WORTH[study["pools"]], study["tables"]["summary"]
    expected = {
        "accuracy": credit.mean(),
        "full_credit": (credit == 1).mean(),
        "pool_pass": credit.max(axis=1).mean(),
        "modal_limit": np.mean([vote(pool) for pool in study["pools"]]),
        "icc": 1 - credit.var(axis=1, ddof=1).mean() / credit.var(),
    }
    assert {name: value(summary, metric=name) for name in expected} == pytest.approx(expected)


def test_the_icc_of_credits_is_that_of_correctness_on_noughts_and_ones():
    random = np.random.default_rng(1)
    sizes = random.integers(0, 6, 50)
    item = np.repeat(np.arange(50), sizes)
    right = (random.random(len(item)) < random.random(50)[item]).astype(float)
    expected = stats.correctness_icc(np.bincount(item, right, 50), sizes).value
    assert stats.credit_icc(item, right, 50).value == pytest.approx(expected)


def test_revision_and_compare_use_the_credits(study):
    before, after, revision = WORTH[study["four"]], WORTH[study["revised"]], study["tables"]["revision"]
    assert value(revision, metric="accuracy_gain") == pytest.approx((after - before).mean())
    assert value(revision, metric="score_fell") == pytest.approx((after < before).sum() / (before > 0).sum())
    found = row(compare(study["log"].root, teams=["other"], baseline={"team": "model"}, draws=200))
    assert found["value"] == pytest.approx(over_subsets(study["other"], 4, vote) - over_subsets(study["four"], 4, vote))


def test_a_scorer_that_knows_the_credit_reaches_pass_and_equal_confidence_gives_the_vote(study):
    for selector, equal in (("best_score", "pass"), ("confidence", "baseline")):
        found = rows(study["tables"]["selectors"], selector=selector)
        assert rows(found, metric="accuracy")["value"].tolist() == pytest.approx(
            rows(found, metric=equal)["value"].tolist()
        )
        assert len(rows(found, metric="accuracy")) == 8


def test_what_holds_only_for_noughts_and_ones_is_absent_with_the_reason(study):
    absent = {"scaling": ["ideal_pass", "ideal_majority"], "bounds": ["paper_bound"], "revision": ["right_to_wrong"]}
    for table, metrics in absent.items():
        for metric in metrics:
            found = rows(study["tables"][table], metric=metric)
            assert len(found) and found["value"].isna().all() and found["note"].str.contains("partial credit").all()
    assert "scored 0 or 1" in study["tables"].omitted["forecast"]


def test_sentences_speak_of_scores_and_the_papers_findings_are_not_judged(study, tmp_path):
    log, answers = SyntheticLog(tmp_path / "log", ITEMS), study["pools"]
    add(log, answers, team("real", simulated=False))
    printed = cli("analyze", log.root, "--out", tmp_path / "out", "--tables-only", "--details", "--draws", "200").output
    assert f"against {WORTH[answers].mean():.1%}," in printed and "scores are mean credits" in printed
    assert set(analyze(log.root, draws=200)["findings"]["verdict"]) == {"not tested"}


def test_bounds_hold_whatever_the_missing_replies_scored(study, tmp_path):
    log, pools = SyntheticLog(tmp_path, ITEMS), study["pools"]
    add(log, pools[:, :3])
    add(log, pools[4:, 3:], items=range(4, ITEMS), repeat=1)
    bounds = analyze(tmp_path, draws=200)["scaling_bounds"]
    for metric in ("pass", "plurality"):
        lower, upper = (value(bounds, metric=metric, n=5, bound=end) for end in ("lower", "upper"))
        assert lower < over_subsets(pools, 5, METRICS[metric]) < upper <= lower + 4 / ITEMS + 1e-9
