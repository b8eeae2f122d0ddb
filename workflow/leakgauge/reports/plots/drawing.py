"""Draws a `Chart`."""

import io
import math
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from leakgauge.reports.plots.chart import Chart, Line, Look, Panel
from leakgauge.reports.plots.lettering import PLAIN_TEXT, printable
from leakgauge.reports.plots.looks import INK
from leakgauge.reports.plots.scales import Scale

DOTS_PER_INCH = 130
MARKERS_UP_TO = 15
TAG: dict[str, Any] = {
    "xytext": (-6, -6),
    "textcoords": "offset points",
    "ha": "right",
    "va": "top",
    "fontweight": "bold",
    "bbox": {"pad": 1, "facecolor": "white", "edgecolor": "none", "alpha": 0.7},
    "zorder": 6,
}
SLANT: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
STYLE = PLAIN_TEXT | {
    "font.size": 10,
    "text.color": INK,
    "grid.color": "#ececec",
    "axes.edgecolor": "#bbbbbb",
    "axes.titlesize": 10.5,
    "legend.fontsize": 9,
    "legend.handlelength": 2.6,
}


def render(chart: Chart) -> dict[str, bytes]:
    """The chart as a file of each format. The same chart gives the same bytes."""
    files = {}
    with mpl.rc_context(sns.axes_style("whitegrid") | STYLE):
        figure = draw(chart)
        for ending, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=ending, dpi=DOTS_PER_INCH, metadata=metadata)
            files[ending] = buffer.getvalue()
            # Laying out costs as much as drawing, so the second format reuses the first one's.
            figure.set_layout_engine(None)
    return files


def draw(chart: Chart) -> Figure:
    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3 if count < 10 else 4)
    rows = math.ceil(count / columns)
    width = (7.5, 10.0, 12.0, 14.0)[columns - 1]
    entries = _legend_entries(chart)
    across = _legend_columns([label for label, _ in entries], width)
    depth = max((label.count("\n") + 1 for label, _ in entries), default=0)
    title = printable(chart.title, int(width * 9.6), 3)
    height = 0.6 + rows * (3.7 if rows == 1 else 3.1) + 0.22 * title.count("\n")
    height += (0.06 + 0.15 * depth) * math.ceil(len(entries) / across)

    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, x=0.012, ha="left", fontsize=12, fontweight="bold")
    shared = [value for panel in chart.panels for value in _heights(panel)]
    for place, panel in enumerate(chart.panels):
        heights = Scale(shared if chart.shares else _heights(panel), chart.power_law, chart.shares)
        axes = figure.add_subplot(rows, columns, place + 1)
        _draw_panel(axes, panel, heights, chart.power_law, int(width / columns * 10))
        if place % columns and panel.y_label == chart.panels[place - 1].y_label:
            axes.set_ylabel("")
    if entries:
        _legend(figure, entries, loc="outside lower center", ncols=across)
    sns.despine(figure)
    return figure


def _legend_entries(chart: Chart) -> list[tuple[str, Look]]:
    """Results first, and then what they are compared with."""
    drawn = [line for panel in chart.panels for line in panel.lines]
    drawn.sort(key=lambda line: not line.measured)
    entries = [(line.label, line.look) for line in drawn]
    entries += [(label, look) for panel in chart.panels for label, _, look in panel.levels]
    return [(printable(label, 48, 3), look) for label, look in dict.fromkeys(entries) if label]


def _legend_columns(labels: list[str], width: float) -> int:
    """As many as fit in `width` inches."""
    inches = np.array([0.7 + 0.066 * max(map(len, label.split("\n"))) for label in labels])
    for count in range(len(labels), 1, -1):
        if sum(column.max() for column in np.array_split(inches, count)) < width:
            return math.ceil(len(labels) / math.ceil(len(labels) / count))
    return 1


def _heights(panel: Panel) -> list[Any]:
    heights = [level for _, level, _ in panel.levels]
    for line in panel.lines:
        heights += [*line.y, *line.high, *(low for low in line.low if low > 0)]
    return heights


def _draw_panel(axes: Axes, panel: Panel, heights: Scale, power_law: bool, room: int) -> None:
    taken = [x for line in panel.lines if line.measured for x in line.x]
    widths = Scale(taken, power_law)
    results = sum(line.measured for line in panel.lines)
    # Over categories, results stand side by side. A flag keeps the place of the result before it.
    crowded = widths.categories and len(set(taken)) < len(taken)
    step, seen = (min(0.12, 0.6 / results) if crowded else 0.0), 0
    for line in panel.lines:
        seen += line.measured
        _draw_line(axes, line, widths, heights, step * (max(seen, 1) - (results + 1) / 2))
    for _, level, look in panel.levels:
        axes.axhline(heights.place([level])[0], **_style(look))
    places, labels = widths.ticks(at_values=True)
    each = (room + 8) // max(len(labels), 1)
    slanted = any(len(word) > each for label in labels for word in label.split())
    if widths.categories:
        labels = [
            printable(label, 24 if slanted else each, 1 if slanted else 4) for label in labels
        ]
    axes.set_xticks(places, labels, fontsize=9, **SLANT if slanted else {})
    places, labels = heights.ticks()
    axes.set_yticks(places, [printable(label, 20, 1) for label in labels], fontsize=9)
    axes.set(xlim=widths.limits, ylim=heights.limits)
    axes.set_xlabel(printable(panel.x_label, room, 2))
    axes.set_ylabel(printable(panel.y_label, 38, 2))
    axes.set_title(printable(panel.title, room, 3), loc="left", y=1.0, fontsize=10.5)
    if not np.isfinite(heights.place([y for line in panel.lines for y in line.y])).any():
        axes.text(0.5, 0.5, "no values", ha="center", transform=axes.transAxes)
    notes = [(printable(line.note, room, 1), line.look) for line in panel.lines if line.note]
    if notes:
        legend = _legend(axes, notes, loc="best", fontsize=8, frameon=True, edgecolor="none")
        legend.set_in_layout(False)


def _draw_line(axes: Axes, line: Line, widths: Scale, heights: Scale, shift: float) -> None:
    bottom, top = heights.limits
    inset = 0.025 * (top - bottom)
    x, y = widths.place(line.x) + shift, heights.place(line.y)
    y = np.where(np.isinf(y), np.clip(y, bottom + inset, top - inset), y)
    look, style = line.look, _style(line.look)
    apart = bool(widths.categories) or np.isfinite(x + y).sum() == 1
    if len(line.low):
        low, high = heights.place(line.low), heights.place(line.high)
        if apart:
            opacity = 1 if look.width else look.opacity
            axes.vlines(x, low, high, look.colour, linewidth=1.2, alpha=opacity)
        else:
            opacity = 0.18 if look.width else look.opacity
            axes.fill_between(x, low, high, color=look.colour, alpha=opacity, linewidth=0)
    if not look.width:
        return
    if apart:
        style["linestyle"] = "none"
        if not look.marker:
            style |= {"marker": "_", "markersize": 16, "markeredgewidth": look.width}
    elif line.measured and len(x) > MARKERS_UP_TO:
        style["markersize"] = 2.5
    axes.plot(x, y, **style)
    for tag, *point in zip(line.tags, x, y, strict=False):
        axes.annotate(tag, (point[0], point[1]), color=look.colour, **TAG)


def _style(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "linestyle": look.dashes,
        "linewidth": look.width,
        "marker": look.marker,
        "markersize": look.marker_size,
        "markeredgewidth": 1.6 if look.marker == "x" else 0.7,
        "fillstyle": "none" if look.hollow else "full",
        "alpha": look.opacity,
        "zorder": look.layer,
    }


def _legend(owner: Figure | Axes, entries: list[tuple[str, Look]], **options: Any) -> Legend:
    handles: list[Artist] = [
        Line2D([], [], **_style(look))
        if look.width
        else Patch(facecolor=look.colour, alpha=look.opacity)
        for _, look in entries
    ]
    # Matplotlib hides a label that starts with "_", so the text is set afterwards.
    legend = owner.legend(handles, ["-"] * len(entries), **{"frameon": False} | options)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)
    return legend
