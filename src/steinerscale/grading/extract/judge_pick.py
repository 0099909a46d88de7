"""SHIM"""

from steinerscale.grading.judge_pick import pick_pattern as pick_pattern
from steinerscale.grading.judge_pick import read_pick as read_pick
