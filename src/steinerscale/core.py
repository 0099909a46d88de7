"""The design in types. Read this first: every package speaks of these, and they depend on nothing else.

A study asks each *team* of models each `Item` of its tasks. In round 1, every member answers alone. A *protocol* then
lists the further turns, as `TurnPlan`s, and decides which earlier replies each speaker reads. Every prompt is a list of
`Message`s, and every reply becomes a row of the log, which is all that the analysis reads.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

Kind = str
"""The name of a kind of answer, such as `number` or `choice`. It decides how a reply is read and graded."""


class Question(NamedTuple):
    """An item without its reference. Whatever reads an answer from a reply gets only this, so it cannot peek."""

    text: str = ""
    choices: tuple[str, ...] | None = None
    unit: str | None = None


class Step(NamedTuple):
    """One link in a chain of questions that leads to an item's answer."""

    question: str
    reference: str


@dataclass(frozen=True, slots=True)
class Item:
    """A question with its right answer."""

    id: str
    kind: Kind
    question: str
    reference: str
    """The right answer: a label (A, B, ...) for `choice`, a value (`1e9`) for `estimate`."""
    choices: tuple[str, ...] | None = None
    unit: str | None = None
    """The unit of an estimate's reference. Answers in another compatible unit are converted to it."""
    show_unit: bool = True
    """Whether the prompt names the unit."""
    subsets: tuple[str, ...] = ()
    """The named subsets that the item belongs to, such as `label_clean`."""
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The other columns of the task's file. Editing one makes a new item only if a template reads it."""
    task_type: str | None = field(default=None, compare=False)
    """How members' answers combine, such as `disjunctive`. It follows from the kind."""
    grader_digest: str | None = None
    """The digest of the plugin that defines the kind, if one does."""
    steps: tuple[Step, ...] = ()
    """Questions of the same kind, of which the last has the item's reference. Editing them makes no new item."""

    @property
    def without_reference(self) -> Question:
        return Question(self.question, self.choices, self.unit)

    @property
    def content(self) -> tuple[Any, ...]:
        """All that a model is asked. A reply to this item also serves any other that has the same content."""
        unit = self.unit if self.show_unit or self.unit is None else (self.unit, "not shown")
        return self.kind, self.question, self.choices, unit

    def column(self, name: str) -> Any:
        """The item's cell in a column of the task's file, or "" if that is empty. `id` and `subset` are columns too."""
        if name in self.metadata:
            return self.metadata[name]
        if name == "subset":
            return "|".join(self.subsets)
        return self.id if name == "id" else ""

    def at_step(self, number: int | None) -> "Item":
        """One of the steps, counting from 1, as an item that replies are graded against. With None, the item itself."""
        if number is None:
            return self
        question, reference = self.steps[number - 1]
        return replace(self, question=f"{self.question}\n\nStep {number}: {question}", reference=reference, steps=())


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Role = Literal["reviewer", "critic", "judge", "member", "step", "guided", "sample"]
"""Who speaks in a turn, and what they are asked:

    reviewer  every member comments, and gives no answer
    critic    one model comments
    judge     one model answers for the team
    member    every member answers the item
    step      every member answers one of the item's steps, after the team's answers to the earlier steps
    guided    likewise, but after the right answers to the earlier steps
    sample    further round-1 replies, which belong to no team
"""
ROLE_ORDER: tuple[Role, ...] = get_args(Role)
"""The order of the turns within a round."""
ONE_SPEAKER: tuple[Role, ...] = ("critic", "judge")


class TurnPlan(NamedTuple):
    """One role's part in one round. After round 1, its speakers may read the members' replies of the round before."""

    round: int
    role: Role = "member"
    borrows: bool = False
    """Whether its speakers read round-1 replies to another item, the *donor*, in place of their team's replies."""
    reads: "tuple[TurnPlan, ...]" = ()
    """Other earlier turns whose replies its speakers read, such as a critic's. The template gets them as `quoted`."""

    @property
    def order(self) -> tuple[int, int]:
        """The key that sorts a protocol's turns. No two of them share it."""
        return self.round, ROLE_ORDER.index(self.role)

    @property
    def one_speaker(self) -> bool:
        return self.role in ONE_SPEAKER

    def speakers(self, size: int) -> int:
        """The number of its replies in a team of this size."""
        return 1 if self.one_speaker else size

    @property
    def answers(self) -> bool:
        """Whether its replies are answers, and so are graded."""
        return self.role not in ("reviewer", "critic")

    @property
    def step(self) -> int | None:
        """The number of the step that it asks. Round 1 answers the whole item, so step 1 is round 2."""
        return self.round - 1 if self.role in ("step", "guided") else None


ScorerRole = Literal["grader", "grouper", "verifier"]
"""What a *scorer* does with logged replies. A `grader` gives each its credit, and alone sees the reference. A `grouper`
says which answers vote together. A `verifier` ranks a team's replies."""


# The rest are details. They stand here because packages that do not import each other share them.


@dataclass(frozen=True)
class Origin:
    """Where a task's items come from."""

    type: Literal["benchmark", "file", "hub"]
    location: str
    """A benchmark's name, a file's absolute path, or a Hub dataset with its configuration and split."""
    reading: str = ""
    """A fingerprint of the settings that say how its rows become items, such as `columns`."""
    revision: str | None = None
    commit: str | None = None
    """For a Hub dataset: the revision that the study asks for, and the commit that it stands for."""


class SimulatedDraw(NamedTuple):
    """How a reply of the simulated engine is to turn out. Each kind of answer makes the text of one from this."""

    right: bool
    rank: int
    """Which wrong answer it gives: 0 for half of the wrong replies, 1 for a quarter, and so on."""
    log10_error: float
    """How far off it is, if it is an estimate."""
    chance: float = 0.0
    seed: float = 0.0
    """For a kind that makes draws of its own: the item's chance of a right answer, and a seed for this reply."""


KINDS = ("number", "math", "choice", "text", "estimate")
"""The kinds whose instructions are in every template's id. Adding one here would change the ids in existing logs."""
KINDS_GRADED_LATER = ("code",)
"""The kinds whose replies have no grade until the scoring pass has run them."""
OPENING = "opening"
"""The log's `reader` for a reply to an answer-first prompt, where an answer at the start outranks any later one."""
ONE_ORDER = 1 + 1e-11
"""The largest error, in log10, that is within one order of magnitude. An error of exactly 1 can be rounded above 1."""
NEUTRAL_SAMPLING: Mapping[str, Any] = {
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "stop": (),
}
"""The sampling keys of a study or a model other than `temperature`, each with the value at which it does nothing."""
