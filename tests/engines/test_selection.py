import subprocess
import sys

import pytest

from steinerscale import engines
from steinerscale.engines import check_engine, choose_engine
from steinerscale.engines.base import ENGINES, ModelSource, Sampling
from steinerscale.engines.vllm.engine import model_length, root_cause
from steinerscale.errors import SteinerscaleError


def test_importing_loads_no_model_library():
    code = "import sys; from steinerscale.engines.base import ENGINES; list(ENGINES); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "vllm", "aiohttp", "huggingface_hub"} & set(loaded)


def test_a_missing_engine_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda _: None)
    for name, extra in [("auto", "transformers"), ("vllm", "vllm"), ("server", "server")]:
        with pytest.raises(SteinerscaleError, match=rf'pip install "\.\[{extra}\]"'):
            choose_engine(name)
    assert choose_engine("simulated") == "simulated"
    with pytest.raises(SteinerscaleError, match="Did you mean 'vllm'"):
        choose_engine("vlm")


def test_the_library_that_is_missing_is_named(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda name: name in ("torch", "transformers"))
    for name in ("transformers", "auto"):
        with pytest.raises(SteinerscaleError, match=r"transformers engine needs llguidance[,.]"):
            choose_engine(name)


def test_auto_passes_over_a_vllm_without_a_device(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda _: True)
    monkeypatch.setattr(engines, "version", lambda _: "0.36.0")
    monkeypatch.delenv("VLLM_TARGET_DEVICE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_engine("auto") == "transformers"
    assert choose_engine("auto", has_gpu=True) == "vllm"  # as `submit` asks, on a login node


@pytest.mark.parametrize(
    ("options", "model", "message"),
    [
        ({"batchsize": 4}, {}, "Did you mean 'batch_size'"),
        ({"dtype": "int8"}, {}, "'dtype'.*bfloat16"),
        ({"temperature": 1}, {}, "a setting of the study"),
        ({}, {"quantization": "awq"}, "`quantization` needs the vllm engine"),
        ({}, {"tensor_parallel": 2}, "`tensor_parallel` needs the vllm engine"),
        ({}, {"chat_template_kwargs": {"tokenize": True}}, "the engine's to set"),
    ],
)
def test_what_transformers_refuses(options, model, message, monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda _: True)
    with pytest.raises(SteinerscaleError, match=message):
        check_engine("transformers", ModelSource("m", options=options, **model))


def test_vllm_gets_the_studys_length_with_slack():
    assert [model_length(4000, context) for context in (131072, 4096, None)] == [5256, 4096, 5256]


def test_the_cause_of_a_failure_in_vllms_own_process():
    pointer = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
    output = f"(EngineCore pid=1) torch.OutOfMemoryError: CUDA out of memory.\nTraceback\n{pointer}\n"
    assert root_cause(pointer, output) == "OutOfMemoryError: CUDA out of memory."
    assert root_cause("ValueError: too long", output) == "ValueError: too long"


@pytest.mark.parametrize("engine", ["transformers", "vllm"])
def test_a_local_model_needs_a_temperature(engine, monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda _: True)
    with pytest.raises(SteinerscaleError, match="needs a number as `temperature`"):
        check_engine(engine, ModelSource("m"), [Sampling(None, 8)])


def test_an_engine_refuses_the_sampling_keys_that_it_lacks(monkeypatch):
    monkeypatch.setattr(ENGINES["simulated"], "abilities", ("min_p",))
    check_engine("simulated", ModelSource("m"), [Sampling(1, 8, min_p=0.1)])
    with pytest.raises(SteinerscaleError, match="`presence_penalty` needs the vllm engine or another"):
        check_engine("simulated", ModelSource("m"), [Sampling(1, 8, presence_penalty=1)])
