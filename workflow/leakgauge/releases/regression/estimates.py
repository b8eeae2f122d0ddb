"""Published coefficients, read through the condition that holds at the optimum."""

from abc import abstractmethod

import numpy as np

from leakgauge.arrays import Array
from leakgauge.datasets import Public
from leakgauge.releases.inequalities import with_inequalities
from leakgauge.releases.query import Answers, Query
from leakgauge.releases.regression.losses import Loss, Squared
from leakgauge.releases.regression.models import Models
from leakgauge.system import ExplicitMatrix, LinearSystem, NoiseLaw, Status

# The score's slope is taken over this many SDs of the noise on each record's prediction.
NOISE_SDS = 1.5
# A residual within this many noise SDs of zero may be exactly zero.
TIE_SDS = 3


class Estimates(Query):
    """The coefficients of every model, one model after another."""

    linear = False

    def __init__(self, models: Models, prevalence: float, slope: float, cut: float) -> None:
        self.models, self.prevalence, self._cut = models, prevalence, cut
        self._lengths = np.linalg.norm(models.design, axis=2, keepdims=True)
        self.inverse_slope = models.inverse_hessian(slope)
        super().__init__(ExplicitMatrix((self.inverse_slope @ models.design.mT)[models.present]))

    @abstractmethod
    def fit(self, secret: Array) -> tuple[Array, Status]: ...

    def answer(self, secrets: Array) -> Answers:
        if self.linear:
            return super().answer(secrets)
        fits = [self.fit(secret) for secret in secrets.T]
        values = np.column_stack([theta[self.models.present] for theta, _ in fits])
        return Answers(values, np.array([status for _, status in fits]))

    def predict(self, values: Array, others: Public) -> Array:
        return self.models.arrange(others.matrix) @ self.models.unpack(values) >= self._cut


class SmoothEstimates(Estimates):
    """Xᵀ score(Xθ, y) = Λθ is affine in y. Dividing by its slope in θ makes the noise white."""

    def __init__(self, models: Models, loss: Loss, prevalence: float, per_draw: bool) -> None:
        self.loss, self.linear, self.per_draw = loss, isinstance(loss, Squared), per_draw
        slope = float(loss.curvature(np.zeros(1), 0.0)[0])
        super().__init__(models, prevalence, slope, loss.link(0.5))
        # Where draws share one matrix, the slope at the prior stands for each one's own.
        prior = loss.link(min(max(prevalence, 0.01), 0.99)) if models.intercept else 0.0
        self._prior, self._zero_slope = np.array(prior), slope

    def fit(self, secret: Array) -> tuple[Array, Status]:
        return self.models.fit(self.loss, secret)

    def read(self, values: Array, sd: float) -> LinearSystem:
        if self.linear:
            return super().read(values, sd)
        thetas = np.split(self.models.unpack(values), values.shape[1], axis=2)
        if self.per_draw:
            (theta,) = thetas
            return self._read_one(theta, sd)
        sides = [self._right_side(theta, self.inverse_slope) for theta in thetas]
        secant = self.loss.slope(self._prior, 0.0, NOISE_SDS * sd * self._lengths).mean()
        gain = max(secant, self.loss.curvature(self._prior, 0.0)) / self._zero_slope
        return LinearSystem(self.matrix, np.hstack(sides), NoiseLaw(sd * float(gain)))

    def _right_side(self, theta: Array, inverse_slope: Array) -> Array:
        models = self.models
        known = models.design.mT @ self.loss.score(models.design @ theta, 0.0)
        return (inverse_slope @ (models.penalty[:, None] * theta - known))[models.present]

    def _read_one(self, theta: Array, sd: float) -> LinearSystem:
        models, loss, p = self.models, self.loss, self.prevalence
        eta = models.design @ theta
        reach = NOISE_SDS * sd * self._lengths
        slope = p * loss.slope(eta, 1.0, reach) + (1 - p) * loss.slope(eta, 0.0, reach)
        inverse = models.inverse_hessian(np.maximum(slope, loss.least_curvature))
        rows = inverse @ (models.design * (loss.score(eta, 1.0) - loss.score(eta, 0.0))).mT
        matrix = ExplicitMatrix(rows[models.present])
        return LinearSystem(matrix, self._right_side(theta, inverse), NoiseLaw(sd))


class MedianEstimates(Estimates):
    """At the minimum of Σ|yᵢ − xᵢᵀθ|, the loss falls along no ±eⱼ: two inequalities a term."""

    # The estimate moves in jumps of about 1, however many records there are.
    sd_range = (0.01, 1.0)
    per_draw = True

    def __init__(self, models: Models, prevalence: float) -> None:
        super().__init__(models, prevalence, 1.0, 0.5)

    def fit(self, secret: Array) -> tuple[Array, Status]:
        from scipy.optimize import linprog

        design = self.models.design
        if design.shape[2] == 1:
            return _weighted_medians(design[..., 0], secret), Status.OK
        # The dual program has one constraint for each term, and θ is its multipliers.
        zeros = np.zeros(design.shape[2])
        duals = [linprog(-secret, A_eq=x.T, b_eq=zeros, bounds=(-1, 1)) for x in design]
        if not all(dual.success for dual in duals):
            return np.zeros(self.models.present.shape), Status.FIT_NOT_CONVERGED
        return -np.array([dual.eqlin.marginals for dual in duals]), Status.OK

    def read(self, values: Array, sd: float) -> LinearSystem:
        design, present = self.models.design, self.models.present
        eta = design @ self.models.unpack(values)
        tie = TIE_SDS * sd * self._lengths + 1e-7

        def rises(y: float) -> Array:
            """Each record's share of the loss's derivative along +eⱼ, then along −eⱼ."""
            tied, pull = np.abs(y - eta) <= tie, np.sign(eta - y) * design
            return np.vstack([np.where(tied, abs(design), v * pull).mT[present] for v in (1, -1)])

        at_zero = rises(0.0)
        caps = at_zero.sum(axis=1)
        every = np.ones(len(caps), dtype=bool)
        rows = at_zero - rises(1.0)
        return with_inequalities(rows, caps[:, None], 0.0, every, caps, self.prevalence)


def _weighted_medians(columns: Array, secret: Array) -> Array:
    """Σ|yᵢ − θxᵢ| = Σ|xᵢ| |yᵢ/xᵢ − θ|, which is least at the weighted median of the ratios."""
    ratios = secret / np.where(columns == 0, np.inf, columns)
    order = ratios.argsort(axis=1)
    mass = np.take_along_axis(np.abs(columns), order, axis=1).cumsum(axis=1)
    middle = (mass >= mass[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(ratios, np.take_along_axis(order, middle, axis=1), axis=1)
