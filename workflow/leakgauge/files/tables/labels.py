"""When two names or labels are the same, and which cells are empty."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from leakgauge.core import LeakgaugeError, suggest

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\u2060\u00ad"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TYPOGRAPHY = _FULL_WIDTH | str.maketrans("‘’“”‐‑–—−", "''\"\"-----")
# Spreadsheets guard text with ="007" or '007, and some programs quote with 'these'.
_GUARDED = re.compile(r"""="(.*)"|'([^']*)'|'([-+=\d].*)""")

_MISSING = {"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "#na", "<na>", "nat", "\\n"}
_PLACEHOLDERS = {"-", "--", "---", ".", "..", "missing", "(blank)", "(null)", "#null!"}
# These are real answers in a column of labels.
_NO_VALUE = _MISSING | _PLACEHOLDERS | {"none", "nil", "unknown", "n.d."}


def clean(text: str) -> str:
    """Text without invisible characters or control codes, with single spaces between its words."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    if not text.isprintable():
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    return " ".join(text.split())


def clean_cell(text: str) -> str:
    text = clean(text)
    guarded = _GUARDED.fullmatch(text) if text[:1] in "='" else None
    return guarded[guarded.lastindex or 0].strip() if guarded else text


def canonical(text: str) -> str:
    """The form in which names and labels are compared: clean, in lower case, plainly punctuated."""
    text = clean(text).casefold()
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def is_missing(cell: str) -> bool:
    return canonical(cell) in _MISSING


def is_missing_value(cell: str) -> bool:
    """Whether a cell among numbers or dates is missing. There, a dash or "none" is too."""
    return not cell[-1:].isdigit() and canonical(cell) in _NO_VALUE


def labels_of(cells: Iterable[str]) -> dict[str, str]:
    """Each distinct cell's level, where "" is the missing level."""
    labels = {cell: canonical(cell) for cell in cells}
    real = set(labels.values()) - _MISSING - _PLACEHOLDERS
    # Beside a plus, or beside one other label, a dash means "no".
    missing = _MISSING if len(real) < 2 or "+" in real else _MISSING | _PLACEHOLDERS
    merged = dict.fromkeys(missing, "") | {f"{label}.": label for label in real}
    return {cell: merged.get(label, label) for cell, label in labels.items()}


def find_name(name: str, names: Sequence[str], what: str = "column") -> int:
    """The place of `name` among `names`. Failing that, `_` is a space and a leading `#` goes."""
    for key in (canonical, lambda text: canonical(text.replace("_", " ").lstrip("#"))):
        places = [place for place, known in enumerate(names) if key(known) == key(name)]
        if len(places) == 1:
            return places[0]
    raise LeakgaugeError(f"there is no {what} {name!r}. {_nearest(name, names)}")


def _nearest(name: str, names: Sequence[str]) -> str:
    from difflib import get_close_matches

    if all(known.isdecimal() for known in names):
        return f"They are numbered from {names[0]} to {names[-1]}."
    spellings = {canonical(known): known for known in names}
    close = get_close_matches(canonical(name), spellings, n=1)
    return suggest(spellings[close[0]] if close else name, names)
