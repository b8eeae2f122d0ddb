"""A study's own folder, with readable names. A stamp, written last, says that it is whole."""

import json
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from leakgauge.pipeline.jobs import shards
from leakgauge.pipeline.jobs.atomic import atomic_file, flush_to_disk
from leakgauge.pipeline.jobs.layout import PLANNED, RESULTS, STAMP_PREFIX
from leakgauge.pipeline.jobs.lock import take_lock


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
                with shards.reading(source) as archive:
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


def note_planned(study: str, uses: list[str]) -> None:
    """Keep `clean` from the shards of a study that has started and not yet finished."""
    (RESULTS / study).mkdir(parents=True, exist_ok=True)
    with atomic_file(RESULTS / study / PLANNED) as file:
        file.write(json.dumps({"uses": uses}).encode())


def shards_in_use() -> set[str]:
    records = [*RESULTS.glob(f"*/{STAMP_PREFIX}*"), *RESULTS.glob(f"*/{PLANNED}")]
    return {key for record in records for key in _read(record).get("uses", [])}


def _read(record: Path) -> dict:
    try:
        return json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
