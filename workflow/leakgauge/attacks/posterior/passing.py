"""The loop between the equations and the bits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.draws import PerDraw
from leakgauge.attacks.posterior.prior import Prior

STEPS = 48
# A draw that never settles answers with the mean of its beliefs after this step.
AVERAGE_AFTER = 24


class Equations(PerDraw, ABC):
    """The linear half of expectation propagation. It treats the bits as Gaussian."""

    tolerance: float
    """A draw has settled once no belief moves by this much in a step."""

    @abstractmethod
    def evidence(self) -> Array:
        """log P(b | yᵢ = 1) − log P(b | yᵢ = 0), with record i's own belief left out."""

    @abstractmethod
    def absorb(self, belief: Array) -> None:
        """Move each record's Gaussian stand-in so that it gives this belief's mean."""


@dataclass
class Run:
    """Where message passing ended. The last axis of each array runs over draws."""

    belief: Array
    """P(yᵢ = 1)."""
    flipped: Array
    """The same for the bits that the release was computed from."""
    opening: Array
    """The belief after the first step, before any guess could lean on another."""
    odds: Array
    """The prior's final log odds."""
    penalty: Array
    steps: Array


def pass_messages(equations: Equations, prior: Prior) -> Run:
    """Alternate between the two. Each draw stops once no belief of its own moves."""
    records, draws = prior.odds.shape
    run = Run(*np.empty((4, records, draws)), *np.empty((2, draws)))
    running = np.arange(draws)
    previous = average = np.full_like(prior.odds, np.inf)
    for step in range(1, STEPS + 1):
        belief, flipped = prior.believe(equations.evidence())
        if step == 1:
            run.opening[:] = belief
        late = step - AVERAGE_AFTER
        average = average + (belief - average) / late if late > 1 else belief
        settled = np.abs(belief - previous).max(axis=0) < equations.tolerance
        done = settled | (step == STEPS)
        if done.any():
            ended = running[done]
            run.belief[:, ended] = np.where(settled[done], belief[:, done], average[:, done])
            run.flipped[:, ended], run.odds[:, ended] = flipped[:, done], prior.odds[:, done]
            run.penalty[ended], run.steps[ended] = prior.penalty()[done], step
            left = np.flatnonzero(~done)
            if len(left) == 0:
                break
            equations.keep(left)
            prior.keep(left)
            running, belief, flipped, average = (
                array.take(left, axis=-1) for array in (running, belief, flipped, average)
            )
        equations.absorb(flipped)
        previous = belief
    return run
