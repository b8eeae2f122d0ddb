"""The three types of secret, and the matrix that repeats a block for each class."""

import json
from itertools import permutations

import numpy as np
import pytest
from scipy.sparse import csr_array

from leakgauge.core import Binary, Categorical, Continuous, ExplicitMatrix, RepeatedMatrix, Secret

CLASSES = Categorical(("a", "b", "c"), (0.5, 0.3, 0.2))


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("shape", [(4, 7), (9, 5)])
def test_a_repeated_matrix_acts_as_its_kronecker_product(form, shape):
    random = np.random.default_rng(0)
    block = random.normal(size=shape)
    repeated, whole = RepeatedMatrix(ExplicitMatrix(form(block)), 3), np.kron(np.eye(3), block)
    x, b = random.normal(size=(3 * shape[1], 2)), random.normal(size=(3 * shape[0], 2))
    svd, values = repeated.svd, repeated.svd.values[:, None]
    assert repeated.apply(x) == pytest.approx(whole @ x)
    assert repeated.explicit() @ x == pytest.approx(whole @ x)
    assert repeated.solve(b) == pytest.approx(np.linalg.pinv(whole) @ b)
    assert svd.to_rows(values * svd.from_records(x)) == pytest.approx(whole @ x)
    assert svd.to_records(values * svd.from_rows(b)) == pytest.approx(whole.T @ b)
    basis, restated = repeated.row_space(whole @ x)
    assert basis.apply(x) == pytest.approx(restated)


@pytest.mark.parametrize("order", [1, 2])
def test_sensitivity_is_the_largest_move_of_one_record(order):
    random = np.random.default_rng(1)
    repeated = CLASSES.spread(ExplicitMatrix(random.normal(size=(4, 5))))
    for matrix in (repeated, ExplicitMatrix(random.normal(size=(4, 15)))):
        moves = [
            np.linalg.norm(matrix.apply(change), order, axis=0)
            for old, new in permutations(range(3), 2)
            for change in [np.kron(np.eye(3)[:, [old]] - np.eye(3)[:, [new]], np.eye(5))]
        ]
        assert CLASSES.sensitivity(matrix, order) == pytest.approx(np.max(moves, axis=0))


def test_classes_survive_encoding():
    secret = np.array([2, 0, 1, 1])
    encoded = CLASSES.encode(secret)
    assert (CLASSES.unit_sums(4) @ encoded == 1).all()
    assert CLASSES.decode(encoded)[:, 0].tolist() == secret.tolist()


@pytest.mark.parametrize("kind", [Binary(0.2), CLASSES, Continuous.of(np.arange(5.0), 1, (0, 9))])
def test_a_type_survives_storage(kind):
    assert Secret.restore(json.loads(json.dumps(kind.stored()))) == kind
