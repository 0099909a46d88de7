"""Studies with hosted models, on a scripted server: their own settings, the rate of requests, and `max_cost`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from mock_server import completion
from studies import run, write_study

import steinerscale
from steinerscale import read_logs
from steinerscale.engines.base import TokenCounts
from steinerscale.errors import CostLimitReached, SteinerscaleError
from steinerscale.running.budget import Allowance, WorkerBudget
from steinerscale.settings import ModelRecord

PER_OUTPUT_TOKEN = {"input": 0, "output": 1e6}


def attempt(folder, **keys):
    return steinerscale.run(write_study(folder, **keys), folder / "logs", check=False)


def priced(engine, **keys):
    """A study whose replies cost 3 each, and at worst 10."""
    return {"engine": engine, "models": [{"id": "alpha", "price": PER_OUTPUT_TOKEN}], "max_tokens": 10, **keys}


def sent(seen, field):
    return {(each.body["model"], each.body.get(field)) for each in seen}


def test_a_fixed_temperature_stays_with_its_model_and_out_of_the_sweep(tmp_path, serve):
    engine, seen = serve()
    models = ["free", {"id": "hot", "temperature": 1}, {"id": "cold", "temperature": 0}]
    mixes = {"partly": ["free", "hot"], "wholly": ["hot", "cold"]}
    keys = {"team_sizes": [2], "rounds": 1, "temperature": [0.2, 0.6], "judges": ["hot", {"mode": "write"}]}
    run(tmp_path, engine=engine, models=models, mixes=mixes, **keys)
    assert sent(seen, "temperature") == {("free", 0), ("free", 0.2), ("free", 0.6), ("hot", 1), ("cold", 0)}
    members = read_logs(tmp_path / "logs").query("role == 'member'")
    conditions = ["t=0.2", "t=0.6", "t=1", "t=0", "t=0.2,own_t=1", "t=0.6,own_t=1", "own_t=0/1"]
    teams = ["free", "free", "hot", "cold", "partly", "partly", "wholly"]
    assert members.groupby(["team", "condition"], observed=True).size().to_dict() == {
        (team, f"answer_first,{condition}"): 6 for team, condition in zip(teams, conditions, strict=True)
    }
    assert run(tmp_path, engine=engine, models=models[1:], **keys | {"temperature": 0.9}) == 0


def test_models_are_compared_at_the_temperatures_that_they_ran_at(tmp_path):
    cheap, dear = ({"input": each, "output": each} for each in (1, 2.5))
    models = [{"id": "free", "price": cheap}, {"id": "hot", "temperature": 1, "price": dear}]
    run(tmp_path, models=models, mixes={"both": ["free", "hot"]}, team_sizes=[2], rounds=1, temperature=[0.2, 0.6])
    tables = steinerscale.analyze(tmp_path / "logs")
    assert set(tables["temperature"]["team"]) == {"free", "both"}
    assert tables["cells"].query("team == 'hot'")["temperature"].tolist() == [1]
    compared = tables["mixes"].query("against == 'same_size'")
    assert set(compared["condition"]) == {"answer_first,t=0.2,own_t=1", "answer_first,t=0.6,own_t=1"}
    rivals = tables["equal_cost_teams"].query("team == 'hot' and condition == 'answer_first,t=1'")
    assert set(rivals["baseline"]) == {"answer_first,t=0.2", "answer_first,t=0.6"}


@pytest.mark.parametrize("judge", [{"model": "hot"}, {}])
def test_a_judge_cannot_claim_another_temperature_than_its_models(tmp_path, judge):
    with pytest.raises(SteinerscaleError, match=r"`temperature: 0\.5`, but its model hot has its own, 1"):
        run(tmp_path, models=[{"id": "hot", "temperature": 1}], judges=[judge | {"temperature": 0.5}])


def test_a_refused_temperature_names_the_setting_at_once(tmp_path, serve):
    said = "Unsupported value: 'temperature' does not support 0.4 with this model."
    engine, seen = serve(lambda _: (400, {"error": {"message": said}}), concurrency=1)
    assert "Set `temperature: none` on this model" in attempt(tmp_path, engine=engine).failed["alpha"]
    assert len(seen) == 1


def test_a_hosted_judge_needs_neither_the_teams_format_nor_its_top_k(tmp_path, serve):
    def like_vllm(body):
        return completion("7319" if body.get("structured_outputs") == {"regex": "7319"} else "FINAL: 4\nReason: So.")

    def strict(body):
        unknown = sorted({"top_k", "structured_outputs"} & set(body))
        return (400, f"Unrecognized request arguments supplied: {unknown}") if unknown else completion("FINAL: 4")

    (team, asked), (hosted, _) = serve(like_vllm), serve(strict)
    judge = {"model": {"id": "judge-x", "engine": hosted}, "enforce_format": False}
    assert run(tmp_path, engine=team, judges=[judge], enforce_format=True, top_k=20, team_sizes=[2], rounds=1) == 9
    assert sent(asked, "top_k") == {("alpha", 20)}


def test_each_reasoning_effort_is_sent_and_is_a_cell(tmp_path, serve):
    engine, seen = serve()
    low, high = ({"id": "alpha", "reasoning_effort": effort} for effort in ("low", "high"))
    assert run(tmp_path, engine=engine, models=[low]) == run(tmp_path, engine=engine, models=[low, high]) == 24
    assert sent(seen, "reasoning_effort") == {("alpha", "low"), ("alpha", "high")}
    assert sent(seen, "chat_template_kwargs") == {("alpha", None)}
    assert set(read_logs(tmp_path / "logs")["team"]) == {"alpha (effort=low)", "alpha (effort=high)"}


def test_requests_per_minute_spaces_retries_too(tmp_path, serve):
    engine, seen = serve(lambda _: completion() if len(seen) > 3 else (500, ""), requests_per_minute=1200)
    started = time.monotonic()
    assert run(tmp_path, engine=engine, team_sizes=[1], rounds=1) == 3
    assert len(seen) >= 6
    assert all(each.at - started >= 0.05 * index for index, each in enumerate(seen))


def test_max_cost_stops_cleanly_and_resumes_when_raised(tmp_path, serve):
    engine, seen = serve()
    first = attempt(tmp_path, **priced(engine, max_cost=40))
    # After 11 replies, 33 are spent and the next could cost 10.
    assert (first.generated, len(seen), first.failed, first.exit_status) == (11, 11, {}, 1)
    assert "used 33 of its max_cost of 40" in str(first) and "Raise max_cost" in str(first)
    assert attempt(tmp_path, **priced(engine, max_cost=40)).generated == 0
    assert run(tmp_path, **priced(engine, max_cost=80)) == 13
    assert len(seen) == len(read_logs(tmp_path / "logs")) == 24


def test_requests_in_flight_count_at_their_worst(tmp_path, serve):
    engine, seen = serve(lambda _: time.sleep(0.05) or completion(written=10))
    assert attempt(tmp_path, **priced(engine, max_cost=45)).generated == len(seen) == 4


def test_trials_and_replies_that_are_not_logged_count(tmp_path, serve):
    engine, seen = serve(concurrency=1)
    result = attempt(tmp_path, **priced(engine, max_cost=40, system="Be careful."))
    assert result.generated < len(seen) == 11
    engine, seen = serve(lambda _: completion(finish="content_filter"))
    assert attempt(tmp_path, **priced(engine, max_cost=40, name="filtered")).generated == 0
    assert len(seen) == 11


@pytest.mark.parametrize(("answer", "used"), [(None, 40), ((504, ""), 40), ((500, ""), 9), ((429, ""), 9)])
def test_an_attempt_that_may_have_run_counts_at_its_worst(tmp_path, serve, answer, used):
    engine, seen = serve(lambda _: answer if len(seen) < 5 else completion(), concurrency=1)
    result = attempt(tmp_path, **priced(engine, max_cost=45, team_sizes=[1], rounds=1))
    assert f"used {used} of" in str(result)


def test_runs_before_the_limit_count_but_not_dry_runs_or_other_studies(tmp_path, serve):
    engine, _ = serve()
    assert run(tmp_path, **priced(engine, models=["alpha"])) == 24
    assert run(tmp_path, **priced(engine, name="other", seed=1, max_cost=1000)) == 24
    assert run(tmp_path, **priced("simulated")) == run(tmp_path, **priced("simulated", repeats=2, max_cost=1e6)) == 24
    assert attempt(tmp_path, **priced(engine, repeats=2, max_cost=72 + 40)).generated == 11


def test_any_engine_is_held_to_the_limit_and_free_models_go_on(tmp_path):
    models = [{"id": "alpha", "price": PER_OUTPUT_TOKEN}, "beta"]
    assert attempt(tmp_path, models=models, max_tokens=100, max_cost=200).missing
    rows = read_logs(tmp_path / "logs")
    assert 100 < rows.query("team == 'alpha'")["output_tokens"].sum() <= 200
    assert len(rows.query("team == 'beta'")) == 24


def test_a_hosted_judge_without_a_price_is_refused(tmp_path, serve):
    engine, seen = serve()
    with pytest.raises(SteinerscaleError, match="judge-x has no `price`"):
        run(tmp_path, **priced(engine, max_cost=5, judges=["judge-x"]))
    assert not seen


def budget(folder, limit):
    return WorkerBudget(
        Allowance(folder, "study", False, limit), "job", "m", ModelRecord(id="m", price=PER_OUTPUT_TOKEN)
    )


def test_racing_workers_share_one_limit(tmp_path):
    start = threading.Barrier(6)

    def spend(_):
        spent = 0
        start.wait()
        with closing(budget(tmp_path, 200)) as own, suppress(CostLimitReached):
            while True:
                reservation = own.reserve(["?"], 10)
                time.sleep(0.002)
                if reservation:
                    own.settle(reservation, TokenCounts(1, 0, 10, 0))
                    spent += 10
        return spent

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(spend, range(6))) == 200


def test_a_killed_workers_requests_stay_counted(tmp_path, monkeypatch):
    assert budget(tmp_path, 100).reserve(["?"], 60)
    assert budget(tmp_path, 100).reserve(["?"], 60) is None  # It may yet give some back.
    monkeypatch.setattr("steinerscale.running.budget._SILENT_SECONDS", 0)
    with pytest.raises(CostLimitReached):
        budget(tmp_path, 100).reserve(["?"], 60)
    assert budget(tmp_path, 100).reserve(["?"], 30)


def test_a_bill_beyond_the_worst_case_raises_the_worst_case(tmp_path):
    own = budget(tmp_path, 100)
    own.settle(own.reserve(["?"], 10), TokenCounts(1, 0, 60, 50))
    with pytest.raises(CostLimitReached):
        own.reserve(["?"], 10)
