"""What every attack offers."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from leakgauge.core import Array, LinearSystem, Part, Size
from leakgauge.methods.datasets import Public


@dataclass(frozen=True)
class Estimate:
    scores: Array
    """n × T. The guess is 1 from 0.5 up, and a larger score means a likelier 1."""
    status: Array
    """T values of `Status`."""


class Attack(Part):
    """Rebuilds the secret from a system. A column's result never depends on the other columns."""

    gives_probabilities: ClassVar[bool] = False
    affine: ClassVar[bool] = False
    """Whether the scores are an affine function of b, so that two calls can serve every scale."""

    @abstractmethod
    def estimate(self, system: LinearSystem, public: Public) -> Estimate: ...

    @abstractmethod
    def memory(self, size: Size, draws: int) -> float:
        """Peak bytes for one call, beyond the matrix itself."""

    @abstractmethod
    def work(self, size: Size) -> tuple[float, float]:
        """Rough floating-point operations: once for a matrix, and for each trial."""


def factoring_cost(size: Size) -> tuple[float, float]:
    """The bytes and the operations of `decompose`."""
    direct = 0 if size.form == "sparse" else 3 * size.entries
    return 8.0 * (5 * size.rank**2 + direct), 10.0 * size.rank**3 + 2.0 * size.entries * size.rank
