"""Find the settings of a regression file by recomputing it. This sees the secret; reading does not.

The file's own words are tried first, then the secret as the outcome, and then other outcomes,
weights and filters. A cheap test of the score equations spares most candidates a new fit.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge.core import Array, Binary, LeakgaugeError
from leakgauge.files.outputs.models import size_of, statistics_of
from leakgauge.files.outputs.printouts import Cell
from leakgauge.files.outputs.terms import term_values
from leakgauge.files.tables import canonical, parse_number
from leakgauge.methods.noise import NoNoise
from leakgauge.methods.releases.regression.equations import Equations
from leakgauge.methods.releases.regression.release import check_secret
from leakgauge.methods.releases.released.base import Case, NotUnderstood
from leakgauge.methods.releases.released.regression import (
    STATISTICS,
    ReleasedRegression,
    model_file,
    settled,
    wrong_number,
)
from leakgauge.methods.releases.released.subsets import find_where, select

# A loose tolerance could hide that one record was left out, so filters are tried before it is.
STRICT, LOOSE = (1e-11, 1e-9, 1e-7, 1e-5), (1e-4, 1e-3, 1e-2)
DIGITS = ("padded", "summary", "printed")
# An estimate this many times further off than any other is a wrong number, not an early stop.
OUTLIER = 30
# With fewer bits in its estimates, a file could match some guess by chance.
TELLING_BITS = 16
LOSS_WORDS = {
    "probit": r"probit",
    "poisson": r"poisson|\birr\b",
    "logistic": r"logi[st]|binomial|odds",
    "linear": r"\b[ow]lsr?\b|least squares|\blm\(|gaussian",
}
Settings = dict[str, Any]


def explain_models(path: Path, case: Case) -> list[ReleasedRegression] | None:
    """`ReleasedRegression.infer`."""
    file, companions = model_file(path), [p for p in case.hints.get("companions", ()) if p != path]
    if not file.tables:
        return _statistics(path, case, companions) if not file.strays else None
    facts = tuple(f for p in companions if not model_file(p).tables for f in model_file(p).facts)
    parts = [str(place + 1) if len(file.tables) > 1 else None for place in range(len(file.tables))]
    if "part" in case.stated:
        parts = [str(case.stated["part"])]
    sure = any(table.sure for table in file.tables) or "loss" in case.stated
    columns = case.data.public.columns or ()
    terms = (term for table in file.tables for term in table.terms)
    if not sure and any(term_values(t.name, columns, t.heading) is None for t in terms):
        return None
    base = settled(ReleasedRegression, path, {**case.stated, "part": None})
    try:
        found = [_Search(base.model_copy(update={"part": p}), case, facts).run() for p in parts]
    except LeakgaugeError:
        if sure or all(table.headed for table in file.tables):
            raise
        return None  # It may be a table of means.
    if file.strays and "part" not in case.stated:
        raise NotUnderstood(
            f"the number in {file.strays[0].place} belongs to no model. Save what is not part of"
            " the model in a file of its own"
        )
    return [release for release in found if release.outcome is None or release.secret]


def _statistics(path: Path, case: Case, companions: list[Path]) -> list[ReleasedRegression] | None:
    """A file without terms involves the secret if the model beside it does."""
    models = [other for other in companions if model_file(other).tables]
    if not (models and statistics_of(tuple(model_file(path).facts))):
        return None
    hints = {**case.hints, "companions": [path, *companions]}
    own = Case(case.data, case.reading, case.noise, case.scale, case.stated, hints)
    try:
        if all(explain_models(model, own) == [] for model in models):
            return []
    except NotUnderstood:
        pass  # The model's own file reports it.
    return [ReleasedRegression(path=path, part=STATISTICS)]


class _Search:
    """The search for one model's settings."""

    def __init__(
        self, base: ReleasedRegression, case: Case, facts: tuple[tuple[str, Cell], ...]
    ) -> None:
        self._case, self._public, self._table = case, case.data.public, base.table()
        self._facts = (*self._table.facts, *facts)
        self._size = size_of(self._facts)
        self._type = case.data.secret_type
        self._secret = self._type.encode(case.data.secret)
        self._designs: dict[Any, list[Array]] = {}
        self._near: str | None = None
        """The one cell at fault, where all others fit some candidate."""
        self._base = base
        if any(self._values(term.name, term.heading) is None for term in self._table.terms):
            self._base = self._with(
                base, {"secret": case.reading.secret, "positive": case.reading.positive}
            )
            self._design(
                self._base.model_copy(update={"outcome": "any"})
            )  # Refuses an unknown term.
        check_secret(case.data.secret_type, base.loss, predictor=bool(self._base.secret))

    def run(self) -> ReleasedRegression:
        """The first candidate that gives the file's numbers."""
        named = list(self._candidates(self._named_outcomes()))
        noise = self._case.noise
        if noise.unit_bound is None and noise.sd(1.0):
            return self._under_noise(named)
        known = [self._with(one, {"where": w}) for w in self._known_filters() for one in named]
        found = (
            self._first(known, STRICT)
            or self._first(self._guesses(named), STRICT)
            or self._filtered(named)
            or self._first(known, LOOSE)
        )
        if found:
            return self._sound(found)
        name = self._base.path.name
        if self._near:
            raise wrong_number(self._base.path, self._near)
        for one in named:  # A model that a secret of this type rules out.
            check_secret(self._type, self._named_loss() or one.loss)
        example = {
            "loss": self._named_loss() or "logistic",
            "weights": "COLUMN",
            "where": "age < 20",
        }
        raise NotUnderstood(
            f"{name}: it does not match the table: no linear, logistic, probit or Poisson fit gives"
            f" the estimates in {self._table.terms[0].estimate.place} and below. Check"
            f" {self._base.causes}; which value counts as 1 (--positive); its rows, weights and"
            " noise.",
            {key: value for key, value in example.items() if key not in self._case.stated},
        )

    def _under_noise(self, named: list[ReleasedRegression]) -> ReleasedRegression:
        """Unbounded noise could pass for any model's errors, so nothing is guessed."""
        loss = self._named_loss() or self._base.loss
        if not (
            likely := [one for one in named if one.loss == loss or "loss" in self._case.stated]
        ):
            raise NotUnderstood("it does not name its outcome", {"outcome": "COLUMN"})
        if likely[0].outcome and not likely[0].secret:
            exact = Case(self._case.data, self._case.reading, NoNoise(), 0.0, self._case.stated)
            return _Search(self._base, exact, self._facts).run()
        if not self._sized(self._equations(likely[0])):
            raise NotUnderstood("it is of some of the rows", {"where": "age < 20"})
        return likely[0]

    def _with(self, release: ReleasedRegression, settings: Settings) -> ReleasedRegression:
        stated = self._case.stated
        return release.model_copy(update={k: v for k, v in settings.items() if k not in stated})

    def _values(self, term: str, heading: str = "") -> Array | None:
        return term_values(term, self._public.columns or (), heading)

    def _words(self) -> str:
        hinted = [str(self._case.hints.get(key, "")) for key in ("method", "command")]
        said = [cell.text for label, cell in self._facts if re.search("model|link", label, re.I)]
        return canonical(" ".join([*said, self._table.words, *hinted]))

    def _named_loss(self) -> str | None:
        return next((k for k, form in LOSS_WORDS.items() if re.search(form, self._words())), None)

    def _named_outcomes(self) -> list[str | None]:
        """The public outcomes that the file names, and None for the secret."""
        names = [cell.text for label, cell in self._facts if canonical(label).startswith("dep")]
        names += [*re.findall(r"([\w.]+(?:\([\w.]+\))?) ?~", self._words()), *self._table.names]
        found = [one for name in names for one in self._spellings(name)]
        if self._base.outcome:
            return [self._base.outcome]
        return list(dict.fromkeys(found)) + ([] if self._base.secret else [None])

    def _spellings(self, name: str) -> list[str]:
        """An outcome of numbers as it is, and one of two labels as either of them."""
        for column in self._public.columns or ():
            if canonical(column.name) == canonical(name) and len(column.levels or ()) == 2:
                return [f"{column.name}[{level}]" for level in reversed(column.levels or ())]
        return [name] if name and self._values(name) is not None else []

    def _candidates(self, outcomes: Sequence[str | None]) -> Iterator[ReleasedRegression]:
        binary = isinstance(self._type, Binary)
        named = self._named_loss()
        losses = sorted(("linear", "logistic", "probit", "poisson"), key=lambda loss: loss != named)
        numbers = self._table.numbers()
        positive = bool((numbers.values > numbers.steps / 2).all())
        ratios = [True] if self._table.ratios else [None, True][: 1 + positive]
        seen = set()
        for outcome, coding, loss, ratio in product(outcomes, self._codings(), losses, ratios):
            settings = {"outcome": outcome, "coding": coding, "loss": loss, "ratios": ratio}
            one = self._with(self._base, settings)
            values = self._values(one.outcome) if one.outcome else np.array(one.coding or (0, 1))
            values = np.nan_to_num(0 if values is None else values)
            possible = {"linear": not one.ratios or bool(one.outcome), "poisson": values.min() >= 0}
            if not possible.get(one.loss, np.isin(values, (0, 1)).all()) or one in seen:
                continue
            if one.outcome and not one.secret and one.coding:
                continue
            seen.add(one)
            if binary or one.loss == "linear" or one.outcome:
                yield one
                if one.loss == "logistic" and not one.coding:  # scikit-learn's default.
                    yield self._with(one, {"penalty": 1.0})

    def _codings(self) -> list[tuple[float, float] | None]:
        """A program may have modelled the other value, or numbers such as 1 and 2."""
        if not isinstance(self._type, Binary):
            return [None]
        numbers = [n.value for text in self._case.reading.positive if (n := parse_number(text))]
        near = [(one + step, one) for one in numbers[:1] for step in (-1, 1)]
        return [None, (1.0, 0.0), *(pair for pair in near if sorted(pair) != [0, 1])]

    def _complete(self) -> list[str]:
        """R and statsmodels leave out a record whose label is missing, and pandas does not."""
        spelt = canonical(" ".join(f"{t.heading} {t.name}" for t in self._table.terms))
        return [
            f"`{column.name}` is not missing"
            for column in self._public.columns or ()
            if "" in (column.levels or ()) and canonical(column.name) in spelt
        ]

    def _known_filters(self) -> list[str | None]:
        if "where" in self._case.stated:
            return [None]
        filters = [None, " and ".join(self._complete()) or None, *self._case.hints.get("where", ())]
        return list(dict.fromkeys(filters))

    def _guesses(self, named: list[ReleasedRegression]) -> Iterator[ReleasedRegression]:
        """Other outcomes and weights, for a file with enough digits to tell."""
        if not self._telling():
            return
        columns = self._public.columns or ()
        for column in columns:
            if column.levels is None and np.nanmin(column.values) >= 0:
                yield from (self._with(one, {"weights": column.name}) for one in named)
        others = [one for column in columns for one in self._spellings(column.name)]
        for one in self._candidates([] if self._base.outcome else others):
            yield from (self._with(one, {"where": where}) for where in self._known_filters())

    def _filtered(self, named: list[ReleasedRegression]) -> ReleasedRegression | None:
        if "where" in self._case.stated or not (self._telling() and named):
            return None
        complete = self._complete()
        named = [self._with(one, {"where": " and ".join(complete) or None}) for one in named]
        screens = [screen for one in named if (screen := self._screen(one, STRICT[-1]))]
        among = np.ravel(self._equations(named[0]).weights) > 0
        least, most = (self._size[0],) * 2 if self._size else (len(self._table.terms), among.sum())

        def fits(mask: Array) -> bool:
            return any(screen(mask) for screen in screens)

        if (where := find_where(self._public, fits, (least, most), among=among)) is None:
            return None
        where = " and ".join([where, *complete])
        return self._first([self._with(one, {"where": where}) for one in named], STRICT)

    def _telling(self) -> bool:
        numbers = self._table.numbers()
        return np.log2(1 + np.abs(numbers.values) / numbers.steps).sum() >= TELLING_BITS

    def _design(self, release: ReleasedRegression) -> list[Array]:
        key = release.secret and (release.coding,)
        if key not in self._designs:
            self._designs[key] = release.designs(self._public)
        return self._designs[key]

    def _equations(self, release: ReleasedRegression) -> Equations:
        return release.equations(self._public, self._design(release))

    def _screen(self, release: ReleasedRegression, tolerance: float) -> "_Screen | None":
        try:
            equations = self._equations(release)
        except NotUnderstood:  # A guess left no record.
            return None
        outputs = [release.model_copy(update={"digits": digits}).output() for digits in DIGITS]
        reach = np.vstack([one.steps for one in outputs]).max(axis=0) + self._case.scale
        theta = outputs[-1].values
        return _Screen(equations, self._secret[:, 0], theta, reach, release.tolerance or tolerance)

    def _sized(self, equations: Equations) -> bool:
        weights = np.asarray(equations.weights)
        return not self._size or self._size[0] in (np.count_nonzero(weights), round(weights.sum()))

    def _first(
        self, candidates: Iterable[ReleasedRegression], tolerances: Sequence[float]
    ) -> ReleasedRegression | None:
        """The first candidate that fits, with its tightest settings.

        In the last round even those that fail the screen are refitted, to find a wrong number.
        """
        for one in candidates:
            screen = self._screen(one, tolerances[-1])
            promising = screen and (tolerances is LOOSE or screen())
            if promising and (found := self._tightest(one, tolerances)):
                if self._sized(self._equations(found)):
                    return found
                if self._size and tolerances is STRICT and self._telling():
                    self._near = self._size[1].place
        return None

    def _tightest(
        self, release: ReleasedRegression, tolerances: Sequence[float]
    ) -> ReleasedRegression | None:
        case, equations = self._case, self._equations(release)
        unit_fit = release.model_copy(update={"tolerance": 1.0}).query(equations, self._type)
        readings = []
        for reading in (self._with(release, {"digits": digits}) for digits in DIGITS):
            output = reading.output()
            errors, printing, unit = unit_fit.errors(output, self._secret)
            printing, unit = printing + (case.noise.unit_bound or 0) * case.scale, unit + 1e-300
            excess = (np.abs(errors) - printing) / unit
            wrong = _wrong_number(excess, (np.abs(errors) + printing) / unit)
            if wrong is None or "tolerance" in case.stated:
                readings.append((reading, output, excess.max()))
            elif tolerances is LOOSE and self._telling():
                self._near = self._near or output.labels[wrong].place
        for tolerance, (reading, output, excess) in product(tolerances, readings):
            found = self._with(reading, {"tolerance": tolerance})
            # With room to spare, so that another machine's arithmetic passes too.
            spare = (found.tolerance or tolerance) * 0.9
            if excess <= spare:
                fit = found.model_copy(update={"tolerance": spare}).query(equations, self._type)
                if fit.check(output, self._secret, case.noise, case.scale) is None:
                    return found
        return None

    def _sound(self, release: ReleasedRegression) -> ReleasedRegression:
        """Refuse a model that gives away what its limits would not show."""
        if release.outcome and not release.secret:
            return release
        equations, output = self._equations(release), release.output()
        left_out = ~select(release.where, self._public)
        for term in self._table.listed if left_out.any() and equations.loss.can_separate else ():
            values = None if term.fitted else self._values(term.name, term.heading)
            if values is not None and values[left_out].all() and "where" not in self._case.stated:
                raise NotUnderstood(
                    f"the records of the term in row {term.estimate.row} were left out, as Stata"
                    " does where all have one outcome. That gives it away, so merge the level"
                )
        reach = np.abs(equations.one.design[0]).max(axis=0) * output.steps / 2
        if reach.max() > 1 and release.query(equations, self._type).blurred(output):
            raise NotUnderstood(
                f"the estimate in {output.labels[reach.argmax()].place} has too few digits for the"
                " units of its column. Print more digits, or use larger units"
            )
        return release


class _Screen:
    """Whether the score equations could hold at a file's estimates, for some of the records."""

    def __init__(
        self, equations: Equations, secret: Array, theta: Array, reach: Array, tolerance: float
    ) -> None:
        design, outcome = equations.design(secret), equations.outcome(secret)[:, None]
        eta, doubt = design @ theta, np.abs(design) @ reach[:, None]
        score, high, low = (equations.loss.score(eta + s, outcome) for s in (0, -doubt, doubt))
        weighted = design * equations.weights
        self._parts = np.hstack([weighted * score, np.abs(weighted) * (high - low)])
        self._shrink = equations.penalty * theta[:, 0]
        early = tolerance * len(theta) * max(outcome.std(), 1) * np.linalg.norm(weighted, axis=0)
        self._slack = equations.penalty * reach + early

    def __call__(self, mask: Array | None = None) -> bool:
        scores, slack = np.split(self._parts.sum(axis=0) if mask is None else mask @ self._parts, 2)
        return bool((np.abs(scores - self._shrink) <= slack + self._slack).all())


def _wrong_number(excess: Array, most: Array) -> int | None:
    """The one estimate that is off while all others agree, if an early stop cannot explain it.

    `excess` and `most` are the least and the most that each error can be, as tolerances.
    """
    worst = int(np.argmax(excess))
    if len(excess) < 2 or np.delete(excess, worst).max() > STRICT[-1]:
        return None
    plausible = OUTLIER * np.delete(most, worst).max() if len(excess) > 2 else np.inf
    return worst if excess[worst] > max(STRICT[-1], min(LOOSE[-1], plausible)) else None
