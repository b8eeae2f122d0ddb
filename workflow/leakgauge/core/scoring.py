"""How much of the secret an attack's scores give away. No result here belongs to one record."""

import numpy as np

from leakgauge.core.arrays import Array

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
        """The AUC from rank sums. A sort key is the score in steps, and then the secret bit."""
        steps = np.clip(arranged, -RANK_LIMIT, RANK_LIMIT)
        steps *= RANK_STEPS
        keys = np.rint(steps, out=steps).astype(np.int32)
        place = self._zeros - 1 - int(FALSE_POSITIVE_RATE * self._zeros)
        cut = np.partition(keys[:, : self._zeros], place, axis=1)[:, [place]]
        found = np.count_nonzero(keys[:, self._zeros :] > cut, axis=1)

        keys <<= 1
        keys |= self._labels
        keys.sort(axis=1)
        wins = _rank_sums(keys) - self._ones * (self._ones - 1) / 2 - _tied_pairs(keys) / 2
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


def _rank_sums(keys: Array) -> Array:
    return ((keys & 1) * np.arange(keys.shape[1], dtype=np.int32)).sum(axis=1)


def _tied_pairs(keys: Array) -> Array:
    """How many pairs of a 0 and a 1 share a score, in each row of sorted keys."""
    change = keys[:, 1:] ^ keys[:, :-1]
    pairs, tied = np.count_nonzero(change == 1, axis=1), change.view(np.uint32) < 2
    # Where three share a score, see how far the ones fall when the zeros win the ties.
    crowded = np.flatnonzero((tied[:, 1:] & tied[:, :-1]).any(axis=1))
    swapped = np.sort(keys[crowded] ^ 1, axis=1) ^ 1
    pairs[crowded] = _rank_sums(keys[crowded]) - _rank_sums(swapped)
    return pairs
