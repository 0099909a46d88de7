"""Additive tasks, against enumeration, a planted truth and ProtoQA's survey."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from reports import overview
from studies import run, simulated, write_study, write_task
from support import cli
from views import shown_tables

import steinerscale
from steinerscale.analysis.scopes import find_estimate, where

POINTS = {"dog": 5, "cat": 3, "fish": 1, "bird": 1}
REFERENCE = "fish = 1; dog|puppy = 5; cat = 3; bird = 1"


def by_hand(replies):
    """One team's metrics, from its members' lists."""
    members = [{"dog" if answer == "puppy" else answer for answer in reply} for reply in replies]
    given = set().union(*members)
    repeats = sum(len(each & POINTS.keys()) for each in members) - len(given & POINTS.keys())
    covered = sum(POINTS.get(answer, 0) for answer in given) / 10
    loss = sum([points for answer, points in POINTS.items() if answer not in given][:repeats]) / 10
    unmatched = len(given - POINTS.keys()) / len(given) if given else np.nan
    return {"coverage": covered, "ideal_coverage": covered + loss, "process_loss": loss, "unmatched": unmatched}


def analysed(folder, rows):
    pd.DataFrame(rows).assign(reference=REFERENCE).to_csv(folder / "replies.csv", index=False)
    steinerscale.import_file(folder / "replies.csv", "list", folder / "logs", task="pets")
    return steinerscale.analyze(folder / "logs", draws=100)


def test_curves_match_enumeration(tmp_path):
    chance, words = random.Random(0), [*POINTS, "puppy", "rock", "tree"]
    pools = [[chance.sample(words, chance.randrange(4)) for _ in range(6)] for _ in range(8)] + [[[]] * 6]
    rows = [
        {"item": item, "model": "m", "response": "FINAL: " + "; ".join(reply)}
        for item, pool in enumerate(pools)
        for reply in pool
    ]
    tables = analysed(tmp_path, rows)
    for n in range(1, 7):
        means = pd.DataFrame(
            [pd.DataFrame(map(by_hand, itertools.combinations(pool, n))).mean() for pool in pools]
        ).mean()
        for metric, expected in means.items():
            exact = metric == "coverage" or n in (1, 6)
            for source in ("pooled", "observed")[: 1 + (n == 6)]:
                found = find_estimate(tables["scaling"], source=source, n=n, metric=metric)
                assert found.value == pytest.approx(expected, abs=1e-9 if exact else 0.008), (n, metric)
    scoring = [[{"dog" if a == "puppy" else a for a in reply} & POINTS.keys() for reply in pool] for pool in pools]
    pairs = [pair for pool in scoring for pair in itertools.permutations(pool, 2)]
    overlap = sum(len(one & other) for one, other in pairs) / sum(len(one) for one, _ in pairs)
    assert find_estimate(tables["summary"], metric="overlap").value == pytest.approx(overlap)
    assert find_estimate(tables["summary"], metric="coverage_limit").value == pytest.approx(means["coverage"])
    unmatched = tables["unmatched_answers"].groupby("answer")["value"].sum()
    assert dict(unmatched) == {w: sum(w in reply for pool in pools for reply in pool) for w in ("rock", "tree")}


def test_later_rounds_add_to_what_the_team_has(tmp_path):
    rounds = {1: ["dog", "puppy"], 2: ["cat", "rock"], 3: ["dog", "fish"]}
    rows = [
        {"item": 0, "model": "m", "round": round, "agent": agent, "answer": answer}
        for round, answers in rounds.items()
        for agent, answer in enumerate(answers)
    ]
    tables = analysed(tmp_path, rows)
    for round in rounds:
        for metric, expected in by_hand([[a] for r in range(1, round + 1) for a in rounds[r]]).items():
            found = find_estimate(tables["scaling"], source="observed", round=round, metric=metric)
            assert found.value == pytest.approx(expected)
    assert find_estimate(tables["revision"], round=3, metric="coverage_gain").value == pytest.approx(0.4)


def test_models_with_lists_of_different_lengths_can_be_mixed(tmp_path):
    answers = {"short": "dog", "long": "cat; a1; a2; a3; a4; a5", "silent": ""}
    rows = [{"item": i, "model": m, "answer": a} for m, a in answers.items() for i in range(3) for _ in range(3)]
    mixes = analysed(tmp_path, rows)["synthetic_mixes"]
    assert where(mixes, metric="mix")["value"].max() == pytest.approx(0.8)


def pets(folder, count, reference=REFERENCE, **keys):
    (task,) = write_task(folder, {f"q{i}": (f"Name pet {i}.", reference) for i in range(count)}, kind="list")
    return [task | keys]


def test_the_planted_truth_is_recovered(tmp_path):
    """Each of a team's 2N tries gives an answer with chance 0.4 times its share of the points."""
    engine = simulated(accuracy=0.4, icc=0)
    run(tmp_path, tasks=pets(tmp_path, 150, max_answers=2), team_sizes=[12], rounds=1, engine=engine)
    scaling = steinerscale.analyze(tmp_path / "logs", draws=1000, level=0.99)["scaling"]
    for n in (1, 3, 12):
        truth = sum(p / 10 * (1 - (1 - 0.4 * p / 10) ** (2 * n)) for p in POINTS.values())
        found = find_estimate(scaling, source="pooled", n=n, metric="coverage")
        assert found.low < truth < found.high < found.low + 0.07


def test_a_new_alias_regrades_and_generates_nothing(tmp_path):
    keys = {"team_sizes": [20], "rounds": 1, "engine": simulated(accuracy=0)}
    run(tmp_path, tasks=pets(tmp_path, 1), **keys)
    before = steinerscale.analyze(tmp_path / "logs", draws=100)
    common = before["unmatched_answers"].iloc[0]
    assert find_estimate(before["summary"], metric="accuracy").value == 0
    assert run(tmp_path, tasks=pets(tmp_path, 1, REFERENCE.replace("cat", f"cat|{common['answer']}")), **keys) == 0
    after = steinerscale.analyze(tmp_path / "logs", draws=100)
    assert find_estimate(after["summary"], metric="accuracy").value == pytest.approx(0.3 * common["value"] / 20)
    assert common["answer"] not in set(after["unmatched_answers"]["answer"])


def test_a_private_task_shows_no_answers(tmp_path):
    run(tmp_path, tasks=pets(tmp_path, 2, private=True), rounds=1, engine=simulated(accuracy=0))
    assert "unmatched_answers" not in steinerscale.analyze(tmp_path / "logs", draws=100)


def test_the_survey_gives_the_published_curve(tmp_path, shared):
    path = shared / "data/protoqa/dev.crowdsourced.jsonl"
    assert "a mean score of 24." in cli("import", path, "--kind", "list", "--out", tmp_path / "logs").output
    scaling = steinerscale.analyze(tmp_path / "logs", draws=100)["scaling"]
    assert len(steinerscale.read_logs(tmp_path / "logs")) == 5192
    curve = where(scaling, source="pooled", metric="coverage", n=[1, 2, 5, 10, 30])
    assert list(curve["value"].round(4)) == [0.2444, 0.3887, 0.6168, 0.7757, 0.9390]
    assert set(curve["items"]) == {52}


def test_a_revision_asks_for_what_is_missing_and_the_transcript_adds_it_up(tmp_path):
    engine = simulated(accuracy=1)
    run(tmp_path, tasks=pets(tmp_path, 1, "dog = 1", max_answers=1), team_sizes=[2], engine=engine, judges=[{}])
    first, second = cli("show", tmp_path / "logs", "--prompts").output.split("--- Round ")[1:]
    assert "Give one answer." in first and "still missing" not in first and "still missing" in second
    assert "the team has 1 of the 1 scoring answers, and 100% of the points" in second
    assert set(steinerscale.read_logs(tmp_path / "logs")["role"]) == {"member"}


def test_the_plan_promises_no_saving_from_stopping_lists_early(tmp_path):
    for tasks, saves in ((["sample_arithmetic"], True), (pets(tmp_path, 40), False)):
        assert ("would save" in cli("plan", write_study(tmp_path, tasks=tasks)).output) == saves


def test_members_can_be_dealt_parts(tmp_path):
    parts = ["Name only mammals.", "Name only birds."]
    run(tmp_path, tasks=pets(tmp_path, 4), team_sizes=[2], rounds=1, personas=parts, engine=simulated(accuracy=1))
    teams = steinerscale.read_logs(tmp_path / "logs").groupby("item")
    assert list(teams["persona"].nunique()) == [2] * 4
    expected = np.mean([by_hand(team["answer"].str.split("; "))["coverage"] for _, team in teams])
    side_by_side = steinerscale.analyze(tmp_path / "logs", draws=100)["shared_coverage"]
    assert find_estimate(side_by_side, metric="coverage").value == pytest.approx(expected)


def test_the_summary_sets_coverage_under_its_own_potential_and_not_the_best_member(tmp_path):
    replies = itertools.product("ab", ("dog", "dog", "fish"))
    analysed(tmp_path, [{"item": 0, "model": model, "response": f"FINAL: {each}"} for model, each in replies])
    first = shown_tables(overview(tmp_path / "logs"))["scaling-pets"][0]
    shown = [first[heading] for heading in ("Team", "One agent (%)", "If no answer were repeated (%)", "Coverage (%)")]
    assert shown == ["a", "36.7", "90.0", "60.0"]
