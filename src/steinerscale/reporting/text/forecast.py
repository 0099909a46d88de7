"""SHIM"""

from steinerscale.reporting.printed import forecast_lines as forecast_lines
