"""A system in the basis of its singular vectors, where its equations are independent."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.arrays import Array
from leakgauge.system import Matrix, Svd, decompose

# Rounding error in b and in the factorisation, as a share of the largest singular value.
ROUNDING = 1e-14
# Below this share of full rank, most bits keep their prior variance whatever their column's length.
LOW_RANK = 0.2


@dataclass(frozen=True)
class Modes:
    """A diag(1 / scales) = U diag(s) Vᵀ, so that Uᵀb / s = Vᵀ(scales · y) + noise / s."""

    svd: Svd
    scales: Array
    """n × 1."""

    def read(self, values: Array) -> Array:
        """Uᵀb / s."""
        return self.svd.from_rows(values) / self.svd.values[:, None]

    def noise_sd(self, sd: float) -> float:
        """The SD on each row, which is never quite zero in floating point."""
        return max(sd, ROUNDING * float(self.svd.values.max() * self.scales.max()))


def plain_modes(matrix: Matrix) -> Modes:
    """The modes of A itself."""

    def build() -> Modes:
        entries = matrix.explicit()
        svd = _disjoint_svd(entries) if has_disjoint_rows(entries) else matrix.svd
        return Modes(svd, np.ones((matrix.shape[1], 1)))

    return matrix.remember("posterior: plain modes", build)


def balanced_modes(matrix: Matrix) -> Modes:
    """The modes of A with unit columns, in which one variance suits every record.

    A record with a long column is soon known, so its variance falls as its column grows.
    """
    entries = matrix.explicit()
    norms = np.sqrt((entries**2).sum(axis=0))
    equal = norms.max() <= 1.001 * norms.min(where=norms > 0, initial=np.inf)
    if equal or len(plain_modes(matrix).svd.values) < LOW_RANK * len(norms):
        return plain_modes(matrix)
    norms = np.where(norms > 0, norms / norms.max(), 1.0)
    scaled = entries * (1 / norms)
    scaled = scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
    svd = _disjoint_svd(scaled) if has_disjoint_rows(scaled) else decompose(scaled)
    return Modes(svd, norms[:, None])


def has_disjoint_rows(entries: Any) -> bool:
    """Whether a sparse matrix has each record in one row at most, as a single table does."""
    return not isinstance(entries, np.ndarray) and (entries != 0).sum(axis=0).max() <= 1


def _disjoint_svd(entries: Any) -> Svd:
    """Disjoint rows are orthogonal already, so U and V are as sparse as A."""
    from scipy.sparse import eye_array

    norms = np.sqrt((entries**2).sum(axis=1))
    order = np.argsort(-norms, kind="stable")[: np.count_nonzero(norms)]
    left = eye_array(len(norms), format="csc")[:, order]
    return Svd(entries, norms[order], left, (entries[order].T * (1 / norms[order])).tocsr())
