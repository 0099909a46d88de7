"""SHIM"""

from steinerscale.reporting.contents import Contents as Overview

__all__ = ["Overview"]
