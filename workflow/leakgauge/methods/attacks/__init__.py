"""Attacks: each turns `Evidence` into a guess at the secret."""

from leakgauge.core import load_variants
from leakgauge.methods.attacks.base import Attack

__all__ = ["Attack"]

load_variants(__name__)
