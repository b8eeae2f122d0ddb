"""Sorts an experiment's rows into panels and curves, so that no curve mixes two settings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from leakgauge.pipeline.tables import schema
from leakgauge.reports.plots import looks
from leakgauge.reports.plots.chart import Look
from leakgauge.reports.plots.wording import KINDS, number, sentences, setting

MOST_PANELS, MOST_CURVES, MOST_CATEGORIES = 12, 12, 24
MEASURES = {*schema.SPECTRA, *schema.SUMMARY, *schema.THRESHOLDS}
LEVELS = ("noise_scale", "noise_epsilon", "noise_formula")


@dataclass(frozen=True)
class Request:
    x: str | None = None
    y: str | None = None
    hue: str | None = None
    col: str | None = None
    title: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.x, self.y, self.hue, self.col) if name]


@dataclass(frozen=True)
class Curve:
    label: str
    look: Look
    rows: pd.DataFrame


@dataclass(frozen=True)
class Facet:
    title: str
    rows: pd.DataFrame
    curves: list[Curve]


@dataclass(frozen=True)
class Arrangement:
    facets: list[Facet]
    omitted: str
    """A sentence on what did not fit, if anything."""

    @property
    def curves(self) -> list[Curve]:
        return [curve for facet in self.facets for curve in facet.curves]


def written_settings(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's settings as the study file has them, so that `a: 1/d` is one value."""
    names = "|".join(map(re.escape, rows.columns))
    parsed = {}
    for series in rows["series"].unique():
        pieces = re.split(f"(?:^|; )({names})=", series)[1:]
        parsed[series] = dict(zip(pieces[::2], map(_value, pieces[1::2]), strict=True))
    written = pd.DataFrame([parsed[series] for series in rows["series"]], rows.index, dtype=object)
    for name in rows.columns:
        if name in ("n", "d") or name.startswith("attack"):
            own = rows[name].astype(object)
            written[name] = (
                written[name].where(written[name].notna(), own) if name in written else own
            )
    if "noise_scale" in rows:
        levels = rows.reindex(columns=LEVELS).itertuples(index=False)
        written["noise_scale"] = pd.Series([_level(*level) for level in levels], rows.index, object)
    # Kinds come first, because they name a curve better than the parameters that follow from them.
    order = sorted(written, key=lambda name: (name not in KINDS, name in ("n", "d", "noise_scale")))
    return written[order]


def default_axis(rows: pd.DataFrame, candidates: Iterable[str] | None = None) -> str | None:
    """The numeric setting with the most values. Formulas of another setting do not count."""
    written = written_settings(rows)
    counts = {
        name: written[name].nunique()
        for name in (written if candidates is None else candidates)
        if is_numeric(rows[name]) and rows[name].notna().all()
    }
    # A tie goes to n, and then to d.
    best = max(counts, key=lambda name: (counts[name], name == "n", name == "d"), default=None)
    return best if best and counts[best] > 1 else None


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool(values.notna().any())


def arrange(
    rows: pd.DataFrame, x: str, hue: str | None, col: str | None, panels: Sequence[str] | None = ()
) -> Arrangement:
    """Settings that `hue` and `col` leave open go to whichever of the two was not given.

    With neither given, those in `panels` make panels. None stands for all but the attack.
    """
    written, omitted = written_settings(rows), []
    hue = hue or (x if x == "attack" else None)
    along = _swept_by(x, written)
    chosen = [name for name in dict.fromkeys((col, hue)) if name]
    written = written.assign(**{n: rows[n].astype(object) for n in chosen if n not in written})
    codes = written.apply(lambda values: pd.factorize(values)[0])
    given = codes[chosen]
    if not is_numeric(rows[x]):
        given = given.assign(_x=pd.factorize(rows[x])[0])
    rest = _telling(given, codes.drop(columns=[*chosen, *along]))
    if hue:
        across = rest
    elif col:
        across = []
    else:
        across = [
            n for n in rest if (not n.startswith("attack") if panels is None else n in panels)
        ]
    panel_keys = [*filter(None, [col]), *across]
    curve_keys = [*filter(None, [hue]), *(name for name in rest if name not in across)]

    if not is_numeric(rows[x]) and (count := rows[x].nunique(dropna=False)) > MOST_CATEGORIES:
        rows = rows[pd.factorize(rows[x], use_na_sentinel=False)[0] < MOST_CATEGORIES]
        omitted.append(f"{MOST_CATEGORIES} of {count:,} values of {x}")
    series = _numbered(codes.loc[rows.index], curve_keys)
    if (count := series.nunique()) > MOST_CURVES:
        rows, series = rows[series < MOST_CURVES], series[series < MOST_CURVES]
        omitted.append(f"{MOST_CURVES} of {count:,} series")
    places = _numbered(codes.loc[rows.index], panel_keys)
    if (count := places.nunique()) > MOST_PANELS:
        omitted.append(f"{MOST_PANELS} of {count:,} panels")

    firsts = series.drop_duplicates().index
    styles = dict(enumerate(_styles(written.loc[firsts], curve_keys)))
    facets = []
    for place in range(min(count, MOST_PANELS)):
        own = rows[places == place]
        settings = written.loc[own.index[0]]
        title = _label(settings, panel_keys)
        if panel_keys and not title:
            # This panel lacks the settings that name the others, so its own must name it.
            fixed = (codes.loc[own.index].nunique() == 1) & (codes.nunique() > 1)
            title = _label(settings, fixed.index[fixed])
        own = own.sort_values(x, kind="stable") if is_numeric(own[x]) else own
        curves = [Curve(*styles[key], part) for key, part in own.groupby(series)]
        facets.append(Facet(title, own, curves))
    note = f"Only the first {' and '.join(omitted)} are drawn; the tables hold them all."
    unplaced = int(rows[x].isna().sum()) if is_numeric(rows[x]) else 0
    blank = f"Cells that have no {x} are not drawn ({unplaced:,})."
    return Arrangement(facets, sentences(note * bool(omitted), blank * bool(unplaced)))


def _value(text: str) -> str | float:
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text) else text


def _level(scale: float, epsilon: float, formula: str) -> str | float:
    if pd.notna(epsilon):
        return f"ε = {formula if pd.notna(formula) else number(epsilon, 6)}"
    return formula if pd.notna(formula) else scale


def _swept_by(x: str, written: pd.DataFrame) -> list[str]:
    """The settings that change along a curve over x."""
    if x in LEVELS or x in MEASURES:
        return ["noise_scale"] if "noise_scale" in written else []
    if x in ("n", "d") and all(isinstance(value, str) for value in written[x]):
        return ["d" if x == "n" else "n"]
    return [x] if x in written else []


def _telling(given: pd.DataFrame, candidates: pd.DataFrame) -> list[str]:
    """The candidates that tell apart rows which the earlier ones do not."""
    kept, groups = [], _numbered(given, list(given))
    for name, values in candidates.items():
        finer = pd.factorize(groups * (len(values) + 1) + values + 1)[0]
        if finer.max() > groups.max():
            kept.append(str(name))
            groups = pd.Series(finer, values.index)
    return kept


def _numbered(codes: pd.DataFrame, keys: list[str]) -> pd.Series:
    return codes.groupby(keys, sort=False).ngroup() if keys else pd.Series(0, codes.index)


def _label(settings: pd.Series, keys: Iterable[str]) -> str:
    return ", ".join(filter(None, (setting(key, settings[key]) for key in keys)))


def _styles(firsts: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, Look]]:
    variants: dict[str, int] = {}
    for place, (_, settings) in enumerate(firsts.iterrows()):
        attack = settings["attack"]
        if pd.notna(attack) and ("attack" in keys or not keys):
            others = _label(settings, (key for key in keys if key != "attack"))
            look = looks.attack_look(attack, variants.setdefault(others, len(variants)))
            yield _label(settings, keys or ["attack"]), look
        else:
            label = _label(settings, keys) or ("others" if keys else "measured")
            yield label, looks.series_look(place, len(firsts))
