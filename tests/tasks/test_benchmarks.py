"""The built-in tasks, against the publishers' files and the counts that they publish."""

import csv
import json
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steinerscale.errors import SteinerscaleError
from steinerscale.grading import grade, grade_answer
from steinerscale.tasks import TaskSpec, load_task
from steinerscale.tasks.benchmarks import BENCHMARKS, HARD_SUBJECTS
from steinerscale.tasks.sources import packaged_data

HUB_FILE = "test-00000-of-00001.parquet"


def load(name, **settings):
    return load_task(TaskSpec(name=name, **settings))


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path, offline):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def data(shared):
    return shared / "data"


@pytest.fixture
def elsewhere(data, monkeypatch, tmp_path):
    """Switch to an empty data folder, and return the path of a file in it."""

    def switch(name):
        monkeypatch.setenv("STEINERSCALE_DATA", str(tmp_path))
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return tmp_path / name

    return switch


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("name", "subset", "count"),
    [
        ("gsm8k", None, 1319),
        ("gsm_hard", None, 1319),
        ("gsm_hard", "paper", 1017),
        ("math500", None, 500),
        ("arc", None, 1172),
        ("arc", "paper", 1165),
        ("mmlu_hard", None, 1124),
        ("realfp", None, 557),
        ("realfp", "paper", 529),
    ],
)
def test_published_sizes(data, name, subset, count):
    assert len({item.id for item in load(name, subset=subset).items}) == count


def test_every_alias_in_protoqa_earns_its_points(data):
    for item in load("protoqa").items:
        clusters = json.loads(item.reference)
        total = sum(each["points"] for each in clusters)
        for alias, points in ((alias, each["points"]) for each in clusters for alias in each["answers"]):
            assert grade("list", f"FINAL: {alias};", item.reference).credit == pytest.approx(points / total), alias


@pytest.mark.parametrize("name", [name for name, each in BENCHMARKS.items() if each.kind not in ("list", "code")])
def test_every_reference_is_correct_against_itself(data, name):
    def is_right(item):
        arguments = item.reference, item.choices, item.unit
        replies = [f"FINAL: {item.reference}", f"FINAL: {item.reference} {item.unit or ''}"]
        grades = [grade_answer(item.kind, item.reference, *arguments)]
        grades += [grade(item.kind, reply, *arguments) for reply in replies]
        return all(each.correct and abs(each.error or 0) < 1e-9 for each in grades)

    assert [(item.id, item.reference, item.unit) for item in load(name).items if not is_right(item)] == []


@pytest.mark.parametrize("name", ["gsm_hard", "arc", "realfp"])
def test_filters_and_limit_leave_items_unchanged(data, name):
    whole = {item.id: item for item in load(name).items}
    task = load(name, subset="paper", limit=50)
    assert task.name == name
    assert task.items == task.all_items[:50]
    assert all(whole[item.id] == item for item in task.all_items)


def test_gsm8k_steps_has_the_problems_whose_every_step_has_a_result(data):
    items, whole = load("gsm8k_steps").items, {item.id: item for item in load("gsm8k").items}
    assert Counter(len(item.steps) for item in items) == {2: 283, 3: 310, 4: 244, 5: 122, 6: 48, 7: 21, 8: 9}
    assert items[0].steps == (
        ("How many eggs does Janet sell?", "9"),
        ("How much does Janet make at the farmers' market?", "18"),
    )
    assert all((item.content, item.steps[-1].reference) == (whole[item.id].content, item.reference) for item in items)
    steps = [step for item in items for step in item.steps]
    assert all(grade_answer("number", f"{float(step.reference):.4f}", step.reference).correct for step in steps)
    assert len(load("gsm8k_steps", subset="distinct_steps").items) == 898


def test_gsm_references_are_plain_numbers(data):
    references = [item.reference for item in load("gsm8k").items]
    assert references[0] == "18"
    assert sum(int(reference) < 0 for reference in references) == 2
    hard = load("gsm_hard").items
    assert hard[0].reference == "-9867630"
    assert "385671" in {item.reference for item in hard}  # Published as 385670.9999999999.
    assert sum("." in item.reference for item in hard) == 302


def test_arc_digit_keys_become_letters(data):
    items = {item.id: item for item in load("arc").items}
    numbered = [row for row in json_lines(data / "arc/ARC-Challenge-Test.jsonl") if row["answerKey"].isdigit()]
    assert len(numbered) == 22
    assert all(items[row["id"]].reference == "ABCD"[int(row["answerKey"]) - 1] for row in numbered)


def test_arc_is_the_same_in_the_hubs_layout(data, elsewhere):
    expected = load("arc").items
    rows = [
        {
            "id": row["id"],
            "question": row["question"]["stem"],
            "choices": {key: [each[key] for each in row["question"]["choices"]] for key in ("text", "label")},
            "answerKey": row["answerKey"],
        }
        for row in json_lines(data / "arc/ARC-Challenge-Test.jsonl")
    ]
    pq.write_table(pa.Table.from_pylist(rows), elsewhere(f"arc/ARC-Challenge/{HUB_FILE}"))
    assert load("arc").items == expected


def test_gsm8k_is_the_same_in_the_hubs_layout(data, elsewhere):
    expected = load("gsm8k").items
    pq.write_table(pa.Table.from_pylist(json_lines(data / "gsm8k/test.jsonl")), elsewhere(f"gsm8k/main/{HUB_FILE}"))
    assert load("gsm8k").items == expected


@pytest.mark.parametrize("one_file", [True, False])
def test_mmlu_is_the_same_in_the_hubs_layouts(data, elsewhere, one_file):
    expected = load("mmlu_hard").items
    files = {}
    for subject in HARD_SUBJECTS:
        with (data / f"mmlu/{subject}_test.csv").open(newline="", encoding="utf-8") as file:
            files.setdefault("all" if one_file else subject, []).extend(
                {"question": row[0], "subject": subject, "choices": row[1:5], "answer": "ABCD".index(row[5])}
                for row in csv.reader(file)
            )
    for folder, rows in files.items():
        pq.write_table(pa.Table.from_pylist(rows), elsewhere(f"mmlu/{folder}/{HUB_FILE}"))
    assert load("mmlu_hard").items == expected
    assert len(load_task(TaskSpec(name="mmlu_hard")).files) == len(files)


def test_a_limit_on_mmlu_covers_every_subject(data):
    assert Counter(item.subsets for item in load("mmlu_hard", limit=18).items) == {
        (subject,): 2 for subject in HARD_SUBJECTS
    }


def test_mmlu_subjects_on_request(data, elsewhere):
    default = [item for item in load("mmlu_hard").items if item.subsets == ("formal_logic",)]
    assert list(load("mmlu_hard", subjects=["formal_logic"]).items) == default
    elsewhere("mmlu/virology_test.csv").write_text("Which is a virus?,NA,None,007,Measles,D\n")
    (item,) = load("mmlu_hard", subjects="virology").items
    assert (item.id, item.choices, item.reference) == ("virology-0000", ("NA", "None", "007", "Measles"), "D")


def test_realfp_units(data):
    items = load("realfp").items
    published = [row["answer"] for row in json.loads((data / "realfp/test_realfp.json").read_bytes())]
    by_answer = dict(zip(published, items, strict=True))
    assert sum(item.unit is not None for item in items if "paper" in item.subsets) == 294
    for answer, value, unit in [("5L", "5", "L"), ("15%", "15", "%"), ("1.615e+20N", "1.615e+20", "N")]:
        assert (by_answer[answer].reference, by_answer[answer].unit) == (value, unit)
    for answer, reply in [("20e-3 M", "20 mmol/L"), ("5L", "5000 mL"), ("10 calories", "10 kcal")]:
        item = by_answer[answer]
        assert grade("estimate", f"FINAL: {reply}", item.reference, unit=item.unit).error == pytest.approx(0)
    assert not any("CONTEXT" in item.question or "PROGRAM" in item.question for item in items)


def test_realfp_label_clean_follows_the_audit(data):
    with packaged_data("realfp_audit.csv").open(newline="", encoding="utf-8") as file:
        verdicts = {row["item"]: row["verdict"] for row in csv.DictReader(file)}
    assert list(verdicts) == [item.id for item in load("realfp").items]
    clean = [item.id for item in load("realfp", subset="label_clean").items]
    assert clean == [id for id, verdict in verdicts.items() if verdict == "plausible"]
    both = {item.id for item in load("realfp", subset=["paper", "label_clean"]).items}
    assert both == {item.id for item in load("realfp", subset="paper").items}.intersection(clean)


def test_hiding_the_unit_makes_another_task():
    task = load("sample_fermi", show_unit=False)
    assert task.name == "sample_fermi_no_unit"
    assert not any(item.show_unit for item in task.items)


def test_scioly_drops_repeats_and_dependent_questions_and_says_so(data):
    task = load("scioly")
    items = {item.id: item for item in task.items}
    assert task.notes == (
        "scioly: kept 3,802 of 4,008 questions. Dropped 137 repeats and 69 that cannot stand alone or be graded.",
    )
    assert len({item.question for item in task.items}) == len(items) == 3802
    assert items["scioly-0000"].reference == "1e9"
    assert items["scioly-0046"].reference == "1e22228104"
    assert "scioly-2205" not in items  # "... the amount of energy found in the question above"
    assert "scioly-3584" in items  # It repeats the question that it refers to.


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[:-1],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [lines[0].replace(b"#### 18", b"#### 19"), *lines[1:]],
        lambda lines: [b"<html>Not found</html>"],
        lambda lines: [b'{"problem": "1 + 1"}'],
        lambda lines: [],
    ],
)
def test_a_damaged_benchmark_is_refused(data, elsewhere, damage):
    lines = (data / "gsm8k/test.jsonl").read_bytes().splitlines()
    elsewhere("gsm8k/test.jsonl").write_bytes(b"\n".join(damage(lines)))
    with pytest.raises(SteinerscaleError, match=r"test\.jsonl.*Delete the file"):
        load("gsm8k")


def test_a_cut_mmlu_subject_is_refused(data, elsewhere):
    path = elsewhere("mmlu/abstract_algebra_test.csv")
    shutil.copyfile(data / "mmlu/abstract_algebra_test.csv", path)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(SteinerscaleError, match="not exactly the published"):
        load("mmlu_hard", subjects="abstract_algebra")


def test_a_benchmark_checked_out_on_windows_is_the_same(data, elsewhere):
    expected = load("gsm8k").items
    elsewhere("gsm8k/test.jsonl").write_bytes((data / "gsm8k/test.jsonl").read_bytes().replace(b"\n", b"\r\n"))
    assert load("gsm8k").items == expected


@pytest.mark.parametrize("name", ["gsm8k", "gsm_hard", "math500", "realfp", "scioly", "humaneval"])
def test_pinned_checksums_are_those_of_the_publishers_files(data, name):
    source = BENCHMARKS[name]
    assert source.is_pinned_file(data / source.name)


def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (tmp_path / "gsm8k").mkdir()
    (tmp_path / "gsm8k/test.jsonl").write_text('{"question": "One?", "answer": "#### 1"}\n' * 2)
    monkeypatch.setenv("STEINERSCALE_DATA", str(tmp_path))
    monkeypatch.setattr("steinerscale.tasks.benchmarks.Item", lambda: None)
    with pytest.raises(TypeError):
        load_task(TaskSpec(name="gsm8k"))
    (tmp_path / "gsm8k/test.jsonl").write_text('{"question": null, "answer": "#### 1"}\n' * 2)
    with pytest.raises(SteinerscaleError, match=r"not laid out as the published file is \(question: "):
        load_task(TaskSpec(name="gsm8k"))
