"""Time a whole `posterior` curve for kernel ridge against one `eigh` of the same size.

Usage: python tests/benchmarks/posterior_curve.py [RECORDS]
"""

import math
import sys
import time
from pathlib import Path

import numpy as np

from examples import knowing
from leakgauge.core import Evidence, InverseMatrix
from leakgauge.methods.attacks.least_squares import LeastSquares
from leakgauge.methods.attacks.posterior import Posterior
from leakgauge.methods.datasets.real import Table
from leakgauge.methods.kernels import Gaussian
from leakgauge.methods.noise import GaussianNoise
from leakgauge.methods.releases.mechanism import falling_range

sys.path.insert(0, str(Path(__file__).parents[1]))
from shared_data import FOLDER

RECORDS, COLUMNS, PREVALENCE = 4521, 51, 0.115
DRAWS = 100
TARGET = 10


def load(records):
    """The bank table, or a sampled one of its size whose secret also follows the columns."""
    if (FOLDER / "bank.csv").is_file():
        data = Table(path=FOLDER / "bank.csv", secret="y", positive="yes").load()
        name, points, secret = "bank.csv", data.public.matrix[:records], data.secret[:records]
    else:
        random = np.random.default_rng(0)
        name, points = "a sampled table", random.standard_normal((records, COLUMNS))
        latent = points[:, 0] + random.standard_normal(records)
        secret = latent > np.quantile(latent, 1 - PREVALENCE)
    return name, knowing(points, secret.mean()), secret[:, None]


def time_eigh(kernel):
    start = time.perf_counter()
    np.linalg.eigh(kernel)
    return time.perf_counter() - start


def main(records):
    name, knowledge, secret = load(records)
    n, d = knowledge.public.matrix.shape
    kernel = Gaussian(a=1 / d).matrix(knowledge.public.matrix)

    baseline = time_eigh(kernel)

    start = time.perf_counter()
    matrix = InverseMatrix(kernel + np.eye(n))
    seconds = time.perf_counter() - start
    low, high = (12 * math.log10(end) for end in falling_range(matrix, GaussianNoise()))
    scales = 10 ** (np.arange(math.floor(low), math.ceil(high) + 1) / 12)
    exact = matrix.apply(secret.astype(float))
    noise = np.random.default_rng(1).standard_normal((n, DRAWS))

    print(f"{name}: n = {n}, d = {d}, {len(scales)} noise scales, {DRAWS} draws each")
    for scale in scales:
        system = Evidence.of(matrix, exact + scale * noise, scale)
        start = time.perf_counter()
        strong = Posterior().estimate(system, knowledge)
        seconds += time.perf_counter() - start
        weak = LeastSquares().estimate(system, knowledge)
        accuracies = [((guess.scores >= 0.5) == secret).mean() for guess in (weak, strong)]
        if strong.status.any() or accuracies[1] < accuracies[0] - 0.01:
            sys.exit("posterior failed, or fell below least squares")
    baseline = min(baseline, time_eigh(kernel))
    print(f"eigh {baseline:.1f} s, curve {seconds:.1f} s")
    print(f"ratio {seconds / baseline:.1f} (target: at most {TARGET})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else RECORDS)
