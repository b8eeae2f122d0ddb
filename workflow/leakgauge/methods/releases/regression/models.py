"""Many small linear models side by side: Newton's method on all of them at once, and the
coefficients that a noisy copy most likely came from.
"""

import numpy as np

from leakgauge.core import Array, Status
from leakgauge.methods.releases.regression.losses import Loss, Squared

NEWTON_STEPS = 200
GRADIENT_TOLERANCE = 1e-11
# Curvature this far below that of least squares means that the optimum is at infinity.
SEPARATION = 1e-8


class Models:
    """G models of c terms each. A shorter last model is padded with zero columns."""

    def __init__(self, columns: Array, width: int, intercept: bool, penalty: float) -> None:
        self.width, self.intercept = min(width, columns.shape[1]), intercept
        self.design = self.arrange(columns)
        """G × n × c."""
        self.present = self.arrange(np.ones((1, columns.shape[1])))[:, 0] > 0
        """G × c: which terms are published."""
        self.penalty = np.full(self.present.shape[1], penalty)
        self.penalty[: int(intercept)] = 0
        self.whitener = _inverse_root(self.hessian(1.0))
        """W with Wᵀ(XᵀX + Λ)W a projection. Collinear terms get no weight of their own."""

    def arrange(self, columns: Array) -> Array:
        """Deal the columns out to the models, in order."""
        padded = np.pad(columns, ((0, 0), (0, -columns.shape[1] % self.width)))
        design = padded.reshape(len(columns), -1, self.width).transpose(1, 0, 2)
        return np.pad(design, ((0, 0), (0, 0), (int(self.intercept), 0)), constant_values=1.0)

    def unpack(self, values: Array) -> Array:
        """m × T published numbers as G × c × T coefficients."""
        theta = np.zeros((*self.present.shape, values.shape[1]))
        theta[self.present] = values
        return theta

    def hessian(self, curvature: Array | float) -> Array:
        """Xᵀ diag(curvature) X + Λ, for a curvature that is a number or G × n × 1."""
        return self.design.mT @ (curvature * self.design) + np.diag(self.penalty)

    def inverse_hessian(self, curvature: Array | float) -> Array:
        root = _inverse_root(self.hessian(curvature))
        return root @ root.mT

    def fit(self, loss: Loss, secret: Array) -> tuple[Array, Status]:
        """Minimise Σᵢ ℓ(xᵢᵀθ, yᵢ) + θᵀΛθ/2 in each model. Returns G × c coefficients."""
        y, whitener = secret[:, None], self.whitener
        unused = np.eye(self.penalty.size) - whitener.mT @ self.hessian(1.0) @ whitener
        theta = np.zeros((*self.present.shape, 1))
        for _ in range(NEWTON_STEPS):
            eta = self.design @ theta
            descent = self.design.mT @ loss.score(eta, y) - self.penalty[:, None] * theta
            descent = whitener.mT @ descent
            # Huber's loss can be flat in every record, which would leave no Newton step.
            curvature = loss.curvature(eta, y) + (0 if loss.canonical else 1e-6)
            hessian = whitener.mT @ self.hessian(curvature) @ whitener + unused
            if loss.can_separate and np.linalg.eigvalsh(hessian).min() < SEPARATION:
                return theta[..., 0], Status.SEPARATED
            if np.abs(descent).max() < GRADIENT_TOLERANCE * np.sqrt(len(y)):
                # Where the gradient fades only because θ runs away, the step stays long.
                step = self.design @ whitener @ np.linalg.solve(hessian, descent)
                runaway = loss.can_separate and np.abs(step).max() > 0.1
                return theta[..., 0], Status.SEPARATED if runaway else Status.OK
            theta = self._search(loss, y, theta, whitener @ np.linalg.solve(hessian, descent))
        return theta[..., 0], Status.FIT_NOT_CONVERGED

    def _search(self, loss: Loss, y: Array, theta: Array, step: Array) -> Array:
        """Halve each model's step until its objective does not rise."""

        def objective(at: Array) -> Array:
            fit = loss.value(self.design @ at, y).sum(axis=(1, 2))
            return fit + (self.penalty * at[..., 0] ** 2).sum(axis=1) / 2

        before = objective(theta)
        for _ in range(50):
            worse = ~(objective(theta + step) <= before + 1e-13 * np.abs(before))
            if not worse.any():
                break
            step[worse] /= 2
        return theta + step


def _inverse_root(hessian: Array) -> Array:
    # Equal diagonals first, or columns in raw units would pass for collinear.
    diagonal = np.diagonal(hessian, axis1=1, axis2=2)
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))[..., None]
    values, vectors = np.linalg.eigh(unit * hessian * unit.mT)
    return unit * vectors / np.sqrt(np.where(values > 1e-11, values, np.inf))[:, None, :]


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

    def __init__(self, models: Models, loss: Loss, prevalence: float, real: bool) -> None:
        # Huber's score has no such form, but its θ is near that of least squares.
        self._models, self._loss = models, loss if loss.canonical else Squared()
        p = self._prevalence = min(max(prevalence, 0.01), 0.99)
        design, whitener = models.design, models.whitener
        _, records, terms = design.shape

        # A real secret may follow any direction, and follows the principal ones most often.
        seen = design.mT @ design @ whitener
        sizes, axes = np.linalg.eigh(seen.mT @ seen)
        shares = (sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300) + 1 / terms) / 2
        width = 0 if not real else WIDTH if loss.canonical else 1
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
