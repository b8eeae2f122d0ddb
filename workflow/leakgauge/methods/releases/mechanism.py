"""A query together with its noise: the whole path from the secret to the attacker's system."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from leakgauge.core import Array, LinearSystem, Matrix, NoiseLaw, Stream
from leakgauge.methods.bounds.privacy import Guarantee
from leakgauge.methods.noise import GaussianNoise, Noise
from leakgauge.methods.releases.query import Answers, Query

PROBES = 16
# At 6 times a typical column's norm μ is 1/6, and the ceiling is 0.53.
DROWNED = 6.0
# A nonlinear estimate can move more than its slope at zero suggests, or less.
NONLINEAR_REACH = 3.0
WIDEST_RANGE = 1e12


class Mechanism(ABC):
    random: bool
    """False if every draw is the same."""
    affine = False
    """Whether the system's values are affine in the scale, with one matrix for all scales."""

    @property
    def per_draw(self) -> bool:
        return any(part.query.per_draw for part, _ in self.parts())

    @abstractmethod
    def parts(self) -> list[tuple[NoisyQuery, float]]:
        """Each published query, and the factor on its noise scale."""

    @abstractmethod
    def draw(self, stream: Stream, count: int) -> Any:
        """The randomness of `count` trials, for use at any scale."""

    @abstractmethod
    def publish(self, secret: Array, draws: Any, scale: float) -> Answers: ...

    @abstractmethod
    def read(self, values: Array, scale: float) -> LinearSystem:
        """The attacker's view: m × T values, or one draw at a time if `per_draw`."""

    @abstractmethod
    def scale_range(self) -> tuple[float, float]:
        """From a scale that least squares survives whole to one that hides every record."""

    @abstractmethod
    def guarantee(self) -> Guarantee | None: ...

    @abstractmethod
    def mu(self, scale: float) -> Array | None:
        """How far each record moves the release, in noise SDs. It ignores the secret."""


class NoisyQuery(Mechanism):
    def __init__(self, query: Query, noise: Noise) -> None:
        self.query, self.noise = query, noise
        self.random = noise.random
        self.affine = query.linear and noise.additive
        self._exact: tuple[Array, Answers] | None = None

    def parts(self) -> list[tuple[NoisyQuery, float]]:
        return [(self, 1.0)]

    def exact(self, secret: Array) -> Answers:
        """The release without noise. It is fitted once for all scales."""
        if self._exact is None or self._exact[0] is not secret:
            self._exact = secret, self.query.answer(secret[:, None].astype(float))
        return self._exact[1]

    def draw(self, stream: Stream, count: int) -> Array:
        matrix = self.query.matrix
        shape = (count, matrix.shape[1 if self.noise.on_secret else 0])
        return self.noise.draw(stream.generator(), shape, matrix).T

    def publish(self, secret: Array, draws: Array, scale: float) -> Answers:
        if self.noise.on_secret:
            return self.query.answer(self.noise.corrupt(secret[:, None] * 1.0, draws, scale))
        exact = self.exact(secret)
        values = self.noise.corrupt(exact.values, draws, scale)
        return Answers(values, exact.status.repeat(values.shape[1]))

    def read(self, values: Array, scale: float) -> LinearSystem:
        if not self.noise.on_secret:
            return self.query.read(values, self.noise.sd(scale, self.query.counts))
        exact = self.query.read(values, 0.0)
        if self.noise.guarantee == "flip":
            return replace(exact, noise=NoiseLaw(exact.noise.sd, flip=scale))
        # Orthonormal rows turn white noise on the secret into white noise on the rows.
        return LinearSystem(*exact.matrix.row_space(exact.values), NoiseLaw(scale))

    def scale_range(self) -> tuple[float, float]:
        if self.noise.on_secret:
            return (0.005, 0.5) if self.noise.guarantee == "flip" else (0.1, DROWNED)
        probe = self.noise if self.noise.additive else GaussianNoise()
        low, high = self.query.sd_range or falling_range(self.query.matrix, probe)
        if self.query.per_draw:
            low, high = low / NONLINEAR_REACH, high * NONLINEAR_REACH
        return low / self.noise.unit_sd, high / self.noise.unit_sd

    def guarantee(self) -> Guarantee | None:
        family = self.noise.guarantee
        if family == "flip":
            return Guarantee(flips=True)
        if family is None or not (self.query.linear or self.noise.on_secret):
            return None
        if family == "laplace":
            return Guarantee(laplace=self.query.matrix.column_norms(1))
        return Guarantee(mu=self.mu(1.0))

    def mu(self, scale: float) -> Array | None:
        sd = self.noise.sd(scale)
        if sd == 0 or self.noise.guarantee == "flip":
            return None
        if self.noise.on_secret:
            return np.full(self.query.matrix.shape[1], 1 / sd)
        return self.query.matrix.column_norms() / sd


def falling_range(matrix: Matrix, noise: Noise) -> tuple[float, float]:
    """`scale_range` as SDs of additive noise, from the matrix and probes with a fixed seed."""
    typical = math.sqrt(np.mean(matrix.column_norms() ** 2))
    if typical == 0:
        return 0.1, 10.0
    probes = noise.draw(np.random.default_rng(0), (PROBES, matrix.shape[0]), matrix).T
    # With few rows, a secret that follows the public columns moves each one n/m times as far.
    high = typical * max(DROWNED, matrix.shape[1] / matrix.shape[0])
    low = 0.45 * noise.unit_sd / max(np.abs(matrix.solve(probes)).max(), 1e-300)
    return float(np.clip(low, high / WIDEST_RANGE, high / 10)), high
