"""What a region fixes when its points need not be whole: linear algebra and linear programs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.core import Array, decompose
from leakgauge.methods.attacks.exact.region import Contradiction, Region

BACKSTOP_SECONDS = 900
# HiGHS drops tiny entries and has tolerances of its own, so it is given a little room.
ROOM = 1e-9
# What starting a program costs, in entries of its matrix.
OVERHEAD = 1500
LARGE_ENTRIES = 5000
NEWTON_STEPS, CONJUGATE_STEPS = 40, 500
CHUNK_ENTRIES = 2**22


class SolverFailure(Exception):
    """HiGHS gave no answer, or ran into the time limit."""


@dataclass
class Budget:
    """Work that may still be done, in matrix entries handed to a solver. It ignores the clock."""

    left: float
    ran_out: bool = False

    def affords(self, work: float) -> bool:
        self.ran_out |= work > self.left
        return work <= self.left

    def spend(self, work: float) -> bool:
        """Pay for the work if that is possible."""
        paid = self.affords(work)
        self.left -= paid * work
        return paid


def program_work(region: Region) -> float:
    return region.rows.nnz + OVERHEAD


def relaxed(region: Region, step: float = 1.0) -> Region:
    """Fix all that the relaxation holds at a bound, by one linear program.

    It moves every variable δ = step/2g off its bounds, as far as that can be done. In the dual, a
    signed sum of rows, each one that stays behind has a coefficient of at least 1, and the slack
    is at most gδ. So this one sum holds them all within step/2 of their bounds.
    """
    while True:
        variables, rest = region.reduced()
        if not len(variables):
            return region
        rest = rest.distinct()
        margins = np.fmin(step / (2 * len(variables)), (rest.most - rest.least) / 4)
        large = rest.rows.nnz > LARGE_ENTRIES and np.isfinite(rest.most - rest.least).all()
        narrower = _centred(rest, margins) if large and rest.whole else None
        if narrower is rest:
            return region
        if narrower is None:
            break
        region = region.merged(variables, narrower).tightened()
    found = spread(rest, margins, margins)
    if found is None:
        raise Contradiction
    return region.merged(variables, rest.certified(found[1][None])).tightened()


def _centred(region: Region, margins: Array) -> Region | None:
    """A shortcut past the program: Newton's method for the region's analytic centre.

    If that point is `margins` inside the box, nothing is fixed and the region itself is returned.
    If something is fixed, the steps turn into its proof. None if neither happens soon.
    """
    from scipy.sparse import eye_array, hstack
    from scipy.sparse.linalg import LinearOperator, cg

    (low, high), (lower, upper) = region.reach(region.rows), _roomy(region)
    count, size = region.rows.shape
    # Each row's sum is one more bounded variable, which makes all the limits equations.
    columns = hstack([region.rows, -eye_array(count)], format="csr")
    starts = np.append(region.least, np.fmax(lower, low))
    spans = (np.append(region.most, np.fmin(upper, high)) - starts).clip(min=0)
    across, squares, multipliers = columns.T.tocsr(), columns**2, np.zeros(count)
    ridge = 1e-12 * (squares @ spans)
    for _ in range(NEWTON_STEPS):
        pulls = across @ multipliers
        point, weights = (
            starts + spans * _share(pulls),
            spans / (_share(pulls) ** -2 + _share(-pulls) ** -2),
        )
        missing, diagonal = -(columns @ point), squares @ weights + ridge
        hessian = LinearOperator(
            (count, count), lambda v, w=weights: columns @ (w * (across @ v)) + ridge * v
        )
        scaling = LinearOperator((count, count), lambda v, d=diagonal: v / d)
        step = cg(hessian, missing, rtol=1e-4, atol=1e-11, maxiter=CONJUGATE_STEPS, M=scaling)[0]
        change = across @ step
        x = (point + weights * change)[:size]
        sums = region.rows @ x
        inside = np.fmin(x - region.least, region.most - x) >= margins
        if inside.all() and np.fmax(lower - sums, sums - upper).max() < 1e-4 * margins.min():
            return region
        narrower = region.certified(np.array([step, multipliers]))
        if not narrower.open.all():
            return narrower
        if np.abs(change).max() < 1e-3:
            break
        # Halve the step while the dual objective, which is convex, rises at its end.
        length = 1.0
        while length > 1e-3 and change @ (
            starts + spans * _share(pulls + length * change)
        ) > 0.1 * (missing @ step):
            length /= 2
        multipliers += length * step
    return None


def _share(pull: Array) -> Array:
    """The s in (0, 1) that maximises pull·s + log s + log(1 − s)."""
    nearer = 2 / (np.hypot(pull, 2) + 2 + np.abs(pull))
    return np.where(pull < 0, nearer, 1 - nearer)


def spread(region: Region, up: Array, down: Array) -> tuple[Array, Array] | None:
    """A point that is `up` above its lower bounds and `down` below its upper ones, or nearly.

    Returns it with the rows' multipliers, or None if the solver finds the region empty.
    """
    least, most = _finite_box(region)
    count, none = len(least), np.zeros(len(least))
    # x is a sum of three pieces, of which the first is rewarded and the last is charged.
    lows = np.concatenate([none, least, none])
    highs = np.concatenate([up, np.fmax(most - up - down, least), down])
    used = np.flatnonzero(np.concatenate([up > 0, none == 0, down > 0]))
    costs = np.repeat([-1.0, 0.0, 1.0], count)[used]
    found = _minimise(region, region.rows[:, used % count], costs, lows[used], highs[used])
    return found and (np.bincount(used % count, found[0]), found[1])


def maximum(region: Region, objective: Array) -> tuple[float, Array]:
    """A proven upper bound on objective @ x, and the solver's best point."""
    from scipy.sparse import csr_array, hstack, vstack

    found = _minimise(region, region.rows, -objective, *_finite_box(region))
    if found is None:
        raise Contradiction
    # With z = objective @ x as one more variable and row, the bound is one on a variable.
    count, zero = len(region.lower), np.zeros(1)
    rows = hstack(
        [vstack([region.rows, csr_array(-objective[None])]), np.eye(count + 1, 1, -count)]
    )
    lifted = Region(
        csr_array(rows),
        np.append(region.lower, zero),
        np.append(region.upper, zero),
        np.append(region.least, -np.inf),
        np.append(region.most, np.inf),
        False,
        np.append(region.magnitude, np.abs(objective) @ region.magnitude),
        np.append(region.origin, -1),
    )
    return float(lifted.certified(np.append(found[1], 1)[None]).most[-1]), found[0]


def refutation(region: Region, weights: Array | None = None) -> Array | None:
    """The multipliers of least weighted ℓ₁ norm that show a region to be empty, once verified.

    They are the dual of the least t with lower − t·weights ≤ rows @ x ≤ upper + t·weights.
    """
    from scipy.sparse import hstack, vstack

    count, ends = len(region.lower), np.concatenate([region.upper, -region.lower])
    finite = np.flatnonzero(np.isfinite(ends))
    give = np.tile(np.ones(count) if weights is None else weights, 2)[:, None]
    rows = hstack([vstack([region.rows, -region.rows]), -give], format="csr")[finite]
    bounds = np.vstack([np.transpose(_finite_box(region)), [0, np.inf]])
    found = _highs(np.eye(1, len(bounds), len(bounds) - 1)[0], bounds, A_ub=rows, b_ub=ends[finite])
    if found is None:
        return None
    signed = np.bincount(
        finite % count, np.where(finite < count, -1, 1) * found.ineqlin.marginals, count
    )
    return signed if region.is_refuted_by(signed) else None


def isolated(region: Region) -> Region:
    """Bound each variable that the rows nearly isolate, as two models that differ by a record do.

    Its multipliers are those of the best linear estimate, if every end were a standard deviation.
    """
    from scipy.sparse import diags_array

    variables, rest = region.reduced()
    rest = rest.take(np.flatnonzero(np.isfinite(rest.upper - rest.lower)))
    if not rest.rows.nnz:
        return region
    spans, widths = rest.most - rest.least, rest.upper - rest.lower
    bounded = bool(np.isfinite(spans).all())
    if not bounded:  # Then the other variables must cancel exactly, whatever that costs in width.
        spans, widths = np.ones(len(spans)), 0 * widths
    rows = rest.rows @ diags_array(spans)
    widths = np.fmax(widths, 1e-5 * np.sqrt((rows**2).sum(axis=1)))
    rows = diags_array(1 / widths) @ rows
    dense = np.prod(rows.shape) < max(CHUNK_ENTRIES / 4, 4 * rows.nnz)
    svd = decompose(rows.toarray() if dense else rows)
    right = svd.to_records(np.eye(len(svd.values)))
    shares = svd.values**2 / (svd.values**2 + bounded)
    chosen = np.flatnonzero(right**2 @ shares > 0.5)
    size = max(1, CHUNK_ENTRIES // sum(rows.shape))
    for first in range(0, len(chosen), size):
        weights = svd.to_rows((right[chosen[first : first + size]] * shares / svd.values).T)
        rest = rest.certified(weights.T / widths)
    return region.merged(variables, rest).tightened()


def _finite_box(region: Region) -> tuple[Array, Array]:
    """The box, cut off far away. That guides the solver, and no proof relies on it."""
    far = 100 * region.magnitude
    return np.fmax(region.least, -far), np.fmin(region.most, far)


def _minimise(
    region: Region, columns: Any, costs: Array, lows: Array, highs: Array
) -> tuple[Array, Array] | None:
    """The best point and its multipliers, which are positive where a row's upper end binds."""
    from scipy.sparse import eye_array, hstack

    count = len(region.lower)
    lower, upper = _roomy(region)
    found = _highs(
        np.append(costs, np.zeros(count)),
        np.transpose([np.append(lows, lower), np.append(highs, upper)]),
        A_eq=hstack([columns, -eye_array(count)], format="csc"),
        b_eq=np.zeros(count),
    )
    if found is None:
        return None
    multipliers = -found.eqlin.marginals
    multipliers[np.isinf(np.where(multipliers > 0, upper, lower))] = 0
    return found.x[: len(costs)], multipliers


def _roomy(region: Region) -> tuple[Array, Array]:
    """The ends, with those of an equation in whole numbers made equal again."""
    fractions = region.rows.copy()
    fractions.data %= 1
    integral = region.whole & (fractions.sum(axis=1) == 0)
    room = ROOM * (1 + (region.rows != 0) @ np.fmin(region.magnitude, 1))
    return (
        np.where(integral, np.ceil(region.lower), region.lower - room),
        np.where(integral, np.floor(region.upper), region.upper + room),
    )


def _highs(costs: Array, bounds: Array, **rows: Any) -> Any:
    """SciPy's result, or None for an infeasible program."""
    from scipy.optimize import linprog

    large = next(iter(rows.values())).nnz > LARGE_ENTRIES
    # Presolve can take narrow rows for contradictory ones, and finds little in a reduced region.
    options = {"time_limit": BACKSTOP_SECONDS, "presolve": False}
    method = "highs-ipm" if large else "highs-ds"
    found = linprog(costs, bounds=bounds, method=method, options=options, **rows)
    if found.status not in (0, 2):
        raise SolverFailure(found.message)
    return found if found.success else None
