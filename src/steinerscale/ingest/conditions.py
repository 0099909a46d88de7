"""Splitting imported replies into conditions where a table's extra columns show that their settings differed."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from decimal import Decimal

from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.ingest.flat_table import DEFAULT_NAME, Reply
from steinerscale.ingest.teams import grouped
from steinerscale.logs.schema import GENERATIONS
from steinerscale.tabular.table import InputTable, plain_name

_SAMPLING = re.compile(r"(.+\.)?(temperature|temp|top_p|top_k|min_p|max_(new_)?tokens|reasoning_effort)")
_BOOKKEEPING = re.compile(
    r"(.+\.)?((run|batch|shard|trial|sample|attempt|epoch|worker|gpu|rank|date|time)(_\w+)?|(\w+_)?seed)"
)
_MODEL = re.compile(r"(^|[._])(model|checkpoint|ckpt|llm)(_?(name|id|path|version))?$")
_SETTING = re.compile(r"model|checkpoint|ckpt|system|prompt|template|version|variant|method|shot")
_COUNTED = re.compile(
    r"((s|r|run|rep|repeat|seed|sample|trial|try|attempt|gen|generation|reply|response|agent|team)[ _#-]*)?(\d+)(\.0)?"
)
_TEAMS_TO_LOOK_AT = 300
_BOOLEAN_WORDS = {"true", "false", "yes", "no"}

Pool = list[list[Reply]]
"""One model's round-1 replies to one item under one condition, which analysis pools, team by team."""


def split_conditions(
    table: InputTable, replies: list[Reply], split_by: Collection[str], ignored: Collection[str]
) -> None:
    """Add to each reply's condition the settings that differ among one model's replies to an item.

    They may differ within a team or between an item's teams. Sampling settings are recognised by name, and `split_by`
    names further columns. Any other column that divides the replies as an experiment's factor would is refused, unless
    it is `ignored`.
    """
    splitting, left_out = _columns(table, split_by, "--split-by"), _columns(table, ignored, "--ignore-column")
    others = [name for name in table.others if name not in (*splitting, *left_out)]
    sampling = [name for name in others if _SAMPLING.fullmatch(plain_name(name))]
    unknown = [name for name in others if name not in sampling and not _is_bookkeeping(table, name)]
    if not (splitting or sampling or unknown):
        return
    values = {name: _labels(table, name) for name in (*splitting, *sampling)}

    teams = _first_rounds(replies)
    if mixed := [name for name in sampling if any(len(_values_in(team, values[name])) > 1 for team in teams)]:
        if _are_whole(table, teams, revised=any(reply.round > 1 for reply in replies)):
            table.notes.append(f"The members of a team differ in {' and '.join(mixed)}, and were kept together.")
        else:
            splitting += mixed
    for name in splitting:
        for reply in replies:
            _add_setting(reply, name, values[name][reply.row])

    pools = _pools(_first_rounds(replies))
    between = [name for name in sampling if name not in splitting and _teams_differ(values[name], pools, name in mixed)]
    whole_teams = grouped(replies, "team_key").values()
    for name in between:
        for team in whole_teams:
            # All of the team's values in round 1, as in `0.2+1`, so that no team is split.
            joined = "+".join(sorted({values[name][reply.row] for reply in team if reply.round == 1}))
            for reply in team:
                _add_setting(reply, name, joined or values[name][reply.row])
    if splitting or between:
        table.notes.append(f"Replies are filed under a condition for each {' and '.join([*splitting, *between])}.")
        teams = _first_rounds(replies)
        pools = _pools(teams)
    for name in unknown:
        _refuse_if_experimental_factor(table, name, teams, pools)


def _add_setting(reply: Reply, name: str, value: str) -> None:
    reply.condition = f"{name}={value}" if reply.condition == DEFAULT_NAME else f"{reply.condition}, {name}={value}"


def _first_rounds(replies: list[Reply]) -> list[list[Reply]]:
    """The round-1 replies of each model in each team."""
    return list(grouped((reply for reply in replies if reply.round == 1), "team_key", "model").values())


def _pools(teams: list[list[Reply]]) -> list[Pool]:
    """The pools that hold more than one of the teams."""
    pools: dict[tuple[str, ...], Pool] = {}
    for team in teams:
        first = team[0]
        pools.setdefault((first.task, first.item, first.team, first.condition, first.model), []).append(team)
    return [pool for pool in pools.values() if len(pool) > 1]


def _values_in(team: list[Reply], cells: Sequence[object]) -> set[str]:
    return {str(cells[reply.row]) for reply in team}


def _are_whole(table: InputTable, teams: list[list[Reply]], *, revised: bool) -> bool:
    """Whether the replies already make whole teams, by revising together or by their stated size."""
    if revised:
        agents = table.texts("agent")
        return all(len(_values_in(team, agents)) == len(team) for team in teams)
    return all(len(team) <= (team[0].stated_size or 1) for team in teams)


def _teams_differ(values: Sequence[str], pools: list[Pool], members_differ: bool) -> bool:
    """Whether two teams of a pool have different values.

    Where members differ, a larger team may simply have more values, so only teams of the same size are compared.
    """
    for pool in pools:
        seen: dict[int, set[str]] = {}
        for team in pool:
            own = _values_in(team, values)
            if seen.setdefault(len(team) if members_differ else 0, own) != own:
                return True
    return False


def _columns(table: InputTable, names: Collection[str], option: str) -> list[str]:
    present = {plain_name(name): name for name in table.others}
    for name in names:
        if plain_name(name) not in present:
            fix = suggest(name, table.others) if present else "It has none."
            raise SteinerscaleError(f"{option} {name}: that is not one of the further columns of {table.path}. {fix}")
    return list(dict.fromkeys(present[plain_name(name)] for name in names))


def _is_bookkeeping(table: InputTable, name: str) -> bool:
    if plain_name(name) in ("step", "persona"):
        return "turn" in table.others  # Only in an export of a log. Elsewhere `step` may be a checkpoint's.
    return plain_name(name) in GENERATIONS.names or bool(_BOOKKEEPING.fullmatch(plain_name(name)))


def _labels(table: InputTable, name: str) -> list[str]:
    """A column as text, with one spelling for each number: 1.0 is 1, and 0,70 is 0.7."""
    labels = {}
    for cell in set(table.others[name]):
        text = " ".join(str("" if cell is None else cell).split())
        if re.fullmatch(r"-?\d{1,15}([.,]\d{1,15})?", text):
            text = f"{Decimal(text.replace(',', '.')).normalize():f}"
        labels[cell] = text.encode(errors="replace").decode() or "unset"
    return [labels[cell] for cell in table.others[name]]


def _refuse_if_experimental_factor(table: InputTable, name: str, teams: list[list[Reply]], pools: list[Pool]) -> None:
    """Raise if the column splits nearly all teams, or nearly all items' teams, in the same way.

    An experiment's factor, such as a prompt, does that. A measurement of each reply, such as its latency, does not.
    """
    cells = table.others[name]
    teams = [team for team in teams if len(team) > 1][:_TEAMS_TO_LOOK_AT]
    if "agent" in table and not _MODEL.search(plain_name(name)):
        teams = []  # Numbered agents may differ by design, as personas do, but two models are never one.
    within = [_split_within_team(name, Counter(str(cells[reply.row]) for reply in team)) for team in teams]
    between = [_split_between_teams(name, cells, pool) for pool in pools[:_TEAMS_TO_LOOK_AT]]
    for splits in (within, between):
        if max(Counter(filter(None, splits)).values(), default=0) >= max(3, 0.9 * len(splits)):
            values = ", ".join(f"'{value:.30}'" for value in list(dict.fromkeys(map(str, cells)))[:4])
            raise SteinerscaleError(
                f"{table.path}: the column '{name}' divides each item's replies ({values}), which would otherwise be "
                f"pooled. Say what it is: --column model={name} for models, --split-by {name} for prompts or "
                f"other settings, or --ignore-column {name} if the replies are alike."
            )


def _split_within_team(name: str, counts: Counter[str]) -> Hashable:
    """A summary of how a column's value `counts` split one team, to compare between teams. None if they do not."""
    fewest, most = min(counts.values()), max(counts.values())
    if len(counts) < 2 or {value.lower() for value in counts} <= _BOOLEAN_WORDS:
        return None
    if fewest > 1 and fewest >= 0.75 * most:
        return len(counts)
    return None if most == 1 and _is_counter(name, counts) else frozenset(counts.items())


def _split_between_teams(name: str, cells: Sequence[object], pool: Pool) -> Hashable:
    """Each team's value in the column, if that tells a pool's teams apart by more than number or size. Else None."""
    if any(len(_values_in(team, cells)) > 1 for team in pool):
        return None
    values = [str(cells[team[0].row]) for team in pool]
    sizes = [str(team[0].stated_size or len(team)) for team in pool]
    if (
        len(set(values)) < 2
        or [value.removesuffix(".0") for value in values] == sizes
        or _is_counter(name, set(values))
    ):
        return None
    return frozenset(zip(((team[0].repeat, team[0].stated_size) for team in pool), values, strict=True))


def _is_counter(name: str, values: Collection[str]) -> bool:
    """Whether the values only number samples, as 0, 1, 2 or `run-7` and `run-9` do, and `llama-2` does not."""
    found = [match for value in values if (match := _COUNTED.fullmatch(value.lower()[:40]))]
    if len(found) < len(values) or _SETTING.search(plain_name(name)):
        return False
    numbers = [int(match[3]) for match in found]
    return all(match[1] for match in found) or max(numbers) - min(numbers) < len(numbers)
