"""One sheet of an xlsx workbook as a grid of cells."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from itertools import islice
from typing import Any

from leakgauge.core import LeakgaugeError
from leakgauge.files.tables.cells import MOST_CELLS, Grid
from leakgauge.files.tables.frames import cell_text
from leakgauge.files.tables.labels import find_name
from leakgauge.files.tables.options import FileOptions, option
from leakgauge.files.tables.summary import Source

_LAST_ROW = 1_048_576
_ROWS_SAMPLED = 100
_CELL = re.compile(rb"<(?:\w+:)?c\b([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*(<[^>]*>.?)")


def read_workbook(content: bytes, options: FileOptions, most_bytes: int) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            # They concern styles and extensions, and may quote a cell.
            warnings.simplefilter("ignore")
            # The zip reader stops at the size that a member declares, so the sum can be trusted.
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise LeakgaugeError(
                    f"it unpacks to over {most_bytes >> 20} MB. Save the sheet as CSV."
                )
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
            sheet = _choose_sheet(book.worksheets, options.sheet)
            # The streaming reader tells nothing of formulas, merged cells or hidden rows.
            markup = archive.read(sheet._worksheet_path)
            _check_formulas(markup)
            grid = _read_sheet(sheet, options.first_row or 1)
            _fill_merged(grid, markup)
    except (LeakgaugeError, MemoryError):
        raise
    except Exception:  # A damaged workbook raises errors of a dozen types.
        raise LeakgaugeError(
            "it is a zip archive, but not a readable xlsx workbook. Unpack it, or save it as "
            "xlsx or CSV."
        ) from None
    if re.search(rb'<(?:\w+:)?(?:row|col)\b[^>]*\bhidden="(?:1|true)"', markup):
        grid.warnings.append("The sheet has hidden rows or columns, which were read too.")
    if not options.sheet and len(book.worksheets) > 1:
        grid.warnings.append(f"Only one sheet was read. To choose another, set {option('sheet')}.")
    return grid


def read_sheets(content: bytes, options: FileOptions) -> list[Grid]:
    from python_calamine import load_workbook

    book, grids = load_workbook(io.BytesIO(content)), []
    names = book.sheet_names
    for name in [names[find_name(options.sheet, names, "sheet")]] if options.sheet else names:
        sheet, grid = book.get_sheet_by_name(name), Grid(Source(format="xlsx", sheet=name))
        for row, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
            cells = [cell_text(v, grid.stored.setdefault(i, set())) for i, v in enumerate(values)]
            if any(cells):
                grid.cells.append(cells)
                grid.rows.append(row)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            grid.merged.append((range(top + 1, bottom + 2), range(left, right + 1)))
        grids.append(grid)
    return grids


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    for sheet in sheets:
        # Some programs record a wrong extent, which would cut the table short.
        sheet.reset_dimensions()
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        if name not in titles and name in map(str, range(1, len(sheets) + 1)):
            return sheets[int(name) - 1]
        return sheets[find_name(name, titles, "sheet")]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    for columns in (2, 1):
        found = [sheet for sheet in visible if _has_table(sheet, columns)]
        if len(found) > 1:
            names = ", ".join(repr(sheet.title) for sheet in found)
            raise LeakgaugeError(f"several sheets hold a table: {names}. Set {option('sheet')}.")
        if found:
            return found[0]
    return visible[0]


def _has_table(sheet: Any, columns: int) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), _ROWS_SAMPLED)
    return sum(len(row) - row.count(None) >= columns for row in rows) >= 2


def _read_sheet(sheet: Any, first_row: int) -> Grid:
    grid = Grid(Source(format="xlsx", sheet=sheet.title))
    width = scanned = 0
    for row, values in enumerate(sheet.iter_rows(values_only=True), 1):
        scanned += len(values)
        if row > _LAST_ROW or max(scanned, width * len(grid.cells)) > MOST_CELLS:
            raise LeakgaugeError(
                f"sheet {sheet.title!r} spans over {MOST_CELLS:,} cells. Delete the stray cells "
                f"far from its table, or save it as CSV."
            )
        cells = [
            "" if value is None else cell_text(value, grid.stored.setdefault(place, set()))
            for place, value in enumerate(values)
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells and row >= first_row:
            grid.cells.append(cells)
            grid.rows.append(row)
            width = max(width, len(cells))
    for cells in grid.cells:
        cells += [""] * (width - len(cells))
    return grid


def _check_formulas(markup: bytes) -> None:
    """A formula that no spreadsheet program has computed would read as a missing value."""
    for match in _CELL.finditer(markup):
        attributes, after = match.groups()
        if b't="str"' not in attributes and not re.fullmatch(rb"<(?:\w+:)?v>[^<]", after):
            place = re.search(rb'\br="(\w+)"', attributes)
            raise LeakgaugeError(
                f"{f'cell {place[1].decode()}' if place else 'a cell'} has a formula but no "
                f"saved result. Open the workbook in a spreadsheet program and save it again."
            )


def _fill_merged(grid: Grid, markup: bytes) -> None:
    """A cell merged down one column holds for each of its rows."""
    from openpyxl.utils import column_index_from_string

    merged = re.findall(rb'mergeCell ref="([A-Z]{1,3})(\d+):\1(\d+)"', markup)
    for letters, top, bottom in merged:
        column = column_index_from_string(letters.decode()) - 1
        first, end = bisect_left(grid.rows, int(top)), bisect_right(grid.rows, int(bottom))
        if first < end and column < len(grid.cells[first]):
            for cells in grid.cells[first + 1 : end]:
                cells[column] = grid.cells[first][column]
