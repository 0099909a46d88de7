"""One study of all five task types, with its figure and its table."""

import pytest
from support import ROOT
from views import charts, shown_tables

import steinerscale
from steinerscale.analysis.scopes import find_estimate
from steinerscale.reporting.charts import Series
from steinerscale.reporting.contents import Contents


def test_the_shipped_study_gives_all_five_types(tmp_path, shared):
    smaller = ["engine={name: simulated, options: {accuracy: 0.5, icc: 0.2}}", "limit=8", "team_sizes=[1, 3]"]
    steinerscale.run(ROOT / "configs/five_types.yaml", tmp_path, overrides=smaller)
    protocols = steinerscale.read_logs(tmp_path).dropna(subset="protocol").groupby("task")["protocol"].agg(set)
    assert protocols["protoqa"] == {"debate", "self"}
    assert protocols["gsm8k_steps"] - protocols["realfp"] == {"relay"}

    tables = steinerscale.analyze(tmp_path, draws=100)
    overview = Contents(tables)
    pooled, best = {"source": "pooled", "n": 4}, {"task": "gsm8k_steps", "rule": "best", "n": 3}
    expected = {
        "Disjunctive": ("scaling", pooled | {"task": "gsm8k_steps"}, "pass", "plurality"),
        "Compensatory": ("scaling", pooled | {"task": "realfp"}, "pass", "within_order"),
        "Additive": ("scaling", pooled | {"task": "protoqa"}, "ideal_coverage", "coverage"),
        "Conjunctive": ("chain", {"n": 3, "steps": None}, "potential", "chain"),
        "Discretionary": ("discretionary", best, "pass", "accuracy"),
    }
    chart, shown = charts(overview)["five_types-simulated"], shown_tables(overview)["five_types-simulated"]
    for (name, (table, keys, *metrics)), panel, row in zip(expected.items(), chart.panels, shown, strict=True):
        sources = [{}, {"source": "observed"} if table == "chain" else {}]
        values = [
            100 * find_estimate(tables[table], metric=m, **keys, **s).value
            for m, s in zip(metrics, sources, strict=True)
        ]
        assert panel.title.startswith(name) and row["Type"] == name
        assert [mark.y[-1] for mark in panel.marks if isinstance(mark, Series)] == pytest.approx(values)
        assert [row["Potential (%)"], row["Actual (%)"]] == [f"{value:.1f}" for value in values]
