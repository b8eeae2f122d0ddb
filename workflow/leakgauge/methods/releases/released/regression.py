"""One regression's table of terms and estimates, in raw units and with reference levels."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import (
    Array,
    LeakgaugeError,
    Output,
    PublicColumns,
    Secret,
    Shape,
    Size,
)
from leakgauge.files.outputs.numbers import read_terms
from leakgauge.files.outputs.terms import is_intercept, term_values
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.regression.equations import Equations, Side
from leakgauge.methods.releases.regression.losses import LOSSES
from leakgauge.methods.releases.regression.release import check_secret
from leakgauge.methods.releases.released.base import Released, likely_steps, printed
from leakgauge.methods.releases.released.fit import Fit

# How far correct programs differ, in units of about two standard errors. An iterative fit stops
# early, but one changed secret bit still moves some estimate further than this.
DIRECT_FIT, ITERATIVE_FIT = 1e-6, 0.01


class ReleasedRegression(Released):
    """A file with the columns `term` and `estimate`. Rows that lack a term's number are unused."""

    kind: Literal["released_regression"] = "released_regression"
    loss: Literal["linear", "logistic", "poisson"] = "linear"
    penalty: float = Field(0.0, ge=0, description="On all but the intercept: 1/C in scikit-learn.")
    tolerance: float | None = Field(
        None, gt=0, le=1, description="How far from the optimum its program may have stopped."
    )
    digits: Literal["printed", "padded"] | None = Field(
        None, description="`padded` if 0.5 beside 0.1234 stands for 0.5000."
    )
    predicts = True
    causes = (
        "the model's `loss` and `penalty` (--release regression loss=logistic); that its fit"
        " converged, and that the file lists every term in raw units"
    )

    @property
    def linear(self) -> bool:
        return self.loss == "linear"

    def units(self, shape: Shape) -> str:
        return "coefficients in the file's own units"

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
        others = terms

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
        check_secret(secret_type, self.loss)
        columns = design(public)
        weights = ~np.isnan(columns).any(axis=1, keepdims=True) * 1.0
        x = np.nan_to_num(columns)[None] * weights
        equations = Equations(
            LOSSES[self.loss], Side(x, 0.0), Side(x, 1.0), self.penalty * ~first, weights
        )
        tolerance = self.tolerance or (DIRECT_FIT if self.linear else ITERATIVE_FIT)
        fit = Fit(equations, secret_type, tolerance, design, unsure_digits=self.digits is None)
        output = printed(self.path, numbers, terms.rows, terms.cells)
        return fit, replace(
            output, steps=likely_steps(output)
        ) if self.digits == "padded" else output
