"""The server engine against a scripted server on loopback."""

import logging
import re
import socket
import threading
import time
from email.utils import formatdate

import pytest
from mock_server import completion, prompt_of

from steinerscale.core import Message
from steinerscale.engines import check_engine, load_tokenizer, open_engine
from steinerscale.engines.base import Failure, ModelSource, Request, Sampling
from steinerscale.engines.server import Endpoint, ServerOptions, client
from steinerscale.errors import SteinerscaleError

KEY = "sk-test/0123456789abcdef"


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)


def test_every_sampling_field_is_sent(serve, ask):
    engine, seen = serve(lambda _: completion(), {"enable_thinking": False}, extra_body={"priority": 1})
    (reply,) = ask(engine, ["2+2?"], seeds=[2**63 - 1], temperature=0.4)
    assert (reply.text, reply.prompt_tokens, reply.cached_tokens, reply.output_tokens) == ("Answer: 4", 9, 5, 3)
    assert seen[0].path == "/v1/chat/completions"
    assert seen[0].body == {
        "model": "mine",
        "messages": [{"role": "user", "content": "2+2?"}],
        "seed": 2**63 - 1,
        "max_tokens": 8,
        "temperature": 0.4,
        "top_p": 1,
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
        "skip_special_tokens": False,
        "chat_template_kwargs": {"enable_thinking": False},
        "priority": 1,
    }


def strict(body):
    for name in ("top_k", "min_p"):
        if name in body:
            return 400, {"error": f"Unrecognized request argument supplied: {name}"}
    return (400, "Use 'max_completion_tokens' instead.") if "max_tokens" in body else completion()


def test_a_strict_server_loses_only_the_fields_that_ask_for_nothing(serve, ask):
    engine, seen = serve(strict, concurrency=1)
    assert [reply.text for reply in ask(engine, ["a", "b"])] == ["Answer: 4"] * 2
    assert len(seen) == 5
    assert (seen[-1].body["max_completion_tokens"], seen[-1].body["repetition_penalty"]) == (8, 1)
    with pytest.raises(SteinerscaleError, match=r"refuses `top_k`\. Set `top_k: 0` on this model"):
        ask(engine, ["c"], top_k=20, temperature=0.4)


def test_a_complaint_that_quotes_the_request_costs_later_requests_no_field(serve, ask):
    engine, seen = serve(lambda body: (400, body) if prompt_of(body) == "bad" else completion(), concurrency=1)
    assert isinstance(ask(engine, ["bad", "good"])[0], Failure)
    assert seen[-1].body["top_k"] == -1


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (completion("4", reasoning="hm"), "<think>hm</think>4"),
        (completion("4", reasoning_content="hm"), "<think>hm</think>4"),
        (completion(None, "length", 8, reasoning="Answer: 5? No"), "<think>Answer: 5? No"),
        (completion("hm</think>4"), "<think>hm</think>4"),
        (completion("<think>hm</think>4"), "<think>hm</think>4"),
        (completion("half \ud83d"), "half ?"),
        (completion("", written=1), ""),
        (completion(None, refusal="I cannot."), "I cannot."),
    ],
)
def test_the_text_of_a_reply(serve, ask, answer, text):
    assert ask(serve(lambda _: answer)[0], ["?"])[0].text == text


def test_log_probabilities_point_into_the_text(serve, ask):
    pieces = [b"<think>", b"hm", b"</think>", b"4 \xc3", b"\xa9", b"!", b"<|end|>"]
    tokens = [{"token": "?", "bytes": list(piece), "logprob": -i} for i, piece in enumerate(pieces)]
    engine, _ = serve(lambda _: completion("4 é!", reasoning="hm", logprobs={"content": tokens}))
    (reply,) = ask(engine, ["?"], logprobs=True)
    assert reply.logprobs == [(7, 0), (9, -1), (17, -2), (19, -3), (20, -4), (21, -5)]
    with pytest.raises(SteinerscaleError, match="no log-probabilities"):
        ask(serve(lambda _: completion())[0], ["?"], logprobs=True)


@pytest.mark.parametrize(
    ("answer", "reason", "attempts"),
    [
        ((400, {"error": "too long"}), "HTTP 400.*too long", 1),
        ((500, "oops"), "HTTP 500", 3),
        ((200, "<html>"), "HTTP 200", 3),
        (None, "no connection", 3),
        ((200, {"choices": []}), "not a chat completion", 1),
        (completion("", "content_filter"), "content_filter", 1),
        (completion("Answer: 1", "length", 5), "cut the reply at 5 of 8", 1),
        (completion(None, written=0), "no text and no tokens", 3),
        (completion("", "length", written=None), "no text and no tokens", 3),
        ((200, {"error": {"code": 502, "message": "provider down"}}), "HTTP 502.*provider down", 3),
        ((200, {"error": {"code": 400, "message": "too long"}}), "HTTP 400.*too long", 1),
        (completion("Answer: 1", "error"), "HTTP 502", 3),
    ],
)
def test_a_failed_request_is_never_a_reply(serve, ask, answer, reason, attempts):
    engine, seen = serve(lambda body: answer if prompt_of(body) == "bad" else completion(), retries=2)
    failure, reply = ask(engine, ["bad", "good"])
    assert re.search(reason, failure.reason)
    assert reply.text == "Answer: 4"
    assert len(seen) == attempts + 1


def test_a_server_that_rejects_the_seed_is_asked_without(serve, ask):
    refusal = 400, [{"error": {"message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'}}]
    engine, seen = serve(lambda body: refusal if "seed" in body else completion(), concurrency=1)
    assert [(reply.text, reply.seeded) for reply in ask(engine, ["a", "b"])] == [("Answer: 4", False)] * 2
    assert len(seen) == 3


def test_providers_other_ways_to_end_a_reply(serve, ask):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    answers = [completion(finish="eos"), (400, {"error": {"message": message}})]
    ended, spent = ask(serve(lambda body: answers[int(prompt_of(body))])[0], ["0", "1"])
    assert (ended.text, ended.finish_reason) == ("Answer: 4", "stop")
    assert (spent.text, spent.finish_reason, spent.output_tokens) == ("", "length", 8)


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 2}}, (9, 5, 3, 2)),
        ({"total_tokens": 16}, (9, 5, 7, 4)),
        ({"completion_tokens": 2**40, "prompt_tokens": 10**9}, (None, None, None, None)),
        ({"completion_tokens": -1, "prompt_tokens_details": {"cached_tokens": 10}}, (9, None, None, None)),
        ({"completion_tokens": True, "prompt_tokens_details": "none"}, (9, None, None, None)),
    ],
)
def test_token_counts_include_reasoning_and_are_unknown_if_impossible(serve, ask, usage, counts):
    (reply,) = ask(serve(lambda _: completion(usage=usage))[0], ["?"])
    assert (reply.prompt_tokens, reply.cached_tokens, reply.output_tokens, reply.reasoning_tokens) == counts


def test_settings_that_ollama_ignores_end_the_run(serve, ask):
    def ollama(_):
        return completion(top={"system_fingerprint": "fp_ollama"})

    assert ask(serve(ollama, {"reasoning_effort": "low"})[0], ["?"])[0].text == "Answer: 4"
    with pytest.raises(SteinerscaleError, match="does not apply `top_k`"):
        ask(serve(ollama)[0], ["?"], top_k=20, temperature=0.4)
    with pytest.raises(SteinerscaleError, match="does not apply `chat_template_kwargs`"):
        ask(serve(ollama, {"enable_thinking": False})[0], ["?"])


@pytest.mark.parametrize(
    ("greeting", "options", "opening", "trials"),
    [
        (completion("They want a greeting.</think>Hello"), {}, "<think>", 1),
        (completion("Hello", reasoning="They want a greeting."), {}, "<think>", 1),
        (completion("Hello"), {}, "", 1),
        (completion("<think>A greeting.</think>Hello"), {}, "", 1),
        (None, {"opens_reasoning": True}, "<think>", 0),
        (None, {"opens_reasoning": False}, "", 0),
    ],
)
def test_a_cut_off_thought_is_marked_without_a_tokenizer(serve, ask, greeting, options, opening, trials):
    cut = completion("FINAL: 5? No", "length", 8)
    engine, seen = serve(lambda body: greeting if prompt_of(body) == "Say hello." else cut, **options)
    assert {reply.text for reply in ask(engine, ["?"] * 8)} == {opening + "FINAL: 5? No"}
    assert len(seen) == 8 + trials


def test_a_cut_off_text_that_may_be_a_thought_is_no_reply(serve, ask):
    engine, _ = serve(lambda body: completion("FINAL: 5? No", "length", body["max_tokens"]))
    assert "`opens_reasoning`" in ask(engine, ["?"])[0].reason


def test_one_stray_closing_tag_hides_no_other_reply(serve, ask):
    answers = [completion(), completion(), completion("a</think>b"), completion("FINAL: 5", "length", 8)]
    engine, _ = serve(lambda body: answers[int(prompt_of(body))], concurrency=1)
    assert ask(engine, list("0123"))[3].text == "FINAL: 5"


def with_context(limit, kept):
    """A server that has a token for every four characters, and reads `kept` of a prompt that is over `limit`."""

    def script(body):
        tokens = sum(len(message["content"]) for message in body["messages"]) // 4 + 20
        return completion(usage={"prompt_tokens": tokens if tokens <= limit else kept})

    return script


@pytest.mark.parametrize("kept", [2048, 1026])
@pytest.mark.parametrize("order", [1, -1])
def test_a_prompt_that_the_server_shortened_gets_no_reply(serve, ask, kept, order):
    lengths = [50, 700, 1500, 2000, 2060, 2300, 9000][::order]
    engine, _ = serve(with_context(2048, kept), concurrency=1)
    results = ask(engine, ["seventy " * ((tokens - 20) // 2) for tokens in lengths])
    assert [isinstance(result, Failure) for result in results] == [tokens > 2048 for tokens in lengths]
    assert all("dropped part of a prompt" in result.reason for result in results if isinstance(result, Failure))


def test_a_first_message_that_the_server_dropped_is_noticed(serve):
    def last_only(body):
        return with_context(10**6, 0)({"messages": body["messages"][-1:]})

    engine, _ = serve(last_only)
    messages = (Message("user", "a question " * 50), Message("assistant", "4"), Message("user", "seventy " * 900))
    engine.submit([Request(0, messages, 0, Sampling(0, 8))])
    while not (results := engine.poll()):
        pass
    assert "dropped part of a prompt" in results[0].reason


@pytest.mark.parametrize(
    ("script", "models", "trials"),
    [
        (with_context(10**6, 0), None, 6),
        (with_context(10**6, 0), [{"id": "mine", "max_model_len": 10**6}], 0),
        (lambda _: completion(usage={"prompt_tokens": 100}), None, 3),
    ],
)
def test_whole_prompts_cost_few_trials(serve, ask, script, models, trials):
    engine, seen = serve(script, models=models, concurrency=1)
    assert {reply.text for reply in ask(engine, ["seventy " * words for words in range(200, 1200, 25)])} == {
        "Answer: 4"
    }
    assert len(seen) <= 40 + trials


def test_a_server_that_comes_back_with_other_weights_ends_the_run(serve, ask):
    models = [{"id": "mine", "root": "/weights/a"}]
    answers = iter([completion(top={"model": "mine"}), (502, "restarting"), completion(top={"model": "mine"})])
    engine, _ = serve(lambda _: next(answers), models=models)
    assert ask(engine, ["?"])[0].served_as == "mine from /weights/a"
    models[0]["root"] = "/weights/b"
    with pytest.raises(SteinerscaleError, match=r"now serves 'mine from /weights/b'.*came from 'mine from /weights/a'"):
        ask(engine, ["?"])


def test_a_silent_server_times_out(serve, ask):
    engine, _ = serve(lambda _: time.sleep(0.5), timeout=0.05, retries=0)
    assert "`timeout` of 0.05 s" in ask(engine, ["?"])[0].reason


def test_concurrency_is_used_and_bounded(serve, ask):
    together, inside, most = threading.Barrier(3, timeout=20), [], []

    def script(_):
        inside.append(1)
        together.wait()
        time.sleep(0.02)
        most.append(len(inside))
        inside.pop()
        return completion()

    ask(serve(script, concurrency=3)[0], ["?"] * 12)
    assert max(most) == 3


def test_retry_after_holds_back_every_request(serve, capsys):
    answers = iter([(429, "slow down", ("Retry-After", "1"))])
    engine, seen = serve(lambda _: next(answers, completion()))
    engine.submit([Request(0, (Message("user", "first"),), 0, Sampling(0, 8))])
    while engine._engine._client._throttle._next_at <= time.monotonic():
        assert engine.poll() == []
    engine.submit([Request(1, (Message("user", "second"),), 0, Sampling(0, 8))])
    replies = []
    while len(replies) < 2:
        replies += engine.poll()
    assert [reply.text for reply in replies] == ["Answer: 4"] * 2
    assert min(request.at for request in seen[1:]) - seen[0].at >= 1
    assert "limits the rate of requests (HTTP 429). Waiting 1 s." in capsys.readouterr().err


def test_retry_after_may_be_a_date():
    assert client.retry_after_seconds(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=10)
    assert client.retry_after_seconds("soon") is None


@pytest.mark.parametrize(
    ("answer", "message", "most_requests"),
    [
        ((401, f"bad key {KEY}"), "refuses the key", 4),
        ((403, f"{KEY} is barred"), r"refuses access.*\[key\] is barred", 4),
        ((404, "no such model"), "no such model", 4),
        ((307, "", ("Location", "/elsewhere")), "Check `base_url`", 4),
        ((429, "", ("Retry-After", "7200")), "120 minutes", 4),
        ((429, {"error": {"code": "insufficient_quota"}}), "quota is used up", 4),
        ((200, {"error": {"code": 402, "message": "no credits"}}), "credit or quota is used up.*no credits", 4),
        (completion(None, written=0), "gives no replies", 40),
        ((503, "loading"), "is down", 40),
        (None, "is down", 40),
        ((400, "no chat template"), "failed all of the first.*no chat template", 70),
    ],
)
def test_a_broken_endpoint_ends_the_run_early(serve, ask, answer, message, most_requests):
    engine, seen = serve(lambda _: answer, api_key_env="TEST_KEY", retries=2)
    with pytest.raises(SteinerscaleError, match=message) as caught:
        ask(engine, ["?"] * 500)
    assert len(seen) <= most_requests
    assert {request.path for request in seen} == {"/v1/chat/completions"}
    assert KEY not in str(caught.value)


def test_a_closed_port_is_reported_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        source = ModelSource("mine", options={"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"})
        with pytest.raises(SteinerscaleError, match="cannot be reached"):
            open_engine("server", source, longest=100)
    assert "server-engine" not in [thread.name for thread in threading.enumerate()]


def test_close_drops_requests_in_flight(serve):
    released = threading.Event()
    engine, seen = serve(lambda _: released.wait(60) and None)
    engine.submit([Request(i, (Message("user", "?"),), 0, Sampling(0, 8)) for i in range(10)])
    while len(seen) < 4:
        assert engine.poll() == []
    engine.close()
    assert "server-engine" not in [thread.name for thread in threading.enumerate()]
    released.set()
    assert len(seen) == 4


def test_a_server_that_ignores_the_regex_is_found_out_before_any_reply(serve, ask):
    engine, seen = serve(lambda _: completion("Answer: 4"))
    with pytest.raises(SteinerscaleError, match="ignores `structured_outputs`"):
        ask(engine, ["2+2?"] * 8, regex=r"Answer: \d")
    assert "2+2?" not in [prompt_of(request.body) for request in seen]


def test_a_reply_outside_the_format_is_a_failure(serve, ask):
    texts = {"Say hello.": "7319", "good": "Answer: 4", "bad": "Four"}
    engine, seen = serve(lambda body: completion(texts[prompt_of(body)]))
    good, bad = ask(engine, ["good", "bad"], regex=r"Answer: \d")
    assert (good.text, type(bad), len(seen)) == ("Answer: 4", Failure, 4)


@pytest.mark.parametrize(
    ("greeting", "refused"),
    [
        (completion("Hello"), False),
        (completion("Hello", reasoning="A greeting."), False),
        (completion("<think>A greeting.</think>Hello"), True),
        (completion("A greeting.</think>Hello"), True),
        (completion("[THINK]A greeting", "length"), True),
        ((400, "max_tokens is too large"), False),
    ],
)
def test_a_format_is_not_forced_where_the_servers_model_would_think(serve, ask, greeting, refused):
    def script(body):
        return completion(body["structured_outputs"]["regex"]) if "structured_outputs" in body else greeting

    engine, seen = serve(script)
    if refused:
        with pytest.raises(SteinerscaleError, match="--reasoning-parser"):
            ask(engine, ["2+2?"] * 8, regex="4")
        assert "2+2?" not in [prompt_of(request.body) for request in seen]
    else:
        assert ask(engine, ["2+2?"], regex="4")[0].text == "4"


def test_the_trial_for_thinking_has_the_system_turn_that_can_switch_it_off(serve):
    def script(body):
        if "structured_outputs" in body:
            return completion(body["structured_outputs"]["regex"])
        thinks = body["messages"][0]["content"] != "/no_think"
        return completion("<think>A greeting.</think>Hello" if thinks else "Hello")

    def reply_under(system):
        messages = Message("system", system), Message("user", "2+2?")
        engine.submit([Request(0, messages, 0, Sampling(0, 8, regex="4"))])
        while not (results := engine.poll()):
            pass
        return results[0].text

    engine, _ = serve(script)
    assert reply_under("/no_think") == "4"
    with pytest.raises(SteinerscaleError, match="--reasoning-parser"):
        reply_under("/think")


@pytest.mark.parametrize(
    ("short", "long", "limits"),
    [
        (completion("Hello"), None, [8]),
        (completion("", "length", reasoning="A greeting"), None, [8]),
        (completion("Hello, and", "length"), completion("Hello, and welcome"), [8, 4096]),
        (completion("Hello, and", "length"), (504, "too slow"), [8, 4096]),
    ],
)
def test_the_trial_for_thinking_is_made_once_and_is_long_only_if_need_be(serve, ask, short, long, limits):
    def script(body):
        if "structured_outputs" in body:
            return completion(body["structured_outputs"]["regex"])
        return short if body["max_tokens"] == 8 else long

    engine, seen = serve(script, retries=0)
    assert [reply.text for reply in ask(engine, ["2+2?"] * 8, regex="4")] == ["4"] * 8
    assert [request.body["max_tokens"] for request in seen if "structured_outputs" not in request.body] == limits


def test_thinking_that_the_servers_template_opens_is_noticed_beyond_the_studys_token_limit(serve, ask):
    def script(body):
        if "structured_outputs" in body:
            return completion(body["structured_outputs"]["regex"])
        return completion("They greet", "length") if body["max_tokens"] == 8 else completion("They greet.</think>Hi")

    with pytest.raises(SteinerscaleError, match="--reasoning-parser"):
        ask(serve(script)[0], ["2+2?"], regex="4")


def test_an_echoed_key_goes_nowhere(serve, ask, caplog):
    caplog.set_level(logging.DEBUG)
    answers = [
        completion(f"Your key is {KEY}"),
        (400, "x" * 390 + KEY),
        (500, KEY.replace("/", "\\/")),
        completion("", KEY),
    ]
    engine, seen = serve(lambda body: answers[int(prompt_of(body))], api_key_env="TEST_KEY", retries=0)
    results = ask(engine, ["0", "1", "2", "3"])
    assert seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "sk-test" not in repr(results) + repr(engine.provenance) + caplog.text


def test_openais_key_goes_only_to_openai(serve, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    engine, seen = serve(lambda _: completion())
    ask(engine, ["?"])
    assert "Authorization" not in seen[0].headers
    # Checking options opens no connection.
    assert Endpoint(ServerOptions(base_url="https://api.openai.com/v1"), "m").key == KEY
    assert Endpoint(ServerOptions(base_url="http://api.openai.com/v1"), "m").key is None
    assert Endpoint(ServerOptions(base_url="https://api.openai.com.invalid/v1"), "m").key is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": None}, "base_url"),
        ({"base_url": "127.0.0.1:8000"}, "must be an address"),
        ({"base_url": "http://127.0.0.1:port"}, "must be an address"),
        ({"base_url": "http://me:sk-test@127.0.0.1/v1"}, "no password"),
        ({"base_url": f"http://127.0.0.1/v1?key={KEY}"}, "no password or query"),
        ({"base_url": f"http://127.0.0.1/{KEY}/v1", "api_key_env": "TEST_KEY"}, "hold the key"),
        ({"api_key": KEY}, "api_key_env"),
        ({"api_key_env": KEY}, "names no environment variable"),
        ({"api_key_env": "UNSET_KEY"}, "UNSET_KEY.*is not set"),
        ({"concurency": 4}, "Did you mean 'concurrency'"),
        ({"concurrency": 0}, "greater than or equal to 1"),
        ({"extra_body": {"top_k": 1}}, "cannot set 'top_k'"),
        ({"extra_body": {"reasoning_effort": "low"}}, "Set `reasoning_effort` on the model"),
    ],
)
def test_bad_options_are_refused_without_repeating_a_key(options, message, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with pytest.raises(SteinerscaleError, match=message) as caught:
        check_engine("server", ModelSource("m", options={"base_url": "http://127.0.0.1/v1", **options}))
    assert "sk-test" not in str(caught.value)


def test_there_is_no_default_host(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1/v1")
    with pytest.raises(SteinerscaleError, match="'base_url': Field required"):
        check_engine("server", ModelSource("m"))


@pytest.mark.transformers
@pytest.mark.parametrize("text", ["Natalia sold 48 clips in April, and half as many in May.", r"\frac{12345}{x^2}"])
def test_the_estimate_without_a_tokenizer_errs_high(small_model, text):
    estimate, real = load_tokenizer("server", ModelSource("mine")), load_tokenizer("server", small_model)
    messages = [Message("user", text * 20)]
    assert real.count_prompt(messages) <= estimate.count_prompt(messages) < 2 * real.count_prompt(messages)
    assert estimate.token_ends(text)[-1] == len(text)
    assert (estimate.context_length, real.context_length) == (None, 8192)
