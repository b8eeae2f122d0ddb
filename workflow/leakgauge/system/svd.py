"""The thin singular value decomposition of a dense or sparse matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.arrays import Array

EPSILON = float(np.finfo(float).eps)
# A Gram matrix squares the condition number. Below this eigenvalue ratio it has lost too much.
GRAM_RATIO = 1e-8


@dataclass(frozen=True)
class Svd:
    """A = U diag(values) Vᵀ over the nonzero singular values, largest first.

    One of U and V may be None. It is then applied through A, so a long matrix stays sparse.
    """

    matrix: Any
    values: Array
    left: Array | None
    right: Array | None

    def from_rows(self, b: Array) -> Array:
        """Uᵀ b."""
        if self.left is not None:
            return self.left.T @ b
        return self.from_records(self.matrix.T @ b) / self.values[:, None]

    def to_rows(self, c: Array) -> Array:
        """U c."""
        if self.left is not None:
            return self.left @ c
        return self.matrix @ self.to_records(c / self.values[:, None])

    def from_records(self, x: Array) -> Array:
        """Vᵀ x."""
        if self.right is not None:
            return self.right.T @ x
        return self.from_rows(self.matrix @ x) / self.values[:, None]

    def to_records(self, c: Array) -> Array:
        """V c."""
        if self.right is not None:
            return self.right @ c
        return self.matrix.T @ self.to_rows(c / self.values[:, None])


def decompose(matrix: Any) -> Svd:
    """Factor through the smaller Gram matrix, or directly where that would lose digits."""
    dense = isinstance(matrix, np.ndarray)
    tall = matrix.shape[0] >= matrix.shape[1]
    gram = matrix.T @ matrix if tall else matrix @ matrix.T
    squares, vectors = np.linalg.eigh(gram if dense else gram.toarray())
    largest = squares.max(initial=0.0)
    if dense and squares.min(initial=largest) < GRAM_RATIO * largest:
        return _decompose_directly(matrix)
    keep = np.flatnonzero(squares > 10 * len(squares) * EPSILON * largest)[::-1]
    values, vectors = np.sqrt(squares[keep]), vectors[:, keep]
    return Svd(matrix, values, None, vectors) if tall else Svd(matrix, values, vectors, None)


def _decompose_directly(matrix: Array) -> Svd:
    from scipy.linalg import LinAlgError, svd

    try:
        left, values, right = svd(matrix, full_matrices=False)
    except LinAlgError:  # The fast driver can fail on clusters of equal values.
        left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    keep = values > max(matrix.shape) * EPSILON * values[0]
    return Svd(matrix, values[keep], left[:, keep], right[keep].T)
