"""SHIM"""

from steinerscale.reporting.printed import summary_lines as summary_lines
from steinerscale.reporting.printed import written as written
