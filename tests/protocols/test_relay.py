"""`relay`: running, resuming and regrading the steps of an item, and reading them from users' files."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from studies import run, simulated, write_study
from support import cli

import steinerscale
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.core import Step
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.plugins import unload_plugins
from steinerscale.protocols.built_in import Relay
from steinerscale.running.status import read_status
from steinerscale.tasks import TaskSpec, load_task

LENGTHS = (2, 3, 0, 4)
STUDY = {"protocol": "relay", "team_sizes": [1, 3], "repeats": 1, "engine": simulated(accuracy=0.6, icc=0.1)}
PER_STEP = 1 + 3 + 3
TOTAL = len(LENGTHS) * 4 + sum(LENGTHS) * PER_STEP


def read_items(path, kind="number"):
    return load_task(TaskSpec(path=path, kind=kind)).items


def records():
    """References are 7 digits that occur nowhere else."""
    return [
        {
            "id": f"q{item}",
            "question": f"Problem {item}?",
            "answer": str(9_000_000 + 100 * item + length),
            "steps": [
                {"question": f"Part {step} of {item}?", "answer": str(9_000_000 + 100 * item + step)}
                for step in range(1, length + 1)
            ],
        }
        for item, length in enumerate(LENGTHS)
    ]


def task(folder, rows=None):
    path = folder / "chains.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows or records()))
    return [{"path": str(path), "kind": "number"}]


def replies(folder):
    columns = ["item", "role", "team_size", "round", "agent", "response", "answer", "correct", "reference", "passed"]
    return steinerscale.read_logs(folder / "logs", columns=columns).sort_values(columns[:5], ignore_index=True)


def prompts(folder):
    log = Log(folder / "logs")
    (group,) = log.groups()
    for key, logged in log.catalog.items(group.task).items():
        rebuilt = ItemPrompts(log, group, key)
        yield from ((logged.item, row, messages[-1].content, rebuilt.rows) for row, messages in rebuilt)


def test_the_winner_is_the_commonest_answer_and_ties_are_fair():
    assert Relay().passed_on([None, None, "4", "5", "5"], 1) == 3
    assert Relay().passed_on([None, None], 1) is None
    winners = Counter(Relay().passed_on(["a", "a", None, "b", "c", "b", None, None], seed) for seed in range(2000))
    assert winners.keys() == {0, 3}
    assert winners[0] == pytest.approx(1000, abs=70)


def test_a_step_sees_the_winning_answers_and_only_the_guided_arm_sees_references(tmp_path):
    engine = simulated(accuracy=0.4, icc=0, unparsed=0.3)
    run(tmp_path, tasks=task(tmp_path), **STUDY | {"engine": engine, "repeats": 3, "personas": ["Be A.", "Be B."]})
    seen = Counter()
    for item, row, text, rows in prompts(tmp_path):
        step = 0 if row.role == "member" else int(row.step)
        assert row.reference == (item.steps[step - 1].reference if step else item.reference)
        assert [each.question in text for each in item.steps] == [at < step for at in range(len(item.steps))]
        shown = [line.removeprefix("Answer: ") for line in text.splitlines() if line.startswith("Answer: ")]
        assert len(shown) == max(step - 1, 0)
        assert all((each.reference in text) == (each.reference in shown) for each in item.steps)
        if row.role == "guided":
            assert shown == [each.reference for each in item.steps[: step - 1]]
            assert row.team_size == 3
        team = rows[(rows["role"] == "step") & (rows["team_size"] == row.team_size) & (rows["repeat"] == row.repeat)]
        for number, answer in enumerate(shown if row.role == "step" else (), 1):
            votes = Counter(team.loc[team["step"] == number, "answer"].dropna())
            assert votes[answer] == max(votes.values()) if votes else answer == "(none was found)"
            seen[votes and answer == item.steps[number - 1].reference if votes else None] += 1
    assert seen.keys() == {True, False, None}


def test_shards_and_resuming_give_the_same_replies_and_status_counts_each_items_steps(tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    whole.mkdir(), parts.mkdir()
    keys = STUDY | {"tasks": task(tmp_path)}
    assert run(whole, **keys) == TOTAL
    done = run(parts, "0/2", **keys)
    assert 0 < done < TOTAL
    assert read_status(parts / "logs").missing == TOTAL - done
    plan = steinerscale.plan(write_study(parts, **keys), out=parts / "logs")
    assert (plan.models[0].planned.total(), plan.models[0].missing.total()) == (TOTAL, TOTAL - done)
    assert "unfinished" in steinerscale.analyze(parts / "logs", draws=100)
    assert run(parts, "1/2", **keys) == TOTAL - done
    assert run(parts, **keys) == read_status(parts / "logs").missing == 0
    assert replies(parts).equals(replies(whole))


def test_a_chain_that_was_cut_short_goes_on_from_its_logged_steps(tmp_path):
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from steinerscale.logs.writing import write_generations

    keys = STUDY | {"tasks": task(tmp_path)}
    run(tmp_path, **keys)
    before = replies(tmp_path)
    files = list((tmp_path / "logs" / "generations").rglob("*.parquet"))
    lost = (pc.field("round") > 3) | ((pc.field("round") == 3) & (pc.field("agent") == 1))
    kept = [pq.read_table(path, partitioning=None).filter(~lost) for path in files]
    for path, table in zip(files, kept, strict=True):
        Path.unlink(path)
        write_generations(tmp_path / "logs", table)
    assert run(tmp_path, **keys) == TOTAL - sum(map(len, kept)) > 0
    assert replies(tmp_path).equals(before)


def test_a_corrected_step_is_regraded_and_only_the_replies_that_were_shown_it_are_made_again(tmp_path):
    rows = records()
    run(tmp_path, tasks=task(tmp_path, rows), **STUDY)
    before = replies(tmp_path).query("item == 'q3' and role == 'step'")
    wrong = before.query("round == 3 and not correct")["answer"].iloc[0]
    rows[3]["steps"][1]["answer"] = wrong
    assert run(tmp_path, tasks=task(tmp_path, rows), **STUDY) == 2 * 3
    after = replies(tmp_path)
    assert len(after) == TOTAL
    after = after.query("item == 'q3' and role == 'step'")
    assert after["response"].tolist() == before["response"].tolist()
    second = after["round"] == 3
    assert after.loc[second, "correct"].tolist() == (after.loc[second, "answer"] == wrong).tolist()
    assert after.loc[~second, "correct"].tolist() == before.loc[~second, "correct"].tolist()
    assert all(
        wrong in text
        for item, row, text, _ in prompts(tmp_path)
        if (item.id, row.role, row.round) == ("q3", "guided", 5)
    )
    assert read_status(tmp_path / "logs").missing == 0


def test_edited_steps_never_keep_their_old_replies_or_cost_round_1(tmp_path):
    rows = records()
    run(tmp_path, tasks=task(tmp_path, rows), **STUDY)
    rows[3]["steps"][2]["question"] = "Another part?"
    rows[2]["steps"] = [{"question": "All of it?"}]
    rows[1]["steps"] = []
    assert run(tmp_path, tasks=task(tmp_path, rows), **STUDY) == (2 + 1) * PER_STEP
    assert len(list(prompts(tmp_path))) == TOTAL + (1 - 3) * PER_STEP
    assert "unfinished" not in steinerscale.analyze(tmp_path / "logs", draws=100)


def test_each_protocol_takes_its_turns_where_it_fits(tmp_path):
    tasks = [*task(tmp_path), {"name": "sample_arithmetic", "limit": 2}]
    run(tmp_path, **STUDY | {"tasks": tasks, "protocol": ["debate", "relay"], "judges": [{}]})
    cells = {(each.task, each.protocol): (each.done, each.missing) for each in read_status(tmp_path / "logs").cells}
    assert cells["chains", "relay"] == (sum(LENGTHS) * PER_STEP, 0)
    assert cells["chains", "debate"] == (len(LENGTHS) * 4, 0)
    assert ("sample_arithmetic", "relay") not in cells
    tables = steinerscale.analyze(tmp_path / "logs", draws=100)
    assert "unfinished" not in tables
    assert set(tables["revision"]["protocol"]) == {"debate"}


def test_a_protocol_steps_aside_on_a_task_type_that_it_does_not_suit(tmp_path):
    (lists := tmp_path / "lists.jsonl").write_text(json.dumps({"question": "Name a pet.", "answer": ["dog", "cat"]}))
    tasks = [{"path": str(lists), "kind": "list"}, {"name": "sample_arithmetic", "limit": 1}]
    assert run(tmp_path, tasks=tasks, repeats=1, judges=[{}]) == 2 * (4 + 4) + 1
    cells = read_status(tmp_path / "logs").cells
    assert [each.task for each in cells if each.protocol == "judge,pick"] == ["sample_arithmetic"]
    assert not any(each.missing for each in cells)


def test_needed_replies_pass_on_the_same_answers(tmp_path):
    found = []
    for mode in ("whole", "needed"):
        (folder := tmp_path / mode).mkdir()
        run(folder, tasks=task(tmp_path), replies=mode, **STUDY)
        found.append(replies(folder))
    assert found[0].drop(columns="response").equals(found[1].drop(columns="response"))
    assert (found[1]["response"].str.len() < found[0]["response"].str.len()).all()


def test_plan_sizes_the_steps_prompts(tmp_path):
    rows = records()
    rows[1]["steps"][0]["question"] += " A long one." * 100
    run(tmp_path, tasks=task(tmp_path, rows), **STUDY | {"max_tokens": 64})
    (plan,) = steinerscale.plan(tmp_path / "study.yaml", out=tmp_path / "other").models
    sent = steinerscale.read_logs(tmp_path / "logs")["prompt_tokens"]
    assert plan.prompt_tokens == pytest.approx(sent.sum(), rel=0.03)
    assert sent.max() + 64 <= plan.longest <= sent.max() + 64 + 2 * Relay().peer_tokens


def test_a_study_that_could_not_relay_is_refused(tmp_path):
    with pytest.raises(SteinerscaleError, match="no item of this study has any"):
        run(tmp_path, **STUDY)
    (tmp_path / "bare.jinja").write_text("{{ question }}")
    with pytest.raises(SteinerscaleError, match="does not show the step"):
        run(tmp_path, tasks=task(tmp_path), **STUDY | {"protocol": {"name": "relay", "template": "bare.jinja"}})


def test_an_exported_log_is_imported_without_its_steps(tmp_path):
    run(tmp_path, tasks=task(tmp_path), **STUDY)
    steinerscale.read_logs(tmp_path / "logs").to_csv(tmp_path / "all.csv", index=False)
    cli("import", tmp_path / "all.csv", "--kind", "number", "--out", tmp_path / "again")
    assert steinerscale.read_logs(tmp_path / "again")["round"].tolist() == [1] * 4 * len(LENGTHS)


def test_show_follows_the_steps_and_marks_the_guided_arm(tmp_path):
    run(tmp_path, tasks=task(tmp_path), **STUDY)
    text = cli("show", tmp_path / "logs", "--item", "q1", "--protocol", "relay", "--size", "3", "--prompts").output
    assert "Step 2 of 3. Part 2 of 1? (reference: 9000102)" in text
    assert text.count("is passed on") == 2
    assert text.count("For the prediction only") == 3
    assert "> Now answer only step 3: Part 3 of 1?" in text


@pytest.mark.parametrize("write", [json.dumps, repr, lambda steps: str(np.array(steps))])
def test_steps_in_a_csv_cell_read_as_in_json(tmp_path, write):
    rows = records()
    rows[0]["steps"][0]["question"] += " And a long one." * 100
    with (tmp_path / "t.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"steps": write(row["steps"]) if row["steps"] else ""} for row in rows)
    items = read_items(tmp_path / "t.csv")
    assert items == read_items(task(tmp_path, rows)[0]["path"])
    assert items[1].steps[1] == Step("Part 2 of 1?", "9000102")
    assert not any(item.metadata for item in items)


@pytest.mark.parametrize("cell", [3, "add, then halve", ["add", "halve"]])
def test_another_sort_of_steps_column_stays_an_ordinary_column(tmp_path, cell):
    (item,) = read_items(task(tmp_path, [{"question": "Q?", "answer": 1, "steps": cell}])[0]["path"])
    assert (item.steps, list(item.metadata)) == ((), ["steps"])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"question": "a"}, {"question": "b"}], "step 1 needs a 'question' and an 'answer'"),
        ([{"question": "a", "answer": "many"}, {"question": "b"}], "line 2: step 1: .*many"),
        ([{"question": "a", "answer": 5}], "the last step's answer, '5', is not the item's"),
        ('[{"question": "a"', "'steps' must be a list"),
        ([{"question": "a", "answer": 5}] * 101, "the limit is 100"),
    ],
)
def test_bad_steps_are_refused_with_their_place(tmp_path, steps, message):
    rows = records()
    rows[1]["steps"] = steps
    with pytest.raises(SteinerscaleError, match=message):
        read_items(task(tmp_path, rows)[0]["path"])


def test_a_steps_answer_is_read_as_an_items_is(tmp_path):
    steps = [{"question": "Country?", "answer": ["US", "USA"]}, {"question": "City?", "answer": "Large.\n#### NYC"}]
    path = task(tmp_path, [{"question": "Q?", "answer": ["New York", "NYC"], "steps": steps}])[0]["path"]
    (item,) = read_items(path, "text")
    assert [step.reference for step in item.steps] == ['["US", "USA"]', '["New York", "NYC"]']


def test_steps_that_cannot_be_read_in_any_row_are_not_passed_over(tmp_path):
    path = task(tmp_path, [{"question": "Q?", "answer": 1, "steps": "[{“question”: “All?”}]"}])[0]["path"]
    with pytest.raises(SteinerscaleError, match="line 1: 'steps' must be a list"):
        read_items(path)


@pytest.mark.parametrize("turns", ["", "    def turns(self, size, rounds): return ()\n"], ids=["inherited", "none"])
def test_a_plugin_in_steps_need_not_list_its_turns(tmp_path, request, turns):
    request.addfinalizer(unload_plugins)
    (tmp_path / "mine.py").write_text(
        "from steinerscale.plugins import PROTOCOLS, ProtocolSpec\n@PROTOCOLS.register\nclass Mine(ProtocolSpec):\n"
        "    name: str = 'mine'\n    in_steps = True\n    default_template = 'relay'\n"
        f"    def views(self, turn): return ()\n    def passed_on(self, answers, seed): return None\n{turns}"
    )
    assert run(tmp_path, **STUDY | {"protocol": "mine"}, plugins=["mine.py"], tasks=task(tmp_path)) == TOTAL
