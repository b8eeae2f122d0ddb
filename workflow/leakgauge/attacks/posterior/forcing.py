"""Records that exact tables give away only together, which message passing can miss."""

import numpy as np

from leakgauge.arrays import Array
from leakgauge.system import LinearSystem
from leakgauge.system.differencing import implied_groups

# Past this many entries the linear program takes longer than all the rest.
MOST_ENTRIES = 150_000


def settle_forced(system: LinearSystem, belief: Array) -> None:
    """Be sure of each bit that has one value in every solution within [0, 1]ⁿ, in place."""
    rows = system.matrix.explicit()
    if not system.noise.exact or isinstance(rows, np.ndarray) or rows.nnz > MOST_ENTRIES:
        return
    ends = np.vstack(system.limits or (system.values, system.values))
    distinct, which = np.unique(ends, axis=1, return_inverse=True)
    for number, column in enumerate(distinct.T):
        draws = np.flatnonzero(which == number)
        if np.abs(belief[:, draws[0]] - 0.5).min() < 0.49:
            groups, counts = implied_groups(rows, *np.split(column, 2))
            group, record = groups.nonzero()
            belief[np.ix_(record, draws)] = (counts[group] > 0)[:, None]
