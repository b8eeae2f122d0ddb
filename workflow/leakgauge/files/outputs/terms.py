"""A regression's terms, as R, statsmodels, pandas and scikit-learn spell them."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from leakgauge.core import Array, Column
from leakgauge.files.tables import canonical, is_missing, parse_number

INTERCEPTS = ("(intercept)", "intercept", "const", "constant", "_cons", "intercept_")
_QUOTED = re.compile(r"""`([^`]*)`|\bq\((?:"([^"]*)"|'([^']*)')\)""")
_FACTOR = re.compile(r"(?:c|factor|as\.factor|relevel)\((.+?)(?:,.*?\)?)?\)(?=[^)]*$|\[)(.*)")
_POWER = re.compile(r"(?:i\()?(.+?) ?(?:\^|\*\*) ?(\d)\)?")
_FUNCTION = re.compile(r"(?:np\.)?(log|log2|log10|log1p|sqrt)\((.+)\)")
_TRUTH = {"true": 1.0, "false": 0.0}


def is_intercept(term: str, columns: Sequence[Column]) -> bool:
    return canonical(term) in INTERCEPTS and all(
        canonical(column.name) != canonical(term) for column in columns
    )


def term_values(term: str, columns: Sequence[Column]) -> Array | None:
    """The term for each record, in raw units, with NaN for a missing number. None if unknown."""
    if is_intercept(term, columns):
        return np.ones(len(columns[0].values))
    return _values(_QUOTED.sub(lambda m: m[m.lastindex or 0], canonical(term)), columns)


def _values(term: str, columns: Sequence[Column]) -> Array | None:
    factor = _FACTOR.fullmatch(term)
    for spelt in (term, factor[1] + factor[2]) if factor else (term,):
        if (found := _plain(spelt, columns)) is not None:
            return found
    for place in (match.start() for match in re.finditer(":", term)):
        left, right = _values(term[:place], columns), _values(term[place + 1 :], columns)
        if left is not None and right is not None:
            return left * right
    if (power := _POWER.fullmatch(term)) and (base := _values(power[1], columns)) is not None:
        return base ** int(power[2])
    if (call := _FUNCTION.fullmatch(term)) and (inner := _values(call[2], columns)) is not None:
        with np.errstate(all="ignore"):
            values = getattr(np, call[1])(inner)
        return np.where(np.isfinite(values), values, np.nan)
    return None


def _plain(term: str, columns: Sequence[Column]) -> Array | None:
    """A column of numbers, or one level of a column. The longest name that fits wins."""
    spellings: tuple[Callable[[str], str], ...] = (str, _dotted)
    for spell in spellings:
        for column in sorted(columns, key=lambda column: -len(column.name)):
            name = spell(canonical(column.name))
            for start in (name, f"x{name}"):  # R puts an X before a name that starts with a digit.
                if spell(term) == start and column.levels is None:
                    return column.values
                if spell(term).startswith(start):
                    for level in _levels(term[len(start) :]):
                        if (found := _indicator(column, level, spell)) is not None:
                            return found
    return None


def _dotted(text: str) -> str:
    """R and other programs replace what they cannot have in a name."""
    return re.sub(r"[\W_]", ".", text)


def _levels(rest: str) -> Iterator[str]:
    if rest.startswith("[") and rest.endswith("]"):
        yield rest[1:-1].removeprefix("t.").strip()
    elif rest:
        yield from (rest.strip(), rest[1:].strip()) if rest[0] in "_=:. " else (rest,)


def _indicator(column: Column, level: str, spell: Callable[[str], str]) -> Array | None:
    number = parse_number(level)
    if column.levels is None:
        value = number.value if number else _TRUTH.get(level)
        if value is None:
            return None
        return np.where(np.isnan(column.values), np.nan, column.values == value)
    for code, label in enumerate(column.levels):
        own = parse_number(label)
        if (
            (spell(label) == spell(level) and level)
            or (not label and level and is_missing(level))
            or (own and number and own.value == number.value)
        ):
            return (column.values == code) * 1.0
    return None
