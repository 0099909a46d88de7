"""What vLLM and transformers must both do, with a real model."""

import re
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec

import pytest
from engines.vllm_processes import kill_the_core_and_close
from studies import write_study
from support import require

from steinerscale import engines, read_logs
from steinerscale.core import Message
from steinerscale.engines import load_tokenizer, open_engine, pin
from steinerscale.engines.base import Failure, Reply
from steinerscale.engines.local.hub import fetch_model
from steinerscale.running import job
from steinerscale.study import load_study

EXACT = {"dtype": "float32"}
CAPITAL = "What is the capital of France?"
TRANSCRIPT = "".join(f"Agent {i} thinks that the answer is {i * 7}.\n" for i in range(22))


@pytest.fixture(
    scope="module", params=[pytest.param(n, marks=getattr(pytest.mark, n)) for n in ("vllm", "transformers")]
)
def name(request):
    require(find_spec(request.param), f"{request.param} is not installed")
    return request.param


@pytest.fixture(scope="module")
def engine(name, small_model):
    engine = open_engine(name, replace(small_model, context_length=600, options=EXACT), longest=500)
    yield engine
    engine.close()


def test_greedy_replies_equal_the_librarys_own(engine, name, ask, reference, small_model):
    prompts = [CAPITAL, "Tell me a long story.", "Write three emoji: 🙂🎉"]
    replies = ask(engine, prompts, max_tokens=12, logprobs=True)
    tokenizer = load_tokenizer(name, small_model)
    for prompt, reply in zip(prompts, replies, strict=True):
        text, logprobs = reference(prompt, 12)
        assert reply.text == text
        assert [logprob for _, logprob in reply.logprobs] == pytest.approx(logprobs, abs=2e-3)
        assert reply.logprobs[-1][0] == len(text)
        assert reply.prompt_tokens == tokenizer.count_prompt([Message("user", prompt)])
    assert [(reply.finish_reason, reply.output_tokens) for reply in replies[:2]] == [("stop", 8), ("length", 12)]
    assert [end for end, _ in replies[0].logprobs] == list(tokenizer.token_ends(replies[0].text))


def test_the_likeliest_first_tokens_are_the_librarys(engine, ask, small_model):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = fetch_model(small_model)
    tokenizer, model = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
    )
    chat = [{"role": "user", "content": CAPITAL}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    top = model(**inputs).logits[0, -1].log_softmax(0).topk(5)
    expected = {
        tokenizer.decode(token): logprob for token, logprob in zip(top.indices, top.values.tolist(), strict=True)
    }
    (reply,) = ask(engine, [CAPITAL], max_tokens=1, logprobs=True, alternatives=5)
    assert dict(reply.alternatives) == pytest.approx(expected, abs=2e-3)


def test_a_seed_fixes_the_reply_whatever_the_batch(engine, ask):
    prompt, seeds = "Tell me a story.", [1, 2, 2**63 - 1, 1]
    texts = [reply.text for reply in ask(engine, [prompt] * 4, seeds=seeds, temperature=1.5)]
    assert texts[0] == texts[3]
    assert len(set(texts)) == 3
    assert ask(engine, [CAPITAL, prompt], seeds=[5, 2], temperature=1.5)[1].text == texts[1]


def test_the_filters_reach_the_sampler(engine, ask):
    greedy = ask(engine, [CAPITAL], max_tokens=4)[0].text
    for setting in ({"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}):
        assert ask(engine, [CAPITAL], temperature=2.0, max_tokens=4, **setting)[0].text == greedy


def test_penalties_are_the_librarys_and_those_that_openai_defines(engine, ask, reference):
    prompt, count, starts = "Repeat after me: la la la la la la", 14, []

    def by_definition(ids, scores):
        scores = scores.clone()  # The library reports these as the logits.
        starts.append(ids.shape[1])
        for token, times in Counter(ids[0, starts[0] :].tolist()).items():
            scores[0, token] -= 1.5 + 2 * times
        return scores

    cases = [
        ({}, {}),
        ({"repetition_penalty": 1.8}, {"repetition_penalty": 1.8}),
        ({"presence_penalty": 1.5, "frequency_penalty": 2.0}, {"logits_processor": [by_definition]}),
    ]
    texts = set()
    for ours, theirs in cases:
        (reply,) = ask(engine, [prompt], max_tokens=count, logprobs=True, **ours)
        text, logprobs = reference(prompt, count, **theirs)
        assert reply.text == text
        assert [logprob for _, logprob in reply.logprobs] == pytest.approx(logprobs, abs=2e-3)
        texts.add(text)
    assert len(texts) == 3


def test_a_reply_ends_before_its_stop_text(engine, ask):
    (reply,) = ask(engine, [CAPITAL], max_tokens=12, logprobs=True, stop=("never", "al of Fr"))
    assert (reply.text, reply.finish_reason, reply.output_tokens) == ("The capit", "stop", 4)
    assert [end for end, _ in reply.logprobs] == [3, 9]
    assert ask(engine, [CAPITAL], logprobs=True, stop=("The",))[0].text == ""


def test_a_shared_transcript_is_computed_once(engine, ask, reference):
    prompts = [f"{TRANSCRIPT}You are agent {i}. What did you think?" for i in (3, 11, 20)]
    replies = ask(engine, prompts, max_tokens=4)
    assert replies[0].cached_tokens < 64
    assert all(reply.cached_tokens >= 256 for reply in replies[1:])  # two of the CPU cache's blocks
    assert replies[2].text == reference(prompts[2], 4)[0]


def test_a_prompt_without_room_for_its_reply_fails_alone(engine, name, ask, small_model):
    prompt = "word " * 565
    assert 592 < load_tokenizer(name, small_model).count_prompt([Message("user", prompt)]) < 600
    results = ask(engine, [prompt, CAPITAL, prompt * 20])
    assert [type(result) for result in results] == [Failure, Reply, Failure]
    assert "600" in results[0].reason


def test_a_format_is_enforced(engine, ask):
    regex = r"Answer: [0-9]{1,3}\nBecause [a-z]{1,5}\."
    for reply in ask(engine, [CAPITAL] * 2, temperature=1.0, max_tokens=32, regex=regex):
        assert re.fullmatch(regex, reply.text)
    assert isinstance(ask(engine, [CAPITAL], regex="(")[0], Failure)


def test_an_idle_engine_answers_a_poll(engine, name):
    assert engine.poll() == []
    assert engine.capacity >= 64
    assert engine.provenance["engine"] == name
    assert all(engine.provenance[key] for key in ("version", "dtype", "device"))


def test_an_adapter_gives_what_peft_gives(name, small_model, adapter, ask, reference, monkeypatch):
    """vLLM is slow to load, so this one also shows that the death of its core is reported and leaves no process."""
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")  # as on a GPU
    folder, tuned = adapter
    source = replace(small_model, adapter=folder, adapter_commit=pin(folder, None, name), options=EXACT)
    engine = open_engine(name, source, longest=100)
    try:
        (reply,) = ask(engine, [CAPITAL], max_tokens=6, logprobs=True)
        if name == "vllm":
            kill_the_core_and_close(engine, ask)
    finally:
        engine.close()
    text, logprobs = reference(CAPITAL, 6, tuned)
    assert reply.text == text
    assert [logprob for _, logprob in reply.logprobs] == pytest.approx(logprobs, abs=2e-3)
    assert logprobs != pytest.approx(reference(CAPITAL, 6)[1], abs=0.05)


def test_needed_replies_are_the_starts_of_whole_ones_and_can_be_continued(
    engine, name, small_model, tmp_path, monkeypatch
):
    # Whole studies, on the engine that is already loaded.
    monkeypatch.setattr(job, "supervise", lambda given, receive, tick, stop: job.work(given[0][0], receive, stop))
    monkeypatch.setattr(engines, "open_engine", lambda *arguments, **options: engine)
    monkeypatch.setattr(engine, "close", lambda: None)
    keys = {"enforce_format": True, "temperature": 1}
    keys |= {"tasks": ["sample_arithmetic"], "limit": 1, "models": small_model.id, "team_sizes": [4], "engine": name}
    keys |= {"max_tokens": 28, "protocol": {"peer_tokens": 16}, "logprobs": True}

    def rows(folder, replies):
        study = load_study(write_study(tmp_path, **keys, replies=replies))
        assert job.run_study(study, tmp_path / folder).exit_status == 0
        return read_logs(tmp_path / folder)

    whole, needed = rows("whole", "whole"), rows("needed", "needed")
    same = ["seed", "answer", "prompt_hash", "seen", "answer_tokens"]
    assert needed[same].equals(whole[same])
    assert all(full.startswith(short) for full, short in zip(whole["response"], needed["response"], strict=True))
    stopped = needed["finish_reason"] == "needed"
    assert set(needed["round"][stopped]) == {1, 2}, list(whole["response"])
    assert needed["response"][stopped & (needed["round"] == 2)].str.fullmatch(r"\s*FINAL: .+\n").all()

    continued = rows("needed", "whole")
    assert continued[[*same, "logprob"]].equals(needed[[*same, "logprob"]])
    assert continued["part"].notna().equals(stopped) and "needed" not in set(continued["finish_reason"])
    assert all(new.startswith(old) for old, new in zip(needed["response"], continued["response"], strict=True))
    assert (continued["output_tokens"] > needed["output_tokens"])[stopped].all()
    assert continued["output_tokens"].max() <= 28
    if name == "vllm":
        assert continued["response"][stopped].str.match(r"FINAL: .+\nReason: (?!Reason)").all()

    # At temperature 0, a reply that is continued under a higher limit is the reply that this limit would have given.
    keys |= {"enforce_format": False, "prompt": "reason_first", "temperature": 0, "rounds": 1, "team_sizes": [1]}
    fresh = rows("fresh", "whole")
    keys["max_tokens"] = 10
    cut = rows("raised", "whole")
    keys["max_tokens"] = 28
    rows("raised", "whole")
    raised, same = read_logs(tmp_path / "raised", current=True), ["response", "output_tokens", "prompt_tokens"]
    assert set(cut["finish_reason"]) == {"length"} and raised["seed"].equals(cut["seed"])
    assert raised[same].equals(fresh[same])
