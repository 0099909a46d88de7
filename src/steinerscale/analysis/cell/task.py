"""What all cells of a task share: the options, the items in one order, their categories, and the resamples of them."""

import json
import math
import re
from collections import defaultdict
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
from steinerscale.settings import TeamSetting, speakers
from steinerscale.stats import Estimate, Statistic
from steinerscale.stats.arrays import Bools
from steinerscale.stats.intervals import bonferroni_interval, clip_to_limits

AS_DISJUNCTIVE = "analysed as disjunctive"
WITH_INPUTS = "with_inputs"
"""The subset of a task of kind code whose questions show inputs, by which programs vote and are verified."""
_NO_CATEGORY = "(empty)"
_MOST_CATEGORIES = 60  # MMLU has 57 subjects.
_MOST_RESAMPLED = 10**9


@dataclass
class Options:
    """The options of `analyze`, which `docs/reference/commands.md` describes."""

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
    budgets: Sequence[float] = ()
    mean: bool = False

    def __post_init__(self) -> None:
        self.by = tuple(dict.fromkeys(as_list(self.by)))
        self.mix_sizes, self.budgets = tuple(as_list(self.mix_sizes)), tuple(as_list(self.budgets))
        require(self.seed >= 0, "The seed must be 0 or more", self.seed)
        require(0.5 <= self.level < 1, "The level must be from 0.5 to below 1, such as 0.95", self.level)
        fewest = math.ceil(round(5 / (1 - self.level), 6))
        draws_rule = f"Intervals at the level {self.level} take from {fewest:,} to 100,000 draws"
        require(fewest <= self.draws <= 100_000, draws_rule, self.draws)
        require(self.clip > 0, "The clip must be above 0 orders of magnitude, or inf for none", self.clip)
        if self.max_n is not None:
            require(1 <= self.max_n <= 100_000, "The largest team size must be from 1 to 100,000", self.max_n)
        for size in self.mix_sizes:
            require(2 <= size <= 30, "A mix to choose must have from 2 to 30 members", size)
        for budget in self.budgets:
            require(0 < budget < math.inf, "A budget is a cost per item above 0", budget)


def require(holds: bool, rule: str, given: object) -> None:
    """Refuse an option that breaks its rule."""
    if not holds:
        raise SteinerscaleError(f"{rule}, not {given}.")


class AnalyzedTask:
    """A task's current items. Every per-item array has an entry for each of `labels`, and NaN where it has no value."""

    def __init__(self, log: Log, name: str, options: Options, forks: Forks | None = None) -> None:
        self.name, self.options, self.forks = name, options, forks or Forks(most=0)
        logged = log.catalog.items(name)
        current = sorted((id for id in logged if not logged[id].superseded), key=lambda id: logged[id].label)
        self.ids = np.array(current, np.int64)
        self.labels = [logged[id].label for id in current]
        self.by_id = {id: logged[id].item for id in current}
        self.items = len(current)
        if self.items * options.draws > _MOST_RESAMPLED:
            raise SteinerscaleError(
                f"The task '{name}' has {self.items:,} items, too many to resample {options.draws:,} times. "
                f"Ask for at most {_MOST_RESAMPLED // self.items:,} draws."
            )
        self.model_ids, self.prices = _models(log, options.prices or {})
        self.private = log.is_private(name)
        self.kept_whole = kept_whole_by_team(log.cells.records, name)
        """By a team's id, the items whose replies `replies: needed` does not stop."""
        items = self.by_id.values()
        self.type, self.note = _task_type(items)
        self.score = self.type.score
        """The metric that says how well a team did, from 0 to 1."""
        self.targets = (self.score, self.type.error) if self.type.error else (self.score,)
        """The metrics on which teams are compared."""
        self.kinds = {item.kind for item in items}
        self.multiple_choice = self.kinds <= {"choice"}
        names = sorted({subset for item in items for subset in item.subsets})
        self.subsets = {subset: np.array([subset in item.subsets for item in items]) for subset in names}
        if self.kinds == {"code"} and not any(item.grader_digest for item in items):
            from steinerscale.scoring.visible_tests import visible_tests  # Other tasks need not wait for the grader.

            self.subsets[WITH_INPUTS] = np.array([bool(visible_tests(item.question)) for item in items])
        self.selected: Bools = np.ones(self.items, bool)
        if options.subset is not None:
            self.selected = self.subsets.get(options.subset, ~self.selected)

    def seed(self, *purpose: object) -> list[int]:
        """A seed that depends on nothing else in the log, so that a filter changes no result."""
        return [self.options.seed, text_hash(repr((self.name, *purpose)))]

    @cached_property
    def bootstrap(self) -> stats.Bootstrap:
        return stats.Bootstrap(self.items, self.options.draws, self.seed("bootstrap"))

    def estimate(self, statistics: Sequence[Statistic], among: float = 1) -> list[Estimate]:
        """Each statistic with its interval, widened so that `among` such intervals all hold together."""
        level = self.options.level
        return [bonferroni_interval(found, among, level) for found in stats.estimate(statistics, self.bootstrap, level)]

    def smallest_margin(self, margins: Sequence[Estimate], metric: str) -> tuple[int, Estimate]:
        """From one way's margins over several baselines, the position of the strongest baseline, and that margin."""
        is_error = metric == self.type.error
        position, margin = stats.smallest_margin(margins, self.options.level, lowest=is_error)
        return position, margin if is_error else clip_to_limits(margin, -1, 1)

    def proper_subsets(self, items: Bools) -> dict[str, Bools]:
        """The named subsets that hold some, but not all, of these items."""
        return {name: keep for name, keep in self.subsets.items() if 0 < (keep & items).sum() < items.sum()}

    def categories(self, column: str) -> dict[str, Bools]:
        """The selected items under each value of a column of the task's file. Empty if it lacks the column."""
        places: dict[str, list[int]] = defaultdict(list)
        for place in np.flatnonzero(self.selected).tolist():
            item = self.by_id[self.ids[place]]
            entry = item.subsets if column == "subset" and item.subsets else item.column(column)
            values = entry if isinstance(entry, list | tuple) else [entry]
            names = set(map(_category_name, values)) - {""}
            for name in names or {_NO_CATEGORY}:
                places[name].append(place)
        if places.keys() <= {_NO_CATEGORY}:
            return {}
        if len(places) > _MOST_CATEGORIES:
            raise SteinerscaleError(
                f"The column '{column}' of {self.name} has {len(places):,} different values, and the limit is "
                f"{_MOST_CATEGORIES} categories. Add a column that groups them to the task's file, and run the study "
                "again: nothing is generated twice."
            )
        return {name: np.isin(np.arange(self.items), places[name]) for name in sorted(places, key=_category_order)}


def _category_name(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A column of whole numbers with a gap in it is often saved as floats.
    return re.sub(r"\A(-?\d+)\.0\Z", r"\1", text.strip())


def _category_order(name: str) -> tuple[bool, list[Any]]:
    """Numbers go by their value, so that "level 10" follows "level 9"."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return name == _NO_CATEGORY, [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _models(log: Log, given_prices: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Price]]:
    """By a model's label: its id, and the price that was given for this analysis or else stated last by a run."""
    settings, runs = log.settings, log.catalog.runs
    scorers = [scorer for run in runs for scorer in run.scorers]
    ids = {label: model.id for setting in (*scorers, *settings.values()) for label, model in speakers(setting)}
    latest_first = dict.fromkeys(id for run in reversed(runs) for id in run.settings if id in settings)
    stated = [*scorers, *(settings[id] for id in reversed(latest_first))]
    prices = {label: model.price for setting in stated for label, model in speakers(setting) if model.price}
    teams = [setting for setting in settings.values() if isinstance(setting, TeamSetting)]
    known_labels("model", given_prices, {*ids, *(member.model for team in teams for member in team.members)})
    for label, price in given_prices.items():
        try:
            prices[label] = Price.model_validate(price)
        except ValidationError as error:
            raise SteinerscaleError(
                f"The price of '{label}' needs `input` and `output`, and may have `cached_input`, "
                "`cache_write` and `reasoning`: each a number from 0 up, per million tokens."
            ) from error
    return ids, prices


def _task_type(items: Iterable[Item]) -> tuple[TaskType, str | None]:
    """The type that the items share. Failing that it is disjunctive, since any answers can vote, with a note on why."""
    names = sorted({item.task_type or "disjunctive" for item in items}) or ["disjunctive"]
    if len(names) > 1:
        reason = "its items are of several task types"
    elif names[0] in TASK_TYPES:
        return TASK_TYPES[names[0]], None
    else:
        reason = f"no loaded plugin has its task type '{names[0]}'"
    return TASK_TYPES["disjunctive"], f"{AS_DISJUNCTIVE}, because {reason}"


def select(
    log: Log, options: Options, tasks: Iterable[str] | None = None, teams: Iterable[str] | None = None
) -> dict[str, list[Group]]:
    """By task, the groups that the filters keep. A filter or a column that matches nothing is refused."""
    tasks, teams = as_list(tasks), as_list(teams)
    log.refuse_left_out(tasks, teams)
    groups = log.groups()
    kept = known_labels("task", tasks, {group.task for group in groups})
    groups = [group for group in groups if group.task in kept]
    kept = known_labels("team", teams, {group.team.label for group in groups})
    groups = [group for group in groups if group.team.label in kept]
    names = sorted({group.task for group in groups})
    if options.subset is not None or options.by:
        opened = [AnalyzedTask(log, name, options) for name in names]
        subsets = {name for task in opened for name, items in task.subsets.items() if items.any()}
        known_labels("subset", options.subset, subsets)
        opened = [task for task in opened if task.selected.any()]
        for column in options.by:
            _check_column(opened, column)
        names = [task.name for task in opened]
    return {name: [group for group in groups if group.task == name] for name in names}


def _check_column(tasks: Sequence[AnalyzedTask], column: str) -> None:
    categories = [task.categories(column) for task in tasks]  # Each refuses too many values, before replies are read.
    if not any(categories):
        known = {name for task in tasks for item in task.by_id.values() for name in item.metadata}
        known |= {"subset" for task in tasks if task.subsets}
        advice = suggest(column, known) if known else "They have only questions and references."
        raise SteinerscaleError(f"The selected items have no column '{column}'. {advice}")


def as_list(option: Any) -> list[Any]:
    """An option as a list, whether it is absent, one value or several."""
    if option is None:
        return []
    return list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]


def known_labels(what: str, asked: Iterable[str] | None, known: set[str]) -> set[str]:
    """The labels that a filter names, which must all exist. An absent or empty filter keeps all."""
    wanted = as_list(asked)
    for label in wanted:
        if label not in known:
            advice = suggest(label, known) if known else "They have none."
            raise SteinerscaleError(f"The selected logs have no {what} '{label}'. {advice}")
    return set(wanted) or known


def setting_labels(log: Log, kind: str) -> set[str]:
    """The labels of the log's conditions, or of its protocols."""
    return {setting.label for setting in log.settings.values() if setting.type == kind}
