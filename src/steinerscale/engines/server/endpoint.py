"""SHIM"""

from steinerscale.engines.server import billed_as as billed_as
