"""A user's own table."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.datasets.base import RealDataset
from leakgauge.datasets.data import Column, Data, Public
from leakgauge.datasets.encoding import encode, is_constant
from leakgauge.errors import LeakgaugeError
from leakgauge.reading import ColumnReading, Reading, Source, TableOptions, canonical, find_name


class Table(RealDataset, TableOptions):
    """A table in a text file, an xlsx workbook or a Parquet file."""

    kind: Literal["table"] = "table"
    path: Path = Field(description="The file, relative to the study file.")

    def read(self) -> tuple[Data, Reading]:
        import pandas as pd

        for key in ("first_row", "sheet", "decimal", "encoding", "date_order", "rows", "sample"):
            if getattr(self, key) is not None or not self.header:
                raise LeakgaugeError("only a plain table with a header can be read, in full.")
        if not self.path.is_file():
            raise LeakgaugeError(f"there is no file {self.path}.")
        parquet = self.path.suffix == ".parquet"
        if parquet:
            whole = pd.read_parquet(self.path).reset_index(drop=True)
        else:
            whole = pd.read_csv(self.path, sep=self.separator, engine="python")
        names = list(whole.columns)
        secret_name = names[find_name(self.secret, names)]
        public, ignore, categorical = (
            {names[find_name(name, names)] for name in given}
            for given in (self.public, self.ignore, self.categorical)
        )
        frame = whole[whole[secret_name].notna()]
        labels = frame[secret_name].astype(str).map(canonical)
        if labels.nunique() < 2 or (labels.nunique() > 2 and not self.positive):
            raise LeakgaugeError(f"the secret {secret_name!r} needs two values, or `positive`.")
        positive = self.positive or ("1" if "1" in set(labels) else labels.value_counts().idxmin(),)
        secret = labels.isin([canonical(label) for label in positive]).to_numpy()
        if not 0 < secret.sum() < len(secret):
            raise LeakgaugeError("`positive` must match some rows, and not all.")
        columns, described = [], []
        for name in names:
            cells = frame[name]
            if name == secret_name or name in ignore or (public and name not in public):
                continue
            if name not in categorical and cells.dtype.kind in "iuf":
                column = Column(name, cells.to_numpy(float))
            else:
                text = [canonical(str(cell)) for cell in cells.astype(object).fillna("")]
                levels, codes = np.unique(text, return_inverse=True)
                column = Column(name, codes.astype(float), tuple(levels.tolist()))
            if not is_constant(column):
                columns.append(column)
                kind: Literal["category", "number"] = "category" if column.levels else "number"
                gaps = int(cells.isna().sum())
                described.append(ColumnReading(name=name, type=kind, role="public", missing=gaps))
        reading = Reading(
            source=Source(format="parquet") if parquet else Source(format="text", header_row=1),
            rows_in_file=len(whole),
            rows_used=len(frame),
            rows_without_secret=len(whole) - len(frame),
            secret=secret_name,
            positive=positive,
            ones=int(secret.sum()),
            zeros=int((~secret).sum()),
            columns=tuple(described),
        )
        known = Public(encode(columns, self.standardize), float(secret.mean()), tuple(columns))
        return Data(known, secret, frame.index.to_numpy() + (1 if parquet else 2)), reading
