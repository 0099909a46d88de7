"""Tokens a second from a local engine, on prompts shaped like a study's.

Usage: python scripts/benchmarks/bench_engines.py ENGINE MODEL [--baseline] [--cpu-time]

On one thread of a busy 2.6 GHz Xeon, the transformers engine wrote 59 tokens per CPU-second with granite-4.0-350m. It
has its own attention and continuous batching because they are over twice as fast as the alternatives. For the same 20
prompts to SmolLM2-135M-Instruct they took 8.2 CPU-seconds, against 19.7 for its lockstep path, 18.9 for a padded
`model.generate` and 18.5 for `model.generate_batch` (transformers 5.27).
"""

import argparse
import time
from collections.abc import Sequence

from steinerscale.core import Message
from steinerscale.engines import open_engine, pin
from steinerscale.engines.base import Engine, ModelSource, Reply, Request, Sampling
from steinerscale.engines.local.hub import fetch_model

TEAM = 8
SAMPLING = Sampling(temperature=0.7, max_tokens=48)


def question(item: int) -> str:
    return f"A shop has {item + 3} boxes of {7 * item + 4} apples and sells 9. How many are left? Explain each step."


def revision(item: int, agent: int) -> str:
    replies = "".join(
        f"Agent {peer}: I multiplied the boxes by the apples in each, took away those that were sold, "
        f"checked the sum a second time, and found that {item * 31 + peer} apples are left in the shop.\n"
        for peer in range(TEAM)
    )
    return f"{question(item)}\n{replies}You are agent {agent}. Give your answer again, and explain each step."


def through_engine(engine: Engine, teams: Sequence[Sequence[str]]) -> int:
    for number, team in enumerate(teams):
        ids = range(number * TEAM, (number + 1) * TEAM)
        engine.submit([Request(i, (Message("user", text),), i, SAMPLING) for i, text in zip(ids, team, strict=True)])
    results = []
    while len(results) < len(teams) * TEAM:
        results += engine.poll()
    assert all(isinstance(result, Reply) for result in results)
    return sum(result.output_tokens for result in results)


class Baseline:
    """A plain script: `model.generate` on one team at a time."""

    def __init__(self, source: ModelSource) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(fetch_model(source), padding_side="left")
        self.model = AutoModelForCausalLM.from_pretrained(fetch_model(source), dtype="float32")

    def tokens(self, team: Sequence[str]) -> int:
        chats = [[{"role": "user", "content": text}] for text in team]
        batch = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        output = self.model.generate(
            **batch, do_sample=True, temperature=SAMPLING.temperature, top_k=0, max_new_tokens=SAMPLING.max_tokens
        )
        end = self.tokenizer.eos_token_id
        replies = output[:, batch["input_ids"].shape[1] :].tolist()
        return sum(reply.index(end) + 1 if end in reply else len(reply) for reply in replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["vllm", "transformers"])
    parser.add_argument("model")
    parser.add_argument("--baseline", action="store_true", help="also time model.generate on the CPU")
    parser.add_argument("--cpu-time", action="store_true", help="count this process's CPU time, for transformers")
    arguments = parser.parse_args()
    source = ModelSource(arguments.model, pin(arguments.model, None, arguments.engine))
    workloads = {
        "round 1": [[question(item)] * TEAM for item in range(8)],
        "revision": [[revision(item, agent) for agent in range(TEAM)] for item in range(4)],
    }
    # CPU time holds still on a busy machine, but does not see vLLM's process.
    clock, unit = (time.process_time, "CPU-second") if arguments.cpu_time else (time.perf_counter, "second")
    baseline = Baseline(source) if arguments.baseline else None
    engine = open_engine(arguments.engine, source, longest=1024)
    try:
        print(dict(engine.provenance))
        for name, teams in workloads.items():
            start = clock()
            rate = through_engine(engine, teams) / (clock() - start)
            print(f"{name}: {rate:.0f} output tokens a {unit}", flush=True)
            if baseline:
                start = clock()
                plain = sum(map(baseline.tokens, teams[:2])) / (clock() - start)
                print(f"  model.generate: {plain:.0f} (the engine is {rate / plain:.1f} times as fast)", flush=True)
    finally:
        engine.close()


if __name__ == "__main__":
    main()
