"""The transformers engine's decoders against `model.generate`, on tiny random models of several architectures."""

import random
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from shutil import copytree

import numpy as np
import pytest
from support import require

from steinerscale.core import Message
from steinerscale.engines import load_tokenizer, open_engine
from steinerscale.engines.base import ModelSource, Sampling
from steinerscale.engines.local.chat import Prompt
from steinerscale.engines.local.hub import fetch_model
from steinerscale.engines.transformers import TransformersOptions
from steinerscale.errors import SteinerscaleError

pytestmark = pytest.mark.transformers

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
TOKENS = {"eos_token_id": 5, "pad_token_id": 0, "bos_token_id": 1}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 16}
GRANITE = {**HEADS, **MAMBA, "num_local_experts": 0, "shared_intermediate_size": 32, "position_embedding_type": "rope"}
# Its values are narrower than its keys, so on a CPU too it takes the plain attention that GPUs take.
LATENT = {"num_attention_heads": 4, "num_key_value_heads": 4, "intermediate_size": 32, "first_k_dense_replace": 2}
LATENT |= {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 8}
ARCHITECTURES = {
    "llama": ("llama", HEADS, "ContinuousDecoder"),
    "qwen3": ("qwen3", HEADS, "ContinuousDecoder"),
    "latent": ("deepseek_v3", LATENT, "ContinuousDecoder"),
    "granite": ("granitemoehybrid", {**GRANITE, "layer_types": ["attention"] * 2}, "ContinuousDecoder"),
    "hybrid": ("granitemoehybrid", {**GRANITE, "layer_types": ["mamba", "attention"]}, "LockstepDecoder"),
    "sliding": ("mistral", {**HEADS, "sliding_window": 24}, "LockstepDecoder"),
    "softcap": ("gemma2", {**HEADS, "sliding_window": 24}, "LockstepDecoder"),
    "alibi": ("bloom", {"n_head": 4}, "LockstepDecoder"),
    "recurrent": ("mamba", {"state_size": 4}, "LockstepDecoder"),
}


@pytest.fixture(scope="module", autouse=True)
def _installed():
    require(find_spec("torch") and find_spec("transformers"), "torch and transformers are not installed")


def tiny_model(kind, settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES, **TOKENS, **settings)).eval()


def calls():
    """Prompts as a study submits them: identical, with a shared start, unrelated, and continuing earlier ones."""
    rng = random.Random(0)
    long, short, *tails = (rng.choices(range(6, 64), k=k) for k in (300, 30, 1, 9, 9, 80))
    return [[short] * 3, [long + tail for tail in tails], [*tails[1:], short[:2]], [long[:200] + short, short]]


@pytest.mark.parametrize(
    ("architecture", "options"),
    [*((name, {"batch_size": 3}) for name in ARCHITECTURES), ("llama", {}), ("llama", {"cache_gb": 1e-9})],
    ids=str,
)
def test_greedy_decoding_equals_generate(architecture, options, generate):
    import torch

    from steinerscale.engines.transformers.decoding import Draft
    from steinerscale.engines.transformers.engine import _decoder

    kind, settings, expected_decoder = ARCHITECTURES[architecture]
    decoder = _decoder(tiny_model(kind, settings), TransformersOptions(**options))
    assert type(decoder).__name__ == expected_decoder
    drafts, finished = [], []
    with torch.inference_mode():
        for prompts in calls():
            for ids in prompts:
                sampling = Sampling(0, [3, 70, 12, 1, 7][len(drafts) % 5], logprobs=True)
                drafts.append(Draft(Prompt(len(drafts), ids, 0, sampling), frozenset([5])))
            decoder.add(drafts[-len(prompts) :])
            finished += decoder.step()
        for _ in range(400):
            finished += decoder.step()
    assert sorted(output.id for output in finished) == list(range(len(drafts)))
    assert drafts[1].cached >= len(drafts[1].prompt.ids) - 1
    model = tiny_model(kind, settings)
    for draft in drafts:
        tokens, logprobs = generate(model, draft.prompt.ids, draft.sampling.max_tokens)
        assert draft.tokens == tokens
        assert draft.logprobs == pytest.approx(logprobs, abs=2e-3)


def test_replies_share_a_row_until_they_differ_and_are_those_drawn_alone():
    import torch

    from steinerscale.engines.transformers.decoding import Draft
    from steinerscale.engines.transformers.engine import _decoder

    def decode(batch_size):
        model = tiny_model("llama", HEADS)
        decoder = _decoder(model, TransformersOptions(batch_size=batch_size))
        rows = []
        model.lm_head.register_forward_hook(lambda module, given, output: rows.append(output.shape[1]))
        prompts = [(ids, top_k) for ids in calls()[1][1:3] for top_k in (2, 3) for _ in range(10)]
        drafts = [
            Draft(Prompt(i, ids, i, Sampling(1, 6, top_k=top_k, logprobs=True)), frozenset([5]))
            for i, (ids, top_k) in enumerate(prompts)
        ]
        decoder.add(drafts)
        with torch.inference_mode():
            while not all(draft.finished for draft in drafts):
                decoder.step()
        return drafts, sum(rows)

    (together, shared_rows), (alone, all_rows) = decode(64), decode(1)
    assert [draft.tokens for draft in together] == [draft.tokens for draft in alone]
    for one, other in zip(together, alone, strict=True):
        assert one.logprobs == pytest.approx(other.logprobs, abs=1e-4)
    starts = {(i // 10, *draft.tokens[:end]) for i, draft in enumerate(alone) for end in range(len(draft.tokens))}
    assert shared_rows == len(starts) < all_rows


@pytest.mark.parametrize(
    ("top_k", "top_p", "min_p"), [(0, 1.0, 0), (3, 1.0, 0), (0, 0.8, 0), (5, 0.6, 0), (0, 0.8, 0.15)]
)
def test_draws_follow_the_librarys_distribution(top_k, top_p, min_p):
    import torch
    from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

    from steinerscale.engines.transformers.decoding import draw

    logits = torch.tensor([-torch.inf, 1.0, 0.2, 1.4, -0.5, 0.9, 0.0, -torch.inf])
    scores = logits[None] / 0.7
    for warp in (MinPLogitsWarper(min_p), TopKLogitsWarper(top_k or 8), TopPLogitsWarper(top_p)):  # in vLLM's order
        scores = warp(None, scores)
    sampling = Sampling(0.7, 1, top_p=top_p, top_k=top_k, min_p=min_p)
    spread = torch.full([800], -torch.inf)
    spread[::100] = logits  # over several blocks
    counts = np.bincount(draw(spread, sampling, [np.random.default_rng(0)] * 20_000), minlength=800)[::100]
    expected = scores[0].softmax(0).numpy()
    assert counts.sum() == counts[expected > 0].sum() == 20_000
    assert (abs(counts - 20_000 * expected) <= 3.5 * np.sqrt(20_000 * expected * (1 - expected))).all()


def test_rounding_in_the_logits_hardly_ever_changes_a_draw():
    import torch

    from steinerscale.engines.transformers.decoding import draw

    logits, noise = torch.tensor(np.random.default_rng(0).normal(size=(2, 50_000)))
    one, other = (
        draw(given, Sampling(1, 1), list(map(np.random.default_rng, range(1000))))
        for given in (logits, logits + 1e-3 * noise)
    )
    assert np.not_equal(one, other).mean() < 0.005


VISION = {"hidden_size": 32, "intermediate_size": 32}
LAYERED_VISION = {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
QWEN_VISION = {**VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
QWEN_ROTARY = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1], "partial_rotary_factor": 1.0}
RECURRENT = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
WRAPPERS = {
    "mistral3": ({"model_type": "mistral", "sliding_window": None}, LAYERED_VISION),
    "gemma3": ({"sliding_window": 24}, LAYERED_VISION),
    "qwen3_vl": ({"rope_parameters": QWEN_ROTARY}, {**QWEN_VISION, "deepstack_visual_indexes": [0]}),
    "qwen3_5": ({"rope_parameters": QWEN_ROTARY, **RECURRENT}, QWEN_VISION),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_multimodal_model_writes_the_text_that_generate_gives(kind, model_copy, ask, generate):
    import torch
    from transformers import AutoConfig, AutoModelForMultimodalLM

    text, vision = WRAPPERS[kind]
    text = {**SIZES, **TOKENS, **HEADS, "vocab_size": 49152, **text}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, text_config=text, vision_config=dict(vision))
    model = AutoModelForMultimodalLM.from_config(config).eval()
    model.save_pretrained(model_copy)
    source, prompts = ModelSource(str(model_copy)), ["Hello", "Tell me a long story."]
    with closing(open_engine("transformers", source, longest=100)) as engine:
        replies = ask(engine, prompts, logprobs=True)
    tokenizer = load_tokenizer("transformers", source)
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = tokenizer.backend.encode(tokenizer.render([Message("user", prompt)])).ids
        tokens, logprobs = generate(model, ids, 8)
        assert reply.text == tokenizer.backend.decode(tokens, skip_special_tokens=False)
        assert [logprob for _, logprob in reply.logprobs] == pytest.approx(logprobs, abs=2e-3)


def test_weights_that_the_folder_lacks_are_not_filled_at_random(model_copy):
    import torch
    from safetensors.torch import save_file

    save_file({"model.norm.weight": torch.ones(576)}, model_copy / "model.safetensors")
    (model_copy / "config.json").write_text(
        (model_copy / "config.json").read_text().replace('"num_hidden_layers": 30', '"num_hidden_layers": 1')
    )
    with pytest.raises(SteinerscaleError, match=r"lacks \d+ of its weights"):
        open_engine("transformers", ModelSource(str(model_copy)), longest=100)


def test_damaged_weights_are_a_message(model_copy, small_model):
    with (fetch_model(small_model) / "model.safetensors").open("rb") as weights:
        (model_copy / "model.safetensors").write_bytes(weights.read(100_000))
    with pytest.raises(SteinerscaleError, match="could not load"):
        open_engine("transformers", ModelSource(str(model_copy)), longest=100)


def test_an_adapter_that_would_do_nothing_is_refused(small_model, adapter, tmp_path):
    from safetensors.torch import load_file, save_file

    weights = copytree(adapter[0], tmp_path / "adapter") / "adapter_model.safetensors"
    save_file({f"other.{name}": tensor.clone() for name, tensor in load_file(weights).items()}, weights)
    with pytest.raises(SteinerscaleError, match="does not fit"):
        open_engine("transformers", replace(small_model, adapter=str(weights.parent)), longest=100)


def test_a_batch_takes_no_more_cache_than_it_was_given():
    import torch

    from steinerscale.engines.transformers.continuous import continuous_decoder
    from steinerscale.engines.transformers.decoding import Draft

    prompt, replies, max_tokens = list(range(10, 20)), 16, 6
    drafts = [Draft(Prompt(i, prompt, i, Sampling(1, max_tokens)), frozenset()) for i in range(40)]
    with torch.inference_mode():
        decoder = continuous_decoder(tiny_model("llama", HEADS), 64, 1)
        decoder._cache_tokens = len(prompt) + replies * (max_tokens + 1)
        decoder.add(drafts)
        held = []
        while not all(draft.finished for draft in drafts):
            decoder.step()
            held += [keys.shape[0] * keys.shape[2] for keys, _ in decoder._rows.layers]
    assert max(held) == replies * max_tokens
