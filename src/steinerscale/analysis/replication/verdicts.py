"""What a finding is made of, and how the estimates in a log decide it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd
from scipy.special import ndtri

from steinerscale.analysis.number_format import Unit, counted, plain
from steinerscale.analysis.scopes import Scope
from steinerscale.stats import Estimate
from steinerscale.stats.significance import POWER, items_needed

Verdict = Literal["agrees", "differs", "inconclusive", "not tested"]
VERDICTS: tuple[Verdict, ...] = ("agrees", "differs", "inconclusive", "not tested")

PAPER_TEAM = 30
NEAR_PAPER_TEAM = range(25, 41)
"""The team sizes that count as the paper's largest."""


@dataclass(frozen=True)
class Band:
    """The values that a claim allows."""

    low: float = -math.inf
    high: float = math.inf

    def judge(self, estimate: Estimate) -> Verdict:
        """Only an interval that is wholly inside agrees, and only one wholly outside differs."""
        if self.low < estimate.low and estimate.high < self.high:
            return "agrees"
        if estimate.high < self.low or estimate.low > self.high:
            return "differs"
        return "inconclusive"

    def items_to_confirm(self, truth: float, estimate: Estimate, level: float) -> int | None:
        """The items needed to confirm `truth` with `POWER`, to two digits. None if the estimate has that many."""
        error = (estimate.high - estimate.low) / 2 / ndtri((1 + level) / 2)
        items = estimate.items or 0
        needed = items_needed(items * error**2, min(truth - self.low, self.high - truth), level)
        return int(float(f"{needed:.2g}")) if needed > 1.05 * items else None

    def describe(self, unit: Unit) -> str:
        def edge(value: float) -> str:
            if value and unit in ("points", "gap"):
                return counted(value * 100, "point")
            return f"{value:.0%}" if value and unit == "share" else f"{value:g}"

        if self.low == -self.high:
            return f"within {edge(self.high)} of 0"
        return f"above {edge(self.low)}" if self.high == math.inf else f"below {edge(self.high)}"


@dataclass(frozen=True)
class NoClearGain(Band):
    """A band for the claim of no gain. It differs if the interval is above `negligible`, even when below `high`."""

    negligible: float = 0.01

    def judge(self, estimate: Estimate) -> Verdict:
        if estimate.low > 0:
            return "differs" if estimate.low > self.negligible else "inconclusive"
        return super().judge(estimate)

    def describe(self, unit: Unit) -> str:
        edge = Band(low=self.negligible).describe(unit)
        return f"{super().describe(unit)} and not wholly above 0. It differs if it is {edge}"


class Measure(NamedTuple):
    """One estimate from the log that bears on a claim."""

    subject: str
    condition: str
    detail: str
    estimate: Estimate
    verdict: Verdict | None = None
    """Given where more than the interval decides it."""
    n: int | None = None
    """The largest team behind it, for a claim about the paper's largest."""
    obstacle: str | None = None
    """Why it is no test of the claim, whatever its value."""


class Decision(NamedTuple):
    verdict: Verdict | None
    """None for an estimate that decides nothing."""
    reason: str | None = None
    """What the study lacks for a test, or for a conclusive one."""
    items_needed: int | None = None


@dataclass(frozen=True)
class Part:
    """One of a finding's claims. Without a band, it is a number to set beside the paper's, which decides nothing."""

    task_type: str
    name: str
    measure: Callable[[Scope], Iterable[Measure]]
    band: Band | None = None
    unit: Unit = "points"
    proviso: str = ""
    if_flat: Verdict | None = None
    """For a claim about the paper's largest team: the verdict that a curve without growth gets."""
    expected: float | None = None
    """The paper's figure, or the middle of its range, from which the items needed are worked out."""

    def decide(self, measure: Measure, level: float) -> Decision:
        if not self.band:
            return Decision(None)
        verdict = measure.verdict or self.band.judge(measure.estimate)
        if obstacle := measure.obstacle or self._size_obstacle(measure.n, verdict):
            return Decision(None, obstacle)
        if verdict != "inconclusive" or self.expected is None:
            return Decision(verdict)
        if items := self.band.items_to_confirm(self.expected, measure.estimate, level):
            goal = f"the paper's {plain(self.expected, self.unit)} with {POWER:.0%} power"
            return Decision(verdict, f"it takes about {items:,} items to confirm {goal}", items)
        return Decision(verdict)

    def _size_obstacle(self, n: int | None, verdict: Verdict) -> str | None:
        """Growth in smaller teams holds for the paper's too, and so does the lack of it in larger ones."""
        if not (self.if_flat and n) or n in NEAR_PAPER_TEAM:
            return None
        if n < PAPER_TEAM and verdict in (self.if_flat, "inconclusive"):
            return f"the claim is about teams of {PAPER_TEAM}, so it needs larger ones"
        if n > PAPER_TEAM and verdict != self.if_flat:
            return f"the claim is about teams of {PAPER_TEAM}, and these are larger"
        return None


class Finding(NamedTuple):
    number: int
    claim: str
    paper: str
    """The paper's figure."""
    needs: str
    """What the logs must hold to test it."""
    parts: Sequence[Part]


class Evidence(NamedTuple):
    """One estimate on one task, and what it decides about one part of a finding."""

    part: Part
    task: str
    simulated: bool
    measure: Measure
    decision: Decision

    @property
    def outcome(self) -> Verdict | None:
        """What the rule gives, whatever the data's origin. None for an estimate that decides nothing."""
        return self.decision.verdict


class Judged(NamedTuple):
    """A finding with all the evidence on it."""

    finding: Finding
    evidence: Sequence[Evidence]

    @property
    def verdict(self) -> Verdict:
        """The verdict from real data alone, since simulated data tests nothing about models."""
        return self._combined([row for row in self.evidence if not row.simulated])

    @property
    def dry_run(self) -> Verdict | None:
        """What the rule gives on the simulated data, if that could test it."""
        verdict = self._combined([row for row in self.evidence if row.simulated])
        return None if verdict == "not tested" else verdict

    @property
    def rule(self) -> str:
        parts = self.finding.parts
        return " ".join(f"{part.name}: {part.band.describe(part.unit)}{part.proviso}." for part in parts if part.band)

    @property
    def untested(self) -> list[Part]:
        return self._untested(self.evidence)

    def _untested(self, evidence: Sequence[Evidence]) -> list[Part]:
        tested = [row.part for row in evidence if row.outcome]
        return [part for part in self.finding.parts if part.band and part not in tested]

    def _combined(self, evidence: Sequence[Evidence]) -> Verdict:
        """One claim that fails refutes a finding, but only a test of all its claims can support it."""
        outcomes = {row.outcome for row in evidence}
        if "differs" in outcomes:
            return "differs"
        if self._untested(evidence):
            return "not tested"
        return "inconclusive" if "inconclusive" in outcomes else "agrees"


def tested(findings: Sequence[Judged]) -> list[Judged]:
    return [judged for judged in findings if judged.verdict != "not tested"]


def tally(findings: Sequence[Judged]) -> str:
    """Such as "3 of 15 tested (2 agree, 1 differs)"."""
    if counts := Counter(judged.verdict for judged in tested(findings)):
        words = {verdict: verdict if count == 1 else verdict.removesuffix("s") for verdict, count in counts.items()}
        said = ", ".join(f"{counts[verdict]} {words[verdict]}" for verdict in VERDICTS if verdict in counts)
        return f"{counts.total()} of {len(findings)} tested ({said})"
    if any(judged.dry_run for judged in findings):
        return "none is tested, since simulated data tests nothing about models"
    return "none is tested by these logs"


def findings_tables(findings: Sequence[Judged]) -> dict[str, pd.DataFrame]:
    verdicts, evidence = [], []
    for judged in findings:
        number, claim, paper, needs, _ = judged.finding
        verdicts.append((number, claim, paper, judged.rule, judged.verdict, judged.dry_run, needs))
        for row in judged.evidence:
            measure, decision, estimate = row.measure, row.decision, row.measure.estimate
            keys = (number, row.task, measure.subject, measure.condition, measure.detail, row.part.name)
            on_real, on_simulated = (None, row.outcome) if row.simulated else (row.outcome, None)
            verdict = (on_real or "not tested") if row.part.band else None
            note = "; ".join(filter(None, [decision.reason, estimate.note])) or None
            evidence.append((*keys, *estimate[:4], verdict, on_simulated, decision.items_needed, row.simulated, note))
    verdict_columns = ["finding", "claim", "paper", "rule", "verdict", "verdict_on_simulated", "needs"]
    evidence_columns = ["finding", "task", "team", "condition", "detail", "metric", "value", "low", "high", "items"]
    evidence_columns += ["verdict", "verdict_on_simulated", "items_needed", "simulated", "note"]
    counts = {"items": "Int64", "items_needed": "Int64"}
    return {
        "findings": pd.DataFrame(verdicts, columns=verdict_columns),
        "findings_evidence": pd.DataFrame(evidence, columns=evidence_columns).astype(counts),
    }
