"""Grading 1,640 HumanEval programs, beside OpenAI's `human-eval` on the same samples and cores.

    pip install --no-deps human-eval
    python scripts/benchmarks/bench_code.py [--repeats 3]

That package runs programs outside any sandbox, so no sample is a model's. Each problem has ten that differ, so that
none can be skipped as a duplicate: seven variants of the canonical solution, and three that return None. Our time
includes reading each reply and starting the sandboxes. Both must give the same verdict on every sample.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from steinerscale.regrading import grade_stored
from steinerscale.scoring.base import Case
from steinerscale.scoring.code import HiddenTests
from steinerscale.tasks import load_task
from steinerscale.tasks.spec import TaskSpec

VARIANTS, RIGHT = 10, 7
CORES = len(os.sched_getaffinity(0))


def bodies(item):
    for variant in range(VARIANTS):
        yield f"    variant = {variant}\n" + (item.metadata["solution"] if variant < RIGHT else "    return None\n")


def ours(samples):
    programs = ((item, grade_stored(item, body, "marked", "stop").answer) for item, body in samples)
    cases = [Case(item.without_reference, program, program, {}, item) for item, program in programs]
    scores = dict(HiddenTests().score(cases))
    return [scores[case].value == 1 for case in cases]


def theirs(samples, problems):
    """In a process of its own, since it forks twice for each sample, and this one is large."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.jsonl")
        path.write_text("".join(json.dumps({"task_id": item.id, "completion": body}) + "\n" for item, body in samples))
        # Its limit is on the clock, so a longer one than its default keeps a busy machine from failing samples.
        call = f"evaluate_functional_correctness({str(path)!r}, [1], {CORES}, 20.0, {str(problems)!r})"
        script = f"from human_eval.evaluation import evaluate_functional_correctness; {call}"
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
        return [json.loads(line)["passed"] for line in Path(f"{path}_results.jsonl").read_text().splitlines()]


def clocks():
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.perf_counter(), sum(used.ru_utime + used.ru_stime for used in usage)


def timed(name, grade, *arguments):
    before, verdicts, after = clocks(), grade(*arguments), clocks()
    wall, cpu = after[0] - before[0], after[1] - before[1]
    print(f"{name}: {wall:.1f} s, {cpu:.1f} CPU s, {sum(verdicts):,} of {len(verdicts):,} pass", flush=True)
    return verdicts, wall, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    task = load_task(TaskSpec(name="humaneval"))
    samples = [(item, body) for item in task.items for body in bodies(item)]
    ratios = []
    for _ in range(parser.parse_args().repeats):
        our_verdicts, our_wall, our_cpu = timed("steinerscale", ours, samples)
        their_verdicts, their_wall, their_cpu = timed("human-eval", theirs, samples, task.files[0])
        assert our_verdicts == their_verdicts
        ratios.append((their_wall / our_wall, their_cpu / our_cpu))
    wall, cpu = map(median, zip(*ratios, strict=True))
    print(f"On {CORES} cores, human-eval takes {wall:.1f} times as long, and {cpu:.1f} times the CPU.")


if __name__ == "__main__":
    main()
