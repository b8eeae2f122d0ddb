"""A release that is a file. The experiment's noise is what its maker declares to have added."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from leakgauge.core import (
    Array,
    Label,
    LeakgaugeError,
    Output,
    PublicColumns,
    Secret,
    Stream,
)
from leakgauge.files.tables import Numbers
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.mechanism import Channel
from leakgauge.methods.releases.query import Query


class Released(Release):
    path: Path = Field(description="The file of numbers, relative to the study file.")
    simulate: bool = Field(
        False, description="Recompute what the file lists, and add the experiment's noise to that."
    )
    causes: ClassVar[str]
    """What to check when the file disagrees with the table."""

    @abstractmethod
    def load(self, public: PublicColumns, secret_type: Secret) -> tuple[Query, Output]:
        """The file's numbers, and the query that should give them. It never sees the secret."""

    def bind(self, public: PublicColumns, secret_type: Secret, stream: Stream) -> Query:
        return self.load(public, secret_type)[0]

    def channels(
        self, public: PublicColumns, secret_type: Secret, noise: Noise, stream: Stream
    ) -> list[Channel]:
        if self.simulate:
            return super().channels(public, secret_type, noise, stream)
        query, file = self.load(public, secret_type)
        return [Channel(query, noise, secret_type, file=file, causes=self.causes)]

    def check_noise(self, noise: Noise) -> None:
        super().check_noise(noise)
        if not self.simulate and noise.level()[1] == "auto":
            raise LeakgaugeError(
                "noise.scale: a released file has the one noise that was added to it. Give its"
                " `scale` or `epsilon`, or set `simulate: true` on the release to try others."
            )
        if not self.simulate and noise.tail_power is None:
            raise LeakgaugeError(
                f"noise.kind: a file cannot be checked under `{noise.kind}`. Declare another kind."
            )


def printed(path: Path, numbers: Numbers, rows: Array, names: Sequence[str] = ()) -> Output:
    """A file's real numbers, with the row and the name of each."""
    named = zip(names or [""] * len(rows), rows.tolist(), strict=True)
    labels = tuple(Label(name, path.name, row) for name, row in named)
    return Output(numbers.values[:, None], steps=numbers.steps, labels=labels)


def likely_steps(output: Output) -> Array | float:
    """Each number's step if all share one format, so that 0.5 beside 0.1234 means 0.5000.

    The format fixes either the decimals or the significant digits. Take the coarser reading.
    """
    if not output.labels:
        return output.steps
    sizes, steps = np.abs(output.values[:, 0]), np.asarray(output.steps)
    leading = np.floor(np.log10(np.where(sizes > 0, sizes, steps.min())))
    digits = (leading - np.round(np.log10(steps)))[sizes > 0].max(initial=0)
    return np.minimum(steps, np.maximum(steps.min(), 10.0 ** (leading - digits)))
