"""Files that could be taken for something else, and files with a few bad rows. All rows are made up."""

import csv
import json
import re

import pytest

import steinerscale
from steinerscale import SteinerscaleError, grade
from steinerscale.tasks import TaskSpec, load_task

STORIES = [
    ("A baker has 12 rolls and sells 5 of them.", "How many rolls are left?", 7, "12 - 5 = 7"),
    ("Each of 3 ponds holds 8 newts.", "How many newts are there?", 24, "3 * 8 = 24"),
    ("Ida walks 9 km on Monday and 4 km on Friday.", "How far does Ida walk?", 13, "9 + 4 = 13"),
    ("Six friends share 42 plums and 2 pears.", "How many plums does each get?", 7, "42 / 6 = 7"),
]
WHOLE = [{"question": f"{body} {question}", "answer": answer} for body, question, answer, _ in STORIES]


@pytest.fixture
def write(tmp_path):
    def write(content, name="mine.csv"):
        if not isinstance(content, str):
            content, name = "".join(json.dumps(row) + "\n" for row in content), "mine.jsonl"
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    return lambda content, kind="number", **keys: load_task(TaskSpec(path=write(content), kind=kind, **keys))


@pytest.fixture
def plan(tmp_path):
    def plan(task, **keys):
        study = {"tasks": [task], "models": ["m"], "team_sizes": [1], "rounds": 1, "engine": "simulated", **keys}
        return steinerscale.plan(study, tmp_path / "logs")

    return plan


def in_two_columns(name):
    return [
        {
            "ID": at,
            name: body,
            "Question": question,
            "Equation": f"( {working[:-4]} )",
            "Answer": answer,
            "Type": "Sums",
        }
        for at, (body, question, answer, working) in enumerate(STORIES)
    ]


@pytest.mark.parametrize("name", ["Body", "setup", "Angaben", "source_text"])
def test_an_unused_part_of_the_question_stops_the_study_until_it_is_explained(write, load, plan, name):
    rows = in_two_columns(name)
    task = {"path": write(rows), "kind": "number"}
    with pytest.raises(SteinerscaleError, match=rf"(?s)'{name}' of mine .*context: {name}}}.*ignore_columns: \[{name}"):
        plan(task)
    assert plan(task | {"ignore_columns": name}).planned == plan(task | {"columns": {"context": name}}).planned == 4
    assert load(rows, ignore_columns=name).items == load(rows).items
    for columns in ({"context": name}, {"question": [name, "Question"]}):
        assert load(rows, columns=columns).items[0].question == "\n\n".join(STORIES[0][:2])


@pytest.mark.parametrize("name", ["hypothesis", "claim"])
def test_a_short_statement_to_be_judged_stops_the_study(write, plan, name):
    pairs = [("A man sleeps on the couch.", "Somebody is wide awake."), ("A dog runs by.", "An animal is moving.")]
    rows = [{"premise": given, name: judged, "question": "Is it so?", "answer": "no"} for given, judged in pairs]
    with pytest.raises(SteinerscaleError, match=f"'{name}' of mine looks like a part"):
        plan({"path": write(rows), "kind": "text"})


def test_examples_are_held_to_the_same_rule(write, plan):
    path = write(in_two_columns("Body"))
    with pytest.raises(SteinerscaleError, match=r"'Body' of .*mine\.jsonl"):
        plan("sample_arithmetic", examples=path)
    assert plan("sample_arithmetic", examples={"path": path, "ignore_columns": "Body"}).planned == 40


def test_a_column_that_a_prompt_reads_is_used(write, plan):
    prompt = write("{{ columns.Body }} {{ question }} End on FINAL: and the number.", "own.txt")
    assert plan({"path": write(in_two_columns("Body")), "kind": "number"}, prompt=prompt).planned == 4


@pytest.mark.parametrize(
    ("name", "cells", "questions"),
    [
        ("source", ["dog", "cat", "owl"], ["Translate into French."] * 3),
        ("title", ["Emma", "Ulysses", "Beloved"], ["Who wrote the title?", "Name this title's author.", "Whose?"]),
        (
            "vignette",
            ["The lake froze in one night.", "Our ferry sank near the pier.", "Smoke rose from a barn."],
            ["What froze?", "What did the ferry do?", "Where was smoke?"],
        ),
        (
            "材料",
            ["小明昨天去了北京看朋友", "小红今天买了三个苹果", "老师明天要去上海开会"],
            ["小明在哪", "小红买啥", "老师去哪"],
        ),
        ("grid", [[["day", "rain"], ["Mon", "3"], [str(n), "sun"]] for n in range(3)], ["Wet?", "Dry?", "Most?"]),
        ("figure", ["img/1.png", "img/2.png", "img/3.png"], ["What is it?", "Which colour?", "How old?"]),
    ],
)
def test_parts_are_found_by_their_content(load, name, cells, questions):
    rows = [
        {"question": q, name: cell, "answer": a}
        for q, cell, a in zip(questions, cells, ["x1", "x2", "x3"], strict=True)
    ]
    assert list(load(rows, "text").likely_parts) == [name]


def test_a_part_may_be_a_table(load):
    rows = [{"intro": ["Rain."], "grid": [["day", "mm"], ["Mon", 3]], "question": "How much?", "answer": 3}]
    (item,) = load(rows, columns={"context": ["intro", "grid"]}).items
    assert item.question.split("\n\n") == ["Rain.", "day | mm", "Mon | 3", "How much?"]


def test_options_are_not_dropped_under_another_kind(load):
    rows = [{"question": "Which is a fish?", "options": ["cod", "cow"], "answer": "A"}]
    assert "kind: choice" in load(rows, "text").likely_parts["options"]


def test_ordinary_further_columns_stop_nothing(load):
    rows = [
        row
        | {
            "solution": f"We start from this: {body}",
            "Rechenweg": f"Man rechnet hier einfach {working}",
            "source": f"The regional schools' contest of 201{at}, second round",
            "level": f"Level {at}",
            "url": f"https://example.org/wiki/index.php?title=Problem_{at}",
            "domain": ["Mathematics -> Arithmetic -> Word problems -> One step"],
            "prompt": f"Think it through.\nQ: {row['question']}\nA:",
            "auf_deutsch": f"Es geht um {' und '.join(re.findall('[0-9]+', body))} Dinge. Wie viele sind es?",
            "checked": "twice, by two people",
            "passage": body + " It is a long way to the shop.",
        }
        for at, (row, (body, _, _, working)) in enumerate(zip(WHOLE, STORIES, strict=True))
    ]
    assert load(rows, columns={"context": None}).likely_parts == {}


def right_answers(item):
    return [
        text for text in ("2", "a", "[1, 2]", '["a", "b"]') if grade("text", f"FINAL: {text}", item.reference).correct
    ]


@pytest.mark.parametrize("references", [["[1, 2]", '["a", "b"]'], [[1, 2], ["a", "b"]]])
def test_a_list_that_could_be_one_answer_or_several_must_be_explained(load, references):
    rows = [{"question": f"What does f({at}) return?", "answer": cell} for at, cell in enumerate(references)]
    with pytest.raises(SteinerscaleError, match=r"line 1: the reference \[1, 2\] could be one .*`list_reference`"):
        load(rows, "text")
    assert list(map(right_answers, load(rows, "text", list_reference="any").items)) == [["2"], ["a"]]
    assert list(map(right_answers, load(rows, "text", list_reference="whole").items)) == [["[1, 2]"], ['["a", "b"]']]


def test_quoted_numbers_are_accepted_answers_and_a_lone_typed_list_is_one(load):
    assert right_answers(load([{"question": "q", "answer": ["1", "2"]}], "text").items[0]) == ["2"]
    task = load([{"question": "q", "answer": "[1, 2]"}], "text")
    assert right_answers(task.items[0]) == ["[1, 2]"] and "one answer, brackets and all" in task.notes[0]


def shuffled(load, options, question="Which?"):
    rows = [{"question": f"{question} {'!' * n}", "choices": options, "answer": "C"} for n in range(8)]
    return {item.choices for item in load(rows, "choice", shuffle_choices=1).items}


@pytest.mark.parametrize(
    "option",
    [
        *("Both A and B", "A and B", "neither (a) nor (b).", "a, b", "Only B", "Options 1 and 2", "(i) and (ii)"),
        *("Sowohl A als auch B", "A和B", "The first two", "Both of the above", "All of the above"),
        "The same as in option A, but slower",
    ],
)
def test_options_that_name_others_keep_their_order(load, option):
    assert shuffled(load, ["two", "four", option, "seven"]) == {("two", "four", option, "seven")}


@pytest.mark.parametrize("option", ["B", "A cat", "Vitamin A", "1 and 2", "2 only", "A ⊃ B", "None of these"])
def test_options_that_only_look_like_it_are_shuffled(load, option):
    assert len(shuffled(load, ["two", "four", option, "seven"])) > 1


def test_shuffling_respects_the_question_and_what_is_above(load):
    assert len(shuffled(load, list("ABCD"), "Which? (A) two (B) four (C) six (D) seven")) == 1
    assert len(shuffled(load, ["I", "II", "Both I and II", "III"], "I. It rains. II. It snows. Which hold?")) > 1
    orders = shuffled(load, ["two", "four", "All of the above", "None of the above"])
    assert len(orders) == 2 and {order[2:] for order in orders} == {("All of the above", "None of the above")}


@pytest.mark.parametrize(
    ("choices", "answer"),
    [
        *(
            ([style.format(label, text) for label, text in zip(labels, ["red", "21", "blue"], strict=True)], "B")
            for style, labels in [
                ("{}) {}", "ABC"),
                ("({}){}", "abc"),
                ("{}.{}", "ABC"),
                ("{}: {}", "ABC"),
                ("{}. {}", "123"),
            ]
        ),
        (["A)A)red", "B)B)21", "C)C)blue"], "B) 21"),
        ("a ) red , b ) 21 , c ) blue", "b"),
        ("A. red\nB. 21\nC. blue", "B"),
    ],
)
def test_options_lose_their_own_labels(load, choices, answer):
    (item,) = load([{"question": "q", "choices": choices, "answer": answer}], "choice").items
    assert (item.choices, item.reference) == (("red", "21", "blue"), "B")


@pytest.mark.parametrize(
    "choices",
    [
        *(["1.5", "2.5"], ["A.D. 79", "B.C. 44"], ["1: 2", "2: 3"], ["(1) and (2)", "(2) and (3)"], ["A - B", "B - C"]),
        *(["B. Franklin", "A. Lincoln"], ["A) red", "blue"], ["1) red", "2) blue", "3) both 1 and 2"]),
    ],
)
def test_what_is_no_label_stays(load, choices):
    assert load([{"question": "q", "choices": choices, "answer": "A"}], "choice").items[0].choices == tuple(choices)


PEOPLE = ["A. Lincoln", "B. Franklin", "C. Darwin"]
SPECIES = ["A. thaliana", "B. subtilis", "C. elegans"]


def with_options(*by_row):
    return [{"question": f"Which {row}?", "choices": options, "answer": "B"} for row, options in enumerate(by_row)]


@pytest.mark.parametrize("options", [PEOPLE, SPECIES, ["A. A. Milne", "B. F. Skinner"]])
@pytest.mark.parametrize(
    "form", [list, "|".join, lambda options: [f"{a}) {b}" for a, b in zip("ABC", options, strict=False)]]
)
@pytest.mark.parametrize("other_rows", [0, 3])
def test_initials_are_no_labels(load, options, form, other_rows):
    task = load(with_options(form(options), *[form(["red", "blue"])] * other_rows), "choice", shuffle_choices=1)
    assert (task.items[0].choices, task.items[0].reference) == (tuple(options), "B")
    assert "may be initials: 1, such as line 1" in task.notes[0]


def test_initials_stay_in_a_cell_that_they_alone_divide(load):
    assert load(with_options(", ".join(PEOPLE), "red|blue"), "choice").items[0].choices == tuple(PEOPLE)


def test_letters_with_full_stops_are_labels_where_most_rows_have_them(load):
    rows = with_options(["A. Paris", "B. Rome"], "A. Yes B. No", ["A. A. Lincoln", "B. B. Franklin"], ["red", "blue"])
    assert [item.choices for item in load(rows, "choice").items] == [
        ("Paris", "Rome"),
        ("Yes", "No"),
        ("A. Lincoln", "B. Franklin"),
        ("red", "blue"),
    ]


def test_a_list_tasks_reference_is_whole_whether_or_not_the_study_says_so(load):
    rows = [{"question": "Name a pet.", "answer": ["dog", "cat"]}]
    (item,) = load(rows, "list", list_reference="whole").items
    assert grade("list", "FINAL: dog", item.reference).credit == 0.5


def test_labels_out_of_order_are_refused(load):
    with pytest.raises(SteinerscaleError, match="line 1: 'choices' has its own labels out of order"):
        load([{"question": "q", "choices": ["B) red", "A) blue"], "answer": "A"}], "choice")


SUMS = "id,question,answer\n1,What is 1 + 1?,2\n2,What is 2 + 3?,5\n3,What is 4 + 4?,8\n"


@pytest.mark.parametrize(
    "row", [",Total,15", "Grand total:,,15", ",Average,5", ",TOTAL (3 rows),", ",Yhteensä,15", ",,15"]
)
def test_a_row_of_totals_is_no_question(load, row):
    task = load(f"{SUMS}{row}\n")
    assert task.items == load(SUMS).items and "totals on line 5" in task.notes[0]


def test_questions_that_resemble_totals_stay(load):
    assert len(load(f"{SUMS}4,Average human height,1.7\n5,Total of 7 and 8?,16.7\n").items) == 5
    assert len(load("question,answer\nAlien,1979\nJaws,1975\nTotal Recall,1990\n").items) == 3


def test_damaged_rows_are_named_at_once_with_a_way_to_leave_them_out(write):
    lines = [json.dumps({"id": f"p{n}", "question": f"What is {n} + 0?", "answer": n}) for n in range(12)]
    lines[0] = lines[0][:25]
    lines[2] = lines[2].replace(": 2}", ': ""}')
    lines[4] = lines[4].replace(": 4}", ': "many"}')
    lines[10] = lines[10].replace("p10", "p9")
    spec = TaskSpec(path=write("\n".join(lines), "mine.jsonl"), kind="number")
    with pytest.raises(SteinerscaleError) as refusal:
        load_task(spec)
    assert re.findall(r"\n  line (\d+):", str(refusal.value)) == ["1", "3", "5", "11"]
    entries = re.search(r"leave_out: \[(.*)\]", str(refusal.value))[1].split(", ")
    assert sorted(entries) == ["line 1", "line 11", "p2", "p4"]
    task = load_task(spec.model_copy(update={"leave_out": entries}))
    assert (task.left_out, [item.reference for item in task.items]) == (4, ["1", "3", "5", "6", "7", "8", "9", "11"])


def test_the_report_counts_what_is_left_out_and_nothing_is_generated_twice(write, tmp_path):
    task = {"path": write(SUMS), "kind": "number"}
    study = {"models": ["m"], "team_sizes": [2], "rounds": 1, "engine": "simulated"}
    assert steinerscale.run(study | {"tasks": [task]}, tmp_path / "logs").generated == 6
    write(SUMS + "4,What is lost?,\n")
    assert steinerscale.run(study | {"tasks": [task | {"leave_out": [4, "line 2"]}]}, tmp_path / "logs").generated == 0
    report = steinerscale.report(tmp_path / "logs", tmp_path / "results", draws=100)
    assert report.tables["cells"]["items"].tolist() == [2]
    for text in (report.text, (tmp_path / "results/report.html").read_text()):
        assert "leaves out 2 questions" in " ".join(text.split())


def test_any_item_can_be_left_out_but_not_one_that_is_not_there(load):
    assert len(load(SUMS + "4,One, two?,3\n", leave_out=["line 5", "2"]).items) == 2
    first, *rest = load(WHOLE).items
    assert list(load(WHOLE, leave_out=first.id).items) == rest
    first, *rest = load_task(TaskSpec(name="sample_fermi")).items
    assert list(load_task(TaskSpec(name="sample_fermi", leave_out=first.id)).items) == rest
    with pytest.raises(SteinerscaleError, match="`leave_out` names '9', which is no row of mine"):
        load(SUMS, leave_out="9")


@pytest.mark.parametrize("header", ["", "question\tanswer\n", "sep=\t\n"])
def test_columns_by_position(load, header):
    content = "".join(f"Well, {row['question']}\t{row['answer']}\n" for row in WHOLE)
    items = load(header + content, columns={"question": "1", "reference": "2"}).items
    assert [(item.question, item.reference) for item in items] == [
        tuple(row.split("\t")) for row in content.splitlines()
    ]
    with pytest.raises(SteinerscaleError, match="If the file has no header, give each field its column's number"):
        load(content)


def test_options_by_position(tmp_path, plan, load):
    with (tmp_path / "bare.csv").open("w") as file:
        csv.writer(file).writerows([["Two, halved?", 1, 2, 3, "A"], ["A prime?", 4, 6, 7, "C"]])
    columns = {"question": 1, "choices": [2, 3, 4], "reference": 5}
    assert plan({"path": tmp_path / "bare.csv", "kind": "choice", "columns": columns}).planned == 2
    columns = {"question": "1", "a": "2", "b": "3", "c": "4", "reference": "5"}
    items = load_task(TaskSpec(path=tmp_path / "bare.csv", kind="choice", columns=columns)).items
    assert [(item.choices, item.reference) for item in items] == [(("1", "2", "3"), "A"), (("4", "6", "7"), "C")]


def test_the_header_that_pandas_numbers_from_zero_is_a_header(load):
    (item,) = load("0,1,2\nWhat is 1 + 1?,2,3\n", columns={"question": "0", "reference": "1"}).items
    assert (item.question, item.reference) == ("What is 1 + 1?", "2")


def test_a_right_option_among_listed_columns_is_shuffled(load):
    rows = [{"question": f"Which {n}?", "right": "yes", "w1": "no", "w2": "maybe"} for n in range(20)]
    items = load(rows, "choice", columns={"choices": ["right", "w1", "w2"], "reference": "right"}).items
    assert {item.choices["ABC".index(item.reference)] for item in items} == {"yes"}
    assert {item.reference for item in items} == set("ABC")
