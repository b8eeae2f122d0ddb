"""Releases: each computes a statistic, and reads a noisy copy of it as a `LinearSystem`."""

from leakgauge.parts import load_variants
from leakgauge.releases.base import Release
from leakgauge.releases.mechanism import Mechanism
from leakgauge.releases.query import Answers, Query

__all__ = ["Answers", "Mechanism", "Query", "Release"]

load_variants(__name__)
