"""The bracket: what the attacks recover from below, and the ceiling from above."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import pandas as pd

from leakgauge.reports.plots import lines, looks
from leakgauge.reports.plots.chart import Chart, Line, Panel
from leakgauge.reports.plots.grouping import (
    LEVELS,
    MEASURES,
    Facet,
    Request,
    arrange,
    default_axis,
    is_numeric,
    written_settings,
)
from leakgauge.reports.plots.trends import failure_count
from leakgauge.reports.plots.wording import (
    attacks_text,
    axis_label,
    number,
    percent,
    sentences,
    span,
    symbol,
    value_text,
)

SWEEP = ["series", "n", "d"]
BASELINES = {
    "imputation": ("no release: predict from public columns", looks.IMPUTATION),
    "majority": ("no release: guess the majority", looks.MAJORITY),
}
MOST_TAGS = 3


def noise_axis(summary: pd.DataFrame) -> str:
    """The noise if it is swept, and else whatever is."""
    swept = written_settings(summary)["noise_scale"].groupby([summary[key] for key in SWEEP])
    if swept.nunique().max() > 1:
        return "noise_epsilon" if summary["noise_epsilon"].notna().all() else "noise_scale"
    return default_axis(summary) or "attack"


def accuracy_chart(summary: pd.DataFrame, thresholds: pd.DataFrame, request: Request) -> Chart:
    x, hue = request.x or noise_axis(summary), request.hue
    # With one attack and a common ε, the mechanisms are what is being compared.
    by_noise = x.endswith("epsilon") and summary["attack"].nunique() == 1
    if by_noise and not hue and request.col != "noise" and summary["noise"].nunique() > 1:
        hue = "noise"
    arrangement = arrange(summary, x, hue, request.col, None)
    target, panels = float(summary["target"].iloc[0]), []
    for facet in arrangement.facets:
        panel = Panel(facet.title, axis_label(x, facet.rows), axis_label("accuracy"))
        for curve in facet.curves:
            panel.lines.append(lines.result_line(curve, x, "accuracy"))
            panel.lines += lines.failures(curve, x, "accuracy")
        panel.lines += [*_best(facet, x), *lines.ceilings(facet, x, "ceiling")]
        panel.levels.append((f"target, {percent(target)}", target, looks.TARGET))
        _add_baselines(panel, facet, x)
        if x == "noise_scale" and len(facet.curves) <= MOST_TAGS:
            panel.lines += _crossings(facet, thresholds)
        panels.append(panel)

    caption = sentences(
        f"The mean share of secret bits that {attacks_text(summary)} guesses right, with 95%"
        " intervals.",
        "An attack shows what can be done; where it falls short, a stronger one may not.",
        lines.ceiling_note(summary, "ceiling"),
        "The baselines use no release: accuracy up to them is not the release's doing.",
        lines.FAILURE_NOTE * bool(summary["failed"].any()),
        arrangement.omitted,
    )
    return Chart(finding(summary, thresholds, x), caption, panels, shares=True)


def _add_baselines(panel: Panel, facet: Facet, x: str) -> None:
    for column, (label, look) in BASELINES.items():
        values = facet.rows[column]
        if values.notna().all() and values.max() - values.min() < 1e-9:
            panel.levels.append((label, float(values.iloc[0]), look))
        else:
            panel.lines += lines.references(facet, x, itemgetter(column), label, look)


def finding(summary: pd.DataFrame, thresholds: pd.DataFrame, x: str) -> str:
    if summary["accuracy"].isna().all():
        return "Every trial failed, so this experiment says nothing about the risk"
    target = float(summary["target"].iloc[0])
    reached = summary[summary["accuracy"] >= target - 1e-12]
    best = thresholds[thresholds["attack"] == "best"]
    title = f"An attack rebuilds {percent(target)} of the secret"
    if reached.empty:
        title = (
            f"The attacks tried rebuild up to {percent(summary['accuracy'].max())} of the secret"
        )
    elif x.endswith("epsilon") and reached[x].notna().any():
        title += f" at ε as low as {number(reached[x].min())}"
    elif x == "noise_scale" and (best["threshold"] > 0).all():
        title += _lead(thresholds) or f" through noise of {span(best['threshold'])}"
    elif x not in (*LEVELS, *MEASURES) and _only_axis(summary, x):
        reach = reached.dropna(subset=x).groupby("attack", sort=False)[x].agg(list)
        ranges = (
            f"{value_text('attack', a)} at {symbol(x)} {span(v, 3)}" for a, v in reach.items()
        )
        title += f": {', '.join(ranges)}"
    else:
        hit, tried = (len(rows.drop_duplicates(SWEEP)) for rows in (reached, summary))
        title += f" in {hit:,} of {tried:,} settings" if tried > 1 else ""
        most = max(reached["noise_scale"].max(), best["threshold"].fillna(0).max())
        title += f", through noise as large as {number(most, 2)}" if most > 0 else ", with no noise"
    baseline = summary[list(BASELINES)].max(axis=1)
    if (baseline >= target).all():
        title += f"; with no release, guessing gets {percent(baseline.min())}"
    return title + failure_count(summary)


def _only_axis(summary: pd.DataFrame, x: str) -> bool:
    return is_numeric(summary[x]) and not summary.duplicated([x, "attack"]).any()


def _lead(thresholds: pd.DataFrame) -> str:
    """How far the strongest attack outlasts the papers' own."""
    best, plain = (
        thresholds[thresholds["attack"] == attack].groupby(SWEEP)["threshold"].max()
        for attack in ("best", "least_squares")
    )
    ratios = best / plain.where(plain > 0).reindex(best.index)
    if ratios.isna().any() or ratios.max() < 1.2:
        return ""
    return f" at {span(ratios)} times the noise that stops least squares"


def _best(facet: Facet, x: str) -> Iterator[Line]:
    """The strongest attack at each x, and the gap above it that nothing here decides."""
    rows = facet.rows
    cells = rows.drop_duplicates([*SWEEP, "noise_scale"])
    if x.startswith("attack") or cells[x].duplicated().any() or rows[x].isna().any():
        return
    if x.startswith("noise_") and len(rows.drop_duplicates(SWEEP)) > 1:
        return
    best = cells[x].map(rows.groupby(x)["accuracy"].max()).astype(float)
    places = lines.positions(cells, x)
    if len(cells) < len(rows):
        yield Line("best attack", places, best.tolist(), looks.BEST)
    ceiling = cells["ceiling"].where(cells["ceiling_holds"])
    if (ceiling > best + 0.01).any():
        ends = best.tolist(), ceiling.clip(lower=best).tolist()
        yield Line("room for a stronger attack", places, best.tolist(), looks.UNDECIDED, *ends)


def _crossings(facet: Facet, thresholds: pd.DataFrame) -> Iterator[Line]:
    """Each threshold on the target's line. Of those that lie close, the largest is labelled."""
    found = []
    for curve in facet.curves:
        keys = curve.rows[[*SWEEP, "attack"]].drop_duplicates()
        own = keys.merge(thresholds)
        if len(own) == 1 and own["threshold"].iloc[0] > 0:
            found.append((float(own["threshold"].iloc[0]), float(own["target"].iloc[0]), curve))
    scales = facet.rows["noise_scale"]
    clear, last = (scales.max() / scales[scales > 0].min()) ** 0.15, float("inf")
    for threshold, target, curve in sorted(found, key=itemgetter(0), reverse=True):
        look = replace(curve.look, dashes="none", marker="o", marker_size=8, layer=6)
        tags = [number(threshold, 2)] if threshold * clear < last else []
        last = threshold if tags else last
        yield Line("", [threshold], [target], look, tags=tags)
