"""SHIM"""

from steinerscale.grading.prose import closing_brace as closing_brace
