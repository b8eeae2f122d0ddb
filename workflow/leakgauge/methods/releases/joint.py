"""Several releases from one table, attacked together."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from leakgauge.core import (
    Array,
    ExplicitMatrix,
    LeakgaugeError,
    LinearSystem,
    Matrix,
    NoiseLaw,
    Settings,
    Size,
    Stream,
)
from leakgauge.methods.bounds.privacy import Guarantee
from leakgauge.methods.datasets import Public, Shape
from leakgauge.methods.noise import GaussianNoise, Noise
from leakgauge.methods.releases.base import Release
from leakgauge.methods.releases.mechanism import Mechanism, NoisyQuery, falling_range
from leakgauge.methods.releases.query import Answers, Query

# An exact part is weighted as if a typical record moved it by this many noise SDs.
EXACT_MU = 1e4


class JointPart(Settings):
    release: Release
    noise: Noise = Field(default_factory=lambda: Noise.model_validate("none"))

    @model_validator(mode="after")
    def _can_be_stacked(self) -> "JointPart":
        if isinstance(self.release, Joint):
            raise ValueError("a joint release cannot hold another. List all the parts in one.")
        if self.noise.guarantee == "flip":
            raise ValueError("a part cannot use `randomized_response`. Use `input_gaussian`.")
        if self.noise.level()[0] != "scale" or self.noise.level()[1] == "auto":
            raise ValueError(
                "a part's noise needs a number for `scale`. Put `auto` or `epsilon` in the"
                " experiment's own noise, which multiplies every part's."
            )
        return self

    @property
    def scale(self) -> float:
        return float(self.noise.level()[1])


class Joint(Release):
    """Each part has its own noise, whose scale is multiplied by the experiment's."""

    kind: Literal["joint"] = "joint"
    parts: dict[str, JointPart] = Field(min_length=1)

    @property
    def linear(self) -> bool:
        return all(part.release.linear for part in self.parts.values())

    def models(self, noise: Noise) -> list[tuple[Release, Noise, float]]:
        return [
            (part.release, noise if noise.kind == "none" else part.noise, part.scale)
            for part in self.parts.values()
            if part.release.predicts
        ]

    def notes(self) -> list[str]:
        return [note for part in self.parts.values() for note in part.release.notes()]

    def check_noise(self, noise: Noise) -> None:
        if noise.kind not in {"none", "gaussian", *(p.noise.kind for p in self.parts.values())}:
            raise LeakgaugeError(
                f"noise.kind: no part has {noise.kind} noise. A joint release takes only a factor"
                " from here, so write `noise: {scale: 1}` and set the kind in each part."
            )
        for name, part in self.parts.items():
            part.release.check_noise(part.noise)
            covered = part.noise.guarantee and (part.release.linear or part.noise.on_secret)
            if noise.level()[0] == "epsilon" and not (covered and part.scale):
                raise LeakgaugeError(
                    f"noise.epsilon: the part {name!r} has no guarantee. Give a `scale` instead."
                )

    def size(self, shape: Shape) -> Size:
        sizes = [part.release.size(shape) for part in self.parts.values()]
        rows, per_draw = sum(s.rows for s in sizes), any(s.per_draw for s in sizes)
        if all(size.form == "sparse" for size in sizes):
            return Size(rows, shape.n, sum(s.entries for s in sizes), "sparse", per_draw)
        return Size(rows, shape.n, rows * shape.n, "dense", per_draw)

    def bind(self, public: Public, stream: Stream) -> Query:
        """The parts' matrices, one below another, whatever their noise."""
        queries = self._queries(public, stream).values()
        return Query(_stack([query.matrix for query in queries], np.ones(len(queries))))

    def mechanism(self, public: Public, noise: Noise, stream: Stream) -> Mechanism:
        return JointMechanism(
            {
                name: (NoisyQuery(query, self.parts[name].noise), self.parts[name].scale)
                for name, query in self._queries(public, stream).items()
            },
            silent=noise.kind == "none",
        )

    def _queries(self, public: Public, stream: Stream) -> dict[str, Query]:
        return {
            name: self.parts[name].release.bind(public, stream.child(name))
            for name in sorted(self.parts)
        }


class JointMechanism(Mechanism):
    def __init__(self, parts: dict[str, tuple[NoisyQuery, float]], silent: bool) -> None:
        none = Noise.model_validate("none")
        self._names = list(parts)
        self._parts = [(NoisyQuery(p.query, none) if silent else p, f) for p, f in parts.values()]
        self.random = any(part.random for part, _ in self._parts)
        self._last: tuple[list[Matrix], Array, Matrix] | None = None

    def parts(self) -> list[tuple[NoisyQuery, float]]:
        return self._parts

    def draw(self, stream: Stream, count: int) -> list[Array]:
        pairs = zip(self._names, self._parts, strict=True)
        return [part.draw(stream.child(name), count) for name, (part, _) in pairs]

    def publish(self, secret: Array, draws: list[Array], scale: float) -> Answers:
        pairs = zip(self._parts, draws, strict=True)
        answers = [part.publish(secret, own, scale * factor) for (part, factor), own in pairs]
        status = np.max([answer.status for answer in answers], axis=0)
        return Answers(np.vstack([answer.values for answer in answers]), status)

    def read(self, values: Array, scale: float) -> LinearSystem:
        ends = np.cumsum([part.query.matrix.shape[0] for part, _ in self._parts])
        pairs = zip(self._parts, np.split(values, ends[:-1]), strict=True)
        return self._combine([part.read(own, scale * factor) for (part, factor), own in pairs])

    def scale_range(self) -> tuple[float, float]:
        noisy = [(part, factor) for part, factor in self._parts if part.noise.sd(factor) > 0]
        if not noisy:
            return 1.0, 1.0
        rows = sum(part.query.matrix.shape[0] for part, _ in noisy)
        together = JointMechanism(dict(zip(self._names, noisy, strict=False)), silent=False)
        system = together.read(np.zeros((rows, 1)), 1.0)
        low, high = falling_range(system.matrix, GaussianNoise())
        return low / system.noise.sd, high / system.noise.sd

    def guarantee(self) -> Guarantee | None:
        squares, sums = [], []
        for part, factor in self._parts:
            own = part.guarantee()
            if own is None or factor == 0:
                return None
            if own.mu is not None:
                squares.append((own.mu / factor) ** 2)
            if own.laplace is not None:
                sums.append(own.laplace / factor)
        mu = np.sqrt(np.sum(squares, axis=0)) if squares else None
        return Guarantee(mu, np.sum(sums, axis=0) if sums else None)

    def mu(self, scale: float) -> Array | None:
        each = [part.mu(scale * factor) for part, factor in self._parts]
        known = [mu for mu in each if mu is not None]
        return np.linalg.norm(known, axis=0) if len(known) == len(each) else None

    def _combine(self, systems: list[LinearSystem]) -> LinearSystem:
        """Stack the systems, with each one's rows scaled to the first one's noise."""
        matrices = [system.matrix for system in systems]
        typical = np.array([math.sqrt(np.mean(m.column_norms() ** 2)) or 1.0 for m in matrices])
        stated = np.array([system.noise.sd for system in systems]) / typical
        # Rows of wildly different weight would cost more digits than they are worth.
        relative = np.maximum(stated, min(stated.max(), 1) / EXACT_MU if stated.any() else 1)
        sds = relative * typical
        weights = sds[0] / sds
        last = self._last
        if last is None or last[0] != matrices or not np.allclose(last[1], weights, 1e-12, 0):
            last = self._last = matrices, weights, _stack(matrices, weights)

        def pile(blocks: Sequence[Array]) -> Array:
            return np.vstack([w * block for w, block in zip(last[1], blocks, strict=True)])

        limits = None
        if any(system.limits for system in systems):
            lower, upper = zip(*(s.limits or (s.values, s.values) for s in systems), strict=True)
            limits = pile(lower), pile(upper)
        noise = NoiseLaw(sds[0] if stated.any() else 0.0)
        return LinearSystem(last[2], pile([system.values for system in systems]), noise, limits)


def _stack(matrices: Sequence[Matrix], weights: Array) -> Matrix:
    from scipy.sparse import issparse, vstack

    blocks: list[Any] = [w * m.explicit() for w, m in zip(weights, matrices, strict=True)]
    if all(issparse(block) for block in blocks):
        return ExplicitMatrix(vstack(blocks, format="csr"))
    return ExplicitMatrix(np.vstack([b.toarray() if issparse(b) else b for b in blocks]))
