"""SHIM"""

from steinerscale.running.outcome import ProgressDisplay as ProgressDisplay
