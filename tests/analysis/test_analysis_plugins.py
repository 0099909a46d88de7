import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import cli
from synthetic import SyntheticLog, rows

import steinerscale
from steinerscale import analyze, figures, read_logs
from steinerscale.plugins import PluginError, SteinerscaleError, load_plugins, unload_plugins
from steinerscale.reporting.contents import Contents, table_files

EXAMPLE = Path(__file__).parents[2] / "examples" / "table"
PLUGIN = """
import numpy as np
from steinerscale.plugins import *

MINE = Table({table}, "a cell")

@ANALYSES.register
class Mine(Analysis):
    name, tables = "mine", (MINE,)

    def add_cell(self, cell, builder):
        {statement}
"""
SECTION = """
def sentences(scope):
    yield Headline(scope, "mine", [f"It is {scope.rows('mine')['value'].max():.2f}."])

def panels(scopes, short):
    return [Plot("Mine", "N", "%", series("ones", scope.rows("mine"))) for scope in scopes]

spec = FigureSpec("mine", "Mine", "A caption.", "a cell", panels)
REPORT_SECTIONS.register(ReportSection("mine", position=-1, headlines=sentences, figures=[spec]))
"""
SHARE = "builder.add(MINE, cell, {'x': stats.share(np.arange(4) == 0)}, n=2)"


@pytest.fixture
def load(tmp_path):
    """Loads a plugin, and returns a log of four items."""

    def load(statement=SHARE, table="'mine', (*CELL, 'n')", more=""):
        (tmp_path / "mine.py").write_text(PLUGIN.format(table=table, statement=statement) + more)
        load_plugins([tmp_path / "mine.py"])
        SyntheticLog(tmp_path / "logs", 4).add(np.zeros((4, 1), int), "m")
        return tmp_path / "logs"

    unload_plugins()
    yield load
    unload_plugins()


def test_the_example_matches_the_log_and_has_its_place_in_the_results(tmp_path):
    cli("run", EXAMPLE / "study.yaml", "--out", tmp_path)
    tables = analyze(tmp_path, draws=200, max_n=5, mix_sizes=[])
    unload_plugins()
    teams = read_logs(tmp_path).query("team_size == 3").groupby(["team", "item_id", "repeat"], observed=True)
    agreed = (teams["answer"].nunique() == 1) & (teams["answer"].count() == 3)
    right = teams["correct"].all()
    for team in ("alpha", "beta"):
        found = rows(tables["consensus"], team=team, n=3).set_index("metric")
        assert found["value"].to_dict() == pytest.approx(
            {"agreed": agreed[team].mean(), "right_if_agreed": right[team].sum() / agreed[team].sum()}
        )
        assert (found["low"] < found["value"]).all() and found["simulated"].all()
    gap = rows(tables["consensus_gaps"], n=3).iloc[0]
    assert gap["value"] == pytest.approx(agreed[gap["team"]].mean() - agreed[gap["baseline_team"]].mean())
    assert rows(tables["mean_consensus"], n=3, metric="agreed")["value"].item() == pytest.approx(agreed.mean())
    overview = Contents(tables)
    files = table_files(overview)
    assert {name for name in files if name.endswith(".csv")} == {f"tables/{name}.csv" for name in tables}
    latex = files["tables/consensus-sample_arithmetic-simulated.tex"].decode()
    assert "When the team agrees" in latex and f"{100 * agreed['beta'].mean():.1f}" in latex
    assert pickle.loads(pickle.dumps(tables))["findings"].equals(tables["findings"])


def test_a_section_adds_sentences_and_a_figure(load, tmp_path):
    report = steinerscale.report(load(more=SECTION), tmp_path / "results", draws=100)
    page = (tmp_path / "results/report.html").read_text()
    assert "It is 0.25." in report.text and "It is 0.25." in page and "figures/mine-simulated.pdf" in page
    (axes,) = figures(report.tables)["mine-simulated"].axes
    assert axes.lines[0].get_xydata().tolist() == [[2, 25]]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("1 / 0", "division by zero"),
        (SHARE.replace("n=2", "size=2"), "has no key 'size'"),
        (SHARE.replace("arange(4)", "arange(3)"), "each of the task's 4 items"),
        ("builder.add(MINE, cell, {'x': 0.5})", "must be a statistic"),
        (SHARE.replace("MINE", "Table('other', CELL, '')"), "not among the analysis's"),
    ],
)
def test_a_mistake_names_the_plugin_the_cell_and_the_cause(load, statement, cause):
    with pytest.raises(PluginError, match=f"(?s)task, m, .*plugin .*mine.*{cause}"):
        analyze(load(statement), draws=100)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("'scaling', CELL", "is taken"),
        ("'findings', CELL", "is taken"),
        ("'../up', CELL", "names a file"),
        ("'mine', ('team',)", "begins with 'task'"),
        ("'mine', (*CELL, 'value')", "differ from"),
    ],
)
def test_a_table_that_would_clash_is_refused(load, table, cause):
    with pytest.raises(SteinerscaleError, match=cause):
        analyze(load(table=table), draws=100)


def test_reporting_opens_no_log():
    for path in (Path(steinerscale.__file__).parent / "reporting").rglob("*.py"):
        imports = [each for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, ast.ImportFrom)]
        from_logs = {
            name.name for each in imports if each.module.startswith("steinerscale.logs") for name in each.names
        }
        assert from_logs <= {"atomic_file"}, path
