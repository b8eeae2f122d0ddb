"""What the equations say of each record, when all records share one variance."""

from typing import Any

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.modes import Modes

KNOTS_PER_DECADE = 16
BLOCK = 1024


class Spectrum:
    """The factorisation behind the linear step, for every noise scale and draw."""

    def __init__(self, modes: Modes) -> None:
        svd, scales = modes.svd, modes.scales
        self.modes = modes
        single = len(scales) >= 1000 and scales.min() > 0.02
        self.dtype = np.float32 if single else np.float64
        self.scales = scales.astype(self.dtype)
        if svd.right is not None:
            outer, inner = svd.right, None
        elif isinstance(svd.matrix, np.ndarray):
            outer, inner = svd.to_records(np.eye(len(svd.values))), None
        else:
            outer, inner = svd.matrix.T.tocsr(), svd.left / svd.values
        self.knots, hats = _interpolation(svd.values)
        shares = np.vstack(
            [
                (
                    outer[start : start + BLOCK]
                    if inner is None
                    else outer[start : start + BLOCK] @ inner
                )
                ** 2
                @ hats
                for start in range(0, len(scales), BLOCK)
            ]
        )
        self.unseen = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0).astype(self.dtype)
        self.shares = shares.astype(self.dtype)
        self._outer = outer.astype(self.dtype, copy=False)
        self._inner = None if inner is None else inner.astype(self.dtype)

    def from_records(self, x: Array) -> Array:
        product = self._outer.T @ x
        return product if self._inner is None else self._inner.T @ product

    def to_records(self, c: Array) -> Array:
        return self._outer @ (c if self._inner is None else self._inner @ c)


def _interpolation(values: Array) -> tuple[Array, Array]:
    position = KNOTS_PER_DECADE * np.log10(values / values.min())
    knots = np.unique(np.concatenate([np.floor(position), np.ceil(position)]))
    hats = np.maximum(1 - np.abs(position[:, None] - knots), 0)
    return values.min() * 10 ** (knots / KNOTS_PER_DECADE), hats
