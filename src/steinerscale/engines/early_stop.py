"""SHIM"""

from steinerscale.engines.tokens import EarlyStop as EarlyStop
from steinerscale.engines.tokens import Quotable as Quotable
