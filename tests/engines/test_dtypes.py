"""What `dtype: auto` stands for on a CPU, and that a log's replies keep to one precision."""

import pytest
from studies import write_study

from steinerscale.logs.runs import read_runs
from steinerscale.running import job
from steinerscale.study import load_study

pytestmark = pytest.mark.transformers


@pytest.fixture
def run_on(model_copy, tmp_path, monkeypatch):
    """Runs a tiny model with random weights on a CPU with or without bfloat16, and returns the job's record."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    monkeypatch.setattr(job, "supervise", lambda given, receive, tick, stop: job.work(given[0][0], receive, stop))

    def run_on(*, has_bfloat16, limit=1, stored="bfloat16", **model):
        if not (model_copy / "model.safetensors").exists():
            sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
            config = AutoConfig.for_model("llama", vocab_size=49152, **sizes)
            AutoModelForCausalLM.from_config(config, dtype=stored).save_pretrained(model_copy)
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
        keys = {"tasks": ["sample_arithmetic"], "limit": limit, "team_sizes": [2], "rounds": 1, "max_tokens": 16}
        engine = {"name": "transformers", "options": {"device": "cpu"}}
        study = write_study(tmp_path, **keys, models=[{"id": str(model_copy), **model}], engine=engine)
        assert job.run_study(load_study(study), tmp_path / "logs").exit_status == 0
        return read_runs(tmp_path / "logs")[-1]

    return run_on


def dtype_of(record):
    (engine,) = record.engines.values()
    return engine["dtype"]


@pytest.mark.parametrize(
    ("has_bfloat16", "stored", "chosen"),
    [(True, "bfloat16", "bfloat16"), (False, "bfloat16", "float32"), (True, "float32", "float32")],
)
def test_auto_is_bfloat16_where_the_cpu_has_it_and_no_weight_is_rounded(run_on, has_bfloat16, stored, chosen):
    assert dtype_of(run_on(has_bfloat16=has_bfloat16, stored=stored)) == chosen


@pytest.mark.parametrize("first_has_it", [False, True])
def test_a_log_goes_on_as_it_began_on_any_cpu_and_under_any_label(run_on, first_has_it, capsys):
    first = run_on(has_bfloat16=first_has_it)
    second = run_on(has_bfloat16=not first_has_it, limit=2, label="renamed")
    assert dtype_of(second) == dtype_of(first)
    assert (first.generations, second.generations) == (2, 2)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(1,), (40,), (3, 9)])
def test_16_bits_on_a_cpu_without_them_give_the_exact_product_rounded_once(monkeypatch, dtype, bias, shape):
    import torch

    from steinerscale.engines.transformers import precision

    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(precision, "_BLOCK_SIZE", 7 * 64)  # several blocks, and a short one last
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 30, bias=bias, dtype=getattr(torch, dtype)).requires_grad_(False)
    layer.dtype = layer.weight.dtype
    # Whole numbers, whose sums are exact in float32 but too long for 16 bits.
    for parameter in layer.parameters():
        parameter.random_(0, 30)
    inputs = torch.randint(0, 30, (*shape, 64)).to(layer.dtype)
    exact = inputs.long() @ layer.weight.long().T + (layer.bias.long() if bias else 0)

    precision.speed_up_16_bits(layer)

    assert not torch.equal(exact, exact.to(layer.dtype).long())
    assert layer(inputs).dtype == layer.dtype
    assert torch.equal(layer(inputs), exact.to(layer.dtype))


@pytest.mark.parametrize(("has_bfloat16", "multiplied_in"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_not_left_to_the_slow_emulation(run_on, has_bfloat16, multiplied_in):
    from torch.profiler import profile

    run_on(has_bfloat16=True)
    with profile(record_shapes=True) as profiled:
        assert dtype_of(run_on(has_bfloat16=has_bfloat16, limit=2)) == "bfloat16"
    products = [event for event in profiled.events() if event.name == "aten::mm"]
    longest = max(products, key=lambda event: event.input_shapes[0][0])
    assert longest.input_dtypes[0] == {"bfloat16": "c10::BFloat16", "float32": "float"}[multiplied_in]
