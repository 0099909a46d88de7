"""SHIM"""

from steinerscale.engines.local import LocalBackend as LocalBackend
