"""How often the 95% intervals of a list task cover the truth.

    python scripts/benchmarks/bench_list_intervals.py [--studies 1000] [--items 52 500]

The population is a simulated log with teams of 1 and 10 and a round of debate. Each item has 3 to 12 scoring answers
with uneven points. As in bench_coverage.py, a study draws items from it, and the whole population is the truth.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bench_coverage import Recorder, measure, taken

import steinerscale
from steinerscale.analysis.cell.cell import read_cells
from steinerscale.analysis.cell.task import AnalyzedTask, Options
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.logs.reading import Log

POPULATION = 2000
METRICS = ("coverage", "ideal_coverage", "process_loss", "unmatched", "coverage_limit", "overlap", "coverage_gain")


def population_statistics(folder):
    random = np.random.default_rng(0)
    points = [random.geometric(0.08, random.integers(3, 13)) for _ in range(POPULATION)]
    references = ["; ".join(f"w{j} = {each}" for j, each in enumerate(item)) for item in points]
    pd.DataFrame({"question": range(POPULATION), "reference": references}).to_csv(folder / "lists.csv", index=False)
    study = {"tasks": [{"path": "lists.csv", "kind": "list"}], "models": ["a"], "engine": "simulated"}
    (folder / "study.yaml").write_text(json.dumps(study | {"team_sizes": [1, 10], "rounds": 2}))
    steinerscale.run(folder / "study.yaml", folder / "logs")
    log, recorder = Log(folder / "logs"), Recorder()
    (cell,) = read_cells(log, log.groups()[0], AnalyzedTask(log, "lists", Options(draws=100, max_n=10)))
    for name in ("scaling", "summary", "revision"):
        ANALYSES[name].add_cell(cell, recorder)
    return {key: each for key, each in recorder.statistics.items() if key[2] in METRICS}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--items", type=int, nargs="+", default=[52, 500])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        statistics = population_statistics(Path(folder))

    def on(sample, seed):
        return {key: taken(each, sample) for key, each in statistics.items()}

    rows = [(items, *row) for items in arguments.items for row in measure(on, POPULATION, items, arguments.studies)]
    frame = pd.DataFrame(rows, columns=["items", "where", "metric", "truth", "shown", "covered"])
    covered = (frame["covered"] / frame["shown"]).groupby([frame["items"], frame["metric"]])
    print(covered.agg(["count", "min", "max"]).round(3))


if __name__ == "__main__":
    main()
