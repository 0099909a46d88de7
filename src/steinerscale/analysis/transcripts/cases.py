"""Choosing, with a seed, among the teams that fit a rule: a few for `show`, and a list for each count of the report."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from steinerscale import stats
from steinerscale.analysis.cell.cell import Cell, cells_of
from steinerscale.analysis.cell.chains import relayed
from steinerscale.analysis.cell.replies import FIRST, GroupReplies, Replies, Teams, read_group
from steinerscale.analysis.cell.task import AnalyzedTask, Options, known_labels, select, setting_labels
from steinerscale.analysis.transcripts import rules
from steinerscale.analysis.transcripts.rules import RULES, TELLING, Outcomes, Phase
from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.hashing import text_hash
from steinerscale.logs.reading import Group, Log
from steinerscale.settings import ProtocolSetting
from steinerscale.stats.arrays import Bools, Ints

_READABLE_SIZES = range(2, 6)
_MOST_LISTED = 50
_LISTED_OVER_GROUPS = 500
_MOST_ANSWERS = 5
_LONGEST_ANSWER = 40


@dataclass(frozen=True)
class Case:
    """One team on one item, followed through one protocol."""

    group: Group = field(hash=False)
    item_id: int
    condition_id: str
    team_size: int
    repeat: int
    protocol_id: str | None


@dataclass(frozen=True)
class Wanted:
    """Labels to search among. An empty one leaves the choice open."""

    tasks: Collection[str] = ()
    teams: Collection[str] = ()
    item: str | None = None
    subset: str | None = None
    condition: str | None = None
    protocol: str | None = None
    team_size: int | None = None
    repeat: int | None = None


class _Candidates(NamedTuple):
    """Teams of one cell, size and protocol, to choose among. Each array has an entry per team."""

    cell: Cell
    size: int
    protocol: ProtocolSetting | None
    item: Ints
    repeat: Ints
    whole: Bools
    """Whether the replies that a reader would look at first are all there, and were written out in full."""

    @classmethod
    def of(cls, cell: Cell, outcomes: Outcomes) -> "_Candidates":
        teams, whole = outcomes.teams, np.all(cell.replies.has_text[outcomes.last], axis=1)
        return cls(cell, outcomes.size, cell.protocol(outcomes.protocol), teams.item, teams.repeat, whole)

    def choose(self, fits: Bools, count: int, salt: str) -> dict[int, int]:
        """The positions of up to `count` teams, each on another item, with the lot that each drew.

        Whole ones come first, and then the lots decide, which do not depend on the order of the files.
        """
        fitting = np.flatnonzero(fits)
        item = self.item[fitting]
        salted = text_hash(f"{salt} {self.cell.condition.id} {self.size} {self.protocol and self.protocol.id}")
        lots = pd.util.hash_array((self.cell.task.ids[item] ^ salted) + self.repeat[fitting])
        order = np.lexsort((lots, ~self.whole[fitting]))
        chosen = order[np.sort(np.unique(item[order], return_index=True)[1])[:count]]
        return dict(zip(fitting[chosen].tolist(), lots[chosen].tolist(), strict=True))

    def case(self, position: int) -> Case:
        cell, protocol_id = self.cell, self.protocol.id if self.protocol else None
        item_id, repeat = int(cell.task.ids[self.item[position]]), int(self.repeat[position])
        return Case(Group(cell.task.name, cell.team), item_id, cell.condition.id, self.size, repeat, protocol_id)


def find_cases(log: Log, rule: str | None, wanted: Wanted, *, count: int, seed: int) -> list[Case]:
    """Up to `count` teams that fit the rule, or any teams, each on another item and spread over tasks and teams.

    Groups are read one at a time in a seeded order, until there are enough.
    """
    if rule is not None and rule not in RULES:
        raise SteinerscaleError(f"There is no case '{rule}'. {suggest(rule, RULES)}")
    found: list[list[Case]] = []
    # The fewest draws, since none is made.
    task_named = cache(lambda name: AnalyzedTask(log, name, Options(draws=100)))
    any_wanted = False
    for group in _groups(log, wanted, seed):
        task, items = task_named(group.task), _items(log, group.task, wanted)
        if rule and not RULES[rule].suits(task.type.name):
            any_wanted = True
        elif items != []:
            searched = list(_search(read_group(log, group, task, items), task, rule, wanted))
            any_wanted |= bool(searched)
            if cases := _most_readable(searched, count, f"{seed} {rule}"):
                found.append(cases)
        if len(found) == count:
            break
    if not any_wanted and (rule is None or wanted != Wanted()):
        raise SteinerscaleError(
            f"No team matches these options. `steinerscale status {log.root}` lists what the log has."
        )
    return [case for cases in zip_longest(*found) for case in cases if case][:count]


def _groups(log: Log, wanted: Wanted, seed: int) -> list[Group]:
    """Real teams before simulated ones, and the tasks in turn."""
    selection = select(log, Options(), wanted.tasks, wanted.teams)
    groups = [group for of_task in selection.values() for group in of_task]
    known_labels("condition", wanted.condition, setting_labels(log, "condition"))
    known_labels("protocol", wanted.protocol, setting_labels(log, "protocol"))
    if wanted.item is not None:
        ids = {entry.label for task in selection for entry in log.catalog.items(task).values()}
        if wanted.item not in ids:
            raise SteinerscaleError(f"The log has no item '{wanted.item}'. Its ids look like '{min(ids)}'.")
    by_task: dict[str, list[Group]] = {}
    for group in sorted(groups, key=lambda group: text_hash(f"{seed} {group.key}")):
        by_task.setdefault(group.task, []).append(group)
    in_turn = [group for turn in zip_longest(*by_task.values()) for group in turn if group]
    return sorted(in_turn, key=lambda group: group.simulated)


def _items(log: Log, task: str, wanted: Wanted) -> list[int] | None:
    """The ids of the wanted items, or None for all."""
    if wanted.item is None and wanted.subset is None:
        return None
    return [
        key
        for key, logged in log.catalog.items(task).items()
        if wanted.item in (None, logged.label) and wanted.subset in (None, *logged.item.subsets)
    ]


def _search(
    read: GroupReplies, task: AnalyzedTask, rule: str | None, wanted: Wanted
) -> Iterator[tuple[_Candidates, Bools]]:
    """The wanted teams, and which of them fit the rule."""
    for cell in cells_of(read, task):
        if wanted.condition not in (None, cell.condition.label):
            continue
        searched = _by_rule(cell, rule) if rule else _begun(cell, read.turns)
        for candidates, fits in searched:
            asked = np.full(len(fits), wanted.team_size in (None, candidates.size))
            asked &= wanted.protocol in (None, candidates.protocol and candidates.protocol.label)
            if wanted.repeat is not None:
                asked &= candidates.repeat == wanted.repeat
            if asked.any():
                yield candidates, fits & asked


def _by_rule(cell: Cell, rule: str) -> Iterator[tuple[_Candidates, Bools]]:
    for outcomes in rules.every_outcome(cell):
        yield _Candidates.of(cell, outcomes), outcomes.matches.get(rule, np.zeros(len(outcomes.last), bool))


def _begun(cell: Cell, turns: pd.DataFrame) -> Iterator[tuple[_Candidates, Bools]]:
    """Every team with a reply. One that an interruption left incomplete fits no rule, but can still be looked at."""
    own = turns[turns["condition_id"] == cell.condition.id]
    for (protocol_id, size), part in own.groupby(["protocol_id", "team_size"], observed=True, dropna=False):
        setting = cell.settings.get(str(protocol_id))
        protocol = setting if isinstance(setting, ProtocolSetting) else None
        complete = (part["length"] >= size) | (part["role"] == "judge")
        whole = cell.replies.has_text[part["start"]] & complete.to_numpy(bool)
        found = _Candidates(cell, int(size), protocol, part["item"].to_numpy(), part["repeat"].to_numpy(), whole)
        yield found, np.ones(len(part), bool)


def _most_readable(searched: list[tuple[_Candidates, Bools]], count: int, salt: str) -> list[Case]:
    """Small teams with whole replies come first, and of those the ones that debated."""
    ranked = []
    for candidates, fits in searched:
        protocol = candidates.protocol
        debated, revised = protocol and protocol.is_debate, protocol and not protocol.is_judge
        preference = (candidates.size not in _READABLE_SIZES, not debated, not revised, protocol is not None)
        for position, lot in candidates.choose(fits, count, salt).items():
            ranked.append(((not candidates.whole[position], *preference, lot), candidates.case(position)))
    by_item: dict[int, Case] = {}
    for _, case in sorted(ranked, key=lambda pair: pair[0]):
        by_item.setdefault(case.item_id, case)
    return list(by_item.values())[:count]


class Listed(NamedTuple):
    """One team in a list."""

    case: Case
    answers: list[str]
    """A line for round 1 and one for the end. There are none for a private task."""
    whole: bool
    """Whether the replies at the end were written out in full."""
    has_text: bool
    """Whether there is any more to read than the answers."""


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One result, such as a model's vote in round 1, split by the rules."""

    group: Group
    condition: str
    phase: Phase
    protocol: str | None
    size: int
    teams: int
    items: int
    lists: "dict[str, CaseList]" = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class CaseList:
    """The teams of a result that fit one rule: how many they are, and the first few."""

    result: Breakdown = field(repr=False)
    rule: str
    teams: int
    items: int
    share: float
    """Its share of the teams, with every item weighing the same, as in the tables."""
    listed: list[Listed]


def breakdowns(cell: Cell, groups: int) -> Iterator[Breakdown]:
    """The breakdowns of round 1 and of each protocol's end, for the largest teams that were run.

    The more `groups` the log has, the shorter its lists, since a report has no room for more. Telling ones are longer.
    """
    most = min(max(_LISTED_OVER_GROUPS // groups, 3), _MOST_LISTED)
    for outcomes, counted in _results(cell):
        if not counted.any():
            continue
        item, candidates = outcomes.teams.item, _Candidates.of(cell, outcomes)
        repeats = np.bincount(item[counted], minlength=cell.task.items)
        place = Group(cell.task.name, cell.team), cell.condition.label, outcomes.phase, outcomes.protocol, outcomes.size
        result = Breakdown(*place, teams=int(counted.sum()), items=int(np.count_nonzero(repeats)))
        for rule, matches in outcomes.matches.items():
            # With partial credit the teams are split by their points, and a lost vote is only for `show`.
            if RULES[rule].phase != outcomes.phase or (rule == "outvoted" and outcomes.in_points):
                continue
            fits = matches & counted
            chosen = candidates.choose(fits, 4 * most if rule in TELLING else most, f"{cell.task.options.seed} {rule}")
            listed = [_listed(candidates, outcomes, position) for position in chosen]
            share = float((1 / repeats[item[fits]]).sum() / result.items)
            result.lists[rule] = CaseList(result, rule, int(fits.sum()), len(np.unique(item[fits])), share, listed)
        yield result


def _results(cell: Cell) -> Iterator[tuple[Outcomes, Bools]]:
    """The outcomes to break down, each with the teams that its table counts."""
    first = cache(partial(rules.first_round, cell))
    last = {stage.protocol: stage for stage, curve in cell.observed.items() if curve.ways}
    for stage in last.values():
        curve = cell.observed[stage]
        if (size := max(curve.ways)) in cell.sizes:
            found = rules.revised(cell, first(size), stage.protocol) if stage.protocol else first(size)
            counted = found.reached == stage.round if stage.protocol else _in_every_round(cell, found.teams, size)
            yield found, counted & curve.items[found.teams.item]
    for stage, by_size in cell.turns.judges.items():
        if (size := max(by_size)) in cell.sizes:
            found = rules.judged(cell, first(size), stage)
            yield found, np.ones(len(found.last), bool)
    for protocol, relays in relayed(cell).items():
        chains = relays[max(relays)]
        yield rules.relay(cell, protocol, chains), chains.keep[chains.item]


def _in_every_round(cell: Cell, first: Teams, size: int) -> Bools:
    """Round 1 is reported over the repeats that all rounds have, unless that would cost it items."""
    counted = np.ones(len(first.item), bool)
    if FIRST in cell.rounds and cell.rounds[FIRST].items_left_out <= cell.first.items_left_out:
        for stage in (stage for stage, curve in cell.rounds.items() if size in curve.ways):
            counted &= np.isin(np.arange(len(counted)), first.matching(cell.turns.teams[stage][size])[0])
    return counted


def _listed(candidates: _Candidates, outcomes: Outcomes, position: int) -> Listed:
    cell, case, whole = candidates.cell, candidates.case(position), bool(candidates.whole[position])
    if cell.task.private:
        return Listed(case, [], whole, has_text=False)
    item = cell.task.by_id[case.item_id]
    first, last, reached = outcomes.teams.rows[position], outcomes.last[position], outcomes.reached[position]
    turns = [(f"Step {reached} of {len(item.steps)}" if outcomes.phase == "steps" else "Round 1", first)]
    if outcomes.phase == "later":
        turns.append(("Judge" if outcomes.by_judge else f"Round {reached}", last))
    lines = []
    for (title, rows), score in zip(turns, outcomes.scores, strict=False):
        points = f", {score[position]:.0%} of the points" if outcomes.in_points else ""
        lines.append(f"{title}{points}: {_answers(cell.replies, rows, item)}")
    has_text = bool((cell.replies.has_text[last] | cell.replies.stopped_early[last]).any())
    return Listed(case, lines, whole, has_text)


def _answers(replies: Replies, rows: Ints, item: Item) -> str:
    """One turn's answers in a line, such as "7 ×3; 5 ×1 (right); no answer ×1"."""
    given = rows[replies.answer[rows] != stats.ABSTAINS]
    errors, correct = replies.error[given], replies.correct[given]
    if len(given) == 1 and not np.isnan(errors[0]):
        parts = [f"off by {errors[0]:+.2f} orders of magnitude"]
    elif len(given) and not np.isnan(errors[0]):
        members = f"members by {errors.min():+.2f} to {errors.max():+.2f}, with {correct.sum()} within one"
        parts = [f"the mean is off by {errors.mean():+.2f} orders of magnitude, and {members}"]
    else:
        texts = [replies.answer_texts[code] for code in replies.answer[given].tolist()]
        right = set(compress(texts, correct))
        if item.kind == "list":
            scoring = scoring_answers(item.reference)
            splits = list(map(scoring.split, texts))
            scored = [scoring.names[position] for found, _ in splits for position in sorted(found)]
            texts, right = scored + [text for _, unmatched in splits for text in unmatched], set(scored)
        parts = _commonest(texts, right)
    if silent := len(rows) - len(given):
        parts.append(f"no answer ×{silent}")
    return "; ".join(parts)


def _commonest(texts: list[str], right: set[str]) -> list[str]:
    """The commonest answers with their counts, and a right one however rare."""
    counts = Counter(texts).most_common()
    shown = counts[:_MOST_ANSWERS]
    if right and right.isdisjoint(dict(shown)):
        shown[-1] = next(pair for pair in counts if pair[0] in right)
    parts = []
    for text, count in shown:
        short = text if len(text) <= _LONGEST_ANSWER else f"{text[:_LONGEST_ANSWER]}…"
        parts.append(f"{short} ×{count} (right)" if text in right else f"{short} ×{count}")
    if others := len(texts) - sum(count for _, count in shown):
        parts.append(f"others ×{others}")
    return parts
