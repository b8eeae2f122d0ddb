"""The Wisconsin diagnostic breast cancer table (Wolberg, Mangasarian, Street and Street)."""

from typing import Literal

import numpy as np

from leakgauge.datasets.base import RealDataset
from leakgauge.datasets.data import Column, Data, Public
from leakgauge.datasets.encoding import encode
from leakgauge.reading import ColumnReading, Reading, Source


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
            Public(encode(columns), ones / n, columns), secret, np.arange(1, n + 1)
        ), reading
