"""The shipped profile, on a real Slurm."""

import os
import shutil
import subprocess
import sys
import time
from importlib.machinery import PathFinder

import pytest

import private_slurm
from studies import ROOT, assert_same_tables, read_tables, tables_of

STUDY = """
name: study
trials:
  sums:
    dataset: {kind: bernoulli, n: 40, d: 1}
    release: subset_sums
    attack: least_squares
    replicates: 2
"""
# `.ci/run` puts the plugin here.
PLUGIN = str(ROOT / ".venv" / "cluster")
QUICK_POLLING = (
    *("--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
)


def require_slurm():
    missing = [name for name in private_slurm.PROGRAMS if not shutil.which(name)]
    if not PathFinder.find_spec("snakemake_executor_plugin_slurm", [PLUGIN, *sys.path]):
        missing.append("the extra [cluster]")
    if missing or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip(f"no Slurm here: it needs {', '.join(missing) or 'root'}")


def test_slurm_gives_the_local_tables_though_the_study_is_edited(tmp_path):
    require_slurm()
    (tmp_path / "local").mkdir()
    expected = tables_of(tmp_path / "local", STUDY)
    (tmp_path / "study.yaml").write_text(STUDY)
    cluster = ["unshare", "--net", "--mount", sys.executable, private_slurm.__file__]
    command = [sys.executable, "-m", "leakgauge", "run", "study.yaml", "--profile", "slurm"]
    with (tmp_path / "log").open("w") as log:
        run = subprocess.Popen(
            [*cluster, "timeout", "220", *command, *QUICK_POLLING],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([PLUGIN, *filter(None, sys.path)])},
            stderr=log,
        )
        while run.poll() is None and not list(tmp_path.glob("results/.cache/orders/*.json")):
            time.sleep(0.05)
        (tmp_path / "study.yaml").write_text("half: [edited")
        assert run.wait() == 0, (tmp_path / "log").read_text()
    assert_same_tables(read_tables(tmp_path / "results" / "study"), expected)
    jobs = (tmp_path / "slurm-jobs.txt").read_text()
    assert jobs.count("JobState=COMPLETED") >= 5
    assert "mem=701M" in jobs and "TimeLimit=6 " in jobs
