"""Chains of voted steps: the estimators against enumeration, and the truth that the simulated engine plants."""

import json
import math
from collections import Counter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats as distributions
from studies import run, simulated
from synthetic import SyntheticLog
from views import shown_tables

import steinerscale
from steinerscale.core import Step
from steinerscale.reporting.contents import Contents
from steinerscale.stats.correctness import chain_success, first_breaks, one_error_rate


def chains(folder, lengths):
    rows = (
        {
            "question": f"Problem {item}?",
            "answer": 10 * length,
            "steps": [{"question": f"Part {step}?", "answer": 10 * step} for step in range(1, length + 1)],
        }
        for item, length in enumerate(lengths)
    )
    (path := folder / "chains.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [{"path": str(path), "kind": "number"}]


def row(table, **keys):
    for key, wanted in keys.items():
        table = table[table[key].isna() if wanted is None else table[key].eq(wanted).fillna(False)]
    assert len(table) == 1, keys
    return table.iloc[0]


def vote(replies):
    """The plurality's score for pairs of an answer and its verdict."""
    votes = Counter(reply for reply in replies if pd.notna(reply[0]))
    leading = [right for (_, right), count in votes.items() if count == max(votes.values())]
    return np.mean(leading) if leading else 0.0


def test_success_and_first_breaks_against_every_outcome():
    chances = np.array([[0.9, 0.5, 0.2], [0.3, 1.0, np.nan], [0.0, 0.7, 0.7]])
    reached, broken = first_breaks(chances)
    for at, own in enumerate(chances):
        own, first = own[~np.isnan(own)], np.zeros(4)
        for outcome in product([True, False], repeat=len(own)):
            first[outcome.index(False) if False in outcome else 3] += np.where(outcome, own, 1 - own).prod()
        assert [*broken[at], chain_success(chances)[at]] == pytest.approx(first)
        assert reached[at] == pytest.approx([first[step:].sum() * (step < len(own)) for step in range(3)])


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
def test_one_error_rate_against_every_vote(n):
    accuracy = np.array([[1.0, 0.5, 0.9], [0.2, 0.9, np.nan], [np.nan] * 3])
    step = sum(
        np.where(votes, 0.7, 0.3).prod() * vote((each, each) for each in votes) for votes in product([1, 0], repeat=n)
    )
    assert one_error_rate(accuracy, n).value == pytest.approx((step**3 + step**2) / 2)
    assert one_error_rate(accuracy, n, steps=5).value == pytest.approx(step**5)


def test_the_tables_against_a_count_over_the_logs_rows(tmp_path):
    engine = simulated(accuracy=0.65, icc=0.2, unparsed=0.15)
    run(tmp_path, tasks=chains(tmp_path, [1, 2, 3] * 8), protocol="relay", team_sizes=[2, 3], repeats=2, engine=engine)
    log, tables = steinerscale.read_logs(tmp_path / "logs"), steinerscale.analyze(tmp_path / "logs", draws=100)
    log["reply"] = list(zip(log["answer"], log["correct"], strict=True))

    def value(source, n, metric, steps=None):
        return row(tables["chain"], source=source, n=n, metric=metric, steps=steps)["value"]

    teams = []
    for (n, _, _), team in log[log["role"] == "step"].groupby(["team_size", "item", "repeat"]):
        last = team[team["step"] == team["step"].max()]
        shown = json.loads(last["variables"].iloc[0])["shown"]
        right = [*(answer == str(10 * step) for step, answer in enumerate(shown, 1)), vote(last["reply"])]
        tokens = team["prompt_tokens"].sum() + team["output_tokens"].sum()
        second = len(right) > 1 and right[0] * (1 - right[1])
        teams.append((n, len(right), math.prod(right), right[-1], float(second), tokens))
    teams = pd.DataFrame(teams, columns=["n", "steps", "chain", "final", "second", "tokens"])
    assert ((teams["final"] % 1 > 0).any(), (teams["final"] > teams["chain"]).any()) == (True, True)
    pools = log[log["role"] == "guided"].groupby(["item", "step"])["reply"].agg(list)

    def predicted(score, n):
        return pools.map(lambda pool: np.mean(list(map(score, combinations(pool, n))))).groupby("item").prod().mean()

    for n, own in teams.groupby("n"):
        assert value("observed", n, "chain") == pytest.approx(own["chain"].mean())
        assert value("observed", n, "final") == pytest.approx(own["final"].mean())
        assert value("observed", n, "chain", 3) == pytest.approx(own.loc[own["steps"] == 3, "chain"].mean())
        second = row(tables["chain_breaks"], n=n, step=2, metric="first_break")
        assert second["value"] == pytest.approx(own["second"].mean())
        assert value("predicted", n, "error") == pytest.approx(predicted(vote, n) - own["chain"].mean())
        assert value("predicted", n, "potential") == pytest.approx(predicted(lambda t: any(r for _, r in t), n))
        way = row(tables["frontier"], protocol="relay", n=n)
        assert (way["value"], way["spent"]) == pytest.approx((own["final"].mean(), own["tokens"].mean()))
    assert value("predicted", None, "chain_limit") == pytest.approx(predicted(vote, 6))
    first = log[log["round"] == 1]
    voters = teams.query("n == 2")["tokens"].mean() / (first["prompt_tokens"] + first["output_tokens"]).mean()
    assert row(tables["equal_cost"], protocol="relay", n=2, metric="voters")["value"] == pytest.approx(voters)


def planted_vote(accuracy, icc, n):
    """A step's plurality: its chance is beta-distributed, and wrong answers take a half, a quarter... of the rest."""
    random, total = np.random.default_rng(0), 1 / icc - 1
    chance = distributions.beta(accuracy * total, (1 - accuracy) * total).ppf((np.arange(20_000) + 0.5) / 20_000)
    answers = np.where(random.random((n, len(chance))) < chance, 0, random.geometric(0.5, (n, len(chance))))
    counts = np.array([(answers == each).sum(axis=0) for each in range(answers.max() + 1)])
    leading = counts == counts.max(axis=0)
    return (leading[0] / leading.sum(axis=0)).mean()


def test_the_planted_chains_are_recovered_and_one_error_rate_promises_too_much(tmp_path):
    lengths = np.array([2, 4] * 100)
    keys = {"protocol": "relay", "team_sizes": [1, 7], "repeats": 1, "engine": simulated(accuracy=0.75, icc=0.5)}
    run(tmp_path, tasks=chains(tmp_path, lengths.tolist()), **keys)
    tables = steinerscale.analyze(tmp_path / "logs", draws=500, level=0.99)
    chain = tables["chain"]
    for n, source, steps in product((1, 7), ("observed", "predicted"), (None, 2, 4)):
        found = row(chain, source=source, n=n, steps=steps, metric="chain")
        assert found["low"] < np.mean(planted_vote(0.75, 0.5, n) ** (steps or lengths)) < found["high"]
    error, naive = (row(chain, source=each, n=7, metric="error") for each in ("predicted", "one_rate"))
    assert error["low"] < 0 < error["high"] < 0.1 < naive["low"]
    for step in (1, 2, 3):
        found = row(tables["chain_breaks"], n=1, step=step, metric="break_rate")
        assert found["low"] < 0.25 < found["high"]


def test_the_report_shows_chains_for_models_and_mixes(tmp_path):
    keys = {"models": ["alpha", "beta"], "mixes": {"pair": ["alpha", "beta"]}, "team_sizes": [1, 2, 4], "repeats": 2}
    run(tmp_path, tasks=chains(tmp_path, [2, 3] * 4), protocol="relay", engine=simulated(accuracy=0.7), **keys)
    tables = steinerscale.analyze(tmp_path / "logs", draws=100, mean=True)
    shown = shown_tables(Contents(tables))
    chain = row(tables["mean_chain"], source="observed", n=4, steps=None, metric="chain")["value"]
    right = {(line["Team"], line["N"]): line["Every step right (%)"] for line in shown["chain-chains-simulated"]}
    assert right["Mean of 2 models", "4"] == f"{100 * chain:.1f}" and ("pair", "4") in right
    assert any(line["Gain (points)"] for line in shown["equal_cost-chains-simulated"])
    assert set(tables["chain"].query("team == 'pair'")["source"]) == {"observed"}


def test_a_relay_does_not_inherit_the_cache_that_other_teams_filled(tmp_path):
    log = SyntheticLog(tmp_path, 4, steps=(Step("First?", "1"), Step("Second?", "1")))
    log.add(np.zeros((4, 2), int))
    for size, (round, prompt) in product((1, 2), [(2, 100), (3, 130)]):
        tokens = {"prompt_tokens": prompt, "cached_tokens": prompt - 1}
        log.add(np.zeros((4, size), int), stage=("relay", round), role="step", passed=0, **tokens)
    prices = {"model": {"input": 1, "output": 0, "cached_input": 0}}
    frontier = steinerscale.analyze(tmp_path, draws=100, prices=prices)["frontier"]
    assert list(frontier.query("protocol == 'relay'")["spent"] * 1e6) == pytest.approx([100 + 30, 100 + 30 + 2])


@pytest.mark.parametrize("size", [3, 20])
def test_the_limit_of_voting_on_steps_is_claimed_only_from_large_pools(tmp_path, size):
    run(tmp_path, tasks=chains(tmp_path, [2] * 4), protocol="relay", team_sizes=[size], repeats=1)
    table = shown_tables(Contents(steinerscale.analyze(tmp_path / "logs", draws=100)))
    ((row,),) = [shown for name, shown in table.items() if name.startswith("chain-")]
    assert ("The vote of all replies to each step (%)" in row) == (size == 20)


@pytest.mark.parametrize(("guided", "items"), [(6, 6), (3, 10)])
def test_an_unfinished_relay_has_its_potential_and_its_result_on_the_same_items(tmp_path, guided, items):
    log = SyntheticLog(tmp_path, 10, steps=(Step("Only?", "1"),))
    answers = np.tile(np.arange(10)[:, None] >= 6, 2).astype(int)
    log.add(answers)
    log.add(answers, stage=("relay", 2), role="step")
    log.add(answers[:guided], stage=("relay", 2), role="guided", repeat=1)
    chain = steinerscale.analyze(tmp_path, draws=100)["chain"].query("steps.isna() and n == 2")
    assert set(chain["items"]) == {items} and ("potential" in set(chain["metric"])) == (guided == 6)
    assert row(chain, source="observed", metric="chain")["value"] == pytest.approx(6 / items)
