"""A first look at how far the secret follows the public columns, in a Gaussian model."""

from dataclasses import dataclass

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.modes import Modes
from leakgauge.system import LinearSystem

SHARES = (0.02, 0.05, 0.1, 0.17, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85)
# Log odds against any trend, so that chance patterns in an independent secret are ignored.
DOUBT = 2.0


@dataclass(frozen=True)
class Trend:
    """E[y] = p + Φ weights, for each draw."""

    share: Array
    """T shares of the secret's variance that the features explain."""
    weights: Array
    """k × T."""
    variances: Array
    """k × T: what remains unknown of each weight."""


def fit_trend(system: LinearSystem, modes: Modes, features: Array, prevalence: float) -> Trend:
    """Choose ρ by marginal likelihood in y ~ N(p, p(1 − p)(ρ ΦΦᵀ + (1 − ρ) I))."""
    flip, count = system.noise.flip, features.shape[1]
    contrast = 1 - 2 * flip
    rate = flip + contrast * prevalence
    seen = contrast * modes.svd.from_records(features)
    centred = modes.read(system.values) - rate * modes.svd.from_records(modes.scales)
    noise = (modes.noise_sd(system.noise.sd) / modes.svd.values[:, None]) ** 2

    def misfit(variance: Array) -> Array:
        return (centred**2 / variance).sum(axis=0) + np.log(variance).sum()

    best = misfit(noise + rate * (1 - rate)) - 2 * DOUBT
    trend = Trend(np.zeros(system.draws), *np.zeros((2, count, system.draws)))
    for share in SHARES if count else ():
        smooth = share * prevalence * (1 - prevalence)
        variance = noise + rate * (1 - rate) - contrast**2 * smooth
        weighted = seen / variance
        precision = np.eye(count) + smooth * weighted.T @ seen
        covariance = smooth * np.linalg.inv(precision)
        pull = weighted.T @ centred
        weights = covariance @ pull
        cost = misfit(variance) - (pull * weights).sum(axis=0) + np.linalg.slogdet(precision)[1]
        better = cost < best
        best = np.minimum(cost, best)
        trend.share[better] = share
        trend.weights[:, better] = weights[:, better]
        trend.variances[:, better] = covariance.diagonal()[:, None]
    return trend
