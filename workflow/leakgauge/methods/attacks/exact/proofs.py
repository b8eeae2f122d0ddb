"""For whoever must act on a disclosure: a short proof of each record, and each row's range."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import lcm

import numpy as np

from leakgauge.core import Array, Evidence, Knowledge, decompose
from leakgauge.methods.attacks.exact.attack import WORK, Disclosure
from leakgauge.methods.attacks.exact.probing import LISTED_BITS, all_points
from leakgauge.methods.attacks.exact.region import Region
from leakgauge.methods.attacks.exact.relaxation import (
    Budget,
    SolverFailure,
    maximum,
    program_work,
    refutation,
    spread,
)
from leakgauge.methods.attacks.exact.variables import ENCLOSURE, UNIT_SUM

LARGEST_DENOMINATOR = 60
MOST_RELATED = 3000
NEAR = 1e-6


@dataclass(frozen=True)
class Proof:
    """Σ multiplier × row @ y ≤ Σ multiplier × end, which leaves the `records` one value each.

    The sum's coefficient on each of them exceeds the gap between its right side and the least that
    its left side can be. A continuous record needs a sum for each of its two ends.
    """

    records: Array
    rows: Array
    """Places in the evidence."""
    multipliers: Array = field(default_factory=lambda: np.zeros(0))
    ends: Array = field(default_factory=lambda: np.zeros(0))
    """A row's upper end where its multiplier is positive, and otherwise its lower end."""

    @property
    def by_search(self) -> bool:
        """Whether no one sum is given: the `rows` fix the records by longer reasoning."""
        return not len(self.multipliers)


def explain(
    evidence: Evidence, knowledge: Knowledge, disclosure: Disclosure, *, every: bool = True
) -> list[Proof]:
    """Proofs that cover each certain record once. While the budget lasts, each is the shortest.

    Without `every`, just the proofs that need no linear program, which may repeat a record. If
    there are none, one other.
    """
    if disclosure.region is None or not disclosure.certain.any():
        return []
    proofs = _Writer(disclosure, disclosure.region).proofs(evidence, every)
    return sorted(proofs, key=lambda proof: (proof.by_search, len(proof.rows)))


class _Writer:
    def __init__(self, disclosure: Disclosure, proven: Region) -> None:
        self._variables = variables = disclosure.variables
        self._proven, self._left = proven, disclosure.certain.copy()
        stated = variables.region(disclosure.trial)
        self._stated = stated.take(np.flatnonzero(variables.source != ENCLOSURE))
        self._free = variables.source[self._stated.origin] == UNIT_SUM

    def proofs(self, evidence: Evidence, every: bool) -> list[Proof]:
        stated, budget = self._stated, Budget(4 * WORK)
        found = self._direct(every) if self._variables.of_bits else []
        hard: list[int] = []
        while len(waiting := np.setdiff1d(np.flatnonzero(self._left), hard)):
            if found and not every:
                return found
            if not budget.spend(program_work(stated)) or len(hard) > 3:
                found += self._shared()
                break
            more = self._shortest(waiting[0])
            hard += [] if more else [waiting[0]]
            found += more
        return found + self._by_search(evidence)

    def _direct(self, every: bool) -> list[Proof]:
        """The proofs of one row, and then those of a cell less a cell within it."""
        from scipy.sparse import vstack

        stated, count = self._stated, len(self._stated.lower)
        rows = vstack([stated.rows, -stated.rows], format="csr")
        ends = np.where(np.tile(self._free, 2), np.inf, np.append(stated.upper, -stated.lower))
        sizes = self._variables.sizes
        room, largest = ends - rows.minimum(0) @ sizes, abs(rows).max(axis=1).toarray().ravel()
        sums = [[row] for row in np.flatnonzero(room < largest * (1 - NEAR))]
        # Where cells of ones and minus ones overlap, they cancel, and leave that much less room.
        cells = np.flatnonzero(
            np.isfinite(room) & (abs(abs(rows).sum(axis=1) - np.diff(rows.indptr)) < NEAR)
        )
        if len(cells) <= 2 * MOST_RELATED:
            shared = (rows[cells].maximum(0) * sizes @ rows[cells].minimum(0).T).tocoo()
            first, second = cells[shared.row], cells[shared.col]
            width = abs(rows) @ sizes
            tight = room[first] + room[second] + shared.data < 1 - NEAR
            tight &= (width[first] + width[second] > -2 * shared.data) & (room[first] > 0.5)
            tight &= room[second] > 0.5
            sums += zip(first[tight], second[tight], strict=True)
        found: list[Proof] = []
        record = self._variables.first % self._variables.records
        for own in map(np.array, sums):
            if abs(rows[own].sum(axis=0)) @ self._left[record]:
                before = self._left.copy()
                found += self._proof(np.bincount(own % count, np.where(own < count, 1, -1), count))
                # Every short proof tells which rows are at fault, and not only a record's first.
                self._left = self._left if every else before
        return found

    def _shortest(self, record: int) -> list[Proof]:
        variables, stated = self._variables, self._stated
        own = variables.of_entry[record :: variables.records]
        if not variables.of_bits:
            return self._bracket(own[0])
        # Suppose that the record had another value than its own, or than a sensitive one.
        full = own[self._proven.least[own] == variables.sizes[own]]
        if len(full):
            denied = stated.cut(full[0], most=variables.sizes[full[0]] - 1)
        elif len(own) == 1:
            denied = stated.cut(own[0], least=1)
        else:
            return []
        try:
            multipliers = refutation(denied, 1.0 * ~self._free)
        except SolverFailure:
            return []
        return [] if multipliers is None else self._proof(self._simplest(multipliers, record))

    def _bracket(self, variable: int) -> list[Proof]:
        """For a continuous record, the rows of the sums that bound it from each side."""
        stated, proven, rows = self._stated, self._proven, []
        gap = NEAR * stated.magnitude[variable]
        stated = replace(stated, whole=np.zeros_like(stated.whole))
        above = stated.cut(variable, least=proven.most[variable] + gap)
        below = stated.cut(variable, most=proven.least[variable] - gap)
        for denied in (above, below):
            if (denied.least <= denied.most).all():
                if (multipliers := refutation(denied)) is None:
                    return []
                rows += list(np.flatnonzero(np.abs(multipliers) > 1e-9 * np.abs(multipliers).max()))
        records = np.flatnonzero(self._left & (self._variables.of_entry == variable))
        self._left[records] = False
        return [Proof(records, self._variables.source[stated.origin[np.unique(rows)]])]

    def _shared(self) -> list[Proof]:
        """One long proof for all the records that the relaxation holds at their bounds."""
        stated = self._stated
        if not self._variables.of_bits or not len(stated.lower):
            return []
        margins = np.full(len(stated.least), 1 / (2 * len(stated.least)))
        found = spread(stated, margins, margins)
        return [] if found is None else self._proof(found[1])

    def _simplest(self, multipliers: Array, record: int) -> Array:
        """The same sum in small whole multipliers, if it still proves the record."""
        stated = multipliers[~self._free]
        multipliers = multipliers / np.abs(stated).max()
        fractions = [Fraction(x).limit_denominator(LARGEST_DENOMINATOR) for x in multipliers]
        common = lcm(*(fraction.denominator for fraction in fractions))
        if common > LARGEST_DENOMINATOR:
            return multipliers
        simple = np.array([float(fraction * common) for fraction in fractions])
        return simple if self._fixed_by(simple)[record] else multipliers

    def _fixed_by(self, multipliers: Array) -> Array:
        """The records that one sum fixes, judged from that sum and the box alone."""
        variables, width = self._variables, self._variables.secret_type.width
        summed = self._stated.summed(np.where(self._free, 0, multipliers)[None])
        slopes = summed.rows.toarray().reshape(width, -1)
        if width == 1:  # A bit is a choice between two classes, of which the first costs nothing.
            slopes = np.vstack([0 * slopes, slopes])
        sizes, cheapest = variables.sizes[: slopes.shape[1]], slopes.min(axis=0)
        gap = summed.upper[0] - sizes @ cheapest + 1e-12 * (sizes @ np.abs(slopes).max(axis=0))
        possible = slopes - cheapest <= gap
        alone = possible & (possible.sum(axis=0) == 1)
        least, most = ((end * sizes)[-width:].ravel() for end in (alone, possible))
        return variables.certain(least, most)

    def _proof(self, multipliers: Array) -> list[Proof]:
        """The proof that these multipliers are, for the records that have none yet."""
        variables, stated = self._variables, self._stated
        multipliers = np.where(
            np.abs(multipliers) > 1e-10 * np.abs(multipliers).max(), multipliers, 0
        )
        records = np.flatnonzero(self._left & self._fixed_by(multipliers))
        if not len(records):
            return []
        self._left[records] = False
        used = np.flatnonzero((multipliers != 0) & ~self._free)
        units = variables.units[stated.origin[used]]
        ends = np.where(multipliers > 0, stated.upper, stated.lower)[used] * units
        return [
            Proof(records, variables.source[stated.origin[used]], multipliers[used] / units, ends)
        ]

    def _by_search(self, evidence: Evidence) -> list[Proof]:
        """For the rest, the rows that are linked to them. Of a few rows, only those needed."""
        variables, found = self._variables, []
        for own, part in self._stated.parts() if self._left.any() else ():
            inside = np.isin(variables.of_entry[: variables.records], own) & self._left
            if inside.any():
                self._left &= ~inside
                rows = variables.source[
                    _needed(part, self._proven.least[own], self._proven.most[own])
                ]
                found.append(Proof(np.flatnonzero(inside), rows[rows >= 0]))
        if self._left.any():
            found.append(Proof(np.flatnonzero(self._left), np.flatnonzero(evidence.hard)))
        return found


def _needed(part: Region, least: Array, most: Array) -> Array:
    """The rows without which a small part would not fix what it does. Of a large part, all."""
    fixed, kept = least == most, np.arange(len(part.lower))
    if part.whole.all() and part.log_points + np.log2(len(kept)) <= LISTED_BITS + 4:
        for row in kept[::-1]:
            points = all_points(part.take(fewer := kept[kept != row]))
            kept = fewer if (points[:, fixed] == least[fixed]).all() else kept
    return part.origin[kept]


def narrow(
    evidence: Evidence, knowledge: Knowledge, disclosure: Disclosure, rows: Array
) -> tuple[Array, Array, bool]:
    """The least and the most that these rows of A y can be, given all the hard limits.

    The last result says that they are the ends of the relaxation. If the budget ran out it is
    False, and some ranges are wider than that. A row that is not hard gets no ends.
    """
    variables, region = disclosure.variables, disclosure.region
    ends = np.full((2, len(evidence.lower)), np.inf)
    if region is None:
        return -ends[0, rows], ends[1, rows], False
    places = np.flatnonzero(np.isin(variables.source, rows))
    leader, signs = (own[places] for own in region.leaders())
    distinct = region.distinct()
    wanted, which = np.unique(np.searchsorted(distinct.origin, leader), return_inverse=True)
    caps, tightest = _caps(distinct, wanted)
    caps = caps.reshape(2, -1)[:, which]
    ends[:, variables.source[places]] = (
        np.where(signs > 0, caps, caps[::-1]) * variables.units[places]
    )
    return 0.0 - ends[0, rows], ends[1, rows], tightest


def _by_margins(region: Region) -> Region:
    """The lifted region, narrowed by linear relations between its rows, such as shared totals."""
    from scipy.linalg import qr, solve_triangular

    lifted, size = region.lifted(), len(region.least)
    vague = np.flatnonzero((lifted.most - lifted.least)[size:] > NEAR)
    if not (len(vague) and region.open.any()) or len(region.lower) > MOST_RELATED:
        return lifted
    svd = decompose(region.rows[:, np.flatnonzero(region.open)])
    units = np.eye(len(region.lower))[:, vague]
    basis, upper, _ = qr(units - svd.to_rows(svd.from_rows(units)), mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(upper.diagonal()) > NEAR)
    # In echelon form each relation holds few of the vague rows, which suits propagation.
    return lifted.certified(solve_triangular(upper[:rank, :rank], basis[:, :rank].T))


def _caps(region: Region, places: Array) -> tuple[Array, bool]:
    """The most that minus each of these rows can be, and then the most that each can be."""
    from scipy.sparse import vstack

    lifted, sums = _by_margins(region), len(region.least) + places
    signed = vstack([-region.rows[places], region.rows[places]], format="csr")
    caps = np.concatenate([-lifted.least[sums], lifted.most[sums]])
    integral = np.tile(lifted.whole[sums], 2)
    own, rest = region.lowered(lifted).reduced()
    # A variable that no row limits adds its own best to each sum.
    least, most = region.least.copy(), region.most.copy()
    least[own] = most[own] = 0
    base, inner = replace(region, least=least, most=most).reach(signed)[1], signed[:, own]

    def waiting() -> Array:
        """The caps that no point has reached, on rows that can still vary."""
        varies = caps + np.roll(caps, len(places)) > NEAR
        return np.flatnonzero(varies & (seen < caps - NEAR))

    seen = np.where(np.diff(inner.indptr) > 0, -np.inf, caps)
    budget, random, crowd = Budget(4 * WORK), np.random.default_rng(0), len(waiting())
    while len(before := waiting()):
        if not budget.spend(program_work(rest)):
            return caps, False
        # Push many rows at once while that settles several, and then fewer.
        chosen = random.permutation(before)[: max(min(crowd, len(before) // 2), 1)]
        cap, point = maximum(rest, inner[chosen].sum(axis=0))
        seen = np.fmax(seen, base + inner @ point)
        if len(chosen) == 1:
            capped = np.fmin(caps[chosen], base[chosen] + cap)
            caps[chosen] = np.where(integral[chosen], np.floor(capped), capped)
            seen[chosen] = np.inf
        if len(before) - len(waiting()) < 2:
            crowd //= 4
    return caps, True
