"""Norms and singular values, beside the kernel paper's bounds."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import pandas as pd

from leakgauge.pipeline.tables.schema import SPECTRA
from leakgauge.reports.plots import lines
from leakgauge.reports.plots.chart import Chart, Line, Look, Panel
from leakgauge.reports.plots.grouping import Facet, Request, arrange, default_axis, is_numeric
from leakgauge.reports.plots.looks import GREY, INK
from leakgauge.reports.plots.trends import Fits, failure_count, trend
from leakgauge.reports.plots.wording import axis_label, number, sentences, span

THEOREMS = {
    "bound_theorem_3_2": ("Theorem 3.2, with C₀ = 1", Look(INK, (0, (6, 2)), width=1.3)),
    "bound_theorem_3_3a": ("Theorem 3.3(a): n", Look(GREY, (0, (6, 2, 1, 2)), width=1.3)),
    "bound_theorem_3_3c": ("Theorem 3.3(c): 2", Look(INK, (0, (3, 1.5)), width=1.3)),
}
REMARK = "bound_remark_3_2"
DOTTED = Look(INK, (0, (1, 1.5)), width=1.5, layer=5)


def norm_chart(runs: pd.DataFrame, exponents: pd.DataFrame, request: Request) -> Chart:
    kernels = runs["release"].isna().all()
    y = request.y or ("spectral_norm" if kernels else "least_singular_value")
    x = request.x or default_axis(runs) or ("kernel" if kernels else "release")
    cells = _cells(runs, [name for name in (x, request.hue, request.col) if name], y)
    arrangement = arrange(cells, x, request.hue, request.col, ("kernel", "release"))
    fits, panels = Fits(exponents, y, x), []
    label = "spectral norm ‖K‖" if kernels and y == "spectral_norm" else axis_label(y)
    for facet in arrangement.facets:
        panel = Panel(facet.title, axis_label(x), label)
        for curve in facet.curves:
            line = lines.result_line(curve, x, y)
            line.note = fits.note(curve)
            panel.lines += [line, *lines.failures(curve, x, y)]
        if y == "spectral_norm":
            panel.lines += _bounds(facet, x)
        elif y == "max_row_norm":
            panel.lines += lines.references(facet, x, lambda rows: rows["d"] ** 0.5, "√d", DOTTED)
        panels.append(panel)

    subject = f"The {label}"
    title = fits.finding(subject, arrangement) or trend(subject, cells, arrangement, x, y)
    if y == "max_row_norm":
        longest = (runs[y] / runs["d"] ** 0.5).max()
        title = f"No row is longer than {np.ceil(100 * longest) / 100:.2f} √d in {len(runs):,} runs"
    elif y == "spectral_norm":
        title += _against_bounds(runs)
    caption = sentences(
        "Each point is a mean over replicates, and its band holds the middle 95% of them.",
        "Exponents come with 95% intervals." * any(n.note for p in panels for n in p.lines),
        "The paper leaves C₀ open, so Theorem 3.2 is a shape and not an exact limit. The remark's"
        " form, |a|ᵖ(dᵖ + d^(p/2) n) + 2ᵖ⁺¹|b|ᵖ n, is multiplied by the constant that fits best."
        * bool(y == "spectral_norm" and runs[REMARK].notna().any()),
        lines.FAILURE_NOTE * bool(cells["failed"].any()),
        arrangement.omitted,
    )
    return Chart(title + failure_count(cells, "runs"), caption, panels, power_law=x in ("n", "d"))


def _cells(runs: pd.DataFrame, shown: list[str], y: str) -> pd.DataFrame:
    """One row for each cell, or for each run where the plot asks for a run's own column."""
    averaged = y in SPECTRA and is_numeric(runs[y])
    keys = dict.fromkeys(["series", "n", "d", *shown, *([] if averaged else [y])])
    cell = runs.groupby(list(keys), sort=False, dropna=False).ngroup()
    cells = runs[~cell.duplicated()].set_index(cell.drop_duplicates().to_numpy())
    cells = cells.assign(
        trials=cell.value_counts(), failed=(runs["status"] != "ok").groupby(cell).sum()
    )
    if averaged:
        values = runs[y].groupby(cell)
        ends = {f"{y}_low": values.quantile(0.025), f"{y}_high": values.quantile(0.975)}
        cells = cells.assign(**{y: values.mean()}, **ends)
    return cells


def _bounds(facet: Facet, x: str) -> Iterator[Line]:
    for column, (label, look) in THEOREMS.items():
        # The trivial bound would only flatten a panel in which the sharp one holds throughout.
        if column != "bound_theorem_3_3a" or facet.rows["bound_theorem_3_3c"].isna().any():
            yield from lines.references(facet, x, itemgetter(column), label, look)
    constants = [_remark_constant(curve.rows) for curve in facet.curves]
    if known := [constant for constant in constants if np.isfinite(constant)]:
        label = "its remark's form, with a fitted constant"
        for line in lines.references(facet, x, _fitted_remark, label, DOTTED):
            line.note = f"{span(known)} × the remark's form" if line.label else ""
            yield line


def _remark_constant(rows: pd.DataFrame) -> float:
    ratios = rows["spectral_norm"] / rows[REMARK]
    return float(np.exp(np.log(ratios[ratios > 0]).mean()))


def _fitted_remark(rows: pd.DataFrame) -> pd.Series:
    return _remark_constant(rows) * rows[REMARK]


def _against_bounds(runs: pd.DataFrame) -> str:
    ratios = (runs["spectral_norm"] / runs[list(THEOREMS)].min(axis=1)).dropna()
    if ratios.empty:
        return ""
    # Norms are computed to a relative 1e-6, and ‖K‖ = n can hold exactly.
    if above := int((ratios > 1 + 1e-5).sum()):
        most = number(ratios.max(), 2)
        return f"; {above:,} of {len(ratios):,} runs pass the bound drawn, by up to {most} times"
    return f"; all {len(ratios):,} runs are within the paper's bounds"
