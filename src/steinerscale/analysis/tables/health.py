"""What a cell holds, and the faults in its data that could explain a result."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import PERSONAS_DIFFER, SEATS_DIFFER, Cell
from steinerscale.analysis.cell.replies import FIRST, FOUND_BY, NOBODY_ASKED, Stage, Teams
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import member_labels
from steinerscale.analysis.number_format import counted
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.core import ROLE_ORDER
from steinerscale.logs.reading import Group
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools, Floats, Ints, ratio
from steinerscale.stats.intervals import FEWEST_INFORMATIVE

HEALTH = Table("health", (*CELL, "protocol", "round"), "a reply")
CELLS = Table(
    "cells",
    CELL,
    "a reply",
    ("family", "mixed", "members", "prompt", "temperature", "items", "replies", "largest_n", "rounds"),
)

_NO_TEXT = "it needs whole replies, from teams of two or more"

Flags = Callable[[Ints], np.ndarray]
"""For each of some replies: 1 if it has a fault, 0 if not, and anything else if that is not known."""


@ANALYSES.register
class HealthAnalysis(Analysis):
    name = "health"
    tables = (HEALTH, CELLS)

    def add_cell(self, cell: Cell, builder: TableBuilder) -> None:
        replies, items = 0, cell.items.copy()
        for stage in cell.turns.incomplete:
            metrics = _counts(cell, stage)
            if groups := _groups(cell, stage):
                metrics = rates(cell, stage) | metrics
                items |= np.logical_or.reduce([group.covers(cell.task.items) for group in groups])
            if stage == FIRST:
                metrics |= {**_of_pool(cell), **cell.grading_checks}
            replies += int(metrics["replies"].value)
            builder.add(HEALTH, cell, metrics, **stage._asdict())
        for stage in dict.fromkeys([*cell.turns.teams, *cell.turns.judges]):
            if stage != FIRST:
                builder.add(HEALTH, cell, _of_later_turns(cell, stage), **stage._asdict())
        builder.record(
            CELLS,
            **cell.keys,
            family=cell.task.type.name,
            mixed=cell.mixed,
            members=" + ".join(member_labels(cell.team)),
            prompt=cell.condition.prompt,
            temperature=cell.condition.temperature,
            items=int(items.sum()),
            replies=replies,
            largest_n=max(cell.sizes, default=0),
            rounds=max((stage.round for stage in cell.turns.teams), default=int(bool(cell.turns.samples))),
            note=cell.task.note if items.any() else "no team is complete yet",
        )


def _groups(cell: Cell, stage: Stage) -> list[Teams]:
    """A stage's complete teams of each size and, in round 1, the samples that belong to none."""
    teams = list(cell.turns.of(stage).values())
    return [*teams, *cell.turns.samples] if stage == FIRST else teams


def _counts(cell: Cell, stage: Stage) -> Metrics:
    groups, by_size = _groups(cell, stage), cell.turns.of(stage)
    carried_over = sum(int(cell.replies.carried_over[group.rows].sum()) for group in groups)
    counts: Metrics = {
        "replies": Estimate(sum(group.rows.size for group in groups) - carried_over),
        "teams": Estimate(0),
        "incomplete_teams": Estimate(cell.turns.incomplete[stage]),
    }
    if carried_over:
        counts["carried_over"] = Estimate(carried_over)
    if not by_size:
        return counts
    curve, item = cell.observed[stage], np.concatenate([teams.item for teams in by_size.values()])
    note = None
    if curve.left_out:
        sizes = ", ".join(map(str, curve.left_out[:10])) + (", ..." if curve.left_out[10:] else "")
        note = f"too few items, or untypical ones, have a complete team of {sizes}"
    return counts | {
        "teams": Estimate(len(item), items=len(np.unique(item))),
        "items_left_out": Estimate(cell.rounds.get(stage, curve).items_left_out),
        "sizes_left_out": Estimate(len(curve.left_out), note=note),
    }


def _of_later_turns(cell: Cell, stage: Stage) -> Metrics:
    """Whether a later round went as its protocol meant."""
    replies, metrics = cell.replies, Metrics()
    speakers = [teams for role in ROLE_ORDER for teams in cell.turns.of(stage, role).values()]
    if (quotes := _item_sums(cell, speakers, lambda rows: replies.quotes[rows])).any():
        cut = _item_sums(cell, speakers, lambda rows: replies.cut_quotes[rows])
        metrics |= {"quotes": Estimate(quotes.sum()), "cut_quotes": Estimate(cut.sum())}
        metrics["cut_share"] = stats.share(ratio(cut, quotes))
    members = cell.turns.of(stage).values()
    if (advocates := _item_sums(cell, members, lambda rows: replies.kept_side[rows] >= 0)).any():
        kept = _item_sums(cell, members, lambda rows: replies.kept_side[rows] == 1)
        metrics |= {"advocates": Estimate(advocates.sum()), "kept_side": stats.share(ratio(kept, advocates))}
    return metrics


def _item_sums(cell: Cell, groups: Iterable[Teams], count: Callable[[Ints], np.ndarray]) -> Floats:
    """For each item, the sum of a count over these teams' replies."""
    sums = np.zeros(cell.task.items)
    for teams in groups:
        sums += np.bincount(teams.item, count(teams.rows).sum(axis=1), len(sums))
    return sums


def _of_pool(cell: Cell) -> Metrics:
    if cell.no_pool == PERSONAS_DIFFER:
        return {"personas": Estimate(len(cell.condition.personas), note=cell.no_pool)}
    if cell.no_pool == SEATS_DIFFER:
        return {"prompt_by_seat": Estimate(1, note=cell.no_pool)}
    if not cell.pool:
        return {}
    metrics: Metrics = {"smallest_pool": Estimate(cell.pool.sizes[cell.items].min())}
    if shared := sum(group.rows.size for group in cell.turns.first_round) - len(cell.pool.rows):
        metrics["shared_replies"] = Estimate(shared)
    if cell.pool_size_link:
        metrics["pool_size_link"] = Estimate(cell.pool_size_link, items=int(cell.items.sum()))
    return metrics


def add_counts(group: Group, counts: Mapping[str, int], builder: TableBuilder) -> None:
    """Rows of `health` that belong to no one condition."""
    keys = {"task": group.task, "team": group.team.label, "simulated": group.simulated}
    for metric, count in counts.items():
        builder.record(HEALTH, metric=metric, value=count, **keys)


def rates(cell: Cell, stage: Stage) -> Metrics:
    """How often each fault occurs among the replies that were generated."""
    replies, groups = cell.replies, _groups(cell, stage)
    asked = [group.item[~replies.carried_over[group.rows].all(axis=1)] for group in groups]
    if not any(map(len, asked)):
        return dict.fromkeys(("unparsed", "truncated", "identical", "answered_first"), absent(NOBODY_ASKED))
    teams = [teams for size, teams in cell.turns.of(stage).items() if size > 1]
    whole = _items_with_whole_replies(cell, groups)
    begun = len(np.unique(np.concatenate(asked)))

    def rate(flags: Flags, lacking: str, of: Sequence[Teams] = groups, on: Bools | None = None) -> Statistic | Estimate:
        flagged, known = np.zeros((2, cell.task.items))
        for group in of:
            values = np.where(replies.carried_over[group.rows], -1, flags(group.rows))
            flagged += np.bincount(group.item, (values == 1).sum(axis=1), len(known))
            known += np.bincount(group.item, (values >= 0).sum(axis=1), len(known))
        if on is not None:
            flagged[~on] = known[~on] = 0
        # A few items can show that a fault occurs, but not that it does not.
        if not flagged.any() and 0 < (sample := int(np.count_nonzero(known))) < min(FEWEST_INFORMATIVE, begun):
            return absent(f"not measured: only {counted(sample, 'item')} can show it")
        return stats.share(ratio(flagged, known)) if known.any() else absent(lacking)

    def late(rows: Ints) -> np.ndarray:
        return np.where(replies.asked_first[rows], 1 - replies.answered_first[rows], -1)

    def found_by(code: int) -> Statistic | Estimate:
        return rate(lambda rows: np.where(replies.found_by[rows] < 0, -1, replies.found_by[rows] == code), "no answers")

    metrics = {
        "unparsed": rate(lambda rows: replies.answer[rows] == stats.ABSTAINS, ""),
        "truncated": rate(lambda rows: replies.truncated[rows], "the log does not say why replies ended"),
        "identical": rate(
            lambda rows: _repeated(replies.text_hash[rows], replies.has_text[rows]), _NO_TEXT, teams, whole
        ),
        "answered_first": rate(lambda rows: replies.answered_first[rows], "no reply says where its answer stood"),
    }
    if replies.asked_first.any():
        metrics["ignored_answer_first"] = rate(late, "the prompt is not answer-first")
        metrics["changed_mind"] = rate(
            lambda rows: replies.changed_mind[rows], "it needs whole, answer-first replies", on=whole
        )
    # Where every answer has a marker, there is nothing to tell apart.
    if replies.found_by.max() > 0:
        metrics |= {f"found_by_{name}": found_by(code) for code, name in enumerate(FOUND_BY)}
    return metrics


def _items_with_whole_replies(cell: Cell, groups: Sequence[Teams]) -> Bools | None:
    """The items whose texts are a fair sample, or None for all. A reply that beat its early stop is a short one."""
    stopped = np.zeros(cell.task.items, bool)
    for group in groups:
        stopped[group.item[cell.replies.stopped_early[group.rows].any(axis=1)]] = True
    if not stopped.any():
        return None
    return np.isin(cell.task.ids, list(cell.task.kept_whole.get(cell.team.id, ()))) & ~stopped


def _repeated(text: Ints, has_text: np.ndarray) -> np.ndarray:
    """Marks, in no particular order, as many replies of each team as share their text with a teammate."""
    ordered = np.sort(text, axis=1)
    same = ordered[:, 1:] == ordered[:, :-1]
    repeated = np.zeros(text.shape, bool)
    repeated[:, 1:] = same
    repeated[:, :-1] |= same
    return np.where(has_text.all(axis=1, keepdims=True), repeated, np.int8(-1))
