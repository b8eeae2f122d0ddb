"""The jobs of a study. Replicates that a cached shard already holds are not computed again."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from leakgauge.pipeline.jobs.jobs import Job, replicate_range
from leakgauge.pipeline.jobs.layout import CACHE
from leakgauge.pipeline.jobs.shards import is_whole
from leakgauge.pipeline.study.costs import Cost


@dataclass
class Task:
    """A computation on replicates 0, 1, 2 and so on, which may take several jobs."""

    stage: str
    key: str
    label: str
    settings: dict[str, Any]
    files: dict[str, str]
    modules: frozenset[str]
    cost: Cost
    replicates: int
    needs: list["Task"] = field(default_factory=list)
    needs_first: bool = False
    """Whether later jobs read the shard of replicate 0."""
    names: list[str] = field(default_factory=list)

    def shards(self, numbers: range) -> list[str]:
        """The scheduled shards that hold any of these replicates."""
        first = bisect_right(self.names, numbers.start, key=lambda name: replicate_range(name).stop)
        last = bisect_left(self.names, numbers.stop, key=lambda name: replicate_range(name).start)
        return self.names[first:last]


class Schedule:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}

    def add(self, task: Task) -> Task:
        """Experiments that ask for the same computation share it."""
        known = self.tasks.setdefault(task.key, task)
        known.replicates = max(known.replicates, task.replicates)
        return known

    def job_count(self) -> int:
        """Roughly, since cached shards may split the replicates otherwise."""
        return sum(math.ceil(task.replicates / task.cost.block) for task in self.tasks.values())

    def jobs(self) -> list[Job]:
        cached = _cached_ranges({task.stage for task in self.tasks.values()}, set(self.tasks))
        spans = {}
        # A cached shard may reach past the replicates asked for. Its inputs must reach as far.
        for task in reversed(self.tasks.values()):
            spans[task.key] = list(_cover(task.replicates, task.cost.block, cached[task.key]))
            task.names = [f"{task.key}.{span.start}-{span.stop}" for span in spans[task.key]]
            for needed in task.needs:
                needed.replicates = max(needed.replicates, spans[task.key][-1].stop)
        return [_job(task, name) for task in self.tasks.values() for name in task.names]


def _job(task: Task, name: str) -> Job:
    numbers, cost = replicate_range(name), task.cost
    inputs = {needed.stage: needed.shards(numbers) for needed in task.needs}
    if task.needs_first and numbers.start > 0:
        inputs[task.stage] = task.names[:1]
    return Job(
        task.stage,
        name,
        task.label,
        task.settings,
        inputs,
        task.files,
        sorted(task.modules),
        threads=cost.threads,
        memory_mb=math.ceil(cost.bytes_for(len(numbers)) / 1e6),
        seconds=cost.seconds * len(numbers),
        disk_bytes=cost.disk * len(numbers),
    )


def _cover(count: int, block: int, cached: list[range]) -> Iterator[range]:
    """Consecutive ranges from 0 to at least `count`, cached ones wherever they fit."""
    stops: dict[int, int] = {}
    for span in cached:
        stops[span.start] = max(span.stop, stops.get(span.start, 0))
    start = 0
    while start < count:
        later = (known for known in stops if known > start)
        stop = stops.get(start) or min(count, (start // block + 1) * block, *later)
        yield range(start, stop)
        start = stop


def _cached_ranges(stages: set[str], keys: set[str]) -> dict[str, list[range]]:
    found = defaultdict(list)
    for stage in stages:
        for path in (CACHE / stage).glob("*.*-*.zip"):
            key = path.name.partition(".")[0]
            if key in keys and is_whole(path):
                found[key].append(replicate_range(path.stem))
    return found
