"""SHIM"""

from steinerscale.engines import device_groups as device_groups
