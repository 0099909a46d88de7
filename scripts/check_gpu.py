"""Checks that vLLM works on this machine, and times steinerscale beside the usual ways to run the same study.

    python scripts/check_gpu.py                  # one GPU, the model of configs/gsm8k.yaml
    python scripts/check_gpu.py --model ibm-granite/granite-4.0-350m --items 2 --options "{block_size: 16}"   # a CPU

Every side has the same model, engine options, items, temperature and enforced format. Loading is never timed.
lm-evaluation-harness is timed too, if it is installed.

The usual script makes one `LLM.generate` call a round, with `n=30` in a round-1 study. In later rounds each agent gets
its own reply as a turn, then 120 tokens of each peer's. Bare vLLM gets our own requests, tokenised, in one call, each
cut at the length that it had. Our time includes one item in 50 kept whole, charged at the usual script's time.
"""

import argparse
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import yaml
from benchmarks.plain_vllm import Job, Plain, Work, in_a_process, lm_eval_repeats
from benchmarks.warm_engine import loaded_vllm, run_to_the_end

from steinerscale import SteinerscaleError, analyze
from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts
from steinerscale.engines.base import ModelSource
from steinerscale.engines.local.hub import fetch_model, silence_libraries
from steinerscale.grading import answer_pattern
from steinerscale.logs.planned import WHOLE_ONE_IN
from steinerscale.logs.reading import Log
from steinerscale.logs.runs import read_runs
from steinerscale.protocols.prompt_templates import load_template
from steinerscale.running.blocks import Shard
from steinerscale.tasks import TaskSpec, load_task

TEAM, PEER_TOKENS, TEMPERATURE = 30, 120, 0.4
STUDIES = {
    "round-1": {"team_sizes": [TEAM], "rounds": 1},
    "three-round": {"team_sizes": [1, 2, 3, 5, 10, TEAM], "rounds": 3},
}
TARGETS = {"round-1": 8, "three-round": 6}


class Ours(NamedTuple):
    work: Work
    job: Job
    requests: list
    kept_whole: int
    """How many of the items."""


def run_ours(folder, arguments, keys):
    """Runs and analyses a study on items from all over the task, and returns what the other sides need."""
    task = load_task(TaskSpec(name=arguments.task))
    engine = {"name": "vllm", "options": arguments.options}
    study = {"tasks": [arguments.task], "models": [arguments.model], "engine": engine, "temperature": TEMPERATURE}
    study |= {"enforce_format": True, "replies": "needed", "max_tokens": arguments.max_tokens, **keys}
    # Like the other sides, it starts warm: with its grammar compiled, on a question of another task.
    run_to_the_end(
        folder / "warm", study | {"tasks": ["sample_arithmetic"], "limit": 1, "team_sizes": [1], "rounds": 1}
    )
    shards = -(-len(task.items) // arguments.items)
    run_to_the_end(folder, study, Shard(shards // (1 + keys["rounds"]), shards))
    analyze(folder / "logs", draws=200)
    (record,), log = read_runs(folder / "logs"), Log(folder / "logs")
    (used,), (group,) = record.engines.values(), log.groups()
    print(f"{arguments.model}: {used}, load average {os.getloadavg()[0]:.1f}")
    frame = log.read(group).frame
    asked = [pair for item in frame["item_id"].unique() for pair in ItemPrompts(log, group, item)]
    asked.sort(key=lambda pair: (pair[0].started, pair[0].agent))
    work = Work(
        sum(record.busy_seconds.values()),
        len(frame),
        int(frame["output_tokens"].sum()),
        int((frame["prompt_tokens"] - frame["cached_tokens"]).sum()),
    )
    item = task.items[0]
    regex = load_template("answer_first").declared["pattern"].replace("\n", "\\n")
    regex = regex.replace("<answer>", f"({answer_pattern(item.kind, len(item.choices or ()) or None)})")
    questions = list(dict.fromkeys(messages[0].content for row, messages in asked if row.round == 1))
    job = Job(vllm_arguments(arguments, used), questions, regex, TEMPERATURE, arguments.max_tokens)
    stopped = frame[frame["finish_reason"] == "needed"]["item_id"].nunique()
    requests = [(messages, int(row.seed), int(row.output_tokens)) for row, messages in asked]
    return Ours(work, job, requests, len(questions) - stopped)


def vllm_arguments(arguments, used):
    settings = {
        "model": str(fetch_model(ModelSource(arguments.model, options=arguments.options))),
        "dtype": used["dtype"],
        "max_model_len": int(used["max_model_len"]),
        "enable_prefix_caching": True,
        "language_model_only": True,
        "generation_config": "vllm",
        "structured_outputs_config": {"backend": used["grammar_backend"]},
    }
    on_a_cpu = {"enforce_eager": True, "enable_chunked_prefill": False} if used["device"] == "cpu" else {}
    return settings | on_a_cpu | arguments.options


def run_plain(job, keys, requests):
    plain = Plain(job)
    usual = plain.debate(keys["team_sizes"], keys["rounds"], PEER_TOKENS) if keys["rounds"] > 1 else plain.samples(TEAM)
    return usual, plain.replay(requests)


def compare(name, arguments):
    longest = 1000 + arguments.max_tokens + (STUDIES[name]["rounds"] > 1) * TEAM * (PEER_TOKENS + 20)
    with tempfile.TemporaryDirectory() as folder, loaded_vllm(arguments.model, arguments.options, longest):
        ours = run_ours(Path(folder), arguments, STUDIES[name])
    usual, bare = in_a_process(run_plain, ours.job, STUDIES[name], ours.requests)
    others = {"the usual script": usual}
    if name == "round-1" and find_spec("lm_eval"):
        others["lm-evaluation-harness"] = in_a_process(lm_eval_repeats, ours.job, TEAM)
    items = len(ours.job.questions)
    # A few items rarely hold their share of those kept whole. Each that they lack is charged the usual script's time.
    seconds = ours.work.seconds + max(0, 1 / WHOLE_ONE_IN - ours.kept_whole / items) * usual.seconds
    yield f"A {name} study of {items} items of {arguments.task}, {ours.kept_whole} of them kept whole"
    yield f"  steinerscale: {ours.work}; {seconds:.1f} s with one item in {WHOLE_ONE_IN} whole"
    for label, work in others.items():
        yield f"  {label}: {work}. steinerscale is {work.seconds / seconds:.1f} times faster (target {TARGETS[name]})"
    yield f"  bare vLLM on our requests: {bare}. steinerscale has {bare.seconds / ours.work.seconds:.1%} (target 97%)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="Qwen/Qwen2.5-7B-Instruct", help="a Hub id or an absolute folder")
    parser.add_argument("--task", default="gsm8k", help="a built-in task")
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, default=1024)
    parser.add_argument("--study", choices=STUDIES, action="append", help="both by default")
    parser.add_argument("--options", type=yaml.safe_load, default={}, help="vLLM's options for every side, as YAML")
    arguments = parser.parse_args()
    silence_libraries()
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    for variable, value in (("HOST_IP", "127.0.0.1"), ("USE_FLASHINFER_SAMPLER", "0"), ("LOGGING_LEVEL", "ERROR")):
        os.environ.setdefault(f"VLLM_{variable}", value)
    try:
        lines = [line for name in arguments.study or STUDIES for line in compare(name, arguments)]
    except SteinerscaleError as error:
        sys.exit(f"error: {error}")
    if arguments.options.get("load_format") == "dummy":
        lines.append("SIMULATED: the weights are random, so replies do not end as a model's do.")
    print("\nvLLM works here, and its logs analyse.", *lines, sep="\n")


if __name__ == "__main__":
    main()
