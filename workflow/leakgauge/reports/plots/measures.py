"""Any other column of `summary`, and the errors of least squares beside Lemma 4.1's bound."""

from operator import itemgetter

import pandas as pd

from leakgauge.reports.plots import lines, looks
from leakgauge.reports.plots.accuracy import noise_axis
from leakgauge.reports.plots.chart import Chart, Look, Panel
from leakgauge.reports.plots.grouping import Request, arrange, is_numeric
from leakgauge.reports.plots.trends import failure_count, trend
from leakgauge.reports.plots.wording import axis_label, percent, sentences

BOUND = Look(looks.INK, (0, (5, 2)), width=1.3)
SHARES = ("success_rate", "balanced_accuracy", "tpr_at_1pct_fpr", "model_accuracy", "ceiling")


def measure_chart(summary: pd.DataFrame, y: str, request: Request) -> Chart:
    x = request.x or noise_axis(summary)
    arrangement = arrange(summary, x, request.hue, request.col, None)
    panels = []
    for facet in arrangement.facets:
        panel = Panel(facet.title, axis_label(x, facet.rows), axis_label(y))
        for curve in facet.curves:
            panel.lines += [lines.result_line(curve, x, y), *lines.failures(curve, x, y)]
        panels.append(panel)
    title = trend(f"The column {y}", summary, arrangement, x, y) + failure_count(summary)
    caption = sentences(
        f"Each point is one row of the summary table: {y} against {x}.",
        lines.FAILURE_NOTE * bool(summary["failed"].any()),
        arrangement.omitted,
    )
    return Chart(title, caption, panels, shares=y in SHARES and is_numeric(summary[y]))


def hamming_chart(summary: pd.DataFrame, request: Request) -> Chart:
    n, bound = summary["n"], summary["hamming_bound"]
    rows = summary.assign(
        hamming=n * (1 - summary["accuracy"]),
        hamming_low=n * (1 - summary["accuracy_high"]),
        hamming_high=n * (1 - summary["accuracy_low"]),
        # Far above n or far below one bit, the bound would only squeeze the errors out of sight.
        shown_bound=bound.where(bound.between(0.01, 100 * n)),
    )
    x = request.x or noise_axis(summary)
    arrangement = arrange(rows, x, request.hue, request.col, None)
    panels = []
    for facet in arrangement.facets:
        panel = Panel(facet.title, axis_label(x, facet.rows), "bits guessed wrong")
        for curve in facet.curves:
            panel.lines.append(lines.result_line(curve, x, "hamming"))
            panel.lines += lines.failures(curve, x, "hamming")
        label = "Lemma 4.1's bound"
        panel.lines += lines.references(facet, x, itemgetter("shown_bound"), label, BOUND)
        if facet.rows["n"].nunique() == 1:
            panel.levels.append(("all n bits", float(facet.rows["n"].iloc[0]), looks.TARGET))
        panels.append(panel)
    used = (rows["hamming"] / bound.where(bound > 0)).dropna()
    title = "Lemma 4.1 gives no bound here: it needs least squares and bounded noise"
    if len(used):
        title = f"The mean number of wrong bits reaches {percent(used.max())} of Lemma 4.1's bound"
    caption = sentences(
        "Mean errors with 95% intervals. If no released number is off by more than β, least squares"
        " gets at most 4β²m / σ_min² bits wrong, which is 4(‖K‖ + λ)²β²n for kernel ridge."
        " The bound has no unknown constant.",
        lines.FAILURE_NOTE * bool(summary["failed"].any()),
        arrangement.omitted,
    )
    return Chart(title + failure_count(summary), caption, panels)
