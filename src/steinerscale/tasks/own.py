"""SHIM"""

from steinerscale.tasks.loading import STEPS_FORMAT as STEPS_FORMAT
