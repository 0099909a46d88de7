"""Engines that plugins add, and an engine for each model."""

import shutil
from pathlib import Path

import pytest
from studies import run, simulated, write_study

from steinerscale import analyze, read_logs
from steinerscale.core import Message
from steinerscale.engines import open_engine
from steinerscale.engines.base import Failure, ModelSource, Request, Sampling
from steinerscale.engines.tokens import EarlyStop, Quotable
from steinerscale.errors import SteinerscaleError
from steinerscale.plugins import load_plugins, unload_plugins
from steinerscale.running.job import run_study
from steinerscale.running.slurm.submit import batch_script
from steinerscale.study import load_study

EXAMPLE = Path(__file__).parents[2] / "examples" / "guessing_engine"
ECHO = """
from steinerscale.plugins import ENGINES, EngineBackend, EngineOptions, Reply, SequentialEngine

class Options(EngineOptions):
    answer: int = 1
    fails_after: int = 1000

def backend(name):
    def start(self, source, options, longest):
        asked = []
        def generate(request):
            assert not (request.stop or request.start)
            asked.append(request)
            return Reply(request.id, f"FINAL: {options.answer}", "stop") if len(asked) <= options.fails_after else "7"
        return SequentialEngine(name, generate)
    return type(name, (EngineBackend,), {"name": name, "Options": Options, "start": start})

ENGINES.register(backend("one"))
ENGINES.register(backend("other"))
"""


@pytest.fixture
def echo(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    return {"plugins": ["echo.py"], "engine": "one"}


def test_the_example_guesses_at_chance_and_an_edit_makes_a_new_cell(tmp_path):
    folder, logs = shutil.copytree(EXAMPLE, tmp_path / "example"), tmp_path / "logs"

    def generated(*overrides):
        return run_study(load_study(folder / "study.yaml", overrides), logs).generated

    assert [generated(), generated()] == [960, 0]
    rows = read_logs(logs)
    fair, hasty = (rows[rows["team"] == team] for team in ("fair", "hasty"))
    assert rows["simulated"].all() and set(hasty["answer"]) == {"A"} and hasty["correct"].mean() == 0.25
    assert fair["answer"].value_counts(normalize=True).tolist() == pytest.approx([0.25] * 4, abs=0.06)
    assert generated("models.1.options.first_option=0.5") == 480
    (folder / "guesser.py").write_text((EXAMPLE / "guesser.py").read_text().replace("A guess", "Luck"))
    assert generated() == 960
    unload_plugins()
    assert read_logs(logs)["response"].str.contains("Luck").sum() == 960
    assert set(analyze(logs)["scaling"]["team"]) == {"fair", "hasty"}


def test_an_engine_that_cannot_continue_is_neither_stopped_nor_asked_to(tmp_path, echo):
    assert run(tmp_path, **echo, replies="needed") == 24
    load_plugins([tmp_path / "echo.py"])
    engine, asked = open_engine("one", ModelSource("m"), longest=9), ((Message("user", "?"),), 0, Sampling(0, 9))
    engine.submit([Request(0, *asked, start="FINAL: 3\n"), Request(1, *asked, stop=EarlyStop(bool, Quotable()))])
    refused, whole = engine.poll() + engine.poll()
    assert isinstance(refused, Failure) and "cannot be continued" in refused.reason and whole.text == "FINAL: 1"


def test_an_error_names_the_plugin_and_the_item_and_loses_no_reply(tmp_path, echo):
    study = write_study(tmp_path, **echo, models=[{"id": "alpha", "options": {"fails_after": 5}}])
    cause = run_study(load_study(study), tmp_path / "logs").failed["alpha"]
    assert "engine 'one' of the plugin echo.py failed on item " in cause and "this is a str" in cause
    assert len(read_logs(tmp_path / "logs")) == 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"logprobs": True}, "`logprobs` needs .* this is one"),
        ({"engine": {"name": "one", "options": {"answr": 2}}}, "Did you mean 'answer'"),
        ({"models": [{"id": "alpha", "engine": "servr"}]}, "Did you mean 'server'"),
        ({"models": [{"id": "alpha", "engine": "simulated"}]}, "for a whole study"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_before_it_starts(tmp_path, echo, keys, message):
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, **echo | keys)
    assert not (tmp_path / "logs").exists()


def test_each_model_has_its_engine_and_only_that_engines_options(tmp_path, echo):
    models = [
        "inherits",
        {"id": "same", "engine": "one"},
        {"id": "unnamed", "engine": {"options": {"fails_after": 99}}},
        {"id": "apart", "engine": "other"},
        {"id": "own", "engine": {"name": "other", "options": {"answer": 3}}},
    ]
    keys = {"engine": {"name": "one", "options": {"answer": 2}}, "mixes": {"pair": ["inherits", "own"]}}
    run(tmp_path, **echo | keys, models=models)
    rows = read_logs(tmp_path / "logs")
    answers = rows.groupby("model", observed=True)["answer"].agg(set).to_dict()
    assert answers == {"inherits": {"2"}, "same": {"2"}, "unnamed": {"2"}, "apart": {"1"}, "own": {"3"}}
    assert set(rows["answer"][(rows["team"] == "pair") & (rows["round"] == 2)]) == {"2", "3"}


def test_a_dry_run_calls_no_models_own_engine(tmp_path):
    hosted = {"id": "gpt-x", "engine": {"name": "server", "options": {"api_key_env": "UNSET"}}}
    assert run(tmp_path, models=[hosted], engine=simulated()) == 24
    assert read_logs(tmp_path / "logs")["simulated"].all()


def test_a_job_asks_for_a_gpu_only_if_one_of_its_models_needs_one(tmp_path):
    def asks(**keys):
        return "--gpus-per-node=1" in batch_script(load_study(write_study(tmp_path, **keys)), tmp_path)

    assert asks(engine="server", judges=[{"model": {"id": "org/judge", "engine": "vllm"}}])
    assert not asks(engine="vllm", models=[{"id": "gpt-x", "engine": "server", "label": "x"}], judges=["x"])
