"""The posterior attack on contingency tables, where a few cells give their records away."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from leakgauge.core import ExplicitMatrix, LinearSystem, NoiseLaw, Size, Status
from leakgauge.methods.attacks.posterior import Posterior
from leakgauge.methods.datasets import Public


def population(n, columns, levels, draws, slope=0.0):
    """Categories of very unequal size, and secrets that follow the first column by `slope`."""
    random = np.random.default_rng(0)
    shares = 0.5 ** np.arange(levels)
    codes = random.choice(levels, (n, columns), p=shares / shares.sum())
    chances = expit(slope * (codes[:, :1] - 1) - 0.8)
    return Public(codes.astype(float), chances.mean()), random.random((n, draws)) < chances


def tables(public, k):
    """One row for each occupied cell of each table of k columns."""
    n, blocks = len(public.matrix), []
    for columns in itertools.combinations(public.matrix.T, k):
        cells = np.unique(np.array(columns).T, axis=0, return_inverse=True)[1].ravel()
        blocks.append(sparse.csr_array((np.ones(n), (cells, np.arange(n)))))
    return sparse.vstack(blocks, format="csr")


def attack(rows, secrets, public, sd=0.0):
    counts = rows @ secrets.astype(float)
    counts += sd * np.random.default_rng(1).standard_normal(counts.shape)
    estimate = Posterior().estimate(
        LinearSystem(ExplicitMatrix(rows), counts, NoiseLaw(sd)), public
    )
    assert (estimate.status == Status.OK).all()
    return estimate.scores


def given_away(rows, secrets):
    """Whether each record is in a cell that is empty or full."""
    counts = rows @ secrets.astype(float)
    return rows.T @ ((counts == 0) | (counts == rows.sum(axis=1)[:, None])).astype(float) > 0


def test_one_exact_table_gives_each_record_its_cells_rate():
    public, secrets = population(400, 3, 5, draws=10)
    rows = tables(public, 3)
    rates = rows.T @ (rows @ secrets.astype(float) / rows.sum(axis=1)[:, None])
    np.testing.assert_allclose(attack(rows, secrets, public), rates, atol=0.02)


@pytest.mark.parametrize("slope", [0, 1.5])
@pytest.mark.parametrize(("columns", "k", "sd"), [(3, 3, 0), (3, 3, 0.1), (4, 2, 0), (4, 3, 0)])
def test_empty_and_full_cells_are_exposed_and_the_rest_is_calibrated(columns, k, sd, slope):
    public, secrets = population(500, columns, 6, draws=20, slope=slope)
    rows = tables(public, k)
    scores = attack(rows, secrets, public, sd)
    on_truth, exposed = np.where(secrets, scores, 1 - scores), given_away(rows, secrets)
    assert exposed.sum() > 100
    assert on_truth[exposed].min() >= 0.99
    assert (on_truth <= 0.01).sum() < 0.01 * (on_truth >= 0.99).sum()
    confidence = np.maximum(scores, 1 - scores)[~exposed].mean()
    assert confidence == pytest.approx((on_truth[~exposed] > 0.5).mean(), abs=0.02)


def test_records_that_could_trade_places_stay_in_doubt():
    """In a 2 × 2 table with one 1 in each row and column, both diagonals fit."""
    margins = np.array([[1.0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]])
    rows = sparse.block_diag([margins, sparse.eye_array(60)], format="csr")
    secret = np.r_[1, 0, 0, 1, np.arange(60) % 2][:, None]
    scores = attack(sparse.csr_array(rows), secret, Public(np.ones((64, 1)), 0.5))
    assert np.abs(scores[:4] - 0.5).max() < 0.3
    np.testing.assert_allclose(scores[4:], secret[4:], atol=0.01)


def test_a_large_table_stays_within_its_memory_estimate():
    public, secrets = population(20_000, 4, 9, draws=4, slope=1.0)
    rows = tables(public, 2)
    tracemalloc.start()
    scores = attack(rows, secrets, public)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Posterior().memory(Size(*rows.shape, rows.nnz, "sparse"), 4) < 4 * peak
    assert np.abs(scores - secrets)[given_away(rows, secrets)].max() <= 0.01
