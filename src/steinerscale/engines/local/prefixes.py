"""SHIM"""

from steinerscale.engines.tokens import common_length as common_length
