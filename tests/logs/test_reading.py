import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from studies import run, simulated
from support import steinerscale

from steinerscale import SteinerscaleError, read_logs, regrading
from steinerscale.ingest import import_file
from steinerscale.logs.reading import Log
from steinerscale.regrading import regrade
from steinerscale.running import rows

WIDE = {
    "tasks": ["sample_arithmetic", "sample_fermi"],
    "limit": 3,
    "models": ["alpha", "beta"],
    "protocol": ["debate", "placebo"],
    "judges": [{}],
    "engine": simulated(unparsed=0.2, icc=0.1),
}


def test_the_order_and_split_of_the_files_do_not_matter(tmp_path):
    run(tmp_path, **WIDE)
    logs = tmp_path / "logs"
    before = read_logs(logs)
    table = pq.read_table(logs / "generations")
    shutil.rmtree(logs / "generations")
    (logs / "generations").mkdir()
    table = pa.concat_tables([table, table.slice(0, 50)])
    for number, part in enumerate(np.array_split(np.random.default_rng(0).permutation(len(table)), 5)):
        pq.write_table(table.take(part), logs / f"generations/{number}.parquet", row_group_size=20)
    pd.testing.assert_frame_equal(read_logs(logs), before)
    assert run(tmp_path, **WIDE) == 0


def test_placebo_rows_fall_with_the_replies_that_they_borrowed(tmp_path):
    run(tmp_path, protocol="placebo", team_sizes=[2])
    (path,) = (tmp_path / "logs/generations").rglob("*.parquet")
    table = pq.read_table(path)
    keep = [not (row["item"].endswith("02") and row["round"] == 1 and row["agent"] == 0) for row in table.to_pylist()]
    pq.write_table(table.filter(keep), path)
    # The second item is the donor of both others.
    assert read_logs(tmp_path / "logs")["round"].tolist() == [1] * 5


def test_a_log_that_is_absent_or_incomplete_says_so(tmp_path):
    with pytest.raises(SteinerscaleError, match="does not exist"):
        read_logs(tmp_path / "logs")
    with pytest.raises(SteinerscaleError, match="holds no generations"):
        read_logs(tmp_path)
    run(tmp_path)
    shutil.rmtree(tmp_path / "logs/items")
    with pytest.raises(SteinerscaleError, match="items/ or settings/"):
        read_logs(tmp_path / "logs")
    assert run(tmp_path) == 0 and len(read_logs(tmp_path / "logs")) == 24


@pytest.fixture
def old_grader(monkeypatch):
    """Until it is undone, runs use an earlier grader that could read nothing."""
    real = regrading.grade_stored
    monkeypatch.setattr(regrading, "GRADER_VERSION", 0)
    monkeypatch.setattr(rows, "grade_stored", lambda item, response, *rest: real(item, "", *rest))
    monkeypatch.setattr(rows, "read_pick", lambda *arguments, **options: None)
    return monkeypatch


def test_regrading_gives_the_current_grades_and_leaves_the_raw_rows(tmp_path, old_grader):
    keys = WIDE | {"rounds": 1}
    run(tmp_path, **keys)
    old_grader.undo()
    logs = tmp_path / "logs"
    raw = {path: path.read_bytes() for path in logs.rglob("*.parquet")}
    assert Log(logs).grader("sample_fermi") == 0 and read_logs(logs)["answer"].isna().all()
    assert "Graded 60 of 60" in steinerscale("regrade", logs).stdout
    assert all(path.read_bytes() == content for path, content in raw.items())
    assert regrade(logs).graded == 0

    (tmp_path / "fresh").mkdir()
    run(tmp_path / "fresh", **keys)
    columns = ["seed", "answer", "correct", "log10", "error", "answered_first", "unparsed_reason", "grader"]
    regraded, fresh = (read_logs(path).query("role == 'member'")[columns] for path in (logs, tmp_path / "fresh/logs"))
    pd.testing.assert_frame_equal(regraded, fresh)
    frame = read_logs(logs)
    picks = frame[frame["picked"].notna()].merge(
        frame.query("round == 1"),
        left_on=["team", "item", "team_size", "picked"],
        right_on=["team", "item", "team_size", "agent"],
    )
    shown = [int(row.seen_x.split(";")[int(row.response_x[-1]) - 1].split(":")[0]) for row in picks.itertuples()]
    assert picks["picked_x"].tolist() == shown
    assert picks["answer_x"].notna().any() and picks["answer_x"].equals(picks["answer_y"])


def test_two_graders_are_never_mixed(tmp_path, old_grader):
    run(tmp_path)
    old_grader.undo()
    run(tmp_path, models=["beta"])
    assert read_logs(tmp_path / "logs")["grader"].tolist() == [regrading.GRADER_VERSION] * 48
    with pytest.MonkeyPatch.context() as patch:  # a job of the older version, which knows nothing of this one
        patch.setattr(regrading, "GRADER_VERSION", 0)
        patch.setattr(regrading, "_may_lack_grades", lambda *arguments: False)
        run(tmp_path, models=["gamma"])
    with pytest.raises(SteinerscaleError, match=r"24 replies of gamma .* `steinerscale regrade"):
        read_logs(tmp_path / "logs")
    assert regrade(tmp_path / "logs").graded == 24
    assert set(read_logs(tmp_path / "logs")["grader"]) == {regrading.GRADER_VERSION}


def test_only_the_tasks_that_gain_rows_pass_to_the_newer_grader(tmp_path, old_grader):
    keys = {"tasks": ["sample_arithmetic", "sample_fermi"], "limit": 2}
    run(tmp_path, **keys)
    old_grader.undo()

    def graders():
        return read_logs(tmp_path / "logs").groupby("task")["grader"].unique().map(list).tolist()

    assert run(tmp_path, **keys) == 0
    assert graders() == [[0], [0]]
    run(tmp_path, tasks=["sample_fermi"], limit=3)
    assert graders() == [[0], [regrading.GRADER_VERSION]]


def test_an_interrupted_regrade_leaves_the_old_grades_in_force(tmp_path, old_grader):
    run(tmp_path, models=["alpha", "beta"])
    old_grader.undo()
    before, regrade_group = read_logs(tmp_path / "logs"), regrading._regrade_group

    def interrupted(*arguments):
        regrade_group(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(regrading, "_regrade_group", interrupted)
        regrade(tmp_path / "logs")
    pd.testing.assert_frame_equal(read_logs(tmp_path / "logs"), before)
    assert regrade(tmp_path / "logs").graded == 24
    assert set(read_logs(tmp_path / "logs")["grader"]) == {regrading.GRADER_VERSION}


def test_an_import_regrades_the_task_that_it_adds_to(tmp_path, old_grader):
    (tmp_path / "replies.csv").write_text("item,reference,response\n1,7,So she has 7 hens.\n")
    import_file(tmp_path / "replies.csv", "number", tmp_path / "logs", model="first")
    old_grader.undo()
    notes = import_file(tmp_path / "replies.csv", "number", tmp_path / "logs", model="second").notes
    assert any("graded again" in note for note in notes)
    rows = read_logs(tmp_path / "logs", ["grader", "answer", "found_by"])
    assert rows.to_numpy().tolist() == [[regrading.GRADER_VERSION, "7", "conclusion"]] * 2
