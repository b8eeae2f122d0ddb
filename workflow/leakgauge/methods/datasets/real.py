"""Real tables: a user's own, and the bundled breast cancer table."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from leakgauge.core import Binary, Column, Data, LeakgaugeError, PublicColumns
from leakgauge.files.tables import (
    ColumnReading,
    Reading,
    Source,
    TableOptions,
    about,
    frame_cells,
    read_cells,
)
from leakgauge.files.tables.files import refuse_options
from leakgauge.methods.datasets.base import RealDataset
from leakgauge.methods.datasets.encoding import encode
from leakgauge.methods.datasets.records import build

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


class BreastCancer(RealDataset):
    """scikit-learn's copy: 569 tumours and 30 measurements. The secret is "malignant"."""

    kind: Literal["breast_cancer"] = "breast_cancer"

    def read(self) -> tuple[Data, Reading]:
        from sklearn.datasets import load_breast_cancer

        table = load_breast_cancer()
        secret = table.target_names[table.target] == "malignant"
        columns = tuple(
            Column(str(name), values.copy())
            for name, values in zip(table.feature_names, table.data.T, strict=True)
        )
        n, ones = len(secret), int(secret.sum())
        reading = Reading(
            source=Source(format="bundled"),
            rows_in_file=n,
            rows_used=n,
            secret="diagnosis",
            positive=("malignant",),
            ones=ones,
            zeros=n - ones,
            columns=(
                *(
                    ColumnReading(name=c.name, type="number", role="public", missing=0)
                    for c in columns
                ),
                ColumnReading(name="diagnosis", type="category", role="secret", missing=0),
            ),
        )
        return Data(
            PublicColumns(encode(columns), columns), Binary(ones / n), secret, np.arange(1, n + 1)
        ), reading
