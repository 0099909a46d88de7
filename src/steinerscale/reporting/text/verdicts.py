"""Verdicts in words that cannot pass a simulation off as a replication."""

from collections import Counter
from collections.abc import Sequence

from steinerscale.analysis.replication.verdicts import VERDICTS, Judged, Verdict

_PLANTED = {"agrees": "inside the band", "differs": "outside the band", "inconclusive": "undecided"}


def on_simulated(outcome: Verdict) -> str:
    return _PLANTED[outcome]


def tested(findings: Sequence[Judged]) -> list[Judged]:
    return [each for each in findings if each.verdict != "not tested"]


def tally(findings: Sequence[Judged]) -> str:
    """Such as "3 of 15 tested (2 agree, 1 differs)"."""
    if not (counts := Counter(each.verdict for each in tested(findings))):
        simulated = any(each.dry_run for each in findings)
        return "none is tested" + (
            ", since simulated data tests nothing about models" if simulated else " by these logs"
        )
    said = (f"{n} {each if n == 1 else each.removesuffix('s')}" for each in VERDICTS if (n := counts[each]))
    return f"{counts.total()} of {len(findings)} tested ({', '.join(said)})"
