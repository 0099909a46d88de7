"""From what a study says of its graders and verifiers to each task's scorers, a user's function among them."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path

from steinerscale.core import Item, ScorerRole
from steinerscale.errors import PluginError, SteinerscaleError, suggest
from steinerscale.functions import Calls, UserFunction
from steinerscale.models import Model
from steinerscale.plugin_loading import data_files
from steinerscale.scoring.base import Case, GraderSpec, Results, Score, Scorer, ScorerSpec, Unscored, VerifierSpec
from steinerscale.scoring.code import HiddenTests, Outputs, VisibleTests
from steinerscale.scoring.models import ModelGrader, ModelGrouper, ModelScorer, ModelVerifier, RewardModel
from steinerscale.spec_types import ModelSpec

_CONCURRENCY = 16


class FunctionScorer(Scorer):
    """`credit(item, reply)` for a grader, `key(question, reply)` for a grouper and `score(question, reply)`."""

    def __init__(self, role: ScorerRole, spec: ScorerSpec, label: str | None = None) -> None:
        grades = role == "grader"
        self.function = UserFunction.find(str(spec.function), ("item" if grades else "question", "reply"))
        self.role, self.label, self.reads_prose = role, label or self.function.name, grades
        self.columns = None if grades else ()
        self._spec, plugin = spec, self.function.plugin
        # Taken now, since the files that it names may have changed by the time that a queued job starts.
        source = [plugin.digest, spec.version] if spec.version else plugin.digest_with_data
        self.identity = {"function": self.function.name, "source": source}
        self.description = {"function": str(self.function)}

    def score(self, cases: Iterable[Case]) -> Results:
        function, plugin = self.function.load(), self.function.plugin
        files = set() if self._spec.version else data_files(plugin)
        before = _file_states(files)
        with closing(Calls[Case](function, self._spec.concurrency or _CONCURRENCY, plugin)) as calls:
            results = calls.map((case, (case.item or case.question, case.text)) for case in cases)
            for count, (case, result) in enumerate(results, start=1):
                yield case, Unscored(str(result)) if isinstance(result, PluginError) else Score(result)
                # After 1, 2, 4, ... calls, so that few are wasted and looking is cheap.
                if count.bit_count() == 1 and (changed := _file_states(files) - before):
                    raise SteinerscaleError(
                        f"{min(changed)[0]} changed while {self.function} was scoring. Its source names that file, so "
                        f"the next run would score everything again. Give the {self.role} a `version`, and then no "
                        "file counts."
                    )


def _file_states(paths: Iterable[Path]) -> set[tuple[Path, int, int]]:
    return {(path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths if os.path.isfile(path)}


class Chooser:
    """Gives each task its scorers. `resolve` gives the weights that a model's entry stands for."""

    def __init__(self, verifiers: Sequence[VerifierSpec], resolve: Callable[[ModelSpec], Model]) -> None:
        self._resolve = resolve
        self._verifiers = [self._verifier(spec) for spec in verifiers]
        self._unused = list(self._verifiers)
        for first, second in combinations(self._verifiers, 2):
            if first.label == second.label:
                raise SteinerscaleError(f"Two verifiers are both called '{first.label}'. Give one a `label`.")
            if first.setting.id == second.setting.id:
                raise SteinerscaleError(
                    f"The verifiers '{first.label}' and '{second.label}' are the same. Keep one of them, or give "
                    "one's model a `version`."
                )

    def for_task(self, name: str, items: Sequence[Item], grader: GraderSpec | None) -> list[Scorer]:
        """Its grader and its grouper, where it has them, and then its verifiers."""
        kinds, task_types = {item.kind for item in items}, {item.task_type for item in items}
        scorers: list[Scorer] = []
        if grader:
            if task_types != {"disjunctive"}:
                raise SteinerscaleError(
                    f"{name}: a grader gives credit to answers that are voted on, and this task's are of kind "
                    f"{' and '.join(sorted(kinds))}, which are combined in another way. Remove its `grader`."
                )
            scorers.append(self._model_or_function(ModelGrader, grader))
            if grader.group or (grader.model and grader.grouped and kinds == {"text"}):
                scorers.append(self._model_or_function(ModelGrouper, grader.group or grader))
        elif "code" in kinds:
            scorers += [HiddenTests(), Outputs()]
        if task_types <= {"disjunctive", "compensatory"}:
            scorers += [verifier for verifier in self._verifiers if verifier.suits(items)]
        self._unused = [verifier for verifier in self._unused if verifier not in scorers]
        return scorers

    def refuse_unused(self) -> None:
        """Call it after `for_task` for every task."""
        if self._unused:
            verifier = self._unused[0]
            needs = "a task whose team gives one answer"
            if isinstance(verifier, VisibleTests):
                needs = "a task of kind code with a column `visible_tests`, or with examples such as `>>> f(2)`"
            raise SteinerscaleError(f"The verifier '{verifier.label}' suits none of the tasks: it needs {needs}.")

    def _verifier(self, spec: VerifierSpec) -> Scorer:
        if spec.reward_model:
            return RewardModel(self._resolve(spec.reward_model), spec.label)
        if not spec.name:
            return self._model_or_function(ModelVerifier, spec, spec.label)
        if spec.name != "visible_tests":
            raise SteinerscaleError(
                f"There is no built-in verifier '{spec.name}'. {suggest(spec.name, ['visible_tests'])} Your own is "
                "{reward_model: ID}, {model: ID} or {function: file.py:name}."
            )
        return VisibleTests(spec.label)

    def _model_or_function(self, type: type[ModelScorer], spec: ScorerSpec, label: str | None = None) -> Scorer:
        """A scorer of this type or, if the entry names a function, that function in the same role."""
        return type(self._resolve(spec.model), label) if spec.model else FunctionScorer(type.role, spec, label)
