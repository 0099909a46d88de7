"""SHIM"""

from steinerscale.scoring.base import GraderSpec as GraderSpec
from steinerscale.scoring.base import ScorerSpec as ScorerSpec
from steinerscale.scoring.base import VerifierSpec as VerifierSpec
