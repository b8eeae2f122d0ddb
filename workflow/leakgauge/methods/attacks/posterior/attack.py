"""The attack's stages in order, and what they cost."""

from dataclasses import replace
from typing import Literal

import numpy as np

from leakgauge.core import (
    Array,
    Estimate,
    Evidence,
    Knowledge,
    Matrix,
    PublicColumns,
    Size,
    Status,
    prevalence_of,
)
from leakgauge.methods.attacks.base import Attack, factoring_cost
from leakgauge.methods.attacks.gaussian import GaussianSystem, gaussian_system
from leakgauge.methods.attacks.posterior.cells import CellEquations, Cells
from leakgauge.methods.attacks.posterior.passing import Reading, pass_messages
from leakgauge.methods.attacks.posterior.prior import Prior, logit
from leakgauge.methods.attacks.posterior.search import answer, search
from leakgauge.methods.attacks.posterior.spectrum import Spectrum, balanced_modes, plain_modes
from leakgauge.methods.attacks.posterior.trend import fit_trend, smooth_features
from leakgauge.methods.attacks.posterior.twins import Twins
from leakgauge.methods.bounds.differencing import implied_groups

EXPOSED = 0.99
SURE = 0.999
# Steps of one trial, restarts included, averaged over a whole curve.
MEAN_STEPS = 25
# As operations of a matrix product that take as long: a record's share of a step, and a trend.
RECORD_WORK = 1500.0
TREND_WORK = 1e9


class Posterior(Attack):
    """P(yᵢ = 1) given the release, by expectation propagation with a prior learnt from it."""

    kind: Literal["posterior"] = "posterior"
    gives_probabilities = True
    secret_types = ("binary",)

    def estimate(self, evidence: Evidence, knowledge: Knowledge) -> Estimate:
        system = gaussian_system(evidence, knowledge.secret_type)
        matrix, prevalence = system.matrix, prevalence_of(knowledge.secret_type)
        scores = np.full((matrix.shape[1], system.draws), prevalence)
        usable = np.isfinite(system.values.sum(axis=0))
        if 0 < prevalence < 1 and usable.any() and matrix.column_norms().any():
            limits = system.limits and (system.limits[0][:, usable], system.limits[1][:, usable])
            finite = replace(system, values=system.values[:, usable], limits=limits)
            scores[:, usable] = _infer(finite, knowledge.public, prevalence)
        usable &= np.isfinite(scores).all(axis=0)
        scores[:, ~usable] = prevalence
        return Estimate(scores.clip(0, 1), np.where(usable, Status.OK, Status.NOT_CONVERGED))

    def memory(self, size: Size, draws: int) -> float:
        # Two factorisations, of A and of its scaled copy, and the features with their kernel.
        fixed = factoring_cost(size)[0] + 24.0 * (size.rank**2 + size.entries) + 8e3 * size.records
        return fixed + draws * (300.0 * size.records + 80.0 * size.rows)

    def work(self, size: Size) -> tuple[float, float]:
        # A sparse matrix is multiplied in every step, and far more slowly than a dense one.
        products = 4.0 * size.rank * size.records
        if size.form == "sparse":
            products = 4.0 * size.rank**2 + 200.0 * size.entries
        once = 2 * factoring_cost(size)[1] + TREND_WORK
        return once, 8.0 * size.entries + MEAN_STEPS * (products + RECORD_WORK * size.records)


def _infer(system: GaussianSystem, public: PublicColumns, prevalence: float) -> Array:
    matrix = system.matrix
    spectrum, features = _spectrum(matrix), smooth_features(public)
    trend = fit_trend(system, plain_modes(matrix), features, public, prevalence)
    reading = Reading(spectrum, spectrum.modes.read(system.values), system.sd, system.flip)
    belief, odds = np.empty((2, matrix.shape[1], system.draws))

    if (flat := trend.share == 0).any():
        even = np.full((len(belief), flat.sum()), logit(np.array(prevalence)), spectrum.dtype)
        found = answer(reading.take(flat), Prior(even, system.flip))
        belief[:, flat], odds[:, flat] = found.belief, found.odds
    if (smooth := ~flat).any():
        columns: Array = features.matrix.astype(spectrum.dtype)
        found = search(reading.take(smooth), trend.take(smooth), columns, prevalence)
        belief[:, smooth], odds[:, smooth] = found.belief, found.odds

    _consult_cells(system, belief, odds)
    matrix.remember("posterior: twins", lambda: Twins(matrix)).share(belief, odds)
    settle_forced(system, belief)
    return belief


def _consult_cells(system: GaussianSystem, belief: Array, odds: Array) -> None:
    """Run again with per-record variances where counts can give records away, in place.

    This run cannot grow sure by chance, which the first can in a table. So it has the last
    word where it is sure or the surer one, and elsewhere the two are averaged, unless it confirms a
    complete solution bit for bit.
    """
    matrix, sd, spectrum = system.matrix, system.sd, _spectrum(system.matrix)
    cells = matrix.remember("posterior: cells", lambda: Cells(matrix))
    draws = cells.revealing(system.values, sd)
    solved = np.abs(belief - 0.5).min(axis=0) > SURE - 0.5
    if len(spectrum.modes.svd.values) == len(belief):
        draws &= ~solved
    if draws.any():
        prior = Prior(odds[:, draws], system.flip)
        equations = CellEquations(cells, spectrum, system.values[:, draws], sd, prior.rate())
        first, second = belief[:, draws], pass_messages(equations, prior).belief
        surer = np.abs(second - 0.5) > np.minimum(np.abs(first - 0.5), EXPOSED - 0.5)
        confirmed = solved[draws] & ((first > 0.5) == (second > 0.5)).all(axis=0)
        merged = np.where(surer, second, (first + second) / 2)
        belief[:, draws] = np.where(confirmed, first, merged)


def _spectrum(matrix: Matrix) -> Spectrum:
    return matrix.remember("posterior: spectrum", lambda: Spectrum(balanced_modes(matrix)))


# Past this many entries the linear program takes longer than all the rest.
MOST_ENTRIES = 150_000


def settle_forced(system: GaussianSystem, belief: Array) -> None:
    """Be sure of each bit that has one value in every solution within [0, 1]ⁿ, in place."""
    rows = system.matrix.explicit()
    if not system.exact or isinstance(rows, np.ndarray) or rows.nnz > MOST_ENTRIES:
        return
    ends = np.vstack(system.limits or (system.values, system.values))
    distinct, which = np.unique(ends, axis=1, return_inverse=True)
    for number, column in enumerate(distinct.T):
        draws = np.flatnonzero(which == number)
        if np.abs(belief[:, draws[0]] - 0.5).min() < 0.49:
            groups, counts = implied_groups(rows, *np.split(column, 2))
            group, record = groups.nonzero()
            belief[np.ix_(record, draws)] = (counts[group] > 0)[:, None]
