"""Where in a reply the answer is."""

import re

import pytest

from steinerscale.grading import grade, visible_span
from steinerscale.grading.grader import NO_REFERENCE

REPLIES = {
    # The order of evidence
    "FINAL: 42\nSix sevens. Hmm, the answer is 40.": "42",
    "FINAL: 42\nWorking it through gives \\boxed{40}.": "42",
    "FINAL: 42\nWorking it through...\nFinal answer: 40": "42",
    "FINAL: 42\n**Final Answer:** 40": "42",
    "FINAL: 42 because the total is \\boxed{40}": "42",
    "\\boxed{7}\n#### 8\nA: 9\nThe answer is 10": "7",
    "#### 8\nA: 9\nThe answer is 10": "8",
    "A: 9\nThe answer is 10": "9",
    "The answer is 3. No, wait: the answer is 4.": "4",
    "First \\boxed{3}, but corrected it is \\boxed{4}.": "4",
    "Plan A: 9 buses": None,
    # Spellings of the markers
    "**FINAL**: 19": "19",
    "__FINAL:__ 19": "19",
    "FINAL : 19": "19",
    "FINAL：19": "19",
    "FINAL 19": "19",
    "FINAL = 19": "19",
    "FINAL:19": "19",
    "Final: 19": "19",
    "final: 19": "19",
    "FINAL ANSWER: 19": "19",
    "- FINAL: 19": "19",
    "1. FINAL: 19\n2. Reason: 23 - 4": "19",
    "> FINAL: 19": "19",
    '"FINAL: 19"': "19",
    "`FINAL: 19`": "19",
    "```\nFINAL: 19\n```": "19",
    "FINAL: 19\r\nReason: 23 less 4\r\n": "19",
    "FINAL: FINAL: 19": "19",
    "FINAL: <19>": "19",
    "FINAL: [19]": "19",
    "FINAL: <answer>19</answer>": "19",
    "FINAL: <answer> 19": "19",
    "<answer>19</answer>": "19",
    "FINAL:\n\n**19**\n\nThere were 23.": "19",
    "FINAL:\n$$\n\\boxed{19}\n$$": "19",
    "FINAL:\n\\[\n19\n\\]": "19",
    "FINAL:\nShe has 19 apples.": "19",
    "### Final Answer\n\n19": "19",
    "**Answer:** 19 apples": "19",
    "So the final answer is: $19$. I hope it is correct.": "19",
    "Therefore, the correct answer is **19**.": "19",
    "The answer is:\n\n19": "19",
    "My answer remains 19.": "19",
    "So \\boxed 19.": "19",
    "\\fbox{19}": "19",
    "\\boxed{\\boxed{19}}": "19",
    "\\boxed{\\textbf{19}}": "19",
    "The answer is <|begin_of_box|>19<|end_of_box|>.": "19",
    "####19": "19",
    "#### $19\nQuestion: Tom has 3 cats.": "19",
    # Headings and lists are not answers
    "#### Step 1: Add 3 and 4\nThat makes 7.\nThe answer is 7.": "7",
    "#### 1. Count the hens\nThere are 7.\nThe answer is 7.": "7",
    "#### 2. Count the hens": None,
    "FINAL:\n1. Start with 25.\n2. Give away 7.": None,
    "FINAL: 1. Start with 25.\n2. Give away 7.": None,
    "FINAL:\nJanet has 16 eggs.\nShe eats 3.": None,
    "FINAL: Let's solve this in 3 steps.\n3 * 4 = 12\nThe answer is 12.": "12",
    "The answer is found by adding 3 to the total.": None,
    "The answer is not 40.": None,
    "If the answer is 40, then one is missing.": None,
    "The answer is 41. Check: if the answer is 40, one is missing.": "41",
    "We get 3 + 4 = 7.": None,
    "7 is how many she began with, and then": None,
    # Templates
    "FINAL: <number>": None,
    "FINAL: [your answer]": None,
    "FINAL: <answer> followed by 2 sentences": None,
    "FINAL: 32\nI was told to use the form FINAL: <answer>.": "32",
    "FINAL: <answer>\nIt comes to \\boxed{32}.": "32",
    "It is \\boxed{32}. Put the answer in \\boxed{}.": "32",
    "FINAL: ...\nThe answer is 32": "32",
    # Taking an answer back
    "FINAL: 14\nWait, I missed two, so FINAL: 16": "16",
    "FINAL: 14\nOn reflection:\nFINAL: 15 or 16": None,
    "FINAL: 14\nOn reflection:\nFINAL: I cannot tell": None,
    "At first \\boxed{14}.\nFINAL: nothing fits": None,
    "\\boxed{14} or \\boxed{16}": None,
    # Other agents' answers
    "FINAL: 36\nAgent 2 said FINAL: 30, which omits the tax.": "36",
    "FINAL: 36\nAgent 2: FINAL: 30": "36",
    "FINAL: 36\n- **Agent 2**: FINAL: 30": "36",
    "FINAL: 36\nAgent 2's FINAL: 30 omits the tax.": "36",
    "FINAL: 36\n\nAgent 2 wrote:\nFINAL: 30\nThat omits the tax.": "36",
    "FINAL: 36\n\n[Agent 2]\nFINAL: 30": "36",
    "FINAL: 36\n\n> FINAL: 30\n\nThat omits the tax.": "36",
    "FINAL: 36\nOne reply had “FINAL: 30”.": "36",
    "FINAL: 36\nOne reply had 'FINAL: 30'.": "36",
    "FINAL: 36\nOne reply had `FINAL: 30`.": "36",
    "FINAL: 36\nThe others all gave FINAL: 30.": "36",
    "FINAL: 36\nTwo peers answered FINAL: 30 and FINAL: 31.": "36",
    "FINAL: 36\nMy previous answer was FINAL: 30.": "36",
    "FINAL: 36\nI do not accept FINAL: 30.": "36",
    "FINAL: 36\nFINAL: 30 from Agent 2 omits the tax.": "36",
    "FINAL: 36 (Agent 2 said FINAL: 30)": "36",
    "FINAL: 36. Agent 2 said FINAL: 30.": "36",
    'Agent 2 wrote "FINAL: 30", but with tax it is \\boxed{36}.': "36",
    'Agent 2 wrote "FINAL: 30". I am less sure.': None,
    "Agent 2 says the answer is 30.": None,
    "The answer is 36. Agent 1 got \\boxed{30}.": "36",
    "Agent 2 said 30, but the answer is 36.": "36",
    "Agent 2 said 30. FINAL: 36": "36",
    "I agree with Agent 2: FINAL: 36": "36",
    "I agree with Agent 2.\nFINAL: 36": "36",
    "I agree with the other agents that the answer is 36.": "36",
    "After reading the other agents' replies, the answer is 36.": "36",
    "Considering the other agents' answers:\nFINAL: 36": "36",
    "Agent 2 is right, so FINAL: 36": "36",
    "Agent 3:\nFINAL: $48\n\nReason: 24 eggs at $2.": "48",
    "**Agent 3:** FINAL: 48\nReason: so the answer is 40.": "48",
    "Agent 1:\nFINAL: 30\n\nAgent 2:\nFINAL: 31": None,
    "Agent 2:\nFINAL: 30\nThat is wrong, but I have no better answer.": None,
    "Agent 1: 30\nAgent 2: 31\nFINAL: 36": "36",
    "Agent 1: FINAL: 30\nAgent 2: FINAL: 31\n\nFINAL: 36": "36",
    'The board is 12" long. FINAL: 36': "36",
    "The travel agent has \\boxed{36} tickets.": "36",
    "She gave some to others and has \\boxed{36} left.": "36",
    "Another way gives \\boxed{36}.": "36",
    "FINAL: 36\nUnlike FINAL: 30, this includes tax.": "36",
    "FINAL: 36\nPeer answers:\n- FINAL: 30\n- FINAL: 31": "36",
    "FINAL: 36\nSolution 2: FINAL: 30": "36",
    "FINAL: 36\nMy colleague wrote FINAL: 30.": "36",
    'FINAL: 36\nAgent 2 said:\n"6 x 5 = 30.\nFINAL: 30"\nThat is wrong.': "36",
    # Hidden reasoning
    "<THINK>FINAL: 1</THINK>FINAL: 2": "2",
    "<thinking>FINAL: 1</thinking>\nThe answer is 2": "2",
    "[THINK]FINAL: 1[/THINK]2": "2",
    "<think>a</think>So far 3.<think>FINAL: 1</think>The answer is 2": "2",
    "FINAL: 2\n<think>FINAL: 1": "2",
    "FINAL: 2\n<think>FINAL: 1</think>\nDone.": "2",
    "<think>FINAL: 1</think>": None,
    "FINAL: 1\n</think>": None,
    "<think>a</think>FINAL: 2</think>": "2",
    "<think>a</think>\n<think>FINAL: 1": None,
    "analysisWe need 13 + 15. FINAL: 28": None,
    "analysisFINAL: 1assistantcommentaryFINAL: 3assistantfinalThe answer is 2.": "2",
    "<|channel|>analysis<|message|>FINAL: 1": None,
    "<|channel|>analysis<|message|>FINAL: 1<|end|><|start|>assistant<|channel|>final<|message|>": None,
    "<|channel|>final<|message|>2<|return|>": "2",
    "finalFINAL: 2": "2",
    "analysis of the figures shows that the answer is 2": "2",
    "FINAL: 2<|im_end|>\n<|im_start|>user\nFINAL: 1": "2",
    "FINAL: 2</s>": "2",
    "2<|endoftext|>": "2",
}


@pytest.mark.parametrize(("response", "expected"), REPLIES.items())
def test_reply(read, response, expected):
    assert read("number", response) == expected


@pytest.mark.parametrize(
    ("kind", "response", "expected"),
    [
        ("number", "FINAL: 12", None),
        ("number", "FINAL: 12.", None),
        ("number", "FINAL: 12 ", None),
        ("number", "FINAL: 3 + 4 = 7. Then 7 *", None),
        ("number", "12", None),
        ("number", "The answer is 12", None),
        ("number", "FINAL: 12\n", "12"),
        ("number", "FINAL: 12\nThere are 3 rows of", "12"),
        ("number", "FINAL: 12. Reason: there are 3 rows of", "12"),
        ("number", "FINAL: 12 because there are", "12"),
        ("number", "FINAL: 125\nAgain:\nFINAL: 12", "125"),
        ("number", "FINAL: 14\nCorrected:\nFINAL: 16", None),
        ("number", "**FINAL: 12**", "12"),
        ("number", "So \\boxed{12}", "12"),
        ("number", "So \\boxed 12", None),
        ("number", "FINAL: 12<|im_end|>", "12"),
        ("estimate", "FINAL: 3 mill", None),
        ("estimate", "FINAL: 3e1", None),
        ("choice", "FINAL: C", None),
        ("math", "FINAL: \\frac{1}{2}", None),
        ("text", "FINAL: New", None),
    ],
)
def test_reply_that_hit_the_token_limit(read, kind, response, expected):
    assert read(kind, response, truncated=True) == expected


@pytest.mark.parametrize(
    ("response", "piece", "value", "first"),
    [
        ("FINAL: 42\nSix sevens.", "FINAL: 42", "42", True),
        ("\n\n**FINAL: 1,200** apples. Reason: many", "FINAL: 1,200", "1,200", True),
        ("<think>hm</think>\n\nFINAL: 42", "FINAL: 42", "42", True),
        ("FINAL:\n42\nSix sevens.", "FINAL:\n42", "42", True),
        ("The answer is $\\boxed{42}$. Six sevens.", "\\boxed{42}", "42", True),
        ("FINAL: Each child gets 4 sweets.", "FINAL: Each child gets 4", "4", True),
        ("42", "42", "42", True),
        ("FINAL: 42\nSix sevens.\nFINAL: 42", "FINAL: 42", "42", False),
        ("Six sevens.\nFINAL: 42", "FINAL: 42", "42", False),
        ("Six sevens. FINAL: 42", "FINAL: 42", "42", False),
        ("FINAL: 6 * 7 = 42 buns", "FINAL: 6 * 7 = 42", "42", False),
        ("FINAL: 6 * 7 = \\boxed{42}", "FINAL: 6 * 7 = \\boxed{42}", "42", False),
        ("\\boxed{6 \\times 7 = 42}", "\\boxed{6 \\times 7 = 42}", "42", False),
    ],
)
def test_place_of_the_answer(response, piece, value, first):
    graded = grade("number", response, "1")
    assert response[slice(*graded.span)] == piece
    assert response[slice(*graded.value_span)] == value
    assert graded.answered_first is first


@pytest.mark.parametrize(
    ("response", "visible"),
    [
        ("x < 3 and y > 2", "x < 3 and y > 2"),
        ("<think>secret</think>\n\nshown", "shown"),
        ("secret</think>shown<|im_end|>", "shown"),
        ("<think>secret", ""),
        ("<|start_think|>secret<|end_think|>shown<|eot_id|>", "shown"),
        ("<|start_think|>secret", ""),
        ("<|im_start|>assistant\nshown<|im_end|>", "shown"),
        ("<|channel>thought\nsecret<channel|>shown<turn|>", "shown"),
        ("analysisSecret.assistantfinalshown", "shown"),
        ("analysisSecret.", ""),
        ("<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>shown", "shown"),
        ("<|start|>assistant<|channel|>commentary to=python <|constrain|>json<|message|>secret<|call|>", ""),
        (" to=self<|message|>secret<|eom|><|start|>assistant to=user<|message|>shown<|eot|>", "shown"),
        ("to=self<|message|>secret<|eom|><|start|>assistant<|message|>shown<|eot|>", "shown"),
        (" to=selfSecret.assistant to=usershown", "shown"),
        (" to=user<|message|>shown<|eom|><|start|>assistant to=self<|message|>secret", "shown"),
        (" to=self<|message|>secret<|eom|><|start|>assistant to=files.read<|message|>secret<|eom|>", ""),
        (" to=self<|message|>FINAL: 1", ""),
        ("to=5 is the keyword", "to=5 is the keyword"),
        ("<|content_thinking|>secret<|end_message|><|message_model|><|content_text|>shown<|end_message|>", "shown"),
        ("<|content_text|>shown<|end_message|><|message_model|><|content_text|><|end_message|>", "shown"),
        ("secret<|end_message|><|message_model|><|content_text|>shown<|content_model_end_sampling|>", "shown"),
        ("shown<|end_message|><|content_model_end_sampling|>", "shown"),
        ("<|message_model|><|content_thinking|>FINAL: 1", ""),
        ("secret<|close|>think<|sep|><|open|>response<|sep|>shown<|close|>response<|sep|>", "shown"),
        ("<|open|>think<|sep|>secret", ""),
        ("<|inner_prefix|>secret<|inner_suffix|>shown<|assistant_end|>", "shown"),
        ("shown<｜end▁of▁sentence｜>", "shown"),
    ],
)
def test_what_peers_may_see(response, visible):
    assert response[slice(*visible_span(response))] == visible


@pytest.mark.parametrize(
    ("kind", "line", "reference"),
    [
        *(
            (kind, line, reference)
            for kind in ("number", "estimate", "math")
            for line, reference in {
                "1.332 * 10^3": "1332",
                "1.332*10**3": "1332",
                "10^3": "1000",
                "5e-2": "0.05",
                "5e+2": "500",
                "1332.5": "1332.5",
                "~1332": "1332",
            }.items()
        ),
        ("number", "-1_332", "-1332"),
        *(
            (kind, line.format(answer), answer)
            for kind, answer in {"number": "1332", "math": "x+1", "text": "Paris", "list": "cat, dog"}.items()
            for line in ("**{}**", "_{}_", "{}.", "**{}**. Reason: it is so.")
        ),
        ("estimate", "2 * 10**-3", "0.002"),
        ("math", "52_8", "52_8"),
        ("math", "x^2 + 2*x - 1", "x^2+2x-1"),
        ("choice", "**B**", "B"),
        ("choice", "B. two", "B"),
        ("text", "St. Louis", "St. Louis"),
        ("text", "Spider-Man", "Spiderman"),
    ],
)
def test_signs_that_are_escaped_for_markdown_read_as_plain_ones(kind, line, reference):
    choices = ["one", "two"] if kind == "choice" else None
    escaped = re.sub(r"([-+*^._~])", r"\\\1", line)
    plain = grade(kind, f"FINAL: {line}", reference, choices)
    assert plain.correct
    assert grade(kind, f"FINAL: {escaped}", reference, choices).answer == plain.answer


def test_the_place_of_an_answer_counts_the_backslashes_before_it():
    reply = r"FINAL: \*\*St\. Louis\*\*\. Reason: the arch."
    assert reply[slice(*grade("text", reply, "St. Louis").value_span)] == r"St\. Louis"


def test_a_reference_may_have_the_same_escapes_as_the_reply():
    assert grade("text", r"FINAL: \_\_init\_\_ or a\_b", r"\_\_init\_\_ or a\_b").correct


def test_factors_may_be_escaped_for_markdown():
    reply = "MULTIPLY: 2 * 10**3\nMULTIPLY: 5".replace("*", r"\*")
    assert grade("estimate", reply, "1e4", reader="logcalc").log10 == pytest.approx(4)


def test_a_program_keeps_its_backslashes():
    program = 'def is_star(text):\n    return re.fullmatch(r"\\*", text)'
    assert r"\*" in grade("code", f"```python\n{program}\n```", NO_REFERENCE).answer


def test_a_matrix_row_may_start_with_a_minus():
    assert grade("math", r"FINAL: \begin{pmatrix}1\\-2\end{pmatrix}", r"\begin{pmatrix} 1 \\ -2 \end{pmatrix}").correct
