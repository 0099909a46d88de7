"""SHIM"""

from steinerscale.logs.store import new_file_name as new_file_name
from steinerscale.logs.writing import LogWriter as LogWriter
from steinerscale.logs.writing import write_generations as write_generations
