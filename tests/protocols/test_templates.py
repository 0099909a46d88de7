"""The built-in prompts ask for what their readers read, and give nothing away."""

import re
import shutil
from importlib.util import find_spec

import pytest
from studies import run
from support import ROOT, require

import steinerscale
from steinerscale.core import Item, TurnPlan
from steinerscale.engines.vllm.host import lark_grammar
from steinerscale.grading import answer_pattern, grade
from steinerscale.protocols.base import TurnState, read_protocol
from steinerscale.protocols.briefing import example_reply
from steinerscale.protocols.messages import LaterPrompts, Shown
from steinerscale.protocols.prompt_templates import built_in_templates, load_template, opening, reminder
from steinerscale.protocols.quoting import Excerpt, Quote
from steinerscale.settings import Example

TEMPLATES = ROOT / "src" / "steinerscale" / "protocols" / "templates"
PROMPTS = sorted(built_in_templates() - {"judge", "mixture", "adversarial", "relay", "revise_shared", "revise_private"})
ITEM = Item("pool", "estimate", "How much water does a swimming pool hold?", "2.5e6", unit="L")
REASONED = "Reason: 50 m by 25 m by 2 m is 2500 m^3.\nFINAL: 2.5e6"
REPLIES = {
    **dict.fromkeys(["reason_first", "grounding", "top_down", "bottom_up", "analogy", "bounding", "rates"], REASONED),
    "boxed": "50 m by 25 m by 2 m is 2500 m^3, so\n$$\\boxed{2.5e6}$$\n",
    "answer_first": "FINAL: 2.5e6\nReason: 50 m by 25 m by 2 m is 2500 m^3.",
    "scaffold": "Target: the volume in L\nFormula: area x depth\nValues:\n- area 1250 m^2\n- depth 2 m\n"
    "Calculation: 1250 x 2 = 2500 m^3\nFINAL: 2500000",
    "logcalc": "MULTIPLY: 1250 (area of a 50 m pool in m^2)\nMULTIPLY: 2 (depth in m)\nDIVIDE: 0.001 (m^3 in 1 L)",
    "pot": "```python\nimport math\n\narea = 50 * 25  # m^2\n# in litres\nanswer = area * math.sqrt(4) * 1e3\n```",
}


def pattern_of(prompt):
    return prompt.declared["pattern"].replace("<answer>", f"({answer_pattern('estimate')})")


@pytest.mark.parametrize("name", PROMPTS)
def test_a_reply_in_the_asked_format_fits_the_pattern_and_is_read(name):
    prompt, reply = load_template(name), REPLIES[name]
    pattern = pattern_of(prompt)
    assert re.fullmatch(pattern, reply)
    assert not re.fullmatch(pattern, "It holds a few million litres.")
    assert grade("estimate", reply, ITEM.reference, unit=ITEM.unit, reader=prompt.reader).answer == "2.5e6"


@pytest.mark.vllm
@pytest.mark.parametrize("name", PROMPTS)
def test_vllms_grammar_engine_takes_the_pattern(name):
    """Both of its back ends are stricter than `re`."""
    require(find_spec("xgrammar"), "vLLM is not installed")
    from llguidance import LLMatcher, LLTokenizer
    from xgrammar import Grammar
    from xgrammar.testing import _is_grammar_accept_string as accepts

    pattern = pattern_of(load_template(name))
    for reply, fits in [(REPLIES[name].replace("m^", "µm^"), True), ("It holds a few million litres.", False)]:
        assert accepts(Grammar.from_regex(pattern), reply) == fits
        vocabulary = LLTokenizer("byte")
        tokens = [*reply.encode(), vocabulary.eos_token]
        matcher = LLMatcher(vocabulary, lark_grammar(pattern, tokens[-1:]))
        assert (matcher.validate_tokens(tokens) == len(tokens)) == fits


@pytest.mark.parametrize("name", PROMPTS)
def test_an_echo_of_the_instructions_is_no_answer(name):
    prompt = load_template(name)
    assert reminder(prompt, ITEM) and reminder(prompt, ITEM) in opening(prompt, ITEM)
    for echo in (reminder(prompt, ITEM), opening(prompt, ITEM)):
        assert grade("estimate", echo, ITEM.reference, unit=ITEM.unit, reader=prompt.reader).answer is None


@pytest.mark.parametrize("name", [name for name in PROMPTS if name != "grounding"])
def test_a_prompt_holds_no_number_to_anchor_on(name):
    assert not re.search(r"\d", opening(load_template(name), ITEM))


@pytest.mark.parametrize(
    ("kind", "answer", "choices"),
    [("number", "1250", None), ("math", r"\frac{1}{2}", None), ("choice", "B", ("x", "y")), ("text", "New York", None)],
)
def test_a_box_holds_each_kind_of_answer_and_examples_end_on_one(kind, answer, choices):
    prompt = load_template("boxed")
    keys = {"question": "Which?", "unit": None, "columns": "{}", "reason": "Not 3, and not A.", "reply": None}
    reply = example_reply(Example(kind=kind, choices=choices, answer=answer, **keys), prompt)
    assert reply.endswith(f"\\boxed{{{answer}}}") and grade(kind, reply, answer, choices).correct
    assert re.fullmatch(prompt.declared["pattern"].replace("<answer>", f"({answer_pattern(kind)})"), reply)
    assert not prompt.answers_first and "FINAL" not in opening(prompt, Item("q", kind, "Which?", answer, choices))


def test_the_prompts_all_differ():
    assert len({opening(load_template(name), ITEM) for name in PROMPTS}) == len(PROMPTS)


@pytest.mark.parametrize("layout", ["shared", "private"])
def test_debate_and_its_controls_give_the_same_instructions(layout):
    def instructions(name):
        protocol = read_protocol({"name": name, "layout": layout})
        view = protocol.views(TurnState(TurnPlan(2), 3, 0, []))[0]
        template, prompts = load_template(protocol.default_template), [load_template("answer_first")]
        revision = LaterPrompts(template, ITEM, prompts, protocol.model_dump())
        listed = [Quote("d" if name == "placebo" else "", agent, Excerpt("", "QUOTED")) for agent in view.agents]
        own = Quote("o", 0, Excerpt("", "QUOTED")) if view.own_apart else None
        lines = "\n".join(message.content for message in revision.messages(0, Shown(listed), own)).splitlines()
        shows_replies = re.compile(r"QUOTED|Agent \d|Your last reply was:|latest replies")
        return [line for line in lines if line and not shows_replies.search(line)]

    assert instructions("debate") == instructions("self") == instructions("placebo")
    assert any("again" in line for line in instructions("debate"))


def test_a_copy_of_a_prompt_keeps_its_reader(tmp_path):
    copy = shutil.copy(TEMPLATES / "pot.jinja", tmp_path / "my_programs.jinja")
    run(tmp_path, tasks=[{"name": "sample_fermi", "limit": 2}], prompt=str(copy))
    log = steinerscale.read_logs(tmp_path / "logs")
    assert not log.response.str.contains("FINAL").any()
    assert log.answer.notna().all()
