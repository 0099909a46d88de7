"""The pass itself: what is scored when, what a failure leaves, and the rules of reruns."""

import json
import random
import signal
import subprocess
from types import SimpleNamespace

import pandas as pd
import pytest
from mock_server import completion, mock_server, prompt_of
from running.cluster.jobs import wait_for
from studies import write_study
from support import cli, command_line

import steinerscale
from steinerscale import SteinerscaleError, api
from steinerscale.running.score_command import _logged_model
from steinerscale.settings import ModelRecord, TeamSetting
from steinerscale.spec_types import ModelSpec

FUNCTIONS = """
import asyncio, os, threading, time

def called(*what):
    with open(os.environ["CALLS"], "a") as file:
        print(*map(repr, what), file=file)

def score(question, reply):
    called(question, reply)
    if os.environ.get("BREAK", "never") in question.text:
        raise RuntimeError("no luck")
    time.sleep(float(os.environ.get("SECONDS_EACH", 0)))
    return len(reply) + int(reply.split("reply ")[1][:4], 16)

def credit(item, reply):
    called(item.id, reply)
    if os.environ.get("BREAK", "never") in item.question:
        raise RuntimeError("no luck")
    return f"FINAL: {item.reference}\\n" in reply

def harsh(item, reply):
    return 0.25

def nan(question, reply):
    return float("nan")

def nothing(question, reply):
    pass

def too_much(item, reply):
    return 2

together = threading.Barrier(4, timeout=20)

def in_fours(question, reply):
    return together.wait()

meeting = asyncio.Barrier(4)

async def awaited(question, reply):
    return await asyncio.wait_for(meeting.wait(), 20)

def in_main_thread(question, reply):
    return threading.current_thread() is threading.main_thread() or None
"""
MINE = {"label": "mine", "function": "check.py:score"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    (tmp_path / "check.py").write_text(FUNCTIONS)
    rows = ({"id": f"q{i}", "question": f"Question {i}?", "reference": str(7000 + i), "secret": "s"} for i in range(4))
    (tmp_path / "mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path


@pytest.fixture
def calls(folder):
    """The calls since it was last asked."""

    def calls():
        lines = (folder / "calls").read_text().splitlines() if (folder / "calls").exists() else []
        (folder / "calls").write_text("")
        return lines

    return calls


@pytest.fixture
def run(folder):
    def run(grader=None, out="logs", shard="0/1", **keys):
        task = {"path": "mine.jsonl", "kind": "number", "grader": grader}
        return steinerscale.run(write_study(folder, tasks=[task], **keys), out, shard=shard, check=False)

    return run


def rows(logs="logs"):
    frame = steinerscale.read_logs(logs, current=True)
    return frame[["model", "item", "round", "agent", "team_size", "correct", "credit", *frame.filter(like="score.")]]


def test_a_verifier_scores_round_1_once_and_never_sees_the_reference(run, calls):
    result = run(verifiers=[MINE])
    assert (result.generated, result.scored, result.exit_status) == (32, 16, 0)
    seen = calls()
    assert len(seen) == len(set(seen)) == 16
    assert all(line.startswith("Question(text='Question ") and "secret" not in line for line in seen)
    frame = rows()
    assert (frame["score.mine"].notna() == (frame["round"] == 1)).all()
    assert (run(verifiers=[MINE]).scored, calls()) == (0, [])


def test_names_buy_nothing_and_an_edit_scores_again_without_generating(run, calls, folder):
    run(verifiers=[MINE])
    (folder / "check.py").rename(folder / "other.py")
    renamed = {"label": "ours", "function": "other.py:score"}
    assert run(verifiers=[renamed], name="renamed").scored == 0
    (folder / "other.py").write_text(FUNCTIONS.replace("return len(reply) +", "return -"))
    result = run(verifiers=[renamed], name="renamed")
    assert (result.generated, result.scored) == (0, 16)
    assert (rows()["score.ours"].dropna() <= 0).all()


def test_an_edit_to_a_file_that_the_function_names_scores_again_unless_it_has_a_version(run, folder):
    (folder / "table.py").write_text("def score(question, reply):\n    return len(open('data.txt').read())\n")
    for version, scored_again in ((None, 16), ("1", 0)):
        verifiers = [{"function": "table.py:score", "version": version}]
        (folder / "data.txt").write_text("a")
        run(verifiers=verifiers)
        (folder / "data.txt").write_text("bb")
        assert run(verifiers=verifiers).scored == scored_again


def test_a_failure_is_missing_and_never_wrong(run, calls, monkeypatch):
    grader, engine = {"function": "check.py:credit"}, {"name": "simulated", "options": {"accuracy": 1}}
    monkeypatch.setenv("BREAK", "Question 2")
    result = run(grader, engine=engine)
    assert (result.exit_status, result.missing, result.missing_scores) == (1, 0, 8)
    assert "RuntimeError: no luck" in result.text
    assert "check.py, line" in result.text
    assert "8 scores are missing" in api.status("logs").text
    assert rows().groupby("item")["correct"].count().to_dict() == {"q0": 8, "q1": 8, "q2": 0, "q3": 8}
    report = steinerscale.report("logs", tables_only=True)
    assert "UNFINISHED" in report.text
    accuracy = report.tables["summary"].query("metric == 'accuracy'").iloc[0]
    assert (accuracy["value"], accuracy["items"]) == (1, 3)
    assert accuracy["note"].startswith("unfinished: 3 of 4 items")
    monkeypatch.delenv("BREAK")
    calls()
    assert run(grader, engine=engine).exit_status == 0
    assert len(calls()) == 8
    assert "unfinished" not in steinerscale.analyze("logs")


def test_a_log_with_no_graded_item_says_so(run, monkeypatch):
    monkeypatch.setenv("BREAK", "Question")
    run({"function": "check.py:credit"})
    with pytest.raises(SteinerscaleError, match="No item of mine has all its replies graded"):
        steinerscale.analyze("logs")


def test_a_task_that_waits_for_its_grader_leaves_the_others_results(folder, monkeypatch, no_figures):
    monkeypatch.setenv("BREAK", "Question")
    waiting = {"path": "mine.jsonl", "kind": "number", "grader": {"function": "check.py:credit"}}
    steinerscale.run(write_study(folder, tasks=[waiting, "sample_arithmetic"], limit=4), check=False)
    report = steinerscale.report("logs")
    assert "mine is not finished" in report.text
    assert {*report.tables["summary"]["task"]} == {"sample_arithmetic"}


def test_a_verifier_that_fails_on_an_item_is_judged_on_the_others(run, monkeypatch):
    monkeypatch.setenv("BREAK", "Question 2")
    assert run(verifiers=[MINE]).missing_scores == 4
    tables = steinerscale.analyze("logs")
    assert {*tables["selectors"].query("metric in ['accuracy', 'baseline']")["items"]} == {3}
    assert {*tables["summary"].query("metric == 'accuracy'")["items"]} == {4}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"verifiers": [{"function": "check.py:nan"}]}, "not a finite number"),
        ({"verifiers": [{"function": "check.py:nothing"}]}, "returned NoneType"),
        ({"grader": {"function": "check.py:too_much"}}, "outside 0 to 1"),
        ({"grader": {"function": "check.py:harsh", "group": {"function": "check.py:nan"}}}, "a key is text"),
    ],
)
def test_what_is_no_score_is_a_failure(run, keys, cause):
    result = run(**keys)
    assert result.exit_status == 1
    assert cause in result.text


@pytest.mark.parametrize(
    ("verifier", "message"),
    [
        ({"function": "check.py"}, "names no function"),
        ({"function": "check.py:absent"}, "has no function 'absent'"),
        ({"function": "absent.py:score"}, "no plugin file"),
        ({"function": "check.py:called", "model": "alpha"}, "exactly one of"),
        ({"model": "alpha", "concurrency": 2}, "goes with `function`"),
        ({"functoin": "check.py:score"}, "Did you mean 'function'"),
        ("visible_test", "no built-in verifier"),
    ],
)
def test_a_bad_verifier_is_refused_before_anything_is_generated(run, folder, verifier, message):
    with pytest.raises(SteinerscaleError, match=message):
        run(verifiers=[verifier])
    assert not (folder / "logs").exists()


@pytest.mark.parametrize(("name", "concurrency"), [("in_fours", 4), ("awaited", None), ("in_main_thread", 1)])
def test_functions_run_side_by_side_unless_told_not_to(run, name, concurrency):
    assert run(verifiers=[{"function": f"check.py:{name}", "concurrency": concurrency}]).exit_status == 0


def test_shards_score_their_own_items_and_add_up(run, calls):
    keys = {"grader": {"function": "check.py:credit"}, "verifiers": [MINE], "models": ["alpha", "beta"]}
    run(out="whole", **keys)
    whole = calls()
    assert [run(shard=f"{number}/3", **keys).exit_status for number in range(3)] == [0, 0, 0]
    assert sorted(calls()) == sorted(whole)
    pd.testing.assert_frame_equal(rows(), rows("whole"))


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_edits_ends_as_a_fresh_run_does(run, calls, seed):
    choose, bought = random.Random(seed).choice, []
    for _ in range(5):
        keys = {
            "grader": choose([None, {"function": "check.py:credit"}, {"function": "check.py:harsh"}]),
            "verifiers": choose([[], [MINE], [MINE | {"label": "other"}], [{"model": "alpha"}]]),
        }
        run(limit=choose([2, 4]), shard=choose(["0/1", "1/2"]), **keys)
        bought += calls()
    run(**keys)
    bought += calls()
    assert len(bought) == len(set(bought))
    run(out="fresh", **keys)
    pd.testing.assert_frame_equal(rows(), rows("fresh"))


def test_no_study_changes_anothers_results(run, calls):
    run(name="first")
    before = rows()
    run(name="verified", temperature=0.9, verifiers=[MINE])
    assert len(calls()) == 16
    run({"function": "check.py:harsh"}, name="graded")
    frame = steinerscale.read_logs("logs", current=True)
    first = frame.query("task == 'mine' and condition == 'answer_first,t=0.4'").reset_index(drop=True)
    pd.testing.assert_frame_equal(first[before.columns], before)
    assert first["score.mine"].isna().all()
    assert {*frame.query("task == 'mine~2'")["credit"]} == {0.25}


def test_score_adds_to_any_log_and_outlasts_the_studys_next_run(run, calls):
    run()
    assert "scored 16 distinct" in cli("score", "logs", "--verifier", "{label: mine, function: check.py:score}").output
    assert steinerscale.score("logs", verifiers=MINE, grader="function: check.py:harsh").scored == 32
    run(team_sizes=[1, 2, 3])
    assert "24 scores are missing" in api.status("logs").text
    shards = (steinerscale.score("logs", verifiers=[MINE], shard=f"{number}/2") for number in range(2))
    assert sum(result.scored for result in shards) == 8
    cli("score", "logs", "--drop", "grader")
    assert rows()["credit"].isna().all()
    assert "unfinished" not in steinerscale.analyze("logs")
    cli("score", "logs", "--drop", "mine")
    assert "score.mine" not in rows()
    for options, message in [({}, "Say what should score"), ({"tasks": "min"}, "Did you mean 'mine'")]:
        with pytest.raises(SteinerscaleError, match=message):
            steinerscale.score("logs", **options)


def test_score_takes_a_label_for_the_model_that_the_log_has_under_it(run):
    keys = {"models": [{"id": "alpha", "label": "small", "version": "2", "simulated": {"accuracy": 0.3}}]}
    run(**keys)
    assert "scored 16 distinct" in cli("score", "logs", "--verifier", "{model: small}").output
    assert run(verifiers=[{"model": "small"}], **keys).scored == 0


def test_a_label_gives_the_hub_id_and_the_template_settings_and_no_option_that_runs_code():
    source = ModelRecord(id="org/m", chat_template_kwargs={"think": False}, options={"trust_remote_code": True})
    team = TeamSetting(id="t", label="small", members=[{"model": "small", "solo_id": "t", "source": source}])
    log = SimpleNamespace(groups=lambda: [SimpleNamespace(team=team)], settings={})
    assert _logged_model(log, ModelSpec(id="small")) == ModelSpec(
        id="org/m", label="small", chat_template_kwargs={"think": False}
    )
    assert _logged_model(log, ModelSpec(id="org/other")) == ModelSpec(id="org/other")


def test_a_label_never_makes_score_call_a_server_that_a_log_names(run):
    with mock_server(paid) as (address, seen):
        engine = {"name": "server", "options": {"base_url": address}}
        run(rounds=1, engine=engine, models=[{"id": "writer", "label": "hosted"}])
        requests = len(seen)
        with pytest.raises(SteinerscaleError, match=r"Write the model out .* \{id: writer"):
            steinerscale.score("logs", verifiers={"model": "hosted"})
        assert len(seen) == requests


def test_the_scores_of_a_hidden_job_count_as_never_made(run):
    run()
    steinerscale.score("logs", verifiers=[MINE])
    cli("hide", "logs", "--run", "last")
    assert "score.mine" not in rows()
    assert steinerscale.score("logs", verifiers=[MINE]).scored == 16


def test_stopped_replies_are_continued_for_a_verifier_and_refused_by_score(run, calls):
    keys = {"replies": "needed", "rounds": 1, "engine": {"name": "simulated", "options": {"reply_tokens": 60}}}
    run(**keys)
    with pytest.raises(SteinerscaleError, match="stopped early"):
        steinerscale.score("logs", verifiers=[MINE])
    assert run(verifiers=[MINE], **keys).exit_status == 0
    assert [line.endswith("no model wrote it.'") for line in calls()] == [True] * 16


def test_a_kill_loses_no_score(run, calls, folder, monkeypatch):
    run()
    monkeypatch.setenv("SECONDS_EACH", "0.2")
    verifier = json.dumps(MINE | {"concurrency": 1})
    with subprocess.Popen(command_line("score", "logs", "--verifier", verifier)) as job:
        wait_for(lambda: (folder / "calls").exists() and (folder / "calls").read_text().count("\n") > 3, "scores")
        job.send_signal(signal.SIGKILL)
    monkeypatch.delenv("SECONDS_EACH")
    begun = len(calls())
    assert 0 < steinerscale.score("logs", verifiers=verifier).scored <= 16 - begun + 1


def paid(body):
    usage = {"prompt_tokens": 100, "prompt_tokens_details": None}
    if "Reference:" in prompt_of(body):
        return completion("No", usage=usage, top={"model": "judge-1"})
    return completion(f"FINAL: {body['seed'] % 1000}", usage=usage)


def test_scores_count_towards_max_cost_and_the_plan(run, folder):
    with mock_server(paid) as (address, seen):
        free = {"id": "writer", "price": {"input": 0, "output": 0}}
        grader = {"model": {"id": "judge", "price": {"input": 1000, "output": 0}}}
        keys = {"models": [free], "rounds": 1, "engine": {"name": "server", "options": {"base_url": address}}}

        def bill():
            return 0.1 * sum(request.body["model"] == "judge" for request in seen)

        with pytest.raises(SteinerscaleError, match="judge has no `price`"):
            run({"model": "judge"}, max_cost=1, **keys)
        assert run(grader, limit=1, **keys).exit_status == 0
        assert bill() == pytest.approx(0.4)
        plan = steinerscale.plan(folder / "study.yaml", overrides=["limit=4"]).text
        assert [line.split()[3] for line in plan.splitlines() if line.startswith("the grader judge")] == ["12"]
        assert "; the grader judge 1." in plan
        stopped = run(grader, max_cost=1.2, **keys)
        assert "Stopped at max_cost" in stopped.text
        assert stopped.missing_scores > 0
        assert 0.4 < bill() <= 1.2
        assert f"has used {bill():g} of" in stopped.text
        assert run(grader, max_cost=9, **keys).exit_status == 0
        assert bill() == pytest.approx(1.6)


def test_a_scorers_server_may_not_change_its_model(run):
    names = ["judge-1"]

    def script(body):
        return completion("No", top={"model": names[0]}) if body["model"] == "judge" else paid(body)

    with mock_server(script) as (address, _):
        keys = {"rounds": 1, "engine": {"name": "server", "options": {"base_url": address}}}
        run({"model": "judge"}, limit=2, **keys)
        names[0] = "judge-2"
        result = run({"model": "judge"}, **keys)
    assert "Two models cannot share" in result.failed["judge"]
    assert (result.scored, result.missing_scores) == (0, 8)


def test_a_dry_run_neither_uses_nor_replaces_real_scorers(run):
    with mock_server(paid) as (address, seen):
        run({"model": "judge"}, rounds=1, engine={"name": "server", "options": {"base_url": address}})
        real, requests = rows(), len(seen)
        run({"model": "judge"}, rounds=1)
        assert len(seen) == requests
    frame = steinerscale.read_logs("logs", current=True)
    assert frame["correct"].notna().all()
    assert frame.query("not simulated")["correct"].tolist() == real["correct"].tolist()


def test_a_function_that_writes_to_a_file_that_it_names_needs_a_version(run, folder):
    (folder / "notes.py").write_text("def score(question, reply):\n    return open('seen', 'a').write('x')\n")
    verifier = {"function": "notes.py:score", "concurrency": 1}
    with pytest.raises(SteinerscaleError, match=r"seen changed while .* Give the verifier a `version`"):
        run(verifiers=[verifier])
    assert (folder / "seen").read_text() == "x"
    assert [run(verifiers=[verifier | {"version": "1"}]).scored for _ in range(2)] == [16, 0]


@pytest.mark.parametrize(
    ("value", "scored"), [("Decimal('0.5')", 16), ("array(0.5)", 16), ("10**400", 0), ("array([1, 2])", 0), ("'1'", 0)]
)
def test_a_score_is_any_single_finite_number(run, folder, value, scored):
    imports = "from decimal import Decimal\nfrom numpy import array\n"
    (folder / "values.py").write_text(f"{imports}def score(question, reply):\n    return {value}\n")
    result = run(verifiers=[{"function": "values.py:score"}])
    assert (result.scored, result.missing_scores) == (scored, 16 - scored)


def test_a_function_that_never_gives_a_score_is_not_called_for_every_reply(run, calls, folder):
    (folder / "check.py").write_text(FUNCTIONS + "\ndef forgets(question, reply):\n    called(question)\n")
    result = run(verifiers=[{"function": "check.py:forgets", "concurrency": 1}], samples=25)
    assert (len(calls()), result.missing_scores) == (51, 100)  # It has then failed on three questions.
    assert "None of its first calls gave a score" in result.text


def test_a_function_as_a_verifiers_model_is_told_what_to_write(run):
    agent = {"id": "agent", "function": "check.py:nothing"}
    with pytest.raises(SteinerscaleError, match="A function can be the verifier itself"):
        run(verifiers=[{"model": "agent"}], engine="auto", models=[agent])
