"""Costs against sums over the log's rows, and choices against planted truths and the null."""

from unittest.mock import patch

import numpy as np
import pytest
import studies
from support import cli
from synthetic import SyntheticLog, Votes, condition, team

from steinerscale import analyze, compare, read_logs
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.analysis.scopes import where
from steinerscale.analysis.tables import chain
from steinerscale.errors import SteinerscaleError
from steinerscale.stats import Bootstrap, Tally, estimate, share, wilson
from steinerscale.stats.choosing import on_frontier

PRICES = {"small": {"input": 1, "output": 4}, "large": {"input": 5, "output": 20}}


@pytest.fixture(autouse=True, scope="module")
def without_forecasts():
    with patch.object(ANALYSES["forecast"], "task_types", ()):
        yield


def one(table, **keys):
    (row,) = where(table, **keys).to_dict("records")
    return row


def test_the_frontier_is_what_no_other_option_dominates():
    random = np.random.default_rng(0)
    for costs, scores in random.integers(0, 6, (100, 2, 9)).astype(float):
        as_good = (costs[:, None] <= costs) & (scores[:, None] >= scores)
        assert (on_frontier(costs, scores) == ~(as_good & ~as_good.T).any(axis=0)).all()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Small agents are right half of the time on every item, so their vote overtakes a large agent's 65%."""
    log = SyntheticLog(tmp_path_factory.mktemp("planted"), 300)
    small, large = Votes(np.full(300, 0.5)), Votes((np.arange(300) < 195).astype(float))
    log.study(small, "small", sizes=(3, 27), rounds=2, protocols=("debate",))
    log.study(large, "large", sizes=(4,))
    log.study([small, large], team("pair", ["small", "large"]), sizes=(2,))
    return log.root


def test_a_team_of_small_ones_wins_only_where_the_large_model_is_dear(planted):
    tables = analyze(planted, draws=200, prices=PRICES, budgets=[1e-4, 3e-4, 3e-3])
    # A reply has 100 + 50 tokens, and a revision in a team of three 250 + 50.
    frontier = tables["frontier"]
    assert one(frontier, team="small", round=2, n=3)["spent"] == pytest.approx(3 * (300 + 450) / 1e6)
    assert one(frontier, team="pair")["spent"] == pytest.approx((300 + 1500) / 1e6)
    assert one(frontier, team="small", round=1, n=5)["on_frontier"]
    assert not one(frontier, team="large", n=2)["on_frontier"]
    best = where(tables["best_choice"], metric="score")
    assert list(best["choice"].fillna("")) == ["", "1 x small", "10 x small"]
    assert one(best, budget=3e-3)["value"] == pytest.approx(one(frontier, team="small", round=1, n=10)["value"])
    between = where(tables["equal_cost_teams"], team="large", baseline_team="small")
    assert one(between, metric="voters")["value"] == pytest.approx(5)
    vote = one(frontier, team="small", round=1, n=5)["value"]
    assert one(between, metric="gain")["value"] == pytest.approx(0.65 - vote)
    cheap = analyze(planted, draws=200, prices=PRICES | {"large": {"input": 1, "output": 5}}, budgets=[7e-4])
    assert one(cheap["best_choice"], metric="score")["choice"] == "1 x large"


def test_a_mix_and_a_debate_meet_votes_of_their_own_cost(planted):
    tables = analyze(planted, draws=200, prices=PRICES)
    mix = where(tables["equal_cost_teams"], team="pair")
    voters = where(mix, metric="voters").set_index("baseline_team")["value"]
    assert voters.to_dict() == pytest.approx({"small": 6, "large": 1.2})
    assert one(mix, metric="gain_over_best_member")["baseline_team"] == "small"
    assert one(tables["equal_cost"], n=3, metric="voters")["value"] == pytest.approx(7.5)
    assert "the pooled curve stops at 30" in one(tables["equal_cost"], n=27, metric="gain")["note"]
    assert one(tables["equal_cost"], n=3, metric="gain")["high"] < 0
    assert one(tables["revision"], n=3, metric="accuracy_gain")["value"] > 0
    claims = where(tables["answer"], team="small", against="equal_cost").set_index("n")
    assert claims["verdict"].to_dict() == {3: "worse", 27: "not_measured"}
    # It costs as much as 7.5 voters, and loses even to 7.
    assert claims.loc[3, ["cost", "baseline_cost"]].tolist() == pytest.approx([7.5 * 3e-4, 7 * 3e-4])


def test_a_vote_of_equal_cost_goes_as_far_as_the_pool_does(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.study(Votes(np.full(40, 0.4)), sizes=(10,), repeats=6, rounds=2)
    tables = analyze(tmp_path, draws=200)
    assert where(tables["scaling"], source="pooled")["n"].max() == 30
    vote = one(analyze(tmp_path, draws=200, max_n=50)["scaling"], source="pooled", n=50, metric="plurality")
    assert one(tables["equal_cost"], metric="voters")["value"] == pytest.approx(10 * (150 + 650) / 150)
    assert one(tables["ways"], source="pooled", n=50, metric="plurality")["value"] == pytest.approx(vote["value"])
    assert one(tables["answer"], against="equal_cost")["verdict"] == "worse"
    assert one(analyze(tmp_path, draws=200, max_n=30)["answer"], against="equal_cost")["verdict"] == "not_measured"


def test_tokens_of_different_models_are_never_compared(planted):
    tables = analyze(planted, draws=200, prices={"small": PRICES["small"]})
    warning = "tokens of different models are no common cost, and there is no price for large"
    units = tables["frontier"].groupby("among")["unit"].agg(set).to_dict()
    assert units == {"priced models": {"money"}, "large": {"tokens"}, "large + small": {"tokens"}}
    assert not where(tables["frontier"], among="large + small")["on_frontier"].any()
    assert set(tables["best_choice"]["among"]) == {"priced models"}
    between = tables["equal_cost_teams"]
    assert between["value"].isna().all() and set(between["note"]) == {warning}
    mix = one(tables["answer"], team="pair", question="budget")
    assert (mix["verdict"], mix["note"]) == ("not_measured", warning)
    assert (
        f"costs 450 tokens against 450 tokens per item; {warning[:38]}"
        in cli("compare", planted, "--team", "large", "--baseline-team", "small", "--n", 3).output
    )
    row = compare(planted, teams=["large"], baseline={"team": "small"}, sizes=[3], prices=PRICES).iloc[0]
    assert (row["unit"], row["spent"], row["baseline_spent"]) == ("money", pytest.approx(45e-4), pytest.approx(9e-4))


@pytest.mark.parametrize(
    ("lift", "choice", "verdict"), [(0.3, "3 x model with debate to round 2", "better"), (0, "1 x model", "not_shown")]
)
def test_a_protocol_is_chosen_only_if_it_is_shown_to_beat_what_is_cheaper(tmp_path, lift, choice, verdict):
    log, random = SyntheticLog(tmp_path, 200), np.random.default_rng(1)
    hard = random.random(200)
    for size in (3, 9):
        log.add(np.tile(hard > 0.5, (size, 1)).T.astype(int))
    log.add(np.tile(random.permutation(hard) > 0.51 + lift, (3, 1)).T.astype(int), stage=("debate", 2))
    tables = analyze(tmp_path, draws=200, budgets=[2000])
    assert set(tables["best_choice"]["choice"]) == {choice}
    assert one(tables["answer"], question="budget")["verdict"] == verdict


def test_one_agent_does_not_inherit_the_cache_that_other_teams_filled(tmp_path):
    log = SyntheticLog(tmp_path, 5)
    log.add(np.zeros((5, 4), int), cached_tokens=np.tile([0, 80, 80, 80], 5), reasoning_tokens=30)
    log.add(np.zeros((5, 1), int), cached_tokens=80, reasoning_tokens=30)
    log.add(np.zeros((5, 1), int), stage=("self", 2), prompt_tokens=200, cached_tokens=150)
    price = {"input": 10, "output": 20, "cached_input": 1, "reasoning": 40}
    frontier = analyze(tmp_path, draws=200, prices={"model": price})["frontier"]
    reply = 20 * 20 + 30 * 40
    cold, warm = 100 * 10 + reply, 20 * 10 + 80 + reply
    assert list(where(frontier, round=1)["spent"] * 1e6) == pytest.approx([cold + n * warm for n in range(5)])
    assert one(frontier, round=2)["spent"] * 1e6 == pytest.approx(cold + 100 * 10 + 100 + 50 * 20)


def test_longer_thinking_meets_a_vote_of_shorter_replies_on_shared_items(tmp_path):
    log, short = SyntheticLog(tmp_path, 40), condition()
    long = short.changed(id="long", label="long", max_tokens=4096)
    log.add(np.tile([0, 1, 1, 2], (40, 1)), under=short)
    log.add(np.zeros((30, 1), int), under=long, output_tokens=350)
    tables = analyze(tmp_path, draws=200)
    assert one(tables["equal_cost_teams"], condition="long", metric="voters")["value"] == pytest.approx(3)
    assert (
        set(tables["frontier"]["items"]) == {30} and "leaves out 10 of 40 items" in tables["frontier"]["note"].iloc[0]
    )


def test_every_protocol_costs_what_its_rows_do_at_their_own_models_prices(tmp_path):
    protocols = ["debate", "mixture", "adversarial", "until_agreed"]
    judges = [
        {"model": "large", "label": "late", "after": 2, "protocol": "debate"},
        {"model": "large", "label": "soon"},
    ]
    models = [{"id": name, "price": price} for name, price in PRICES.items()]
    studies.run(tmp_path, models=models, team_sizes=[3], rounds=3, protocol=protocols, judges=judges)
    rows = read_logs(tmp_path / "logs").query("team == 'small'").astype({"protocol": object}).fillna({"protocol": ""})
    rates = rows["model"].astype(str).map(lambda model: PRICES[model]["input"])
    money = (rates * (rows["prompt_tokens"] + 4 * rows["output_tokens"]) / 3e6).groupby(
        [rows["protocol"], rows["round"]]
    )
    turns = money.sum()
    frontier = where(analyze(tmp_path / "logs", draws=200)["frontier"], team="small", source="observed")
    assert set(frontier["protocol"]) == {"debate", "mixture", "adversarial", "until_agreed", "late", "soon"}
    assert list(where(frontier, protocol="adversarial")["selector"]) == ["judge"]
    for way in frontier.itertuples():
        read = turns["debate", 2] if way.protocol == "late" else 0
        assert way.spent == pytest.approx(turns["", 1] + read + turns[way.protocol].loc[: way.round].sum())


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--price=smal=1,2", "no model 'smal'"),
        ("--price=small=1", "must be MODEL=INPUT,OUTPUT"),
        ("--price=small=1,-2", "from 0 up"),
        ("--price=small=1,nan", "from 0 up"),
        ("--budget=0", "above 0"),
    ],
)
def test_a_bad_price_or_budget_is_refused(planted, tmp_path, option, message):
    with pytest.raises(SteinerscaleError, match=message):
        cli("analyze", planted, "--out", tmp_path, option)


@pytest.mark.parametrize("differing", ["personas", "prompts"])
def test_each_distinct_prompt_of_a_team_is_paid_for_once(tmp_path, differing):
    log, who, under = SyntheticLog(tmp_path, 5), "model", condition()
    if differing == "personas":
        under = under.changed(personas=("A", "B"))
    else:
        who = team("pair", [("model", "answer_first"), ("model", "reason_first")])
    log.add(np.zeros((5, 4), int), who, under, cached_tokens=np.tile([0, 0, 80, 80], 5))
    log.add(np.zeros((5, 2), int), who, under, cached_tokens=80)
    frontier = analyze(tmp_path, draws=200, prices={"model": {"input": 10, "output": 0, "cached_input": 0}})["frontier"]
    assert list(frontier["spent"] * 1e6) == pytest.approx([2 * 1000, 2 * 1000 + 2 * 200])


def test_a_gain_with_personas_is_said_not_to_be_at_equal_cost(tmp_path):
    log = SyntheticLog(tmp_path, 5)
    log.study(Votes(np.full(5, 0.5)), under=condition().changed(personas=("A", "B")), sizes=(2,), rounds=2)
    tables = analyze(tmp_path, draws=200)
    assert np.isnan(one(tables["equal_cost"], metric="gain")["value"])
    claim = one(tables["answer"], against="equal_cost")
    assert claim["verdict"] == "not_measured" and "members with different personas" in claim["note"]


def test_a_leader_is_not_named_without_saying_that_rivals_were_left_out(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.study(Votes(np.full(40, 0.5)), sizes=(2,), rounds=2)
    log.add(np.zeros((10, 1), int), "better")
    tables = analyze(tmp_path, draws=200, prices=dict.fromkeys(("model", "better"), PRICES["small"]))
    note = "leaves out 2 of 5 ways"  # The model, and the mix that is drawn with it.
    assert where(tables["answer"], question="budget")["note"].str.contains(note).all()
    assert tables["best_choice"]["note"].str.contains(note).all()


def test_teams_that_never_miss_are_not_sure_to_beat_a_pool_that_seldom_does(tmp_path):
    log, wrong = SyntheticLog(tmp_path, 40), np.arange(20) < np.arange(40)[:, None] % 3 + 1
    for model in "ab":
        log.add(wrong.astype(int), model)
        log.add(np.zeros((40, 2), int), model)
        log.add(np.zeros((40, 2), int), model, stage=("debate", 2))
    log.add(np.zeros((40, 4), int), team("mix", ["a", "b"]))
    tables = analyze(tmp_path, draws=200, prices=dict.fromkeys("ab", PRICES["small"]))
    differences = [
        one(tables["equal_cost"], team="a", metric="gain"),
        one(tables["mean_equal_cost"], metric="gain"),
        one(tables["cost"], team="a", budget="tokens", metric="gain_over_voting"),
        one(tables["equal_cost_teams"], team="mix", baseline_team="a", metric="gain"),
        one(tables["mixes"], against="same_size", metric="minus_mean_member"),
        one(tables["prediction"], team="a", n=2, target="plurality", metric="error"),
    ]
    assert_allow_for_unseen_misses(differences, items=40)


def test_a_whole_pool_that_never_misses_is_not_sure_to_beat_a_deep_one_that_seldom_does(tmp_path):
    log, wrong = SyntheticLog(tmp_path, 40), np.arange(20) < np.arange(40)[:, None] % 3 + 2
    log.add(wrong.astype(int), "deep")
    log.add(np.zeros((40, 3), int), "shallow")
    log.add(np.zeros((40, 3), int), "deep", condition(temperature=1.0))
    tables = analyze(tmp_path, draws=200, mixes={"drawn": ["deep", "shallow", "shallow"]})
    compared = one(compare(tmp_path, conditions=[condition().label], sizes=[3], draws=200))
    differences = [
        one(tables["team_differences"], n=3, metric="plurality"),
        one(tables["temperature"], source="pooled", metric="plurality_change"),
        one(tables["synthetic_mixes"], against="same_size", metric="minus_mean_member"),
        compared,
    ]
    assert_allow_for_unseen_misses(differences, items=40)
    # Every item's difference has one sign, but only because none of the rare misses is among them.
    assert compared["p"] == pytest.approx(2 * (1 - abs(compared["value"])) ** 40) and compared["p"] > 0.05


def test_a_relay_that_never_breaks_does_not_refute_a_prediction_that_it_seldom_will():
    right = (19 - np.arange(40) % 2).astype(float)
    tally = Tally(np.column_stack([right, 20 - right]).astype(int), np.tile([1.0, 0], (40, 1)), np.zeros(40, int))
    pools = chain._StepPools(np.ones((40, 1), bool), tally, np.full(40, 20), right)
    predictions = chain._predictions(pools, {3: {"chain": share(np.ones(40))}})
    errors = estimate([point["error"] for _, n, point in predictions if n == 3], Bootstrap(40, 200))
    assert len(errors) == 2
    assert_allow_for_unseen_misses([error._asdict() for error in errors], items=40)


def assert_allow_for_unseen_misses(differences, items):
    unseen = wilson(0, items)[1]
    for row in differences:
        assert (row["low"], row["high"]) == pytest.approx((row["value"] - unseen, row["value"] + unseen))
