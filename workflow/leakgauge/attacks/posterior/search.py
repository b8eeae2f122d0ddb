"""Message passing from one start or from several, and how far to trust where it ends."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.arrays import Array
from leakgauge.attacks.posterior.passing import pass_messages
from leakgauge.attacks.posterior.prior import Prior, SmoothPrior
from leakgauge.attacks.posterior.spectral import SpectralEquations, judge
from leakgauge.attacks.posterior.spectrum import Spectrum
from leakgauge.attacks.posterior.trend import Trend
from leakgauge.system import LinearSystem

# The opening belief's weight in an answer that does not fit the release.
CAUTION = 0.2
# A run that settles within this many steps had no other answer to find.
EASY_STEPS = 10
RESTART_PAIRS = 4
# Two runs disagree if their beliefs differ by more than this on average.
AGREEMENT = 0.02
# Free energies are rough, so a rival answer is dropped only when it is far worse.
TEMPERATURE = 5.0
CONFIRM = 2


@dataclass(frozen=True)
class Answer:
    """The last axis of each array runs over draws."""

    belief: Array
    odds: Array
    """The prior's log odds."""
    energy: Array
    """The free energy, about −log P(b, this answer)."""
    fits: Array
    easy: Array


def answer(system: LinearSystem, spectrum: Spectrum, prior: Prior) -> Answer:
    """One run. Where it fails to explain the release, only its opening may be sure."""
    from scipy.special import entr

    values, sd = system.values, system.noise.sd
    run = pass_messages(SpectralEquations(spectrum, values, sd, prior.rate()), prior)
    misfit, fits = judge(spectrum, values, sd, run.flipped if system.noise.flip else run.belief)
    entropy = entr(run.belief) + entr(1 - run.belief)
    surprise = (np.logaddexp(0, run.odds) - run.belief * run.odds - entropy).sum(axis=0)
    belief = run.belief + CAUTION * ~fits * (run.opening - run.belief)
    return Answer(belief, run.odds, misfit + surprise + run.penalty, fits, run.steps <= EASY_STEPS)


def search(
    system: LinearSystem, spectrum: Spectrum, trend: Trend, features: Array, prevalence: float
) -> Answer:
    """Restart from other plausible trends until the best answer fits and has been found twice.

    Where a release hardly sees the trend, a run can be sure of a whole region and wrong.
    The answers are averaged by their free energy, so a region in dispute stays in doubt.
    """

    def attempt(draws: Array, start: Trend) -> Answer:
        prior = SmoothPrior(start.take(draws), features, prevalence, system.noise.flip)
        return answer(replace(system, values=system.values[:, draws]), spectrum, prior)

    first = attempt(np.arange(system.draws), trend)
    best = Answer(*(array.copy() for array in vars(first).values()))
    total, weight = first.belief, np.ones(system.draws)
    found = np.ones(system.draws)
    open_draws = np.flatnonzero(~first.easy)
    for nudge in np.random.default_rng(0).standard_normal((RESTART_PAIRS, features.shape[1])):
        for sign in (1, -1) if len(open_draws) else ():
            rival = attempt(open_draws, trend.nudged(sign * nudge))
            gain = (best.energy[open_draws] - rival.energy) / TEMPERATURE
            old, new = np.exp(-np.maximum(gain, 0)), np.exp(np.minimum(gain, 0))
            total[:, open_draws] = old * total[:, open_draws] + new * rival.belief
            weight[open_draws] = old * weight[open_draws] + new
            agrees = np.abs(rival.belief - best.belief[:, open_draws]).mean(axis=0) < AGREEMENT
            found[open_draws] += agrees
            found[open_draws[~agrees & (gain > 0)]] = 1
            for kept, offered in zip(vars(best).values(), vars(rival).values(), strict=True):
                kept[..., open_draws[gain > 0]] = offered[..., gain > 0]
        open_draws = open_draws[(found[open_draws] < CONFIRM) | ~best.fits[open_draws]]
    return replace(best, belief=total / weight)
