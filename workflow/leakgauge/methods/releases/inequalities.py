"""Systems in which some rows say only that aᵀy ≤ c."""

from typing import Any

import numpy as np

from leakgauge.core import Array, ExplicitMatrix, LinearSystem, NoiseLaw

# Exact rows outweigh inequalities by this much. More would spoil the conditioning.
EXACT_WEIGHT = 100


def with_inequalities(
    rows: Any, values: Array, sd: float, capped: Array, caps: Array, prevalence: float
) -> LinearSystem:
    """Read `rows @ y ≈ values`, except that each `capped` row only stays below its cap.

    Under the prior t = aᵀy is about N(m, s²). With β = (c − m)/s, λ = φ(β)/Φ(β) and
    δ = λ(β + λ), learning t ≤ c changes its mean and variance just as observing
    m − s/(β + λ) with variance s²(1 − δ)/δ would. That observation stands for the row.
    """
    from scipy.sparse import diags_array
    from scipy.special import erfcx

    part = rows[np.flatnonzero(capped)]
    total, size = part.sum(axis=1), abs(part).sum(axis=1)
    spread = np.sqrt(max(prevalence * (1 - prevalence), 1e-4) * (part**2).sum(axis=1))
    informative = (caps < (total + size) / 2) & (spread > 0)
    spread = np.where(informative, spread, 1.0)
    beta = np.clip((caps - prevalence * total) / spread, -1e3, 8)
    hazard = np.sqrt(2 / np.pi) / erfcx(-beta / np.sqrt(2))
    shrink = np.minimum(hazard * (beta + hazard), 1 - 1e-6)
    precision = np.sqrt(shrink / (1 - shrink)) / spread * (informative & (beta < 6))

    common = max(sd, 1 / (EXACT_WEIGHT * precision.max())) if precision.any() else sd
    if capped.all():
        common = 1.0
    weights = np.ones(len(capped))
    weights[capped] = common * precision
    values, lower, upper = values.copy(), values.copy(), values.copy()
    values[capped] = (prevalence * total - spread / (beta + hazard))[:, None]
    lower[capped] = np.minimum((total - size) / 2, caps)[:, None]
    upper[capped] = caps[:, None]
    column = weights[:, None]
    matrix = ExplicitMatrix(diags_array(weights, format="csr") @ rows)
    return LinearSystem(
        matrix,
        column * values,
        NoiseLaw(common, only_limits=sd == 0),
        (column * lower, column * upper),
    )
