"""A release tied to one table's public columns: how to compute it, and how to read it."""

from dataclasses import dataclass

import numpy as np

from leakgauge.core import Array, LinearSystem, Matrix, NoiseLaw, Status
from leakgauge.methods.datasets import Public


@dataclass(frozen=True)
class Answers:
    values: Array
    """m × T published numbers, with NaN for a suppressed one."""
    status: Array
    """T values of `Status`."""


class Query:
    """The statistic A y + offset. A release that is not linear overrides `answer` and `read`."""

    linear = True
    """Whether `matrix` is exact. If not, it is the statistic's slope at a neutral secret."""
    per_draw = False
    """Whether the matrix of its system depends on the noisy values."""
    sd_range: tuple[float, float] | None = None
    """The noise over which accuracy falls, where `matrix` does not tell."""

    def __init__(
        self, matrix: Matrix, offset: Array | None = None, *, counts: bool = False
    ) -> None:
        self.matrix = matrix
        self.offset = np.zeros((matrix.shape[0], 1)) if offset is None else offset[:, None]
        self.counts = counts

    def answer(self, secrets: Array) -> Answers:
        """The exact statistic for each column of `secrets`, n × T."""
        status = Status.OK if self.matrix.well_conditioned else Status.ILL_CONDITIONED
        values = self.matrix.apply(secrets) + self.offset
        return Answers(values, np.full(secrets.shape[1], status))

    def read(self, values: Array, sd: float) -> LinearSystem:
        """The attacker's view of noisy copies: m × T, or one at a time if `per_draw`."""
        return LinearSystem(self.matrix, values - self.offset, NoiseLaw(sd))

    def predict(self, values: Array, others: Public) -> Array | None:
        """A published model's 0/1 guesses for other records, shaped (…, records, T)."""
        return None
