"""Sampled datasets and real tables."""

from leakgauge.core import load_variants
from leakgauge.core.knowledge import Column, ColumnShape, Data, Public, Shape
from leakgauge.methods.datasets.base import Dataset, RealDataset
from leakgauge.methods.datasets.sampled import SampledDataset

__all__ = [
    "Column",
    "ColumnShape",
    "Data",
    "Dataset",
    "Public",
    "RealDataset",
    "SampledDataset",
    "Shape",
]

load_variants(__name__)
