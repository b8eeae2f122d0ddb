"""What the equations say of each record in a table of counts, where variances differ widely.

A cell that is empty or full gives all its records away, and that sharpens every cell that
overlaps it. One variance for all records cannot follow this.
"""

from functools import cached_property
from typing import Any

import numpy as np

from leakgauge.core import Array, Matrix
from leakgauge.methods.attacks.posterior.passing import Equations
from leakgauge.methods.attacks.posterior.spectrum import Spectrum

# In counts. Under more noise, or further from empty and full, a cell gives nobody away.
LARGEST_NOISE = 1.0
NEAR = 2.5
# Log odds.
BEYOND_DOUBT = 8.0
# In counts. Noise this small still rules out a miscount, and keeps the solver stable.
LEAST_NOISE = 0.04
LARGEST_PRECISION = 100.0
# A bit's entropy curves by at least 4. Below that, no tie between records can break by chance.
SAFE_PRECISION = 3.0
# At this variance, the other bits are as good as unknown real numbers.
WIDE = 4.0
LARGEST_VARIANCE = 2.0
DAMPING = 0.6
LONGEST_STEP = 2.0
SOLVER_STEPS = 12
# Σ wᵖ⁺¹ / Σ wᵖ is at most the largest w, is near it, and needs only matrix products.
POWER = 4


class Cells:
    """The matrix with each row divided by its largest entry, so that a cell's value is a count."""

    def __init__(self, matrix: Matrix) -> None:
        self._entries = entries = matrix.explicit()
        sizes = abs(entries)
        largest = sizes.max(axis=1)
        largest = largest if isinstance(largest, np.ndarray) else largest.toarray().ravel()
        self.units = np.where(largest > 0, largest, 1.0)[:, None]
        members = (entries != 0).sum(axis=1)[:, None]
        self._counts = np.isclose(sizes.sum(axis=1)[:, None], members * self.units) & (members > 0)
        self._middle = entries.sum(axis=1)[:, None] / self.units / 2
        self._members = members

    def revealing(self, values: Array, sd: float) -> Array:
        """Whether each draw has a cell that is counted precisely and is nearly empty or full."""
        near: Array = (self._room(values) < NEAR) & (sd < LARGEST_NOISE * self.units)
        # One variance serves a cell of one record exactly.
        near &= self._members > 1
        return near.sum(axis=0) > 0

    def in_extreme_cell(self, values: Array) -> Array:
        """Whether each record is in a cell whose count rounds to empty or full, n × T."""
        return self.squares[0].T @ (self._room(values) < 0.5).astype(float) > 0

    def forced(self, values: Array, sd: float) -> Array:
        """+1 or −1 for a record whose cell is full or empty beyond doubt, else 0. n × T."""
        noise = np.maximum(sd / self.units, LEAST_NOISE)
        against_one_off = (0.5 - self._room(values)) / noise**2 - np.log1p(self._members)
        ends = np.sign(values / self.units - self._middle) * (against_one_off > BEYOND_DOUBT)
        return np.sign(self.rows.T @ ends)

    def _room(self, values: Array) -> Array:
        """Each count's distance from its nearer end. Infinite for a row that is no count."""
        room = self._members / 2 - np.abs(values / self.units - self._middle)
        return np.where(self._counts, room, np.inf)

    @cached_property
    def rows(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(csr_array(self._entries) * (1 / self.units))

    @cached_property
    def squares(self) -> tuple[Any, Any, Any]:
        """The squared entries, and their powers POWER and POWER + 1."""
        squares = self.rows**2
        if np.allclose(squares.data, 1):
            return squares, squares, squares
        return squares, squares**POWER, squares ** (POWER + 1)


class CellEquations(Equations):
    """Expectation propagation with y ~ N(site, diag(variances)), by conjugate gradients.

    A record's precision is the larger of two cautious figures: what its best cell gives alone,
    and what all the equations give at the prior's variance. It is capped outside empty and full
    cells, or records that could trade places would each grow sure of an arbitrary value.
    """

    per_draw = (
        *("_target", "_forced", "_floor", "_cap"),
        *("_site", "_variances", "_pull", "_mean", "_precision"),
    )
    tolerance = 0.002

    def __init__(
        self, cells: Cells, spectrum: Spectrum, values: Array, sd: float, rate: Array
    ) -> None:
        self._cells = cells
        self._noise = np.maximum(sd / cells.units, LEAST_NOISE) ** 2
        # Noisy tables contradict each other. That part says nothing, and would stall the solver.
        svd = spectrum.modes.svd
        self._target = svd.to_rows(svd.from_rows(values)) / cells.units
        self._forced = cells.forced(values, sd)
        self._site = np.where(self._forced == 0, rate, self._forced > 0)
        self._variances, self._pull = self._site * (1 - self._site), np.zeros_like(rate)
        squares = spectrum.scales**2
        spread = (squares * rate * (1 - rate)).mean(axis=0)
        self._floor = squares * spectrum.precision(sd, spread)[0]

        solved = squares * spectrum.precision(sd, np.array([WIDE], spectrum.dtype))[0]
        cap = np.minimum(SAFE_PRECISION + solved, LARGEST_PRECISION)
        self._cap = np.where(cells.in_extreme_cell(values), LARGEST_PRECISION, cap)

    def evidence(self) -> Array:
        squares, lower, higher = self._cells.squares
        weights = 1 / (squares @ self._variances + self._noise)
        multipliers, pull = self._solve(self._target - self._cells.rows @ self._site, weights)
        # The next solve starts from here, with what the multipliers have explained taken out.
        self._target -= self._noise * multipliers
        self._pull += pull
        self._mean = self._site + self._variances * pull
        best = higher.T @ weights ** (POWER + 1) / (lower.T @ weights**POWER + 1e-300)
        alone = best / np.maximum(1 - self._variances * best, 1e-9)
        self._precision = np.minimum(np.maximum(alone, self._floor), self._cap)
        evidence = self._pull + self._precision * (self._mean - 0.5)
        return np.where(self._forced == 0, evidence, 2 * BEYOND_DOUBT * self._forced)

    def absorb(self, belief: Array) -> None:
        wanted = 1 / (belief * (1 - belief) + 1e-6) - self._precision
        self._variances += DAMPING * (
            1 / np.maximum(wanted, 1 / LARGEST_VARIANCE) - self._variances
        )
        # While the two halves disagree, a tiny variance would make the next step overshoot.
        gap = np.minimum(np.abs(belief - self._mean) / 2, 1)
        self._variances = np.maximum(self._variances, gap)
        step = np.minimum(DAMPING * (1 + self._variances * self._precision), LONGEST_STEP)
        self._site = self._mean + step * (belief - self._mean)

    def _solve(self, residual: Array, weights: Array) -> tuple[Array, Array]:
        """A few steps on (σ² + A diag(variances) Aᵀ) λ = residual. Returns λ and Aᵀλ."""
        rows = self._cells.rows
        multipliers, pull = np.zeros_like(residual), np.zeros_like(self._site)
        direction = weights * residual
        error = (residual * direction).sum(axis=0)
        for _ in range(SOLVER_STEPS):
            push = rows.T @ direction
            image = rows @ (self._variances * push) + self._noise * direction
            length = error / ((direction * image).sum(axis=0) + 1e-30)
            multipliers += length * direction
            pull += length * push
            residual = residual - length * image
            before, error = error, (weights * residual**2).sum(axis=0)
            direction = weights * residual + error / (before + 1e-30) * direction
        return multipliers, pull
