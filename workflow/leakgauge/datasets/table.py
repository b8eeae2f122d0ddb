"""A user's own table."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, ValidationError

from leakgauge.datasets.base import RealDataset
from leakgauge.datasets.data import Data
from leakgauge.datasets.records import build
from leakgauge.errors import LeakgaugeError
from leakgauge.reading import Reading, TableOptions, about, frame_cells, read_cells
from leakgauge.reading.files import refuse_options

if TYPE_CHECKING:
    import pandas as pd


class Table(RealDataset, TableOptions):
    """A table in a text file, an xlsx workbook or a Parquet file."""

    kind: Literal["table"] = "table"
    path: Path = Field(description="The file, relative to the study file.")

    def read(self) -> tuple[Data, Reading]:
        table = read_cells(self.path, self)
        with about(self.path.name):
            return build(table, self)


def read_frame(frame: pd.DataFrame, **options: Any) -> tuple[Data, Reading]:
    """A DataFrame as a dataset, with the options of `Table`. Its rows are numbered from 1."""
    try:
        given = TableOptions(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        raise LeakgaugeError(f"`{problem['loc'][0]}`: {problem['msg']}") from None
    with about("the DataFrame"):
        refuse_options(given, "a DataFrame", "sheet", "separator", "encoding", "first_row")
        return build(frame_cells(frame, given), given)
