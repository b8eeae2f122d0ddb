"""The loop between the equations and the bits."""

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.spectral import Spectrum
from leakgauge.attacks.posterior.trend import Trend
from leakgauge.system import LinearSystem

STEPS = 40
DAMPING = 0.5
TOLERANCE = 2e-3


def pass_messages(
    system: LinearSystem, spectrum: Spectrum, features: Array, trend: Trend, prevalence: float
) -> Array:
    """P(yᵢ = 1), n × T."""
    dtype, c, flip = spectrum.dtype, spectrum.scales, system.noise.flip
    sd = spectrum.modes.noise_sd(system.noise.sd)
    noise = ((sd / spectrum.modes.svd.values[:, None]) ** 2).astype(dtype)
    knot_noise = ((sd / spectrum.knots[:, None]) ** 2).astype(dtype)
    target = spectrum.modes.read(system.values).astype(dtype)
    margin = 0.2 * min(prevalence, 1 - prevalence)
    prior = np.clip(prevalence + features @ trend.weights, margin, 1 - margin).astype(dtype)
    rate = flip + (1 - 2 * flip) * prior
    odds = np.log(rate / (1 - rate))
    site = c * rate
    spread = widest = (c**2 * rate * (1 - rate)).mean(axis=0)
    average = rate
    for step in range(STEPS):
        residual = target - spectrum.from_records(site)
        pull = spectrum.to_records(residual / (spread + noise))
        slack = spectrum.unseen + spectrum.shares @ (knot_noise / (spread + knot_noise))
        slack = np.maximum(slack, 1e3 * np.finfo(dtype).eps)
        precision = spectrum.shares @ (1 / (spread + knot_noise)) / slack
        mean = site + spread * pull
        evidence = c * (pull + precision * (mean - c / 2))
        belief = 0.5 + 0.5 * np.tanh((odds + evidence) / 2)
        average = belief if step < STEPS // 2 else average + (belief - average) / 4
        variance = (c**2 * belief * (1 - belief)).mean(axis=0) + 1e-9 * widest
        typical = slack.mean(axis=0)
        fresh = 1 / np.maximum(1 / variance - (1 / typical - 1) / spread, 0.5 / widest)
        cap = 1 / (typical * spread)
        pull = pull + np.minimum(precision, cap) * (mean - c * belief)
        site = site + DAMPING * (c * belief - fresh * pull - site)
        spread = spread + DAMPING * (fresh - spread)
    one = prior * (1 - flip) / rate
    zero = prior * flip / (1 - rate)
    return (average * one + (1 - average) * zero).astype(float).clip(0, 1)
