"""How often the 95% intervals cover the truth, over many simulated studies.

    python scripts/benchmarks/bench_coverage.py [--studies 1000] [--items 30 500] [--out FILE]

Each population is a log of 20,000 simulated items, with two models, teams of 1, 2, 5 and 10, 3 repeats, and a round
of debate and of self-revision. The analysis's own code builds its statistics, and their values on the whole
population are the truth. A study draws items from the population and asks for the intervals.

Votes have an accuracy of 0.343, and estimates an RMS bias of 2.01 and a bias share of 0.87. Each result is the lowest
and the median coverage over 103 to 165 statistics, of those shown in at least a tenth of the studies. One figure has a
standard error of 0.7 points.

                                         30 items     500 items
    Votes, ICC 0.53                      94.2, 97.0   93.6, 95.0
    Votes, ICC 0.8                       94.6, 97.9   93.9, 95.1
    Votes, ICC 0.97                      95.1, 97.9   91.6, 95.6
    Estimates, normal biases, unclipped  94.4, 96.9   92.7, 95.0
    Estimates, t(3) biases, clipped      91.4, 96.5   93.0, 95.1

At 500 items, those under 93% are differences on which few items move. Those over 97% are cross-fitted figures and
shares of rare events. `prediction_overall` and the median and trimmed variants are not measured.
"""

import argparse
import math
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steinerscale import stats
from steinerscale.analysis.cell.cell import read_cells
from steinerscale.analysis.cell.replies import Stage
from steinerscale.analysis.cell.task import AnalyzedTask, Options
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.analysis.table_builder import TableBuilder
from steinerscale.analysis.tables.answer import add_token_costs
from steinerscale.analysis.task_ways import TaskWays
from steinerscale.logs.reading import Log
from steinerscale.stats.bootstrap import RunningMean
from steinerscale.stats.intervals import intervals

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from synthetic import Estimates, SyntheticLog, Votes

SIZES = (1, 2, 5, 10)
SKIPPED = ("_median", "_trimmed", "_crossfit", "correlation")


def populations(items):
    """By name: the kind of task, the clip, and two models."""
    for icc in (0.53, 0.8, 0.97):
        pair = [Votes.planted(items, 0.343, icc, unparsed=0.03, seed=seed) for seed in (1, 2)]
        yield f"votes, ICC {icc}", "number", 5.0, pair
    random = np.random.default_rng(3)
    noise = Estimates.planted(1).noise
    for name, clip, scale in [
        ("estimates, normal, unclipped", math.inf, 2.01),
        ("estimates, t(3), clipped", 5.0, 2.01 / np.sqrt(random.chisquare(3, items))),
    ]:
        biases = scale * random.multivariate_normal([0, 0], [[1, 0.63], [0.63, 1]], items).T
        yield name, "estimate", clip, [Estimates(bias, noise, unparsed=0.03) for bias in biases]


class Recorder(TableBuilder):
    """Stands in for the builder of the tables, and keeps the statistics of the smallest and largest teams."""

    def __init__(self):
        self.statistics = {}

    def add(self, table, cell, metrics, note=None, **keys):
        ends = keys.get("n") in (None, 10) or (keys["n"] == 1 and table.name in ("prediction", "team_differences"))
        if ends and keys.get("n_from", 1) <= 2 and table.name not in ("clipping", "health"):
            shown = [f"{key}={keys[key]}" for key in table.keys if key in keys and keys[key] and key != "spent"]
            for metric, figure in metrics.items():
                if isinstance(figure, stats.Statistic) and not metric.endswith(SKIPPED):
                    self.statistics[cell.team.label, " ".join([table.name, *shown]), metric] = figure

    def record(self, table, **values):
        pass


def build(kind, clip, pair, items):
    """The population's statistics, and a function that gives them on a sample of its items."""
    with tempfile.TemporaryDirectory() as folder:
        written = SyntheticLog(folder, items, kind=kind)
        written.study(pair[0], "A", sizes=SIZES, repeats=3, rounds=2, protocols=("debate", "self"), seed=4)
        written.study(pair[1], "B", sizes=SIZES, repeats=3, seed=5)
        log = Log(folder)
        task = AnalyzedTask(log, "task", Options(draws=100, clip=clip, max_n=10))
        cells = [cell for group in log.groups() for cell in read_cells(log, group, task)]
    recorder = Recorder()
    for name in ("scaling", "summary", "revision", "health", "prediction"):
        for cell in cells:
            ANALYSES[name].add_cell(cell, recorder)
    add_token_costs(TaskWays(cells), cells[0], recorder)
    ANALYSES["between_cells"].add_task(dict.fromkeys(cells), recorder)
    found = {}
    for (team, where, metric), statistic in recorder.statistics.items():
        averaged = where == "summary" or (where.startswith("gains") and "n_from=1" in where and "round=1" in where)
        repeated = where.startswith("cost") and metric == task.score
        constant = all(np.nanstd(column) == 0 for column in statistic.columns)
        if (team == "A" or averaged or where.startswith("team_")) and not (repeated or constant):
            found[team, where, metric] = statistic
    parts = [cell.pool.decompose(clip) for cell in cells]
    curve = [way.score for way in cells[0].observed[Stage("debate", 2)].ways.values()]
    alone = [cell.pooled.ways[1].score for cell in cells]

    def on(sample, seed):
        chosen = {key: taken(statistic, sample) for key, statistic in found.items()}
        # These depend on the number of items, or choose from them, so they are built again.
        options, members = ([taken(each, sample) for each in group] for group in (curve, alone))
        peak = stats.crossfit_best(options, seed)
        chosen["A", "revision_summary", "peak_crossfit"] = peak
        chosen["A", "revision_summary", "fall_crossfit"] = peak - options[-1]
        chosen["A", "mixes", "best_member"] = stats.crossfit_best(members, seed)
        if kind == "estimate":
            first, second = (stats.Decomposition(*(column[sample] for column in each)) for each in parts)
            for team, own in (("A", first), ("B", second)):
                chosen[team, "summary", "icc"] = icc = own.icc()
                chosen[team, "summary", "n_eff_limit"] = icc.through(np.reciprocal)
            for metric in ("correlation", "corrected_correlation"):
                corrected = metric != "correlation"
                chosen["A", "bias_correlation", metric] = stats.bias_correlation(first, second, corrected=corrected)
        return chosen

    return on


def taken(statistic, sample):
    informative = None if statistic.informative is None else statistic.informative[sample]
    return replace(statistic, columns=tuple(column[sample] for column in statistic.columns), informative=informative)


def study(statistics, bootstrap):
    """Each statistic's interval, and that of its mean over the two models where both have it."""
    resampled = dict(zip(statistics, bootstrap.resample(list(statistics.values())), strict=True))
    for team, where, metric in statistics:
        if team == "B" and ("A", where, metric) in statistics:
            total = RunningMean(resampled.pop((team, where, metric)).finished())
            total.add(resampled["A", where, metric].finished())
            resampled["", f"mean_{where}", metric] = total.result()
    return dict(zip(resampled, intervals(list(resampled.values()), bootstrap, 0.95), strict=True))


def measure(on, population, items, studies):
    random = np.random.default_rng(items)
    whole = {key: statistic.value for key, statistic in on(np.arange(population), 0).items()}
    truth = whole | {
        ("", f"mean_{where}", metric): (value + whole["A", where, metric]) / 2
        for (team, where, metric), value in whole.items()
        if team == "B" and ("A", where, metric) in whole
    }
    counts = defaultdict(lambda: np.zeros(2))
    for seed in range(studies):
        if seed % 50 == 0:
            bootstrap = stats.Bootstrap(items, seed=seed)
        for key, found in study(on(random.integers(population, size=items), seed), bootstrap).items():
            counts[key] += not math.isnan(found.low), found.low - 1e-12 <= truth[key] <= found.high + 1e-12
    return [(*key[1:], truth[key], *map(int, count)) for key, count in counts.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--items", type=int, nargs="+", default=[30, 500])
    parser.add_argument("--population", type=int, default=20_000)
    parser.add_argument("--out", type=Path, help="write every statistic's coverage to this CSV file")
    arguments = parser.parse_args()
    rows = []
    for name, kind, clip, pair in populations(arguments.population):
        on = build(kind, clip, pair, arguments.population)
        for items in arguments.items:
            rows += [(items, name, *row) for row in measure(on, arguments.population, items, arguments.studies)]
    frame = pd.DataFrame(rows, columns=["items", "population", "where", "metric", "truth", "shown", "covered"])
    frame["coverage"] = frame["covered"] / frame["shown"]
    frame["missed"] = (frame["shown"] - frame["covered"]) / arguments.studies
    if arguments.out:
        frame.to_csv(arguments.out, index=False)
    # Coverage cannot be measured for an interval that is hardly ever shown.
    measured = frame[frame["shown"] >= arguments.studies / 10]
    print(measured.groupby(["items", "population"])["coverage"].agg(["count", "min", "median", "max"]).round(3))
    print("\nThe largest share of studies in which one statistic showed an interval that missed:")
    print(frame.groupby("items")["missed"].max().to_string())
    lowest, highest = np.where(measured["items"] >= 500, [[0.93], [0.97]], [[0.9], [1]])
    outside = measured[(measured["coverage"] < lowest) | (measured["coverage"] > highest)]
    print(f"\n{len(outside)} of {len(measured)} are outside the target (93-97% at 500 items, else at least 90%):")
    print(outside.drop(columns=["covered", "missed"]).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
