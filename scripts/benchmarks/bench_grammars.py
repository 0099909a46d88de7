"""The CPU time that enforcing each kind's format costs for one reply, in vLLM's own grammar back ends.

Usage: python scripts/benchmarks/bench_grammars.py [--model ID] [--replies N] [--patterns VERSION]

It needs vLLM, but no GPU and no weights.
The answers are the references of a benchmark of that kind. The time covers what vLLM does for each request (setting
up the grammar) and for each token (filling the mask and advancing). Exits with status 1 if the default
back end misses the target.

With `--replies 40`, vLLM 0.31 and granite's tokenizer, an answer line took 0.1 ms for `number`, 0.5 for `estimate`,
1.2 for `math`, under 0.1 for `choice` and 0.6 for `text`. llguidance took 1 to 5 ms. The target is 10. Release 0.1.0's
`math` format (`--patterns 1`) misses it, at 90 ms, or takes 4.4 ms under llguidance.
"""

import argparse
import os
import re
import sys
import time
from types import SimpleNamespace

from steinerscale.core import KINDS
from steinerscale.engines.local.hub import silence_libraries
from steinerscale.engines.vllm.host import lark_grammar, validate_grammars_once
from steinerscale.grading import answer_pattern
from steinerscale.grading.patterns import PATTERNS_VERSION
from steinerscale.protocols.prompt_templates import load_template
from steinerscale.tasks import TaskSpec, load_task

TARGET_MS = 10
"""For an answer line."""
BENCHMARKS = {"number": "gsm8k", "estimate": "realfp", "math": "math500", "choice": "arc", "text": "arc"}
REASON = "There are 12 crates with 30 jars in each, and 45 of the jars are sold before noon. " * 3
SHAPES = {
    "answer line": ("answer_first", "FINAL: {}\n"),
    "whole reply": ("answer_first", f"FINAL: {{}}\nReason: {REASON}"),
    "reason first": ("reason_first", f"Reason: {REASON}\nFINAL: {{}}"),
}


def answers(kind: str, pattern: str, count: int) -> list[str]:
    items = load_task(TaskSpec(name=BENCHMARKS[kind])).all_items
    written = (item.choices[0] if kind == "text" else f"{item.reference} {item.unit or ''}".strip() for item in items)
    return [answer for answer in written if re.fullmatch(pattern, answer)][:count]


class Backend:
    def __init__(self, name: str, tokenizer) -> None:
        from vllm.config import StructuredOutputsConfig
        from vllm.v1.structured_output import backend_guidance, backend_xgrammar

        kind, self._validate = {
            "llguidance": (backend_guidance.GuidanceBackend, backend_guidance.validate_guidance_grammar),
            "xgrammar": (backend_xgrammar.XgrammarBackend, backend_xgrammar.validate_xgrammar_grammar),
        }[name]
        config = SimpleNamespace(structured_outputs_config=StructuredOutputsConfig(), speculative_config=None)
        self._name, self._tokenizer = name, tokenizer
        self._backend = kind(config, tokenizer=tokenizer, vocab_size=len(tokenizer))

    def milliseconds(self, regex: str, replies: list[str]) -> float:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.structured_output.request import get_structured_output_key

        ends = [self._tokenizer.eos_token_id]
        spec = {"grammar": lark_grammar(regex, ends)} if self._name == "llguidance" else {"regex": regex}
        parameters = SamplingParams(structured_outputs=StructuredOutputsParams(**spec))
        key, mask = get_structured_output_key(parameters.structured_outputs), self._backend.allocate_token_bitmask(1)
        self._backend.compile_grammar(*key)  # xgrammar compiles once for the whole study
        encoded = self._tokenizer(replies, add_special_tokens=False)["input_ids"]
        started = time.process_time()
        for tokens in encoded:
            self._validate(parameters)
            grammar = self._backend.compile_grammar(*key)
            for token in tokens:
                grammar.fill_bitmask(mask, 0)
                if not grammar.accept_tokens("", [token]):
                    raise SystemExit(f"{self._name} refuses {self._tokenizer.decode(tokens)!r}")
        return (time.process_time() - started) * 1000 / len(replies)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m", help="whose tokenizer to use")
    parser.add_argument("--replies", type=int, default=100)
    parser.add_argument("--patterns", type=int, choices=range(1, PATTERNS_VERSION + 1), default=PATTERNS_VERSION)
    arguments = parser.parse_args()
    silence_libraries()
    os.environ.setdefault("VLLM_REGEX_COMPILATION_TIMEOUT_S", "0")  # both as in a run
    validate_grammars_once()
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    ours, other = Backend("xgrammar", tokenizer), Backend("llguidance", tokenizer)
    print("Milliseconds of CPU a reply, as xgrammar (vLLM's default) / llguidance")
    print(f"{'kind':10}" + "".join(f"{shape:>18}" for shape in SHAPES))
    worst = 0.0
    for kind in KINDS:
        answer = answer_pattern(kind, 4, arguments.patterns)
        cells, written = [], answers(kind, answer, arguments.replies)
        for shape, (prompt, reply) in SHAPES.items():
            pattern = load_template(prompt).declared["pattern"].replace("\n", "\\n")
            regex = pattern.replace("<answer>", f"({answer})")
            times = [each.milliseconds(regex, list(map(reply.format, written))) for each in (ours, other)]
            worst = max(worst, times[0] * (shape == "answer line"))
            cells.append(f"{times[0]:.1f} / {times[1]:.1f}")
        print(f"{kind:10}" + "".join(f"{cell:>18}" for cell in cells), flush=True)
    print(f"The slowest answer line takes {worst:.1f} ms, and the target is {TARGET_MS}.")
    return int(worst > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
