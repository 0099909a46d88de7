"""Users' own tasks, as people and spreadsheets save them."""

import csv
import io
import json
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steinerscale import grade
from steinerscale.errors import SteinerscaleError
from steinerscale.tabular import json_files, reading
from steinerscale.tasks import TaskSpec, load_task

ROWS = [
    ("007", 'Code of Namibia, as in "ISO"?', "NA"),
    ("7", "Café; or tea?\nSay one.", "null"),
    ("1e3", "Bond?", "007"),
]
RECORDS = [dict(zip(("id", "question", "reference"), row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def delimited(delimiter=",", header=("id", "question", "reference"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def workbook(sheets, formats=()):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, kind="text", suffix="csv", **settings):
        path = tmp_path / f"mine.{suffix}"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_task(TaskSpec(path=path, kind=kind, **settings)).items

    return load


SAVED = {
    "clean": ("csv", delimited()),
    "Excel's CSV UTF-8": ("CSV", "\ufeff" + delimited().replace("\n", "\r\n")),
    "old Mac": ("csv", delimited().replace("\n", "\r")),
    "semicolons": ("csv", delimited(";")),
    "sep line": ("csv", "sep=;\n" + delimited(";")),
    "tabs": ("tsv", delimited("\t")),
    "tabs called csv": ("csv", delimited("\t")),
    "header case and spaces": ("csv", delimited(header=(" ID", "Question ", "REFERENCE"))),
    "usual other names": ("csv", delimited(header=("Item ID", "problem", "answer"))),
    "title and empty rows": ("csv", "My questions,,\n,,\n\n" + delimited() + ",,\n \n"),
    "empty columns": ("csv", delimited(",", ("", *RECORDS[0], ""), [("", *row, "") for row in ROWS])),
    "pandas index": ("csv", pd.DataFrame(RECORDS).to_csv()),
    "joined files": ("csv", delimited(rows=ROWS[:1]) + "\ufeff" + delimited(rows=ROWS[1:])),
    "JSON Lines": ("jsonl", JSON_LINES),
    "JSON Lines from Windows": ("jsonl", "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n")),
    "JSON Lines called json": ("json", JSON_LINES),
    "JSON Lines with an indented record": ("jsonl", JSON_LINES.replace('{"id": "1e3"', '{\n  "id": "1e3"')),
    "joined JSON Lines": ("jsonl", JSON_LINES.replace("}\n", "}", 1)),
    "JSON list": ("json", json.dumps(RECORDS, indent=2, ensure_ascii=False)),
    "wrapped JSON": ("json", json.dumps({"version": 1, "data": RECORDS})),
    "pandas JSON": ("json", pd.DataFrame(RECORDS).to_json()),
    "JSON columns": ("json", json.dumps(pd.DataFrame(RECORDS).to_dict("list"))),
    "JSON by id": ("json", json.dumps({id: {"question": q, "reference": r} for id, q, r in ROWS})),
    "pandas JSON by index": ("json", pd.DataFrame(RECORDS).to_json(orient="index")),
    "a list beside other keys": ("json", json.dumps({"id": "set", "tags": ["x"], "outputs": RECORDS})),
    "Windows-1252": ("csv", delimited().encode("cp1252")),
    "Excel's Unicode text": ("txt", delimited("\t").replace("\n", "\r\n").encode("utf-16")),
    "JSON from PowerShell": ("json", json.dumps(RECORDS, ensure_ascii=False).encode("utf-16")),
    "Excel": ("xlsx", workbook({"Notes": [["About this set"]], "Data": [["Title"], [], [*RECORDS[0]], *ROWS]})),
    "Parquet": ("parquet", pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_same_items(load, form):
    suffix, content = SAVED[form]
    assert [(item.id, item.question, item.reference) for item in load(content, suffix=suffix)] == ROWS


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("csv", "", "has no rows"),
        ("csv", "question,reference\n", "has no rows"),
        ("csv", "q,gold\nx,1\n", r"no column 'question' or .*\. Its columns are 'q', 'gold'.*columns: \{question: "),
        ("csv", "question,answer,target\nx,1,2\n", "'answer' and 'target' could each be the reference"),
        ("csv", "question,reference,Reference\nx,1,2\n", "Rename one"),
        ("csv", "question,reference\nx,1\nWhat is 1,000 + 1?,1001\n", "line 3: the row has 3 cells"),
        ("csv", "question,reference\nx,1\ny\n", "line 3: the row has 1 cell,"),
        ("csv", 'question,reference\n"x,1\ny,2\n', "line 2: a quoted cell"),
        ("csv", 'question,reference\n"x\ny",1\n\nz,\n', "line 5: 'reference' is empty"),
        ("csv", "question,reference\nx,1\ny,many\n", "line 3: The reference 'many'"),
        ("csv", "question,reference\nx,(4)\n", "line 2: .* could be negative"),
        ("csv", "question,reference\nx,#REF!\n", "line 2: .* a spreadsheet's error"),
        ("csv", "id,question,reference\n1,x,1\n1,y,2\n", "line 3: the id '1' is also on line 2"),
        ("csv", "question,reference\nx,1\nСколько будет два?,2\n".encode("cp1251"), "line 3: this is not UTF-8"),
        ("csv", "question,reference\nx,1\n二加二等于几?,2\n".encode("gbk"), "line 3: this is not UTF-8"),
        ("tsv", "question\treference\nx\t1,250\ny\t0,5\nz\t0.5\n", "line 2: 'reference' is 1,250, which could"),
        ("tsv", 'question\treference\n"a\nb"\t1\n"Hamlet" is by?\t2\n', "line 2: the row has 1 cell"),
        ("json", '{"train": [{"question": "x"}], "test": [{"question": "y"}], "n": 2}', "several lists .* train, test"),
        ("json", '{"examples": [{"question": "x"}], "questions": [{"question": "y"}], "n": 2}', "several lists"),
        ("json", '{"question": "x", "context": {"a": "b"}, "reference": 1}', "columns: .context: null"),
        (
            "csv",
            "question;reference\nx;1,250\n",
            "line 2: 'reference' is 1,250, which could have thousands or decimals",
        ),
        ("csv", "question;reference\nx;1.250\n", "line 2: 'reference' is 1.250, which could"),
        ("jsonl", '{"question": "x", "reference": 1}\n{"question": "y"', "line 2: not valid JSON at column 17"),
        ("jsonl", '{"question": "x", "reference": 1}\n{"question": "y"}', "line 2: 'reference' is empty"),
        ("jsonl", '{"question": "x", "reference": NaN}', "line 1: 'reference' is empty"),
        ("jsonl", '{"question": "x", "reference": 1, "reference": 2}', "appears twice"),
        ("json", '[{"question": "x", "reference": [[1, 2]]}]', "record 1: 'reference' must be one"),
        ("json", "[1, 2]", "record 1: expected an object"),
        ("json", "[" * 100_000, "nested too deeply"),
        ("parquet", "question,reference", "cannot be read as Parquet"),
        ("xlsx", "PK", "cannot be read as an Excel workbook"),
        ("xls", "", r"Save it as \.csv"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_gets_the_cause_and_the_row(load, suffix, content, message):
    with pytest.raises(SteinerscaleError, match=message):
        load(content, "number", suffix)


def test_a_file_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(SteinerscaleError, match="is larger than"):
        load(delimited())


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["3,5", "1,250", "1.250", "-1.234,5", "7"], ["3.5", "1.250", "1250", "-1234.5", "7"]),
        (["3.5", "1.250", "1,250"], ["3.5", "1.250", "1,250"]),
        (["1.250.000", "1.250"], ["1250000", "1250"]),
        (["0,125", "1,5E+09", "1\xa0234,5"], ["0.125", "1.5E+09", "1234.5"]),
    ],
)
def test_semicolon_files_follow_their_own_decimal_mark(load, written, read):
    content = delimited(";", ("question", "reference"), [("How much?", number) for number in written])
    assert [item.reference for item in load(content, "number")] == read


@pytest.mark.parametrize(
    ("delimiter", "kind", "written", "read"),
    [
        ("\t", "number", ["3,142", "0,25"], ["3.142", "0.25"]),
        (",", "number", ["3,142", "0,25"], ["3.142", "0.25"]),
        ("\t", "number", ["3,142", "7"], ["3,142", "7"]),
        (";", "math", ["3,5", "(3,5)", "3, 5"], ["3.5", "(3,5)", "3, 5"]),
        (",", "math", ["3,5"], ["3,5"]),
        ("\t", "math", ["3,5", "0.5"], ["3,5", "0.5"]),
        (";", "math", ["3,5", "1,-2"], None),
        ("\t", "math", ["3,5"], None),
        (",", "number", ["Two and two.\n#### 4", "So #### 1,000"], ["4", "1,000"]),
        (",", "text", ["It is on the Seine.\n#### Paris"], ["Paris"]),
    ],
)
def test_what_a_reference_means(load, delimiter, kind, written, read):
    content = delimited(delimiter, ("question", "reference"), [("How much?", number) for number in written])
    if read is None:
        with pytest.raises(SteinerscaleError, match="line 2: 'reference' is 3,5, which could be one number or two"):
            load(content, kind)
    else:
        assert [item.reference for item in load(content, kind)] == read


@pytest.mark.parametrize(
    ("kind", "reference", "right", "wrong"),
    [
        ("text", ["New York", "NYC"], ["new york", "NYC"], "York"),
        ("text", "['New York', \"it's\"]", ["New York", "it's"], "York"),
        ("text", "['New York' 'NYC']", ["New York", "NYC"], "New YorkNYC"),
        ("text", {"text": ["NYC"], "answer_start": [3]}, ["NYC"], "3"),
        ("number", "[4, 5]", ["4", "5.0"], "45"),
        ("math", "[4, 5]", ["[4,5]"], "4"),
        ("choice", ["red", "C"], ["A", "C"], "B"),
    ],
)
def test_several_accepted_answers(load, kind, reference, right, wrong):
    (item,) = load(json.dumps({"question": "q", "reference": reference, "choices": "red|green|blue"}), kind, "json")
    verdicts = [grade(kind, f"FINAL: {answer}", item.reference, item.choices).correct for answer in (*right, wrong)]
    assert verdicts == [True] * len(right) + [False]


@pytest.mark.parametrize(
    ("content", "columns", "question"),
    [
        ("question,context,answer\nHow many?,Ann has 2.,2", None, "Ann has 2.\n\nHow many?"),
        ("question,context,answer\nHow many?,Ann has 2.,2", {"context": None}, "How many?"),
        ("q,passage,answer\nHow many?,Ann has 2.,2", {"question": "q"}, "Ann has 2.\n\nHow many?"),
        ("instruction,input,output\nAdd these.,2 3,5", None, "Add these.\n\n2 3"),
        ("instruction,input,output\nAdd 2 and 3.,,5", None, "Add 2 and 3."),
        ("input,target,output\nAdd 2 and 3.,5,A model's try", None, "Add 2 and 3."),
        ("question,context,answer\nAnn has 2. How many?,Ann has 2.,2", None, "Ann has 2. How many?"),
        ("question,input,answer\nHow many?,Q: How many? A:,2", None, "How many?"),
    ],
)
def test_a_question_in_several_columns_is_asked_whole(load, content, columns, question):
    assert load(content, "number", columns=columns)[0].question == question


def test_a_tab_separated_file_need_not_be_quoted(load):
    items = load('question\treference\n"Hamlet" is by?\tShakespeare\nA 5" nail?\t"no"\n', suffix="tsv")
    assert [(item.question, item.reference) for item in items] == [
        ('"Hamlet" is by?', "Shakespeare"),
        ('A 5" nail?', '"no"'),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "question", ["x", "café", "Größe?", "5 € + 2 €?", "What’s 2 × 3?", "½ + ¼?", "20 °C", "Ångström"]
)
def test_the_shortest_files_are_not_garbled(load, question, encoding):
    assert load(f"question,reference\n{question},1\n".encode(encoding))[0].question == question


def test_a_workbooks_cells_read_as_they_are_shown(load):
    rows = [["id", "question", "reference"], [7, "a", 4.0], [8, "b", 0.1 + 0.2], [9, "c", 0.15]]
    items = load(workbook({"s": rows}, [("A2", "000"), ("C4", "0%")]), "number", "xlsx")
    assert [(item.id, item.reference) for item in items] == [("007", "4"), ("8", "0.3"), ("9", "15%")]
    for sheets, message in [
        ({"s": [*rows, [10, "3/4, as Excel takes it", datetime(2026, 3, 4)]]}, "row 5: .* date or time 2026-03-04"),
        ({"s": [*rows, [10, "x" * 40_000, 1]]}, "cell B5: the text was cut"),
        ({"s": [*rows, [10, "never calculated", "=1+1"]]}, "row 5: 'reference' is empty"),
        ({"train": rows, "test": rows}, "'train' and 'test' could each be the table"),
    ]:
        with pytest.raises(SteinerscaleError, match=message):
            load(workbook(sheets), "math", "xlsx")


@pytest.mark.parametrize("chunk", [7, 20, 64])
def test_json_reads_alike_in_chunks_of_any_size(load, monkeypatch, chunk):
    good = [(content, suffix) for suffix, content in SAVED.values() if suffix.startswith("json")]
    document = json.dumps({"data": RECORDS}, indent=1)
    bad = [document[:at] + document[at + 1 :] for at, mark in enumerate(document) if mark in ",:]"]

    def outcome(content, suffix="json"):
        try:
            return load(content, suffix=suffix)
        except SteinerscaleError as error:
            return str(error).partition("(")[0]

    whole = [*(outcome(*saved) for saved in good), *map(outcome, bad)]
    monkeypatch.setattr(json_files, "CHUNK_CHARACTERS", chunk)
    assert [*(outcome(*saved) for saved in good), *map(outcome, bad)] == whole


def test_numbers_keep_their_digits(load):
    (item,) = load('{"id": 12345678901234567890, "question": "x", "reference": 0.10}', "number", "jsonl")
    assert (item.id, item.reference) == ("12345678901234567890", "0.10")
    table = pa.table({"id": [1.0], "question": ["x"], "reference": pa.array([0.1], pa.float32())})
    (item,) = load(table, "number", "parquet")
    assert (item.id, item.reference) == ("1", "0.1")


def test_a_mapping_wins_and_reaches_nested_fields(load):
    record = {"question": {"stem": "Two and two?"}, "reference": "a book", "Final Answer": 4}
    columns = {"question": "question.stem", "reference": "final answer"}
    for content, suffix in [(json.dumps(record), "json"), (pa.Table.from_pylist([record]), "parquet")]:
        (item,) = load(content, "number", suffix, columns=columns)
        assert (item.question, item.reference) == ("Two and two?", "4")
    with pytest.raises(SteinerscaleError, match="no column 'number'"):
        load(delimited(), columns={"id": "number"})


def test_made_up_ids_survive_inserting_and_sorting(load):
    before = load("question,reference\nx,1\ny,2\n")
    after = load("question,reference\nnew,0\ny,2\nx,1\nx,1\n")
    assert set(before) < set(after)
    assert len({item.id for item in after}) == 4


@pytest.mark.parametrize(
    ("suffix", "content", "form"),
    [
        ("csv", "question,A,B,C,D,answer\nq,red,green,None,,B\n", None),
        ("csv", "question,Option A,Option B,Option C,answer\nq,red,green,None,(b)\n", None),
        ("csv", "question,choices,answer\nq,red | green | None,Green\n", None),
        ("csv", "question,choices,answer\nq,\"['red', 'green', 'None']\",2\n", "index1"),
        ("csv", "question,choices,answer\nq,['red' 'green' 'None'],B\n", None),
        ("json", '{"question": "q", "choices": ["red", "green", "None"], "answer": 1}', "index0"),
        ("json", '{"question": "q", "options": {"A": "red", "B": "green", "C": "None"}, "answer": "B"}', None),
        ("json", '{"question": "q", "choices": {"text": ["red", "green", "None"]}, "answerKey": "B"}', None),
    ],
)
def test_forms_of_options(load, suffix, content, form):
    (item,) = load(content, "choice", suffix, choice_reference=form)
    assert (item.choices, item.reference) == (("red", "green", "None"), "B")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3|2|1,1", "index0, index1 or text"),
        ("red|green,C", "does not name exactly one option"),
        ("red|red,red", "does not name exactly one option"),
        ("red||green,A", "option B is empty"),
        (",A", "no options"),
        ("\"[__import__('os'), 1]\",A", "2 to 26 options"),
    ],
)
def test_doubtful_options_are_refused(load, row, message):
    with pytest.raises(SteinerscaleError, match=f"line 2: .*{message}"):
        load(f"question,choices,reference\nq,{row}\n", "choice")


def test_options_that_are_numbers_or_letters(load):
    assert load("question,choices,reference\nq,3|2|1,1\n", "choice", choice_reference="text")[0].reference == "C"
    letters = "question,choices,reference\nq,B|A,A\n"
    assert load(letters, "choice")[0].reference == "A"
    assert load(letters, "choice", choice_reference="text")[0].reference == "B"


def test_an_estimates_unit_is_in_a_column_or_after_the_value(load):
    items = load("question,reference,unit\na,5e3,kg\nb,5e3 kg,\nc,5e3,\nd,5M,\n", "estimate")
    assert [(item.reference, item.unit) for item in items] == [
        ("5e3", "kg"),
        ("5e3", "kg"),
        ("5e3", None),
        ("5M", None),
    ]
    with pytest.raises(SteinerscaleError, match=r"line 2: .*positive"):
        load("question,reference\na,-3\n", "estimate")


def test_subsets_of_ones_own(load):
    content = "id,question,reference,subset\n1,a,1,easy|short\n2,b,2,\n3,c,3,easy\n"
    assert [item.id for item in load(content, subset="easy")] == ["1", "3"]
    with pytest.raises(SteinerscaleError, match="Did you mean 'easy'"):
        load(content, subset="eazy")


reusing_the_file = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
texts = st.text('ab,;\t|"\n é#', min_size=1).map(str.strip).filter(bool)


@reusing_the_file
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_delimiter(load, rows, delimiter):
    rows = [(question, f"x{reference}") for question, reference in rows]
    items = load(delimited(delimiter, ("question", "reference"), rows))
    assert [(item.question, item.reference) for item in items] == rows


@reusing_the_file
@given(
    st.lists(st.sampled_from([*',;"\n[]{}:1|\0', "question", "reference", "choices", '"question"', "null", "A"])),
    st.sampled_from(["", "question,reference,choices\n", '{"question": "q", "reference": "A", "choices": ']),
    st.sampled_from(["csv", "json"]),
)
def test_any_file_gives_items_or_a_message(load, pieces, start, suffix):
    try:
        assert all(item.question and item.choices for item in load(start + "".join(pieces), "choice", suffix))
    except SteinerscaleError as error:
        assert f"mine.{suffix}" in str(error)


@pytest.mark.parametrize("answers", [["dog", "cat"], ["dog", "cat's toy"], ["dog", *(f"pet {n}" for n in range(30))]])
def test_a_list_tasks_answers_stay_apart_when_pandas_saves_them_from_parquet(tmp_path, answers):
    pd.DataFrame({"question": ["Name a pet."], "answer": [answers]}).to_parquet(tmp_path / "pets.parquet")
    pd.read_parquet(tmp_path / "pets.parquet").to_csv(tmp_path / "pets.csv", index=False)
    (item,) = load_task(TaskSpec(path=tmp_path / "pets.csv", kind="list")).items
    assert grade("list", "FINAL: dog", item.reference).credit == pytest.approx(1 / len(answers))
