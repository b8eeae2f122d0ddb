"""The real commands, from start to end."""

import os
import shutil
import zipfile

import pytest

from studies import ROOT, assert_same_tables, command, read_tables, shard_times, tables_of

STUDY = """
name: small
spectra:
  norms: {dataset: &data {kind: gaussian, n: 30, d: 3}, kernel: &kernel {kind: gaussian, a: 1/d}}
trials:
  attacks:
    dataset: *data
    release: {kind: kernel_ridge, kernel: *kernel}
    noise: {kind: gaussian, scale: [1e-2, 0.1, 1]}
    attack: least_squares
    draws: 5
"""


def changed_stages(before, after):
    return {name.partition("/")[0] for name in after if after[name] != before.get(name)}


def test_a_checkout_reruns_exactly_what_changed(tmp_path):
    """In a copy of the project, whose code the test can edit."""
    checkout = tmp_path / "a {copy} of it"
    for folder in ("workflow", "profiles", "config"):
        shutil.copytree(ROOT / folder, checkout / folder)
    shutil.copy(ROOT / "Snakefile", checkout)
    (checkout / "small.yaml").write_text(STUDY)
    results = checkout / "results" / "small"

    def run(*options):
        shutil.rmtree(checkout / ".snakemake", ignore_errors=True)
        before = shard_times(checkout)
        arguments = "--cores", 2, "--configfile", "small.yaml", *options
        done = command(checkout, "snakemake", *arguments, PYTHONPATH=str(checkout / "workflow"))
        assert done.returncode == 0, done.stderr
        assert "results/small" in done.stderr.splitlines()[-1] or options
        return changed_stages(before, shard_times(checkout)), done.stderr

    def edit(module):
        with (checkout / "workflow" / "leakgauge" / module).open("a") as file:
            file.write("# An edit.\n")

    run()
    first = read_tables(results)
    assert set(first["spectra"].experiment) | set(first["summary"].experiment) == {
        "norms",
        "attacks",
    }
    assert (results / "report.html").is_file() and (results / "plots" / "norms.pdf").is_file()
    (tmp_path / "alone").mkdir()
    assert_same_tables(first, tables_of(tmp_path / "alone", STUDY))

    os.utime(checkout / "small.yaml")
    stages, said = run()
    assert not stages and "Nothing to be done" in said

    run("--report", "snakemake.zip")
    with zipfile.ZipFile(checkout / "snakemake.zip") as report:
        assert any(name.endswith("attacks.png") for name in report.namelist())

    edit("reports/plots/__init__.py")
    assert run()[0] == {"plots", "reports"}
    edit("methods/attacks/least_squares.py")
    assert run()[0] == {"trials", "tables", "plots", "reports"}

    (results / "tables" / "trials.parquet").write_bytes(b"PAR1")
    assert not run()[0]
    assert_same_tables(read_tables(results), first)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "small.yaml").write_text(STUDY)
    return tmp_path


def test_studies_share_a_folder_and_survive_each_others_failures(folder):
    def leakgauge(*arguments):
        return command(folder, "leakgauge", *arguments)

    assert leakgauge("run", "small.yaml").returncode == 0
    first, shards = read_tables(folder / "results/small"), shard_times(folder)
    assert leakgauge("plan", "small.yaml").stdout.count(" 0\n") == 9

    (folder / "other.yaml").write_text(STUDY.replace("small", "other"))
    assert leakgauge("run", "other.yaml", "--cores", 1).returncode == 0
    assert changed_stages(shards, shard_times(folder)) == {"reports"}
    assert_same_tables(read_tables(folder / "results/other"), first)

    (folder / "small.yaml").write_text(STUDY.replace("1e-2", "-1"))
    refused = leakgauge("run", "small.yaml")
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert refused.stderr.splitlines()[-1].startswith("leakgauge: trials.attacks.noise.scale: ")

    # Only the data shows that this kernel overflows.
    (folder / "far.csv").write_text("x,y\n" + "".join(f"{i * i}e60,{i % 2}\n" for i in range(9)))
    far = "{kind: table, path: far.csv, secret: y, standardize: false}"
    (folder / "small.yaml").write_text(
        f"spectra: {{far: {{dataset: {far}, kernel: {{kind: polynomial, p: 5}}}}}}"
    )
    failed = leakgauge("run", "small.yaml")
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert "leakgauge: spectra.far" in failed.stderr and "overflow" in failed.stderr
    assert_same_tables(read_tables(folder / "results/small"), first)

    assert "Removed 0 " in leakgauge("clean").stdout
    shutil.rmtree(folder / "results/small")
    assert "Removed 2 unused shards" in leakgauge("clean").stdout
    assert leakgauge("plan", "other.yaml").stdout.count(" 0\n") == 9
