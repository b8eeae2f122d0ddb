"""Random streams and names that follow from what a thing is, never from its place in a grid."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np


def digest(*identity: Any) -> str:
    """A stable 128-bit name for JSON data."""
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Stream:
    """A name for randomness: `Stream.of(seed).child("noise", 3).generator()`."""

    name: str

    @classmethod
    def of(cls, *identity: Any) -> "Stream":
        return cls(digest(*identity))

    def child(self, *identity: Any) -> "Stream":
        return Stream.of(self.name, *identity)

    def generator(self) -> "np.random.Generator":
        """A new generator at the start of this stream."""
        return np.random.default_rng(int(self.name, 16))
