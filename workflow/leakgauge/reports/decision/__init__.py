"""Whether a submission may be released, why, and what to withhold."""

from leakgauge.reports.decision.deciding import decide
from leakgauge.reports.decision.findings import Decision

__all__ = ["Decision", "decide"]
