"""A job's written orders. They are its snapshot of the study: no job reads the study file."""

import atexit
import gc
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leakgauge.core import LeakgaugeError
from leakgauge.pipeline.jobs.atomic import atomic_file
from leakgauge.pipeline.jobs.failures import one_line_errors
from leakgauge.pipeline.jobs.fingerprint import code_hash
from leakgauge.pipeline.jobs.layout import CACHE, cache_folder, shard_path


@dataclass
class Job:
    stage: str
    name: str
    """The hash of all that decides the result, and then the replicates, as in `<hash>.0-20`."""
    label: str
    settings: dict[str, Any]
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """The names of the shards that it reads, by stage."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 that each of the user's files had when the study was planned."""
    modules: list[str] = field(default_factory=list)
    """The modules that define its kinds."""
    code: str = ""
    """The hash that its code had when the study was planned."""
    threads: int = 1
    memory_mb: int = 1000
    seconds: float = 10.0
    disk_bytes: float = 0.0

    def __post_init__(self) -> None:
        self.code = self.code or self.current_code()

    def current_code(self) -> str:
        return code_hash(self.stage, frozenset(self.modules))

    @property
    def output(self) -> Path:
        return shard_path(self.stage, self.name)

    @property
    def replicates(self) -> range:
        return replicate_range(self.name)

    def paths(self, stage: str) -> list[Path]:
        return [shard_path(stage, name) for name in self.inputs.get(stage, [])]

    def save(self) -> None:
        path = cache_folder(self.stage) / f"{self.name}.json"
        text = json.dumps(vars(self)).encode()
        if not path.is_file() or path.read_bytes() != text:
            with atomic_file(path, private=True) as file:
                file.write(text)

    @classmethod
    def load(cls, stage: str, name: str) -> "Job":
        return cls(**json.loads((CACHE / stage / f"{name}.json").read_bytes()))

    def check_files(self) -> None:
        """Call after the work, so that no result is stored under another content's name."""
        for path, expected in self.files.items():
            if file_hash(Path(path)) != expected:
                raise LeakgaugeError(f"{path} changed while the study ran. Run the study again.")


def replicate_range(name: str) -> range:
    start, stop = name.partition(".")[2].split("-")
    return range(int(start), int(stop))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def current_job() -> Iterator[Job]:
    """The job named on the command line."""
    # Python's last garbage collection would take a tenth of a short job.
    atexit.register(gc.freeze)
    with one_line_errors():
        job = Job.load(*sys.argv[1:3])
    with one_line_errors(job.label):
        if job.code != job.current_code():
            raise LeakgaugeError("the code changed after the study was planned. Run it again.")
        yield job
