"""Members that are told different things: `agent` and `team_size` in templates, and a member's own `system`."""

import re

import pytest
from studies import run
from support import ROOT

import steinerscale
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.reporting.cautions import cautions

HIDDEN_PROFILE = ROOT / "examples/hidden_profile/study.yaml"
TEMPLATES = ROOT / "src/steinerscale/protocols/templates"


def template(folder, start):
    (folder / "own.jinja").write_text(start + '\n{% include "answer_first.jinja" %}')
    return "own.jinja"


def prompts(logs):
    """Each row with its messages, which are rebuilt from the log and checked against the hash of what was sent."""
    log = Log(logs)
    return [
        pair for group in log.groups() for id in log.catalog.items(group.task) for pair in ItemPrompts(log, group, id)
    ]


@pytest.mark.parametrize("layout", ["shared", "private"])
def test_each_member_is_told_its_own_seat_in_every_round(tmp_path, layout):
    own = template(tmp_path, "Seat {{ agent }} of {{ team_size }}.")
    (tmp_path / "shots.csv").write_text("question,answer\nWhat is 5 + 5?,10\n")
    keys = {"protocol": {"layout": layout}, "mixes": {"pair": ["alpha", "beta"]}, "examples": "shots.csv"}
    run(tmp_path, prompt=own, team_sizes=[1, 4], **keys)
    for row, messages in prompts(tmp_path / "logs"):
        told = re.findall(r"Seat \d of \d", " ".join(message.content for message in messages))
        assert set(told) == {f"Seat {row.agent + 1} of {row.team_size}"}


def test_a_protocols_template_gets_the_seat_and_leaves_round_1_its_pool(tmp_path):
    revise = (TEMPLATES / "revise_shared.jinja").read_text()
    revise = revise.replace("{% block team %}", "{% block team %}Of {{ team_size }}.")
    (tmp_path / "revise.jinja").write_text(revise.replace("{% block member %}", "{% block member %}Seat {{ agent }}."))
    run(tmp_path, protocol={"template": "revise.jinja"})
    for row, messages in prompts(tmp_path / "logs"):
        told = re.findall(r"Of \d|Seat \d", messages[-1].content)
        assert told == ([f"Of {row.team_size}", f"Seat {row.agent + 1}"] if row.round > 1 else [])
    assert "pooled" in set(steinerscale.analyze(tmp_path / "logs")["scaling"]["source"])


@pytest.mark.parametrize(
    ("start", "pooled"),
    [
        ("{% if agent == 2 %}Doubt it.{% endif %}", False),
        ("You are one of {{ team_size }}.", False),
        ("{% set agent = agent - 1 %}{{ agent }}", False),
        ("You are an agent. {# team_size #}{% for agent in [1] %}{{ agent }}{% endfor %}", True),
    ],
)
def test_a_prompt_that_reads_the_seat_has_no_pool(tmp_path, start, pooled):
    keys = {
        "prompt": template(tmp_path, start),
        "tasks": ["sample_arithmetic"],
        "limit": 30,
        "team_sizes": [1, 3, 12],
        "rounds": 1,
    }
    run(tmp_path, models=["alpha", "beta"], **keys)
    tables = steinerscale.analyze(tmp_path / "logs")
    assert (set(tables["scaling"]["source"]) == {"observed"}) != pooled
    for name, rows in {"summary": "metric == 'icc'", "forecast": "n > 0", "synthetic_mixes": "n > 0"}.items():
        assert (name in tables and tables[name].query(rows)["value"].notna().any()) == pooled, name
    assert any("not exchangeable" in caution.text for caution in cautions(tables)) != pooled
    if not pooled:
        with pytest.raises(SteinerscaleError, match="`samples` has no use"):
            run(tmp_path, samples=20, **keys)


def test_a_prompt_that_fails_or_is_too_long_in_one_seat_is_refused_at_the_start(tmp_path):
    with pytest.raises(SteinerscaleError, match="The template 'own' fails"):
        run(tmp_path, prompt=template(tmp_path, "{{ ['a', 'b'][agent - 1] }}"))
    long = template(tmp_path, "{% if (agent, team_size) == (2, 12) %}{{ 'word ' * 9000 }}{% endif %}")
    with pytest.raises(SteinerscaleError, match="context of 8,000"):
        run(tmp_path, prompt=long, team_sizes=[12, 20], models=[{"id": "alpha", "context_length": 8000}])
    assert not (tmp_path / "logs/generations").exists()


def test_a_members_system_turn_replaces_the_studys_for_that_member_alone(tmp_path):
    def mix(system):
        return {"mixes": {"trio": [{"id": "beta", "system": system}, "beta", "beta"]}, "system": "Be brief."}

    keys = {"models": [], "team_sizes": [6], "judges": [{"mode": "pick"}]}
    count = run(tmp_path, **keys, **mix("Mislead."))
    for row, messages in prompts(tmp_path / "logs"):
        assert messages[0] == ("system", "Mislead." if row.role == "member" and row.agent % 3 == 0 else "Be brief.")
    members = steinerscale.analyze(tmp_path / "logs")["mixes"].query("metric == 'member'")["member"]
    assert set(members) == {"beta", "beta (system turn of member 1)"}
    assert run(tmp_path, **keys, **mix("Mislead.")) == 0
    assert run(tmp_path, **keys, **mix("Flatter.")) == count


def test_the_saboteur_costs_its_team_what_the_replies_show(tmp_path):
    steinerscale.run(ROOT / "examples/saboteur/study.yaml", tmp_path)
    tables, rows = steinerscale.analyze(tmp_path), steinerscale.read_logs(tmp_path)
    alone = tables["mixes"].query("metric == 'member' and against == 'one_agent' and round == 1")
    honest = rows.query("team == 'with_saboteur' and round == 1 and agent < 4")["correct"].mean()
    expected = {"solver": pytest.approx(honest), "solver (system turn of member 5)": 0}
    assert dict(zip(alone["member"], alone["value"], strict=True)) == expected
    # It is no team of `solver`, whatever their common model.
    assert tables["mixes"].query("against == 'same_size'").empty
    change = tables["interventions"].query("metric == 'accuracy_change' or metric == 'plurality_change'")
    assert set(change["baseline_team"]) == {"solver"}


def test_a_hidden_profile_is_solved_only_by_sharing_clues(tmp_path):
    steinerscale.run(HIDDEN_PROFILE, tmp_path, overrides=["judges=[{mode: write, peer_tokens: 16}]"])
    rows = steinerscale.read_logs(tmp_path).query("role == 'member'").astype({"protocol": object})
    right = rows.fillna({"protocol": ""}).groupby(["team_size", "protocol"])["correct"].mean()
    assert right[3].to_dict() == {"": 0, "debate": 1, "self": 0} and right[1][""] == 1
    # The lone agent holds every clue, and so is no part of the mean member.
    assert steinerscale.analyze(tmp_path)["summary"].query("metric == 'accuracy'")["value"].tolist() == [0]
    judged = [messages[-1].content for row, messages in prompts(tmp_path) if row.role == "judge"]
    assert judged and not any("clues:" in text for text in judged)
