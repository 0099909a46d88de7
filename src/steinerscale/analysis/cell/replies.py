"""One task and team's rows as plain arrays, gathered into the teams that are complete."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from steinerscale.analysis.cell.task import Task
from steinerscale.analysis.interfaces import TaskType
from steinerscale.core import KINDS_GRADED_LATER, OPENING, Role, ScorerRole, TurnPlan
from steinerscale.grading.kinds.base import ANSWER_KINDS
from steinerscale.logs.reading import Group, Log, Rows
from steinerscale.logs.schema import EXTRACTED, STOPPED_EARLY
from steinerscale.logs.scores import Scored
from steinerscale.logs.storage.store import REPLY_KEY
from steinerscale.registry import TASK_TYPES
from steinerscale.settings import Setting
from steinerscale.stats import ABSTAINS, item_means
from steinerscale.stats.arrays import Bools, Credits, Floats, Ints

_KEYS = ("item_id", "condition_id", "protocol_id", "round", "team_size", "repeat", "turn", "role")
_TOKENS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "answer_tokens")
_MEASURES = (*_TOKENS, "logprob", "score")
_READING = ("reader", "finish_reason", "answered_first", "changed_mind", "found_by", "carried_over")
_VALUES = (
    "model",
    "answer",
    "correct",
    "credit",
    "reply_hash",
    "mean_logprob",
    "quotes",
    "cut_quotes",
    *_READING,
    *_MEASURES,
)
_WRONG_REPLIES_SEARCHED = 500
"""At most, under each condition."""
FOUND_BY = ("marker", "json", "bare", "conclusion")
NOBODY_ASKED = "every team had stopped, so nobody was asked"

Measure = NDArray[np.floating[Any]]


class Stage(NamedTuple):
    """A round under a protocol, by its label."""

    protocol: str | None
    round: int

    @property
    def previous(self) -> "Stage":
        return FIRST if self.round <= 2 else Stage(self.protocol, self.round - 1)


FIRST = Stage(None, 1)


@dataclass(frozen=True)
class Replies:
    """An entry per row of the group. What the log does not say is NaN."""

    answer: Ints
    """A code that holds within the group, or `ABSTAINS`."""
    correct: Bools
    """Whether it has full credit."""
    credit: Credits
    """From 0 to 1. The same booleans as `correct`, unless some reply has partial credit."""
    error: Floats
    """NaN for a reply that abstains, and where the task type has no `error`."""
    values: Floats | None
    """(replies, values), from the task type's `reply_values`, if it has that."""
    text: Ints
    """A hash of the reply."""
    has_text: Bools
    """False where only an extracted answer was imported, or the reply was stopped early."""
    stopped_early: Bools
    carried_over: Bools
    """Whether the speaker was not asked, so that the row only repeats an earlier reply. It votes, but is no reply."""
    model: Ints
    passed: Ints
    """For a reply to a step: the member whose answer to the step before it was shown, or -1."""
    quotes: Ints
    cut_quotes: Ints
    """How many replies its prompt quoted, and how many of those were cut."""
    kept_side: NDArray[np.int8]
    """Whether it gives the answer that its protocol `assigned` to it: 1, 0, or -1 where there is none."""
    truncated: Measure
    answered_first: Measure
    asked_first: Bools
    """Whether the reply was read as one to an answer-first prompt."""
    changed_mind: NDArray[np.int8]
    """1, 0, or -1 where it is not known."""
    found_by: NDArray[np.int8]
    """A position in `FOUND_BY`, or -1."""
    prompt_tokens: Measure
    cached_tokens: Measure
    cache_write_tokens: Measure
    output_tokens: Measure
    reasoning_tokens: Measure
    answer_tokens: Measure
    logprob: Measure
    mean_logprob: Measure
    score: Measure
    score_weight: Measure
    models: list[str]
    """The label of each code in `model`."""
    answer_keys: Ints
    """For each code in `answer`, a hash that holds across groups."""
    answer_texts: "pd.Index[str]"
    """For each code in `answer`, the answer."""
    previous: Ints | None = None
    """Where the task type is `cumulative`: the position of the member's reply in the round before, or -1."""
    scores: Sequence[Scored] = ()
    """What each of the group's scorers has made of the replies."""
    holds_reference: Measure | None = None
    """Under kind `text` with no grader, for a sample of round 1's wrong replies: whether the reference is in it."""

    def has_scorer(self, role: ScorerRole) -> bool:
        return any(scored.setting.role == role for scored in self.scores)

    def scored_by(self, verifier: Scored) -> "Replies":
        """The same replies, with a verifier's scores as their `score`. One that it lacks is 0."""
        score = np.nan_to_num(verifier.found["value"].to_numpy(float))
        return replace(self, score=score, score_weight=expit(score) if verifier.setting.gives_logits else score)


@dataclass(frozen=True)
class TeamIds:
    """Some teams of one size, ordered by item and repeat."""

    item: Ints
    repeat: Ints

    def covers(self, items: int) -> Bools:
        """Which of a task's items have a team."""
        return np.bincount(self.item, minlength=items) > 0

    def matching(self, other: "TeamIds") -> tuple[Ints, Ints]:
        """The positions, here and there, of the teams that both have."""
        if np.array_equal(self.item, other.item) and np.array_equal(self.repeat, other.repeat):
            return np.arange(len(self.item)), np.arange(len(self.item))
        ours, theirs = ((teams.item.astype(np.int64) << 32) + teams.repeat for teams in (self, other))
        _, here, there = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        return here, there

    def shared_with(self, other: "TeamIds") -> Self:
        """Those of these teams that the other has too."""
        here, _ = self.matching(other)
        if len(here) == len(self.item):
            return self
        return type(self)(*(column[here] for column in vars(self).values()))


@dataclass(frozen=True)
class Teams(TeamIds):
    """The complete teams of one size in one turn, with their replies."""

    rows: Ints
    """(teams, speakers): positions in `Replies`, so `replies.correct[teams.rows]` has a row per team."""

    @property
    def ids(self) -> TeamIds:
        return TeamIds(self.item, self.repeat)

    def per_item(self, values: np.ndarray, keep: Bools) -> Floats:
        return kept_means(self.item, values, keep)


@dataclass
class Turns:
    """One condition's teams, by stage and size."""

    teams: dict[Stage, dict[int, Teams]] = field(default_factory=dict)
    judges: dict[Stage, dict[int, Teams]] = field(default_factory=dict)
    """Each has one row: the verdict on the team of that size, item and repeat."""
    comments: dict[tuple[Stage, Role], dict[int, Teams]] = field(default_factory=dict)
    """The turns of critics and reviewers, which cost tokens and give no answer."""
    steps: dict[tuple[str, str], dict[int, dict[int, Teams]]] = field(default_factory=dict)
    """The replies to items' steps: by protocol and role, then by size, then by step."""
    incomplete: dict[Stage, int] = field(default_factory=dict)
    fragments: list[Teams] = field(default_factory=list)
    """The round-1 teams that lack members, by how many they have. They are never scored, but belong to the pools."""
    samples: list[Teams] = field(default_factory=list)
    """The round-1 replies that belong to no team, by how many an item has."""

    @property
    def first_round(self) -> list[Teams]:
        """Every round-1 reply."""
        return [*self.teams.get(FIRST, {}).values(), *self.fragments, *self.samples]

    def of(self, stage: Stage, role: Role) -> dict[int, Teams]:
        """By size, the teams that took a turn."""
        if role == "member":
            return self.teams.get(stage, {})
        if role == "judge":
            return self.judges.get(stage, {})
        return self.comments.get((stage, role), {})


class GroupReplies(NamedTuple):
    group: Group
    replies: Replies
    conditions: dict[str, Turns]
    """By the condition's id."""
    left_out: dict[str, int]
    settings: dict[str, Setting]
    turns: pd.DataFrame
    """A row per turn: its keys as in the log, its `length` in replies, and how many of their scores are `unscored`."""


def read_ahead(log: Log, groups: Sequence[Group], task: Task) -> Iterator[GroupReplies]:
    """Each group in turn. The next is read meanwhile, which takes about as long as analysing one."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(read_group, log, groups[0], task)
        for following in groups[1:]:
            current, ahead = ahead.result(), reader.submit(read_group, log, following, task)
            yield current
        yield ahead.result()


def kept_means(item: Ints, values: np.ndarray, keep: Bools) -> Floats:
    """The mean over each kept item's repeats of a value per team, and NaN for the task's other items."""
    return np.where(keep, item_means(item, values.astype(float), len(keep)), np.nan)


def read_group(log: Log, group: Group, task: Task, items: Sequence[int] | None = None) -> GroupReplies:
    optional = {
        "passed": log.has_steps,
        "error": task.type.error,
        "kept_grade": group.team.imported,
        "variables": any(protocol.may_assign_answers for protocol in log.cells.protocols.values()),
    }
    columns = [*_KEYS, *_VALUES, *(name for name, needed in optional.items() if needed)]
    is_plain_text = task.kinds == {"text"} and all(scorer.setting.role != "grader" for scorer in log.scorers(group))
    if is_plain_text:
        columns += ["agent"]
    rows = log.read(group, columns, items=items)
    left_out = {"duplicate_rows": rows.duplicates, "orphan_rows": rows.orphans, "superseded_rows": rows.superseded}
    if group.team.imported and (count := int(rows.frame["kept_grade"].count())):
        left_out["kept_grades"] = count
    labels = {id: setting.label for id, setting in log.settings.items()}
    turns = _turn_rows(rows.frame, task)
    turns["unscored"] = _missing_scores(turns, rows)
    graded_turns = _on_graded_items(turns, rows)
    if ungraded := int(turns["length"].sum() - graded_turns["length"].sum()):
        left_out["ungraded_rows"] = ungraded
    replies, conditions = replace(_replies(rows.frame, task), scores=rows.scores), _turns(graded_turns, labels)
    if is_plain_text and "kept_grades" not in left_out:
        replies = replace(replies, holds_reference=_holds_reference(log, group, rows.frame, task))
    if "variables" in rows.frame:
        # A grouper spells answers in its own way, as an older grader may.
        grader = 0 if replies.has_scorer("grouper") else log.grader(group.task)
        replies = replace(replies, kept_side=_kept_side(rows.frame, task, grader))
    if task.type.cumulative:
        replies = replace(replies, previous=_link_rounds(conditions, len(rows.frame)))
    return GroupReplies(group, replies, conditions, left_out, log.settings, turns)


def _missing_scores(turns: pd.DataFrame, rows: Rows) -> Ints:
    """For each turn, how many scores its replies lack."""
    missing = sum((scored.missing for scored in rows.scores), np.zeros(len(rows.frame), int))
    before = np.append(0, missing.cumsum())
    return before[turns["start"] + turns["length"]] - before[turns["start"]]


def _on_graded_items(turns: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """All of an item goes, since a grader that fails on one answer would otherwise take out only those who gave it."""
    if not rows.ungraded.any():
        return turns
    place = ["item_id", "condition_id"]
    lacking = pd.MultiIndex.from_frame(rows.frame.loc[rows.ungraded, place])
    return turns[~pd.MultiIndex.from_frame(turns[place]).isin(lacking)]


def _holds_reference(log: Log, group: Group, frame: pd.DataFrame, task: Task) -> Measure:
    """Of a wrong answer the words are searched, and of prose in which no answer was found, the whole text."""
    from steinerscale.grading import accepted_answers, visible_span  # Most analyses need not wait for these.
    from steinerscale.grading.kinds.text import holds_answer

    wrong = frame[~frame["correct"] & (frame["round"] == 1) & frame["item_id"].isin(task.by_id)]
    conditions = wrong.groupby("condition_id", observed=True)
    sample = wrong[conditions.cumcount() % -(-conditions["round"].transform("size") // _WRONG_REPLIES_SEARCHED) == 0]
    texts = sample["answer"].astype(object).fillna("").tolist()
    prose = np.flatnonzero(sample["answer"].isna() & (sample["finish_reason"] != "length"))
    keys = pa.Table.from_pandas(sample[list(REPLY_KEY)].iloc[prose])
    for position, response in log.generations.responses(group.team.id, keys):
        texts[prose[position]] = response[slice(*visible_span(response))]
    found = np.full(len(frame), np.nan, np.float32)
    for row, key, text in zip(sample.index, sample["item_id"], texts, strict=True):
        found[row] = any(holds_answer(text, answer) for answer in accepted_answers(task.by_id[key].reference))
    return found


def _link_rounds(conditions: dict[str, Turns], count: int) -> Ints:
    """`Replies.previous`. A team that lacks the round before cannot be scored, and is removed."""
    previous = np.full(count, -1)
    for turns in conditions.values():
        for stage in [stage for stage in turns.teams if stage != FIRST]:
            earlier = turns.of(stage.previous, "member")
            shared = {n: teams.shared_with(earlier[n]) for n, teams in turns.teams[stage].items() if n in earlier}
            turns.teams[stage] = {n: teams for n, teams in shared.items() if len(teams.item)}
            for n, teams in turns.teams[stage].items():
                previous[teams.rows] = earlier[n].shared_with(teams).rows
            if not turns.teams[stage]:
                del turns.teams[stage]
    return previous


def _replies(frame: pd.DataFrame, task: Task) -> Replies:
    answer = frame["answer"].cat.codes.to_numpy(np.int32)
    error = np.broadcast_to(np.nan, len(frame))
    if "error" in frame:
        error = frame["error"].to_numpy(float)
        answer = np.where(np.isnan(error), ABSTAINS, answer)
    reasons = frame["finish_reason"].cat
    truncated = np.append(reasons.categories == "length", np.nan).astype(np.float32)
    stopped_early = (frame["finish_reason"] == STOPPED_EARLY).to_numpy()
    keys = pd.util.hash_array(frame["answer"].cat.categories.to_numpy(object), categorize=False)
    changed_mind = frame["changed_mind"].to_numpy(np.int8, na_value=-1)
    correct = frame["correct"].to_numpy(bool, na_value=False)  # No team has an ungraded reply.
    return Replies(
        answer=answer,
        correct=correct,
        credit=_credit(frame["credit"].to_numpy(float, na_value=np.nan), correct, answer),
        error=error,
        values=_reply_values(frame, answer, task),
        text=frame["reply_hash"].to_numpy(),
        has_text=(frame["reader"] != EXTRACTED).to_numpy() & ~stopped_early,
        stopped_early=stopped_early,
        carried_over=frame["carried_over"].to_numpy(bool, na_value=False),
        model=frame["model"].cat.codes.to_numpy(),
        passed=frame["passed"].fillna(-1).to_numpy(int) if "passed" in frame else np.broadcast_to(-1, len(frame)),
        quotes=frame["quotes"].to_numpy(np.int32, na_value=0),
        cut_quotes=frame["cut_quotes"].to_numpy(np.int32, na_value=0),
        kept_side=np.broadcast_to(np.int8(-1), len(frame)),
        truncated=truncated[reasons.codes.to_numpy()],
        answered_first=frame["answered_first"].to_numpy(np.float32, na_value=np.nan),
        asked_first=(frame["reader"] == OPENING).to_numpy() | (changed_mind >= 0),
        changed_mind=changed_mind,
        found_by=frame["found_by"].cat.set_categories(FOUND_BY).cat.codes.to_numpy(np.int8),
        **{name: frame[name].to_numpy() for name in _MEASURES},
        mean_logprob=np.where(stopped_early, np.nan, frame["mean_logprob"].to_numpy(np.float32)),
        score_weight=frame["score"].to_numpy(),
        models=frame["model"].cat.categories.tolist(),
        answer_keys=(keys >> 1).astype(np.int64),
        answer_texts=frame["answer"].cat.categories,
    )


def _kept_side(frame: pd.DataFrame, task: Task, grader: int) -> NDArray[np.int8]:
    """An assigned answer is logged as a member wrote it. It is read here, so that `1,000` keeps the side of `1000`."""
    from steinerscale.grading import GRADER_VERSION, grade_answer

    kept, answers = np.full(len(frame), -1, np.int8), frame["answer"].array
    given = set(frame[["item_id", "answer"]].drop_duplicates().itertuples(index=False, name=None))
    for (item_id, variables), rows in frame.groupby(["item_id", "variables"], observed=True).indices.items():
        item, assigned = task.by_id.get(item_id), json.loads(variables).get("assigned")
        if not item or assigned is None or item.kind not in ANSWER_KINDS or item.kind in KINDS_GRADED_LATER:
            continue
        with ANSWER_KINDS.blame(item.kind, item.id):
            side = grade_answer(item.kind, assigned, item.reference, item.choices, item.unit, question=item.question)
        # An older grader may have spelt this answer otherwise, unless the log has it in today's spelling.
        if side.answer is not None and (grader == GRADER_VERSION or (item_id, side.answer) in given):
            kept[rows] = answers[rows] == side.answer
    return kept


def _credit(logged: Floats, correct: Bools, answer: Ints) -> Credits:
    partial = (logged > 0) & (logged < 1) & (answer != ABSTAINS)
    return np.where(partial, logged, correct) if partial.any() else correct


def _reply_values(frame: pd.DataFrame, answer: Ints, task: Task) -> Floats | None:
    """Asks the task type once for each distinct answer to an item. Zeros pad, and stand for no answer."""
    if type(task.type).reply_values is TaskType.reply_values:
        return None
    which, pairs = pd.MultiIndex.from_arrays([frame["item_id"], answer]).factorize()
    keys, found = frame["answer"].cat.categories, {}
    for position, (id, code) in enumerate(pairs):
        if code != ABSTAINS and (item := task.by_id.get(id)):
            with TASK_TYPES.blame(task.type.name, item.id):
                found[position] = np.fromiter(task.type.reply_values(item, keys[code]), float)
    values = np.zeros((len(pairs), max(map(len, found.values()), default=1)))
    for position, own in found.items():
        values[position, : len(own)] = own
    return values[which]


def _turn_rows(frame: pd.DataFrame, task: Task) -> pd.DataFrame:
    # A turn's rows are adjacent and in the order of their agents, so its first row and its length describe it.
    starts = np.flatnonzero(np.diff(frame["turn"].to_numpy(), prepend=-1))
    turns = frame[list(_KEYS)].take(starts)
    item = pd.Index(task.ids).get_indexer(turns["item_id"])
    turns = turns.assign(start=starts, length=np.diff(starts, append=len(frame)), item=item)
    # An item that the task lacks was added by a running job after the analysis began.
    return turns[np.append(task.selected, False)[item]].sort_values(["item", "repeat"])


def _turns(turns: pd.DataFrame, labels: dict[str, str]) -> dict[str, Turns]:
    item, repeat, start, length = (turns[name].to_numpy() for name in ("item", "repeat", "start", "length"))

    def with_replies(positions: Ints, count: int) -> Teams:
        chosen = positions[length[positions] == count]
        return Teams(item[chosen], repeat[chosen], start[chosen, None] + np.arange(count))

    keys, found = ["condition_id", "protocol_id", "round", "team_size", "role"], []
    for key, part in turns.groupby(keys, observed=True, dropna=False, sort=False)[keys]:
        condition, protocol, round, size, role = key
        stage = Stage(None if pd.isna(protocol) or round == 1 else labels[protocol], int(round))
        order = labels[condition], stage.protocol or "", stage.round, size
        found.append((order, condition, stage, int(size), role, turns.index.get_indexer(part.index)))
    conditions: dict[str, Turns] = defaultdict(Turns)
    for _, condition, stage, size, role, positions in sorted(found, key=itemgetter(0)):
        into, teams = conditions[condition], with_replies(positions, TurnPlan(stage.round, role).speakers(size))
        if stage == FIRST and role != "judge":
            loose = into.samples if role == "sample" else into.fragments
            loose.extend(with_replies(positions, count) for count in np.setdiff1d(length[positions], size))
        if role in ("member", "sample"):
            incomplete = len(positions) - len(teams.item) if role == "member" else 0
            into.incomplete[stage] = into.incomplete.get(stage, 0) + incomplete
        if not len(teams.item):
            continue
        if role in ("step", "guided"):
            into.steps.setdefault((str(stage.protocol), role), {}).setdefault(size, {})[stage.round - 1] = teams
        elif role in ("member", "judge"):
            (into.judges if role == "judge" else into.teams).setdefault(stage, {})[size] = teams
        else:
            into.comments.setdefault((stage, role), {})[size] = teams
    return dict(conditions)
