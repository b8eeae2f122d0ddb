"""A table as text, before any column is given a type."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from leakgauge.core import Array, LeakgaugeError
from leakgauge.files.tables.labels import find_name, is_missing_value
from leakgauge.files.tables.options import NO_HEADER, FileOptions, option
from leakgauge.files.tables.summary import Source

MOST_CELLS = 50_000_000
"""In a packed file, whose size on disk says little about the memory that it needs."""


@dataclass
class Grid:
    """The rows of a text file or a sheet that are not blank: titles, header and records alike."""

    source: Source
    cells: list[list[str]] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    stored: dict[int, set[str]] = field(default_factory=dict)
    """`TextColumn.stored`, by the column's place."""
    merged: list[tuple[range, range]] = field(default_factory=list)
    """Each merged block: its rows as numbered in the file, and its columns' places from 0."""
    lines: list[str] = field(default_factory=list)
    """All lines of a text file, unsplit. Row r is `lines[r - 1]`."""
    warnings: list[str] = field(default_factory=list)

    def padded(self, options: FileOptions | None = None) -> "Cells":
        """Every row as a record, in columns named 1, 2, ..., as `parse_numbers` takes them."""
        rows = np.array(self.rows)
        columns = tuple(
            TextColumn(str(place + 1), cells, rows, frozenset(self.stored.get(place, ())))
            for place, cells in enumerate(zip_longest(*self.cells, fillvalue=""))
        )
        return Cells(columns, self.source, options or FileOptions(), tuple(self.warnings))


@dataclass(frozen=True, eq=False)
class TextColumn:
    name: str
    cells: Sequence[str]
    """Without stray spaces, and in their own letter case."""
    rows: Array
    """Each cell's row, as numbered in the file."""
    stored: frozenset[str] = frozenset()
    """The cells that the file holds as numbers. Their decimal mark is always a point."""

    @cached_property
    def counts(self) -> Counter[str]:
        """The distinct cells, in order of first appearance."""
        return Counter(self.cells)

    @cached_property
    def present(self) -> list[str]:
        """The distinct cells that would not be missing among numbers or dates."""
        return [cell for cell in self.counts if not is_missing_value(cell)]

    def where(self, cell: str) -> str:
        """Locates a cell for a message, without giving its value."""
        return f"row {self.rows[self.cells.index(cell)]}, column {self.name!r}"

    def spread(self, values: dict[str, float]) -> Array:
        """A value for each cell from one for each distinct cell, with NaN for the others."""
        return np.array([values.get(cell, np.nan) for cell in self.cells], dtype=float)

    def take(self, records: Array) -> "TextColumn":
        """Some of the cells, chosen by a mask or by their places."""
        places = np.arange(len(self.cells))[records]
        return replace(self, cells=[self.cells[i] for i in places.tolist()], rows=self.rows[places])


@dataclass(frozen=True, eq=False)
class Cells:
    """At least one column and one record."""

    columns: tuple[TextColumn, ...]
    source: Source
    options: FileOptions
    warnings: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def rows(self) -> Array:
        return self.columns[0].rows

    def column(self, name: str) -> TextColumn:
        """The column of this name, in any letter case and spacing."""
        try:
            return self.columns[find_name(name, self.names)]
        except LeakgaugeError as error:
            # In these two cases the names may be a record's values, so they are not shown.
            if len(self.columns) == 1 and self.source.format == "text":
                cure = f"Only one column was found. If there are more, set {option('separator')}."
            elif name.isdecimal() and self.source.header_row:
                cure = f"Give its name or, if the file has no header, set {NO_HEADER}."
            else:
                raise
            raise LeakgaugeError(f"there is no column {name!r}. {cure}") from error


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin the message of any error inside with the file that it is about."""
    try:
        yield
    except LeakgaugeError as error:
        raise LeakgaugeError(f"{subject}: {error}") from None
