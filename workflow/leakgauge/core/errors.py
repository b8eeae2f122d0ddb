"""The error that users are meant to read, and the wording that messages share."""

import difflib
from collections.abc import Iterable, Sequence


class LeakgaugeError(Exception):
    """Bad input or an impossible request. The message names the cause and the cure."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The cure for an unknown word: the nearest choice if one is close, else all of them."""
    known = sorted(choices)
    nearest = [choice for choice in known if choice.casefold() == word.casefold()]
    nearest = nearest or difflib.get_close_matches(word, known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "Remove it."


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    between = "; " if any(", " in name for name in names[:most]) else ", "
    return between.join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
