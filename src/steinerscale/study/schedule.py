"""SHIM"""

from steinerscale.study.grid import NO_TEAM as NO_TEAM
from steinerscale.study.grid import Schedule as Schedule
from steinerscale.study.grid import ScheduledTurn as ScheduledTurn
