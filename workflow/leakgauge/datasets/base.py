"""What every dataset kind offers."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from leakgauge.datasets.data import Data
from leakgauge.parts import Part
from leakgauge.seeds import Stream


class Dataset(Part):
    """A source of public columns and a secret column."""


class RealDataset(Dataset):
    """A fixed table. Its replicates differ only if the secret is shuffled."""

    shuffle: bool = False

    @abstractmethod
    def load(self) -> Data:
        """The table with its own secret, whatever `shuffle` says."""

    def identity(self, n: int) -> Any:
        """Names its random streams. It ignores the file, so `records` cannot follow the secret."""
        return ["real", n]

    def replicate(self, data: Data, stream: Stream) -> Data:
        if not self.shuffle:
            return data
        return replace(data, secret=stream.child("shuffle").generator().permutation(data.secret))
