"""A protocol declares its turns and what they mean, so that a plugin can do whatever a built-in one does."""

import ast
import inspect
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from studies import run, simulated
from support import ROOT

import steinerscale
from steinerscale import SteinerscaleError, analyze, read_logs, regrading
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.logs.reading import Log
from steinerscale.logs.upgrade import with_meaning
from steinerscale.plugins import PROTOCOLS, unload_plugins
from steinerscale.running import turns
from steinerscale.settings import ProtocolSetting

SOURCE = Path(steinerscale.__file__).parent
CRITIC = ROOT / "examples" / "critic"
TAG = re.compile(r"simulated reply (\w{8})")
PLACE = ["item", "team_size", "round", "role", "agent"]
BUILT_IN = ["debate", "self", "placebo", "until_agreed", "adversarial", "mixture", "relay"]

PANEL = """
from steinerscale.plugins import PROTOCOLS, Judge, TurnPlan, View

@PROTOCOLS.register
class Panel(Judge):
    name: str = "panel"

    def turns(self, size, rounds):
        for round in range(2, rounds + 1):
            reviews = TurnPlan(round, "reviewer")
            verdict = TurnPlan(round, "judge", reads=(reviews,))
            yield from (reviews, verdict, TurnPlan(round, reads=(TurnPlan(1), reviews, verdict)))

    def views(self, turn):
        size, role = turn.size, turn.plan.role
        if role == "reviewer":
            return [View([(agent + 1) % size]) for agent in range(size)]
        if role == "judge":
            return [View(range(size), quoted=[] if turn.plan.round == 2 else None)]
        variables = {"verdict": turn.read[-1].answer}
        mine = [[agent, size + (agent - 1) % size, 2 * size] for agent in range(size)]
        return [View((), quoted=positions, variables=variables) for positions in mine]
"""
PANEL_TEMPLATE = """
{% block reviewer %}{{ question }} Review this: {{ replies[0] }}{% endblock %}
{% block judge %}{% include "judge.jinja" %}{{ quoted | join(" ") }}{% endblock %}
{% block team %}{{ question }} {{ quoted | join(" ") }} The judge says {{ verdict }}.{% endblock %}
{% block member %}{{ format }}{% endblock %}
"""


@pytest.fixture(autouse=True)
def _no_plugins_left():
    yield
    unload_plugins()


def prompts(logs):
    """By `PLACE`: each row, with the replies that its rebuilt prompt quotes and that prompt."""
    log = Log(logs)
    (group,) = log.groups()
    pairs = (pair for item in log.catalog.items(group.task) for pair in ItemPrompts(log, group, item))
    texts = ((row, messages[0].content if messages else "") for row, messages in pairs)
    return {tuple(getattr(row, name) for name in PLACE): (row, TAG.findall(text), text) for row, text in texts}


def chains(folder):
    """A task of eight items with two steps each."""
    rows = (
        {"question": f"Q{n}?", "answer": n + 2, "steps": [{"question": f"S{s}?", "answer": n + s} for s in (1, 2)]}
        for n in range(8)
    )
    (folder / "chains.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [{"path": str(folder / "chains.jsonl"), "kind": "number"}]


def tag(row):
    return TAG.search(row.response)[1]


def test_no_protocol_is_known_by_name_outside_its_package():
    # `judge` is also a role, and is compared with a protocol's name or label in none of these ways.
    names, found = set(PROTOCOLS) - {"judge"}, []
    for path in SOURCE.rglob("*.py"):
        if path.parent.name == "protocols" or path.name == "upgrade.py":
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.MatchValue):
                texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                of_name = re.search(r"\b(name|label|protocol)\b", ast.unparse(node)) and "role" not in ast.unparse(node)
                if texts & names or ("judge" in texts and of_name):
                    found.append(f"{path.relative_to(SOURCE)}:{node.lineno}: {ast.unparse(node)}")
    assert found == []


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_renamed_copy_of_a_protocol_runs_and_is_analysed_as_the_original(tmp_path, monkeypatch, name):
    header = (SOURCE / "protocols/built_in.py").read_text().partition("@PROTOCOLS.register")[0]
    source = f"{header}from steinerscale.plugins import Debate, Judge\n{inspect.getsource(type(PROTOCOLS[name]))}"
    (tmp_path / "copy_of.py").write_text(source.replace(f'name: str = "{name}"', 'name: str = "renamed"'))
    # Seeds follow from the protocol's id, so that is kept out of them here.
    turn_id, labels = turns.turn_id, {}

    def by_order(item, team, condition, protocol, *rest):
        id, slash, suffix = (protocol or "").partition("/")
        return turn_id(item, team, condition, f"{labels.setdefault(id, len(labels))}{slash}{suffix}", *rest)

    monkeypatch.setattr(turns, "turn_id", by_order)
    keys = {"tasks": chains(tmp_path), "team_sizes": [1, 4], "samples": 30, "rounds": 3, "engine": simulated(icc=0.2)}
    results = []
    for used in (name, "renamed"):
        labels.clear()
        (folder := tmp_path / used).mkdir()
        protocols = [{"layout": "private", "label": "rival"}, {"name": used, "label": "tested"}]
        run(folder, **keys, protocol=protocols, plugins=[str(tmp_path / "copy_of.py")])
        unload_plugins()
        rows = read_logs(folder / "logs", [*PLACE, "protocol", "prompt_hash", "response"])
        results.append(
            {"rows": rows.sort_values([*PLACE, "protocol"], ignore_index=True), **analyze(folder / "logs", draws=100)}
        )
    original, copy = results
    assert "tested" in set(original["rows"]["protocol"]) and original.keys() == copy.keys()
    for table in original:
        pd.testing.assert_frame_equal(original[table], copy[table], obj=table)


def test_an_older_log_gets_the_meaning_that_each_protocol_declares(tmp_path):
    run(tmp_path, tasks=chains(tmp_path), protocol=BUILT_IN, judges=[{}, {"after": 2}])
    settings = [one for one in Log(tmp_path / "logs").settings.values() if isinstance(one, ProtocolSetting)]
    assert len(settings) == len(BUILT_IN) + 2
    for setting in settings:
        assert with_meaning(ProtocolSetting(**setting.stated("meaning"))).meaning == setting.meaning


@pytest.mark.parametrize("name", ["mixture", "adversarial"])
def test_another_number_of_rounds_gives_what_a_fresh_run_would(tmp_path, name):
    keys = {"tasks": [{"name": "sample_arithmetic", "limit": 8}], "protocol": name, "engine": simulated(icc=0)}
    run(tmp_path, **keys, rounds=2)
    for rounds in (3, 2):
        (fresh := tmp_path / str(rounds)).mkdir()
        run(fresh, **keys, rounds=rounds)
        run(tmp_path, **keys, rounds=rounds)
        found, expected = (analyze(folder / "logs", draws=100) for folder in (tmp_path, fresh))
        for table in expected.keys() - {"omitted"}:
            pd.testing.assert_frame_equal(found[table], expected[table], obj=table)


def test_in_the_example_a_critic_comments_and_the_members_then_revise(tmp_path):
    assert len((CRITIC / "critic.py").read_text().splitlines()) < 50
    keys = {"plugins": [str(CRITIC / "critic.py")], "protocol": {"name": "critic", "model": "beta"}, "team_sizes": [3]}
    assert run(tmp_path, **keys, rounds=2) == 3 * (3 + 1 + 3)
    assert run(tmp_path, **keys, rounds=3) == 3 * (1 + 3)
    unload_plugins()
    rebuilt = prompts(tmp_path / "logs")
    for (item, _, round, role, agent), (row, quoted, _) in rebuilt.items():
        if round > 1:
            last = [tag(rebuilt[item, 3, round - 1, "member", member][0]) for member in range(3)]
            if role == "critic":
                assert sorted(quoted) == sorted(last) and row.model == "beta"
                assert pd.isna(row.answer) and pd.isna(row.unparsed_reason)
            else:
                assert quoted == [tag(rebuilt[item, 3, round, "critic", 0][0]), last[agent]]
    rows, tables = read_logs(tmp_path / "logs"), analyze(tmp_path / "logs", draws=100)
    assert "unfinished" not in tables and not tables["health"].query("metric == 'unparsed'")["value"].any()
    cost = tables["ways"].query("round == 3 and n == 3")["cost"]
    assert cost.min() == cost.max() == pytest.approx((rows["prompt_tokens"] + rows["output_tokens"]).sum() / 3)


@pytest.mark.parametrize("replies", ["whole", "needed"])
def test_a_turn_can_read_any_earlier_one_whether_or_not_the_run_was_resumed(tmp_path, monkeypatch, replies):
    (tmp_path / "panel.py").write_text(PANEL)
    (tmp_path / "panel.jinja").write_text(PANEL_TEMPLATE)
    keys = {"plugins": [str(tmp_path / "panel.py")], "team_sizes": [3], "rounds": 3, "replies": replies}
    protocol = {"name": "panel", "template": str(tmp_path / "panel.jinja")}
    # Another model's turn makes the members' model stop, and find its place in the log again.
    for folder, model in ((tmp_path / "one", {}), (tmp_path / "two", {"model": "beta"})):
        folder.mkdir()
        assert run(folder, **keys, protocol=protocol | model, engine=simulated(icc=0)) == 3 * (3 + 2 * 7)
        rebuilt = prompts(folder / "logs")
        for (item, _, round, role, agent), (_, quoted, text) in rebuilt.items():
            if round > 1 and role == "member":
                read = [(1, "member", agent), (round, "reviewer", (agent - 1) % 3), (round, "judge", 0)]
                rows = [rebuilt[item, 3, *place][0] for place in read]
                assert quoted == list(map(tag, rows)) and f"The judge says {rows[-1].answer}." in text
            elif role == "judge":
                assert len(quoted) == (3 if round == 2 else 6)
    monkeypatch.setattr(regrading, "GRADER_VERSION", regrading.GRADER_VERSION + 1)
    result = regrading.regrade(folder / "logs")
    assert (result.graded, result.changed_answers) == (51, 0)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("[TurnPlan(2, reads=(TurnPlan(2, 'critic'),))]", "does not come before it"),
        ("[TurnPlan(2, 'critic', reads=(TurnPlan(2),)), TurnPlan(2)]", "does not come before it"),
        ("[TurnPlan(2, 'referee')]", "none of member, reviewer, critic, judge"),
        ("[TurnPlan(2), TurnPlan(2)]", "no further member's turn"),
        ("[TurnPlan(2, 'critic')]", "no block 'critic'"),
    ],
)
def test_turns_that_cannot_be_taken_are_refused_before_any_work(tmp_path, declared, message):
    source = PANEL.partition("        for round")[0] + f"        return {declared}\n"
    (tmp_path / "panel.py").write_text(source)
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, plugins=["panel.py"], protocol="panel")
    assert not (tmp_path / "logs").exists()
