"""The coefficients of a kernel ridge model that was fitted elsewhere, on its own scaling."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import Array, Evidence, Output, PublicColumns, Secret, Shape, Size, Stream
from leakgauge.files.outputs.numbers import read_vector
from leakgauge.methods.datasets.encoding import encode
from leakgauge.methods.kernels import Kernel
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.kernel_ridge import Coefficients, KernelRidge
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.released.base import Released, likely_steps, printed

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

    def bind(self, public: PublicColumns, secret_type: Secret, stream: Stream) -> Query:
        return _ScaledCoefficients(self.kernel, self.ridge, self.scaler(public), public)

    def load(self, public: PublicColumns, secret_type: Secret) -> tuple[Query, Output]:
        file = printed(self.path, *read_vector(self.path, len(public)))
        return _ScaledCoefficients(self.kernel, self.ridge, self.scaler(public), public), file

    def scaler(self, fitted: PublicColumns) -> Callable[[PublicColumns], Array]:
        """The model's own points for any records, with the scaling learnt from `fitted`."""
        widths = [len(c.levels or ()) for c in fitted.columns or ()] or [0] * fitted.matrix.shape[1]
        # Each encoded column's place among its labels, or −1 for a number.
        places = np.concatenate([np.arange(width) if width else [-1] for width in widths])
        kept = (places != 0) | (not self.drop_first)

        def raw(public: PublicColumns) -> Array:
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
        self,
        kernel: Kernel,
        ridge: float,
        scaler: Callable[[PublicColumns], Array],
        public: PublicColumns,
    ) -> None:
        super().__init__(kernel, ridge, scaler(public))
        self._scaler = scaler

    def predict(self, values: Array, others: PublicColumns) -> Array:
        scaled = self.matrix.remember(
            ("scaled", id(others)), lambda: PublicColumns(self._scaler(others))
        )
        return super().predict(values, scaled)

    def slack(self, output: Output) -> Array | float:
        arithmetic = ARITHMETIC * np.abs(output.values).max() if output.labels else 0
        return output.steps / 2 + arithmetic

    def read(self, output: Output, noise: Noise, scale: float) -> Evidence:
        evidence = super().read(output, noise, scale)
        if not output.labels:
            return evidence
        sd = self.sd(replace(output, steps=likely_steps(output)), noise, scale)
        # The file may have passed its check by the backward error alone.
        reach = BACKWARD_ERROR * self.matrix.column_norms(1)[:, None]
        return replace(
            evidence, sd=np.asarray(sd), lower=evidence.lower - reach, upper=evidence.upper + reach
        )

    def check(self, output: Output, secret: Array, noise: Noise, scale: float) -> str | None:
        # Single precision, or a badly conditioned kernel, spoils more digits than were printed.
        if scale == 0 and np.abs(self.matrix.solve(output.values) - secret).max() < BACKWARD_ERROR:
            return None
        return super().check(output, secret, noise, scale)
