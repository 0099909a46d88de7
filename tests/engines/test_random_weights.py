"""vLLM's `load_format: dummy`, which runs a model of the right shape without its weights."""

import pytest
from studies import run, write_study

from steinerscale.engines.base import ModelSource
from steinerscale.engines.local.hub import fetch_model
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.runs import read_runs
from steinerscale.running.prepare.grid import build_grid
from steinerscale.running.status import measured_rate
from steinerscale.study import load_study

DUMMY = {"load_format": "dummy"}


def test_it_needs_no_weights(model_copy):
    assert fetch_model(ModelSource(str(model_copy), options=DUMMY)) == model_copy
    with pytest.raises(SteinerscaleError, match="lacks its weights"):
        fetch_model(ModelSource(str(model_copy)))


def test_it_is_marked_and_never_shares_a_cell_with_the_real_model(tmp_path, model_copy):
    catalog, teams = Catalog(tmp_path / "logs"), []
    for options in ({}, DUMMY, {"load_format": "DUMMY"}, {"load_format": "safetensors"}):
        study = write_study(tmp_path, models=[str(model_copy)], engine={"name": "vllm", "options": options})
        grid = build_grid(load_study(study), catalog)
        catalog.declare_settings(grid.settings())
        teams.append(grid.teams[0].setting)
    assert [team.simulated for team in teams] == [False, True, True, False]
    assert teams[0].id == teams[3].id != teams[1].id == teams[2].id


@pytest.mark.parametrize(
    "keys",
    [
        {"models": [{"id": "alpha", "options": DUMMY}], "engine": "vllm"},
        {"judges": [{"model": {"id": "beta", "options": DUMMY}}], "engine": "vllm"},
        {"models": [{"id": "alpha", "options": {"load_format": "auto"}}], "engine": {"options": DUMMY}},
    ],
)
def test_it_is_for_a_whole_study(tmp_path, keys):
    with pytest.raises(SteinerscaleError, match="for a whole study"):
        load_study(write_study(tmp_path, **keys))


def test_its_rate_is_never_taken_for_the_real_models(tmp_path):
    run(tmp_path)
    (record,) = read_runs(tmp_path / "logs")
    record.engines["alpha"] = {"engine": "vllm"}
    assert measured_rate([record], "alpha", simulated=False)
    record.engines["alpha"]["weights"] = "random"
    assert measured_rate([record], "alpha", simulated=False) is None
