"""Axes: a part written with lists stands for every combination of their values."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leakgauge.core import Part, Settings
from leakgauge.methods.noise import Noise
from leakgauge.pipeline.study.config import Budget
from leakgauge.pipeline.study.fields import (
    FieldType,
    Place,
    check_keys,
    field_types,
    refuse,
    validated,
)
from leakgauge.pipeline.study.formula import FormulaError, evaluate, variables

RANGE_KEYS = {"from", "to", "steps"}


@dataclass(frozen=True)
class Formula:
    text: str


@dataclass(frozen=True)
class Draft:
    """One point of a part's grid, whose formulas still wait for n and d."""

    model: type[Settings]
    given: dict[str, Any]
    place: Place


@dataclass
class Resolved:
    part: Any
    formulas: dict[Place, str] = field(default_factory=dict)
    """The formula behind each setting that depends on n or d, by its path within the part."""


class Axes:
    """Expands parts, and refuses an axis or a product past the limit before building it."""

    def __init__(self, folder: Path, budget: Budget) -> None:
        self._folder, self._budget = folder, budget
        self.files: dict[Path, str] = {}
        """Each input file, and its path as written."""

    def expand(self, given: Any, family: type[Settings], place: Place) -> list[Draft]:
        if isinstance(given, list):
            return self._join([self.expand(item, family, place) for item in given], place)
        model = family
        if issubclass(family, Part):
            given = dict(given) if isinstance(given, dict) else {"kind": given}
            if family is Noise:
                given.setdefault("kind", "gaussian")
            if isinstance(given.get("kind"), list):
                return self.expand([given | {"kind": k} for k in given["kind"]], family, place)
            try:
                model = family.variant(given.get("kind"))
            except ValueError as error:
                raise refuse(place, error) from None
        check_keys(given, model, place)
        kinds = field_types(model)
        axes = {key: self._axis(value, kinds[key], (*place, key)) for key, value in given.items()}
        return [Draft(model, point, place) for point in self._product(axes, place)]

    def _axis(self, given: Any, kind: FieldType, place: Place) -> list[Any]:
        if given is None:
            return [() if kind.form == "list" else None]
        if kind.form == "part":
            return self.expand(given, kind.inner, place)
        if kind.form == "named parts":
            if not isinstance(given, dict):
                raise refuse(place, "expected a name for each part, as in {counts: {release: …}}.")
            axes = {name: self.expand(v, kind.inner, (*place, name)) for name, v in given.items()}
            return self._product(axes, place)
        if kind.form == "list":
            return [given if isinstance(given, list) else [given]]
        if isinstance(given, list):
            return self._join([self._axis(item, kind, place) for item in given], place)
        if kind.form == "path":
            return [self.file(given, place)]
        if kind.form == "other" or given in kind.words:
            return [given]
        if isinstance(given, dict):
            return self._geometric(given, kind, place)
        return [_number(str(given), kind, place)]

    def _geometric(self, given: dict[str, Any], kind: FieldType, place: Place) -> list[Any]:
        if given.keys() != RANGE_KEYS:
            raise refuse(place, "a range is written {from: 1e-3, to: 1, steps: 20}.")
        steps = _number(str(given["steps"]), FieldType("integer"), (*place, "steps"))
        if not isinstance(steps, int) or steps < 2:
            raise refuse((*place, "steps"), "it must be a whole number, 2 or more.")
        self._budget.check("cells", steps, place)
        low, high = (
            _number(str(given[k]), FieldType("number"), (*place, k)) for k in ("from", "to")
        )
        if isinstance(low, Formula) or isinstance(high, Formula):
            low, high = given["from"], given["to"]
            power = "({0})*(({1})/({0}))**({2}/{3})"
            return [Formula(power.format(low, high, k, steps - 1)) for k in range(steps)]
        if low <= 0 or high <= 0:
            raise refuse(place, "a range is geometric, so `from` and `to` must be above 0.")
        shares = (k / (steps - 1) for k in range(steps))
        # Twelve digits, so that a range meets 0.1 itself and not a neighbour of it.
        values = [float(f"{low ** (1 - share) * high**share:.12g}") for share in shares]
        return [round(value) for value in values] if kind.form == "integer" else values

    def file(self, given: Any, place: Place) -> Path:
        """Find one of the user's files, and note it in `files`."""
        try:
            path = (self._folder / Path(str(given)).expanduser()).resolve()
            found = path.is_file()
        except (OSError, ValueError, RuntimeError):
            path, found = Path(str(given)), False
        if not found:
            raise refuse(place, f"there is no file {path}. A path is relative to the study file.")
        self.files[path] = str(given)
        return path

    def _join(self, axes: list[list[Any]], place: Place) -> list[Any]:
        if not axes:
            raise refuse(place, "the list is empty, so nothing would run. Give a value.")
        self._budget.check("cells", sum(map(len, axes)), place)
        return [value for axis in axes for value in axis]

    def _product(self, axes: dict[str, list[Any]], place: Place) -> list[dict[str, Any]]:
        self._budget.check("cells", math.prod(map(len, axes.values())), place)
        return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def resolve(draft: Draft, sizes: Mapping[str, float]) -> Resolved:
    """Work out the formulas and validate. A dataset's own n and d may refer to each other."""
    kinds, formulas = field_types(draft.model), {}
    own = {key: value for key, value in draft.given.items() if key in ("n", "d")}
    sizes = {k: v for k, v in own.items() if isinstance(v, int | float)} | dict(sizes)

    def settle(value: Any, path: Place) -> Any:
        if isinstance(value, Draft):
            inner = resolve(value, sizes)
            formulas.update({(*path, *rest): text for rest, text in inner.formulas.items()})
            return inner.part
        if isinstance(value, dict) and kinds[path[0]].form == "named parts":
            return {name: settle(item, (*path, name)) for name, item in value.items()}
        if not isinstance(value, Formula):
            return value
        formulas[path] = value.text
        return _evaluated(value.text, kinds[path[0]], sizes, (*draft.place, *path))

    settled = {key: settle(value, (key,)) for key, value in own.items()}
    sizes |= {key: value for key, value in settled.items() if isinstance(value, int)}
    settled |= {key: settle(value, (key,)) for key, value in draft.given.items() if key not in own}
    return Resolved(validated(draft.model, settled, draft.place), formulas)


def _number(text: str, kind: FieldType, place: Place) -> Any:
    try:
        value = float(text)
    except ValueError:
        try:
            if variables(text):
                return Formula("".join(text.split()))
        except FormulaError as error:
            raise refuse(place, error) from None
        return _evaluated(text, kind, {}, place)
    if not math.isfinite(value):
        raise refuse(place, f"{text!r} is not a finite number. Give one.")
    return int(value) if kind.form == "integer" and value.is_integer() else value + 0.0


def _evaluated(text: str, kind: FieldType, sizes: Mapping[str, float], place: Place) -> float:
    try:
        value = evaluate(text, sizes)
    except FormulaError as error:
        raise refuse(place, f"{error}{''.join(f' Or write {w}.' for w in kind.words)}") from None
    return round(value) if kind.form == "integer" else value
