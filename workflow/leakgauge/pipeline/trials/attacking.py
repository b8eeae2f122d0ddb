"""Publish with noise, attack, and score. The secret goes to the first step and the last only."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from leakgauge.core import Array, Data, Estimate, Knowledge, Output, Status, Stream
from leakgauge.core.scoring import MEASURES, Scorer
from leakgauge.methods.attacks import Attack
from leakgauge.methods.releases import Mechanism
from leakgauge.pipeline.trials.replicates import Replicate
from leakgauge.pipeline.trials.sweep import Sweep, batch_draws


def run_trials(
    sweep: Sweep,
    attack: Attack,
    draws: int,
    replicates: Iterable[Replicate],
    cells: Mapping[str, Array],
) -> dict[str, Array]:
    """Attack the assessed `cells`. The result has their order, for these replicates."""
    results = []
    for replicate in replicates:
        data, stream = replicate.data, replicate.stream
        for variant, release in enumerate(sweep.releases):
            own = (cells["replicate"] == replicate.number) & (cells["variant"] == variant)
            mechanism = release.mechanism(data.public, data.secret_type, sweep.noise, stream)
            result = attack_scales(mechanism, attack, data, stream, cells["scale"][own], draws)
            results.append(result | {"replicate": cells["replicate"][own]})
            del mechanism  # Two matrices may not fit in memory.
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def attack_scales(
    mechanism: Mechanism, attack: Attack, data: Data, stream: Stream, scales: Array, draws: int
) -> dict[str, Array]:
    """`hamming` and `status` as scales × draws, and each measure's mean over the good draws."""
    draws = draws if mechanism.random else 1
    scorer = data.secret_type.scorer(data.secret)
    hamming = np.zeros((len(scales), draws), dtype=np.int32)
    status = np.zeros((len(scales), draws), dtype=np.int8)
    totals = {name: np.full(len(scales), np.nan) for name in MEASURES}
    rows = sum(channel.query.matrix.shape[0] for channel in mechanism.channels)
    width = batch_draws(rows, len(data.secret))
    for first in range(0, draws, width):
        span = slice(first, min(first + width, draws))
        batch = stream.child("noise", first), span.stop - first
        outcomes = _outcomes(mechanism, attack, data, scorer, scales, *batch)
        for place, (scores, outcome) in enumerate(outcomes):
            good = outcome == Status.OK
            scores = scores if good.all() else scores[good]
            measures = scorer.score(scores, scores if attack.gives_probabilities else None)
            status[place, span] = outcome
            hamming[place, span][good] = measures.pop("hamming")
            for name, values in measures.items():
                totals[name][place] = values.sum() + (totals[name][place] if first else 0)
    counts = (status == Status.OK).sum(axis=1)
    means = {name: total / np.where(counts, counts, np.nan) for name, total in totals.items()}
    return {"hamming": hamming, "status": status, **means}


def _outcomes(
    mechanism: Mechanism,
    attack: Attack,
    data: Data,
    scorer: Scorer,
    scales: Array,
    stream: Stream,
    count: int,
) -> Iterator[tuple[Array, Array]]:
    """Arranged scores and statuses at each scale, all from the same draws."""

    def outcome(draws: list[Array], scale: float) -> tuple[Array, Array]:
        outputs = mechanism.publish(data.secret, draws, scale)
        estimate = _attack(mechanism, attack, Knowledge.of(data), outputs, scale)
        return scorer.arrange(estimate.scores), estimate.status

    draws = mechanism.draw(stream, count)
    if attack.affine and mechanism.affine and len(scales) > 2 and scales.max() > 0:
        # The scores lie on a line through those of the exact release and of the noisiest.
        exact, exact_status = outcome(mechanism.draw(stream, 1), 0.0)
        noisiest, status = outcome(draws, scales.max())
        slope = (noisiest - exact) / scales.max()
        return ((exact + scale * slope, np.maximum(status, exact_status)) for scale in scales)
    return (outcome(draws, scale) for scale in scales)


def _attack(
    mechanism: Mechanism, attack: Attack, knowledge: Knowledge, outputs: list[Output], scale: float
) -> Estimate:
    """The attacker's side, which has its knowledge and the outputs."""
    status = np.max([output.statuses for output in outputs], axis=0)
    scores = np.zeros((len(knowledge.public), len(status)))
    published = np.flatnonzero(status == Status.OK)
    if published.size:
        for columns in published[:, None] if mechanism.per_draw else [published]:
            evidence = mechanism.read([output.trials(columns) for output in outputs], scale)
            estimate = attack.estimate(evidence, knowledge)
            finite = np.isfinite(estimate.scores).all(axis=0)
            scores[:, columns] = np.where(finite, estimate.scores, 0)
            status[columns] = np.where(finite, estimate.status, Status.NOT_CONVERGED)
    return Estimate(scores, status)
