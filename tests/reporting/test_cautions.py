import re
from dataclasses import replace

import numpy as np
import pytest
from reports import overview, real
from studies import run
from synthetic import SyntheticLog, condition

from steinerscale.engines.simulated import SimulatedEngine
from steinerscale.errors import SteinerscaleError


def test_the_featured_condition_and_teams_that_lack_it(tmp_path):
    log = SyntheticLog(tmp_path, 10)
    log.add(np.zeros((10, 2), int), real("a"))
    log.add(np.ones((10, 5), int), real("a"), condition("scaffold"))
    log.add(np.ones((10, 2), int), real("b"), condition("pot"))

    def featured(asked=None):
        return [(scope.condition, scope.teams) for scope in overview(tmp_path, asked).scopes]

    assert featured() == [("answer_first,T=0.4", ("a",)), ("pot,T=0.4", ("b",))]
    assert featured("scaffold,T=0.4")[0] == ("scaffold,T=0.4", ("a",))
    with pytest.raises(SteinerscaleError, match="no condition 'plain'"):
        featured("plain")


@pytest.mark.parametrize(
    ("answers", "columns", "expected"),
    [
        ([0, 1], {}, None),
        ([0, -1], {}, "50.0% of replies have no readable answer"),
        ([0, 1], {"finish_reason": "length"}, "100.0% of replies hit the token limit"),
        ([0, 0], {"reply_hash": 7}, "100.0% of replies repeat a teammate's"),
    ],
)
def test_cautions(tmp_path, answers, columns, expected):
    SyntheticLog(tmp_path, 40).add(np.tile(answers, (40, 1)), **columns)
    assert [each.text.startswith(expected) for each in overview(tmp_path).cautions] == [True] * bool(expected)


def test_copying_in_a_debate_is_no_fault(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.add(np.zeros((40, 2), int))
    log.add(np.zeros((40, 2), int), stage=("debate", 2), reply_hash=7)
    assert not overview(tmp_path).cautions


def test_a_round_that_lacks_items_is_warned_of(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.add(np.zeros((40, 2), int))
    log.add(np.zeros((3, 2), int), stage=("debate", 2))
    assert ["Round 2 of model has only 3 of 40 items" in each.text for each in overview(tmp_path).cautions] == [True]


@pytest.mark.parametrize("readable", [True, False])
def test_a_judge_whose_verdicts_cannot_be_read_is_warned_of(tmp_path, monkeypatch, readable):
    def reply(self, request, usual=SimulatedEngine._reply):
        written = usual(self, request)
        return replace(written, text="Hard to say") if request.hints.picking and not readable else written

    monkeypatch.setattr(SimulatedEngine, "_reply", reply)
    run(tmp_path, tasks=[{"name": "sample_arithmetic", "limit": 30}], team_sizes=[3], rounds=1, judges=[{}])
    warned = [each.gist.partition(" (")[0] for each in overview(tmp_path / "logs").cautions if "judge" in each.text]
    assert warned == ["100.0% of a judge's verdicts have no readable answer"] * (not readable)


def test_missing_replies_are_warned_of_with_what_they_could_change(tmp_path):
    log = SyntheticLog(tmp_path, 100)
    log.add(np.ones((5, 1), int), real("m"))
    log.add(np.tile([0, 1, 1, 1, 1], (95, 1)), real("m"), items=range(5, 100))
    (warning,) = [caution for caution in overview(tmp_path).cautions if "lack replies" in caution.gist]
    assert warning.gist == "Some items lack replies (m: 5 of 100 items have fewer than 5 replies)."
    assert "pass@5 is 95.0% to 100.0% and voting reaches 0.0% to 5.0%." in re.sub(r" \[.*?\]", "", warning.advice)


def test_answers_without_a_marker_are_warned_of(tmp_path):
    SyntheticLog(tmp_path, 40).add(np.tile([0, 1], (40, 1)), found_by=["conclusion", "marker"] * 40)
    (warning,) = overview(tmp_path).cautions
    assert warning.gist == "50.0% of answers had no marker, and come from a concluding sentence (model)."
