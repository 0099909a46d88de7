"""SHIM"""

from steinerscale.running.prepare.checks import ContextNeeds as ContextNeeds
from steinerscale.running.prepare.checks import check_templates as check_templates
