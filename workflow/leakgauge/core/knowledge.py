"""A dataset in memory. What an attacker knows is a type of its own, apart from the secret."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.core.arrays import Array


@dataclass(frozen=True)
class Column:
    """One public column of a real table, before it is encoded."""

    name: str
    values: Array
    """Floats: the numbers with NaN where missing, or each record's index into `levels`."""
    levels: tuple[str, ...] | None = None
    """The labels of a categorical column, where "" is the missing level. None for numbers."""


@dataclass(frozen=True)
class Public:
    """All that an attacker knows before the release."""

    matrix: Array
    """X, n × d, encoded for kernels and regression."""
    prevalence: float
    """The nominal chance of a 1 in a sampled secret, or the share of ones in a real one."""
    columns: tuple[Column, ...] | None = None
    """None for a sampled dataset."""

    def take(self, records: Array) -> "Public":
        """The same columns, for some of the records."""
        columns = self.columns and tuple(replace(c, values=c.values[records]) for c in self.columns)
        return Public(self.matrix[records], self.prevalence, columns)


@dataclass(frozen=True)
class Data:
    public: Public
    secret: Array
    """n booleans."""
    rows: Array | None = None
    """Each record's row, as numbered in the user's file. None for a sampled dataset."""

    def shape(self) -> "Shape":
        matrix, columns = self.public.matrix, self.public.columns
        shapes = [
            ColumnShape(c.name, len(np.unique(c.values)), not c.levels) for c in columns or ()
        ]
        return Shape(
            n=matrix.shape[0],
            d=matrix.shape[1],
            binary=bool(np.isin(matrix, (0, 1)).all()),
            columns=tuple(shapes) or None,
        )


@dataclass(frozen=True)
class ColumnShape:
    name: str
    distinct: int
    numeric: bool


@dataclass(frozen=True)
class Shape:
    """What planning knows of a dataset. It holds no record's value."""

    n: int
    d: int
    binary: bool = False
    """Whether every entry of X is 0 or 1."""
    columns: tuple[ColumnShape, ...] | None = None
