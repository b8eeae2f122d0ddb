"""Random public columns, with a secret that is independent of them."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from leakgauge.core import Array, Binary, Data, PublicColumns, Shape, Stream
from leakgauge.methods.datasets.base import Dataset


class SampledDataset(Dataset):
    n: int = Field(ge=2, description="Records.")
    d: int = Field(ge=1, description="Public columns.")
    prevalence: float = Field(0.5, gt=0, le=1, description="The chance that a secret bit is 1.")

    binary: ClassVar[bool] = False
    centred: ClassVar[bool] = True
    """Whether the rows have mean zero, as Theorems 3.2 and 3.3 assume."""
    independent_coordinates: ClassVar[bool] = False
    """Whether the coordinates are independent with unit variance, as Theorem 3.3(c) assumes."""

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Array:
        """X, n × d."""

    def identity(self) -> Any:
        """Names its random streams. Every prevalence meets the same public columns."""
        return {key: value for key, value in self.settings().items() if key != "prevalence"}

    def shape(self) -> Shape:
        return Shape(self.n, self.d, self.binary)

    def sample(self, stream: Stream) -> Data:
        matrix = self.draw(stream.child("public").generator())
        secret = stream.child("secret").generator().random(self.n) < self.prevalence
        return Data(PublicColumns(matrix), Binary(self.prevalence), secret)


class GaussianRows(SampledDataset):
    """Independent standard normal entries."""

    kind: Literal["gaussian"] = "gaussian"
    independent_coordinates = True

    def draw(self, random: np.random.Generator) -> Array:
        return random.standard_normal((self.n, self.d))


class Rademacher(SampledDataset):
    """Independent entries of ±1."""

    kind: Literal["rademacher"] = "rademacher"
    independent_coordinates = True

    def draw(self, random: np.random.Generator) -> Array:
        return random.choice((-1.0, 1.0), (self.n, self.d))


class UniformRows(SampledDataset):
    """Independent entries, uniform on ±√3."""

    kind: Literal["uniform"] = "uniform"
    independent_coordinates = True

    def draw(self, random: np.random.Generator) -> Array:
        return random.uniform(-np.sqrt(3), np.sqrt(3), (self.n, self.d))


class Sphere(SampledDataset):
    """Rows uniform on the sphere of radius √d."""

    kind: Literal["sphere"] = "sphere"

    def draw(self, random: np.random.Generator) -> Array:
        return _on_sphere(random, self.n, self.d)


class Correlated(SampledDataset):
    """Normal rows with unit variance, and correlation `rho` between any two columns."""

    kind: Literal["correlated"] = "correlated"
    rho: float = Field(0.5, ge=0, le=1)

    def draw(self, random: np.random.Generator) -> Array:
        shared = random.standard_normal((self.n, 1))
        own = random.standard_normal((self.n, self.d))
        return np.sqrt(self.rho) * shared + np.sqrt(1 - self.rho) * own


class HalfZero(SampledDataset):
    """The kernel paper's counterexample: a row is 0, or on the sphere of radius 2√d."""

    kind: Literal["half_zero"] = "half_zero"

    def draw(self, random: np.random.Generator) -> Array:
        return 2 * _on_sphere(random, self.n, self.d) * (random.random((self.n, 1)) < 0.5)


class Mixture(SampledDataset):
    """Rows that are not identically distributed: normal, ±1 and uniform in turn."""

    kind: Literal["mixture"] = "mixture"
    independent_coordinates = True

    def draw(self, random: np.random.Generator) -> Array:
        matrix = np.empty((self.n, self.d))
        for first, kind in enumerate(("gaussian", "rademacher", "uniform")):
            law = SampledDataset.model_validate({"kind": kind, "n": self.n, "d": self.d})
            matrix[first::3] = law.draw(random)[first::3]
        return matrix


class Bernoulli(SampledDataset):
    """Independent fair entries of 0 or 1."""

    kind: Literal["bernoulli"] = "bernoulli"
    binary = True
    centred = False

    def draw(self, random: np.random.Generator) -> Array:
        return random.choice((0.0, 1.0), (self.n, self.d))


def _on_sphere(random: np.random.Generator, n: int, d: int) -> Array:
    rows = random.standard_normal((n, d))
    return rows * (np.sqrt(d) / np.linalg.norm(rows, axis=1, keepdims=True))
