"""Records with equal columns, which no release of this matrix can tell apart."""

import numpy as np

from leakgauge.core import Array, Matrix
from leakgauge.methods.attacks.posterior.prior import logit, sigmoid

SHARING_STEPS = 8


class Twins:
    """Message passing can break the tie between twins at random, and then be sure of it."""

    def __init__(self, matrix: Matrix) -> None:
        from scipy.sparse import csr_array

        entries = matrix.explicit()
        prints = entries.T @ np.random.default_rng(0).standard_normal((matrix.shape[0], 2))
        order = np.argsort(prints[:, 0])
        gaps = np.abs(np.diff(prints[order], axis=0)).max(axis=1)
        labels = np.cumsum(np.r_[0, gaps > 1e-12 * np.abs(prints[order[1:]]).max(axis=1)])
        shared = np.bincount(labels)[labels] > 1
        self._records = order[shared]
        _, self._groups, sizes = np.unique(labels[shared], return_inverse=True, return_counts=True)
        self._mean = csr_array(
            (1 / sizes[self._groups], (self._groups, np.arange(len(self._groups)))),
            shape=(len(sizes), len(self._groups)),
        )

    def share(self, belief: Array, odds: Array) -> None:
        """Divide each group's expected number of ones by the prior odds alone, in place."""

        def group_odds(chances: Array) -> Array:
            return logit(np.clip(self._mean @ chances, 1e-12, 1 - 1e-12))

        wanted, shifted = group_odds(belief[self._records]), odds[self._records]
        for _ in range(SHARING_STEPS):
            shifted += (wanted - group_odds(sigmoid(shifted)))[self._groups]
        belief[self._records] = sigmoid(shifted)
