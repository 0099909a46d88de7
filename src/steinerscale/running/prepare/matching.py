"""SHIM"""

from steinerscale.running.prepare.grid import with_hidden_cells as with_hidden_cells
