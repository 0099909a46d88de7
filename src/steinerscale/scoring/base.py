"""What a study may say of a verifier or a grader, and what such a *scorer* is: cases in, and a score out for each.

The docstrings of the specs' fields become `docs/reference/study-keys.md`.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from steinerscale.core import Item, Question, ScorerRole
from steinerscale.hashing import fingerprint
from steinerscale.settings import ScorerSetting
from steinerscale.spec_types import ModelSpec, Name, Spec, Whole


class ScorerSpec(Spec):
    ways: ClassVar[tuple[str, ...]] = ("model", "function")
    """The keys of which it needs exactly one."""

    model: ModelSpec | None = None
    """Anything that `models` takes, or its label."""
    function: Name | None = None
    """Your own, as `file.py:name`. Editing its file, or one that it names, scores again."""
    version: Name | None = None
    """Any text. With it, only the function's source and this text decide when to score again."""
    concurrency: Annotated[Whole, Field(ge=1, le=1024)] | None = None
    """Calls at a time, by default 16. 1 uses the main thread."""

    @property
    def model_entries(self) -> list[ModelSpec]:
        return [self.model] if self.model else []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, key) is not None for key in self.ways) != 1:
            raise ValueError(f"give exactly one of {', '.join(f'`{key}`' for key in self.ways)}")
        for key in ("version", "concurrency"):
            if getattr(self, key) and not self.function:
                raise ValueError(f"`{key}` goes with `function`. A model's settings go inside its own entry")
        return self


class GraderSpec(ScorerSpec):
    group: ScorerSpec | None = None
    """The `model` or `function` that says which answers vote together. By default the grader's model, under `text`."""
    grouped: bool = True
    """With `false`, only answers that are written alike vote together."""

    @property
    def model_entries(self) -> list[ModelSpec]:
        return super().model_entries + (self.group.model_entries if self.group else [])

    @model_validator(mode="after")
    def _check_group(self) -> Self:
        if self.group and not self.grouped:
            raise ValueError("`group` has no use with `grouped: false`. Remove one of them")
        return self


class VerifierSpec(ScorerSpec):
    shorthand = "name"
    ways = ("name", "reward_model", "model", "function")

    name: Name | None = None
    """A built-in verifier."""
    reward_model: ModelSpec | None = None
    """A sequence classifier, with the keys of `models`."""
    label: Name | None = None
    """Its name in the results."""

    @property
    def model_entries(self) -> list[ModelSpec]:
        return [self.reward_model] if self.reward_model else super().model_entries


@dataclass(frozen=True, eq=False)
class Case:
    """One distinct reply to one question."""

    question: Question
    text: str
    """The reply without hidden reasoning. For a scorer that `reads_answer`, the answer as one reply wrote it."""
    answer: str | None
    """The key that the item's kind read. None only in a task whose grader `reads_prose`."""
    columns: Mapping[str, Any]
    """Those of the item's `metadata` that the scorer names."""
    item: Item | None = None
    """It has the reference, so only a grader is given it."""
    planted: bool | None = None
    """Whether the reply is right. Only the simulated engine is told, since it cannot read."""


class Score(NamedTuple):
    value: float | str
    """A verifier's score, in which higher is better. A grader's credit, from 0 to 1. A grouper's key, which the
    replies that vote together share, or "" to keep the answer's own."""
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    served_as: str | None = None


class Unscored(NamedTuple):
    """A case without a score. It stays missing work."""

    reason: str


Results = Generator[tuple[Case, Score | Unscored], None, None]


class Scorer:
    """A subclass needs `role`, `label`, `identity` and `score`. It is pickled for workers and Slurm jobs."""

    role: ScorerRole
    label: str
    identity: Mapping[str, Any]
    """All that its scores depend on beside the case, as JSON can hold it. With another, it scores again."""
    description: Mapping[str, Any] = {}
    """Further keys of its `setting`, which are no part of its id."""
    columns: tuple[str, ...] | None = ()
    """The item's `metadata` that it reads. An edit there scores again. Only a grader may take None, for all."""
    reads_answer: bool = False
    """Whether the replies that have one answer are one case. If not, each distinct text is one, and must be whole."""
    reads_prose: bool = False
    """For a grader: whether it takes the replies in which the kind found no answer. If not, they stay unparsed."""

    @cached_property
    def setting(self) -> ScorerSetting:
        """What the log knows it by."""
        reading = {key: getattr(self, key) for key in ("role", "columns", "reads_answer", "reads_prose")}
        return ScorerSetting(id=fingerprint([reading, self.identity]), label=self.label, **reading, **self.description)

    def suits(self, items: Sequence[Item]) -> bool:
        """For a verifier: whether it applies to the task that has these items."""
        return True

    def check(self, items: Sequence[Item], has_gpu: bool | None = None) -> None:
        """Raise `SteinerscaleError` if it cannot work on this machine or task. Called before anything is generated."""

    def score(self, cases: Iterable[Case]) -> Results:
        """Each case with its result, in any order. Each result is stored as soon as it is given.

        `cases` reads the log as it is taken from, an item's cases together, so take only as many as can be worked
        on. A `KeyboardInterrupt` may come at any time: end threads and processes in a `finally`.
        """
        raise NotImplementedError
