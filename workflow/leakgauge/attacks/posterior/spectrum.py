"""The factorisation that serves every noise scale and draw."""

from typing import Any

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.modes import Modes

# A record's leverage is then right to 1%.
KNOTS_PER_DECADE = 16
BLOCK = 1024
# In float32, a short column would drown in the rounding error of the long ones.
SINGLE_PRECISION_SCALE = 0.02
SINGLE_PRECISION_RECORDS = 500


class Spectrum:
    """Products with V, and each record's share of each band of singular values."""

    def __init__(self, modes: Modes) -> None:
        svd, records = modes.svd, len(modes.scales)
        single = records >= SINGLE_PRECISION_RECORDS and modes.scales.min() > SINGLE_PRECISION_SCALE
        self.dtype: type = np.float32 if single else np.float64
        self.modes = modes
        self.scales: Array = modes.scales.astype(self.dtype)

        # V = outer @ inner. A wide sparse matrix keeps its sparsity that way.
        outer: Any = svd.right
        inner = None
        if outer is None and isinstance(svd.matrix, np.ndarray):
            outer = svd.to_records(np.eye(len(svd.values)))
        elif outer is None:
            outer, inner = svd.matrix.T.tocsr(), svd.left / svd.values
        self._outer = outer.astype(self.dtype, copy=False)
        self._inner = None if inner is None else inner.astype(self.dtype)

        self._knots, hats = _interpolation(svd.values)
        blocks = (outer[start : start + BLOCK] for start in range(0, records, BLOCK))
        shares = np.vstack([(v if inner is None else v @ inner) ** 2 @ hats for v in blocks])
        self._unseen = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0).astype(self.dtype)
        self._shares = shares.astype(self.dtype)

    def from_records(self, x: Array) -> Array:
        """Vᵀ x."""
        product = self._outer.T @ x.astype(self.dtype, copy=False)
        return product if self._inner is None else self._inner.T @ product

    def to_records(self, c: Array) -> Array:
        """V c."""
        c = c.astype(self.dtype, copy=False)
        if isinstance(self._outer, np.ndarray):  # This way round, few draws cost half as much.
            return np.ascontiguousarray((c.T @ self._outer.T).T)
        return self._outer @ (c if self._inner is None else self._inner @ c)

    def noise(self, sd: float) -> Array:
        """(σ / s)² for each mode, as a column."""
        return self._noise(sd, self.modes.svd.values)

    def precision(self, sd: float, spread: Array) -> tuple[Array, Array]:
        """How well the equations fix each scaled record, if the others have variance `spread`.

        With the leverage hᵢ = Σₖ Vᵢₖ² spread / (spread + (σ / sₖ)²), that precision is
        hᵢ / (spread (1 − hᵢ)). Returns it, n × T, and the mean of 1 − h for each draw.
        """
        noise = self._noise(sd, self._knots)
        weights = 1 / (spread + noise)
        slack = self._unseen + self._shares @ (noise * weights)
        slack = np.maximum(slack, 1e3 * np.finfo(slack.dtype).eps)
        return self._shares @ weights / slack, slack.mean(axis=0)

    def _noise(self, sd: float, values: Array) -> Array:
        ratios = np.clip(self.modes.noise_sd(sd) / values[:, None], 1e-15, 1e15)
        return (ratios**2).astype(self.dtype)


def _interpolation(values: Array) -> tuple[Array, Array]:
    """Geometric knots, and weights that interpolate a smooth function of `values` from them."""
    position = KNOTS_PER_DECADE * np.log10(values / values.min())
    knots = np.union1d(np.floor(position), np.ceil(position))
    hats = np.maximum(1 - np.abs(position[:, None] - knots), 0)
    return values.min() * 10 ** (knots / KNOTS_PER_DECADE), hats
