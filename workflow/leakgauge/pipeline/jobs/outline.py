"""An experiment's grid as tasks, and as the outline from which its tables are built."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from leakgauge.core import LeakgaugeError
from leakgauge.methods.attacker import Attacker
from leakgauge.methods.attacks import Attack
from leakgauge.methods.attacks.exact import Exact
from leakgauge.methods.bounds.kernel_paper import norm_bounds
from leakgauge.methods.datasets import Dataset, RealDataset
from leakgauge.methods.kernels import Kernel
from leakgauge.methods.noise import Noise
from leakgauge.methods.releases import Release
from leakgauge.methods.releases.joint import Joint
from leakgauge.pipeline.jobs import costs
from leakgauge.pipeline.jobs.naming import Names
from leakgauge.pipeline.jobs.plugins import plugin_name, use_plugins
from leakgauge.pipeline.jobs.tasks import PlannedDataset, Tasks
from leakgauge.pipeline.study.config import Budget, SpectraExperiment, Study, TrialsExperiment
from leakgauge.pipeline.study.fields import Place, blaming
from leakgauge.pipeline.study.grid import Axes, Draft, Resolved, resolve
from leakgauge.pipeline.trials.sweep import TYPICAL_AUTO_SCALES, Sweep

# A shuffle fixes the count of ones, which helps an attacker on fewer records than this.
SHUFFLE_HIDES_FROM = 300
# Up to this size, a linear program at each scale of a sweep costs about what `posterior` does.
SWEPT_PROOF_ENTRIES = 50_000


class Outline:
    """Walks a study's experiments and checks each pairing of parts. Paths start from `folder`."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.budget = Budget(study.limits)
        self.axes = Axes(folder, self.budget)
        plugins = [self.axes.file(path, ("plugins",)) for path in study.plugins]
        use_plugins(map(plugin_name, plugins))
        self.names = Names(self.axes.files)
        self.tasks = Tasks(study.seed, self.names, self.budget)
        self._planned = study.verdict.planned if study.verdict else ()
        self.notes: dict[str, None] = {}
        self.assumptions: dict[str, list[str]] = {}
        self.units: dict[str, str] = {}
        """For each experiment, what its releases' numbers are."""
        self.cells: dict[str, Any] = {
            "spectra": [c for name, one in study.spectra.items() for c in self._spectra(name, one)],
            "trials": [c for name, one in study.trials.items() for c in self._trials(name, one)],
        }

    @property
    def seconds(self) -> float:
        """The estimated work on one core, whatever is cached."""
        return sum(t.cost.seconds * t.replicates for t in self.tasks.schedule.tasks.values())

    def _spectra(self, name: str, experiment: SpectraExperiment) -> Iterator[dict[str, Any]]:
        place = ("spectra", name)
        role, family = ("release", Release) if experiment.kernel is None else ("kernel", Kernel)
        datasets = self.axes.expand(experiment.dataset, Dataset, (*place, "dataset"))
        drafts = self.axes.expand(getattr(experiment, role), family, (*place, role))
        self.budget.spend(len(datasets) * len(drafts), experiment.replicates, place)
        self.budget.check("jobs", len(datasets) * len(drafts), place)
        for source in self._sources(datasets, experiment.replicates, place):
            shape = source.shape
            for subject in self._distinct(drafts, source):
                with blaming(place):
                    cost = costs.spectra_cost(subject.part, shape)
                columns = source.columns | self._columns(role, subject, source)
                if role == "kernel":
                    columns |= norm_bounds(subject.part, source.dataset, shape.n, shape.d)
                task = self.tasks.add("spectra", source, {role: subject.part}, cost, "matrix")
                yield {
                    "columns": columns,
                    "series": self.names.series(
                        source.written, self.names.columns(role, subject, True)
                    ),
                    "tied": source.tied,
                    "replicates": experiment.replicates,
                    "shards": task.key,
                }

    def _trials(self, name: str, experiment: TrialsExperiment) -> Iterator[dict[str, Any]]:
        place, axes = ("trials", name), self.axes
        datasets = axes.expand(experiment.dataset, Dataset, (*place, "dataset"))
        releases = axes.expand(experiment.release, Release, (*place, "release"))
        # A joint release's parts carry their own noise, so by default it is taken as it stands.
        plain = {"scale": 1} if all(draft.model is Joint for draft in releases) else {}
        noise = plain if experiment.noise is None else experiment.noise
        noises = axes.expand(noise, Noise, (*place, "noise"))
        attacks = axes.expand(experiment.attack, Attack, (*place, "attack"))
        attackers = axes.expand(experiment.attacker or {}, Attacker, (*place, "attacker"))
        scales = sum(TYPICAL_AUTO_SCALES if _is_auto(draft) else 1 for draft in noises)
        cells = len(datasets) * len(releases) * scales * len(attacks) * len(attackers)
        self.budget.spend(cells, experiment.replicates * experiment.draws, place)
        for source in self._sources(datasets, experiment.replicates, place):
            by_release = self._group(releases, source, "release")
            by_noise = self._group(noises, source, "noise")
            chosen = self._distinct(attacks, source)
            sweeps = len(datasets) * len(by_release) * len(by_noise) * len(attackers)
            self.budget.check("jobs", sweeps * (1 + len(chosen)), place)
            assumed = self._distinct(attackers, source)
            for variants, levels, attacker in product(by_release, by_noise, assumed):
                added = self._proving(name, variants[0].part, levels, chosen, source)
                yield self._sweep(experiment, source, variants, levels, chosen + added, attacker)

    def _proving(
        self,
        name: str,
        release: Release,
        levels: list[Resolved],
        attacks: list[Resolved],
        source: PlannedDataset,
    ) -> list[Resolved]:
        """A verdict needs `exact` wherever there are hard limits, so it is added if not named."""
        named = any(isinstance(attack.part, Exact) for attack in attacks)
        if not self._planned or named or not any(release.sets_limits(x.part) for x in levels):
            return []
        if name in self._planned:
            return [Resolved(Exact())]
        with blaming(source.place):
            size = release.size(source.shape)
        cheap = size.form == "inverse" or size.entries <= SWEPT_PROOF_ENTRIES
        return [Resolved(Exact(budget=0))] * cheap

    def _sweep(
        self,
        experiment: TrialsExperiment,
        source: PlannedDataset,
        variants: list[Resolved],
        levels: list[Resolved],
        attacks: list[Resolved],
        attacker: Resolved,
    ) -> dict[str, Any]:
        shape, names, draws = source.shape, self.names, experiment.draws
        law = replace(levels[0], part=Noise.model_validate(levels[0].part.law()))
        releases = tuple(variant.part for variant in variants)
        asked = tuple(level.part.level() for level in levels)
        sweep = Sweep(releases=releases, noise=law.part, levels=asked, attacker=attacker.part)
        with blaming(source.place):
            for part in (releases[0], *(one.part for one in (*levels, *attacks))):
                part.check_secret(shape.secret_type)
            _check_assumptions(releases[0], source.dataset, attacker.part)
            size = releases[0].size(shape)
            for level in levels:
                releases[0].check_noise(level.part)
            cost = costs.assessment_cost(sweep, size, shape)
        what = f"{size.rows:,} × {size.records:,} matrix"
        assessed = self.tasks.add("assessments", source, {"sweep": sweep}, cost, what)
        assessed.needs_first = sweep.has_auto
        runs = []
        for attack in attacks:
            given = {"sweep": sweep, "attack": attack.part, "draws": draws}
            cost = costs.trials_cost(sweep, attack.part, draws, size, shape)
            label = f"{what} with {attack.part.kind}"
            task = self.tasks.add("trials", source, given, cost, label, assessed)
            runs.append({"columns": names.columns("attack", attack), "shards": task.key})
        noise = _without_level(names.columns("noise", law, formulas=True))
        assumed = {}
        if experiment.attacker:
            assumed = names.columns("attacker", attacker)
            noise |= names.columns("attacker", attacker, formulas=True)
        real = isinstance(source.dataset, RealDataset)
        shuffled, planted = real and source.dataset.shuffle, real and bool(source.dataset.plant)
        return {
            "columns": source.columns | _without_level(names.columns("noise", law)) | assumed,
            "tied": source.tied,
            "variants": [
                self._columns("release", variant, source)
                | {
                    "series": names.series(
                        source.written, names.columns("release", variant, True), noise
                    )
                }
                for variant in variants
            ],
            "levels": [_level_columns(level) for level in levels],
            "attacks": runs,
            "shards": assessed.key,
            "replicates": experiment.replicates,
            "target": experiment.target,
            "one_table": real and not (shuffled or planted),
            "independent": not real or planted or (shuffled and shape.n >= SHUFFLE_HIDES_FROM),
        }

    def _sources(
        self, drafts: list[Draft], replicates: int, place: Place
    ) -> Iterator[PlannedDataset]:
        return (self.tasks.source(one, replicates, place) for one in self._distinct(drafts, None))

    def _columns(self, role: str, chosen: Resolved, source: PlannedDataset) -> dict[str, Any]:
        columns = self.names.columns(role, chosen)
        if isinstance(chosen.part, Release):
            facts, where = chosen.part.facts(source.shape), ".".join(source.place)
            columns |= {f"release_{name}": value for name, value in facts.items()}
            self.notes |= {f"{where}: {note}": None for note in chosen.part.notes()}
            name, shape = source.place[1], source.shape
            lines = [*self.assumptions.get(name, ()), *chosen.part.assumptions(shape)]
            self.assumptions[name], units = list(dict.fromkeys(lines)), chosen.part.units(shape)
            self.units[name] = units if self.units.get(name, units) == units else "its own numbers"
        return columns

    def _distinct(self, drafts: list[Draft], source: PlannedDataset | None) -> list[Resolved]:
        """A value listed twice is one cell."""
        sizes = {"n": source.shape.n, "d": source.shape.d} if source else {}
        every = (resolve(draft, sizes) for draft in drafts)
        return list({repr(self.names.columns("", one, True)): one for one in every}.values())

    def _group(
        self, drafts: list[Draft], source: PlannedDataset, role: str
    ) -> list[list[Resolved]]:
        """The parts that differ only in batched fields, in an order that ignores the file's."""
        groups: dict[str, list[Resolved]] = {}
        for one in self._distinct(drafts, source):
            shared = self.names.columns(role, one, formulas=True)
            for name in one.part.batched:
                shared.pop(f"{role}_{name}", None)
            groups.setdefault(repr(shared), []).append(one)
        return [sorted(group, key=_batch_order) for group in groups.values()]


def _check_assumptions(release: Release, dataset: Dataset, attacker: Attacker) -> None:
    if attacker.known_rows < 1 and not release.separable:
        raise LeakgaugeError(
            f"attacker.known_rows: a `{release.kind}` release cannot be read without every record's"
            " public columns. Remove `known_rows`, which is for counts, sums and means."
        )
    if isinstance(dataset, RealDataset) and dataset.plant and release.from_file:
        raise LeakgaugeError(
            "release: a released file was not computed from planted secrets. Remove `plant`, or set"
            " `simulate: true` on the release."
        )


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
