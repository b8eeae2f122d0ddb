"""The type of a secret column: all that may be known of it without knowing any record's value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leakgauge.core.arrays import Array
from leakgauge.core.matrices import Matrix
from leakgauge.core.scoring import Scorer


class Secret(ABC):
    """Encodes the records' values as the vector y in which releases are linear."""

    whole: ClassVar[bool]
    """Whether every entry of y is a whole number."""

    @property
    @abstractmethod
    def box(self) -> tuple[float, float]:
        """The least and the most that an entry of y can be."""

    @property
    @abstractmethod
    def majority(self) -> float:
        """The accuracy of the best guess that ignores the record."""

    @abstractmethod
    def encode(self, secret: Array) -> Array:
        """The records' values as y, a column of floats."""

    @abstractmethod
    def mean(self, records: int) -> Array:
        """The prior mean of y for this many records, as a column."""

    @abstractmethod
    def sensitivity(self, matrix: Matrix, order: int = 2) -> Array:
        """For each record, the furthest that changing its secret can move A y, in ℓ₁ or ℓ₂."""

    @abstractmethod
    def scorer(self, secret: Array) -> Scorer:
        """What judges an attack's scores against the records' true values."""


@dataclass(frozen=True)
class Binary(Secret):
    """Each record holds one bit."""

    prevalence: float
    """The nominal chance of a 1 in a sampled secret, or the share of ones in a real one."""

    whole = True

    @property
    def box(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def majority(self) -> float:
        return max(self.prevalence, 1 - self.prevalence)

    def encode(self, secret: Array) -> Array:
        return secret[:, None].astype(float)

    def mean(self, records: int) -> Array:
        return np.full((records, 1), float(self.prevalence))

    def sensitivity(self, matrix: Matrix, order: int = 2) -> Array:
        return matrix.column_norms(order)

    def scorer(self, secret: Array) -> Scorer:
        return Scorer(secret, self.prevalence)


def prevalence_of(secret_type: Secret) -> float:
    """The chance of a 1, for a method that works only on bits."""
    assert isinstance(secret_type, Binary)
    return float(secret_type.prevalence)
