import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from leakgauge.core.scoring import Scorer


def score(secret, scores, prevalence=0.5, probabilities=True):
    scorer = Scorer(np.array(secret, dtype=bool), prevalence)
    measures = scorer.score(scorer.arrange(np.array(scores, dtype=float)[:, None]), probabilities)
    return {name: values.item() for name, values in measures.items()}


@given(st.integers(0, 10**6), st.integers(2, 600), st.sampled_from([0, 1, 4]))
def test_measures_match_scikit_learn_even_with_ties(seed, n, digits):
    random = np.random.default_rng(seed)
    secret = np.append([False, True], random.random(n) < 0.3)
    scores = (secret + random.normal(size=n + 2)).round(digits)
    found = score(secret, scores, probabilities=False)
    false, true, _ = metrics.roc_curve(secret, scores, drop_intermediate=False)
    assert found == pytest.approx(
        {
            "hamming": np.sum((scores >= 0.5) != secret),
            "balanced_accuracy": metrics.balanced_accuracy_score(secret, scores >= 0.5),
            "auc": metrics.roc_auc_score(secret, scores),
            "tpr_at_1pct_fpr": true[false <= 0.01].max(),
        }
    )


def test_exposed_counts_confident_guesses_that_are_right():
    found = score([1, 1, 0, 0, 0, 1], [0.999, 0.9, 0.001, 0.995, 0.2, 0.005])
    assert (found["confident"], found["exposed"], found["exposed_positive"]) == (4, 2, 1)


def test_a_rare_secret_is_not_exposed_by_its_prevalence():
    secret = np.arange(1000) < 5
    assert score(secret, np.full(1000, 0.005), prevalence=0.005)["exposed"] == 0
    assert score(secret, secret, prevalence=0.005)["exposed"] == 5


def test_a_constant_secret_has_no_ranking():
    assert score([1, 1], [0.7, 0.2], probabilities=False) == {"hamming": 1}
