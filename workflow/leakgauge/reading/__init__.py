"""Files as people save them, read into named columns of text, numbers and dates."""

from leakgauge.reading.labels import canonical, clean, find_name, is_missing
from leakgauge.reading.options import FileOptions, TableOptions, option
from leakgauge.reading.summary import ColumnReading, Reading, Source

__all__ = [
    "ColumnReading",
    "FileOptions",
    "Reading",
    "Source",
    "TableOptions",
    "canonical",
    "clean",
    "find_name",
    "is_missing",
    "option",
]
