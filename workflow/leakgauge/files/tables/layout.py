"""A grid of cells as named columns of equal length."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leakgauge.core import LeakgaugeError
from leakgauge.files.tables.cells import Cells, Grid, TextColumn
from leakgauge.files.tables.headers import ROWS_SAMPLED, has_counting_names, record_votes
from leakgauge.files.tables.labels import canonical
from leakgauge.files.tables.margins import Margins
from leakgauge.files.tables.options import NO_HEADER, FileOptions, option


def find_table(grid: Grid, options: FileOptions, header_optional: bool = False) -> Cells:
    if not grid.cells:
        below = f" from {option('first_row')} on" if options.first_row else ""
        raise LeakgaugeError(f"it is empty{below}.")
    places = Margins(grid).table(options.header, starts_at_once=bool(options.first_row))
    start = places[0]
    header, doubts = _header(grid, places, options, header_optional)
    # Files that were joined end to end repeat their header.
    body = [place for place in places if grid.cells[place] != header]
    if not body:
        raise LeakgaugeError("it has a header but no records.")
    warnings = [*grid.warnings, *doubts]
    if skipped := sorted(set(range(len(grid.cells))) - {start, *body}):
        rows = _some_rows([grid.rows[place] for place in skipped])
        warnings.append(f"Skipped as a title, a note or a repeated header: {rows}.")
    header_row = grid.rows[start] if header else None
    source = grid.source.model_copy(update={"header_row": header_row})
    return Cells(_columns(grid, body, header, header_row), source, options, tuple(warnings))


def _header(
    grid: Grid, places: list[int], options: FileOptions, optional: bool
) -> tuple[list[str] | None, list[str]]:
    """The first row if it is a header, and a warning if it looks otherwise."""
    top, *below = (grid.cells[place] for place in places[:ROWS_SAMPLED])
    row, votes = grid.rows[places[0]], record_votes(top, below)
    if not options.header:
        doubt = f"Row {row} was read as a record, but may be a header. If so, remove {NO_HEADER}."
        return None, [doubt] if votes < -1 else []
    if votes <= 0:
        return top, []
    if has_counting_names(top, below) or (options.first_row and not optional):
        return top, [
            f"Row {row} was read as the header, but may be a record. If so, set {NO_HEADER}."
        ]
    if optional:
        return None, []
    raise LeakgaugeError(
        f"row {row} looks like a record, not a header. If the file has no header, set "
        f"{NO_HEADER}. If that row is the header, set {option('first_row')} to {row}."
    )


def column_names(header: Sequence[str]) -> list[str]:
    """A name for each column, no two of them the same."""
    names = [name or f"unnamed {place}" for place, name in enumerate(header, 1)]
    seen: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if (first := seen.setdefault(canonical(name), place)) != place:
            raise LeakgaugeError(
                f"columns {first} and {place} are both named {name!r}. Rename one of them."
            )
    return names


def _columns(
    grid: Grid, body: list[int], header: list[str] | None, header_row: int | None
) -> tuple[TextColumn, ...]:
    records = [grid.cells[i] for i in body]
    rows = np.array([grid.rows[i] for i in body])
    widths = Counter(map(len, ([header] if header else []) + records))
    width = len(records[0]) if len(records) == 1 else widths.most_common(1)[0][0]
    for row, record in zip(rows, records, strict=True):
        if len(record) != width:
            cure = f"Correct it, or set {option('separator')} if the cells were split wrongly."
            if row == rows[0]:
                cure += f" If the table starts lower down, set {option('first_row')}."
            raise LeakgaugeError(f"row {row} has {_cells(len(record))}, not {width}. {cure}")
    columns = list(zip(*records, strict=True))
    if header and (any(header[width:]) or any(map(any, columns[len(header) :]))):
        raise LeakgaugeError(
            f"the header in row {header_row} has {_cells(len(header))}, but row {rows[0]} has "
            f"{width}. Give each column a name and quote cells that hold the separator, or set "
            f"{option('first_row')} if the table starts lower down."
        )
    given = ((header or []) + [""] * width)[:width]
    names = column_names(given) if header else [str(place + 1) for place in range(width)]
    return tuple(
        TextColumn(names[place], cells, rows, frozenset(grid.stored.get(place, ())))
        for place, cells in enumerate(columns)
        if given[place] or any(cells)
    )


def _cells(count: int) -> str:
    return f"{count} cell" + "s" * (count != 1)


def _some_rows(rows: list[int]) -> str:
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more}"
