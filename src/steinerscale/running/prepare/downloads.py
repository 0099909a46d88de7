"""SHIM"""

from steinerscale.running.prepare.grid import fetch as fetch
