"""A published table laid out afresh, so that its labels say nothing of the secret.

Programs leave out empty cells and sort by count. So each side of the table is listed again from the
public columns: every level that has a record, in its natural order and as the table spells it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leakgauge.core import Array, LeakgaugeError
from leakgauge.files.outputs.blocks import slots
from leakgauge.files.outputs.labels import is_gap, members
from leakgauge.files.outputs.layout import Entry, rectangle
from leakgauge.files.tables import canonical, is_number, number_text
from leakgauge.methods.releases.released.counts.formulas import SECRET
from leakgauge.methods.releases.released.counts.meaning import OUTSIDE
from leakgauge.methods.releases.released.counts.table import Table
from leakgauge.methods.releases.released.form import Spellings

MOST_CELLS = 100_000
Labels = tuple[str, ...]


class _Role(NamedTuple):
    """What a heading does: list the levels of a column, or else stand as it is."""

    variable: int | None = None
    text: str = ""
    total: bool = False


Roles = tuple[_Role, ...]


def blank_rows(table: Table, spellings: Spellings) -> list[list[str]]:
    """The table's header and rows, with 0 in the place of every number."""
    layout, lister = table.layout, _Lister(table, spellings)
    numbers, original = (
        [layout.block.grid.rows[k] for k in layout.block.lines],
        rectangle(layout.block),
    )
    text = dict(zip(numbers, original, strict=True))
    depth, stubs = len(layout.header), layout.stubs
    entries = [e for number in table.numbers for e in number.entries]
    if any(len(number.entries) > 1 for number in table.numbers):
        raise LeakgaugeError(
            "it lists values of the secret that are read as one. Give --secret-type categorical"
        )
    sizes = [entry for entry in entries if entry.row in numbers[:depth]]
    body = [entry for entry in entries if entry.row not in numbers[:depth]]
    down = {e.row: lister.read(e, layout.row_axes) for e in body}
    across = {e.column: lister.read(e, layout.column_axes) for e in body}
    if layout.sections:  # Its rows name their own columns, and stay as they are.
        down = {e.row: (lister.section(e), ()) for e in body}
        rows = [
            (down[row][0] if row in down else (), tuple(text[row][k] for k in stubs))
            for row in numbers[depth:]
            if row in down or any(e.row == row for e in layout.entries) is False
        ]
    else:
        rows = lister.complete(list(down.values()))
    columns = lister.complete([across[k] for k in sorted(across)])
    if len(rows) * len(columns) > MOST_CELLS:
        raise LeakgaugeError(f"with every level listed it has over {MOST_CELLS:,} cells")

    patterns: dict[tuple[Roles, Roles], str] = {}
    for entry in body:
        key, pattern = (
            (down[entry.row][0], across[entry.column][0]),
            _pattern(text[entry.row][entry.column - 1]),
        )
        patterns[key] = max(patterns.get(key, ""), pattern, key=lambda own: (len(own), own))
    header = [[row[k] for k in stubs] + [""] * len(columns) for row in original[:depth]]
    for place, (roles, labels) in enumerate(columns, len(stubs)):
        for row, label in zip(header, labels, strict=False):
            row[place] = label
        for row in {e.row for e in sizes if across.get(e.column, (None,))[0] == roles}:
            header[numbers.index(row)][place] += " (n = 0)"
    return header + [
        [*labels, *(patterns.get((roles, own), "") for own, _ in columns)] for roles, labels in rows
    ]


def _pattern(cell: str) -> str:
    """A cell such as `20 (16.7%)*` as `0 (0%)`. Marks and stars may flag small counts."""
    spans = slots(cell) or ((0, len(cell)),)
    edges = [0, *(edge for span in spans for edge in span), len(cell)]
    between = [cell[a:b].replace("+/-", "±") for a, b in zip(edges[::2], edges[1::2], strict=True)]
    *inner, last = (re.sub(r"[^ %()\[\]±/,;–-]", "", text) for text in between)
    pattern = "0".join([*inner, last]).replace("[]", "").strip()
    return pattern if len(slots(pattern)) == len(spans) else " ".join("0" * len(spans))


class _Lister:
    """Lists the rows or the columns of a table."""

    def __init__(self, table: Table, spellings: Spellings) -> None:
        self._table, self._names, self._spellings = table, table.names, spellings
        classes = {number.cell.classes for number in table.numbers} - {(OUTSIDE,)}
        self._of_everyone = len(classes - {None}) > 1 or any(
            table.statistic(key).of == table.names.secret for key in table.measures
        )
        """Whether it was made from all records, and not from those of one class."""

    def read(self, entry: Entry, axes: list[str]) -> tuple[Roles, Labels]:
        """The role and the text of the entry's heading on each of these axes."""
        given, roles = dict(entry.headings), []
        for axis in axes:
            text = given.get(axis, "")
            variable, label, words = self._table.senses.get((axis, text), (None, None, ""))
            if variable is not None and label == text and not words:
                roles.append(_Role(variable))
            else:
                roles.append(_Role(None, text, variable is not None and label is None))
        return tuple(roles), tuple(given.get(axis, "") for axis in axes)

    def section(self, entry: Entry) -> Roles:
        """What a row of a "Table 1" shares with the other rows of its section."""
        own = (pair for pair in entry.headings if pair[0] not in self._table.layout.column_axes)
        senses = (self._table.senses[heading] for heading in own)
        return tuple(_Role(sense.variable, sense.words) for sense in senses)

    def complete(self, listed: list[tuple[Roles, Labels]]) -> list[tuple[Roles, Labels]]:
        """Every combination of levels, for each pattern of roles that is listed."""
        kinds: dict[Roles, list[Labels]] = {}
        for roles, labels in listed:
            kinds.setdefault(roles, []).append(labels)
        # Headings of words keep the author's order. Totals come last, unless they lead throughout.
        leading = [
            a.total and not b.total for a, b in zip(listed[0][0], listed[-1][0], strict=True)
        ]
        ranks = list(dict.fromkeys((k, role) for roles in kinds for k, role in enumerate(roles)))
        found = []
        for roles, own in kinds.items():
            levels = [
                self._levels(role, {labels[k] for labels in own}) for k, role in enumerate(roles)
            ]
            given = {
                tuple(self._same(role, text) for role, text in zip(roles, labels, strict=True))
                for labels in own * self._of_everyone
            }
            empty = {labels[:size] for labels in given for size in range(len(roles) + 1)}
            for places in self._crossed(roles, levels, np.flatnonzero(self._table.inside), empty):
                order = [
                    (role.total != leading[k], ranks.index((k, role)), place)
                    for k, (role, place) in enumerate(zip(roles, places, strict=True))
                ]
                labels = tuple(axis[place][0] for axis, place in zip(levels, places, strict=True))
                found.append((order, roles, labels))
                if len(found) > MOST_CELLS:
                    break
        return [(roles, labels) for _, roles, labels in sorted(found, key=lambda one: one[0])]

    def _crossed(
        self,
        roles: Roles,
        levels: list[list[tuple[str, Array | None]]],
        records: Array,
        empty: set[Labels],
        above: Labels = (),
    ) -> Iterator[tuple[int, ...]]:
        """The places of the levels of each cell that has records, or is listed as `empty`."""
        if not roles:
            yield ()
            return
        for place, (text, covered) in enumerate(levels[0]):
            inside = records if covered is None else records[covered[records]]
            labels = (*above, self._same(roles[0], text))
            if len(inside) or labels in empty:
                below = self._crossed(roles[1:], levels[1:], inside, empty, labels)
                yield from ((place, *rest) for rest in below)

    def _same(self, role: _Role, text: str) -> str:
        """One spelling for all that mean the same."""
        if role.variable == SECRET:
            return str(self._names.classes(text) or (0,))
        if is_gap(text):
            return ""
        return (
            number_text(float(text))
            if re.fullmatch(r"-?[\d.]*\d", text) and is_number(text)
            else canonical(text)
        )

    def _levels(self, role: _Role, listed: set[str]) -> list[tuple[str, Array | None]]:
        """Each label in order, with a mask of the records that it covers."""
        if role.variable is None:
            return [(role.text, None)]
        if role.variable == SECRET:
            return [(text, None) for text in self._classes(listed)]
        column = self._names.columns[role.variable]
        known = {
            text for text in listed if canonical(text) in (column.levels or ()) or not is_gap(text)
        } - {""}
        missing = np.isnan(column.values) if column.levels is None else np.zeros(0)
        spelt = {canonical(text): text for text in sorted(self._spellings(column.name))[::-1]}
        covers = {
            text: np.isin(np.arange(len(column.values)), [] if own is None else own)
            for text, own in members(column, known).items()
        }
        if column.levels is not None:
            missing = column.values == (0 if column.levels[0] == "" else -1)
            levels = [
                (spelt.get(x, x), column.values == k) for k, x in enumerate(column.levels) if x
            ]
        else:
            distinct = np.unique(column.values[~missing])[:MOST_CELLS]
            levels = [
                (number_text(x), column.values == x) for x in distinct * all(map(is_number, known))
            ]
        single = (canonical(x) in column.levels if column.levels else is_number(x) for x in known)
        if not all(own or not covers[x].any() for x, own in zip(known, single, strict=True)):
            levels = self._bands(column.values, covers, ~missing, column.name)
        if len(known) < len(listed) or not self._of_everyone:
            levels.append(("NA", missing))
        return list(levels)

    def _bands(
        self, values: Array, covers: dict[str, Array], known: Array, name: str
    ) -> list[tuple[str, Array]]:
        left = self._table.inside & known & ~np.any(list(covers.values()), axis=0)
        if len(covers) > 1 and left.any() and self._table.settings.absent != "unrelated":
            raise LeakgaugeError(
                f"its bands leave out some values of {name!r}, perhaps because of the secret. List"
                " every band, or else state `absent: unrelated` in --manifest"
            )
        ordered = sorted(
            covers.items(), key=lambda band: (values[band[1]].min(initial=np.inf), band[0])
        )
        return [band for band in ordered if band[1].any() or self._of_everyone]

    def _classes(self, listed: set[str]) -> list[str]:
        """A label for each class: the table's own if it has just one, or else the file's."""
        labels = []
        for own in range(len(self._table.atoms.names)):
            choices = (
                sorted(text for text in texts if (self._names.classes(text) or (0,)) == (own,))
                for texts in (self._spellings(self._names.secret), listed)
            )
            spelt, written = choices
            if len({self._same(_Role(), text) for text in spelt}) != 1 and not written:
                raise LeakgaugeError("it lacks a value of the secret. List each, with its zeros")
            labels.append(
                (spelt if len({self._same(_Role(), x) for x in spelt}) == 1 else written)[0]
            )
        return sorted(
            labels,
            key=lambda x: (
                (float(x), "") if re.fullmatch(r"-?\d+(\.\d+)?", x) else (np.inf, canonical(x))
            ),
        )
