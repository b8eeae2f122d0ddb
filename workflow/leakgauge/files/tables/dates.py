"""Dates and times, as days counted the way spreadsheets do: 2024-01-15 at noon is 45306.5."""

import re
from datetime import date

from leakgauge.core import Array, LeakgaugeError
from leakgauge.files.tables.cells import Cells, TextColumn
from leakgauge.files.tables.labels import canonical
from leakgauge.files.tables.options import option

FIRST_SHORT_YEAR = 1940
"""A year of two digits falls in the century that starts here."""

_DAY_ZERO = date(1899, 12, 30)
_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:letters]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for letters in (3, 4, None)
}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:^|t|,? |,? at )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap])?(?(half)\.?m\.?) ?(?:z|utc|gmt)?"
    r"(?:(?P<side>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_DIGITS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_PART = r"([a-z]{3,9}|\d{1,4})(?:st|nd|rd|th)?"
_WORDS = re.compile(rf"{_PART}[-/., ]*?(?:[-/., ]|(?=[a-z])){_PART}(?:[-/., ]+|(?<=[a-z])){_PART}")


def is_date(text: str) -> bool:
    """In any order of day, month and year."""
    return bool(_readings(text))


def has_short_year(text: str) -> bool:
    day, _ = _split(text)
    return bool(day) and not re.search(r"\d{4}", day) and is_date(text)


def parse_dates(table: Cells, column: TextColumn) -> Array:
    """A column of `table` in which each cell is a date or missing (NaN)."""
    readings = _column_readings(column)
    orders = [table.options.date_order] if table.options.date_order else list(_ORDERS)
    for cell, days in readings.items():
        orders = [order for order in orders if order in days]
        if not orders:
            raise LeakgaugeError(
                f"{column.where(cell)} is not a date in the order of day, month and year that "
                f"the column has. Correct the cell, or set {option('date_order')}."
            )
    # Nearly every date with a short year also reads year first, which few people write.
    orders = [order for order in orders if order != "ymd"] or orders
    unclear = next((c for c, days in readings.items() if len({days[o] for o in orders}) > 1), None)
    if unclear:
        elsewhere = _orders_elsewhere(table)
        orders = [order for order in orders if order in elsewhere]
        if len(orders) != 1:
            raise LeakgaugeError(
                f"{column.where(unclear)} is ambiguous: the day or the month may come first. "
                f"Set {option('date_order')} to dmy or mdy."
            )
    return column.spread({cell: days[orders[0]] for cell, days in readings.items()})


def _column_readings(column: TextColumn) -> dict[str, dict[str, float]]:
    return {cell: _readings(cell) for cell in column.present}


def _orders_elsewhere(table: Cells) -> set[str]:
    orders = set(_ORDERS)
    for column in table.columns:
        if all(map(is_date, column.present)):
            orders = orders.intersection(*_column_readings(column).values())
    return orders


def _split(text: str) -> tuple[str, float | None]:
    """The text of the day, and the time as a part of a day in UTC if there is one."""
    text = _WEEKDAY.sub("", canonical(text))
    time = _TIME.search(text) if ":" in text else None
    if not time or int(time["hour"]) > (12 if time["half"] else 24):
        return text, None
    hour = (
        int(time["hour"]) % 12 + 12 * (time["half"] == "p") if time["half"] else int(time["hour"])
    )
    offset = 60 * int(time["hours"] or 0) + int(time["minutes"] or 0)
    minutes = 60 * hour + int(time["minute"]) + (offset if time["side"] == "-" else -offset)
    seconds = 60 * minutes + float((time["second"] or "0").replace(",", "."))
    return text[: time.start()], seconds / 86400


def _readings(text: str) -> dict[str, float]:
    """The cell's value under each order in which it is a date."""
    if len(text) > 60:
        return {}
    text, time = _split(text)
    if not text:
        return {} if time is None else dict.fromkeys(_ORDERS, time)
    days = {order: _day(*parts) for order, parts in _parts(text).items()}
    return {order: day + (time or 0) for order, day in days.items() if day is not None}


def _parts(text: str) -> dict[str, tuple[str, str, str]]:
    """The year, month and day under each order."""
    if match := _COMPACT.fullmatch(text):
        return dict.fromkeys(_ORDERS, (match[1], match[2], match[3]))
    if match := _DIGITS.fullmatch(text):
        a, b, c = match.group(1, 3, 4)
        if len(a) == 4:
            return dict.fromkeys(_ORDERS, (a, b, c))
        return {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    if match := _WORDS.fullmatch(text):
        names = [part for part in match.groups() if part in _MONTHS]
        digits = [part for part in match.groups() if part.isdecimal()]
        if len(names) == 1 and len(digits) == 2:
            month = str(_MONTHS[names[0]])
            day, year = sorted(digits, key=lambda part: len(part) == 4)
            short = {"ymd": (day, month, year)} if len(year) < 4 else {}
            return dict.fromkeys(_ORDERS, (year, month, day)) | short
    return {}


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4):
        return None
    full = int(year) if len(year) == 4 else FIRST_SHORT_YEAR + (int(year) - FIRST_SHORT_YEAR) % 100
    try:
        return (date(full, int(month), int(day)) - _DAY_ZERO).days
    except ValueError:
        return None
