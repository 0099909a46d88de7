"""A user's Python function as a member or a judge."""

import json
import re

import pytest
from studies import run, write_study, write_task

import steinerscale
from steinerscale.errors import SteinerscaleError
from steinerscale.reporting.cautions import cautions
from steinerscale.running.job import run_study
from steinerscale.study import load_study

SAYS_FOUR = "def solve(messages, seed):\n    return 'FINAL: 4'\n"


def study(folder, source=SAYS_FOUR, items=4, **own):
    (folder / "agent.py").write_text(source)
    tasks = write_task(folder, {f"q{n}": (f"What is {n} + {n}?", 2 * n) for n in range(items)})
    return {"tasks": tasks, "models": [{"id": "mine", "function": "agent.py:solve", "version": 1} | own], "engine": {}}


def outcome(folder, **keys):
    return run_study(load_study(write_study(folder, **keys)), folder / "logs")


def rows(folder):
    return steinerscale.read_logs(folder / "logs", current=True)


def test_it_gets_its_own_copy_of_the_messages_and_the_logged_seed(tmp_path):
    source = "import json\ndef solve(messages, seed):\n    messages.append(seed)\n    return json.dumps(messages)"
    run(tmp_path, **study(tmp_path, source), system="Be brief.", rounds=1)
    for row in rows(tmp_path).itertuples():
        system, user, seed = json.loads(row.response)
        assert system == {"role": "system", "content": "Be brief."} and user["role"] == "user" and seed == row.seed


@pytest.mark.parametrize(
    "source",
    [
        "import threading\nall_in = threading.Barrier(8)\ndef solve(messages, seed):\n    all_in.wait(20)\n",
        "import asyncio\nall_in = asyncio.Barrier(8)\nasync def solve(messages, seed):\n"
        "    await asyncio.wait_for(all_in.wait(), 20)\n",
    ],
    ids=["plain", "async"],
)
def test_as_many_calls_as_its_concurrency_run_at_once(tmp_path, source):
    keys = study(tmp_path, f"{source}    return 'FINAL: 4'", concurrency=8)
    assert run(tmp_path, **keys, rounds=1) == 16


def test_a_concurrency_of_one_never_overlaps_calls(tmp_path):
    source = (
        "import threading, time\nbusy = threading.Lock()\ndef solve(messages, seed):\n"
        "    assert busy.acquire(blocking=False)\n    time.sleep(0.002)\n    busy.release()\n    return 'FINAL: 4'"
    )
    assert run(tmp_path, **study(tmp_path, source, concurrency=1)) == 32


def test_it_debates_and_judges_beside_a_hosted_model_on_one_event_loop(tmp_path, serve):
    source = (
        "import asyncio\nloops = set()\nasync def solve(messages, seed):\n"
        "    loops.add(asyncio.get_running_loop())\n    return f'FINAL: {len(loops)}'"
    )
    engine, seen = serve()
    keys = study(tmp_path, source) | {"engine": engine, "mixes": {"pair": ["mine", "hosted"]}, "temperature": 0.7}
    run(tmp_path, **keys, team_sizes=[2], rounds=3, judges=[{"model": "mine", "mode": "write"}], prompt="reason_first")
    found = rows(tmp_path)
    assert set(zip(found["model"], found["answer"], strict=True)) == {("mine", "1"), ("hosted", "4")}
    assert set(found[found["role"] == "judge"]["team"]) == {"mine", "pair"}
    assert "FINAL: 1" in seen[-1].body["messages"][-1]["content"] and seen[-1].body["temperature"] == 0.7


def test_only_a_new_version_or_another_function_costs_anything(tmp_path, capsys):
    count = run(tmp_path, **study(tmp_path))
    unread = {"temperature": 1, "max_tokens": 50, "top_p": 0.5, "presence_penalty": 1}
    assert run(tmp_path, **study(tmp_path, concurrency=2, label="renamed"), **unread) == 0
    assert "edited" not in capsys.readouterr().err
    assert run(tmp_path, **study(tmp_path, f"# A comment.\n{SAYS_FOUR}")) == 0
    assert "give mine a new `version`" in capsys.readouterr().err
    assert run(tmp_path, **study(tmp_path, SAYS_FOUR.replace("4", "6"), version=2)) == count
    assert set(rows(tmp_path)["answer"]) == {"6"}
    assert run(tmp_path, **study(tmp_path, SAYS_FOUR.replace("solve", "other"), function="agent.py:other")) == count


def test_without_a_version_any_edit_makes_a_new_model(tmp_path):
    count = run(tmp_path, **study(tmp_path, version=None))
    assert run(tmp_path, **study(tmp_path, version=None)) == 0
    assert run(tmp_path, **study(tmp_path, SAYS_FOUR.replace("4", "6"), version=None)) == count


def test_its_costs_are_those_that_it_reports_or_else_not_measured(tmp_path):
    price = {"input": 1e6, "output": 2e6}
    run(tmp_path, **study(tmp_path, price=price, items=12))
    tables = steinerscale.analyze(tmp_path / "logs")
    assert tables["ways"]["cost"].isna().all()
    assert set(tables["answer"].query("against == 'equal_cost'")["verdict"]) == {"not_measured"}
    counting = SAYS_FOUR.replace("'FINAL: 4'", "{'text': 'FINAL: 4', 'prompt_tokens': 10, 'output_tokens': 5}")
    run(tmp_path, **study(tmp_path, counting, price=price, version=2, items=12))
    ways = steinerscale.analyze(tmp_path / "logs")["ways"].query("n == 3 and source == 'observed'")
    assert dict(zip(ways["round"], ways["cost"], strict=True)) == {1: 3 * 20, 2: 6 * 20}


def test_max_cost_stops_it(tmp_path):
    counting = SAYS_FOUR.replace("'FINAL: 4'", "{'text': 'FINAL: 4', 'prompt_tokens': 0, 'output_tokens': 10}")
    keys = study(tmp_path, counting, price={"input": 0, "output": 1e5}, max_tokens=10)
    stopped = outcome(tmp_path, **keys, max_cost=5.5)
    assert stopped.at_max_cost == {"mine"} and stopped.generated == 5


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise KeyError('index')", r"KeyError: 'index' \(.*agent.py, line 3\)"),
        ("raise SystemExit(3)", "SystemExit"),
        ("return None", "must return its reply as a str.*NoneType"),
        ("return {'reply': 'FINAL: 4'}", "must return its reply"),
        ("return {'text': 'FINAL: 4', 'tokens': 3}", "'tokens'.*output_tokens"),
        ("return {'text': 'FINAL: 4', 'output_tokens': -1}", "`output_tokens` must be"),
    ],
)
def test_a_failed_call_leaves_its_reply_missing_until_the_function_is_mended(tmp_path, fault, message):
    source = f"def solve(messages, seed):\n    if '2 + 2' in messages[0]['content']:\n        {fault}\n    return '4'"
    failed = outcome(tmp_path, **study(tmp_path, source))
    assert (failed.exit_status, failed.missing, failed.generated) == (1, 8, 24)
    [cause] = failed.tallies["mine"].failures
    assert re.search(message, cause)
    assert run(tmp_path, **study(tmp_path)) == 8


def test_a_function_that_always_fails_is_soon_given_up(tmp_path):
    failed = outcome(tmp_path, **study(tmp_path, "def solve(messages, seed):\n    1 / 0", items=200))
    assert "ZeroDivisionError" in failed.failed["mine"] and failed.tallies["mine"].failures.total() < 200


@pytest.mark.parametrize(
    ("own", "keys", "message"),
    [
        ({"function": "absent.py:solve"}, {}, "absent.py"),
        ({"function": "agent.py:slove"}, {}, "no function 'slove'"),
        ({"function": "agent.py"}, {}, "names no function"),
        ({"temperature": 1}, {}, "`temperature` would do nothing"),
        ({"function": None, "concurrency": 4}, {}, "`concurrency` is for a `function`"),
        ({}, {"temperature": [0, 1]}, "none to sweep"),
        ({}, {"enforce_format": True}, "enforce_format"),
        ({}, {"max_cost": 1}, "has no `price`"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, own, keys, message):
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, **study(tmp_path, **own), **keys)


def test_a_dry_run_does_not_call_it(tmp_path):
    run(tmp_path, **study(tmp_path, "def solve(messages, seed):\n    1 / 0") | {"engine": "simulated"})
    assert rows(tmp_path)["simulated"].all()


def test_health_gives_the_share_of_advocates_who_kept_their_side(tmp_path):
    """Those told to defend 1,000 do, in another spelling. The others give 1000 too, or no answer."""
    source = (
        "def solve(messages, seed):\n    prompt = messages[-1]['content']\n"
        "    if 'must give and defend' in prompt:\n"
        "        return 'FINAL: 1000.0' if prompt.endswith('1,000') or seed % 2 else 'I will not.'\n"
        "    return 'FINAL: 1,000' if seed % 2 else 'FINAL: 7'"
    )
    run(tmp_path, **study(tmp_path, source, items=12), protocol=["adversarial", "debate"], team_sizes=[4])
    tables = steinerscale.analyze(tmp_path / "logs")
    kept = tables["health"].query("metric in ('kept_side', 'advocates')")
    assert set(kept["protocol"]) == {"adversarial"}
    assert kept["value"].tolist() == [rows(tmp_path)["variables"].count(), 0.5]
    assert any("Only 50.0% of advocates" in caution.text for caution in cautions(tables))
