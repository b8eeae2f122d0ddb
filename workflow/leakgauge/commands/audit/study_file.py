"""The audit's study file. A checksum in its first line shows whether somebody has edited it."""

import hashlib
from pathlib import Path
from typing import Any

from leakgauge.core import LeakgaugeError
from leakgauge.pipeline.jobs.atomic import atomic_file
from leakgauge.pipeline.study.snapshot import study_text

ADVICE = "# Edit it as you like, and run it with `leakgauge run`. An audit then leaves it alone.\n"


def write_study(study: dict[str, Any]) -> Path:
    path = Path(f"{study['name']}.yaml")
    if path.exists():
        first, _, rest = path.read_bytes().partition(b"\n")
        if first != _signature(rest):
            raise LeakgaugeError(
                f"{path} was edited, or was not written by an audit, so it is left as it is. Run it"
                " with `leakgauge run`, remove it, or choose another --name."
            )
    body = (ADVICE + study_text(study, share_parts=True)).encode()
    with atomic_file(path) as file:
        file.write(_signature(body) + b"\n" + body)
    return path


def _signature(body: bytes) -> bytes:
    return f"# Written by `leakgauge audit` ({hashlib.sha256(body).hexdigest()[:12]}).".encode()
