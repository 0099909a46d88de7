"""Single cases of the rules in test_reruns.py: those that need a real kill, a plugin, or a message."""

import re
import shutil
import signal
import subprocess
import threading

import pytest
from mock_server import completion, mock_server
from studies import run, write_study, write_task
from support import cli, command_line

import steinerscale
from steinerscale import SteinerscaleError, analyze, read_logs
from steinerscale.logs import writing
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import read_runs

SUMS = {f"q{n}": (f"What is {n} + {n}?", str(2 * n)) for n in range(4)}
ONE_ROUND = {"team_sizes": [2], "rounds": 1}


def server(base_url, **options):
    return {"name": "server", "options": {"base_url": base_url, **options}}


def saying(model):
    return lambda _: completion("FINAL: 4", top={"model": model})


def cells(folder, *columns):
    return read_logs(folder / "logs", current=True).groupby(list(columns)).size().to_dict()


def test_a_kill_loses_only_the_requests_in_flight(tmp_path, monkeypatch):
    stuck, release = threading.Semaphore(0), threading.Event()

    def answer(_):
        if len(seen) > 14 and not release.is_set():
            stuck.release()
            release.wait()
        return completion("FINAL: 4")

    with mock_server(answer) as (base_url, seen):
        engine = server(base_url, concurrency=1)
        job = subprocess.Popen(command_line("run", write_study(tmp_path, engine=engine)), cwd=tmp_path)
        assert stuck.acquire(timeout=120)
        job.send_signal(signal.SIGKILL)
        job.wait()
        release.set()
        kept = len(read_logs(tmp_path / "logs"))
        assert kept >= 13 and run(tmp_path, engine=engine) == 24 - kept
    [journal] = (tmp_path / "logs").rglob("*.journal")
    before, lines = read_logs(tmp_path / "logs"), journal.read_bytes()
    journal.write_bytes(lines + lines[:50])  # A line that the kill cut short.
    assert read_logs(tmp_path / "logs").equals(before)
    journal.write_bytes(lines.replace(b"FINAL: 4", b"FINAL: 5", 1))
    with pytest.raises(SteinerscaleError, match=r"journal is damaged \(line 1"):
        read_logs(tmp_path / "logs")
    journal.write_bytes(lines)
    monkeypatch.setattr(writing, "_JOURNAL_LEFT_AFTER_SECONDS", -1)
    writing.tidy(journal.parent)
    assert not journal.exists() and read_logs(tmp_path / "logs").equals(before)


def test_a_cell_of_two_models_is_refused_until_one_is_hidden_or_they_are_declared_one(tmp_path):
    for shard, model in enumerate(["big", "tiny"]):
        with mock_server(saying(model)) as (base_url, _):
            (tmp_path / model).mkdir()
            run(tmp_path / model, f"{shard}/2", name="s", engine=server(base_url), **ONE_ROUND)
        shutil.copytree(tmp_path / model / "logs", tmp_path / "logs", dirs_exist_ok=True)
    with pytest.raises(SteinerscaleError, match=r"different models: 'big' .* and 'tiny' .* --job ID") as refusal:
        analyze(tmp_path / "logs")
    assert len(read_logs(tmp_path / "logs")) == 6
    shutil.copytree(tmp_path / "logs", tmp_path / "big/logs", dirs_exist_ok=True)
    with mock_server(saying("big")) as (base_url, _):
        keys = {"name": "s", "engine": server(base_url), **ONE_ROUND}
        with pytest.raises(SteinerscaleError, match="different models"):
            run(tmp_path, **keys)
        cli("hide", tmp_path / "logs", "--job", re.search(r"'tiny' \(job (\S+)\)", str(refusal.value))[1])
        assert run(tmp_path, **keys) == 2 and cells(tmp_path, "served_as") == {"big": 6}
        assert run(tmp_path / "big", **keys | {"engine": server(base_url, also_served_as=["tiny"])}) == 0
    assert cells(tmp_path / "big", "served_as") == {"big": 4, "tiny": 2}


def test_a_new_label_is_the_same_served_model_only_where_the_server_shows_it(tmp_path):
    def generated(base_url, label, **keys):
        return run(tmp_path, engine=server(base_url), models=[{"id": "m", "label": label, **keys}], **ONE_ROUND)

    with mock_server(saying("m")) as (first, _), mock_server(saying("m")) as (second, _):
        assert [generated(first, label) for label in ("a", "b", None, "c")] == [6, 0, 0, 0]
        assert generated(second, "d") == generated(first, "e", version="2") == 6
    assert cells(tmp_path, "team") == {"c": 6, "d": 6, "e": 6}
    shutil.rmtree(tmp_path / "logs")
    for label, weights, replies in [("a", "org/one", 6), ("b", "org/one", 0), ("c", "org/two", 6)]:
        with mock_server(saying("m"), [{"id": "m", "root": weights}]) as (base_url, _):
            assert generated(base_url, label) == replies
    assert cells(tmp_path, "team", "served_as") == {("b", "m from org/one"): 6, ("c", "m from org/two"): 6}
    with pytest.raises(SteinerscaleError, match=r"does not say which weights.*`version`"):
        generated(base_url, "d")


def test_a_label_can_pass_to_a_second_model_of_the_same_name(tmp_path):
    with mock_server(saying("one")) as (first, _), mock_server(saying("two")) as (second, _):
        one, two = ({"id": "m", "options": {"base_url": url}} for url in (first, second))
        keys = {"engine": "server", **ONE_ROUND}
        assert run(tmp_path, models=[one | {"label": "a"}], **keys) == 6
        assert run(tmp_path, models=[one | {"label": "b"}], **keys) == 0
        both = [one | {"label": "b"}, two | {"label": "a"}]
        assert [run(tmp_path, models=both, **keys) for _ in range(2)] == [6, 0]
    assert cells(tmp_path, "team", "served_as") == {("b", "one"): 6, ("a", "two"): 6}


def test_a_relabelled_model_keeps_its_replies_when_a_log_with_its_label_is_merged_in(tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    with mock_server(saying("m")) as (base_url, _):
        first, second = ({"engine": server(base_url), "models": [{"id": "m", "label": label}]} for label in "ab")
        assert [run(tmp_path, name="mine", **keys, **ONE_ROUND) for keys in (first, second)] == [6, 0]
        mine, theirs = {"name": "mine"}, {"name": "theirs", "temperature": 1}
        assert run(other, **theirs, **second, **ONE_ROUND) == 6
        shutil.copytree(other / "logs", tmp_path / "logs", dirs_exist_ok=True)
        assert [run(tmp_path, **own, **second, **ONE_ROUND) for own in (mine, theirs)] == [0, 0]


def test_max_cost_holds_under_another_name_and_at_a_corrected_price(tmp_path):
    def bill(price, **keys):
        models = [{"id": "m", "price": {"input": 0, "output": price}}]
        study = write_study(tmp_path, engine=server(base_url), models=models, max_tokens=10, max_cost=40, **keys)
        steinerscale.run(study, tmp_path / "logs", check=False)
        return 3 * len(seen)

    with mock_server(saying("m")) as (base_url, seen):
        assert bill(1e3, limit=1) == 24
        assert bill(1e6) == bill(1e6, name="final") == bill(1e6, name="final", temperature=1) == 33
        assert bill(1e5, name="final") == 72


GRADER = """
from pathlib import Path
from steinerscale.plugins import ANSWER_KINDS, AnswerKind

HERE = Path(__file__).parent
{loading}

@ANSWER_KINDS.register
class Near(AnswerKind):
    name = "near"
    instruction = "the number"

    def read(self, text, question):
        return text.strip()

    def score(self, answer, reference):
        return {credit}
"""


@pytest.mark.parametrize(
    "reading",
    [
        {"loading": 'CREDIT = float(next(HERE.glob("*.txt")).read_text())', "credit": "CREDIT"},
        {"loading": "", "credit": 'float((HERE / "credit.txt").read_text())'},
    ],
)
def test_an_edit_to_a_graders_data_grades_all_replies_again_and_only_for_its_study(tmp_path, reading):
    (tmp_path / "near.py").write_text(GRADER.format(**reading))
    keys = {"plugins": ["near.py"], "tasks": write_task(tmp_path, SUMS, kind="near"), **ONE_ROUND}

    def credits(credit, action):
        (tmp_path / "credit.txt").write_text(credit)
        action()
        return cells(tmp_path, "task", "credit")

    assert credits("0.2", lambda: run(tmp_path, **keys)) == {("mine", 0.2): 8}
    assert credits("0.4", lambda: run(tmp_path, repeats=2, **keys)) == {("mine", 0.4): 16}
    regraded = credits("0.6", lambda: cli("regrade", tmp_path / "logs", "--plugin", tmp_path / "near.py"))
    assert regraded == {("mine", 0.6): 16}
    assert credits("0.4", lambda: run(tmp_path, repeats=2, **keys)) == {("mine", 0.4): 16}
    assert credits("0.8", lambda: run(tmp_path, name="other", **keys)) == {("mine", 0.4): 16, ("mine~2", 0.8): 8}
    cli("hide", tmp_path / "logs", *(word for job in read_runs(tmp_path / "logs") for word in ("--run", job.id)))
    assert run(tmp_path, **keys) == 8


def test_an_edit_to_the_data_that_a_protocol_loads_makes_a_new_cell(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from pathlib import Path\n"
        "from steinerscale.plugins import PROTOCOLS, ProtocolSpec, View\n"
        "SHOWN = int(Path(__file__).with_name('shown.txt').read_text())\n"
        "@PROTOCOLS.register\n"
        "class Mine(ProtocolSpec):\n"
        "    name: str = 'mine'\n"
        "    def views(self, turn):\n"
        "        return [View(range(SHOWN))] * turn.size\n"
    )
    generated = []
    for shown in "1221":
        (tmp_path / "shown.txt").write_text(shown)
        generated.append(run(tmp_path, plugins=["mine.py"], protocol="mine", team_sizes=[2]))
    assert generated == [12, 6, 0, 0] and cells(tmp_path, "protocol") == {"mine": 6}


def test_one_file_that_a_study_lists_twice_is_generated_once_and_graded_for_each(tmp_path):
    (tmp_path / "q.csv").write_text("question,answer,other\nOne?,1,5\nTwo?,2,5\n")
    task = {"path": "q.csv", "kind": "number"}
    tasks = [task, task | {"label": "other", "columns": {"reference": "other"}}]
    assert [run(tmp_path, tasks=tasks, **ONE_ROUND) for _ in range(2)] == [4, 0]
    assert cells(tmp_path, "task", "reference") == {("q", "1"): 2, ("q", "2"): 2, ("other", "5"): 4}


def test_what_the_log_cannot_take_for_a_renaming_is_kept_and_the_run_says_how_to_drop_it(tmp_path, capsys):
    def advice():
        return re.search(r"`steinerscale (hide [^`]*)`", capsys.readouterr().err)[1].split()

    run(tmp_path, tasks=write_task(tmp_path, SUMS))
    tasks = write_task(tmp_path, SUMS | {"q0": ("What is nothing?", "0")}, name="final")
    assert run(tmp_path, tasks=tasks) == 8 and cells(tmp_path, "task") == {"mine": 32, "final": 32}
    cli(*advice())
    steinerscale.run((tmp_path / "study.yaml").rename(tmp_path / "hot.yaml"), tmp_path / "logs", overrides=["seed=1"])
    assert len(cells(tmp_path, "condition")) == 2
    cli(*advice())
    assert cells(tmp_path, "task", "condition") == {("final", "answer_first,t=0.4,seed=1"): 32}
    assert run(tmp_path, tasks=tasks) == run(tmp_path, tasks=tasks, name="named") == 0
    assert advice()[-1].endswith("study.yaml")


def test_a_study_that_could_be_either_of_two_merged_ones_must_say_which(tmp_path):
    for who in ("ann", "bob"):
        (tmp_path / who).mkdir()
        run(tmp_path / who, seed=len(who) + (who == "bob"))
        shutil.copytree(tmp_path / who / "logs", tmp_path / "logs", dirs_exist_ok=True)
    with pytest.raises(SteinerscaleError, match=r"--set name=\S+ann/study.yaml or --set name=\S+bob/study.yaml"):
        run(tmp_path, temperature=1)
    run(tmp_path, temperature=1, name=str(tmp_path / "ann/study.yaml"))
    assert set(cells(tmp_path, "condition")) == {"answer_first,t=1", "answer_first,t=0.4,seed=4"}


def test_a_log_that_is_moved_to_another_study_leaves_its_own_as_it_was(tmp_path):
    for who in ("ann", "bob"):
        (tmp_path / who).mkdir()
    run(tmp_path / "ann")
    (tmp_path / "ann/logs").rename(tmp_path / "bob/logs")
    run(tmp_path / "bob", temperature=1)
    assert len(cells(tmp_path / "bob", "condition")) == 2


def test_a_team_whose_questions_were_all_replaced_has_no_result_and_its_replies_are_counted(tmp_path):
    run(tmp_path, tasks=write_task(tmp_path, SUMS))
    run(tmp_path, tasks=write_task(tmp_path, {"a": ("One?", "1"), "b": ("Two?", "2")}), models=["beta"])
    tables = analyze(tmp_path / "logs", draws=100)
    assert set(tables["summary"]["team"]) == {"beta"}
    assert tables["health"].query("metric == 'superseded_rows' and team == 'alpha'")["value"].tolist() == [32]
    assert len(read_logs(tmp_path / "logs")) == 32 + 16


def test_hiding_a_run_brings_back_its_references_but_lifts_no_privacy(tmp_path):
    run(tmp_path, tasks=write_task(tmp_path, SUMS))
    good = read_logs(tmp_path / "logs")
    [task] = write_task(tmp_path, {id: (question, "77") for id, (question, _) in SUMS.items()})
    assert run(tmp_path, tasks=[task | {"private": True}]) == 0
    cli("hide", tmp_path / "logs", "--run", "last")
    assert read_logs(tmp_path / "logs").equals(good) and Log(tmp_path / "logs").is_private("mine")
    assert run(tmp_path, tasks=write_task(tmp_path, SUMS)) == 0 and not Log(tmp_path / "logs").is_private("mine")
