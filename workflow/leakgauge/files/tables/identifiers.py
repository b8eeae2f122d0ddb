"""Columns that name a record or comment on it, and so are no part of a published statistic."""

import re
from typing import Literal

from leakgauge.files.tables.cells import TextColumn
from leakgauge.files.tables.dates import is_date
from leakgauge.files.tables.labels import canonical, is_missing_value
from leakgauge.files.tables.numbers import is_number

_WHO = (
    "patient|subject|participant|person|respondent|customer|client|user|employee|student|member"
    "|passenger|account|record|case|row|serial|sample"
)
_ID_NAME = re.compile(rf"(?:.* )?(?:id|uuid|guid|ssn|mrn|identifier|(?:{_WHO})id)|id .*")
_MAYBE_ID_NAME = re.compile(
    rf"(?:{_WHO})(?: ?(?:number|no|nr|num|code|key|name))?|(?:first |last |full |sur)?name"
    rf"|e ?mail(?: address)?|(?:tele)?phone(?: number)?"
)
_INDEX_NAME = re.compile(r"index|no|nr|key|unnamed \d+|index level \d+|")
_TEXT_NAME = re.compile(r"(?:.* )?(?:note|comment|remark|description)s?")

_FEWEST_ROWS = 8
"""In fewer rows, an ordinary column can be all distinct by chance."""


def identify(column: TextColumn, first: bool) -> Literal["id_like", "free_text"] | None:
    """Judge a column by its name and its cells. `first` says that it is the table's first."""
    cells = column.present
    count = sum(column.counts[cell] for cell in cells)
    distinct = len({cell.casefold() for cell in cells})
    if distinct < 2:
        return None
    name = _words(column.name)
    some = cells[:: len(cells) // 100 + 1]
    numeric = 2 * sum(map(is_number, some)) > len(some)
    dated = 2 * sum(map(is_date, some)) > len(some)
    digits = [cell.removesuffix(".0") for cell in cells] if numeric else []
    whole = numeric and all(cell.isdecimal() and len(cell) < 100 for cell in digits)
    if _ID_NAME.fullmatch(name) and distinct > 2:
        return "id_like"
    if dated or (numeric and not whole):
        return None
    if _MAYBE_ID_NAME.fullmatch(name) and distinct > max(2, min(count / 2, 20)):
        return "id_like"
    if _INDEX_NAME.fullmatch(name) and distinct == count:
        return "id_like"
    if whole:
        return "id_like" if _is_serial(sorted(map(int, digits)), count, first) else None
    if _TEXT_NAME.fullmatch(name) and 2 * distinct > count:
        return "free_text"
    if count < _FEWEST_ROWS or 2 * distinct <= count:
        return None
    if sum(cell.count(" ") for cell in some) >= 3 * len(some):
        return "free_text"
    return "id_like" if distinct >= 0.9 * count or distinct > 100 else None


def repeats(column: TextColumn) -> int:
    """How many rows have an ID that an earlier row has."""
    ids = [canonical(cell) for cell in column.cells if not is_missing_value(cell)]
    return len(ids) - len(set(ids))


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])I[Dd]$", " id", name)
    return " ".join(re.findall(r"[^\W_]+", canonical(spaced)))


def _is_serial(numbers: list[int], count: int, first: bool) -> bool:
    """Whether distinct whole numbers count the rows, or are long codes that lead the table."""
    if count < _FEWEST_ROWS or len(numbers) < 0.95 * count:
        return False
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return first or numbers[0] <= 1
    return first and count >= 50 and numbers[len(numbers) // 2] >= 100_000
