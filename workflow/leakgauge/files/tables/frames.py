"""Tables whose cells already have types: DataFrames and Parquet files."""

from __future__ import annotations

import io
from datetime import date, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from leakgauge.core import LeakgaugeError
from leakgauge.files.tables.cells import MOST_CELLS, Cells, TextColumn
from leakgauge.files.tables.labels import clean, clean_cell
from leakgauge.files.tables.layout import column_names
from leakgauge.files.tables.options import FileOptions
from leakgauge.files.tables.summary import Source

if TYPE_CHECKING:
    import pandas as pd


def cell_text(value: Any, stored: set[str]) -> str:
    """A typed value as text that reads back exactly. A number's text is added to `stored`."""
    if isinstance(value, str):
        return clean_cell(value)
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return clean(value.decode(errors="backslashreplace"))
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, int | float | Decimal | np.integer | np.floating):
        text = str(value).removesuffix(".0")
        stored.add(text)
        return text
    return clean(str(value))


def frame_cells(frame: pd.DataFrame, options: FileOptions, source: Source | None = None) -> Cells:
    """Rows are numbered from 1, whatever the index."""
    if frame.empty:
        raise LeakgaugeError("it is empty.")
    given = frame.columns if options.header else range(1, frame.shape[1] + 1)
    rows = np.arange(1, len(frame) + 1)
    columns = []
    for place, name in enumerate(column_names([clean(str(name)) for name in given])):
        series = frame.iloc[:, place]
        stored: set[str] = set()
        # `array` keeps a float32 as one, which prints as it was typed: 0.1, not 0.10000000149.
        values = series.array if str(series.dtype).lower() == "float32" else series.tolist()
        cells = [
            "" if missing else cell_text(value, stored)
            for value, missing in zip(values, series.isna().tolist(), strict=True)
        ]
        columns.append(TextColumn(name, cells, rows, frozenset(stored)))
    return Cells(tuple(columns), source or Source(format="dataframe"), options)


def read_parquet(content: bytes, options: FileOptions) -> Cells:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(content))
        if file.metadata.num_rows * file.metadata.num_columns > MOST_CELLS:
            raise LeakgaugeError(f"it has over {MOST_CELLS:,} cells. Save only the part to use.")
        column_names(file.schema_arrow.names)
        frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError):
        raise LeakgaugeError("it is a damaged Parquet file. Save it again.") from None
    return frame_cells(frame, options, Source(format="parquet"))
