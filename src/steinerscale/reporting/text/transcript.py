"""SHIM"""

from steinerscale.reporting.printed import transcript_lines as transcript_lines
