"""The `slurm` section and its script, which need no Slurm."""

import os
import subprocess

import pytest
from studies import write_study
from support import steinerscale

from steinerscale import engines
from steinerscale.errors import SteinerscaleError
from steinerscale.running.slurm.script import gpus_per_job
from steinerscale.running.slurm.submit import batch_script
from steinerscale.study import load_study


def script(folder, slurm, **keys):
    return batch_script(load_study(write_study(folder, slurm=slurm, **keys)), folder / "jobs")


def test_a_dry_run_prints_the_script_and_needs_neither_slurm_nor_the_models(tmp_path):
    slurm = {"partition": "gpu,long", "account": "007", "qos": "low", "constraint": "a100|h100", "gpus": "a100:2"}
    slurm |= {"mem": "64G", "time": "12h", "shards": 16, "parallel": 4, "setup": "module load cuda"}
    slurm["options"] = {"mail_type": "FAIL", "--exclusive": True, "contiguous": False}
    study = write_study(tmp_path, slurm=slurm, engine="vllm", models=["org/absent"])
    lines = steinerscale("submit", study, "--dry-run", cwd=tmp_path, env=os.environ | {"PATH": ""}).stdout.splitlines()
    wanted = "partition=gpu,long account=007 qos=low constraint='a100|h100' gpus-per-node=a100:2 cpus-per-task=8 "
    wanted += "mem=64G time=720 array=0-15%4 mail-type=FAIL exclusive requeue signal=USR2@90"
    assert {f"#SBATCH --{option}" for option in wanted.split()} <= set(lines)
    assert "{ module load cuda" in lines and not any("contiguous" in line for line in lines)
    assert list(tmp_path.iterdir()) == [study]


def test_without_slurm_nothing_is_written(tmp_path):
    study = write_study(tmp_path)
    done = steinerscale("submit", study, cwd=tmp_path, env=os.environ | {"PATH": ""}, expect=1)
    assert "no `sbatch` here" in done.stderr and list(tmp_path.iterdir()) == [study]


@pytest.mark.parametrize(
    ("written", "minutes"),
    [
        (90, 90),
        ("90m", 90),
        ("12h", 720),
        ("2d", 2880),
        ("12:00:00", 720),
        ("0:10:01", 11),
        ("1-12", 2160),
        ("1-0:30", 1470),
    ],
)
def test_times_are_read_as_slurm_reads_them(tmp_path, written, minutes):
    assert f"#SBATCH --time={minutes}\n" in script(tmp_path, {"time": written})


@pytest.mark.parametrize(
    ("slurm", "message"),
    [
        ({"partion": "gpu"}, "Did you mean 'partition'"),
        ({"time": "12:00"}, "write 12:00:00"),
        ({"time": 4}, "at least 5 minutes"),
        ({"time": "soon"}, "write a time as"),
        ({"time": None}, "write a time as"),
        ({"mem": 64}, "with its unit"),
        ({"gpus": -1}, "a100:2"),
        ({"gpus": [1]}, "a100:2"),
        ({"shards": 0}, "at least 1"),
        ({"shards": 100_000}, "at most 1,000"),
        ({"partition": "gpu\ntouch x"}, "one line"),
        ({"options": {"comment": "a\ntouch x"}}, "one line"),
        ({"options": {"comment\ntouch x": "a"}}, "not the long name"),
        ({"options": {"array": "0-3"}}, "slurm.shards"),
        ({"options": {"no_requeue": True}}, "requeueing depend"),
        ({"options": ["--exclusive"]}, "a mapping"),
    ],
    ids=str,
)
def test_a_mistake_is_named_with_its_key(tmp_path, slurm, message):
    with pytest.raises(SteinerscaleError, match=f"(?s)study.yaml, line 1: .*slurm.*{message}"):
        script(tmp_path, slurm)


def run_script(folder, text):
    """With a stand-in for srun that prints its arguments."""
    (folder / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (folder / "srun").chmod(0o755)
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run(["bash"], input=text, cwd=folder, env=env, capture_output=True, text=True)


def test_names_and_paths_stay_text(tmp_path):
    text = "it's $(touch x) `touch x`; touch x"
    study = load_study(write_study(tmp_path, name=f"a\n{text}", slurm={"account": text, "options": {"comment": text}}))
    done = run_script(tmp_path, batch_script(study, tmp_path / text))
    assert done.returncode == 0 and done.stdout.splitlines()[-1].startswith(f"{tmp_path / text}/")
    assert not (tmp_path / "x").exists()
    with pytest.raises(SteinerscaleError, match="another --jobs"):
        batch_script(study, tmp_path / "100%j")


def test_a_failed_setup_command_fails_the_job(tmp_path):
    setup = ["export TOKEN=secret # a comment", 'echo "$TOKEN"', "(exit 3)"]
    done = run_script(tmp_path, script(tmp_path, {"setup": setup}))
    assert (done.returncode, done.stdout) == (3, "secret\n")
    assert "secret" not in str(load_study(tmp_path / "study.yaml").public_record())


@pytest.mark.parametrize(
    ("slurm", "gpus"),
    [
        ({"gpus": 0, "options": {"gres": "gpu:4"}}, 4),
        ({"options": {"gres": "gpu:a100:2"}}, 2),
        ({"options": {"gres": "lscratch:100,gpu:1g.10gb"}}, 1),
        ({"options": {"gres": "gpu"}}, 1),
        ({"gpus": 0, "options": {"gres": "gpumem:20"}}, 0),
    ],
    ids=str,
)
def test_gpus_that_are_asked_for_by_gres_get_their_cpus(tmp_path, slurm, gpus):
    text = script(tmp_path, slurm, engine="vllm")
    assert f"#SBATCH --cpus-per-task={4 * gpus or 1}\n" in text and "--gpus-per-node" not in text


@pytest.mark.parametrize(
    ("slurm", "engine", "lines"),
    [
        ({}, "vllm", ["--mem=32G"]),
        ({"options": {"gres": "gpu:4"}}, "vllm", ["--mem=128G"]),
        ({"gpus": 0}, "transformers", ["--mem=32G"]),
        ({"mem": 0}, "vllm", ["--mem=0"]),
        ({"options": {"mem_per_gpu": "20G"}}, "vllm", ["--mem-per-gpu=20G"]),
        ({"options": {"exclusive": True}}, "vllm", []),
        ({}, "simulated", []),
    ],
    ids=str,
)
def test_a_job_that_loads_a_model_asks_for_memory_once(tmp_path, slurm, engine, lines):
    assert [word for word in script(tmp_path, slurm, engine=engine).split() if word.startswith("--mem")] == lines


@pytest.mark.parametrize(
    ("slurm", "engine"), [({"gpus": 0, "options": {"gres": "gpu:4"}}, "vllm"), ({"gpus": 0}, "transformers")]
)
def test_auto_is_judged_by_the_jobs_gpus_and_not_the_login_nodes(tmp_path, monkeypatch, slurm, engine):
    monkeypatch.setattr(engines, "find_spec", lambda _: True)
    monkeypatch.setattr(engines, "version", lambda _: "0.36.0")
    monkeypatch.delenv("VLLM_TARGET_DEVICE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "" if engine == "vllm" else "0")
    study = load_study(write_study(tmp_path, slurm=slurm, engine="auto"))
    assert engines.choose_engine("auto", has_gpu=gpus_per_job(study) > 0) == engine
