"""The coefficients of kernel ridge regression."""

from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from leakgauge.core import (
    EVERY_TYPE,
    Array,
    InverseMatrix,
    LeakgaugeError,
    PublicColumns,
    Secret,
    Shape,
    Size,
    Stream,
)
from leakgauge.methods.kernels import Kernel
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.query import ByClass, Query

# Up to here, a spare copy of K is worth its memory: it serves every ridge of a sweep.
KEPT_RECORDS = 3000


class KernelRidge(Release):
    """α = (K + λI)⁻¹ y, with λ = `ridge`. A categorical secret has an α for each class."""

    kind: Literal["kernel_ridge"] = "kernel_ridge"
    kernel: Kernel
    ridge: float = Field(1.0, gt=0, description="λ, which scikit-learn calls `alpha`.")
    batched = ("ridge",)
    predicts = True
    secret_types = EVERY_TYPE

    def units(self, shape: Shape) -> str:
        return f"dual coefficients of a kernel on {shape.scaling}"

    def size(self, shape: Shape) -> Size:
        if not self.kernel.definite:
            raise LeakgaugeError(
                "release.kernel: kernel ridge needs a positive semidefinite kernel, and a negative"
                " `a` or `b` can make it indefinite. Set both to 0 or more."
            )
        self.kernel.check(shape.d)
        return Size(shape.n, shape.n, shape.n**2, "inverse")

    def bind(self, public: PublicColumns, secret_type: Secret, stream: Stream) -> Query:
        return ByClass.of(Coefficients(self.kernel, self.ridge, public.matrix), secret_type)


class Coefficients(Query):
    def __init__(self, kernel: Kernel, ridge: float, points: Array) -> None:
        shifted = _kernel_matrix(kernel, points)
        np.fill_diagonal(shifted, shifted.diagonal() + ridge)
        super().__init__(InverseMatrix(shifted))
        self._kernel, self._ridge, self._points = kernel, ridge, points

    def prediction_basis(self) -> tuple[Array, Array]:
        # K may be singular, and then nothing would bound the noise on α.
        floored = _kernel_matrix(self._kernel, self._points)
        np.fill_diagonal(floored, floored.diagonal() + self._ridge / 100)
        return floored, np.linalg.inv(floored)

    def predict(self, values: Array, others: PublicColumns) -> Array:
        # Callers pass the same `others` for every scale, and keep it alive meanwhile.
        across = self.matrix.remember(
            ("across", id(others)), lambda: self._kernel.matrix(others.matrix, self._points)
        )
        return across @ values


def _kernel_matrix(kernel: Kernel, points: Array) -> Array:
    if len(points) > KEPT_RECORDS:
        return kernel.matrix(points)
    return _kept_matrix(kernel, np.asarray(points, dtype=float).tobytes(), points.shape).copy()


@lru_cache(maxsize=1)
def _kept_matrix(kernel: Kernel, points: bytes, shape: tuple[int, int]) -> Array:
    return kernel.matrix(np.frombuffer(points).reshape(shape))
