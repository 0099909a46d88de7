"""Real vLLM's processes, failures and server."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from dataclasses import make_dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from engines.vllm_processes import session_members, wait_until
from support import require

from steinerscale.engines import check_engine, choose_engine, open_engine
from steinerscale.engines.base import Failure, ModelSource
from steinerscale.engines.local.hub import Adapter, fetch_model
from steinerscale.engines.vllm import USUAL_ARGUMENTS, VllmOptions, adapter_arguments, engine_arguments
from steinerscale.engines.vllm import engine as vllm_engine
from steinerscale.errors import SteinerscaleError

pytestmark = pytest.mark.vllm


@pytest.fixture(scope="module", autouse=True)
def _installed():
    require(find_spec("vllm"), "vllm is not installed")


def test_auto_chooses_vllm():
    assert choose_engine("auto") == "vllm"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpu_memory_utilisation": 0.8}, "Did you mean 'gpu_memory_utilization'"),
        ({"cpu_ofload_gb": 1}, "Did you mean 'cpu_offload_gb'"),
        ({"zzz": 1}, "vLLM's engine arguments"),
        ({"tensor_parallel_size": 2}, "Set `tensor_parallel` on the model"),
        ({"revision": "main"}, "Set `revision`"),
        ({"override_generation_config": {"top_k": 1}}, "cannot be an engine option"),
        ({"max_model_len": "8k"}, "valid integer"),
        ({"pipeline_parallel_size": "2"}, "valid integer"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SteinerscaleError, match=message):
        check_engine("vllm", ModelSource("m", options=options))


def test_the_options_that_are_known_without_asking_vllm_are_its_own():
    assert {*USUAL_ARGUMENTS, *VllmOptions.model_fields} <= set(engine_arguments())


def test_a_model_that_does_not_load_gives_the_cause_quietly(small_model, capfd):
    with pytest.raises(SteinerscaleError, match=r"could not load .*no_such_method") as caught:
        open_engine("vllm", replace(small_model, quantization="no_such_method"), longest=100)
    output = Path(str(caught.value).split()[-1])
    assert "Traceback" in output.read_text()
    output.unlink()
    assert capfd.readouterr() == ("", "")


FORKING_HOST = """
import os, time
from steinerscale.engines.vllm import host as vllm_host

class Model:
    def __init__(self, setup):
        if not os.fork():  # as vLLM starts its core
            time.sleep(60)
        self.engine = self
    def describe(self): return vllm_host.Ready(1, {})
    def has_unfinished_requests(self): return False

vllm_host._Model = Model
vllm_host.main()
"""


def test_a_killed_host_neither_blocks_the_run_nor_leaves_its_core(small_model, ask, monkeypatch):
    monkeypatch.setattr(vllm_engine, "_HOST", FORKING_HOST)
    engine = open_engine("vllm", small_model, longest=5000)
    leader, started = engine._process.pid, time.monotonic()
    try:
        assert len(session_members(leader)) == 2
        os.kill(leader, signal.SIGKILL)
        with pytest.raises(SteinerscaleError, match="SIGKILL") as caught:
            ask(engine, [f"{n} " + "word " * 4000 for n in range(60)])  # more than a socket holds
        Path(str(caught.value).split()[-1]).unlink()
    finally:
        engine.close()
    assert time.monotonic() - started < 50
    wait_until(lambda: not session_members(leader), 5)


@pytest.mark.parametrize("switch", [{}, {"enable_lora_embedding_modules": True}])
def test_an_adapter_is_applied_whole_or_refused(monkeypatch, switch):
    monkeypatch.setattr("vllm.EngineArgs", make_dataclass("EngineArgs", ["enable_lora", *switch]))
    arguments = adapter_arguments(Adapter("tuned", Path(), 12, frozenset()))
    assert arguments == {"enable_lora": True, "max_lora_rank": 16, **switch}
    with pytest.raises(SteinerscaleError, match="`layer_replication`, which this release of vLLM would ignore"):
        adapter_arguments(Adapter("tuned", Path(), 8, frozenset({"layer_replication"})))


def test_a_killed_run_takes_vllm_with_it(small_model):
    import psutil

    code = f"from steinerscale.engines import *; open_engine('vllm', {small_model!r}, longest=100)"
    with subprocess.Popen([sys.executable, "-c", code]) as run:
        try:
            hosts = lambda: [p for p in psutil.Process(run.pid).children() if os.getsid(p.pid) == p.pid]  # noqa: E731
            wait_until(hosts, 120)
            leader = hosts()[0].pid
            time.sleep(1)
        finally:
            run.kill()
    wait_until(lambda: not session_members(leader), 20)


@pytest.fixture(scope="module")
def base_url(small_model, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", fetch_model(small_model)),
        *("--served-model-name", "small", "--host", "127.0.0.1", "--port", str(port), "--api-key", "right-key"),
        *("--dtype", "float32", "--enforce-eager", "--no-enable-chunked-prefill", "--max-model-len", "512"),
        "--enable-prompt-tokens-details",
        # As a model's own file can. Any field that the engine left out would take this value.
        *("--override-generation-config", '{"top_k": 1, "repetition_penalty": 2.0}'),
    ]
    log = tmp_path_factory.mktemp("serve") / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        wait_until(lambda: "startup complete" in log.read_text() or server.poll() is not None, 600)
        assert server.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_the_server_engine_against_vllm_serve(base_url, small_model, ask, reference, monkeypatch):
    options = {"base_url": base_url, "api_key_env": "SMALL_KEY", "tokenizer": small_model.id}
    source = ModelSource("small", options=options)
    monkeypatch.setenv("SMALL_KEY", "right-key")
    with pytest.raises(SteinerscaleError, match="512 tokens, and the study can need 600"):
        open_engine("server", source, longest=600)
    engine = open_engine("server", source, longest=400)
    try:
        prompt = "What is the capital of France?"
        (reply,) = ask(engine, [prompt], max_tokens=12, logprobs=True)
        text, logprobs = reference(prompt, 12)
        assert (reply.text, reply.finish_reason) == (text, "stop")
        assert [logprob for _, logprob in reply.logprobs] == pytest.approx(logprobs, abs=2e-3)
        assert [end for end, _ in reply.logprobs] == [3, 11, 14, 21, 24, 30, 31]

        stories = ask(engine, ["Tell me a story."] * 3, seeds=[1, 2**63 - 1, 1], temperature=1.5)
        assert stories[0].text == stories[2].text != stories[1].text
        assert re.fullmatch("Answer: [0-9]", ask(engine, [prompt], regex="Answer: [0-9]", max_tokens=16)[0].text)
        assert max(reply.cached_tokens for reply in ask(engine, ["word " * 120] * 2, max_tokens=1)) == 128
        assert isinstance(ask(engine, ["Go on. " * 157], max_tokens=64)[0], Failure)
    finally:
        engine.close()

    monkeypatch.setenv("SMALL_KEY", "wrong-key")
    engine = open_engine("server", source, longest=400)
    with pytest.raises(SteinerscaleError, match="refuses the key"):
        ask(engine, [prompt])
    engine.close()
