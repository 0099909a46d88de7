"""From what a study says of its graders and verifiers to each task's scorers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from pathlib import Path
from typing import Any

from steinerscale.core import Item, ScorerRole
from steinerscale.errors import PluginError, SteinerscaleError, suggest
from steinerscale.functions import Calls, UserFunction
from steinerscale.hashing import fingerprint
from steinerscale.models import Model
from steinerscale.plugin_loading import data_files
from steinerscale.privacy import without_secrets
from steinerscale.scoring.base import Case, Score, Scorer, Unscored
from steinerscale.scoring.code import HiddenTests, Outputs, VisibleTests
from steinerscale.scoring.models import ModelGrader, ModelGrouper, ModelScorer, ModelVerifier, RewardModel
from steinerscale.scoring.spec import GraderSpec, ScorerSpec, VerifierSpec
from steinerscale.settings import ScorerSetting
from steinerscale.spec_types import EngineSpec, ModelSpec

OF_KIND: Mapping[str, Sequence[Scorer]] = {"code": (HiddenTests(), Outputs())}
"""The grader and the grouper of each of `KINDS_GRADED_LATER`."""
NAMED_VERIFIERS: Mapping[str, Scorer] = {"visible_tests": VisibleTests()}

_CONCURRENCY = 16


class FunctionScorer(Scorer):
    """`credit(item, reply)` for a grader, `key(question, reply)` for a grouper and `score(question, reply)`."""

    def __init__(self, role: ScorerRole, spec: ScorerSpec, label: str | None = None) -> None:
        grades = role == "grader"
        self.function = UserFunction.find(str(spec.function), ("item" if grades else "question", "reply"))
        self.role, self.label, self.reads_prose = role, label or self.function.name, grades
        self.columns = None if grades else ()
        self._concurrency = spec.concurrency or _CONCURRENCY
        self._known_by_files = not spec.version
        plugin = self.function.plugin
        # Taken now, since the files that it names may have changed by the time that a queued job starts.
        source = [plugin.digest, spec.version] if spec.version else plugin.digest_with_data
        self._identity = {"function": self.function.name, "source": source}

    @property
    def identity(self) -> Mapping[str, Any]:
        return self._identity

    def score(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Score | Unscored]]:
        function = self.function.load()
        files = data_files(self.function.plugin) if self._known_by_files else set()
        before = _file_states(files)
        with closing(Calls[Case](function, self._concurrency, self.function.plugin)) as calls:
            results = calls.map((case, (case.item or case.question, case.text)) for case in cases)
            for count, (case, result) in enumerate(results, start=1):
                yield case, Unscored(str(result)) if isinstance(result, PluginError) else Score(result)
                if count.bit_count() == 1:  # After 1, 2, 4, ... calls, so that few are wasted and looking is cheap.
                    self._refuse_changed_files(before, _file_states(files))

    def _refuse_changed_files(self, before: Mapping[Path, object], now: Mapping[Path, object]) -> None:
        """A function that keeps a cache or a log in a file that it names would be another scorer in every run."""
        if changed := sorted(path for path in now if now[path] != before.get(path)):
            raise SteinerscaleError(
                f"{changed[0]} changed while {self.function} was scoring. Its source names that file, so the next run "
                f"would score everything again. Give the {self.role} a `version`, and then no file counts."
            )


def _file_states(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    states = {path: path.stat() for path in paths if os.path.isfile(path)}
    return {path: (state.st_mtime_ns, state.st_size) for path, state in states.items()}


class Chooser:
    """`resolve` gives the weights of each model, and `engine` is the study's."""

    def __init__(
        self, verifiers: Sequence[VerifierSpec], resolve: Callable[[ModelSpec], Model], engine: EngineSpec
    ) -> None:
        self._resolve, self._engine = resolve, engine
        self._simulated: set[Model] = set()
        self._verifiers = [self._verifier(spec) for spec in verifiers]
        self._unused = list(self._verifiers)
        settings = [self._setting(verifier) for verifier in self._verifiers]
        for index, setting in enumerate(settings):
            for other in settings[:index]:
                if other.label == setting.label:
                    raise SteinerscaleError(f"Two verifiers are both called '{setting.label}'. Give one a `label`.")
                if other.id == setting.id:
                    raise SteinerscaleError(
                        f"The verifiers '{other.label}' and '{setting.label}' are the same. Keep one of them, or give "
                        "one's model a `version`."
                    )

    def for_task(self, name: str, items: Sequence[Item], grader: GraderSpec | None) -> list[Scorer]:
        """Its grader and its grouper, where it has them, and then its verifiers. Each has its `setting`."""
        kinds, task_types = {item.kind for item in items}, {item.task_type for item in items}
        scorers = [scorer for kind in kinds & OF_KIND.keys() for scorer in OF_KIND[kind]]
        if grader and task_types != {"disjunctive"}:
            raise SteinerscaleError(
                f"{name}: a grader gives credit to answers that are voted on, and this task's are of kind "
                f"{' and '.join(sorted(kinds))}, which are combined in another way. Remove its `grader`."
            )
        if grader:
            scorers = self._graders(grader, in_words=kinds == {"text"})
        if task_types <= {"disjunctive", "compensatory"}:
            scorers += [verifier for verifier in self._verifiers if verifier.suits(items)]
        self._unused = [verifier for verifier in self._unused if verifier not in scorers]
        for scorer in scorers:
            scorer.setting = self._setting(scorer)
        return scorers

    def refuse_unused(self) -> None:
        """Call it after `for_task` for every task."""
        if self._unused:
            verifier = self._unused[0]
            needs = "a task whose team gives one answer"
            if isinstance(verifier, VisibleTests):
                needs = "a task of kind code with a column `visible_tests`, or with examples such as `>>> f(2)`"
            raise SteinerscaleError(f"The verifier '{verifier.label}' suits none of the tasks: it needs {needs}.")

    def _graders(self, spec: GraderSpec, *, in_words: bool) -> list[Scorer]:
        scorers = [self._asking(ModelGrader, spec.model) if spec.model else FunctionScorer("grader", spec)]
        group = spec.group or (spec if spec.model and spec.grouped and in_words else None)
        if group:
            scorers.append(self._asking(ModelGrouper, group.model) if group.model else FunctionScorer("grouper", group))
        return scorers

    def _verifier(self, spec: VerifierSpec) -> Scorer:
        if spec.reward_model:
            return self._asking(RewardModel, spec.reward_model, spec.label)
        if spec.model:
            return self._asking(ModelVerifier, spec.model, spec.label)
        if spec.function:
            return FunctionScorer("verifier", spec, spec.label)
        if spec.name not in NAMED_VERIFIERS:
            raise SteinerscaleError(
                f"There is no built-in verifier '{spec.name}'. {suggest(str(spec.name), NAMED_VERIFIERS)} Your own is "
                "{reward_model: ID}, {model: ID} or {function: file.py:name}."
            )
        verifier = copy(NAMED_VERIFIERS[str(spec.name)])
        verifier.label = spec.label or verifier.label
        return verifier

    def _asking(self, type: type[ModelScorer], spec: ModelSpec, label: str | None = None) -> Scorer:
        model = self._resolve(spec)
        if self._engine.for_model(spec).simulated:
            self._simulated.add(model)
        return type(label or model.label, model)

    def _setting(self, scorer: Scorer) -> ScorerSetting:
        reading = {key: getattr(scorer, key) for key in ("role", "columns", "reads_answer", "reads_prose")}
        described: dict[str, Any] = {}
        if isinstance(scorer, FunctionScorer):
            described = {"function": str(scorer.function)}
        if isinstance(scorer, ModelScorer):
            described = {"model": scorer.model.label, "source": without_secrets(scorer.model.record.stated())}
            described |= {"simulated": scorer.model in self._simulated, "gives_logits": scorer.source.classifier}
        return ScorerSetting(id=fingerprint([reading, scorer.identity]), label=scorer.label, **reading, **described)
