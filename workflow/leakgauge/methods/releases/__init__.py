"""Releases: each computes a statistic, and reads a noisy copy of it as a `LinearSystem`."""

from leakgauge.core import load_variants
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.mechanism import Mechanism
from leakgauge.methods.releases.query import Answers, Query

__all__ = ["Answers", "Mechanism", "Query", "Release"]

load_variants(__name__)
