"""Transcripts: what a team said on an item, turn by turn, with each turn's outcome."""

import math
from collections import Counter, defaultdict, namedtuple
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from steinerscale import stats
from steinerscale.analysis.transcripts.cases import Case
from steinerscale.core import Item, Message, TurnPlan
from steinerscale.grading.kinds.lists import SEPARATOR, scoring_answers
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.schema import STOPPED_EARLY
from steinerscale.logs.store import REPLY_KEY
from steinerscale.protocols.quoting import DONOR, read_seen

Grade = Literal["right", "partial", "wrong", "unparsed", "comment"]
Rows = Sequence[Any]
"""Rows of the log, as named tuples with None for what is missing. A turn is the rows of its speakers."""

_TITLES = {
    "member": "Round {round}",
    "sample": "Samples that belong to no team",
    "reviewer": "Comments before round {round}",
    "critic": "Critic before round {round}",
    "judge": "Judge '{protocol}'",
    "step": "Step {step} of {steps}",
    "guided": "For the prediction only, after the RIGHT earlier answers: step {step} of {steps}",
}
_ENDINGS = {"length": "it hit the token limit", STOPPED_EARLY: "stopped after the part that is read"}
_MOST_MEMBERS = 6
_MOST_CHARACTERS = 1200
_MOST_QUOTES = 1_000_000

_TEAM = ["item_id", "condition_id", "team_size", "repeat"]
_PLACE = ["protocol_id", "protocol", "round", "role", "step", "model", "parent_turn", "seen"]
_READING = ["answer", "correct", "credit", "log10", "error", "unparsed_reason", "finish_reason", "carried_over"]
_COLUMNS = list(dict.fromkeys([*_TEAM, *REPLY_KEY, *_PLACE, *_READING, "picked", "passed"]))
_team_key = attrgetter(*_TEAM)


class ShownReply(NamedTuple):
    speaker: str
    text: str
    grade: Grade
    reading: str
    """What the grader made of it."""
    peers: str
    """Who the numbered replies in its prompt are, unless the speakers' names say so."""
    prompt: tuple[Message, ...]


class ShownTurn(NamedTuple):
    title: str
    outcome: str
    replies: list[ShownReply]
    left_out: int


class GridCell(NamedTuple):
    """One cell of the grid: a member's or the team's answer in one round."""

    text: str = ""
    grade: Grade | None = None
    changed: bool = False
    called: str = ""
    """What that round's prompt calls the member, if not by its name."""


class Grid(NamedTuple):
    """Every member's answer in every round, and last the team's."""

    rounds: list[int]
    rows: list[tuple[str, list[GridCell]]]


class Transcript(NamedTuple):
    item: Item
    labels: dict[str, object]
    """What identifies the team, under the names of the options of `steinerscale show`."""
    simulated: bool
    grid: Grid | None
    """None unless the members answered in several rounds."""
    rounds: list[ShownTurn]


def read_transcripts(
    log: Log, cases: Sequence[Case], *, prompts: bool = False, abridged: bool = False
) -> list[Transcript]:
    """A group is read once for all its cases, and only the replies that are shown are held in memory.

    An `abridged` one has only the turns of the case's own protocol, and the shortened replies of a few members.
    """
    found = {}
    for batch in _batches(cases):
        group = batch[0].group
        rows = _rows_by_team(log, group, batch)
        teams = {case: _TeamTurns(log, case, rows[_team_key(case)], abridged) for case in batch}
        shown = list({row for team in teams.values() for turn in team.turns for row in team.shown(turn)})
        keys = pa.table({name: pa.array([getattr(row, name) for row in shown], pa.int64()) for name in REPLY_KEY})
        texts = {}
        for position, text in log.generations.responses(group.team.id, keys):
            # A reply that was stopped after its answer ends in blank lines.
            texts[shown[position]] = excerpt(text.rstrip()) if abridged else text.rstrip()
        for case, team in teams.items():
            found[case] = team.transcript(texts, _prompts(log, case, team.turns) if prompts else {})
    return [found[case] for case in cases]


def excerpt(text: str) -> str:
    """The start and the end of a long text, since the answer may be at either."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def _batches(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    """As many of a group's as can be read together. A member's row lists all that it saw, so a team's grow as N²."""
    by_group: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        by_group[case.group.key].append(case)
    for own in by_group.values():
        count = max(_MOST_QUOTES // max(case.team_size**2 + 1 for case in own), 1)
        yield from (own[start : start + count] for start in range(0, len(own), count))


def _rows_by_team(log: Log, group: Group, cases: Sequence[Case]) -> dict[tuple[Any, ...], list[Any]]:
    frame = log.read(group, _COLUMNS, items={case.item_id for case in cases}).frame
    sized = np.flatnonzero(frame["team_size"].isin([case.team_size for case in cases]))
    frame = frame.take(sized[np.argsort(frame["agent"].to_numpy()[sized], kind="stable")])
    make_row = namedtuple("Row", frame.columns)._make  # type: ignore[attr-defined]
    by_team: dict[tuple[Any, ...], list[Any]] = {_team_key(case): [] for case in cases}
    for values in zip(*(column.to_numpy(object, na_value=None) for _, column in frame.items()), strict=True):
        if values[: len(_TEAM)] in by_team:
            by_team[values[: len(_TEAM)]].append(make_row(values))
    return by_team


def _prompts(log: Log, case: Case, turns: Iterable[Rows]) -> dict[Any, tuple[Message, ...]]:
    from steinerscale.analysis.transcripts.logged_prompts import ItemPrompts  # A report need not load the templates.

    rebuilt = ItemPrompts(log, case.group, case.item_id, {name: getattr(case, name) for name in _TEAM[1:]})
    whole = {(row.turn, row.agent): row for row in rebuilt.rows.itertuples(index=False)}
    return {row: rebuilt.messages(whole[row.turn, row.agent]) for turn in turns for row in turn}


class _TeamTurns:
    """One case's turns, and the names of its members.

    The log counts members from 0, but a prompt numbers them by their place in its shuffled list. So they are named as
    the first prompt that lists them all numbers them, and a reply to a prompt that numbers them anew has both names.
    """

    def __init__(self, log: Log, case: Case, rows: Rows, abridged: bool) -> None:
        self._log, self._case = log, case
        self._logged = log.catalog.items(case.group.task)[case.item_id]
        self._protocol = log.cells.protocols[case.protocol_id] if case.protocol_id else None
        self.turns = self._turns_of_protocol(rows, abridged)
        self._rounds = [turn for turn in self.turns if turn[0].role == "member"]
        self._several_models = len({row.model for turn in self._rounds for row in turn}) > 1
        listing = [turn for turn in self.turns if turn[0].role != "judge" and any(_listed(row.seen) for row in turn)]
        self._numbers = _shared_numbers(listing[0]) if listing else {}
        # Where each prompt has its own list, no "Agent 2" is the same member for all.
        self._noun = "Member" if listing and not self._numbers else "Agent"
        steps = [turn for turn in self.turns if turn[0].role == "step"]
        self._chosen = _telling_members(self._rounds or steps) if abridged else None

    def _turns_of_protocol(self, rows: Rows, abridged: bool) -> Sequence[Rows]:
        """Round 1 and the protocol's turns in order, and then any other judges' verdicts on those."""
        by_turn = defaultdict(list)
        for row in rows:
            by_turn[row.protocol_id, row.round, row.role].append(row)
        protocol = self._protocol
        own = [turn for (owner, *_), turn in by_turn.items() if owner in (None, self._case.protocol_id)]
        if protocol and (followed := self._log.settings.get(protocol.follows or "")):
            last = max(turn[0].round for turn in own)
            own += [turn for turn in by_turn.values() if turn[0].protocol == followed.label and turn[0].round < last]
        own.sort(key=lambda turn: (turn[0].role == "guided", TurnPlan(turn[0].round, turn[0].role).order))
        if abridged:
            return [turn for turn in own if turn[0].role == "step" or not (protocol and protocol.in_steps)]
        shown = {turn[0].turn for turn in own}
        verdicts = [turn for turn in by_turn.values() if turn[0].role == "judge" and turn[0].turn not in shown]
        verdicts.sort(key=lambda turn: (turn[0].protocol, turn[0].round))
        return own + [turn for turn in verdicts if turn[0].round == 2 or turn[0].parent_turn in shown]

    def shown(self, turn: Rows) -> Rows:
        """The turn's replies that are printed. They are by the same members in every turn."""
        if self._chosen is None or len(turn) == 1:
            return turn
        return [row for row in turn if row.agent in self._chosen]

    def transcript(self, texts: dict[Any, str], prompts: dict[Any, tuple[Message, ...]]) -> Transcript:
        case, rounds = self._case, []
        for turn in self.turns:
            first, numbers = turn[0], _shared_numbers(turn)
            rows = sorted(self.shown(turn), key=lambda row: numbers.get(row.agent) or self._number(row.agent))
            replies = []
            for row in rows:
                peers = "" if numbers and row.role != "judge" else self._peers(row)
                replies.append(ShownReply(self._speaker(row), texts[row], *_reading(row), peers, prompts.get(row, ())))
            place = {"round": first.round, "protocol": first.protocol, "step": int(first.step or 0)}
            title = _TITLES[first.role].format(**place, steps=len(self._logged.item.steps))
            rounds.append(ShownTurn(title, self._outcome(turn)[0], replies, len(turn) - len(rows)))
        labels: dict[str, object] = {
            "task": case.group.task,
            "item": self._logged.label,
            "team": case.group.team.label,
            "condition": self._log.settings[case.condition_id].label,
            "protocol": self._log.settings[case.protocol_id].label if case.protocol_id else None,
            "size": case.team_size,
            "repeat": case.repeat,
        }
        grid = self._grid() if len(self._rounds) > 1 else None
        return Transcript(self._logged.item, labels, case.group.simulated, grid, rounds)

    def _grid(self) -> Grid:
        agents = sorted({row.agent for turn in self._rounds for row in turn}, key=self._number)
        answers: dict[int, list[GridCell]] = {agent: [] for agent in agents}
        latest: dict[int, Any] = {}
        for turn in self._rounds:
            spoke, numbers = {row.agent: row for row in turn}, _shared_numbers(turn)
            for agent in agents:
                if not (row := spoke.get(agent)):
                    answers[agent].append(GridCell())
                    continue
                changed = latest.get(agent, row).answer != row.answer
                renumbered = agent in numbers and f"Agent {numbers[agent]}" != self._name(agent)
                called = f"Agent {numbers[agent]}" if renumbered else ""
                answers[agent].append(GridCell(_answer_text(row), _reading(row)[0], changed, called))
            latest |= spoke
        rows = [(self._name(agent), answers[agent]) for agent in agents]
        team = [self._outcome(turn)[1] for turn in self._rounds]
        for index in range(1, len(team)):
            team[index] = team[index]._replace(changed=team[index].text not in ("", team[index - 1].text))
        return Grid([turn[0].round for turn in self._rounds], [*rows, ("The team", team)])

    def _number(self, agent: int) -> int:
        return self._numbers.get(agent, int(agent) + 1)

    def _name(self, agent: int) -> str:
        return f"{self._noun} {self._number(agent)}"

    def _speaker(self, row: Any) -> str:
        if TurnPlan(row.round, row.role).one_speaker:
            return row.model if row.picked is None else f"{row.model}, picking {self._name(row.picked)}"
        name, asides = self._name(row.agent), []
        if row.agent in (listed := _listed(row.seen)) and (told := f"Agent {listed.index(row.agent) + 1}") != name:
            asides.append(f"first called {name}" if self._numbers else name)
            name = told
        if self._several_models:
            asides.append(row.model)
        return f"{name} ({'; '.join(asides)})" if asides else name

    def _peers(self, row: Any) -> str:
        listed = _listed(row.seen)
        if not listed:
            return ""
        if None in listed:
            return "The replies in its prompt are to another item."
        one, several = ("Reply", "Replies") if row.role == "judge" else ("Agent", "Agents")
        numbers = ", ".join(str(self._number(agent)) for agent in listed if agent is not None)
        if len(listed) == 1:
            return f"In its prompt, {one} 1 is {self._noun} {numbers}."
        return f"In its prompt, {several} 1 to {len(listed)} are {self._noun}s {numbers}."

    def _outcome(self, turn: Rows) -> tuple[str, GridCell]:
        """What came of a turn, as a sentence and as a cell of the grid."""
        first, item = turn[0], self._logged.item
        if first.role == "judge":
            read_nothing = first.carried_over or first.seen == ""
            return "It read no replies." if read_nothing else f"It read round {first.round - 1}.", GridCell()
        if not TurnPlan(first.round, first.role).answers:
            return "Comments are not graded.", GridCell()
        if len(turn) < first.team_size:
            return f"Unfinished: the log has {len(turn)} of {first.team_size} replies.", GridCell()
        if first.step is not None:
            return self._step_outcome(turn), GridCell()
        if item.task_type == "additive":
            so_far = [row for earlier in self._rounds if earlier[0].round < first.round for row in earlier]
            return _coverage([*so_far, *turn], item)
        if first.round > 1 and self._protocol and not self._protocol.members_vote:
            return "There is no vote: the team's answer is its judge's.", GridCell()
        return _combined(turn, item)

    def _step_outcome(self, turn: Rows) -> str:
        """The step's question and reference, its vote, and whose answer the next step was shown."""
        first, item = turn[0], self._logged.item
        step = item.steps[int(first.step) - 1]
        asked = " ".join(f"{step.question} (reference: {step.reference})".split())
        sentences = [asked, _combined(turn, item.at_step(int(first.step)))[0]]
        for following, *_ in self.turns:
            if (following.role, following.step) == (first.role, first.step + 1) and following.passed is not None:
                sentences.append(f"The answer of {self._name(following.passed)} is passed on.")
        return " ".join(sentences)


@lru_cache(maxsize=256)
def _listed(seen: str | None) -> tuple[int | None, ...]:
    """The members whose replies a prompt lists, in its order. A reply to another item is None."""
    quotes = read_seen(seen or "", lambda *_: "")
    return tuple(None if quote.whose else quote.agent for quote in quotes if quote.whose in ("", DONOR))


def _shared_numbers(turn: Rows) -> dict[int, int]:
    """Each member's number from 1, if all of the turn's prompts list the whole team in one order."""
    asked = [row for row in turn if not row.carried_over]
    order = _listed(asked[0].seen) if asked else ()
    if len(order) != turn[0].team_size or any(_listed(row.seen) != order for row in asked):
        return {}
    return {agent: number for number, agent in enumerate(order, 1) if agent is not None}


def _telling_members(turns: Sequence[Rows]) -> set[int]:
    """A few members to follow: one for each course that the grades took, the worst estimate, those that changed."""
    courses: dict[int, list[Any]] = defaultdict(list)
    for turn in turns:
        for row in turn:
            courses[row.agent].append(row)
    # Those who went from wrong to right, or back, are the ones who can turn a vote.
    turned = [agent for agent, rows in courses.items() if rows[0].correct != rows[-1].correct]
    by_course: dict[object, int] = {}
    for agent in [*turned, *courses]:
        first, last = courses[agent][0], courses[agent][-1]
        by_course.setdefault((_reading(first)[0], _reading(last)[0]), agent)
    estimates = [row for turn in turns for row in turn if row.error is not None]
    worst = sorted(estimates, key=lambda row: -abs(row.error))[:1]
    first_round = turns[0] if turns else ()
    first_to_give = {row.answer: row.agent for row in reversed(first_round)}
    commonest = [first_to_give[answer] for answer, _ in Counter(row.answer for row in first_round).most_common()]
    ranked = [*(row.agent for row in worst), *by_course.values(), *turned, *commonest, *courses]
    return set(list(dict.fromkeys(ranked))[:_MOST_MEMBERS])


def _reading(row: Any) -> tuple[Grade, str]:
    grade: Grade
    if not TurnPlan(row.round, row.role).answers:
        grade, remarks = "comment", ["not an answer"]
    elif row.answer is None:
        grade, remarks = "unparsed", [row.unparsed_reason or "no answer"]
    elif row.credit is not None and 0 < row.credit < 1:
        grade, remarks = "partial", [f"read as {row.answer}, which scores {row.credit:.0%}"]
    else:
        grade = "right" if row.correct else "wrong"
        remarks = [f"read as {row.answer if row.error is None else _with_error(row.log10, row.error)}"]
    if row.finish_reason in _ENDINGS:
        remarks.append(_ENDINGS[row.finish_reason])
    if row.carried_over:
        remarks.append("not asked again, so an earlier reply stands")
    return grade, "; ".join(remarks)


def _answer_text(row: Any) -> str:
    if row.answer is None:
        return "no answer"
    return row.answer if row.error is None else _estimate(row.log10)


def _coverage(rows: Rows, item: Item) -> tuple[str, GridCell]:
    scoring, pooled = scoring_answers(item.reference), SEPARATOR.join(row.answer for row in rows if row.answer)
    found, points = len(scoring.split(pooled)[0]), f"{scoring.credit(pooled):.0%} of the points"
    return f"So far the team has {found} of the {len(scoring.shares)} scoring answers, and {points}.", GridCell(points)


def _combined(turn: Rows, item: Item) -> tuple[str, GridCell]:
    """The members' vote, or the geometric mean of their estimates."""
    grade: Grade
    if not (answered := [row for row in turn if row.answer is not None]):
        return "No member gave an answer.", GridCell("no answer", "unparsed")
    if item.task_type == "compensatory":
        log10, error = map(float, stats.geometric_mean(np.array([(row.log10, row.error) for row in answered], float).T))
        grade = "right" if stats.within_order(np.array(error)) else "wrong"
        return f"The geometric mean is {_with_error(log10, error)}: {grade}.", GridCell(_estimate(log10), grade)
    votes = Counter(row.answer for row in answered)
    most, grades = max(votes.values()), {row.answer: _reading(row)[0] for row in answered}
    leaders = [answer for answer, count in votes.items() if count == most]
    *others, last = (f"{answer} ({grades[answer]})" for answer in leaders)
    if others:
        return f"The vote is tied at {most} of {len(turn)} between {', '.join(others)} and {last}.", GridCell("a tie")
    return f"The vote goes to {last}, with {most} of {len(turn)}.", GridCell(leaders[0], grades[leaders[0]])


def _estimate(log10: float) -> str:
    if -3 <= log10 < 3:
        return f"{10**log10:.3g}"
    # Not by way of 10 ** log10, which some references take past a float's range.
    exponent = math.floor(log10)
    mantissa = round(10 ** (log10 - exponent), 2)
    return f"1e{exponent + 1}" if mantissa == 10 else f"{mantissa:g}e{exponent}"


def _with_error(log10: float, error: float) -> str:
    side = "above" if error >= 0 else "below"
    return f"{_estimate(log10)}, {abs(error):.2f} orders of magnitude {side} the reference"
