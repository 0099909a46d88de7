"""A cell's replies to the steps of its items, as the chains that its teams made of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.replies import Stage, Teams
from steinerscale.analysis.ways import STEPS, Way, common_items
from steinerscale.stats.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell


@dataclass(frozen=True)
class Chains:
    """The teams of one size that answered every step of their item."""

    item: Ints
    repeat: Ints
    right: Floats
    """(teams, steps): 1 where the answer that was passed on is right, and NaN past the last step.

    Nothing is passed on from the last step, so a tie there scores its share.
    """
    last: Ints
    """(teams, members): positions in `Replies` of the replies to the last step."""
    rows: Ints
    """(turns, members): the same for every step of every team."""
    before: Ints
    """Like `rows`: the same member's reply to the step before, or -1."""
    team: Ints
    """Each turn's team."""
    keep: Bools
    """The items that all sizes have in common."""

    def share(self, by_team: Floats) -> stats.Statistic:
        """The mean over the kept items of a value from 0 to 1 per team."""
        return stats.share(stats.item_means(self.item, by_team.astype(float), len(self.keep))).where(self.keep)


def step_counts(cell: "Cell") -> Ints:
    """How many steps each of the task's items has."""
    return np.array([len(item.steps) for item in cell.task.by_id.values()], np.int64)


def relayed(cell: "Cell") -> dict[str, dict[int, Chains]]:
    """The chains by protocol and team size. As in any observed curve, all sizes are over the same items."""
    steps: dict[str, dict[int, dict[int, Teams]]] = defaultdict(dict)
    for stage, by_size in cell.turns.complete["step"].items():
        for size, teams in by_size.items():
            steps[str(stage.protocol)].setdefault(size, {})[stage.round - 1] = teams
    found = {}
    for protocol, of_protocol in steps.items():
        chains = {size: _complete_chains(cell, by_step) for size, by_step in of_protocol.items()}
        covered = {size: of_size.keep for size, of_size in chains.items()}
        sizes, keep = common_items(covered, np.logical_or.reduce(list(covered.values())))
        if keep.any():
            found[protocol] = {size: replace(chains[size], keep=keep) for size in sorted(sizes)}
    return found


def final_scores(cell: "Cell", chains: Chains) -> Floats:
    """The credit of each team's vote at the last step."""
    return stats.plurality(stats.support(cell.replies.answer[chains.last]), cell.replies.credit[chains.last])


def chain_ways(cell: "Cell") -> Iterator[Way]:
    """Answering step by step, as a way that scores the last step's answer and pays for them all."""
    for protocol, by_size in relayed(cell).items():
        for n, chains in by_size.items():
            per_step = cell.meter.of_steps(chains.rows, chains.before).averaged(chains.team, len(chains.item))
            cost = per_step.times(step_counts(cell)[chains.item].astype(float))
            scores = {cell.task.score: final_scores(cell, chains)}
            teams = Teams(chains.item, chains.repeat, chains.last)
            yield Way(cell, Stage(protocol, 2), n, "observed", scores, cost, chains.keep, teams, STEPS)


def _complete_chains(cell: "Cell", by_step: Mapping[int, Teams]) -> Chains:
    replies, lengths = cell.replies, step_counts(cell)
    # A row for each turn, and then only for those of the teams that have all their steps.
    key = np.concatenate([(teams.item.astype(np.int64) << 32) + teams.repeat for teams in by_step.values()])
    rows = np.concatenate([teams.rows for teams in by_step.values()])
    step = np.repeat(list(by_step), [len(teams.item) for teams in by_step.values()])
    keys, team, counts = np.unique(key, return_inverse=True, return_counts=True)
    complete = counts == lengths[keys >> 32]
    step, rows, team = (column[complete[team]] for column in (step, rows, np.cumsum(complete)[team] - 1))
    item, repeat = np.divmod(keys[complete], 2**32)
    first_row = np.zeros((len(item), lengths.max() + 1), np.int64)
    first_row[team, step] = rows[:, 0]
    right, seats = np.full((len(item), lengths.max()), np.nan), np.arange(rows.shape[1])
    # The log says whose answer each step was shown, which a later regrading cannot change.
    later = step > 1
    passed, shown = replies.passed[rows[later, 0]], first_row[team[later], step[later] - 1]
    right[team[later], step[later] - 2] = (passed >= 0) & replies.correct[shown + np.maximum(passed, 0)]
    last = first_row[np.arange(len(item)), lengths[item], None] + seats
    votes = stats.support(replies.answer[last])
    right[np.arange(len(item)), lengths[item] - 1] = stats.plurality(votes, replies.correct[last])
    before = np.where(later[:, None], first_row[team, step - 1, None] + seats, -1)
    return Chains(item, repeat, right, last, rows, before, team, np.bincount(item, minlength=len(lengths)) > 0)
