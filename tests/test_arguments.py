"""Wrong arguments to the public functions."""

import inspect
import pickle

import numpy as np
import pytest

import steinerscale
from steinerscale import SteinerscaleError, grading, stats

VERBS = ["analyze", "compare", "forecast", "import_file", "plan", "read_logs", "report", "run"]


@pytest.mark.parametrize("name", VERBS)
def test_every_argument_of_every_verb_is_checked_first(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verb = getattr(steinerscale, name)
    parameters = [each for each in inspect.signature(verb).parameters.values() if each.kind != each.VAR_KEYWORD]
    needed = {each.name: "number" for each in parameters if each.default is each.empty}
    for parameter in parameters:
        with pytest.raises(SteinerscaleError, match=rf"In {name}\(\), `{parameter.name}` must be .*, not object"):
            verb(**needed | {parameter.name: object()})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: steinerscale.report("logs", draws="many"), "`draws` must be int, not str 'many'"),
        (lambda: steinerscale.report("logs", drawz=1), "no argument 'drawz'. Did you mean 'draws'"),
        (lambda: steinerscale.run({}, check="no"), "`check` must be bool"),
        (lambda: steinerscale.forecast("logs", 2.5), "`n` must be int"),
        (
            lambda: steinerscale.import_file([{"item": 1}], "text"),
            r"`path` must be str \| PathLike\[str\] \| DataFrame",
        ),
        (lambda: steinerscale.import_file("f", "text", list_reference="all"), r"must be .*Literal\['any', 'whole'\]"),
        (lambda: steinerscale.plan(), "missing a required argument: 'config'"),
        (lambda: steinerscale.grade("choice", "A", "A", 4), r"`choices` must be Sequence\[str\]"),
        (lambda: grading.grade_answer(["number"], "4", "4"), "`kind` must be str"),
        (lambda: stats.pass_at("10", "3", 2), r"In pass_at\(\), `correct` must be a number or an array of numbers"),
        (lambda: stats.tally("abc", None, None, 1), "must be (ndarray|NDArray)"),
    ],
)
def test_the_message_names_the_argument_and_what_it_takes(call, message):
    with pytest.raises(SteinerscaleError, match=message):
        call()


def test_lone_values_and_numpys_are_taken(tmp_path):
    study = {"tasks": ["sample_arithmetic"], "models": ["m"], "team_sizes": [2], "rounds": 1}
    plan = steinerscale.plan(study, tmp_path, overrides="engine=simulated", reply_tokens=np.int64(20), rate=3)
    assert plan.planned == 80


@pytest.mark.parametrize("function", ["steinerscale.analyze", "steinerscale.grade", "stats.pass_at"])
def test_checked_functions_can_go_to_other_processes(function):
    module, name = function.split(".")
    function = getattr(globals()[module], name)
    assert pickle.loads(pickle.dumps(function)) is function
