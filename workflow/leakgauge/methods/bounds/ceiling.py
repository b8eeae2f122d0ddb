"""The accuracy that no attack can beat under Gaussian noise, if the secret bits are independent."""

import math

import numpy as np

from leakgauge.core import Array


def ceiling(mu: Array, prevalence: float) -> float:
    """The mean of p Φ(μᵢ/2 + L/μᵢ) + (1 − p) Φ(μᵢ/2 − L/μᵢ), with L = log(p / (1 − p)).

    It is the accuracy of an attacker who is told every bit but the one to be guessed.
    """
    from scipy.special import ndtr

    if prevalence in (0, 1):
        return 1.0
    mu = np.maximum(mu, 1e-100)
    shift = math.log(prevalence / (1 - prevalence)) / mu
    right = prevalence * ndtr(mu / 2 + shift) + (1 - prevalence) * ndtr(mu / 2 - shift)
    return float(right.mean())


def ceiling_threshold(unit_mu: Array, prevalence: float, target: float) -> float | None:
    """The noise scale at which the ceiling falls to `target`, given each μᵢ at scale 1.

    None if it never crosses: the majority guess reaches the target, or too few records count.
    """
    from scipy.optimize import brentq

    if not unit_mu.any() or target >= 1:
        return None

    def excess(log_scale: float) -> float:
        return ceiling(unit_mu / math.exp(log_scale), prevalence) - target

    middle = math.log(unit_mu.max())
    if excess(middle - 60) <= 0 or excess(middle + 30) >= 0:
        return None
    return math.exp(brentq(excess, middle - 60, middle + 30, xtol=1e-10))
