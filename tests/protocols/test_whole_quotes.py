"""How much of a reply others are shown, what that needs of a context, and what the report says of it."""

import json
import re
import shutil

import pytest
from mock_server import completion, mock_server
from studies import run, simulated, write_study
from support import ROOT

import steinerscale
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.reporting.cautions import cautions
from steinerscale.running.job import run_study
from steinerscale.study import load_study

LONG = simulated(reply_tokens=400)
CUT = {"name": "debate", "peer_tokens": 120}


def later_prompts(folder):
    """The rows after round 1, each with the text of its prompt."""
    log = Log(folder / "logs")
    for group in log.groups():
        for item_id in log.catalog.items(group.task):
            for row, messages in ItemPrompts(log, group, item_id):
                if row.round > 1 and messages:
                    yield row, "\n".join(message.content for message in messages)


def health(folder, metric):
    rows = steinerscale.analyze(folder / "logs")["health"]
    return rows[rows["metric"] == metric]


def warnings(folder):
    return " ".join(caution.text for caution in cautions(steinerscale.analyze(folder / "logs")))


def replies(folder):
    return steinerscale.read_logs(folder / "logs")


@pytest.mark.parametrize("prompt", ["reason_first", "boxed", "answer_first"])
def test_every_reader_gets_whole_replies_unless_the_prompt_is_answer_first(tmp_path, prompt):
    protocols = ["debate", "self", "placebo", "mixture", "adversarial", {"name": "critic", "model": "beta"}]
    keys = {"protocol": protocols, "judges": [{"mode": "pick"}], "plugins": [str(ROOT / "examples/critic/critic.py")]}
    run(tmp_path, prompt=prompt, engine=simulated(reply_tokens=400, icc=0, accuracy=0.3), team_sizes=[3], **keys)
    prompts = list(later_prompts(tmp_path))
    assert len({row.protocol for row, _ in prompts}) == 7
    assert {"[...]" in text for _, text in prompts} == {prompt == "answer_first"}
    assert all((row.quotes, row.cut_quotes) == (row.seen.count(":"), text.count("[...]")) for row, text in prompts)
    assert set(health(tmp_path, "cut_share")["value"]) == {float(prompt == "answer_first")}
    assert "quotes were cut" not in warnings(tmp_path)


def test_a_sweep_of_prompts_has_the_replies_of_each_prompt_run_alone(tmp_path):
    keys = {"engine": LONG, "judges": [{"after": 2, "peer_tokens": 500}, {"mode": "write"}]}
    found = {}
    for name, prompt in {"both": ["answer_first", "reason_first"], "a": "answer_first", "r": "reason_first"}.items():
        (tmp_path / name).mkdir()
        run(tmp_path / name, prompt=prompt, **keys)
        rows = replies(tmp_path / name)[["condition", "protocol", "seed", "prompt_hash", "response"]]
        found[name] = set(rows.astype(str).itertuples(index=False))
    assert found["both"] == found["a"] | found["r"]
    for prompt in ("answer_first", "reason_first", ["answer_first", "reason_first"]):
        assert run(tmp_path / "both", prompt=prompt, **keys) == 0
    assert run(tmp_path / "r", prompt=["answer_first", "reason_first"], **keys) == len(found["a"])
    assert len(steinerscale.analyze(tmp_path / "both/logs")["selectors"].dropna(subset="protocol"))


@pytest.mark.parametrize("prompt", ["reason_first", ["answer_first", "reason_first"]])
def test_a_judge_of_a_later_round_reads_it_again_once_it_is_quoted_whole(tmp_path, prompt):
    keys = {"prompt": prompt, "engine": LONG, "team_sizes": [3], "judges": [{"after": 2, "peer_tokens": 500}]}
    run(tmp_path, protocol=CUT, **keys)
    assert run(tmp_path, **keys) == 3 * (3 + 1)
    assert run(tmp_path, protocol=CUT, **keys) == 0


def test_a_judge_of_a_later_round_reads_it_again_once_the_members_peer_tokens_change(tmp_path):
    keys = {"prompt": "reason_first", "engine": LONG, "team_sizes": [3], "judges": [{"model": "beta", "after": 2}]}
    for peer_tokens, generated in [(None, 3 * 7), (50, 3 * 4), (None, 0), (50, 0)]:
        assert run(tmp_path, models=[{"id": "alpha", "peer_tokens": peer_tokens}], **keys) == generated
        rows = steinerscale.read_logs(tmp_path / "logs", current=True)
        assert rows["parent_turn"].dropna().isin(rows["turn"]).tolist() == [True] * 3


@pytest.fixture
def older(tmp_path):
    """A log that 0.2.0 wrote under `reason_first`, and the keys of its study."""
    shutil.copytree(ROOT / "tests/logs/cut-quotes", tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "study.yaml").read_text())


def test_an_older_log_has_its_cut_quotes_and_its_advocates_counted(tmp_path, older):
    rows, cut = replies(tmp_path), health(tmp_path, "cut_quotes")
    assert cut["value"].sum() == rows["seen"].dropna().astype(str).str.count(":").sum() > 0
    assert "100.0% of quotes were cut" in warnings(tmp_path)
    assert health(tmp_path, "kept_side")["value"].tolist() == [1]


def test_an_older_study_resumes_with_its_peer_tokens_and_never_buys_round_1_again(tmp_path, older, capsys):
    before = replies(tmp_path)
    upgraded = {
        "protocol": [CUT, {"name": "self", "peer_tokens": 120}, {"name": "adversarial", "peer_tokens": 256}],
        "judges": [{"mode": "pick", "peer_tokens": 256}],
    }
    assert run(tmp_path, **older | upgraded) == 0
    assert set(replies(tmp_path)["protocol"].dropna()) == set(before["protocol"].dropna())
    assert run(tmp_path, **older) == (before["round"] > 1).sum()
    assert "To go on with the logged ones instead, give it `peer_tokens: 120`" in capsys.readouterr().err
    assert "quotes were cut" not in warnings(tmp_path)
    assert run(tmp_path, **older) == run(tmp_path, **older | upgraded) == 0
    assert "generated anew" not in capsys.readouterr().err


def test_a_mix_with_one_reasoning_member_is_quoted_whole_unless_its_log_began_otherwise(tmp_path, capsys):
    keys = {"models": [], "mixes": {"pair": ["alpha", {"model": "beta", "prompt": "boxed"}]}, "engine": LONG}
    (tmp_path / "fresh").mkdir()
    run(tmp_path / "fresh", **keys)
    assert not replies(tmp_path / "fresh")["cut_quotes"].any()
    run(tmp_path, **keys, protocol=CUT)
    assert run(tmp_path, **keys, rounds=3) == 3 * 2
    assert "`peer_tokens: whole`" in capsys.readouterr().err
    assert replies(tmp_path).query("round == 3")["cut_quotes"].all()


def test_a_study_can_set_cut_quotes_against_whole_ones(tmp_path):
    run(tmp_path, prompt="reason_first", engine=LONG, protocol=["debate", CUT])
    cut = health(tmp_path, "cut_share")
    assert dict(zip(cut["protocol"], cut["value"], strict=True)) == {"debate": 0, "debate,peer_tokens=120": 1}


def test_answer_first_replies_can_be_quoted_whole_and_are_then_not_stopped(tmp_path):
    run(tmp_path, engine=LONG, replies="needed", protocol={"peer_tokens": "whole"})
    rows = replies(tmp_path)
    assert set(rows[rows["round"] == 1]["finish_reason"]) == {"stop"}
    assert set(rows["protocol"].dropna()) == {"debate,peer_tokens=whole"} and not rows["cut_quotes"].any()


@pytest.mark.parametrize("judges", [[], [{"mode": "write"}]])
def test_whole_quotes_that_may_not_fit_are_refused_with_the_largest_peer_tokens_that_does(tmp_path, judges):
    def study(**own):
        model = {"id": "alpha", "context_length": 6000, **own}
        return {"models": [model], "prompt": "reason_first", "team_sizes": [10], "judges": judges, "engine": LONG}

    with pytest.raises(SteinerscaleError, match="quoted whole") as refusal:
        run(tmp_path, **study())
    assert not (tmp_path / "logs/generations").exists()
    most = int(re.search(r"`peer_tokens: (\d+)`", str(refusal.value))[1])
    with pytest.raises(SteinerscaleError, match=f"`peer_tokens: {most}`"):
        run(tmp_path, **study(peer_tokens=most + 1))
    run(tmp_path, **study(peer_tokens=most))
    assert not replies(tmp_path)["cut_quotes"].any()


def test_no_peer_tokens_is_named_where_none_would_fit(tmp_path):
    model = {"id": "alpha", "context_length": 2000}
    with pytest.raises(SteinerscaleError, match="no peer_tokens would fit"):
        run(tmp_path, models=[model], prompt="reason_first", protocol={"layout": "private"})


def test_a_mix_and_a_judge_of_another_model_fit_a_context_that_holds_their_replies(tmp_path):
    models = [{"id": name, "context_length": 8192} for name in ("alpha", "beta")]
    keys = {"models": models, "mixes": {"pair": ["alpha", "beta"]}, "judges": ["beta"], "team_sizes": [2]}
    steinerscale.plan(write_study(tmp_path, prompt="reason_first", **keys), tmp_path / "logs")
    assert run(tmp_path, prompt="reason_first", **keys)


def test_a_server_that_lists_a_short_context_is_asked_nothing_until_the_quotes_fit(tmp_path, capsys):
    with mock_server(lambda _: completion("FINAL: 4"), [{"id": "alpha", "max_model_len": 4000}]) as (address, seen):
        keys = {"engine": {"name": "server", "options": {"base_url": address}}, "prompt": "boxed", "team_sizes": [5]}
        refused = run_study(load_study(write_study(tmp_path, **keys)), tmp_path / "logs")
        assert "The context of alpha is not known" in capsys.readouterr().err and not seen
        most = re.search(r"`peer_tokens: (\d+)`", refused.failed["alpha"])[1]
        assert run(tmp_path, models=[{"id": "alpha", "peer_tokens": most}], **keys) == 30


def test_another_word_than_whole_is_refused(tmp_path):
    with pytest.raises(SteinerscaleError, match="a number of tokens or `whole`"):
        run(tmp_path, protocol={"peer_tokens": "all"})
