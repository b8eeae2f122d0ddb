"""Publish with noise, attack, and score. The secret goes to the first step and the last only."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.core import Array, Continuous, Data, Estimate, Output, Status, Stream
from leakgauge.core.scoring import MEASURES
from leakgauge.methods.attacker import Attacker, View
from leakgauge.methods.attacks import Attack
from leakgauge.methods.releases import Mechanism
from leakgauge.pipeline.trials.replicates import Replicate
from leakgauge.pipeline.trials.sweep import Sweep, batch_draws

PROVEN = ("certain", "certain_positive", "proof_complete")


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
            scales = cells["scale"][own]
            result = attack_scales(mechanism, attack, data, stream, scales, draws, sweep.attacker)
            results.append(result | {"replicate": cells["replicate"][own]})
            del mechanism  # Two matrices may not fit in memory.
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def attack_scales(
    mechanism: Mechanism,
    attack: Attack,
    data: Data,
    stream: Stream,
    scales: Array,
    draws: int,
    attacker: Attacker | None = None,
) -> dict[str, Array]:
    """`hamming` and `status` as scales × draws, and each measure's mean over the good draws."""
    draws, classes = draws if mechanism.random else 1, data.secret_type.width
    trials = _Trials(mechanism, attack, (attacker or Attacker()).view(data, stream))
    hamming = np.zeros((len(scales), draws), dtype=np.int32)
    status = np.zeros((len(scales), draws), dtype=np.int8)
    totals = {name: np.zeros(len(scales)) for name in (*MEASURES, *PROVEN)}
    totals["class_accuracy"] = np.zeros((len(scales), classes))
    measured, decimals = set(), np.full(len(scales), np.nan)
    rows = sum(channel.query.matrix.shape[0] for channel in mechanism.channels)
    width = batch_draws(rows, classes * len(data.secret))
    for first in range(0, draws, width):
        span = slice(first, min(first + width, draws))
        outcomes = trials.outcomes(scales, stream.child("noise", first), span.stop - first)
        for place, outcome in enumerate(outcomes):
            measures = trials.score(outcome)
            status[place, span] = outcome.status
            hamming[place, span][outcome.status == Status.OK] = measures.pop("hamming")
            decimals[place] = np.fmin.reduce(outcome.decimals, initial=decimals[place])
            measured |= measures.keys()
            for name, values in measures.items():
                totals[name][place] += values.sum(axis=0)
    counts = (status == Status.OK).sum(axis=1)
    means = {
        name: (total.T / np.where(counts * (name in measured), counts, np.nan)).T
        for name, total in totals.items()
    }
    return {"hamming": hamming, "status": status, "decimals_to_keep": decimals, **means}


@dataclass(frozen=True)
class _Outcome:
    """An attack's answer on the scored records, with a row for each trial."""

    scores: Array
    status: Array
    chances: Array | None
    certain: Array | None
    """Whether each record is proven."""
    complete: Array
    decimals: Array


class _Trials:
    """One attacker's attempts on one table's release."""

    def __init__(self, mechanism: Mechanism, attack: Attack, view: View) -> None:
        self._mechanism, self._attack, self._view = mechanism, attack, view
        self._secret, self._type = view.data.secret, view.data.secret_type
        self._scorer = self._type.scorer(self._secret[view.scored])
        scored = self._type.entries(view.scored[view.attacked])
        self._entries = slice(None) if scored.all() else scored

    def outcomes(self, scales: Array, stream: Stream, count: int) -> Iterator[_Outcome]:
        """One for each scale, all from the same draws."""
        mechanism, draws = self._mechanism, self._mechanism.draw(stream, count)
        # Unknown records add noise that does not grow with the scale, and so change the weights.
        affine = self._attack.affine and mechanism.affine and self._view.complete
        if not (affine and len(scales) > 2 and scales.max() > 0):
            return (self._outcome(draws, scale) for scale in scales)
        # The scores lie on a line through those of the exact release and of the noisiest.
        exact = self._outcome(mechanism.draw(stream, 1), 0.0)
        noisiest = self._outcome(draws, scales.max())
        slope = (noisiest.scores - exact.scores) / scales.max()
        shared = replace(noisiest, status=np.maximum(noisiest.status, exact.status))
        return (replace(shared, scores=exact.scores + scale * slope) for scale in scales)

    def score(self, outcome: _Outcome) -> dict[str, Array]:
        """The measures of each trial that ended well."""
        ended = outcome.status == Status.OK
        good = slice(None) if ended.all() else ended
        chances = None if outcome.chances is None else outcome.chances[good]
        measures = self._scorer.score(outcome.scores[good], chances)
        if outcome.certain is None:
            return measures
        # The scorer was given no chance for a certain record: it counts whatever its value.
        certain = outcome.certain[good]
        proven = {"certain": certain.sum(axis=1), "proof_complete": outcome.complete[good]}
        for name in measures.keys() & {"confident", "exposed"}:
            measures[name] = measures[name] + proven["certain"]
        if "exposed_positive" in measures:
            positive = self._secret[self._view.scored] if self._type.width == 1 else True
            proven["certain_positive"] = (certain & positive).sum(axis=1)
            measures["exposed_positive"] = measures["exposed_positive"] + proven["certain_positive"]
        return measures | proven

    def _outcome(self, draws: list[Array], scale: float) -> _Outcome:
        found = self._estimate(self._mechanism.publish(self._secret, draws, scale), scale)
        scores = self._scorer.arrange(found.scores[self._entries])
        own, status, certain = found.confidence, found.status, None
        if self._attack.gives_probabilities and not isinstance(self._type, Continuous):
            own = found.scores
        plain = own is found.scores and found.proven is None
        own = None if own is None else own[self._entries]
        if found.proven is not None:
            lower, upper = (end[self._entries] for end in found.proven)
            truth = self._type.encode(self._secret[self._view.scored])
            false = ((truth < lower) | (truth > upper)).any(axis=0)
            status = np.where(false, Status.CONTRADICTORY, status)
            certain = self._type.certain(lower, upper).T
            own = None if own is None else np.where(self._type.entries(certain).T, np.nan, own)
        chances = scores if plain else None if own is None else self._scorer.arrange(own)
        assert found.complete is not None and found.decimals is not None
        return _Outcome(scores, status, chances, certain, found.complete, found.decimals)

    def _estimate(self, outputs: list[Output], scale: float) -> Estimate:
        """The attacker's side, which has its knowledge and the outputs."""
        mechanism, knowledge = self._mechanism, self._view.knowledge
        status = np.max([output.statuses for output in outputs], axis=0)
        shape = self._type.width * len(knowledge.public), len(status)
        scores, confidence, proven = np.zeros(shape), None, None
        complete, decimals = np.ones(len(status), dtype=bool), np.full(len(status), np.nan)
        published = np.flatnonzero(status == Status.OK)
        singly = mechanism.per_draw or not published.size
        for columns in published[:, None] if singly else [published]:
            evidence = mechanism.read([output.trials(columns) for output in outputs], scale)
            estimate = self._attack.estimate(self._view.narrow(evidence), knowledge)
            finite = np.isfinite(estimate.scores).all(axis=0)
            scores[:, columns] = np.where(finite, estimate.scores, 0)
            status[columns] = np.where(finite, estimate.status, Status.NOT_CONVERGED)
            if estimate.confidence is not None:
                confidence = np.zeros(shape) if confidence is None else confidence
                confidence[:, columns] = estimate.confidence
            if estimate.proven is not None:
                proven = proven or (np.full(shape, -np.inf), np.full(shape, np.inf))
                proven[0][:, columns], proven[1][:, columns] = estimate.proven
            if estimate.complete is not None:
                complete[columns], decimals[columns] = estimate.complete, estimate.decimals
        return Estimate(scores, status, proven, confidence, complete, decimals)
