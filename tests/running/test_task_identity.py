"""Which logged task and items a file stands for, as it is edited, moved and copied, and as other files arrive."""

import shutil
from pathlib import Path

import pytest
from studies import simulated, write_study

from steinerscale import SteinerscaleError, analyze, api, read_logs
from steinerscale.ingest import import_file
from steinerscale.logs.hiding import hide_cells
from steinerscale.logs.reading import Log
from steinerscale.reporting.cautions import cautions
from steinerscale.running.blocks import Shard
from steinerscale.running.job import run_queued, run_study
from steinerscale.running.prepare.grid import build_grid
from steinerscale.study import load_study

OLD = Path(__file__).parents[1] / "logs/format-1-own-file"
PLACEBO = {"protocol": "placebo", "rounds": 2}


def sums(numbers, plus=0):
    return [(f"What is {n} + {n}?", 2 * n + plus) for n in numbers]


def write(folder, rows):
    """The ids are the rows' positions."""
    folder.mkdir(exist_ok=True)
    lines = (f"{id},{question},{answer}\n" for id, (question, answer) in enumerate(rows, 1))
    (folder / "test.csv").write_text("id,question,answer\n" + "".join(lines))


def run(folder, logs, model="alpha", shard="0/1", task=None, **keys):
    """Run `folder/test.csv` with two agents who are always right. Returns how many generations were made."""
    tasks = [{"path": "test.csv", "kind": "number", **(task or {})}]
    keys = {"tasks": tasks, "models": [model], "team_sizes": [2], "rounds": 1, "engine": simulated(accuracy=1)} | keys
    outcome = run_study(load_study(write_study(folder, **keys)), logs, Shard.parse(shard))
    assert outcome.exit_status == 0
    return outcome.generated


def results(logs, by="team"):
    """The items and the accuracy that analysis reads, by task and team."""
    rows = read_logs(logs, current=True).groupby(["task", by])
    return {key: (each["item_id"].nunique(), each["correct"].mean()) for key, each in rows}


def questions(logs, column="item_id"):
    """For each question, the one that this column names."""
    rows = read_logs(logs, current=True).dropna(subset=column)
    items = Log(logs).catalog.items("test")
    pairs = {
        (items[key].item.question, items[other].item.question)
        for key, other in zip(rows.item_id, rows[column], strict=True)
    }
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.fixture
def logs(tmp_path):
    """A log in which alpha has answered the six questions of a/test.csv."""
    write(tmp_path / "a", sums(range(6)))
    assert run(tmp_path / "a", tmp_path / "a/logs") == 12
    return tmp_path / "a/logs"


@pytest.mark.parametrize("model", ["alpha", "beta"])
@pytest.mark.parametrize(
    ("rows", "new", "accuracy"), [(sums(range(2)), 0, 1), (sums(range(6), plus=1), 0, 0), (sums(range(7)), 2, 1)]
)
def test_another_file_of_the_same_name_changes_no_earlier_result(tmp_path, logs, model, rows, new, accuracy):
    write(tmp_path / "b", rows)
    reused = model == "alpha"
    assert run(tmp_path / "b", logs, model) == (new if reused else 2 * len(rows))
    # Another team on more or fewer of the same questions alters nothing, and can be compared.
    name = "test~2" if reused or not accuracy else "test"
    expected = {("test", "alpha"): (6, 1), (name, model): (len(rows), accuracy if reused else 1)}
    assert results(logs) == expected
    assert run(tmp_path / "a", logs) == run(tmp_path / "b", logs, model) == 0
    assert results(logs) == expected


def test_another_file_changes_nothing_once_the_first_is_deleted_or_the_log_is_copied(tmp_path, logs):
    write(tmp_path / "b", sums(range(6), plus=1))
    copy = shutil.copytree(logs, tmp_path / "b/logs")
    run(tmp_path / "b", copy, "beta")
    (tmp_path / "a/test.csv").unlink()
    run(tmp_path / "b", logs, "beta")
    assert results(logs) == results(copy) == {("test", "alpha"): (6, 1), ("test~2", "beta"): (6, 1)}


def test_a_correction_regrades_each_study_once_it_is_run_again_whichever_shard_sees_it(tmp_path, logs):
    run(tmp_path / "a", logs, "beta", name="second")
    write(tmp_path / "a", sums(range(3)) + sums(range(3, 6), plus=1))
    assert run(tmp_path / "a", logs, shard="1/2") == 0
    assert results(logs) == {("test~2", "alpha"): (6, 0.5), ("test", "beta"): (6, 1)}
    assert run(tmp_path / "a", logs, "beta", name="second") == 0
    assert results(logs) == {("test", "alpha"): (6, 0.5), ("test", "beta"): (6, 0.5)}


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_project_that_is_moved_or_copied_and_corrected_stays_one_task(tmp_path, logs, relocate):
    relocate(tmp_path / "a", tmp_path / "b")
    write(tmp_path / "b", sums(range(6), plus=1))
    assert run(tmp_path / "b", tmp_path / "b/logs") == 0
    assert results(tmp_path / "b/logs") == {("test", "alpha"): (6, 0)}


def test_identical_copies_share_a_task_until_one_is_edited(tmp_path, logs):
    write(tmp_path / "b", sums(range(6)))
    run(tmp_path / "b", logs, "beta")
    assert results(logs) == {("test", "alpha"): (6, 1), ("test", "beta"): (6, 1)}
    write(tmp_path / "b", sums(range(6), plus=1))
    assert run(tmp_path / "b", logs, "beta") == 0
    write(tmp_path / "a", sums(range(3)))
    assert run(tmp_path / "a", logs) == 0
    assert results(logs) == {("test", "alpha"): (3, 1), ("test~2", "beta"): (6, 0)}


def test_another_column_of_the_same_file_is_another_task_unless_the_study_is_corrected(tmp_path):
    (tmp_path / "test.csv").write_text("question,answer,other\nOne?,1,5\nTwo?,2,5\n")
    other = {"columns": {"reference": "other"}}
    run(tmp_path, tmp_path / "one")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert run(tmp_path, tmp_path / "one", task=other) == 0
    assert results(tmp_path / "one") == {("test", "alpha"): (2, 0)}
    run(tmp_path, tmp_path / "two", "beta", task=other, name="second")
    assert results(tmp_path / "two") == {("test", "alpha"): (2, 1), ("test~2", "beta"): (2, 1)}


def test_a_removed_row_leaves_only_the_results_that_are_run_again(tmp_path, logs):
    def items():
        return {key[1]: count for key, (count, _) in results(logs, "condition").items()}

    hot = {"name": "hot", "temperature": 1}
    run(tmp_path / "a", logs, **hot)
    write(tmp_path / "a", sums([0, 1, 9]))
    assert run(tmp_path / "a", logs, **hot) == 2
    assert items() == {"answer_first,t=0.4": 6, "answer_first,t=1": 3}
    assert run(tmp_path / "a", logs) == 2
    assert list(items().values()) == [3, 3] and len(Log(logs).catalog.current_items("test")) == 3
    write(tmp_path / "a", sums(range(6)))
    assert run(tmp_path / "a", logs) == 0
    assert items() == {"answer_first,t=0.4": 6, "answer_first,t=1": 3}


@pytest.mark.parametrize(("rows", "new"), [(sums(range(2)), 0), (sums([0, 1, 2, 3, 4, 9]), 2)])
@pytest.mark.parametrize("shared_before", [False, True])
def test_a_removed_row_stays_in_the_results_of_another_study_of_the_same_team(tmp_path, logs, rows, new, shared_before):
    if shared_before:
        run(tmp_path / "a", logs, name="second")
    write(tmp_path / "a", rows)
    assert [run(tmp_path / "a", logs, name="second") for _ in range(2)] == [new, 0]
    assert results(logs) == {("test", "alpha"): (6, 1), ("test~2", "alpha"): (len(rows), 1)}
    assert run(tmp_path / "a", logs) == run(tmp_path / "a", logs, name="second") == 0
    assert results(logs) == {("test", "alpha"): (len(rows), 1)}


def test_analysis_says_that_removed_rows_are_left_out(tmp_path, logs):
    write(tmp_path / "a", sums(range(2)))
    run(tmp_path / "a", logs)
    said = [each.text for each in cautions(analyze(logs, draws=100))]
    assert "8 replies are left out, because their items have since been changed or removed." in said


def test_asking_for_a_hidden_task_or_team_says_that_it_is_hidden(tmp_path, logs):
    run(tmp_path / "a", logs, "beta", task={"name": "other"}, name="second")
    hide_cells(logs, ["test"], [], [], hide=True)
    for asked, what in [({"task": "test"}, "task 'test'"), ({"team": "alpha"}, "team 'alpha'")]:
        with pytest.raises(SteinerscaleError, match=f"{what} is hidden. `steinerscale unhide"):
            api.show(logs, **asked)
    with pytest.raises(SteinerscaleError, match="task 'test' is hidden"):
        analyze(logs, tasks=["test"])
    with pytest.raises(SteinerscaleError, match="no task 'tset'"):
        api.show(logs, task="tset")


def test_logs_of_two_files_keep_their_results_when_they_are_merged(tmp_path, logs):
    write(tmp_path / "b", sums(range(10, 14)))
    run(tmp_path / "b", tmp_path / "b/logs", "beta")
    shutil.copytree(tmp_path / "b/logs", logs, dirs_exist_ok=True)
    expected = {("test", "alpha"): (6, 1), ("test~2", "beta"): (4, 1)}
    assert results(logs) == expected
    assert run(tmp_path / "a", logs) == 0 and results(logs) == expected


def test_runs_and_imports_leave_each_other_alone(tmp_path, logs):
    def add(rows, task="test"):
        (tmp_path / "theirs.csv").write_text("item,question,reference,answer\n" + rows)
        return import_file(tmp_path / "theirs.csv", "number", logs, task=task, model="theirs").added

    write(tmp_path / "a", sums([9, *range(5)]))
    run(tmp_path / "a", logs)
    rows = "2,What is 0 + 0?,0,0\n9,What else?,1,2\n"
    assert add(rows) == 2
    assert run(tmp_path / "a", logs) == add(rows) == 0
    assert results(logs) == {("test", "alpha"): (6, 1), ("test", "theirs"): (2, 0.5)}
    assert read_logs(logs).query("item == '2'")["item_id"].nunique() == 1
    add("1,What is 9 + 9?,5,5\n", task="imported")
    run(tmp_path / "a", logs, task={"name": "imported"}, name="second")
    assert results(logs).items() >= {("imported", "theirs"): (1, 1), ("imported~2", "alpha"): (6, 1)}.items()


def test_a_queued_job_undoes_no_later_edit(tmp_path, logs):
    waiting = build_grid(load_study(tmp_path / "a/study.yaml"), Log(logs).catalog)
    write(tmp_path / "a", sums(range(1, 4), plus=1))
    run(tmp_path / "a", logs)
    assert run_queued(waiting, logs, Shard()).generated == 0
    assert results(logs) == {("test", "alpha"): (3, 0)}


def test_a_row_that_is_inserted_and_renumbers_the_rest_is_all_that_is_generated(tmp_path, logs):
    before = read_logs(logs).set_index(["item_id", "agent"])
    write(tmp_path / "a", sums([9, *range(6)]))
    assert run(tmp_path / "a", logs) == 2
    after = read_logs(logs).set_index(["item_id", "agent"]).loc[before.index]
    assert after["response"].equals(before["response"])
    assert after["item"].astype(int).equals(before["item"].astype(int) + 1)
    assert results(logs) == {("test", "alpha"): (7, 1)}


def test_each_copy_of_a_repeated_question_has_its_own_replies(tmp_path):
    logs, twice, odd = tmp_path / "logs", sums([1, 1]), sums([1], plus=5)
    write(tmp_path, twice + odd)
    assert run(tmp_path, logs) == 6
    for rows, new in [(odd + sums([2]) + twice, 2), (twice + twice + odd, 4), (odd + twice[:1], 0)]:
        write(tmp_path, rows)
        assert run(tmp_path, logs) == new
        assert results(logs) == {("test", "alpha"): (len(rows), 1)}


def test_other_columns_are_stored_with_each_item_and_regenerate_nothing(tmp_path):
    for level in ("easy", "hard"):
        (tmp_path / "test.jsonl").write_text(f'{{"question": "1?", "answer": 1, "Level": "{level}", "n": [1, "a"]}}')
        generated = run(tmp_path, tmp_path / "logs", task={"path": "test.jsonl"})
    (item,) = Log(tmp_path / "logs").catalog.current_items("test").values()
    assert generated == 0 and item.metadata == {"Level": "hard", "n": ["1", "a"]}


def test_donors_do_not_depend_on_the_order_of_a_file_and_survive_its_edits(tmp_path):
    write(tmp_path, sums(range(23)))
    run(tmp_path, tmp_path / "one", **PLACEBO)
    donors = questions(tmp_path / "one", "donor")
    write(tmp_path, sums(reversed(range(23))))
    assert sum(run(tmp_path, tmp_path / "two", shard=f"{n}/2", **PLACEBO) for n in (0, 1)) == 92
    assert questions(tmp_path / "two", "donor") == donors and len(donors) == 23
    write(tmp_path, sums([*range(30, 34), *range(23)]))
    assert run(tmp_path, tmp_path / "one", **PLACEBO) == 16
    run(tmp_path, tmp_path / "one", "beta", limit=8, **PLACEBO)
    assert questions(tmp_path / "one", "donor").items() > donors.items()


def test_a_donor_is_never_the_same_question_and_is_replaced_when_it_is_removed(tmp_path):
    write(tmp_path, sums([1, 1, 1, 2, 3]))
    run(tmp_path, tmp_path / "logs", limit=2, **PLACEBO)
    assert questions(tmp_path / "logs", "donor") == {"What is 1 + 1?": "What is 2 + 2?"}
    write(tmp_path, sums([1, 1, 3]))
    assert run(tmp_path, tmp_path / "logs", **PLACEBO) == 4
    assert run(tmp_path, tmp_path / "logs", "beta", **PLACEBO) == 12


def test_shared_replies_keep_their_rounds_and_donors_across_shards(tmp_path):
    logs = tmp_path / "logs"
    write(tmp_path / "a", sums(range(12)))
    write(tmp_path / "b", sums(reversed(range(12)), plus=1))
    run(tmp_path / "a", logs, **PLACEBO)
    assert [run(tmp_path / "b", logs, shard=f"{n}/2", **PLACEBO) for n in (0, 1)] == [0, 0]
    rows = read_logs(logs)
    first, second = (rows[rows["task"] == task].sort_values(["turn", "agent"]) for task in ("test", "test~2"))
    assert len(first) == 48 and list(first["response"]) == list(second["response"]) and not second["correct"].any()


@pytest.fixture
def old_project(tmp_path):
    """Format 1: half of a study of 12 questions under `placebo`, made in a folder that is gone."""
    return shutil.copytree(OLD, tmp_path / "old")


def resume(folder, *overrides):
    return run_study(load_study(folder / "study.yaml", overrides), folder / "log").generated


def test_a_format_1_study_resumes_with_its_donors_after_its_file_is_renumbered(old_project):
    write(old_project, sums([99, *reversed(range(12))]))
    assert resume(old_project) == 2 * 4 + 4
    pairs = [(0, 1), *((n, n - 1) for n in range(1, 10)), (10, 11), (11, 10)]
    donors = {sums([n])[0][0]: sums([donor])[0][0] for n, donor in pairs}
    assert questions(old_project / "log", "donor").items() > donors.items()


def test_a_format_1_study_is_regraded_in_place(old_project):
    write(old_project, sums(range(12), plus=1))
    assert resume(old_project, "limit=10") == 0
    assert results(old_project / "log") == {("test", "alpha"): (10, 0)}


def test_an_accepted_answer_that_is_added_to_a_file_regrades(tmp_path):
    for accepted, accuracy in [("1", 1), ("[2, 3]", 0), ("[2, 1]", 1)]:
        (tmp_path / "test.jsonl").write_text(f'{{"question": "One?", "answer": {accepted}}}')
        run(tmp_path, tmp_path / "logs", task={"path": "test.jsonl"})
        assert results(tmp_path / "logs") == {("test", "alpha"): (1, accuracy)}
