"""Raising `max_tokens` keeps the replies that ended by themselves and continues the others."""

from collections import Counter

import pytest
from studies import run, write_study
from support import cli

from steinerscale import read_logs
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.logs.reading import Log
from steinerscale.plugins import unload_plugins

# A reply has a word for each token. Its length is geometric, and its answer is 1 if it has more than 12 words.
ENGINE = """
import random
from steinerscale.plugins import ENGINES, EngineBackend, Reply, SequentialEngine


def write(request):
    chance, words = random.Random(request.seed), []
    while len(words) < request.sampling.max_tokens and chance.random() > 0.1:
        words.append(f"w{chance.randrange(10**6)} ")
    text, cut = request.start + "".join(words), len(words) == request.sampling.max_tokens
    ending = "" if cut else f"\\nFINAL: {int(len(text.split()) > 12)}"
    return Reply(request.id, text + ending, "length" if cut else "stop", 10, 0, len(words))


@ENGINES.register
class Wordy(EngineBackend):
    name, simulated, abilities = "wordy", True, ABILITIES

    def start(self, source, options, longest):
        return SequentialEngine(self.name, write)
"""
PLACE = ["item", "team_size", "round", "protocol", "role", "agent"]


@pytest.fixture
def keys(tmp_path, request):
    abilities = getattr(request, "param", ("continue_replies", "enforce_format"))
    (tmp_path / "wordy.py").write_text(ENGINE.replace("ABILITIES", repr(abilities)))
    yield {"plugins": ["wordy.py"], "engine": "wordy", "prompt": "reason_first", "rounds": 1}
    unload_plugins()


def current(folder):
    return read_logs(folder / "logs", current=True).fillna({"protocol": ""}).set_index(PLACE).sort_index()


def left_out(folder):
    """The replies that `analyze` warns are left out."""
    return sum(counts["replaced"] for _, counts in Log(folder / "logs").left_out())


@pytest.mark.parametrize("whose", ["study", "model"])
def test_only_cut_replies_cost_anything_and_long_replies_are_as_common_as_ever(tmp_path, keys, whose, capsys):
    def limited(tokens):
        return {"max_tokens": tokens} if whose == "study" else {"models": [{"id": "alpha", "max_tokens": tokens}]}

    keys |= {"team_sizes": [1], "samples": 400}
    run(tmp_path, **keys, **limited(12))
    before = current(tmp_path)
    cut = before["finish_reason"] == "length"
    said = f"1,200 replies under a lower max_tokens, which cut {cut.sum()} of them. These are continued"
    planned = cli("plan", write_study(tmp_path, **keys, **limited(200)), "--out", tmp_path / "logs").output
    assert said in " ".join(planned.split())
    assert run(tmp_path, **keys, **limited(200)) == cut.sum()
    notes = capsys.readouterr().err
    assert said in notes and "leave out" not in notes and left_out(tmp_path) == 0
    after = current(tmp_path)
    kept = ["response", "seed", "output_tokens", "answer"]
    assert after.loc[~cut, kept].equals(before.loc[~cut, kept]) and set(after["finish_reason"]) == {"stop"}
    assert all(map(str.startswith, after["response"], before["response"]))
    assert (after["output_tokens"] == after["response"].str.count("w")).all()
    # Drawing the cut ones again would give 0.07.
    assert (after["answer"] == "1").mean() == pytest.approx(0.9**13, abs=0.04)
    assert run(tmp_path, **keys, **limited(200)) == run(tmp_path, **keys, **limited(12)) == 0
    assert current(tmp_path)["response"].equals(before["response"])
    assert left_out(tmp_path) == (after["output_tokens"] > before["output_tokens"]).sum()


def test_a_later_turn_is_reused_unless_a_reply_that_it_quotes_has_changed(tmp_path, keys):
    keys |= {"tasks": [{"name": "sample_arithmetic", "limit": 20}], "rounds": 3, "judges": [{"mode": "write"}]}
    run(tmp_path, **keys, max_tokens=20)
    before = current(tmp_path)
    generated = run(tmp_path, **keys, max_tokens=100)
    after = current(tmp_path)
    same_prompt = after["prompt_hash"] == before["prompt_hash"]
    kept = same_prompt & (before["finish_reason"] == "stop")
    assert generated == (~kept).sum() and after["response"][kept].equals(before["response"][kept])
    assert all(map(str.startswith, after["response"][same_prompt], before["response"][same_prompt]))
    assert left_out(tmp_path) == (~same_prompt).sum()
    later = Counter(same_prompt[same_prompt.index.get_level_values("round") > 1])
    assert min(later[True], later[False]) > 20
    log = Log(tmp_path / "logs")
    (group,) = log.groups()
    # Each prompt is rebuilt from the new cell's replies, and checked against its hash.
    assert sum(len(list(ItemPrompts(log, group, item))) for item in log.catalog.items(group.task)) == len(after)


def test_the_result_does_not_depend_on_how_far_the_earlier_run_got(tmp_path, keys):
    keys |= {"plugins": [str(tmp_path / "wordy.py")], "team_sizes": [8]}
    for name, shard in (("whole", "0/1"), ("part", "0/2")):
        (tmp_path / name).mkdir()
        run(tmp_path / name, shard, **keys, max_tokens=12)
        run(tmp_path / name, **keys, max_tokens=200)
    whole, part = (current(tmp_path / name)["response"].str.split().str[:12] for name in ("whole", "part"))
    assert whole.equals(part)


@pytest.mark.parametrize(
    ("keys", "more", "why"),
    [
        ((), {}, "the wordy engine cannot continue a reply"),
        (("continue_replies", "enforce_format"), {"enforce_format": True}, "their enforced format"),
    ],
    indirect=["keys"],
)
def test_where_replies_cannot_be_continued_all_are_generated_and_it_says_why_first(tmp_path, keys, more, why, capsys):
    keys |= {"plugins": [str(tmp_path / "wordy.py")], "team_sizes": [8], **more}
    run(tmp_path, **keys, max_tokens=12)
    capsys.readouterr()
    assert run(tmp_path, **keys, max_tokens=200) == 24
    assert f"All are generated again, because {why}" in capsys.readouterr().err.partition("Starting")[0]
    assert left_out(tmp_path) == 24
    (tmp_path / "fresh").mkdir()
    run(tmp_path / "fresh", **keys, max_tokens=200)
    assert current(tmp_path)["response"].equals(current(tmp_path / "fresh")["response"])


@pytest.mark.parametrize("replies", ["whole", "needed"])
@pytest.mark.parametrize("limit", [2, 10])
def test_an_enforced_answer_first_reply_keeps_its_answer(tmp_path, replies, limit):
    keys = {"enforce_format": True, "logprobs": True, "rounds": 1, "replies": replies}
    run(tmp_path, **keys, max_tokens=limit)
    before = current(tmp_path)
    run(tmp_path, **keys, max_tokens=100)
    after = current(tmp_path)
    assert all(map(str.startswith, after["response"], before["response"])) and "length" not in set(
        after["finish_reason"]
    )
    assert after[["answer", "logprob"]].notna().all().all()
    assert run(tmp_path, **keys, max_tokens=100) == 0
