"""A user's own kind of answer: partial credit, regrading after an edit, new cells, and failures."""

import json
import shutil
from pathlib import Path

import pytest
from studies import DEFAULTS, run

from steinerscale import analyze, grade, import_file, read_logs
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.plugins import ANSWER_KINDS, Question, load_plugins, unload_plugins
from steinerscale.regrading import regrade

EXAMPLE = Path(__file__).parents[2] / "examples/partial_credit"
JACCARD = "return len(given & wanted) / len(given | wanted)"
GENERATIONS = 8 * (1 + 3) * 2


@pytest.fixture
def folder(tmp_path):
    yield shutil.copytree(EXAMPLE, tmp_path / "study")
    unload_plugins()


def run_names(folder, *other_tasks, **keys):
    tasks = [{"path": "planets.csv", "kind": "names"}, *other_tasks]
    return run(folder, plugins=["names.py"], tasks=tasks, **keys)


def edit(folder, old, new):
    text = (folder / "names.py").read_text()
    assert old in text
    (folder / "names.py").write_text(text.replace(old, new))


def shares_named(rows):
    """The simulated replies name only right planets, or Pluto, so this is their Jaccard index."""
    return [
        0 if answer == "pluto" else (answer.count(",") + 1) / (reference.count(",") + 1)
        for answer, reference in zip(rows["answer"], rows["reference"], strict=True)
    ]


def test_the_example_logs_partial_credit_which_is_read_without_the_plugin(folder):
    assert run_names(folder) == GENERATIONS
    graded = grade("names", "**FINAL: Venus and Mars.** Reason: hot, dry", "Mercury, Venus")
    assert (graded.answer, graded.correct, graded.credit) == ("mars, venus", False, pytest.approx(1 / 3))
    assert grade("names", "FINAL: no idea at all", "Venus").answer is None
    unload_plugins()
    rows = read_logs(folder / "logs")
    assert rows["credit"].tolist() == pytest.approx(shares_named(rows))
    assert rows["credit"].between(0, 1, inclusive="neither").any()
    assert rows["correct"].tolist() == (rows["credit"] == 1).tolist()
    assert regrade(folder / "logs").graded == 0
    scaling = analyze(folder / "logs")["scaling"]
    accuracy = scaling.query("metric == 'accuracy' and round == 1 and n == 3 and source == 'observed'")["value"]
    assert accuracy.tolist() == pytest.approx([rows.query("round == 1 and team_size == 3")["credit"].mean()])


@pytest.mark.parametrize("by", ["run", "regrade"])
def test_an_edited_grader_is_noticed_and_generates_nothing(folder, by):
    run_names(folder)
    edit(folder, JACCARD, JACCARD + " / 2")
    if by == "run":
        assert run_names(folder) == 0
    else:
        load_plugins([str(folder / "names.py")])
        assert regrade(folder / "logs").graded == GENERATIONS
    unload_plugins()
    rows = read_logs(folder / "logs")
    assert (2 * rows["credit"]).tolist() == pytest.approx(shares_named(rows)) and not rows["correct"].any()


@pytest.mark.parametrize(
    ("old", "new", "enforced", "generated"),
    [
        ("separated by commas", "in order", False, GENERATIONS),
        ("{0,9}", "{0,5}", True, GENERATIONS),
        ("{0,9}", "{0,5}", False, 0),
    ],
)
def test_a_change_to_what_is_asked_makes_a_new_cell(folder, old, new, enforced, generated):
    run_names(folder, enforce_format=enforced)
    edit(folder, old, new)
    assert run_names(folder, enforce_format=enforced) == generated


def test_adding_a_kind_to_a_study_keeps_its_replies(folder):
    run(folder)
    assert run_names(folder, *DEFAULTS["tasks"]) == GENERATIONS


@pytest.mark.parametrize(
    ("fault", "cause"), [("1 / (len(wanted) - 4) ** 2 / 9", "ZeroDivisionError"), ("len(wanted) / 3", "from 0 to 1")]
)
def test_a_failing_grader_is_named_and_loses_no_replies(folder, fault, cause):
    edit(folder, JACCARD, f"return {fault}")
    with pytest.raises(PluginError, match=rf"names.*item (rocky|rings).*{cause}.*replies are safe"):
        run_names(folder)
    with pytest.raises(SteinerscaleError, match="regrade"):
        read_logs(folder / "logs")  # The failures must not pass for unparsed replies.
    unload_plugins()
    with pytest.raises(SteinerscaleError, match="--plugin"):
        regrade(folder / "logs")
    edit(folder, f"return {fault}", JACCARD)
    assert run_names(folder) == 0
    rows = read_logs(folder / "logs")
    assert len(rows) == GENERATIONS and rows["credit"].tolist() == pytest.approx(shares_named(rows))


POINTS = """
import json, re
from steinerscale.plugins import ANSWER_KINDS

@ANSWER_KINDS.register
class Points:
    name, instruction, multiline = "points", "up to three answers, one a line", True

    def read(self, text, question):
        return json.dumps(sorted(set(re.findall("[a-z]+", text))))

    def score(self, answer, reference):
        clusters, given = json.loads(reference), set(json.loads(answer))
        return sum(int(each["points"]) for each in clusters if given & set(each["aliases"])) / 10
"""


def test_a_kind_can_take_several_lines_and_a_structured_reference(folder):
    (folder / "points.py").write_text(POINTS)
    clusters = [{"aliases": ["dog", "hound"], "points": "6"}, {"aliases": ["cat"], "points": "3"}]
    (folder / "pets.jsonl").write_text(json.dumps({"question": "Name a pet.", "reference": clusters}))
    run(folder, plugins=["points.py"], tasks=[{"path": "pets.jsonl", "kind": "points"}])
    assert json.loads(read_logs(folder / "logs")["reference"].iloc[0]) == clusters
    reply = "FINAL:\n1. hound\n2. dog\n3. yak\nReason: no cat"
    assert grade("points", reply, clusters, answer_first=True).credit == 0.6
    assert grade("points", "FINAL: cat\ndog", clusters, answer_first=True).credit == 0.9
    assert grade("points", "FINAL: cat\ndog", clusters, truncated=True).reason == "cut off"


def test_a_plugin_can_build_on_a_built_in_kind():
    number = ANSWER_KINDS["number"]
    assert [number.read(text, Question()) for text in ("$1,200.50", "many")] == ["1200.5", None]
    assert [number.score("0.5", reference) for reference in ("1/2", "2")] == [1, 0]


def test_a_copy_of_a_built_in_kind_grades_as_the_original_does(folder):
    (folder / "copy_of_number.py").write_text(
        "from steinerscale.plugins import ANSWER_KINDS, AnswerKind\n"
        "@ANSWER_KINDS.register\n"
        "class Amount(AnswerKind):\n"
        "    name, instruction, in_digits, whole_reference = 'amount', 'a number', True, False\n"
        "    reader, rubric = ANSWER_KINDS['number'].reader, ANSWER_KINDS['number'].rubric\n"
    )
    load_plugins([str(folder / "copy_of_number.py")])
    for reply in ("3 + 4 = 7\nSo she has 7 hens.", "FINAL: 7 or 8", "FINAL: 3 + 5 = 8"):
        assert grade("amount", reply, ["7", "9"]) == grade("number", reply, ["7", "9"])


def test_a_kind_that_cannot_score_is_refused(folder):
    edit(folder, "def score(", "def credit(")
    with pytest.raises(PluginError, match="'names' needs a method `score`"):
        run_names(folder)


def test_an_unknown_task_type_is_refused_before_anything_is_generated(folder):
    edit(folder, 'name = "names"', 'name, task_type = "names", "disjunktive"')
    with pytest.raises(SteinerscaleError, match="Did you mean 'disjunctive'"):
        run_names(folder)
    assert not (folder / "logs/generations").exists()


def test_an_import_after_an_edit_leaves_one_grader(folder):
    replies, plugins = folder / "replies.csv", [folder / "names.py"]
    replies.write_text('item,reference,response\n1,"Mars, Venus",FINAL: Mars\n')
    import_file(replies, kind="names", out=folder / "logs", model="first", plugins=plugins)
    edit(folder, JACCARD, JACCARD + " / 2")
    import_file(replies, kind="names", out=folder / "logs", model="second", plugins=plugins)
    assert read_logs(folder / "logs")["credit"].tolist() == [0.25, 0.25]
