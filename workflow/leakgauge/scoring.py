"""How much of the secret an attack's scores give away. No result here belongs to one record."""

import numpy as np

from leakgauge.arrays import Array

CONFIDENCE = 0.99
FALSE_POSITIVE_RATE = 0.01
# A tie at 0.5 must not be decided by rounding error, which differs between machines.
CUT = 0.5 - 1e-9
RANK_LIMIT, RANK_STEPS = 1000.0, 2**19
MEASURES = (
    "balanced_accuracy",
    "auc",
    "tpr_at_1pct_fpr",
    "confident",
    "exposed",
    "exposed_positive",
)


class Scorer:
    def __init__(self, secret: Array, prevalence: float) -> None:
        self._order = np.argsort(secret, kind="stable")
        self._labels = secret[self._order].astype(np.int32)
        self._zeros = int((~secret).sum())
        self._ones = len(secret) - self._zeros
        self._prevalence = prevalence

    def arrange(self, scores: Array) -> Array:
        """n × T scores as T × n, with the records whose secret is 0 first."""
        return np.ascontiguousarray(scores[self._order].T)

    def score(self, arranged: Array, probabilities: bool) -> dict[str, Array]:
        """`hamming` and those of `MEASURES` that apply, each with a value for each trial."""
        negatives, positives = np.split(arranged, [self._zeros], axis=1)
        false_ones = np.count_nonzero(negatives >= CUT, axis=1)
        false_zeros = np.count_nonzero(positives < CUT, axis=1)
        measures = {"hamming": false_ones + false_zeros}
        if self._zeros and self._ones:
            errors = false_ones / self._zeros + false_zeros / self._ones
            measures |= {"balanced_accuracy": 1 - errors / 2} | self._ranking(arranged)
        return measures | (self._exposure(arranged) if probabilities else {})

    def _ranking(self, arranged: Array) -> dict[str, Array]:
        """The AUC from rank sums: once with ties won by the ones, and once by the zeros."""
        steps = np.clip(arranged, -RANK_LIMIT, RANK_LIMIT)
        steps *= RANK_STEPS
        keys = np.rint(steps, out=steps).astype(np.int32)
        place = self._zeros - 1 - int(FALSE_POSITIVE_RATE * self._zeros)
        cut = np.partition(keys[:, : self._zeros], place, axis=1)[:, [place]]
        found = np.count_nonzero(keys[:, self._zeros :] > cut, axis=1)

        keys <<= 1
        keys |= self._labels
        ranks = np.arange(keys.shape[1], dtype=np.int32)
        sums = []
        for _ in range(2):
            keys.sort(axis=1)
            sums.append(((keys & 1) * ranks).sum(axis=1))
            keys ^= 1
        rank_sum = (sums[0] + ranks.sum() - sums[1]) / 2
        wins = rank_sum - self._ones * (self._ones - 1) / 2
        return {"auc": wins / (self._ones * self._zeros), "tpr_at_1pct_fpr": found / self._ones}

    def _exposure(self, arranged: Array) -> dict[str, Array]:
        # A guess that the prevalence alone makes this sure of is not the release's doing.
        sure_one = (arranged >= CONFIDENCE) & (self._prevalence < CONFIDENCE)
        sure_zero = (arranged <= 1 - CONFIDENCE) & (1 - self._prevalence < CONFIDENCE)
        right_ones = sure_one[:, self._zeros :].sum(axis=1)
        return {
            "confident": (sure_one | sure_zero).sum(axis=1),
            "exposed": right_ones + sure_zero[:, : self._zeros].sum(axis=1),
            "exposed_positive": right_ones,
        }
