"""Hidden tests, visible tests and the vote on outputs, all run in the real sandbox."""

import json
import shutil

import pytest
from support import require

from steinerscale.errors import SteinerscaleError
from steinerscale.regrading import grade_stored
from steinerscale.scoring.base import Case
from steinerscale.scoring.code import HiddenTests, Outputs, VisibleTests
from steinerscale.scoring.visible_tests import visible_tests
from steinerscale.tasks import load_task
from steinerscale.tasks.spec import TaskSpec

STUB = 'def twice(x):\n    """Double it.\n    >>> twice(2)\n    4\n    >>> twice(0)\n    0\n    """'
RIGHT, SQUARE = "def twice(x):\n    return 2 * x", "def twice(x):\n    return x * x"


@pytest.fixture(autouse=True)
def bubblewrap():
    require(shutil.which("bwrap"), "bubblewrap is not installed")


def write_rows(folder, *rows, **keys):
    path = folder / "mine.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"path": str(path), "kind": "code", **keys}


def item_of(folder, columns=None, **row):
    return load_task(TaskSpec(**write_rows(folder, row, columns=columns))).items[0]


def scores(scorer, item, *replies):
    programs = [grade_stored(item, reply, "marked", "stop").answer for reply in replies]
    shown = item if scorer.role == "grader" else None
    cases = [Case(item.without_reference, program, program, {}, shown) for program in programs]
    results = dict(scorer.score(cases))
    return [results[case].value for case in cases]


def test_every_canonical_solution_passes_and_no_empty_one(shared):
    items = load_task(TaskSpec(name="humaneval")).items
    HiddenTests().check(items)  # It runs both.
    assert len(items) == 164
    assert sum(bool(visible_tests(item.question)) for item in items) == 155
    solved = {
        Case(
            item.without_reference, "", grade_stored(item, item.metadata["solution"], "marked", "stop").answer, {}
        ): item
        for item in items
        if visible_tests(item.question)
    }
    contradicted = {solved[case].id for case, score in VisibleTests().score(solved) if score.value < 1}
    assert contradicted == {f"HumanEval/{number}" for number in (47, 116, 130, 148)}  # Their examples are wrong.


@pytest.mark.parametrize(
    "tests",
    [
        "assert twice(3) == 6",
        ["assert twice(1) == 2", "assert twice(3) == 6"],
        "def check(candidate):\n    assert candidate(3) == 6",
        "def check(f):\n    assert f(3) == 6\n\nif __name__ == '__main__':\n    check(twice)",
        "from solution import twice\ndef test_zero():\n    assert twice(0) == 0\n"
        "def test_three():\n    assert twice(3) == 6",
        "import unittest\nclass Tests(unittest.TestCase):\n    def test_it(self):\n"
        "        self.assertEqual(twice(3), 6)\nif __name__ == '__main__':\n    unittest.main()",
    ],
)
def test_hidden_tests_are_run_in_each_usual_form(tmp_path, tests):
    item = item_of(tmp_path, prompt=STUB, test=tests)
    early_exit = f"{SQUARE}\nimport sys\nsys.exit(0)"
    assert scores(HiddenTests(), item, RIGHT, "    return x + x", SQUARE, early_exit) == [1, 1, 0, 0]


def test_the_prompts_imports_and_helpers_serve_the_program_and_the_tests(tmp_path):
    prompt = "import math\n\ndef encode(x):\n    return x + 1\n\ndef decode(x):\n    'Undo encode.'"
    item = item_of(tmp_path, prompt=prompt, test="def check(f):\n    assert f(encode(5)) == 5")
    with_own_check = "def check(x):\n    return x - 1\ndef decode(x):\n    return check(x)"
    replaces_helper = "def encode(x):\n    return x\ndef decode(x):\n    return x"
    assert scores(HiddenTests(), item, "return math.floor(x) - encode(0)", with_own_check, replaces_helper) == [1, 1, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"test": "assert twice(3) =="}, "must be valid Python"),
        ({"prompt": STUB.replace(" ", "\xa0"), "test": "assert twice(1)"}, "no-break spaces"),
        ({"test": "def verify():\n    assert twice(3) == 6"}, "pass without any program"),
        ({"test": "def test_it(x):\n    assert twice(x)"}, "would need pytest"),
        ({"test": "import no_such_package\nassert twice(1)"}, "No module named 'no_such_package'"),
        ({"test": "assert twice(3) == 6", "canonical_solution": SQUARE}, "fail on its own `solution`"),
        ({"prompt": "Double a number.", "test": "assert twice(3) == 6"}, "`twice`, .* its question never names"),
        ({"prompt": "Write twice.", "test": "def check(f):\n    assert f(1)"}, "in a column `entry_point`"),
        ({"test": "assert twice(1)", "visible_tests": "1 -> 2"}, "visible tests .* must be valid Python"),
    ],
)
def test_tests_that_could_only_give_wrong_scores_are_refused(tmp_path, row, message):
    with pytest.raises(SteinerscaleError, match=message):
        HiddenTests().check([item_of(tmp_path, **{"prompt": STUB} | row)])


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (">>> f([1, 2])\n    3", ["assert (f([1, 2])) == (3)"]),
        (">>> round(f(1), 2)  # about\n    -0.5", ["assert (round(f(1), 2)) == (-0.5)"]),
        (">>> f('a') == 'b'", ["assert (f('a')) == ('b')"]),
        ("f(1) ==> [1, 2]  # two\n    f(2) ➞ None", ["assert (f(1)) == ([1, 2])", "assert (f(2)) == (None)"]),
        ("f(')') should return 16.", ["assert (f(')')) == (16)"]),
        ("f(1, 4) => true", ["assert (f(1, 4)) == (True)"]),
        ("f(19) -> 19 - 5 - 6 = 8", ["assert (f(19)) == (8)"]),
        ("f(2) = 1 + n / 2", ["f(2)"]),
        ("Input: a = [1, 2], k = 3\n    Output: 2.5 # so", ["assert (f([1, 2], 3)) == (2.5)"]),
        ("For a = 'x', k = 1 the output should be 'y'.", ["assert (f('x', 1)) == ('y')"]),
        ("Write f() so that f(n) is f(n - 1) + 1, unlike self.f(2) or off(2) == 1.", []),
    ],
)
def test_examples_are_read_from_the_question(example, expected):
    assert list(visible_tests(f'def f(a, k):\n    """\n    {example}\n    """')) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Write a function `f(xs)`. For example, f([1]) should return [2].", ["assert (f([1])) == ([2])"]),
        ("Write a function named f, so that `f('a')` returns `'b'`.", ["assert (f('a')) == ('b')"]),
        ("Write the function f(n), where F(0) = 1 and f(3) is large.", []),
    ],
)
def test_examples_are_read_from_a_question_in_prose(question, expected):
    assert list(visible_tests(question)) == expected


def test_visible_tests_score_the_share_that_pass_whatever_the_hidden_ones_say(tmp_path):
    item = item_of(tmp_path, prompt=STUB, test="assert twice(3) == 6", canonical_solution=RIGHT)
    assert "twice(3)" not in item.question and "2 * x" not in item.question
    assert scores(VisibleTests(), item, RIGHT, SQUARE, "return 4", "return 1 / 0") == [1, 1, 0.5, 0]


@pytest.mark.parametrize(
    "shown",
    [
        ["assert twice(2) == 4", "assert abs(twice(1) - 2) < 0.1"],
        "def check(candidate):\n    assert candidate(2) == 4\n    assert candidate(1) == 2\ncheck(twice)",
    ],
)
def test_visible_tests_from_a_column_are_shown_and_name_the_function(tmp_path, shown):
    columns = {"question": "text", "visible_tests": "shown"}
    item = item_of(tmp_path, columns, text="Double a number.", test_list=["assert twice(3) == 6"], shown=shown)
    HiddenTests().check([item])
    assert "(2) == 4" in item.question
    assert scores(VisibleTests(), item, RIGHT, SQUARE) == [1, 0.5]
    right, same, square = scores(Outputs(), item, RIGHT, "def twice(x):\n    return x + x", SQUARE)
    assert right == same != square


def test_programs_vote_together_by_their_outputs(tmp_path):
    item = item_of(tmp_path, prompt=STUB, test="assert twice(3) == 6")
    programs = [RIGHT, "return x * 2.0", SQUARE, "return x", "return x + 0", "return [x]", "return (x,)", "return y"]
    keys = scores(Outputs(), item, *programs)
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 3, 5, 6, 7]
    assert keys[-1] == ""  # It gave no output, so it agrees with no other program that gave none.
    assert scores(Outputs(), item_of(tmp_path, prompt="def twice(x):", test="assert twice(3) == 6"), RIGHT) == [""]
