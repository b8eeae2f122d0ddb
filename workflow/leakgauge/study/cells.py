"""An experiment's grid as tasks, and as the outline from which its tables are built."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from leakgauge.attacks import Attack
from leakgauge.bounds.kernel_paper import norm_bounds
from leakgauge.datasets import Dataset, RealDataset
from leakgauge.errors import LeakgaugeError
from leakgauge.kernels import Kernel
from leakgauge.noise import Noise
from leakgauge.parts import Settings
from leakgauge.releases import Release
from leakgauge.releases.joint import Joint
from leakgauge.seeds import digest
from leakgauge.study import costs
from leakgauge.study.config import SpectraExperiment, Study, TrialsExperiment
from leakgauge.study.fields import Place, refuse
from leakgauge.study.fingerprint import code_hash
from leakgauge.study.grid import Draft, Grid, Resolved, resolve
from leakgauge.study.inspection import Inspection, inspect
from leakgauge.study.naming import Names, modules_of, series
from leakgauge.study.schedule import Schedule, Task
from leakgauge.trials.sweep import TYPICAL_AUTO_SCALES, Sweep

# A shuffle fixes the count of ones, which helps an attacker on fewer records than this.
SHUFFLE_HIDES_FROM = 300


@dataclass(frozen=True)
class Source:
    """One dataset of an experiment's grid."""

    resolved: Resolved
    inspection: Inspection
    task: Task
    columns: dict[str, Any]
    written: dict[str, Any]

    @property
    def sizes(self) -> dict[str, float]:
        return {"n": self.inspection.shape.n, "d": self.inspection.shape.d}


class Cells:
    """Walks the experiments, checks each pairing and limit, and gathers the tasks."""

    def __init__(self, study: Study, grid: Grid, memory: float) -> None:
        self._study, self._grid, self._memory = study, grid, memory
        self.names = Names(grid.files)
        self.schedule = Schedule()
        self.inspections: dict[str, Inspection] = {}
        self.readings: dict[str, Any] = {}
        self.notes: dict[str, None] = {}
        self.cells = self.trials = 0

    def spectra(self, name: str, experiment: SpectraExperiment) -> Iterator[dict[str, Any]]:
        place = ("spectra", name)
        role, family = ("release", Release) if experiment.kernel is None else ("kernel", Kernel)
        datasets = self._grid.expand(experiment.dataset, Dataset, (*place, "dataset"))
        drafts = self._grid.expand(getattr(experiment, role), family, (*place, role))
        self._count(len(datasets) * len(drafts), experiment.replicates, place)
        for source in self._sources(datasets, experiment.replicates, place):
            shape = source.inspection.shape
            for subject in self._distinct(drafts, source):
                part = subject.part
                with _blaming(place):
                    cost = costs.spectra_cost(part, shape)
                columns = self._columns(role, subject, source, place)
                if role == "kernel":
                    columns |= norm_bounds(part, source.resolved.part, shape.n, shape.d)
                task = self._task(
                    "spectra", place, source, {role: part}, cost, experiment.replicates
                )
                yield {
                    "columns": source.columns | columns,
                    "series": series(source.written, self.names.columns(role, subject, True)),
                    "tied": [size for size in "nd" if isinstance(source.written.get(size), str)],
                    "replicates": experiment.replicates,
                    "shards": task.key,
                }

    def attacks(self, name: str, experiment: TrialsExperiment) -> Iterator[dict[str, Any]]:
        place, grid = ("trials", name), self._grid
        datasets = grid.expand(experiment.dataset, Dataset, (*place, "dataset"))
        releases = grid.expand(experiment.release, Release, (*place, "release"))
        # A joint release's parts carry their own noise, so by default it is taken as it stands.
        plain = {"scale": 1} if all(draft.model is Joint for draft in releases) else {}
        noise = plain if experiment.noise is None else experiment.noise
        noises = grid.expand(noise, Noise, (*place, "noise"))
        attacks = grid.expand(experiment.attack, Attack, (*place, "attack"))
        scales = sum(TYPICAL_AUTO_SCALES if _is_auto(draft) else 1 for draft in noises)
        cells = len(datasets) * len(releases) * scales * len(attacks)
        self._count(cells, experiment.replicates * experiment.draws, place)
        for source in self._sources(datasets, experiment.replicates, place):
            by_release = self._group(releases, source, "release")
            by_noise = self._group(noises, source, "noise")
            chosen = self._distinct(attacks, source)
            for variants in by_release:
                for levels in by_noise:
                    yield self._sweep(experiment, place, source, variants, levels, chosen)

    def _sweep(
        self,
        experiment: TrialsExperiment,
        place: Place,
        source: Source,
        variants: list[Resolved],
        levels: list[Resolved],
        attacks: list[Resolved],
    ) -> dict[str, Any]:
        shape, dataset = source.inspection.shape, source.resolved.part
        law = replace(levels[0], part=Noise.model_validate(levels[0].part.law()))
        releases = tuple(variant.part for variant in variants)
        sweep = Sweep(
            releases=releases, noise=law.part, levels=tuple(n.part.level() for n in levels)
        )
        with _blaming(place):
            size = releases[0].size(shape)
            for level in levels:
                releases[0].check_noise(level.part)
        replicates, draws = experiment.replicates, experiment.draws
        what = f"{size.rows:,} × {size.records:,} matrix"
        cost = costs.assessment_cost(sweep, size, shape)
        assessed = self._task(
            "assessments", place, source, {"sweep": sweep}, cost, replicates, what
        )
        assessed.needs_first = sweep.has_auto
        runs = []
        for attack in attacks:
            settings = {"sweep": sweep, "attack": attack.part, "draws": draws}
            cost = costs.trials_cost(sweep, attack.part, draws, size, shape)
            label = f"{what} with {attack.part.kind}"
            task = self._task("trials", place, source, settings, cost, replicates, label, assessed)
            runs.append({"columns": self.names.columns("attack", attack), "shards": task.key})
        noise, written = (
            _without_level(self.names.columns("noise", law, f)) for f in (False, True)
        )
        real = isinstance(dataset, RealDataset)
        return {
            "columns": source.columns | noise,
            "tied": [size for size in "nd" if isinstance(source.written.get(size), str)],
            "variants": [
                self._columns("release", v, source, place)
                | {
                    "series": series(
                        source.written, self.names.columns("release", v, True), written
                    )
                }
                for v in variants
            ],
            "levels": [_level_columns(level) for level in levels],
            "attacks": runs,
            "shards": assessed.key,
            "replicates": replicates,
            "target": experiment.target,
            "one_table": real and not dataset.shuffle,
            "independent": not real or (dataset.shuffle and shape.n >= SHUFFLE_HIDES_FROM),
        }

    def _sources(self, drafts: list[Draft], replicates: int, place: Place) -> Iterator[Source]:
        for resolved in self._distinct(drafts, None):
            dataset = resolved.part
            key = digest(code_hash("datasets", modules_of(dataset)), self.names.identity(dataset))
            if key not in self.inspections:
                with _blaming((*place, "dataset")):
                    self.inspections[key] = inspect(dataset, key)
            inspection = self.inspections[key]
            shape, seed = inspection.shape, self._study.seed
            if inspection.reading:
                self.readings.setdefault(place[1], []).append(inspection.reading)
            label, cost = (
                f"{dataset.kind}, n = {shape.n:,}, d = {shape.d:,}",
                costs.dataset_cost(shape),
            )
            self._check_memory(cost, place, f"dataset ({label})")
            settings, files = (
                {"seed": seed, "dataset": dataset.settings()},
                self.names.files(dataset),
            )
            task = Task("datasets", digest(key, seed), label, settings, files, cost, replicates)
            columns = {"experiment": place[1], "n": shape.n, "d": shape.d}
            columns |= self.names.columns("dataset", resolved)
            written = self.names.columns("dataset", resolved, formulas=True)
            yield Source(resolved, inspection, self.schedule.add(task), columns, written)

    def _task(
        self,
        stage: str,
        place: Place,
        source: Source,
        settings: dict[str, Any],
        cost: costs.Cost,
        replicates: int,
        what: str = "matrix",
        *others: Task,
    ) -> Task:
        label = source.task.label
        self._check_memory(cost, place, f"{what} ({label})")
        needs = [source.task, *others]
        parts: list[Any] = []
        plain = {k: v.settings() if isinstance(v, Settings) else v for k, v in settings.items()}
        named = dict(plain)
        for role, value in settings.items():
            if isinstance(value, Sweep):
                own = [*value.releases, value.noise]
                named[role] = [[self.names.identity(part) for part in own], value.levels]
                parts += own
            elif isinstance(value, Settings):
                named[role] = self.names.identity(value)
                parts.append(value)
        key = digest(stage, code_hash(stage, modules_of(*parts)), named, [t.key for t in needs])
        plain |= source.task.settings
        label = ", ".join([".".join(place), *dict.fromkeys(part.kind for part in parts), label])
        files = self.names.files(*parts)
        return self.schedule.add(Task(stage, key, label, plain, files, cost, replicates, needs))

    def _columns(self, role: str, chosen: Resolved, source: Source, place: Place) -> dict[str, Any]:
        columns = self.names.columns(role, chosen)
        if isinstance(chosen.part, Release):
            facts = chosen.part.facts(source.inspection.shape)
            columns |= {f"release_{name}": value for name, value in facts.items()}
            self.notes |= {f"{'.'.join(place)}: {note}": None for note in chosen.part.notes()}
        return columns

    def _distinct(self, drafts: list[Draft], source: Source | None) -> list[Resolved]:
        """A value listed twice is one cell."""
        every = (resolve(draft, source.sizes if source else {}) for draft in drafts)
        return list({repr(self.names.columns("", one, True)): one for one in every}.values())

    def _group(self, drafts: list[Draft], source: Source, role: str) -> list[list[Resolved]]:
        """The parts that differ only in batched fields, in an order that ignores the file's."""
        groups: dict[str, list[Resolved]] = {}
        for one in self._distinct(drafts, source):
            shared = self.names.columns(role, one, formulas=True)
            for name in one.part.batched:
                shared.pop(f"{role}_{name}", None)
            groups.setdefault(repr(shared), []).append(one)
        return [sorted(group, key=_batch_order) for group in groups.values()]

    def _count(self, cells: int, trials_each: int, place: Place) -> None:
        self.cells += cells
        self.trials += cells * trials_each
        self._grid.limit(self.cells, place)
        if self.trials > self._study.limits.trials:
            raise refuse(
                place,
                f"this makes about {self.trials:,} trials, and the limit is"
                f" {self._study.limits.trials:,}. Lower `replicates` or `draws`, or raise"
                " `limits.trials`.",
            )

    def _check_memory(self, cost: costs.Cost, place: Place, what: str) -> None:
        if (needed := cost.bytes_for(1)) > self._memory:
            raise refuse(
                place,
                f"the {what} needs about {needed / 1e9:,.3g} GB, and the limit is"
                f" {self._memory / 1e9:,.3g} GB. Use fewer records (`n`, or `sample` for a table),"
                " a smaller release or another attack, or raise `limits.memory_gb` on a larger"
                " machine.",
            )


@contextmanager
def _blaming(place: Place) -> Iterator[None]:
    """Put the experiment's place before a part's own message, which may start with a key."""
    try:
        yield
    except LeakgaugeError as error:
        keyed = str(error).startswith(("release", "noise", "kernel"))
        raise LeakgaugeError(f"{'.'.join(place)}{'.' if keyed else ': '}{error}") from None
    except OverflowError:
        raise refuse(place, "its matrix is too large to count. Lower `n`, `d` or `k`.") from None


def _is_auto(noise: Draft) -> bool:
    unset = "epsilon" not in noise.given and "scale" in noise.model.model_fields
    return noise.given.get("scale", "auto") == "auto" and unset


def _batch_order(one: Resolved) -> list[tuple[bool, Any]]:
    values = (getattr(one.part, name, None) for name in one.part.batched)
    return [(isinstance(v, float), v if isinstance(v, float) else str(v)) for v in values]


def _without_level(columns: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in columns.items() if k not in ("noise_scale", "noise_epsilon")}


def _level_columns(level: Resolved) -> dict[str, Any]:
    unit, value = level.part.level()
    columns = {"noise_epsilon": value} if unit == "epsilon" else {}
    formula = level.formulas.get((unit,))
    return columns | ({"noise_formula": formula} if formula else {})
