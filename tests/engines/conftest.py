import shutil
import time
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
from mock_server import mock_server
from support import require

from steinerscale.core import Message
from steinerscale.engines import open_engine, pin
from steinerscale.engines.base import ModelSource, Request, Sampling
from steinerscale.engines.local.hub import fetch_model

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def small_model():
    require(find_spec("torch") and find_spec("transformers"), "torch and transformers are not installed")
    return ModelSource(SMALL_MODEL, pin(SMALL_MODEL, None, "transformers"))


@pytest.fixture
def model_copy(small_model, tmp_path):
    """The small model's folder without its weights, to be edited."""
    ignore = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(fetch_model(small_model), tmp_path / "model", ignore=ignore)


@pytest.fixture
def serve(monkeypatch):
    """Open an engine on a server that answers with script(body): a status, a payload, then any headers."""
    monkeypatch.setattr("steinerscale.engines.server.client.FIRST_DELAY_SECONDS", 0.005)

    def serve(script, template_arguments=None, models=None, *, id="mine", tls=None, served_as=(), **options):
        base_url, seen = stack.enter_context(mock_server(script, models, tls))
        options = {"base_url": base_url, "concurrency": 4, **options}
        arguments = template_arguments or {}
        source = ModelSource(id, options=options, chat_template_kwargs=arguments, served_as=frozenset(served_as))
        engine = open_engine("server", source, longest=100)
        stack.callback(engine.close)
        return engine, seen

    with ExitStack() as stack:
        yield serve


@pytest.fixture(scope="session")
def ask():
    """Submit prompts in one call, and return their results in the same order."""

    def ask(engine, prompts, *, seeds=None, temperature=0.0, max_tokens=8, **sampling):
        settings = Sampling(temperature, max_tokens, **sampling)
        seeds = seeds or range(len(prompts))
        engine.submit([Request(i, (Message("user", text),), seeds[i], settings) for i, text in enumerate(prompts)])
        results, deadline = [], time.monotonic() + 300
        while len(results) < len(prompts):
            assert time.monotonic() < deadline, "the engine never answered"
            results += engine.poll()
        assert sorted(result.id for result in results) == list(range(len(prompts)))
        return sorted(results, key=lambda result: result.id)

    return ask


@pytest.fixture(scope="session")
def generate():
    """The tokens of `model.generate`'s greedy reply, and their log-probabilities."""

    def generate(model, ids, count, **settings):
        import torch

        ids = torch.tensor([ids])
        output = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=count,
            output_logits=True,
            return_dict_in_generate=True,
            **settings,
        )
        tokens = output.sequences[0, ids.shape[1] :].tolist()
        return tokens, [float(step[0].log_softmax(0)[t]) for step, t in zip(output.logits, tokens, strict=True)]

    return generate


@pytest.fixture(scope="session")
def reference(small_model, generate):
    """The small model's greedy reply and its log-probabilities, by the library's own route."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = fetch_model(small_model)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def reference(prompt, count, model=base, **settings):
        ids = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)
        tokens, logprobs = generate(model, ids["input_ids"], count, **settings)
        if tokens[-1] == tokenizer.eos_token_id:
            tokens, logprobs = tokens[:-1], logprobs[:-1]
        return tokenizer.decode(tokens), logprobs

    return reference


@pytest.fixture(scope="session")
def adapter(small_model, tmp_path_factory):
    """A random LoRA adapter's folder, and the model with it. Its rank is above vLLM's default limit."""
    require(find_spec("peft"), "peft is not installed")
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(fetch_model(small_model), dtype="float32")
    targets = ["q_proj", "v_proj", "lm_head"]  # vLLM treats the last apart
    config = LoraConfig(r=24, lora_alpha=96, target_modules=targets, init_lora_weights=False)
    model = get_peft_model(model, config).eval()
    folder = tmp_path_factory.mktemp("adapter")
    model.save_pretrained(folder)
    return str(folder), model
