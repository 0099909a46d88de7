"""SHIM"""

from steinerscale.reporting.folder import csv_bytes as csv_bytes
from steinerscale.reporting.folder import write_csv as write_csv
