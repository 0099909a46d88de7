"""What all cells of a task share: the options, the items in one order, and the resamples of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import ValidationError

from steinerscale import stats
from steinerscale.analysis.interfaces import TaskType
from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError, suggest
from steinerscale.hashing import text_hash
from steinerscale.logs.planned import kept_whole_by_team
from steinerscale.logs.reading import Group, Log
from steinerscale.parallel import Forks
from steinerscale.prices import Price
from steinerscale.registry import TASK_TYPES
from steinerscale.settings import ScorerSetting, TeamSetting, speakers
from steinerscale.stats.arrays import Bools

AS_DISJUNCTIVE = "analysed as disjunctive"
WITH_INPUTS = "with_inputs"
"""The subset of a task of kind code whose questions show inputs, by which programs vote and are verified."""
_MOST_DRAWS = 100_000
_LARGEST_N = 100_000
_MOST_RESAMPLED = 10**9
_LARGEST_MIX = 30


@dataclass(frozen=True)
class Options:
    seed: int = 0
    draws: int = 2000
    level: float = 0.95
    clip: float = 5.0
    subset: str | None = None
    max_n: int | None = None
    mixes: Mapping[str, Sequence[str]] | None = None
    mix_sizes: Sequence[int] = (3, 5)
    strict: bool = False
    by: Sequence[str] = ()
    prices: Mapping[str, Any] | None = None
    """By model, in place of those in the log. Each has the keys of a `Price`."""
    budgets: Sequence[float] = ()
    mean: bool = False
    """Whether sentences and figures show the mean over models, however few those are."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", tuple(dict.fromkeys(as_labels(self.by))))
        for name in ("mix_sizes", "budgets"):
            object.__setattr__(self, name, tuple(as_numbers(getattr(self, name))))
        if self.seed < 0:
            raise SteinerscaleError(f"The seed must be 0 or more, not {self.seed}.")
        if not 0.5 <= self.level < 1:
            raise SteinerscaleError(f"The level must be from 0.5 to below 1, such as 0.95, not {self.level}.")
        fewest = math.ceil(round(5 / (1 - self.level), 6))
        if not fewest <= self.draws <= _MOST_DRAWS:
            raise SteinerscaleError(
                f"Intervals at the level {self.level} take from {fewest:,} to {_MOST_DRAWS:,} draws, not {self.draws}."
            )
        if not self.clip > 0:
            raise SteinerscaleError(f"The clip must be above 0 orders of magnitude, or inf for none, not {self.clip}.")
        if self.max_n is not None and not 1 <= self.max_n <= _LARGEST_N:
            raise SteinerscaleError(f"The largest team size must be from 1 to {_LARGEST_N:,}, not {self.max_n}.")
        for size in self.mix_sizes:
            if not 2 <= size <= _LARGEST_MIX:
                raise SteinerscaleError(f"A mix to choose must have from 2 to {_LARGEST_MIX} members, not {size}.")
        for budget in self.budgets:
            if not 0 < budget < math.inf:
                raise SteinerscaleError(f"A budget is a cost per item above 0, not {budget}.")


class Task:
    """Every per-item array has an entry for each of `labels`, and NaN for an item that it lacks."""

    def __init__(self, log: Log, name: str, options: Options, forks: Forks | None = None) -> None:
        self.forks = forks or Forks(most=0)
        self.name, self.options = name, options
        self.prices = _prices(log, options.prices or {})
        settings = [*_scorers(log), *log.settings.values()]
        self.model_ids = {label: model.id for setting in settings for label, model in speakers(setting)}
        """By label. Two labels of one model, as for two thinking budgets, have tokens of one kind."""
        current = [(each.label, key, each.item) for key, each in log.catalog.items(name).items() if not each.superseded]
        current.sort(key=lambda entry: entry[0])
        self.labels = [label for label, _, _ in current]
        self.ids = np.array([key for _, key, _ in current], np.int64)
        self.items = len(current)
        if self.items * options.draws > _MOST_RESAMPLED:
            raise SteinerscaleError(
                f"The task '{name}' has {self.items:,} items, too many to resample {options.draws:,} times. "
                f"Ask for at most {_MOST_RESAMPLED // self.items:,} draws."
            )
        self.private = log.is_private(name)
        self.by_id = {key: item for _, key, item in current}
        self.kept_whole = kept_whole_by_team(log.cells.records, name)
        """By a team's id, the items whose replies `replies: needed` does not stop."""
        self.type, self.note = _task_type(self.by_id.values())
        self.kinds = {item.kind for item in self.by_id.values()}
        self.multiple_choice = self.kinds <= {"choice"}
        names = sorted({subset for _, _, item in current for subset in item.subsets})
        self.subsets: dict[str, Bools] = {
            subset: np.array([subset in item.subsets for _, _, item in current]) for subset in names
        }
        if self.kinds == {"code"} and not any(item.grader_digest for item in self.by_id.values()):
            from steinerscale.scoring.visible_tests import visible_tests  # Other tasks need not wait for the grader.

            self.subsets[WITH_INPUTS] = np.array([bool(visible_tests(item.question)) for _, _, item in current])

    @property
    def score(self) -> str:
        """The metric that says how well a team did, from 0 to 1."""
        return self.type.score

    @property
    def targets(self) -> tuple[str, ...]:
        """The metrics on which teams are compared."""
        return (self.score, self.type.error) if self.type.error else (self.score,)

    @cached_property
    def selected(self) -> Bools:
        if self.options.subset is None:
            return np.ones(self.items, bool)
        return self.subsets.get(self.options.subset, np.zeros(self.items, bool))

    @cached_property
    def bootstrap(self) -> stats.Bootstrap:
        return stats.Bootstrap(self.items, self.options.draws, self.seed("bootstrap"))

    def seed(self, *purpose: object) -> list[int]:
        """A seed that depends on nothing else in the log, so that a filter changes no figure."""
        return [self.options.seed, text_hash(repr((self.name, *purpose)))]

    def estimate(self, statistics: Sequence[stats.Statistic]) -> list[stats.Estimate]:
        return stats.estimate(statistics, self.bootstrap, self.options.level)


def _scorers(log: Log) -> list[ScorerSetting]:
    """Every one that a job has listed, the latest last."""
    return [scorer for run in log.catalog.runs for scorer in run.scorers]


def _prices(log: Log, given: Mapping[str, Any]) -> dict[str, Price]:
    """By model: the price that was given for this analysis, or else the one that a run stated last."""
    settings = log.settings
    in_order = dict.fromkeys(id for run in reversed(log.catalog.runs) for id in run.settings if id in settings)
    stated = [*_scorers(log), *(settings[id] for id in reversed(in_order))]
    prices = {label: model.price for setting in stated for label, model in speakers(setting) if model.price}
    models = {member.model for each in settings.values() if isinstance(each, TeamSetting) for member in each.members}
    known_labels(
        "model", given, models | {label for each in (*settings.values(), *stated) for label, _ in speakers(each)}
    )
    for label, price in given.items():
        try:
            prices[label] = Price.model_validate(price)
        except ValidationError as error:
            raise SteinerscaleError(
                f"The price of '{label}' needs `input` and `output`, and may have `cached_input`, "
                "`cache_write` and `reasoning`: "
                "each a number from 0 up, per million tokens."
            ) from error
    return prices


def _task_type(items: Iterable[Item]) -> tuple[TaskType, str | None]:
    """The one that the items share, or else disjunctive, since any answers can be voted on, with a note."""
    names = sorted({item.task_type or "disjunctive" for item in items}) or ["disjunctive"]
    if len(names) == 1 and names[0] in TASK_TYPES:
        return TASK_TYPES[names[0]], None
    reason = "its items are of several task types" if names[1:] else f"no loaded plugin has its task type '{names[0]}'"
    return TASK_TYPES["disjunctive"], f"{AS_DISJUNCTIVE}, because {reason}"


def select(
    log: Log, options: Options, tasks: Iterable[str] | None = None, teams: Iterable[str] | None = None
) -> dict[str, list[Group]]:
    """The groups that the filters keep, by task."""
    tasks, teams = as_labels(tasks), as_labels(teams)
    log.refuse_left_out(tasks, teams)
    groups = log.groups()
    kept = known_labels("task", tasks, {group.task for group in groups})
    groups = [group for group in groups if group.task in kept]
    kept = known_labels("team", teams, {group.team.label for group in groups})
    groups = [group for group in groups if group.team.label in kept]
    names = sorted({group.task for group in groups})
    if options.subset is not None:
        marked = {name: Task(log, name, options).subsets for name in names}
        subsets = {name: {subset for subset, items in marked[name].items() if items.any()} for name in names}
        known_labels("subset", [options.subset], {subset for each in subsets.values() for subset in each})
        names = [name for name in names if options.subset in subsets[name]]
    return {name: [group for group in groups if group.task == name] for name in names}


def as_labels(asked: Iterable[str] | None) -> list[str]:
    """A filter as a list, whether it is absent, one label or several."""
    return [asked] if isinstance(asked, str) else list(asked or ())


def as_numbers(asked: Iterable[float] | float | None) -> list[Any]:
    """An option as a list, whether it is absent, one number or several."""
    return list(asked) if isinstance(asked, Iterable) else [] if asked is None else [asked]


def known_labels(what: str, asked: Iterable[str] | None, known: set[str]) -> set[str]:
    """The labels that a filter names, which must all exist. An absent or empty filter keeps all."""
    wanted = as_labels(asked)
    for label in wanted:
        if label not in known:
            advice = suggest(label, known) if known else "They have none."
            raise SteinerscaleError(f"The selected logs have no {what} '{label}'. {advice}")
    return set(wanted) or known
