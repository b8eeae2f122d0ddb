"""Where values lie on an axis. Unlike Matplotlib's log scale, this one has a place for zero."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from leakgauge.reports.plots.wording import number

MOST_TICKS = 7
LOG_FROM_RATIO = 8


class Scale:
    """Categorical if any value is text, logarithmic if the values span decades, else linear."""

    def __init__(self, values: Sequence[Any], prefer_log: bool = False, shares: bool = False):
        named = any(isinstance(value, str) for value in values)
        self.categories = list(dict.fromkeys(map(str, values))) if named else []
        numbers = np.array([] if named else values, dtype=float)
        self._values = np.unique(numbers[np.isfinite(numbers)])
        self._positive = positive = self._values[self._values > 0]
        self._shares = shares
        decades = math.log10(positive[-1]) - math.log10(positive[0]) if positive.size else 0
        wide = decades >= math.log10(1.5 if prefer_log else LOG_FROM_RATIO)
        self.logarithmic = wide and not shares and self._values[0] >= 0
        self._zero = math.log10(positive[0]) - max(0.3, decades / 8) if self.logarithmic else 0.0
        self.limits = self._limits()

    def place(self, values: Sequence[Any]) -> np.ndarray:
        if self.categories:
            known = {name: place for place, name in enumerate(self.categories)}
            return np.array([known.get(str(value), np.nan) for value in values], dtype=float)
        numbers = np.array(values, dtype=float)
        if not self.logarithmic:
            return numbers
        with np.errstate(divide="ignore", invalid="ignore"):
            places = np.where(numbers > 0, np.log10(numbers), self._zero)
        return np.where(np.isfinite(numbers), places, numbers)

    def ticks(self, at_values: bool = False) -> tuple[list[float], list[str]]:
        """`at_values` puts the ticks on the values themselves, if they are few and well apart."""
        if self.categories:
            return list(range(len(self.categories))), self.categories
        low, high = self.limits
        apart = (np.diff(self.place(self._values.tolist())) > (high - low) / 11).all()
        if (len(self._values) < 2 and not self._shares) or (at_values and apart):
            values = self._values.tolist()
        elif self.logarithmic:
            values = [0.0] * bool(self._values[0] == 0) + self._round_powers()
        else:
            values = list(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high))
            values = [value for value in values if low <= value <= high]
        if self._shares:
            return values, [f"{100 * value:.4g}%" for value in values]
        for digits in range(4, 16):
            labels = [number(value, digits) for value in values]
            if len(set(labels)) == len(labels):
                break
        return self.place(values).tolist(), labels

    def _limits(self) -> tuple[float, float]:
        if self.categories:
            return -0.5, len(self.categories) - 0.5
        places = self.place(self._values.tolist()) if self._values.size else np.array([0.0, 1.0])
        low, high = float(places[0]), float(places[-1])
        margin = max(0.06 * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 10 or 1
        margin = max(0.04 * (high - low), 0.005) if self._shares else margin
        return low - margin, high + margin

    def _round_powers(self) -> list[float]:
        low, high = self.limits
        if self._values[0] == 0:
            low = (self._zero + 3 * math.log10(self._positive[0])) / 4
        powers = range(max(math.floor(low), -320), min(math.ceil(high), 307) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            options = (step * 10.0**power for power, step in itertools.product(powers, steps))
            values = [value for value in options if low <= math.log10(value) <= high]
            if len(values) <= MOST_TICKS:
                break
        return values[:: math.ceil(len(values) / MOST_TICKS) or 1]
