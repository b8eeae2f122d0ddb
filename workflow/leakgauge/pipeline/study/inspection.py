"""A dataset's shape at planning time. A real table is read once for each content and setting."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from leakgauge.core import ColumnShape, Shape
from leakgauge.methods.datasets import Dataset, RealDataset, SampledDataset
from leakgauge.pipeline.jobs.atomic import atomic_file
from leakgauge.pipeline.jobs.layout import CACHE, cache_folder


@dataclass(frozen=True)
class Inspection:
    key: str
    shape: Shape
    reading: dict[str, Any] | None = None
    """How a real table was read: a `Reading` as plain data."""

    def save(self) -> None:
        if self.reading is not None and not (CACHE / "shapes" / f"{self.key}.json").exists():
            with atomic_file(cache_folder("shapes") / f"{self.key}.json", private=True) as file:
                file.write(json.dumps(asdict(self)).encode())


def inspect(dataset: Dataset, key: str) -> Inspection:
    if isinstance(dataset, SampledDataset):
        return Inspection(key, dataset.shape())
    assert isinstance(dataset, RealDataset)
    path = CACHE / "shapes" / f"{key}.json"
    try:
        saved = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        if path.exists():
            path.unlink()
        data, reading = dataset.read()
        return Inspection(key, data.shape(), reading.settings())
    columns = tuple(ColumnShape(**column) for column in saved["shape"].pop("columns"))
    return Inspection(key, Shape(**saved["shape"], columns=columns), saved["reading"])
