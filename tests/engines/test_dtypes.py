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
