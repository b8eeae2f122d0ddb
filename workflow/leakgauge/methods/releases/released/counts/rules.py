"""The rules by which a table withholds cells, leaves them out or keeps its zeros.

A file alone often cannot tell them. Each is picked from the few that people use, if it holds for
the data. None of them tightens a limit beyond what an attacker who knew the rule could deduce.
"""

from typing import Any

import numpy as np

from leakgauge.files.tables import is_missing
from leakgauge.methods.releases.released.base import Case
from leakgauge.methods.releases.released.counts.formulas import RATIOS, SPREADS
from leakgauge.methods.releases.released.counts.listing import Listing
from leakgauge.methods.releases.released.counts.meaning import OUTSIDE
from leakgauge.methods.releases.released.counts.query import TableQuery
from leakgauge.methods.releases.released.counts.table import THRESHOLD_NOTE, Table

USUAL_THRESHOLDS = (20, 11, 10, 6, 5, 4, 3, 2)


def find_rules(table: Table, case: Case, scale: float) -> dict[str, Any]:
    """The settings `threshold`, `threshold_on`, `absent`, `zeros` and `totals` that hold."""
    if case.noise.on_secret and scale:
        return {}
    listing, rules = Listing(table), dict[str, Any]()
    random = bool(case.noise.random and scale > 0)
    if listing.shown.all() and not random:
        return rules
    exact = listing.formulas.values(case.data.secret_type.encode(case.data.secret)[:, 0])

    def breaches(changes: dict[str, Any]) -> np.ndarray:
        least, most = listing.ends(table.settings.model_copy(update=rules | changes))
        return (exact < least) | (exact > most)

    def adopt(*choices: dict[str, Any], among: Any = True) -> None:
        """Take the first choice that the user left open and that puts no more counts in error."""
        before = breaches({}) & ~listing.withheld
        for changes in choices:
            free = not changes.keys() & case.stated.keys()
            if free and not (breaches(changes) & ~before & among).any():
                return rules.update(changes)

    marked = listing.each(lambda row: row.marks)
    thresholds = _thresholds(listing, case, random)
    if marked.any():
        blank = all(is_missing(e.text) or e.text in "-." for row in listing.rows
                    if row.marks and row.number for e in row.number.entries)  # fmt: skip
        empty = [1] * (
            blank and "threshold" not in case.hints and not THRESHOLD_NOTE.search(_notes(table))
        )
        adopt(*({"threshold": own} for own in [*empty, *thresholds]), among=marked)
    if listing.absent.any():
        known = rules.get("threshold") or table.settings.threshold
        small = [{"absent": "small"}] if known else []
        small += [
            {"absent": "small", "threshold": t, "threshold_on": "exact"} for t in thresholds
        ] * (not (known or marked.any()))
        adopt({"absent": "zero"}, *small, among=~listing.withheld)
    if listing.withheld.any():
        adopt({"threshold_on": "exact"})
    shows_zero = (listing.secret & listing.counts & (listing.values == 0)).any()
    if random:
        query = TableQuery(listing)
        if query.keeps_zeros(listing.output(table.settings), exact, case.noise, scale):
            adopt({"zeros": "only"}, {"zeros": "kept"}, among=~listing.withheld)
        totals = listing.shown & listing.totals & listing.secret
        same = np.abs(listing.values - exact) <= query.slack(listing.output(table.settings))
        if totals.any() and same[totals].all() and not same[listing.shown & listing.secret].all():
            adopt({"totals": "exact"}, among=False)
    elif shows_zero and listing.withheld.any():
        adopt({"zeros": "only"}, {"zeros": "kept"})
    return rules


def unread(table: Table) -> list[str]:
    """What the file holds that may depend on the secret and gives no evidence."""
    found = [f"the column {name!r}" for name in table.layout.remarks]
    found += [f"the figures in row {row}" for row, _ in table.notes]
    means = {(s.of, s.among) for s in map(table.statistic, table.measures) if s.function == "mean"}
    for key, measure in table.measures.items():
        statistic = table.statistic(key)
        of_secret = statistic.of == table.names.secret
        involved = of_secret or statistic.among or any(n.cell.classes for n in measure.numbers)
        alone = statistic.function in SPREADS and (statistic.of, statistic.among) not in means
        curved = table.atoms.continuous and statistic.function not in ("sum", *RATIOS)
        shown = any(number.step for number in measure.numbers)
        if statistic.function == "unused" or (involved and shown and (alone or curved)):
            found.append(f"the numbers under {key!r}")
    if not table.layout.sections and any(n.cell.classes == (OUTSIDE,) for n in table.numbers):
        found.append("the counts of records whose secret is missing")
    return found


def doubt(table: Table, case: Case) -> str | None:
    """How a table of public columns might still give the secret away."""
    if any(statistic.function == "unused" for statistic in table.chosen.values()):
        return "some of them cannot be recomputed"
    if table.layout.remarks:
        return f"its column {table.layout.remarks[0]!r} holds text"
    grid, block = table.layout.block.grid, table.layout.block
    for line in [*block.notes, *table.skipped]:
        if table.speaks_of_secret(" ".join(grid.cells[line])):
            return f"row {grid.rows[line]} speaks of the secret"
    shown = {n.cell.conditions for n in table.numbers if not np.isnan(n.value)}
    groups, atoms = table.atoms.groups, table.atoms
    cells = list(groups.occupied(sorted({n.cell.conditions for n in table.numbers})))
    listed = np.array([cell in shown for cell in cells], dtype=bool)
    if atoms.continuous or listed.all() or not listed.any():
        return None
    y = case.data.secret_type.encode(case.data.secret)[:, 0]
    for own in atoms.indicators(y).reshape(-1, atoms.n)[:-1]:
        counts = np.array([own[groups.records(cell)].sum() for cell in cells])
        if counts[listed].all() and not counts[~listed].any():
            return "it shows just the cells in which somebody has one value of the secret"
    return None


def _notes(table: Table) -> str:
    block = table.layout.block
    return " ".join(" ".join(block.grid.cells[line]) for line in [*block.notes, *table.skipped])


def _thresholds(listing: Listing, case: Case, random: bool) -> list[int]:
    """The thresholds that an attacker would guess: any that is announced, then the least shown."""
    announced = [case.hints.get("threshold"), *THRESHOLD_NOTE.findall(_notes(listing.table))]
    shown = listing.values[listing.counts & listing.secret & (listing.values > 0)]
    least = [] if random else [shown.min()] if len(shown) else []
    return [
        int(own) for own in [*announced, *least, *USUAL_THRESHOLDS * (random or not least)] if own
    ]
