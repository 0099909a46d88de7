"""Whatever interrupts a study or divides it, the log ends as one uninterrupted job would leave it."""

import random
import signal
import time

import pyarrow.parquet as pq
import pytest
from running.cluster import hasty
from running.cluster.jobs import assert_same_rows, count_rows, generation_files, wait_for
from studies import run, simulated, write_study

from steinerscale import read_logs
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import turn_digest
from steinerscale.logs.writing import MIN_FILES_TO_MERGE

EVERYTHING = {
    "tasks": [{"name": "sample_arithmetic", "limit": 21}, {"name": "sample_fermi", "limit": 4}],
    "models": ["alpha", "beta"],
    "mixes": {"both": ["alpha", "beta"]},
    "team_sizes": [1, 4],
    "rounds": 3,
    "protocol": ["debate", "placebo"],
    "judges": [{"mode": "pick", "model": "beta"}],
}


def uninterrupted(folder, **keys):
    folder.mkdir(exist_ok=True)
    run(folder, **EVERYTHING | keys)
    return folder / "logs"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return uninterrupted(tmp_path_factory.mktemp("reference"))


def stored_rows(logs):
    return sum(pq.read_metadata(path).num_rows for path in generation_files(logs))


def test_fifty_kills_among_writes_and_merges_change_no_row(tmp_path):
    keys = EVERYTHING | {"repeats": 3}
    study, logs = write_study(tmp_path, **keys, engine=simulated(seconds_per_reply=0.004)), tmp_path / "logs"
    chance = random.Random(0)
    places = {
        "a write": ("os.rename", "writer"),
        "a merge": ("os.rename", "merger"),
        "deleting merged files": ("os.remove", "merger"),
        "any moment": None,
    }
    rows, unfinished, copies = 0, 0, 0
    for kill in range(50):
        name, place = list(places.items())[kill % len(places)]
        stored = stored_rows(logs)
        job = hasty.start(study, logs, die_at=place and (*place, chance.randint(1, 3)))
        if not place:
            time.sleep(chance.uniform(0, 1))
            job.kill()
        job.join(120)
        assert job.exitcode == -signal.SIGKILL
        before, rows = rows, count_rows(logs)
        assert rows >= before, f"a kill during {name} lost rows"
        before_kill, unfinished = unfinished, len(list(logs.glob("generations/*/.*.tmp")))
        assert unfinished > before_kill or name not in ("a write", "a merge")
        copies += name == "deleting merged files" and stored_rows(logs) - stored > rows - before
    assert copies >= 3, "too few kills fell between writing a merged file and deleting its parts"
    assert run(tmp_path, **keys) > 0 and rows > 500
    assert_same_rows(logs, uninterrupted(tmp_path / "whole", repeats=3))
    assert len(generation_files(logs)) < MIN_FILES_TO_MERGE * len(Log(logs).groups())


def test_the_number_of_shards_may_change_between_attempts(tmp_path, reference):
    study, logs = write_study(tmp_path, **EVERYTHING, engine=simulated(seconds_per_reply=0.004)), tmp_path / "logs"
    job = hasty.start(study, logs, "1/2", die_at=("os.rename", "writer", 4))
    job.join(120)
    killed = count_rows(logs)
    made = [run(tmp_path, shard, **EVERYTHING) for shard in ("0/5", "3/5", "0/3", "1/3", "2/3")]
    assert killed > 0 and killed + sum(made) == count_rows(reference)
    assert_same_rows(logs, reference)


def test_shards_that_run_together_do_each_generation_once(tmp_path, reference):
    study, logs = write_study(tmp_path, **EVERYTHING, engine=simulated(seconds_per_reply=0.001)), tmp_path / "logs"
    jobs = [hasty.start(study, logs, f"{number}/3") for number in range(3)]
    seen = [0]
    while any(job.is_alive() for job in jobs):
        seen.append(count_rows(logs))
        time.sleep(0.1)
    assert [job.exitcode for job in jobs] == [0, 0, 0]
    assert seen == sorted(seen), "a reader missed rows while their files were merged"
    assert_same_rows(logs, reference)
    written = pq.read_table(logs / "generations", columns=["turn", "agent", "run"]).to_pandas().drop_duplicates()
    assert len(written) == count_rows(reference)


def test_jobs_that_repeat_each_other_in_other_words_leave_one_history(tmp_path, reference):
    engine = simulated(seconds_per_reply=0.001, reproducible=False)
    study, logs = write_study(tmp_path, **EVERYTHING, engine=engine), tmp_path / "logs"
    jobs = [hasty.start(study, logs) for _ in range(2)]
    wait_for(lambda: not any(job.is_alive() for job in jobs), "both jobs")
    written = pq.read_table(logs / "generations", columns=["turn", "agent", "response"]).to_pandas()
    assert written.drop_duplicates().duplicated(["turn", "agent"]).sum() > 50, "the jobs did not overlap"
    assert [job.exitcode for job in jobs] == [0, 0]
    frame = read_logs(logs)
    assert frame[["turn", "agent"]].equals(read_logs(reference)[["turn", "agent"]])
    digests = {turn_digest(int(turn), rows["reply_hash"].tolist()) for turn, rows in frame.groupby("turn")}
    assert set(frame["parents"].dropna()) | set(frame["donor_parents"].dropna()) <= digests
    assert frame.loc[frame["round"] > 1, "parents"].notna().all()


def test_many_short_jobs_and_shards_leave_few_files(tmp_path):
    keys = {"tasks": ["sample_arithmetic"], "team_sizes": [2]}
    for repeats in (1, 2):
        for number in range(20):
            run(tmp_path, f"{number}/20", repeats=repeats, **keys)
            assert len(generation_files(tmp_path / "logs")) < MIN_FILES_TO_MERGE
    assert stored_rows(tmp_path / "logs") == count_rows(tmp_path / "logs") == 40 * 2 * 2 * 2
    assert len(list((tmp_path / "logs").glob("[is]*/*"))) == 2
