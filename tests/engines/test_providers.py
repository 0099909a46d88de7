"""The server engine against mocks on loopback that behave as each provider says that it does."""

import asyncio
import shutil
import ssl
import subprocess
import threading
import time
from urllib.parse import urlsplit

import mock_server as mock
import pytest
from mock_server import completion, error, parts_of
from support import require

from steinerscale.core import Message
from steinerscale.engines import check_engine, has_temperature
from steinerscale.engines.base import Failure, ModelSource, Request, Sampling
from steinerscale.engines.server import client
from steinerscale.engines.server.providers import provider_at
from steinerscale.errors import SteinerscaleError

TRANSCRIPT = "Agent 1 says that the answer is four.\n\n" * 150
MEMBERS = [f"{TRANSCRIPT}You are Agent {number}. Answer again." for number in range(1, 7)]


@pytest.mark.parametrize(
    ("base_url", "name"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://Lab.OpenAI.Azure.com/openai/v1", "openai"),
        ("https://api.anthropic.com/v1/", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.deepseek.com", "deepseek"),
        ("https://api.mistral.ai:443/v1", "mistral"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://[::1]:11434/v1", "ollama"),
        ("http://127.0.0.1:8000/api.openai.com/v1", "generic"),
        ("https://api.openai.com.invalid/v1", "generic"),
    ],
)
def test_a_provider_is_known_by_its_address(base_url, name):
    assert provider_at(urlsplit(base_url)) == name


def source(provider, id, effort=None, **options):
    options = {"base_url": "http://127.0.0.1/v1", "provider": provider, **options}
    return ModelSource(id, options=options, reasoning_effort=effort)


NO_THINKING = {"extra_body": {"thinking": {"type": "disabled"}}}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (source("deepseek", "deepseek-flash"), False),
        (source("deepseek", "deepseek-flash", **NO_THINKING), True),
        (source("deepseek", "deepseek-chat"), True),
        (source("deepseek", "deepseek-chat", extra_body={"thinking": {"type": "enabled"}}), False),
        (source("generic", "deepseek-flash"), True),
        (source("gemini", "gemini-3.5-flash"), True),
        (source("gemini", "gemini-3-flash-preview"), True),
        (source("gemini", "gemini-3.5-flash-lite"), False),
        (source("gemini", "models/gemini-3.6-flash"), False),
        (source("gemini", "gemini-4-neon"), False),
        (source("openrouter", "google/gemini-3.10-pro"), False),
        (source("anthropic", "claude-opus-4-6"), True),
        (source("anthropic", "claude-opus-4-20250514"), True),
        (source("anthropic", "claude-3-7-sonnet-latest"), True),
        (source("anthropic", "claude-opus-4-7"), False),
        (source("openrouter", "anthropic/claude-sonnet-5.5"), False),
        (source("generic", "someone/qwen3-8b-claude-opus-4-7-distill"), True),
    ],
)
def test_which_models_have_a_temperature(model, expected):
    assert has_temperature("server", model) is expected


@pytest.mark.parametrize(
    ("model", "sampling", "message"),
    [
        (source("anthropic", "claude-haiku-4-5", "low"), {}, "does not apply `reasoning_effort`. Remove"),
        (source("anthropic", "claude-haiku-4-5"), {"temperature": 1.5}, "Keep it from 0 to 1"),
        (source("anthropic", "claude-haiku-4-5"), {"presence_penalty": 1.0}, "Set `presence_penalty: 0.0` on this"),
        (source("anthropic", "claude-haiku-4-5", service_tier="flex"), {}, "Remove `service_tier`"),
        (source("anthropic", "claude-opus-5"), {}, "Set `temperature: none`"),
        (source("deepseek", "deepseek-flash"), {}, "Set `temperature: none`"),
        (source("deepseek", "deepseek-flash", "medium"), {"temperature": None}, "Use low, high, max"),
        (source("deepseek", "deepseek-flash", "low", **NO_THINKING), {}, "does not apply `reasoning_effort`"),
        (source("gemini", "gemini-3.6-flash"), {"temperature": None, "top_p": 0.9}, "Set `top_p: 1.0`"),
        (source("ollama", "qwen3"), {"min_p": 0.1}, "does not apply `min_p`"),
        (source("openai", "gpt-4o"), {"top_k": 20}, "Set `top_k: 0`"),
        (source("antropic", "x"), {}, "option 'provider'.*'anthropic'"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_before_any_request(model, sampling, message):
    with pytest.raises(SteinerscaleError, match=message):
        check_engine("server", model, [Sampling(**{"temperature": 0.4, "max_tokens": 8, **sampling})])


def test_what_changes_no_reply_is_not_refused():
    check_engine("server", source("openai", "gpt-4o"), [Sampling(0, 8, top_k=20, min_p=0.1)])
    check_engine("server", source("anthropic", "claude-opus-5"), [Sampling(1, 8)])


@pytest.mark.parametrize(
    ("script", "provider", "id", "temperature", "text", "seeded", "refusals"),
    [
        (mock.OpenAI(), "openai", "gpt-5.6-reasoner", None, "FINAL: 4", True, 1),
        (mock.OpenAI(), "openai", "gpt-4o", 0.4, "FINAL: 4", True, 2),
        (mock.anthropic, "anthropic", "claude-haiku-4-5", 0.4, "FINAL: 4", False, 0),
        (mock.anthropic, "anthropic", "claude-opus-5", None, "FINAL: 4", False, 0),
        (mock.gemini, "gemini", "gemini-3.6-flash", None, "FINAL: 4", False, 1),
        (mock.deepseek, "deepseek", "deepseek-flash", None, "<think>Let me see.</think>FINAL: 4", False, 0),
        (mock.mistral, "mistral", "magistral", 0.4, "<think>FINAL: 5? No.</think>FINAL: 4", True, 1),
        (mock.mistral, None, "magistral", 0.4, "<think>FINAL: 5? No.</think>FINAL: 4", False, 1),
    ],
)
def test_each_provider_answers(serve, ask, script, provider, id, temperature, text, seeded, refusals):
    engine, seen = serve(script, id=id, provider=provider, concurrency=1)
    replies = ask(engine, ["a", "b"], temperature=temperature)
    assert {(reply.text, reply.seeded) for reply in replies} == {(text, seeded)}
    assert len(seen) == 2 + refusals
    assert seen[-1].body.get("temperature", "unsent") == (temperature or "unsent")


def test_a_thought_in_chunks_that_is_cut_off_is_no_answer(serve, ask):
    chunks = [{"type": "thinking", "thinking": [{"type": "text", "text": "FINAL: 5"}, {"type": "reference"}]}]
    assert ask(serve(lambda _: completion(chunks, "length", 8))[0], ["?"])[0].text == "<think>FINAL: 5"


@pytest.mark.parametrize(("script", "id"), [(mock.anthropic, "our-alias"), (mock.OpenAI(), "reasoner")])
def test_a_refused_temperature_ends_the_run_with_what_to_write(serve, ask, script, id):
    engine, seen = serve(script, id=id)
    with pytest.raises(SteinerscaleError, match="Set `temperature: none` on this model"):
        ask(engine, ["?"] * 100, temperature=0.4)
    assert len(seen) <= 4 * 6


def test_the_sampling_keys_reach_a_server(serve, ask):
    keys = {"min_p": 0.1, "presence_penalty": 1.5, "frequency_penalty": -0.5, "repetition_penalty": 1.1}
    engine, seen = serve(lambda _: completion())
    ask(engine, ["?"], temperature=0.4, stop=("END",), **keys)
    assert seen[0].body.items() >= (keys | {"stop": ["END"]}).items()


@pytest.fixture
def clock(monkeypatch):
    """The client's time, which passes at once while it waits."""
    skipped = 0.0

    def now():
        return time.monotonic() + skipped

    async def sleep(seconds):
        nonlocal skipped
        end = now() + seconds
        await asyncio.sleep(0.01)
        skipped += max(0.0, end - now())

    monkeypatch.setattr(client, "monotonic", now)
    monkeypatch.setattr(client, "sleep", sleep)
    return now


@pytest.mark.parametrize(("says_how_long", "most_refusals"), [(True, 4), (False, 80)])
def test_a_minute_of_429s_is_outlasted(serve, ask, clock, says_how_long, most_refusals):
    opens = clock() + 65

    def script(_):
        if clock() >= opens:
            return completion()
        return mock.gemini_rate_limit(opens - clock()) if says_how_long else (429, "slow down")

    engine, seen = serve(script, retries=0)
    assert {reply.text for reply in ask(engine, ["?"] * 40)} == {"Answer: 4"}
    assert 40 < len(seen) <= 40 + most_refusals


def test_429s_without_end_stop_the_run(serve, ask, clock):
    started = clock()
    with pytest.raises(SteinerscaleError, match=r"keeps limiting the rate.*slow down"):
        ask(serve(lambda _: (429, "slow down"))[0], ["?"] * 40)
    assert 300 < clock() - started < 400


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (error(429, "You have no credits remaining.", code="credit_balance_exhausted"), "credit or quota is used up"),
        (error(400, "Your credit balance is too low to access the Anthropic API."), "credit or quota is used up"),
        (error(429, "Your prepayment credits are depleted.", code=429), "credit or quota is used up"),
        (error(402, "Insufficient Balance"), "credit or quota is used up"),
        (mock.gemini_rate_limit(20, "GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "day's quota"),
    ],
)
def test_an_empty_account_stops_the_run_at_once(serve, ask, answer, message):
    engine, seen = serve(lambda _: answer if len(seen) > 1 else completion(), concurrency=1)
    with pytest.raises(SteinerscaleError, match=message):
        ask(engine, ["?"] * 100)
    assert len(seen) == 2


def test_replies_on_their_way_are_kept_when_the_credit_ends(serve):
    def script(body):
        if mock.prompt_of(body) == "3":
            while len(seen) < 4:
                time.sleep(0.01)
            return error(402, "Insufficient Balance")
        time.sleep(0.4)
        return completion()

    engine, seen = serve(script)
    engine.submit([Request(i, (Message("user", str(i)),), 0, Sampling(0, 8)) for i in range(20)])
    replies = []
    with pytest.raises(SteinerscaleError, match="used up"):
        while True:
            replies += engine.poll()
    assert (len(replies), len(seen)) == (3, 4)


def test_a_thought_that_a_stop_text_ended_is_no_answer(serve, ask):
    engine, _ = serve(lambda body: completion("FINAL: 5? No" if "stop" in body else "A greeting.</think>Hello"))
    assert {reply.text for reply in ask(engine, ["?"] * 8, stop=("\n\n",))} == {"<think>FINAL: 5? No"}


def test_a_request_that_can_never_fit_the_rate_fails_alone(serve, ask):
    engine, _ = serve(lambda body: error(429, "Request too large") if mock.prompt_of(body) == "big" else completion())
    assert [isinstance(result, Failure) for result in ask(engine, ["big", "small"])] == [True, False]


def test_a_private_authority_is_trusted_through_its_variable(serve, ask, tmp_path, monkeypatch):
    require(shutil.which("openssl"), "openssl is not installed")
    certificate, key = tmp_path / "site.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    arguments = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    with pytest.raises(SteinerscaleError, match=r"not trusted.*Set REQUESTS_CA_BUNDLE"):
        serve(lambda _: completion(), tls=tls)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(key))
    with pytest.raises(SteinerscaleError, match="holds no certificates"):
        serve(lambda _: completion(), tls=tls)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    assert ask(serve(lambda _: completion(), tls=tls)[0], ["?"])[0].text == "Answer: 4"


def test_time_in_a_servers_queue_is_no_time_out(serve, ask):
    engine, seen = serve(mock.one_at_a_time(0.05), concurrency=32, timeout=1, retries=0)
    assert {reply.text for reply in ask(engine, ["?"] * 32)} == {"FINAL: 4"}
    assert len(seen) == 32


def test_a_request_that_hangs_times_out_while_others_are_answered(serve):
    released = threading.Event()

    def script(body):
        if mock.prompt_of(body) != "0":
            return completion()
        released.wait(60)
        return None

    engine, _ = serve(script, timeout=0.3, retries=0)
    results, number = [], 0
    while not any(result.id == 0 for result in results):
        assert not released.wait(0.01) and number < 1000
        engine.submit([Request(number, (Message("user", str(number)),), 0, Sampling(0, 8))])
        results, number = engine.poll(), number + 1
    released.set()
    assert any(isinstance(result, Failure) and "`timeout`" in result.reason for result in results)


@pytest.mark.parametrize("known_by", [{"provider": "ollama"}, {"models": [{"id": "mine", "owned_by": "library"}]}])
def test_ollama_gets_one_request_at_a_time(serve, ask, known_by):
    engine, seen = serve(mock.one_at_a_time(0.03), concurrency=None, **known_by)
    ask(engine, ["?"] * 5)
    assert seen[-1].at - seen[0].at >= 4 * 0.03


def test_a_router_is_kept_to_the_provider_that_answered_first(serve, ask):
    router = mock.OpenRouter()
    replies = ask(serve(router, provider="openrouter")[0], ["?"] * 30)
    assert {(reply.provider, reply.served_as) for reply in replies} == {("Dear", "mine via Dear")}
    assert sum(reply.charge for reply in replies) == pytest.approx(router.bill)
    resumed, _ = serve(mock.OpenRouter(), provider="openrouter", served_as=["mine via Cheap"])
    assert {reply.provider for reply in ask(resumed, ["?"] * 10)} == {"Cheap"}
    with pytest.raises(SteinerscaleError, match="If the provider of its earlier replies has gone"):
        ask(serve(router, provider="openrouter", served_as=["mine via Gone"])[0], ["?"])


def test_two_providers_are_pooled_only_on_request(serve, ask):
    with pytest.raises(SteinerscaleError, match=r"now serves 'mine via \w+', but .* came from 'mine via \w+'"):
        ask(serve(mock.OpenRouter())[0], ["?"] * 30)
    engine, _ = serve(mock.OpenRouter(), provider="openrouter", also_served_as=["*"])
    assert {reply.provider for reply in ask(engine, ["?"] * 30)} == {"Cheap", "Dear"}


def test_a_router_may_not_drop_a_setting(serve, ask):
    router = mock.OpenRouter({"Closed": (1, ("temperature", "top_k", "min_p"))})
    with pytest.raises(SteinerscaleError, match=r"refuses `temperature`\. Set `temperature: none`"):
        ask(serve(router, provider="openrouter")[0], ["?"], temperature=0.4)
    engine, seen = serve(router, provider="openrouter")
    assert ask(engine, ["?"], temperature=None)[0].seeded
    assert seen[-1].body["top_p"] == 1


@pytest.mark.parametrize(
    ("usage", "charge"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({"cost": 0.1, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}, 0.1),
        ({"cost": 0.1, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": float("nan")}, None),
        ({"cost": {"total": 1}}, None),
    ],
)
def test_a_stated_charge_counts_only_if_it_is_whole_and_possible(serve, ask, usage, charge):
    assert ask(serve(lambda _: completion(usage=usage))[0], ["?"])[0].charge == charge


@pytest.mark.parametrize(
    ("kind", "provider", "id"),
    [
        (mock.OpenAI, "openai", "a-deployment"),
        (mock.OpenAI, None, "gpt-5.6-luna"),
        (mock.OpenRouter, "openrouter", "anthropic/claude-haiku-4.5"),
    ],
)
def test_a_teams_shared_text_is_stored_once_and_read_by_the_others(serve, ask, kind, provider, id):
    server = kind(seconds=0.02)
    engine, seen = serve(server, id=id, provider=provider, models=[{"id": id, "max_model_len": 10**6}])
    other_team = [prompt.replace("four", "five") for prompt in MEMBERS]
    prompts = [*MEMBERS, *other_team, "Alone. " * 1000]
    replies = ask(engine, prompts)
    shared = len(f"<user>{TRANSCRIPT}") // 4
    team = [(shared, 0)] + [(0, shared)] * 5
    assert [(reply.cache_write_tokens, reply.cached_tokens) for reply in replies] == [*team, *team, (0, 0)]
    assert {mock.prompt_of(request.body) for request in seen} == set(prompts)


def test_a_breakpoint_may_fall_between_messages_or_after_the_last(serve):
    engine, seen = serve(mock.OpenAI(), provider="openai", concurrency=1)
    question = Message("user", TRANSCRIPT + "Well?")
    private = [(question, Message("assistant", f"FINAL: {n}"), Message("user", "Again.")) for n in (1, 2)]
    for prompts in ([(question,)] * 2, private):
        engine.submit([Request(i, messages, 0, Sampling(0, 8)) for i, messages in enumerate(prompts)])
        replies = []
        while len(replies) < 2:
            replies += engine.poll()
        assert replies[1].cached_tokens == len(f"<user>{question.content}") // 4
        assert [len(parts_of(message)) for message in seen[-1].body["messages"]] == [1] * len(prompts[0])


def test_the_next_member_goes_ahead_if_the_first_fails(serve, ask):
    server = mock.OpenAI(seconds=0.02)
    engine, _ = serve(
        lambda body: (400, "filtered") if "You are Agent 1" in str(body) else server(body), provider="openai"
    )
    failure, *replies = ask(engine, MEMBERS)
    assert isinstance(failure, Failure)
    assert [bool(reply.cached_tokens) for reply in replies] == [False, True, True, True, True]


def test_a_model_that_refuses_breakpoints_gets_plain_prompts(serve, ask):
    engine, seen = serve(mock.OpenAI(), id="gpt-4o", provider="openai")
    assert {reply.text for reply in ask(engine, MEMBERS)} == {"FINAL: 4"}
    assert seen[-1].body["messages"][0]["content"] in MEMBERS
    assert len(seen) == 6 + 3


@pytest.mark.parametrize(
    ("provider", "served", "logged"),
    [("openai", "flex", "flex"), ("openai", "default", None), ("gemini", None, "flex"), ("generic", "flex", None)],
)
def test_a_reply_is_at_half_price_only_if_it_was_billed_so(serve, ask, provider, served, logged):
    engine, seen = serve(lambda _: completion(top={"service_tier": served}), provider=provider, service_tier="flex")
    assert ask(engine, ["?"])[0].service_tier == logged
    assert seen[0].body["service_tier"] == "flex"


def test_a_refused_flex_is_not_bought_at_twice_the_price(serve, ask):
    engine, _ = serve(lambda _: error(400, "service_tier 'flex' is not available for this model"), service_tier="flex")
    with pytest.raises(SteinerscaleError, match="Remove `service_tier`"):
        ask(engine, ["?"])
