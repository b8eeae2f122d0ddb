"""What an attacker gets from published counts, including those that were withheld or left out."""

import math

import numpy as np

from leakgauge.core import Array, ExplicitMatrix, LinearSystem, NoiseLaw
from leakgauge.methods.bounds.differencing import implied_groups
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.inequalities import with_inequalities
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.released.agreement import ALARM, TOO_LITTLE, check_errors
from leakgauge.methods.releases.released.publication import Publication


class PublishedCounts(Publication):
    def __init__(
        self, query: Query, limits: Array, steps: Array, rows: Array, prevalence: float
    ) -> None:
        """`limits` holds the least and the most that the file says of each count."""
        self._least, self._most = limits.T
        self._shown = self._least == self._most
        super().__init__(query, np.where(self._shown, self._least, np.nan), rows)
        self._steps, self._prevalence = steps, prevalence

    def check(self, secret: Array, noise: Noise, scale: float) -> str | None:
        exact, shown = self.query.answer(secret[:, None] * 1.0).values[:, 0], self._shown
        noisy = noise.random and scale > 0
        if not noisy:
            margin = (noise.unit_bound or 0) * scale
            wrong = ~shown & ((exact < self._least - margin) | (exact > self._most + margin))
            if wrong.any():
                return f"the withheld count in row {self.rows[wrong][0]} is outside its range"
            # Where zeros are printed and none is withheld, a withheld cell holds somebody.
            if (self.values == 0).any() and (exact[~shown] > 0).all():
                self._least = np.where(shown, self._least, np.maximum(self._least, 1))
        # Totals over the secret are public, so they may or may not have had noise.
        checked = shown & ~(noisy & (self.values == exact) & (self._sizes() == 0))
        values, slack = self.values[checked], self._steps[checked] / 2 * noisy
        errors = values - exact[checked]
        problem = check_errors(values, errors, slack, self.rows[checked], noise, scale)
        if noisy and not problem and not errors.any():
            return _suspicious_exactness(values, slack, noise.sd(scale))
        return problem

    def read(self, noise: Noise, scale: float) -> LinearSystem:
        from scipy.sparse import csr_array, vstack

        matrix, offset = self.query.matrix.explicit(), self.query.offset[:, 0]
        sd = noise.sd(scale, whole_numbers=True)
        if noise.random and sd:
            sd = math.hypot(sd, self._steps.max() / math.sqrt(12))
        least, most, sizes, shown = self._least, self._most, self._sizes(), self._shown
        equal, capped, floored = (
            np.flatnonzero(mask & (sizes > 0))
            for mask in (shown, ~shown & (most < sizes), ~shown & (least > 0))
        )
        rows, values = [matrix[equal]], [(least - offset)[equal]]
        if not sd:
            # The share of ones is known, so cells that the file leaves out can be given away too.
            n = matrix.shape[1]
            everyone, ones = csr_array(np.ones((1, n))), [round(self._prevalence * n)]
            groups, counts = implied_groups(
                vstack([matrix, everyone], "csr"),
                np.concatenate([least - offset, ones]),
                np.concatenate([most - offset, ones]),
            )
            rows += [everyone, groups]
            values += [np.array(ones), counts]
        # A count of at most 4 is below 4.5, which suits the normal approximation.
        caps = np.concatenate([(most - offset)[capped], (offset - least)[floored]]) + 0.5
        stacked = vstack([*rows, matrix[capped], -matrix[floored]], "csr")
        sides = np.concatenate([*values, caps])[:, None]
        if not len(caps):
            return LinearSystem(ExplicitMatrix(stacked), sides, NoiseLaw(sd))
        bounded = np.arange(len(sides)) >= len(sides) - len(caps)
        return with_inequalities(stacked, sides, sd, bounded, caps, self._prevalence)

    def _sizes(self) -> Array:
        """The records whose secret each count depends on."""
        return abs(self.query.matrix.explicit()).sum(axis=1)


def _suspicious_exactness(values: Array, slack: Array, sd: float) -> str | None:
    """Whole numbers hide small noise, but it is unlikely to vanish from every one of them."""
    # No declarable law has a density above that of Laplace's, 1/(√2 sd).
    unchanged = np.minimum(math.sqrt(2) * slack[values != 0] / sd, 1)
    return TOO_LITTLE if np.prod(unchanged) < ALARM else None
