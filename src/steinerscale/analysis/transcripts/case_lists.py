"""SHIM"""

from steinerscale.analysis.transcripts.cases import Breakdown as Breakdown
from steinerscale.analysis.transcripts.cases import breakdowns as breakdowns
