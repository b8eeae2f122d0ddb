"""The types that every wing shares. They know only NumPy."""

from leakgauge.core.arrays import Array
from leakgauge.core.errors import LeakgaugeError, suggest
from leakgauge.core.estimate import Status
from leakgauge.core.evidence import LinearSystem, NoiseLaw, Size
from leakgauge.core.inverse import InverseMatrix
from leakgauge.core.knowledge import Column
from leakgauge.core.matrices import ExplicitMatrix, Matrix, Svd, decompose
from leakgauge.core.parts import Part, Settings, load_variants
from leakgauge.core.seeds import Stream, digest

__all__ = [
    "Array",
    "Column",
    "ExplicitMatrix",
    "InverseMatrix",
    "LeakgaugeError",
    "LinearSystem",
    "Matrix",
    "NoiseLaw",
    "Part",
    "Settings",
    "Size",
    "Status",
    "Stream",
    "Svd",
    "decompose",
    "digest",
    "load_variants",
    "suggest",
]
