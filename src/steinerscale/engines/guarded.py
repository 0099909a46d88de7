"""SHIM"""

from steinerscale.engines.user_code import SequentialEngine as SequentialEngine
