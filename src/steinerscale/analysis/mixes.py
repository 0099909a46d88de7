"""What a mixed team is set against: each member alone, that member's own cell, and mixes drawn from models' pools."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from steinerscale import stats
from steinerscale.analysis.cell.members import Members, type_metrics
from steinerscale.analysis.cell.pool import subset_count, subset_means
from steinerscale.analysis.cell.replies import FIRST, flattened
from steinerscale.analysis.ways import Way
from steinerscale.hashing import fingerprint, without_unset
from steinerscale.settings import MemberSetting, TeamSetting

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell

_BRIEFING = ("system", "examples", "personas")
_PROMPTING = ("prompt", "template", "enforce_format", "patterns", *_BRIEFING)


def member_labels(team: TeamSetting) -> list[str]:
    """A label for each member. Members that are asked alike have the same."""
    systems = [member.system for member in team.members]
    labels = []
    for member in team.members:
        own = [member.prompt] if member.prompt else []
        if member.system:
            own.append(f"system turn of member {systems.index(member.system) + 1}")
        labels.append(f"{member.model} ({', '.join(own)})" if own else member.model)
    return labels


def members_alone(cell: "Cell") -> dict[Way, int]:
    """Each member of a team without a pool as one agent, with its number of replies. It needs no run of its own."""
    if not (cell.no_pool and cell.sizes):
        return {}
    replies, task, parts = cell.replies, cell.task, list(cell.turns.of(FIRST).values())
    if cell.reads_seat:
        # Members of other sizes were asked something else, and may even have held every clue.
        parts = [cell.turns.of(FIRST)[max(cell.first.ways or cell.sizes)]]
    item, rows = flattened(parts)
    if cell.team.imported:
        labels, seat = replies.models, replies.model[rows]
    else:
        labels = member_labels(cell.team)
        seat = np.concatenate([np.arange(teams.rows.size) % len(labels) for teams in parts])
    scores, found = type_metrics(Members.of(replies, rows[:, None]), task), {}
    for label in dict.fromkeys(labels):
        own = np.array([other == label for other in labels])[seat]
        if own.any():
            means = {name: stats.item_means(item[own], scores[name][own], task.items) for name in task.targets}
            cost, items = cell.meter.of_pool(item[own], rows[own]).first, ~np.isnan(means[task.score])
            found[Way(cell, FIRST, 1, "member", means, cost, items, label=label)] = int(own.sum())
    return found


def solo_cells(mix: "Cell", cells: Collection["Cell"]) -> dict[str, "Cell | None"]:
    """By the label of each of a mix's members, the cell in which it answers alone and is asked in the same way."""
    found = {}
    for label, member in zip(member_labels(mix.team), mix.team.members, strict=True):
        alike = (solo for solo in same_sampling(mix, member.solo_id, cells) if _asked_alike(member, mix, solo))
        found[label] = next(alike, None)
    return found


def _asked_alike(member: MemberSetting, mix: "Cell", solo: "Cell") -> bool:
    if member.prompt or member.system:
        asked = member if member.prompt else mix.condition
        same_prompt = (solo.condition.prompt, solo.condition.template) == (asked.prompt, asked.template)
        return same_prompt and briefing_of(solo) == briefing_of(mix) | without_unset({"system": member.system})
    if (own := own_sampling(solo)) or mix.condition.own_temperatures:
        return settings_but(solo, *own) == settings_but(mix, *own)
    return solo.condition.id == mix.condition.id


def same_sampling(cell: "Cell", solo_id: str, cells: Collection["Cell"]) -> list["Cell"]:
    """A model's own cells with this cell's sampling settings, in the order in which their conditions were declared."""
    records = [member.source for member in cell.team.members if member.solo_id == solo_id and member.source]
    # A model with a sampling key of its own has no cell at any other value.
    apart = [*_PROMPTING, *(key for record in records for key in record.own_sampling)]
    sampling, order = settings_but(cell, *apart), list(cell.settings)
    found = [other for other in cells if other.team.id == solo_id and settings_but(other, *apart) == sampling]
    return sorted(found, key=lambda other: order.index(other.condition.id))


def own_sampling(cell: "Cell") -> list[str]:
    """The sampling keys that the cell's first member has of its own, in place of the study's."""
    record = cell.team.members[0].source
    return list(record.own_sampling) if record else []


def settings_but(cell: "Cell", *keys: str) -> str:
    """A fingerprint that is the same for two cells whose conditions differ in nothing but these keys."""
    ignored = {"id", "label", "kinds", "model_max_tokens", "own_temperatures", *keys}
    return fingerprint(cell.condition.model_dump(exclude=ignored))


def briefing_of(cell: "Cell") -> dict[str, Any]:
    """The `system`, `examples` and `personas` of the cell's condition, where it has them."""
    return {key: value for key in _BRIEFING if (value := getattr(cell.condition, key))}


def models_by_condition(cells: Collection["Cell"]) -> list[list["Cell"]]:
    """The cells with pools, by condition and with simulated ones apart, in the order in which teams were declared."""
    found: dict[tuple[str, bool], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.pool:
            found[cell.condition.id, cell.simulated].append(cell)
    return [sorted(group, key=lambda cell: list(cell.settings).index(cell.team.id)) for group in found.values()]


def drawn_mixes(cells: Collection["Cell"]) -> Iterator[Way]:
    """The round-1 mixes that the pools allow: those that the options name, or else one of each model."""
    for models in models_by_condition(cells):
        by_label = {cell.team.label: cell for cell in models}
        for label, members in (models[0].task.options.mixes or {"one of each": list(by_label)}).items():
            can_be_drawn = len(set(members)) > 1 and set(members) <= by_label.keys()
            if can_be_drawn and (way := _drawn_mix(label, [by_label[member] for member in members])):
                yield way


def _drawn_mix(label: str, seats: Sequence["Cell"]) -> Way | None:
    task, keep = seats[0].task, np.logical_and.reduce([cell.items for cell in seats])
    count, parts, costs = subset_count(int(keep.sum()), len(seats)), [], []
    for cell, members in Counter(seats).items():
        assert cell.pool and cell.vote_costs
        if not keep.any() or cell.pool.sizes[keep].min() < members:
            return None
        parts.append((cell.pool, cell.pool.subsets(members, keep, cell.seed("mix"), count).reshape(-1, members)))
        costs.append(cell.vote_costs.of_team(members))
    scores = type_metrics(Members.joined(parts), task)
    means = {name: subset_means(scores[name], keep) for name in task.targets}
    return Way(seats[0], FIRST, len(seats), "drawn", means, reduce(add, costs), keep, label=label, seats=tuple(seats))
