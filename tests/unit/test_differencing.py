import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from examples import STREAM, mechanism_of, small_table
from leakgauge.methods.attacks import Attack
from leakgauge.methods.bounds.differencing import implied_groups
from leakgauge.pipeline.trials.attacking import attack_scales


def forced_one_by_one(rows, least, most):
    limits, forced = LinearConstraint(rows, least, most), {}
    for record, unit in enumerate(np.eye(rows.shape[1])):
        low, high = (
            milp(c, constraints=limits, bounds=Bounds(0, 1)).x[record] for c in (unit, -unit)
        )
        if high < 1e-7 or low > 1 - 1e-7:
            forced[record] = round(low)
    return forced


@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([0, 0.3, 1]))
def test_one_program_finds_what_a_program_for_each_record_does(seed, count, share_of_ranges):
    random = np.random.default_rng(seed)
    rows = csr_array((random.random((count, 9)) < 0.4) * 1.0)
    least = rows @ (random.random(9) < 0.4)
    most = least + (random.random(count) < share_of_ranges)
    groups, counts = implied_groups(rows, least, most)
    found = {
        record: int(counts[group] > 0) for group, record in zip(*groups.nonzero(), strict=True)
    }
    assert found == forced_one_by_one(rows, least, most)


def test_the_posterior_exposes_every_record_that_overlapping_tables_force():
    data = small_table(70)
    mechanism = mechanism_of({"kind": "marginals", "k": 2, "bins": 3}, data, "none")
    rows = mechanism.channels[0].query.matrix.explicit()
    forced = forced_one_by_one(rows, rows @ data.secret, rows @ data.secret)
    result = attack_scales(
        mechanism, Attack.model_validate("posterior"), data, STREAM, np.zeros(1), 1
    )
    assert result["confident"].item() == result["exposed"].item() >= len(forced) > 10
