"""What the analysis says of how the answers were read."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import steinerscale
from synthetic import SyntheticLog, value

from steinerscale import analyze
from steinerscale.ingest import import_file
from steinerscale.regrading import regrade


def imported(folder, responses, **columns):
    """A log of four items, each with these replies. The reference is 7."""
    rows = [{"item": item, "reference": 7, "response": text, **columns} for item in range(4) for text in responses]
    pd.DataFrame(rows).to_csv(folder / "replies.csv", index=False)
    import_file(folder / "replies.csv", "number", folder / "logs")
    return folder / "logs"


def values(table):
    return table.set_index("metric")["value"]


def test_a_strict_reading_comes_from_the_same_log(tmp_path):
    logs = imported(tmp_path, ["FINAL: 7", '{"answer": 8}', "So she has 7 hens.", "She has 7 hens.", "No idea."])
    lenient, strict = (values(analyze(logs, strict=strict)["summary"]) for strict in (False, True))
    assert lenient[["accuracy", "unparsed"]].tolist() == pytest.approx([0.6, 0.2])
    assert strict[["accuracy", "unparsed"]].tolist() == pytest.approx([0.2, 0.6])
    ways = [f"found_by_{way}" for way in ("marker", "json", "bare", "conclusion")]
    assert lenient[ways].tolist() == pytest.approx([0.25, 0.25, 0, 0.5])


def test_the_summary_says_when_answer_first_is_ignored(tmp_path):
    responses = [
        "FINAL: 6\nNo.\nFINAL: 7",
        "3 + 4 = 7\nFINAL: 7",
        "3 + 4 = 7\nSo she has 7 hens.",
        "4 + 3 = 7\nFINAL: 7",
    ]
    logs = imported(tmp_path, responses, reader="opening")
    health = values(analyze(logs)["health"])
    assert health[["ignored_answer_first", "changed_mind"]].tolist() == pytest.approx([0.75, 0.25])
    said = " ".join(steinerscale("analyze", logs, "--out", tmp_path / "out", "--tables-only").stdout.split())
    assert "75.0% of replies did not give the answer first" in said and "25.0% of answers had no marker" in said


def test_an_older_log_says_that_a_newer_grader_exists(tmp_path):
    logs = shutil.copytree(Path(__file__).parents[1] / "logs/format-1/log", tmp_path / "log")
    assert set(analyze(logs, tasks=["imported"])["health"].query("metric == 'older_grader'")["value"]) == {1}
    regrade(logs)
    assert "older_grader" not in set(analyze(logs, tasks=["imported"])["health"]["metric"])


def test_identical_replies_are_counted_among_those_who_were_asked_again(tmp_path):
    log = SyntheticLog(tmp_path, 12)
    log.add(np.zeros((12, 3), int))
    carried_over, texts = np.tile([True, False, False], 12), np.tile([9, 5, 5], 12)
    log.add(np.zeros((12, 3), int), stage=("debate", 2), carried_over=carried_over, reply_hash=texts)
    assert value(analyze(tmp_path, draws=100)["health"], round=2, metric="identical") == 1
