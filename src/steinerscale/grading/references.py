"""SHIM"""

from steinerscale.grading import NO_REFERENCE as NO_REFERENCE
