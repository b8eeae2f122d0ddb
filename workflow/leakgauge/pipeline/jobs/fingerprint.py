"""The code that a job runs, as a hash: Snakemake does not notice a changed module."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from leakgauge.core import digest
from leakgauge.pipeline.jobs.layout import workflow_root

PACKAGE = Path(__file__).resolve().parents[2]
SCRIPTS = {
    "datasets": "sample_datasets",
    "spectra": "compute_spectra",
    "assessments": "assess_releases",
    "trials": "run_trials",
    "tables": "build_tables",
    "plots": "draw_plots",
    "reports": "write_report",
    "published": "publish_results",
}
LIBRARIES = {
    "datasets": ("numpy", "scipy", "scikit-learn", "pandas"),
    "tables": ("numpy", "scipy", "pyarrow", "leakgauge"),
    "plots": ("matplotlib", "seaborn"),
    "reports": ("jinja2",),
}
_IMPORT = re.compile(r"^\s*from (leakgauge[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def script_path(stage: str) -> Path:
    return workflow_root() / "workflow" / "scripts" / f"{SCRIPTS[stage]}.py"


@cache
def library_versions(*names: str) -> dict[str, str]:
    return {name: version(name) for name in names}


@cache
def code_hash(stage: str, modules: frozenset[str] = frozenset()) -> str:
    """Covers the stage's script, `modules`, all that they import, and the libraries' versions.

    `modules` define the job's own kinds. So a new or edited attack reruns no other attack.
    """
    files = sorted(source_files(stage, modules))
    libraries = library_versions(*LIBRARIES.get(stage, ("numpy", "scipy")))
    return digest(sorted(_content_hash(file) for file in files), libraries)


def source_files(stage: str, modules: Iterable[str] = ()) -> set[Path]:
    waiting = [script_path(stage), *(file for name in modules for file in _files_of(name))]
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.add(file)
            waiting += _imported(file)
    return found


@cache
def _content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@cache
def _imported(file: Path) -> list[Path]:
    """The package's files that this one imports, and a package's own templates and styles."""
    if file.suffix != ".py":
        return []
    files = []
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        for name in (module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))):
            files += _files_of(name)
    if file.name == "__init__.py":
        files += [path for end in ("html", "css") for path in file.parent.glob(f"*.{end}")]
    return files


@cache
def _files_of(module: str) -> list[Path]:
    """A module's file and its packages' own. The top one only lists the public API."""
    steps = module.split(".")[1:]
    paths = [PACKAGE.joinpath(*steps[:count]) for count in range(1, len(steps) + 1)]
    options = [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py")]
    return [file for file in options if file.is_file()]
