"""The attack `exact`, against enumeration of every secret."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from leakgauge.core import (
    Binary,
    Evidence,
    ExplicitMatrix,
    InverseMatrix,
    Knowledge,
    PublicColumns,
    Status,
)
from leakgauge.methods.attacks.exact import attack as reasoning
from leakgauge.methods.attacks.exact import explain, probing, prove


def limits(rows, lower, upper):
    matrix = rows if isinstance(rows, InverseMatrix) else ExplicitMatrix(rows)
    lower, upper = (np.reshape(end, (matrix.shape[0], -1)) * 1.0 for end in (lower, upper))
    return Evidence.of(matrix, lower * np.nan, 0.0, (lower, upper))


def knowing(n, secret_type=None, columns=None):
    return Knowledge(PublicColumns(np.zeros((n, 1)), columns), secret_type or Binary(0.5))


def rounded(values, step):
    middle = np.round(values / step) * step
    return middle - step / 2, middle + step / 2


def random_limits(random, secret):
    """Counts, means or badly scaled sums, some rounded and some withheld."""
    n, m = len(secret), random.integers(1, 9)
    rows = (random.random((m, n)) < random.uniform(0.2, 0.7)) * 1.0
    style = random.integers(4)
    if style == 1:
        rows /= np.fmax(rows.sum(axis=1, keepdims=True), 1)
    if style >= 2:
        rows *= (
            random.normal(size=(m, n)) * 10.0 ** random.integers(-8, 1, (m, n)) ** 1
            if style == 3
            else random.normal(size=(m, n))
        )
    exact = rows @ secret
    lower, upper = rounded(exact, random.choice([1e-9, 0.01, 0.3, 1, 2, 3], m))
    withheld = (exact < 2) & (random.random(m) < 0.3)
    lower[withheld], upper[withheld] = -np.inf, 2
    units = 10.0 ** random.integers(-12, 13, m) if style >= 2 else np.ones(m)
    return rows * units[:, None], lower * units, upper * units


def fitting(secrets, rows, lower, upper, trust=1e-13):
    sums, error = secrets @ rows.T, trust * np.abs(rows).sum(axis=1)
    return secrets[((sums >= lower - error) & (sums <= upper + error)).all(axis=1)]


def every_secret(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1) * 1.0


def check_proofs(evidence, knowledge, found):
    """Each sum is redone from the evidence alone."""
    rows, proofs = csr_array(evidence.matrix.explicit()), explain(evidence, knowledge, found)
    covered = sorted(record for proof in proofs for record in proof.records)
    assert covered == list(np.flatnonzero(found.certain))
    for proof in proofs:
        if not proof.by_search:
            stated = np.where(
                proof.multipliers > 0, *(e[proof.rows, 0] for e in (evidence.upper, evidence.lower))
            )
            slopes = proof.multipliers @ rows[proof.rows]
            gap = proof.multipliers @ proof.ends - slopes.clip(max=0).sum()
            assert (np.abs(slopes[proof.records]) > gap).all()
            assert ((slopes[proof.records] < 0) == found.lower[proof.records]).all()
            sizes = abs(rows[proof.rows]).sum(axis=1)
            assert (np.abs(proof.ends - stated) <= sizes).all()
    return proofs


@pytest.mark.parametrize("route", ["listing", "branching"])
def test_it_names_just_the_records_that_every_fitting_secret_agrees_on(route, monkeypatch):
    if route == "branching":  # The route of larger problems, on ones that can be enumerated.
        monkeypatch.setattr(reasoning, "LISTED_BITS", 0)
        monkeypatch.setattr(probing, "LEAF_BITS", 3)
    partly = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        secret = random.random(random.integers(2, 13)) < random.uniform(0.1, 0.9)
        stated, knowledge = random_limits(random, secret), knowing(len(secret))
        found = prove(limits(*stated), knowledge, budget=seed % 2)
        fixed, clearly = (
            np.ptp(fitting(every_secret(len(secret)), *stated, trust), axis=0) == 0
            for trust in (1e-13, 2e-10)
        )
        assert found.status == Status.OK and found.complete, seed
        assert (clearly <= found.certain).all() and (found.certain <= fixed).all(), seed
        assert (found.scores == secret)[found.certain].all()
        partly += 0 < fixed.sum() < len(secret)
        if route == "listing":
            check_proofs(limits(*stated), knowledge, found)
    assert partly > 10
