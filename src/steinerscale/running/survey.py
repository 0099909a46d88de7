"""SHIM"""

from steinerscale.running.resuming import Backlog as Backlog
