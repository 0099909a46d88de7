"""SHIM"""

from steinerscale.logs.store import REPLY_KEY as REPLY_KEY
from steinerscale.logs.store import GroupKey as GroupKey
from steinerscale.logs.store import Store as Store
