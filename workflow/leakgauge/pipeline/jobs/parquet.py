"""The result tables on disk: Parquet files that carry their format version and provenance."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakgauge.core import LeakgaugeError
from leakgauge.pipeline.jobs import shards

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

FORMAT_VERSION = 1
SMALL_TABLES = ("spectra", "summary", "thresholds", "exponents", "records")


@contextmanager
def table_writer(
    archive: zipfile.ZipFile, name: str, schema: "pa.Schema", provenance: Mapping[str, Any]
) -> Iterator["pq.ParquetWriter"]:
    import pyarrow.parquet as pq

    facts = {"format_version": FORMAT_VERSION, **provenance}
    metadata = {k: v if isinstance(v, str) else json.dumps(v) for k, v in facts.items()}
    with (
        archive.open(f"tables/{name}.parquet", "w", force_zip64=True) as member,
        pq.ParquetWriter(
            member, schema.with_metadata(metadata), compression="zstd", write_page_checksum=True
        ) as writer,
    ):
        yield writer


@dataclass(frozen=True)
class Results:
    """A study's tables, but for `trials`, which may be too large to hold."""

    spectra: "pd.DataFrame"
    summary: "pd.DataFrame"
    thresholds: "pd.DataFrame"
    exponents: "pd.DataFrame"
    records: "pd.DataFrame"
    provenance: dict[str, Any]

    @classmethod
    def load(cls, source: Path) -> "Results":
        """Read a study's published folder, or the shard of its tables."""
        if source.is_dir():
            return cls._read(source)
        with shards.reading(source) as archive:
            return cls._read(zipfile.Path(archive))

    @classmethod
    def _read(cls, folder: Path | zipfile.Path) -> "Results":
        import pyarrow as pa
        import pyarrow.parquet as pq

        tables = {
            name: pq.ParquetFile(
                pa.py_buffer((folder / f"tables/{name}.parquet").read_bytes())
            ).read()
            for name in SMALL_TABLES
        }
        stored = {k.decode(): v.decode() for k, v in tables["summary"].schema.metadata.items()}
        provenance = {k: v if k == "code_version" else json.loads(v) for k, v in stored.items()}
        if provenance["format_version"] > FORMAT_VERSION:
            raise LeakgaugeError(f"a newer leakgauge wrote {folder}. Upgrade to read it.")
        frames = {name: table.to_pandas() for name, table in tables.items()}
        return cls(**frames, provenance=provenance)
