"""All that is known of a noisy release before any attack: its scales, bounds and utility."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from leakgauge.core import Array, Status, prevalence_of
from leakgauge.methods.bounds.ceiling import ceiling
from leakgauge.methods.bounds.kernel_paper import hamming_bound
from leakgauge.methods.bounds.privacy import Guarantee, largest_delta
from leakgauge.methods.datasets import Dataset, RealDataset
from leakgauge.methods.noise import DEFAULT_DELTA, Noise
from leakgauge.methods.releases import Channel, Mechanism, Release
from leakgauge.pipeline.trials.replicates import Replicate
from leakgauge.pipeline.trials.sweep import Sweep, lattice

MEASURES = (
    "majority",
    "imputation",
    "ceiling",
    "epsilon",
    "delta",
    "release_rms",
    "model_accuracy",
    "count_error",
)
Row = dict[str, float]


class Assessor:
    """Builds a row for each replicate, release and scale.

    `first` is the assessment that holds replicate 0, whose `auto` scales all replicates share.
    """

    def __init__(self, sweep: Sweep, dataset: Dataset, first: Mapping[str, Array] | None) -> None:
        self._sweep = sweep
        self._real_secret = isinstance(dataset, RealDataset) and not dataset.shuffle
        self._delta = getattr(sweep.noise, "delta", DEFAULT_DELTA)
        self._auto: dict[int, list[float]] = {}
        self._vectors: dict[str, list[Array]] = {"unit_mu": [], "record_mu": [], "record_cell": []}
        if first is not None:
            level = sweep.levels.index(("scale", "auto"))
            auto = (first["replicate"] == 0) & (first["level"] == level)
            for variant in range(len(sweep.releases)):
                self._auto[variant] = first["scale"][auto & (first["variant"] == variant)].tolist()

    def assess(self, replicates: Iterable[Replicate]) -> dict[str, Array]:
        rows, table = [], {}
        for replicate in replicates:
            table["prevalence"] = np.array(prevalence_of(replicate.data.secret_type))
            if replicate.data.rows is not None:
                table["rows"] = replicate.data.rows
            for variant, release in enumerate(self._sweep.releases):
                own = self._bounds(variant, release, replicate)
                # After `_bounds` has let go of its matrix: two may not fit in memory.
                if self._real_secret:
                    scales = [row["scale"] for row in own]
                    accuracies = model_accuracy(release, self._sweep.noise, replicate, scales)
                    for row, accuracy in zip(own, accuracies, strict=True):
                        row["model_accuracy"] = accuracy
                rows += own
        names = ("replicate", "variant", "level", "scale", "hamming_bound", *MEASURES)
        arrays = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
        return arrays | table | {name: np.array(parts) for name, parts in self._vectors.items()}

    def _bounds(self, variant: int, release: Release, replicate: Replicate) -> list[Row]:
        data, n = replicate.data, len(replicate.data.secret)
        mechanism = release.mechanism(
            data.public, data.secret_type, self._sweep.noise, replicate.stream
        )
        sound = all(channel.query.matrix.well_conditioned for channel in mechanism.channels)
        guarantee = mechanism.guarantee() if sound else None
        unit_mu = guarantee.mu if guarantee and guarantee.gaussian else None
        self._vectors["unit_mu"].append(np.full(n, np.nan) if unit_mu is None else unit_mu)
        shared = {
            "replicate": replicate.number,
            "variant": variant,
            "majority": data.secret_type.majority,
            "imputation": replicate.imputation,
            "release_rms": release_rms(mechanism, replicate),
        }
        rows: list[Row] = []
        for level, (unit, value) in enumerate(self._sweep.levels):
            if value == "auto":
                scales = self._auto_scales(variant, mechanism, sound)
            elif unit == "epsilon":
                scales = [guarantee.scale(value, self._delta) if guarantee else np.nan]
            else:
                scales = [value]
            if replicate.number == 0 and replicate.data.rows is not None:
                shown = 1.0 if value == "auto" else scales[0]
                mu = mechanism.mu(shown) if sound else None
                self._vectors["record_mu"].append(np.full(n, np.nan) if mu is None else mu)
                self._vectors["record_cell"].append(np.array([variant, level, shown]))
            for scale in scales:
                row = shared | {"level": level, "scale": scale}
                if sound:
                    row["hamming_bound"] = _hamming_bound(mechanism, scale)
                    row["count_error"] = count_error(mechanism, replicate, scale)
                rows.append(row | self._privacy(guarantee, scale, prevalence_of(data.secret_type)))
        return rows

    def _auto_scales(self, variant: int, mechanism: Mechanism, sound: bool) -> list[float]:
        if variant not in self._auto:
            low, high = mechanism.scale_range() if sound else (0.1, 0.1)
            flips = self._sweep.noise.guarantee == "flip"
            self._auto[variant] = lattice(low, high, 0.5 if flips else np.inf)
        return self._auto[variant]

    def _privacy(self, guarantee: Guarantee | None, scale: float, prevalence: float) -> Row:
        if guarantee is None:
            return {}
        row = {}
        if guarantee.gaussian and guarantee.mu is not None:
            row["ceiling"] = ceiling(guarantee.mu / max(scale, 1e-150), prevalence)
        if scale > 0 and (guarantee.mu is None or self._delta <= largest_delta(len(guarantee.mu))):
            row["epsilon"] = guarantee.epsilon(scale, self._delta)
            row["delta"] = 0.0 if guarantee.mu is None else self._delta
        return row


def _hamming_bound(mechanism: Mechanism, scale: float) -> float:
    part, *others = mechanism.channels
    matrix, bound = part.query.matrix, part.noise.unit_bound
    if others or bound is None or not part.query.linear or matrix.shape[0] < matrix.shape[1]:
        return np.nan
    if matrix.rank < matrix.shape[1]:
        return np.nan
    return hamming_bound(
        matrix.weakest_direction()[0], bound * part.factor * scale, matrix.shape[0]
    )


HELD_OUT = 0.3
DRAWS = 128
# Noise on the secret makes a nonlinear model be fitted afresh for each draw.
REFITTED_DRAWS = 16
COUNTED_ERRORS = 20_000


def release_rms(mechanism: Mechanism, replicate: Replicate) -> float:
    """The root mean square of the exact published numbers."""
    outputs = [channel.exact(replicate.data.secret) for channel in mechanism.channels]
    if any(output.statuses.any() for output in outputs):
        return np.nan
    return _rms([output.values for output in outputs])


def count_error(mechanism: Mechanism, replicate: Replicate, scale: float) -> float:
    """The root mean square error of the counts that are published."""
    secret, errors = replicate.data.secret, []
    counted = [replace(one, name="") for one in mechanism.channels if one.query.counts]
    rows = sum(part.query.matrix.shape[0] for part in counted)
    for part in counted:
        # Errors from noise on the secret are shared between counts, so they need more draws.
        count = DRAWS // 4 if part.noise.on_secret else -(-COUNTED_ERRORS // rows)
        draws = part.draw(replicate.stream.child("utility"), count)
        errors.append(part.publish(secret, draws, scale).values - part.exact(secret).values)
    return _rms(errors)


def model_accuracy(
    release: Release, noise: Noise, replicate: Replicate, scales: list[float]
) -> list[float]:
    """Fit on 70% of the records, add the noise, and predict the other 30%."""
    public, secret = replicate.data.public, replicate.data.secret
    order = replicate.stream.child("holdout").generator().permutation(len(secret))
    test, train = np.split(order, [max(1, round(HELD_OUT * len(secret)))])
    others, fitted = public.take(test), secret[train]
    accuracies, secret_type = [], replicate.data.secret_type
    for model, own_noise, factor in release.models(noise):
        query = model.bind(public.take(train), secret_type, replicate.stream)
        noisy = Channel(query, own_noise, secret_type, factor)
        count = REFITTED_DRAWS if own_noise.on_secret and not query.linear else DRAWS
        draws = noisy.draw(replicate.stream.child("utility"), count if own_noise.random else 1)
        row = []
        for scale in scales:
            output = noisy.publish(fitted, draws, scale)
            guesses = query.predict(output.values[:, output.statuses == Status.OK], others)
            known = guesses is not None and guesses.size and np.isfinite(scale)
            row.append(float(np.mean(guesses == secret[test, None])) if known else np.nan)
        accuracies.append(row)
    return np.mean(accuracies, axis=0).tolist() if accuracies else [np.nan] * len(scales)


def _rms(blocks: list[np.ndarray]) -> float:
    values = np.concatenate([block[~np.isnan(block)] for block in blocks] or [[]])
    return float(np.sqrt(np.mean(values**2))) if values.size else np.nan
