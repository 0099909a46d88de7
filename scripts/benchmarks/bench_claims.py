"""How often the table `answer` holds a verdict that the truth contradicts, on SIMULATED studies whose truth is exact.

    python scripts/benchmarks/bench_claims.py [--studies 400] [--first-seed 0] [--show]

Each study has three models, their mix, a debate, its `self` control and a judge, at several sizes, on 30 to 1,000
items. A third are estimates, and half have prices. Items are drawn from a few kinds, so that the true score of any
team follows by enumeration or from the normal distribution, and no code of the product computes it.

Half of the studies have no effect at all: no team beats one agent, and no model, protocol or judge beats another. In
the others the models differ, and teams gain or lose. There each protocol and size is planted to equal the vote of its
cost exactly, which is where a false verdict is likeliest, or to miss it by 3 or 12 points either way.

Verdict | It is false if
---|---
better | The way does not truly beat its baseline, each member of its mix, or each rival's vote of its own cost
worse | It does not truly lose to its baseline
suffices | That size or a larger one falls short of the largest by over a point, or by 1% of the error
rising | That size does not
A cap | The named cause is not the greater; `both` has one under a point; `none` leaves over a point

Power is the share of the claims with a large true effect that got the verdict which says so. A large effect is
10 points, or 4 for `rising`, and `suffices` is called for where half of the team is within a quarter of a point.

The 400 studies take about seven CPU-minutes, and docs/reference/measurements.md has their results. The rules were
developed on the 300 seeds from 1,000.
"""

import argparse
import math
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, xlogy

import steinerscale
from steinerscale.analysis.interfaces import ANALYSES

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from synthetic import SyntheticLog, team

MODELS, MIX, KINDS = ("a", "b", "c"), "mix", 12
ITEM_COUNTS = (30, 100, 300, 1000)
SIZES = ((3, 6, 12), (2, 3, 5, 20), (3, 6))
PRICES = {"a": 1, "b": 1, "c": 3}
VOTERS_PER_MEMBER = {"debate": 3, "self": 2, "judge": 2}
"""What a protocol costs, in round-1 replies for each member of its team."""
TOKENS = {"prompt_tokens": 100, "output_tokens": 50}
POINT, LARGE, TIE = 0.01, 0.1, 1e-9


class Votes:
    """By model and kind of item, the chances of the right answer and of two wrong ones."""

    kind, right, wrong = "number", 0, 1

    def __init__(self, random, effects):
        if effects:
            lead = random.choice([0, 1, 3])
            shared = random.dirichlet(np.array([0.4 + lead, 0.4, 0.2]) * random.choice([0.3, 1, 4]), KINDS)
            own = random.dirichlet([0.6, 0.4, 0.2], (len(MODELS), KINDS))
            self.chances = np.where(random.random((len(MODELS), KINDS, 1)) < random.choice([0, 0.3]), own, shared)
        else:
            # On each of these a vote of any size scores as one agent does, or a mirror image makes up for it.
            flat = np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [1 / 3] * 3, [0.7, 0.3, 0]])
            half = flat[random.choice(len(flat), KINDS // 2, p=random.dirichlet([2, 1, 0.5, 0.5, 0.5]))]
            mirrored = np.where(half[:, :1] == 0.7, half[:, [1, 0, 2]], half)
            self.chances = np.stack([np.vstack([half, mirrored])] * len(MODELS))

    def draw(self, random, kinds, seats):
        chances = self.chances[[MODELS.index(seat) for seat in seats]][:, kinds].transpose(1, 0, 2)
        answers = (random.random((len(kinds), len(seats), 1)) > chances.cumsum(axis=2)[..., :2]).sum(axis=2)
        # Each item has wrong answers of its own, as free answers do.
        return np.where(answers == 0, 0, answers + 2 * np.arange(len(kinds))[:, None])

    def truth(self, seats):
        chances = self.chances[[MODELS.index(seat) for seat in seats]]
        if len(set(seats)) == 1:
            counts = splits(len(seats))
            ways = gammaln(len(seats) + 1) - gammaln(counts + 1).sum(axis=1)
            likelihood = np.exp(ways + xlogy(counts, chances[0][:, None]).sum(axis=2))
        else:
            answers = np.array(list(product(range(3), repeat=len(seats))))
            counts = (answers[..., None] == np.arange(3)).sum(axis=1)
            likelihood = np.prod([chances[seat][:, answers[:, seat]] for seat in range(len(seats))], axis=0)
        leading = counts == counts.max(axis=1, keepdims=True)
        score = (likelihood @ (leading[:, 0] / leading.sum(axis=1))).mean()
        return {"score": score, "pass": 1 - (1 - chances[..., 0]).prod(axis=0).mean()}


@cache
def splits(size):
    """Every way in which so many votes can fall on three answers."""
    return np.array([(i, j, size - i - j) for i in range(size + 1) for j in range(size + 1 - i)])


class Estimates:
    """By model and kind of item, a bias in orders of magnitude. The noise around it is normal."""

    kind, right, wrong = "estimate", 0.0, 3.0

    def __init__(self, random, effects):
        if effects:
            scale, self.noise = random.choice([0.1, 0.25, 1.2]), random.choice([0.4, 0.9])
            own = random.normal(0, scale * random.choice([0, 0.5]), (len(MODELS), KINDS))
            self.biases = (random.normal(0, scale, KINDS) + own).clip(-2.5, 2.5)
        else:
            # An item on the boundary is within one order half the time, at any size. The others never cross it.
            self.noise, self.biases = 0.1, np.tile(random.choice([-1, 1, 0, 2], KINDS), (len(MODELS), 1))

    def draw(self, random, kinds, seats):
        return random.normal(self.biases[[MODELS.index(seat) for seat in seats]][:, kinds].T, self.noise)

    def truth(self, seats):
        biases = self.biases[[MODELS.index(seat) for seat in seats]]
        bias, noise = biases.mean(axis=0), self.noise / math.sqrt(len(seats))
        misses = 1 - ndtr((1 - biases) / self.noise) + ndtr((-1 - biases) / self.noise)
        folded = noise * math.sqrt(2 / math.pi) * np.exp(-((bias / noise) ** 2) / 2) + bias * (
            2 * ndtr(bias / noise) - 1
        )
        return {
            "score": (ndtr((1 - bias) / noise) - ndtr((-1 - bias) / noise)).mean(),
            "pass": 1 - misses.prod(axis=0).mean(),
            "mae": folded.mean(),
            "bias_share": (bias**2).mean() / ((bias**2).mean() + noise**2),
        }


class Study:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.effects, self.priced = seed % 2 == 1, seed // 2 % 2 == 1
        self.items = ITEM_COUNTS[seed // 4 % len(ITEM_COUNTS)]
        self.population = (Estimates if seed % 3 == 0 else Votes)(self.random, self.effects)
        self.sizes = SIZES[self.random.integers(len(SIZES))]
        self.first_round = cache(lambda label, n: self.population.truth(seats_of(label, n)))
        self.later = {}

    def write(self, root):
        log = SyntheticLog(root, self.items, kind=self.population.kind)
        kinds = self.random.integers(KINDS, size=self.items)
        for label in (*MODELS, MIX):
            who, tables = team(label, MODELS if label == MIX else None), []
            for size in (3, 6) if label == MIX else self.sizes:
                first = self.population.draw(self.random, kinds, seats_of(label, size))
                tables.append(log.table(first, who, **TOKENS))
                for protocol, voters in VOTERS_PER_MEMBER.items():
                    afresh = self.population.draw(self.random, kinds, seats_of(label, size))
                    answers = self.revised(
                        np.where(self.random.random(first.shape) < 0.3, afresh, first), label, protocol
                    )
                    columns = {name: (voters - 1) * count for name, count in TOKENS.items()}
                    if protocol == "judge":
                        answers = self.verdicts(answers)
                        columns = {name: size * count for name, count in columns.items()} | {"role": "judge"}
                    tables.append(log.table(answers, who, stage=(protocol, 2), size=size, **columns))
            log.write(tables)

    def revised(self, answers, label, protocol):
        """Whole teams turn right, or wrong, just often enough to reach the score that is planted."""
        size = answers.shape[1]
        before = wanted = self.first_round(label, size)["score"]
        if self.effects:
            voters = size * VOTERS_PER_MEMBER[protocol]
            wanted = max(self.first_round(model, voters)["score"] for model in set(seats_of(label, size)))
            wanted = np.clip(wanted + self.random.choice([0, 0, 0, 0, 0.03, -0.03, 0.12, -0.12]), 0, 1)
        self.later[label, protocol, size] = wanted
        if wanted > before:
            share, answer = (wanted - before) / (1 - before), self.population.right
        else:
            share, answer = 1 - wanted / max(before, TIE), self.population.wrong
        return np.where(self.random.random((len(answers), 1)) < share, answer, answers)

    def verdicts(self, answers):
        """A judge who gives what these answers come to."""
        if self.population.kind == "estimate":
            return answers.mean(axis=1, keepdims=True)
        support = (answers[:, :, None] == answers[:, None]).sum(axis=2) + self.random.random(answers.shape)
        return np.take_along_axis(answers, support.argmax(axis=1)[:, None], axis=1)

    def score(self, way):
        if way["round"] == 1:
            return self.first_round(way["team"], way["n"])["score"]
        return self.later[way["team"], way["protocol"], way["n"]]

    def vote_costing(self, cost, model):
        """The true score of that model's vote at this cost, between two sizes if need be. None if it buys no agent."""
        voters = round(cost / sum(TOKENS.values()) * (1e6 / PRICES[model] if self.priced else 1), 6)
        if voters < 1:
            return None
        ends = (math.floor(voters), math.floor(voters) + 1)
        return np.interp(voters, ends, [self.first_round(model, n)["score"] for n in ends])


def seats_of(label, size):
    """A mix, whether run or drawn, cycles through the models."""
    return [label if label in MODELS else MODELS[seat % len(MODELS)] for seat in range(size)]


def judge_contrast(study, claim, way, baseline):
    """Whether the verdict is false, and the verdict that a large true effect calls for, if there is one."""
    margin = study.score(way) - study.score(baseline)
    members = set(seats_of(way["team"], way["n"]))
    rivals = [study.score(baseline)]
    if claim["question"] == "helps":
        rivals += [study.first_round(model, 1)["score"] for model in members]
    elif claim["against"] in ("equal_cost", "plain_vote"):
        models = MODELS if claim["against"] == "plain_vote" and study.priced else members
        if way["round"] == 1 and way["team"] in MODELS:
            models = set(models) - members
        rivals += [vote for model in models if (vote := study.vote_costing(claim["cost"], model)) is not None]
    smallest = study.score(way) - max(rivals)
    false = {"better": smallest <= TIE, "worse": margin >= -TIE}.get(claim["verdict"], False)
    if abs(smallest) < LARGE or claim["against"] == "round_1":  # Such a row is written only if it is `worse`.
        return false, None
    return false, "better" if smallest > 0 else "worse"


def judge_size(study, claim, way, largest):
    def shortfall(n):
        own, best = (study.first_round(way["team"], size) for size in (n, largest["n"]))
        return own["mae"] / best["mae"] - 1 if "mae" in own else best["score"] - own["score"]

    def worst_from(n):
        return max(shortfall(size) for size in range(n, largest["n"] + 1))

    false = {"suffices": worst_from(way["n"]) > POINT, "rising": shortfall(way["n"]) <= POINT}.get(claim["verdict"])
    half = largest["n"] // 2
    if worst_from(half) < POINT / 4:
        return false, "suffices"
    return false, "rising" if shortfall(half) > 4 * POINT else None


def judge_cap(study, claim, way, _):
    truth = study.first_round(way["team"], way["n"])
    unfound, lost = 1 - truth["pass"], truth["pass"] - truth["score"]
    leads = {"members": unfound - lost, "combining": lost - unfound}
    if "bias_share" in truth:
        leads |= {"bias": truth["bias_share"] - 0.5, "noise": 0.5 - truth["bias_share"]}
    holds = {cause: lead > 0 for cause, lead in leads.items()}
    holds |= {"both": min(unfound, lost) > POINT, "none": 1 - truth["score"] <= POINT}
    causes = ("bias", "noise") if "bias_share" in truth and way["team"] in MODELS else ("members", "combining")
    clear = [cause for cause in causes if leads[cause] > LARGE and not holds["none"]]
    return not holds.get(claim["verdict"], True), next(iter(clear), None)


def analysed(root, priced):
    """With the default settings, and without the tables on which no claim rests."""
    prices = {model: {"input": price, "output": price} for model, price in PRICES.items()} if priced else None
    with ExitStack() as patches:
        for name in set(ANALYSES) - {"answer", "forecast", "health"}:
            patches.enter_context(patch.object(ANALYSES[name], "task_types", ()))
        return steinerscale.analyze(root, prices=prices)


def judged_claims(seed):
    """Each claim that has a value, with `false` and `called_for` beside it."""
    study = Study(seed)
    with tempfile.TemporaryDirectory() as root:
        study.write(root)
        tables = analysed(root, study.priced)
    ways = {way["way"]: way for way in tables["ways"].to_dict("records")}
    for claim in tables["answer"].dropna(subset=["way", "value"]).to_dict("records"):
        judge = {"size": judge_size, "cap": judge_cap}.get(claim["question"], judge_contrast)
        false, called_for = judge(study, claim, ways[claim["way"]], ways.get(claim["baseline"]))
        facts = {"seed": seed, "effects": study.effects, "study_items": study.items}
        yield claim | facts | {"false": bool(false), "called_for": called_for}


def share(flags):
    return f"{flags.mean():.1%} of {len(flags):,}" if len(flags) else ""


def print_results(claims):
    studies = claims.groupby("seed").agg({"false": "any", "effects": "first", "study_items": "first"})
    print(f"Studies with any false verdict: {share(studies['false'])}")
    for name, groups in (("With effects", "effects"), ("By items", "study_items")):
        print(f"  {name}: " + "; ".join(f"{key}: {share(rows['false'])}" for key, rows in studies.groupby(groups)))
    counts = defaultdict(Counter)
    for claim in claims[~claims["verdict"].isin(["not_shown", "not_measured"])].itertuples():
        counts[claim.question, claim.verdict][claim.false] += 1
    print("\nQuestion | Verdict | Given | False\n---|---|---|---")
    for (question, verdict), count in sorted(counts.items()):
        print(question, verdict, count.total(), count[True], sep=" | ")
    print("\nPower | " + " | ".join(f"{items:,} items" for items in ITEM_COUNTS) + "\n" + "---|" * 4 + "---")
    for (question, verdict), rows in claims.groupby(["question", "called_for"]):
        found = rows["verdict"] == verdict
        print(f"{question}: {verdict}", *(share(found[rows["study_items"] == n]) for n in ITEM_COUNTS), sep=" | ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each false claim")
    options, started = parser.parse_args(), time.process_time()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    claims = pd.DataFrame([claim for seed in seeds for claim in judged_claims(seed)])
    print_results(claims)
    if options.show:
        columns = ["seed", "question", "verdict", "way", "baseline", "value", "low", "high"]
        print("", claims.loc[claims["false"], columns].to_string(index=False), sep="\n")
    print(f"\n{len(claims):,} claims, {time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    main()
