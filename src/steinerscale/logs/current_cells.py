"""SHIM"""

from steinerscale.logs.reruns.results import EVERY_STATE as EVERY_STATE
from steinerscale.logs.reruns.results import CellKey as CellKey
from steinerscale.logs.reruns.results import State as State
from steinerscale.logs.reruns.results import reported as reported
