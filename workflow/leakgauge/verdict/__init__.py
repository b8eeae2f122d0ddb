"""What a study's result tables say about publishing. It never says "safe"."""

from leakgauge.verdict.findings import Finding, Verdict
from leakgauge.verdict.judging import judge

__all__ = ["Finding", "Verdict", "judge"]
