"""Importing DataFrames, debate logs, and tables without ids or without some verdicts. All rows are made up."""

import json

import numpy as np
import pandas as pd
import pytest

from steinerscale import SteinerscaleError, analyze, import_file, read_logs
from steinerscale.tasks import TaskSpec, load_task


def columns(log, *names):
    frame = read_logs(log, names).astype(object)
    return [tuple(row) for row in frame.where(frame.notna(), None).itertuples(index=False)]


def saved(folder, content, name="replies.csv"):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


def test_questions_stand_in_for_ids_and_get_those_of_a_task_file(tmp_path):
    path = saved(tmp_path, "question,reference,response\n1 + 1?,2,FINAL: 2\n2 + 2?,4,FINAL: 5\n1 +  1?,2,FINAL: 3\n")
    import_file(path, "number", tmp_path / "logs")
    first, second, _ = load_task(TaskSpec(path=path, kind="number")).items
    assert set(columns(tmp_path / "logs", "item", "team_size")) == {(first.id, 2), (second.id, 1)}


def test_one_question_about_two_passages_is_two_items(tmp_path):
    path = saved(tmp_path, "passage,question,reference,answer\nOne cat.,How many?,1,1\nOne dog.,How many?,1,2\n")
    import_file(path, "number", tmp_path / "logs")
    assert read_logs(tmp_path / "logs")["item"].nunique() == 2


def test_a_table_without_a_header_or_with_totals(tmp_path):
    path = saved(tmp_path, "q1,4,4\nq1,4,5\nq2,3,3\nTotal,11,12\n")
    import_file(path, "number", tmp_path / "logs", columns={"item": 1, "reference": 2, "answer": 3})
    assert columns(tmp_path / "logs", "item", "correct") == [("q1", True), ("q1", False), ("q2", True)]


def test_every_unreadable_reference_is_named(tmp_path):
    with pytest.raises(SteinerscaleError, match=r"(?s)2 rows.*line 2: .*'lots'.*line 4: 'reference' is empty"):
        import_file(saved(tmp_path, "item,reference,answer\n1,lots,4\n2,4,4\n3,,4\n"), "number", tmp_path / "logs")


def test_replies_without_a_verdict_are_left_out_and_empty_ones_are_wrong(tmp_path):
    path = saved(tmp_path, "item,answer,correct\n1,a,1\n1,b,\n1,,\n2,c,NaN\n2,d,0\n")
    result = import_file(path, "text", tmp_path / "logs", keep_grades=True)
    assert columns(tmp_path / "logs", "item", "answer", "correct") == [
        ("1", "a", True),
        ("1", None, False),
        ("2", "d", False),
    ]
    assert "verdict is empty, as on line 3: 2 of 5" in result.notes[0]
    with pytest.raises(SteinerscaleError, match="nothing to keep"):
        import_file(saved(tmp_path, "item,answer,correct\n1,a,\n"), "text", tmp_path / "other", keep_grades=True)


def test_a_dataframe_gives_what_its_file_gives(tmp_path):
    frame = pd.DataFrame(
        {
            "item": [7.0, 8.0],
            "reference": np.array([0.1, 3], "float32"),
            "responses": [np.array(["FINAL: 0.1", "FINAL: 2"]), ["FINAL: 3"]],
            "prompt_tokens": pd.array([12, None], "Int64"),
            "model": pd.Categorical(["m", "m"]),
            "simulated": [False, False],
        }
    )
    import_file(frame.set_index("item"), "number", tmp_path / "logs")
    assert columns(tmp_path / "logs", "item", "reference", "correct", "prompt_tokens", "model") == [
        ("7", "0.1", True, 12, "m"),
        ("7", "0.1", False, 12, "m"),
        ("8", "3", True, None, "m"),
    ]
    frame.to_parquet(tmp_path / "replies.parquet")
    for again in (tmp_path / "replies.parquet", read_logs(tmp_path / "logs")):
        assert import_file(again, "number", tmp_path / "logs").already_there == 3
    with pytest.raises(SteinerscaleError, match="The DataFrame, index 1: 'reference' is empty"):
        import_file(frame.assign(reference=[1, np.nan]), "number", tmp_path / "other")


def chats(*by_agent):
    def turns(reply):
        return [{"role": "user", "content": "The others said: \\boxed{99}"}, {"role": "assistant", "content": reply}]

    return [[turn for reply in replies for turn in turns(reply)] for replies in by_agent]


def test_a_debate_log(tmp_path):
    log = {
        'Is "2 + 2" big?': [chats([r"\boxed{4}", r"\boxed{4}"], [r"\boxed{5}", r"\boxed{4}"]), "2 + 2 = 4\n#### 4"],
        "3 * 3?": [chats([r"\boxed{6}", r"\boxed{9}"], [r"\boxed{9}", r"\boxed{9}"]), 9],
    }
    path = saved(tmp_path, log, "gsm_2_2.json")
    assert [import_file(path, "number", tmp_path / "logs", model="m").added for _ in range(2)] == [8, 0]
    replies = read_logs(tmp_path / "logs")
    assert replies.groupby("round")["correct"].mean().tolist() == [0.5, 1]
    assert set(replies.query("round == 2")["protocol"]) == {"debate"} and set(replies["team_size"]) == {2}
    assert analyze(tmp_path / "logs", draws=100)["scaling"]["round"].max() == 2
    with pytest.raises(SteinerscaleError, match="question 3: expected"):
        import_file(saved(tmp_path, log | {"x": [["hello"], 1]}, "bad.json"), "number", tmp_path / "other")


def test_a_debates_options_are_taken_from_its_prompt(tmp_path):
    prompt = "Which is red?: A) grass, B) sky, C) snow, D) blood Explain your answer, and end on (X)."
    log = {prompt: [chats(["The answer is (X)"], ["The answer is blood."], ["The answer is (B)"]), "D"]}
    import_file(saved(tmp_path, log, "mmlu.json"), "choice", tmp_path / "logs")
    assert columns(tmp_path / "logs", "answer") == [(None,), ("D",), ("B",)]
