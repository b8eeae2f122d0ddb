"""A file as named columns of text. Its format is told by its content, not by its name."""

import gzip
import io
import zlib
from dataclasses import replace
from pathlib import Path

from leakgauge.core import LeakgaugeError
from leakgauge.files.tables.cells import Cells, Grid, about
from leakgauge.files.tables.delimited import align_header, read_text
from leakgauge.files.tables.frames import read_parquet
from leakgauge.files.tables.layout import find_table
from leakgauge.files.tables.options import FileOptions, option
from leakgauge.files.tables.workbook import read_sheets, read_workbook

MOST_UNPACKED_BYTES = 256 << 20

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF": "a PDF",
    b"\xfd7zXZ": "an xz archive",
    b"BZh91AY": "a bzip2 archive",
    b"ARROW1": "a Feather file",
    b"SQLite format": "a database",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
    b'{"': "JSON",
    b"[{": "JSON",
    b"version https://git-lfs": "a Git LFS pointer",
    **{bytes([0x80, protocol]): "a pickle" for protocol in range(2, 6)},
}


def read_cells(
    path: Path, options: FileOptions | None = None, *, header_optional: bool = False
) -> Cells:
    """Read a text table, an xlsx workbook or a Parquet file, any of which may be gzipped.

    A first row that looks like a record is refused, unless `options.header` is false or
    `header_optional` is true. Then it is a record, and `source.header_row` is None.
    """
    content = _read_bytes(Path(path))
    with about(Path(path).name):
        packed = content.startswith(b"\x1f\x8b")
        table = _read(
            _unpack(content) if packed else content, options or FileOptions(), header_optional
        )
    return replace(table, source=table.source.model_copy(update={"gzip": packed}))


def read_grids(path: Path, options: FileOptions | None = None) -> list[Grid]:
    """The cells of a text file, or of each sheet that has any, with no search for a header."""
    content, options = _read_bytes(Path(path)), options or FileOptions()
    with about(Path(path).name):
        content = _unpack(content) if content.startswith(b"\x1f\x8b") else content
        if content.startswith(b"PK\x03\x04"):
            grids = read_sheets(content, options)
        else:
            grids = [read_text(content, options)]
        if not any(grid.cells for grid in grids):
            raise LeakgaugeError("it is empty.")
    return [grid for grid in grids if grid.cells]


def refuse_options(options: FileOptions, what: str, *names: str) -> None:
    """An option that cannot apply is an error, since the file is not what its user thinks."""
    for name in names:
        if getattr(options, name) is not None:
            raise LeakgaugeError(f"{option(name)} does not apply to {what}. Remove it.")


def _read(content: bytes, options: FileOptions, header_optional: bool) -> Cells:
    if content.startswith(b"PAR1\x15"):
        refuse_options(options, "a Parquet file", "sheet", "separator", "encoding", "first_row")
        return read_parquet(content, options)
    if content.startswith(b"PK\x03\x04"):
        refuse_options(options, "a workbook", "separator", "encoding")
        grid = read_workbook(content, options, MOST_UNPACKED_BYTES)
    else:
        for start, what in _OTHER_FORMATS.items():
            if content.startswith(start):
                raise LeakgaugeError(f"it is {what}. Save the table as CSV, xlsx or Parquet.")
        refuse_options(options, "a text file", "sheet")
        grid = read_text(content, options)
        if options.header and len(grid.cells) > 1:
            align_header(grid)
    return find_table(grid, options, header_optional)


def _read_bytes(path: Path) -> bytes:
    from difflib import get_close_matches

    try:
        if path.is_file():
            return path.read_bytes()
        if path.exists():
            raise LeakgaugeError(f"{path} is not a file. Give the path of the table itself.")
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    except OSError as error:
        raise LeakgaugeError(f"{path} cannot be read: {error.strerror}.") from None
    close = get_close_matches(path.name, beside, n=1)
    cure = f"Did you mean {close[0]!r}?" if close else "Check the path."
    raise LeakgaugeError(f"there is no file {path}. {cure}")


def _unpack(content: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            unpacked = file.read(MOST_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise LeakgaugeError("it is a damaged or incomplete gzip file. Copy it again.") from None
    if len(unpacked) > MOST_UNPACKED_BYTES:
        raise LeakgaugeError(
            f"it unpacks to over {MOST_UNPACKED_BYTES >> 20} MB. If that is right, unpack it first."
        )
    return unpacked
