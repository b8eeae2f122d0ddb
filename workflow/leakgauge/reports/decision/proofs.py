"""Proofs and withheld cells in the outputs' own numbers, and in words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leakgauge.core import Array, Label, listed
from leakgauge.methods.attacks.exact import Proof
from leakgauge.pipeline.checking.exposure import Exposure
from leakgauge.pipeline.checking.submission import Submission
from leakgauge.reports.decision.findings import RecordProof, Term, WithheldCell

TERMS_WORDED = 8


class Numbers:
    """The published number behind each row of the evidence."""

    def __init__(self, exposure: Exposure) -> None:
        self._exposure = exposure
        self._labels: list[Label | None] = []
        self._parts: list[str | None] = []
        offsets = []
        for entry in exposure.entries:
            for statement in entry.statements:
                rows = len(statement.evidence.values)
                self._labels += statement.evidence.labels or [None] * rows
                self._parts += [statement.release.part] * rows
                offsets.append(statement.offsets)
        self._offsets = np.concatenate(offsets)

    def withheld(self) -> tuple[dict[str, list[WithheldCell]], bool]:
        """Each file's withheld cells with their ranges, and whether none can be any narrower."""
        evidence = self._exposure.evidence
        gaps = np.flatnonzero(np.isnan(evidence.values[:, 0]) & ~np.isnan(self._offsets))
        rows = np.array([row for row in gaps if self._labels[row]], dtype=int)
        cells: dict[str, list[WithheldCell]] = {}
        if not len(rows):
            return cells, True
        least, most, tightest = self._exposure.narrowed(rows)
        for row, low, high in zip(rows, least, most, strict=True):
            low, high = (_plain(end + self._offsets[row]) for end in (low, high))
            cell = WithheldCell(**self._place(row), least=low, most=high)
            cells.setdefault(self._file(row), []).append(cell)
        return cells, tightest

    def worded(self, proof: Proof, submission: Submission) -> RecordProof:
        """A proof that a reader can follow with the outputs and the sizes of their cells."""
        ends = np.full(len(proof.rows), np.nan) if proof.by_search else proof.ends
        multipliers = ends if proof.by_search else proof.multipliers
        terms = [
            Term(
                **self._place(row),
                output=self._file(row),
                multiplier=_plain(multiplier),
                bound=_plain(end + self._offsets[row]),
            )
            for row, multiplier, end in zip(proof.rows, multipliers, ends, strict=True)
        ]
        people = _people(submission.values(proof.records))
        evidence = self._exposure.evidence
        exact = (evidence.lower == evidence.upper)[proof.rows, 0]
        if any(term.bound is None for term in terms):
            files = listed(list(dict.fromkeys(term.output for term in terms)), 4)
            text = f"Every secret that fits {len(terms):,} numbers of {files} agrees that {people}."
        else:
            text = f"{_arithmetic(terms, exact)} That can be only if {people}."
        return RecordProof(records=len(proof.records), text=text, terms=tuple(terms))

    def _file(self, row: int) -> str:
        return self._exposure.entries[self._exposure.owners[row]].name

    def _place(self, row: int) -> dict:
        label = self._labels[row] or Label("a combination of its numbers", "", 0)
        text = label.text or label.place
        return {"label": text, "part": self._parts[row], "row": label.row, "column": label.column}


def _arithmetic(terms: Sequence[Term], exact: Array) -> str:
    signed = sorted(zip(terms, exact, strict=True), key=lambda pair: -(pair[0].multiplier or 0))
    weights = [term.multiplier or 0 for term, _ in signed]
    total = sum(
        weight * (term.bound or 0) for weight, (term, _) in zip(weights, signed, strict=True)
    )
    sign = 1 if weights[0] > 0 else -1
    relation = "" if exact.all() else "at most " if sign > 0 else "at least "
    if len(terms) > TERMS_WORDED:
        files = listed(list(dict.fromkeys(term.output for term in terms)), 4)
        return f"A signed sum of {len(terms)} cells of {files} is {relation}{sign * total + 0:g}."

    facts, formula = [], ""
    for letter, weight, (term, known) in zip("ABCDEFGH", weights, signed, strict=False):
        size = "" if known else "at most " if weight > 0 else "at least "
        facts.append(f"`{term.label}` is {size}{term.bound:g} in {term.output} ({letter})")
        times = "" if abs(weight) == 1 else f"{abs(weight):g}"
        formula += f" {'+' if sign * weight > 0 else '−'} {times}{letter}"
    if len(terms) == 1:
        return facts[0].removesuffix(" (A)") + "."
    return f"{'; '.join(facts)}. So {formula[3:]} is {relation}{sign * total + 0:g}."


def _people(values: Sequence[str]) -> str:
    """Such as "2 particular people are `yes`, and 1 is `no`"."""
    (value, count), *others = Counter(values).most_common()
    if len(others) > 2:
        return f"{len(values):,} particular people have the values that they do"
    first = f"{count:,} particular {'people are' if count > 1 else 'person is'} `{value}`"
    return first + "".join(f", and {k:,} {'are' if k > 1 else 'is'} `{v}`" for v, k in others)


def _plain(number: float) -> float | None:
    """As JSON can hold it, without the last digits' rounding error."""
    return float(f"{number:.12g}") + 0.0 if np.isfinite(number) else None
