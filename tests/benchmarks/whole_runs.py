"""Timing a whole command, with the peak memory of its largest process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    peak_gb: float


def timed(folder, module, *arguments):
    with (folder / "output.txt").open("w+") as output:
        start = time.perf_counter()
        command = [sys.executable, "-m", module, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(output.read()[-3000:])
    return Usage(seconds, usage.ru_maxrss * 1024 / 1e9)


def run_study(folder, text, *options):
    (folder / "study.yaml").write_text(text)
    return timed(folder, "leakgauge", "run", "study.yaml", *options)
