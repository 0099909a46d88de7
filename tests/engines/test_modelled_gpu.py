"""The current vLLM's real scheduler, cache and processes, with a worker that writes scripted replies.

. "$(scripts/vllm-environment modelled-gpu)/bin/activate" && pytest tests/engines/test_modelled_gpu.py
"""

import json
import shutil
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT, cli, require

from steinerscale import analyze, read_logs
from steinerscale.engines import load_tokenizer, open_engine
from steinerscale.engines.base import ModelSource
from steinerscale.engines.local.chat import GREETING
from steinerscale.engines.vllm import engine as vllm_engine
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.runs import read_runs

pytestmark = pytest.mark.modelled_gpu

MODEL = Path(sys.prefix) / "model-7b"
TRANSCRIPT = "".join(f"Agent {i} thinks that the answer is {i * 7}.\n" for i in range(210))
# The modelled worker captures no CUDA graphs, so it is made to call the check that comes before them.
HOST_THAT_CAPTURES_GRAPHS = f"""
from modelled_gpu.worker import Worker
from vllm.config import CompilationConfig, CUDAGraphMode
from vllm.v1.attention.backend import AttentionCGSupport

def check(worker, cache, *_):
    CompilationConfig(cudagraph_mode=CUDAGraphMode.FULL_DECODE_ONLY).resolve_cudagraph_mode_and_sizes(
        AttentionCGSupport.ALWAYS, None, 1, cache, worker.vllm_config.scheduler_config.max_num_seqs
    )

Worker.initialize_from_config = check
{vllm_engine._HOST}
"""


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    """A function that gives the worker's counts, once vLLM has ended."""
    require(find_spec("modelled_gpu"), "this is not the environment of the modelled GPU")
    monkeypatch.setenv("MODELLED_PACE", "0")
    monkeypatch.setenv("MODELLED_REPORT", str(tmp_path / "counts.json"))
    return lambda: json.loads((tmp_path / "counts.json").read_text())


def test_the_gsm8k_study(shared, tmp_path, counts):
    logs = tmp_path / "logs"
    command = ["run", ROOT / "configs/gsm8k.yaml", "--out", logs, "--set", "limit=2", "--set", f"models=[{MODEL}]"]
    cli(*command)
    frame = read_logs(logs)
    # One more request finds out whether the model thinks before it answers.
    trial_tokens = load_tokenizer("vllm", ModelSource(str(MODEL))).count_prompt(GREETING)
    assert len(frame) == counts()["requests"] - 1 == 2 * 51 * 3
    assert set(frame["answer"]) == {"18", "20", "7"} and set(frame["finish_reason"]) == {"stop", "needed"}
    assert read_runs(logs)[0].engines["model-7b"]["device"] == "modelled H100"
    computed = frame["prompt_tokens"] - frame["cached_tokens"]
    assert computed.sum() + trial_tokens == counts()["prefill_tokens"]
    # One member of each team computes its transcript, in each of the two later rounds on each item.
    assert (computed[frame["team_size"] == 30] > 1000).sum() == 4
    assert "Nothing to do" in cli(*command).stdout
    assert set(analyze(logs, draws=100)["scaling"]["round"]) == {1, 2, 3}


def assert_computes_a_transcript_once(engine, ask, counts):
    with closing(engine):
        replies = ask(engine, [f"{TRANSCRIPT}You are agent {i}. What do you think?" for i in range(10)])
    computed = [reply.prompt_tokens - reply.cached_tokens for reply in replies]
    assert computed[0] > 2000 and max(computed[1:]) < 50
    assert counts()["prefill_tokens"] == pytest.approx(sum(computed), abs=1)


def test_a_model_with_sliding_windows_computes_a_transcript_once(ask, counts, monkeypatch):
    monkeypatch.setenv("MODELLED_LAYERS", "window")
    assert_computes_a_transcript_once(open_engine("vllm", ModelSource(str(MODEL)), longest=4000), ask, counts)


def test_a_hybrid_model_starts_in_a_small_cache_and_computes_a_transcript_once(
    ask, counts, monkeypatch, tmp_path, capsys
):
    config = shutil.copytree(MODEL, tmp_path / "model") / "config.json"
    changes = {"architectures": ["Qwen3_5ForCausalLM"], "model_type": "qwen3_5_text"}
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    monkeypatch.setenv("MODELLED_LAYERS", "hybrid")
    monkeypatch.setenv("MODELLED_CACHE_GIB", "5")
    monkeypatch.setattr(vllm_engine, "_HOST", HOST_THAT_CAPTURES_GRAPHS)
    engine = open_engine("vllm", ModelSource(str(config.parent)), longest=4000)
    assert_computes_a_transcript_once(engine, ask, counts)
    blocks = 5 * 2**30 // (8 * 528 * 4096)  # Each has 528 tokens of 8 layers.
    assert f'again with the options {{"max_num_seqs": {blocks}}}' in capsys.readouterr().err
    assert engine.capacity == 3 * blocks


def test_a_machine_without_a_compiler_is_told_before_loading(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(SteinerscaleError, match="need a C compiler") as caught:
        open_engine("vllm", ModelSource(str(MODEL)), longest=100)
    output = Path(str(caught.value).split()[-1])
    assert "Initializing" not in output.read_text()
    output.unlink()
