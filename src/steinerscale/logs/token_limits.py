"""SHIM"""

from steinerscale.settings import QUOTE as QUOTE
from steinerscale.settings import token_limits as budgets

__all__ = ["QUOTE", "budgets"]
