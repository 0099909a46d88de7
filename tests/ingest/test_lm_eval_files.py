"""Files that lm-evaluation-harness wrote. `lm_eval/tiny_sums.yaml` says how."""

import json
import shutil
from pathlib import Path

import pytest

from steinerscale import SteinerscaleError, read_logs
from steinerscale.ingest import import_file
from steinerscale.logs.catalog import Catalog

(SAMPLES,) = Path(__file__).with_name("lm_eval").glob("samples_tiny_sums_*")
(LIKELIHOODS,) = Path(__file__).with_name("lm_eval").glob("samples_tiny_likelihood_*")
LINES = [json.loads(line) for line in SAMPLES.read_bytes().splitlines()]


def test_each_repeat_is_imported_once_although_three_filters_logged_it(tmp_path):
    assert len(LINES) == 9
    assert import_file(SAMPLES, "number", tmp_path).added == 12
    frame = read_logs(tmp_path)
    assert frame["response"].tolist() == [reply for line in LINES[:3] for reply in line["resps"][0]]
    assert frame["reference"].unique().tolist() == ["5", "6", "1,000"]
    assert frame["response"][frame["correct"]].tolist() == [" The answer is 5."]
    assert set(zip(frame["task"], frame["team_size"], strict=True)) == {("tiny_sums", 4)}
    assert Catalog(tmp_path).current_items("tiny_sums")["0"].question == "What is 2 + 3?"
    assert import_file(SAMPLES, "number", tmp_path).added == 0


@pytest.mark.parametrize("stem", ["results", "my_run"])
def test_the_model_is_named_by_the_results_file_beside_it(tmp_path, stem):
    samples = Path(shutil.copy(SAMPLES, tmp_path))
    results = samples.with_name(samples.name.replace("samples_tiny_sums", stem)).with_suffix(".json")
    results.write_text(json.dumps({"results": {}, "model_name": "org/model"}, indent=2))
    assert import_file(samples, "number", tmp_path / "logs").added == 12
    assert set(read_logs(tmp_path / "logs")["team"]) == {"org/model"}


def test_a_filters_answers_in_place_of_the_raw_text(tmp_path):
    import_file(SAMPLES, "number", tmp_path, filter="each")
    assert read_logs(tmp_path)["answer"].fillna("-").tolist() == [*"---5", *"8---", "1500", "-", "250", "-"]


def test_a_field_of_the_document_as_the_id(tmp_path):
    import_file(SAMPLES, "number", tmp_path, columns={"item": "doc.question"})
    assert "What is 2 + 3?" in set(read_logs(tmp_path)["item"])


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        (SAMPLES, {"filter": "vote"}, "votes or takes the first"),
        (SAMPLES, {"filter": "eachh"}, "Did you mean 'each'"),
        (SAMPLES, {"columns": {"score": "bypass"}}, "--column takes only"),
        (SAMPLES, {"filter": "first", "keep_grades": True}, "one grade to all 4 repeats"),
        (LIKELIHOODS, {}, "line 1: this task scored likelihoods"),
    ],
)
def test_what_cannot_be_a_team_is_refused(tmp_path, path, options, message):
    with pytest.raises(SteinerscaleError, match=message):
        import_file(path, "number", tmp_path, **options)


def test_two_runs_joined_into_one_file_are_refused(tmp_path):
    text = SAMPLES.read_text()
    (tmp_path / "both.jsonl").write_text(text + text.replace("is 5.", "is 7."))
    with pytest.raises(SteinerscaleError, match="line 10: item 0 has other replies on line 1"):
        import_file(tmp_path / "both.jsonl", "number", tmp_path / "logs")


def scored(tmp_path, filters):
    """One reply to each of ten items, in the layout of `LINES`. Eight end on the answer, and one of those marks it."""
    replies = ["The answer is 4.", *["3 and 1 or so, 4"] * 7, "5", "5"]
    answers = {"flexible": ["4"] * 8 + ["5"] * 2, "strict": ["4", *["[invalid]"] * 9]}
    lines = [
        LINES[0]
        | {"doc_id": item, "target": "['4', 'four']", "resps": [[reply]], "filtered_resps": [answers[name][item]]}
        | {"filter": name, "metrics": ["exact_match"], "exact_match": float(answers[name][item] == "4")}
        for name in filters
        for item, reply in enumerate(replies)
    ]
    path = tmp_path / SAMPLES.name
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def test_the_harnesses_own_scores_are_compared_or_kept(tmp_path):
    both = scored(tmp_path, ["strict", "flexible"])
    ours = import_file(both, "number", tmp_path / "ours")
    assert ours.notes == ["The harness's own scores: exact_match with strict 10.0%; exact_match with flexible 80.0%."]
    assert "(10.0% correct" in ours.describe(tmp_path)
    with pytest.raises(SteinerscaleError, match="under strict and flexible"):
        import_file(both, "number", tmp_path / "kept", keep_grades=True)
    import_file(both, "number", tmp_path / "kept", keep_grades=True, filter="flexible")
    frame = read_logs(tmp_path / "kept")
    assert frame[["response", "answer", "correct"]].values.tolist()[7:9] == [
        ["3 and 1 or so, 4", "4", True],
        ["5", "5", False],
    ]
    assert "on 3 of 10" in import_file(scored(tmp_path, ["flexible"]), "number", tmp_path / "one").notes[1]
