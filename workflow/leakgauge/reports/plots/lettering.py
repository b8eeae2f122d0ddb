"""Any text, made fit to print. It is never read as markup, since some of it is the user's."""

import textwrap
from functools import cache

from matplotlib import font_manager

FONT = "DejaVu Sans"
PLAIN_TEXT = {"font.family": FONT, "text.parse_math": False, "text.usetex": False}


def printable(text: str, width: int, lines: int) -> str:
    """Wrapped, cut in the middle if too long, and with escapes for what the font lacks."""
    text = "".join(c if ord(c) in _glyphs() else ascii(c)[1:-1] for c in " ".join(text.split()))
    room = width * lines * 5 // 6
    if len(text) > max(room, width):
        text = f"{text[: room // 2]}…{text[-(room // 2) :]}"
    wrapped = textwrap.wrap(text, width, break_on_hyphens=False)
    if len(wrapped) == 2:
        # Two lines read best when they break between clauses.
        for mark in ("; ", ". ", ", "):
            first, found, second = text.rpartition(mark)
            if found and len(text) / 3 < len(first) < width and len(second) <= width:
                return f"{first}{mark.strip()}\n{second}"
    return "\n".join(wrapped)


@cache
def _glyphs() -> frozenset[int]:
    faces = (
        font_manager.FontProperties(family=FONT, weight=weight) for weight in ("normal", "bold")
    )
    normal, bold = (font_manager.get_font(font_manager.findfont(f)).get_charmap() for f in faces)
    return frozenset(normal) & frozenset(bold)
