"""The talk's theorems, through the workflow's own scripts."""

import pytest

from shared_data import shared_table
from studies import tables_of


def test_thresholds_scale_with_the_square_root_of_n(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          scaling:
            dataset: {kind: gaussian, n: [50, 100, 200], d: 2*n}
            release: [subset_sums, {kind: regression, loss: linear}]
            attack: least_squares
            replicates: 20
            draws: 4
        """,
    )
    powers = tables["exponents"].query("attack == 'best'").set_index("release")
    assert set(powers.over) == {"n"}
    assert powers.exponent.to_dict() == pytest.approx(
        {"subset_sums": 0.5, "regression": -0.5}, abs=0.1
    )
    assert (powers.exponent_low < powers.exponent).all()


def test_the_least_singular_value_of_marginals_grows_as_d_to_half_k(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        spectra:
          marginals:
            dataset: {kind: bernoulli, n: 100, d: [1024, 2048, 4096]}
            release: {kind: marginals, k: [1, 2, 3]}
            replicates: 3
        """,
    )
    powers = tables["exponents"].query("quantity == 'least_singular_value'")
    assert list(powers.exponent) == pytest.approx([0.5, 1, 1.5], abs=0.2)


def test_lp_decoding_survives_gross_errors(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          outliers:
            dataset: {kind: bernoulli, n: 200, d: 1}
            release: {kind: subset_sums, queries: 800}
            noise: {kind: outliers, scale: 1, fraction: 0.1, magnitude: 1000}
            attack: [least_squares, lp_decoding]
            draws: 10
        """,
    )
    accuracy = tables["summary"].set_index("attack").accuracy
    assert accuracy["lp_decoding"] >= 0.99
    assert accuracy["least_squares"] < 0.56


def test_cohen_and_nissims_first_row(tmp_path):
    """From "Linear Program Reconstruction in Practice". config/linear.yaml runs all 16 cells."""
    tables = tables_of(
        tmp_path,
        """
        trials:
          published:
            dataset: {kind: bernoulli, n: 100, d: 1, prevalence: 0.55}
            release: {kind: subset_sums, queries: 250, entries: bits}
            noise: {kind: gaussian, scale: [2, 4, 6, 8]}
            attack: box_lp_decoding
            replicates: 12
            draws: 8
        """,
    )
    assert list(tables["summary"].accuracy) == pytest.approx([0.947, 0.782, 0.678, 0.632], abs=0.04)


def test_a_joint_attack_beats_its_parts(tmp_path):
    tables = tables_of(
        tmp_path,
        f"""
        trials:
          counts:
            dataset: &table
              kind: table
              path: {shared_table("heart_failure_clinical_records_dataset.csv")}
              secret: DEATH_EVENT
              shuffle: true
            release: &counts {{kind: marginals, k: 2}}
            noise: &loud {{kind: gaussian, scale: 4}}
            <<: &run {{attack: posterior, draws: 10}}
          model:
            dataset: *table
            release: &model {{kind: kernel_ridge, kernel: {{kind: gaussian, a: 1/d}}}}
            noise: &quiet {{kind: gaussian, scale: 0.5}}
            <<: *run
          both:
            dataset: *table
            release:
              kind: joint
              parts:
                counts: {{release: *counts, noise: *loud}}
                model: {{release: *model, noise: *quiet}}
            <<: *run
        """,
    )
    accuracy = tables["summary"].set_index("experiment").accuracy
    assert accuracy["both"] > max(accuracy["counts"], accuracy["model"]) + 0.04


def test_auto_reaches_below_hubers_threshold(tmp_path):
    tables = tables_of(
        tmp_path,
        """
        trials:
          huber:
            dataset: {kind: gaussian, n: 50, d: 2*n}
            release: {kind: regression, loss: huber}
            attack: least_squares
            replicates: 6
            draws: 2
        """,
    )
    assert tables["thresholds"].threshold[0] == pytest.approx(0.02, rel=0.3)
