"""How often the 95% intervals of teams against pools cover the truth, where teams hardly ever miss.

    python scripts/benchmarks/bench_rare_misses.py [--studies 1000] [--items 30 100 300 1000]

Teams as they were run may be right on every item of a sample, while a pooled or predicted score varies smoothly. Each
population has 20,000 items, two models and their mix, with teams of 1, 3 and 6 that debate once, and a third model with
only 5 replies to each item. The analysis's own code builds its statistics, and their values on the whole population are
the truth. `plain` is the interval of an ordinary paired difference, and `shown` is the one in the tables.

With `--studies 500`, one result has a standard error of a point. The lowest coverage of any statistic, at any number
of items, was:

    table             plain   shown
    cost, equal_cost  49.6%   93.0%
    equal_cost_teams  27.8%   93.0%
    mixes             27.6%   93.4%
    prediction         2.8%   93.0%
    synthetic_mixes   77.8%   93.6%
    team_differences  17.4%   92.8%
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from steinerscale import analyze, stats
from steinerscale.analysis.table_builder import TableBuilder

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from synthetic import SyntheticLog, Votes, team

POPULATION = 20_000
PRICE = {"input": 1, "output": 1}
ACCURACY_AND_ICC = [(0.8, 0.1), (0.8, 0.01), (0.9, 0.01), (0.98, 0.01)]


def differences(accuracy, icc):
    """Each statistic that is a `team_difference`, with the name of its table."""
    found = []

    def add(builder, table, cell, metrics, note=None, **keys):
        found.extend(
            (table.name, value) for value in metrics.values() if getattr(value, "scale", "") == "team_difference"
        )

    with tempfile.TemporaryDirectory() as folder, patch.object(TableBuilder, "add", add):
        log, votes = SyntheticLog(folder, POPULATION), Votes.planted(POPULATION, accuracy, icc)
        for seed, model in enumerate("ab"):
            log.study(votes, model, sizes=(1, 3, 6), rounds=2, seed=seed)
            log.study(votes, model, sizes=(21,), seed=seed + 2)
        log.study(votes, "shallow", sizes=(5,), seed=5)
        log.study([votes, votes], team("mix", ["a", "b"]), sizes=(4,), seed=4)
        analyze(folder, draws=100, mix_sizes=[], prices=dict.fromkeys(["a", "b", "shallow"], PRICE))
    return found


def coverage(statistics, items, studies):
    """For each statistic, the share of the studies in which its interval held the truth."""
    random, bootstrap = np.random.default_rng(items), stats.Bootstrap(items, 1000)
    truths, held = np.array([statistic.value for statistic in statistics]), np.zeros(len(statistics))
    for _ in range(studies):
        sample = random.integers(POPULATION, size=items)
        drawn = [replace(statistic, columns=(statistic.columns[0][sample],)) for statistic in statistics]
        low, high = np.array([(found.low, found.high) for found in stats.estimate(drawn, bootstrap)]).T
        held += (low <= truths) & (truths <= high)
    return held / studies


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--items", type=int, nargs="+", default=[30, 100, 300, 1000])
    arguments, parts = parser.parse_args(), []
    for accuracy, icc in ACCURACY_AND_ICC:
        tables, shown = zip(*differences(accuracy, icc), strict=True)
        plain = [replace(statistic, scale="share_difference") for statistic in shown]
        for items in arguments.items:
            held = {
                "plain": coverage(plain, items, arguments.studies),
                "shown": coverage(shown, items, arguments.studies),
            }
            parts.append(pd.DataFrame({"table": tables, "items": items, **held}))
    print(pd.concat(parts).groupby(["table", "items"]).agg(["min", "median"]).round(3).to_string())


if __name__ == "__main__":
    main()
