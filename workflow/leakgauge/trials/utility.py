"""What the noise costs those who use the release."""

import numpy as np

from leakgauge.noise import Noise
from leakgauge.releases import Mechanism, Release
from leakgauge.releases.mechanism import NoisyQuery
from leakgauge.system import Status
from leakgauge.trials.replicates import Replicate

HELD_OUT = 0.3
DRAWS = 128
# Noise on the secret makes a nonlinear model be fitted afresh for each draw.
REFITTED_DRAWS = 16
COUNTED_ERRORS = 20_000


def release_rms(mechanism: Mechanism, replicate: Replicate) -> float:
    """The root mean square of the exact published numbers."""
    answers = [part.exact(replicate.data.secret) for part, _ in mechanism.parts()]
    if any(answer.status.any() for answer in answers):
        return np.nan
    return _rms([answer.values for answer in answers])


def count_error(mechanism: Mechanism, replicate: Replicate, scale: float) -> float:
    """The root mean square error of the counts that are published."""
    secret, errors = replicate.data.secret, []
    counted = [(part, factor) for part, factor in mechanism.parts() if part.query.counts]
    rows = sum(part.query.matrix.shape[0] for part, _ in counted)
    for part, factor in counted:
        # Errors from noise on the secret are shared between counts, so they need more draws.
        count = DRAWS // 4 if part.noise.on_secret else -(-COUNTED_ERRORS // rows)
        draws = part.draw(replicate.stream.child("utility"), count)
        errors.append(
            part.publish(secret, draws, scale * factor).values - part.exact(secret).values
        )
    return _rms(errors)


def model_accuracy(
    release: Release, noise: Noise, replicate: Replicate, scales: list[float]
) -> list[float]:
    """Fit on 70% of the records, add the noise, and predict the other 30%."""
    public, secret = replicate.data.public, replicate.data.secret
    order = replicate.stream.child("holdout").generator().permutation(len(secret))
    test, train = np.split(order, [max(1, round(HELD_OUT * len(secret)))])
    others, fitted = public.take(test), secret[train]
    accuracies = []
    for model, own_noise, factor in release.models(noise):
        query = model.bind(public.take(train), replicate.stream)
        noisy = NoisyQuery(query, own_noise)
        count = REFITTED_DRAWS if own_noise.on_secret and not query.linear else DRAWS
        draws = noisy.draw(replicate.stream.child("utility"), count if noisy.random else 1)
        row = []
        for scale in scales:
            answers = noisy.publish(fitted, draws, scale * factor)
            guesses = query.predict(answers.values[:, answers.status == Status.OK], others)
            known = guesses is not None and guesses.size and np.isfinite(scale)
            row.append(float(np.mean(guesses == secret[test, None])) if known else np.nan)
        accuracies.append(row)
    return np.mean(accuracies, axis=0).tolist() if accuracies else [np.nan] * len(scales)


def _rms(blocks: list[np.ndarray]) -> float:
    values = np.concatenate([block[~np.isnan(block)] for block in blocks] or [[]])
    return float(np.sqrt(np.mean(values**2))) if values.size else np.nan
