"""How a measure changes along its curves, in words."""

import pandas as pd

from leakgauge.reports.plots.grouping import Arrangement, Curve, is_numeric
from leakgauge.reports.plots.wording import number, power, symbol


class Fits:
    """One experiment's fitted exponents of one quantity over n or d."""

    def __init__(self, exponents: pd.DataFrame, quantity: str, over: str) -> None:
        self._rows = exponents[(exponents["quantity"] == quantity) & (exponents["over"] == over)]
        self._over = over

    def of(self, curve: Curve) -> pd.Series | None:
        rows, first = self._rows, curve.rows.iloc[0]
        if rows.empty or curve.rows["series"].nunique() > 1:
            return None
        other = "d" if self._over == "n" else "n"
        same = (rows["series"] == first["series"]) & (
            rows[other].fillna(first[other]) == first[other]
        )
        if pd.notna(first["attack"]):
            same &= rows["attack"] == first["attack"]
        return rows[same].iloc[0] if same.sum() == 1 else None

    def note(self, curve: Curve) -> str:
        if (fit := self.of(curve)) is None:
            return ""
        note = f"∝ {self._over}^{power(fit['exponent'])}"
        if pd.notna(fit["exponent_low"]):
            note += f" ({power(fit['exponent_low'])} to {power(fit['exponent_high'])})"
        return note

    def finding(self, subject: str, arrangement: Arrangement) -> str:
        """Empty unless every curve has an exponent."""
        named: dict[str, float] = {}
        for facet in arrangement.facets:
            for curve in facet.curves:
                if (fit := self.of(curve)) is None or arrangement.omitted:
                    return ""
                label = curve.label if len(facet.curves) > 1 else ""
                named[", ".join(filter(None, (facet.title, label)))] = fit["exponent"]
        low, high = min(named.values()), max(named.values())
        verb = "grows" if low > 0.05 else "falls" if high < -0.05 else "scales"
        if 1 < len(named) <= 3 and max(map(len, named)) < 25:
            *most, last = (f"{self._over}^{power(e)} ({name})" for name, e in named.items())
            return f"{subject} {verb} as {', '.join(most)} and {last}"
        ends = dict.fromkeys(f"{self._over}^{power(end)}" for end in (low, high))
        return f"{subject} {verb} as {' to '.join(ends)}"


def trend(subject: str, rows: pd.DataFrame, arrangement: Arrangement, x: str, y: str) -> str:
    """The range over all rows, and the direction if every curve has the same one."""
    if rows[y].isna().all():
        return f"{subject} has no value in this experiment"
    if not is_numeric(rows[y]):
        return f"{subject} takes {rows[y].nunique()} distinct value{'s' * (rows[y].nunique() > 1)}"
    low, high = number(rows[y].min()), number(rows[y].max())
    if low == high:
        return f"{subject} is {low}"
    if is_numeric(rows[x]) and not arrangement.omitted:
        curves = [curve.rows[y].dropna() for curve in arrangement.curves]
        if all(len(c) > 1 and c.iloc[-1] > 1.1 * c.iloc[0] for c in curves):
            return f"{subject} grows with {symbol(x)}, from {low} to {high}"
        if all(len(c) > 1 and c.iloc[-1] < c.iloc[0] / 1.1 for c in curves):
            return f"{subject} falls as {symbol(x)} grows, from {high} to {low}"
    return f"{subject} ranges from {low} to {high}"


def failure_count(rows: pd.DataFrame, unit: str = "trials") -> str:
    """The end of a title, so that failures are never hidden behind a finding."""
    failed = int(rows["failed"].sum())
    return f"; {failed:,} of {int(rows['trials'].sum()):,} {unit} failed" if failed else ""
