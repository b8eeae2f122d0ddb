"""Attacks: each turns a `LinearSystem` into a guess at the secret."""

from leakgauge.attacks.base import Attack, Estimate
from leakgauge.parts import load_variants

__all__ = ["Attack", "Estimate"]

load_variants(__name__)
