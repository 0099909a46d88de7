"""The scorers of kind code: hidden tests grade, outputs on the visible inputs vote, and visible tests verify."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import kind_named
from steinerscale.grading.kinds.code import (
    Definition,
    as_source,
    given_code,
    is_test,
    names_called,
    names_needed,
    parse,
)
from steinerscale.grading.result import Form
from steinerscale.hashing import fingerprint
from steinerscale.scoring.base import Case, Results, Score, Scorer, Unscored
from steinerscale.scoring.sandbox import Job, Limits, Result, require_sandbox, run_jobs
from steinerscale.scoring.visible_tests import visible_tests

_VERSION = 1
"""Raised whenever some program would get another score."""
_NOTHING = Job("", ())
_RUN_TEST_CASE = """
import unittest
result = unittest.defaultTestLoader.loadTestsFromTestCase({}).run(unittest.TestResult())
assert result.testsRun and result.wasSuccessful()"""


_awaiting_verifier: dict[str, Result] = {}
"""The results that `Outputs` got, by job, so that `VisibleTests` need not run each program again."""


class _RunsPrograms(Scorer):
    reads_answer = True

    def __init__(self, label: str | None = None) -> None:
        self.label = label or self.label
        self.identity = {"version": _VERSION, "runs": type(self).__name__, "seconds": Limits().seconds}

    def check(self, items: Sequence[Item], has_gpu: bool | None = None) -> None:
        require_sandbox()


class HiddenTests(_RunsPrograms):
    role = "grader"
    label = "hidden_tests"
    columns = ("entry_point",)

    def check(self, items: Sequence[Item], has_gpu: bool | None = None) -> None:
        _check_tests(items)

    def score(self, cases: Iterable[Case]) -> Results:
        jobs = ((case, _hidden_job(cast(Item, case.item), case.answer or "")) for case in cases)
        for case, result in run_jobs(jobs):
            yield case, Unscored(result) if isinstance(result, str) else Score(float(result[0].passed))


class Outputs(_RunsPrograms):
    """Programs that give the same outputs on the visible inputs vote together. One that gives none votes alone."""

    role = "grouper"
    label = "outputs"

    def score(self, cases: Iterable[Case]) -> Results:
        for case, result in run_jobs((case, _visible_job(case)) for case in cases):
            if isinstance(result, str):
                yield case, Unscored(result)
                continue
            _awaiting_verifier[fingerprint(_visible_job(case))] = result
            outputs = [step.output for step in result]
            yield case, Score(f"outputs {fingerprint(outputs)}" if any(outputs) else "")


class VisibleTests(_RunsPrograms):
    """The share of the question's own examples that a program passes. Without any, all programs tie."""

    role = "verifier"
    label = "visible_tests"

    def suits(self, items: Sequence[Item]) -> bool:
        return any(item.kind == "code" and visible_tests(item.question) for item in items)

    def score(self, cases: Iterable[Case]) -> Results:
        def jobs() -> Iterator[tuple[tuple[Case, Result | None], Job]]:
            for case in cases:
                job = _visible_job(case)
                earlier = _awaiting_verifier.pop(fingerprint(job), None)
                yield (case, earlier), _NOTHING if earlier else job

        for (case, earlier), result in run_jobs(jobs()):
            steps = earlier or result
            if isinstance(steps, str):
                yield case, Unscored(steps)
            else:
                yield case, Score(sum(step.passed for step in steps) / max(len(steps), 1))


def _visible_job(case: Case) -> Job:
    given, tests = given_code(case.question.text), visible_tests(case.question.text)
    if not tests:
        return _NOTHING
    statements = parse("\n".join(tests)) or []
    watched = given.unfinished or sorted(names_needed(statements) & names_called(statements))
    return Job(case.answer or "", tests, given.source, given.helpers, tuple(watched))


def _entry_point(item: Item) -> str:
    """The function that `check(candidate)` is for."""
    unfinished = given_code(item.question).unfinished
    name = str(item.metadata.get("entry_point") or (unfinished[0] if len(unfinished) == 1 else "")).strip()
    if not parse(name):
        raise SteinerscaleError(f"Name the function that the tests of {item.id} check, in a column `entry_point`.")
    return name


def _hidden_job(item: Item, program: str) -> Job:
    """The tests as one step, with a call of each that is only defined: `check(candidate)`, pytest's and unittest's."""
    given = given_code(item.question)
    statements = parse(as_source(item.reference, "The tests")) or []
    # `unittest.main()` would exit, and an early exit is a failure.
    statements = [node for node in statements if "unittest.main(" not in ast.unparse(node)]
    used = {node.id for top in statements for node in ast.walk(top) if isinstance(node, ast.Name)}
    tests = list(map(ast.unparse, statements))
    for node in statements:
        if isinstance(node, ast.ClassDef) and is_test(node):
            tests.append(_RUN_TEST_CASE.format(node.name))
        elif isinstance(node, Definition) and node.name not in used:
            if is_test(node):
                tests.append(f"{node.name}()")
            elif node.name == "check":
                tests.append(f"check({_entry_point(item)})")
            elif node.name.lower().startswith("test"):
                raise SteinerscaleError(
                    f"`{node.name}` in the tests of {item.id} would need pytest to run it. Write it as a plain "
                    "function without arguments."
                )
    # If the tests import what is not installed, no program is to blame.
    imports = [ast.unparse(node) for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    imports = [f"exec({source!r}, {{}})" for source in imports if "solution" not in source]
    return Job(program, ("\n".join(tests),), "\n".join([given.source, *imports]), given.helpers)


def _check_tests(items: Sequence[Item]) -> None:
    """Refuse tests that no program could pass, or that any would. Each runs on no program, and on any `solution`."""
    jobs: list[tuple[tuple[Item, bool], Job]] = []
    for item in items:
        job = _hidden_job(item, "")
        unnamed = sorted(name for name in names_needed(parse(job.steps[0]) or []) if name not in item.question)
        if unnamed and item.question and "import *" not in job.steps[0] + job.given:
            raise SteinerscaleError(
                f"The tests of {item.id} use `{unnamed[0]}`, which they do not define and its question never names, so "
                "a model would have to guess it. Name it in the question, or show it in a column `visible_tests`."
            )
        jobs.append(((item, False), job))
        if solution := item.metadata.get("solution"):
            reading = kind_named("code").reader(item.without_reference)(solution, Form.SENTENCE)
            jobs.append(((item, True), _hidden_job(item, "" if isinstance(reading, str) else reading.key)))
    for (item, should_pass), result in run_jobs(jobs):
        if isinstance(result, str):
            problem = f"cannot be run: {result}"
        elif result[0].passed == should_pass:
            continue
        elif should_pass:
            problem = "fail on its own `solution`"
        else:
            problem = (
                "pass without any program. Write them as `assert`s, `check(candidate)`, `test_...()` or a TestCase"
            )
        raise SteinerscaleError(f"The tests of {item.id} {problem}. `leave_out: [{item.id}]` leaves the item out.")
