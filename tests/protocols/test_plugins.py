"""Protocols that users write: the example, and one whose judge speaks after every round."""

import re
from collections import Counter

import pytest
from studies import run, simulated, write_study
from support import ROOT, cli

from steinerscale import SteinerscaleError, analyze, read_logs, regrading
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.logs.reading import Log
from steinerscale.plugins import unload_plugins
from steinerscale.running.job import run_study
from steinerscale.running.plan.plan import make_plan
from steinerscale.running.status import read_status
from steinerscale.study import load_study

EXAMPLE = ROOT / "examples" / "protocol"
TEAM = ["item", "team_size"]
TAG = re.compile(r"simulated reply (\w{8})")
HEADER = (
    "from steinerscale.plugins import PROTOCOLS, Debate, Judge, ProtocolSpec, TurnPlan, View\n@PROTOCOLS.register\n"
)
JUDGED = """class Judged(Debate, Judge):
    name: str = "mine"

    def turns(self, size, rounds):
        for round in range(2, rounds + 2):
            yield TurnPlan(round, "judge")
            if round <= rounds:
                yield TurnPlan(round)

    def views(self, turn):
        return [View(range(turn.size - 1, 0, -1))] if turn.plan.role == "judge" else super().views(turn)
"""


@pytest.fixture(autouse=True)
def _no_plugins_left():
    yield
    unload_plugins()


def plugin(folder, source, **settings):
    (folder / "mine.py").write_text(HEADER + source)
    return {"plugins": ["mine.py"], "protocol": {"name": "mine", **settings}}


def judged(folder):
    template = '{% include "revise_shared.jinja" %}{% block judge %}{% include "judge.jinja" %}{% endblock %}'
    (folder / "both.jinja").write_text(template)
    keys = plugin(folder, JUDGED, model="referee", template="both.jinja")
    return keys | {"team_sizes": [4], "engine": simulated(icc=0, accuracy=0.5)}


def prompts(logs):
    log = Log(logs)
    (group,) = log.groups()
    return [pair for item in log.catalog.items(group.task) for pair in ItemPrompts(log, group, item)]


def test_a_protocol_may_refuse_the_sizes_and_rounds_that_its_study_does_not_have(tmp_path):
    source = """class Mine(Debate):
    name: str = "mine"

    def turns(self, size, rounds):
        assert (size, rounds) == (3, 2), "one revision by three members"
        return [TurnPlan(2)]
"""
    run(tmp_path, **plugin(tmp_path, source), team_sizes=[3], rounds=2)
    assert set(read_logs(tmp_path / "logs")["round"]) == {1, 2}
    with pytest.raises(SteinerscaleError, match="one revision by three members"):
        run(tmp_path, **plugin(tmp_path, source), team_sizes=[2], rounds=2)


@pytest.mark.parametrize(("bases", "tokens"), [("Debate, Judge", 120), ("Judge, Debate", 256)])
def test_a_protocol_of_two_bases_quotes_as_the_first_does_and_so_keeps_its_logged_id(tmp_path, bases, tokens):
    study = load_study(write_study(tmp_path, **plugin(tmp_path, f'class Mine({bases}):\n    name: str = "mine"\n')))
    assert study.protocol[0].answer_first_peer_tokens == tokens


def test_in_the_example_only_dissenters_are_asked_and_its_log_needs_no_plugin(tmp_path):
    assert run_study(load_study(EXAMPLE / "study.yaml"), tmp_path).exit_status == 0
    unload_plugins()
    rebuilt = {
        (row.item, row.team_size, row.round, row.protocol, row.agent): (row, text) for row, text in prompts(tmp_path)
    }
    first = {key[:3] + key[4:]: row for key, (row, _) in rebuilt.items() if key[2] == 1 or key[3] != "debate"}
    asked = Counter()
    for (item, size, round, protocol, agent), (row, messages) in rebuilt.items():
        if protocol == "dissenters,supporters=2":
            before = [first[item, size, round - 1, other] for other in range(size)]
            [(leading, votes)] = Counter(each.answer for each in before).most_common(1)
            asked[before[agent].answer != leading] += 1
            if before[agent].answer == leading:
                assert (row.response, row.correct) == (before[agent].response, before[agent].correct)
                assert (row.carried_over, row.prompt_tokens, row.output_tokens, messages) == (True, 0, 0, ())
            else:
                assert f"In a team of {size}, {votes} gave" in messages[0].content
                assert len(TAG.findall(messages[0].content)) == min(2, votes) + 1
    assert asked.total() == 20 * 9 * 2 and min(asked.values()) > 20
    tables, rows = analyze(tmp_path, draws=100), read_logs(tmp_path).query("team_size == 5 and protocol != 'debate'")
    spent = (
        tables["cost"].query("budget == 'output_tokens' and n == 5 and round == 3").groupby("protocol")["spent"].max()
    )
    assert spent["dissenters,supporters=2"] == pytest.approx(rows["output_tokens"].sum() / 20)
    assert spent["dissenters,supporters=2"] < spent["debate"]
    assert "unfinished" not in tables and read_status(tmp_path).missing == 0
    shown = cli("show", tmp_path, "--prompts", "--protocol", "dissenters,supporters=2", "--size", "5").output
    assert "not asked again" in shown


def test_a_judge_after_every_round_reads_that_round_and_resumes(tmp_path, monkeypatch):
    keys = judged(tmp_path)
    planned = make_plan(load_study(write_study(tmp_path, **keys, rounds=2)), tmp_path / "logs").models
    assert {part.label: part.planned.total() for part in planned} == {"alpha": 3 * 8, "referee": 3 * 2}
    assert run(tmp_path, **keys, rounds=2) == 3 * (8 + 2)
    assert run(tmp_path, **keys, rounds=3) == 3 * (4 + 1)
    unload_plugins()
    rebuilt = prompts(tmp_path / "logs")
    members = {(row.item, row.round, row.agent): row for row, _ in rebuilt if row.role == "member"}
    assert Counter((row.role, row.model) for row, _ in rebuilt) == {("member", "alpha"): 36, ("judge", "referee"): 9}
    for row, messages in (pair for pair in rebuilt if pair[0].role == "judge"):
        shown = [members[row.item, row.round - 1, agent] for agent in (3, 2, 1)]
        assert TAG.findall(messages[0].content) == [TAG.search(each.response)[1] for each in shown]
        assert row.answer == shown[int(row.response[-1]) - 1].answer
    assert [(cell.done, cell.missing) for cell in read_status(tmp_path / "logs").cells] == [(12, 0), (33, 0)]

    rows = read_logs(tmp_path / "logs")
    tokens = (rows["prompt_tokens"] + rows["output_tokens"]).groupby([rows["role"], rows["round"]]).sum() / 3
    table = analyze(tmp_path / "logs", draws=100)["selectors"].query("selector == 'judge' and metric == 'tokens'")
    expected = [tokens["member"].loc[: round - 1].sum() + tokens["judge", round] for round in (2, 3, 4)]
    assert sorted(table["value"]) == pytest.approx(expected) and table["protocol"].nunique() == 3

    monkeypatch.setattr(regrading, "GRADER_VERSION", regrading.GRADER_VERSION + 1)
    result = regrading.regrade(tmp_path / "logs")
    assert (result.rows, result.changed_answers) == (45, 0)


def test_replies_that_stop_early_give_the_answers_of_whole_ones(tmp_path):
    keys = {"plugins": [str(EXAMPLE / "dissenters.py")], "protocol": {"name": "dissenters", "peer_tokens": 20}}
    keys |= {"rounds": 3, "engine": simulated(reply_tokens=80, icc=0)}

    def logged():
        return read_logs(tmp_path / "logs").sort_values([*TEAM, "round", "agent"])

    run(tmp_path, **keys, replies="needed")
    stopped = logged()
    assert run(tmp_path, **keys, replies="needed") == 0 and (stopped["finish_reason"] == "needed").all()
    run(tmp_path, **keys)
    assert list(logged()["answer"]) == list(stopped["answer"]) and (logged()["finish_reason"] == "stop").all()


def test_an_edited_protocol_makes_a_new_cell_and_keeps_round_one(tmp_path):
    source = 'class Mine(Debate):\n    name: str = "mine"\n'
    assert run(tmp_path, **plugin(tmp_path, source)) == 24
    assert run(tmp_path, **plugin(tmp_path, source)) == 0
    assert run(tmp_path, **plugin(tmp_path, source + "    lists_own_reply = False\n")) == 12


def test_an_error_in_one_turn_names_the_plugin_and_the_item_and_loses_no_reply(tmp_path):
    source = """class Mine(Debate):
    name: str = "mine"

    def views(self, turn):
        assert turn.size == 1 or turn.written == ["1", "2", "3"], "no luck"
        return super().views(turn)
"""
    outcome = run_study(load_study(write_study(tmp_path, **plugin(tmp_path, source))), tmp_path / "logs")
    assert (outcome.missing, len(read_logs(tmp_path / "logs"))) == (9, 15)
    causes = outcome.tallies["alpha"].failures
    assert len(causes) == 3 and all(re.search(r"mine.* on item \S+.*no luck", cause) for cause in causes)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("turns(self, size, rounds): return [TurnPlan(3)]", "must be round 2"),
        ("turns(self, size, rounds): return [TurnPlan(2, 'judge')]", "subclass of `Judge`"),
        ("views(self, turn): return []", "one a speaker"),
        ("views(self, turn): return [View([turn.size])] * turn.size", "does not have"),
        ("views(self, turn): return [View([], variables={'x': {1}})] * turn.size", "JSON"),
    ],
)
def test_a_protocol_that_breaks_the_rules_is_refused_before_any_work(tmp_path, method, message):
    with pytest.raises(SteinerscaleError, match=f"'mine'.*{message}"):
        run(tmp_path, **plugin(tmp_path, f'class Mine(Debate):\n    name: str = "mine"\n    def {method}\n'))
    assert not (tmp_path / "logs").exists()


def test_a_plugins_keys_are_checked_like_any_others(tmp_path):
    def refusal(**keys):
        with pytest.raises(SteinerscaleError) as caught:
            load_study(write_study(tmp_path, plugins=[str(EXAMPLE / "dissenters.py")], **keys))
        return str(caught.value)

    assert "Did you mean 'supporters'?" in refusal(protocol={"name": "dissenters", "suporters": 2})
    assert "protocol.supporters: '0' is out of range" in refusal(protocol={"name": "dissenters", "supporters": 0})
    assert "Did you mean 'dissenters'?" in refusal(protocol="disenters")
    assert "goes under `protocol`" in refusal(judges={"name": "dissenters"})
