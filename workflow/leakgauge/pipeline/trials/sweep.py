"""The cells that share a job: one noise law, with every batched release and noise level."""

import math
from typing import Literal

from leakgauge.core import Settings
from leakgauge.methods.attacker import Attacker
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases import Release

STEPS_PER_DECADE = 12
# Planning cannot know how many scales `auto` will take. This is typical.
TYPICAL_AUTO_SCALES = 40

Level = tuple[Literal["scale", "epsilon"], float | Literal["auto"]]


class Sweep(Settings):
    releases: tuple[Release, ...]
    noise: Noise
    levels: tuple[Level, ...]
    attacker: Attacker = Attacker()

    @property
    def has_auto(self) -> bool:
        return any(value == "auto" for _, value in self.levels)

    @property
    def typical_cells(self) -> int:
        scales = len(self.levels) + self.has_auto * (TYPICAL_AUTO_SCALES - 1)
        return len(self.releases) * scales


def lattice(low: float, high: float, limit: float = math.inf) -> list[float]:
    """The scales 10^(j/12) that cover low to high, and do not pass `limit`."""
    first = math.floor(STEPS_PER_DECADE * math.log10(low) + 1e-6)
    last = math.ceil(STEPS_PER_DECADE * math.log10(high) - 1e-6)
    scales = (10 ** (step / STEPS_PER_DECADE) for step in range(first, last + 1))
    return [scale for scale in scales if scale <= limit]


def batch_draws(rows: int, records: int) -> int:
    """Draws handled at once. Each batch has its own stream, so this may follow the size alone."""
    return max(8, min(256, 2**22 // (rows + records)))
