"""SHIM"""

from steinerscale.running.turns import can_stop as can_stop
from steinerscale.running.turns import tokens_until as tokens_until
