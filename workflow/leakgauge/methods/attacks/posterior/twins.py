"""Records with equal columns, which no release of this matrix can tell apart."""

import numpy as np

from leakgauge.core import Array, InverseMatrix, Matrix, RepeatedMatrix
from leakgauge.methods.attacks.posterior.prior import chances_of, no_surer, odds_of

SHARING_STEPS = 8


class Twins:
    """Message passing can break the tie between twins at random, and then be sure of it."""

    def __init__(self, matrix: Matrix, width: int) -> None:
        from scipy.sparse import csr_array

        self._width, records = width, matrix.shape[1] // width
        block = matrix.block if isinstance(matrix, RepeatedMatrix) else matrix
        probes = np.random.default_rng(0).standard_normal((block.shape[0], 2))
        symmetric = isinstance(block, InverseMatrix)
        prints = block.apply(probes) if symmetric else block.explicit().T @ probes
        prints = np.hstack(np.split(prints, len(prints) // records))
        prints = prints @ np.random.default_rng(1).uniform(1, 2, (prints.shape[1], 2))
        order = np.argsort(prints[:, 0])
        gaps = np.abs(np.diff(prints[order], axis=0)).max(axis=1)
        labels = np.cumsum(np.r_[0, gaps > 1e-12 * np.abs(prints[order[1:]]).max(axis=1)])
        shared = np.bincount(labels)[labels] > 1
        self._entries = (records * np.arange(width)[:, None] + order[shared]).ravel()
        labels = (records * np.arange(width)[:, None] + labels[shared]).ravel()
        _, self._groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._mean = csr_array(
            (1 / sizes[self._groups], (self._groups, np.arange(len(self._groups)))),
            shape=(len(sizes), len(self._groups)),
        )

    def share(self, belief: Array, prior: Array) -> None:
        """Divide each group's expected counts by the prior chances alone, in place."""
        if not len(self._entries):
            return
        width, shares = self._width, self._mean @ belief[self._entries]
        wanted = odds_of(shares, width)
        odds = odds_of(prior[self._entries], width)
        for _ in range(SHARING_STEPS):
            odds += (wanted - odds_of(self._mean @ chances_of(odds, width), width))[self._groups]
        belief[self._entries] = no_surer(chances_of(odds, width), shares[self._groups])
