"""A model that does not load, an engine that dies, and which GPUs each worker gets."""

import os
import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from running.cluster.jobs import count_rows
from studies import run, write_study
from support import cli, require

from steinerscale import engines, read_logs
from steinerscale.engines import device_groups
from steinerscale.engines.base import ENGINES
from steinerscale.engines.simulated import SimulatedEngine
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.runs import read_runs
from steinerscale.running import workers
from steinerscale.running.blocks import Shard
from steinerscale.running.job import run_queued, run_study
from steinerscale.running.prepare.grid import build_grid
from steinerscale.study import load_study

MIXED = {"models": ["alpha", "beta", "gamma"], "mixes": {"pair": ["alpha", "beta"]}}
CRASH_AFTER_ONE_BATCH = """
import os, pathlib
from steinerscale.engines.simulated import SimulatedEngine
from steinerscale.errors import SteinerscaleError

crashes, poll, answered = pathlib.Path(__file__).with_name("crashes"), SimulatedEngine.poll, []

def crash(engine):
    if answered and os.environ["CUDA_VISIBLE_DEVICES"] == "0" and (left := crashes.read_text()):
        crashes.write_text(left[1:])
        raise SteinerscaleError("The GPU fell off the bus.")
    answered.extend(replies := poll(engine))
    return replies

SimulatedEngine.poll = crash
"""


def run_to_outcome(folder, **keys):
    return run_study(load_study(write_study(folder, **keys)), folder / "logs")


def test_the_others_go_on_when_a_model_does_not_load(tmp_path, monkeypatch):
    real = engines.open_engine

    def open_engine(name, source, *, longest):
        if source.id == "beta":
            raise SteinerscaleError("Out of memory.")
        return real(name, source, longest=longest)

    with monkeypatch.context() as patch:
        patch.setattr(engines, "open_engine", open_engine)
        outcome = run_to_outcome(tmp_path, **MIXED)
    assert (outcome.exit_status, outcome.failed) == (1, {"beta": "Out of memory."})
    assert read_logs(tmp_path / "logs")["team"].value_counts().to_dict() == {"alpha": 24, "gamma": 24, "pair": 3}
    assert read_runs(tmp_path / "logs")[0].failures == {"beta: Out of memory.": 1}
    assert run(tmp_path, **MIXED) == outcome.missing == 24 + 9


def test_replies_from_before_an_engine_died_are_kept(tmp_path, monkeypatch):
    poll, answered = SimulatedEngine.poll, []

    def die_after_one_batch(engine):
        if answered:
            raise SteinerscaleError("The GPU fell off the bus.")
        answered.extend(poll(engine))
        return answered

    with monkeypatch.context() as patch:
        patch.setattr(SimulatedEngine, "poll", die_after_one_batch)
        outcome = run_to_outcome(tmp_path)
    assert (outcome.exit_status, outcome.failed) == (1, {"alpha": "The GPU fell off the bus."})
    assert count_rows(tmp_path / "logs") == len(answered) == 12
    assert run(tmp_path) == 12


CUDA, HIP, ROCR = (f"{maker}_VISIBLE_DEVICES" for maker in ("CUDA", "HIP", "ROCR"))


@pytest.mark.parametrize(
    ("visible", "model", "groups"),
    [
        ({CUDA: "3,5"}, {}, ["3", "5"]),
        ({CUDA: "0, 1,2,3,4"}, {"tensor_parallel": 2}, ["0,1", "2,3"]),
        ({CUDA: "0,1,2,3"}, {"options": {"pipeline_parallel_size": 2}}, ["0,1", "2,3"]),
        ({CUDA: "0,1,2,3"}, {"tensor_parallel": 2, "options": {"pipeline_parallel_size": 2}}, ["0,1,2,3"]),
        ({CUDA: "GPU-ab,MIG-cd"}, {}, ["GPU-ab", "MIG-cd"]),
        ({HIP: "2,3"}, {}, ["2", "3"]),
        ({HIP: "2,3", CUDA: "2,3"}, {}, ["2", "3"]),
        ({ROCR: "4,6"}, {}, ["0", "1"]),
        ({CUDA: ""}, {}, [None]),
        ({CUDA: "7"}, {"tensor_parallel": 2}, "needs 2 GPUs, but the job sees 1"),
        ({HIP: "2,3", CUDA: "0"}, {}, "name different GPUs"),
    ],
    ids=str,
)
def test_workers_keep_within_the_visible_devices(monkeypatch, visible, model, groups):
    monkeypatch.setattr(os, "environ", visible)
    source = engines.ModelSource("alpha", **model)
    if isinstance(groups, str):
        with pytest.raises(SteinerscaleError, match=groups):
            device_groups(ENGINES["vllm"], source)
    else:
        assert device_groups(ENGINES["vllm"], source) == [
            {CUDA: group, HIP: group} if group else {} for group in groups
        ]


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """Random weights under a real tokenizer."""
    require(find_spec("torch") and find_spec("transformers"), "torch and transformers are not installed")
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    from steinerscale.engines.local.hub import model_folder

    folder, real = (
        tmp_path_factory.mktemp("tiny"),
        model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", None, weights=False),
    )
    sizes = {"hidden_size": 36, "head_dim": 4, "intermediate_size": 16, "num_hidden_layers": 1}
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(real, **sizes)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(real).save_pretrained(folder)
    return folder


@pytest.mark.transformers
def test_a_real_model_with_cut_weights_fails_alone(tmp_path, tiny_model):
    broken = shutil.copytree(tiny_model, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes((tiny_model / "model.safetensors").read_bytes()[:100_000])
    study = write_study(tmp_path, models=[str(broken), str(tiny_model)], engine="transformers", max_tokens=2)
    done = cli("run", study, "--out", tmp_path / "logs", expect=1)
    assert "error: broken: " in done.stderr and "24 of 48 generations are missing" in done.stdout
    assert read_logs(tmp_path / "logs")["team"].value_counts().to_dict() == {tiny_model.name: 24}


@pytest.mark.transformers
def test_a_checkpoint_that_is_overwritten_while_a_job_waits_is_not_run_as_the_old_one(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model, tmp_path / "tuned")
    study = load_study(write_study(tmp_path, models=[str(folder)], engine="transformers", max_tokens=2))
    grid = build_grid(study, Catalog(tmp_path / "logs"))
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    outcome = run_queued(grid, tmp_path / "logs", Shard())
    assert "have changed since" in outcome.failed["tuned"] and not count_rows(tmp_path / "logs")


@pytest.mark.parametrize(("crashes", "failed"), [(1, {}), (2, {"alpha": "The GPU fell off the bus."})])
def test_a_crashed_engine_is_restarted_until_the_limit(tmp_path, monkeypatch, capsys, crashes, failed):
    (tmp_path / "crashes").write_text("x" * crashes)
    (tmp_path / "sitecustomize.py").write_text(CRASH_AFTER_ONE_BATCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv(CUDA, "0,1")
    monkeypatch.setattr(workers, "RESTARTS", 1)
    outcome = run_to_outcome(tmp_path, rounds=3)
    assert outcome.failed == failed and capsys.readouterr().err.count("Starting it again (1 of 1)") == 1
    assert outcome.generated == count_rows(tmp_path / "logs") == 36 - outcome.missing
    assert bool(outcome.missing) == bool(failed)


@pytest.mark.parametrize(
    ("engine", "users", "policy"),
    [("transformers", None, "PASSIVE"), ("transformers", "ACTIVE", "ACTIVE"), ("vllm", None, None)],
)
def test_torchs_threads_sleep_while_they_wait_unless_the_user_says_otherwise(monkeypatch, engine, users, policy):
    monkeypatch.setattr(os, "environ", {"OMP_WAIT_POLICY": users} if users else {})
    monkeypatch.setattr(workers.subprocess, "Popen", lambda *_, env, **__: env)
    assert workers._Worker(SimpleNamespace(engine=engine), {}).process.get("OMP_WAIT_POLICY") == policy
