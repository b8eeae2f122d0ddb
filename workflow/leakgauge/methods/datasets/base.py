"""What every dataset kind offers."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from pydantic import Field

from leakgauge.core import Data, Part, Stream
from leakgauge.files.tables import Reading


class Dataset(Part):
    """A source of public columns and a secret column."""


class RealDataset(Dataset):
    """A fixed table. Its replicates differ only if the secret is shuffled."""

    shuffle: bool = Field(False, description="Permute the secret in each replicate, as a control.")

    @abstractmethod
    def read(self) -> tuple[Data, Reading]:
        """The table with its own secret, whatever `shuffle` says, and how it was read."""

    def load(self) -> Data:
        return self.read()[0]

    def identity(self, n: int) -> Any:
        """Names its random streams. It ignores the file, so `records` cannot follow the secret."""
        return ["real", n]

    def replicate(self, data: Data, stream: Stream) -> Data:
        if not self.shuffle:
            return data
        return replace(data, secret=stream.child("shuffle").generator().permutation(data.secret))
