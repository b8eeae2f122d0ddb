"""Numbers that were computed elsewhere and are about to be published, attacked as they stand."""

from leakgauge.methods.releases.released.coefficients import ReleasedKernelRidge
from leakgauge.methods.releases.released.counts import ReleasedCounts
from leakgauge.methods.releases.released.regression import ReleasedRegression

__all__ = ["ReleasedCounts", "ReleasedKernelRidge", "ReleasedRegression"]
