"""SHIM"""

from steinerscale.running.workers import TIME_UP as TIME_UP
from steinerscale.running.workers import Stop as Stop
