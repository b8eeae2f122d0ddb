"""What the Snakefile asks of the package."""

import atexit
import math
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leakgauge.pipeline.jobs.failures import MESSAGE_PREFIX, one_line_errors
from leakgauge.pipeline.jobs.fingerprint import script_path
from leakgauge.pipeline.jobs.jobs import Job
from leakgauge.pipeline.jobs.layout import CACHE, cache_folder, log_path, stamp_path, workflow_root
from leakgauge.pipeline.jobs.lock import take_lock
from leakgauge.pipeline.jobs.publishing import note_planned, published_files
from leakgauge.pipeline.jobs.shards import is_whole
from leakgauge.pipeline.study.config import read_study
from leakgauge.pipeline.study.engine import STUDY_VARIABLE
from leakgauge.pipeline.study.plan import Plan, make_plan

LOG_LINES = 25
JOB_ENVIRONMENT = {
    # NumPy and SciPy each have a pool of BLAS threads, and an idle one must not keep spinning.
    "OPENBLAS_THREAD_TIMEOUT": "12",
    # Or glibc hands each temporary array back to the system, and faults the next one in anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class Launch:
    """Plans in the main process. A cluster job's own Snakemake only reads that job's orders."""

    def __init__(self, workflow: Any) -> None:
        self._jobs: dict[str, Job] = {}
        self._plan: Plan | None = None
        os.environ.update(JOB_ENVIRONMENT | os.environ)
        if not workflow.is_main_process:
            return
        with one_line_errors():
            overrides = dict(workflow.config_settings.config)
            named = os.environ.pop(STUDY_VARIABLE, None)
            paths = [Path(named)] if named else []
            paths += workflow.overwrite_configfiles
            paths = paths or [workflow_root() / "config" / "config.yaml"]
            study = read_study(paths, overrides)
            # Snakemake would hand the file on to each cluster job, which would parse it again.
            workflow.config_settings.configfiles = []
            self._lock = None if workflow.output_settings.dryrun else take_lock()
            self._plan = make_plan(study, paths[0].resolve().parent)
            self._jobs = {job.name: job for job in self._plan.jobs}
            self._discard_damaged(self._plan)
        if self._lock:
            # Snakemake calls no hook when there is nothing to do, and prints more after one.
            atexit.register(_point_to_results, self._plan.stamp)
        if "mem_mb" not in workflow.global_resources:
            workflow.register_resource("mem_mb", math.floor(self._plan.memory_limit / 1e6))

    def shard(self, stage: str) -> str:
        return str(CACHE / stage / "{job}.zip")

    def log(self, stage: str) -> str:
        return str(log_path(stage, "{job}"))

    def stamp(self) -> str:
        return str(stamp_path(self._plan.study.name if self._plan else "_", "{job}"))

    def command(self, stage: str) -> str:
        """A `shell:` command, since `script:` costs more and reruns after a fresh clone."""
        start = shlex.join([sys.executable, str(script_path(stage)), stage])
        return start.replace("{", "{{").replace("}", "}}") + " {wildcards.job} 2> {log:q}"

    def inputs(self, stage: str, wrap: Callable[[str], Any]) -> Callable[[Any], list[Any]]:
        def paths(wildcards: Any) -> list[Any]:
            job = self._job(stage, wildcards.job)
            return [wrap(str(path)) for earlier in job.inputs for path in job.paths(earlier)]

        return paths

    def label(self, stage: str) -> Callable[[Any], str]:
        return lambda wildcards: self._job(stage, wildcards.job).label

    def threads(self, stage: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(stage, wildcards.job).threads

    def memory(self, stage: str) -> Callable[[Any, int], int]:
        """Megabytes, doubled at each retry."""
        return lambda wildcards, attempt: self._job(stage, wildcards.job).memory_mb << attempt - 1

    def runtime(self, stage: str) -> Callable[[Any, int], int]:
        """Minutes: four times the estimate for one core, doubled at each retry."""

        def minutes(wildcards: Any, attempt: int) -> int:
            return 5 + math.ceil(self._job(stage, wildcards.job).seconds / 15) << attempt - 1

        return minutes

    def targets(self) -> list[str]:
        """The stamp, and every shard of results, so that a lost one is computed again."""
        if self._plan is None:
            return []
        kept = [job.output for job in self._plan.jobs[:-1] if job.stage != "datasets"]
        return [str(path) for path in (self._plan.stamp, *kept)]

    def published(self, pattern: str) -> list[str]:
        """The study's files that match, once it is up to date."""
        files = published_files(self._plan.stamp) if self._plan else []
        return [str(path) for path in files if path.match(pattern)]

    def start(self) -> None:
        """Write every job's orders, so that later edits of the study file change nothing."""
        assert self._plan is not None
        with one_line_errors():
            for note in self._plan.notes:
                print(f"Note: {note}", file=sys.stderr)
            cache_folder("logs")
            note_planned(self._plan.study.name, self._plan.jobs[-1].settings["uses"])
            for inspection in self._plan.inspections:
                inspection.save()
            for job in self._plan.jobs:
                job.save()
                if not self._plan.is_done(job):
                    log_path(job.stage, job.name).unlink(missing_ok=True)

    def explain(self) -> None:
        """Print why the first failed job failed."""
        assert self._plan is not None
        for job in self._plan.jobs:
            log = log_path(job.stage, job.name)
            if log.is_file() and not self._plan.is_done(job):
                lines = log.read_text(errors="replace").splitlines()
                own = [line for line in lines if line.startswith(MESSAGE_PREFIX)]
                if own or any(line.startswith("Traceback") for line in lines):
                    print(*(own or lines[-LOG_LINES:]), sep="\n", file=sys.stderr)
                    return
        print(
            f"{MESSAGE_PREFIX}the run stopped early, and its finished shards are kept. If you did"
            " not stop it, check for a full disk or too little memory. Then run it again.",
            file=sys.stderr,
        )

    def _job(self, stage: str, name: str) -> Job:
        if name not in self._jobs:
            self._jobs[name] = Job.load(stage, name)
        return self._jobs[name]

    @staticmethod
    def _discard_damaged(plan: Plan) -> None:
        """Snakemake takes any file that exists for finished."""
        for job in plan.jobs[:-1]:
            if job.output.exists() and not is_whole(job.output):
                job.output.unlink()
        if plan.stamp.exists() and not published_files(plan.stamp):
            plan.stamp.unlink()


def _point_to_results(stamp: Path) -> None:
    if published_files(stamp):
        print(f"Results are in {stamp.parent}/. Start with {stamp.parent / 'report.html'}")
