"""The attacks from below, the ceiling from above, and what the noise costs."""

import numpy as np
import pandas as pd
import pytest

from studies import tables_of


def test_the_ceilings_threshold_on_breast_cancer(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          gaussian:
            dataset: breast_cancer
            release: {kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}, ridge: [0.1, 1]}
            <<: &run {noise: {scale: 2}, attack: least_squares, draws: 2}
          polynomial:
            dataset: breast_cancer
            release: {kind: kernel_ridge, kernel: {kind: polynomial, p: 2}}
            <<: *run
        """,
    )
    best, summary = tables["thresholds"].query("attack == 'best'"), tables["summary"]
    assert list(best.ceiling_threshold) == pytest.approx([1.5497, 0.26024, 0.14831], rel=1e-4)
    assert set(best.status) == {"target_below_baseline"}
    assert summary.imputation[0] == pytest.approx(0.98, abs=0.01)
    assert not summary.ceiling_holds.any()
    records = tables["records"].query("kernel == 'gaussian' and release_ridge == 1")
    assert records.mu.max() == pytest.approx(0.98127793 / 2)


def test_no_attack_beats_a_ceiling_that_holds(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          grid:
            dataset: {kind: bernoulli, n: 40, d: 12, prevalence: 0.3}
            release:
              - {kind: kernel_ridge, kernel: {kind: gaussian, a: 0.5}}
              - {kind: subset_sums, queries: [20, 160]}
              - {kind: marginals, k: 2}
            noise: {kind: gaussian, epsilon: [2, 15, 40]}
            attack: [least_squares, box_least_squares, posterior]
            replicates: 25
            draws: 2
        """,
    )
    summary = tables["summary"]
    assert summary.ceiling_holds.all() and not summary.failed.any()
    np.testing.assert_allclose(summary.epsilon, summary.noise_epsilon)
    error = (summary.accuracy_high - summary.accuracy_low) / 4
    assert (summary.accuracy <= summary.ceiling + 3 * error).all()
    assert (summary.ceiling - summary.accuracy).min() < 0.02


def test_noise_on_the_secret_is_the_better_buy(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          mechanisms:
            dataset: breast_cancer
            release: {kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}}
            noise:
              - none
              - {kind: [gaussian, input_gaussian], epsilon: 4.377}
              - {kind: sign, scale: 1}
            attack: least_squares
            draws: 2
        """,
    )
    summary = tables["summary"].set_index("noise")
    assert summary.noise_scale["input_gaussian"] == pytest.approx(1, rel=1e-3)
    assert summary.model_accuracy["none"] > 0.9
    assert summary.model_accuracy["input_gaussian"] > 0.83
    assert summary.model_accuracy["gaussian"] < 0.58
    assert summary.loc[["none", "sign"], ["epsilon", "ceiling"]].isna().all(axis=None)


def test_records_ignore_the_secret_and_a_rare_secret_is_flagged(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=100), "b": random.choice(["u", "v", "w"], 100)})
    runs = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        secret = random.permutation(np.arange(100) < 4).astype(int)
        frame.assign(y=secret).to_csv(tmp_path / name / "table.csv", index=False)
        study = """
        trials:
          rare:
            dataset: {kind: table, path: table.csv, secret: y}
            release:
              - subset_sums
              - {kind: marginals, k: 1}
              - {kind: regression, loss: logistic, penalty: 1}
              - {kind: kernel_ridge, kernel: {kind: gaussian, a: 1}}
            noise: {kind: gaussian, scale: 3}
            attack: least_squares
            draws: 2
        """
        runs.append(tables_of(tmp_path / name, study))
    pd.testing.assert_frame_equal(runs[0]["records"], runs[1]["records"])
    assert list(runs[0]["records"].row) == 4 * list(range(2, 102))
    assert set(runs[0]["thresholds"].status) == {"target_below_baseline"}
    summary = runs[0]["summary"].set_index("release")
    assert list(summary.count_error[:2]) == pytest.approx([3, 3], rel=0.03)
    assert summary.epsilon.isna().to_list() == [False, False, True, False]


def test_the_posterior_reads_a_model_that_fits_well_at_its_own_slope(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          models:
            dataset: breast_cancer
            release:
              {kind: regression, loss: [logistic, poisson], columns_per_model: all,
               intercept: true, penalty: 1}
            noise: {kind: gaussian, scale: [0.02, 0.3, 3]}
            attack: [least_squares, posterior]
            draws: 12
        """,
    )
    posterior, plain = (
        tables["summary"].query(f"attack == '{a}'") for a in ("posterior", "least_squares")
    )
    assert (posterior.accuracy.to_numpy() > plain.accuracy_low.to_numpy() - 0.01).all()
    assert posterior.exposed.iloc[0] > 200
    wrong_though_sure = posterior.exposed / posterior.exposed_precision - posterior.exposed
    assert wrong_though_sure.max() < 2
