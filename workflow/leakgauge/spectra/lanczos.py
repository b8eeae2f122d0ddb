"""Block Lanczos for both ends of a symmetric matrix's spectrum. The caller does the products."""

from dataclasses import dataclass

import numpy as np

from leakgauge.arrays import Array


@dataclass(frozen=True)
class RitzValue:
    """An approximate eigenvalue at one end of the spectrum."""

    value: float
    error: float
    """How far an eigenvalue can lie from it, judged by its residual."""
    weights: Array
    """Its vector, in the current basis."""


def capacity(width: int) -> int:
    """The most vectors that a basis holds before it restarts."""
    return 48 + 12 * width


class Lanczos:
    """Multiply each row of `block` by the matrix, give the result to `step`, and read `ends`."""

    def __init__(self, n: int, width: int) -> None:
        # A fixed seed: the start is part of the method, and no result depends on it beyond `error`.
        self._random = np.random.default_rng(0)
        self._basis = np.empty((capacity(width), n))
        self._projected = np.zeros((capacity(width), capacity(width)))
        self._size = 0
        self._unit = 0.0
        # A positive start cannot miss the top eigenvector of a matrix with no negative entry.
        self.block = _orthonormal(self._random.uniform(0.25, 1.75, (width, n)))
        self.ends: list[RitzValue] = []

    def step(self, image: Array) -> None:
        width = len(image)
        # Work near 1, where squares can neither overflow nor underflow.
        self._unit = self._unit or float(np.abs(image).max()) or 1.0
        if self._size + width > len(self._basis):
            self._restart()
        new = slice(self._size, self._size + width)
        self._size = new.stop
        self._basis[new] = self.block
        basis = self._basis[: new.stop]

        image = image / self._unit
        overlaps = image @ basis.T
        self._projected[new, : new.stop] = overlaps
        self._remainder = image - overlaps @ basis
        self._values, self._vectors = np.linalg.eigh(self._projected[: new.stop, : new.stop])
        self.ends = [self._end(0, 1), self._end(-1, -2)]

        # A trace of noise supplies new directions where a matrix of low rank has run out of them.
        block = self._remainder + 1e-15 * (self._random.random(image.shape) - 0.5)
        for _ in range(2):
            block = _orthonormal(block - (block @ basis.T) @ basis)
        self.block = block

    def vector_and_image(self, end: RitzValue) -> tuple[Array, Array]:
        """A Ritz vector, and its product with the matrix as the steps so far have computed it."""
        vector = end.weights @ self._basis[: self._size]
        residual = end.weights[-len(self.block) :] @ self._remainder
        return vector, end.value * vector + self._unit * residual

    def _end(self, outer: int, inner: int) -> RitzValue:
        error = self._residual(outer)
        # The error is at most residual² / gap. Only a block can be trusted to see the gap: one
        # vector takes two close eigenvalues for a single one.
        if 1 < len(self.block) < self._size:
            gap = abs(self._values[outer] - self._values[inner]) - self._residual(inner)
            if gap > error:
                error *= error / gap
        value = float(self._values[outer])
        return RitzValue(self._unit * value, self._unit * error, self._vectors[:, outer])

    def _residual(self, index: int) -> float:
        return float(np.linalg.norm(self._vectors[-len(self.block) :, index] @ self._remainder))

    def _restart(self) -> None:
        """Shrink the basis to the Ritz vectors near both ends."""
        each = self._size // 6
        keep = np.r_[:each, -each:0]
        self._basis[: len(keep)] = self._vectors[:, keep].T @ self._basis[: self._size]
        self._projected[: len(keep), : len(keep)] = np.diag(self._values[keep])
        self._size = len(keep)


def _orthonormal(rows: Array) -> Array:
    return rows / np.linalg.norm(rows) if len(rows) == 1 else np.linalg.qr(rows.T)[0].T
