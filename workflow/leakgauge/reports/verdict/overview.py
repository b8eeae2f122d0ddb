"""A few lines on a study that names no planned release."""

from collections.abc import Sequence

from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.reports.verdict import remedies
from leakgauge.reports.verdict.cells import Cell, Row, grouped, release_key, rows_of
from leakgauge.reports.verdict.words import (
    dataset_words,
    kernel_words,
    noise_words,
    number,
    release_words,
    share,
)

SHOWN = 4
"""Curves for each experiment. The tables hold the rest."""
MOST_LINES = 40


def overview(results: Results, cells: Sequence[Cell], thresholds: Sequence[Row]) -> list[str]:
    lines = []
    curves = grouped(thresholds, lambda row: row["experiment"])
    for name, own in grouped(cells, lambda cell: cell.rows[0]["experiment"]).items():
        lines += [f"{name}: {line}" for line in _trials_lines(own, curves.get(name, []))]
    for name, table in results.spectra.groupby("experiment", sort=False):
        largest = table[table["n"] == table["n"].max()]
        series = largest.groupby(["series", "d"], sort=False)
        for _, part in list(series)[:SHOWN]:
            (row,) = rows_of(part.head(1))
            subject = release_words(row) if "release" in row else kernel_words(row)
            norm = part["spectral_norm"].dropna()
            found = f"has a mean spectral norm of {number(norm.mean())}" if len(norm) else "failed"
            lines.append(f"{name}: {subject} on {dataset_words(row)} {found}.")
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"The tables hold what {len(lines) - MOST_LINES:,} more lines would."]
    return lines


def _trials_lines(cells: Sequence[Cell], thresholds: Sequence[Row]) -> list[str]:
    releases = grouped(cells, lambda cell: release_key(cell.rows[0]))
    curves = grouped(thresholds, release_key)
    lines = []
    for key, own in list(releases.items())[:SHOWN]:
        first = own[0].rows[0]
        by_noise = grouped(own, lambda cell: cell.rows[0]["noise"])
        found = [_curve_words(row, by_noise[row["noise"]]) for row in curves.get(key, [])[:SHOWN]]
        if max(first["majority"], first.get("imputation", 0)) >= first["target"]:
            found.append(f"A baseline reaches {share(first['target'])} with no release.")
        lines.append(f"{release_words(first)} on {dataset_words(first)}. {' '.join(found)}")
        lines += remedies.protection_lines(remedies.protections(own), own)
    if len(releases) > SHOWN:
        lines.append(f"{len(releases) - SHOWN:,} more settings are in the table `thresholds`.")
    return lines


def _curve_words(row: Row, cells: Sequence[Cell]) -> str:
    target, noise = share(row["target"]), noise_words(row["noise"])
    if "threshold" in row:
        words = f"{target} is rebuilt with {noise_words(row['noise'], row['threshold'])}"
    elif known := [cell.best for cell in cells if "accuracy" in cell.best]:
        best = max(known, key=lambda one: one["accuracy"])
        noise = noise_words(row["noise"], best.get("noise_scale"))
        words = f"The best result is {share(best['accuracy'])} rebuilt, with {noise}"
    else:
        return f"Every attack failed with {noise}, which proves nothing."
    if "ceiling_threshold" in row and cells[0].rows[0]["ceiling_holds"]:
        words += f"; past {number(row['ceiling_threshold'])} no attack can reach {target}"
    if row["status"] == "attack_failed":
        words += " (an attack failed, so the true figure may be worse)"
    return f"{words}."
