"""Bytes as text."""

import codecs
import re

from leakgauge.core import LeakgaugeError
from leakgauge.files.tables.options import option

GUESSED = "cp1252"

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with plain line ends and no byte-order mark, and its encoding."""
    known = encoding or _wide_encoding(content)
    try:
        text = content.decode(known or "utf-8")
    except UnicodeError:
        if known:
            raise LeakgaugeError(f"it is not {known} text. Set {option('encoding')}.") from None
        # Line by line, since rows are often added to a UTF-8 file by another program.
        text, known = "".join(map(_decode_line, content.splitlines(keepends=True))), GUESSED
    text = text.removeprefix("\ufeff").removeprefix("ï»¿").rstrip("\x1a\0")
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", text[:2000])) > 10:
        raise LeakgaugeError(
            f"it is not a text table, an xlsx workbook or a Parquet file. Save it as one of "
            f"these or, if it is text, set {option('encoding')}."
        )
    text = re.sub(r"\r\r\n|\r\n?", "\n", text)
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise LeakgaugeError(
            f"row {row} has a NUL character, so the file may be damaged. Remove it, or set "
            f"{option('encoding')}."
        )
    return text, known or "utf-8"


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte of each digit and separator.
    start = content[:2000]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode_line(line: bytes) -> str:
    try:
        return line.decode("utf-8")
    except UnicodeError:
        pass
    try:
        return line.decode(GUESSED)
    except UnicodeError:
        # Latin-1 gives every byte a character, so that different labels stay different.
        return line.decode("latin-1").translate({code: code + 0x2500 for code in range(128, 160)})
