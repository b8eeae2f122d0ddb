"""The system A y ≈ b, and the law of its noise."""

from dataclasses import dataclass
from typing import Literal

from leakgauge.core.arrays import Array
from leakgauge.core.matrices import Matrix


@dataclass(frozen=True)
class NoiseLaw:
    """What an attacker knows of the noise. It holds no draw."""

    sd: float = 0.0
    """The standard deviation on each row. Releases scale their rows so that all share it."""
    flip: float = 0.0
    """The chance that each bit was flipped before the release was computed."""
    only_limits: bool = False
    """Whether `sd` only stands for the inequalities, and the published numbers have no noise."""

    @property
    def exact(self) -> bool:
        """Whether the secret satisfies the system with no error at all."""
        return self.flip == 0 and (self.sd == 0 or self.only_limits)


@dataclass(frozen=True)
class LinearSystem:
    """A y + noise = b for T separate releases of one secret. Each column is its own trial."""

    matrix: Matrix
    values: Array
    """b, m × T."""
    noise: NoiseLaw
    limits: tuple[Array, Array] | None = None
    """Finite lower and upper ends of A y, each m × T, where some rows are only inequalities.

    An ordinary row has both ends equal to its value. For an inequality, `values` holds the
    equation that says as much to an attack which knows only Gaussian noise.
    """

    @property
    def draws(self) -> int:
        return self.values.shape[1]


@dataclass(frozen=True)
class Size:
    """A system's size, known before any job, from which memory and time are estimated."""

    rows: int
    records: int
    entries: int
    """Stored numbers: m·n, or the nonzeros of a sparse matrix."""
    form: Literal["dense", "sparse", "inverse"] = "dense"
    per_draw: bool = False
    """Whether each draw has a matrix of its own."""

    @property
    def rank(self) -> int:
        """The largest rank that the matrix can have."""
        return min(self.rows, self.records)
