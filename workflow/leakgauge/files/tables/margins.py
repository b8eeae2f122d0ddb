"""The rows around a table that are no part of it: titles, comments and footnotes."""

import re
from collections import Counter

from leakgauge.files.tables.cells import Grid
from leakgauge.files.tables.headers import (
    ROWS_SAMPLED,
    Row,
    is_plain_header,
    is_value,
    record_votes,
)
from leakgauge.files.tables.labels import is_missing_value

_MOST_ROWS = 30
"""Above a table, and below it."""

# Neither #12 nor a spreadsheet's #DIV/0! is a comment.
_COMMENT = re.compile(r"#(?:$|[ #]|[A-Za-z][a-z])|```")


class Margins:
    """Places are indices into `grid.cells`."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        widths = Counter(map(len, grid.cells))
        self.width = max(widths, key=lambda width: (width > 1, widths[width], width))
        usual = [row for row in grid.cells if len(row) == self.width]
        self.used = max(map(_filled, usual[:ROWS_SAMPLED]))

    def table(self, header: bool, starts_at_once: bool) -> list[int]:
        """The places of the header, if there is one, and of the records."""
        start = 0 if starts_at_once else self._start(header)
        rest = range(start + 1, self._end(start))
        return [start, *(place for place in rest if not self._is_comment(place))]

    def _start(self, header: bool) -> int:
        last = min(len(self.grid.cells) - 1, _MOST_ROWS)
        for place in range(last if header else 0):
            row = self.grid.cells[place]
            in_table = len(row) == self.width and _filled(row) == self.used
            in_table &= not self._gap_before(place + 1) and not _is_hashed(row)
            # A title may have as many words as the table has columns.
            if self._is_header(place) and (in_table or not self._is_header(place + 1)):
                return place
            if in_table and not self._is_comment(place):
                break
        return next((place for place in range(last) if not self._is_title(place, header)), last)

    def _is_title(self, place: int, header: bool) -> bool:
        row, after, *below = self.grid.cells[place : place + ROWS_SAMPLED]
        apart = self._gap_before(place + 1)
        if self._is_note(place, apart) or (header and _filled(row) == 1 and self.used > 2):
            return True
        if is_value(row[0]) or not (apart or _is_hashed(row)):
            return False
        if len(row) != self.width:
            return True
        # As wide as the table, it is a title only if it cannot be the first row.
        if header:
            return record_votes(after, below) < 0
        double_spaced = bool(below) and self._gap_before(place + 2)
        return _is_hashed(row) or (not double_spaced and record_votes(row, [after, *below]) < 0)

    def _end(self, start: int) -> int:
        """The place after the last record. A last row that was cut short is no footnote."""
        end = len(self.grid.cells)
        for place in range(end - 1, max(start + 1, end - _MOST_ROWS), -1):
            row = self.grid.cells[place]
            spaced = self.grid.source.separator == " "
            odd_words = spaced and (len(row) != self.width or row[0].endswith(":"))
            if is_value(row[0]) or not (self._is_note(place, apart=True) or odd_words):
                break
            prose = " " in max(row, key=len) and self._is_note(place, apart=False)
            if prose or self._gap_before(place) or self._is_comment(place):
                end = place
        return end

    def _gap_before(self, place: int) -> bool:
        return self.grid.rows[place] > self.grid.rows[place - 1] + 1

    def _is_header(self, place: int) -> bool:
        row, below = self.grid.cells[place], self.grid.cells[place + 1 : place + ROWS_SAMPLED]
        # An index column often has no name.
        named = _filled(row) + (not row[0]) >= self.used
        return named and not self._is_comment(place) and is_plain_header(row, below)

    def _is_comment(self, place: int) -> bool:
        row = self.grid.cells[place]
        return bool(_COMMENT.match(row[0])) and (
            _filled(row) == 1 or (len(row) != self.width and _is_hashed(row))
        )

    def _is_note(self, place: int, apart: bool) -> bool:
        """Whether a row is one piece of text, and unlike a record whose other cells are empty."""
        row = self.grid.cells[place]
        text = max(row, key=len)
        if self._is_comment(place):
            return True
        if self.used == 1 or _filled(row) > 1 or is_value(text) or is_missing_value(text):
            return False
        return apart or len(row) < self.width or (self.used > 2 and " " in text and text == row[0])


def _is_hashed(row: Row) -> bool:
    """It may be a comment, or a header as NumPy writes it."""
    return row[0][:2].strip() == "#"


def _filled(row: Row) -> int:
    return len(row) - row.count("")
