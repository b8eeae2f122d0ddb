"""Sampled datasets and real tables."""

from leakgauge.datasets.base import Dataset, RealDataset
from leakgauge.datasets.data import Column, ColumnShape, Data, Public, Shape
from leakgauge.datasets.sampled import SampledDataset
from leakgauge.parts import load_variants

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
