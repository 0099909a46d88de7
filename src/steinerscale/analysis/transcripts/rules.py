"""What became of each team, by rules that read grades and no text. `show --case` and the report both use them."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell
from steinerscale.analysis.cell.chains import Chains, relayed
from steinerscale.analysis.cell.members import team_scores
from steinerscale.analysis.cell.replies import FIRST, Stage, Teams
from steinerscale.stats.arrays import Bools, Floats, Ints

Phase = Literal["first", "later", "steps"]
"""Round 1, what a later round or a judge made of it, or a chain of steps."""

_VOTES, _ESTIMATES = ("disjunctive",), ("compensatory",)
_BOTH = _VOTES + _ESTIMATES
_CLOSE = "within one order of magnitude"


class Rule(NamedTuple):
    phase: Phase
    heading: str
    text: str
    task_types: tuple[str, ...] = ()
    """The only ones that it suits, if it does not suit all."""

    def suits(self, task_type: str) -> bool:
        return not self.task_types or task_type in self.task_types


RULES = {
    "voted_right": Rule("first", "Voted right", "The round-1 vote went to the right answer.", _VOTES),
    "tied": Rule("first", "Tied", "In round 1, the right answer tied with a wrong one.", _VOTES),
    "outvoted": Rule("first", "Held, but outvoted", "A member was right in round 1, but a wrong answer won.", _VOTES),
    "averaged_right": Rule(
        "first", "Averaged right", f"In round 1, a member and the geometric mean were both {_CLOSE}.", _ESTIMATES
    ),
    "errors_cancelled": Rule(
        "first", "Errors cancelled", f"In round 1, no member was {_CLOSE}, but the geometric mean was.", _ESTIMATES
    ),
    "averaged_away": Rule(
        "first", "Held, but averaged away", f"In round 1, a member was {_CLOSE}, but their mean was not.", _ESTIMATES
    ),
    "nobody_right": Rule("first", "Nobody had it", "In round 1, no member was right, and nor was the team.", _BOTH),
    "all_points": Rule("first", "All the points", "On lists or with partial credit: round 1 earned all the points."),
    "most_points": Rule("first", "Half or more", "Round 1 earned half of the points or more, but not all."),
    "few_points": Rule("first", "Under half", "Round 1 earned some of the points, but under half."),
    "no_points": Rule("first", "No points", "Round 1 earned no points."),
    "unparsed": Rule("first", "With an unreadable reply", "No answer could be read from some member's reply."),
    "improved": Rule("later", "Improved", "The team's last round, or its judge, scored more than round 1."),
    "worsened": Rule("later", "Worsened", "The team's last round, or its judge, scored less than round 1."),
    "unchanged": Rule("later", "Unchanged", "The team's last round, or its judge, scored the same as round 1."),
    "wrong_then_right": Rule(
        "later", "All wrong, then right", "Every member was wrong in round 1, and the team was right in the end.", _BOTH
    ),
    "pulled_to_majority": Rule(
        "later",
        "Best member pulled away",
        f"The best estimate of round 1 was {_CLOSE} and the others' mean was not. After debate, that member had moved "
        "towards the others and out of range.",
        _ESTIMATES,
    ),
    "chain_right": Rule("steps", "Every step right", "The relay's vote was right at every step."),
    "chain_tied": Rule("steps", "Tied at the end", "The relay was right until its last step, where the vote was tied."),
    "step_outvoted": Rule("steps", "Broke, though held", "At the relay's first wrong step, a right answer lost."),
    "step_missed": Rule("steps", "Broke, nobody had it", "At the relay's first wrong step, no member was right."),
}
TELLING = {"outvoted", "averaged_away", "few_points", "improved", "worsened", "step_outvoted"}
"""The rules whose items are the first to read, so that the report has more of them."""
OVERLAPPING = {"unparsed", "wrong_then_right", "pulled_to_majority"}
"""The rules whose teams fit another rule of their phase too. The others split a phase's teams among them."""


class Outcomes(NamedTuple):
    """Teams of one size, followed as far as one protocol takes them. Each array has an entry per team."""

    phase: Phase
    protocol: str | None
    teams: Teams
    """The teams in round 1 or, in a relay, at the first step that was not right, or else the last."""
    last: Ints
    """The rows of each team's last round, or of its judge's verdict."""
    reached: Ints
    """The number of that round or step."""
    scores: tuple[Floats, Floats]
    """The scores of `teams.rows` and of `last`."""
    matches: dict[str, Bools]
    """Which teams fit, by the name of each rule that applies."""
    by_judge: bool = False

    @property
    def size(self) -> int:
        return int(self.teams.rows.shape[1])

    @property
    def in_points(self) -> bool:
        """Whether replies earn shares of an item's points, and are not just right or wrong."""
        return "all_points" in self.matches


def every_outcome(cell: Cell) -> Iterator[Outcomes]:
    for size in cell.sizes:
        yield (first := first_round(cell, size))
        stages = [stage for stage, by_size in cell.turns.teams.items() if size in by_size]
        for protocol in dict.fromkeys(stage.protocol for stage in stages):
            if (setting := cell.protocol(protocol)) and setting.members_vote:
                yield revised(cell, first, setting.label)
        yield from (judged(cell, first, stage) for stage, by_size in cell.turns.judges.items() if size in by_size)
    for protocol, by_size in relayed(cell).items():
        yield from (relay(cell, protocol, chains) for chains in by_size.values())


def first_round(cell: Cell, size: int) -> Outcomes:
    teams, kind = cell.turns.teams[FIRST][size], cell.task.type.name
    correct, score = cell.replies.correct[teams.rows], _score(cell, teams.rows)
    held = correct.any(axis=1)
    if kind in _ESTIMATES:
        matches = {
            "averaged_right": held & (score == 1),
            "errors_cancelled": ~held & (score == 1),
            "averaged_away": held & (score == 0),
            "nobody_right": ~held & (score == 0),
        }
    elif kind in _VOTES and cell.replies.credit.dtype == bool:
        matches = {
            "voted_right": score == 1,
            "tied": (score > 0) & (score < 1),
            "outvoted": held & (score == 0),
            "nobody_right": ~held,
        }
    else:
        matches = {
            "all_points": score >= 1,
            "most_points": (score >= 0.5) & (score < 1),
            "few_points": (score > 0) & (score < 0.5),
            "no_points": score <= 0,
        }
        if kind in _VOTES:
            votes = stats.support(cell.replies.answer[teams.rows])
            matches["outvoted"] = held & (stats.plurality(votes, correct) == 0)
    matches["unparsed"] = _unparsed(cell, teams.rows)
    return Outcomes("first", None, teams, teams.rows, np.ones(len(score), int), (score, score), matches)


def revised(cell: Cell, first: Outcomes, protocol: str) -> Outcomes:
    """Each team's last complete round under a protocol whose members vote."""
    stages = {stage: by_size for stage, by_size in cell.turns.teams.items() if stage.protocol == protocol}
    rounds = {stage.round: by_size[first.size] for stage, by_size in stages.items() if first.size in by_size}
    found = _followed(cell, first, protocol, rounds)
    if cell.task.type.name in _ESTIMATES and (setting := cell.protocol(protocol)) and setting.is_debate:
        errors = cell.replies.error
        found.matches["pulled_to_majority"] = _pulled(errors[found.teams.rows], errors[found.last])
    return found


def judged(cell: Cell, first: Outcomes, stage: Stage) -> Outcomes:
    found = _followed(cell, first, stage.protocol, {stage.round: cell.turns.judges[stage][first.size]})
    return found._replace(by_judge=True)


def _followed(cell: Cell, first: Outcomes, protocol: str | None, rounds: Mapping[int, Teams]) -> Outcomes:
    """The teams of round 1 that took any of these later turns, each as far as it got."""
    count, speakers = len(first.last), next(iter(rounds.values())).rows.shape[1]
    last, reached, score = np.zeros((count, speakers), int), np.zeros(count, int), np.zeros(count)
    matches = first.matches | {"unparsed": first.matches["unparsed"].copy()}
    for round, teams in rounds.items():
        here, there = first.teams.matching(teams)
        last[here], reached[here] = teams.rows[there], round
        matches["unparsed"][here] |= _unparsed(cell, teams.rows[there])
    for round in np.unique(reached[reached > 0]):
        score[reached == round] = _score(cell, last[reached == round])
    if cell.task.type.name in _BOTH:
        # A member who gave no answer was silent, which is not the same as wrong.
        all_wrong = ~cell.replies.correct[first.teams.rows].any(axis=1) & ~first.matches["unparsed"]
        matches["wrong_then_right"] = all_wrong & (score == 1) & (first.size > 1)
    before, took = first.scores[0], reached > 0
    matches |= {"improved": score > before, "worsened": score < before, "unchanged": score == before}
    teams = Teams(first.teams.item[took], first.teams.repeat[took], first.teams.rows[took])
    matches = {rule: fits[took] for rule, fits in matches.items()}
    return Outcomes("later", protocol, teams, last[took], reached[took], (before[took], score[took]), matches)


def relay(cell: Cell, protocol: str, chains: Chains) -> Outcomes:
    lengths, wrong = (~np.isnan(chains.right)).sum(axis=1), chains.right < 1
    step = np.where(wrong.any(axis=1), wrong.argmax(axis=1), lengths - 1)
    rows = chains.rows[np.argsort(chains.team, kind="stable")[np.cumsum(lengths) - lengths + step]]
    score, held = chains.right[np.arange(len(step)), step], cell.replies.correct[rows].any(axis=1)
    matches = {
        "chain_right": score == 1,
        "chain_tied": (score > 0) & (score < 1),
        "step_outvoted": held & (score == 0),
        "step_missed": ~held,
        "unparsed": np.bincount(chains.team, _unparsed(cell, chains.rows), len(step)) > 0,
    }
    return Outcomes("steps", protocol, Teams(chains.item, chains.repeat, rows), rows, step + 1, (score, score), matches)


def _score(cell: Cell, rows: Ints) -> Floats:
    """The teams' scores as in the curves, but rounded, since shares of points may not add up to exactly 1."""
    return team_scores(rows, cell.replies, cell.task)[cell.task.score].round(9)


def _unparsed(cell: Cell, rows: Ints) -> Bools:
    return np.any(cell.replies.answer[rows] == stats.ABSTAINS, axis=1)


def _pulled(before: Floats, after: Floats) -> Bools:
    """The rule `pulled_to_majority`, from the members' errors in the first and the last round."""
    best = np.argmin(np.nan_to_num(np.abs(before), nan=np.inf), axis=1)[:, None]
    others = stats.geometric_mean(np.where(np.arange(before.shape[1]) == best, np.nan, before))
    was, became = (np.take_along_axis(errors, best, axis=1)[:, 0] for errors in (before, after))
    closer = np.abs(became - others) < np.abs(was - others)
    return stats.within_order(was) & ~stats.within_order(others) & ~stats.within_order(became) & closer
