"""Which of a table's records to use."""

import re

import numpy as np

from leakgauge.core import Array, LeakgaugeError, Stream
from leakgauge.files.tables.cells import Cells
from leakgauge.files.tables.labels import canonical
from leakgauge.files.tables.numbers import is_number
from leakgauge.files.tables.options import option, row_ranges

_TOTAL = re.compile(r"(?:grand |sub ?)?(?:totals?|sum|summe|gesamt):?")
_AVERAGE = re.compile(r"(?:average|mean|median):?")
_MOST_TOTALS = 5


def chosen_rows(table: Cells, rows: str) -> Array:
    """A mask of the records in the file's rows `rows`."""
    chosen = np.zeros(len(table.rows), bool)
    first, last = table.rows[0], table.rows[-1]
    for low, high in row_ranges(rows):
        start, end = np.searchsorted(table.rows, (low, high + 1))
        # A range that takes in the header was counted in records, and so is off by one.
        if low < first or high > last or start == end:
            raise LeakgaugeError(
                f"{option('rows')} names {f'row {low}' if low == high else f'rows {low}-{high}'}, "
                f"but not all of that is records. They lie in rows {first}-{last}, as numbered "
                f"in the file."
            )
        chosen[start:end] = True
    return chosen


def total_rows(table: Cells) -> int:
    """How many of the last rows are totals or averages: one such word, and otherwise numbers."""
    count = 0
    while count < min(_MOST_TOTALS, len(table.rows) - 1):
        filled = [(c, c.cells[-1 - count]) for c in table.columns if c.cells[-1 - count]]
        words = [(column, cell) for column, cell in filled if not is_number(cell)]
        if words != filled[:1] or not words:
            break
        column, word = words[0]
        # In a column of a few labels, "average" may be one of them.
        odd = len(filled) < len(table.columns) or len(column.counts) == len(column.cells)
        label = canonical(word)
        if column.counts[word] > 1 or not (
            _TOTAL.fullmatch(label) or (odd and _AVERAGE.fullmatch(label))
        ):
            break
        count += 1
    return count


def sample_rows(count: int, size: int | None) -> Array:
    """Places in order. They depend on the two counts alone, and a larger sample holds a smaller."""
    if size is None or size >= count:
        return np.arange(count)
    return np.sort(Stream.of("sample of a table").generator().permutation(count)[:size])
