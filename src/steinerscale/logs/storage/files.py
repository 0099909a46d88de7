"""SHIM"""

from steinerscale.logs.store import ROW_GROUP_BYTES as ROW_GROUP_BYTES
from steinerscale.logs.store import ROW_GROUP_ROWS as ROW_GROUP_ROWS
from steinerscale.logs.store import group_folder as group_folder
from steinerscale.logs.store import parquet_writer as parquet_writer
from steinerscale.logs.store import write_table as write_table
