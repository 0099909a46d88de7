"""Stopping a job, and losing one of its processes."""

import os
import re
import signal
import time

import pytest
from running.cluster.jobs import TWO_GPUS, count_rows, generation_files, running, wait_for
from studies import run, simulated, write_study

from steinerscale import read_logs
from steinerscale.logs.runs import read_runs

KEYS = {"tasks": ["sample_arithmetic"], "team_sizes": [30], "rounds": 3}
PLANNED = 40 * 30 * 3


@pytest.fixture
def slow(tmp_path):
    return write_study(tmp_path, **KEYS, engine=simulated(seconds_per_reply=0.1)), tmp_path / "logs"


@pytest.mark.parametrize(
    ("number", "env", "to_all"),
    [
        (signal.SIGTERM, {}, False),
        (signal.SIGINT, TWO_GPUS, False),
        (signal.SIGTERM, TWO_GPUS, True),
        (signal.SIGUSR2, TWO_GPUS, True),
    ],
    ids=["kill", "Ctrl-C with workers", "a scheduler's SIGTERM", "a scheduler's warning"],
)
def test_a_stop_loses_nothing_and_leaves_no_process(tmp_path, slow, number, env, to_all):
    with running(*slow, env=env) as job:
        job.wait_until_generating()
        if env:
            assert sorted(job.workers().values()) == ["0", "1"]
        for pid in [job.process.pid, *(job.workers() if to_all else ())]:
            os.killpg(pid, number)
        stopped = time.time()
        status, output = job.finish()
        assert not job.processes()
    assert status == 128 + number and "the same command resumes" in output and "error" not in output
    finished = int(re.search(r": (\d+) generations in", output)[1])
    assert 0 < finished == count_rows(job.logs)
    assert read_logs(job.logs)["finished"].max().timestamp() >= stopped - 1
    assert read_runs(job.logs)[0].state == "stopped"
    assert run(tmp_path, **KEYS) == PLANNED - finished


def test_ctrl_c_while_workers_start_leaves_none(slow):
    with running(*slow, env=TWO_GPUS) as job:
        wait_for(job.workers, "a worker")
        os.killpg(job.process.pid, signal.SIGINT)
        status, output = job.finish()
        assert not job.processes()
    assert status == 130 and "error" not in output


def test_sigkill_loses_under_thirty_seconds_of_work(slow):
    with running(*slow) as job:
        wait_for(lambda: generation_files(job.logs), "the first file")
        job.process.kill()
        job.finish()
    finished = read_logs(job.logs)["finished"]
    assert generation_files(job.logs)[0].stat().st_mtime - finished.min().timestamp() < 30
    assert len(finished) < PLANNED


def test_workers_save_their_work_and_end_when_the_supervisor_is_killed(slow):
    with running(*slow, env=TWO_GPUS) as job:
        job.wait_until_generating()
        job.process.kill()
        killed = time.time()
        job.finish()
        wait_for(lambda: not job.processes(), "the workers to end", 30)
    assert read_logs(job.logs)["finished"].max().timestamp() >= killed - 1


def test_a_killed_worker_is_reported_and_the_rest_goes_on(tmp_path):
    keys = {"models": ["alpha", "beta"], "tasks": [{"name": "sample_arithmetic", "limit": 4}]}
    with running(
        write_study(tmp_path, **keys, engine=simulated(seconds_per_reply=0.1)), tmp_path / "logs", env=TWO_GPUS
    ) as job:
        first = wait_for(lambda: len(workers := job.workers()) == 2 and workers, "two workers")
        os.kill(min(first), signal.SIGKILL)
        status, output = job.finish()
        assert not job.processes()
    assert status == 1 and "error: alpha: Its process was ended by SIGKILL" in output
    assert read_logs(job.logs)["team"].value_counts().to_dict() == {"beta": 32, "alpha": 16}
    assert run(tmp_path, **keys) == 16
