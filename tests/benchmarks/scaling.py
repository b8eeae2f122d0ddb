"""Time and peak memory at ten times the cells, and at ten times the draws."""

import tempfile
from pathlib import Path

import pandas as pd
from whole_runs import run_study

STUDY = """
name: scaling
trials:
  sweep:
    dataset: {{kind: gaussian, n: [500, 1000], d: 20}}
    release:
      kind: kernel_ridge
      kernel: {{kind: gaussian, a: {slopes}}}
      ridge: {{from: 0.01, to: 10, steps: 10}}
    noise: {{kind: gaussian, scale: {{from: 0.003, to: 3, steps: 50}}}}
    attack: least_squares
    draws: {draws}
"""


def measure(slopes=0.05, draws=100):
    with tempfile.TemporaryDirectory() as scratch:
        usage = run_study(Path(scratch), STUDY.format(slopes=slopes, draws=draws))
        shared = [("kernel_a", "==", 0.05), ("draw", "<", 100)]
        path = Path(scratch) / "results/scaling/tables/trials.parquet"
        return usage, pd.read_parquet(path, columns=["hamming"], filters=shared)


usual, expected = measure()
print(f"Scaling: 1,000 cells of 100 draws take {usual.seconds:.0f} s and {usual.peak_gb:.2f} GB.")
for what, change in (
    ("cells", {"slopes": "{from: 0.05, to: 1, steps: 10}"}),
    ("draws", {"draws": 1000}),
):
    usage, found = measure(**change)
    pd.testing.assert_frame_equal(found, expected)
    time, memory = usage.seconds / usual.seconds, usage.peak_gb / usual.peak_gb
    print(f"Ten times the {what}: {time:.1f} times the time, {memory:.2f} times the memory.")
