"""SHIM"""

from steinerscale.analysis.cell.members import team_scores as team_scores
