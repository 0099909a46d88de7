"""Reading a program from a reply, as models write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import grade
from steinerscale.grading.kinds.code import NO_PROGRAM, as_asked, given_code, parse
from steinerscale.regrading import grade_stored

STUB = '''from typing import List


def double(x):
    return 2 * x


def total(xs: List[int]) -> int:
    """Add up the doubles.
    >>> total([1, 2])
    6
    """'''
ITEM = as_asked(Item("one", "code", STUB, "assert total([1]) == 2"))
BODY = "    result = sum(map(double, xs))\n    return result"
WHOLE = f"def total(xs: List[int]) -> int:\n{BODY}"
WRONG = "def total(xs):\n    return 0"


def block(code, language="python"):
    return f"```{language}\n{code}\n```"


def read(reply, finish_reason="stop", item=ITEM):
    return grade_stored(item, reply, "opening", finish_reason)


@pytest.mark.parametrize(
    "reply",
    [
        WHOLE,
        block(WHOLE),
        block(WHOLE, ""),
        block(WHOLE).replace("\n", "\r\n"),
        f"FINAL: {block(WHOLE)}\nReason: it adds.",
        f"```python\n{WHOLE}```\nThat is all.",
        f"```python\n{WHOLE}",
        f"{WHOLE}\n```\nThis function adds them.",
        f"Here's the function:\n\n{WHOLE}\n\nIt adds them up.\nOutput: 6\nanswer = first + second",
        "1. Write it:\n\n" + "\n".join(f"   {line}" for line in block(WHOLE).split("\n")),
        f"<think>Perhaps\n{block(WRONG)}\n</think>\n{block(WHOLE)}",
        f"You gave me\n{block(STUB.rpartition(chr(10) * 3)[2])}\nSo:\n{block(WHOLE)}\n{block('pip install x', 'bash')}",
        block(f"{WHOLE}\n\n# Example\nprint(total([1]))\nassert total([]) == 1\nn = total([2])\nm = n + 1"),
        block(f"{WHOLE}\n\nif __name__ == '__main__':\n    import doctest\n    doctest.testmod()"),
        block(f"import pytest\n{WHOLE}\n\ndef test_total():\n    assert total([]) == 1\n\ntest_total()"),
        block(f"{WHOLE}\nxs = list(map(int, input().split()))"),
        block(WHOLE) + "\nUse it so:\n" + block("from mine import total\nxs = [1]\nprint(total(xs))") + block("6"),
        BODY,
        BODY.strip(),
        block(BODY),
        block(BODY.replace("    ", "")),
        f"Here is the body:\n\n{BODY}\n\nIt adds them up.",
        f"{BODY}\n\nprint(total([1]))",
    ],
)
def test_the_program_is_found_and_its_examples_are_left_out(reply):
    graded = read(reply)
    assert graded.answer == WHOLE
    assert read(reply[slice(*graded.span)]).answer == WHOLE


@pytest.mark.parametrize(
    "program",
    [
        f"import sys\nsys.setrecursionlimit(5000)\n{WHOLE}",
        f"from functools import cache\n@cache\ndef helper(x):\n    return x\n{WHOLE}",
        f"{WHOLE}\nTABLE = {{}}\nfor n in range(3):\n    TABLE[n] = double(n)",
        f"def fill():\n    pass\nfill()\n{WHOLE}\ntotal = staticmethod(total)",
        "total = lambda xs: 2 * sum(xs)",
        'def total(xs):\n    """As in\n    ```python\n    total([])\n    ```\n    """\n    return """\nprose\n"""',
        f"import sys\n{WHOLE}\nsys.exit(0)",
    ],
)
@pytest.mark.parametrize("wrap", [block, "Sure, here it is.\n{}\nAny questions?".format])
def test_what_a_program_needs_is_kept(program, wrap):
    assert read(wrap(program)).answer == program


def test_several_blocks_are_one_program_and_the_last_definition_counts():
    helper = "def helper():\n    return 1"
    reply = f"{block('import math')}\nFirst:\n{block(WRONG)}\nA helper:\n{block(helper)}\nMended:\n{block(WHOLE)}"
    assert read(reply).answer == f"import math\n{WRONG}\n{helper}\n{WHOLE}"


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot do that.",
        block(STUB),
        block("def total(xs):\n    n = 0\n    return n +"),
        block("def add_up(xs):\n    return 2 * sum(xs)"),
        block("function total(xs) {\n    return 0;\n}", "js"),
        "def total(xs):\n    return " + "(" * 5000,
    ],
)
def test_a_reply_without_the_function_is_unparsed(reply):
    assert (read(reply).answer, read(reply).reason) == (None, NO_PROGRAM)


def test_a_function_that_the_limit_cut_is_not_taken_for_whole():
    assert read("```python\ndef total(xs):\n    if not xs:\n        return 0", "length").reason == "cut off"
    assert read(BODY, "length").reason == "cut off"
    for rest in ("\n```\nThis function ad", "\n\n# Exam", "\n\nprint(total([1,", f"\n```\nOr:\n```python\n{WRONG}"):
        assert read(f"```python\n{WHOLE}{rest}", "length").answer == WHOLE


@pytest.mark.parametrize(
    "question",
    ["def total(xs):", "def total(xs):\n  raise NotImplementedError", f"Finish it.\n{block('def total(xs):')}"],
)
def test_a_body_continues_any_unfinished_function(question):
    item = as_asked(Item("one", "code", question, "assert total([])"))
    assert read("    return 1", item=item).answer == "def total(xs):\n    return 1"


def test_a_question_in_prose_takes_any_definition():
    item = as_asked(Item("one", "code", "Write test_even(n), which tests n.", "assert test_even(2)"))
    program = "def test_even(n):\n    return n % 2 == 0"
    assert item.question == "Write test_even(n), which tests n."
    assert read(block(f"{program}\nresult = test_even('')"), item=item).answer == program


def test_the_questions_code_is_told_apart():
    code = given_code(ITEM.question)
    assert (code.unfinished, code.helpers) == (("total",), ("double",))
    assert code.source.startswith("from typing import List\n")


def test_grade_does_not_call_a_program_wrong_without_running_it():
    with pytest.raises(SteinerscaleError, match="steinerscale score"):
        grade("code", WHOLE, ITEM.reference, question=STUB)


PIECES = [
    "```",
    "```python",
    "\n",
    "\r\n",
    "\r",
    "    ",
    "def total(xs):",
    "return 1",
    '"""',
    "é; x=1",
    "\\",
    "@",
    "\0",
]


@given(st.lists(st.sampled_from([*PIECES, WHOLE, "\f", "\ud800"]), max_size=14).map("".join), st.booleans())
def test_any_text_gives_valid_python_or_nothing(reply, cut):
    answer = read(reply, "length" if cut else "stop").answer
    assert answer is None or parse(answer)
