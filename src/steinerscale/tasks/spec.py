"""One entry of a study's `tasks`."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from steinerscale.core import Kind
from steinerscale.errors import suggest
from steinerscale.grading import ANSWER_KINDS, kind_named
from steinerscale.grading.kinds import code
from steinerscale.scoring.base import GraderSpec
from steinerscale.spec_types import Spec
from steinerscale.tabular.choices import OPTION_COLUMNS, ChoiceReference
from steinerscale.tabular.questions import QUESTION_PARTS, ListReference
from steinerscale.tasks.benchmarks import BENCHMARKS, SUBJECTS

FIELDS: dict[str, tuple[str, ...]] = {
    "id": ("item", "item_id", "question_id"),
    **QUESTION_PARTS,
    "reference": ("answer", "target", "gold", "answerkey", "answer_key"),
    "unit": ("units",),
    "steps": (),
    "subset": ("subsets",),
    "choices": ("options",),
    **OPTION_COLUMNS,
}
"""The fields of a task file, each with the other names that its column may have."""


def fields_of(kind: Kind) -> dict[str, tuple[str, ...]]:
    return FIELDS | code.FIELDS if kind == "code" else FIELDS


class TaskSpec(Spec):
    """A built-in task by `name`, a user's file by `path` and `kind`, or a Hub dataset by `hub` and `kind`."""

    shorthand = "name"

    name: str | None = Field(None, min_length=1)
    """A built-in task. With `path` or `hub`, what to call the task."""
    path: Path | None = None
    """Your own file."""
    hub: str | None = None
    """A Hugging Face dataset, as `owner/name`."""
    config: str | None = Field(None, min_length=1)
    """The dataset's configuration, if it has several."""
    split: str | None = Field(None, min_length=1)
    """The dataset's split. By default `test`, or the only one."""
    files: tuple[str, ...] = ()
    """Patterns of the dataset's files, in place of `config` and `split`."""
    revision: str | None = Field(None, min_length=1)
    """The dataset's branch, tag or commit. A log keeps the commit of its first run."""
    kind: Kind | None = None
    """With `path` or `hub`: `number`, `math`, `choice`, `text`, `estimate`, `list`, `code` or a plugin's."""
    limit: int | None = Field(None, ge=1)
    """Only the first items, after the other filters."""
    subset: str | tuple[str, ...] | None = None
    """Only the items in this subset, or in all of a list."""
    subjects: tuple[str, ...] | None = None
    """For `mmlu_hard`: any of MMLU's 57 subjects, or `all`."""
    leave_out: tuple[str, ...] = ()
    """Items to leave out, by id or as `line 12`. The report counts them."""
    columns: dict[str, str | tuple[str, ...] | None] | None = None
    """Each field's column, by name or number, as `{question: body.stem}`. `null` leaves a field out."""
    ignore_columns: tuple[str, ...] = ()
    """Columns that look like a part of the question, and are not."""
    choice_reference: ChoiceReference | None = None
    """How the reference names the right option: `label`, `text`, `index0` or `index1`."""
    list_reference: ListReference | None = None
    """Whether `any` entry of a reference such as `[1, 2]` is right, or only the `whole` list."""
    shuffle_choices: int | None = None
    """A seed for reordering the options."""
    max_answers: int | None = Field(None, ge=1, le=100)
    """For kind `list`: how many answers a member gives. By default 3."""
    grader: GraderSpec | None = None
    """A model or a function that gives credit in place of the kind's own comparison with the reference."""
    private: bool = False
    """Keep the questions and replies out of reports. The log still has them."""
    show_unit: bool = True
    """Name an estimate's unit in the prompt. Without it, the task is `NAME_no_unit`."""
    label: str | None = Field(None, min_length=1)
    """The task's name in the log. Filters do not change the name."""

    def __hash__(self) -> int:
        return hash((self.name, self.path, self.hub, self.label))

    @property
    def is_table(self) -> bool:
        """Whether the items are the rows of a user's file or of a Hub dataset, and not a built-in task's."""
        return self.path is not None or self.hub is not None

    @property
    def task_name(self) -> str:
        """The name in the log. Filters leave it alone, because they leave each question alone."""
        if self.label:
            return self.label
        name = self.name or (self.path.stem if self.path else str(self.hub).rpartition("/")[2])
        if not self.name and self.config not in (None, "default"):
            name = self.config if self.config.startswith(name) else f"{name}_{self.config}"
        return name if self.show_unit else f"{name}_no_unit"

    @property
    def subsets(self) -> tuple[str, ...]:
        return (self.subset,) if isinstance(self.subset, str) else self.subset or ()

    @field_validator("limit", mode="before")
    @classmethod
    def _not_a_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("give the number of items to keep, or null for all of them")
        return value

    @field_validator("hub")
    @classmethod
    def _repository(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", value):
            raise ValueError("write the dataset as owner/name, such as TIGER-Lab/MMLU-Pro")
        return value

    @field_validator("files", "leave_out", "ignore_columns", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("shuffle_choices", mode="before")
    @classmethod
    def _switch_or_seed(cls, value: Any) -> Any:
        return {"true": 0, "false": None}.get(str(value).lower(), value)

    @field_validator("subjects", mode="before")
    @classmethod
    def _known_subjects(cls, value: Any) -> Any:
        if value in ("all", ["all"]):
            return SUBJECTS
        subjects = [value] if isinstance(value, str) else value
        if not isinstance(subjects, list | tuple):
            return subjects
        if not subjects:
            raise ValueError("list at least one subject, or leave `subjects` out for the default nine")
        for subject in subjects:
            if subject not in SUBJECTS:
                raise ValueError(f"unknown MMLU subject '{subject}'. {suggest(str(subject), SUBJECTS)}")
        return sorted(set(subjects))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.hub:
            raise ValueError("give `path` or `hub`, not both.")
        if self.files and (self.config or self.split):
            raise ValueError("`files` takes the place of `config` and `split`. Remove them.")
        kind = kind_named(self._check_own() if self.is_table else self._check_built_in())
        own = "your own file or a Hub dataset"
        restricted_keys = [
            (["config", "split", "files", "revision"], "a dataset on the Hub, with `hub`", self.hub),
            (["columns", "ignore_columns", "list_reference"], own, self.is_table),
            (["choice_reference", "shuffle_choices"], f"{own} of kind choice", self.is_table and kind.has_choices),
            (["subjects"], "mmlu_hard", self.name == "mmlu_hard" and not self.is_table),
            (["show_unit"], "tasks of kind estimate", kind.approximate),
            (["max_answers"], "tasks of kind list", kind.name == "list"),
        ]
        for keys, scope, applies in restricted_keys:
            for key in keys:
                if not applies and getattr(self, key) not in (TaskSpec.model_fields[key].default, {}):
                    raise ValueError(f"`{key}` applies only to {scope}. Remove it.")
        return self

    def _check_own(self) -> Kind:
        if self.kind is None:
            raise ValueError(f"a task from a file or the Hub needs `kind`: one of {', '.join(ANSWER_KINDS)}.")
        if self.kind not in ANSWER_KINDS:
            raise ValueError(f"unknown kind '{self.kind}'. {suggest(self.kind, ANSWER_KINDS)}")
        for field, column in (self.columns or {}).items():
            if isinstance(column, tuple) and not (column and field in (*QUESTION_PARTS, "choices")):
                raise ValueError(f"`columns` must give '{field}' one column.")
            if field not in fields_of(self.kind):
                raise ValueError(
                    f"unknown field '{field}' in `columns`, which is written as field: your column. "
                    + suggest(field, fields_of(self.kind))
                )
        return self.kind

    def _check_built_in(self) -> Kind:
        if self.name is None:
            raise ValueError("a task needs `name` (a benchmark), or `kind` with `path` (your own file) or `hub`.")
        if self.name not in BENCHMARKS:
            if Path(self.name).suffix:
                raise ValueError(f"for your own file, write {{path: {self.name}, kind: number}}, with its kind.")
            if "/" in self.name:
                raise ValueError(f"for a dataset on the Hub, write {{hub: {self.name}, kind: number}}, with its kind.")
            raise ValueError(f"unknown task '{self.name}'. {suggest(self.name, BENCHMARKS)}")
        benchmark = BENCHMARKS[self.name]
        if self.kind not in (None, benchmark.kind):
            raise ValueError(f"{self.name} is of kind {benchmark.kind}. Remove `kind`.")
        for subset in self.subsets:
            if subset not in benchmark.subsets:
                fix = suggest(subset, benchmark.subsets) if benchmark.subsets else "Remove `subset`."
                if self.name == "mmlu_hard":
                    fix = "Choose its subjects with `subjects`."
                raise ValueError(f"{self.name} has no subset '{subset}'. {fix}")
        return benchmark.kind
