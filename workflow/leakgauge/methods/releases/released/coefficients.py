"""The coefficients of a kernel ridge model that was fitted elsewhere, on its own scaling."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import Array, Size, Stream
from leakgauge.files.outputs.numbers import read_vector
from leakgauge.methods.datasets import Public, Shape
from leakgauge.methods.datasets.encoding import encode
from leakgauge.methods.kernels import Kernel
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.kernel_ridge import Coefficients, KernelRidge
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.released.base import Released
from leakgauge.methods.releases.released.publication import PrintedNumbers, Publication

Scaling = Literal["zscore", "zscore_sample", "minmax", "none"]
# Of the largest coefficient.
ARITHMETIC = 1e-9
# Coefficients that give every bit back this closely came from this table, whatever their digits.
BACKWARD_ERROR = 0.01


class ReleasedKernelRidge(Released):
    """A file with α = (K + λI)⁻¹ y, which scikit-learn calls `dual_coef_`."""

    kind: Literal["released_kernel_ridge"] = "released_kernel_ridge"
    kernel: Kernel
    ridge: float = Field(1.0, gt=0, description="λ, which scikit-learn calls `alpha`.")
    scaling: Scaling = Field(
        "zscore", description="How the model scaled its columns. `zscore_sample` divides by n − 1."
    )
    scale_levels: bool = Field(False, description="Whether the 0/1 columns of labels were too.")
    drop_first: bool = Field(False, description="Whether each first label has no 0/1 column.")
    predicts = True
    causes = (
        "the model's `kernel`, `ridge`, `scaling`, `scale_levels` and `drop_first` (--release);"
        " that it used just the public columns (--public), and a secret coded 0 and 1"
    )

    def size(self, shape: Shape) -> Size:
        if not self.simulate:
            read_vector(self.path, shape.n)
        return KernelRidge(kernel=self.kernel, ridge=self.ridge).size(shape)

    def bind(self, public: Public, stream: Stream) -> Query:
        return _ScaledCoefficients(self.kernel, self.ridge, self.scaler(public), public)

    def publication(self, public: Public, stream: Stream) -> Publication:
        numbers, rows = read_vector(self.path, len(public.matrix))
        arithmetic = np.full(len(rows), ARITHMETIC * np.abs(numbers.values).max())
        return _Vector(self.bind(public, stream), numbers, rows, arithmetic)

    def scaler(self, fitted: Public) -> Callable[[Public], Array]:
        """The model's own points for any records, with the scaling learnt from `fitted`."""
        widths = [len(c.levels or ()) for c in fitted.columns or ()] or [0] * fitted.matrix.shape[1]
        # Each encoded column's place among its labels, or −1 for a number.
        places = np.concatenate([np.arange(width) if width else [-1] for width in widths])
        kept = (places != 0) | (not self.drop_first)

        def raw(public: Public) -> Array:
            return encode(public.columns, standardize=False) if public.columns else public.matrix

        points = raw(fitted)
        centre, spread = points.mean(axis=0), points.std(axis=0, ddof=self.scaling != "zscore")
        if self.scaling == "minmax":
            centre, spread = points.min(axis=0), np.ptp(points, axis=0)
        scaled = ((places < 0) | self.scale_levels) & (self.scaling != "none")
        centre, spread = np.where(scaled, centre, 0), np.where(scaled & (spread > 0), spread, 1)
        return lambda public: ((raw(public) - centre) / spread)[:, kept]


class _ScaledCoefficients(Coefficients):
    def __init__(
        self, kernel: Kernel, ridge: float, scaler: Callable[[Public], Array], public: Public
    ) -> None:
        super().__init__(kernel, ridge, scaler(public))
        self._scaler = scaler

    def predict(self, values: Array, others: Public) -> Array:
        scaled = self.matrix.remember(
            ("scaled", id(others)), lambda: Public(self._scaler(others), others.prevalence)
        )
        return super().predict(values, scaled)


class _Vector(PrintedNumbers):
    def check(self, secret: Array, noise: Noise, scale: float) -> str | None:
        problem = super().check(secret, noise, scale)
        # Single precision, or a badly conditioned kernel, spoils more digits than were printed.
        misfit = np.abs(self.query.matrix.solve(self.values[:, None])[:, 0] - secret).max()
        return None if scale == 0 and misfit < BACKWARD_ERROR else problem
