"""SHIM"""

from steinerscale.hashing import fingerprint as fingerprint
from steinerscale.logs.schema import item_id as item_id
from steinerscale.logs.schema import now as now
from steinerscale.logs.schema import seed as seed
from steinerscale.logs.schema import steps_digest as steps_digest
from steinerscale.logs.schema import turn_digest as turn_digest
from steinerscale.logs.schema import turn_id as turn_id
