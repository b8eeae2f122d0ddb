"""A column of text as numbers, dates or labels."""

import re
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.core import Array, LeakgaugeError
from leakgauge.files.tables.cells import Cells, TextColumn
from leakgauge.files.tables.dates import FIRST_SHORT_YEAR, has_short_year, is_date, parse_dates
from leakgauge.files.tables.labels import labels_of
from leakgauge.files.tables.numbers import Mark, is_number, number_text, parse_numbers
from leakgauge.files.tables.options import option
from leakgauge.files.tables.summary import ColumnType

_FEW_LEVELS = 10
"""A column such as 0, 1, 2, 3+ with up to this many whole numbers is an ordinary category."""


@dataclass(frozen=True)
class TypedColumn:
    type: ColumnType
    values: Array
    """Numbers or days with NaN where missing, or each record's index into `levels`."""
    levels: tuple[str, ...] | None = None
    decimal: Mark = "."
    warnings: tuple[str, ...] = ()

    def missing(self) -> Array:
        if self.levels is None:
            return np.isnan(self.values)
        return (self.values == 0) & (self.levels[0] == "")

    def take(self, records: Array) -> "TypedColumn":
        """Some of the records, with only the levels that they have."""
        if self.levels is None:
            return replace(self, values=self.values[records])
        kept, codes = np.unique(self.values[records], return_inverse=True)
        levels = tuple(self.levels[int(code)] for code in kept)
        return replace(self, values=codes.astype(float), levels=levels)


def read_column(table: Cells, column: TextColumn) -> TypedColumn:
    """Numbers or dates if every cell that is not missing is one, and otherwise labels."""
    present = column.present
    if present and all(map(is_date, present)):
        century = f"{FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}"
        short = f"Column {column.name!r} has years of two digits, read as {century}."
        warnings = (short,) if any(map(has_short_year, present)) else ()
        return TypedColumn("date", parse_dates(table, column), warnings=warnings)
    if present and all(map(is_number, present)):
        numbers = parse_numbers(table, column)
        return TypedColumn("number", numbers.values, decimal=numbers.decimal)
    doubts = _check_mixture(column)
    labels = read_labels(table, column)
    return replace(labels, warnings=labels.warnings + doubts)


def read_labels(table: Cells, column: TextColumn) -> TypedColumn:
    labels = labels_of(column.counts) | _numeric_labels(table, column)
    levels = tuple(sorted(set(labels.values())))
    codes = {level: float(code) for code, level in enumerate(levels)}
    spellings = [label for label in labels.values() if label]
    merged = f"Column {column.name!r} has labels that differ only in case or form, read as one."
    return TypedColumn(
        "category",
        column.spread({cell: codes[label] for cell, label in labels.items()}),
        levels,
        warnings=(merged,) if len(set(spellings)) < len(spellings) else (),
    )


def _numeric_labels(table: Cells, column: TextColumn) -> dict[str, str]:
    """Numbers as labels, so that 1.0 and 1 are one level. A code such as 007 stays as it is."""
    if not all(map(is_number, column.present)):
        return {}
    try:
        values = dict(zip(column.cells, parse_numbers(table, column).values, strict=True))
    except LeakgaugeError:
        return {}  # As labels, they need no value.
    marked = (cell for cell in values if re.fullmatch(r"-?(?:0|[1-9]\d*)[.,]\d+", cell))
    return {cell: number_text(values[cell]) for cell in marked}


def _check_mixture(column: TextColumn) -> tuple[str, ...]:
    """One typo must not turn a column of numbers into hundreds of levels."""
    present = column.present
    for what, test in (("number", is_number), ("date", is_date)):
        fitting = [cell for cell in present if test(cell)]
        strays = [cell for cell in present if not test(cell)]
        if len(fitting) <= len(strays):
            continue
        codes = len(fitting) <= _FEW_LEVELS and all(cell.isdecimal() for cell in fitting)
        if codes and sum(column.counts[cell] for cell in strays) > 1:
            return (f"Column {column.name!r} mixes numbers and text, and was read as labels.",)
        raise LeakgaugeError(
            f"{column.where(strays[0])} is not a {what}, unlike most of the column. Correct the "
            f"cell, leave its row out with {option('rows')}, or add the column to "
            f"{option('categorical')} or {option('ignore')}."
        )
    with_digits = sum(bool(re.search(r"\d", cell)) for cell in present)
    if with_digits > max(_FEW_LEVELS, 0.9 * len(present)):
        return (
            f"Column {column.name!r} has digits, but not as plain numbers or dates, and was "
            f"read as labels.",
        )
    return ()
