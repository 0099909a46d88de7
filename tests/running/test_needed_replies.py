"""`replies: needed` is the same experiment as `whole`, with fewer tokens."""

from dataclasses import replace

import pytest
from studies import run, simulated
from support import steinerscale

from steinerscale import analyze, read_logs
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.engines.simulated import SimulatedEngine
from steinerscale.logs.planned import items_kept_whole
from steinerscale.logs.reading import Log
from steinerscale.reporting.cautions import cautions

LONG = {"engine": simulated(reply_tokens=150, unparsed=0.15), "tasks": [{"name": "sample_arithmetic", "limit": 4}]}
SAME = ["turn", "agent", "seed", "answer", "correct", "answer_tokens", "prompt_hash", "seen", "picked"]
SHORT_QUOTES = {"peer_tokens": 24}


def both(folder, **keys):
    logs = []
    for replies in ("whole", "needed"):
        (folder / replies).mkdir()
        run(folder / replies, replies=replies, **LONG | keys)
        logs.append(read_logs(folder / replies / "logs"))
    return logs


def rebuilt_prompts(root):
    log = Log(root)
    items = [(group, item) for group in log.groups() for item in log.catalog.items(group.task)]
    return sum(len(list(ItemPrompts(log, group, item))) for group, item in items)


@pytest.mark.parametrize(
    "keys",
    [
        {"rounds": 1},
        {"rounds": 3, "protocol": SHORT_QUOTES, "logprobs": True},
        {"protocol": [SHORT_QUOTES | more for more in ({"name": "placebo"}, {"name": "self"}, {"show": "answers"})]},
        {"rounds": 3, "protocol": [{"peer_tokens": 16}, {"peer_tokens": 40, "topology": "ring"}]},
        {"rounds": 1, "judges": [SHORT_QUOTES, {"model": "beta", "mode": "write", "peer_tokens": 16}]},
        {"models": [], "mixes": {"pair": ["alpha", {"id": "beta", "peer_tokens": 16}]}, "protocol": SHORT_QUOTES},
        {"tasks": [{"name": "sample_fermi", "limit": 3}], "protocol": SHORT_QUOTES, "enforce_format": True},
    ],
)
def test_the_same_seeds_give_the_same_answers_and_prompts(tmp_path, keys):
    whole, needed = both(tmp_path, **keys)
    assert needed[[*SAME, "logprob"]].equals(whole[[*SAME, "logprob"]])
    assert all(full.startswith(short) for full, short in zip(whole["response"], needed["response"], strict=True))
    members = needed.query("role == 'member'")
    assert members["finish_reason"].eq("needed").equals(members["answer"].notna())
    assert members["output_tokens"].sum() < whole.query("role == 'member'")["output_tokens"].sum() / 2
    last = members.query("round == round.max() and round > 1 and finish_reason == 'needed'")
    assert (last["output_tokens"] == last["answer_tokens"]).all()


def test_a_judge_of_a_later_round_reads_the_replies_that_an_agreed_team_carried_over(tmp_path):
    protocol = {"name": "until_agreed", "peer_tokens": 16}
    engine = simulated(reply_tokens=150, accuracy=0.9)
    whole, needed = both(tmp_path, engine=engine, protocol=protocol, judges=[{"after": 2, "peer_tokens": 60}])
    assert whole.query("role == 'member' and round == 2")["output_tokens"].eq(0).any()
    assert needed[SAME].equals(whole[SAME])


@pytest.mark.parametrize("keys", [{"prompt": "reason_first"}, {"max_tokens": 2}])
def test_a_reply_whose_answer_has_not_come_runs_to_its_end(tmp_path, keys):
    whole, needed = both(tmp_path, **keys)
    assert needed[["response", "finish_reason"]].equals(whole[["response", "finish_reason"]])


def test_a_private_layout_reads_all_but_the_last_round_whole(tmp_path):
    whole, needed = both(tmp_path, protocol={"layout": "private"})
    assert needed[SAME].equals(whole[SAME])
    assert set(needed.query("finish_reason == 'needed'")["round"]) == {2}


@pytest.mark.parametrize(("limit", "kept"), [(9, 0), (10, 1), (40, 1)])
def test_a_few_items_stay_whole_in_every_shard(tmp_path, limit, kept):
    keys = {"tasks": [{"name": "sample_arithmetic", "limit": limit}], "rounds": 1, "replies": "needed"}
    assert sum(run(tmp_path, f"{shard}/2", **keys) for shard in range(2)) == 4 * limit
    assert run(tmp_path, **keys) == 0
    whole = read_logs(tmp_path / "logs").groupby("item")["finish_reason"].agg(lambda reasons: set(reasons) == {"stop"})
    assert whole.sum() == kept


@pytest.mark.parametrize("teams", [{}, {"models": [], "mixes": {"pair": ["alpha", "beta"]}}])
def test_more_rounds_a_judge_and_whole_replies_continue_the_stored_text(tmp_path, teams):
    keys = LONG | teams | {"replies": "needed", "rounds": 1, "protocol": SHORT_QUOTES}
    run(tmp_path, **keys)
    before = read_logs(tmp_path / "logs").set_index(["turn", "agent"])
    for change in ({"rounds": 2}, {"rounds": 3}, {"judges": [{"peer_tokens": 48}]}, {"replies": "whole"}):
        keys |= change
        assert run(tmp_path, **keys) > 0
        assert run(tmp_path, **keys) == 0
        after = read_logs(tmp_path / "logs").set_index(["turn", "agent"])
        now = after.loc[before.index]
        assert now[[*SAME[2:], "prompt_tokens"]].equals(before[[*SAME[2:], "prompt_tokens"]])
        assert all(new.startswith(old) for old, new in zip(before["response"], now["response"], strict=True))
        assert now["response"].str.len().sum() > before["response"].str.len().sum()
        assert rebuilt_prompts(tmp_path / "logs") == len(after)
        before = after
    assert set(after["finish_reason"]) == {"stop"}
    assert after["output_tokens"].equals((-(-after["response"].str.len() // 4)).astype("int32"))
    assert run(tmp_path, **keys | {"replies": "needed"}) == 0


def test_a_continued_reply_keeps_to_max_tokens(tmp_path):
    keys = LONG | {"rounds": 1, "max_tokens": 20}
    run(tmp_path, **keys, replies="needed")
    run(tmp_path, **keys)
    rows = read_logs(tmp_path / "logs")
    assert rows["part"].max() == 1
    assert set(zip(rows["finish_reason"], rows["output_tokens"], strict=True)) == {("length", 20)}


def test_analysis_gives_the_same_scores_and_charges_each_way_of_answering_for_what_it_reads(tmp_path):
    keys = {"tasks": [{"name": "sample_arithmetic", "limit": 12}], "engine": simulated(reply_tokens=150)}
    _, rows = both(tmp_path, **keys, protocol=SHORT_QUOTES, judges=[{"peer_tokens": 60}])
    whole, needed = (analyze(tmp_path / name / "logs", draws=200) for name in ("whole", "needed"))
    for table in ("scaling", "revision", "summary"):
        others = "metric not in ['identical', 'changed_mind']"
        assert needed[table].query(others).equals(whole[table].query(others))
    # Replies that are alike up to their answers are not identical, and the one item kept whole gives no rate.
    health = needed["health"].query("round == 1").set_index("metric")
    assert health.loc["truncated", "value"] == 0
    assert health.loc["identical", "note"] == "not measured: only 1 item can show it"

    assert (set(whole["cost"]["counted"]), set(needed["cost"]["counted"])) == ({"whole"}, {"needed"})
    cost = needed["cost"].query("budget == 'output_tokens' and n == 3 and source == 'observed'")
    spent = cost.groupby("round")["spent"].first()
    answers = rows.query("team_size == 3 and role == 'member'").groupby("round")["answer_tokens"].sum() / 12
    assert spent.tolist() == pytest.approx([answers[1], 3 * 24 + answers[2]])

    kept = rows.groupby("item")["finish_reason"].agg(lambda reasons: "needed" not in set(reasons))
    shown = steinerscale("show", tmp_path / "needed/logs").stdout
    assert f"item {kept.idxmax()}:" in shown
    other = steinerscale("show", tmp_path / "needed/logs", "--item", kept.idxmin()).stdout
    assert "stopped after the part that is read" in other and "token limit" not in other


def test_rates_that_need_whole_replies_ignore_those_that_happened_to_end(tmp_path, monkeypatch):
    """Half of the replies are long, and only those change their minds."""

    def reply(self, request, usual=SimulatedEngine._reply):
        self._padding = " word" * 150 + "\nFINAL: 77777" if request.seed % 2 else ""
        return usual(self, request)

    monkeypatch.setattr(SimulatedEngine, "_reply", reply)
    monkeypatch.setattr("steinerscale.logs.planned.WHOLE_ONE_IN", 2)  # So that enough items give a rate.
    keys = {
        "tasks": [{"name": "sample_arithmetic", "limit": 30}],
        "team_sizes": [2, 6],
        "protocol": {"peer_tokens": 100},
    }
    whole, _ = both(tmp_path, **keys, engine=simulated(accuracy=1))
    kept = whole[whole["item_id"].isin(items_kept_whole(whole["item_id"].unique().tolist())) & (whole["round"] == 1)]
    health = analyze(tmp_path / "needed/logs", draws=100)["health"].query("round == 1").set_index("metric")
    assert health.loc["changed_mind", "value"] == pytest.approx(kept["changed_mind"].mean()) != 0
    assert health.loc["identical", "value"] == pytest.approx(kept.duplicated(["turn", "response"], keep=False).mean())
    assert set(health.loc[["changed_mind", "identical"], "items"]) == {kept["item_id"].nunique()}


def test_a_warning_that_rests_on_the_items_kept_whole_says_so(tmp_path, monkeypatch):
    keys = {"tasks": [{"name": "sample_arithmetic", "limit": 30}], "team_sizes": [4], "rounds": 1}
    usual = SimulatedEngine._reply
    monkeypatch.setattr(SimulatedEngine, "_reply", lambda self, request: usual(self, replace(request, seed=0)))
    run(tmp_path, replies="needed", engine=simulated(accuracy=1, reply_tokens=150), **keys)
    (warning,) = cautions(analyze(tmp_path / "logs", draws=100))
    assert "word for word (alpha; round 1; measured on 1 of 30 items)." in warning.text
