"""From the result tables to the verdict."""

from collections.abc import Sequence
from typing import Any

from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.reports.verdict.cells import Cell, Row, cells_of, grouped, release_key, rows_of
from leakgauge.reports.verdict.findings import Finding, Verdict
from leakgauge.reports.verdict.overview import overview
from leakgauge.reports.verdict.planned import STATUS_WORDS, Context, finding_on
from leakgauge.reports.verdict.rules import Rule

LIMITS = (
    "An attack that fails proves nothing: a stronger one may succeed. Only a guarantee binds all.",
    "ε covers one secret bit of one row: not membership, the other columns, a person with several"
    " rows, or other releases. It is void if the release was tuned on the secret.",
    "The noise here is seeded, for study. Draw the noise that you publish from a secure source.",
)
ONLY_EXAMPLES = "These are only examples. To audit yours, name it with --release or --released."


def judge(results: Results) -> Verdict:
    cells = cells_of(results.summary)
    thresholds = rows_of(results.thresholds[results.thresholds["attack"] == "best"])
    asked = results.provenance.get("verdict")
    warnings = tuple(_warnings(results, cells))
    if not asked:
        headline = "This study names no planned release, so it passes none as fit to publish."
        if not cells:
            headline = "This study measures norms and runs no attack, so it judges no release."
        return Verdict(
            status=None,
            headline=headline,
            lines=tuple(overview(results, cells, thresholds)),
            warnings=warnings,
            limits=LIMITS if cells else (),
        )
    rule = Rule(asked["fail_above"], asked["max_exposed"])
    findings = _findings(cells, thresholds, asked["planned"], rule, results.provenance["readings"])
    return Verdict(
        status=findings[0].status,
        headline=_headline(findings, asked["examples"]),
        examples=asked["examples"],
        fail_above=rule.fail_above,
        max_exposed=rule.max_exposed,
        findings=tuple(findings),
        lines=(ONLY_EXAMPLES,) if asked["examples"] else (),
        warnings=(*asked["notes"], *warnings),
        limits=LIMITS,
    )


def _findings(
    cells: Sequence[Cell],
    thresholds: Sequence[Row],
    planned: Sequence[str],
    rule: Rule,
    readings: dict[str, Any],
) -> list[Finding]:
    others = [cell for cell in cells if cell.rows[0]["experiment"] not in planned]
    same = grouped(others, lambda cell: release_key(cell.rows[0]))
    curves = grouped(thresholds, release_key)
    findings = []
    for cell in cells:
        row = cell.rows[0]
        if row["experiment"] in planned:
            context = Context(
                same.get(release_key(row), []),
                same.get(release_key(row, "release_suppress_below"), []),
                curves.get(release_key(row), []),
                _ones_are_rarer(row, readings.get(row["experiment"], [])),
            )
            findings.append(finding_on(cell, rule, context))
    return sorted(findings, key=lambda one: list(STATUS_WORDS).index(one.status))


def _ones_are_rarer(row: Row, readings: Sequence[dict[str, Any]]) -> bool:
    for reading in readings:
        ones, zeros = reading["ones"], reading["zeros"]
        if abs(max(ones, zeros) / (ones + zeros) - row["majority"]) < 1e-9:
            return bool(ones <= zeros)
    return bool(row.get("dataset_prevalence", 0) <= 0.5)


def _headline(findings: Sequence[Finding], examples: bool) -> str:
    worst = findings[0]
    alike = sum(finding.status == worst.status for finding in findings)
    if examples:
        found = f"{alike} of {len(findings)} example releases"
    elif len(findings) > 1:
        found = f"{alike:,} of {len(findings):,} planned releases"
    else:
        found = worst.reason
    caution = " This is no proof of privacy." * (worst.status == "not_shown_broken")
    return f"{STATUS_WORDS[worst.status]}: {found}.{caution}"


def _warnings(results: Results, cells: Sequence[Cell]) -> list[str]:
    warnings = []
    for reading in (one for own in results.provenance["readings"].values() for one in own):
        if reading["sampled"]:
            warnings.append(
                f"These results describe a random sample of {reading['rows_used']:,} rows, and not"
                f" the whole table of {reading['rows_in_file']:,}."
            )
        warnings += reading["warnings"]
    if failed := sum(bool(cell.failed) for cell in cells):
        warnings.append(
            f"An attack failed in {failed:,} of {len(cells):,} cells, so the noise shown to be too"
            " little may be understated. The report lists them."
        )
    if failed := int((results.spectra["status"] != "ok").sum()):
        warnings.append(f"{failed:,} spectra could not be computed. The report lists them.")
    # Each note starts with its experiment, and several may share it.
    notes = (note.partition(": ")[2] for note in results.provenance["notes"])
    return list(dict.fromkeys([*warnings, *notes]))
