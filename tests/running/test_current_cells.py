"""Results are about what each study was last run with, and finished work is reused wherever it means the same."""

import random
import re
import shutil
from pathlib import Path

import pytest
from studies import DEFAULTS, run, simulated, write_study
from typer.testing import CliRunner

from steinerscale import SteinerscaleError, analyze, engines, read_logs
from steinerscale.analysis.comparison import compare
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.cli import app
from steinerscale.core import KINDS
from steinerscale.grading.kinds import ANSWER_KINDS
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import read_runs
from steinerscale.protocols import prompt_templates as prompts
from steinerscale.protocols.prompt_templates import Template
from steinerscale.protocols.wording import wording
from steinerscale.running.blocks import Shard
from steinerscale.running.job import run_queued, run_study
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.status import read_status
from steinerscale.study import load_study

FORMAT_1 = Path(__file__).parents[1] / "logs/format-1"


def current(folder, *columns):
    """The distinct values of one column, or of several as tuples, in the rows that results are about."""
    frame = read_logs(folder / "logs", columns, current=True).dropna()
    return set(frame[columns[0]]) if len(columns) == 1 else set(frame.itertuples(index=False, name=None))


def cli(command, folder, *options):
    result = CliRunner().invoke(app, [command, str(folder / "logs"), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def ask(folder, wording, **keys):
    (folder / "mine.jinja").write_text(wording + " {{ question }}")
    return run(folder, prompt="mine.jinja", **keys)


def every_prompt(folder):
    log = Log(folder / "logs")
    rebuilt = [ItemPrompts(log, group, item) for group in log.groups() for item in log.catalog.items(group.task)]
    return [messages[0].content for each in rebuilt for _, messages in each]


def first_words(folder):
    return {text.split()[0] for text in every_prompt(folder)}


def test_an_edited_prompt_takes_the_label_and_the_old_cell_is_counted(tmp_path, capsys):
    ask(tmp_path, "Old")
    assert ask(tmp_path, "New") == 24
    assert "leave out the condition 'mine,t=0.4 (earlier prompt)'" in capsys.readouterr().err
    tables = analyze(tmp_path / "logs", draws=100)
    assert list(tables["cells"]["condition"]) == ["mine,t=0.4"] and first_words(tmp_path) == {"New"}
    assert list(tables["health"].query("metric == 'replaced_rows'")["value"]) == [24]
    output = cli("analyze", tmp_path, "--out", str(tmp_path / "results"), "--tables-only", "--draws", "100")
    assert "24 replies are left out" in output
    assert re.search(r"\(earlier prompt\) +debate +12 +replaced", cli("status", tmp_path))
    assert "> New " in cli("show", tmp_path, "--prompts", "--condition", "mine,t=0.4")
    old = cli("show", tmp_path, "--prompts", "--condition", "mine,t=0.4 (earlier prompt)", "--all")
    assert "> Old " in old and old.splitlines()[1].endswith(" --all")
    with pytest.raises(SteinerscaleError, match="`--all` includes"):
        compare(tmp_path / "logs")
    both = {"mine,t=0.4", "mine,t=0.4 (earlier prompt)"}
    assert set(compare(tmp_path / "logs", all_cells=True).loc[0, ["condition", "baseline_condition"]]) == both
    assert set(analyze(tmp_path / "logs", draws=100, all_cells=True)["cells"]["condition"]) == both


def test_going_back_to_earlier_settings_generates_nothing_and_reports_them(tmp_path, capsys):
    for word in ("One", "Two", "Three"):
        ask(tmp_path, word)
    assert ask(tmp_path, "One") == 0 and "results have the condition 'mine,t=0.4' again" in capsys.readouterr().err
    assert first_words(tmp_path) == {"One"} and current(tmp_path, "condition") == {"mine,t=0.4"}
    assert read_logs(tmp_path / "logs")["condition"].value_counts().to_dict() == {
        "mine,t=0.4": 24,
        "mine,t=0.4 (earlier prompt)": 24,
        "mine,t=0.4 (earlier prompt 2)": 24,
    }


def test_a_narrower_run_or_a_dry_run_replaces_nothing(tmp_path):
    tasks = [*DEFAULTS["tasks"], {"name": "sample_fermi", "limit": 1}]
    run(tmp_path, models=["alpha", "beta"], tasks=tasks, judges=[{}])
    before = read_logs(tmp_path / "logs")
    assert run(tmp_path, rounds=1, team_sizes=[1], limit=1) == 0
    assert read_logs(tmp_path / "logs", current=True).equals(before)
    run(tmp_path, temperature=1)
    assert current(tmp_path, "task", "team", "condition") == {
        ("sample_arithmetic", "alpha", "answer_first,t=1"),
        ("sample_arithmetic", "beta", "answer_first,t=0.4"),
        ("sample_fermi", "alpha", "answer_first,t=0.4"),
        ("sample_fermi", "beta", "answer_first,t=0.4"),
    }


def test_a_model_that_never_replied_is_not_missing_once_the_study_drops_it(tmp_path):
    run(tmp_path, "0/4", limit=1, models=["alpha", "beta"])
    assert read_status(tmp_path / "logs").missing == 8
    run(tmp_path, limit=1)
    assert read_status(tmp_path / "logs").missing == 0


def test_a_new_label_renames_a_team_but_not_for_another_study(tmp_path):
    run(tmp_path)
    assert run(tmp_path, models=[{"id": "alpha", "label": "mine"}]) == 0
    assert run(tmp_path, models=[{"id": "alpha", "label": "yours"}], name="other") == 0
    assert current(tmp_path, "team", "model") == {("mine", "mine")}


@pytest.mark.parametrize(
    ("change", "column", "labels"),
    [
        ({"engine": simulated(accuracy=0.9)}, "team", {"alpha (accuracy=0.343)", "alpha (accuracy=0.9)"}),
        ({"models": [{"id": "alpha", "max_tokens": 9}]}, "team", {"alpha", "alpha (max_tokens=9)"}),
        (
            {"models": [{"id": "alpha", "chat_template_kwargs": {"enable_thinking": False}}]},
            "team",
            {"alpha", "alpha (enable_thinking=False)"},
        ),
        ({"models": [{"id": "alpha", "peer_tokens": 20}]}, "protocol", {"debate", "debate (model_peer_tokens=20)"}),
        ({"models": [{"id": "beta", "label": "alpha"}]}, "model", {"alpha (id=alpha)", "alpha (id=beta)"}),
    ],
)
def test_cells_of_different_studies_stay_and_are_named_by_their_difference(tmp_path, change, column, labels):
    run(tmp_path, name="first")
    run(tmp_path, name="second", **change)
    assert current(tmp_path, column) == labels


def test_the_summary_names_the_prompt_of_another_study_that_it_does_not_feature(tmp_path):
    ask(tmp_path, "One", name="first")
    ask(tmp_path, "Two", name="second")
    output = cli("analyze", tmp_path, "--out", str(tmp_path / "results"), "--tables-only", "--draws", "100")
    assert "3 items; mine,t=0.4 (prompt of first)." in output
    assert "--condition: mine,t=0.4 (prompt of second)" in output


def test_two_models_under_one_label_in_mixes_have_two_names(tmp_path):
    for name in ("beta", "gamma"):
        run(tmp_path, name=name, models=[], mixes={"pair": ["alpha", {"id": name, "label": "x"}]}, rounds=1)
    assert current(tmp_path, "team", "model") == {
        ("pair (x.id=beta)", "alpha"),
        ("pair (x.id=beta)", "x (id=beta)"),
        ("pair (x.id=gamma)", "alpha"),
        ("pair (x.id=gamma)", "x (id=gamma)"),
    }


def test_files_with_no_name_of_their_own_are_different_studies_wherever_the_log_goes(tmp_path):
    def run_in(root, folder, temperature):
        (root / folder).mkdir(exist_ok=True)
        (root / folder / "base.yaml").write_text("name: inherited")
        study = load_study(write_study(root / folder, include="base.yaml"), [f"temperature={temperature}"])
        run_study(study, root / "logs")

    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    run_in(old, "a", 0.1)
    run_in(old, "b", 0.2)
    old.rename(new)
    run_in(new, "a", 0.3)
    assert current(new, "condition") == {"answer_first,t=0.2", "answer_first,t=0.3"}


def test_a_queued_job_that_starts_late_does_not_bring_its_settings_back(tmp_path):
    run(tmp_path, "0/2")
    waiting = build_grid(load_study(write_study(tmp_path)), Log(tmp_path / "logs").catalog)
    run(tmp_path, temperature=1)
    assert run_queued(waiting, tmp_path / "logs", Shard(1, 2)).generated > 0
    assert current(tmp_path, "condition") == {"answer_first,t=1"}
    assert run(tmp_path) == 0 and current(tmp_path, "condition") == {"answer_first,t=0.4"}


def test_a_format_1_study_is_replaced_by_its_own_rerun(tmp_path):
    shutil.copytree(FORMAT_1 / "log", tmp_path / "logs")
    study = load_study(FORMAT_1 / "study.yaml", ["temperature=1", "rounds=1", "judges=[]"])
    run_study(study, tmp_path / "logs")
    assert current(tmp_path, "condition") == {"answer_first,t=1", "imported"}


def test_labels_part_served_models_whose_tokenizer_is_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "pin", lambda *arguments: "a" * 40)

    def team_id(engine, **model):
        catalog = Log(tmp_path / "logs", must_exist=False).catalog
        grid = build_grid(load_study(write_study(tmp_path, engine=engine, models=[{"id": "m", **model}])), catalog)
        catalog.declare_settings(grid.settings())
        return grid.teams[0].setting.id

    # Format 1 gave a served model the id that a local one has.
    first = team_id("vllm", label="one")
    ids = [team_id("server", **model) for model in ({"label": "one"}, {"label": "two"}, {})]
    assert ids[0] == first and len(set(ids)) == 3
    assert [team_id("server", **model) for model in ({"label": "one"}, {"label": "two"}, {})] == ids


# Each cell has 12 replies in round 1, 12 in round 2, and 3 verdicts.
@pytest.mark.parametrize(
    ("first", "then", "generated"),
    [
        ({}, {"model": {"peer_tokens": 20}}, 12),
        ({"model": {"peer_tokens": 20}}, {"model": {"peer_tokens": 30}}, 12),
        ({"model": {"peer_tokens": 20}}, {}, 12),
        ({}, {"model": {"peer_tokens": 500}}, 0),
        ({"model": {"peer_tokens": 20}}, {"protocol": {"peer_tokens": 60}}, 0),
        ({"model": {"max_tokens": 50}}, {"model": {"max_tokens": 50}, "max_tokens": 60}, 0),
        ({"model": {"max_tokens": 50}}, {"max_tokens": 50}, 0),
        ({"model": {"max_tokens": 50}}, {"model": {"max_tokens": 40}}, 24),
        ({"model": {"max_tokens": 50}, "judges": ["j"]}, {"model": {"max_tokens": 50}, "max_tokens": 60}, 3),
    ],
)
def test_only_what_a_budget_changes_is_generated_again(tmp_path, first, then, generated):
    def keys(model=None, **others):
        return {"models": [{"id": "alpha", **(model or {})}], **others}

    if "protocol" in then or "judges" in first:
        then = first | then
    run(tmp_path, **keys(**first))
    assert run(tmp_path, **keys(**then)) == generated
    assert run(tmp_path, **keys(**first)) == run(tmp_path, **keys(**then)) == 0


def test_any_series_of_budgets_reports_what_a_fresh_log_would(tmp_path):
    def reported(folder):
        """Replies are cut at `max_tokens`, and prompts grow with `peer_tokens`, so each row shows its budgets."""
        columns = ["team", "model", "condition", "protocol", "round", "agent", "output_tokens", "prompt_tokens"]
        frame = read_logs(folder / "logs", columns, current=True)
        frame["prompt_tokens"] = frame["prompt_tokens"].sub(frame.groupby("protocol")["prompt_tokens"].transform("min"))
        return frame.drop(columns="prompt_tokens").to_csv(), frame["prompt_tokens"].fillna(0)

    chance = random.Random(12)
    for step in range(4):
        own = {"max_tokens": chance.choice([None, 90, 120]), "peer_tokens": chance.choice([None, 20, 50])}
        keys = {
            "models": [{"id": "alpha", **own}, "beta"],
            "mixes": {"pair": ["alpha", "beta"]},
            "max_tokens": chance.choice([90, 120]),
            "protocol": {"peer_tokens": chance.choice([50, 80])},
            "judges": [{"model": chance.choice([None, "beta"])}],
            "engine": simulated(reply_tokens=300, accuracy=1),
            "team_sizes": [2],
            "limit": 1,
        }
        (fresh := tmp_path / str(step)).mkdir()
        assert run(tmp_path, **keys) <= run(fresh, **keys)
        (ours, our_prompts), (theirs, their_prompts) = reported(tmp_path), reported(fresh)
        assert ours == theirs and (our_prompts - their_prompts).abs().max() < 10
        assert cli("status", fresh).split("\n\n")[0].split() == [
            word
            for line in cli("status", tmp_path).split("\n\n")[0].splitlines()
            if "replaced" not in line
            for word in line.split()
        ]
    assert len(every_prompt(tmp_path)) == 15
    everything = read_logs(tmp_path / "logs")
    assert not everything.duplicated(["team", "condition", "protocol", "round", "agent"]).any()


def test_a_release_that_adds_a_kind_to_the_templates_restarts_nothing(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "log", tmp_path / "logs")
    templates = shutil.copytree(prompts._BUILT_IN, tmp_path / "templates")
    monkeypatch.setattr(prompts, "_BUILT_IN", templates)

    def generated_after(name, old, new):
        text = (templates / name).read_text()
        assert old in text
        (templates / name).write_text(text.replace(old, new))
        return run_study(load_study(FORMAT_1 / "study.yaml"), tmp_path / "logs").generated

    def generated_with_instruction(kind, instruction):
        monkeypatch.setattr(type(ANSWER_KINDS[kind]), "instruction", instruction)
        return run_study(load_study(FORMAT_1 / "study.yaml"), tmp_path / "logs").generated

    assert (
        generated_after("_problem.jinja", "{% if unit %}", '{% if kind == "new" %}\nList.\n{% endif %}\n{% if unit %}')
        == 0
    )
    assert generated_with_instruction("math", "the answer alone, in TeX") == 0
    assert generated_with_instruction("number", "the answer as digits") > 0


def test_a_prompt_that_gains_a_kind_keeps_its_replies_and_each_kind_its_own_wording(tmp_path):
    both = [*DEFAULTS["tasks"], {"name": "sample_fermi", "limit": 1}]
    ask(tmp_path, "Count")
    assert ask(tmp_path, '{% if kind == "estimate" %}Guess{% else %}Count{% endif %}', tasks=both) == 8
    assert first_words(tmp_path) == {"Count", "Guess"} and current(tmp_path, "condition") == {"mine,t=0.4"}
    # The first text has the id of that cell, but no longer means the same.
    assert ask(tmp_path, "Count", tasks=both[1:]) == 8 and ask(tmp_path, "Count", tasks=both[1:]) == 0
    assert first_words(tmp_path) == {"Count"}


@pytest.mark.parametrize(
    ("first", "second", "alike_for"),
    [
        ('{% if kind == "math" %}A{% elif unit %}B{% endif %}', "{% if unit %}B{% endif %}", set(KINDS) - {"math"}),
        (
            '{{ "A" if kind in ("math", "text") else "B" }}',
            '{{ "A" if kind == "math" else "B" }}',
            set(KINDS) - {"text"},
        ),
        ('{% set kinds = ["math"] %}A', '{% set kinds = ["math", "text"] %}A', set(KINDS)),
        ('{% set pattern = "x" %}A', '{% set pattern = "y" %}A', set(KINDS)),
        ('{% set reader = "pot" %}A', "A", set()),
        ('{% if "rare" in question %}A{% endif %}', '{% if "rare" in question %}B{% endif %}', set()),
        ('{% set kind = "x" %}{% if kind == "x" %}A{% endif %}', '{% set kind = "x" %}', set()),
        ("{% if false %}{% block format %}A{% endblock %}{% endif %}", "", set()),
        ('{% if unit %}{% include "main" %}{% endif %}A', '{% if unit %}{% include "main" %}{% endif %}B', set()),
    ],
)
def test_two_templates_are_alike_only_for_kinds_whose_every_item_they_treat_alike(first, second, alike_for):
    pair = [Template.from_log("", {"main": text}) for text in (first, second)]

    def alike(enforced):
        return {kind for kind in KINDS if len({wording(each, kind, enforced=enforced) for each in pair}) == 1}

    assert alike(False) == alike_for
    assert alike(True) == (set() if "pattern" in first else alike_for)


def files(folder):
    return {path: path.read_bytes() for path in (folder / "logs").rglob("*") if path.is_file()}


def test_hiding_the_last_run_takes_out_all_its_shards_and_brings_back_what_it_replaced(tmp_path):
    ask(tmp_path, "Right")
    good = read_logs(tmp_path / "logs")
    assert ask(tmp_path, "Wrong", shard="0/2") + ask(tmp_path, "Wrong", shard="1/2") == 24
    before, everything = files(tmp_path), read_logs(tmp_path / "logs")
    assert "24 fewer replies" in cli("hide", tmp_path, "--run", "last")
    assert read_logs(tmp_path / "logs").equals(good)
    assert list(analyze(tmp_path / "logs", draws=100)["health"].query("metric == 'hidden_rows'")["value"]) == [24]
    assert cli("hide", tmp_path).count(" hidden ") == 1 and read_status(tmp_path / "logs").missing == 0
    assert "24 more replies" in cli("unhide", tmp_path, "--run", read_runs(tmp_path / "logs")[-1].id)
    assert read_logs(tmp_path / "logs").equals(everything) and before.items() <= files(tmp_path).items()


def test_a_hidden_runs_work_is_done_again_with_the_rounds_that_answered_it(tmp_path, capsys):
    engine = simulated(reproducible=False)
    run(tmp_path, engine=engine, rounds=1)
    run(tmp_path, engine=engine)
    first, before = read_runs(tmp_path / "logs")[0].id, read_logs(tmp_path / "logs")
    assert "24 fewer replies" in cli("hide", tmp_path, "--run", first)
    assert run(tmp_path, engine=engine) == 24 and "from a hidden run" in capsys.readouterr().err
    assert set(read_logs(tmp_path / "logs")["response"]).isdisjoint(before["response"])
    assert run(tmp_path, engine=engine) == 0 and "from a hidden run" not in capsys.readouterr().err
    cli("unhide", tmp_path, "--run", first)
    assert read_logs(tmp_path / "logs").equals(before)


def test_a_hidden_team_or_condition_stays_hidden_and_is_not_generated_again(tmp_path, capsys):
    keys = {"models": ["alpha", "beta"], "temperature": [0.4, 1]}
    run(tmp_path, **keys)
    assert "48 fewer replies" in cli("hide", tmp_path, "--team", "beta")
    assert "24 fewer replies" in cli("hide", tmp_path, "--condition", "answer_first,t=1")
    assert run(tmp_path, **keys) == 0 and "that are hidden" in capsys.readouterr().err
    assert len(read_logs(tmp_path / "logs")) == 24
    cli("unhide", tmp_path, "--team", "beta", "--condition", "answer_first,t=1")
    assert current(tmp_path, "team", "condition") == {("alpha", "answer_first,t=0.4"), ("beta", "answer_first,t=1")}
    cli("hide", tmp_path, "--task", "sample_arithmetic")
    with pytest.raises(SteinerscaleError, match="no current replies"):
        analyze(tmp_path / "logs")
    with pytest.raises(SteinerscaleError, match="Did you mean 'beta'"):
        cli("unhide", tmp_path, "--team", "betta")
