"""One task and team's rows as plain arrays, gathered into the teams that are complete."""

import copy
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from steinerscale.analysis.cell.task import AnalyzedTask
from steinerscale.analysis.interfaces import TaskType
from steinerscale.core import KINDS_GRADED_LATER, OPENING, Role, ScorerRole, TurnPlan
from steinerscale.logs.reading import Group, Log
from steinerscale.logs.schema import EXTRACTED, STOPPED_EARLY
from steinerscale.logs.scores import Scored
from steinerscale.logs.store import REPLY_KEY
from steinerscale.registry import TASK_TYPES
from steinerscale.settings import Setting
from steinerscale.stats import ABSTAINS
from steinerscale.stats.arrays import Bools, Credits, Floats, Ints

_KEYS = ("item_id", "condition_id", "protocol_id", "round", "team_size", "repeat", "turn", "role")
_VALUES = (
    *("model", "answer", "correct", "credit", "reply_hash", "logprob", "mean_logprob", "score", "quotes", "cut_quotes"),
    *("reader", "finish_reason", "answered_first", "changed_mind", "found_by", "carried_over"),
    *("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "answer_tokens"),
)
_MOST_SEARCHED = 500
"""How many wrong replies under each condition are searched for the reference."""
FOUND_BY = ("marker", "json", "bare", "conclusion")
NOBODY_ASKED = "every team had stopped, so nobody was asked"


class Stage(NamedTuple):
    """A round under a protocol, which is named by its label."""

    protocol: str | None
    round: int

    @property
    def previous(self) -> "Stage":
        return FIRST if self.round <= 2 else Stage(self.protocol, self.round - 1)


FIRST = Stage(None, 1)


class Replies:
    """Arrays with an entry per row of a group. What the log does not say is NaN, or -1 in an array of integers."""

    def __init__(self, frame: pd.DataFrame, task: AnalyzedTask, scores: Sequence[Scored]) -> None:
        unknown = np.broadcast_to(np.int8(-1), len(frame))
        self.answer: Ints = frame["answer"].cat.codes.to_numpy(np.int32)
        """A code that holds within the group, or `ABSTAINS`."""
        self.answer_texts = frame["answer"].cat.categories
        self.answer_keys = (pd.util.hash_array(self.answer_texts.to_numpy(object), categorize=False) >> 1).astype(int)
        """For each code in `answer`, a hash that holds across groups."""
        self.error: Floats = np.broadcast_to(np.nan, len(frame))
        """The error of an estimate, in log10."""
        if "error" in frame:
            self.error = frame["error"].to_numpy(float)
            self.answer = np.where(np.isnan(self.error), ABSTAINS, self.answer)
        self.correct: Bools = frame["correct"].to_numpy(bool, na_value=False)  # No team has an ungraded reply.
        credit = frame["credit"].to_numpy(float, na_value=np.nan)
        partial = (credit > 0) & (credit < 1) & (self.answer != ABSTAINS)
        self.credit: Credits = np.where(partial, credit, self.correct) if partial.any() else self.correct
        """From 0 to 1. The same booleans as `correct`, unless some reply has partial credit."""
        self.values = _reply_values(frame, self.answer, task)
        """(replies, values), from the task type's `reply_values`, if it has that."""
        self.model: Ints = frame["model"].cat.codes.to_numpy()
        self.models: list[str] = frame["model"].cat.categories.tolist()
        """The label of each code in `model`."""

        self.text_hash: Ints = frame["reply_hash"].to_numpy()
        reasons = frame["finish_reason"].cat
        self.truncated = np.append(reasons.categories == "length", -1).astype(np.int8)[reasons.codes.to_numpy()]
        self.stopped_early: Bools = (frame["finish_reason"] == STOPPED_EARLY).to_numpy()
        self.has_text: Bools = (frame["reader"] != EXTRACTED).to_numpy() & ~self.stopped_early
        """False where only an extracted answer was imported, or the reply was stopped early."""
        self.carried_over: Bools = frame["carried_over"].to_numpy(bool, na_value=False)
        """Whether the speaker was not asked, so that the row repeats an earlier reply. It votes, but is no reply."""
        self.answered_first = frame["answered_first"].to_numpy(np.float32, na_value=np.nan)
        self.changed_mind = frame["changed_mind"].to_numpy(np.int8, na_value=-1)
        self.asked_first: Bools = (frame["reader"] == OPENING).to_numpy() | (self.changed_mind >= 0)
        """Whether the reply was read as one to an answer-first prompt."""
        self.found_by = frame["found_by"].cat.set_categories(FOUND_BY).cat.codes.to_numpy(np.int8)
        self.quotes = frame["quotes"].to_numpy(np.int32, na_value=0)
        self.cut_quotes = frame["cut_quotes"].to_numpy(np.int32, na_value=0)
        self.passed: Ints = frame["passed"].fillna(-1).to_numpy(int) if "passed" in frame else unknown
        """For a reply to a step: the member whose answer to the step before it was shown."""

        self.prompt_tokens = frame["prompt_tokens"].to_numpy()
        self.cached_tokens = frame["cached_tokens"].to_numpy()
        self.cache_write_tokens = frame["cache_write_tokens"].to_numpy()
        self.output_tokens = frame["output_tokens"].to_numpy()
        self.reasoning_tokens = frame["reasoning_tokens"].to_numpy()
        self.answer_tokens = frame["answer_tokens"].to_numpy()
        self.logprob = frame["logprob"].to_numpy()
        self.mean_logprob = np.where(self.stopped_early, np.nan, frame["mean_logprob"].to_numpy(np.float32))
        self.score = self.score_weight = frame["score"].to_numpy()
        self.scores = scores
        """What each of the group's scorers has made of the replies."""

        # `read_group` fills these in where they apply.
        self.kept_side: Ints = unknown
        """Whether the reply gives the answer that its protocol `assigned` to it."""
        self.holds_reference: Ints = unknown
        """Under kind `text` with no grader, for a sample of round 1's wrong replies: whether the reference is in it."""
        self.previous: Ints = unknown
        """Where the task type is `cumulative`: the position of the member's reply in the round before."""

    def has_scorer(self, role: ScorerRole) -> bool:
        return any(scored.setting.role == role for scored in self.scores)

    def scored_by(self, verifier: Scored) -> "Replies":
        """The same replies, with a verifier's scores as their `score`. A score that it lacks is 0."""
        scored = copy.copy(self)
        scored.score = np.nan_to_num(verifier.found["value"].to_numpy(float))
        scored.score_weight = expit(scored.score) if verifier.setting.gives_logits else scored.score
        return scored


@dataclass(frozen=True)
class Teams:
    """Complete teams of one size in one turn, ordered by item and repeat."""

    item: Ints
    repeat: Ints
    rows: Ints
    """(teams, speakers): positions in `Replies`, so `replies.correct[teams.rows]` has a row per team."""

    def covers(self, items: int) -> Bools:
        """Which of a task's items have a team."""
        return np.bincount(self.item, minlength=items) > 0

    def matching(self, other: "Teams") -> tuple[Ints, Ints]:
        """The positions, here and there, of the teams that both have."""
        if np.array_equal(self.item, other.item) and np.array_equal(self.repeat, other.repeat):
            return np.arange(len(self.item)), np.arange(len(self.item))
        ours, theirs = ((teams.item.astype(np.int64) << 32) + teams.repeat for teams in (self, other))
        _, here, there = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        return here, there

    def shared_with(self, other: "Teams") -> "Teams":
        """These teams, without any that the other turn lacks."""
        here, _ = self.matching(other)
        return self if len(here) == len(self.item) else Teams(self.item[here], self.repeat[here], self.rows[here])


def flattened(parts: Sequence[Teams]) -> tuple[Ints, Ints]:
    """The item and the row of every reply of these teams."""
    item = np.concatenate([np.repeat(teams.item, teams.rows.shape[1]) for teams in parts])
    return item, np.concatenate([teams.rows.ravel() for teams in parts])


@dataclass
class Turns:
    """One condition's teams."""

    complete: dict[Role, dict[Stage, dict[int, Teams]]] = field(default_factory=lambda: defaultdict(dict))
    """By who speaks, by stage and by size. In a judge's turn, a team has one row: the verdict on it."""
    incomplete: dict[Stage, int] = field(default_factory=dict)
    """For each stage in which members answer, how many teams lack one."""
    fragments: list[Teams] = field(default_factory=list)
    """The round-1 teams that lack members, by how many they have. They are never scored, but belong to the pools."""
    samples: list[Teams] = field(default_factory=list)
    """The round-1 replies that belong to no team, by how many an item has."""

    @property
    def teams(self) -> dict[Stage, dict[int, Teams]]:
        return self.complete["member"]

    @property
    def judges(self) -> dict[Stage, dict[int, Teams]]:
        return self.complete["judge"]

    @property
    def first_round(self) -> list[Teams]:
        """Every round-1 reply."""
        return [*self.of(FIRST).values(), *self.fragments, *self.samples]

    def of(self, stage: Stage, role: Role = "member") -> dict[int, Teams]:
        """By size, the teams that took a turn."""
        return self.complete[role].get(stage, {})


class GroupReplies(NamedTuple):
    group: Group
    replies: Replies
    conditions: dict[str, Turns]
    """By the condition's id."""
    left_out: dict[str, int]
    """The counts for the table `health` of the rows that were not used as they stand."""
    settings: dict[str, Setting]
    turns: pd.DataFrame
    """A row per turn: its keys as in the log, its `length` in replies, and how many of their scores are `unscored`."""


def read_group(log: Log, group: Group, task: AnalyzedTask, items: Sequence[int] | None = None) -> GroupReplies:
    """One team's replies to a task, or to some of its items by id."""
    is_plain_text = task.kinds == {"text"} and all(scorer.setting.role != "grader" for scorer in log.scorers(group))
    optional = {
        "passed": log.has_steps,
        "error": task.type.error,
        "kept_grade": group.team.imported,
        "variables": any(protocol.may_assign_answers for protocol in log.cells.protocols.values()),
        "agent": is_plain_text,
    }
    rows = log.read(group, [*_KEYS, *_VALUES, *(name for name, needed in optional.items() if needed)], items=items)
    frame, replies = rows.frame, Replies(rows.frame, task, rows.scores)
    left_out = {"duplicate_rows": rows.duplicates, "orphan_rows": rows.orphans, "superseded_rows": rows.superseded}
    if group.team.imported and (count := int(frame["kept_grade"].count())):
        left_out["kept_grades"] = count
    graded = turns = _turn_rows(frame, task, rows.scores)
    # All of an item goes, since a grader that fails on one answer would otherwise take out only those who gave it.
    if rows.ungraded.any():
        place = ["item_id", "condition_id"]
        lacking = pd.MultiIndex.from_frame(frame.loc[rows.ungraded, place])
        graded = turns[~pd.MultiIndex.from_frame(turns[place]).isin(lacking)]
    if ungraded := int(turns["length"].sum() - graded["length"].sum()):
        left_out["ungraded_rows"] = ungraded
    conditions = _gather_teams(graded, log.settings)
    if is_plain_text and "kept_grades" not in left_out:
        replies.holds_reference = _holds_reference(log, group, frame, task)
    if "variables" in frame:
        # A grouper spells answers in its own way, as an older grader may.
        replies.kept_side = _kept_side(frame, task, 0 if replies.has_scorer("grouper") else log.grader(group.task))
    if task.type.cumulative:
        replies.previous = _link_rounds(conditions, len(frame))
    return GroupReplies(group, replies, conditions, left_out, log.settings, turns)


def _turn_rows(frame: pd.DataFrame, task: AnalyzedTask, scores: Sequence[Scored]) -> pd.DataFrame:
    # A turn's rows are adjacent and in the order of their agents, so its first row and its length describe it.
    starts = np.flatnonzero(np.diff(frame["turn"].to_numpy(), prepend=-1))
    turns = frame[list(_KEYS)].take(starts)
    item = pd.Index(task.ids).get_indexer(turns["item_id"])
    unscored = sum(np.add.reduceat(scored.missing, starts, dtype=int) for scored in scores)
    turns = turns.assign(start=starts, length=np.diff(starts, append=len(frame)), item=item, unscored=unscored)
    # An item that the task lacks was added by a running job after the analysis began.
    return turns[np.append(task.selected, False)[item]].sort_values(["item", "repeat"])


def _gather_teams(turns: pd.DataFrame, settings: dict[str, Setting]) -> dict[str, Turns]:
    """Each condition's teams. Conditions and protocols are in the order of their labels."""
    item, repeat, start, length = (turns[name].to_numpy() for name in ("item", "repeat", "start", "length"))

    def with_replies(positions: Ints, count: int) -> Teams:
        chosen = positions[length[positions] == count]
        return Teams(item[chosen], repeat[chosen], (start[chosen, None] + np.arange(count)).astype(np.int32))

    keys, found = ["condition_id", "protocol_id", "round", "team_size", "role"], []
    for key, part in turns.groupby(keys, observed=True, dropna=False, sort=False)[keys]:
        condition, protocol, round, size, role = key
        stage = Stage(None if pd.isna(protocol) or round == 1 else settings[protocol].label, int(round))
        order = settings[condition].label, stage.protocol or "", stage.round, size
        found.append((order, condition, stage, int(size), role, turns.index.get_indexer(part.index)))
    conditions: dict[str, Turns] = defaultdict(Turns)
    for _, condition, stage, size, role, positions in sorted(found, key=lambda entry: entry[0]):
        into, teams = conditions[condition], with_replies(positions, TurnPlan(stage.round, role).speakers(size))
        if stage == FIRST and role != "judge":
            loose = into.samples if role == "sample" else into.fragments
            loose.extend(with_replies(positions, count) for count in np.setdiff1d(length[positions], size))
        if role in ("member", "sample"):
            incomplete = len(positions) - len(teams.item) if role == "member" else 0
            into.incomplete[stage] = into.incomplete.get(stage, 0) + incomplete
        if len(teams.item):
            into.complete[role].setdefault(stage, {})[size] = teams
    return dict(conditions)


def _link_rounds(conditions: dict[str, Turns], count: int) -> Ints:
    """`Replies.previous`. A team that lacks the round before cannot be scored, and is removed."""
    previous = np.full(count, -1)
    for turns in conditions.values():
        for stage in [stage for stage in turns.teams if stage != FIRST]:
            earlier = turns.of(stage.previous)
            shared = {n: teams.shared_with(earlier[n]) for n, teams in turns.teams[stage].items() if n in earlier}
            turns.teams[stage] = {n: teams for n, teams in shared.items() if len(teams.item)}
            for n, teams in turns.teams[stage].items():
                previous[teams.rows] = earlier[n].shared_with(teams).rows
            if not turns.teams[stage]:
                del turns.teams[stage]
    return previous


def _holds_reference(log: Log, group: Group, frame: pd.DataFrame, task: AnalyzedTask) -> Ints:
    """`Replies.holds_reference`. A wrong answer is searched or, where no answer was found, the whole text."""
    from steinerscale.grading import accepted_answers, visible_span  # Most analyses need not wait for these.
    from steinerscale.grading.kinds.text import holds_answer

    wrong = frame[~frame["correct"] & (frame["round"] == 1) & frame["item_id"].isin(task.by_id)]
    conditions = wrong.groupby("condition_id", observed=True)
    stride = np.ceil(conditions["round"].transform("size") / _MOST_SEARCHED)
    sample = wrong[conditions.cumcount() % stride == 0]
    texts = sample["answer"].astype(object).fillna("").tolist()
    prose = np.flatnonzero(sample["answer"].isna() & (sample["finish_reason"] != "length"))
    keys = pa.Table.from_pandas(sample[list(REPLY_KEY)].iloc[prose])
    for position, response in log.generations.responses(group.team.id, keys):
        texts[prose[position]] = response[slice(*visible_span(response))]
    found = np.full(len(frame), -1, np.int8)
    for row, key, text in zip(sample.index, sample["item_id"], texts, strict=True):
        found[row] = any(holds_answer(text, answer) for answer in accepted_answers(task.by_id[key].reference))
    return found


def _kept_side(frame: pd.DataFrame, task: AnalyzedTask, grader: int) -> Ints:
    """An assigned answer is logged as a member wrote it. It is read here, so that `1,000` keeps the side of `1000`."""
    from steinerscale.grading import GRADER_VERSION, grade_answer
    from steinerscale.grading.kinds import ANSWER_KINDS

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


def _reply_values(frame: pd.DataFrame, answer: Ints, task: AnalyzedTask) -> Floats | None:
    """Asks the task type once for each distinct answer to an item. Zeros pad, and stand for no answer."""
    if type(task.type).reply_values is TaskType.reply_values:
        return None
    which, pairs = pd.MultiIndex.from_arrays([frame["item_id"], answer]).factorize()
    texts, found = frame["answer"].cat.categories, {}
    for position, (id, code) in enumerate(pairs):
        if code != ABSTAINS and (item := task.by_id.get(id)):
            with TASK_TYPES.blame(task.type.name, item.id):
                found[position] = np.fromiter(task.type.reply_values(item, texts[code]), float)
    values = np.zeros((len(pairs), max(map(len, found.values()), default=1)))
    for position, own in found.items():
        values[position, : len(own)] = own
    return values[which]
