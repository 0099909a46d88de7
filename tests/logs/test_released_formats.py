"""A log of each format opens whole, analyses and resumes."""

import shutil
from pathlib import Path

import pytest

from steinerscale import analyze, read_logs
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.core import KINDS
from steinerscale.grading import answer_pattern
from steinerscale.grading.judge_pick import pick_pattern
from steinerscale.hashing import fingerprint, text_hash
from steinerscale.logs.reading import Log
from steinerscale.logs.schema import FORMAT
from steinerscale.plugins import unload_plugins
from steinerscale.protocols.prompt_templates import built_in_templates, load_template
from steinerscale.running.job import run_study
from steinerscale.running.prepare.grid import resolve_model
from steinerscale.study import load_study
from steinerscale.study.spec import EngineSpec, ModelSpec

FOLDER = Path(__file__).parent


@pytest.fixture(autouse=True)
def without_plugins():
    unload_plugins()


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_every_row_is_read_as_it_was(name):
    expected = (FOLDER / name / "rows.csv").read_text().splitlines()
    rows = read_logs(FOLDER / name / "log")
    assert rows[expected[0].split(",")].to_csv(index=False).splitlines() == expected
    assert rows["response"].map(text_hash).equals(rows["reply_hash"])


def test_the_current_format_has_a_fixture():
    assert set(read_logs(FOLDER / f"format-{FORMAT}/log", "format")["format"]) == {FORMAT}


@pytest.mark.parametrize(("name", "count"), [("format-1", 176), ("format-2", 113), ("format-3", 76)])
def test_every_prompt_is_rebuilt(name, count):
    log = Log(FOLDER / name / "log")
    generated = [group for group in log.groups() if not group.team.imported]
    prompts = [ItemPrompts(log, group, item) for group in generated for item in log.catalog.items(group.task)]
    assert sum(len(list(each)) for each in prompts) == count


def test_format_1_analyses_with_its_later_grades():
    summary = analyze(FOLDER / "format-1/log")["summary"].query("metric == 'accuracy'").set_index("task")
    # One reply in three on the first item, and both on the second, whose reference was corrected.
    assert summary.loc["imported", "value"] == pytest.approx((1 / 3 + 1) / 2)
    assert summary["simulated"].to_dict() == {"imported": False, "sample_arithmetic": True, "sample_fermi": True}


def test_format_2_analyses_with_its_kept_grades_prices_lists_and_chains():
    tables = analyze(FOLDER / "format-2/log")
    accuracy = tables["summary"].query("metric == 'accuracy'").set_index(["task", "team"])["value"]
    assert accuracy["imported", "other"] == 1 / 2  # The grader would accept one of these four replies.
    assert accuracy["chains", "served (effort=low)"] == 1 / 2  # Each reply opens with one item's answer.
    assert set(tables["summary"]["task"]) == {"chains", "imported", "lists", "years"}
    assert set(tables["chain"]["task"]) == {"chains"}
    alone = tables["frontier"].query("team == 'served (effort=low)' and n == 1")
    assert alone["spent"].item() == pytest.approx((90 * 1 + 12 * 4) / 1e6)


def test_format_3_has_its_listings_its_journal_and_what_was_hidden_and_regraded():
    log = Log(FOLDER / "format-3/log")
    rows = read_logs(log.root, current=True).query("round == 1")
    assert rows.groupby(["task", "team"]).size().to_dict() == {
        ("sums", "alpha"): 6,
        ("sums", "theirs"): 2,
        ("sums~2", "served"): 8,
        ("years", "alpha"): 6,
    }
    assert rows.query("item == 'eggs'").groupby("task")["reference"].agg(set).tolist() == [{"19"}, {"20"}]
    years = rows.query("task == 'years'").dropna(subset="answer")
    distance = (years["answer"].astype(int) - years["reference"].astype(int)).abs()
    assert distance.any() and years["credit"].fillna(years["correct"]).astype(float).equals(0.25**distance)
    assert [task for task in log.cells.tasks if log.is_private(task)] == ["years"]
    assert set(analyze(log.root, draws=100)["summary"]["task"]) == {"sums", "sums~2", "years"}


@pytest.mark.parametrize(
    ("name", "overrides", "generations"),
    [
        ("format-1", [], 0),
        ("format-1", ["rounds=4"], 72),
        ("format-2", [], 0),
        ("format-3", [], 0),
        ("format-2", ["replies=whole"], 37),  # The stopped replies in rows.csv are continued.
    ],
)
def test_its_study_does_only_what_it_lacks(tmp_path, name, overrides, generations):
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    outcome = run_study(load_study(folder / "study.yaml", overrides), folder / "log")
    assert outcome.exit_status == 0
    assert sum(tally.generations for tally in outcome.tallies.values()) == generations
    before, after = (read_logs(each / "log", current=True) for each in (FOLDER / name, folder))
    kept = before.merge(after, on=["task", "team_id", "turn", "agent"], suffixes=("", "_after"), validate="1:1")
    assert len(kept) == len(before) and kept["answer"].equals(kept["answer_after"])
    assert all(map(str.startswith, kept["response_after"], kept["response"]))


def test_what_else_shapes_a_reply_is_as_released():
    """A change here restarts users' studies or, for a version of the patterns, mixes into their cells."""

    class Pinned:
        def commit(self, name, revision, engine):
            return "c" * 40

    model = resolve_model(ModelSpec(id="org/model", adapter="org/lora", revision="v1"), EngineSpec(), Pinned())
    assert model.identity == {"id": "org/model", "commit": "c" * 40, "adapter": "org/lora", "adapter_commit": "c" * 40}
    assert fingerprint([pick_pattern(3), *(answer_pattern(kind, 4, 1) for kind in KINDS)]) == "2da6099cd4aa2d4d"
    assert fingerprint([answer_pattern(kind, 4, 2) for kind in KINDS]) == "3754092763f2bef6"
    released = built_in_templates() - {"mixture", "adversarial", "relay", "boxed"}
    assert {name: load_template(name, KINDS).digest for name in sorted(released)} == {
        "analogy": "2ee85eda70ed3d3e",
        "answer_first": "2e6bd2ebe2374bdc",
        "bottom_up": "074071af82785b2b",
        "bounding": "3e2b7dfa4a06f3ec",
        "grounding": "2f066f626788dacc",
        "judge": "21bbe425a20ec392",
        "logcalc": "3fa9171eea251004",
        "pot": "20f95487002d5e92",
        "rates": "34360672be6c9542",
        "reason_first": "2750ee725ca3667c",
        "revise_private": "1401b47902bc8cbd",
        "revise_shared": "3b2580c487dce36e",
        "scaffold": "06be1373b98ab962",
        "top_down": "2d9ca1afc8f8816e",
    }
