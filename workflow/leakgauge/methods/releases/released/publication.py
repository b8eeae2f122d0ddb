"""A file's numbers beside the query that should give them."""

from abc import ABC, abstractmethod

import numpy as np

from leakgauge.core import Array, LinearSystem
from leakgauge.files.tables import Numbers
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.released.agreement import check_errors


class Publication(ABC):
    def __init__(self, query: Query, values: Array, rows: Array) -> None:
        """`values` has NaN for a withheld number, and `rows` says where each is in the file."""
        self.query, self.values, self.rows = query, values, rows

    @abstractmethod
    def check(self, secret: Array, noise: Noise, scale: float) -> str | None:
        """How the file disagrees with the table, if it does.

        It may also settle how the file was printed, which an attacker is taken to know.
        """

    @abstractmethod
    def read(self, noise: Noise, scale: float) -> LinearSystem:
        """The attacker's view of the file."""


class PrintedNumbers(Publication):
    """Real numbers, each rounded at its last printed digit."""

    def __init__(self, query: Query, numbers: Numbers, rows: Array, arithmetic: Array) -> None:
        """`arithmetic` is how far two correct programs may differ on each number."""
        super().__init__(query, numbers.values, rows)
        self._arithmetic = arithmetic
        self._printed = numbers.steps
        self._steps = format_steps(numbers)

    def errors(self, secret: Array) -> Array:
        return self.values - self.query.answer(secret[:, None] * 1.0).values[:, 0]

    def spread(self, rounding: Array) -> Array:
        """How far this much rounding of each number can move each of `errors`."""
        return rounding

    def check(self, secret: Array, noise: Noise, scale: float) -> str | None:
        errors = self.errors(secret)
        for steps in (self._steps, self._printed):
            slack = self.spread(steps / 2) + self._arithmetic
            if not (problem := check_errors(self.values, errors, slack, self.rows, noise, scale)):
                self._steps = steps
                break
        return problem

    def sds(self, noise: Noise, scale: float) -> Array:
        rounding = self.spread(self._steps / 2)
        return np.sqrt(noise.sd(scale) ** 2 + (rounding**2 + self._arithmetic**2) / 3)

    def read(self, noise: Noise, scale: float) -> LinearSystem:
        sd = float(np.sqrt(np.mean(self.sds(noise, scale) ** 2)))
        return self.query.read(self.values[:, None], sd)


def format_steps(numbers: Numbers) -> Array:
    """Each number's step if all share one format, so that 0.5 beside 0.1234 means 0.5000.

    The format fixes either the decimals or the significant digits. Take the coarser reading.
    """
    sizes, steps = np.abs(numbers.values), numbers.steps
    leading = np.floor(np.log10(np.where(sizes > 0, sizes, steps.min())))
    digits = (leading - np.round(np.log10(steps)))[sizes > 0].max(initial=0)
    return np.minimum(steps, np.maximum(steps.min(), 10.0 ** (leading - digits)))
