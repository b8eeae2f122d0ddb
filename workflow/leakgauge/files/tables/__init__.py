"""Files as people save them, read into named columns of text, numbers and dates.

table = read_cells(path, header_optional=True)
numbers = parse_numbers(table, table.column("estimate"))  # .values and .steps
"""

from leakgauge.files.tables.cells import Cells, Grid, TextColumn, about
from leakgauge.files.tables.files import read_cells, read_grids
from leakgauge.files.tables.frames import frame_cells
from leakgauge.files.tables.labels import canonical, clean, find_name, is_missing
from leakgauge.files.tables.numbers import (
    Numbers,
    is_number,
    number_text,
    parse_number,
    parse_numbers,
)
from leakgauge.files.tables.options import FileOptions, TableOptions, option
from leakgauge.files.tables.summary import ColumnReading, Reading, Source

__all__ = [
    "Cells",
    "ColumnReading",
    "FileOptions",
    "Grid",
    "Numbers",
    "Reading",
    "Source",
    "TableOptions",
    "TextColumn",
    "about",
    "canonical",
    "clean",
    "find_name",
    "frame_cells",
    "is_missing",
    "is_number",
    "number_text",
    "option",
    "parse_number",
    "parse_numbers",
    "read_cells",
    "read_grids",
]
