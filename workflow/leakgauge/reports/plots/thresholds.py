"""The noise at which an attack stops reaching the target, against a size or a parameter."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from leakgauge.reports.plots import lines, looks
from leakgauge.reports.plots.accuracy import SWEEP
from leakgauge.reports.plots.chart import Chart, Line, Look, Panel
from leakgauge.reports.plots.grouping import Curve, Facet, Request, arrange, default_axis
from leakgauge.reports.plots.trends import Fits, failure_count, trend
from leakgauge.reports.plots.wording import attacks_text, axis_label, percent, sentences, span

RATE = Look(looks.INK, (0, (1, 1.5)), width=1.5)
SIZE = Look(looks.INK, (0, (4, 1.5)), width=1.5)


def threshold_chart(
    thresholds: pd.DataFrame, summary: pd.DataFrame, exponents: pd.DataFrame, request: Request
) -> Chart:
    """With `y: release_rms`, the size of the released numbers is drawn beside the threshold."""
    beside = request.y == "release_rms"
    y = "threshold" if beside else request.y or "threshold"
    holds = summary.groupby(SWEEP, as_index=False)["ceiling_holds"].any()
    rows = thresholds.merge(holds, on=SWEEP)
    rows["failed"] = rows["status"] == "attack_failed"
    best, rows = rows[rows["attack"] == "best"], rows[rows["attack"] != "best"]
    x = request.x or default_axis(rows) or "attack"
    several = rows["attack"].nunique() > 1
    panel_keys = None if several else ("kernel", "release", "noise")
    arrangement = arrange(rows, x, request.hue, request.col, panel_keys)
    fits, panels = Fits(exponents, y, x), []
    target = percent(rows["target"].iloc[0])
    label = f"largest noise that leaves {target} right" if y == "threshold" else axis_label(y)
    for facet in arrangement.facets:
        panel = Panel(facet.title, axis_label(x), "noise scale, or size" if beside else label)
        for curve in facet.curves:
            line = lines.result_line(curve, x, y)
            line.note = fits.note(curve)
            panel.lines += [line, *(_open_ends(curve, x) if y == "threshold" else ())]
            panel.lines += lines.failures(curve, x, y)
        if beside:
            size = axis_label("release_rms")
            panel.lines += lines.references(facet, x, lambda r: r["release_rms"], size, SIZE)
        elif y == "threshold":
            rate = "Proposition 4.2's rate, with constant 1"
            panel.lines += _best(facet, best, x) if several else ()
            panel.lines += lines.ceilings(facet, x, "ceiling_threshold")
            panel.lines += lines.references(facet, x, _proposition_rate, rate, RATE)
        panels.append(panel)

    subject = f"The noise that stops {attacks_text(rows)}" if y == "threshold" else f"The {label}"
    title = fits.finding(subject, arrangement) or trend(subject, rows, arrangement, x, y)
    ratios = (best["threshold"] / best["release_rms"]).replace(np.inf, np.nan).dropna()
    if beside and len(ratios):
        title = f"{subject} is {span(ratios)} times the size of the released numbers"
    if y == "threshold" and rows[y].isna().all():
        title = "No threshold lies within the noise scales tried"
    if y == "threshold" and (beyond := int(_beyond(rows).sum())):
        title += f"; {beyond:,} of {len(rows):,} attacks outlast the largest noise tried"
    caption = sentences(
        f"A threshold is the largest noise scale at which an attack still guesses {target} of the"
        " secret bits right. Bands and exponents have 95% intervals. More noise than this stops"
        " only that attack, and only from reaching that target.",
        "" if beside else lines.ceiling_note(rows, "ceiling_threshold"),
        lines.FAILURE_NOTE * bool(rows["failed"].any()),
        arrangement.omitted,
    )
    return Chart(title + failure_count(summary), caption, panels, power_law=x in ("n", "d"))


def _beyond(rows: pd.DataFrame) -> pd.Series:
    """Where the target was still reached at the last scale, only a lower end is known."""
    reached = rows["threshold_low"].notna() | (rows["status"] == "above_range")
    return rows["threshold"].isna() & reached


def _open_ends(curve: Curve, x: str) -> Iterator[Line]:
    rows = curve.rows
    above = rows[_beyond(rows)]
    below = rows[rows["threshold"].isna() & ~_beyond(rows) & ~rows["failed"]]
    guessable = rows[rows["status"] == "target_below_baseline"]
    heights = above["threshold_low"].fillna(np.inf)
    yield from lines.flags(above, x, heights, "beyond the largest noise tried", looks.ABOVE_RANGE)
    yield from lines.flags(below, x, -np.inf, "missed at every noise tried", looks.BELOW_RANGE)
    label = "the target is met with no release"
    yield from lines.flags(guessable, x, guessable["threshold"], label, looks.GUESSABLE)


def _best(facet: Facet, best: pd.DataFrame, x: str) -> list[Line]:
    cells = facet.rows.drop_duplicates(SWEEP)
    if x.startswith("attack") or len(cells) == len(facet.rows) or cells[x].duplicated().any():
        return []
    heights = cells[SWEEP].merge(best, how="left")["threshold"].tolist()
    return [Line("best attack", lines.positions(cells, x), heights, looks.BEST)]


def _proposition_rate(rows: pd.DataFrame) -> pd.Series:
    """1 / (dᵖn + λ) for a polynomial kernel, and 1 / (2 + λ) where Theorem 3.3(c) applies."""
    known = rows.reindex(columns=["n", "d", "kernel_a", "kernel_p", "release_ridge"])
    n, d, a, p, ridge = (values.astype(float) for _, values in known.items())
    sharp = (rows["kernel"] == "gaussian") & (a > 2 * np.log(n) / d)
    norm = (d**p * n).where(rows["kernel"] == "polynomial").mask(sharp, 2.0)
    sampled = rows.reindex(columns=["dataset_prevalence"]).notna().all(axis=1)
    return (1 / (norm + ridge)).where(sampled & np.isfinite(norm))
