"""Published counts: grouping columns and `count`, with totals, ranges and withheld cells."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from leakgauge.core import (
    Array,
    Evidence,
    ExplicitMatrix,
    Label,
    LeakgaugeError,
    Output,
    PublicColumns,
    Secret,
    Shape,
    Size,
    pile,
    prevalence_of,
)
from leakgauge.files.outputs.labels import count_limits, counts_as_one, is_total, members
from leakgauge.files.outputs.numbers import COUNT_NAMES, named
from leakgauge.files.tables import (
    Cells,
    FileOptions,
    TextColumn,
    about,
    canonical,
    find_name,
    is_missing,
    is_number,
    parse_numbers,
    read_cells,
)
from leakgauge.methods.bounds.differencing import implied_groups
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases.agreement import ALARM, TOO_LITTLE, check_errors
from leakgauge.methods.releases.marginals import Counts
from leakgauge.methods.releases.query import Query
from leakgauge.methods.releases.released.base import Released


@dataclass(frozen=True)
class _Layout:
    table: Cells
    counts: TextColumn
    secret: TextColumn | None
    groups: list[tuple[TextColumn, int]]
    """Each grouping column, and its place among the public ones."""


class ReleasedCounts(Released):
    """Each row counts a cell's records with that row's secret or, if it names none, with 1."""

    kind: Literal["released_counts"] = "released_counts"
    secret: str | None = Field(None, description="The file's column that holds the secret, if any.")
    positive: tuple[str, ...] = Field(("1",), description="Its values that count as 1.")
    causes = (
        "that the labels and ranges mean what they do in the table; that a file without the"
        " secret's column counts only the records whose secret is 1"
    )

    def notes(self) -> list[str]:
        return [
            "A guarantee for released counts needs a list of cells that ignores the secret: none"
            " withheld, and none left out for being empty."
        ]

    def size(self, shape: Shape) -> Size:
        if shape.columns is None:
            raise LeakgaugeError("release: released counts need the table that they came from.")
        layout = self._layout([column.name for column in shape.columns])
        rows = len(layout.counts.cells)
        labels = zip(*(column.cells for column, _ in layout.groups), strict=True)
        tables = len({tuple(map(is_total, row)) for row in labels}) or 1
        return Size(rows, shape.n, shape.n * min(rows, 2 * tables), "sparse")

    def load(self, public: PublicColumns, secret_type: Secret) -> tuple[Query, Output]:
        matrix, offset, layout, sums = self._query(public)
        with about(self.path.name):
            limits, steps = _read_counts(layout)
        least, most = (sums @ limits).T
        shown, rows = least == most, layout.counts.rows[sums.argmax(axis=1)]
        file = Output(
            np.where(shown, least, np.nan)[:, None],
            steps=sums @ steps,
            least=np.where(shown, -np.inf, least),
            most=np.where(shown, np.inf, most),
            labels=tuple(Label("", self.path.name, row) for row in rows.tolist()),
        )
        return _ListedCounts(matrix, offset, prevalence_of(secret_type)), file

    def _layout(self, public: list[str]) -> _Layout:
        table = read_cells(self.path, header_optional=True)
        with about(self.path.name):
            if (counts := named(table, COUNT_NAMES)) is None:
                raise LeakgaugeError(
                    "counts need a header with the grouping columns and `count`, and one row for"
                    " each cell. Reshape the table."
                )
            secret = named(table, (canonical(self.secret),)) if self.secret else None
            others = [column for column in table.columns if column not in (counts, secret)]
            if others and others[0] is table.columns[0] and _is_index(others[0], public):
                others.pop(0)
            groups = [(c, find_name(c.name, public, "public column")) for c in others]
        return _Layout(table, counts, secret, groups)

    def _query(self, public: PublicColumns) -> tuple[Any, Array, _Layout, Any]:
        """A, its offset, the layout, and the matrix that sums the file's rows into those of A."""
        from scipy.sparse import csr_array

        columns, n = public.columns or (), len(public.matrix)
        layout = self._layout([column.name for column in columns])
        covers = [members(columns[place], text.counts) for text, place in layout.groups]
        for (text, _), cover in zip(layout.groups, covers, strict=True):
            if "" in cover and _blank_means_unused(text, [other for other, _ in layout.groups]):
                cover[""] = np.ones(n, dtype=bool)
        places: dict[tuple, int] = {}
        seen: dict[tuple, int] = {}
        records: list[Array] = []
        signs, targets = [], []
        for line, row in enumerate(layout.counts.rows):
            labels = tuple(text.cells[line] for text, _ in layout.groups)
            level = layout.secret.cells[line] if layout.secret else None
            sign = self._sign(level)
            # Values of the secret that are one bit add up. A repeated row is a count of its own.
            repeat = seen[labels, level] = seen.get((labels, level), 0) + 1
            targets.append(places.setdefault((labels, sign, repeat), len(places)))
            if targets[-1] == len(records):
                inside = np.ones(n, dtype=bool)
                for (text, _), cover, label in zip(layout.groups, covers, labels, strict=True):
                    if (covered := cover[label]) is None:
                        raise LeakgaugeError(
                            f"{self.path.name}: row {row}, column {text.name!r} is no number, range"
                            " or total. Write it as 35, 30-39, [30, 40), <30, 65+ or Total."
                        )
                    inside &= covered
                records.append(np.flatnonzero(inside))
                signs.append(sign)
        sizes = np.array([len(inside) for inside in records])
        entries = np.repeat(signs, sizes) * 1.0, np.concatenate(records), np.cumsum([0, *sizes])
        matrix = csr_array(entries, shape=(len(records), n))
        matrix.eliminate_zeros()
        offset = np.where(np.array(signs) == 1, 0.0, sizes)
        sums = csr_array((np.ones(len(targets)), (targets, np.arange(len(targets)))))
        return matrix, offset, layout, sums

    def _sign(self, level: str | None) -> int:
        """A count's slope in each member's bit."""
        if level is None or counts_as_one(level, self.positive):
            return 1
        return 0 if is_total(level) else -1


class _ListedCounts(Counts):
    """The counts that a file lists, which need not be all of them."""

    ranks_records = False

    def __init__(self, members: Any, offset: Array, prevalence: float) -> None:
        super().__init__(members, offset)
        self._ones = round(prevalence * members.shape[1])
        self._sizes = abs(members).sum(axis=1)

    def read(self, output: Output, noise: Noise, scale: float) -> Evidence:
        from scipy.sparse import csr_array

        # A file does not say whether its ranges are those of the exact counts or the noisy ones.
        margin = (noise.unit_bound or 0) * scale
        widened = replace(
            output, least=np.ceil(output.least - margin), most=np.floor(output.most + margin)
        )
        listed = super().read(widened, noise, scale)
        if noise.unit_bound is None and scale > 0:
            listed = replace(listed, firm=np.zeros_like(listed.firm))
        if listed.sd.any() or not output.labels:
            return listed
        # The share of ones is known, so cells that the file leaves out can be given away too.
        rows = pile([self.matrix.explicit(), csr_array(np.ones((1, self.matrix.shape[1])))])
        ends = (np.append(end[:, 0], self._ones) for end in (listed.lower, listed.upper))
        groups, counts = implied_groups(rows, *ends)
        values = np.tile(np.append(self._ones, counts)[:, None], listed.draws)
        implied = Evidence.of(ExplicitMatrix(pile([rows[-1:], groups])), values, firm=False)
        both = Evidence.stack([listed, implied])
        return replace(both, matrix=ExplicitMatrix(both.matrix.explicit()))

    def check(self, output: Output, secret: Array, noise: Noise, scale: float) -> str | None:
        exact, values, shown = self.answer(secret).values[:, 0], output.values[:, 0], output.shown
        noisy = noise.random and scale > 0
        if not noisy or noise.unit_bound is not None:
            margin = (noise.unit_bound or 0) * scale
            if (wrong := (exact < output.least - margin) | (exact > output.most + margin)).any():
                place = output.labels[wrong.argmax()].place
                return f"the withheld count in {place} is outside its range"
        # Totals over the secret are public, so they may or may not have had noise.
        checked = shown & ~(noisy & (values == exact) & (self._sizes == 0))
        slack = np.asarray(output.steps) / 2 * noisy
        problem = check_errors(output, values - exact, slack, noise, scale, checked)
        if noisy and not problem and (values == exact)[checked].all():
            # Whole numbers hide small noise, but it is unlikely to vanish from every one of them.
            # No declarable law has a density above that of Laplace's, 1/(√2 sd).
            unchanged = np.minimum(np.sqrt(2) * slack[checked & (values != 0)] / noise.sd(scale), 1)
            return TOO_LITTLE if np.prod(unchanged) < ALARM else None
        return problem


def _blank_means_unused(column: TextColumn, groups: list[TextColumn]) -> bool:
    """Rather than missing: gaps have another mark here, or several tables are stacked."""
    if any(cell and is_missing(cell) for cell in column.counts):
        return True
    used = [line for line, cell in enumerate(column.cells) if cell]
    return any(not any(other.cells[line] for line in used) for other in groups)


def _is_index(column: TextColumn, public: list[str]) -> bool:
    """The row numbers that R and pandas save."""
    runs = ([str(start + k) for k in range(len(column.cells))] for start in (0, 1))
    return canonical(column.name) not in map(canonical, public) and list(column.cells) in runs


def _read_counts(layout: _Layout) -> tuple[Array, Array]:
    """The least and the most of each count, which are equal if it is shown, and its step."""
    counts = layout.counts
    shown = np.array([is_number(cell) for cell in counts.cells])
    limits, steps = np.zeros((len(shown), 2)), np.zeros(len(shown))
    for place in np.flatnonzero(~shown).tolist():
        if (found := count_limits(counts.cells[place])) is None:
            raise LeakgaugeError(
                f"{counts.where(counts.cells[place])} is no count. Write a number, <5, 1-4 or *."
            )
        limits[place] = found
    if shown.any():
        table = layout.table
        if not any("," in cell for cell in counts.counts):
            table = replace(table, options=FileOptions(decimal="."))
        numbers = parse_numbers(table, counts.take(shown))
        limits[shown], steps[shown] = numbers.values[:, None], numbers.steps.min()
    return limits, steps
