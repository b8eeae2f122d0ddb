"""What a figure shows, in the data's own units and before anything is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: Any = "-"
    marker: str = ""
    width: float = 1.8
    opacity: float = 1.0
    layer: int = 3
    marker_size: float = 5.0
    hollow: bool = False


@dataclass
class Line:
    """Values may be numbers or text. A y of ±inf lies on the panel's upper or lower edge."""

    label: str
    x: Sequence[Any]
    y: Sequence[Any]
    look: Look
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    note: str = ""
    """Shown inside the panel, where the label goes in the figure's shared legend."""
    measured: bool = False
    """A result, as against a bound, a baseline or a flag."""
    tags: Sequence[str] = ()
    """Text beside each point."""


@dataclass
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: list[Line] = field(default_factory=list)
    levels: list[tuple[str, float, Look]] = field(default_factory=list)
    """Horizontal lines across the panel."""


@dataclass
class Chart:
    title: str
    caption: str
    panels: list[Panel]
    power_law: bool = False
    """Logarithmic axes even over a narrow range, so that an exponent reads as a slope."""
    shares: bool = False
    """Whether y is a share, shown in percent on one range for all panels."""
