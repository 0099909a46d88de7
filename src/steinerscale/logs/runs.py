"""The log's JSON records: what each job was asked and did, what it spent, and what the user has hidden or regraded.

Each is a small file that only its owner writes, so jobs need no lock and logs merge by copying.
"""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from steinerscale.atomic_files import atomic_file
from steinerscale.errors import SteinerscaleError
from steinerscale.logs import upgrade
from steinerscale.logs.schema import now
from steinerscale.prices import Price
from steinerscale.settings import PlannedCell, ScorerSetting, TaskListing

RECORD_SECONDS = 30
"""How often a running job saves its record."""
_CAUSES_KEPT = 20

TaskRef = tuple[str, str]
"""A study's id, and a name under which it has listed a task."""
IMPORTS = ""
"""Stands for the study in the `TaskRef` of replies that no run lists."""

_Record = TypeVar("_Record", bound=BaseModel)


class Scoring(BaseModel):
    """What `steinerscale score` has added to a task, and the labels of what it has dropped."""

    task: list[TaskRef]
    scorers: list[ScorerSetting]
    dropped: list[str] = []


class RunRecord(BaseModel):
    id: str
    study: dict[str, Any]
    """The study file, with includes, overrides and defaults resolved."""
    study_key: str | None = None
    study_file: str | None = None
    study_from_log: str | None = None
    log_folder: str | None = None
    """For a study with no `name` of its own: its id, and where its file and the log were."""
    queued: bool = False
    """A job of `submit`, which asks for what its submission did however late it starts."""
    settings: dict[str, str] = {}
    """The `version` of each setting that the study names, by id."""
    tasks: dict[str, TaskListing] = {}
    items: dict[str, list[int]]
    """The `item_id`s that it asks for in each task, whatever the shard."""
    donors: dict[str, list[int]] = {}
    """The `item_id`s past `limit` that get round 1 only, for others to borrow."""
    cells: list[PlannedCell]
    scorings: list[Scoring] = []
    """Only in a record of `steinerscale score`, which lists no tasks or cells."""
    unresolved_teams: list[str] = []
    """The labels of the teams that have no `cells`, because one of their models could not be found."""
    shard: tuple[int, int] = (0, 1)
    versions: dict[str, str] = {}
    engines: dict[str, dict[str, str]] = {}
    """For each model that the job loaded: `engine`, `version`, `dtype` and `device`."""
    may_mix_dtypes: bool = Field(False, exclude=True)
    """True for a job of format 1 or 2, which added to a cell in whatever dtype it had."""
    started: float
    updated: float
    """Seconds since 1970."""
    state: Literal["submitted", "running", "finished", "stopped", "failed"] = "running"
    """`submitted` is the record of `steinerscale submit` itself. A killed job stays `running`."""
    workers: int = 0
    """How many workers it last started."""
    generations: int = 0
    output_tokens: int = 0
    busy_seconds: dict[str, float] = {}
    """For each model, the time spent generating, without loading."""
    worker_seconds: dict[str, float] = {}
    """The same, summed over its workers."""
    generated: dict[str, int] = {}
    reply_tokens: dict[str, int] = {}
    """For each model, the generations made in that time, and their tokens."""
    whole_replies: dict[str, tuple[int, int]] = {}
    """The same two counts, of the replies that no early stop could shorten."""
    failures: dict[str, int] = {}
    """How often each kind of failure happened."""

    @property
    def study_name(self) -> str:
        return self.study.get("name", "study")

    @property
    def study_id(self) -> str:
        """The same for every run of one study."""
        return self.study_key or self.study_name

    @property
    def scorers(self) -> list[ScorerSetting]:
        listed = (scorer for task in self.tasks.values() for scorer in task.scorers)
        return [*listed, *(scorer for scoring in self.scorings for scorer in scoring.scorers)]

    @property
    def dtypes(self) -> dict[str, str]:
        """By label, the dtype of each model whose weights the job loaded."""
        return {model: dtype for model, provenance in self.engines.items() if (dtype := loaded_dtype(provenance))}

    def setting_ids(self) -> set[str]:
        ids = (id for cell in self.cells for id in cell.ids if id)
        return {*ids, *self.settings}

    def asks_the_same(self, other: "RunRecord") -> bool:
        """Whether two jobs list the same for one study, as its shards do, or a job that resumes."""

        def asked(record: RunRecord) -> tuple[object, ...]:
            tasks = [(own.versions, own.limit, own.digest, own.private, own.left_out) for own in record.tasks.values()]
            scorers = [(scorer.id, scorer.label) for scorer in record.scorers]
            return record.study_id, record.settings, record.cells, record.items, record.donors, tasks, scorers

        return asked(self) == asked(other)

    def is_due(self) -> bool:
        """Whether a running job should save it again."""
        return time.time() - self.updated >= RECORD_SECONDS

    def add_failures(self, failed: Mapping[str, str], causes: Mapping[str, Counter[str]]) -> None:
        """Record why whole models `failed`, and the commonest `causes` of single failures, by model or scorer."""
        self.failures |= {f"{model}: {cause}": 1 for model, cause in failed.items()}
        for name, counts in causes.items():
            self.failures |= {f"{name}: {cause}": count for cause, count in counts.most_common(_CAUSES_KEPT)}

    def path(self, root: Path) -> Path:
        return root / "runs" / f"{self.id}.json"

    def save(self, root: Path) -> None:
        _save(self, self.path(root))


def loaded_dtype(provenance: Mapping[str, str]) -> str | None:
    """The dtype in which an engine has loaded its weights. Only the two local engines know it."""
    return provenance.get("dtype") if provenance.get("engine") in ("vllm", "transformers") else None


class Tokens(BaseModel):
    """`cached` and `cache_write` are parts of `prompt`, and `reasoning` of `output`. One at half price counts half."""

    prompt: float = 0
    output: float = 0
    cached: float = 0
    reasoning: float = 0
    cache_write: float = 0


class Account(BaseModel):
    """What one worker of a study with a `max_cost` has used. It is in tokens, so that a price can be corrected."""

    id: str
    study: str
    run: str | None = None
    simulated: bool
    model: str
    """The model's label."""
    tariff: str = ""
    """Names what is priced: the model, and which server's it is."""
    price: Price | None = None
    used: Tokens = Tokens()
    claimed: Tokens = Tokens()
    """The most that its owner can use beyond that before it saves again. A worker that was killed keeps its claim."""
    charged: float = 0
    """Money beside the tokens, which no price changes."""
    updated: float = 0
    """Seconds since 1970, or 0 once its owner has ended."""

    def save(self, root: Path) -> None:
        _save(self, root / "spending" / f"{self.id}.json")


class CellFilter(BaseModel):
    """The cells that have one of the values in each list that is not empty, now or later."""

    tasks: list[TaskRef] = []
    team_ids: list[str] = []
    condition_ids: list[str] = []

    def matches(self, refs: Collection[TaskRef], team_id: str, condition_id: str) -> bool:
        return (
            (not self.tasks or any(ref in refs for ref in self.tasks))
            and (not self.team_ids or team_id in self.team_ids)
            and (not self.condition_ids or condition_id in self.condition_ids)
        )


class Hiding(BaseModel):
    """One `hide` or `unhide`."""

    time: int = 0
    hide: bool
    runs: list[str] = []
    """Jobs whose rows and listings count as absent, so that a later run does their work again."""
    listings: list[str] = []
    """Jobs whose listings count as absent. Their rows remain for any study to use."""
    filters: list[CellFilter] = []
    """Cells that are left out of results, and are not generated."""


class Hidden:
    """What is hidden after a series of `hide` and `unhide`."""

    def __init__(self, changes: Sequence[Hiding]) -> None:
        self.changes = sorted(changes, key=lambda change: change.time)
        runs = {id: change.hide for change in self.changes for id in change.runs}
        listings = {id: change.hide for change in self.changes for id in change.listings}
        self.runs = {id for id, hide in runs.items() if hide}
        self.listings = {id for id, hide in listings.items() if hide} | self.runs
        self._filters = [(cells, change.hide) for change in reversed(self.changes) for cells in change.filters]

    def hides(self, refs: Collection[TaskRef], team_id: str, condition_id: str) -> bool:
        return next((hide for cells, hide in self._filters if cells.matches(refs, team_id, condition_id)), False)

    def add(self, root: Path, change: Hiding) -> None:
        # After every earlier change, even one from a machine whose clock is ahead.
        change.time = max([now(), *(earlier.time + 1 for earlier in self.changes)])
        _save(change, root / "hidden" / f"{change.time}-{uuid.uuid4().hex[:8]}.json")


class Regrading(BaseModel):
    """The user's word that a plugin, as it now is, grades these tasks until their studies list them again."""

    time: float
    tasks: list[TaskRef]
    grader_digest: str
    task_type: str

    def save(self, root: Path) -> None:
        _save(self, root / "grades" / f"{self.time:.0f}-{uuid.uuid4().hex[:8]}.json")


def time_after(runs: Sequence[RunRecord], regradings: Sequence[Regrading]) -> float:
    """Now, or later than all of these if another machine's clock is ahead: the latest says what is reported."""
    earlier = [*(run.started for run in runs), *(regrading.time for regrading in regradings)]
    return max(time.time(), max(earlier, default=0) + 1e-3)


def read_runs(root: Path) -> list[RunRecord]:
    """Oldest first. An imported log has none."""
    return sorted(_read(root / "runs", RunRecord, upgrade.run_keys), key=lambda record: (record.started, record.id))


def read_accounts(root: Path) -> list[Account]:
    return _read(root / "spending", Account, upgrade.account_keys)


def read_hidden(root: Path, runs: Sequence[RunRecord]) -> Hidden:
    return Hidden(_read(root / "hidden", Hiding, lambda keys: upgrade.hiding_keys(keys, runs)))


def read_regradings(root: Path) -> list[Regrading]:
    """Oldest first."""
    return sorted(_read(root / "grades", Regrading, dict), key=lambda regrading: regrading.time)


def _save(record: BaseModel, path: Path) -> None:
    with atomic_file(path) as file:
        file.write(record.model_dump_json().encode())


def _read(folder: Path, model: type[_Record], upgraded: Callable[[dict[str, Any]], dict[str, Any]]) -> list[_Record]:
    records = []
    for path in folder.glob("[!.]*.json"):
        try:
            records.append(model.model_validate(upgraded(json.loads(path.read_bytes()))))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise SteinerscaleError(
                f"{path} is damaged ({cause}). It holds no generations: move it out of the log."
            ) from error
    return records
