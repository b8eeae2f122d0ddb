"""The coefficients that a noisy copy most likely came from, and how well they are known."""

import numpy as np

from leakgauge.arrays import Array
from leakgauge.datasets import Public
from leakgauge.releases.regression.losses import Loss, Squared
from leakgauge.releases.regression.models import Models

# The prior's SD, where 1 suits a secret that the model explains fully. A close logistic or
# Poisson fit has very large coefficients, which a narrow prior would turn to the wrong side.
WIDTH = 6.0
# In the objective, which is a χ².
TOLERANCE = 0.01
HALVINGS = 30


class Shrinker:
    """Minimises ‖θ − noisy‖²/σ² + ‖R s(θ)‖², where s(θ) = Xᵀ(mean(Xθ) − p) + Λθ.

    At the optimum of a model, s(θ) = Xᵀ(y − p). The prior is on that sum, which is near normal
    where θ is not, and R whitens it.
    """

    def __init__(self, models: Models, loss: Loss, public: Public) -> None:
        # Huber's score has no such form, but its θ is near that of least squares.
        self._models, self._loss = models, loss if loss.canonical else Squared()
        p = self._prevalence = min(max(public.prevalence, 0.01), 0.99)
        design, whitener = models.design, models.whitener
        _, records, terms = design.shape

        # A real secret may follow any direction, and follows the principal ones most often.
        seen = design.mT @ design @ whitener
        sizes, axes = np.linalg.eigh(seen.mT @ seen)
        shares = (sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300) + 1 / terms) / 2
        width = 0 if public.columns is None else WIDTH if loss.canonical else 1
        variances = p * (1 - p) * (1 + width**2 * records * shares)
        self._root = (whitener @ axes / np.sqrt(variances)[:, None]).mT
        self.centre = whitener @ whitener.mT @ design.sum(axis=1)[..., None] * self._loss.link(p)
        """G × c × 1: the model nearest to predicting the prevalence for everyone."""

    def shrink(self, noisy: Array, sd: float, steps: int) -> tuple[Array, Array]:
        """Gauss–Newton steps from the centre. Returns θ, and the SD of each record's xᵀθ."""
        models, theta = self._models, self.centre
        if sd == 0:
            return noisy, np.zeros(1)

        def objective(at: Array) -> Array:
            return (((at - noisy) / sd) ** 2 + self._surprise(at) ** 2).sum(axis=(1, 2))

        for _ in range(steps):
            curvature = self._loss.curvature(models.design @ theta, 0.0)
            slope = sd * self._root @ models.hessian(curvature)
            _, values, axes = np.linalg.svd(slope)
            spread = axes.mT / np.hypot(1, values)[:, None]
            step = spread @ spread.mT @ (noisy - theta - sd * slope.mT @ self._surprise(theta))
            before = objective(theta)
            for _ in range(HALVINGS):
                after = objective(theta + step)
                if not (worse := after > before + 1e-9).any():
                    break
                step[worse] /= 2
            theta = theta + step
            if (before - after).max() < TOLERANCE:
                break
        return theta, sd * np.linalg.norm(models.design @ spread, axis=2, keepdims=True)

    def _surprise(self, theta: Array) -> Array:
        """R s(θ)."""
        design = self._models.design
        scores = design.mT @ self._loss.score(design @ theta, self._prevalence)
        return self._root @ (self._models.penalty[:, None] * theta - scores)
