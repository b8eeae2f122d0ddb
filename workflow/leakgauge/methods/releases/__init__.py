"""Releases: each computes a statistic, and reads a noisy copy of it as `Evidence`."""

from leakgauge.core import load_variants
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.mechanism import Channel, Mechanism
from leakgauge.methods.releases.query import Query

__all__ = ["Channel", "Mechanism", "Query", "Release"]

load_variants(__name__)
