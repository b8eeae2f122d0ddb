"""Which charts an experiment gets."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.pipeline.tables.schema import THRESHOLDS
from leakgauge.reports.plots.accuracy import accuracy_chart
from leakgauge.reports.plots.chart import Chart
from leakgauge.reports.plots.grouping import LEVELS, Request, default_axis
from leakgauge.reports.plots.measures import hamming_chart, measure_chart
from leakgauge.reports.plots.norms import norm_chart
from leakgauge.reports.plots.thresholds import threshold_chart
from leakgauge.reports.plots.utility import utility_chart


def charts_of(results: Results, experiment: str, request: Request) -> Iterator[tuple[str, Chart]]:
    """The main chart and any further one, each with the ending of its file's name."""
    spectra, summary, thresholds, exponents = (
        table[table["experiment"] == experiment].reset_index(drop=True)
        for table in (results.spectra, results.summary, results.thresholds, results.exponents)
    )
    summary = summary.reindex(columns=list(dict.fromkeys([*summary, *LEVELS])))
    for table in (spectra, summary, thresholds):
        # An x that no row has becomes the one category "none", so that the points still show.
        if request.x in table and table[request.x].isna().all() and request.x != request.y:
            table[request.x] = table[request.x].astype(object)
    if len(spectra):
        chart = norm_chart(spectra, exponents, request)
    else:
        chart = _trials_chart(summary, thresholds, exponents, request)
    yield "", replace(chart, title=request.title or chart.title)
    if len(summary) and (utility := utility_chart(summary)):
        yield "-utility", utility


def _trials_chart(
    summary: pd.DataFrame, thresholds: pd.DataFrame, exponents: pd.DataFrame, request: Request
) -> Chart:
    if request.y in THRESHOLDS:
        return threshold_chart(thresholds, summary, exponents, request)
    if request.y is None and (x := _growth_axis(thresholds, request)):
        return threshold_chart(thresholds, summary, exponents, replace(request, x=x))
    if request.y == "hamming_bound":
        return hamming_chart(summary, request)
    if request.y in (None, "accuracy"):
        return accuracy_chart(summary, thresholds, request)
    return measure_chart(summary, str(request.y), request)


def _growth_axis(thresholds: pd.DataFrame, request: Request) -> str | None:
    """Where the noise is swept at several sizes, the thresholds say more than each curve."""
    found = thresholds[thresholds["threshold"] > 0]
    settings = set(thresholds) - set(THRESHOLDS)
    if found.empty or not settings.issuperset(request.columns):
        return None
    if request.x:
        return request.x
    x = default_axis(found, ("n", "d"))
    return x if x and x not in request.columns and found[x].nunique() > 2 else None
