"""Where things lie, relative to the folder that a study is run in."""

from pathlib import Path

RESULTS = Path("results")
CACHE = RESULTS / ".cache"
PLANNED = ".planned.json"
STAMP_PREFIX = ".published-"


def cache_folder(name: str) -> Path:
    """A folder of the cache, made if need be. It may hold users' tables, so it is private."""
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    (CACHE / name).mkdir(mode=0o700, exist_ok=True)
    return CACHE / name


def shard_path(stage: str, name: str) -> Path:
    return CACHE / stage / f"{name}.zip"


def log_path(stage: str, name: str) -> Path:
    return CACHE / "logs" / stage / f"{name}.log"


def stamp_path(study: str, key: str) -> Path:
    return RESULTS / study / f"{STAMP_PREFIX}{key}"


def workflow_root() -> Path:
    """The folder of the Snakefile: the checkout if there is one, else the copy in the wheel."""
    package = Path(__file__).resolve().parents[2]
    checkout = package.parents[1]
    in_checkout = package.parent.name == "workflow" and (checkout / "Snakefile").is_file()
    return checkout if in_checkout else package / "bundled"
