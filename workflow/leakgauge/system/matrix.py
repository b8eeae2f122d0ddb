"""The matrix A of a system, with the factorisations that all draws and scales share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from leakgauge.arrays import Array
from leakgauge.system.svd import Svd, decompose

T = TypeVar("T")


class Matrix(ABC):
    """An m × n matrix. Every operand has one column for each trial."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._remembered: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build an attack's own factorisation once for this matrix."""
        if key not in self._remembered:
            self._remembered[key] = build()
        return self._remembered[key]

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """A x."""

    @abstractmethod
    def explicit(self) -> Any:
        """A as a NumPy array or a SciPy CSR array. Do not change it."""

    @abstractmethod
    def column_norms(self, order: int = 2) -> Array:
        """‖A eᵢ‖ for each record, in ℓ₁ or ℓ₂."""

    @cached_property
    def svd(self) -> Svd:
        return decompose(self.explicit())

    @property
    def rank(self) -> int:
        return len(self.svd.values)

    @property
    def well_conditioned(self) -> bool:
        """False where rounding error alone could change a bit."""
        return True

    def solve(self, b: Array) -> Array:
        """A⁺ b."""
        return self.svd.to_records(self.svd.from_rows(b) / self.svd.values[:, None])

    def weakest_direction(self) -> tuple[float, Array]:
        """The least nonzero singular value, and the unit vector of noise that A⁺ grows most."""
        if self.rank == 0:
            return 0.0, np.ones(self.shape[0])
        last = np.eye(self.rank, 1, k=1 - self.rank)
        return float(self.svd.values[-1]), self.svd.to_rows(last)[:, 0]

    def row_space(self, b: Array) -> tuple["Matrix", Array]:
        """The exact equations A y = b, restated with orthonormal rows."""
        basis = self.remember(
            "row space", lambda: ExplicitMatrix(self.svd.to_records(np.eye(self.rank)).T)
        )
        return basis, self.svd.from_rows(b) / self.svd.values[:, None]


class ExplicitMatrix(Matrix):
    """A matrix held as a NumPy array or a SciPy CSR array."""

    def __init__(self, entries: Any) -> None:
        super().__init__(entries.shape)
        self._entries = entries

    def apply(self, x: Array) -> Array:
        return self._entries @ x

    def explicit(self) -> Any:
        return self._entries

    def column_norms(self, order: int = 2) -> Array:
        return self.remember(
            ("norms", order), lambda: (abs(self._entries) ** order).sum(axis=0) ** (1 / order)
        )
