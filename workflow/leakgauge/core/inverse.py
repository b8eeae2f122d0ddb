"""A = M⁻¹ for a positive definite M, as in kernel ridge regression, in the memory of M alone."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from leakgauge.core.arrays import Array
from leakgauge.core.matrices import EPSILON, ExplicitMatrix, Matrix, Svd, safe_threads

BLOCK = 512
# A bit flips at an error of 0.5. The margin covers secrets that fare worse than the probes.
PROBE_ERROR = 0.02


class InverseMatrix(Matrix):
    """Takes over `inverse`: M stays above the diagonal, and its Cholesky factor goes below."""

    def __init__(self, inverse: Array) -> None:
        super().__init__(inverse.shape)
        # M is symmetric, so its transpose is the Fortran-ordered array that LAPACK works in.
        self._store = np.asfortranarray(inverse.T)
        self._diagonal = inverse.diagonal().copy()
        self._factored = factor_in_place(self._store)

    def apply(self, x: Array) -> Array:
        from scipy.linalg.lapack import dpotrs

        return dpotrs(self._store, x, lower=1)[0]

    def solve(self, b: Array) -> Array:
        """M b, which is the kernel paper's Algorithm 1 before rounding."""
        from scipy.linalg.blas import dsymm, dsymv

        factor_diagonal = self._store.diagonal().copy()
        np.fill_diagonal(self._store, self._diagonal)
        if b.shape[1] == 1:
            product = dsymv(1.0, self._store, b[:, 0])[:, None]
        else:
            product = dsymm(1.0, self._store, b)
        np.fill_diagonal(self._store, factor_diagonal)
        return product

    def explicit(self) -> Array:
        from scipy.linalg.lapack import dpotri

        def invert() -> Array:
            lower = dpotri(self._store, lower=1)[0]
            _mirror(lower.T)
            return lower.T

        return self.remember("explicit", invert)

    def enclose(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Ends of every y with lower ≤ A y ≤ upper, each n × T, by interval arithmetic.

        They allow for the backward error of a Cholesky solve, a few n·ε·√(Mᵢᵢ Mⱼⱼ) in each entry.
        """
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        reach, root = self._diagonal[:, None] * radius, np.sqrt(self._diagonal)[:, None]
        for span in _spans(self.rank):
            strip = np.abs(np.triu(self._store[span, span.start :], 1))
            reach[span] += strip @ radius[span.start :]
            reach[span.start :] += strip.T @ radius[span]
        reach += 4 * (self.rank + 4) * EPSILON * root * (root.T @ (np.abs(middle) + radius))
        centre = self.solve(middle)
        return centre - reach, centre + reach

    def explicit_error(self) -> float:
        norm = np.abs(self.explicit()).sum(axis=1).max()
        return float(8 * (self.rank + 4) * EPSILON * self._diagonal.sum() * norm**2)

    def column_norms(self, order: int = 2) -> Array:
        return self._norms[order]

    @cached_property
    def svd(self) -> Svd:
        """From M's own eigenvectors, so that the condition number is never squared."""
        values, vectors = np.linalg.eigh(self._upper(), UPLO="U")
        values = np.maximum(values, EPSILON * values[-1])
        return Svd(None, 1 / values, vectors, vectors)

    def singular_values(self) -> Array:
        values = np.linalg.eigvalsh(self._upper(), UPLO="U")
        return 1 / np.maximum(values, EPSILON * values[-1])

    @property
    def rank(self) -> int:
        return self.shape[0]

    @cached_property
    def well_conditioned(self) -> bool:
        if not self._factored:
            return False
        probes = np.random.default_rng(0).integers(0, 2, (self.rank, 4)).astype(float)
        probes[:, 0] = 1
        return bool(np.abs(self.solve(self.apply(probes)) - probes).max() < PROBE_ERROR)

    def weakest_direction(self) -> tuple[float, Array]:
        return self.remember("weakest", self._top_eigenpair)

    def row_space(self, b: Array) -> tuple[Matrix, Array]:
        from scipy.sparse import eye_array

        basis = self.remember("row space", lambda: _Identity(eye_array(self.rank, format="csr")))
        return basis, self.solve(b)

    def _upper(self) -> Array:
        """A copy of M's upper triangle."""
        upper = np.triu(self._store, 1)
        np.fill_diagonal(upper, self._diagonal)
        return upper

    def _top_eigenpair(self) -> tuple[float, Array]:
        from scipy.sparse.linalg import LinearOperator, eigsh

        if self.rank <= BLOCK:
            values, vectors = np.linalg.eigh(self.solve(np.eye(self.rank)))
        else:
            product = LinearOperator(
                self.shape, lambda x: self.solve(x.reshape(-1, 1)), dtype=float
            )
            start = np.random.default_rng(0).standard_normal(self.rank)
            values, vectors = eigsh(product, k=1, which="LA", v0=start, tol=1e-9)
        return float(1 / values[-1]), vectors[:, -1]

    @cached_property
    def _norms(self) -> dict[int, Array]:
        """Invert in place, read the norms, and factor again: a second matrix may not fit."""
        from scipy.linalg.lapack import dpotri

        dpotri(self._store, lower=1, overwrite_c=1)
        sums = {1: np.zeros(self.rank), 2: np.zeros(self.rank)}
        for span in _spans(self.rank):
            strip = np.abs(np.tril(self._store[span.start :, span]))
            for order, total in sums.items():
                powers = strip**order
                total[span] += powers.sum(axis=0) - powers.diagonal()
                total[span.start :] += powers.sum(axis=1)
        _mirror(self._store)
        np.fill_diagonal(self._store, self._diagonal)
        factor_in_place(self._store)
        return {1: sums[1], 2: np.sqrt(sums[2])}


class _Identity(ExplicitMatrix):
    """The identity, which needs no factorisation."""

    @property
    def rank(self) -> int:
        return self.shape[0]

    def solve(self, b: Array) -> Array:
        return b


def factor_in_place(store: Array) -> bool:
    """Put the Cholesky factor in the lower triangle. False if the matrix is not definite."""
    from scipy.linalg.lapack import dpotrf

    with safe_threads(len(store)):
        return dpotrf(store, lower=1, overwrite_a=1, clean=0)[1] == 0


def _spans(size: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK))


def _mirror(square: Array) -> None:
    """Copy the upper triangle onto the lower one, in place."""
    for span in _spans(len(square)):
        corner = square[span, span]
        square[span, span] = np.triu(corner) + np.triu(corner, 1).T
        square[span.stop :, span] = square[span, span.stop :].T
