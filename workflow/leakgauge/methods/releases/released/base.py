"""A release that is a file. The experiment's noise is what its maker declares to have added."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from leakgauge.core import Array, LeakgaugeError, LinearSystem, Status, Stream
from leakgauge.files.tables import about
from leakgauge.methods.bounds.privacy import Guarantee
from leakgauge.methods.datasets import Public
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.mechanism import Mechanism, NoisyQuery
from leakgauge.methods.releases.query import Answers, Query
from leakgauge.methods.releases.released.agreement import check_secret_noise
from leakgauge.methods.releases.released.publication import Publication


class Released(Release):
    path: Path = Field(description="The file of numbers, relative to the study file.")
    simulate: bool = Field(
        False, description="Recompute what the file lists, and add the experiment's noise to that."
    )
    causes: ClassVar[str]
    """What to check when the file disagrees with the table."""
    ranks_records: ClassVar[bool] = True
    """False if what the file lists may follow the secret, so that μ could give it away."""

    @abstractmethod
    def publication(self, public: Public, stream: Stream) -> Publication: ...

    def mechanism(self, public: Public, noise: Noise, stream: Stream) -> Mechanism:
        if self.simulate:
            return Simulation(self, self.bind(public, stream), noise)
        return FileMechanism(self, self.publication(public, stream), noise)

    def check_noise(self, noise: Noise) -> None:
        super().check_noise(noise)
        if not self.simulate and noise.level()[1] == "auto":
            raise LeakgaugeError(
                "noise.scale: a released file has the one noise that was added to it. Give its"
                " `scale` or `epsilon`, or set `simulate: true` on the release to try others."
            )
        if not self.simulate and noise.kind == "outliers":
            raise LeakgaugeError(
                "noise.kind: a file cannot be checked under `outliers`. Declare another kind."
            )


class Simulation(NoisyQuery):
    """What the file lists, recomputed from the table, with fresh noise."""

    def __init__(self, release: Released, query: Query, noise: Noise) -> None:
        super().__init__(query, noise)
        self._release = release

    def mu(self, scale: float) -> Array | None:
        return super().mu(scale) if self._release.ranks_records else None

    def guarantee(self) -> Guarantee | None:
        return NoisyQuery(self.query, self.noise).guarantee()


class FileMechanism(Simulation):
    """Publishes the file's own numbers, once they are shown to come from this table."""

    def __init__(self, release: Released, publication: Publication, noise: Noise) -> None:
        super().__init__(release, publication.query, noise)
        self.random = self.affine = False
        self._publication = publication

    def guarantee(self) -> Guarantee | None:
        """None where numbers are withheld, since that may have followed the true ones."""
        return None if np.isnan(self._publication.values).any() else super().guarantee()

    def publish(self, secret: Array, draws: Array, scale: float) -> Answers:
        values = self._publication.values[:, None]
        if not self.query.matrix.well_conditioned:
            return Answers(values, np.array([Status.ILL_CONDITIONED]))
        with about(self._release.path.name):
            if np.isnan(scale):
                raise LeakgaugeError("withheld numbers leave no ε. Declare the noise by --scale.")
            if not self.noise.on_secret or scale == 0:
                problem = self._publication.check(secret, self.noise, scale)
            elif np.isnan(values).any():
                raise LeakgaugeError("withheld numbers cannot go with noise on the secret.")
            else:
                problem = check_secret_noise(self.query.read(values, 0), secret, self.noise, scale)
            if problem:
                raise LeakgaugeError(
                    f"it does not match the table: {problem}. An attack on it would prove nothing."
                    f" Check {self._release.causes}; which rows were used (--rows); which value"
                    " counts as 1 (--positive); and the noise that was added (--noise, --scale)."
                )
        return Answers(values, np.array([Status.OK]))

    def read(self, values: Array, scale: float) -> LinearSystem:
        if self.noise.on_secret and scale > 0:
            return super().read(values, scale)
        return self._publication.read(self.noise, scale)
