"""SHIM"""

from steinerscale.reporting.cautions import cautions as cautions
