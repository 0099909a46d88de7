"""Parquet has no checksum for its footer, so the log keeps one of its own."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steinerscale.errors import SteinerscaleError
from steinerscale.logs.store import conform, open_parquet, write_table


def test_damage_that_parquet_does_not_notice_is_refused(tmp_path):
    path, table = tmp_path / "rows.parquet", pa.table({"turn": [1, 2], "logprob": [-0.5, -2.0]})
    write_table(path, table)
    with open_parquet(path) as file:
        assert file.read().equals(table)

    path.write_bytes(path.read_bytes().replace(b"logprob", b"logprof", 1))
    unchecked = pq.ParquetFile(path, page_checksum_verification=True).read()
    assert conform(unchecked, table.schema)["logprob"].to_pylist() == [None, None]
    with pytest.raises(SteinerscaleError, match="footer does not match"), open_parquet(path):
        pass
