"""Reading an answer may depend on its question."""

import pytest

from steinerscale import grade
from steinerscale.core import Item
from steinerscale.regrading import grade_stored

EGGS = "She eats 3 eggs a day. How many dozens of eggs will she eat in 4 weeks?"


@pytest.mark.parametrize("kind", ["number", "estimate", "math"])
@pytest.mark.parametrize(
    ("question", "answer", "value"),
    [
        (EGGS, "7 dozen", "7"),
        (EGGS, "7", "7"),
        (EGGS, "84", "84"),
        ("She buys 7 dozen eggs. How many eggs is that?", "7 dozen", "84"),
        ("She asks how many dozen to buy, and buys 7. How many eggs is that?", "7 dozen", "84"),
        ("How many eggs are in 7 boxes, if eggs come in dozens?", "7 dozen", "84"),
        ("How many thousands of people came?", "45 thousand", "45"),
        ("How many thousands of people came?", "1.2 million", "1200"),
        ("What is the profit, in millions of dollars?", "$2.5 million", "2.5"),
        ("What is the profit? Give your answer in millions.", "2.5 million", "2.5"),
        ("In millions, how many live there?", "2.5", "2.5"),
        ("What is the profit, to the nearest million?", "3 million", "3000000"),
        ("How many millionaires live there?", "3 million", "3000000"),
        ("How many lamps burn in millions of homes?", "3 million", "3000000"),
    ],
)
def test_a_multiple_counts_in_the_one_that_was_asked_for(kind, question, answer, value):
    assert grade(kind, f"FINAL: {answer}", "1", question=question).answer == grade(kind, f"FINAL: {value}", "1").answer


def test_other_ways_to_give_the_multiple():
    millions = "How many million dollars is it?"
    for reply in ("FINAL: $3M", "FINAL: three million", "So it costs 3 million dollars."):
        assert grade("number", reply, "3", question=millions).correct
    assert grade("number", "So she needs 7 dozen.", "7", question=EGGS).correct
    assert grade("number", "FINAL: 7", "7 dozen", question=EGGS).correct
    assert grade("estimate", "FINAL: 66 million years", "66", unit="million years").error == 0


@pytest.mark.parametrize(("reader", "text"), [("opening", "FINAL: 7 dozen\nReason: so."), ("extracted", "7 dozen")])
def test_logged_replies_are_read_with_their_question(reader, text):
    assert grade_stored(Item("eggs", "number", EGGS, "7"), text, reader, "stop").correct


def test_an_equation_that_names_what_was_asked_for_is_its_value():
    assert grade("math", "The answer is $a + b = -1$.", "-1", question="Given $a$ and $b$, find $a+b$.").correct
    assert not grade("math", "The answer is $a + b = -1$.", "-1", question="Find the equation of the line.").correct
