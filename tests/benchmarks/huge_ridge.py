"""Algorithm 1 on all 32,561 rows of the Adult table, or on as many sampled ones."""

import tempfile
from pathlib import Path

import pandas as pd
from whole_runs import run_study

from shared_data import FOLDER

N, ADULT = 32_561, FOLDER / "adult_header.csv"
DATASET = {"kind": "gaussian", "n": N, "d": 100}
if ADULT.is_file():
    DATASET = {"kind": "table", "path": str(ADULT), "secret": "Income"}
STUDY = f"""
name: huge
trials:
  attack:
    dataset: {DATASET}
    release: {{kind: kernel_ridge, kernel: {{kind: gaussian, a: 1/d}}, ridge: 1}}
    noise: {{kind: gaussian, scale: [0, {{from: 1e-4, to: 1e-2, steps: 13}}]}}
    attack: least_squares
    draws: 50
"""

with tempfile.TemporaryDirectory() as scratch:
    usage = run_study(Path(scratch), STUDY)
    summary = pd.read_parquet(Path(scratch) / "results/huge/tables/summary.parquet")
assert summary.query("noise_scale == 0").accuracy.item() == 1
print(
    f"Algorithm 1 on {N:,} rows ({DATASET['kind']}): {usage.peak_gb:.2f} GB,"
    f" {usage.peak_gb / (8e-9 * N**2):.2f} times one matrix, in {usage.seconds / 60:.0f} minutes."
    " Without noise, every bit came back."
)
