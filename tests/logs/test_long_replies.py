"""Long replies are written and read in pieces. `scripts/benchmarks/bench_commands.py` measures what that saves."""

import pyarrow.parquet as pq
import pytest
from studies import run, simulated

from steinerscale import read_logs
from steinerscale.logs import store, writing
from steinerscale.logs.reading import Log
from steinerscale.logs.store import REPLY_KEY
from steinerscale.running import resuming

LONG = {"engine": simulated(reply_tokens=2500), "max_tokens": 4000, "repeats": 3}
REPLY, LIMIT = 10_100, 50_000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(store, "ROW_GROUP_BYTES", LIMIT)
    monkeypatch.setattr(store, "_BATCH_BYTES", LIMIT // 2)
    monkeypatch.setattr(resuming, "_BYTES_AT_ONCE", LIMIT)


def as_one_row_group(logs):
    """As format 1 wrote them."""
    for path in logs.glob("generations/*/*.parquet"):
        table = pq.read_table(path).drop_columns("served_as")
        with store.parquet_writer(path, table.schema) as writer:
            writer.write_table(table)


def largest_row_group(logs):
    footers = [pq.read_metadata(path) for path in logs.glob("generations/*/*.parquet")]
    return max(footer.row_group(i).num_rows for footer in footers for i in range(footer.num_row_groups))


def test_row_groups_are_bounded_in_bytes_when_written_and_when_merged(tmp_path):
    run(tmp_path, rounds=1, **LONG)
    assert largest_row_group(tmp_path / "logs") * REPLY <= LIMIT + 2 * REPLY
    run(tmp_path, rounds=2, **LONG)
    before = read_logs(tmp_path / "logs")
    as_one_row_group(tmp_path / "logs")
    assert len(writing.merge(sorted(tmp_path.glob("logs/generations/*/*.parquet")))) == 1
    assert largest_row_group(tmp_path / "logs") * REPLY <= 2 * LIMIT
    assert read_logs(tmp_path / "logs").equals(before)


def test_resuming_splits_the_large_row_groups_of_an_older_log(tmp_path):
    run(tmp_path, rounds=1, **LONG)
    as_one_row_group(tmp_path / "logs")
    before = read_logs(tmp_path / "logs")
    assert largest_row_group(tmp_path / "logs") == run(tmp_path, rounds=2, **LONG) == 36
    assert largest_row_group(tmp_path / "logs") * REPLY <= 2 * LIMIT
    assert (
        read_logs(tmp_path / "logs").query("round == 1").reset_index(drop=True)["response"].equals(before["response"])
    )


def test_the_writer_holds_a_bounded_amount_of_text(tmp_path, monkeypatch):
    flushed, to_table = [], writing.to_table
    monkeypatch.setattr(writing, "_FLUSH_CHARACTERS", LIMIT)
    monkeypatch.setattr(writing, "to_table", lambda rows: flushed.append(len(rows)) or to_table(rows))
    assert run(tmp_path, **LONG) == sum(flushed) == 72
    assert max(flushed) * REPLY <= 2 * LIMIT + 2 * REPLY


def test_texts_are_found_in_a_large_row_group_even_while_it_is_merged_away(tmp_path):
    run(tmp_path, rounds=1, **LONG)
    run(tmp_path, rounds=2, **LONG)
    as_one_row_group(tmp_path / "logs")
    log = Log(tmp_path / "logs")
    (key,) = log.generations.groups
    rows = log.history(key, [*REPLY_KEY, "response"]).table.take([70, 3, 41, 0, 18, 55, 29])
    texts = log.generations.responses(key[1], rows)
    first = next(texts)
    writing.merge(sorted(tmp_path.glob("logs/generations/*/*.parquet")))
    assert sorted([first, *texts]) == list(enumerate(rows["response"].to_pylist()))


def test_a_study_resumed_in_small_batches_equals_one_run_at_once(tmp_path):
    whole, steps = tmp_path / "whole", tmp_path / "steps"
    for folder, rounds in ((whole, [3]), (steps, [1, 2, 3])):
        folder.mkdir()
        for count in rounds:
            run(folder, rounds=count, **LONG)
    columns = ["turn", "agent", "prompt_hash", "response"]
    assert read_logs(steps / "logs", columns).equals(read_logs(whole / "logs", columns))
