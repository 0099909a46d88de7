"""A question with its reference: what tasks produce, prompts show and the log stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

Kind = str
"""The name of an `AnswerKind`."""
KINDS_GRADED_LATER = ("code",)
"""Those whose replies have no grade until the kind's own grader has scored them."""
KINDS = ("number", "math", "choice", "text", "estimate")
"""Those that the first logs knew. `ANSWER_KINDS` has all."""


class Question(NamedTuple):
    """What may be known of an item while an answer is read. The reference is not among it."""

    text: str = ""
    choices: tuple[str, ...] | None = None
    unit: str | None = None


ONE_ORDER = 1 + 1e-11
"""The largest error, in log10, that is within one order of magnitude. An error of exactly 1 can be rounded above 1."""

OPENING = "opening"
"""The `reader` of a reply to an answer-first prompt: as `marked`, except that an opening answer is the answer."""


class Step(NamedTuple):
    """One link in the chain of questions that leads to an item's answer."""

    question: str
    reference: str


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    kind: Kind
    question: str
    reference: str
    """As `grade` takes it: a label (A, B, ...) for `choice`, a value (`1e9`) for `estimate`."""
    choices: tuple[str, ...] | None = None
    unit: str | None = None
    """The unit of an estimate's reference. Answers in another compatible unit are converted to it."""
    show_unit: bool = True
    """Whether the prompt names the unit."""
    subsets: tuple[str, ...] = ()
    """Named subsets that the item belongs to, such as `label_clean`. Analysis can filter on them."""
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The task file's other columns, as JSON holds them. Only those that a template reads are part of the item."""
    task_type: str | None = field(default=None, compare=False)
    grader_digest: str | None = None
    """The kind's task type and, if a plugin defines it, that plugin's digest. A log keeps both."""
    steps: tuple[Step, ...] = ()
    """Of the item's kind. The last has the item's reference. They are no part of the item's identity."""

    def at_step(self, number: int | None) -> "Item":
        """A step, counting from 1, as an item of its own that replies are graded against. With None, the item."""
        if number is None:
            return self
        question, reference = self.steps[number - 1]
        return replace(self, question=f"{self.question}\n\nStep {number}: {question}", reference=reference, steps=())

    @property
    def without_reference(self) -> Question:
        return Question(self.question, self.choices, self.unit)

    def column(self, name: str) -> Any:
        """Its cell in a column of the task file, or "" for an empty one. `id` and `subset` are columns too."""
        if name in self.metadata:
            return self.metadata[name]
        return self.id if name == "id" else "|".join(self.subsets) if name == "subset" else ""

    @property
    def content(self) -> tuple[Any, ...]:
        """What a reply answers. Two items with the same content can stand in for each other."""
        unit = self.unit if self.show_unit or self.unit is None else (self.unit, "not shown")
        return self.kind, self.question, self.choices, unit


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
    """How one simulated reply turns out."""

    right: bool
    rank: int
    """Which wrong answer it gives: 0 for half of the wrong replies, 1 for a quarter, and so on."""
    log10_error: float
    """How far off it is, if the task type is compensatory."""
    chance: float = 0.0
    seed: float = 0.0
    """For a kind that makes draws of its own: the item's chance of a right answer, and a seed for this reply."""


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Role = Literal["reviewer", "critic", "judge", "member", "step", "guided", "sample"]
"""Who speaks in a turn, and what is asked of them.

Every `member` answers the item, or one `judge` does. Every `reviewer` comments and gives no answer, or one `critic`
does. Every member answers one of the item's steps, after the team's answers to the earlier ones (`step`) or after
their references (`guided`). A `sample` is a round-1 reply that belongs to no team.
"""
ROLE_ORDER: tuple[Role, ...] = get_args(Role)
"""The order of the turns within a round."""
ONE_SPEAKER: tuple[Role, ...] = ("critic", "judge")
"""The roles that one model takes for the whole team. In the others, every member speaks."""

ScorerRole = Literal["grader", "grouper", "verifier"]
"""A `grader` gives a logged reply credit, and alone sees the reference. A `grouper` says which answers vote together.
A `verifier` ranks a team's replies."""


class TurnPlan(NamedTuple):
    """A turn of a team on an item. After round 1, it is shown the members' replies of the round before."""

    round: int
    role: Role = "member"
    borrows: bool = False
    """Whether it lists the round-1 replies to another item, the donor, in place of the team's own."""
    reads: "tuple[TurnPlan, ...]" = ()
    """Any earlier turns whose replies it is shown too, such as a critic's. The template gets them as `quoted`."""

    @property
    def order(self) -> tuple[int, int]:
        """Where it stands among its protocol's turns, no two of which have the same round and role."""
        return self.round, ROLE_ORDER.index(self.role)

    @property
    def one_speaker(self) -> bool:
        return self.role in ONE_SPEAKER

    def speakers(self, size: int) -> int:
        return 1 if self.one_speaker else size

    @property
    def answers(self) -> bool:
        """Whether its replies are answers, and so are graded."""
        return self.role not in ("reviewer", "critic")

    @property
    def step(self) -> int | None:
        """The step that it asks. Round 1 answers the whole item, so step 1 is round 2."""
        return self.round - 1 if self.role in ("step", "guided") else None


class Said(NamedTuple):
    """A reply in one of the turns that another `reads`."""

    text: str
    """Without hidden reasoning."""
    answer: str | None
    """None for a comment, and for a reply that is unparsed."""


class TurnState(NamedTuple):
    """What a protocol knows when it decides who sees what."""

    plan: TurnPlan
    size: int
    seed: int
    """For any shuffling. The same turn has the same seed in every run."""
    answers: Sequence[Sequence[str | None]]
    """The members' answers in each earlier round, oldest first. Equal answers are equal strings; None is unparsed."""
    written: Sequence[str | None] = ()
    """The members' round-1 answers as they wrote them, for quoting."""
    team_seed: int = 0
    """Like `seed`, but the same in all of a team's turns."""
    read: Sequence[Said] = ()
    """The replies of the turns in `plan.reads`, turn by turn and speaker by speaker."""


class View(NamedTuple):
    """What one speaker is shown. Speakers that are given the same object share their prompt's prefix."""

    agents: Sequence[int]
    """The members whose last replies are listed, in order."""
    own_apart: bool = False
    """Whether the speaker's own last reply is shown apart from the list."""
    answers_only: bool = False
    """Whether the listed replies are cut down to their answers."""
    variables: Mapping[str, Any] | None = None
    """Further variables for the template, as JSON can hold them. They are logged.

    The simulated engine reads no prompt, but gives the answer that the variable `assigned` names.
    """
    quoted: Sequence[int] | None = None
    """Those of the turn's `read` replies that it is shown, by position. By default, all."""


NEUTRAL_SAMPLING: Mapping[str, Any] = {
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "stop": (),
}
"""The sampling keys that a study and a model have beside `temperature`, each with the value that does nothing."""
