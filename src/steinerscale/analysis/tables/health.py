"""What a cell holds, and the faults in its data that could explain a result."""

from collections.abc import Iterator, Mapping

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.cell import PERSONAS_DIFFER, SEATS_DIFFER, Cell
from steinerscale.analysis.cell.replies import FIRST, FOUND_BY, NOBODY_ASKED, Stage, Teams, flattened
from steinerscale.analysis.interfaces import ANALYSES, Analysis
from steinerscale.analysis.mixes import member_labels
from steinerscale.analysis.number_format import counted
from steinerscale.analysis.results import CELL, Table
from steinerscale.analysis.table_builder import Metrics, TableBuilder, absent
from steinerscale.core import ROLE_ORDER
from steinerscale.logs.reading import Group
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools, Ints, ratio
from steinerscale.stats.intervals import FEWEST_INFORMATIVE

HEALTH = Table("health", (*CELL, "protocol", "round"), "a reply")
CELLS = Table(
    "cells",
    CELL,
    "a reply",
    ("family", "mixed", "members", "prompt", "temperature", "items", "replies", "largest_n", "rounds"),
)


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
                builder.add(HEALTH, cell, _of_later_turn(cell, stage), **stage._asdict())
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
        sizes = ", ".join(map(str, curve.left_out[:10])) + (", ..." if len(curve.left_out) > 10 else "")
        note = f"too few items, or untypical ones, have a complete team of {sizes}"
    return counts | {
        "teams": Estimate(len(item), items=len(np.unique(item))),
        "items_left_out": Estimate(cell.rounds.get(stage, curve).items_left_out),
        "sizes_left_out": Estimate(len(curve.left_out), note=note),
    }


def _of_later_turn(cell: Cell, stage: Stage) -> Metrics:
    """Whether a later round went as its protocol meant."""
    replies, metrics, items = cell.replies, Metrics(), cell.task.items
    item, rows = flattened([teams for role in ROLE_ORDER for teams in cell.turns.of(stage, role).values()])
    quotes, cut = np.bincount(item, replies.quotes[rows], items), np.bincount(item, replies.cut_quotes[rows], items)
    if quotes.any():
        metrics |= {"quotes": Estimate(quotes.sum()), "cut_quotes": Estimate(cut.sum())}
        metrics["cut_share"] = stats.share(ratio(cut, quotes))
    if members := list(cell.turns.of(stage).values()):
        item, rows = flattened(members)
        sides = replies.kept_side[rows]
        if (advocates := sides >= 0).any():
            metrics["advocates"] = Estimate(float(advocates.sum()))
            metrics["kept_side"] = stats.share(stats.item_means(item[advocates], sides[advocates], items))
    return metrics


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
    replies, (item, rows) = cell.replies, flattened(_groups(cell, stage))
    if not (asked := ~replies.carried_over[rows]).any():
        return dict.fromkeys(("unparsed", "truncated", "identical", "answered_first"), absent(NOBODY_ASKED))
    fewest_items = min(FEWEST_INFORMATIVE, int(np.count_nonzero(np.bincount(item[asked]))))

    def rate(flags: np.ndarray, lacking: str, among: Bools | bool = True) -> Statistic | Estimate:
        """`flags` is 1 for a reply with the fault and 0 for one without. Anything else means that it is not known."""
        known = (flags >= 0) & asked & among
        shares = stats.item_means(item[known], flags[known], cell.task.items)
        if not (items := int((shares >= 0).sum())):
            return absent(lacking)
        # A few items can show that a fault occurs, but not that it does not.
        if items < fewest_items and not (shares > 0).any():
            return absent(f"not measured: only {counted(items, 'item')} can show it")
        return stats.share(shares)

    whole = _among_whole_replies(cell, item, rows)
    repeated = np.concatenate(list(_repeats_a_teammate(cell, stage)))
    metrics = {
        "unparsed": rate(replies.answer[rows] == stats.ABSTAINS, ""),
        "truncated": rate(replies.truncated[rows], "the log does not say why replies ended"),
        "identical": rate(repeated, "it needs whole replies, from teams of two or more", whole),
        "answered_first": rate(replies.answered_first[rows], "no reply says where its answer stood"),
    }
    if replies.asked_first.any():
        late, asked_first = 1 - replies.answered_first[rows], replies.asked_first[rows]
        metrics["ignored_answer_first"] = rate(late, "the prompt is not answer-first", asked_first)
        metrics["changed_mind"] = rate(replies.changed_mind[rows], "it needs whole, answer-first replies", whole)
    # Where every answer has a marker, there is nothing to tell apart.
    if replies.found_by.max() > 0:
        found_by = replies.found_by[rows]
        for code, name in enumerate(FOUND_BY):
            metrics[f"found_by_{name}"] = rate(found_by == code, "no answers", found_by >= 0)
    return metrics


def _among_whole_replies(cell: Cell, item: Ints, rows: Ints) -> Bools | bool:
    """Which of these replies' texts are a fair sample. A reply that ended before it could be stopped is a short one."""
    if not len(stopped := item[cell.replies.stopped_early[rows]]):
        return True
    fair = np.isin(cell.task.ids, list(cell.task.kept_whole.get(cell.team.id, ())))
    fair[stopped] = False
    return fair[item]


def _repeats_a_teammate(cell: Cell, stage: Stage) -> Iterator[Ints]:
    """For each reply of `_groups`, whether a teammate's has the same text, or -1 where that cannot be known."""
    for n, teams in cell.turns.of(stage).items():
        known = cell.replies.has_text[teams.rows].all(axis=1, keepdims=True) & (n > 1)
        yield np.where(known, stats.support(cell.replies.text_hash[teams.rows]) > 1, -1).ravel()
    if stage == FIRST:
        yield from (np.full(samples.rows.size, -1) for samples in cell.turns.samples)
