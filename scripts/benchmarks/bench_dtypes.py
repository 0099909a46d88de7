"""Whether bfloat16 on a CPU gives float32's answers, and what it saves.

Usage: python scripts/benchmarks/bench_dtypes.py FOLDER [--study scripts/benchmarks/dtypes.yaml]

It runs the study on the transformers engine in each dtype, with the same seeds. FOLDER keeps both logs, and a second
call only compares them. CPU time includes start-up.

Rounding flips a draw where two tokens nearly tie, so some answers must differ. The yardstick is how often two float32
replies with different seeds agree. What matters is that the flips favour no side: the differences in accuracy, in
pass@N and in the log-probability of an answer that both gave are by item, with 95% t intervals.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

from scipy import stats

from steinerscale import read_logs

KEY = ["item", "team_size", "repeat", "round", "agent"]


def replies(study, log, dtype):
    if not log.exists():
        settings = ["--set", f"engine={{name: transformers, options: {{dtype: {dtype}}}}}", "--set", "logprobs=true"]
        before = children_seconds()
        subprocess.run([sys.executable, "-m", "steinerscale", "run", study, "--out", log, *settings], check=True)
        print(f"{dtype}: {children_seconds() - before:.0f} CPU-seconds")
    frame = read_logs(log).set_index(KEY).sort_index()
    return frame.assign(answer=frame["answer"].astype(str), correct=frame["correct"].astype(float))


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def agreement_of_two_seeds(answers):
    counts = answers.value_counts()
    return (counts * (counts - 1)).sum() / (len(answers) * (len(answers) - 1))


def interval(differences):
    mean = differences.mean()
    margin = stats.t.ppf(0.975, len(differences) - 1) * differences.sem()
    return f"{mean:+.3f} [{mean - margin:+.3f}, {mean + margin:+.3f}]"


def by_item(values):
    return values.groupby("item", observed=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--study", default="scripts/benchmarks/dtypes.yaml")
    arguments = parser.parse_args()
    exact, half = (replies(arguments.study, arguments.folder / dtype, dtype) for dtype in ("float32", "bfloat16"))
    assert exact["seed"].equals(half["seed"])
    same = exact["answer"] == half["answer"]
    print(f"{len(same):,} replies. The same answer under the same seed: {same.mean():.1%}")
    print(f"In float32 under two seeds: {by_item(exact['answer']).apply(agreement_of_two_seeds).mean():.1%}")
    print(f"Accuracy in float32: {exact['correct'].mean():.3f}. bfloat16 minus float32:")
    print(f"  accuracy {interval(by_item(half['correct'] - exact['correct']).mean())}")
    print(f"  pass@N {interval(by_item(half['correct']).max() - by_item(exact['correct']).max())}")
    print(f"  log-probability {interval(by_item((half['logprob'] - exact['logprob'])[same]).mean())}")


if __name__ == "__main__":
    main()
