"""What a study's result tables say about publishing. It never says "safe"."""

from leakgauge.reports.verdict.findings import Finding, Verdict
from leakgauge.reports.verdict.judging import judge

__all__ = ["Finding", "Verdict", "judge"]
