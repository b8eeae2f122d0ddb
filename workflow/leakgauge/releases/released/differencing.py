"""Groups of records that exact counts give away together, though no single count shows them."""

from typing import Any

import numpy as np

from leakgauge.arrays import Array

TOLERANCE = 1e-6


def implied_groups(rows: Any, least: Array, most: Array) -> tuple[Any, Array]:
    """The groups that are all 0 or all 1 whenever least ≤ rows @ y ≤ most, and their counts.

    A group is the records that share every cell. Two solutions that are extreme in a random
    direction differ in some group unless all are fixed, so a few linear programs settle them all.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csr_array

    random, n = np.random.default_rng(0), rows.shape[1]
    # Sums of these whole numbers are exact, so equal columns get equal keys.
    keys = rows.T @ random.integers(2**36, size=(rows.shape[0], 2)).astype(float)
    _, first, group, sizes = np.unique(
        keys, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    limits = LinearConstraint(rows[:, first], least, most)
    fixed, counts = np.ones(len(sizes), dtype=bool), np.zeros(len(sizes))
    while fixed.any():
        direction = random.uniform(1, 2, len(sizes)) * random.choice([-1, 1], len(sizes)) * fixed
        ends = [
            milp(c, constraints=limits, bounds=Bounds(0, sizes)) for c in (direction, -direction)
        ]
        if not all(end.success for end in ends):
            fixed[:] = False
            break
        counts = ends[0].x
        loose = fixed & (np.abs(counts - ends[1].x) > TOLERANCE)
        if not loose.any():
            break
        fixed &= ~loose
    fixed &= np.minimum(counts, sizes - counts) < TOLERANCE
    members = csr_array((np.ones(n), (group.ravel(), np.arange(n))))
    return members[np.flatnonzero(fixed)], np.round(counts[fixed])
