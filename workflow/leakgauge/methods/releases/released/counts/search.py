"""The search for the settings under which a published table is what the data gives.

Readings that involve the secret are tried before those that do not, so that a coincidence can only
make a table look worse than it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from leakgauge.core import Array, Label, LeakgaugeError
from leakgauge.files.outputs.blocks import Block, read_blocks
from leakgauge.files.outputs.layout import Layout, find_layout
from leakgauge.files.tables import about
from leakgauge.methods.noise import NoNoise, NormalNoise
from leakgauge.methods.releases.agreement import misfits
from leakgauge.methods.releases.mechanism import Channel, Mechanism
from leakgauge.methods.releases.released.base import Case, NotUnderstood
from leakgauge.methods.releases.released.counts.formulas import Cell, Formulas, Quantity
from leakgauge.methods.releases.released.counts.listing import Listing
from leakgauge.methods.releases.released.counts.meaning import OUTSIDE, Names, Number
from leakgauge.methods.releases.released.counts.query import DIGITS, TableQuery
from leakgauge.methods.releases.released.counts.rules import doubt, find_rules, unread
from leakgauge.methods.releases.released.counts.settings import Statistic, TableSettings
from leakgauge.methods.releases.released.counts.table import Table, chosen_block
from leakgauge.methods.releases.released.subsets import find_where, select

MOST_READINGS = 40
MOST_VARIED = 3
"""Readings that are also tried with weights, other totals or a filter."""
MOST_STATISTICS = 400
PROBED = 4
"""A statistic is tried on this many numbers first."""
MOST_WORK = 20_000_000
"""Atoms that are gathered for one table, after which only the likeliest statistics are tried."""
CONVINCING = 4
"""How many numbers a filter must explain before a table is believed not to involve the secret."""


def explain(settings: TableSettings, case: Case) -> list[TableSettings] | None:
    """`Released.infer` for tables, given the settings that are known."""
    searches = _searches(settings, case)
    tables = [search.run() for search in searches]
    if not any(tables):
        return None
    found = []
    for search, table in zip(searches, tables, strict=True):
        if table is None:
            raise NotUnderstood(f"its part {search.settings.part!r} is no table of this data")
        if table.involves_secret():
            rules = {"unread": tuple(unread(table))} | find_rules(table, case, search.scale)
            free = {key: value for key, value in rules.items() if key not in case.stated}
            found.append(table.settings.model_copy(update=free))
        elif reason := doubt(table, case):
            raise NotUnderstood(f"its numbers are of public columns alone, but {reason}")
    return found


def cell_sizes(settings: TableSettings, case: Case) -> list[tuple[str | None, Label, int]]:
    """`Released.cell_sizes`. Records whose secret is missing are taken as the file counts them."""
    try:
        tables = [search.run() for search in _searches(settings, case)]
    except NotUnderstood:  # It is a model.
        return []
    y, found = case.data.secret_type.encode(case.data.secret)[:, 0], []
    for table in filter(None, tables):
        for key, measure in table.measures.items():
            if (statistic := table.statistic(key)).function == "unused":
                continue
            shown = [number for number in measure.numbers if not np.isnan(number.value)]
            pairs = table.quantities(shown, statistic)
            sizes = Formulas(table.atoms, [quantity for _, quantity in pairs]).records(y)
            for (number, quantity), size in zip(pairs, sizes.tolist(), strict=True):
                size += quantity.outside[0]
                found.append((table.settings.part, table.label(quantity, number), round(size)))
            for number in shown * (statistic.function == "count"):
                if number.cell.classes == (OUTSIDE,):
                    label = table.label(Quantity("count", Cell(number.cell.conditions)), number)
                    found.append((table.settings.part, label, round(number.value)))
    return found


def _searches(settings: TableSettings, case: Case) -> list["_Search"]:
    names = Names(settings, case.data.public, case.data.secret_type)
    blocks = read_blocks(settings.path, names.vocabulary)
    with about(settings.path.name):
        chosen = [chosen_block(settings, blocks)] if settings.part else blocks
    parts = [{"part": block.name} if len(blocks) > 1 else {} for block in chosen]
    return [
        _Search(settings.model_copy(update=part), case, names, block)
        for part, block in zip(parts, chosen, strict=True)
    ]


class _Trial:
    """The numbers of one measure, recomputed as one statistic."""

    def __init__(self, table: Table, statistic: Statistic, numbers: list[Number]) -> None:
        pairs = table.quantities(numbers, statistic)
        self.numbers = [number for number, _ in pairs]
        self.formulas = Formulas(table.atoms, [quantity for _, quantity in pairs])
        self.values = np.array([number.value for number in self.numbers], dtype=float)
        self.shown = ~np.isnan(self.values)
        self.secret = np.array([quantity.secret for _, quantity in pairs], dtype=bool)
        self.noisy = table.noisy(self.numbers, statistic.function)
        self.terms = np.array([len(number.entries) for number in self.numbers])
        self.slack = table.steps(self.numbers) / 2 * self.terms + DIGITS * np.abs(self.values)
        self.worked = np.array([table.worked_out(*pair) for pair in pairs], dtype=float)


@dataclass
class _Fit:
    """How well one reading of the table matches the data."""

    table: Table
    statistics: dict[str, Statistic]
    wrong: list[Number]
    shown: int
    secret: bool
    exact: bool
    """Whether it matches with no allowance for noise."""
    where: str | None = None


class _Search:
    def __init__(self, settings: TableSettings, case: Case, names: Names, block: Block) -> None:
        self.settings, self._case, self._names, self._block = settings, case, names, block
        self._y = case.data.secret_type.encode(case.data.secret)[:, 0]
        self._noise, self.scale = case.noise, case.scale
        self._trials: dict[tuple[Table, str, Statistic, int], _Trial] = {}
        self._work = 0
        self._nearest: _Fit | None = None
        self._problem: LeakgaugeError | None = None
        self._known = False
        """Whether any heading names a column or a count."""

    def run(self) -> Table | None:
        """The table under the settings that explain it. None if it is no table at all."""
        fit = next((fit for fit in self._fits() if not fit.wrong), None)
        if fit and not (fit.exact or fit.table.mentions_secret):
            # Noise that is declared for a whole folder need not be on a table of public columns.
            plain = _Search(self.settings, self._case, self._names, self._block)
            plain._noise, plain.scale = NoNoise(), 0.0
            exact = (plain._fit(table) for table in plain._readings())
            fit = next((own for own in exact if not (own.wrong or own.secret)), fit)
        if fit:
            return self._settled(fit)
        if self._known:
            raise self._failure()
        return None

    def _fits(self) -> Iterator[_Fit]:
        """Each attempt, the simplest first."""
        free = self.settings.where is None
        hints = list(self._case.hints.get("where", ())) * free
        tables: dict[Table, int] = {}
        for table in self._readings():
            if not tables:
                yield self._fit(table, most=1)
                yield from (self._fit(table, where, most=1) for where in hints)
            yield (fit := self._fit(table))
            tables[table] = -_margin(fit)
        ranked = sorted(tables, key=tables.__getitem__)
        likeliest = list(dict.fromkeys([*islice(tables, 1), *ranked]))[:MOST_VARIED]
        varied = [own for table in likeliest for own in self._variations(table)]
        yield from map(self._fit, varied)
        yield from (self._fit(table, where) for where in hints for table in [*tables, *varied])
        if not free or (self._noise.random and self.scale):
            return
        searched = dict.fromkeys([*likeliest, *islice(tables, 3 * MOST_VARIED)])
        weighted = [own for own in varied if own.settings.weights == self.settings.weights]
        anchors = [(t, trial) for t in [*searched, *weighted] for trial in self._anchors(t)]
        for table, trial in sorted(anchors, key=lambda pair: not pair[1].secret.any()):
            if where := self._filter(table, trial):
                fit = self._fit(table, where)
                if not fit.secret and not (
                    fit.exact and fit.shown >= CONVINCING + where.count(" and ")
                ):
                    cause = f"it may be of public columns alone, for the rows with `{where}`"
                    raise NotUnderstood(cause, {"where": where})
                yield fit

    def _readings(self) -> Iterator[Table]:
        """The table under each way to tell labels from numbers, and to name its axes."""
        settings, vocabulary, seen = self.settings, self._names.vocabulary, []
        width = max((len(self._block.grid.cells[line]) for line in self._block.lines), default=0)
        others = [*range(1, min(width, 6)), 0] if settings.label_columns is None else []
        for count in [settings.label_columns, *others]:
            try:
                layout = find_layout(self._block, vocabulary, count)
            except LeakgaugeError:
                continue
            repeats = len({(e.headings, e.slot) for e in layout.entries}) < len(layout.entries)
            if layout.stubs in seen or (seen and repeats):
                continue
            seen.append(layout.stubs)
            for variables in islice(self._assignments(layout), MOST_READINGS):
                changes = {"label_columns": count, "variables": variables or None}
                for table in self._table(settings, layout, changes):
                    # A column of labels that is of no column names statistics, and few of them.
                    if len(seen) == 1 or len(table.measures) <= width:
                        yield table

    def _assignments(self, layout: Layout) -> Iterator[dict[str, str]]:
        stated = self.settings.variables or {}
        axes = [axis for axis in layout.titles if axis not in stated]
        first = [next(self._names.guesses(layout, axis)) for axis in axes]
        yield dict(zip(axes, first, strict=True)) | stated
        hinted = self._case.hints.get("variables", ())
        choices = [
            sorted(self._names.guesses(layout, axis), key=lambda name: name not in hinted)
            for axis in axes
        ]
        for own in product(*choices):
            if list(own) != first and len(set(own) - {""}) == len(own) - own.count(""):
                yield dict(zip(axes, own, strict=True)) | stated

    def _table(self, settings: TableSettings, layout: Layout, changes: Any) -> Iterator[Table]:
        data, vocabulary = self._case.data, self._names.vocabulary
        lines = (self._block.grid.cells[line] for line in layout.header)
        phrases = [vocabulary.phrase(cell) for line in lines for cell in line]
        self._known |= layout.sections or any(p.name or "count" in p.functions for p in phrases)
        try:
            table = Table(
                settings.model_copy(update=changes), data.public, data.secret_type, layout
            )
        except LeakgaugeError as error:
            self._problem = self._problem or error
            return
        if np.isnan(self.scale) and table.measures:
            self.scale = self._scale_of(table)
        # Where each row is a measure of its own, anything can be explained by chance.
        if 0 < len(table.measures) <= 200:
            yield table

    def _scale_of(self, table: Table) -> float:
        """The scale of noise that gives the declared ε, for the likeliest reading."""
        noise, query = self._noise, TableQuery(Listing(table, whole_table=True))
        nominal = Mechanism([Channel(query, noise, self._case.data.secret_type)]).nominal()
        if nominal is None:
            raise NotUnderstood("ε does not give the scale of its noise", {"scale": 2})
        delta = noise.delta if isinstance(noise, NormalNoise) else 0.0
        return nominal.scale(float(noise.level()[1]), delta)

    def _variations(self, table: Table) -> Iterator[Table]:
        """The same reading with one more setting changed."""
        columns, stated = self._names.columns, self._case.stated
        lacking = self._case.reading.rows_without_secret
        levels = sorted({text for e in table.layout.entries for axis, text in e.headings
                         if table.variables.get(axis, axis) == self._names.secret})  # fmt: skip
        changes: list[dict[str, Any]] = [{"totals": "known"}, {"totals": "summed"}]
        changes += [{"totals": "exact"}] * bool(self.scale)
        if any(re.search(r"\d[.,]\d{3}$", entry.text) for entry in table.layout.entries):
            changes.append({"decimal": ","})
        if len(levels) <= 3:
            changes += [{"positive": (level,)} for level in levels]
        if lacking:
            changes += [{"missing": (level,)} for level in levels[:10]] + [{"totals": "unchecked"}]
        if any(number.least % 1 for number in table.numbers) or len(columns) < 50:
            positive = (c for c in columns if c.levels is None and (c.values > 0).all())
            changes += [{"weights": column.name} for column in positive]
        for change in changes:
            if not change.keys() & stated.keys():
                for own in self._table(table.settings, table.layout, change):
                    outside = [n for n in own.numbers if n.cell.classes == (OUTSIDE,)]
                    if (
                        "missing" not in change
                        or sum(n.least for n in outside if not n.totalled) <= lacking
                    ):
                        yield own

    def _trial(self, table: Table, key: str, statistic: Statistic, few: int = 0) -> _Trial:
        """A measure under a statistic, or only a `few` of its numbers."""
        numbers = table.measures[key].numbers
        if few:
            numbers = [number for number in numbers if number.step and number.least][:few]
        if (own := (table, key, statistic, few)) not in self._trials:
            self._trials[own] = trial = _Trial(table, statistic, numbers)
            self._work += len(trial.formulas.top.atoms) + 500 * len(numbers) + 2_000
        return self._trials[own]

    @property
    def _spent(self) -> bool:
        return self._work > MOST_WORK

    def _wrong(self, trial: _Trial, inside: Array | None) -> tuple[Array, bool]:
        """Which numbers do not match, and whether all match with no allowance for noise."""
        derived = ~np.isnan(trial.worked)
        errors = trial.values - np.where(
            derived, trial.worked, trial.formulas.values(self._y, inside)
        )
        wrong = trial.shown & ~(np.abs(errors) <= trial.slack)
        noisy = trial.shown & trial.noisy & ~derived & (trial.secret | wrong)
        exact = not wrong.any()
        if self.scale and noisy.any():
            scale = self.scale * trial.terms.max()
            if self._noise.on_secret:
                wrong[noisy] = ~trial.secret[noisy]
            else:
                slack = trial.slack[noisy]
                wrong[noisy] = misfits(errors[noisy], slack, self._noise, scale)
                if self._noise.on_grid:
                    off = np.abs(trial.values - np.round(trial.values / self.scale) * self.scale)
                    near = np.abs(errors) <= scale / 2 + DIGITS * np.abs(trial.values)
                    wrong[noisy] = ~(near & (off <= trial.slack))[noisy]
        return wrong, exact

    def _fit(
        self, table: Table, where: str | Array | None = None, most: int = MOST_STATISTICS
    ) -> _Fit:
        """Give each measure the first statistic that explains it, or else the nearest."""
        inside = select(where, self._case.data.public) if isinstance(where, str) else where
        stated = self.settings.statistics or {}
        fit = _Fit(table, {}, [], 0, False, True, where if isinstance(where, str) else None)
        for key, measure in table.measures.items():
            if len(fit.wrong) > max(1, len(table.numbers) // 10):
                fit.wrong += measure.numbers
                fit.shown += len(measure.numbers)
                continue
            tried: list[tuple[int, int, Statistic, _Trial, Array, bool]] = []
            own = [Statistic.parse(stated[key])] if key in stated else table.candidates(key)
            for statistic in islice(own, most):
                table.chosen[key] = statistic
                if statistic.function == "unused" or (tried and self._spent):
                    break
                if (
                    tried
                    and self._wrong(self._trial(table, key, statistic, PROBED), inside)[0].sum() > 2
                ):
                    continue
                trial = self._trial(table, key, statistic)
                wrong, exact = self._wrong(trial, inside)
                if trial.numbers or not tried:
                    tried.append((int(wrong.sum()), len(tried), statistic, trial, wrong, exact))
                if not wrong.any() and trial.numbers:
                    break
            if tried:
                _, _, table.chosen[key], trial, wrong, exact = min(tried)
                fit.wrong += [trial.numbers[place] for place in np.flatnonzero(wrong)]
                fit.shown += int(trial.shown.sum())
                fit.secret, fit.exact = fit.secret or trial.secret.any(), fit.exact and exact
        fit.statistics = dict(table.chosen)
        if table.settings.totals == "unchecked" and not fit.secret:
            fit.wrong = table.numbers
        if not isinstance(where, np.ndarray) and (
            not self._nearest or _margin(fit) > _margin(self._nearest)
        ):
            self._nearest = fit
        return fit

    def _anchors(self, table: Table) -> list[_Trial]:
        """The likeliest statistics of the first measure, by which a filter is looked for."""
        key, stated = next(iter(table.measures)), self.settings.statistics or {}
        own = [Statistic.parse(stated[key])] if key in stated else islice(table.candidates(key), 4)
        trials = [self._trial(table, key, x) for x in own if x.function != "unused"]
        return [trial for trial in trials if trial.shown.any()]

    def _filter(self, table: Table, trial: _Trial) -> str | None:
        public, top = self._case.data.public, trial.formulas.top
        records = top.atoms % len(public)
        among = np.bincount(records, minlength=len(public)) > 0
        size, weights, tries = (1.0, float(len(public))), None, 150
        if trial.formulas.plain.all():
            used = trial.shown & np.isnan(trial.worked)
            z = table.atoms.indicators(self._y)[top.atoms] * np.repeat(used, np.diff(top.starts))
            weights = np.bincount(records, top.coefficients * z, len(public))
            total = (trial.values - top.constants)[used].sum()
            reach = (trial.slack + (self._noise.unit_bound or 0) * self.scale)[used].sum()
            if not self.scale and not (weights % 1).any():
                reach = 0.0
            size, tries = (total - reach, total + reach), 2000

        def fits(mask: Array) -> bool:
            return not (self._wrong(trial, mask)[0].any() or self._fit(table, mask).wrong)

        return find_where(public, fits, size, weights=weights, among=among, tries=tries)

    def _settled(self, fit: _Fit) -> Table:
        table, data = fit.table, self._case.data
        statistics = {key: str(statistic) for key, statistic in fit.statistics.items()}
        changes = {"statistics": statistics, "where": fit.where or self.settings.where}
        settings = table.settings.model_copy(update=changes)
        if fit.where:
            return Table(settings, data.public, data.secret_type, table.layout)
        table.settings, table.chosen = settings, fit.statistics
        return table

    def _failure(self) -> LeakgaugeError:
        fit, name = self._nearest, self.settings.path.name
        if fit and fit.wrong and len(fit.wrong) <= max(1, fit.shown // 10) < fit.shown:
            first = min(number.entries[0] for number in fit.wrong)
            return LeakgaugeError(
                f"{name}: it does not match the table: {len(fit.wrong):,} of its {fit.shown:,}"
                f" numbers, the first in row {first.row}, column {first.column}, differ from the"
                " recomputed ones. Correct the file, or state its noise or the rows that it is of"
                " (`where`)."
            )
        if self._problem and (not fit or _margin(fit) <= 0):
            return NotUnderstood(str(self._problem).rstrip("."))
        titles = (
            []
            if not fit
            else [
                t
                for axis, t in fit.table.layout.titles.items()
                if t and not fit.table.variables[axis]
            ]
        )
        if fit and titles and _margin(fit) <= 0:
            return NotUnderstood(f"its column {titles[0]!r} is none of the public columns")
        manifest = {} if self.settings.where else {"where": "age < 20"}
        return NotUnderstood(
            "its numbers are not those of the table"
            + (" with the declared noise" if self.scale else "")
            + ", nor of a simple subset of it. It may have other rows, weights or noise",
            manifest | ({} if self.scale else {"noise": "laplace", "scale": 2}),
        )


def _margin(fit: _Fit) -> int:
    return fit.shown - 2 * len(fit.wrong)
