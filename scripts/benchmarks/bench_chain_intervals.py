"""How often the intervals of the table `chain` hold the truth, on simulated chains of 2 to 8 steps.

Each step's chance of a right reply is beta-distributed, and wrong answers take a half, a quarter... of the rest, as in
the simulated engine. The truth is that of 200,000 items.

The manual's figures are of 500 studies with N = 5, at `--accuracy 0.8 --icc 0.5` and `--accuracy 0.4 --icc 0.7`.
"""

import argparse

import numpy as np

from steinerscale import stats
from steinerscale.stats.arrays import mean_present
from steinerscale.stats.correctness import chain_success, first_breaks, one_error_rate

LENGTHS = {2: 283, 3: 310, 4: 244, 5: 122, 6: 48, 7: 21, 8: 9}
"""Those of gsm8k_steps."""
N = 5


def figures(random: np.random.Generator, items: int, accuracy: float, icc: float) -> dict[str, stats.Statistic]:
    weights = np.array(list(LENGTHS.values()))
    present = np.arange(max(LENGTHS)) < random.choice(list(LENGTHS), items, p=weights / weights.sum())[:, None]
    chance = random.beta(accuracy * (1 / icc - 1), (1 - accuracy) * (1 / icc - 1), present.sum())

    def replies(count: int) -> stats.Tally:
        shape = len(chance), count
        answers = np.where(random.random(shape) < chance[:, None], 0, random.geometric(0.5, shape)).ravel()
        return stats.tally(np.repeat(np.arange(len(chance)), count), answers, answers == 0, len(chance))

    def by_step(values: np.ndarray) -> np.ndarray:
        result = np.full(present.shape, np.nan)
        result[present] = values
        return result

    won, pool = by_step(random.random(len(chance)) < stats.modal_limit(*replies(N))), replies(2 * N)
    reached, broken = first_breaks(won)
    observed = stats.share(chain_success(won))
    predicted = stats.share(chain_success(by_step(stats.exact_plurality(*pool, N)[:, -1])))
    one_rate = one_error_rate(by_step((pool.counts * pool.correct).sum(axis=1) / (2 * N)), N)
    second, alive = stats.share(broken[:, 1]), reached[:, 1]
    return {
        "chain": observed,
        "predicted": predicted,
        "error": predicted - observed,
        "one_rate": one_rate,
        "one_rate error": one_rate - observed,
        "chain_limit": stats.share(chain_success(by_step(stats.modal_limit(*pool)))),
        "first_break": second,
        "break_rate": stats.quotient(second, stats.share(alive), "fraction").where(alive > 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", type=float, default=0.8, help="of one reply to one step")
    parser.add_argument("--icc", type=float, default=0.5)
    parser.add_argument("--items", type=int, default=300)
    parser.add_argument("--trials", type=int, default=500)
    asked, random = parser.parse_args(), np.random.default_rng(0)
    truth = {name: each.value for name, each in figures(random, 200_000, asked.accuracy, asked.icc).items()}
    held = np.full((asked.trials, len(truth)), np.nan)
    for trial in range(asked.trials):
        statistics = list(figures(random, asked.items, asked.accuracy, asked.icc).values())
        found = stats.estimate(statistics, stats.Bootstrap(asked.items, 1000, [trial]), 0.95)
        for at, (each, true) in enumerate(zip(found, truth.values(), strict=True)):
            held[trial, at] = np.nan if np.isnan(each.low) else each.low <= true <= each.high
    for name, column in zip(truth, held.T, strict=True):
        print(f"{name:15} {mean_present(column):6.1%} of the {np.isfinite(column).mean():.0%} that have an interval")


if __name__ == "__main__":
    main()
