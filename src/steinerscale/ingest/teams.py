"""Arranging imported replies into teams and rounds, and comparing those with what the log already has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from steinerscale.errors import SteinerscaleError
from steinerscale.hashing import fingerprint
from steinerscale.ingest.flat_table import DEFAULT_NAME, Reply, labels
from steinerscale.logs.reading import Log
from steinerscale.settings import ConditionSetting, MemberSetting, ProtocolSetting, Setting, SettingType, TeamSetting
from steinerscale.tabular.table import InputTable, cell_text

_ITEMS_TO_DETECT_SHARING = 50
"""With fewer items, analysis may not notice that teams were drawn from one pool."""
_CONTENT = (
    *("model", "reply_hash", "reader", "seed", "finish_reason", "logprob", "score", "kept_grade"),
    *("prompt_tokens", "cached_tokens", "output_tokens"),
)
"""The columns in which two replies must agree to be the same. An import that lacks reasoning tokens has the same."""
_content = attrgetter(*_CONTENT)


def grouped(replies: Iterable[Reply], *names: str) -> dict[Any, list[Reply]]:
    """The replies by their values of these attributes."""
    groups, key = defaultdict(list), attrgetter(*names)
    for reply in replies:
        groups[key(reply)].append(reply)
    return dict(groups)


def arrange_teams(table: InputTable, replies: list[Reply]) -> list[Reply]:
    """Give each reply its protocol, its team's size and an agent's number from 0. Exact repeats are left out."""
    protocols, agents = table.texts("protocol"), labels(table, "agent")
    table.refuse_damaged()
    for reply in replies:
        if reply.round > 1:
            if not agents:
                raise table.error(reply.row, "later rounds need an `agent` column, to say who revised which reply.")
            reply.protocol = protocols[reply.row] or DEFAULT_NAME
    arranged: list[Reply] = []
    short = 0
    for team in grouped(replies, "team_key").values():
        _number_agents(table, team, agents)
        for turn in grouped(team, "protocol", "round").values():
            by_agent: dict[int, Reply] = {}
            for reply in turn:
                first = by_agent.setdefault(reply.agent, reply)
                if _content(first) != _content(reply) or first.reasoning_tokens != reply.reasoning_tokens:
                    raise _second_reply(table, first, reply)
            arranged += by_agent.values()
            short += len(by_agent) < team[0].team_size

    if short:
        table.notes.append(f"Teams that lack a member's reply in some round: {short:,}.")
    if repeated := len(replies) - len(arranged):
        table.notes.append(f"Rows left out because they repeat an agent's reply exactly: {repeated:,}.")
    if len({(reply.task, reply.item) for reply in arranged}) < _ITEMS_TO_DETECT_SHARING:
        members = [reply for reply in arranged if reply.round == 1 and reply.team_size > 1]
        if len(grouped(members, "team_key")) > len(grouped(members, "task", "item", "team", "condition")):
            table.notes.append(
                "Items have several teams. If those were drawn from one pool of replies, import the pool instead: on "
                "so few items, analysis cannot always tell, and would count a reply twice."
            )
    return arranged


def _number_agents(table: InputTable, team: list[Reply], agents: list[str] | None) -> None:
    """Set `agent` and `team_size` in the replies of one team to one item."""
    stated_size = team[0].stated_size
    if agents:
        numbers = _numbers_of({agents[reply.row] for reply in team}, stated_size)
        for reply in team:
            reply.agent = numbers[agents[reply.row]]
    else:
        # By model, so that an agent's number means the same member of a mixed team on every item.
        for agent, reply in enumerate(sorted(team, key=attrgetter("model"))):
            reply.agent = agent
    members = len({reply.agent for reply in team})
    if stated_size and members > stated_size:
        raise table.error(
            team[-1].row,
            f"item '{team[0].item}' has {members} agents in a team whose `team_size` is {stated_size}. "
            "Tell its teams apart with a `repeat` column.",
        )
    for reply in team:
        reply.team_size = stated_size or members


def _numbers_of(names: set[str], size: int) -> dict[str, int]:
    """A number from 0 for each agent's name. Numbers that fit the team's size are kept, and others are ranked."""
    digits = {name: name.removesuffix(".0") for name in names}
    if not all(text.isdecimal() and len(text) < 10 for text in digits.values()):
        return {name: agent for agent, name in enumerate(sorted(names))}
    values = {name: int(text) for name, text in digits.items()}
    if max(values.values()) < size:
        return values
    rank = {value: agent for agent, value in enumerate(sorted(set(values.values())))}
    return {name: rank[value] for name, value in values.items()}


def _second_reply(table: InputTable, first: Reply, second: Reply) -> SteinerscaleError:
    protocols = table.cells("protocol")
    fix = "Tell them apart with a `repeat`, `team_size`, `round` or `condition` column."
    if first.model != second.model:
        fix = "Number a mixed team's agents across its models, or remove the `agent` column."
    elif protocols[first.row] != protocols[second.row]:
        fix = "All protocols share round 1. Give each its own `condition` if theirs differ."
    return table.error(
        second.row,
        f"the same agent has another reply to item '{first.item}' in round {first.round}, on "
        f"{table.places[first.row]}. {fix}",
    )


def _setting_id(type: SettingType, label: str, simulated: bool = False) -> str:
    # A name is all that is known about an imported setting. No generated one has a fingerprint of this form.
    return fingerprint(["imported", type, label, simulated])


@cache
def named_setting(type: SettingType, label: str) -> Setting:
    """An imported condition or protocol."""
    setting = ConditionSetting if type == "condition" else ProtocolSetting
    return setting(id=_setting_id(type, label), label=label, imported=True)


def protocol_id(label: str | None) -> str | None:
    return named_setting("protocol", label).id if label else None


def team_setting(label: str, replies: Sequence[Reply], logged: Mapping[str, Setting]) -> TeamSetting:
    """The team that gave these replies. Its models cannot differ from those that it has in the log."""
    found = sorted({(reply.model, reply.simulated) for reply in replies})
    models = [model for model, _ in found]
    if len(set(models)) < len(models):
        raise SteinerscaleError(f"A model of team '{label}' has both simulated and real replies. Import them apart.")
    mixed, simulated = len(found) > 1, any(is_simulated for _, is_simulated in found)
    id = _setting_id("team", label, simulated)
    known = logged.get(id)
    before = [member.model for member in known.members] if isinstance(known, TeamSetting) else models
    if before != models:
        raise SteinerscaleError(
            f"In the log, team '{label}' consists of {', '.join(before)}; in this file, of {', '.join(models)}. "
            "Give this one another name with --team. To import one mixed team, put all its rows in one file."
        )
    members = tuple(
        MemberSetting(model=model, solo_id=_setting_id("team", model, is_simulated) if mixed else id, prompt=None)
        for model, is_simulated in found
    )
    return TeamSetting(id=id, label=label, imported=True, mixed=mixed, simulated=simulated, members=members)


def new_replies(table: InputTable, replies: list[Reply], team: TeamSetting, log: Log) -> list[Reply]:
    """Of one team's replies to one task, those that the log lacks. A turn that it has with others is refused."""
    task = replies[0].task
    logged = _logged_turns(log, task, team, keeps_grades={reply.kept_grade is not None for reply in replies})
    turns = grouped(replies, "item", "condition", "repeat", "protocol", "round", "team_size")
    has_agents = "agent" in table and bool(cell_text(table.columns["agent"][0]))
    new = []
    for (item, condition, repeat, protocol, round, size), turn in turns.items():
        where = item, named_setting("condition", condition).id, repeat
        previous_protocol = protocol if round > 2 else None  # All protocols share round 1.
        previous_in_file = (item, condition, repeat, previous_protocol, round - 1, size) in turns
        previous_in_log = size in logged.get((*where, protocol_id(previous_protocol), round - 1), {})
        if round > 1 and not (previous_in_file or previous_in_log):
            raise table.error(
                turn[0].row,
                f"item '{item}' has round {round}, but its team has no round {round - 1} (counting from 1).",
            )
        by_size = logged.get((*where, protocol_id(protocol), round), {})
        known = by_size.get(size, {})
        # Unless the file says which agent is which, the order of its rows means nothing.
        if known and not has_agents and Counter(map(_content, turn)) == Counter(known.values()):
            continue
        clashing = [reply for reply in turn if reply.agent in known and known[reply.agent] != _content(reply)]
        if by_size and not known and not turn[0].stated_size:
            # The size was only counted, so another size means that the file has grown or shrunk since.
            # Keeping both would put the replies that they share into the pool twice.
            clashing = turn
        if clashing:
            free_repeat = 1 + max(repeat for _, _, repeat, _, _ in logged)
            raise table.error(
                clashing[0].row,
                f"the log already has different replies to item '{item}' of task '{task}', from team '{team.label}' "
                f"under condition '{condition}'. Nothing was imported. Tell the new ones apart with --model or --team "
                "(another model), --condition (another prompt or temperature), --task (other questions) or "
                f"--repeat {free_repeat} (only further samples). For a corrected or longer version of a file, start a "
                "new log with --out.",
            )
        new += [reply for reply in turn if reply.agent not in known]
    return new


def _logged_turns(
    log: Log, task: str, team: TeamSetting, keeps_grades: set[bool]
) -> dict[tuple[Any, ...], dict[int, dict[int, tuple[Any, ...]]]]:
    """The `_CONTENT` of a team's logged replies: by item, condition, repeat, protocol and round, then size and agent.

    They must have been graded as the new ones are, with or without `keeps_grades`.
    """
    if (task, team.id) not in log.generations.groups:
        return {}
    place = ["item", "condition_id", "repeat", "protocol_id", "round", "team_size", "agent"]
    rows = log.stored(team.id, [*place, *_CONTENT], log.catalog.items_for_import(task)).table
    were_kept = {grade is not None for grade in rows["kept_grade"].unique().to_pylist()}
    if were_kept and not keeps_grades <= were_kept:
        raise SteinerscaleError(
            f"The log's replies of team '{team.label}' to task '{task}' were imported "
            f"{'with' if True in were_kept else 'without'} --keep-grades, and one team's results cannot rest on two "
            "ways of grading. Nothing was imported. Name another task with --task, or another log with --out."
        )
    turns: dict[tuple[Any, ...], dict[int, dict[int, tuple[Any, ...]]]] = defaultdict(lambda: defaultdict(dict))
    columns = (column.to_pylist() for column in rows.columns)
    for item, condition, repeat, protocol, round, size, agent, *content in zip(*columns, strict=True):
        turns[item, condition, repeat, protocol, round][size][agent] = tuple(content)
    return turns
