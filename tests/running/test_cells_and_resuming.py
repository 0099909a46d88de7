import json
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from studies import run, simulated, write_study, write_task
from support import steinerscale

from steinerscale import SteinerscaleError, engines, read_logs
from steinerscale.core import Item
from steinerscale.logs.reading import Log
from steinerscale.logs.reruns.recognising import check_loaded_dtype
from steinerscale.logs.runs import read_runs
from steinerscale.protocols.prompt_templates import load_template, reminder
from steinerscale.running.blocks import Shard
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.prepare.listing import list_study
from steinerscale.study import load_study


def rows(folder):
    return read_logs(folder / "logs").drop(columns=["run", "started", "finished"])


def snapshot(folder):
    return {path: path.read_bytes() for path in (folder / "logs").rglob("*") if path.is_file()}


def test_the_log_has_a_row_per_generation(tmp_path):
    assert run(tmp_path, repeats=2, rounds=3) == 3 * 4 * 2 * 3
    frame = rows(tmp_path)
    assert len(frame) == len(frame.drop_duplicates(["item", "team_size", "repeat", "round", "agent"])) == 72
    assert frame["seed"].is_unique and frame["seed"].sort_values().diff().min() > 10**6
    assert frame["protocol"].isna().equals(frame["round"] == 1)
    assert frame["simulated"].all()
    assert set(zip(frame["team"], frame["model"], frame["condition"], strict=True)) == {
        ("alpha", "alpha", "answer_first,t=0.4")
    }
    assert len(pd.read_parquet(tmp_path / "logs/generations")) == 72


def test_a_finished_study_loads_nothing_and_writes_nothing(tmp_path, monkeypatch):
    run(tmp_path)
    before = snapshot(tmp_path)
    for name in ("open_engine", "load_tokenizer", "choose_engine"):
        monkeypatch.delattr(engines, name)
    assert run(tmp_path) == 0
    assert snapshot(tmp_path) == before


def test_a_study_grown_in_steps_equals_one_run_at_once(tmp_path):
    steps = [
        {"tasks": ["sample_arithmetic"], "limit": 2, "rounds": 1},
        {"team_sizes": [1, 3, 4]},
        {"rounds": 3},
        {"repeats": 2},
        {"limit": 3},
        {"models": ["alpha", "beta"], "mixes": {"both": ["alpha", "beta"]}},
        {"protocol": ["debate", "placebo"], "judges": ["beta"]},
        {"temperature": [0.4, 1]},
    ]
    keys, made = {}, []
    for step in steps:
        keys |= step
        made.append(run(tmp_path, **keys))
    (tmp_path / "once").mkdir()
    assert min(made) > 0 and sum(made) == run(tmp_path / "once", **keys)
    pd.testing.assert_frame_equal(rows(tmp_path), rows(tmp_path / "once"))


@pytest.mark.parametrize(
    ("change", "column", "label", "generated"),
    [
        ({"temperature": 0.8}, "condition", "answer_first,t=0.8", 24),
        ({"seed": 1}, "condition", "answer_first,t=0.4,seed=1", 24),
        ({"max_tokens": 99}, "condition", "answer_first,t=0.4,max_tokens=99", 24),
        ({"enforce_format": True}, "condition", "answer_first,t=0.4,enforce_format", 24),
        ({"prompt": "reason_first"}, "condition", "reason_first,t=0.4", 24),
        ({"protocol": {"layout": "private"}}, "protocol", "debate,layout=private", 12),
        ({"protocol": {"peer_tokens": 50, "label": "debate"}}, "protocol", "debate", 12),
        ({"models": [{"id": "alpha", "quantization": "awq"}]}, "team", "alpha (awq)", 24),
        ({"models": [{"id": "alpha", "chat_template_kwargs": {"enable_thinking": False}}]}, "team", "alpha", 24),
        ({"engine": simulated(accuracy=0.9)}, "team", "alpha", 24),
    ],
)
def test_a_changed_setting_makes_a_separately_labelled_cell(tmp_path, change, column, label, generated):
    run(tmp_path)
    assert run(tmp_path, **change) == generated
    counts = Counter(rows(tmp_path)[column].dropna())
    assert counts.pop(label) == generated and list(counts.values()) == [generated]
    # A model replaces only the one with its label.
    current = {label, "alpha"} if column == "team" else {label}
    assert set(read_logs(tmp_path / "logs", current=True)[column].dropna()) == current


def test_what_does_not_shape_a_reply_does_not_split_a_cell(tmp_path):
    run(tmp_path)
    model = {"id": "alpha", "tensor_parallel": 2, "label": "renamed", "options": {"dtype": "float16"}}
    assert run(tmp_path, name="other", models=[model], engine=simulated(seconds_per_reply=0.001)) == 0


def test_an_edited_template_is_a_new_cell_even_in_logs_that_are_merged_later(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "ask.jinja").write_text(f"{name}: {{{{ question }}}}")
        run(tmp_path / name, prompt="ask.jinja")
    shutil.copytree(tmp_path / "b/logs", tmp_path / "a/logs", dirs_exist_ok=True)
    counts = rows(tmp_path / "a")["condition"].value_counts().sort_index()
    assert counts.to_dict() == {"ask,t=0.4 (prompt of a/study.yaml)": 24, "ask,t=0.4 (prompt of b/study.yaml)": 24}


def test_a_template_with_a_comment_or_saved_on_windows_is_the_same_cell(tmp_path):
    (tmp_path / "ask.jinja").write_bytes(b"Solve:\n{{ question }}\n")
    run(tmp_path, prompt="ask.jinja")
    (tmp_path / "ask.jinja").write_bytes(b"\xef\xbb\xbfSolve:\r\n{# A comment. #}\r\n{{ question }}\r\n")
    assert run(tmp_path, prompt="ask.jinja") == 0


QUESTIONS = {"a": ("1 + 1?", "2"), "b": ("2 + 2?", "4"), "c": ("3 + 3?", "6")}


def test_an_edited_question_is_generated_again_and_its_old_replies_are_kept_apart(tmp_path):
    run(tmp_path, tasks=write_task(tmp_path, QUESTIONS))
    assert run(tmp_path, tasks=write_task(tmp_path, QUESTIONS | {"b": ("2 + 3?", "5")})) == 8
    counts = rows(tmp_path)["item"].str.replace(r"~\w+", "~", regex=True).value_counts()
    assert counts.to_dict() == {"a": 8, "b": 8, "b~": 8, "c": 8}

    def current_reference():
        log = Log(tmp_path / "logs")
        read = log.read(log.groups()[0])
        assert (len(read.frame), read.superseded) == (24, 8)
        return set(read.frame.query("item == 'b'")["reference"])

    assert current_reference() == {"5"}
    assert run(tmp_path, tasks=write_task(tmp_path, QUESTIONS)) == 0
    assert current_reference() == {"4"}


def test_other_questions_under_the_same_name_take_the_place_of_the_old(tmp_path):
    run(tmp_path, tasks=write_task(tmp_path, QUESTIONS))
    others = write_task(tmp_path, {key: (f"Twice {n}?", str(2 * n)) for n, key in enumerate("ab")})
    assert (run(tmp_path, tasks=others), run(tmp_path, tasks=others)) == (16, 0)
    assert len(rows(tmp_path)) == 40 and analysed_questions(tmp_path) == {"mine": ["Twice 0?", "Twice 1?"]}


def analysed_questions(folder):
    log = Log(folder / "logs")
    return {
        group.task: sorted(
            log.catalog.items(group.task)[key].item.question for key in set(log.read(group).frame["item_id"])
        )
        for group in log.groups()
    }


def file_without_ids(folder, *questions, kind="number"):
    (folder / "test.csv").write_text("question,answer\n" + "".join(f"{question},2\n" for question in questions))
    return [{"path": "test.csv", "kind": kind}]


def test_analysis_follows_a_file_without_ids(tmp_path):
    run(tmp_path, tasks=file_without_ids(tmp_path, "One?", "Tow?", "Three?"))
    assert run(tmp_path, tasks=file_without_ids(tmp_path, "One?", "Two?", "Three?")) == 8
    assert analysed_questions(tmp_path) == {"test": ["One?", "Three?", "Two?"]}
    assert run(tmp_path, tasks=file_without_ids(tmp_path, "One?", "Tow?")) == 0
    assert analysed_questions(tmp_path) == {"test": ["One?", "Tow?"]}
    assert len(rows(tmp_path)) == 32
    run(tmp_path, tasks=file_without_ids(tmp_path, "Four?", "Five?"))
    run(tmp_path, tasks=file_without_ids(tmp_path, "Six?", kind="estimate"))
    assert analysed_questions(tmp_path) == {"test": ["Six?"]}
    assert run(tmp_path, tasks=file_without_ids(tmp_path, "Four?", "Five?")) == 0
    assert analysed_questions(tmp_path) == {"test": ["Five?", "Four?"]}


def test_edits_past_the_limit_apply_to_what_is_logged(tmp_path):
    engine = simulated(accuracy=1)
    questions = QUESTIONS | {"d": ("4 + 4?", "8")}
    run(tmp_path, tasks=write_task(tmp_path, questions), engine=engine)
    edited = write_task(tmp_path, questions | {"c": ("3 + 4?", "7"), "d": ("4 + 4?", "9")})
    assert run(tmp_path, tasks=edited, engine=engine, limit=1) == 0
    assert analysed_questions(tmp_path) == {"mine": ["1 + 1?", "2 + 2?", "4 + 4?"]}
    assert not rows(tmp_path).query("item == 'd'")["correct"].any()


def test_a_corrected_unit_leaves_no_old_grades_even_where_it_is_not_shown(tmp_path):
    for unit in ("km", "m"):
        (tmp_path / "far.csv").write_text(f"id,question,answer,unit\na,How far?,5000,{unit}\nb,How long?,3,s\n")
        generated = run(tmp_path, tasks=[{"path": "far.csv", "kind": "estimate", "show_unit": False}])
    assert generated == 8


def test_a_template_that_builds_on_another_keeps_its_reader_and_format(tmp_path):
    (tmp_path / "mine.jinja").write_text('Take care.\n{% include "pot.jinja" %}')
    run(tmp_path, prompt="mine.jinja")
    assert set(rows(tmp_path)["reader"]) == {"pot"} and rows(tmp_path)["answer"].notna().all()
    item = Item("a", "number", "1 + 1?", "2")
    assert reminder(load_template(str(tmp_path / "mine.jinja")), item) == reminder(load_template("pot"), item) != ""


def test_a_corrected_reference_needs_no_new_replies(tmp_path):
    engine = simulated(accuracy=1)
    run(tmp_path, tasks=write_task(tmp_path, QUESTIONS), engine=engine)
    assert run(tmp_path, tasks=write_task(tmp_path, QUESTIONS | {"b": ("2 + 2?", "5")}), engine=engine) == 0
    assert rows(tmp_path).groupby("item")["correct"].mean().to_dict() == {"a": 1, "b": 0, "c": 1}


@pytest.fixture
def team(tmp_path, monkeypatch):
    """Declares a study's first team in the log, on a day when the Hub has this commit."""

    def declare(commit, **keys):
        monkeypatch.setattr(engines, "pin", lambda *arguments: commit)
        catalog = Log(tmp_path / "logs", must_exist=False).catalog
        grid = build_grid(load_study(write_study(tmp_path, **keys)), catalog)
        catalog.declare_settings(grid.settings())
        return grid.teams[0]

    return declare


def test_a_pin_is_kept_when_the_same_commit_was_first_named_by_a_revision(team):
    first = team("a" * 40, engine="vllm", models=[{"id": "alpha", "revision": "v1"}])
    assert team("a" * 40, engine="vllm").setting.id == team("b" * 40, engine="vllm").setting.id == first.setting.id


def test_a_servers_unpinned_model_is_not_taken_for_todays_weights(team):
    served = team(None, engine="server")
    assert team("a" * 40, engine="vllm").members[0].model.source.commit == "a" * 40
    assert team("a" * 40, engine="server").setting.id == served.setting.id
    assert team(None, engine="server", models=[{"id": "alpha", "label": "other"}]).setting.id != served.setting.id


def test_engine_options_that_shape_replies_make_a_new_cell(team):
    options = [
        {},
        {"kv_cache_dtype": "fp8"},
        {"reasoning_parser": "qwen3"},
        {"extra_body": {"reasoning_effort": "low"}},
    ]
    ids = [
        team("a" * 40, engine={"name": "vllm", "options": each}).setting.id for each in [*options, {"max_num_seqs": 9}]
    ]
    assert len(set(ids)) == 4 and ids[0] == ids[-1]


def edit_record(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.fixture
def job_in(tmp_path, monkeypatch):
    """Records a job whose engine has loaded alpha in some dtype, and returns the id of its team."""
    monkeypatch.setattr(engines, "pin", lambda *arguments: "a" * 40)

    def job_in(loaded, *, earlier_release=False, **options):
        catalog, provenance = Log(tmp_path / "logs", must_exist=False).catalog, {"engine": "vllm", "dtype": loaded}
        grid = build_grid(load_study(write_study(tmp_path, engine={"name": "vllm", "options": options})), catalog)
        record = list_study(grid, catalog, Shard(), missing=0)
        if not earlier_release:
            check_loaded_dtype(catalog.root, grid.models[0].record, options.get("dtype"), provenance)
        record.engines["alpha"] = provenance
        record.save(catalog.root)
        edit_record(record.path(catalog.root), may_mix_dtypes=earlier_release)
        return grid.teams[0].setting.id

    return job_in


def test_two_dtypes_never_share_a_cell(tmp_path, job_in):
    first = job_in("float32")
    assert job_in("float32", dtype="float32") == job_in("float32", dtype="float") == first
    with pytest.raises(SteinerscaleError, match=r"loaded in bfloat16.*options: {dtype: float32}"):
        job_in("bfloat16")
    second = job_in("bfloat16", dtype="bfloat16")
    assert second == job_in("bfloat16", dtype="bfloat16") != first
    labels = Log(tmp_path / "logs", must_exist=False).settings
    assert (labels[first].label, labels[second].label) == ("alpha (earlier without dtype)", "alpha")
    assert job_in("float32") == first


def test_a_dtype_that_the_engine_overrides_is_refused_or_the_next_run_would_start_afresh(job_in):
    with pytest.raises(SteinerscaleError, match=r"`dtype: bfloat16`, but its engine loaded it in float16"):
        job_in("float16", dtype="bfloat16")


def test_a_log_that_an_earlier_release_ran_in_two_dtypes_resumes_in_either(job_in):
    first = job_in("float32", earlier_release=True)
    job_in("bfloat16", earlier_release=True)
    assert job_in("bfloat16") == job_in("bfloat16", dtype="bfloat16") == job_in("float32") == first


def test_a_model_that_an_earlier_release_began_keeps_its_replies_whatever_dtype_its_study_states(job_in, capsys):
    first = job_in("float32", earlier_release=True)
    assert job_in("float32") == first and "warning" not in capsys.readouterr().err
    with pytest.raises(SteinerscaleError, match=r"options: {dtype: float32}.* mix the two"):
        job_in("bfloat16")
    assert job_in("bfloat16", dtype="bfloat16") == first
    warnings = " ".join(capsys.readouterr().err.split())
    assert "give the model a `version`" in warnings and "results mix that with its replies in float32" in warnings


def test_only_the_jobs_of_formats_1_and_2_may_mix_dtypes():
    for number in (1, 2, 3):
        runs = read_runs(Path(__file__).parents[1] / f"logs/format-{number}/log")
        assert {run.may_mix_dtypes for run in runs} == {number < 3}


def as_if_run_in(logs, dtypes):
    """Rewrites the jobs' records, oldest first, as those of a local engine in each of these dtypes."""
    for record, dtype in zip(read_runs(logs), dtypes, strict=True):
        engines = {model: {"engine": "vllm", "dtype": dtype} for model in record.engines}
        edit_record(record.path(logs), engines=engines)


def test_merged_logs_that_have_a_cell_in_two_dtypes_are_refused_unless_an_earlier_release_wrote_it(tmp_path):
    logs = tmp_path / "logs"
    run(tmp_path, "0/2")
    run(tmp_path, "1/2", models=[{"id": "alpha", "label": "renamed"}])
    as_if_run_in(logs, ["float32", "float32"])
    assert len(read_logs(logs, current=True)) == 24
    as_if_run_in(logs, ["float32", "bfloat16"])
    with pytest.raises(SteinerscaleError, match=r"different dtypes: 'bfloat16' .* and 'float32' .* --job ID"):
        read_logs(logs, current=True)
    # A job may have resumed the earlier release's cell in another dtype.
    edit_record(read_runs(logs)[0].path(logs), may_mix_dtypes=True)
    assert len(read_logs(logs, current=True)) == 24


def test_a_commit_is_pinned_at_the_first_run_and_a_real_team_keeps_its_name(tmp_path, team):
    run(tmp_path)
    first, later = team("a" * 40, engine="vllm"), team("b" * 40, engine="transformers")
    assert later.setting.id == first.setting.id and later.members[0].model.source.commit == "a" * 40
    assert team("b" * 40, engine="vllm", models=[{"id": "alpha", "revision": "v2"}]).setting.id != first.setting.id
    assert first.setting.label == "alpha" and set(rows(tmp_path)["team"]) == {"alpha (simulated)"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"models": [{"id": "a", "context_length": 2000}], "team_sizes": [30]},
            r"context of 2,000 .* can need 5,\d{3}.*team of 30",
        ),
        ({"models": [{"id": "a", "context_length": 1030}], "rounds": 1}, r"context of 1,030 .*round 1.*1,024"),
        ({"team_sizes": [1024], "repeats": 10_000}, "The limits are"),
        ({"engine": simulated(acuracy=1)}, "Did you mean 'accuracy'"),
        ({"engine": simulated(icc=2)}, "'icc': Input should be less than or equal to 1"),
        ({"models": [{"id": "a"}, {"id": "a", "max_tokens": 5}]}, "both called 'a'"),
        ({"models": [{"id": "a"}, {"id": "a", "label": "b"}]}, "are the same"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, **keys)
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ question }} {{ reference }}", "'reference' is undefined"),
        ("Solve {question}", "does not show the question"),
        ("{{ question }}\n{% if %}", "line 2"),
        ("{{ question }} {{ question.__class__.__mro__ }}", "unsafe"),
        ('{% set kinds = ["estimate"] %}{{ question }}', "is for tasks of kind estimate"),
        ('{% set reader = "pots" %}{{ question }}', "Did you mean 'pot'"),
        ("{% set pattern = none %}{{ question }}", "`pattern` must be a text"),
        ("{% set kinds = 3 %}{{ question }}", "`kinds` must be a list"),
        ("{{ question | shout }}", "No filter named 'shout'"),
        ('{% include "absent.jinja" %}', "Cannot read the template"),
    ],
)
def test_a_faulty_template_is_refused_before_anything_is_written(tmp_path, template, message):
    (tmp_path / "ask.jinja").write_text(template)
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, prompt="ask.jinja")
    assert not (tmp_path / "logs").exists()


def test_the_worst_case_bounds_the_prompts_that_are_sent(tmp_path):
    keys = {"engine": simulated(reply_tokens=400), "max_tokens": 300, "team_sizes": [9], "judges": [{}]}
    keys["protocol"] = ["debate", "placebo", {"layout": "private"}]
    run(tmp_path, **keys)
    needed = int(rows(tmp_path)["prompt_tokens"].max()) + 300
    with pytest.raises(SteinerscaleError, match="can need"):
        run(tmp_path, models=[{"id": "beta", "context_length": needed - 1}], **keys)
    assert run(tmp_path, models=[{"id": "beta", "context_length": int(needed * 1.1)}], **keys)


def test_a_question_that_looks_like_a_template_stays_text(tmp_path):
    tasks = write_task(tmp_path, {"a": ("{{ 7 * 7 }} {% raw %}?", "2")})
    assert run(tmp_path, tasks=tasks) == 8


def test_a_job_records_its_study_and_engine_but_no_credentials(tmp_path):
    run(tmp_path)
    (record,) = read_runs(tmp_path / "logs")
    assert (record.state, record.generations, record.engines["alpha"]["engine"]) == ("finished", 24, "simulated")
    options = {
        "base_url": "http://me:SECRET@127.0.0.1/v1?key=SECRET",
        "hf_token": "SECRET",
        "max_num_batched_tokens": 9,
    }
    study = load_study(write_study(tmp_path, engine={"name": "server", "options": options}))
    assert study.public_record()["engine"]["options"] == {
        "base_url": "http://127.0.0.1/v1",
        "hf_token": "(left out)",
        "max_num_batched_tokens": 9,
    }


def test_the_command_ends_with_the_rates_that_the_log_holds(tmp_path):
    study = write_study(tmp_path, engine=simulated(unparsed=0.3, accuracy=1), max_tokens=3, rounds=1, team_sizes=[5])
    done = steinerscale("run", study, cwd=tmp_path)
    frame = rows(tmp_path)
    unparsed, identical = frame["answer"].isna().mean(), frame.duplicated(["item", "response"], keep=False).mean()
    assert 0 < unparsed < 1 and identical > 0
    assert "alpha (simulated): 15 generations" in done.stdout
    assert f"unparsed {unparsed:.1%}, truncated 100.0%, identical replies {identical:.1%}" in done.stdout
    assert "\x1b" not in done.stderr and "\r" not in done.stderr
