"""Reward models and first tokens on the local engines, against the library's own forward pass."""

from dataclasses import replace
from importlib.util import find_spec

import pandas as pd
import pytest
from support import require

import steinerscale
from steinerscale import SteinerscaleError
from steinerscale.core import Message
from steinerscale.engines import load_tokenizer, open_engine, pin
from steinerscale.engines.base import ModelSource, Request, Sampling
from steinerscale.engines.local.hub import fetch_model

pytestmark = pytest.mark.transformers
QUESTION = "What is the capital of France?"
REPLIES = ["Paris.", "It is Lyon, I think.", "Surely it is Paris.", "Bananas are yellow. " * 9 + "No."]


@pytest.fixture(scope="module")
def classifier(small_model, tmp_path_factory):
    """A folder with a tiny reward model of random weights, and the library's scores of the replies."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForSequenceClassification

    folder, tokenizer = tmp_path_factory.mktemp("classifier"), AutoTokenizer.from_pretrained(fetch_model(small_model))
    # As in many models, a conversation then ends with the token that also pads.
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}<|im_end|>{% endfor %}"
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1}
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        num_labels=1,
        pad_token_id=tokenizer.eos_token_id,
        max_position_embeddings=128,
        initializer_range=0.2,
        **sizes,
    )
    torch.manual_seed(0)
    model = LlamaForSequenceClassification(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    chats = ([{"role": "user", "content": QUESTION}, {"role": "assistant", "content": reply}] for reply in REPLIES)
    encoded = (tokenizer.apply_chat_template(chat, return_tensors="pt", return_dict=True) for chat in chats)
    return folder, [model(**inputs).logits.item() for inputs in encoded]


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_a_reward_model_scores_a_log_as_the_library_does(classifier, engine, tmp_path):
    require(find_spec(engine), f"{engine} is not installed")
    folder, expected = classifier
    replies = pd.DataFrame({"item": 1, "question": QUESTION, "reference": "Paris", "response": REPLIES})
    too_long = pd.DataFrame({"item": [2], "question": "Why? " * 200, "reference": "So", "response": "So."})
    steinerscale.import_file(pd.concat([replies, too_long]), "text", tmp_path, task="t", model="m")
    (tmp_path / "all.py").write_text("def credit(item, reply):\n    return 1\n")
    result = steinerscale.score(
        tmp_path,
        grader={"function": f"{tmp_path / 'all.py'}:credit"},
        verifiers={"label": "rm", "reward_model": {"id": str(folder), "engine": engine}},
        check=False,
    )
    assert (result.failed, result.missing_scores) == ({}, 1)
    assert "exceed the 128 tokens allowed" in result.text
    assert max(expected) - min(expected) > 0.5
    assert steinerscale.read_logs(tmp_path)["score.rm"].tolist()[:4] == pytest.approx(expected, abs=2e-3)


def test_a_classifier_without_a_chat_template_reads_a_pair_of_texts(small_model):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    source = ModelSource(name, pin(name, None, "transformers"), classifier=True)
    folder = fetch_model(source)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSequenceClassification.from_pretrained(folder)
    expected = [model(**tokenizer(QUESTION, reply, return_tensors="pt")).logits.item() for reply in REPLIES]
    engine = open_engine("transformers", source, longest=100)
    turns = ((Message("user", QUESTION), Message("assistant", reply)) for reply in REPLIES)
    engine.submit([Request(id, messages, 0, Sampling(0, 0)) for id, messages in enumerate(turns)])
    replies = sorted((reply for _ in REPLIES for reply in engine.poll()), key=lambda reply: reply.id)
    assert [reply.score for reply in replies] == pytest.approx(expected, abs=2e-3)


def test_a_language_model_is_no_reward_model(small_model):
    with pytest.raises(SteinerscaleError, match="is no sequence classifier"):
        load_tokenizer("transformers", replace(small_model, classifier=True))
