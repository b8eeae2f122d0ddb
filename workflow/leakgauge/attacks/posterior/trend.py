"""A first look at how far the secret follows the public columns, in a Gaussian model."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.features import Features
from leakgauge.attacks.posterior.modes import LOW_RANK, Modes
from leakgauge.datasets import Public
from leakgauge.system import LinearSystem

SHARES = (0.03, 0.08, 0.16, 0.3, 0.45, 0.6, 0.8)
# The curved features' part of the trend, with the log odds against each. A step along a linear
# function looks curved to a Gaussian model, so a curve needs clear evidence.
CURVED_SHARES = {0.02: 0.0, 0.2: 1.0, 0.6: 3.0}
# Log odds against any trend, so that chance patterns in an independent secret are ignored.
DOUBT = 1.5
# A real secret nearly always has a trend, and a few equations can seldom prove it.
DOUBT_OF_FEW = -1.0


@dataclass(frozen=True)
class Trend:
    """E[y] = p + √(ρ p(1 − p)) Φw, where each draw has its own ρ and w."""

    share: Array
    """ρ, T shares of the secret's variance. It is 0 where the release shows no trend."""
    profile: Array
    """k × T prior variances of w."""
    weights: Array
    """k × T posterior means of w."""
    variances: Array
    """k × T posterior variances of w."""

    def unknown(self, features: Array) -> Array:
        """The share of the variance of Φw that the release leaves open."""
        lengths = (features**2).sum(axis=0)
        return lengths @ self.variances / (lengths @ self.profile)

    def nudged(self, sds: Array) -> "Trend":
        """Another plausible trend: each of the k weights moves by so many posterior SDs."""
        return replace(self, weights=self.weights + sds[:, None] * np.sqrt(self.variances))

    def take(self, draws: Array) -> "Trend":
        return Trend(*(values[..., draws] for values in vars(self).values()))


def fit_trend(system: LinearSystem, modes: Modes, features: Features, public: Public) -> Trend:
    """Weigh each y ~ N(p, p(1 − p)(ρ Φ diag(profile) Φᵀ + (1 − ρ) I)) by its marginal likelihood.

    The likeliest one alone would jump from draw to draw where the release says little.
    """
    from scipy.linalg.lapack import dtrtri

    count, prevalence = features.matrix.shape[1], float(public.prevalence)
    few = len(modes.svd.values) < LOW_RANK * len(features.matrix)
    contrast = 1 - 2 * system.noise.flip
    rate = system.noise.flip + contrast * prevalence
    seen = modes.svd.from_records(features.matrix)
    centred = modes.read(system.values) - rate * modes.svd.from_records(modes.scales)
    total = (modes.noise_sd(system.noise.sd) / modes.svd.values) ** 2 + rate * (1 - rate)
    squares = centred**2

    def deviance(variance: Array) -> Array:
        return (1 / variance) @ squares + np.log(variance).sum()

    without = deviance(total) - 2 * (DOUBT_OF_FEW if few and public.columns else DOUBT)
    costs, trends = [], []
    for share in SHARES if count else ():
        smooth = contrast**2 * share * prevalence * (1 - prevalence)
        weighted = seen.T / (total - smooth)
        information = smooth * (weighted @ seen)
        pull = contrast * np.sqrt(share * prevalence * (1 - prevalence)) * (weighted @ centred)
        white = deviance(total - smooth)
        for curved_share, doubt in CURVED_SHARES.items():
            profile = features.profile(curved_share)
            factor = np.linalg.cholesky(information + np.diag(1 / profile))
            root = dtrtri(factor, lower=1)[0]
            whitened = root @ pull
            complexity = np.log(factor.diagonal() ** 2 * profile).sum() + 2 * doubt
            costs.append(white - (whitened**2).sum(axis=0) + complexity)
            variances = (root**2).sum(axis=0)[:, None]
            trends.append(Trend(np.array(share), profile[:, None], root.T @ whitened, variances))
    if not trends:
        return Trend(np.zeros(system.draws), *np.zeros((3, count, system.draws)))
    least = np.min(costs, axis=0)
    trend = _average(trends, np.exp((least - costs) / 2))
    return replace(trend, share=np.where(least < without, trend.share, 0))


def _average(trends: list[Trend], likelihoods: Array) -> Trend:
    """One trend with the mixture's mean and variance of √ρ w."""
    chances = likelihoods / likelihoods.sum(axis=0)
    shares = np.array([trend.share for trend in trends])
    share = shares @ chances
    profile = weights = squares = np.zeros_like(trends[0].weights)
    for trend, chance in zip(trends, chances, strict=True):
        ratio = trend.share / share
        profile = profile + chance * ratio * trend.profile
        weights = weights + chance * np.sqrt(ratio) * trend.weights
        squares = squares + chance * ratio * (trend.weights**2 + trend.variances)
    return Trend(share, profile, weights, np.maximum(squares - weights**2, 0))
