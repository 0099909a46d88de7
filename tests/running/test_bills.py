"""What a provider bills, on mocks that keep their own accounts, against what the study plans, counts and reports."""

import random
from contextlib import ExitStack

import mock_server as mock
import pytest
from mock_server import mock_server
from studies import run, write_study

import steinerscale
from steinerscale import read_logs
from steinerscale.running.job import run_study
from steinerscale.study import load_study

WORDS = ["the", "sum", "of", "both", "parts", "gives", "twelve", "so", "we", "add"]
DEBATE = {"limit": 1, "team_sizes": [30], "rounds": 3, "max_tokens": 128, "protocol": {"peer_tokens": 1000}}


def reply(body):
    """120 of the mock's tokens."""
    return f"FINAL: 4\nReason: {' '.join(random.Random(body['seed']).choices(WORDS, k=200))}"[:480]


@pytest.fixture
def study():
    """The keys of a debate on this provider, at its price."""

    def study(server, provider="openai", id="gpt-6-sol", **options):
        base_url, _ = stack.enter_context(mock_server(server, [{"id": id, "max_model_len": 10**6}]))
        engine = {"name": "server", "options": {"base_url": base_url, "provider": provider, **options}}
        return DEBATE | {"engine": engine, "models": [{"id": id, "price": server.price}]}

    with ExitStack() as stack:
        yield study


def attempt(folder, **keys):
    return run_study(load_study(write_study(folder, **keys)), folder / "logs")


def test_a_debate_of_30_costs_at_most_a_third_of_the_same_requests_uncached(tmp_path, study):
    """At GPT-6 Sol's prices. Output is never cached, so at six times the price of input the share is 0.334."""
    server = mock.OpenAI(reply, input=2, output=10, seconds=0.02)
    outcome = attempt(tmp_path, **study(server), max_cost=10)
    assert outcome.generated == 90
    assert server.bill <= server.bill_without_cache / 3
    assert outcome.cost[0] == pytest.approx(server.bill)
    assert read_logs(tmp_path / "logs")["cache_write_tokens"].sum() == server.tokens["stored"] > 0
    ways = steinerscale.analyze(tmp_path / "logs")["ways"]
    assert list(set(ways.query("round == 3 and n == 30")["cost"])) == pytest.approx([server.bill])


def test_a_vote_from_the_pool_pays_for_storing_its_prompt_as_a_team_does(tmp_path, study):
    server = mock.OpenAI(reply)
    keys = study(server) | {"team_sizes": [4], "rounds": 1, "personas": ["A careful clerk. " * 400]}
    run(tmp_path, **keys)
    assert server.tokens["stored"]
    ways = steinerscale.analyze(tmp_path / "logs")["ways"].groupby(["source", "n"], observed=True)["cost"].first()
    assert [ways["observed", 4], ways["pooled", 4]] == pytest.approx([server.bill] * 2)
    assert ways["pooled", 1] == pytest.approx(server.bill_without_cache / 4)


@pytest.mark.parametrize("mode", ["explicit", "implicit"])
def test_the_bill_stays_within_max_cost(tmp_path, study, mode):
    server = mock.OpenAI(reply)
    keys = study(server, extra_body={"prompt_cache_options": {"mode": mode}}) | {"limit": 3}
    outcome = attempt(tmp_path, **keys, max_cost=1)
    assert outcome.at_max_cost and 0.8 < server.bill <= 1
    assert outcome.cost[0] == pytest.approx(server.bill)


@pytest.mark.parametrize("flex", [{"service_tier": "flex"}, {"extra_body": {"service_tier": "flex"}}])
def test_flex_halves_the_plan_and_the_count_and_buys_nothing_again(tmp_path, study, flex):
    server, small = mock.OpenAI(reply), {"team_sizes": [3]}
    usual, cheap = study(server) | small, study(server, **flex) | small
    plans = [steinerscale.plan(write_study(tmp_path, **keys), tmp_path / "logs") for keys in (usual, cheap)]
    assert plans[1].models[0].money == pytest.approx([money / 2 for money in plans[0].models[0].money])
    assert "at half price under `service_tier: flex`" in str(plans[1])
    assert run(tmp_path, **cheap) == 9
    assert run(tmp_path, **usual | {"limit": 2}) == 9
    outcome = attempt(tmp_path, **cheap | {"limit": 3}, max_cost=10)
    assert outcome.generated == 9
    assert outcome.cost[0] == pytest.approx(server.bill)
    assert read_logs(tmp_path / "logs")["service_tier"].eq("flex").sum() == 18


def test_a_routers_charges_count_in_place_of_the_price(tmp_path, study):
    router = mock.OpenRouter({"Dear": (8, ()), "Cheap": (7, ())}, text=reply)
    keys = study(router, "openrouter", "anthropic/claude-haiku-4.5")
    assert run(tmp_path, **keys | {"rounds": 1}) == 30
    outcome = attempt(tmp_path, **keys | {"limit": 2}, max_cost=4)
    assert outcome.at_max_cost and 3 < router.bill <= 4
    assert outcome.cost[0] == pytest.approx(router.bill)
    rows = read_logs(tmp_path / "logs")
    assert rows["provider"].nunique() == 1 and rows["provider"].notna().all()
    assert rows["charge"].sum() == pytest.approx(router.bill)
