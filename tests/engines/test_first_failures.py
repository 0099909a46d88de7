"""When a run gives up on a model that has given no reply yet."""

import re

import pytest
from studies import write_study, write_task

from steinerscale.running.job import run_study
from steinerscale.study import load_study


def outcome(folder, body, items, **keys):
    (folder / "agent.py").write_text(f"def solve(messages, seed):\n    {body}\n    return 'FINAL: 4'")
    tasks = write_task(folder, {f"q{n}": (f"What is {n} + {n}?", 2 * n) for n in range(items)})
    models = [{"id": "mine", "function": "agent.py:solve", "version": 1, "concurrency": 1}]
    study = write_study(folder, tasks=tasks, models=models, engine={}, rounds=1, **keys)
    return run_study(load_study(study), folder / "logs")


def test_an_item_on_which_every_call_fails_does_not_stop_the_others(tmp_path):
    ended = outcome(tmp_path, "assert '0 + 0' not in messages[0]['content']", 2, team_sizes=[100], repeats=1)
    assert (ended.generated, ended.missing, ended.failed) == (100, 100, {})


@pytest.mark.parametrize(("items", "repeats", "limit"), [(100, 1, 64), (1, 200, 1024)])
def test_a_function_that_always_fails_is_stopped(tmp_path, items, repeats, limit):
    ended = outcome(tmp_path, "raise ValueError('no key')", items, team_sizes=[10], repeats=repeats)
    calls = re.search(r"first (\d+) calls all gave no reply.*no key", ended.failed["mine"])[1]
    assert limit <= int(calls) < limit + 20
