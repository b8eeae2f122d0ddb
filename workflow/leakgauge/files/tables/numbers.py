"""Numbers as people print them: 1,234.5 or 1.234,5 or (12) or 5% or $3."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from leakgauge.core import Array, LeakgaugeError
from leakgauge.files.tables.cells import Cells, TextColumn
from leakgauge.files.tables.labels import canonical, is_missing_value
from leakgauge.files.tables.options import option

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

_PLAIN = re.compile(r"-?[0-9]+(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]{1,3}))?")
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞|1\.#inf)")
_CURRENCY = r"(?:us|r)?\$|[€£¥₹₩₽]|usd|eur|gbp|chf"


class Number(NamedTuple):
    value: float
    step: float
    unit: str = ""


@dataclass(frozen=True)
class Numbers:
    values: Array
    """NaN where missing."""
    steps: Array
    """One unit of each number's last printed digit: 0.01 for 2.50, and 100 for 1.2e3."""
    decimal: Mark


def parse_number(text: str, decimal: Mark = ".") -> Number | None:
    """One cell under a known decimal mark, or None if it is not a number."""
    if decimal == "." and (plain := _PLAIN.fullmatch(text)):
        return Number(float(text), float(f"1e{int(plain[2] or 0) - len(plain[1] or '')}"))
    text = canonical(text)
    if _INFINITY.fullmatch(text):
        return Number(-math.inf if text[0] == "-" else math.inf, 0)
    match = _pattern(decimal).fullmatch(text)
    if not match or not (match["whole"] or match["fraction"]):
        return None
    signs = [sign for sign in match.group("open", "sign", "inner", "tail") if sign]
    if len(signs) > 1 or (match["before"] and match["after"]):
        return None
    whole, fraction = re.sub(r"\D", "", match["whole"] or "0"), match["fraction"] or ""
    power = int(match["power"] or 0) - len(fraction) - 2 * (match["after"] == "%")
    sign = "-" if signs and signs != ["+"] else ""
    unit = match["before"] or match["after"] or ""
    return Number(float(f"{sign}{whole}{fraction}e{power}"), float(f"1e{power}"), unit)


def is_number(text: str) -> bool:
    """Under either decimal mark."""
    return bool(_PLAIN.fullmatch(text) or parse_number(text) or parse_number(text, ","))


def parse_numbers(table: Cells, column: TextColumn) -> Numbers:
    """A column of `table`, or a part of one, in which each cell is a finite number or missing."""
    decimal = table.options.decimal or _find_decimal(table, column)
    numbers = {}
    for cell in column.counts:
        number = parse_number(cell, "." if cell in column.stored else decimal)
        if number and math.isfinite(number.value):
            numbers[cell] = number
        elif number:
            raise LeakgaugeError(f"{column.where(cell)} is infinite. Correct or empty the cell.")
        elif is_number(cell):
            raise LeakgaugeError(
                f"{column.where(cell)} does not have the decimal mark {decimal!r}. "
                f"Correct the cell, or change {option('decimal')}."
            )
        elif not is_missing_value(cell):
            raise LeakgaugeError(f"{column.where(cell)} is not a number. Correct the cell.")
    _check_units(column, numbers)
    return Numbers(
        column.spread({cell: number.value for cell, number in numbers.items()}),
        column.spread({cell: number.step for cell, number in numbers.items()}),
        decimal,
    )


def number_text(value: float) -> str:
    """The shortest text that gives the number back, so that 1 and 1.0 are one label."""
    return repr(float(value) + 0.0).removesuffix(".0")


@cache
def _pattern(decimal: Mark) -> re.Pattern[str]:
    gap = "," if decimal == "." else "."
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[+-])?"
        rf"(?P<whole>\d+|[1-9]\d{{0,2}}(?P<gap>[{gap} '])\d{{3}}(?:(?P=gap)\d{{3}})*{lakhs})?"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:e(?P<power>[+-]?\d{{1,4}}))?"
        rf" ?(?P<after>{_CURRENCY}|%)?(?P<tail>-)?(?(open)\))"
    )


def _evidence(column: TextColumn) -> dict[Mark | None, str]:
    """A cell that needs each decimal mark, and under None one that reads both ways, as 1.234."""
    found: dict[Mark | None, str] = {}
    for cell in column.counts:
        if ("." in cell or "," in cell) and cell not in column.stored:
            if "." in found and _PLAIN.fullmatch(cell):
                continue
            marks = [mark for mark in MARKS if parse_number(cell, mark)]
            if marks:
                found.setdefault(marks[0] if len(marks) == 1 else None, cell)
    return found


def _find_decimal(table: Cells, column: TextColumn) -> Mark:
    found = _evidence(column)
    if "." in found and "," in found:
        raise LeakgaugeError(
            f"{column.where(found[','])} has a decimal comma, but {column.where(found['.'])} has "
            f"a decimal point. Use one mark in a column."
        )
    if None not in found or len(found) > 1:
        return "," if "," in found else "."
    elsewhere = {
        mark
        for other in table.columns
        if all(map(is_number, other.present))
        for mark in _evidence(other)
        if mark
    }
    if len(elsewhere) == 1:
        return elsewhere.pop()
    # Where commas separate the cells a point is decimal, unless it stands among 950 and the like.
    grouped = any("," in cell or (cell.isdecimal() and len(cell) == 3) for cell in column.counts)
    if table.source.separator == "," and not elsewhere and not grouped:
        return "."
    raise LeakgaugeError(
        f"{column.where(found[None])} is ambiguous: the mark before its last three digits may be "
        f"a decimal mark or may group thousands. Set {option('decimal')} to '.' or ','."
    )


def _check_units(column: TextColumn, numbers: dict[str, Number]) -> None:
    units = {number.unit: cell for cell, number in numbers.items() if number.value}
    # A bare number fits a currency. Among percentages it could be on either scale.
    if "%" not in units:
        units.pop("", None)
    if len(units) > 1:
        first, second, *_ = (column.where(cell) for cell in units.values())
        raise LeakgaugeError(f"{first} and {second} have different units. Use one in a column.")
