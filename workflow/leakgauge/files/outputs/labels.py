"""What the labels and counts in a published table mean."""

import math
import operator
import re
from collections.abc import Iterable

import numpy as np

from leakgauge.core import Array, Column
from leakgauge.files.tables import canonical, is_missing, parse_number

TOTALS = ("total", "totals", "all", "any", "sum", "overall", "(all)", "grand total", "subtotal")
_NUMBER = r"(-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[+-]?inf)"
_BRACKETS = re.compile(rf"([\[(]) ?{_NUMBER} ?[,;] ?{_NUMBER} ?([\])])")
_SPAN = re.compile(rf"{_NUMBER} ?(?:-|to|\.\.) ?{_NUMBER}")
_BEFORE = {
    **dict.fromkeys(("<=", "≤", "up to"), operator.le),
    **dict.fromkeys((">=", "≥"), operator.ge),
    **dict.fromkeys(("<", "under", "below", "less than", "fewer than"), operator.lt),
    **dict.fromkeys((">", "over", "above", "more than"), operator.gt),
    "!=": operator.ne,
    **dict.fromkeys(("==", "="), operator.eq),
}
_COMPARISON = re.compile(rf"({'|'.join(_BEFORE)}) ?{_NUMBER}")
_OPEN_END = re.compile(rf"{_NUMBER} ?(?:(\+|(?:and|or) (?:over|more|older))|(?:and|or) under)")


def members(column: Column, labels: Iterable[str]) -> dict[str, Array | None]:
    """The records that each label covers: all for a total, and None for one that is unreadable."""
    plain = {label: canonical(label) for label in labels}
    starts = {float(span[1]) for text in plain.values() if (span := _SPAN.fullmatch(text))}
    return {label: _covered(column, text, starts) for label, text in plain.items()}


def is_total(label: str) -> bool:
    return canonical(label) in ("", *TOTALS)


def counts_as_one(label: str, positive: Iterable[str]) -> bool:
    text, number = canonical(label), parse_number(label)
    for given in map(canonical, positive):
        if given.rstrip(".") == text.rstrip("."):
            return True
        found = _select(np.array([number.value]), given, set()) if number else None
        if found is not None and found[0]:
            return True
    return False


def count_limits(cell: str) -> tuple[float, float] | None:
    """The least and the most that a withheld count can be. None if the cell is unreadable."""
    text = canonical(cell)
    if not re.search(r"\d", text):
        return 0, math.inf
    if span := _SPAN.fullmatch(text):
        return float(span[1]), float(span[2])
    if comparison := _COMPARISON.fullmatch(text.strip("[]()")):
        bound = float(comparison[2])
        return {
            operator.lt: (0, np.ceil(bound) - 1),
            operator.le: (0, bound),
            operator.gt: (np.floor(bound) + 1, math.inf),
            operator.ge: (bound, math.inf),
        }.get(_BEFORE[comparison[1]])
    return None


def _covered(column: Column, text: str, starts: set[float]) -> Array | None:
    values, levels = column.values, column.levels
    if levels is not None and text and text in levels:
        return values == levels.index(text)
    missing = np.isnan(values) if levels is None else (values == 0) & (levels[0] == "")
    # Tables stacked in one file leave blank the columns that they do not use.
    if text in TOTALS or (is_missing(text) and not missing.any() and text in ("", "na", "nan")):
        return np.ones(len(values), dtype=bool)
    if is_missing(text) or text == "missing":
        return missing
    if levels is None:
        return _select(values, text, starts)
    numbers = np.array([n.value if (n := parse_number(level)) else np.nan for level in levels])
    found = _select(numbers[values.astype(int)], text, starts)
    # A level that no record has is an empty cell, and its count says so or fails the check.
    return np.zeros(len(values), dtype=bool) if found is None else found


def _select(values: Array, text: str, starts: set[float]) -> Array | None:
    if match := _BRACKETS.fullmatch(text):
        above = operator.ge if match[1] == "[" else operator.gt
        below = operator.le if match[4] == "]" else operator.lt
        return above(values, float(match[2])) & below(values, float(match[3]))
    if match := _SPAN.fullmatch(text):
        low, high = float(match[1]), float(match[2])
        # 30-40 beside 40-50 stops before 40. Otherwise 30-39 reaches to 39.9, as ages do.
        if high in starts and high != low:
            return (values >= low) & (values < high)
        whole = match[2].isdecimal() and not starts & {high + 0.5, high + 0.1, high + 0.01}
        return (values >= low) & (values < high + 1 if whole else values <= high)
    if match := _COMPARISON.fullmatch(text):
        return _BEFORE[match[1]](values, float(match[2]))
    if match := _OPEN_END.fullmatch(text):
        return values >= float(match[1]) if match[2] else values <= float(match[1])
    number = parse_number(text) or parse_number(text, ",")
    return values == number.value if number else None
