"""What each mechanism leaves for the release's users, at the same guarantee."""

import numpy as np
import pandas as pd

from leakgauge.reports.plots import lines, looks
from leakgauge.reports.plots.accuracy import SWEEP
from leakgauge.reports.plots.chart import Chart, Panel
from leakgauge.reports.plots.grouping import Arrangement, arrange
from leakgauge.reports.plots.trends import trend
from leakgauge.reports.plots.wording import axis_label, number, percent, sentences, setting

SUBJECTS = {"model_accuracy": "The model's accuracy", "count_error": "The error of the counts"}


def utility_chart(summary: pd.DataFrame) -> Chart | None:
    """None where no cell has both a guarantee and a utility."""
    guaranteed = summary[np.isfinite(summary["epsilon"])]
    # Utility does not depend on the attack.
    cells = guaranteed.drop_duplicates([*SWEEP, "noise_scale"]).assign(attack=None)
    cells = cells.drop(columns=[name for name in cells if name.startswith("attack_")])
    panels, titles, omitted = [], [], ""
    for y in SUBJECTS:
        rows = cells[cells[y].notna()]
        if rows.empty:
            continue
        hue = "noise" if rows["noise"].nunique() > 1 or len(rows.groupby(SWEEP)) == 1 else None
        arrangement = arrange(rows, "epsilon", hue, None)
        for facet in arrangement.facets:
            panel = Panel(facet.title, axis_label("epsilon"), axis_label(y))
            panel.lines += [lines.result_line(curve, "epsilon", y) for curve in facet.curves]
            if y == "model_accuracy" and facet.rows["majority"].nunique() == 1:
                majority = float(facet.rows["majority"].iloc[0])
                panel.levels.append(("always predict the majority", majority, looks.MAJORITY))
            panels.append(panel)
        titles.append(_comparison(rows, y) or _cost(rows, arrangement, y))
        omitted = omitted or arrangement.omitted
    if not panels:
        return None
    caption = sentences(
        "ε is the differential privacy guarantee for one changed secret bit, at the δ in the"
        " summary table. Noise that has no such guarantee is not drawn.",
        "The model is fitted on 70% of the records and scored on the rest."
        * bool(cells["model_accuracy"].notna().any()),
        omitted,
    )
    return Chart(". ".join(titles), caption, panels, shares=bool(cells["count_error"].isna().all()))


def _comparison(rows: pd.DataFrame, y: str) -> str:
    """The mechanisms at the middle one of the ε that all were asked for."""
    if rows["noise"].nunique() < 2 or len(rows.groupby(SWEEP)) > rows["noise"].nunique():
        return ""
    shared = rows.pivot_table(y, "noise_epsilon", "noise").dropna()
    if shared.empty or len(shared.columns) < 2:
        return ""
    middle = shared.iloc[len(shared) // 2].sort_values(ascending=y == "count_error")
    text = percent if y == "model_accuracy" else number
    best, worst = (
        f"{text(middle.iloc[i])} with {setting('noise', middle.index[i])}" for i in (0, -1)
    )
    return f"At ε = {number(middle.name)}, {SUBJECTS[y].lower()} is {best} and {worst}"


def _cost(rows: pd.DataFrame, arrangement: Arrangement, y: str) -> str:
    if y == "count_error" or len(arrangement.curves) > 1 or len(rows) == 1:
        return trend(SUBJECTS[y], rows, arrangement, "epsilon", y)
    ends = rows.sort_values("epsilon").iloc[[-1, 0]]
    weak, strong = (f"{percent(r[y])} at ε = {number(r['epsilon'], 2)}" for _, r in ends.iterrows())
    return f"{SUBJECTS[y]} is {weak} and {strong}"
