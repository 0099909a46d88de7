"""SHIM"""

from steinerscale.analysis.next_pilot import next_pilot_lines as next_pilot_lines
from steinerscale.analysis.next_pilot import next_pilots as next_pilots
