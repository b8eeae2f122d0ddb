"""When two names or labels are the same, and which cells are empty."""

import unicodedata
from collections.abc import Sequence

from leakgauge.errors import LeakgaugeError, suggest

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\u2060\u00ad"))
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")
_MISSING = {"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "#na", "<na>", "nat", "\\n"}
# "none" and "unknown" are real answers in a column of labels.
_NO_VALUE = {"-", "--", "---", ".", "..", "none", "nil", "missing", "unknown", "n.d.", "#null!"}


def clean(text: str) -> str:
    """Text without invisible characters, and with single plain spaces between its words."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def canonical(text: str) -> str:
    """The form in which names and labels are compared: clean, in lower case, plainly punctuated."""
    text = clean(text).casefold()
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def is_missing(cell: str) -> bool:
    return canonical(cell) in _MISSING


def is_missing_value(cell: str) -> bool:
    """Whether a cell among numbers or dates is missing. There, a dash or "none" is too."""
    label = canonical(cell)
    return label in _MISSING or label in _NO_VALUE


def find_name(name: str, names: Sequence[str], what: str = "column") -> int:
    """The place of `name` among `names`. An underscore matches a space if nothing else does."""
    for key in (canonical, lambda text: canonical(text.replace("_", " "))):
        places = [place for place, known in enumerate(names) if key(known) == key(name)]
        if len(places) == 1:
            return places[0]
    near = next((known for known in names if _close(name, known)), None)
    raise LeakgaugeError(f"there is no {what} {name!r}. {suggest(near or name, names)}")


def _close(name: str, known: str) -> bool:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, canonical(name), canonical(known)).ratio() > 0.8
