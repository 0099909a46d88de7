"""What a plugin can add to the analysis: a task type, a voting rule or a table. Importing this loads no NumPy."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from steinerscale.core import Item
from steinerscale.registry import Registry, modules_in

if TYPE_CHECKING:
    from steinerscale.analysis.cell.cell import Cell
    from steinerscale.analysis.cell.members import Ballots, Members
    from steinerscale.analysis.cell.pool import Pool, ScoresBySize
    from steinerscale.analysis.cell.task import AnalyzedTask
    from steinerscale.analysis.results import Table
    from steinerscale.analysis.table_builder import TableBuilder
    from steinerscale.analysis.task_types import Theory
    from steinerscale.stats import Statistic
    from steinerscale.stats.arrays import Bools, Floats


class Words(NamedTuple):
    """How reports speak of a task type."""

    rule: str = "the team's score"
    combining: str = "the team"
    """It completes "... reaches 50%"."""
    right: str = "right"
    """It completes "One agent is ... on 50% of items"."""
    right_answer: str = "a right answer"
    axis: str = "Score"
    potential: str = "pass@N"


class TaskType(Protocol):
    """How members' contributions combine, and which metrics follow. Subclass it, with at least `team_metrics`.

    Every type also has the metrics of its members' own scores: `accuracy`, `pass` and `all_correct`.
    """

    name: str
    score: str
    """The metric that says how well a team did, from 0 to 1."""
    potential: str = "pass"
    """The metric of what the team could have reached."""
    cumulative: bool = False
    """Whether earlier rounds' answers still count. `team_metrics` then gets them as further members."""
    error: str | None = None
    """Where answers are estimates, the metric of their error, on which teams are compared as well."""
    unbounded: tuple[str, ...] = ()
    """How the names begin of the metrics that can exceed 1."""
    aggregators: tuple[str, ...] = ()
    """The aggregators that `team_metrics` applies itself, which the table `selectors` therefore leaves out."""
    words: Words = Words()
    theory: "Theory | None" = None

    def team_metrics(self, members: "Members", task: "AnalyzedTask") -> "dict[str, Floats]":
        """Each metric's value for each team."""

    def reply_values(self, item: Item, answer: str) -> Iterable[float]:
        """Numbers that describe an answer beyond its credit, such as its points in each part: `Members.values`."""
        return ()

    def pooled_metrics(self, pool: "Pool", sizes: Sequence[int], task: "AnalyzedTask") -> "ScoresBySize":
        """By size, each item's exact means over its pool's subsets. A size without the `score` gets seeded subsets."""
        return {}

    def summary_metrics(self, pool: "Pool", keep: "Bools", task: "AnalyzedTask") -> "dict[str, Statistic]":
        """What the kept items' whole pools say, such as the limit of the score."""
        return {}


class Aggregator(Protocol):
    """Given a team's replies, but not their grades: what is the team's answer? Subclass it."""

    name: str
    task_types: tuple[str, ...] = ("disjunctive",)
    needs: tuple[str, ...] = ()
    """The columns that every answer must have: any of `logprob`, `mean_logprob`, `score` and `output_tokens`.

    An aggregator that needs `score` is applied to an imported column of that name, and to each verifier's scores.
    """

    def aggregate(self, team: "Ballots") -> "Floats | Bools":
        """(teams, members): weights, in proportion to which a member's answer is the team's. Or (teams,): estimates."""


class Analysis(Protocol):
    """Adds tables to `analyze`. Subclass it with the steps that you need. A cell is a task, team and condition."""

    name: str
    tables: Sequence["Table"]
    task_types: Sequence[str] | None = None
    """The names of the task types that it applies to, or None for all."""

    def add_cell(self, cell: "Cell", builder: "TableBuilder") -> Any:
        """Add a cell's rows, while its replies are in memory. What it returns is pickled and kept for `add_task`."""

    def add_task(self, cells: Mapping["Cell", Any], builder: "TableBuilder") -> Any:
        """Add rows that compare a task's cells, which still have their curves and pools, but not their replies.

        Each maps to what `add_cell` returned for it. What this returns is kept for `add_overall`.
        """

    def add_overall(self, tasks: Mapping[str, Any], builder: "TableBuilder") -> None:
        """Add finished rows over all tasks, with `builder.record`."""


ANALYSES: Registry[Analysis] = Registry("analysis", modules_in("analysis.tables"))
AGGREGATORS: Registry[Aggregator] = Registry("aggregator", ["analysis.aggregators"])
