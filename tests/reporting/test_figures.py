"""Figures and their tables."""

import re
import warnings
from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text
from reports import overview, real
from studies import run
from synthetic import Estimates, SyntheticLog, Votes, condition, rows, team
from views import charts, lines, shown_tables

import steinerscale
from steinerscale.analysis.number_format import number
from steinerscale.plugins import unload_plugins
from steinerscale.reporting.charts import Series, Shade
from steinerscale.reporting.drawing import _figure, draw, drawable, fitted, inches
from steinerscale.reporting.names import ShortNames


def is_drawn_from(mark, table, x="n"):
    return np.array_equal(mark.x, table[x]) and np.allclose(mark.y, 100 * table["value"])


def test_every_figure_is_written_twice_under_a_safe_name_with_embedded_fonts(hostile):
    files = list((hostile.results / "figures").iterdir())
    assert {path.stem.split("-")[0] for path in files} == {
        *("scaling", "frontier", "rounds", "revision", "selectors", "forecast"),
        *("mse", "item_biases", "temperature"),
    }
    assert sorted(path.name for path in hostile.results.parent.iterdir()) == ["logs", "results"]
    for path in (path for path in files if path.suffix == ".pdf"):
        assert set(path.stem) <= set("abcdefghijklmnopqrstuvwxyz0123456789-_")
        assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
        assert b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes()


def test_curves_and_bands_are_the_tables_own_numbers(tmp_path):
    SyntheticLog(tmp_path, 50).study(Votes.planted(50), real("m"), sizes=(1, 2, 4), rounds=4)
    found = overview(tmp_path)
    (panel,), scaling = charts(found)["scaling-task"].panels, found.tables["scaling"]
    vote, line = rows(scaling, metric="plurality", source="pooled"), lines(panel)["plurality"]
    assert is_drawn_from(line, vote) and np.allclose([line.low, line.high], 100 * vote[["low", "high"]].T)
    assert is_drawn_from(lines(panel)["debate, round 4"], rows(scaling, metric="plurality", round=4))
    loss, reach = panel.marks[-1], rows(scaling, metric="pass", source="pooled")
    assert isinstance(loss, Shade) and np.allclose([loss.low, loss.high], [line.y, 100 * reach["value"]])


def test_rounds_are_drawn_along_an_axis_of_rounds(tmp_path):
    for name, protocols in (("one", ["debate"]), ("two", ["debate", "self"])):
        log = SyntheticLog(tmp_path / name, 50)
        log.study(Votes.planted(50), real("m"), sizes=(2, 4), rounds=4, protocols=protocols)
    for name, expected in {
        "one": {"N = 2": ("debate", 2), "N = 4": ("debate", 4)},
        "two": {"debate": ("debate", 4), "revising alone": ("self", 4)},
    }.items():
        found = overview(tmp_path / name)
        (panel,) = charts(found)["rounds-task"].panels
        assert panel.x == "Round" and lines(panel).keys() == expected.keys()
        for label, (protocol, n) in expected.items():
            run = rows(found.tables["scaling"], metric="plurality", source="observed", n=n)
            own = run[run["protocol"].isna() | (run["protocol"] == protocol)].sort_values("round")
            assert len(own) == 4 and is_drawn_from(lines(panel)[label], own, "round")


def test_selectors_are_curves_over_n_beside_their_own_vote_and_pass(rich):
    table = rows(rich.tables["selectors"], team="org/big", condition=rich.scopes[0].condition)
    panels = {panel.title: panel for panel in charts(rich)["selectors-sample_arithmetic-simulated"].panels}
    pooled, own = lines(panels["big\ndrawn from all replies"]), rows(table, selector="confidence", source="pooled")
    for label, metric in (("a vote by confidence", "accuracy"), ("plurality", "baseline"), ("pass@N", "pass")):
        assert pooled[label].x.tolist() == [1, 2, 3, 4] and is_drawn_from(pooled[label], rows(own, metric=metric))
    judge = rows(table, protocol="judge,write,model=org/big", metric="accuracy")
    assert is_drawn_from(lines(panels["big\nas run"])["a judge's own answer (by big)"], judge)


def test_no_figure_has_a_single_point_or_repeats_the_first(tmp_path):
    SyntheticLog(tmp_path / "alone", 20).add(np.zeros((20, 1), int), real("m"))
    assert not charts(overview(tmp_path / "alone"))
    SyntheticLog(tmp_path / "debate", 20).study(Votes.planted(20), real("m"), sizes=(1, 3), rounds=2)
    found = overview(tmp_path / "debate")
    assert set(charts(found)) == {"scaling-task", "frontier-task", "rounds-task"}
    assert "revision_by_size-task" in shown_tables(found)


def test_one_models_item_biases_are_many_points_and_so_are_drawn(tmp_path):
    SyntheticLog(tmp_path, 20, kind="estimate").study(Estimates.planted(20), real("m"), sizes=(3,))
    found = overview(tmp_path)
    dots, biases = lines(charts(found)["item_biases-task"].panels[0]), found.tables["item_biases"]["bias"]
    assert np.allclose(dots["one item"].y, biases) and dots["median"].y.tolist() == [biases.median()]


def test_the_cheapest_way_to_a_score_is_the_first_row_that_reaches_it(tmp_path):
    log = SyntheticLog(tmp_path, 200)
    for model, accuracy in (("small", 0.45), ("large", 0.6)):
        log.study(Votes.planted(200, accuracy, 0.2), real(model), sizes=(3, 9), rounds=2)
    prices = {"small": {"input": 1, "output": 1}, "large": {"input": 8, "output": 8}}
    found = overview(tmp_path, prices=prices, mix_sizes=[])
    every, table = found.tables["frontier"], shown_tables(found)["frontier-task"]
    assert {row["Team"] for row in table} >= {"small", "large"}
    for target in (44, 50, 55, 62, 70):
        reaching = every[100 * every["value"] >= target]
        cheapest = reaching.loc[reaching["spent"].idxmin()]
        first = next(row for row in table if float(row["Score (%)"]) >= target)
        assert (first["Team"], int(first["N"])) == (cheapest["team"], cheapest["n"])
        assert float(first["Cost per item"]) == pytest.approx(cheapest["spent"], rel=0.005)


def test_each_frontier_has_its_own_unit_and_unpriced_models_share_none(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    for seed, model in enumerate(("priced", "free", "other")):
        log.study(Votes.planted(40, seed=seed), real(model), sizes=(3,))
    found = overview(tmp_path, prices={"priced": {"input": 1, "output": 1}})
    axes = {panel.title: panel.x for panel in charts(found)["frontier-task"].panels}
    assert axes == {"priced": "Price per item", "free": "Tokens per item", "other": "Tokens per item"}
    for row in shown_tables(found)["frontier-task"]:
        assert row["Cost per item"].endswith("tokens") == (row["Team"] != "priced")


def test_equal_cost_has_a_table_in_which_an_unmatched_protocol_has_no_gain(tmp_path):
    SyntheticLog(tmp_path, 60).study(Votes.planted(60), real("m"), sizes=(2, 8), rounds=2)
    found = overview(tmp_path)
    pair, eight = shown_tables(found)["equal_cost-task"]
    gain = rows(found.tables["equal_cost"], metric="gain", n=2)["value"].item()
    assert (pair["N"], pair["Gain (points)"], eight["N"], eight["Gain (points)"]) == (
        "2",
        f"{100 * gain:+z.1f}",
        "8",
        "",
    )


def test_every_number_in_a_table_is_in_a_csv_file_that_it_names(rich):
    checked = 0
    for shown in (shown for shown in rich if shown.table):
        held = set()
        for name in shown.sources:
            values = rich.tables[name].filter(["value", "possible_low", "possible_high"]).stack().dropna()
            held |= {number(value, unit) for value in values for unit in {c.unit for c in shown.view.columns}}
        shown_values = {entry.value for _, entries in shown.table.rows for entry in entries} - {""}
        assert shown_values and shown_values <= held, shown.name
        checked += 1
    assert checked > 15


def test_real_and_simulated_teams_and_like_named_tasks_get_their_own_files(tmp_path):
    for task, who in (("A/b", real("m")), ("a b", real("m")), ("a b", "planted")):
        SyntheticLog(tmp_path, 4, task).add(np.zeros((4, 2), int), who)
    found = charts(overview(tmp_path))
    assert {name: chart.simulated for name, chart in found.items() if name.startswith("scaling")} == {
        "scaling-a-b": False,
        "scaling-a-b-2": False,
        "scaling-a-b-simulated": True,
    }
    with warnings.catch_warnings(action="error"):
        assert draw(found["scaling-a-b"]) == draw(found["scaling-a-b"])


def test_of_many_models_a_figure_has_the_weakest_a_middle_and_the_strongest_and_its_table_has_all(tmp_path):
    log, random = SyntheticLog(tmp_path, 14), np.random.default_rng(0)
    for right in range(1, 10):
        answers = (np.arange(14) >= right).astype(int)[:, None].repeat(2, axis=1)
        log.add(answers, real(f"m{right}"), logprob=-random.random((14, 2)))
    found = overview(tmp_path, mix_sizes=[])
    assert [panel.title for panel in charts(found)["selectors-task"].panels] == ["m1", "m5", "m9"]
    assert len({row["Team"] for row in shown_tables(found)["selectors-task"]}) == 9


def test_labels_fit_and_stay_apart():
    assert drawable("模型 é $x$\x1b") == "\\u6a21\\u578b é $x$\\x1b"
    long = fitted("start" + "x" * 5000 + "end", 1.5, 8)
    assert inches(long, 8) <= 1.5 and long.startswith("start") and long.endswith("end") and long.count("\n") == 1
    short = ShortNames(teams=["a/same", "b/same", "org/own", "run/checkpoint-5"])
    assert [short(label) for label in ("a/same", "org/own", "run/checkpoint-5")] == [
        "a/same",
        "own",
        "run/checkpoint-5",
    ]


def stays_on_the_page(figure):
    figure.draw_without_rendering()
    texts = [axes.title for axes in figure.axes] + [axes.xaxis.label for axes in figure.axes] + figure.texts
    boxes = {artist: artist.get_window_extent() for artist in (*filter(Text.get_text, texts), *figure.legends)}
    assert [pair for pair in combinations(boxes, 2) if boxes[pair[0]].overlaps(boxes[pair[1]])] == []
    drawn = figure.get_tightbbox().extents
    return (drawn[:2] >= 0).all() and (drawn[2:] <= figure.get_size_inches()).all()


def test_text_stays_on_the_page_in_the_files_and_in_the_figures_that_users_edit(tmp_path):
    log = SyntheticLog(tmp_path, 8, "a task with a long name " * 4, "estimate")
    for model in range(4):
        log.study(Estimates.planted(8, seed=model), f"Model-{model}-" + "Instruct-" * 6, sizes=(2, 3))
    found = overview(tmp_path, mix_sizes=[])
    editable = steinerscale.figures(found.tables)
    assert editable.keys() == charts(found).keys() and len(editable) >= 4
    for name, chart in charts(found).items():
        with _figure(chart) as figure:
            assert stays_on_the_page(figure), name
        assert stays_on_the_page(editable[name]), name


def test_legends_titles_and_captions_are_words(rich):
    texts = []
    for shown in rich:
        texts += [shown.view.title, shown.view.caption]
        if shown.table:
            texts += [shown.table.common, *(key for keys, _ in shown.table.rows for key in keys)]
        for chart in shown.charts:
            texts.append(chart.heading)
            for panel in chart.panels:
                texts += [panel.title, panel.x, *panel.names, *(mark.label for mark in panel.marks)]
    said = "\n".join(texts).replace("sample_arithmetic", "")
    assert "a judge's own answer (by big)" in said and "debate (private layout, ring topology)" in said
    assert not re.findall(r".*(?:\w=|[a-z],[a-z]|[a-z]_\w|\bself\b|org/).*", said)


def test_a_judge_that_speaks_after_every_round_has_a_row_for_each(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from steinerscale.plugins import PROTOCOLS, Debate, Judge, TurnPlan, View\n"
        "@PROTOCOLS.register\n"
        "class Judged(Debate, Judge):\n"
        "    name: str = 'mine'\n"
        "    def turns(self, size, rounds):\n"
        "        return [TurnPlan(2, 'judge'), TurnPlan(2), TurnPlan(3, 'judge')]\n"
        "    def views(self, turn):\n"
        "        return [View(range(turn.size))] if turn.plan.role == 'judge' else super().views(turn)\n"
    )
    template = '{% include "revise_shared.jinja" %}{% block judge %}{% include "judge.jinja" %}{% endblock %}'
    (tmp_path / "both.jinja").write_text(template)
    try:
        run(tmp_path, plugins=["mine.py"], protocol={"name": "mine", "template": "both.jinja"}, rounds=2)
    finally:
        unload_plugins()
    tables = shown_tables(overview(tmp_path / "logs"))
    (rules,) = (table for name, table in tables.items() if name.startswith("discretionary"))
    ways = [row["Way"] for row in rules]
    assert len(set(ways)) == len(ways) and sum(way.endswith("(after round 2)") for way in ways) == 1


def test_words_come_from_the_settings_and_a_label_that_the_user_chose_stays(tmp_path):
    protocols = [{"topology": "ring", "peer_tokens": 40}, {"label": "My_own", "show": "answers"}, "self"]
    judges = [{"after": 2, "enforce_format": False}]
    run(tmp_path, protocol=protocols, judges=judges, temperature=0.7, max_tokens=160)
    run(tmp_path, name="other", rounds=1, temperature=0.7, max_tokens=80)
    found = overview(tmp_path / "logs")
    assert {found.short(setting.label) for setting in found.tables.settings.values() if setting.type != "team"} >= {
        "debate (40 tokens of each peer, ring topology)",
        "My_own",
        "revising alone",
        "a judge's pick (format not enforced, after round 2)",
        "answer first (temperature 0.7, up to 160 tokens)",
        "answer first (temperature 0.7, up to 80 tokens)",
    }


def test_axes_that_measure_the_same_have_the_same_limits(tmp_path):
    log = SyntheticLog(tmp_path, 30)
    for model, accuracy, size in (("weak", 0.2, 3), ("strong", 0.9, 8)):
        log.study(Votes.planted(30, accuracy, 0.3), model, sizes=(1, size), rounds=2)
    found = charts(overview(tmp_path, mix_sizes=[]))
    for name in ("scaling-task-simulated", "rounds-task-simulated"):
        with _figure(found[name]) as figure:
            weak, strong = figure.axes
            assert (weak.get_xlim(), weak.get_ylim()) == (strong.get_xlim(), strong.get_ylim()), name
            for axes in figure.axes:
                assert axes.get_ylim()[0] <= axes.dataLim.y0 and axes.dataLim.y1 <= axes.get_ylim()[1], name


@pytest.mark.parametrize(("models", "mean", "averaged"), [(2, False, False), (2, True, True), (7, False, True)])
def test_models_are_shown_one_by_one_unless_the_mean_is_asked_for_or_they_are_many(tmp_path, models, mean, averaged):
    log, names = SyntheticLog(tmp_path, 4), [f"m{number}" for number in range(models)]
    for name in names:
        log.add([[0, 0], [0, 1], [1, 1], [0, 0]], real(name))
    found, label = overview(tmp_path, mean=mean, mix_sizes=[]), f"Mean of {models} models"
    figures, teams = charts(found), [row["Team"] for row in shown_tables(found)["scaling-task"]]
    if averaged:
        assert label in figures["scaling-task"].heading and len(figures["scaling-task"].panels) == 1
        assert figures["teams-task"].panels[0].names == teams == [label, *names]
    else:
        assert [panel.title for panel in figures["scaling-task"].panels] == teams == names
        assert "teams-task" not in figures


def test_the_ceiling_of_a_small_pool_is_not_shown(tmp_path):
    for size in (3, 20):
        SyntheticLog(tmp_path / str(size), 4).add(np.repeat([[0], [1], [1], [1]], size, axis=1), real("m"))
        (row,) = shown_tables(overview(tmp_path / str(size)))["summary-task"]
        assert row.get("Vote of the whole pool (%)") == ("25.0" if size == 20 else None)


@pytest.mark.parametrize("who", [real("model"), team("mix", ["a", "b", "c"], simulated=False)], ids=["model", "mix"])
def test_a_debate_that_lacks_the_hard_items_is_not_drawn_above_round_1(tmp_path, who):
    log, answers = SyntheticLog(tmp_path, 40), np.zeros((40, 3), int)
    answers[30:] = 1
    log.add(answers, who)
    log.add(answers[:, :1], who)
    log.add(answers[:30], who, stage=("debate", 2))
    figures = charts(overview(tmp_path))
    first = lines(figures["scaling-task"].panels[0])
    assert not [label for label in first if "debate" in label] and set(first["plurality"].y) == {75}
    (rounds,) = figures["rounds-task"].panels
    assert [mark.y.tolist() for mark in rounds.marks] == [[100, 100]] and "30 items" in figures["rounds-task"].heading


def test_a_figure_sets_no_curve_against_one_on_other_items(tmp_path):
    random = np.random.default_rng(0)
    errors = random.normal(np.repeat([0, 4], [30, 10])[:, None], 0.5, (40, 3))
    for task, kind, answers in (("fermi", "estimate", errors), ("vote", "number", (errors > 2).astype(int))):
        log = SyntheticLog(tmp_path, 40, task, kind)
        log.add(answers, real("m"), logprob=-random.random((40, 3)))
        log.add(answers[:30], real("m"), stage=("debate", 2))
    figures = charts(overview(tmp_path))
    mse = lines(figures["mse-fermi"].panels[0])
    assert min(mse["measured"].y) > max(mse["bias floor"].y) > 3
    assert {y for mark in figures["selectors-vote"].panels[0].marks for y in mark.y} == {75}


def test_bounds_carry_on_a_curve_that_a_short_pool_stops(tmp_path):
    log = SyntheticLog(tmp_path, 100)
    log.add(np.ones((5, 1), int), real("m"))
    log.add(np.tile([0, 1, 1, 1, 1], (95, 1)), real("m"), items=range(5, 100))
    (panel,) = charts(overview(tmp_path))["scaling-task"].panels
    ends = [(mark.x[-1], mark.y[-1]) for mark in panel.marks if isinstance(mark, Series) and "bounds" in mark.label]
    assert np.allclose(ends, [(5, 95), (5, 100), (5, 0), (5, 5)])


def test_rows_and_panels_on_different_items_say_so(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.add(np.zeros((40, 2), int), real("a"))
    log.add(np.zeros((30, 2), int), real("b"))
    table = shown_tables(overview(tmp_path, mean=True))["scaling-task"]
    assert sorted((row["Team"], row["Items"]) for row in table) == [
        ("Mean of 2 models", "30"),
        ("a", "40"),
        ("b", "30"),
    ]
    panels = charts(overview(tmp_path))["scaling-task"].panels
    assert sorted(panel.title for panel in panels) == ["a\n40 items", "b\n30 items"]


def test_a_table_has_no_mean_over_some_of_the_models(tmp_path):
    log = SyntheticLog(tmp_path, 4)
    for model, size in (("a", 2), ("b", 2), ("c", 3)):
        log.add(np.zeros((4, size), int), real(model))
    table = shown_tables(overview(tmp_path, mean=True))["scaling-task"]
    assert [row["Team"] for row in table] == ["Mean of 3 models", "a", "b", "c"]


def test_a_mix_under_another_condition_is_not_counted_among_the_models(tmp_path):
    log = SyntheticLog(tmp_path, 4)
    for model in "ab":
        log.add(np.zeros((4, 3), int), real(model))
    log.add(np.zeros((4, 2), int), team("mix", ["a", "b"], simulated=False), condition(temperature=1.0))
    tables = shown_tables(overview(tmp_path, mean=True))
    (summary,) = (table for name, table in tables.items() if name.startswith("summary"))
    assert [row["Team"] for row in summary] == ["Mean of 2 models", "a", "b", "mix"]


def test_as_many_items_are_not_taken_for_the_same_items(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.add(np.zeros((20, 2), int), real("a"))
    log.add(np.ones((20, 2), int), real("b"), items=range(20, 40))
    found = overview(tmp_path)
    assert not [name for name in found.tables if name.startswith("mean_")]
    assert [row["Items"] for row in shown_tables(found)["scaling-task"]] == ["20 (set 1)", "20 (set 2)"]
    titles = [panel.title for panel in charts(found)["scaling-task"].panels]
    assert titles == ["a\n20 items (set 1)", "b\n20 items (set 2)"]
