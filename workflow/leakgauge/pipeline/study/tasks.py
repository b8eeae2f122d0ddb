"""Tasks, each named by a hash of all that decides its result."""

from dataclasses import dataclass
from typing import Any

from leakgauge.core import Settings, Shape, digest
from leakgauge.pipeline.jobs.fingerprint import code_hash
from leakgauge.pipeline.study.budget import Budget
from leakgauge.pipeline.study.costs import Cost, dataset_cost
from leakgauge.pipeline.study.fields import Place, blaming
from leakgauge.pipeline.study.grid import Resolved
from leakgauge.pipeline.study.inspection import Inspection, inspect
from leakgauge.pipeline.study.naming import Names, modules_of
from leakgauge.pipeline.study.schedule import Schedule, Task
from leakgauge.pipeline.trials.sweep import Sweep


@dataclass(frozen=True)
class Source:
    """One dataset of an experiment's grid."""

    place: Place
    replicates: int
    dataset: Any
    shape: Shape
    task: Task
    columns: dict[str, Any]
    written: dict[str, Any]
    """Like `columns`, with formulas in place of their values."""

    @property
    def tied(self) -> list[str]:
        """The sizes that are formulas of the other one."""
        return [size for size in "nd" if isinstance(self.written.get(size), str)]


class Tasks:
    def __init__(self, seed: int, names: Names, budget: Budget) -> None:
        self._seed, self._names, self._budget = seed, names, budget
        self.schedule = Schedule()
        self.inspections: dict[str, Inspection] = {}
        self.readings: dict[str, list[Any]] = {}
        """How each experiment's real tables were read."""

    def source(self, resolved: Resolved, replicates: int, place: Place) -> Source:
        dataset, names = resolved.part, self._names
        modules = modules_of(dataset)
        key = digest(code_hash("datasets", modules), names.identity(dataset))
        if key not in self.inspections:
            with blaming((*place, "dataset")):
                self.inspections[key] = inspect(dataset, key)
        shape, reading = self.inspections[key].shape, self.inspections[key].reading
        if reading:
            self.readings.setdefault(place[1], []).append(reading)
        label, cost = f"{dataset.kind}, n = {shape.n:,}, d = {shape.d:,}", dataset_cost(shape)
        self._budget.check_memory(cost, f"dataset ({label})", place)
        settings, files = {"seed": self._seed, "dataset": dataset.settings()}, names.files(dataset)
        task = Task(
            "datasets", digest(key, self._seed), label, settings, files, modules, cost, replicates
        )
        columns = {"experiment": place[1], "n": shape.n, "d": shape.d}
        columns |= names.columns("dataset", resolved)
        written = names.columns("dataset", resolved, formulas=True)
        return Source(place, replicates, dataset, shape, self.schedule.add(task), columns, written)

    def add(
        self,
        stage: str,
        source: Source,
        given: dict[str, Any],
        cost: Cost,
        what: str,
        *others: Task,
    ) -> Task:
        """A computation on the source's replicates, which also reads the results of `others`."""
        self._budget.check_memory(cost, f"{what} ({source.task.label})", source.place)
        parts: list[Any] = []
        settings, identity = dict(source.task.settings), {}
        for role, value in given.items():
            if not isinstance(value, Settings):
                settings[role] = identity[role] = value
                continue
            own = [*value.releases, value.noise] if isinstance(value, Sweep) else [value]
            settings[role] = value.settings()
            identity[role] = [*map(self._names.identity, own), settings[role].get("levels")]
            parts += own
        needs, modules = [source.task, *others], modules_of(*parts)
        key = digest(stage, code_hash(stage, modules), identity, [t.key for t in needs])
        kinds = dict.fromkeys(part.kind for part in parts)
        label = ", ".join([".".join(source.place), *kinds, source.task.label])
        files = self._names.files(*parts)
        task = self.schedule.add(
            Task(stage, key, label, settings, files, modules, cost, source.replicates, needs)
        )
        self._budget.check("jobs", len(self.schedule.tasks), source.place)
        return task
