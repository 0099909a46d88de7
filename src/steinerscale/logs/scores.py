"""The scores that verifiers, graders and groupers have given a log's replies.

A score is known by its scorer's id and by what that was shown, so any team, task or study with the same case finds it.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.hashing import text_hash
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.reruns.results import Applied as Applied
from steinerscale.logs.reruns.results import LoggedItem
from steinerscale.logs.schema import COMMENT, FORMAT, SCORES, now
from steinerscale.logs.store import Journal, new_file_name, read_folder, write_table
from steinerscale.served_model import different_models
from steinerscale.settings import ScorerSetting

CASE_COLUMNS = (
    *("item_id", "condition_id", "round", "role", "step", "reader", "reply_hash"),
    *("answer", "unparsed_reason", "finish_reason"),
)
"""The columns that tell whether a scorer takes a row, and as which case."""
PICK_COLUMNS = ("turn", "agent", "team_size", "repeat", "protocol_id", "picked", "parent_turn")
"""With these, they tell which reply a judge has picked."""

_NO_PROSE = ("empty reply", "only hidden reasoning", "declined to answer")
"""The `unparsed_reason` of the replies in which no grader could find an answer either."""
_ROWS_PER_FILE = 100_000

Keys = NDArray[np.int64]
Marks = NDArray[np.bool_]
JobsByModel = dict[str, set[str]]
"""The ids of some jobs, by what their model was: its `served_as` or its dtype."""


class Scored(NamedTuple):
    """What one scorer has made of each row of a frame."""

    setting: ScorerSetting
    wanted: Marks
    context: Keys
    case: Keys
    found: pd.DataFrame
    """The columns of `SCORES`, which are empty where it has no score."""

    @property
    def missing(self) -> Marks:
        return self.wanted & self.found["run"].isna().to_numpy()


def shown_item(scorer: ScorerSetting, item: Item) -> Item:
    """As much of an item as a scorer may be shown. Only a grader's has the reference."""
    if scorer.role == "grader" and scorer.columns is None:
        return item
    reference = item.reference if scorer.role == "grader" else ""
    columns = {name: item.metadata[name] for name in scorer.columns or () if name in item.metadata}
    return replace(item, id="", reference=reference, subsets=(), metadata=columns, steps=())


def context_of(scorer: ScorerSetting, item: Item) -> int:
    shown = shown_item(scorer, item)
    return text_hash(json.dumps([shown.id, *shown.content, shown.reference, shown.metadata], sort_keys=True))


def case_key(context: Any, subject: Any) -> Any:
    """Names a reply or an answer, by its hash, in a context. Either may be an array."""
    return context ^ subject


class Scores:
    """The folder `scores/`, in which each scorer has a folder named by its id."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._task: str | None = None
        self._of_task: dict[str, tuple[dict[tuple[int, int], int], pd.DataFrame]] = {}
        """By scorer: the context of each item and step of the task that was read last, and its scores there."""

    def read(self, scorer: ScorerSetting, contexts: Collection[int] | None = None, *, hidden: bool = False) -> pa.Table:
        """A scorer's rows, the earliest first. Those of hidden jobs are left out, unless they are asked for."""
        wanted = pc.field("run").is_valid() if hidden else ~pc.field("run").isin([*self._catalog.hidden.runs, ""])
        if contexts is not None:
            wanted &= pc.field("context").isin(pa.array(contexts, pa.int64()))
        if not scorer.id:
            return SCORES.empty_table()
        return read_folder(self._catalog.root / "scores" / scorer.id, SCORES, wanted).sort_by("finished")

    def of_rows(
        self, task: str, items: Mapping[int, LoggedItem], frame: pd.DataFrame, scorers: Sequence[Applied]
    ) -> list[Scored]:
        """`frame` has the `CASE_COLUMNS` of some of the task's rows, with the grades that their kind gave them."""
        takes = answered = frame["answer"].notna().to_numpy()
        if any(scorer.setting.reads_prose for scorer in scorers):
            has_prose = ~frame["unparsed_reason"].isin(_NO_PROSE) & (frame["finish_reason"] != "length")
            takes = answered | has_prose.to_numpy()
        takes = takes & ~frame["reader"].isin([COMMENT, "pick"]).to_numpy()
        in_pool = ((frame["round"] == 1) & frame["role"].isin(["member", "sample"])).to_numpy()
        which, places = pd.MultiIndex.from_arrays([frame["item_id"], frame["step"].fillna(0).astype(int)]).factorize()
        results = []
        for setting, conditions in scorers:
            contexts, stored = self._on_task(task, items, setting)
            context = np.array([contexts.get(place, 0) for place in places], np.int64)[which]
            subject = frame["reply_hash"].to_numpy()
            if setting.reads_answer:
                hashes = np.array([*map(text_hash, frame["answer"].cat.categories.tolist()), 0], np.int64)
                subject = np.where(answered, hashes[frame["answer"].cat.codes.to_numpy()], subject)
            wanted = takes & in_pool if setting.role == "verifier" else takes
            if conditions is not None:
                wanted = wanted & frame["condition_id"].isin(conditions).to_numpy()
            case = case_key(context, subject)
            found = stored.reindex(np.where(wanted, case, -1)).reset_index(drop=True)
            results.append(Scored(setting, wanted, context, case, found))
        return results

    def _on_task(
        self, task: str, items: Mapping[int, LoggedItem], scorer: ScorerSetting
    ) -> tuple[dict[tuple[int, int], int], pd.DataFrame]:
        if task != self._task:
            self._task, self._of_task = task, {}
        if scorer.id not in self._of_task:
            contexts = {
                (key, step): context_of(scorer, logged.item.at_step(step or None))
                for key, logged in items.items()
                for step in range(len(logged.item.steps) + 1)
            }
            table = self.read(scorer, list(contexts.values()))
            served = table.filter(pc.field("served_as").is_valid()).group_by("served_as")
            names = served.aggregate([("run", "distinct")]).to_pylist()
            jobs = {row["served_as"]: set(row["run_distinct"]) for row in names}
            studies = (record.study for record in self._catalog.runs)
            refuse_two_models(f"The scores of {scorer.title}", jobs, studies, self._catalog.root)
            columns = ["case", "value", "key", "prompt_tokens", "output_tokens", "run"]
            stored = table.select(columns).to_pandas(strings_to_categorical=True)
            self._of_task[scorer.id] = contexts, stored.drop_duplicates("case").set_index("case")
        return self._of_task[scorer.id]


def refuse_two_models(what: str, jobs: JobsByModel, studies: Iterable[Any], root: Path) -> None:
    """Raise if some replies or scores were served as two models, and none of the `studies` says that they are one."""
    if names := different_models(jobs, studies):
        raise SteinerscaleError(
            f"{what} come from different models: {which_job_to_hide({name: jobs[name] for name in names}, root)} "
            "If they are one model, put either name in the engine option `also_served_as`."
        )


def which_job_to_hide(jobs: JobsByModel, root: Path) -> str:
    """The end of an error about mixed replies or scores: each model's jobs, and how to take some out."""
    sources = " and ".join(f"'{name}' (job {', '.join(sorted(jobs[name]))})" for name in sorted(jobs))
    return f"{sources}. Take out the wrong one's with `steinerscale hide {root} --job ID`, and do its work again."


def apply_grades(frame: pd.DataFrame, scores: Sequence[Scored]) -> Marks:
    """Put a grader's credits and a grouper's keys in place of the kind's. Returns which rows still lack either.

    `frame` also has the `PICK_COLUMNS`. Those rows' `correct` is missing, so that nothing can count them as wrong.
    """
    by_role = {scored.setting.role: scored for scored in scores}
    if "grader" not in by_role:
        return np.zeros(len(frame), bool)
    grader, grouper = by_role["grader"], by_role.get("grouper")
    ungraded = grader.missing | grouper.missing if grouper else grader.missing
    answer = frame["answer"].to_numpy(object, copy=True)
    # Whether prose votes must not depend on its credit, or only the wrong replies would abstain.
    prose = grader.wanted & frame["answer"].isna().to_numpy()
    answer[prose] = [f"(prose {hash % 16**8:08x})" for hash in frame["reply_hash"].to_numpy()[prose]]
    if grouper:
        keys = grouper.found["key"].astype(object).fillna("").to_numpy()
        answer = np.where(keys != "", keys, answer)
    credit = np.where(grader.wanted, grader.found["value"].to_numpy(float), 0)
    source = _picked_rows(frame)
    ungraded, answer, credit = ungraded[source], answer[source], credit[source]
    frame["answer"] = pd.Categorical(answer)
    frame["unparsed_reason"] = frame["unparsed_reason"].where(frame["answer"].isna())
    frame["credit"] = np.where(ungraded | (credit == 0) | (credit == 1), np.nan, credit)
    frame["correct"] = pd.arrays.BooleanArray(credit == 1, ungraded) if ungraded.any() else credit == 1
    return ungraded


def _picked_rows(frame: pd.DataFrame) -> NDArray[np.intp]:
    """Each row's own position or, for a judge's pick, that of the reply whose grade it carries."""
    source = np.arange(len(frame))
    frame = frame[["item_id", "condition_id", "round", "role", *PICK_COLUMNS]]
    picks = frame[frame["picked"].notna()]
    if picks.empty:
        return source
    members = frame[frame["role"] == "member"]

    def place(row: Any, round: int) -> tuple[Any, ...]:
        return row.item_id, row.condition_id, row.team_size, row.repeat, round, row.protocol_id if round > 1 else None

    turns = {place(row, row.round): row.turn for row in members.drop_duplicates("turn").itertuples()}
    positions = dict(zip(zip(members["turn"], members["agent"], strict=True), members.index, strict=True))
    for pick in picks.itertuples():
        turn = pick.parent_turn if pd.notna(pick.parent_turn) else turns.get(place(pick, pick.round - 1))
        source[pick.Index] = positions.get((turn, pick.picked), pick.Index)
    return source


class ScoreWriter:
    """Adds one scorer's rows. Each is in a journal at once, so a kill loses none."""

    def __init__(self, root: Path, scorer: ScorerSetting, run: str) -> None:
        self._folder, self._run = root / "scores" / scorer.id, run
        self._rows: list[dict[str, Any]] = []
        self._journal: Journal | None = None

    def add(self, **columns: Any) -> None:
        row = columns | {"run": self._run, "finished": now(), "format": FORMAT}
        self._journal = self._journal or Journal(self._folder)
        self._journal.add(row)
        self._rows.append(row)
        if len(self._rows) >= _ROWS_PER_FILE:
            self.close()

    def close(self) -> None:
        if self._journal:
            write_table(self._folder / new_file_name(), pa.Table.from_pylist(self._rows, SCORES))
            self._journal.remove()
            self._rows, self._journal = [], None
