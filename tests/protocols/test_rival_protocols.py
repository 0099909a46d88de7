"""`mixture`, `adversarial`, `until_agreed` and judges of later rounds, from the study file to the rebuilt prompts."""

import re
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from studies import run, simulated, write_study
from support import cli

from steinerscale import SteinerscaleError, analyze, read_logs, regrading
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.logs.reading import Log
from steinerscale.running.plan.plan import make_plan
from steinerscale.running.status import read_status
from steinerscale.study import load_study

TAG = re.compile(r"simulated reply (\w{8})")
ITEMS = 12
ALL = {
    "tasks": [{"name": "sample_arithmetic", "limit": ITEMS}],
    "team_sizes": [1, 4],
    "rounds": 3,
    "protocol": ["debate", "mixture", "adversarial", "until_agreed"],
    "judges": [{"after": 3}, {"after": 2, "protocol": "until_agreed", "mode": "write"}],
    "engine": simulated(accuracy=0.7, icc=0.3, conformity=0.8),
}
# Round 1; two rounds of three protocols; the advocates; the aggregator; the three judges.
PER_ITEM = 5 + 3 * 2 * 5 + 2 * 4 + 2 + (1 + 1 + 2)
PLACE = ["item", "team", "team_size", "protocol", "round", "role", "agent"]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rivals")
    assert run(folder, **ALL) == ITEMS * PER_ITEM
    return folder / "logs"


@pytest.fixture(scope="module")
def teams(logs):
    """For each team of four: by protocol and round, the rows with their prompts, which match the logged hashes."""
    log, found = Log(logs), defaultdict(lambda: defaultdict(list))
    (group,) = log.groups()
    for item in log.catalog.items(group.task):
        for row, messages in ItemPrompts(log, group, item):
            if row.team_size == 4:
                turn = 1 if row.round == 1 else (row.protocol, row.round)
                found[item][turn].append((row, messages[0].content if messages else None))
    return list(found.values())


def tags(turn):
    return sorted(TAG.search(row.response)[1] for row, _ in turn)


def test_a_layer_reads_all_of_the_last_in_one_prompt_and_the_aggregator_comes_last(teams):
    for team in teams:
        layers = [team[1], *(team["mixture", round] for round in (2, 3, 4))]
        assert [len(layer) for layer in layers] == [4, 4, 4, 1]
        for before, layer in pairwise(layers):
            (prompt,) = {prompt for _, prompt in layer}
            assert sorted(TAG.findall(prompt)) == tags(before)


def test_advocates_keep_equal_sides_of_the_leading_answers_and_a_team_that_agrees_has_none(teams):
    contested = 0
    for team in teams:
        votes = Counter(row.answer for row, _ in team[1])
        second, third, [(verdict, prompt)] = (team["adversarial", round] for round in (2, 3, 4))
        if len(votes) == 1:
            assert {(row.answer, row.output_tokens) for row, _ in (*second, *third, (verdict, ""))} == {(*votes, 0)}
            continue
        contested += 1
        sides = Counter(row.answer for row, _ in second)
        assert list(sides.values()) == [2, 2] and verdict.answer in sides
        assert sorted(map(votes.get, sides)) == sorted(votes.values())[-2:]
        assert [row.answer for row, _ in second] == [row.answer for row, _ in third]
        assert len({text.removesuffix(row.answer) for row, text in second}) == 1
        assert sorted(TAG.findall(prompt)) == tags(third)
    assert 0 < contested < len(teams)


def test_a_team_that_agrees_stops_keeps_its_answer_and_stays_in_every_mean(logs, teams):
    stops = Counter()
    for team in teams:
        rounds = [team[1], team["until_agreed", 2], team["until_agreed", 3]]
        for before, turn in pairwise(rounds):
            agreed = len({row.answer for row, _ in before}) == 1
            stops[agreed] += 1
            assert {prompt is None for _, prompt in turn} == {agreed} == {tags(turn) == tags(before)}
    assert min(stops[True], stops[False]) > 0
    tables = analyze(logs, draws=100)
    curve = tables["scaling"].query("protocol == 'until_agreed' and metric == 'plurality'")
    assert list(curve["items"]) == [ITEMS] * 4
    assert "unfinished" not in tables and read_status(logs).missing == 0


def test_a_later_judge_reads_the_debate_that_was_run_and_is_charged_for_it(logs, teams):
    spent = 0
    for team in teams:
        [(verdict, prompt)], last = team["judge,pick,after=3", 4], team["debate", 3]
        assert sorted(TAG.findall(prompt)) == tags(last) and verdict.answer == last[verdict.picked][0].answer
        rows = [verdict, *(row for turn in (team[1], team["debate", 2], last) for row, _ in turn)]
        spent += sum(row.prompt_tokens + row.output_tokens for row in rows)
    table = analyze(logs, draws=100)["selectors"].query("protocol == 'judge,pick,after=3' and metric == 'tokens'")
    assert list(table["value"]) == pytest.approx([spent / ITEMS])
    shown = cli("show", logs, "--prompts", "--protocol", "debate", "--size", "4").output
    assert "Judge 'judge,pick,after=3'" in shown and "Judge 'mixture'" not in shown


def test_a_later_judge_is_added_without_running_the_debate_again_and_is_regraded(tmp_path, monkeypatch):
    keys = {"rounds": 3, "team_sizes": [3], "engine": simulated(icc=0, reply_tokens=80), "replies": "needed"}
    assert run(tmp_path, **keys) == 27
    # The last round's replies had stopped at their answers, and are continued for the judge to read.
    assert run(tmp_path, **keys, judges=[{"after": 3}]) == 9 + 3
    assert run(tmp_path, **keys, judges=[{"after": 3}]) == 0
    monkeypatch.setattr(regrading, "GRADER_VERSION", regrading.GRADER_VERSION + 1)
    assert regrading.regrade(tmp_path / "logs").changed_answers == 0
    run(tmp_path, **keys, protocol="self")
    assert "revision" in analyze(tmp_path / "logs", draws=100)


def test_shards_resuming_and_stopped_replies_give_the_same_answers(logs, tmp_path):
    def answers(path):
        rows = read_logs(path).astype({"protocol": str})
        return rows.sort_values(PLACE)[[*PLACE, "answer"]].astype(str).to_numpy().tolist()

    (part,) = make_plan(load_study(write_study(tmp_path, **ALL)), tmp_path / "logs").models
    assert part.planned.total() == ITEMS * PER_ITEM
    run(tmp_path, "0/2", **ALL | {"judges": []}, replies="needed")
    for shard in ("1/2", "0/2"):
        run(tmp_path, shard, **ALL, replies="needed")
    assert run(tmp_path, **ALL, replies="needed") == 0 and answers(tmp_path / "logs") == answers(logs)


def test_several_models_propose_and_another_aggregates_estimates_in_an_enforced_format(tmp_path):
    protocols = [{"name": "mixture", "model": "large"}, "adversarial", "until_agreed"]
    keys = {"models": [], "mixes": {"pair": ["alpha", "beta"]}, "team_sizes": [2], "enforce_format": True}
    run(tmp_path, **keys, protocol=protocols, tasks=[{"name": "sample_fermi", "limit": 3}])
    rows = read_logs(tmp_path / "logs")
    speakers = rows[rows["protocol"] == "mixture,model=large"].groupby("role", observed=True)["model"].agg(list)
    assert Counter(speakers["member"]) == {"alpha": 3, "beta": 3} and speakers["judge"] == ["large"] * 3
    assert rows["error"].notna().all() and analyze(tmp_path / "logs", draws=100)["selectors"]["protocol"].nunique() == 2


def test_a_protocol_with_a_judge_replaces_protocols_and_leaves_the_judges(tmp_path):
    for keys in ({"judges": [{}]}, {"protocol": "mixture"}, {"protocol": "debate"}):
        run(tmp_path, **keys)
    assert set(analyze(tmp_path / "logs", draws=100)["selectors"]["protocol"]) == {"judge,pick"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"judges": [{"after": 3}]}, "`after: 3`, but the study has `rounds: 2`"),
        ({"judges": [{"after": 2, "protocol": "debat"}]}, "'debat', which the study lacks.*debate"),
        ({"judges": [{"protocol": "debate"}]}, "all protocols share round 1"),
        ({"protocol": {"name": "mixture", "after": 2}}, "for entries of `judges`"),
        ({"protocol": {"name": "until_agreed", "agreement": 0.5}}, "agreement"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, keys, message):
    with pytest.raises(SteinerscaleError, match=message):
        run(tmp_path, **keys)


def test_replies_that_only_stand_count_in_no_rate(tmp_path):
    engine = simulated(accuracy=0.8, icc=0.2, unparsed=0.15)
    protocols = [{"name": "until_agreed", "agreement": 0.6, "label": "stop"}, "adversarial"]
    study = write_study(tmp_path, **ALL | {"team_sizes": [3], "engine": engine, "protocol": protocols, "judges": []})
    said = cli("run", study, "--out", tmp_path / "logs").output
    log, tables = read_logs(tmp_path / "logs"), analyze(tmp_path / "logs", draws=100)
    log["unparsed"], asked = log["answer"].isna(), log["prompt_tokens"] > 0
    assert f"unparsed {log.loc[asked, 'unparsed'].mean():.1%}" in said
    first, second = (
        log[(log["round"] == 1) | (log["protocol"] == "stop")].query(f"round == {each}") for each in (1, 2)
    )
    both = second[asked[second.index]].merge(first, on=["item", "agent"], suffixes=("", "_before"))
    assert 0 < len(both) < len(second)
    health = tables["health"].query("protocol == 'stop' and round == 2").set_index("metric")["value"]
    assert (health["replies"], health["carried_over"]) == (len(both), len(second) - len(both))
    assert health["unparsed"] == pytest.approx(both["unparsed"].mean())
    flips = tables["revision"].query("protocol == 'stop' and round == 2").set_index("metric")["value"]
    assert flips["right_to_wrong"] == pytest.approx(1 - both.loc[both["correct_before"], "correct"].mean())
    assert flips["wrong_to_right"] == pytest.approx(both.loc[~both["correct_before"], "correct"].mean())
    verdicts = tables["selectors"].query("selector == 'judge' and metric == 'unparsed'")
    judged = log[asked & (log["role"] == "judge")]
    assert (list(verdicts["value"]), list(verdicts["items"])) == ([judged["unparsed"].mean()], [len(judged)])
