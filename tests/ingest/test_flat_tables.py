"""Importing flat tables: what lands in the log, and what is refused."""

import io
import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from steinerscale import SteinerscaleError, analyze, read_logs, regrading
from steinerscale.cli import app
from steinerscale.core import Item
from steinerscale.ingest import import_file
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reading import Log
from steinerscale.reporting.cautions import cautions
from steinerscale.tabular import spool

PLAIN = """item,reference,response
007,4,FINAL: 4
007,4,The answer is 5.
007,4,No idea
7,1000,"#### 1,000"
"""
DEBATE = """item,reference,agent,round,protocol,answer
q,4,1,1,debate,4
q,4,2,1,debate,5
q,4,1,2,debate,4
q,4,2,2,debate,4
q,4,2,3,debate,6
q,4,1,3,debate,4
q,4,1,1,self,4
q,4,2,1,self,5
q,4,1,2,self,4
q,4,2,2,self,5
"""


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def put(tmp_path, log):
    def put(content, kind="number", **options):
        path = tmp_path / ("replies.csv" if isinstance(content, str) else "replies.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return import_file(path, kind, log, **options)

    return put


def snapshot(log):
    return {path: path.stat().st_mtime_ns for path in log.rglob("*")}


def columns(log, *names):
    frame = read_logs(log, names).astype(object)
    return [tuple(row) for row in frame.where(frame.notna(), None).itertuples(index=False)]


def test_the_three_needed_columns_are_enough(put, log):
    put(PLAIN)
    assert columns(log, "item", "team_size", "agent", "answer", "correct") == [
        ("007", 3, 0, "4", True),
        ("007", 3, 1, "5", False),
        ("007", 3, 2, None, False),
        ("7", 1, 0, "1000", True),
    ]
    assert set(columns(log, "task", "team", "model", "condition", "protocol", "repeat", "round", "simulated")) == {
        ("imported", "imported", "imported", "imported", None, 0, 1, False)
    }


def test_extracted_answers_stay_as_typed_and_empty_is_unparsed(put, log):
    put("item,reference,answer\n1,NA,NA\n1,NA,\n1,NA,null\n", "text")
    assert columns(log, "response", "correct", "reader", "answered_first") == [
        ("NA", True, "extracted", None),
        ("", False, "extracted", None),
        ("null", False, "extracted", None),
    ]
    assert read_logs(log)["answer"].isna().tolist() == [False, True, True]


def test_raw_text_is_preferred_and_the_files_grades_are_only_compared(put, log):
    result = put("item,reference,response,answer,correct\n1,4,FINAL: 5,4,TRUE\n1,4,,4,TRUE\n")
    assert columns(log, "answer", "correct") == [("5", False), ("4", True)]
    assert "1 of 2" in result.notes[0]
    assert "line 2" in result.notes[0]


GRADED = """item,reference,response,answer,correct
1,Paris,It is the capital,the capital,1
1,Paris,FINAL: Paris,The Capital,TRUE
1,Paris,FINAL: Paris,Paris?,0
1,Paris,FINAL: Paris,,0.0
"""


def test_kept_grades_vote_by_the_files_answers_and_outlast_a_new_grader(put, log, monkeypatch, tmp_path):
    put(GRADED, "text", keep_grades=True)
    put(GRADED, "text", model="graded here")
    kept = [("capital", True), ("capital", True), ("paris", False), (None, False)]
    monkeypatch.setattr(regrading, "GRADER_VERSION", 99)
    assert regrading.regrade(log).graded == 8
    assert columns(log, "answer", "correct")[4:] == kept
    assert [row[0] for row in columns(log, "correct")[:4]] == [False, True, True, True]
    scaling = analyze(log)["scaling"].query("team == 'imported' and source == 'observed'").set_index("metric")
    assert (scaling.loc["accuracy", "value"], scaling.loc["plurality", "value"]) == (0.5, 1)
    read_logs(log).to_csv(tmp_path / "saved.csv")
    import_file(tmp_path / "saved.csv", "text", tmp_path / "copy")
    assert columns(tmp_path / "copy", "answer", "correct")[4:] == kept


def test_kept_grades_need_no_reference_and_never_decide_who_votes(put, log):
    result = put(
        "item,response,correct\n1,def f(): pass,1\n1,def g(): pass,0\n1,,0\n2,FINAL: 4,1\n2,FINAL: 4.0,0\n",
        keep_grades=True,
    )
    assert [row[0] for row in columns(log, "answer")] == ["def f(): pass", "def g(): pass", None, "4", "4"]
    assert "right in one reply and wrong in another to the same item: 1." in result.notes[-1]
    with pytest.raises(SteinerscaleError, match="has no reference in the log"):
        put("item,reference,response\n1,4,FINAL: 4\n", model="m")


def test_none_votes_only_where_it_is_a_right_answer(put, log):
    put("item,answer,correct\n1,None,1\n1,[invalid],0\n1,x or y,0\n", keep_grades=True)
    assert columns(log, "answer", "correct") == [("None", True), (None, False), ("x or y", False)]


@pytest.mark.parametrize("column", ["correct", "credit"])
def test_partial_credit_is_kept(put, log, column):
    put(f"item,answer,{column}\n1,a,0.5\n1,b,1\n1,c,0\n", "text", keep_grades=True)
    assert columns(log, "answer", "correct", "kept_grade") == [("a", False, 0.5), ("b", True, 1), ("c", False, 0)]
    assert columns(log, "credit")[0] == (0.5,)


def test_grades_are_never_dropped_or_mixed_in_silence(put, log):
    partial = GRADED.replace("TRUE", "7")
    with pytest.raises(SteinerscaleError, match=r"line 3: the grade is 7.*from 0 to 1"):
        put(partial, "text", keep_grades=True)
    assert not log.exists()
    assert "On line 3, the grade is 7" in put(partial, "text").notes[0]
    with pytest.raises(SteinerscaleError, match="imported without --keep-grades"):
        put(GRADED, "text", keep_grades=True, repeat=1)
    assert [put(GRADED, "text", keep_grades=True, model="m").added for _ in range(2)] == [4, 0]
    with pytest.raises(SteinerscaleError, match="already has different"):
        put(GRADED.replace("TRUE", "no"), "text", keep_grades=True, model="m")


ONE_ROW = {"item": "q", "reference": 4, "responses": ["FINAL: 4", "FINAL: 5"], "score": [0.5, 1]}
ROWS = [
    {"item": "q", "reference": 4, "response": f"FINAL: {answer}", "score": score}
    for answer, score in [(4, 0.5), (5, 1)]
]


@pytest.mark.parametrize(
    "content",
    [
        {"model": "m", "score": 0.8, "outputs": ROWS},
        [ONE_ROW | {"model_name": "m"}],
        {"model": "m", "results": {"q": {name: ONE_ROW[name] for name in ONE_ROW if name != "item"}}},
        {"q": [row | {"item": None, "model": "m"} for row in ROWS], "unanswered": []},
        pd.DataFrame([ONE_ROW]).assign(model="m").to_csv(),
        pd.DataFrame([ONE_ROW]).assign(model="m").rename(columns={"responses": "response"}).to_csv(),
    ],
)
def test_shapes_that_hold_the_same_replies(put, log, content):
    put(content)
    assert columns(log, "item", "model", "answer", "score") == [("q", "m", "4", 0.5), ("q", "m", "5", 1)]


def test_lists_that_are_not_replies(put, log):
    put('item,reference,answer\n1,"[1, 2]","[1,2]"\n', "math")
    assert columns(log, "correct") == [(True,)]
    with pytest.raises(SteinerscaleError, match="'score' has 1 values for 2 replies"):
        put([ONE_ROW | {"score": [1]}], task="t")
    with pytest.raises(SteinerscaleError, match="several lists of records, under gpt, llama"):
        put({"gpt": ROWS, "llama": ROWS}, task="t")


def crossed(**factors):
    index = pd.MultiIndex.from_product([range(4), *factors.values(), range(2)], names=["item", *factors, "sample"])
    frame = index.to_frame(index=False)
    return frame.assign(reference=1, answer=1, seconds=frame.index / 7, fine=frame["sample"] == 0).to_csv()


def test_models_and_temperatures_are_never_pooled(put, log):
    put(crossed(model_name=["a", "b"], temperature=["0.20", "1.0"], top_p=[0.9]))
    assert set(columns(log, "team", "condition", "team_size")) == {
        (model, f"temperature={value}", 2) for model in "ab" for value in ("0.2", "1")
    }


def test_members_with_their_own_temperatures_stay_one_team(put, log):
    put("item,reference,agent,round,temperature,answer\nq,4,a,0,0.2,4\nq,4,b,0,1,5\nq,4,a,1,0.2,4\nq,4,b,1,1,4\n")
    assert columns(log, "condition", "team_size", "round") == [("imported", 2, round) for round in (1, 1, 2, 2)]


def test_an_unknown_column_that_divides_the_teams_must_be_explained(put, log):
    content = crossed(system=["terse", "chatty"])
    with pytest.raises(SteinerscaleError, match=r"'system' divides .*'terse', 'chatty'.*--split-by system"):
        put(content)
    put(content, split_by=["system"], condition="cot")
    put(content, ignore_columns=["system"])
    assert set(columns(log, "condition", "team_size")) == {
        ("cot, system=terse", 2),
        ("cot, system=chatty", 2),
        ("imported", 4),
    }


def by_team(column, values, place="repeat", **more):
    """Four items, each with a team of 1 and a team of 2, which differ in one column."""
    rows = [
        {"item": item, "reference": 1, "answer": size, place: size, "agent": agent, column: value, **more}
        for item in range(4)
        for size, value in enumerate(values, 1)
        for agent in range(size)
    ]
    return pd.DataFrame(rows).to_csv(index=False)


@pytest.mark.parametrize("place", ["repeat", "team_size"])
def test_temperatures_are_not_pooled_across_an_items_teams(put, log, place):
    put(by_team("temperature", [0.2, 1.5], place))
    assert set(columns(log, "condition", "correct")) == {("temperature=0.2", True), ("temperature=1.5", False)}


def test_teams_that_differ_in_temperature_are_parted_whole(put, log):
    heat = {0: [0.2, 1], 1: [1.5, 1.5]}
    rows = [f"q,4,{r},{a},{n},{heat[r][a] if n == 1 else 0},4\n" for r in heat for a in (0, 1) for n in (1, 2)]
    put("item,reference,repeat,agent,round,temperature,answer\n" + "".join(rows))
    expected = {(f"temperature={value}", 2, round) for value in ("0.2+1", "1.5") for round in (1, 2)}
    assert set(columns(log, "condition", "team_size", "round")) == expected


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("system", "AB"),
        ("llm", ["llama-2", "llama-3"]),
        ("step", [1000, 2000]),
        ("prompt_id", [0, 1]),
        ("persona", ["nurse", "sceptic"]),
    ],
)
def test_an_unknown_setting_is_refused_between_teams_and_between_single_replies(put, log, column, values):
    singles = "".join(f"{item},1,1,{value}\n" for item in range(4) for value in values)
    for content in (
        by_team(column, values),
        by_team(column, values, "team_size"),
        f"item,reference,answer,{column}\n{singles}",
    ):
        with pytest.raises(SteinerscaleError, match=f"'{column}' divides .*'{values[0]}', '{values[1]}'"):
            put(content)
    put(by_team(column, values), split_by=[column])
    assert set(columns(log, "condition")) == {(f"{column}={value}",) for value in values}


@pytest.mark.parametrize(("column", "values"), [("k", [0, 1]), ("tag", ["run-7", "run-9"]), ("rng_seed", [42, 1234])])
def test_a_column_that_numbers_the_teams_is_no_setting(put, log, column, values):
    put(by_team(column, values))
    assert set(columns(log, "condition")) == {("imported",)}


def test_numbered_agents_may_differ_in_persona_but_not_in_checkpoint(put, log):
    rows = "".join(
        f"{item},1,1,{agent},{value}\n" for item in range(4) for agent, value in enumerate(["base", "tuned"])
    )
    with pytest.raises(SteinerscaleError, match="--column model=checkpoint"):
        put("item,reference,answer,agent,checkpoint\n" + rows)
    assert put("item,reference,answer,agent,persona\n" + rows).added == 8


def test_placeholders_for_no_answer_cast_no_vote(put, log):
    answers = ["NA", "NO_ANSWER", "INVALID", "[no answer]", "na"]
    put("item,reference,answer\n" + "".join(f"q,5,{answer}\n" for answer in answers), "math")
    assert read_logs(log).sort_values("agent")["answer"].isna().tolist() == [True] * 4 + [False]


def test_a_list_of_numbers_beside_other_lists_must_be_explained(put, log):
    years = 'item,reference,answer\nq,"[1969, 1970]",1969\n'
    with pytest.raises(SteinerscaleError, match=r"line 2: .* could be one answer, .* --list-reference whole or any"):
        put(years + "r,['Paris'],Paris\n", "text")
    put(years + "r,['Paris'],Paris\n", "text", list_reference="any")
    assert columns(log, "correct") == [(True,), (True,)]
    assert any("--list-reference any" in note for note in put(years, "text", task="alone").notes)


def test_results_say_whose_grades_were_kept(put, log):
    for model in ("judged", "ours"):
        put("item,reference,answer,correct\nq,4,5,true\n", model=model, keep_grades=model == "judged")
    said = [each.text for each in cautions(analyze(log, draws=100)) if "--keep-grades" in each.text]
    assert len(said) == 1 and said[0].startswith("The grades of judged are the imported file's own")


@pytest.mark.parametrize(("form", "answers"), [("index0", ["1", "0.0", "B", "9"]), ("index1", ["2", "1", "B", "9"])])
@pytest.mark.parametrize("column", ["answer", "response"])
def test_answers_are_positions_where_references_are(put, log, form, answers, column):
    rows = "".join(f"q,{answers[0]},2|0|1,{answer}\n" for answer in answers)
    put(f"item,reference,choices,{column}\n{rows}", "choice", choice_reference=form)
    assert columns(log, "answer", "correct") == [("B", True), ("A", False), ("B", True), (None, False)]


@pytest.mark.parametrize(
    ("kind", "content", "answers"),
    [
        ("number", "item\treference\tanswer\n1\t0,25\t0,25\n2\t3,142\t3,142\n", ["0.25", "3.142"]),
        ("number", "item\treference\tanswer\n1\t3,142\t3,14\n1\t3,142\t3,142\n", ["3.14", "3.142"]),
        ("number", 'item,reference,answer\n1,1000,"3,5"\n1,1000,"1,000"\n', ["-", "1000"]),
        ("math", "item;reference;answer\n1;3,5;7/2\n1;3,5;3,5\n", ["7/2", "7/2"]),
    ],
)
def test_answers_and_references_share_a_decimal_mark(put, log, kind, content, answers):
    put(content, kind)
    frame = read_logs(log)
    assert frame["correct"].iloc[-1]
    assert frame["answer"].fillna("-").tolist() == answers


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet"])
def test_replies_that_are_set_aside_arrive_whole(tmp_path, monkeypatch, log, suffix):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 3000)
    monkeypatch.setattr("steinerscale.ingest.importer.ROW_GROUP_BYTES", 5000)
    monkeypatch.setattr("steinerscale.tabular.json_files.CHUNK_CHARACTERS", 4000)
    replies = [f" {'Größe 😀 ' * 200}\nFINAL: {number % 7}" for number in range(9)]
    frame = pd.DataFrame({"item": [0, 1, 2] * 3, "question": "Why? " * 300, "reference": 1, "response": replies})
    path = tmp_path / f"long.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path)
    assert [import_file(path, "number", log).added for _ in range(2)] == [9, 0]
    assert columns(log, "response", "answer") == [
        (reply, reply[-1]) for start in range(3) for reply in replies[start::3]
    ]


def test_mapping_the_answer_prefers_it_to_raw_text(put, log):
    put("id,gold,response,parsed\n1,4,FINAL: 5,4\n", columns={"item": "id", "reference": "gold", "answer": "parsed"})
    assert columns(log, "answer") == [("4",)]


def test_optional_measurements(put, log):
    put(
        "Item;Reference;Answer;Score;Logprob;Output Tokens;prompt_tokens;seed;finish_reason\n"
        "1;2,5;2,5;0,75;-1,5;12.0;30;4611686018427387903;max_tokens\n"
        "1;2,5;3;;NaN;;30;;eos\n"
    )
    assert columns(log, "correct", "score", "logprob", "output_tokens", "prompt_tokens", "seed", "finish_reason") == [
        (True, 0.75, -1.5, 12, 30, 4611686018427387903, "length"),
        (False, None, None, None, 30, None, "stop"),
    ]


def test_spaces_are_padding_only_where_the_header_is_padded(put, log):
    put('item,reference,response,output_tokens\n1,4, FINAL: 4 ,"1,200"\n')
    put('item, reference, response\n2, 4, "So, FINAL: 4"\n')
    assert columns(log, "response", "output_tokens") == [(" FINAL: 4 ", 1200), ("So, FINAL: 4", None)]


def test_estimates_are_converted_to_the_references_unit(put, log):
    put("item,reference,unit,answer\n1,1000,m,10 km\n2,1000 m,,1e6\n", "estimate")
    assert columns(log, "error", "correct") == [(pytest.approx(1), True), (pytest.approx(3), False)]


def test_choices_may_be_answered_by_their_text(put, log):
    put("item,reference,choices,answer\n1,1,red|green,green\n1,1,red|green,A\n", "choice", choice_reference="index0")
    assert columns(log, "reference", "answer", "correct") == [("B", "B", True), ("B", "A", False)]


def test_teams_default_to_models_and_one_team_may_mix_them(put, log):
    content = "item,reference,model,answer\n1,4,b,4\n1,4,a,5\n2,4,a,4\n2,4,b,6\n"
    put(content)
    put(content, team="both")
    assert [row[1:] for row in columns(log, "item", "team", "model", "team_size", "agent") if row[0] == "1"] == [
        ("a", "a", 1, 0),
        ("b", "b", 1, 0),
        ("both", "a", 2, 0),
        ("both", "b", 2, 1),
    ]
    a, b, both = (group.team for group in Log(log).groups())
    assert (a.definition["mixed"], both.definition["mixed"]) == (False, True)
    assert [member["solo_id"] for member in both.definition["members"]] == [a.id, b.id]


def test_options_override_columns(put, log):
    put("task,model,condition,item,reference,answer\nt,m,c,1,4,4\n", task="T", model="M", condition="C", repeat=2)
    assert columns(log, "task", "team", "model", "condition", "repeat") == [("T", "M", "M", "C", 2)]


def test_later_rounds_come_out_whole_and_share_round_one(put, log):
    put(DEBATE)
    assert columns(log, "round", "protocol", "agent", "answer") == [
        (1, None, 0, "4"),
        (1, None, 1, "5"),
        (2, "debate", 0, "4"),
        (2, "debate", 1, "4"),
        (2, "self", 0, "4"),
        (2, "self", 1, "5"),
        (3, "debate", 0, "4"),
        (3, "debate", 1, "6"),
    ]


def test_a_later_round_may_come_in_a_later_file(put, log):
    header = "item,reference,agent,round,answer\n"
    put(header + "q,4,ann,1,4\nq,4,bo,1,5\n")
    assert put(header + "q,4,bo,2,6\nq,4,ann,2,4\n").added == 2
    assert columns(log, "protocol", "agent", "answer")[2:] == [("imported", 0, "4"), ("imported", 1, "6")]


def test_a_stated_size_keeps_the_gap_for_a_missing_member(put, log):
    header = "item,reference,team_size,agent,answer\n"
    assert "lack a member" in put(header + "q,4,3,0,4\nq,4,3,2,6\nq,4,1,0,7\n").notes[0]
    assert put(header + "q,4,3,1,5\nq,4,3,2,6\n").added == 1
    assert columns(log, "team_size", "agent", "answer") == [(1, 0, "7"), (3, 0, "4"), (3, 1, "5"), (3, 2, "6")]


@pytest.mark.parametrize("content", [PLAIN, DEBATE])
def test_importing_twice_changes_nothing_even_in_another_order(put, log, content):
    first = put(content)
    before = snapshot(log)
    header, *lines = content.splitlines(keepends=True)
    for again in (put(content), put("".join([header, *reversed(lines)]))):
        assert (again.added, again.already_there) == (0, first.added)
    assert snapshot(log) == before


def test_a_file_with_more_items_adds_only_those(put):
    put(PLAIN)
    result = put(PLAIN + "8,2,FINAL: 2\n")
    assert (result.added, result.already_there) == (1, 4)


@pytest.mark.parametrize(
    "changed", [PLAIN.replace("No idea", "FINAL: 4"), PLAIN + "7,1000,FINAL: 9\n", PLAIN.replace("007,4,No idea\n", "")]
)
@pytest.mark.parametrize("option", [{"model": "m"}, {"team": "t"}, {"condition": "c"}, {"task": "t"}, {"repeat": 1}])
def test_a_clash_is_refused_whole_with_options_that_work(put, log, changed, option):
    put(PLAIN)
    before = snapshot(log)
    changed += "new,1,FINAL: 1\n"
    with pytest.raises(SteinerscaleError, match=f"already has different replies.*--{next(iter(option))}"):
        put(changed)
    assert snapshot(log) == before
    assert put(changed, **option).added == changed.count("\n") - 1


def test_a_team_cannot_change_its_models(put):
    put(PLAIN, team="t", model="a")
    with pytest.raises(SteinerscaleError, match=r"consists of a; in this file, of b\..*--team"):
        put(PLAIN, team="t", model="b", task="other")


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("item,reference,answer\nq,5,5\n", "number"),
        ("item,question,reference,answer\nq,Another?,1000,5\n", "number"),
        ("item,reference,answer\nother,1000,5\n", "text"),
    ],
)
def test_an_import_never_changes_the_logs_items(put, log, content, kind):
    item = Item("q", "number", "How many?", "1000", subsets=("paper",))
    Catalog(log).declare_items("imported", [item])
    with pytest.raises(SteinerscaleError, match=r"line 2: .*--task"):
        put(content, kind)
    put('item,reference,answer\nq,"1,000",5\nnew,2,2\n')
    assert [each.item for each in Catalog(log).items("imported").values()] == [
        item,
        replace(item, id="new", question="", reference="2", subsets=()),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,reference,answer\n1,4,4\n", "no column 'item'.*--column item="),
        ("item,reference\n1,4\n", "no column 'response' or 'answer'"),
        ("item,reference,answer\n1,4,4\n1,4\n", "line 3: the row has 2 cells"),
        ("item,reference,answer\n1,4,4\n,4,4\n", "line 3: 'item' is empty"),
        ("item,reference,answer\n1,4,4\n2,lots,4\n", "line 3: The reference 'lots'"),
        ("item,reference,answer\n1,4,4\n1,5,4\n", "line 3: item '1' has the reference '5' here, but '4' on line 2"),
        ("item,reference,answer,model\n1,4,4,a\n1,4,4,\n", "line 3: 'model' is empty"),
        ("item,reference,answer,repeat\n1,4,4,0\n1,4,4,\n", "line 3: 'repeat' is empty"),
        ("item,reference,answer,score\n1,4,4,high\n", "line 2: 'score' must be a number"),
        ("item,reference,answer,output_tokens\n1,4,4,1e99\n", "line 2: 'output_tokens' must be a whole number"),
        ("item,reference,answer,round\n1,4,4,-1\n", "line 2: 'round' must be a whole number from 0"),
        ("item,reference,answer,round\n1,4,4,1\n1,4,4,2\n", "line 3: later rounds need an `agent`"),
        ("item,reference,answer,round,agent\n1,4,4,1,0\n1,4,4,3,0\n", "line 3: .* no round 2"),
        ("item,reference,answer,agent\n1,4,4,0\n1,4,5,0\n", "line 3: the same agent has another reply.*line 2"),
        ("item,reference,answer,agent,reasoning_tokens\n1,4,4,0,5\n1,4,4,0,9\n", "line 3: the same agent has"),
        ("item,reference,answer,agent,team,model\n1,4,4,0,t,a\n1,4,4,0,t,b\n", "agents across its models"),
        ("item,reference,answer,agent,protocol\n1,4,4,0,debate\n1,4,5,0,self\n", "All protocols share round 1"),
        ("item,reference,answer,team_size\n1,4,4,1\n1,4,5,1\n", "2 agents in a team whose `team_size` is 1"),
        ("item,reference,answer,simulated\n1,4,4,true\n2,4,5,false\n", "both simulated and real"),
    ],
)
def test_a_faulty_file_writes_nothing(put, log, content, message):
    with pytest.raises(SteinerscaleError, match=message):
        put(content)
    assert not log.exists()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_log_saved_as_a_table_imports_again(put, log, tmp_path, suffix):
    put(DEBATE, task="debated")
    put(pd.read_csv(io.StringIO(PLAIN), dtype=str).assign(simulated=True, score=0.25).to_csv(), model="made up")
    frame = read_logs(log)
    path = tmp_path / f"saved.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{suffix}")(path)
    assert import_file(path, "number", log).added == 0
    import_file(path, "number", tmp_path / "copy")
    times = ["started", "finished"]
    pd.testing.assert_frame_equal(read_logs(tmp_path / "copy").drop(columns=times), frame.drop(columns=times))
    assert frame["simulated"].sum() == 4


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("ab"), st.sampled_from(["1", "2", ""])), min_size=1))
def test_every_reply_is_logged_once_in_a_team_of_the_counted_size(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("counted")
    given_rows = pd.DataFrame(rows, columns=["item", "model", "answer"]).assign(reference=1)
    given_rows.to_parquet(folder / "replies.parquet")
    for _ in range(2):
        import_file(folder / "replies.parquet", "number", folder / "logs")
    frame = read_logs(folder / "logs")
    assert sorted(zip(frame["item"], frame["model"], frame["response"], strict=True)) == sorted(rows)
    for _, team in frame.groupby(["item", "team"]):
        assert team["agent"].tolist() == list(range(len(team)))
        assert set(team["team_size"]) == {len(team)}


def test_the_command(tmp_path, log):
    (tmp_path / "replies.csv").write_text(PLAIN.replace("reference", "gold"))
    arguments = ["import", str(tmp_path / "replies.csv"), "--kind", "number", "--out", str(log), "--model", "m"]
    first, second = (CliRunner().invoke(app, [*arguments, "--column", "reference=gold"]) for _ in range(2))
    assert "imported, m: 2 items in teams of 1 to 3, 4 replies added (50.0% correct, 25.0% unparsed)" in first.output
    assert "Nothing to add" in second.output
    for wrong, message in [
        (["--column", "gold"], "must be FIELD=COLUMN"),
        (["--column", "referense=gold"], "Did you mean 'reference'"),
        (["--kind", "numbers"], "Did you mean 'number'"),
        (["--task", " "], "--task needs a name"),
        (["--filter", "strict"], "is for lm-evaluation-harness"),
    ]:
        assert message in str(CliRunner().invoke(app, [*arguments, *wrong]).exception)


def test_reasoning_tokens_are_kept_and_make_no_reply_another(put, log):
    put("item,reference,answer,output_tokens\n1,4,4,30\n")
    put("item,reference,answer,output_tokens,reasoning_tokens\n1,4,4,30,20\n2,4,4,30,25\n")
    assert columns(log, "item", "reasoning_tokens") == [("1", None), ("2", 25)]
