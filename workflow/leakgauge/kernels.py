"""Kernel functions."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.arrays import Array
from leakgauge.errors import LeakgaugeError
from leakgauge.parts import Part

BLOCK = 256


class Kernel(Part):
    """A function κ(x, z) of two records' public columns."""

    @property
    def definite(self) -> bool:
        """Whether every matrix of this kernel is positive semidefinite."""
        return True

    def check(self, d: int) -> None:
        """Refuse settings that cannot work on d columns of about unit variance."""

    @abstractmethod
    def block(self, rows: Array, columns: Array) -> Array:
        """κ between two sets of records, in float64."""

    def matrix(self, points: Array, others: Array | None = None) -> Array:
        """K[i, j] = κ(points[i], others[j]) in float64, with no temporary of K's size."""
        others = points if others is None else others
        result = np.empty((len(points), len(others)))
        for start in range(0, len(points), BLOCK):
            with np.errstate(over="ignore"):
                block = self.block(points[start : start + BLOCK], others)
            if not np.isfinite(block).all():
                raise LeakgaugeError(f"kernel: the {self.kind} kernel overflows. Lower `p` or `a`.")
            result[start : start + BLOCK] = block
        return result


class Polynomial(Kernel):
    """κ(x, z) = (a⟨x, z⟩ + b)ᵖ."""

    kind: Literal["polynomial"] = "polynomial"
    a: float = 1.0
    b: float = 1.0
    p: int = Field(2, ge=1)

    @property
    def definite(self) -> bool:
        return self.a >= 0 and self.b >= 0

    def block(self, rows: Array, columns: Array) -> Array:
        return (self.a * (rows @ columns.T) + self.b) ** self.p


class Gaussian(Kernel):
    """κ(x, z) = exp(−a‖x − z‖²)."""

    kind: Literal["gaussian"] = "gaussian"
    a: float = Field(gt=0)

    def block(self, rows: Array, columns: Array) -> Array:
        centre = columns.mean(axis=0)
        rows, columns = rows - centre, columns - centre
        squared = (rows**2).sum(axis=1)[:, None] + (columns**2).sum(axis=1) - 2 * rows @ columns.T
        return np.exp(-self.a * np.maximum(squared, 0))


class Laplacian(Kernel):
    """κ(x, z) = exp(−a‖x − z‖₁)."""

    kind: Literal["laplacian"] = "laplacian"
    a: float = Field(gt=0)

    def block(self, rows: Array, columns: Array) -> Array:
        from scipy.spatial.distance import cdist

        return np.exp(-self.a * cdist(rows, columns, "cityblock"))
