"""Starting Snakemake on a study, from any folder, and what the Snakefile asks of the package."""

import atexit
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from leakgauge.pipeline.jobs.cache import (
    cache_folder,
    is_whole,
    log_path,
    take_lock,
    workflow_root,
)
from leakgauge.pipeline.jobs.orders import MESSAGE_PREFIX, Job, one_line_errors
from leakgauge.pipeline.jobs.plan import Plan, make_plan
from leakgauge.pipeline.jobs.results import note_planned, published_files
from leakgauge.pipeline.study.config import read_study

LOG_LINES = 25
JOB_ENVIRONMENT = {
    # NumPy and SciPy each have a pool of BLAS threads, and an idle one must not keep spinning.
    "OPENBLAS_THREAD_TIMEOUT": "12",
    # Or glibc hands each temporary array back to the system, and faults the next one in anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
# Named here and not by --configfile, so that no cluster job ever opens the study file.
STUDY_VARIABLE = "LEAKGAUGE_STUDY"
SETS_CORES = ("-c", "--cores", "-j", "--jobs", "-e", "--executor", "--profile")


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

    @property
    def name(self) -> str:
        """The study's folder in results/."""
        return self._plan.study.name if self._plan else "_"

    def script(self, name: str) -> list[str]:
        """Python and a script, for `shell:`. `script:` costs more, and reruns in a fresh clone."""
        return [sys.executable, str(workflow_root() / "workflow" / "scripts" / name)]

    def shards(self, stage: str) -> Callable[[Any], list[Any]]:
        """The shards of this stage that a job reads. Their names, not their dates, decide."""
        from snakemake.io import ancient

        return lambda wildcards: [ancient(str(path)) for path in self._job(wildcards).paths(stage)]

    def label(self, wildcards: Any) -> str:
        return self._job(wildcards).label

    def threads(self, wildcards: Any) -> int:
        return self._job(wildcards).threads

    def memory(self, wildcards: Any, attempt: int) -> int:
        """Megabytes, doubled at each retry."""
        return self._job(wildcards).memory_mb << attempt - 1

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Four times the estimate for one core, doubled at each retry."""
        return 5 + math.ceil(self._job(wildcards).seconds / 15) << attempt - 1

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
                    log_path(job.name).unlink(missing_ok=True)

    def explain(self) -> None:
        """Print why the first failed job failed."""
        assert self._plan is not None
        for job in self._plan.jobs:
            log = log_path(job.name)
            if log.is_file() and not self._plan.is_done(job):
                lines = log.read_text(errors="replace").splitlines()
                own = [line for line in lines if line.startswith(MESSAGE_PREFIX)]
                if own or any(line.startswith("Traceback") for line in lines):
                    cause = own[0].removeprefix(f"{MESSAGE_PREFIX}{job.label}: ") if own else ""
                    with suppress(OSError):
                        note_planned(self.name, self._plan.jobs[-1].settings["uses"], cause)
                    print(*(own or lines[-LOG_LINES:]), sep="\n", file=sys.stderr)
                    return
        print(
            f"{MESSAGE_PREFIX}the run stopped early, and its finished shards are kept. If you did"
            " not stop it, check for a full disk or too little memory. Then run it again.",
            file=sys.stderr,
        )

    def _job(self, wildcards: Any) -> Job:
        if wildcards.job not in self._jobs:
            self._jobs[wildcards.job] = Job.load(wildcards.job)
        return self._jobs[wildcards.job]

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


def snakemake_arguments(options: Sequence[str]) -> list[str]:
    """The user's options after ours, with all cores by default and our profiles found by name."""
    root = workflow_root()
    arguments = ["--snakefile", str(root / "Snakefile")]
    if not any(option.startswith(SETS_CORES) for option in options):
        arguments += ["--cores", "all"]
    for option in options:
        flag, equals, value = option.partition("=")
        arguments += [flag, value] if flag == "--profile" and equals else [option]
        if arguments[-2:] == ["--profile", "slurm"] and not Path("slurm").exists():
            arguments[-1] = str(root / "profiles" / "slurm")
    return arguments


def run_workflow(study: Path, options: Sequence[str] = ()) -> int:
    """Run in this process, so that killing it frees the lock. Returns the exit code."""
    from snakemake.cli import main

    os.environ[STUDY_VARIABLE] = str(study.absolute())
    try:
        main(snakemake_arguments(options))
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        return ending.code
    return 0
