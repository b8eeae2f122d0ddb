"""A matrix with its rows and columns brought to like sizes, and its one factorisation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leakgauge.arrays import Array
from leakgauge.system import Size, Svd, decompose


@dataclass(frozen=True)
class Balanced:
    """B = diag(row_scales) A diag(column_scales). Each vector here is a single column."""

    original: Any
    row_norms: Array
    """Of A, with the median in place of a zero."""
    row_scales: Array
    column_scales: Array
    svd: Svd
    """Of B."""

    @classmethod
    def of(cls, matrix: Any, power: int, boxed: bool) -> Self:
        matrix = matrix.astype(float, copy=False)
        row_norms = _norms(matrix, axis=1)[:, None]
        # An ℓ₁ row's multiplier is ±1 whatever its norm. Squared loss has its own curvature.
        rows = row_norms**-0.5 if power == 1 else np.ones_like(row_norms)
        scaled = scale(matrix, rows)
        # With no box, unequal scales would change which minimiser is nearest to the prevalence.
        columns = 1 / _norms(scaled, axis=0) if boxed else np.ones(matrix.shape[1])
        return cls(matrix, row_norms, rows, columns[:, None], decompose(scale(scaled, columns)))

    @property
    def size(self) -> Size:
        form: Any = "dense" if isinstance(self.original, np.ndarray) else "sparse"
        rows, records = self.original.shape
        return Size(rows, records, self.original.size, form)

    @property
    def negligible_misfit(self) -> float:
        """A misfit that is tiny beside A, and too small to hide a change of 0.01 in the scores."""
        least = self.svd.values[-1] if len(self.svd.values) else 1.0
        least_of_original = least / self.row_scales.max() / self.column_scales.max()
        return float(min(0.01 * least_of_original, 1e-7 * np.linalg.norm(self.row_norms)))

    def fit(self, rows: Array, records: Array, weights: Array | float) -> Array:
        """The z that minimises ‖B z − rows‖² + weight·‖z − records‖², with a weight per column."""
        svd, values = self.svd, self.svd.values[:, None]
        if svd.left is None and len(values) == len(records):
            target = svd.matrix.T @ rows + weights * records
            return svd.to_records(svd.from_records(target) / (values**2 + weights))
        misfit = svd.from_rows(rows - svd.matrix @ records)
        return records + svd.to_records(misfit * (values / (values**2 + weights)))

    def multipliers_for(self, gradient: Array) -> Array:
        """A short λ whose Aᵀλ is as near as possible to `gradient`."""
        svd = self.svd
        inner = svd.from_records(self.column_scales * gradient) / svd.values[:, None]
        return self.row_scales * svd.to_rows(inner)


def scale(matrix: Any, factors: Array) -> Any:
    """Scale the rows by a column of factors, or the columns by a row. Sparse stays sparse."""
    return matrix * factors if isinstance(matrix, np.ndarray) else (matrix * factors).tocsr()


def _norms(matrix: Any, axis: int) -> Array:
    norms = np.sqrt((matrix * matrix).sum(axis=axis))
    return np.where(norms > 0, norms, np.median(norms[norms > 0]) if norms.any() else 1.0)
