"""Published numbers, whether simulated, read from a user's file or protected."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.core.arrays import Array


@dataclass(frozen=True)
class Label:
    """What one number is called, and where it stands in its file."""

    text: str
    file: str
    row: int
    column: int | None = None
    """From 1. None where a row holds just one number."""

    @property
    def place(self) -> str:
        return f"row {self.row}" + (f", column {self.column}" if self.column else "")


@dataclass(frozen=True)
class Output:
    """m published numbers in each of T trials. Each is a value, a range or a gap."""

    values: Array
    """m × T, with NaN in every trial for a number that is withheld."""
    status: Array | int = 0
    """For each trial, the `Status` of computing it."""
    steps: Array | float = 0.0
    """For each number, the size of its last printed digit. 0 if no digit was dropped."""
    least: Array | float = -np.inf
    """With `most`, the range that the output gives each number apart from its value.

    A withheld count was below the threshold, and so one that is shown had reached it.
    """
    most: Array | float = np.inf
    labels: tuple[Label, ...] = ()
    """One for each number of a file. A simulated output has none."""

    @property
    def shown(self) -> Array:
        """Whether each number has a value."""
        return ~np.isnan(self.values[:, 0])

    @property
    def statuses(self) -> Array:
        return np.broadcast_to(self.status, self.values.shape[1])

    def trials(self, chosen: Array) -> "Output":
        """The trials at these places."""
        return replace(self, values=self.values[:, chosen], status=self.statuses[chosen])


def column(per_row: Array | float) -> Array:
    """A number, or one for each row, in the shape that spreads over the trials."""
    return np.reshape(per_row, (-1, 1))
