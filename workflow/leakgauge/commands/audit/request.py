"""What a curator asks for, from the command line or from Python."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakgauge.core import LeakgaugeError


@dataclass(frozen=True)
class Request:
    table: Path
    options: dict[str, Any]
    """Those fields of `TableOptions` that were given."""
    release: dict[str, Any] | None = None
    released: Path | None = None
    noise: str | None = None
    scale: float | None = None
    epsilon: float | None = None
    fail_above: float | None = None
    max_exposed: int | None = None
    name: str | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and self.epsilon is not None:
            raise LeakgaugeError("--scale and --epsilon both set the noise. Remove one of them.")
        if self.noise == "none" and self.has_level:
            raise LeakgaugeError("--noise none takes no --scale or --epsilon. Remove one of them.")
        if self.released and self.noise not in (None, "none") and not self.has_level:
            raise LeakgaugeError("say how much noise the released file has: add --scale.")
        if self.cores is not None and self.cores < 1:
            raise LeakgaugeError("--cores must be 1 or more.")

    @property
    def has_level(self) -> bool:
        return self.scale is not None or self.epsilon is not None

    @property
    def study_name(self) -> str:
        stem = re.sub(r"\W+", "-", self.table.name.partition(".")[0])[:60]
        return self.name or f"audit-{stem}".rstrip("-")


def as_written(path: Path) -> str:
    """A path for a study file in this folder: relative if the file lies below it."""
    whole = path.expanduser().absolute()
    if not whole.is_relative_to(Path.cwd()):
        return str(whole)
    text = str(whole.relative_to(Path.cwd()))
    return f"./{text}" if text.startswith("~") else text
