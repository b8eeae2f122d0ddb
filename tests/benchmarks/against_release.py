"""Whole studies on this checkout and on an earlier commit, in turn, on one core.

`against_release.py [COMMIT] [STUDY...]` needs the git history. Time is that of the processor.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
RIDGE = "{kind: kernel_ridge, kernel: {kind: gaussian, a: 1/d}, ridge: %s}"
STUDIES = {
    "norms": """spectra: {norms: {dataset: {kind: gaussian, n: 10000, d: 100}, replicates: 2,
        kernel: [{kind: polynomial, p: 4}, {kind: gaussian, a: [3*log(n)/d, 1/d]}]}}""",
    "ridge_sweep": f"""trials: {{sweep: {{dataset: {{kind: gaussian, n: 2000, d: 100}},
        release: {RIDGE % "[0.01, 0.1, 1, 10]"}, attack: least_squares,
        noise: {{scale: {{from: 0.01, to: 1, steps: 25}}}}}}}}""",
    "lp_decoding": """trials: {sums: {dataset: {kind: bernoulli, n: 300, d: 1},
        release: subset_sums, noise: {scale: [4, 8]}, attack: box_lp_decoding}}""",
    "posterior_curve": f"""trials: {{curve: {{dataset: {{kind: gaussian, n: 2000, d: 20}},
        release: {RIDGE % 1}, attack: posterior}}}}""",
    "many_cells": f"""trials: {{sweep: {{dataset: {{kind: gaussian, n: [100, 300], d: 20}},
        release: {RIDGE % "{from: 0.01, to: 10, steps: 5}"},
        noise: {{scale: {{from: 0.003, to: 3, steps: 50}}}}}}}}""",
}


def seconds(checkout, study):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(study)
        start = used()
        subprocess.run(
            [sys.executable, "-m", "leakgauge", "run", "study.yaml", "--cores", "1"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(checkout / "workflow")},
            capture_output=True,
            check=True,
        )
        return used() - start


def main(commit="e8300a0", *names):
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for checkout in (Path(folder), ROOT):
            subprocess.run([sys.executable, "-m", "compileall", "-q", checkout / "workflow"])
        for name in names or STUDIES:
            before, now = (seconds(checkout, STUDIES[name]) for checkout in (Path(folder), ROOT))
            print(f"{name}: {now / before:.2f} times {commit}'s time ({now:.1f} s, {before:.1f} s)")


if __name__ == "__main__":
    main(*sys.argv[1:])
