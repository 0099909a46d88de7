"""Every study file runs and analyses, and the manual says truly what each gives."""

from functools import cache

import pytest
from support import ROOT

import steinerscale
from steinerscale.logs.catalog import Catalog
from steinerscale.running.job import run_study
from steinerscale.running.prepare.checks import ContextNeeds
from steinerscale.running.prepare.grid import build_grid
from steinerscale.study import load_study

CONFIGS = ROOT / "configs"
PAPER = CONFIGS / "paper"
# Those in hub/ need a server, and run in tasks/test_hub_datasets.py.
STUDY_FILES = sorted(path for path in CONFIGS.rglob("[!_]*.yaml") if path.parent.name != "hub")
PAGES = (ROOT / "docs/guide/paper.md").read_text() + (ROOT / "docs/reference/findings.md").read_text()
ROWS = [line.split(" | ") for line in PAGES.splitlines() if " | " in line]
COUNTS = {row[0].strip("`"): row[2:] for row in ROWS if row[0].endswith(".yaml`")}
RESULTS = [row for row in ROWS if len(row) >= 5 and row[-4].endswith(".yaml`")]

pytestmark = pytest.mark.usefixtures("shared")


@pytest.fixture(scope="module")
def grid_of(tmp_path_factory):
    catalog = Catalog(tmp_path_factory.mktemp("empty"))
    return cache(lambda name: build_grid(load_study(PAPER / name, ["engine=simulated"]), catalog))


def planned(grid):
    """How many generations the grid asks for under each identity."""
    return {
        (task.name, cell.team_id, cell.condition_id, cell.protocol_id, size, repeat, round): size * len(task.items)
        for task in grid.tasks
        for team in grid.teams
        for cell in grid.cells(team)
        for size in cell.sizes
        for repeat in range(cell.repeats)
        for round in cell.rounds
    }


@pytest.mark.parametrize("path", STUDY_FILES, ids=lambda path: path.stem)
def test_the_study_runs_and_gives_the_documented_tables(path, tmp_path):
    is_main = path.name == "main.yaml"
    # The third RealFP item is the first that is label-clean.
    smaller = ["limit=3", "repeats=1", *(["team_sizes=[1,2,30]"] if is_main else [])]
    study = load_study(path, ["engine=simulated", *smaller])
    assert run_study(study, tmp_path).exit_status == 0
    rows = steinerscale.read_logs(tmp_path, ["team", "answer"])
    assert rows.team.nunique() == len(study.models) + len(study.mixes) and rows.answer.notna().all()

    # Analysis takes time by the cell. The main grid's covers the tasks in between, and three models make every mean.
    tasks = None if is_main else sorted({study.tasks[0].task_name, study.tasks[-1].task_name})
    teams = None if study.mixes else rows.team.unique()[:3]
    tables = steinerscale.analyze(tmp_path, draws=100, tasks=tasks, teams=teams)
    assert tables["scaling"].simulated.all()
    faults = tables["health"].query("metric in ('unparsed', 'incomplete_teams')")
    assert len(faults) and not faults.value.any()
    for *finding, file, table, query, metrics in RESULTS:
        if PAPER / file.strip("`") == path:
            found = tables[table.strip("`")].query(query.strip("`"), engine="python").dropna(subset="value")
            assert set(metrics.replace("`", "").split(", ")) <= set(found.metric), finding


def test_the_page_covers_every_finding_and_every_file():
    assert {int(row[0]) for row in RESULTS if row[0].isdigit()} == set(range(1, 16))
    assert set(COUNTS) == {row[-4].strip("`") for row in RESULTS} == {path.name for path in PAPER.glob("[!_]*.yaml")}


def test_the_main_grid_is_the_size_of_the_papers(grid_of):
    grid = grid_of("main.yaml")
    assert len(grid.models) == 13
    assert [len(task.items) for task in grid.tasks] == [1319, 500, 1017, 1165, 724, 529]
    assert 72e6 < sum(planned(grid).values()) < 73e6


@pytest.mark.parametrize("name", COUNTS)
def test_the_documented_generations_and_what_the_main_grid_saves(name, grid_of):
    own, main = planned(grid_of(name)), planned(grid_of("main.yaml"))
    extra = sum(count for identity, count in own.items() if identity not in main)
    assert COUNTS[name] == [f"{sum(own.values()):,}", f"{extra:,}"]


class WastefulTokenizer:
    """Two characters a token, which is about what the densest MATH-500 items take."""

    def count_prompt(self, messages):
        return sum(len(message.content) for message in messages) // 2

    def token_ends(self, text):
        return range(0, len(text), 2)


def test_a_team_of_thirty_fits_the_short_contexts(grid_of):
    grid = grid_of("main.yaml")
    short = [model for model in grid.models if model.source.context_length]
    assert len(short) == 2
    for model in short:
        assert ContextNeeds(grid, model, WastefulTokenizer()).worst.total <= model.source.context_length


def test_the_controls_whole_quotes_fit_their_models(grid_of):
    grid = grid_of("controls.yaml")
    assert ContextNeeds(grid, grid.models[0], WastefulTokenizer()).worst.total <= 32_768


def test_the_specialist_study_stops_until_the_user_names_the_models(tmp_path, capsys):
    outcome = run_study(load_study(PAPER / "specialist.yaml", ["engine=transformers", "limit=1"]), tmp_path)
    assert outcome.exit_status != 0
    assert "REPLACE-WITH-YOUR-FINE-TUNED-CHECKPOINT" in "".join(capsys.readouterr())
    assert not list(tmp_path.rglob("*.parquet"))
