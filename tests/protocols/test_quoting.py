import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steinerscale.grading import grade, visible_span
from steinerscale.grading.judge_pick import pick_pattern, read_pick
from steinerscale.protocols.quoting import Quote, cut_quote, read_seen
from steinerscale.running.rows import answer_logprob


def token_ends(text):
    return [match.end() for match in re.finditer(r"\s*\S{1,3}|\s+", text)]


def shown(response, budget=16):
    return cut_quote(response, visible_span(response), grade("number", response, "1").span, budget, token_ends)


words = st.lists(st.sampled_from(["so", "then", "apples", "123456", "é漢", "\n", "x" * 40]), max_size=40).map(" ".join)


@given(words, words, st.integers(16, 60))
def test_a_cut_reply_fits_its_budget_keeps_its_answer_and_can_be_rebuilt(before, after, budget):
    response = f"<think>hidden FINAL: 1</think>{before}\nFINAL: 98765\n{after}"
    excerpt = shown(response, budget)
    assert "hidden" not in excerpt.text
    assert grade("number", excerpt.text, "98765").correct
    assert len(token_ends(excerpt.text.replace(" [...]", ""))) <= budget + 1
    assert set(re.findall(r"\d+", excerpt.text)) <= {"123456", "98765"}
    quote = Quote("d", 7, excerpt)
    assert read_seen(f"{quote};{quote}", lambda whose, agent: {("d", 7): response}[whose, agent]) == [quote, quote]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("<think>secret, and never closed. FINAL: 3", ""),
        ("secret</think>\nFINAL: 3", "FINAL: 3"),
        (
            "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>FINAL: 3",
            "FINAL: 3",
        ),
    ],
)
def test_hidden_reasoning_is_never_quoted(response, expected):
    assert shown(response).text == expected


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("Reply 1 is wrong.\nBEST: Reply 3", 2),
        ("**BEST:** Reply 12.", 11),
        ("BEST: 2", 1),
        ("BEST: Reply 1\nNo.\nBEST: Reply 2", 1),
        ("The best reply is Reply 4, as it adds up.", 3),
        ("Reply 2", 1),
        ("Reply 3: FINAL: $48", 2),
        ("Reason: Reply 3", 2),
        ("Reply 1: FINAL: 4\nReply 2: FINAL: 5", None),
        ("Reply 1: this is incorrect.", None),
        ("Reply 2 is wrong.", None),
        ("BEST: Reply 13", None),
        ("BEST: Reply 0", None),
        ("BEST: 2.5", None),
        ("BEST: Reply 1 or Reply 2", None),
        ("", None),
    ],
)
def test_reading_a_pick(text, position):
    assert read_pick(text, 12) == position


def test_a_pick_at_the_end_of_a_truncated_reply_may_be_cut():
    assert read_pick("BEST: Reply 1", 12, truncated=True) is None
    assert read_pick("BEST: Reply 1\nbecause", 12, truncated=True) == 0


def test_the_enforced_pick_names_a_reply_that_exists():
    assert [n for n in range(20) if re.fullmatch(pick_pattern(12), f"So.\nBEST: Reply {n}")] == list(range(1, 13))


def test_an_answers_log_probability_covers_its_own_tokens():
    tokens = [(5, -1.0), (6, -2.0), (8, -4.0), (9, -8.0), (10, -16.0)]  # FINAL|:| 4|2|\n
    assert answer_logprob(tokens, grade("number", "FINAL: 42\n", "42").value_span) == -12.0
    assert answer_logprob(tokens, None) is None
