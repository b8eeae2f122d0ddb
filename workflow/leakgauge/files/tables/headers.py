"""Whether a row is a header or a record, judged by the rows under it."""

from collections import Counter
from itertools import pairwise

from leakgauge.files.tables.dates import is_date
from leakgauge.files.tables.labels import canonical, is_missing_value
from leakgauge.files.tables.numbers import is_number

ROWS_SAMPLED = 200

Row = list[str]


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_plain_header(row: Row, below: list[Row]) -> bool:
    """Whether it is all text, with numbers or dates under some of it."""
    return not any(map(is_value, row)) and any(
        not is_missing_value(cell) and _mostly_values(_under(place, below))
        for place, cell in enumerate(row)
    )


def record_votes(row: Row, below: list[Row]) -> int:
    """Positive if its cells are like those under them, and negative if they look like names."""
    has_values = any(map(is_value, row))
    if not below:
        return int(has_values)
    # A few exact copies are a header that joined files repeat.
    if 4 * below.count(row) <= len(below):
        below = [other for other in below if other != row]
    votes = 0
    for place, cell in enumerate(row):
        cells = _under(place, below)
        if not cells or is_missing_value(cell):
            continue
        labels = Counter(map(canonical, cells))
        if _mostly_values(cells):
            # A suppressed count such as <5 is neither a value nor a name.
            votes += 1 if is_value(cell) else -2 * any(map(str.isalpha, cell))
        elif canonical(cell) in labels:
            votes += 1
        elif 2 * len(labels) <= len(cells) and not has_values:
            votes -= 1
    return votes


def has_counting_names(row: Row, below: list[Row]) -> bool:
    """Whether its numbers are a run of years, or the 0, 1, 2, ... of an unnamed DataFrame."""
    values = [cell for cell in row if is_value(cell)]
    if not values or not all(cell.isdecimal() and len(cell) <= 4 for cell in values):
        return False
    if any(int(after) != int(before) + 1 for before, after in pairwise(values)):
        return False
    if int(values[0]) >= 1900:
        return len(values) >= 3
    indexed = not row[0] and [other[0] for other in below[:3]] == ["0", "1", "2"]
    return values[0] == "0" and (indexed or len(values) >= 5)


def _under(place: int, below: list[Row]) -> list[str]:
    cells = (row[place] for row in below[:ROWS_SAMPLED] if place < len(row))
    return [cell for cell in cells if not is_missing_value(cell)]


def _mostly_values(cells: list[str]) -> bool:
    return 2 * sum(map(is_value, cells[:20])) > len(cells[:20])
