"""What a release tells an attacker: a noisy linear system in the secret bits."""

from leakgauge.system.equations import LinearSystem, NoiseLaw, Size
from leakgauge.system.inverse import InverseMatrix
from leakgauge.system.matrix import ExplicitMatrix, Matrix
from leakgauge.system.status import Status
from leakgauge.system.svd import Svd, decompose

__all__ = [
    "ExplicitMatrix",
    "InverseMatrix",
    "LinearSystem",
    "Matrix",
    "NoiseLaw",
    "Size",
    "Status",
    "Svd",
    "decompose",
]
