"""One regression's table of terms and estimates, in raw units and with reference levels."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import (
    Array,
    ExplicitMatrix,
    LeakgaugeError,
    LinearSystem,
    NoiseLaw,
    Size,
    Stream,
)
from leakgauge.files.outputs.numbers import read_terms
from leakgauge.files.outputs.terms import is_intercept, term_values
from leakgauge.files.tables import Numbers
from leakgauge.methods.datasets import Public, Shape
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.regression.estimates import SmoothEstimates
from leakgauge.methods.releases.regression.losses import Logistic, Loss, Poisson, Squared
from leakgauge.methods.releases.regression.models import Models
from leakgauge.methods.releases.released.base import Released
from leakgauge.methods.releases.released.publication import PrintedNumbers, Publication

LOSSES: dict[str, Callable[[], Loss]] = {
    "linear": Squared,
    "logistic": Logistic,
    "poisson": Poisson,
}
# How far correct programs differ, in units of about two standard errors. An iterative fit stops
# early, but one changed secret bit still moves some estimate further than this.
DIRECT_FIT, ITERATIVE_FIT = 1e-6, 0.01


class ReleasedRegression(Released):
    """A file with the columns `term` and `estimate`. Rows that lack a term's number are unused."""

    kind: Literal["released_regression"] = "released_regression"
    loss: Literal["linear", "logistic", "poisson"] = "linear"
    penalty: float = Field(0.0, ge=0, description="On all but the intercept: 1/C in scikit-learn.")
    predicts = True
    causes = (
        "the model's `loss` and `penalty` (--release regression loss=logistic); that its fit"
        " converged, and that the file lists every term in raw units"
    )

    @property
    def linear(self) -> bool:
        return self.loss == "linear"

    def size(self, shape: Shape) -> Size:
        if shape.columns is None:
            raise LeakgaugeError(
                "release: a released regression needs the table that it came from."
            )
        terms = len(read_terms(self.path)[0].cells)
        return Size(terms, shape.n, terms * shape.n, per_draw=not self.linear)

    def bind(self, public: Public, stream: Stream) -> "_Fit":
        terms, columns = read_terms(self.path)[0], public.columns or ()
        first = [is_intercept(term, columns) for term in terms.cells]
        others = terms.take(~np.array(first))

        def design(records: Public) -> Array:
            found = [term_values(term, records.columns or ()) for term in others.cells]
            for row, values in zip(others.rows, found, strict=True):
                if values is None:
                    raise LeakgaugeError(
                        f"{self.path.name}: the term in row {row} is no public column, nor a level"
                        " of one. Write it as age, sex[T.male], sexmale or sex_male, and keep its"
                        " column with --public."
                    )
            return np.array(found).T

        if sum(first) > 1 or all(first):
            raise LeakgaugeError(
                f"{self.path.name}: it must hold one model, with at most one intercept and at least"
                " one other term. Save each model in its own file."
            )
        return _Fit(design, public, any(first), LOSSES[self.loss](), self.penalty)

    def publication(self, public: Public, stream: Stream) -> Publication:
        terms, numbers = read_terms(self.path)
        later = [not is_intercept(term, public.columns or ()) for term in terms.cells]
        order = np.argsort(later, kind="stable")
        ordered = Numbers(numbers.values[order], numbers.steps[order], numbers.decimal)
        return _Estimates(self.bind(public, stream), ordered, terms.rows[order])


class _CompleteCases(Models):
    """A record that lacks a number takes no part, as in R and in statsmodels' formulas."""

    def arrange(self, columns: Array) -> Array:
        design = super().arrange(np.nan_to_num(columns))
        design[:, np.isnan(columns).any(axis=1)] = 0
        return design


class _Fit(SmoothEstimates):
    def __init__(
        self,
        design: Callable[[Public], Array],
        public: Public,
        intercept: bool,
        loss: Loss,
        penalty: float,
    ) -> None:
        columns = design(public)
        models = _CompleteCases(columns, columns.shape[1], intercept, penalty)
        super().__init__(models, loss, public, not isinstance(loss, Squared))
        self._design = design

    def predict(self, values: Array, others: Public) -> Array:
        own = self.matrix.remember(
            ("design", id(others)), lambda: Public(self._design(others), others.prevalence)
        )
        return super().predict(values, own)


class _Estimates(PrintedNumbers):
    """With H the loss's Hessian at the file's θ, H⁻¹Xᵀy = H⁻¹(Xᵀ mean(Xθ) + Λθ) up to θ's error."""

    def __init__(self, fit: _Fit, numbers: Numbers, rows: Array) -> None:
        models, theta = fit.models, numbers.values
        design = models.design[0]
        eta = design @ theta
        # The floor keeps a separated level, whose curvature is zero, from losing its row.
        curvature = np.maximum(fit.loss.curvature(eta, 0.0), 1e-8)[None, :, None]
        inverse = models.inverse_hessian(curvature)[0]
        self._projection = inverse @ models.hessian(curvature)[0]
        self._slopes = inverse @ design.T
        self._sides = inverse @ (models.penalty * theta - design.T @ fit.loss.score(eta, 0.0))
        spread = np.linalg.norm(self._slopes, axis=1)
        super().__init__(fit, numbers, rows, spread * (DIRECT_FIT if fit.linear else ITERATIVE_FIT))
        self._fit = fit
        self._unique = bool(np.abs(models.whitener[0]).any(axis=0).all())

    def spread(self, rounding: Array) -> Array:
        """Collinear terms, such as a 0/1 column for every level, share their errors."""
        return rounding if self._unique else np.abs(self._projection) @ rounding

    def errors(self, secret: Array) -> Array:
        """Against a new fit. Where the optimum is at infinity or not unique, by Newton's step."""
        if not self._fit.linear and self._unique:
            refit = self._fit.answer(secret[:, None] * 1.0)
            if not refit.status.any():
                self._settle(refit.values[:, 0])
                return self.values - refit.values[:, 0]
        return self._sides - self._slopes @ secret

    def _settle(self, theta: Array) -> None:
        """A wild θ flattens the loss, and must not widen its own tolerance."""
        models = self._fit.models
        curvature = self._fit.loss.curvature(models.design @ theta[:, None], 0.0)
        spread = np.linalg.norm((models.inverse_hessian(curvature) @ models.design.mT)[0], axis=1)
        self._arithmetic = np.minimum(self._arithmetic, 2 * ITERATIVE_FIT * spread)

    def read(self, noise: Noise, scale: float) -> LinearSystem:
        if noise.random and scale > 0 and not self._fit.linear:
            return super().read(noise, scale)  # The curvature at a noisy θ cannot be trusted.
        sds = self.sds(noise, scale)[:, None]
        matrix = ExplicitMatrix(self._slopes / sds)
        return LinearSystem(matrix, self._sides[:, None] / sds, NoiseLaw(1.0))
