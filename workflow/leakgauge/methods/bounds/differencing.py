"""Groups of records that exact counts give away together, though no single count shows them."""

from typing import Any

import numpy as np

from leakgauge.core import Array


def implied_groups(rows: Any, least: Array, most: Array) -> tuple[Any, Array]:
    """The groups that are all 0 or all 1 whenever least ≤ rows @ y ≤ most, and their counts.

    A group is the records that share every cell. Stretch the solutions x by any s ≥ 1, and
    maximise Σ tᵢ with tᵢ ≤ 1 and tᵢ ≤ xᵢ ≤ s·sizeᵢ − tᵢ. Then tᵢ = 1 for each group that can lie
    strictly between its ends, and 0 for the others, so one linear program settles them all.
    """
    from scipy.optimize import linprog
    from scipy.sparse import block_array, csr_array, eye_array

    random, n = np.random.default_rng(0), rows.shape[1]
    # Equal columns add the same numbers in the same order, so they get equal keys.
    keys = rows.T @ random.integers(2**36, size=(rows.shape[0], 2)).astype(float)
    _, first, group, sizes = np.unique(
        keys, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    cells, one, count = csr_array(rows[:, first]), eye_array(len(sizes)), len(sizes)

    # The variables are t, then x − t, then s.
    def rows_at(chosen: Array, ends: Array, sign: int = 1) -> list[Any]:
        picked = sign * cells[np.flatnonzero(chosen)]
        return [picked, picked, csr_array(-sign * ends[chosen, None])]

    equal = least == most
    below = block_array(
        [
            [2 * one, one, csr_array(-1.0 * sizes[:, None])],
            rows_at(~equal & np.isfinite(most), most),
            rows_at(~equal & np.isfinite(least), least, -1),
        ]
    )
    found = linprog(
        np.repeat([-1.0, 0.0], [count, count + 1]),
        A_ub=below,
        b_ub=np.zeros(below.shape[0]),
        A_eq=block_array([rows_at(equal, most)]),
        b_eq=np.zeros(equal.sum()),
        bounds=[(0, 1)] * count + [(0, None)] * count + [(1, None)],
        method="highs-ipm",
    )
    members = csr_array((np.ones(n), (group.ravel(), np.arange(n))))
    if not found.success:
        return members[:0], np.zeros(0)
    fixed = np.flatnonzero(found.x[:count] < 0.5)
    return members[fixed], np.round(found.x[count + fixed] / found.x[-1])
