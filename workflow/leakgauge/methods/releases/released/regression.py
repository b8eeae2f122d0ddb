"""One regression's table of terms and estimates, in raw units and with reference levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import (
    Array,
    Evidence,
    ExplicitMatrix,
    LeakgaugeError,
    Output,
    PublicColumns,
    Secret,
    Shape,
    Size,
    column,
    prevalence_of,
)
from leakgauge.files.outputs.numbers import read_terms
from leakgauge.files.outputs.terms import is_intercept, term_values
from leakgauge.files.tables import Numbers
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.agreement import check_errors
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.regression.estimates import SmoothEstimates
from leakgauge.methods.releases.regression.losses import Logistic, Loss, Poisson, Squared
from leakgauge.methods.releases.regression.models import Models
from leakgauge.methods.releases.released.base import Released, likely_steps, printed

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

    def load(self, public: PublicColumns, secret_type: Secret) -> tuple[Query, Output]:
        terms, numbers = read_terms(self.path)
        first = np.array([is_intercept(term, public.columns or ()) for term in terms.cells])
        others = terms.take(~first)

        def design(records: PublicColumns) -> Array:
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
        order = np.argsort(~first, kind="stable")
        terms = terms.take(order)
        numbers = Numbers(numbers.values[order], numbers.steps[order], numbers.decimal)
        columns = design(public)
        models = _CompleteCases(columns, columns.shape[1], any(first), self.penalty)
        fit = _Fit(models, LOSSES[self.loss](), prevalence_of(secret_type), design)
        return fit, printed(self.path, numbers, terms.rows, terms.cells)


class _CompleteCases(Models):
    """A record that lacks a number takes no part, as in R and in statsmodels' formulas."""

    def arrange(self, columns: Array) -> Array:
        design = super().arrange(np.nan_to_num(columns))
        design[:, np.isnan(columns).any(axis=1)] = 0
        return design


class _Fit(SmoothEstimates):
    """With H the loss's Hessian at a file's θ, H⁻¹Xᵀy = H⁻¹(Xᵀ mean(Xθ) + Λθ) up to θ's error."""

    def __init__(
        self,
        models: Models,
        loss: Loss,
        prevalence: float,
        design: Callable[[PublicColumns], Array],
    ) -> None:
        super().__init__(models, loss, prevalence, True, not isinstance(loss, Squared))
        self._design = design
        self._unique = bool(np.abs(models.whitener[0]).any(axis=0).all())

    def predict(self, values: Array, others: PublicColumns) -> Array:
        own = self.matrix.remember(
            ("design", id(others)), lambda: PublicColumns(self._design(others))
        )
        return super().predict(values, own)

    def slack(self, output: Output) -> Array | float:
        if not output.labels:
            return 0.0
        slopes, _, projection = self._expand(output.values)
        # Collinear terms, such as a 0/1 column for every level, share their errors.
        steps = output.steps if self._unique else np.abs(projection) @ output.steps
        return steps / 2 + self._arithmetic(slopes)

    def read(self, output: Output, noise: Noise, scale: float) -> Evidence:
        if not output.labels or (noise.random and scale > 0 and not self.linear):
            # The curvature at a noisy θ cannot be trusted.
            return super().read(output, noise, scale)
        slopes, sides, _ = self._expand(output.values[:, :1])
        sides = sides.repeat(output.values.shape[1], axis=1)
        sd = self.sd(replace(output, steps=likely_steps(output)), noise, scale)
        ends = noise.ends(sides, scale, column(self.slack(output)), whole=False)
        # Beyond least squares, the expansion holds only to first order.
        return Evidence.of(
            ExplicitMatrix(slopes), sides, sd, ends, firm=self.linear, labels=output.labels
        )

    def check(self, output: Output, secret: Array, noise: Noise, scale: float) -> str | None:
        """Against a new fit. Where the optimum is at infinity or not unique, by Newton's step."""
        slopes, sides, _ = self._expand(output.values)
        errors, slack = sides - slopes @ secret, self.slack(output)
        if not self.linear and self._unique and not (refit := self.answer(secret)).statuses.any():
            errors = output.values - refit.values
            # A wild θ flattens the loss, and must not widen its own tolerance.
            settled = 2 * self._arithmetic(self._expand(refit.values)[0])
            slack = np.minimum(slack, output.steps / 2 + settled)
        return check_errors(output, errors[:, 0], slack, noise, scale)

    def _arithmetic(self, slopes: Array) -> Array:
        return np.linalg.norm(slopes, axis=1) * (DIRECT_FIT if self.linear else ITERATIVE_FIT)

    def _expand(self, theta: Array) -> tuple[Array, Array, Array]:
        """H⁻¹Xᵀ, the side that it gives with the secret, and H⁻¹H, at a column of estimates."""
        models, design, theta = self.models, self.models.design[0], theta[:, :1]
        eta = design @ theta
        # The floor keeps a separated level, whose curvature is zero, from losing its row.
        curvature = np.maximum(self.loss.curvature(eta, 0.0), 1e-8)[None]
        inverse = models.inverse_hessian(curvature)[0]
        sides = inverse @ (models.penalty[:, None] * theta - design.T @ self.loss.score(eta, 0.0))
        return inverse @ design.T, sides, inverse @ models.hessian(curvature)[0]
