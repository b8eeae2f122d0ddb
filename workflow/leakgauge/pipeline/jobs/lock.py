"""One run at a time in a results folder. The system frees the lock when its process dies."""

import fcntl
from typing import IO

from leakgauge.core import LeakgaugeError
from leakgauge.pipeline.jobs.layout import RESULTS, cache_folder


def take_lock(name: str = "run", wait: bool = False) -> IO[bytes]:
    """Hold the lock until the returned file is closed."""
    file = (cache_folder("locks") / name).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        file.close()
        raise LeakgaugeError(
            f"another run is using {RESULTS.resolve()}. Wait for it to end, or use another folder."
        ) from None
    except OSError:
        pass  # Some cluster file systems have no locks. Every write is atomic regardless.
    return file
