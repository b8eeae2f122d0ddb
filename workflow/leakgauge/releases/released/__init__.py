"""Numbers that were computed elsewhere and are about to be published, attacked as they stand."""

from leakgauge.releases.released.coefficients import ReleasedKernelRidge
from leakgauge.releases.released.counts import ReleasedCounts
from leakgauge.releases.released.regression import ReleasedRegression

__all__ = ["ReleasedCounts", "ReleasedKernelRidge", "ReleasedRegression"]
