"""`analyze --by`, against figures counted from the log."""

import json

import pytest
from studies import run
from views import charts, lines

import steinerscale
from steinerscale.errors import SteinerscaleError
from steinerscale.reporting.contents import Contents


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("categories")
    rows = (
        {"question": f"{n} + {n}?", "answer": 2 * n, "level": [10, 9.0, None][n % 3], "serial": n}
        | {"tags": ["odd" if n % 2 else "even", "any"]}
        for n in range(66)
    )
    (folder / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run(
        folder,
        tasks=[{"path": "sums.jsonl", "kind": "number"}, {"name": "sample_fermi", "limit": 2}],
        models=["a", "b"],
    )
    return folder / "logs"


@pytest.fixture(scope="module")
def tables(logs):
    return steinerscale.analyze(logs, by=["level", "tags"], draws=100)


def plurality(team):
    votes = team["answer"].value_counts()
    leaders = votes.index[votes == votes.max()]
    return team.drop_duplicates("answer").set_index("answer").loc[leaders, "correct"].mean()


def test_each_category_has_its_own_items_figures_in_every_round_and_for_each_model(logs, tables):
    log = steinerscale.read_logs(logs, items=True).query("task == 'sums' and team_size == 3 and level == '9.0'")
    assert len(log) == 22 * 3 * 2 * 2
    teams = log.groupby(["team", "round", "item"])
    votes = teams[["answer", "correct"]].apply(plurality).groupby(["team", "round"]).mean()
    passes = teams["correct"].any().groupby(["team", "round"]).mean()
    wanted = "category == '9' and n == 3 and source == 'observed'"
    rows = tables["category_scaling"].query(wanted)
    found = rows.pivot(index=["team", "round"], columns="metric", values="value")
    assert set(rows["items"]) == {22} and len(found) == 4
    assert found["plurality"].to_dict() == pytest.approx(votes.to_dict())
    assert found["pass"].to_dict() == pytest.approx(passes.to_dict())
    assert found["plurality_change"]["b", 2] == pytest.approx(votes["b", 2] - votes["b", 1])
    mean = tables["mean_category_scaling"].query(f"{wanted} and metric == 'plurality' and round == 2")
    assert mean["value"].tolist() == pytest.approx([(votes["a", 2] + votes["b", 2]) / 2])


def test_categories_are_in_order_and_add_up_to_the_whole(tables):
    rows = tables["category_gains"].query("team == 'a' and source == 'pooled' and metric == 'pass' and n_from == 1")
    assert rows[["category", "items"]].to_numpy().tolist() == [
        *(["9", 22], ["10", 22], ["(empty)", 22]),
        *(["any", 66], ["even", 33], ["odd", 33]),
    ]
    whole = tables["gains"].query("task == 'sums' and team == 'a' and source == 'pooled' and metric == 'pass'")
    assert rows["value"][:3].mean() == pytest.approx(whole.query("n_from == 1")["value"].item())


def test_the_figures_have_a_panel_for_each_category(tables):
    panels = charts(Contents(tables))["categories-sums-simulated"].panels
    assert len(panels) == 6 and panels[0].title.startswith("level: 9\n22 items")
    assert set(lines(panels[0])) == {f"{team}, {way}" for team in "ab" for way in ("round 1", "debate, round 2")}


@pytest.mark.parametrize(
    ("column", "error"), [("serial", "66 different values, and the limit is 60"), ("levle", "Did you mean 'level'")]
)
def test_an_unknown_column_and_too_many_categories_are_refused(logs, column, error):
    with pytest.raises(SteinerscaleError, match=error):
        steinerscale.analyze(logs, by=column)
