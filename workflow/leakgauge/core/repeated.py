"""One matrix applied to each class of a one-hot secret, and factored only once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leakgauge.core.arrays import Array
from leakgauge.core.matrices import Matrix, Svd


class RepeatedMatrix(Matrix):
    """The block diagonal I ⊗ `block`. Rows and columns both run through one class after another."""

    def __init__(self, block: Matrix, copies: int) -> None:
        super().__init__((copies * block.shape[0], copies * block.shape[1]))
        self.block, self.copies = block, copies

    def apply(self, x: Array) -> Array:
        return unfold(self.block.apply(fold(x, self.copies)), self.copies)

    def solve(self, b: Array) -> Array:
        return unfold(self.block.solve(fold(b, self.copies)), self.copies)

    def explicit(self) -> Any:
        """Sparse if the block is. A dense one grows as the square of `copies`: prefer `block`."""
        from scipy.sparse import block_diag

        def build() -> Any:
            entries = self.block.explicit()
            if isinstance(entries, np.ndarray):
                return np.kron(np.eye(self.copies), entries)
            return block_diag([entries] * self.copies, format="csr")

        return self.remember("explicit", build)

    def explicit_error(self) -> float:
        return self.block.explicit_error()

    def column_norms(self, order: int = 2) -> Array:
        return np.tile(self.block.column_norms(order), self.copies)

    def take(self, columns: Array) -> Matrix:
        each = columns.reshape(self.copies, -1)
        if columns.all() or (each != each[0]).any():
            return super().take(columns)
        key = "columns", columns.tobytes()
        return self.remember(key, lambda: RepeatedMatrix(self.block.take(each[0]), self.copies))

    @cached_property
    def svd(self) -> Svd:
        inner = self.block.svd
        values = np.repeat(inner.values, self.copies)
        return _RepeatedSvd(None, values, None, None, inner, self.copies)

    @property
    def rank(self) -> int:
        return self.copies * self.block.rank

    @property
    def well_conditioned(self) -> bool:
        return self.block.well_conditioned

    def weakest_direction(self) -> tuple[float, Array]:
        """Its sign alternates between classes: noise that they all share changes no guess."""
        value, direction = self.block.weakest_direction()
        signs = (-1.0) ** np.arange(self.copies)
        return value, np.kron(signs, direction) / np.sqrt(self.copies)

    def row_space(self, b: Array) -> tuple[Matrix, Array]:
        basis, values = self.block.row_space(fold(b, self.copies))
        repeated = self.remember("row space", lambda: RepeatedMatrix(basis, self.copies))
        return repeated, unfold(values, self.copies)


def fold(x: Array, copies: int) -> Array:
    """(copies · r) × T as r × (copies · T), so that one product with the block serves all."""
    return np.hstack(np.split(x, copies))


def unfold(x: Array, copies: int) -> Array:
    """Undo `fold`."""
    return np.vstack(np.split(x, copies, axis=1))


@dataclass(frozen=True)
class _RepeatedSvd(Svd):
    """The block's factors, with each singular value's copies next to one another."""

    inner: Svd
    copies: int

    def from_rows(self, b: Array) -> Array:
        return self.inner.from_rows(fold(b, self.copies)).reshape(-1, b.shape[1])

    def from_records(self, x: Array) -> Array:
        return self.inner.from_records(fold(x, self.copies)).reshape(-1, x.shape[1])

    def to_rows(self, c: Array) -> Array:
        return unfold(self.inner.to_rows(c.reshape(-1, self.copies * c.shape[1])), self.copies)

    def to_records(self, c: Array) -> Array:
        return unfold(self.inner.to_records(c.reshape(-1, self.copies * c.shape[1])), self.copies)
