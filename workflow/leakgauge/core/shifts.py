"""(K + λI)⁻¹ for several λ, with the work that does not depend on λ done once."""

import math
from functools import cached_property

import numpy as np

from leakgauge.core.arrays import Array
from leakgauge.core.inverse import InverseMatrix, factor_in_place
from leakgauge.core.matrices import EPSILON, Matrix, Svd

# Up to this condition number, a reduction of K gives the inverse's norms to about eight digits.
MILD = 1e8
# A Cholesky factor costs about n/15 products with a vector. Fewer steps than this never suffice.
RECORDS_PER_STEP, FEWEST_STEPS = 25, 25


class Symmetric:
    """A symmetric K, and its reduction K = Q T Qᵀ to a tridiagonal T, which suits every shift."""

    def __init__(self, entries: Array, semidefinite: bool = False) -> None:
        """`semidefinite` vouches that K is so but for rounding, which spares testing it."""
        self.entries = entries
        self.size = float(np.abs(entries.diagonal()).sum())
        """No less than ‖K‖, if K is semidefinite."""
        self.floor = -1e-11 * self.size if semidefinite else -math.inf
        """No eigenvalue is below this, as far as is known yet."""

    @cached_property
    def eigenvalues(self) -> Array:
        from scipy.linalg.lapack import dsterf

        values = dsterf(*self._reduction[1:3])[0]
        self.floor, self.size = values[0], np.abs(values).max()
        return values

    @cached_property
    def eigenpairs(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.entries)

    @cached_property
    def basis(self) -> Array:
        """Qᵀ, in Fortran order."""
        from scipy.linalg.lapack import dorgqr

        reflectors, _, _, scales = self._reduction
        n = len(reflectors)
        basis = np.zeros((n, n))
        basis[0, 0] = 1
        basis[1:, 1:] = dorgqr(reflectors[1:, :-1], scales, lwork=128 * n)[0]
        return basis.T

    def reduced_solve(self, shift: float, b: Array) -> Array:
        """(T + shift·I)⁻¹ b."""
        from scipy.linalg.lapack import dptsv

        return dptsv(self._reduction[1] + shift, self._reduction[2], b)[2]

    @cached_property
    def _reduction(self) -> tuple[Array, ...]:
        """Householder's reflectors, T's diagonal and its neighbour, and the reflectors' scales."""
        from scipy.linalg.lapack import dsytrd

        return dsytrd(self.entries.T, lower=1, lwork=64 * len(self.entries))[:4]


class ShiftedInverse(InverseMatrix):
    """M = K + shift·I. It has a Cholesky factor of its own only once it needs one."""

    def __init__(self, shared: Symmetric, shift: float) -> None:
        Matrix.__init__(self, shared.entries.shape)
        self._shared, self._shift = shared, shift
        self._diagonal = shared.entries.diagonal() + shift

    def apply(self, x: Array) -> Array:
        if x.shape[1] > 1 or "_store" in vars(self) or not self._mild:
            return super().apply(x)
        if "basis" in vars(self._shared):
            # A step of refinement makes the error as small, entry by entry, as a Cholesky solve's.
            found = self._by_reduction(x)
            return found + self._by_reduction(x - self.solve(found))
        iterated = self._by_gradients(x[:, 0])
        return super().apply(x) if iterated is None else iterated[:, None]

    def solve(self, b: Array) -> Array:
        return self._shared.entries @ b + self._shift * b

    def column_norms(self, order: int = 2) -> Array:
        if order == 1 or "_norms" in vars(self) or self._shift * MILD < self._shared.size:
            return super().column_norms(order)
        return self.remember("lengths", self._lengths)

    @cached_property
    def svd(self) -> Svd:
        values, vectors = self._shared.eigenpairs
        return Svd(None, self._inverted(values), vectors, vectors)

    def singular_values(self) -> Array:
        return self._inverted(self._shared.eigenvalues)

    @cached_property
    def well_conditioned(self) -> bool:
        if self._mild:
            return True
        if sound := super().well_conditioned:
            self._shared.floor = max(self._shared.floor, -self._shift)
        return sound

    @property
    def _mild(self) -> bool:
        return (self._shared.floor + self._shift) * MILD > self._shared.size + self._shift

    @cached_property
    def _store(self) -> Array:  # type: ignore[override]
        store = self._shared.entries.copy().T
        np.fill_diagonal(store, self._diagonal)
        self._definite = factor_in_place(store)
        return store

    @property
    def _factored(self) -> bool:  # type: ignore[override]
        return self._store is not None and self._definite

    def _by_reduction(self, x: Array) -> Array:
        basis = self._shared.basis
        return basis.T @ self._shared.reduced_solve(self._shift, basis @ x)

    def _by_gradients(self, x: Array) -> Array | None:
        """Conjugate gradients, if they soon leave as small a residual as a Cholesky solve does."""
        from scipy.linalg.blas import dsymv

        steps, roots = self.rank // RECORDS_PER_STEP, np.sqrt(self._diagonal)
        found, rest, direction = np.zeros(self.rank), x.astype(float), x.astype(float)
        for _ in range(steps if steps >= FEWEST_STEPS and x.any() else 0):
            image = dsymv(1.0, self._shared.entries.T, direction, self._shift, direction)
            square = rest @ rest
            found += (length := square / (direction @ image)) * direction
            rest -= length * image
            allowed = EPSILON * roots * (roots @ np.abs(found))
            if (np.abs(rest) <= 4 * allowed).all():
                return found if (np.abs(x - self.solve(found)) <= 16 * allowed).all() else None
            direction = rest + rest @ rest / square * direction
        return None

    def _inverted(self, eigenvalues: Array) -> Array:
        values = eigenvalues + self._shift
        return 1 / np.maximum(values, EPSILON * values[-1])

    def _lengths(self) -> Array:
        """‖M⁻¹eᵢ‖ = ‖(T + shift·I)⁻¹ Qᵀeᵢ‖, which takes O(n²) once Q is known."""
        if not (self._shared.eigenvalues.size and self._mild):
            return super().column_norms(2)
        columns = self._shared.reduced_solve(self._shift, self._shared.basis)
        return np.sqrt(np.einsum("ij,ij->j", columns, columns))
