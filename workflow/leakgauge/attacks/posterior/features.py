"""The functions of the public columns from which a prior is built."""

import numpy as np

from leakgauge.arrays import Array

MOST_FEATURES = 96
CLIP = 4.0


def smooth_features(matrix: Array) -> Array:
    """Φ, n × k: centred, orthogonal columns, with rows of mean square length 1."""
    centred = matrix - matrix.mean(axis=0)
    span = np.ptp(matrix, axis=0)
    two_valued = ((matrix == matrix.min(axis=0)) | (matrix == matrix.max(axis=0))).all(axis=0)
    # A z-score would give a rare level the weight of a whole column.
    unit = np.where(two_valued, span / 2, centred.std(axis=0))
    scaled = np.clip(centred[:, span > 0] / unit[span > 0], -CLIP, CLIP)
    return _principal_components(scaled)


def _principal_components(columns: Array) -> Array:
    if columns.shape[1] == 0:
        return columns
    left, values, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    count = min(MOST_FEATURES, np.count_nonzero(values > 1e-6 * values[0]))
    values = values[:count]
    return left[:, :count] * (values * np.sqrt(len(columns) / (values**2).sum()))
