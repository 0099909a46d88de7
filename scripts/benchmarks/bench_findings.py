"""How often each finding's rule, and the choice of a mix, is right on SIMULATED logs whose truth is planted.

    python scripts/benchmarks/bench_findings.py [--studies 40] [--items 500] [--findings 5 6 mix] [--true-only]

Each study is a fresh log that goes through the analysis itself. A false claim is planted at or just past the edge of
its band, where a wrong "agrees" is likeliest.

Results of 40 studies of 500 items, so a rate near 5% has a standard error of 3 points:

    True claims agreed in every study, except 5 (90%), 6 (0%), 8 (70%), 12 (85%) and 15 (68%). Only 15 ever differed.
    False claims never agreed, except 3 (8%), 4, 5 and 9 (2%), 7 and 12 (5%) and 15 (5 to 8%).
    With `--findings mix --studies 25`, no mix was named among four copies of one model. Nor was one where the models
    had their own chances on a fifth of the items, so that mixes do gain: 500 items are too few to show that.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import betaincinv

from steinerscale import analyze
from steinerscale.analysis.cell import cell
from steinerscale.analysis.interfaces import ANALYSES

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from synthetic import SyntheticLog, condition, team

SIZES = (1, 2, 5, 30)
DEBATE = ("debate", 2)


def chances(quantiles, accuracy=0.343, icc=0.8):
    return betaincinv(accuracy * (1 / icc - 1), (1 - accuracy) * (1 / icc - 1), quantiles)


def votes(rng, chance, size, scattered=False, repeats=1):
    """(items, repeats, size) answers, of which 0 is right. The wrong ones are all alike, or scattered."""
    shape = len(chance), repeats, size
    return np.where(rng.random(shape) < chance[:, None, None], 0, rng.geometric(0.4, shape) if scattered else 1)


def estimates(rng, bias, size, noise=0.775):
    """(items, size) errors. With an RMS bias of 2, the default noise gives the paper's bias share of 87%."""
    return rng.normal(bias[:, None], noise, (len(bias), size))


def voting(root, rng, items, icc=0.8, scattered=False, sizes=SIZES, repeats=3, small_teams_lead=0.0):
    log, chance = SyntheticLog(root, items), chances(rng.random(items), icc=icc)
    easier = np.where(rng.random(items) < small_teams_lead / (1 - 0.343), 1, chance)
    log.write([log.table(votes(rng, chance if size == 30 else easier, size, scattered, repeats)) for size in sizes])


def revising(root, rng, items, gains):
    """One agent and every vote are right half the time. Three members in ten answer afresh in round 2, and enough
    teams find the answer together to make each size's gain. Round 3 changes nothing."""
    log, chance, tables = SyntheticLog(root, items), chances(rng.random(items), 0.5), []
    for size, gain in gains.items():
        first, afresh = (votes(rng, chance, size, repeats=3) for _ in range(2))
        second = np.where(rng.random(first.shape) < 0.3, afresh, first) * (rng.random((items, 3, 1)) >= 2 * gain)
        tables += [log.table(first), log.table(second, stage=DEBATE), log.table(second, stage=("debate", 3))]
    log.write(tables)


def heating_votes(root, rng, items, hot_icc, hot_accuracy=0.343):
    log, quantiles = SyntheticLog(root, items), rng.random(items)
    log.add(votes(rng, chances(quantiles, icc=0.85), 30), under=condition(temperature=0.2))
    log.add(votes(rng, chances(quantiles, hot_accuracy, hot_icc), 30), under=condition(temperature=1.0))


def averaging(root, rng, items, rms_bias=2.0, noise=0.775, small_teams_scale=1.0, revised_scale=1.0):
    log, bias, tables = SyntheticLog(root, items, kind="estimate"), rng.normal(0, rms_bias, items), []
    for size in SIZES:
        first, afresh = (estimates(rng, bias, size, noise) * (small_teams_scale if size < 30 else 1) for _ in range(2))
        second = revised_scale * np.where(rng.random(first.shape) < 0.3, afresh, first)
        tables += [log.table(first), log.table(second, stage=DEBATE)]
    log.write(tables)


def heating_estimates(root, rng, items, spread):
    log, bias = SyntheticLog(root, items, kind="estimate"), rng.normal(0, 2, items)
    for temperature, noise in ((0.2, 0.5), (1.0, 0.5 * spread)):
        log.add(estimates(rng, bias, 30, noise), under=condition(temperature=temperature))


def three_models(root, rng, items, correlation):
    """Equally good at estimating, with biases so correlated. At voting they are right 30, 40 and 50% of the time."""
    fermi, log = SyntheticLog(root, items, "fermi", "estimate"), SyntheticLog(root, items)
    shared, quantiles = rng.normal(0, 2, items), rng.random(items)
    for model, accuracy in zip("abc", (0.3, 0.4, 0.5), strict=True):
        bias = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(0, 2, items)
        fermi.add(estimates(rng, bias, 3), model)
        log.add(votes(rng, chances(quantiles, accuracy), 3), model)


def prompting(root, rng, items, scaffold=1.0, logcalc=1.4):
    """Each prompt scales the errors. The adapter changes nothing, and programs nearly halve them."""
    log, bias, teams = SyntheticLog(root, items, kind="estimate"), rng.normal(0, 2, items), []
    for label, adapter in (("base", None), ("tuned", "lora")):
        teams.append(team(label, source={"id": "base", "adapter": adapter}))
    log.add(estimates(rng, bias, 5), teams[1])
    for prompt, scale in (("answer_first", 1), ("scaffold", scaffold), ("logcalc", logcalc), ("pot", 0.55)):
        log.add(scale * estimates(rng, bias, 5), teams[0], condition(prompt))


PEAK = {1: 0.02, 2: 0.04, 5: 0.0475, 30: 0.04}
# What is planted, the findings that are true of it, those that are false, and the log.
WORLDS = [
    ("ICC 0.8, one wrong answer", (1, 2, 3, 4), (), voting),
    ("ICC 0.97", (), (1,), partial(voting, icc=0.97)),
    ("ICC 0.84, scattered wrong answers", (), (2,), partial(voting, icc=0.84, scattered=True)),
    ("The same in teams of 5 alone", (), (2,), partial(voting, icc=0.84, scattered=True, sizes=(5,), repeats=1)),
    ("Smaller teams 3 points better", (), (3,), partial(voting, small_teams_lead=0.03)),
    ("ICC 0.5", (), (4,), partial(voting, icc=0.5)),
    ("Gains of 4 points, 4.75 at N = 5", (5, 6), (), partial(revising, gains=PEAK)),
    ("Only a team of one gains", (), (5, 6), partial(revising, gains={1: 0.1, 2: 0, 5: 0, 30: 0})),
    ("Gains rise by 3 points to N = 30", (), (5, 6), partial(revising, gains={1: 0.02, 2: 0.02, 5: 0.03, 30: 0.05})),
    ("Every size gains 4 points", (), (6,), partial(revising, gains=dict.fromkeys(SIZES, 0.04))),
    ("Heat lowers the ICC to 0.7", (7,), (), partial(heating_votes, hot_icc=0.7)),
    ("Heat changes nothing", (), (7,), partial(heating_votes, hot_icc=0.85)),
    ("Bias share 87%", (8, 9, 10, 11), (), averaging),
    ("Bias share 73%", (), (8,), partial(averaging, noise=1.22)),
    ("Bias share 50%", (), (9,), partial(averaging, rms_bias=1, noise=1)),
    ("No bias", (), (9,), partial(averaging, rms_bias=0)),
    ("Smaller teams' errors 7% larger", (), (10,), partial(averaging, small_teams_scale=1.07)),
    ("Revision cuts errors by 8%", (), (11,), partial(averaging, revised_scale=0.92)),
    ("Heat spreads estimates by half", (12,), (), partial(heating_estimates, spread=1.5)),
    ("Heat changes nothing", (), (12,), partial(heating_estimates, spread=1)),
    ("Biases correlate at 0.63", (13, 14), (), partial(three_models, correlation=0.63)),
    ("Biases correlate at 0.3", (), (13,), partial(three_models, correlation=0.3)),
    ("Equal biases", (), (14,), partial(three_models, correlation=1)),
    ("Only pot helps, and logcalc harms", (15,), (), prompting),
    ("scaffold cuts errors by 13%", (), (15,), partial(prompting, scaffold=0.87)),
    ("logcalc changes nothing", (), (15,), partial(prompting, logcalc=1)),
]


def tables_of(root, *left_out):
    """Without the tables and the pooled sizes that no finding reads, which take much of the time."""
    with ExitStack() as patches:
        for name in ("forecast", "selectors", "early_stopping", "debate_stopping", *left_out):
            patches.enter_context(patch.object(ANALYSES[name], "task_types", ()))
        patches.enter_context(patch.object(cell, "curve_sizes", lambda top, _: sorted({1, 2, 3, top})))
        return analyze(root, draws=500, mix_sizes=[3])


def print_findings(wanted, studies, items, true_only):
    verdicts, needed = defaultdict(Counter), defaultdict(list)
    for index, (name, true, false, write) in enumerate(WORLDS):
        numbers = [number for number in (true if true_only else true + false) if str(number) in wanted]
        for seed in range(studies if numbers else 0):
            with tempfile.TemporaryDirectory() as root:
                write(root, np.random.default_rng([index, seed]), items)
                judged = tables_of(root, "mix_choice").verdicts
            for number in numbers:
                key, finding = (number, number in false, name), judged[number - 1]
                verdicts[key][finding.dry_run or "inconclusive"] += 1
                needed[key] += filter(None, (each.decision.items_needed for each in finding.evidence))
    print("| # | Claim | Planted | Agrees | Undecided | Differs | Items asked for |\n|---|---|---|---|---|---|---|")
    for key in sorted(verdicts, key=lambda key: key[:2]):
        shares = " | ".join(f"{verdicts[key][each] / studies:.0%}" for each in ("agrees", "inconclusive", "differs"))
        asked = f"{np.median(needed[key]):,.0f}" if needed[key] and not key[1] else ""
        print(f"| {key[0]} | {'false' if key[1] else 'true'} | {key[2]} | {shares} | {asked} |")


def print_mix_choice(studies, items):
    print("\n| Four equally good models | `gain` excludes 0 | A mix is named |\n|---|---|---|")
    for name, own in (
        ("Copies of one: no mix gains", 0),
        ("Each has its own chances on a fifth of the items: mixes gain", 0.2),
    ):
        found = []
        for seed in range(studies):
            with tempfile.TemporaryDirectory() as root:
                rng, log = np.random.default_rng(seed), SyntheticLog(root, items)
                shared = rng.random(items)
                for model in "abcd":
                    quantiles = np.where(rng.random(items) < own, rng.random(items), shared)
                    log.add(votes(rng, chances(quantiles, 0.7, 0.5), 5, scattered=True), model)
                gain = tables_of(root)["mix_choice"].set_index("metric").loc["gain"]
            found.append([not gain.low <= 0 <= gain.high, "+" in gain.members])
        print("| {} | {:.0%} | {:.0%} |".format(name, *np.mean(found, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--findings", nargs="+", default=[*map(str, range(1, 16)), "mix"])
    parser.add_argument("--true-only", action="store_true", help="skip the false claims")
    options, started = parser.parse_args(), time.process_time()
    if options.findings != ["mix"]:
        print_findings(options.findings, options.studies, options.items, options.true_only)
    if "mix" in options.findings:
        print_mix_choice(options.studies, options.items)
    print(f"\n{time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    main()
