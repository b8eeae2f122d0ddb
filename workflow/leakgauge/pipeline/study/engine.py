"""Starting Snakemake on a study, from any folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from leakgauge.pipeline.jobs.layout import workflow_root

# Named here and not by --configfile, so that no cluster job ever opens the study file.
STUDY_VARIABLE = "LEAKGAUGE_STUDY"
SETS_CORES = ("-c", "--cores", "-j", "--jobs", "-e", "--executor", "--profile")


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
