"""The public names, as a program or a notebook uses them."""

import ast
import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from mock_server import completion, mock_server
from studies import DEFAULTS, write_study
from support import ROOT, cli

import steinerscale
from steinerscale import SteinerscaleError
from steinerscale.running.outcome import ProgressDisplay
from steinerscale.terminal import aligned

# The names in the manual of the first release.
RELEASED = """
    read_logs analyze grade Grade SteinerscaleError
    grading.grade_answer grading.check_reference grading.GRADER_VERSION
""".split()  # noqa: SIM905
RELEASED_STATS = """
    pass_at all_correct tally exact_plurality modal_limit correctness_icc effective_size paper_bound ideal_pass
    ideal_majority support plurality disagreement pair_bound opposing_majority geometric_mean median_and_trimmed
    dispersion within_order error_scores decompose bias_correlation item_means mean share average quotient reduction
    combine best_option crossfit_best Bootstrap estimate wilson sign_flip_p holm
""".split()  # noqa: SIM905


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    study = DEFAULTS | {"tasks": "sample_arithmetic", "limit": 20, "team_sizes": [1, 4], "rounds": 1}
    return steinerscale.run(study, tmp_path_factory.mktemp("logs")).logs


def test_every_released_name_works_after_a_bare_import():
    names = [*(f"stats.{name}" for name in RELEASED_STATS), *reversed(RELEASED), *steinerscale.__all__]
    python("\n".join(["import steinerscale", *(f"steinerscale.{name}" for name in names)]))


def test_the_help_and_a_study_wait_for_no_large_library():
    check = "; import sys; print({'pyarrow', 'pandas', 'scipy', 'matplotlib', 'torch', %s} & set(sys.modules))"
    assert python("import steinerscale.cli" + check % "'numpy', 'pydantic'") == "set()\n"
    assert python("import steinerscale.study" + check % "") == "set()\n"


def test_the_command_line_calls_nothing_below_the_api():
    allowed = {"steinerscale", "steinerscale.errors", "steinerscale.terminal"}
    nodes = ast.walk(ast.parse((ROOT / "src/steinerscale/cli.py").read_text()))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in imported if name.startswith("steinerscale")} <= allowed


def test_version():
    assert cli("--version").output == f"steinerscale {steinerscale.__version__}\n"


def test_a_mapping_is_the_same_study_as_its_file(tmp_path):
    mapping = DEFAULTS | {"team_sizes": np.array([1, 3]), "temperature": np.float64(0.4), "logprobs": False}
    planned = steinerscale.plan(mapping, tmp_path / "logs")
    first = steinerscale.run(mapping, tmp_path / "logs")
    assert planned.missing == first.planned == first.generated == len(steinerscale.read_logs(first.logs)) > 0
    file = write_study(tmp_path)
    again = steinerscale.run(file, first.logs)
    assert (again.generated, again.missing) == (0, 0)
    assert repr(again).startswith("Nothing to do")
    for more in (
        steinerscale.plan({"include": file, "repeats": 2}, first.logs),
        steinerscale.plan(file, first.logs, overrides=["repeats=2"]),
    ):
        assert (more.planned, more.missing) == (2 * first.planned, first.planned)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"round": 2}, "unknown key 'round'. Did you mean 'rounds'"), ({"models": {"a", "b"}}, "type set")],
)
def test_a_bad_mapping_is_refused(tmp_path, keys, message):
    with pytest.raises(SteinerscaleError, match=message):
        steinerscale.run(DEFAULTS | keys, tmp_path)


def test_run_asks_a_server_from_inside_an_event_loop_and_from_a_thread(tmp_path):
    async def cell():
        return steinerscale.run(study, tmp_path / "loop")

    with mock_server(lambda body: completion("FINAL: 4")) as (base_url, _), ThreadPoolExecutor() as threads:
        study = DEFAULTS | {"engine": {"name": "server", "options": {"base_url": base_url}}}
        threaded = threads.submit(steinerscale.run, study, tmp_path / "thread").result()
        assert asyncio.run(cell()).generated == threaded.generated == threaded.planned


def test_ctrl_c_saves_the_work_and_then_stops_the_program(tmp_path, monkeypatch):
    def interrupt(self, generations, tokens):
        if generations:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ProgressDisplay, "advance", interrupt)
        steinerscale.run(DEFAULTS, tmp_path)
    saved = len(steinerscale.read_logs(tmp_path))
    rest = steinerscale.run(DEFAULTS, tmp_path)
    assert saved > 0 and saved + rest.generated == rest.planned


def test_a_run_that_leaves_work_missing_raises(tmp_path, monkeypatch):
    def fail(*arguments):
        raise SteinerscaleError("out of memory")

    monkeypatch.setattr("steinerscale.running.scheduler.Scheduler.work", fail)
    with pytest.raises(SteinerscaleError, match="alpha: out of memory"):
        steinerscale.run(DEFAULTS, tmp_path)
    result = steinerscale.run(DEFAULTS, tmp_path, check=False)
    assert (result.failed, result.missing, result.exit_status) == ({"alpha": "out of memory"}, result.planned, 1)


def test_run_shows_progress_in_a_real_notebook_kernel(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shown = []
    with run_kernel(cwd=tmp_path) as kernel:
        cell = f"import steinerscale\nsteinerscale.run({DEFAULTS!r})"
        reply = kernel.execute_interactive(cell, output_hook=shown.append, timeout=300)
    assert reply["content"]["status"] == "ok", reply["content"]
    *_, bar, result = (message["content"]["data"] for message in shown if "data" in message["content"])
    total = len(steinerscale.read_logs(tmp_path / "logs"))
    assert f'<progress value="{total}" max="{total}">' in bar["text/html"]
    assert f"Done: logs has all {total} generations (simulated)" in result["text/plain"]


def test_report_writes_the_tables_that_analyze_returns(logs, tmp_path):
    options = {"draws": 200, "level": 0.9, "clip": None, "tasks": "sample_arithmetic"}
    report = steinerscale.report(logs, tmp_path, tables_only=True, **options)
    tables = steinerscale.analyze(logs, **options)
    assert {file.stem for file in report.files if file.suffix == ".csv"} == {*tables, "omitted"}
    pd.testing.assert_frame_equal(report.tables["scaling"], tables["scaling"])
    assert "90% intervals" in report.text
    drawn = steinerscale.figures(tables)
    assert drawn and all(isinstance(figure, Figure) and figure.axes for figure in drawn.values())
    with pytest.raises(SteinerscaleError, match="what `analyze` returns"):
        steinerscale.figures(logs)


def test_forecast_writes_only_when_asked(logs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = steinerscale.forecast(logs, 8)
    assert result.tables["forecast"]["n"].max() == 8
    assert not result.files and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["analyze", "compare", "forecast", "import_file", "report"])
def test_what_reads_or_grades_a_log_takes_plugins(name, logs):
    arguments = [logs, "number"] if name == "import_file" else [logs]
    with pytest.raises(SteinerscaleError, match=r"no plugin file .*absent.py"):
        getattr(steinerscale, name)(*arguments, plugins="absent.py")


def test_read_logs_joins_each_reply_to_the_question_that_it_answered(tmp_path):
    file, logs = tmp_path / "mine.csv", tmp_path / "logs"
    study = DEFAULTS | {"tasks": [{"path": file, "kind": "number"}, *DEFAULTS["tasks"]], "rounds": 1}
    for first in ("One?", "Uno?"):
        file.write_text(f"id,question,reference,topic,model\na,{first},1,007,x\nb,Two?,2,,y\n")
        steinerscale.run(study, logs)
    plain, joined = steinerscale.read_logs(logs), steinerscale.read_logs(logs, items=True)
    pd.testing.assert_frame_equal(joined[plain.columns], plain)
    own = joined[joined["task"] == "mine"].fillna({"topic": "none"})
    found = zip(own["item"].str[:2], own["question"], own["topic"], own["metadata.model"], own["model"], strict=True)
    assert set(found) == {
        ("a", "Uno?", "007", "x", "alpha"),
        ("a~", "One?", "007", "x", "alpha"),
        ("b", "Two?", "none", "y", "alpha"),
    }
    assert joined["question"].notna().all() and joined.loc[joined["task"] != "mine", "topic"].isna().all()
    assert list(steinerscale.read_logs(logs, ["topic", "correct"])) == ["topic", "correct"]
    with pytest.raises(SteinerscaleError, match=r"no column 'topics'.*topic"):
        steinerscale.read_logs(logs, ["topics"])


def test_plain_tables_align_wide_characters_and_read_no_markup():
    assert aligned([["模型", "[b]1"], ["abcde", "2"]], 1) == ["模型   [b]1", "abcde     2"]


def test_one_number_stands_for_a_list_of_it(tmp_path):
    study = DEFAULTS | {"tasks": "sample_arithmetic", "limit": 20, "team_sizes": [1, 4], "rounds": 2}
    logs = steinerscale.run(study, tmp_path).logs
    assert set(steinerscale.analyze(logs, budgets=500, mix_sizes=3, draws=100)["best_choice"]["budget"]) == {500}
    compared = steinerscale.compare(logs, sizes=4, rounds=1, baseline={"n": 1}, draws=100)
    assert set(compared["n"]) == {4}


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"models": [{"id": "alpha", "price": 2}]}, "such as {input: 2, output: 8}, but found '2'"),
        ({"examples": [{"question": "1 + 1?", "answer": 2}]}, "the path of one file that holds them"),
    ],
)
def test_a_price_or_examples_in_another_form_are_shown_the_right_one(tmp_path, keys, wanted):
    with pytest.raises(SteinerscaleError, match=wanted):
        steinerscale.plan(DEFAULTS | {"tasks": "sample_arithmetic"} | keys, tmp_path)


def test_the_summary_says_what_a_list_scores_and_where_its_categories_are(tmp_path):
    rows = [f"Name pet {i}.,dog = 3; cat = 1,{'xy'[i % 2]}" for i in range(24)]
    (file := tmp_path / "pets.csv").write_text("\n".join(["question,answer,town", *rows]))
    study = DEFAULTS | {"tasks": [{"path": str(file), "kind": "list"}], "team_sizes": [1, 3], "rounds": 2}
    logs = steinerscale.run(study, tmp_path / "logs").logs
    report = steinerscale.report(logs, tmp_path / "results", by="town", tables_only=True, draws=100, details=True)
    text = " ".join(report.text.split())
    teams = report.tables["category_scaling"].query("source == 'observed' and metric == 'coverage'")
    teams = teams[(teams["n"] == 3) & (teams["round"] == 1)]
    assert list(teams["category"]) == ["x", "y"]
    assert "The curves by town are in category_scaling.csv." in text
    assert "scores are coverage, and pass@N is the score if no answer were repeated" in text
