"""SHIM"""

from steinerscale.terminal import aligned as aligned
