"""Many small linear models side by side, and Newton's method on all of them at once."""

import numpy as np

from leakgauge.arrays import Array
from leakgauge.releases.regression.losses import Loss
from leakgauge.system import Status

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
