"""State that holds one column for each draw still running."""

from typing import ClassVar

from leakgauge.arrays import Array


class PerDraw:
    """Lets each draw stop on its own."""

    per_draw: ClassVar[tuple[str, ...]]
    """The attributes whose last axis runs over draws."""

    def keep(self, draws: Array) -> None:
        """Drop every column but these."""
        for name in self.per_draw:
            setattr(self, name, getattr(self, name).take(draws, axis=-1))
