import csv
import io
import json

import pandas as pd
import pytest
from reports import cli
from synthetic import Estimates, SyntheticLog, Votes

from steinerscale.errors import SteinerscaleError
from steinerscale.reporting import folder
from steinerscale.reporting.folder import MANIFEST, csv_bytes, publish


def contents(out):
    files = [path for path in out.rglob("*") if path.is_file() and path.name != MANIFEST]
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}


def test_stale_results_go_and_the_users_files_stay(tmp_path):
    publish(tmp_path, {"tables/old.csv": b"1", "tables/edited.csv": b"2", "figures/a.png": b"3", "report.html": b"4"})
    for name in ("tables/edited.csv", "tables/mine.csv", "tables/new.csv", "notes.txt"):
        (tmp_path / name).write_bytes(b"mine")
    assert len(publish(tmp_path, {"tables/new.csv": b"5"})) == 2
    kept = ("tables/mine.csv", "notes.txt", "kept/1/tables/edited.csv", "kept/1/tables/new.csv")
    assert contents(tmp_path) == {"tables/new.csv": b"5"} | dict.fromkeys(kept, b"mine")
    (tmp_path / "tables/new.csv").write_bytes(b"mine again")
    publish(tmp_path, {})
    assert [contents(tmp_path)[f"kept/{n}/tables/new.csv"] for n in (1, 2)] == [b"mine", b"mine again"]


def test_an_addition_is_cleared_by_the_next_analysis(tmp_path):
    publish(tmp_path, {"a": b"1"})
    publish(tmp_path, {"b": b"2"}, stale=lambda name: False)
    assert set(contents(tmp_path)) == {"a", "b"}
    assert publish(tmp_path, {"c": b"3"}) == [] and set(contents(tmp_path)) == {"c"}


def test_an_interruption_leaves_no_old_file_beside_a_new_one(tmp_path, monkeypatch):
    publish(tmp_path, {"a": b"old", "b": b"old"})
    write = folder.atomic_file

    def interrupted(path):
        if path.name == "b":
            raise KeyboardInterrupt
        return write(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "atomic_file", interrupted)
        publish(tmp_path, {"a": b"new", "b": b"new"})
    assert contents(tmp_path) == {"a": b"new"}
    assert publish(tmp_path, {"c": b""}) == [] and set(contents(tmp_path)) == {"c"}


def test_a_manifest_has_no_say_outside_its_folder(tmp_path):
    (tmp_path / "paper.tex").write_bytes(b"mine")
    publish(tmp_path / "results", {"a": b"mine"})
    manifest = tmp_path / "results" / MANIFEST
    sums = json.loads(manifest.read_text())["files"]["a"]
    manifest.write_text(json.dumps({"files": {"../paper.tex": sums, str(tmp_path / "paper.tex"): sums}}))
    publish(tmp_path / "results", {})
    assert (tmp_path / "paper.tex").exists()
    manifest.write_text("{")
    with pytest.raises(SteinerscaleError, match="damaged"):
        publish(tmp_path / "results", {})


def test_cells_that_a_spreadsheet_would_run_are_defused_and_numbers_are_not():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "\r=1", "＝1"]
    plain = ["-0.5", "+3", "-1e-5", "a=b", "x\r=1", "a,=1", "é"]
    frame = pd.DataFrame({"=name": formulas + plain, "value": -0.5})
    frame["kind"] = pd.Categorical(frame["=name"])
    header, *body = csv.reader(io.StringIO(csv_bytes(frame).decode(), newline=""))
    expected = [f"'{each}" for each in formulas] + plain
    assert header[0] == "'=name" and body == [[each, "-0.5", each] for each in expected]


def test_a_narrower_analysis_leaves_nothing_of_a_wider_one(tmp_path):
    SyntheticLog(tmp_path / "logs", 12, "votes").study(Votes.planted(12), sizes=(2,))
    SyntheticLog(tmp_path / "logs", 12, "fermi", "estimate").study(Estimates.planted(12), sizes=(2,))
    out, quick = tmp_path / "results", ["--draws", 200, "--tables-only"]
    cli("analyze", tmp_path / "logs", "--out", out, *quick, "--clip", "none")
    publish(out, {"report.html": b"", "figures/mse.pdf": b""}, stale=lambda name: False)
    assert "tables/clipping.csv" in contents(out)
    printed = cli("analyze", tmp_path / "logs", "--out", out, *quick, "--task", "votes")
    assert not [name for name in contents(out) if "fermi" in name or "clipping" in name or "tables/" not in name]
    omitted = pd.read_csv(out / "tables/omitted.csv", index_col="table")["reason"]
    assert "compensatory" in omitted["clipping"] and f"{len(omitted)} others were left out" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--clip", "five"], "--clip five must be"),
        (["--clip", "nan"], "clip must be above 0"),
        (["--mix", "pair"], "LABEL=MODEL,MODEL"),
        (["--mix", "a=x,y", "--mix", "a=x,z"], "two teams 'a'"),
        (["--condition", "answer_frist,T=0.4"], "Did you mean"),
        (["--out", "taken/results"], "is a file"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    SyntheticLog("logs", 1).add([[0]])
    (tmp_path / "taken").touch()
    with pytest.raises(SteinerscaleError, match=message):
        cli("analyze", "logs", *options)
    assert not (tmp_path / "results").exists()
