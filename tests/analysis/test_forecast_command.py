"""The forecast from a log: its tables, its sentences and its refusals."""

import shlex

import numpy as np
import pandas as pd
import pytest
import support
from reports import cli
from support import steinerscale
from synthetic import Estimates, SyntheticLog, Votes, team

from steinerscale import SteinerscaleError, analyze, read_logs
from steinerscale.logs.runs import read_runs
from steinerscale.privacy import public_study
from steinerscale.study import load_study

FIGURES = ["value", "low", "high", "items"]


def run(folder, **options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    print(support.cli("forecast", folder / "logs", "--out", folder / "results", *flags).output)
    return [pd.read_csv(folder / f"results/tables/{name}.csv") for name in ("forecast", "forecast_advice")]


def write_pilot(folder, items=200, kind="number", **study):
    population = Estimates.planted(items, bias_share=0.6) if kind == "estimate" else Votes.planted(items, unparsed=0.1)
    log = SyntheticLog(folder / "logs", items, kind=kind)
    log.study(population, **{"sizes": [5]} | study)
    return log


@pytest.mark.parametrize(
    ("kind", "metrics"), [("number", ["pass", "plurality"]), ("estimate", ["pass", "within_order", "mae", "mse"])]
)
def test_the_forecast_continues_the_pooled_curve_and_analyze_gives_the_same(tmp_path, kind, metrics):
    write_pilot(tmp_path, kind=kind)
    (forecast, advice), tables = run(tmp_path), analyze(tmp_path / "logs")
    assert set(tables["scaling"]) <= set(forecast)
    assert list(zip(forecast.metric, forecast.n, strict=True)) == [(m, n) for m in metrics for n in range(1, 31)]
    assert set(forecast.source) == {"forecast"}
    assert forecast.protocol.isna().all()
    assert forecast.simulated.all()
    known = forecast.query("n <= 5").set_index(["metric", "n"])[FIGURES]
    pooled = tables["scaling"].query("source == 'pooled'").set_index(["metric", "n"]).loc[known.index, FIGURES]
    assert known.to_numpy() == pytest.approx(pooled.to_numpy())
    assert forecast[FIGURES].to_numpy() == pytest.approx(tables["forecast"][FIGURES].to_numpy())
    assert advice.sure_n.tolist() == tables["forecast_advice"].sure_n.tolist()
    assert forecast.eval("low < value < high").all()
    assert forecast.query("metric == 'pass'").eval("0 <= possible_low <= low < high <= possible_high <= 1").all()


@pytest.mark.parametrize(("kind", "metric"), [("number", "plurality"), ("estimate", "mae")])
def test_the_advice_comes_first_and_names_a_team_that_is_surely_within_the_tolerance(tmp_path, capsys, kind, metric):
    write_pilot(tmp_path, kind=kind, rounds=2)
    forecast, advice = run(tmp_path, n=20, tolerance=0.04)
    curve, row = forecast[forecast.metric == metric].set_index("n").value, advice.set_index("metric").loc[metric]
    close = curve >= curve[20] - 0.04 if metric == "plurality" else curve <= curve[20] * 1.04
    assert row.fewest_n <= close.idxmax() < row.enough_n == row.sure_n <= 10
    assert (row.enough_tokens, row.tokens) == (150 * row.enough_n, 3000)
    assert row.items_paired < row.items_unpaired
    printed = capsys.readouterr().out
    assert printed.splitlines()[1].startswith(f"  A team of {row.enough_n:.0f} is enough")
    for text in ("[SIMULATED]", "cannot exclude", "Revision rounds are not forecast"):
        assert text in printed


def test_sixty_hard_items_by_five_replies_advise_no_size(tmp_path, capsys):
    SyntheticLog(tmp_path / "logs", 60).study(Votes.planted(60, icc=0.2, seed=1), sizes=[5])
    row = run(tmp_path)[1].set_index("metric").loc["plurality"]
    assert row[["enough_n", "enough_value", "enough_tokens"]].isna().all()
    assert (row.next_pilot, row.next_items) == (15, 500)
    printed = capsys.readouterr().out
    assert "too small" in printed.splitlines()[1]
    assert "No run can enlarge" in printed


def test_the_printed_command_enlarges_the_pilot_and_keeps_its_replies(tmp_path):
    logs, study = tmp_path / "my logs", tmp_path / "study.yaml"
    study.write_text(
        "{tasks: sample_arithmetic, limit: 25, models: m, engine: simulated, team_sizes: [2, 3], rounds: 2}"
    )
    cli("run", study, "--out", logs)
    before = read_logs(logs)
    printed = cli("forecast", logs, "--out", tmp_path / "results", "--tolerance", 0.001)
    program, *arguments = shlex.split(printed.splitlines()[-1])
    assert program == "steinerscale"
    cli(*arguments)
    after = read_logs(logs)
    assert after[after["round"] == 1].groupby("item").size().tolist() == [15] * 40
    assert (after["round"] == 2).sum() == (before["round"] == 2).sum() == 125
    assert after.run.isin(before.run).sum() == len(before)
    cli("run", study, "--out", logs, "--set", "temperature=0.9", "--set", "rounds=1")
    assert analyze(logs, draws=200, max_n=2)["cells"].temperature.tolist() == [0.9]


def test_a_next_pilot_that_lacks_a_private_option_cannot_be_run_as_it_is(tmp_path):
    logs, study = tmp_path / "logs", tmp_path / "study.yaml"
    study.write_text("{tasks: sample_arithmetic, models: m, engine: simulated, team_sizes: [5], rounds: 1}")
    cli("run", study, "--out", logs)
    (record,) = read_runs(logs)
    record.study["engine"]["options"] = public_study({"options": {"extra_body": {"user": "me"}}})["options"]
    record.save(logs)
    assert "replace each *fill-in" in cli("forecast", logs, "--out", tmp_path, "--tolerance", 0.001)
    with pytest.raises(SteinerscaleError, match="fill-in"):
        load_study(tmp_path / "next-pilot-1.yaml")


def test_items_of_an_interrupted_pilot_keep_their_places(tmp_path):
    log, random = SyntheticLog(tmp_path / "logs", 130), np.random.default_rng(0)
    answers = Votes.planted(100).draw(1, 6, random)[:, 0]
    log.add(answers[:60], items=range(30, 90))
    log.add(answers[60:98, :4], items=range(90, 128))
    log.add(answers[98:, :1], items=range(128, 130))
    curve = run(tmp_path)[0].query("metric == 'pass'")
    assert set(curve["items"]) == {100}
    right = [answers[:60] == 0, answers[60:98, :4] == 0, answers[98:, :1] == 0]
    assert curve.value.iloc[0] == pytest.approx(np.concatenate([each.mean(axis=1) for each in right]).mean())
    assert curve.value.is_monotonic_increasing


def test_a_pool_that_reaches_the_team_needs_no_forecast(tmp_path, capsys):
    write_pilot(tmp_path, 30, sizes=[30])
    tables = analyze(tmp_path / "logs", draws=200)
    assert "pilot" in tables.omitted["forecast"]
    exact = tables["scaling"].query("source == 'pooled' and metric == 'plurality' and n <= 10").value
    assert run(tmp_path, n=10)[0].query("metric == 'plurality'").value.tolist() == pytest.approx(exact.tolist())
    assert "cannot exclude" not in capsys.readouterr().out


@pytest.mark.parametrize(("kind", "answer"), [("estimate", np.nan), ("estimate", 0.0), ("number", -1), ("number", 0)])
def test_a_pilot_with_one_outcome_stays_there(tmp_path, capsys, kind, answer):
    SyntheticLog(tmp_path / "logs", 50, kind=kind).add(np.full((50, 4), answer), output_tokens=None)
    forecast, advice = run(tmp_path)
    assert advice.query("metric == 'pass'").items_paired.item() == 385
    last = forecast.query("n == 30 and metric in ['pass', 'plurality', 'within_order']")
    assert last.value.tolist() == pytest.approx([float(answer == 0)] * 2, abs=0.01)
    assert "nan" not in capsys.readouterr().out


@pytest.mark.parametrize(("items", "size"), [(200, 2), (19, 5)])
def test_a_pilot_that_is_too_small_is_refused(tmp_path, items, size):
    write_pilot(tmp_path, items, sizes=[size])
    with pytest.raises(SteinerscaleError, match="the pilot is too small"):
        run(tmp_path)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    "options", [{"n": 1}, {"n": 257}, {"tolerance": 1}, {"tolerance": np.nan}, {"difference": 0}, {"difference": 2}]
)
def test_impossible_questions_are_refused(tmp_path, options):
    with pytest.raises(SteinerscaleError, match="team size" if "n" in options else next(iter(options))):
        run(tmp_path, **options)


def test_the_command_names_the_cells_that_it_skips(tmp_path):
    write_pilot(tmp_path, 40).add(np.zeros((40, 4), int), team("pair", ["a", "b"]))
    printed = steinerscale("forecast", "logs", "--n", 12, cwd=tmp_path).stdout
    assert "No forecast for task, pair" in printed
    assert pd.read_csv(tmp_path / "results/tables/forecast.csv").n.max() == 12
