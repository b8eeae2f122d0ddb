"""The lines that several kinds of chart share: results, references and flags."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leakgauge.reports.plots import looks
from leakgauge.reports.plots.chart import Line, Look
from leakgauge.reports.plots.grouping import Curve, Facet, is_numeric
from leakgauge.reports.plots.wording import value_text

FAILURE_NOTE = (
    "A red cross marks a cell with failed trials. These stay out of the means and are no evidence"
    " of privacy; a cross at the top has no result at all."
)


def positions(rows: pd.DataFrame, column: str) -> list[Any]:
    """Numbers if the column holds them, and else each value's name."""
    if rows[column].dtype.kind in "iuf":
        return rows[column].astype(float).tolist()
    return [value_text(column, value) or "none" for value in rows[column]]


def result_line(curve: Curve, x: str, y: str) -> Line:
    rows = curve.rows
    line = Line(curve.label, positions(rows, x), positions(rows, y), curve.look, measured=True)
    if f"{y}_low" in rows:
        line.low, line.high = (rows[f"{y}_{end}"].tolist() for end in ("low", "high"))
    return line


def flags(rows: pd.DataFrame, x: str, heights: Any, label: str, look: Look) -> list[Line]:
    if rows.empty:
        return []
    return [Line(label, positions(rows, x), np.broadcast_to(heights, len(rows)).tolist(), look)]


def failures(curve: Curve, x: str, y: str) -> list[Line]:
    rows = curve.rows[curve.rows["failed"] > 0]
    heights = rows[y].fillna(np.inf) if is_numeric(rows[y]) else np.inf
    return flags(rows, x, heights, "some trials failed", looks.FAILED)


def references(
    facet: Facet, x: str, values: Callable[[pd.DataFrame], pd.Series], label: str, look: Look
) -> Iterator[Line]:
    """A bound beside each curve: once if all share it, and else in each curve's own colour."""
    own, agree = [], True
    heights: dict[Any, float] = {}
    for curve in facet.curves:
        xs, ys = positions(curve.rows, x), values(curve.rows).astype(float).tolist()
        if not np.isnan(ys).all():
            own.append(Line("", xs, ys, replace(look, colour=curve.look.colour, width=1.0)))
        for place, y in zip(xs, ys, strict=True):
            agree &= f"{heights.setdefault(place, y):.3g}" == f"{y:.3g}"
    if len(own) == len(facet.curves) == 1:
        yield replace(own[0], label=label, look=look)
    elif agree and len(own) == len(facet.curves):
        places = sorted(heights) if is_numeric(facet.rows[x]) else list(heights)
        yield Line(label, places, [heights[place] for place in places], look)
    elif own:
        yield from own
        yield Line(label, [], [], look)


def ceilings(facet: Facet, x: str, column: str) -> Iterator[Line]:
    yield from references(
        facet,
        x,
        lambda rows: rows[column].where(rows["ceiling_holds"]),
        "ceiling: no attack does better",
        looks.CEILING,
    )
    yield from references(
        facet,
        x,
        lambda rows: rows[column].where(~rows["ceiling_holds"]),
        "ceiling if the secret were unpredictable",
        looks.VOID_CEILING,
    )


def ceiling_note(rows: pd.DataFrame, column: str) -> str:
    void = (rows[column].notna() & ~rows["ceiling_holds"]).any()
    note = "The ceiling bounds every attack's expected accuracy under Gaussian noise, if the secret"
    note += " bits are independent of each other and of the public columns."
    if void:
        note += " Where it is dashed that cannot be assumed, and an attack can pass it."
    return note if rows[column].notna().any() else ""
