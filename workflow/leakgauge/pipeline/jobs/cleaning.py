"""Remove what no study in the results folder uses."""

from leakgauge.pipeline.jobs.atomic import PARTIAL
from leakgauge.pipeline.jobs.layout import CACHE, RESULTS
from leakgauge.pipeline.jobs.lock import take_lock
from leakgauge.pipeline.jobs.publishing import shards_in_use


def clean() -> tuple[int, int]:
    """Returns how many shards went, and how many bytes were freed in all."""
    if not CACHE.is_dir():
        return 0, 0
    with take_lock():
        used = shards_in_use()
        cached = [p for p in CACHE.rglob("*") if p.is_file() and p.parent.name != "locks"]
        unused = {path for path in cached if path.name.partition(".")[0] not in used}
        unused |= set(RESULTS.rglob(f".*{PARTIAL}"))
        freed = sum(path.stat().st_size for path in unused)
        for path in unused:
            path.unlink()
    return sum(path.suffix == ".zip" for path in unused), freed
