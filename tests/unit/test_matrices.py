import numpy as np
import pytest
from scipy.sparse import csr_array

from leakgauge.core import ExplicitMatrix, InverseMatrix


@pytest.mark.parametrize("store", [np.array, csr_array])
@pytest.mark.parametrize(
    ("rows", "columns", "rank"), [(30, 8, 8), (8, 30, 8), (20, 15, 6), (5, 9, 0)]
)
def test_any_shape_and_rank_matches_the_pseudo_inverse(store, rows, columns, rank):
    random = np.random.default_rng(0)
    entries = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    matrix, b = ExplicitMatrix(store(entries)), random.normal(size=(rows, 3))
    assert matrix.rank == rank
    np.testing.assert_allclose(matrix.solve(b), np.linalg.pinv(entries, 1e-10) @ b, atol=1e-9)


def test_a_badly_conditioned_dense_matrix_keeps_its_rank():
    left, right = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 20, 20)))[0]
    matrix = ExplicitMatrix(left * np.logspace(0, -10, 20) @ right)
    np.testing.assert_allclose(matrix.solve(matrix.apply(np.ones((20, 1)))), 1, atol=1e-4)


@pytest.mark.parametrize("n", [2, 700])
def test_an_inverse_in_place_matches_the_explicit_one(n):
    points = np.random.default_rng(0).normal(size=(n, 5))
    positive = points @ points.T + np.eye(n)
    matrix, inverse = InverseMatrix(positive.copy()), np.linalg.inv(positive)
    for order in (1, 2):
        np.testing.assert_allclose(
            matrix.column_norms(order), np.linalg.norm(inverse, order, axis=0)
        )
    np.testing.assert_allclose(matrix.apply(points), inverse @ points, atol=1e-11)
    np.testing.assert_allclose(matrix.solve(points), positive @ points, atol=1e-9)
    np.testing.assert_allclose(matrix.explicit(), inverse, atol=1e-11)
    assert 1 / matrix.weakest_direction()[0] == pytest.approx(np.linalg.norm(positive, 2))
