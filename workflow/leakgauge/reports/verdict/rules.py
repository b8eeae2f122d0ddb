"""What "broken" means. Broken beats inconclusive, and only a finished attack passes a gate."""

import math
from dataclasses import dataclass

from leakgauge.reports.verdict.cells import Cell, Row, scored
from leakgauge.reports.verdict.findings import Status
from leakgauge.reports.verdict.words import count, majority_words, share

# Up to this ε, a record's own secret moves the odds of any guess by a factor below 3. What an
# attack is then sure of, it has learnt about people like that one.
STRONG_EPSILON = 1.0
# Past this majority share, little evidence is needed to be 99% sure of the commoner value.
RARE = 0.9
# A mean over noise draws that rounds to one record.
SOMEONE = 0.5


@dataclass(frozen=True)
class Rule:
    fail_above: float | None = None
    max_exposed: int | None = None

    @property
    def gated(self) -> bool:
        return self.fail_above is not None or self.max_exposed is not None

    def apply(self, cell: Cell, ones_are_rarer: bool) -> tuple[Status, str]:
        """The status, and its reason as a clause."""
        harm = self._past_gate(cell) if self.gated else default_harm(cell, ones_are_rarer)
        if harm:
            return "broken", harm
        if doubt := self._doubt(cell):
            return "inconclusive", doubt
        if self.gated:
            return "not_shown_broken", "these attacks stay within your gate"
        if is_protected(cell.best):
            return "not_shown_broken", "its guarantee limits what any attack learns of one record"
        return "not_shown_broken", "these attacks do not clearly beat the baselines"

    def _past_gate(self, cell: Cell) -> str | None:
        best, exposed = cell.best, cell.exposing.get("exposed", 0)
        if self.max_exposed is not None and exposed > self.max_exposed:
            return f"it exposes more records ({count(exposed)}) than your {self.max_exposed:,}"
        gate = self.fail_above
        if gate is None or best.get("accuracy", 0) <= gate:
            return None
        if gate > best["majority"] or beats(best, best["majority"]) or _is_rebuilt(best):
            return f"accuracy {share(best['accuracy'])} is above your gate of {share(gate)}"
        return None

    def _doubt(self, cell: Cell) -> str | None:
        best = cell.best
        if cell.failed or any("accuracy" not in row for row in cell.rows):
            causes = {f"{row['attack']}: {row['status']}" for row in cell.rows if row["failed"]}
            doubt = f"an attack failed ({', '.join(sorted(causes))}), which proves nothing"
            if any(row["status"] == "separated" for row in cell.rows):
                doubt += ". The fit has no optimum on this table, so give it a `penalty`"
            return doubt
        if "decimals_to_keep" in cell.proving:
            return unique_words(int(cell.proving["decimals_to_keep"]))
        if "exposed" not in cell.exposing and (self.max_exposed is not None or not self.gated):
            return "no attack counted the exposed records. Add the attack `posterior`"
        if self.fail_above is not None and best["accuracy"] > self.fail_above:
            return (
                f"always {majority_words(best)} scores {share(best['majority'])}, so a gate"
                f" of {share(self.fail_above)} cannot judge the release. Raise it, or use"
                " --max-exposed"
            )
        return None


def default_harm(cell: Cell, ones_are_rarer: bool) -> str | None:
    """Why the cell is broken when no gate is set, or None."""
    best = cell.best
    if "accuracy" not in best:
        return None
    protected = is_protected(best)
    if _is_rebuilt(best) and not (protected and best["accuracy"] < best.get("imputation", 0)):
        return "the secret column can be rebuilt"
    if cell.proving.get("certain"):
        return "the published numbers prove some records' secrets"
    if protected:
        return None
    if _telling_exposure(cell.exposing, ones_are_rarer) >= SOMEONE:
        return "an attack is sure of some records' secrets, and is right"
    if beats(best, max(best["majority"], best.get("imputation", 0))):
        return "an attack clearly beats the baselines"
    return None


def unique_words(decimals: int) -> str:
    """Why a secret that is probably unique cannot pass, and the rounding that would end that."""
    rounding = f"{decimals} decimal place{'s' * (decimals != 1)}"
    if decimals < 0:
        rounding = f"the nearest {10**-decimals:,}"
    return (
        "the numbers have so many digits that probably just one secret fits them, and a longer"
        f" search could find it. Few enough digits would remain after rounding to {rounding}"
    )


def is_protected(row: Row) -> bool:
    return row.get("epsilon", math.inf) <= STRONG_EPSILON * (1 + 1e-6)


def _is_rebuilt(row: Row) -> bool:
    """At the target, with most of the majority guess's errors gone, whatever imputation scores."""
    return row["accuracy"] >= row["target"] and 2 * (1 - row["accuracy"]) < 1 - row["majority"]


def beats(row: Row, baseline: float) -> bool:
    """By two standard errors, and by a tenth of the baseline's errors."""
    chance = 2 * math.sqrt(baseline * (1 - baseline) / scored(row))
    return row["accuracy"] - baseline > max(chance, (1 - baseline) / 10)


def _telling_exposure(row: Row, ones_are_rarer: bool) -> float:
    exposed, ones = row.get("exposed", 0), row.get("exposed_positive", 0)
    if row["majority"] <= RARE:
        return exposed
    return ones if ones_are_rarer else exposed - ones
