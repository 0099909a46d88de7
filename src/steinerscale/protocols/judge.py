"""SHIM"""

from steinerscale.protocols.built_in import Judge as Judge
