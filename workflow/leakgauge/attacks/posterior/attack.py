"""The attack's entry point, and its costs."""

from typing import Literal

import numpy as np

from leakgauge.attacks.base import Attack, Estimate, factoring_cost
from leakgauge.attacks.posterior.features import smooth_features
from leakgauge.attacks.posterior.modes import balanced_modes, plain_modes
from leakgauge.attacks.posterior.passing import pass_messages
from leakgauge.attacks.posterior.spectral import Spectrum
from leakgauge.attacks.posterior.trend import fit_trend
from leakgauge.datasets import Public
from leakgauge.system import LinearSystem, Size, Status


class Posterior(Attack):
    """P(yᵢ = 1) given the release, by expectation propagation with a prior learnt from it."""

    kind: Literal["posterior"] = "posterior"
    gives_probabilities = True

    def estimate(self, system: LinearSystem, public: Public) -> Estimate:
        matrix, prevalence = system.matrix, public.prevalence
        if not 0 < prevalence < 1 or not matrix.column_norms().any():
            scores = np.full((matrix.shape[1], system.draws), float(prevalence))
            return Estimate(scores, np.full(system.draws, Status.OK))
        spectrum = matrix.remember("posterior: spectrum", lambda: Spectrum(balanced_modes(matrix)))
        features = matrix.remember("posterior: features", lambda: smooth_features(public.matrix))
        trend = fit_trend(system, plain_modes(matrix), features, prevalence)
        scores = pass_messages(system, spectrum, features, trend, prevalence)
        broken = ~np.isfinite(scores).all(axis=0)
        scores[:, broken] = prevalence
        return Estimate(scores, np.where(broken, Status.NOT_CONVERGED, Status.OK))

    def memory(self, size: Size, draws: int) -> float:
        return 2 * factoring_cost(size)[0] + 160.0 * draws * (size.rows + size.records)

    def work(self, size: Size) -> tuple[float, float]:
        return 2 * factoring_cost(size)[1], 100.0 * (size.entries + size.rank**2)
