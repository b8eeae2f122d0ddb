import numpy as np
import pytest
from scipy.linalg import lapack
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info, threadpool_limits

from leakgauge.core import ExplicitMatrix, InverseMatrix, ShiftedInverse, Symmetric, matrices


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


@pytest.mark.parametrize("rank", [5, 60])
def test_shifts_of_one_matrix_agree_with_their_own_inverses(rank):
    random = np.random.default_rng(rank)
    points, vector = random.standard_normal((40, rank)), random.standard_normal((40, 1))
    shared = Symmetric(points @ points.T)
    for shift in (1e-7, 1e-3, 0.1, 50):
        matrix = ShiftedInverse(shared, shift)
        inverse = np.linalg.inv(points @ points.T + shift * np.eye(40))
        assert matrix.well_conditioned
        for found, expected in (
            (matrix.column_norms(), np.linalg.norm(inverse, axis=0)),
            (matrix.apply(vector), inverse @ vector),
            (matrix.column_norms(1), np.abs(inverse).sum(axis=0)),
            (matrix.singular_values(), np.linalg.svdvals(inverse)),
            (matrix.svd.values, np.linalg.svdvals(inverse)),
            (matrix.solve(inverse), np.eye(40)),
        ):
            np.testing.assert_allclose(found, expected, atol=1e-12 / shift * np.abs(expected).max())


def test_a_shift_that_leaves_a_matrix_indefinite_is_not_sound():
    shared = Symmetric(np.diag([-1.0, 2, 3]))
    sound = [ShiftedInverse(shared, shift).well_conditioned for shift in (5, 0.5, 9, 1)]
    assert sound == [True, False, True, False]


@pytest.mark.parametrize(("rank", "factored"), [(8, False), (800, True)])
def test_one_vector_is_solved_as_closely_with_a_factor_as_without(rank, factored):
    random = np.random.default_rng(0)
    points, vector = random.standard_normal((800, rank)), random.random((800, 1))
    matrix = ShiftedInverse(Symmetric(points @ points.T, semidefinite=True), 1.0)
    found = matrix.apply(vector)
    assert ("_store" in vars(matrix)) == factored
    np.testing.assert_allclose(points @ (points.T @ found) + found, vector, atol=1e-10)


@pytest.mark.parametrize(("rows", "threads"), [(14, 2), (15, 1)])
def test_a_factor_that_would_crash_threaded_openblas_gets_one_thread(rows, threads, monkeypatch):
    seen, factor = set(), lapack.dpotrf

    def watched(*arguments, **options):
        pools = threadpool_info()
        seen.update(pool["num_threads"] for pool in pools if pool["internal_api"] == "openblas")
        return factor(*arguments, **options)

    monkeypatch.setattr(lapack, "dpotrf", watched)
    monkeypatch.setattr(matrices, "THREADED_ROWS", 10)
    with threadpool_limits(2):
        inverse = InverseMatrix(4 * np.eye(rows))
    assert seen == {threads}
    np.testing.assert_allclose(inverse.explicit(), np.eye(rows) / 4)
