"""`plan` against what a run of the same study then does."""

import os
import socket
from itertools import combinations, pairwise

import pytest
from studies import run, simulated, write_study
from support import ROOT, steinerscale

from steinerscale import read_logs
from steinerscale.engines.simulated import SimulatedEngine
from steinerscale.engines.tokens import common_length
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.runs import read_runs
from steinerscale.running.plan.absent_benchmarks import SUBJECT_SIZES, known_size
from steinerscale.running.plan.plan import make_plan
from steinerscale.running.plan.text import plan_text
from steinerscale.study import load_study
from steinerscale.tasks import TaskSpec, load_task
from steinerscale.tasks.benchmarks import BENCHMARKS

VARIED = {
    "tasks": [{"name": "sample_arithmetic", "limit": 11}, {"name": "sample_fermi", "limit": 2}],
    "models": ["alpha", "beta"],
    "mixes": {"trio": ["alpha", "beta", "beta"]},
    "protocol": ["debate", "placebo"],
    "judges": [{"mode": "pick", "model": "gamma"}],
}


def plan(folder, rate=None, reply_tokens=None, **keys):
    return make_plan(load_study(write_study(folder, **keys)), folder / "logs", rate=rate, reply_tokens=reply_tokens)


def by_model_and_task(result, name):
    return {(part.label, task): count for part in result.models for task, count in getattr(part, name).items()}


def test_the_counts_are_those_of_the_run_and_nothing_is_written(tmp_path):
    planned = by_model_and_task(plan(tmp_path, **VARIED), "planned")
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]
    run(tmp_path, "0/2", **VARIED)
    half = read_logs(tmp_path / "logs").value_counts(["model", "task"])
    files = {path: path.stat().st_mtime_ns for path in (tmp_path / "logs").rglob("*")}
    missing = by_model_and_task(plan(tmp_path, **VARIED), "missing")
    assert files == {path: path.stat().st_mtime_ns for path in (tmp_path / "logs").rglob("*")}
    assert missing == {key: count - half.get(key, 0) for key, count in planned.items()}
    run(tmp_path, **VARIED)
    assert planned == read_logs(tmp_path / "logs").value_counts(["model", "task"]).to_dict()


@pytest.mark.parametrize(
    "keys",
    [
        {"protocol": "debate"},
        {"protocol": {"layout": "private"}},
        {"protocol": {"topology": "ring"}},
        {"protocol": {"topology": "star"}},
        {"protocol": ["self", "placebo"]},
        {"models": [], "mixes": {"pair": ["alpha", "beta"]}, "judges": [{"mode": "write"}]},
    ],
    ids=str,
)
def test_token_estimates_are_near_those_of_the_prompts_that_are_sent(tmp_path, monkeypatch, keys):
    keys = {"tasks": [{"name": "sample_arithmetic", "limit": 6}], "team_sizes": [2, 12], "rounds": 3, **keys}
    keys |= {"engine": simulated(reply_tokens=300), "max_tokens": 200}
    estimate, prompts, submit = plan(tmp_path, **keys), [], SimulatedEngine.submit

    def remember(engine, requests):
        prompts.extend(engine._name + "\n".join(text for _, text in each.messages) for each in requests)
        submit(engine, requests)

    monkeypatch.setattr(SimulatedEngine, "submit", remember)
    run(tmp_path, **keys)
    frame = read_logs(tmp_path / "logs")
    # In sorted order, what each prompt adds to the one before is what a perfect cache computes.
    unshared = sum(len(b) - common_length(a, b) for a, b in pairwise(["", *sorted(prompts)])) / 4

    def total(name):
        return sum(getattr(part, name) for part in estimate.models)

    assert total("prompt_tokens") == pytest.approx(frame["prompt_tokens"].sum(), rel=0.05)
    assert total("reply_tokens") == frame["output_tokens"].sum()
    assert unshared * 0.95 < total("computed_tokens") < unshared * 1.35
    assert max(part.longest for part in estimate.models) >= frame["prompt_tokens"].max() + 200


def test_time_comes_from_a_given_rate_or_from_the_log(tmp_path):
    assert plan(tmp_path).models[0].gpu_seconds is None
    models = [{"id": "alpha", "tensor_parallel": 2}]
    assert plan(tmp_path, rate=4, models=models).models[0].gpu_seconds == 24 / 4 * 2
    run(tmp_path)
    (record,), (part,) = read_runs(tmp_path / "logs"), plan(tmp_path, repeats=3).models
    assert part.gpu_seconds == pytest.approx(2 * record.busy_seconds["alpha"])
    assert part.reply_length == round(read_logs(tmp_path / "logs")["output_tokens"].mean())


def test_a_simulated_rate_is_never_taken_for_a_real_one(tmp_path):
    run(tmp_path)
    server = {"name": "server", "options": {"base_url": "http://127.0.0.1:1/v1"}}
    (part,) = plan(tmp_path, engine=server).models
    assert (part.rate, part.reply_source, part.missing.total()) == (None, "limit", 24)


def test_every_model_that_does_not_fit_is_named(tmp_path):
    models = [{"id": name, "context_length": length} for name, length in (("a", 1100), ("b", 8000), ("c", 1200))]
    done = steinerscale("plan", write_study(tmp_path, models=models), cwd=tmp_path, expect=1)
    assert [line[0] for line in done.stdout.splitlines() if "TOO LONG" in line] == ["a", "c"]
    assert "error: a has a context of 1,100" in done.stderr and "error: c has a context of 1,200" in done.stderr


@pytest.mark.parametrize("tasks", [["sample_arithmetic"], ["gsm8k"]])
def test_a_study_past_the_limit_is_refused(tmp_path, monkeypatch, offline, tasks):
    for name in ("STEINERSCALE_DATA", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(SteinerscaleError, match="2,000,000,000"):
        plan(tmp_path, tasks=tasks, models=[f"m{n}" for n in range(40)], team_sizes=[100], repeats=10_000)


def test_the_whole_paper_is_counted_without_data_or_models(tmp_path):
    empty = dict.fromkeys(["STEINERSCALE_DATA", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"], str(tmp_path))
    env = os.environ | empty | {"HF_HUB_OFFLINE": "1"}
    done = steinerscale("plan", ROOT / "configs/paper/main.yaml", cwd=tmp_path, env=env)
    # 13 models, five benchmarks' subsets and RealFP, sizes that sum to 118, three rounds and three repeats.
    assert f"{13 * (1319 + 500 + 1017 + 1165 + 724 + 529) * 118 * 9:,} generations, 0 in the log" in done.stdout
    unchecked = done.stdout.partition("Could not check:")[2]
    assert "The questions of gsm8k" in unchecked and "context of Qwen/" in unchecked
    assert not list(tmp_path.iterdir())


def test_a_hub_that_never_answers_is_waited_for_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=100) as silent:
        env = {key: value for key, value in os.environ.items() if "OFFLINE" not in key and "PROXY" not in key.upper()}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        study = write_study(tmp_path, models=[f"org/model-{n}" for n in range(13)], engine="auto")
        done = steinerscale("plan", study, cwd=tmp_path, env=env)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert "312 generations" in done.stdout and "org/model-12: the model is not in the local cache" in done.stdout


def test_the_known_sizes_are_the_benchmarks(shared):
    for name in (name for name in BENCHMARKS if not name.startswith("sample")):
        items, subsets = load_task(TaskSpec(name=name)).items, sorted(BENCHMARKS[name].subsets)
        for chosen in (each for count in range(len(subsets) + 1) for each in combinations(subsets, count)):
            size = sum(set(chosen) <= set(item.subsets) for item in items)
            assert known_size(TaskSpec(name=name, subset=chosen)) == size
    for subject in SUBJECT_SIZES:
        spec = TaskSpec(name="mmlu_hard", subjects=[subject])
        assert known_size(spec) == len(load_task(spec).items)


def test_the_text_marks_simulated_figures_and_upper_bounds(tmp_path):
    text = "\n".join(plan_text(plan(tmp_path, rate=0.001)))
    assert "24 generations (simulated), 0 in the log, 24 to do" in text and "1,024 (max)" in text and "6.7 h" in text
    assert "(max)" not in "\n".join(plan_text(plan(tmp_path, reply_tokens=50)))


@pytest.mark.parametrize("keys", [{"rounds": 1}, {"rounds": 3, "protocol": {"peer_tokens": 40}, "judges": ["beta"]}])
def test_it_says_what_needed_replies_would_save(tmp_path, keys):
    keys |= {"tasks": [{"name": "sample_arithmetic", "limit": 12}], "engine": simulated(reply_tokens=300)}
    keys |= {"max_tokens": 200}
    assert "`replies: needed` would save" in "\n".join(plan_text(plan(tmp_path, **keys)))
    assert "needed" not in "\n".join(plan_text(plan(tmp_path, **keys, prompt="reason_first")))
    expected = sum(part.reply_tokens for part in plan(tmp_path, **keys, replies="needed").models)
    run(tmp_path, **keys, replies="needed")
    assert expected == pytest.approx(read_logs(tmp_path / "logs")["output_tokens"].sum(), rel=0.15)
    # The pace of stopped replies says nothing of whole ones, and their length is that of the item kept whole.
    later = plan(tmp_path, **keys).models[0]
    assert (later.rate, later.reply_length, later.reply_source) == (None, 200, "measured")
