"""A study's results: its Parquet tables, and its own folder with readable names.

A stamp, written last, says that the folder is whole, and lists the shards that it uses.
"""

import json
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from leakgauge.core import LeakgaugeError
from leakgauge.pipeline.jobs.cache import (
    CACHE,
    PARTIAL,
    PLANNED,
    RESULTS,
    STAMP_PREFIX,
    atomic_file,
    flush_to_disk,
    reading,
    take_lock,
)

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
        with reading(source) as archive:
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


def publish(stamp: Path, sources: Iterable[Path], study_text: str, uses: list[str]) -> None:
    """Unpack the shards. No old file is replaced until every new one is on the disk."""
    folder = stamp.parent
    with take_lock("publish", wait=True):
        stamps = list(folder.glob(f"{STAMP_PREFIX}*"))
        earlier = {name for old in stamps for name in _read(old).get("files", {})}
        # The stack renames in reverse order, so the stamp comes last.
        with ExitStack() as renames:

            def stage(path: Path) -> IO[bytes]:
                path.parent.mkdir(parents=True, exist_ok=True)
                return renames.enter_context(atomic_file(path))

            record, staged = stage(stamp), {"study.yaml": stage(folder / "study.yaml")}
            staged["study.yaml"].write(study_text.encode())
            for source in sources:
                with reading(source) as archive:
                    for name in archive.namelist():
                        staged[name] = stage(folder / name)
                        shutil.copyfileobj(archive.open(name), staged[name])
            sizes = {name: file.tell() for name, file in staged.items()}
            record.write(json.dumps({"files": sizes, "uses": uses}).encode())
            for file in (record, *staged.values()):
                flush_to_disk(file)
            for old in stamps:
                old.unlink()
        for name in earlier - sizes.keys():
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        (folder / PLANNED).unlink(missing_ok=True)


def published_files(stamp: Path) -> list[Path]:
    """The stamp's files, or none if any of them is missing or has changed in size."""
    sizes = {stamp.parent / name: size for name, size in _read(stamp).get("files", {}).items()}
    whole = all(path.is_file() and path.stat().st_size == size for path, size in sizes.items())
    return list(sizes) if whole else []


def note_planned(study: str, uses: list[str], failure: str = "") -> None:
    """Mark a study as started and not finished, which also keeps `clean` from its shards."""
    (RESULTS / study).mkdir(parents=True, exist_ok=True)
    with atomic_file(RESULTS / study / PLANNED) as file:
        file.write(json.dumps({"uses": uses, "failure": failure}).encode())


def failure_of(study: str) -> str:
    """What the failed job of the study's last run said, if one did."""
    return _read(RESULTS / study / PLANNED).get("failure", "")


def is_published(study: str) -> bool:
    return any(map(published_files, (RESULTS / study).glob(f"{STAMP_PREFIX}*")))


def shards_in_use() -> set[str]:
    records = [*RESULTS.glob(f"*/{STAMP_PREFIX}*"), *RESULTS.glob(f"*/{PLANNED}")]
    return {key for record in records for key in _read(record).get("uses", [])}


def _read(record: Path) -> dict:
    try:
        return json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def clean() -> tuple[int, int]:
    """Returns how many shards went, and how many bytes were freed in all."""
    if not CACHE.is_dir():
        return 0, 0
    with take_lock():
        used = shards_in_use()
        cached = [p for p in CACHE.rglob("*") if p.is_file() and p.parent.name != "locks"]
        unused = {path for path in cached if path.name.partition(".")[0] not in used}
        unused |= set(RESULTS.rglob(f".*{PARTIAL}"))
        freed = sum(path.stat().st_size for path in unused)
        for path in unused:
            path.unlink()
    return sum(path.suffix == ".zip" for path in unused), freed
