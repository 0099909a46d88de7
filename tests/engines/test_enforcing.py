"""Which models a format can be forced on, and the grammar that forces it."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
from support import require

from steinerscale.core import Message
from steinerscale.engines import load_tokenizer
from steinerscale.engines.base import ModelSource, Request, Sampling
from steinerscale.engines.local import LocalEngine
from steinerscale.engines.local.chat import Output
from steinerscale.engines.vllm import VllmBackend
from steinerscale.engines.vllm.host import lark_grammar
from steinerscale.errors import SteinerscaleError

ASKED = "user: {{ messages[0].content }}\nassistant: "
QWEN3 = ASKED + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
OPT_IN = "{% if thinking %}Reason first.{% endif %}" + ASKED


@pytest.mark.parametrize(
    ("template", "variables", "reasoning"),
    [
        (ASKED, {}, None),
        (ASKED + "<think>\n", {}, "tags"),
        (QWEN3, {}, "tags"),
        (QWEN3, {"enable_thinking": False}, None),
        (OPT_IN, {}, None),
        (OPT_IN, {"thinking": True}, "tags"),
        ("system: Reply as <think>thoughts</think> answer\n" + ASKED, {}, "tags"),
        ("{{ messages[0].content.split('</think>')[-1] }}", {}, None),
        ("{% if messages[1] %}<|channel|>final<|message|>{% endif %}" + ASKED, {}, "channels"),
    ],
    ids=["plain", "R1", "Qwen3", "Qwen3 off", "opt-in", "opted in", "Phi-4-reasoning", "only strips", "gpt-oss"],
)
def test_a_format_is_never_forced_where_reasoning_belongs(model_copy, template, variables, reasoning):
    (model_copy / "chat_template.jinja").write_text(template)
    for has_parser in (False, True):
        options = {"reasoning_parser": "qwen3"} if has_parser else {}
        source = ModelSource(str(model_copy), chat_template_kwargs=variables, options=options)
        if reasoning == "channels" or (reasoning and not has_parser):
            with pytest.raises(SteinerscaleError, match="reasoning_parser" if reasoning == "tags" else "channel"):
                VllmBackend().check_format(source)
        else:
            VllmBackend().check_format(source)


class ScriptedEngine(LocalEngine):
    """A model that writes `free_text` unless a format is enforced, and then 4."""

    def __init__(self, source, free_text):
        super().__init__(source)
        self.free_text, self.queue, self.free_replies = free_text, [], 0

    def _add(self, prompts):
        self.queue += prompts
        self.free_replies += sum(not prompt.sampling.regex for prompt in prompts)

    def _step(self):
        prompt = self.queue.pop(0)
        return [Output(prompt.id, self._tokenizer.backend.encode("4" if prompt.sampling.regex else self.free_text).ids)]


@pytest.mark.parametrize(
    "opening", ["<think>\nThey want", "<think>\n\n</think>\n\nHi", "[THINK]So", "<|channel|>analysis"]
)
def test_thinking_is_noticed_where_the_template_gives_no_sign_of_it(small_model, ask, opening):
    with pytest.raises(SteinerscaleError, match="begins its replies with hidden reasoning"):
        ask(ScriptedEngine(small_model, opening), ["2+2?"], regex="4")
    with_parser = ScriptedEngine(replace(small_model, options={"reasoning_parser": "qwen3"}), opening)
    assert ask(with_parser, ["2+2?"], regex="4")[0].text == "4"


@pytest.mark.parametrize("opening", ["Hello! How", "<|START_RESPONSE|>Hello", "<|im_end|>"])
def test_a_model_that_does_not_think_is_tried_once(small_model, ask, opening):
    engine = ScriptedEngine(small_model, opening)
    assert [reply.text for _ in range(2) for reply in ask(engine, ["2+2?"] * 2, regex="4")] == ["4"] * 4
    assert engine.free_replies == 1


def test_the_trial_has_the_system_turn_that_can_switch_thinking_off(small_model):
    class Switched(ScriptedEngine):
        def _step(self):
            prompt = self._tokenizer.backend.decode(self.queue[0].ids)
            self.free_text = "Hello" if "/no_think" in prompt else "<think>They"
            return super()._step()

    def submit(system):
        engine.submit([Request(0, (Message("system", system), Message("user", "2+2?")), 0, Sampling(0, 8, regex="4"))])

    engine = Switched(small_model, "")
    submit("/no_think")
    assert engine.poll()[0].text == "4"
    with pytest.raises(SteinerscaleError, match="begins its replies with hidden reasoning"):
        submit("/think")


@pytest.mark.vllm
def test_a_grammar_ends_with_any_of_the_models_end_tokens_and_only_when_it_is_whole(small_model):
    require(find_spec("vllm"), "vllm is not installed")
    from llguidance import LLMatcher, LLTokenizer

    backend = load_tokenizer("vllm", small_model).backend
    vocabulary = LLTokenizer(backend.to_str(), eos_token=2)
    grammar = lark_grammar("1/2\n3\\/4\\\\/[^\\n/]+", [0, 2])

    def allows(text, end):
        tokens = [*backend.encode(text).ids, end]
        return LLMatcher(vocabulary, grammar).validate_tokens(tokens) == len(tokens)

    assert [allows("1/2\n3/4\\/é so", end) for end in (0, 1, 2)] == [True, False, True]
    assert not allows("1/2\n3/4", 0) and not allows("1/2\n3/4\\/a/b", 0)
