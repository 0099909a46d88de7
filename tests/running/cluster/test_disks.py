"""A full disk, a read-only folder, and files that are damaged or too new."""

import os
import random
import re
import resource
import shlex
import shutil
import subprocess
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from running.cluster.jobs import TWO_GPUS, count_rows, generation_files, wait_for
from studies import run, write_study, write_task
from support import command_line, require, steinerscale

from steinerscale import read_logs
from steinerscale.errors import SteinerscaleError
from steinerscale.logs import writing
from steinerscale.logs.schema import FORMAT, Row
from steinerscale.regrading import regrade
from steinerscale.running.status import read_status

LARGE = {"tasks": ["sample_arithmetic"], "team_sizes": [30], "rounds": 3, "repeats": 3}


def with_own_mounts(folder, script, env=None):
    """Permissions do not bind root, so these tests mount file systems, where no other process sees them."""
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    allowed = shutil.which("unshare") and not subprocess.run([*shell, "mount -t tmpfs none ."], cwd=folder).returncode
    require(allowed, "this machine does not let a test mount a file system")
    done = subprocess.run([*shell, script], cwd=folder, capture_output=True, text=True, env=os.environ | (env or {}))
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
    return done


RUN = shlex.join(command_line("run", "study.yaml", "--out"))


@pytest.mark.parametrize("env", [{}, TWO_GPUS], ids=["one process", "workers"])
def test_a_full_disk_ends_in_a_message_and_the_log_resumes(tmp_path, env):
    write_study(tmp_path, **LARGE)
    script = f"mkdir small && mount -t tmpfs -o size=300k none small; {RUN} small; s=$?; cp -r small logs; exit $s"
    done = with_own_mounts(tmp_path, script, env)
    assert done.returncode == 1 and re.search("error: Cannot write to .*No space left on device", done.stderr)
    assert not list((tmp_path / "logs").rglob("*.tmp"))
    kept = count_rows(tmp_path / "logs")
    assert kept > 0 or env  # Two workers' first files can fill the disk together.
    assert run(tmp_path, **LARGE) == 10_800 - kept > 0


def test_a_limit_on_file_sizes_ends_in_a_message(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    run(tmp_path)
    done = steinerscale("run", write_study(tmp_path, **LARGE), cwd=tmp_path, preexec_fn=limit, expect=1)
    assert re.search("error: Cannot write to .*File too large", done.stderr) and count_rows(tmp_path / "logs") == 24
    assert "File too large" in next(iter(read_status(tmp_path / "logs").records[-1].failures))


def test_a_read_only_log_is_refused_before_a_model_loads_but_can_be_read(tmp_path):
    run(tmp_path)
    status = shlex.join(command_line("status", "logs"))
    script = f"mount --bind -o ro logs logs && {RUN} logs && {status} && {RUN} logs --set repeats=2"
    done = with_own_mounts(tmp_path, script)
    assert "Nothing to do" in done.stdout and "24 of 24" in done.stdout
    assert done.returncode == 1 and re.search("error: Cannot write to .*Read-only file system", done.stderr)
    assert "Starting" not in done.stderr and count_rows(tmp_path / "logs") == 24


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A log with a file in every folder, and its study's keys."""
    folder = tmp_path_factory.mktemp("whole")
    run(folder, tasks=write_task(folder, {"a": ("1 + 1?", "2"), "b": ("2 + 2?", "5")}))
    keys = {"tasks": write_task(folder, {"a": ("1 + 1?", "2"), "b": ("2 + 2?", "4")})}
    run(folder, **keys)
    return folder / "logs", keys


def flip(content, position):
    return content[:position] + bytes([content[position] ^ 0x11]) + content[position + 1 :]


def in_a_page(path):
    column = pq.read_metadata(path).row_group(0).column(2)
    start = column.dictionary_page_offset or column.data_page_offset
    return flip(path.read_bytes(), start + column.total_compressed_size - 1)


DAMAGE = {
    "emptied": lambda path: b"",
    "cut": lambda path: path.read_bytes()[:-100],
    "zeroed": lambda path: bytes(path.stat().st_size),
    "a page": in_a_page,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("folder", ["generations", "grades", "items", "settings"])
def test_a_damaged_file_is_named_and_its_work_can_be_redone(tmp_path, whole, folder, damage):
    logs = shutil.copytree(whole[0], tmp_path / "logs")
    path = max((logs / folder).rglob("*.parquet"), key=lambda each: pq.read_metadata(each).num_rows)
    if (folder, damage) == ("generations", "a page"):
        names = pq.read_schema(path).names
        column = pq.read_metadata(path).row_group(0).column(names.index("response"))
        path.write_bytes(flip(path.read_bytes(), column.data_page_offset + column.total_compressed_size - 5))
    else:
        path.write_bytes(DAMAGE[damage](path))
    with pytest.raises(SteinerscaleError, match=f"{path.name} is damaged"):
        read_logs(logs)
    path.unlink()
    assert run(tmp_path, **whole[1]) == (16 if folder == "generations" else 0)
    regrade(logs)
    columns = ["item", "team", "turn", "agent", "reference"]
    assert read_logs(logs, columns).equals(read_logs(whole[0], columns))


def test_no_flipped_byte_changes_a_row_in_silence(tmp_path):
    run(tmp_path)
    logs = tmp_path / "logs"
    expected, named = read_logs(logs), 0
    for path in sorted(logs.rglob("*.parquet")):
        content = path.read_bytes()
        for position in random.Random(0).sample(range(len(content)), 40):
            path.write_bytes(flip(content, position))
            try:
                assert read_logs(logs).equals(expected), (path.parent.name, position, len(content))
            except SteinerscaleError as error:
                assert f"{path.name} is damaged" in str(error)
                named += 1
        path.write_bytes(content)
    assert named > 30


def test_a_file_that_another_tool_has_rewritten_is_not_taken_for_damaged(tmp_path):
    run(tmp_path)
    (path,) = generation_files(tmp_path / "logs")
    pq.write_table(pq.ParquetFile(path).read().slice(0, 5), path)
    assert count_rows(tmp_path / "logs") == 5


def test_a_run_names_a_damaged_file_and_a_merge_leaves_it_alone(tmp_path):
    for repeats in (1, 2):
        run(tmp_path, repeats=repeats)
    paths = generation_files(tmp_path / "logs")
    paths[0].write_bytes(in_a_page(paths[0]))
    with pytest.raises(SteinerscaleError, match=f"{paths[0].name} is damaged"):
        writing.merge(paths)
    assert sorted(paths[0].parent.iterdir()) == paths
    paths[0].write_bytes(b"PAR1")
    with pytest.raises(SteinerscaleError, match=f"{paths[0].name} is damaged"):
        run(tmp_path, repeats=3)


def test_a_damaged_record_is_named_and_costs_no_generation(tmp_path):
    """A run cannot pass over it, because records say which cells are reported and what has been spent."""
    run(tmp_path)
    (path,) = (tmp_path / "logs" / "runs").iterdir()
    path.write_bytes(path.read_bytes()[:50] + b"\xff")
    for attempt in (lambda: read_status(tmp_path / "logs"), lambda: run(tmp_path, repeats=2)):
        with pytest.raises(SteinerscaleError, match=f"{path.name} is damaged.*move it out"):
            attempt()
    path.unlink()
    assert run(tmp_path, repeats=2) == 24


@pytest.mark.parametrize("folder", ["generations", "grades", "items", "settings"])
def test_a_newer_format_is_refused_by_name(tmp_path, whole, folder):
    logs = shutil.copytree(whole[0], tmp_path / "logs")
    path = next((logs / folder).rglob("*.parquet")).with_name("later.parquet")
    pq.write_table(pa.table({"format": [FORMAT + 1], "anything": ["new"]}), path)
    before = sorted(logs.rglob("*"))
    for attempt in (lambda: run(tmp_path, repeats=2, **whole[1]), lambda: read_logs(logs), lambda: read_status(logs)):
        with pytest.raises(SteinerscaleError, match=f"later.parquet is in log format {FORMAT + 1}.*Upgrade"):
            attempt()
    assert sorted(logs.rglob("*")) == before


def test_a_slow_merge_does_not_hold_up_writing(tmp_path, monkeypatch):
    run(tmp_path, rounds=1)
    table = pq.read_table(generation_files(tmp_path / "logs")[0])
    rows, released = [Row(**row) for row in table.to_pylist()], threading.Event()
    monkeypatch.setattr(writing, "FLUSH_SECONDS", 0.01)
    monkeypatch.setattr(writing, "MIN_FILES_TO_MERGE", 1)
    monkeypatch.setattr(writing, "merge", lambda paths, merge=writing.merge: released.wait() and merge(paths))
    with writing.LogWriter(tmp_path / "copy") as writer:
        try:
            for count, row in enumerate(rows, 1):
                writer.add(row)
                wait_for(lambda count=count: len(generation_files(tmp_path / "copy")) == count, "a file", 20)
        finally:
            released.set()
    assert pq.read_table(*generation_files(tmp_path / "copy")).equals(table)


def test_a_killed_jobs_temporary_file_is_removed_once_it_is_old(tmp_path):
    run(tmp_path)
    folder = generation_files(tmp_path / "logs")[0].parent
    for name, age in ((".old.tmp", 7200), (".in-use.tmp", 60)):
        (folder / name).write_bytes(b"PAR1")
        os.utime(folder / name, (time.time() - age,) * 2)
    run(tmp_path, repeats=2)
    assert [path.name for path in folder.glob(".*")] == [".in-use.tmp"]
