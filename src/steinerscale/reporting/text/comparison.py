"""SHIM"""

from steinerscale.reporting.printed import comparison_lines as comparison_lines
