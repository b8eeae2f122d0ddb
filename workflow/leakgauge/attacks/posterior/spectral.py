"""What the equations say of each record, when all the others share one variance."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.passing import Equations
from leakgauge.attacks.posterior.spectrum import Spectrum
from leakgauge.system import NoiseLaw

DAMPING = 0.7
# A record that the equations nearly fix may move this many times as fast as the average one.
LARGEST_STEP = 3.0
# Where the equations fix a record, its site hardly matters, and must not run away.
LARGEST_GAIN = 50.0
LARGEST_GROWTH = 4.0
MISFIT_SDS = 4.0


@dataclass(frozen=True)
class Reading:
    """A release in the basis of its spectrum."""

    spectrum: Spectrum
    target: Array
    """Uᵀb / s, one column for each draw."""
    noise: NoiseLaw

    def take(self, draws: Array) -> "Reading":
        return replace(self, target=self.target[:, draws])

    def judge(self, belief: Array) -> tuple[Array, Array]:
        """−log P(b) if y were Gaussian around the beliefs, and whether b is that close to them."""
        spectrum, belief = self.spectrum, belief.astype(self.spectrum.dtype)
        residual = self.target - spectrum.from_records(spectrum.scales * belief)
        spread = (spectrum.scales**2 * (belief * (1 - belief) + 1e-6)).mean(axis=0)
        variance = spread + spectrum.noise(self.noise.sd).astype(float)
        chi_squared, count = (residual**2 / variance).sum(axis=0), len(residual)
        fits = chi_squared < count + MISFIT_SDS * np.sqrt(2 * count)
        return (chi_squared + np.log(variance).sum(axis=0)) / 2, fits


class SpectralEquations(Equations):
    """VAMP on x = scales · y, with a precision of its own for each record on the way out.

    The bits are summed up as x ~ N(site, spread · I). Given the release, x then has the mean
    site + spread · pull, where pull = V (Uᵀb / s − Vᵀ site) / (spread + (σ / s)²).
    """

    per_draw = ("_target", "_widest", "_site", "_spread", "_pull", "_mean", "_precision", "_slack")
    tolerance = 0.02

    def __init__(self, reading: Reading, rate: Array) -> None:
        spectrum, sd = reading.spectrum, reading.noise.sd
        self._spectrum, self._scales, self._sd = spectrum, spectrum.scales, sd
        self._noise = spectrum.noise(sd)
        self._target: Array = reading.target.astype(spectrum.dtype, order="C")
        overall = rate.mean(axis=0)
        self._widest = 2 * (self._scales**2).mean() * overall * (1 - overall) + 1e-9
        self._site = self._scales * rate
        self._spread = self._variance(rate)

    def evidence(self) -> Array:
        residual = self._target - self._spectrum.from_records(self._site)
        self._widen(residual)
        self._pull = self._spectrum.to_records(residual / (self._spread + self._noise))
        self._mean = self._site + self._spread * self._pull
        self._precision, self._slack = self._spectrum.precision(self._sd, self._spread)
        return self._scales * (self._pull + self._precision * (self._mean - self._scales / 2))

    def absorb(self, belief: Array) -> None:
        mean = self._scales * belief
        known = (1 / self._slack - 1) / self._spread
        spread = 1 / np.maximum(1 / self._variance(belief) - known, 1 / self._widest)
        spread = np.minimum(spread, LARGEST_GROWTH * self._spread)
        longest = np.minimum(LARGEST_STEP / self._slack, LARGEST_GAIN) / self._spread
        step = np.minimum(self._precision, longest)
        pull = self._pull + step * (self._mean - mean)
        self._site += DAMPING * (mean - spread * pull - self._site)
        self._spread += DAMPING * (spread - self._spread)

    def _variance(self, belief: Array) -> Array:
        return (self._scales**2 * belief * (1 - belief)).mean(axis=0) + 1e-7 * self._widest

    def _widen(self, residual: Array) -> None:
        """Raise the spread to what the residual shows, less one standard error.

        Beliefs that are sure and wrong would otherwise shrink it, and so confirm themselves.
        """
        weights = (1 / (self._spread + self._noise)) ** 2
        total = weights.sum(axis=0) + 1e-30
        measured = (weights * (residual**2 - self._noise)).sum(axis=0) / total
        self._spread = np.clip(measured - np.sqrt(2 / total), self._spread, self._widest)
