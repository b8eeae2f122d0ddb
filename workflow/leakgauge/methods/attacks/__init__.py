"""Attacks: each turns a `LinearSystem` into a guess at the secret."""

from leakgauge.core import load_variants
from leakgauge.methods.attacks.base import Attack, Estimate

__all__ = ["Attack", "Estimate"]

load_variants(__name__)
