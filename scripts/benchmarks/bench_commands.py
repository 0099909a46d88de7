"""The time and memory of every command and public function, on simulated logs.

    python scripts/benchmarks/bench_commands.py [--logs NAME ...] [--only STEP ...] [--against CHECKOUT] [--repeats 3]

Each step is a process of its own, start-up and children included, and each figure is the median of the repeats.
With --against, the two checkouts take turns, each on a log that it wrote, and a ratio is ours over the other's.
A step that the other lacks or fails has no ratio. A peak is that of the largest process.

small, large            3,000 and 30,000 replies of 16 tokens: one or two models, on votes and on estimates
small-long, large-long  the same with 30,000 and 2,000 tokens
many-models             24 models on one task of 40 items (only if named)
paper-cell              one model on one task at the paper's size, 1.4 million replies (only if named)
paper-grid              13 models on 6 tasks of 20 items, for the largest report (only if named)

It exits with status 1 if it misses one of `targets`, or with --halved, if a step takes over half of the other's wall
time. So this checks, on 30,000 replies and with 24 models, that `analyze` is twice as fast as in 0.2.0's checkout:

    python scripts/benchmarks/bench_commands.py --logs large many-models --only analyze --against CHECKOUT --halved

Two more targets are read from two rows:
- On paper-grid, `analyze` takes at most 30 CPU-seconds more than `analyze()`.
- On paper-cell, the peak of `run` is within 20% of that with `--items 132`.
"""

import argparse
import compileall
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PAPER_SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30)
ROUNDS = 3


class Shape(NamedTuple):
    items: int
    reply_tokens: int = 16
    kinds: tuple[str, ...] = ("number", "estimate")
    """A task for each."""
    models: int = 2
    sizes: tuple[int, ...] = (1, 3, 6, 15)
    repeats: int = 1

    @property
    def rows(self) -> int:
        return self.items * len(self.kinds) * self.models * sum(self.sizes) * self.repeats * ROUNDS


USUAL_LOGS = {
    "small": Shape(20, models=1),  # A forecast takes at least 20 items.
    "small-long": Shape(20, 30_000, models=1),
    "large": Shape(100),
    "large-long": Shape(100, 2_000),
}
LOGS = USUAL_LOGS | {
    "many-models": Shape(40, kinds=("number",), models=24, sizes=(1, 3, 5)),
    "paper-cell": Shape(1319, kinds=("number",), models=1, sizes=PAPER_SIZES, repeats=3),
    "paper-grid": Shape(20, kinds=("number",) * 5 + ("estimate",), models=13, sizes=PAPER_SIZES),
}

VERIFIER, GRADER = '{"function":"check.py:score"}', '{"function":"check.py:credit"}'
CHECK = """
def score(question, reply):
    return int(reply.split("reply ")[1][:4], 16)

def credit(item, reply):
    return f"FINAL: {item.reference}" in reply
"""

# `logs` is the finished log, and `copy` a fresh copy of it. What comes before a `&&` is not timed.
COMMANDS = {
    "help": "--help",
    "plan": "plan study.yaml --out new",
    "fetch": "fetch study.yaml --out new",
    "submit": "submit study.yaml --out new --dry-run",
    "run": "run study.yaml --out new",
    "run:finished": "run study.yaml --out copy",
    "run:another-round": f"run study.yaml --out copy --set rounds={ROUNDS + 1}",
    "run:new-references": "run corrected/study.yaml --out copy",
    "status": "status logs",
    "show": "show logs --prompts",
    "analyze": "analyze logs --out new",
    "analyze:tables-only": "analyze logs --out new --tables-only",
    "compare": "compare logs --baseline-round 1",
    "forecast": "forecast logs --out new",
    "import": "import replies.jsonl --kind number --out new",
    "regrade": "regrade copy",
    "score": f"score copy --verifier {VERIFIER}",
    "score:grader": f"score copy --task task0 --grader {GRADER}",
    "score:finished": f"score copy --verifier {VERIFIER} && score copy --verifier {VERIFIER}",
    "analyze:scored": f"score copy --verifier {VERIFIER} && analyze copy --out new",
    "hide": "hide copy --run last",
    "unhide": "hide copy --task task0 && unhide copy --task task0",
}
FUNCTIONS = {
    "plan()": "s.plan('study.yaml', 'new')",
    "run()": "s.run('study.yaml', 'new')",
    "score()": f"s.score('copy', verifiers='{VERIFIER}')",
    "read_logs()": "s.read_logs('logs')",
    "analyze()": "s.analyze('logs')",
    "figures()": "s.figures(s.analyze('logs'))",
    "report()": "s.report('logs', 'new')",
    "compare()": "s.compare('logs', baseline={'round': 1})",
    "forecast()": "s.forecast('logs')",
    "import_file()": "s.import_file('replies.jsonl', 'number', 'new')",
    "grade()": "import json\nfor line in open('replies.jsonl'): s.grade('number', json.loads(line)['response'], '1')",
}
STEPS = {name: [["-m", "steinerscale", *each.split()] for each in text.split("&&")] for name, text in COMMANDS.items()}
STEPS |= {name: [["-c", f"import steinerscale as s\n{code}"]] for name, code in FUNCTIONS.items()}


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    page_mb: float
    """The size of report.html, if the step wrote it."""


def targets(log: str, shape: Shape, step: str) -> dict[str, float]:
    """The most that each field of a step's cost may be."""
    most = {
        ("large", "help"): {"wall": 0.3},
        ("paper-cell", "run"): {"cpu": shape.rows / 5000},
        ("paper-cell", "run:finished"): {"wall": 10},
        ("paper-grid", "analyze"): {"page_mb": 15},
    }.get((log, step), {})
    # `read_logs` returns every reply, so it has to hold them.
    return most | ({"peak_mb": 500} if log.endswith("-long") and step != "read_logs()" else {})


def write_inputs(folder: Path, shape: Shape) -> None:
    """A study with questions of GSM8K's length, the same with other references, and replies to import."""
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 7))) for _ in range(2000)]
    study = {
        "tasks": [{"path": f"task{task}.jsonl", "kind": kind} for task, kind in enumerate(shape.kinds)],
        "models": [f"planted/Model-{model}-7B-Instruct" for model in range(shape.models)],
        "team_sizes": shape.sizes,
        "rounds": ROUNDS,
        "repeats": shape.repeats,
        "max_tokens": max(2 * shape.reply_tokens, 256),
        "engine": {"name": "simulated", "options": {"reply_tokens": shape.reply_tokens}},
    }
    questions = {
        each["path"]: [" ".join(draw.choices(words, k=42)) for _ in range(shape.items)] for each in study["tasks"]
    }
    for place, first in ((folder, 100), (folder / "corrected", 101)):
        place.mkdir(parents=True)
        (place / "study.yaml").write_text(json.dumps(study))
        (place / "check.py").write_text(CHECK)
        for name, texts in questions.items():
            rows = ({"id": f"q{i}", "question": f"{text}?", "reference": first + i} for i, text in enumerate(texts))
            (place / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    # Random words compress about as badly as a model's, which the simulated engine's replies do not.
    lines = [" ".join(draw.choices(words, k=12)) + ".\n" for _ in range(20_000)]
    with (folder / "replies.jsonl").open("w") as file:
        for number in range(shape.rows):
            text = "".join(draw.choices(lines, k=shape.reply_tokens // 16)) + f"FINAL: {draw.randint(1, 3)}"
            file.write(json.dumps({"item": f"q{number % shape.items}", "reference": 1, "response": text}) + "\n")


class Checkout:
    """A compiled copy of a checkout's source, as an installation has, with its own inputs and log."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.source, self.folder = folder / "src", folder / "work"
        shutil.copytree(root / "src", self.source)
        compileall.compile_dir(self.source, quiet=1)

    def prepare(self, shape: Shape, writer: "Checkout | None" = None) -> None:
        """Write the inputs and the log, or take those of `writer`."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if writer:
            shutil.copytree(writer.folder, self.folder)
        else:
            write_inputs(self.folder, shape)
            self._call(["-m", "steinerscale", "run", "study.yaml", "--out", "logs"])

    def measure(self, step: str) -> Cost:
        for name in ("new", "copy"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        if any("copy" in word for word in STEPS[step][0]):
            shutil.copytree(self.folder / "logs", self.folder / "copy")
        return [self._call(arguments) for arguments in STEPS[step]][-1]

    def _call(self, arguments: list[str]) -> Cost:
        # Without GPUs in sight, one process generates, and its peak is the job's.
        env = os.environ | {"PYTHONPATH": str(self.source), "CUDA_VISIBLE_DEVICES": ""}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        command, start = [sys.executable, *arguments], time.perf_counter()
        with subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as p:
            output = p.stdout.read()
            _, status, usage = os.wait4(p.pid, 0)
        wall, page = time.perf_counter() - start, self.folder / "new/report.html"
        if status:
            raise ChildProcessError(f"{' '.join(arguments)} failed:\n{output[-2000:].decode(errors='replace')}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Cost(wall, usage.ru_utime + usage.ru_stime, peak, page.stat().st_size / 1e6 if page.exists() else 0)


def median_costs(checkouts: list[Checkout], step: str, repeats: int) -> list[Cost]:
    """Ours, and then the other's if it can take the step."""
    costs: dict[Checkout, list[Cost]] = {each: [] for each in checkouts}
    for _ in range(repeats):
        for each in list(costs):
            try:
                costs[each].append(each.measure(step))
            except ChildProcessError:
                if each is checkouts[0]:
                    raise
                del costs[each]
    return [Cost(*map(statistics.median, zip(*found, strict=True))) for found in costs.values()]


def row(step: str, costs: list[Cost]) -> str:
    text = f"{step:<20}" + "".join(f"{each.wall:>9.2f}{each.cpu:>8.2f}{each.peak_mb:>9,.0f}" for each in costs)
    ours, *others = costs
    text += "".join(f"{ours.wall / other.wall:>12.2f}{ours.cpu / other.cpu:>11.2f}" for other in others)
    return text + (f"  report.html: {ours.page_mb:.1f} MB" if ours.page_mb else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(USUAL_LOGS))
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--items", type=int, help="items per task, in place of each log's own number")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout to time beside this one")
    parser.add_argument("--its-logs", action="store_true", help="both read the logs that the other checkout wrote")
    parser.add_argument("--halved", action="store_true", help="each step must take at most half the other's wall time")
    options = parser.parse_args()
    if (options.its_logs or options.halved) and not options.against:
        parser.error("--its-logs and --halved need --against")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Simulated engine, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        roots = filter(None, [Path(__file__).parents[2], options.against])
        checkouts = [Checkout(root, Path(folder, str(number))) for number, root in enumerate(roots)]
        for log in options.logs:
            shape = LOGS[log]._replace(items=options.items or LOGS[log].items)
            checkouts[-1].prepare(shape)
            if options.against:
                checkouts[0].prepare(shape, checkouts[-1] if options.its_logs else None)
            print(f"\n{log}: {shape.rows:,} replies of {shape.reply_tokens:,} tokens")
            other = "  other s   CPU s  peak MB  wall ratio  CPU ratio" if options.against else ""
            print(f"{'':<20}   wall s   CPU s  peak MB{other}")
            for step in options.only:
                costs = median_costs(checkouts, step, options.repeats)
                print(row(step, costs))
                for field, most in targets(log, shape, step).items():
                    if (found := getattr(costs[0], field)) > most:
                        missed.append(f"Missed: {step} on {log} has {field} {found:.2f}, and the target is {most:g}")
                if options.halved and costs[1:] and (ratio := costs[0].wall / costs[1].wall) > 0.5:
                    missed.append(f"Missed: {step} on {log} has a wall ratio of {ratio:.2f}, and the target is 0.5")
    print("", *missed, sep="\n")
    return bool(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ChildProcessError as error:
        sys.exit(str(error))
