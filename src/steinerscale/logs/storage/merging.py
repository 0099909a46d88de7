"""SHIM"""

from steinerscale.logs.writing import MIN_FILES_TO_MERGE as MIN_FILES_TO_MERGE
from steinerscale.logs.writing import tidy as tidy
