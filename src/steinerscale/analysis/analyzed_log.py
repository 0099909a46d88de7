"""SHIM"""

from steinerscale.analysis.pipeline import AnalyzedLog as AnalyzedLog
