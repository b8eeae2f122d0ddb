"""A Gaussian stand-in for the evidence, for attacks that know only equations with equal noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from leakgauge.core import (
    Array,
    Evidence,
    ExplicitMatrix,
    InverseMatrix,
    Matrix,
    Secret,
    pile,
)

# Exact rows outweigh inequalities by this much. More would spoil the conditioning.
EXACT_WEIGHT = 100
# Beside noisy ones, an exact release is weighted as if a typical record moved it by this many SDs.
EXACT_MU = 1e4


@dataclass(frozen=True)
class GaussianSystem:
    """A y + N(0, sd²) = values, with the rows scaled so that they share one noise."""

    matrix: Matrix
    values: Array
    """m × T."""
    sd: float
    flip: float = 0.0
    """The chance that each bit was flipped before the release was computed."""
    limits: tuple[Array, Array] | None = None
    """Finite ends of A y, each m × T, where some rows stand for inequalities.

    Both ends of any other row are its value.
    """
    exact: bool = False
    """Whether the secret meets `limits`, or else `values`, with no error at all."""

    @property
    def draws(self) -> int:
        return self.values.shape[1]


def gaussian_system(evidence: Evidence, secret_type: Secret) -> GaussianSystem:
    """Weigh each row by its noise, and turn each inequality into an equation that says as much."""
    systems = [_one_release(part, secret_type) for part in evidence.parts()]
    return systems[0] if len(systems) == 1 else _combined(systems, secret_type)


def _one_release(evidence: Evidence, secret_type: Secret) -> GaussianSystem:
    matrix, values, flip = evidence.matrix, evidence.values, float(evidence.flip.max(initial=0))
    valued: Array = np.count_nonzero(~np.isnan(values), axis=1) > 0
    sds = evidence.sd[valued]
    sd, weights = float(sds.max(initial=0)), np.ones(len(values))
    if isinstance(matrix, InverseMatrix):  # Weights would cost it its structure.
        sd = math.sqrt(np.mean(sds**2)) if np.ptp(sds) else sd
    elif sd and np.ptp(sds):
        least = sds[sds > 0].min()
        weights[valued] = sd / np.where(sds > 0, sds, least / EXACT_WEIGHT)
    exact = sd == 0 and flip == 0
    if not valued.all():
        system = _with_inequalities(evidence, weights, sd, ~valued, secret_type)
        return replace(system, flip=flip, exact=exact)
    if (weights != 1).any():
        matrix, values = ExplicitMatrix(_scaled(matrix, weights)), weights[:, None] * values
    return GaussianSystem(matrix, values, sd, flip, exact=exact)


def _with_inequalities(
    evidence: Evidence, weights: Array, sd: float, capped: Array, secret_type: Secret
) -> GaussianSystem:
    """Stand in for the `capped` rows, which have ends and no value.

    Under the prior t = aᵀy is about N(m, s²). With β = (c − m)/s, λ = φ(β)/Φ(β) and
    δ = λ(β + λ), learning t ≤ c changes its mean and variance just as observing
    m − s/(β + λ) with variance s²(1 − δ)/δ would. A lower end is a cap on −t.
    """
    from scipy.special import erfcx

    rows = evidence.matrix.explicit()
    # A count of at most 4 is below 4.5, which suits the normal approximation.
    lower, upper = evidence.lower[:, 0], evidence.upper[:, 0] + evidence.whole / 2
    least = _extremes(rows, secret_type)[0]
    floored = np.flatnonzero(capped & (lower > least))
    caps = np.concatenate([upper[capped], (evidence.whole / 2 - lower)[floored]])
    rows = pile([rows, -rows[floored]])
    capped = np.pad(capped, (0, len(floored)), constant_values=True)
    values, weights = (np.concatenate([a, a[floored]]) for a in (evidence.values, weights))

    part = rows[np.flatnonzero(capped)]
    (least, most), records = _extremes(part, secret_type), part.shape[1] // secret_type.width
    caps, mean = np.minimum(caps, most), (part @ secret_type.mean(records))[:, 0]
    variance = secret_type.variance(records)[:, 0]
    spread = np.sqrt(part**2 @ (np.maximum(variance, 1e-4) if secret_type.whole else variance))
    informative = (caps < most) & (spread > 0)
    spread = np.where(informative, spread, 1.0)
    beta = np.clip((caps - mean) / spread, -1e3, 8)
    hazard = np.sqrt(2 / np.pi) / erfcx(-beta / np.sqrt(2))
    shrink = np.minimum(hazard * (beta + hazard), 1 - 1e-6)
    precision = np.sqrt(shrink / (1 - shrink)) / spread * (informative & (beta < 6))
    common = max(sd, 1 / (EXACT_WEIGHT * precision.max())) if precision.any() else sd
    if capped.all():
        common = 1.0

    weights[capped] = common * precision
    lower, upper = values.copy(), values.copy()
    values[capped] = (mean - spread / (beta + hazard))[:, None]
    lower[capped] = np.minimum(least, caps)[:, None]
    upper[capped] = caps[:, None]
    matrix, column = ExplicitMatrix(_scaled(ExplicitMatrix(rows), weights)), weights[:, None]
    return GaussianSystem(matrix, column * values, common, limits=(column * lower, column * upper))


def _extremes(rows: Any, secret_type: Secret) -> tuple[Array, Array]:
    """The least and the most of each row over the secret's box, or within 10 SDs if it has none."""
    mean, sd = secret_type.mean(1).max(), math.sqrt(secret_type.variance(1).max())
    low, high = secret_type.box if secret_type.bounded else (mean - 10 * sd, mean + 10 * sd)
    middle, reach = rows.sum(axis=1) * (low + high) / 2, abs(rows).sum(axis=1) * (high - low) / 2
    return middle - reach, middle + reach


def _combined(systems: Sequence[GaussianSystem], secret_type: Secret) -> GaussianSystem:
    """Stack the systems, with each one's rows scaled to the first one's noise."""
    if len({system.flip for system in systems}) > 1:
        systems = [_unflipped(system, secret_type) if system.flip else system for system in systems]
    matrices = tuple(system.matrix for system in systems)
    typical = np.array([math.sqrt(np.mean(m.column_norms() ** 2)) or 1.0 for m in matrices])
    stated = np.array([system.sd for system in systems]) / typical
    # Rows of wildly different weight would cost more digits than they are worth.
    sds = typical * np.maximum(stated, min(stated.max(), 1) / EXACT_MU if stated.any() else 1)
    # Rounded, so that every scale of a sweep meets the same matrix.
    weights = tuple(float(f"{weight:.11g}") for weight in sds[0] / sds)

    def weighted(blocks: Sequence[Array]) -> Array:
        return np.vstack([weight * block for weight, block in zip(weights, blocks, strict=True)])

    limits = None
    if any(system.limits for system in systems):
        lower, upper = zip(*(s.limits or (s.values, s.values) for s in systems), strict=True)
        limits = weighted(lower), weighted(upper)
    return GaussianSystem(
        _weighted_stack(matrices, weights),
        weighted([system.values for system in systems]),
        sds[0] if stated.any() else 0.0,
        systems[0].flip,
        limits,
        all(system.exact for system in systems),
    )


def _unflipped(system: GaussianSystem, secret_type: Secret) -> GaussianSystem:
    """Flips as the white noise that they leave on orthonormal rows, once their bias is removed."""
    basis, values = system.matrix.row_space(system.values)
    chances = secret_type.flipped_mean(np.array([0.0, 1.0]), system.flip)
    contrast, noise = max(chances[1] - chances[0], 1e-9), chances * (1 - chances)
    values = (values - chances[0] * basis.apply(np.ones((basis.shape[1], 1)))) / contrast
    ones = 1 / secret_type.width
    return GaussianSystem(basis, values, math.sqrt(noise @ [1 - ones, ones]) / contrast)


@lru_cache(maxsize=1)
def _weighted_stack(matrices: tuple[Matrix, ...], weights: tuple[float, ...]) -> Matrix:
    return ExplicitMatrix(pile([w * m.explicit() for w, m in zip(weights, matrices, strict=True)]))


def _scaled(matrix: Matrix, weights: Array) -> Any:
    from scipy.sparse import diags_array

    return diags_array(weights, format="csr") @ matrix.explicit()
