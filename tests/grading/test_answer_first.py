"""Under an answer-first prompt, the opening answer is the answer."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scraps import GRADERS, PIECES
from studies import run

from steinerscale import read_logs, regrading
from steinerscale.engines.base import Reply
from steinerscale.grading import grade, opening_settles, opening_span
from steinerscale.protocols.prompt_templates import Template, built_in_templates, load_template
from steinerscale.running.scheduler import Scheduler


@pytest.mark.parametrize(
    ("response", "answer", "changed"),
    [
        ("FINAL: 3\nReason: 2 + 2 = 4.\nFINAL: 4", "3", True),
        ("FINAL: 3. Reason: wait, 2 + 2 = 4. FINAL: 4", "3", True),
        ("FINAL: 3. Wait, 4", "3", True),
        ("\n**FINAL: 3**\nSo the answer is $\\boxed{4}$.", "3", True),
        ("<think>FINAL: 5</think>\nFINAL: 3\nReason: no.\nFINAL: 4", "3", True),
        ("Agent 2:\nFINAL: 3\nReason: no.\nFINAL: 4", "3", True),
        ("FINAL:\n3\nReason: no.\nFINAL: 4", "3", True),
        ("Sure!\nFINAL: 3\nReason: no.\nFINAL: 4", "3", True),
        ("The answer is 3.\nOn second thoughts, the answer is 4.", "3", True),
        ("FINAL: 3\nReason: 1 + 2.\nFINAL: 3.0", "3", False),
        ("FINAL: 3\nReason: Agent 2 wrote FINAL: 4, which is wrong.", "3", False),
        ("FINAL: 3\n<think>FINAL: 4</think>Reason: 1 + 2.", "3", False),
        ("FINAL: 3\nReason: 1 + 2.</think>Done.", "3", False),
        # Without an opening answer, the last one counts as under any prompt.
        ("Reason: maybe FINAL: 3\nFINAL: 4", "4", False),
        ("FINAL: <number>\nReason: 2 + 2.\nFINAL: 4", "4", False),
        ("FINAL: 1. Add the eggs.\n2. Sell them.\nFINAL: 4", "4", False),
        ("Answer: 1 + 2 = 3 eggs\n3 + 1 = 4\nFINAL: 4", "4", False),
        ("FINAL: 3 or 5\nFINAL: 4", "4", False),
    ],
)
def test_opening_answer(response, answer, changed):
    graded = grade("number", response, "3", answer_first=True)
    assert (graded.answer, graded.changed_mind) == (answer, changed)
    assert not grade("number", response, "3").changed_mind


def test_an_answer_that_was_cut_is_no_change_of_mind():
    graded = grade("number", "FINAL: 35\nReason: 5 * 7.\nFINAL: 3", "35", answer_first=True, truncated=True)
    assert graded.correct and not graded.changed_mind


@pytest.mark.parametrize(
    ("kind", "text", "settles"),
    [
        ("number", "FINAL: 3\n", True),
        ("number", "\n\nFINAL: $1,200 in all\nRea", True),
        ("choice", "**FINAL: B**\n", True),
        ("number", "FINAL: 3", False),
        ("number", "FINAL:\n3\n", False),
        ("number", "FINAL: see below\n", False),
        ("number", "3\n", False),
        ("number", "<think>\nFINAL: 3\n", False),
        ("math", "FINAL: \\begin{pmatrix} 1 \\\\\n", False),
    ],
)
def test_which_openings_settle(kind, text, settles):
    assert opening_settles(kind, text) is settles


SCRAPS = st.lists(st.sampled_from([*PIECES, "assistantfinal", "<|channel|>", "\nAgent 2:\n"]), max_size=8).map("".join)
VALUES = st.sampled_from(["3", "A", "1/2 km/h", "$5$", ""])


@settings(max_examples=200)
@given(
    st.sampled_from(["FINAL: ", "\n**FINAL:** ", "The answer is "]), VALUES, st.just("") | SCRAPS, SCRAPS, st.booleans()
)
def test_nothing_that_follows_a_settled_opening_changes_its_grade(marker, value, rest_of_line, later, truncated):
    text = f"{marker}{value}{rest_of_line}\n"
    for grader in (each for each in GRADERS if "reader" not in each):
        if opening_settles(grader["kind"], text, grader.get("choices"), grader.get("unit")):
            alone = grade(response=text, answer_first=True, **grader)
            whole = grade(response=text + later, answer_first=True, truncated=truncated, **grader)
            assert alone.answer is not None
            assert whole._replace(changed_mind=False) == alone._replace(changed_mind=False)
            assert opening_settles(grader["kind"], text + later, grader.get("choices"), grader.get("unit"))


def test_peers_see_a_settled_reply_from_its_start():
    assert opening_span("FINAL: 3\nReason: so.</think>FINAL: 4") == (0, 20)


def test_of_the_built_in_prompts_only_one_is_answer_first():
    assert [name for name in built_in_templates() if load_template(name).answers_first] == ["answer_first"]


@pytest.mark.parametrize(
    ("instruction", "first"),
    [
        ('Start your reply with "FINAL:" and the answer. Then explain.', True),
        ("Give the answer first, as FINAL: <answer>, and then the reason.", True),
        ("On the first line write FINAL: and your answer.", True),
        ("Use this format:\nFINAL: <answer>\nReason: <why>", True),
        ("Use this format:\nReason: <why>\nFINAL: <answer>", False),
        ("Reason: 1 + 1\nFINAL: 2\n\nReason: 2 + 2\nFINAL: 4", False),
        ("Think step by step, and end with FINAL: <answer>.", False),
        ("Do not start with the answer. End with FINAL: <answer>.", False),
        ("{# Start with FINAL: #}Reply with FINAL: <answer>.", False),
    ],
)
def test_a_prompt_without_a_pattern_is_answer_first_only_if_it_says_so(instruction, first):
    assert Template.from_log("mine", {"main": "{{ question }}\n" + instruction}).answers_first is first


def test_a_run_and_the_regrading_of_format_1_rows_agree(tmp_path, monkeypatch):
    receive = Scheduler._receive
    text = "FINAL: 3\nReason: 2 + 2.\nFINAL: 4"

    def wavering(feeder, reply: Reply):
        receive(feeder, replace(reply, text=text))

    monkeypatch.setattr(Scheduler, "_receive", wavering)
    keys = {"prompt": ["answer_first", "reason_first"], "rounds": 2}
    for name in ("new", "old"):
        (tmp_path / name).mkdir()
    run(tmp_path / "new", **keys)
    with monkeypatch.context() as old:
        old.setattr(regrading, "GRADER_VERSION", 0)
        old.setattr(Template, "logged_reader", Template.reader)
        run(tmp_path / "old", **keys)
    assert set(read_logs(tmp_path / "old/logs")["answer"]) == {"4"}
    regrading.regrade(tmp_path / "old/logs")
    columns = ["condition", "answer", "answered_first", "changed_mind"]
    new, regraded = (read_logs(tmp_path / name / "logs", columns) for name in ("new", "old"))
    pd.testing.assert_frame_equal(new, regraded)
    assert new.drop_duplicates().to_numpy().tolist() == [
        ["answer_first,t=0.4", "3", True, True],
        ["reason_first,t=0.4", "4", False, None],
    ]
