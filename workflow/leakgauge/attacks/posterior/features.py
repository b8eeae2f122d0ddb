"""The functions of the public columns from which a prior is built."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from leakgauge.arrays import Array
from leakgauge.datasets import Public
from leakgauge.kernels import Gaussian

MOST_LINEAR = 64
MOST_CURVED = 48
LANDMARKS = 192
# In SDs. An outlier must not get an extreme prior.
CLIP = 4.0
WAVES = 5


@dataclass(frozen=True)
class Features:
    """Φ, n × k, with centred and orthogonal columns: first the linear, then the curved ones.

    In each of the two groups, the rows have a mean squared length of 1.
    """

    matrix: Array
    linear: int

    def profile(self, curved_share: float) -> Array:
        """The k prior variances of weights w for which Φw has variance 1."""
        return np.where(
            np.arange(self.matrix.shape[1]) < self.linear, 1 - curved_share, curved_share
        )


def smooth_features(public: Public) -> Features:
    """The principal components of X, and of what a Gaussian kernel adds to them."""
    return _features_of(public.matrix.astype(float).tobytes(), public.matrix.shape)


# Keyed by content and not kept with the system's matrix, which some releases renew in each draw.
@lru_cache(maxsize=1)
def _features_of(content: bytes, shape: tuple[int, int]) -> Features:
    points = _standardise(np.frombuffer(content).reshape(shape))
    linear = _principal_components(points, MOST_LINEAR)
    if linear.shape[1] == 0:
        return Features(linear, 0)
    bumps = np.hstack([_kernel_features(points), _waves(points)])
    bumps -= linear @ (linear.T @ bumps / (linear**2).sum(axis=0)[:, None])
    return Features(np.hstack([linear, _principal_components(bumps, MOST_CURVED)]), linear.shape[1])


def _standardise(public: Array) -> Array:
    varied = public[:, np.ptp(public, axis=0) > 0]
    low, high = varied.min(axis=0), varied.max(axis=0)
    two_valued = ((varied == low) | (varied == high)).all(axis=0)
    # A z-score would give a rare level the weight of a whole column.
    unit = np.where(two_valued, (high - low) / 2, varied.std(axis=0))
    return np.clip((varied - varied.mean(axis=0)) / unit, -CLIP, CLIP)


def _kernel_features(points: Array) -> Array:
    """Nyström's factor of exp(−‖x − z‖² / the total variance of X)."""
    kernel = Gaussian(a=1 / points.var(axis=0).sum())
    landmarks = points[np.random.default_rng(0).permutation(len(points))[:LANDMARKS]]
    values, vectors = np.linalg.eigh(kernel.matrix(landmarks))
    kept = values > 1e-6 * values[-1]
    return kernel.matrix(points, landmarks) @ (vectors[:, kept] / np.sqrt(values[kept]))


def _waves(points: Array) -> Array:
    """Cosines of each column's ranks, for an effect of one column that is not monotone."""
    points = points[:, :MOST_LINEAR]
    ranks = np.column_stack(
        [np.searchsorted(np.sort(x), x) + np.searchsorted(np.sort(x), x, "right") for x in points.T]
    )
    angles = np.pi * ranks / (2 * len(points))
    waves = [np.cos(k * angles) / np.sqrt(k) for k in range(1, WAVES + 1)]
    return np.hstack(waves) / np.sqrt(points.shape[1])


def _principal_components(columns: Array, most: int) -> Array:
    """For columns of about unit size, so that what is tiny is rounding error."""
    centred = columns - columns.mean(axis=0)
    wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > 1e-9 * len(centred))[::-1][:most]
    components = vectors[:, kept] * np.sqrt(squares[kept]) if wide else centred @ vectors[:, kept]
    return components / np.sqrt(squares[kept].sum() / len(centred))
